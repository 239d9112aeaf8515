"""Tests of whole terms."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
from scipy.linalg import null_space

from fitproof.arrays import Floats
from fitproof.display.language import local, say
from fitproof.errors import InputError
from fitproof.inference.support import is_untested, joint_test
from fitproof.inference.wald import joint_p
from fitproof.models.regression.families.family import Estimate
from fitproof.models.regression.families.responses import is_whole
from fitproof.models.regression.families.sample import Sample
from fitproof.models.regression.fitted import OPTIMISTIC, FittedRegression
from fitproof.models.regression.fitting.structure import Hypothesis
from fitproof.models.regression.groups.record import Groups
from fitproof.operators.dense import DenseMatrix

LIKELIHOOD_RATIO = say("likelihood ratio χ²", "似然比 χ²")
# The test of proportional odds frees so many coefficients at most, and writes the design out.
_MOST_PARTED, _MOST_ENTRIES = 500, 2e7


def term_tests(fit: FittedRegression) -> pd.DataFrame:
    """A term that the others explain has no degrees of freedom, and no test."""
    if fit.root is None:
        raise InputError(
            say(
                "This fit has no standard errors, so its terms cannot be tested. That is so under "
                "a penalty, for minimax, and with as many coefficients as rows.",
                "该拟合没有标准误，无法检验各项。带惩罚的拟合、minimax "
                "拟合以及系数个数等于行数时都是如此。",
            )
        )
    if fit.groups is not None:
        return _of_grouped(fit, fit.groups)
    terms, hypotheses = fit.structure.kept_terms, fit.structure.hypotheses[:-1]
    own = None if fit.support is None else fit.support.terms
    is_exact = fit.cov == "classical" and fit.family.maximises_likelihood
    # Where the empty model does not exist, neither need the one without a term.
    is_exact = is_exact and ("null_deviance" in fit.statistics or not fit.family.has_hat_matrix)
    if is_exact and not fit.family.is_least_squares:
        values = _falls_in_deviance(fit.training.estimate, hypotheses)
    else:
        root = fit.covariance_root
        values = [
            np.nan if is_untested(own, place) else fit.structure.wald(fit.parameters, root, each)
            for place, each in enumerate(hypotheses)
        ]
    by_chi_squared = local(LIKELIHOOD_RATIO) if is_exact else "Wald χ²"
    test = by_chi_squared if fit.df is None else "F" if is_exact else "Wald F"
    counts = [hypothesis.size * len(fit.structure.slope_places) for hypothesis in hypotheses]
    rows = [
        (count, *joint_test(value, count, fit.df, own, place), test)
        for place, (count, value) in enumerate(zip(counts, values, strict=True))
    ]
    index = pd.Index([term.name for term in terms], name="term")
    found = pd.DataFrame(rows, index, ["df", "statistic", "p_value", "test"])
    return found if fit.selection is None else found.assign(note=local(OPTIMISTIC))


def _of_grouped(fit: FittedRegression, groups: Groups) -> pd.DataFrame:
    """Wald's tests, and each smooth's own. No term is tested as if a smooth were absent."""
    structure, root, curved = fit.structure, fit.covariance_root, fit.smooth_columns
    places, by_rule = structure.slope_places[0], groups.residual_sd is not None
    own = None if by_rule or fit.support is None else fit.support.terms
    is_exact = fit.cov == "classical" and fit.family.is_least_squares and not groups.instruments
    test = "Wald χ²" if fit.df is None else "F" if is_exact else "Wald F"
    weak = fit.weakly_instrumented
    rows: dict[str, tuple[object, ...]] = {}
    own_test = local(say("smooth", "光滑项")) + (" χ²" if fit.df is None else " F")
    for k, (term, each) in enumerate(zip(structure.kept_terms, structure.hypotheses, strict=False)):
        if curves := [s for s in groups.smooths if s.places[-1] in places[each.own]]:
            rows |= {s.name: (s.rank, np.nan, s.statistic, s.p_value, own_test) for s in curves}
            continue
        if np.isin(places[each.own + each.containing], weak).any():  # Wald's test fails there.
            is_alone = len(each.own) == 1 and not each.containing
            p = fit.p_value.iloc[places[each.own[0]]] if is_alone else np.nan
            name = (
                "Anderson-Rubin"
                if is_alone
                else say("none: weak instruments", "弱工具变量，未检验")
            )
            rows[term.name] = (each.size, np.nan, np.nan, p, name)
            continue
        each, df = each._replace(containing=[j for j in each.containing if not curved[j]]), fit.df
        if by_rule and each.size:
            moves, given = (root.whole()[places[columns]] for columns in each[:2])
            moves = null_space(each.free.T).T @ moves if each.free.size else moves
            axes = np.linalg.qr(given.T)[0]
            df = groups.joint_df(moves - moves @ axes @ axes.T)
        value = np.nan if is_untested(own, k) else structure.wald(fit.parameters, root, each)
        result = joint_test(value, each.size, df, own, k)
        rows[term.name] = (each.size, df if each.size else np.nan, *result, test)
    columns = ["df", "df_denominator", "statistic", "p_value", "test"]
    found = pd.DataFrame(list(rows.values()), pd.Index(list(rows), name="term"), columns)
    return found if by_rule else found.drop(columns="df_denominator")


def _falls_in_deviance(estimate: Estimate, hypotheses: list[Hypothesis]) -> list[float]:
    """Twice the gain in log-likelihood, with any dispersion held at the whole model's."""
    family, sample = estimate.family, estimate.sample

    def height(found: Estimate) -> float:
        return (
            -found.loss_value / estimate.dispersion
            if family.has_dispersion
            else found.log_likelihood
        )

    def rest(columns: frozenset[int]) -> Sample:
        return sample.columns([j for j in range(len(sample.names)) if j not in columns])

    @cache
    def without(columns: frozenset[int]) -> float:
        return height(family.fit(rest(columns)) if columns else estimate)

    def under(own: list[int], containing: list[int], free: Floats) -> float:
        if not free.size:
            return without(frozenset(containing + own))
        others = rest(frozenset(containing + own))
        X = np.column_stack([others.X, sample.columns(own).matrix.apply(free.T).T])
        names = others.names + tuple(sample.names[j] for j in own[: free.shape[1]])
        return height(family.fit(replace(others, matrix=DenseMatrix(X), names=names)))

    return [
        2 * (without(frozenset(each.containing)) - under(*each)) if each.size else 0.0
        for each in hypotheses
    ]


