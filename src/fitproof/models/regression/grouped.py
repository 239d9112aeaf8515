"""A regression whose formula has absorbed effects, instruments, random effects or smooths."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from fitproof.arrays import Indices
from fitproof.display.language import say
from fitproof.errors import InputError
from fitproof.models.regression.families.glm import GLM
from fitproof.models.regression.families.sample import Sample
from fitproof.models.regression.fit import Fit
from fitproof.models.regression.fitted import Training
from fitproof.models.regression.fitting.aliasing import Aliasing
from fitproof.models.regression.fitting.specification import Specification
from fitproof.models.regression.groups.absorbed import fit_absorbed
from fitproof.models.regression.groups.estimate import Outcome
from fitproof.models.regression.groups.instruments import fit_instrumented
from fitproof.models.regression.groups.mixed import fit_mixed
from fitproof.models.regression.groups.smooths import is_too_stiff
from fitproof.models.regression.refitting.recipe import Part, Recipe, fit_independent
from fitproof.tables import ModelData, Table
from fitproof.tables.formula.coded_parts import CodedPart
from fitproof.tables.formula.encoder import Encoder
from fitproof.tables.formula.smooth_basis import MOST_KNOTS
from fitproof.tables.formula.variables import Columns


def fit_grouped(asked: Specification, table: Table, rows: ModelData) -> Fit:
    """A smooth's basis grows while the residuals ask for it."""
    roles, encoder = {part.role for part in rows.parts}, rows.encoder
    _check_options(asked, roles, bool(encoder.smooths))
    family, sample = asked.family.read(rows)
    assert isinstance(family, GLM)
    sample, columns = replace(sample, lags=asked.lags), Columns(table, rows.rows)
    _check_curves(encoder, sample, columns)
    found = outcome_of(asked, family, sample, encoder, rows.parts)
    while encoder.smooths and (larger := _larger(encoder, found, columns)):
        encoder = encoder.with_knots(larger, columns)
        values = {source: factor.values(columns) for source, factor in encoder.factors.items()}
        sample = replace(sample, matrix=encoder.assemble(values, columns)[0], names=encoder.names)
        found = outcome_of(asked, family, sample, encoder, rows.parts)
    kept = rows.rows if found.rows is None else rows.rows[found.rows]
    named = [each for each in asked.extras.values() if isinstance(each, str)]
    whole = Recipe(asked, family, sample, encoder, rows.parts, outcome_of)
    recipe: Any = whole if found.rows is None else partial(whole.on, Part(found.rows))
    return Fit.of(
        found.estimate,
        rows.response_name,
        sample.names,
        found.aliasing,
        encoder,
        replace(asked, cov="HC1") if asked.is_robust else asked,
        notes=(*rows.notes(table), *found.notes),
        kept_training=Training(
            found.estimate, table, kept, None, (*rows.variables, *named), recipe
        ),
        groups=found.groups,
    )


def outcome_of(
    asked: Specification, family: GLM, sample: Sample, encoder: Encoder, parts: Sequence[CodedPart]
) -> Outcome:
    """The estimate on some coded rows."""
    if any(part.role == "instruments" for part in parts):
        cov = "HC1" if asked.is_robust else asked.cov
        return fit_instrumented(family, sample, encoder, parts, cov)
    if any(part.role == "absorbed" for part in parts):
        return fit_absorbed(family, sample, parts)
    smooths = {name: columns for name, (_, columns) in encoder.smooths.items()}
    ridged = np.concatenate([np.empty(0, np.intp), *(each[1:] for each in smooths.values())])
    free = np.setdiff1d(np.arange(len(sample.names)), ridged)
    if not (len(free) or sample.intercept):
        raise InputError(
            say(
                "A model with random effects needs an intercept or a fixed term.",
                "含随机效应的模型须有常数项或至少一个固定效应项。",
            )
        )
    first, aliasing = fit_independent(family, sample.columns(free), None if smooths else encoder)
    aliasing = _among_all(aliasing, free, len(sample.names))
    return fit_mixed(first, sample, aliasing, parts, smooths, ridged, asked.reml)


def _among_all(aliasing: Aliasing, free: Indices, width: int) -> Aliasing:
    """A ridged column is never redundant."""
    own = aliasing.relations
    entries = own.data, np.append(0, free + 1)[own.indices], own.indptr
    columns = tuple(free[list(aliasing.columns)].tolist())
    return Aliasing(columns, sparse.csr_array(entries, (len(columns), width + 1)))


