"""HiGHS, through SciPy. It ends on a vertex, so there is no tolerance to loosen."""

from functools import partial

import numpy as np
from scipy.optimize import linprog

from benchmarks.workloads import Answer, Array

_OPTIONS = {"presolve": False}  # a dense program has nothing to remove


def _minimax_program(X: Array, y: Array) -> tuple[Array, Array, Array]:
    """Least c'z with Az <= b, where z is (coefficients, intercept, largest error)."""
    ones = np.ones((len(y), 1))
    A = np.block([[X, ones, -ones], [-X, -ones, -ones]])
    return np.eye(A.shape[1])[-1], A, np.concatenate([y, -y])


def _minimax(method: str, X: Array, y: Array) -> Answer:
    c, A, b = _minimax_program(X, y)
    z = linprog(c, A_ub=A, b_ub=b, bounds=(None, None), method=method, options=_OPTIONS).x
    return z[:-2], z[-2]


def _minimax_dual(method: str, X: Array, y: Array) -> Answer:
    """The dual program has one row for each unknown, whose multiplier is that unknown."""
    c, A, b = _minimax_program(X, y)
    z = linprog(b, A_eq=A.T, b_eq=-c, method=method, options=_OPTIONS).eqlin.marginals
    return z[:-2], z[-2]


minimax_simplex = partial(_minimax, "highs-ds")
minimax_interior = partial(_minimax, "highs-ipm")
minimax_dual_interior = partial(_minimax_dual, "highs-ipm")
