"""The objective of stochastic gradient descent, stated for the engine."""

from typing import Any

import numpy as np
from scipy import sparse

from fitproof.operators.design import Design
from fitproof.solvers.stochastic.learner import Plan
from fitproof.solvers.stochastic.rows import LOGISTIC, RowLosses
from fitproof.terms.convex import Piecewise
from fitproof.terms.functions import RowSum
from fitproof.terms.layout import Layout
from fitproof.terms.loss import Loss
from fitproof.terms.losses import Logistic, Residual, SquaredError
from fitproof.terms.penalties import L1, SquaredL2
from fitproof.terms.program import Piece
from fitproof.terms.row_losses import CappedSquare
from fitproof.terms.smooth import SmoothLoss
from fitproof.terms.term import Objective


def stated(X: Any, losses: RowLosses, plan: Plan, names: tuple[str, ...] | None) -> Objective:
    """The mean loss, plus the plan's penalties."""
    loss = _loss(X, losses)
    loss.names = names
    penalties = ((float(plan.l1), L1()), (float(plan.l2) / 2, SquaredL2()))
    return Objective(((1 / X.shape[0], loss), *(each for each in penalties if each[0])))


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
