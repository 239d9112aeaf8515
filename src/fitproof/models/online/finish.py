"""Minimise the objective of stochastic gradient descent with the engine."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from fitproof.certificate.judge import judge
from fitproof.certificate.verdict import verdict
from fitproof.errors import StoppedWarning
from fitproof.functions.kinked import Piecewise
from fitproof.functions.row_losses import CappedSquare
from fitproof.functions.smooth import RowSum
from fitproof.operators.design import Design
from fitproof.program.layout import Layout
from fitproof.program.point import Dual, SmoothLoss
from fitproof.program.program import Piece
from fitproof.solve.problem import Problem
from fitproof.solve.solution import Solution
from fitproof.solvers.stochastic.learner import LearningPlan
from fitproof.solvers.stochastic.rows import LOGISTIC, RowLosses
from fitproof.terms.loss import Loss
from fitproof.terms.losses import Logistic, Residual, SquaredError
from fitproof.terms.penalties import L1, SquaredL2
from fitproof.terms.term import Objective
from fitproof.threads import silenced

# Past this many columns, the engine has only slow methods for a kink with L1 or a dead zone.
_WIDE = 1500
# The widths to round a kink over, beside a typical residual. The gap falls about with their square.
_WIDTHS = (0.3, 0.1, 0.03, 0.01, 0.003)


def minimum(
    X: Any,
    losses: RowLosses,
    plan: LearningPlan,
    tol: float,
    typical: float,
    names: tuple[str, ...] | None,
) -> Solution:
    """The minimum, proved within the share `tol`. `typical` is the usual size of a residual."""
    problem = _stated(X, losses, plan, names)
    if losses.width or X.shape[1] <= _WIDE or not (plan.l1 or losses.dead):
        return problem.solve(tol=tol)
    # Round the kink off. The smooth fit's slopes are duals of the true problem, which judges it.
    form, found = problem.form, None
    for width in _WIDTHS:
        smooth = _stated(X, replace(losses, width=width * typical), plan, names)
        with silenced(StoppedWarning):
            found = smooth.solve(tol=tol / 10, start=found)
        theta = form.from_user(found.x, found.intercept, "x")
        slopes = smooth.form.loss.at(theta).prediction.slope
        point = form.loss.at(theta)
        point.duals = [Dual(slopes * smooth.form.weight / form.weight)]
        certificate = judge([form.program], [point], tol)[0].certificate(tol, form.user_objective)
        if certificate.optimal:
            return Solution(
                found.x, found.intercept, verdict(certificate), certificate, found.solver
            )
    return problem.solve(tol=tol, start=found)


def _stated(
    X: Any, losses: RowLosses, plan: LearningPlan, names: tuple[str, ...] | None
) -> Problem:
    """The mean loss, plus the plan's penalties."""
    loss = _loss(X, losses)
    loss.names = names
    penalties = ((float(plan.l1), L1()), (float(plan.l2) / 2, SquaredL2()))
    parts = ((1 / X.shape[0], loss), *(each for each in penalties if each[0]))
    return Problem(Objective(parts), (), plan.intercept)


def _loss(X: Any, losses: RowLosses) -> Loss:
    offset, low, high, weights = losses.table.T
    if losses.width == LOGISTIC:
        return Logistic(X, low < 0, weights=weights)
    if losses.dead:  # Each edge of the dead zone is a one-sided loss of its own.
        X = sparse.vstack([X, X], "csr") if sparse.issparse(X) else np.vstack([X, X])
        offset, none = np.append(offset - losses.dead, offset + losses.dead), np.zeros(len(low))
        low, high, weights = np.append(none, low), np.append(high, none), np.tile(weights, 2)
    elif np.isinf(low).all() and np.isinf(high).all():
        return SquaredError(X, -offset, weights=weights / losses.width)
    return _Ramp(X, RowLosses.of(offset, low, high, weights, losses.width))


class _Ramp(Residual):
    """A loss whose slope is clip(residual/width, low, high): the hinge, Huber's and their kin."""

    def __init__(self, X: Any, losses: RowLosses) -> None:
        super().__init__(X, -losses.table[:, 0], weights=losses.table[:, 3])
        self.width, self.slopes = losses.width, losses.table[losses.table[:, 3] > 0, 1:3]

    def _bind(self, design: Design) -> tuple[SmoothLoss | Piece, Layout]:
        """`bind` has left out the rows of weight zero, as `slopes` does."""
        assert self.weights is not None
        offset, layout = self._residual_form(design)
        if not self.width:
            low, high = self.slopes.T.copy() * self.weights
            return Piece(Piecewise(low, high), design, offset), layout
        limits = self.width * self.slopes
        unit = min(float(np.abs(limits).max()), float(np.abs(offset).mean())) or 1.0
        function = RowSum(CappedSquare(unit), limits, self.weights / self.width)
        return SmoothLoss(function, design, offset), layout

    def formula(self, intercept: bool) -> str:
        return f"Σ weight·loss({self._prediction(intercept)})"