def drift_tests(fit: FittedRegression) -> pd.DataFrame | None:
    """Score tests that each term's effect, and all, stay the same over time; None without times.

    A test is NaN where the events' times cannot tell a change from the effect itself, as when they
    are all the same.
    """
    estimate = fit.training.estimate
    if fit.penalty is not None or (drift := fit.family.drift(estimate)) is None:
        return None
    score, information = drift
    directions = np.linalg.inv(estimate.bread.whole())
    return _score_tests(fit, score, information, lambda own: np.linalg.qr(directions[:, own])[0])


def odds_tests(fit: FittedRegression) -> pd.DataFrame | None:
    """Score tests that each term's effect, and all, are the same at every threshold.

    They take the rows as independent cases, so a fit with other errors has none.
    """
    estimate, cuts = fit.training.estimate, len(fit.family.thresholds())
    sample, width = estimate.sample, 1 + len(estimate.sample.names)
    if cuts < 2 or not cuts < cuts * width <= _MOST_PARTED or sample.n * width > _MOST_ENTRIES:
        return None
    if fit.cov != "classical" or not is_whole(sample.w):
        return None
    columns, directions = np.linalg.qr(np.column_stack([np.ones(sample.n), sample.X]))
    if (parted := fit.family.parted_slopes(estimate, columns)) is None:
        return None
    score, information = parted
    # What is left once the thresholds and the common slopes, which the model has, are allowed for.
    fitted = np.hstack(
        [np.kron(np.eye(cuts), np.eye(width, 1)), np.tile(np.eye(width)[:, 1:], (cuts, 1))]
    )
    shared = information @ fitted
    explained = shared @ np.linalg.pinv(fitted.T @ shared, hermitian=True)
    score, information = score - explained @ (score @ fitted), information - explained @ shared.T

    def basis(own: list[int]) -> Floats:
        axes = np.linalg.qr(directions[:, [0, *np.add(own, 1)]])[0][:, 1:]
        return np.kron(np.eye(cuts)[:, 1:], axes)

    return _score_tests(fit, score, information, basis)


def _score_tests(
    fit: FittedRegression,
    score: Floats,
    information: Floats,
    basis_of: Callable[[list[int]], Floats],
) -> pd.DataFrame:
    """`basis_of` gives the orthonormal directions in which some columns' effects may change."""
    groups = [(term.name, list(term.columns)) for term in fit.structure.kept_terms if term.columns]
    groups.append(("GLOBAL", list(range(len(fit.aliasing.kept)))))
    rows = []
    for _, columns in groups:
        basis = basis_of(columns)
        values, vectors = np.linalg.eigh(basis.T @ information @ basis)
        is_testable = len(values) and values.min() > 1e-12
        statistic = (score @ basis @ vectors) ** 2 @ (1 / values) if is_testable else np.nan
        rows.append((len(values), statistic, joint_p(statistic, len(values), None)))
    index = pd.Index([name for name, _ in groups], name="term")
    return pd.DataFrame(rows, index, ["df", "statistic", "p_value"])
