"""Precision matrices that make SP - I small, as problems on the engine."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from fitproof.arrays import Floats, number
from fitproof.display.language import say
from fitproof.errors import InfeasibleError, InputError, StoppedWarning
from fitproof.models.precision.network import Network
from fitproof.models.precision.penalised import PRECISION_TOL
from fitproof.models.precision.sample import correlation_of, is_null, sample_of
from fitproof.solve.problem import Problem
from fitproof.solve.solution import Solution
from fitproof.terms.constraints import Box
from fitproof.terms.losses import SquaredError
from fitproof.terms.matrices import PositiveSemidefinite
from fitproof.terms.penalties import L1, L2
from fitproof.terms.piecewise_losses import AbsoluteError, MaxError

MOST_COLUMNS = 40
_DUST = 1e-12
_NORMS = {
    "frobenius": say("Frobenius norm", "Frobenius 范数"),
    "l1": say("entrywise L1 norm", "逐元素 L1 范数"),
    "max": say("max norm", "最大值范数"),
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
    there may be at most 40 columns. Other parameters are those of `graphical_lasso`.

    Parameters
    ----------
    alpha, limit
        Give one of them.
    norm
        Of the residual: "frobenius" (not squared), "l1" (entrywise) or "max".
    standardize
        Solve with the correlations as S. P comes back in the data's units.
    tol
        The relative duality gap; 1e-6 by default.

    Raises
    ------
    InfeasibleError
        If no P meets the limit, as when S is singular and the limit is small.
    """
    if (alpha is None) == (limit is None):
        raise InputError("Give either alpha, the weight of ‖P‖₁, or limit, the most for ‖SP - I‖.")
    if not isinstance(norm, str) or norm not in _NORMS:
        raise InputError(f'norm must be "frobenius", "l1" or "max", not {norm!r}.')
    sample = sample_of(data, covariance, n, columns, MOST_COLUMNS)
    if standardize:
        sample.refuse_constants()
    S = correlation_of(sample.covariance) if standardize else sample.covariance
    # The engine works on unit·P, whose entries are near 1 whatever the data's common unit.
    unit = float(S.diagonal().max()) or 1.0
    if limit is None:
        alpha = number(alpha, "alpha")
        problem, worth = _penalised(S / unit, alpha / unit, norm), 1.0
    else:
        problem, worth = _limited(S / unit, number(limit, "limit"), norm), 1 / unit
    solution = problem.solve(tol=PRECISION_TOL if tol is None else tol, time_limit=time_limit)
    units = np.outer(sample.spreads, sample.spreads) if standardize else np.full(S.shape, unit)
    name: Any = _NORMS[norm]
    title = say(
        f"Precision matrix from its residual, in the {name.english}",
        f"精度矩阵的残差估计（{name.chinese}）",
    )
    return Network(
        title,
        sample,
        _in_units(_without_dust(solution, S / unit), units, worth),
        alpha,
        bool(standardize),
    )


def _residual(S: Floats) -> tuple[Any, Floats]:
    """A and b, such that A·vec(P) - b is SP - I, row by row."""
    return sparse.kron(S, sparse.identity(len(S)), format="csr"), np.eye(len(S)).ravel()


def _least_residual(S: Floats, norm: str) -> float:
    """A lower bound on ‖SP - I‖ over semidefinite P, which is zero unless S is singular."""
    values = np.linalg.eigvalsh(correlation_of(S))
    nullity = int(is_null(values).sum())
    if norm == "frobenius" or not nullity:
        return math.sqrt(nullity)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", StoppedWarning)  # A loose bound is still a bound.
        return _penalised(S, 0.0, norm).solve(tol=PRECISION_TOL).certificate.lower_bound


def _limited(S: Floats, limit: float, norm: str) -> Problem:
    if limit < (least := _least_residual(S, norm)):
        raise InfeasibleError(
            f"The covariance is singular, so no P brings ‖SP - I‖ below {least:.6g} in the {norm} "
            f"norm, and limit={limit:g} cannot be met. Raise the limit, or give alpha."
        )
    A, b = _residual(S)
    if norm == "frobenius":
        within = SquaredError(A, b) <= limit * limit / 2
    else:
        within = (AbsoluteError if norm == "l1" else MaxError)(A, b) <= limit
    return Problem(L1(), [within, PositiveSemidefinite()], shape=S.shape)


def _penalised(S: Floats, alpha: float, norm: str) -> Problem:
    if norm == "frobenius":
        return _penalised_frobenius(S, alpha)
    loss = (AbsoluteError if norm == "l1" else MaxError)(*_residual(S))
    return Problem(loss + alpha * L1(), [PositiveSemidefinite()], shape=S.shape)


def _penalised_frobenius(S: Floats, alpha: float) -> Problem:
    """L2 takes no offset, so the unknown is diag(P, 1), and its corner multiplies I."""
    p = len(S)
    A, b = _residual(S)
    is_inside = np.pad(np.ones((p, p), bool), (0, 1)).ravel()
    every = sparse.identity(len(is_inside), format="csr")
    transform = A @ every[is_inside] - sparse.csr_matrix(b[:, None]) @ every[-1]
    border = np.zeros(len(is_inside))
    border[-1] = 1.0
    fixed = Box(np.where(is_inside, -np.inf, border), np.where(is_inside, np.inf, border))
    objective = L2(transform=transform) + alpha * L1(is_inside.astype(np.float64))
    return Problem(objective, [fixed, PositiveSemidefinite()], shape=(p + 1, p + 1))


def _without_dust(solution: Solution, S: Floats) -> Solution:
    """Clear entries that change both P and SP by no more than rounding: they are not edges."""
    P = solution.x[: len(S), : len(S)]
    reach = np.abs(S).max(axis=0)
    is_dust = np.abs(P) * np.maximum.outer(reach, reach) <= _DUST
    is_dust &= np.abs(P) <= _DUST * max(np.abs(P).max(), 1.0)
    return replace(solution, x=np.where(is_dust, 0.0, P))


def _in_units(solution: Solution, units: Floats, worth: float) -> Solution:
    """`worth` is the stated objective's value for each unit of the engine's."""
    proof = solution.certificate
    proof = replace(proof, objective=worth * proof.objective, lower_bound=worth * proof.lower_bound)
    P, steps = solution.x / units, solution.steps * [1, worth, 1]
    return Solution((P + P.T) / 2, 0.0, solution.status, proof, solution.solver, steps=steps)