def _check_curves(encoder: Encoder, sample: Sample, columns: Columns) -> None:
    """Each of a smooth's several curves needs as many values as a single one."""
    for name, (factor, own) in encoder.smooths.items():
        if name == factor.name:
            continue
        x = factor.numbers(columns)[np.flatnonzero(sample.columns(own[-1:]).X)]
        if not (len(x) and ((x > x.min()) & (x < x.max())).any()):
            raise InputError(
                say(
                    f"The curve {name} needs 3 different values in its own rows. Merge its level "
                    "with another, or leave those rows out.",
                    f"曲线 {name} 在其所属的观测中至少需要 3 个不同的取值。"
                    "请把该水平与其他水平合并，或去掉这些观测。",
                )
            )


def _larger(encoder: Encoder, found: Outcome, columns: Columns) -> dict[str, int]:
    """More knots, for each smooth that was given no `k` and is too stiff."""
    estimate, larger = found.estimate, dict[str, int]()
    family, sample, fitted = estimate.family, estimate.sample, estimate.fitted
    assert isinstance(family, GLM)
    residuals = (sample.y - fitted) * np.sqrt(
        sample.w / np.maximum(family.variance(fitted), 1e-300)
    )
    for (name, (factor, own)), edf in zip(encoder.smooths.items(), found.edf, strict=True):
        if any(factor.options) or (knots := factor.width + 1) >= MOST_KNOTS:
            continue
        rows: Indices | slice = slice(None)
        if name != factor.name:  # One of several curves, on its own rows.
            rows = np.flatnonzero(sample.columns([found.aliasing.kept.index(own[-1])]).X)
        if is_too_stiff(factor.numbers(columns)[rows], residuals[rows], knots, edf):
            larger[factor.source] = min(4 * knots, MOST_KNOTS)
    return larger


def _check_options(asked: Specification, roles: Collection[str], has_smooths: bool) -> None:
    family, is_ridged = asked.family, has_smooths or "random" in roles
    what = say("random effects or smooths", "随机效应或光滑项")
    if is_ridged and set(roles) - {"random"}:
        raise InputError(
            say(
                f"Absorbed effects and instruments do not go with {what}. Write a fixed factor as "
                "C(g) among the terms.",
                f"吸收的固定效应和工具变量不能与{what}同用。固定效应因子可写成普通的项 C(g)。",
            )
        )
    if is_ridged:
        is_able, able = family.takes_random_effects, "gaussian, binomial, poisson"
    elif "instruments" in roles:
        what, is_able, able = say("instruments", "工具变量"), family.is_least_squares, "gaussian"
    else:
        what, is_able = say("absorbed effects", "吸收的固定效应"), family.is_one_solve
        able = "gaussian, binomial, poisson, gamma, tweedie, quasi_binomial, quasi_poisson"
    if not is_able:
        raise InputError(
            say(
                f"This {family.name} model cannot have {what}. The families that can are: {able}.",
                f"该 {family.name} 模型不支持{what}。支持的分布族有：{able}。",
            )
        )
    if asked.select is not None or asked.penalty is not None:
        raise InputError(
            say(
                f"A model with {what} takes neither select nor penalty. Fit the candidates, and "
                "use compare().",
                f"含{what}的模型不能使用 select 或 penalty。可分别拟合各候选模型，再用 compare() "
                "比较。",
            )
        )
    if is_ridged and asked.cov not in (None, "classical"):
        raise InputError(
            say(
                f"A model with {what} has only its own errors, so it takes neither cov nor "
                "cluster. A term (1 | g) allows for groups.",
                f"含{what}的模型只有基于模型的标准误，不能使用 cov 或 cluster。组内相关可用 (1 | "
                "g) 处理。",
            )
        )
    if "absorbed" in roles and asked.cov in ("HC2", "HC3") and not asked.is_robust:
        raise InputError(
            say(
                f"{asked.cov} needs each row's leverage, which absorbed effects hide. Use "
                'cov="robust" '
                "or cluster=.",
                f'{asked.cov} 需要各观测的杠杆值，吸收固定效应后无法求得。请用 cov="robust" 或 '
                "cluster=。",
            )
        )
