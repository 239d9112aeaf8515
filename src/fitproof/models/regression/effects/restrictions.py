"""Wald's test of linear restrictions, written with the coefficients' names."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg import qr

from fitproof.arrays import Floats
from fitproof.display.language import say
from fitproof.errors import InputError
from fitproof.inference.combinations import Combinations, root_along
from fitproof.inference.wald import joint_chi_squared, joint_p
from fitproof.models.regression.effects.hypotheses import read_hypothesis
from fitproof.models.regression.effects.quantities import Quantities, placement
from fitproof.models.regression.fitted import FittedRegression
from fitproof.tables.columns.table import shown


@dataclass(frozen=True, eq=False)
class Restrictions:
    """The numbers behind `WaldTest`. `found` is each left side less its right side."""

    labels: list[str]
    found: Combinations
    statistic: float
    count: int
    df: float | None
    p_value: float


def restrictions(
    fit: FittedRegression, hypothesis: Any, aliases: Mapping[str, str]
) -> Restrictions:
    """`aliases` gives the parameter that each further name stands for."""
    if fit.root is None:
        raise InputError(
            say("This fit has no standard errors, so no tests.", "该模型没有标准误，无法检验。")
        )
    names = [*fit.names, *fit.family.ancillary()]
    places = {name: [k] for k, name in enumerate(names)}
    meanings = {alias: places[name] for alias, name in aliases.items()}
    for term in fit.structure.kept_terms:
        meanings[term.name] = fit.structure.slope_places[:, list(term.columns)].ravel().tolist()
    labels, rows = read_hypothesis(hypothesis, names, meanings | places)
    R, sides = rows[:, :-1], -rows[:, -1:].toarray().ravel()
    quantities = Quantities.of(R @ fit.parameters - sides, R @ placement(fit).T)
    found = quantities.judged(fit)
    if np.isnan(found.estimate).any():
        label = shown(labels[int(np.isnan(found.estimate).argmax())])
        raise InputError(
            say(
                f"The data cannot test {label}: it depends on which redundant columns go.",
                f"数据无法检验 {label}：其结果取决于舍去哪些完全共线的变量。",
            )
        )
    kept = _independent(R, sides, fit.covariance_root.lengths())
    value = joint_chi_squared(found.estimate[kept], root_along(fit.covariance_root, R[kept]))
    value = np.nan if np.isnan(found.error).any() else value / found.widening.max() ** 2
    df = None if np.isinf(least := float(found.df.min())) else least
    if fit.groups is not None and fit.groups.wobbles is not None:
        df = fit.groups.joint_df(R[kept] @ fit.covariance_root.shared)
    statistic = value if df is None else value / len(kept)
    p = np.nan if np.isnan(value) else joint_p(value, len(kept), df)
    return Restrictions(labels, found, statistic, len(kept), df, p)


def _independent(R: Any, sides: Floats, errors: Floats) -> Any:
    """The rows that the others do not imply."""
    used = np.unique(R.indices)
    rows = R[:, used].toarray() * np.where(errors[used] > 0, errors[used], 1)
    scale = np.linalg.norm(rows, axis=1)
    rows, sides = rows / scale[:, None], sides / scale
    triangle, order = qr(rows.T, mode="r", pivoting=True)
    kept = np.sort(order[: np.count_nonzero(np.abs(triangle.diagonal()) > 1e-10)])
    met = rows @ np.linalg.lstsq(rows[kept], sides[kept])[0]
    if np.abs(met - sides).max() > 1e-8 * np.abs(sides).max():
        raise InputError(say("The restrictions contradict each other.", "这些约束条件相互矛盾。"))
    return kept
