"""Importing this registers ``problem.solve(method="fitproof")`` with CVXPY."""

import cvxpy

from fitproof.cvxpy.method import explain, solve

cvxpy.Problem.register_solve("fitproof", solve)

__all__ = ["explain"]
