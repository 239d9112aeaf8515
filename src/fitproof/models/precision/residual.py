"""Precision matrices that make SP - I small."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from fitproof.arrays import Floats, Mask, number
from fitproof.certificate.certificate import by_duality, scaled
from fitproof.certificate.verdict import shortcoming, verdict, warn_stopped
from fitproof.display.language import say
from fitproof.errors import InfeasibleError, InputError
from fitproof.models.precision.network import Network
from fitproof.models.precision.penalised import PRECISION_TOL
from fitproof.models.precision.residual_problems import (
    least_residual,
    limited,
    penalised,
    solve_quietly,
)
from fitproof.models.precision.sample import SampleCovariance, correlation_of, sample_of
from fitproof.solve.problem import Problem
from fitproof.solve.settings import Settings
from fitproof.solve.solution import Solution

# The conic problem has about p² unknowns, so the work of a step grows as p⁶.
MOST_COLUMNS = 30
# An entry that moves SP by less than the first is rounding, and by less than the second, suspect.
_ROUNDING, _FAINT = 1e-12, 1e-6
# Variances then differ by 1e12, which leaves too few digits for the tolerance.
_MOST_UNLIKE = 1e6
_NORMS = {
    "frobenius": ("Frobenius norm", "Frobenius 范数"),
    "l1": ("entrywise L1 norm", "逐元素 L1 范数"),
    "max": ("max norm", "最大值范数"),
}


def residual_precision(
    data: Any = None,
    alpha: float | None = None,
    *,
    limit: float | None = None,
    norm: str = "frobenius",
    covariance: Any = None,
    n: int | None = None,
    columns: Sequence[str] | None = None,
    standardize: bool = False,
    tol: float | None = None,
    time_limit: float | None = None,
) -> Network:
    """Estimate a sparse precision matrix P from the residual SP - I, with no likelihood.

    Given `alpha`, minimises ‖SP - I‖ + alpha·‖P‖₁. Given `limit`, minimises ‖P‖₁ subject to
    ‖SP - I‖ ≤ limit. P is symmetric and semidefinite, ‖P‖₁ adds up all its entries' sizes, and
    there may be at most 30 columns.

    Parameters
    ----------
    data, covariance, n, columns
        As for `graphical_lasso`.
    alpha, limit
        Give one of them.
    norm
        Of the residual: "frobenius" (not squared), "l1" (entrywise) or "max".
    standardize
        Solve with the correlations as S. P comes back in the data's units.
    tol
        The relative duality gap; 1e-6 by default.
    time_limit
        Seconds after which to stop, with the best point and its true gap.

    Raises
    ------
    InfeasibleError
        If no P meets the limit, as when S is singular and the limit is small.
    """
    if (alpha is None) == (limit is None):
        raise InputError(
            say(
                "Give either alpha, the weight of ‖P‖₁, or limit, the most for ‖SP - I‖.",
                "请指定 alpha（‖P‖₁ 的权重）或 limit（‖SP - I‖ 的上限），二者取其一。",
            )
        )
    if not isinstance(norm, str) or norm not in _NORMS:
        raise InputError(
            say(
                f'norm must be "frobenius", "l1" or "max", not {norm!r}.',
                f'norm 必须是 "frobenius"、"l1" 或 "max"，不能是 {norm!r}。',
            )
        )
    settings = Settings.of(PRECISION_TOL if tol is None else tol, None, time_limit)
    sample = sample_of(data, covariance, n, columns, MOST_COLUMNS)
    if standardize:
        sample.refuse_constants()
    else:
        _refuse_unlike(sample)
    S = correlation_of(sample.covariance) if standardize else sample.covariance
    # The engine works on unit·P, whose entries are near 1 whatever the data's common unit.
    unit = float(S.diagonal().max()) or 1.0
    S = S / unit
    if limit is None:
        alpha = number(alpha, "alpha")
        state, worth = partial(penalised, S, alpha / unit, norm), 1.0
    else:
        state, worth = partial(limited, S, _within_reach(S, limit, norm), norm), 1 / unit
    solution = _solve_sparsely(state, S, settings)
    if solution.status == "stopped":
        warn_stopped(
            say("The residual estimate", "残差法估计"),
            shortcoming(solution.certificate),
            settings.cause(),
        )
    units = np.outer(sample.spreads, sample.spreads) if standardize else np.full(S.shape, unit)
    english, chinese = _NORMS[norm]
    title = say(
        f"Precision matrix from its residual, in the {english}", f"精度矩阵的残差估计（{chinese}）"
    )
    objective = "min ‖SP − I‖ + alpha ‖P‖₁" if limit is None else f"min ‖P‖₁, ‖SP − I‖ ≤ {limit:g}"
    return Network(
        title, objective, sample, _in_units(solution, units, worth), alpha, bool(standardize)
    )


def _refuse_unlike(sample: SampleCovariance) -> None:
    spreads = sample.spreads
    largest, least = spreads.argmax(), np.where(spreads > 0, spreads, np.inf).argmin()
    if spreads[largest] > _MOST_UNLIKE * spreads[least] > 0:
        raise InputError(
            say(
                f"The spread of {sample.names[largest]!r} is "
                f"{spreads[largest] / spreads[least]:.1e} times that of {sample.names[least]!r}, "
                "which is then lost in rounding. Look for a stray huge value, or pass "
                "standardize=True.",
                f"{sample.names[largest]!r} 的标准差是 {sample.names[least]!r} 的 "
                f"{spreads[largest] / spreads[least]:.1e} 倍，后者会被舍入误差淹没。"
                "请检查是否有异常大的值，或指定 standardize=True。",
            )
        )


def _within_reach(S: Floats, limit: float, norm: str) -> float:
    limit = number(limit, "limit")
    if limit < (least := least_residual(S, norm)) * (1 - _FAINT):
        raise InfeasibleError(
            say(
                f"The covariance is singular, so no P brings ‖SP - I‖ below {least:.6g} in the "
                f"{norm} norm, and limit={limit:g} cannot be met. Raise the limit, or give alpha.",
                f"协方差矩阵是奇异的，在 {norm} 范数下任何 P 都不能使 ‖SP - I‖ 低于 {least:.6g}，"
                f"无法满足 limit={limit:g}。请调大 limit，或改用 alpha。",
            )
        )
    return limit


def _solve_sparsely(
    state: Callable[[Mask | None], Problem], S: Floats, settings: Settings
) -> Solution:
    """An interior-point answer has dust where zeros belong, and dust would be drawn as edges.

    So the faint entries are held at zero in a second solve, which the first one's bound judges.
    """
    reach = np.maximum.outer(*[np.abs(S).max(axis=0)] * 2)

    def solve(zeros: Mask | None) -> Solution:
        left = max(settings.deadline - time.monotonic(), 0.0)
        found = solve_quietly(state(zeros), settings.tol, left)
        P = found.x[: len(S), : len(S)]
        is_rounding = np.abs(P) * np.maximum(reach, 1 / max(np.abs(P).max(), 1.0)) <= _ROUNDING
        return replace(found, x=np.where(is_rounding, 0.0, P))

    first = solve(None)
    is_faint = np.abs(first.x + first.x.T) * reach <= 2 * _FAINT
    if not first.x[is_faint].any() or not math.isfinite(first.certificate.gap):
        return first
    try:
        second = solve(is_faint)
    except InfeasibleError:
        return first
    lower = first.certificate.lower_bound
    gap = max(second.objective - lower, 0.0) / (second.objective or 1.0)
    own = second.certificate
    if not own.feasible or gap > max(settings.tol, first.certificate.gap):
        return first
    proof = by_duality(own.objective, lower, gap, own.tol, violation=own.violation)
    return replace(second, status=verdict(proof), certificate=proof)


def _in_units(solution: Solution, units: Floats, worth: float) -> Solution:
    """`worth` is the stated objective's value for each unit of the engine's."""
    proof = scaled(solution.certificate, worth)
    P, steps = solution.x / units, solution.steps * [1, worth, 1]
    return Solution((P + P.T) / 2, 0.0, solution.status, proof, solution.solver, steps=steps)
