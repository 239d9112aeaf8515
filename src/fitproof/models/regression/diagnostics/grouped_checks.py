"""Checks of a fit with absorbed effects, instruments, random effects or smooths."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from fitproof.arrays import Floats, norm
from fitproof.inference import residuals
from fitproof.inference.basis import Basis
from fitproof.inference.residuals import Check
from fitproof.inference.wald import SIGNIFICANT, critical_value, joint_p
from fitproof.models.regression.diagnostics.influence import Influence, basis_of
from fitproof.models.regression.families.sample import Sample
from fitproof.models.regression.fitted import FittedRegression
from fitproof.models.regression.groups.pruning import finest
from fitproof.models.regression.groups.record import Groups, RandomTerm
from fitproof.models.regression.groups.smooths import is_too_stiff
from fitproof.models.regression.groups.within import Absorber
from fitproof.operators.dense import DenseMatrix
from fitproof.operators.grouped.design import Block
from fitproof.tables.formula.variables import Columns
from fitproof.threads import split

# Exact leverages take an eigendecomposition over the lesser factors' levels, and a product with it.
_MOST_LEVELS, _MOST_PRODUCTS, _AT_ONCE = 1500, 3e8, 1 << 22
# Fewer groups show no shape. Nor do the modes of counts that tell less than this share of a
# group's effect: they take a few values only, whatever the effects' law.
_FEWEST_GROUPS, _TELLING = 5, 0.8


def grouped_checks(
    fit: FittedRegression, groups: Groups
) -> tuple[dict[str, Any], Influence | None]:
    """The fields of `Checks`, and the rows' influence where their residuals can be judged."""
    estimate = fit.training.estimate
    if fit.instruments is not None:  # Its fit is no projection, so a row has no leverage.
        errors = fit.residuals.to_numpy() * np.sqrt(estimate.sample.w)
        return ({} if fit.is_exact else _normality(fit, errors)), None
    own: Floats | None
    if groups.absorbed:
        found, leverage, own = _within_levels(fit)
    else:
        found = _overlap(fit, fit.covariance_root.whole()[fit.structure.slope_places[0]])
        found |= _of_random(fit, groups) if groups.random else {}
        found |= {"smooths": _of_smooths(fit, groups)} if groups.smooths else {}
        leverage = estimate.leverage()
        own = _of_fixed_terms(fit, groups) if groups.random else leverage
    influence = Influence.given(estimate, leverage)
    found["leverage"] = influence.leverage
    if influence.is_exact:
        return found, None
    scale, df = _noise(fit, groups)
    errors = influence.pearson / np.sqrt(scale * influence.slack)
    count = len(fit.parameters) - sum(len(each.places) - each.edf for each in groups.smooths)
    if own is not None and count:
        own = own / fit.family.copies(estimate.sample)
        found["cooks_distance"] = errors**2 * own / influence.slack / count
    if not fit.family.is_least_squares:
        return found | {"studentized_residual": influence.studentized()}, influence
    found["studentized_residual"] = errors if df is None else _deleted(errors, df, df)
    found["outlier_limit"] = critical_value(1 - SIGNIFICANT / len(errors), df and df - 1)
    return found | _normality(fit, errors) | _spread(fit, errors, leverage), influence


def _noise(fit: FittedRegression, groups: Groups) -> tuple[float, float | None]:
    """The dispersion, and its degrees of freedom where a row's part can be taken out of it."""
    estimate = fit.training.estimate
    if groups.residual_sd is None or fit.df is None:
        return estimate.dispersion, None if groups.smooths else estimate.df_residual
    return groups.residual_sd**2 * (1 if groups.reml else estimate.sample.n / fit.df), fit.df


def _deleted(errors: Floats, total: float, df: float) -> Floats:
    """In units of a scale without each, whose squares come to `total` on `df` with it."""
    return np.asarray(errors * np.sqrt((df - 1) / np.maximum(total - errors**2, 1e-15 * total)))


def absorbed_blocks(fit: FittedRegression) -> list[Block]:
    """The absorbed factors in the fitted rows that no other is nested in, largest first."""
    parts = [part for part in fit.training.parts if part.role == "absorbed"]
    blocks = [Block(np.asarray(part.codes, np.intp), len(part.labels)) for part in parts]
    return [blocks[k] for k in finest(blocks)]


