"""CVXPY with Clarabel. Stating the problem is timed, as it is for fitproof."""

from functools import partial
from typing import Any

import cvxpy as cp

from benchmarks.workloads import Answer, Array


def _fused_lasso(
    factorisation: str, X: Array, y: Array, l1: float, tv: float, tol: float
) -> Answer:
    w = cp.Variable(X.shape[1])
    objective = 0.5 * cp.sum_squares(X @ w - y) + l1 * cp.norm1(w) + tv * cp.norm1(cp.diff(w))
    problem = cp.Problem(cp.Minimize(objective))
    tolerances = dict.fromkeys(("tol_gap_abs", "tol_gap_rel", "tol_feas"), tol)
    problem.solve(solver=cp.CLARABEL, direct_solve_method=factorisation, **tolerances)
    return w.value, 0.0


fused_lasso = partial(_fused_lasso, "auto")
fused_lasso_qdldl = partial(_fused_lasso, "qdldl")  # far faster than "auto" on this many columns


def written(X: Array, y: Array, l1: float, tv: float, **options: Any) -> Answer:
    """A model as a user of CVXPY writes it, built afresh, and solved as the options say."""
    w = cp.Variable(X.shape[1])
    objective = cp.sum_squares(X @ w - y) / 2 + l1 * cp.norm1(w) + (tv * cp.tv(w) if tv else 0)
    problem = cp.Problem(cp.Minimize(objective))
    problem.solve(**options)
    if options.get("method") and problem.solver_stats.solver_name != options["method"]:
        raise RuntimeError("the problem was left to CVXPY")
    return w.value, 0.0


def written_clarabel(X: Array, y: Array, l1: float, tv: float, tol: float) -> Answer:
    tolerances = dict.fromkeys(("tol_gap_abs", "tol_gap_rel", "tol_feas"), tol)
    return written(X, y, l1, tv, solver="CLARABEL", direct_solve_method="qdldl", **tolerances)
