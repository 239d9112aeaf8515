"""The residual estimators as problems on the engine. S's largest variance is 1."""

import math
from typing import Any

import numpy as np
from scipy import sparse

from fitproof.arrays import Floats, Mask
from fitproof.errors import StoppedWarning
from fitproof.models.precision.penalised import PRECISION_TOL
from fitproof.models.precision.sample import correlation_of, is_null
from fitproof.solve.problem import Problem
from fitproof.solve.solution import Solution
from fitproof.terms.constraints import Box, Equal
from fitproof.terms.losses import SquaredError
from fitproof.terms.matrices import PositiveSemidefinite
from fitproof.terms.penalties import L1, L2
from fitproof.terms.piecewise_losses import AbsoluteError, MaxError
from fitproof.threads import silenced

_LOSSES = {"l1": AbsoluteError, "max": MaxError}


def limited(S: Floats, limit: float, norm: str, zeros: Mask | None = None) -> Problem:
    """min ‖P‖₁ with ‖SP - I‖ ≤ limit, and with the entries in `zeros` held there."""
    if norm == "frobenius":
        within = SquaredError(*_residual(S)) <= limit * limit / 2
    else:
        within = _LOSSES[norm](*_residual(S)) <= limit
    return Problem(L1(), [within, *_allowed(zeros)], shape=S.shape)


def penalised(S: Floats, alpha: float, norm: str, zeros: Mask | None = None) -> Problem:
    """min ‖SP - I‖ + alpha·‖P‖₁. P is the unknown's leading square."""
    A, b = _residual(S)
    if norm != "frobenius":
        return Problem(_LOSSES[norm](A, b) + alpha * L1(), _allowed(zeros), shape=S.shape)
    # L2 takes no offset, so the unknown is diag(P, 1), and its corner multiplies I.
    is_inside = np.pad(np.ones(S.shape, bool), (0, 1)).ravel()
    every = sparse.identity(len(is_inside), format="csr")
    transform = A @ every[is_inside] - sparse.csr_matrix(b[:, None]) @ every[-1]
    is_held = np.pad(np.zeros(S.shape, bool) if zeros is None else zeros, (0, 1), constant_values=1)
    corner = np.zeros(is_held.shape)
    corner[-1, -1] = 1.0
    objective = L2(transform=transform) + alpha * L1(is_inside.astype(np.float64))
    return Problem(objective, _allowed(is_held, corner), shape=is_held.shape)


def least_residual(S: Floats, norm: str) -> float:
    """A lower bound on ‖SP - I‖ over semidefinite P, which is zero unless S is singular."""
    values, vectors = np.linalg.eigh(correlation_of(S))
    is_zero = is_null(np.asarray(values, np.float64))
    if norm == "frobenius" or not is_zero.any():
        return math.sqrt(is_zero.sum())
    if norm == "l1":
        return solve_quietly(penalised(S, 0.0, norm)).certificate.lower_bound
    # Where SY = 0 and tr Y = 1, every P has <Y, I - SP> = 1, so its max norm is at least 1/‖Y‖₁.
    identity = np.eye(len(S))
    rows = np.kron(vectors[:, ~is_zero].T * np.sqrt(S.diagonal()), identity)
    conditions = Equal(np.vstack([rows, identity.ravel()]), np.append(np.zeros(len(rows)), 1.0))
    found = solve_quietly(Problem(L1(), [conditions]))
    return 1 / found.objective if found.certificate.feasible else 0.0


def solve_quietly(
    problem: Problem, tol: float = PRECISION_TOL, time_limit: float | None = None
) -> Solution:
    """For a step whose caller judges the certificate itself."""
    with silenced(StoppedWarning):
        return problem.solve(tol=tol, time_limit=time_limit)


def _residual(S: Floats) -> tuple[Any, Floats]:
    """A and b, such that A·vec(P) - b is SP - I, row by row."""
    return sparse.kron(S, sparse.identity(len(S)), format="csr"), np.eye(len(S)).ravel()


def _allowed(is_held: Mask | None, values: Floats | float = 0.0) -> list[Any]:
    if is_held is None:
        return [PositiveSemidefinite()]
    lower, upper = (np.where(is_held, values, end).ravel() for end in (-np.inf, np.inf))
    return [Box(lower, upper), PositiveSemidefinite()]