def within(absorber: Absorber, sample: Sample) -> Sample:
    """With what the levels leave of its columns."""
    return replace(sample, matrix=DenseMatrix(absorber.within(sample.X.T).T), intercept=False)


def _within_levels(fit: FittedRegression) -> tuple[dict[str, Any], Floats, Floats]:
    """The overlap, each row's leverage, and the coefficients' share of it."""
    estimate, blocks = fit.training.estimate, absorbed_blocks(fit)
    weights, found = estimate.working_weights, dict[str, Any]()
    absorber, own = Absorber.of(blocks, weights), np.zeros(len(weights))
    if estimate.sample.names:
        sample = within(absorber, estimate.sample)
        found = _overlap(fit, sample.inverse_gram_root(weights).whole())
        own = basis_of(sample, weights).leverage()
    levels = sum(block.count for block in blocks[1:])
    is_rough = levels > _MOST_LEVELS or levels * len(weights) > _MOST_PRODUCTS
    shared = absorber.leverage() if is_rough or not levels else _of_levels(blocks, weights)
    return found | {"has_rough_leverage": is_rough}, shared + own, own


def _of_levels(blocks: list[Block], weights: Floats) -> Floats:
    """The leverage of the largest factor, and of the others' indicators within its levels."""
    rows, codes = np.arange(len(weights)), blocks[0].codes
    first, *rest = (sparse.csr_array((np.ones(len(rows)), (rows, b.codes))) for b in blocks)
    others, totals = sparse.hstack(rest, "csr"), np.bincount(codes, weights)
    weighted = sparse.diags_array(weights) @ others
    sums = first.T @ weighted
    means = sparse.csr_array(sparse.diags_array(1 / totals) @ sums)
    unit = weighted.sum(axis=0) ** -0.5
    gram = (others.T @ weighted - sums.T @ means).toarray() * np.outer(unit, unit)
    values, vectors = np.linalg.eigh(gram)
    root = unit[:, None] * vectors[:, values > 1e-10] / np.sqrt(values[values > 1e-10])
    found, order = 1 / totals[codes], np.argsort(codes, kind="stable")
    for piece in split(len(rows), -(-len(rows) * len(root) // _AT_ONCE)):
        own = codes[at := order[piece]]
        moves = others[at] @ root - (means[own[0] : own[-1] + 1] @ root)[own - own[0]]
        found[at] += np.einsum("ij,ij->i", moves, moves)
    return np.asarray(found * weights)


def _overlap(fit: FittedRegression, root: Floats) -> dict[str, Any]:
    """A smooth's columns overlap by design. They count only as rivals of the other terms."""
    curved, names = fit.smooth_columns, fit.training.estimate.sample.names
    terms = [t for t in fit.structure.kept_terms if t.columns and not curved[t.columns[0]]]
    if not (each := [[j] for term in terms for j in term.columns]):
        return {}
    values = residuals.inflation(root, each + [list(term.columns) for term in terms])
    return {
        "vif": pd.Series(values[: len(each)], [names[j] for (j,) in each], name="vif"),
        "gvif": pd.Series(values[len(each) :], [term.name for term in terms], name="gvif"),
    }


def _of_fixed_terms(fit: FittedRegression, groups: Groups) -> Floats | None:
    """The share of each leverage that moves the coefficients, at the fitted variances."""
    if groups.residual_sd is None:
        return None
    sample = fit.training.estimate.sample
    moves = sample.times(fit.covariance_root.whole())
    for term, part in zip(groups.random, fit.training.parts, strict=True):
        shared = term.doubt.shared.reshape(*term.values.shape, -1)
        for k, values in enumerate(np.ones((1, sample.n)) if part.values is None else part.values):
            moves += shared[part.codes, k] * values[:, None]
    return np.asarray(sample.w * np.einsum("ij,ij->i", moves, moves) / groups.residual_sd**2)


def _normality(fit: FittedRegression, errors: Floats) -> dict[str, Check]:
    """Of a group of two rows only one counts, as the other mirrors it."""
    counted = np.isfinite(errors)
    for codes in (part.codes for part in fit.training.parts if part.codes is not None):
        _, firsts, sizes = np.unique(codes, return_index=True, return_counts=True)
        counted[firsts[sizes == 2]] = False
    is_enough = counted.sum() >= 3 and np.ptp(errors[counted]) > 0
    return {"normality": residuals.normality(errors[counted])} if is_enough else {}


def _spread(fit: FittedRegression, errors: Floats, leverage: Floats) -> dict[str, Check]:
    """Breusch and Pagan's test, on the plain terms and the fitted value.

    The squared residuals of one group are related, which raises χ² by at most 1/(1 - leverage).
    """
    estimate = fit.training.estimate
    plain, n = estimate.sample.columns(np.flatnonzero(~fit.smooth_columns)), len(errors)
    basis = Basis((np.full((n, 1), n**-0.5),))
    basis = basis_of(plain, np.ones(n)).with_constant() if plain.names else basis
    rest = (centred := estimate.eta - estimate.eta.mean()) - basis.project(centred)
    if norm(rest) > 1e-6 * norm(centred) + 1e-12 * norm(estimate.eta):
        basis = Basis((*basis.parts, rest[:, None] / norm(rest)))
    if basis.width < 2:
        return {}
    name, value, _ = residuals.breusch_pagan(np.nan_to_num(errors, nan=1.0), basis)
    value *= 1 - float(leverage.mean())
    return {"unequal_variance": Check(name, value, joint_p(value, basis.width - 1, None))}


def _standardised(term: RandomTerm, k: int, is_linear: bool) -> pd.Series | None:
    """Each predicted effect over its own spread, which is less than the true effects'."""
    if not term.sd[k]:
        return None
    told = 1 - (term.errors[:, k] / term.sd[k]) ** 2
    has = told > 1e-8
    if has.sum() < _FEWEST_GROUPS or not (is_linear or np.quantile(told, 0.25) >= _TELLING):
        return None
    z = term.values[has, k] / np.sqrt(told[has])
    if not np.ptp(z):
        return None
    return pd.Series(z / np.sqrt(np.mean(z**2)), np.array(term.labels, object)[has])


def _of_random(fit: FittedRegression, groups: Groups) -> dict[str, Any]:
    rows, scores, outlying = [], {}, []
    for term in groups.random:
        for k, name in enumerate(term.names):
            key, test = (term.grouping.title, name), Check("", np.nan, np.nan)
            if (z := _standardised(term, k, fit.family.is_least_squares)) is not None:
                test, df = residuals.normality(z.to_numpy()), len(z) - 1
                scores[key] = z
                apart = pd.Series(_deleted(z.to_numpy(), df, df), z.index)
                far = apart[apart.abs() > critical_value(1 - SIGNIFICANT / len(z), df - 1)]
                outlying += [(*key, label, value) for label, value in far.items()]
            rows.append((*key, len(term.labels), term.sd[k], *test))
    columns = ["group", "term", "groups", "sd", "test", "statistic", "p_value"]
    outlying.sort(key=lambda row: -abs(row[-1]))
    return {
        "random_effects": pd.DataFrame(rows, columns=columns),
        "standardized_effects": scores,
        "outlying_groups": pd.DataFrame(outlying, columns=["group", "term", "level", "t"]),
    }


def _of_smooths(fit: FittedRegression, groups: Groups) -> pd.DataFrame:
    assert fit.encoder is not None
    training, found = fit.training, fit.smooths[["edf", "knots"]]
    sample, columns = training.estimate.sample, Columns(training.as_read, training.rows)
    errors, stiff = Influence.given(training.estimate, np.zeros(sample.n)).pearson, []
    for curve in groups.smooths:
        factor, own = fit.encoder.smooths[curve.name][0], curve.places[-1:] - sample.intercept
        rows = slice(None) if curve.name == factor.name else np.flatnonzero(sample.columns(own).X)
        x = factor.numbers(columns)[rows]
        stiff.append(is_too_stiff(x, errors[rows], factor.width + 1, curve.edf))
    return found.assign(is_too_small=stiff)
