"""One linear score that learns a row at a time, with a step that it sets for itself.

After t rows, coefficient j steps by 1 / (h·vⱼ·√(d·(d + t/pace²)) + t·l2ⱼ) times its gradient. vⱼ is
the column's variance, h a running estimate of the loss's curvature, and d the number of
coefficients that the ridge leaves free. Each has the units of the data, so the step suits any.
Only the steps are rescaled, so the penalty stays on the coefficients as the user stated it.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from fitproof.arrays import Floats, Indices
from fitproof.solvers.stochastic.feeding import table_of, take_steps
from fitproof.solvers.stochastic.moments import RunningMoments
from fitproof.solvers.stochastic.rows import RowLosses

# An average cancels the noise of long steps, which the last point would have to bear.
_PACE_OF_AVERAGE, _PACE_OF_LAST = 1.0, 0.5


@dataclass(frozen=True, eq=False)
class LearningPlan:
    """Minimise the mean loss + Σ l1·|w| + ½ Σ l2·w². Averaging starts after `delay` rows."""

    l1: Floats | float
    l2: Floats | float
    intercept: bool
    delay: float


@dataclass(eq=False)
class Learner:
    """Predicts (x - centre)·w + intercept, with w = soft(pull, t·l1) / (stiffness + t·l2).

    Attributes
    ----------
    total, intercept_total
        Sums of the iterates, each weighted by its place in line so that early ones fade.
    typical
        The usual size of a residual, or a classifier's mean squared slope. Zero until known.
    intercept_step
        The length of its last step for a unit of slope.
    """

    pull: Floats
    stiffness: Floats
    total: Floats
    centre: Floats
    rows: float = 0.0
    intercept: float = 0.0
    intercept_total: float = 0.0
    typical: float = 0.0
    intercept_step: float = 1.0

    @classmethod
    def starting_at(cls, w: Floats, intercept: float = 0.0) -> "Learner":
        zero = np.zeros(len(w))
        return cls(w.copy(), zero + 1, zero, zero.copy(), intercept=intercept)

    def last(self, plan: LearningPlan) -> Floats:
        threshold = self.rows * plan.l1
        kept = self.pull - np.clip(self.pull, -threshold, threshold)
        return np.asarray(kept / (self.stiffness + self.rows * plan.l2))

    def answer(self, plan: LearningPlan) -> tuple[Floats, float]:
        """w, and the intercept for the columns as they were given."""
        w, intercept = self.last(plan), self.intercept
        if count := self._averaged(plan):
            # An average never returns to zero, so the last point says which coefficients are.
            is_zero = (w == 0) & (np.asarray(plan.l1) > 0)
            w, intercept = self.total / count, self.intercept_total / count
            if not plan.intercept:  # A small coefficient far from zero may be standing in for one.
                is_zero &= np.abs(self.centre * w) <= 0.05 * abs(intercept)
            w[is_zero] = 0
        breach = intercept - float(self.centre @ w)
        if plan.intercept:
            return w, breach
        # What is left of it goes to the coefficients that can take it up at the least cost.
        gives = (w != 0) * self.centre / (self.stiffness + self.rows * plan.l2)
        return w + gives * breach / (gives @ self.centre + self.intercept_step), 0.0

    def move_to(self, w: Floats, intercept: float, plan: LearningPlan) -> None:
        """Make this the last point and the average, so that learning goes on from it."""
        self.pull = w * (self.stiffness + self.rows * plan.l2) + np.sign(w) * self.rows * plan.l1
        self.intercept = intercept + float(self.centre @ w)
        count = self._averaged(plan)
        self.total, self.intercept_total = count * w, count * self.intercept

    def learn(
        self, X: Any, losses: RowLosses, order: Indices, moments: RunningMoments, plan: LearningPlan
    ) -> Floats:
        """Take a step for each row of an array or CSR matrix. Gives the slopes, in that order."""
        is_sparse = sparse.issparse(X)
        if not moments.weight:
            return np.zeros(len(order))
        self._move_centre(moments.centres(is_sparse), plan)
        self.typical = self.typical or self._first_typical(losses, plan)
        mass = moments.weight / moments.rows
        spread = mass * (moments.variance + (moments.mean - self.centre) ** 2)
        own = self.pull, self.stiffness, self.total, self._averaged(plan)
        # A constant column is as stiff as the intercept, and a column of zeros never moves.
        constant = np.where(self.centre != 0, mass * self.centre**2, 1.0)
        given = np.where(spread > 0, spread, constant), plan.l1, plan.l2, self.centre
        table = table_of((*own, *given), X)
        state = np.array([self.rows, self.intercept, self.intercept_total, self.typical, 0.0])
        slopes = take_steps(
            X, losses.table, order, table, state, self._rule(losses, spread, mass, plan)
        )
        self.rows, self.intercept, self.intercept_total, self.typical, self.intercept_step = (
            state.tolist()
        )
        self.pull, self.stiffness, total, averaged = table[:4].copy()
        self.total = total + (self._averaged(plan) - averaged) * self.last(plan)
        return slopes

    def _averaged(self, plan: LearningPlan) -> float:
        return max(self.rows - plan.delay, 0.0) ** 2

    def _move_centre(self, centre: Floats, plan: LearningPlan) -> None:
        """Leave every prediction as it is, except that the first guess is meant for the centre."""
        if self.rows or not plan.intercept:
            self.intercept += float((centre - self.centre) @ self.last(plan))
            self.intercept_total += float((centre - self.centre) @ self.total)
        self.centre = centre

    def _first_typical(self, losses: RowLosses, plan: LearningPlan) -> float:
        """For residuals, a first guess at the intercept as well."""
        if not losses.cap:
            return 0.25
        counted = np.flatnonzero(losses.table[:, 3] > 0)
        offsets = losses.table[counted[:: 1 + len(counted) // 1000], 0]
        if not self.pull.any():
            self.intercept = -float(np.median(offsets))
        sizes = np.abs(offsets + self.intercept)
        return float(np.quantile(sizes, 0.7) or sizes.mean() or np.abs(offsets).mean()) or 1.0

    def _rule(self, losses: RowLosses, spread: Floats, mass: float, plan: LearningPlan) -> Floats:
        bend = self.typical
        if losses.cap:
            bend = 1 / max(self.typical / losses.cap, losses.width)
        bends = bend * spread
        freedom = (
            1 + np.divide(bends, bends + plan.l2, out=np.zeros(len(bends)), where=bends > 0).sum()
        )
        pace = _PACE_OF_AVERAGE if np.isfinite(plan.delay) else _PACE_OF_LAST
        extras = not plan.intercept, np.any(plan.l1), plan.delay
        return np.array([losses.width, losses.dead, losses.cap, freedom, pace, mass, *extras])
