"""A quadratic model held as columns, for working sets too large for a Gram matrix."""

import numpy as np

from fitproof.arrays import Floats, Indices, some
from fitproof.kernels.column_descent import conjugate, measure, sweep
from fitproof.operators.curvature import Curvature
from fitproof.operators.design import Design
from fitproof.operators.hessian import Hessian
from fitproof.operators.sparse import SparseMatrix
from fitproof.program.separable import Separable
from fitproof.solvers.steps.quadratic import Quadratic, shortened

# About a tenth of a second of work on the entries.
_ENTRIES_AT_A_TIME = 1e8
# Sweeps find most zeros early and then crawl. Conjugate gradients do not crawl, but their work is
# lost if the zeros were wrong, so they too stop for a new look.
_SWEEPS, _CONJUGATE_STEPS = 8, 50
# With more entries, SciPy's calls cost little beside their products, which threads can share.
_MOST_COMPILED = 1 << 20


class ColumnQuadratic(Quadratic):
    """Coordinate descent finds the active set, and conjugate gradients converge on it."""

    def __init__(self, design: Design, curvature: Curvature) -> None:
        super().__init__(design, curvature)
        values, rows, starts = design.matrix.by_column()
        self._columns = values, rows.view(np.uint32), starts  # Spares a test for a negative index.
        self._weights = np.array(curvature.times(np.ones(design.shape[0])))
        sums, squares = np.empty((2, design.matrix.shape[1]))
        measure(*self._columns, self._weights, sums, squares)
        self._sums = np.append(
            *((sums, self._weights.sum()) if design.intercept else (0 * sums, 1))
        )
        self._bends = np.maximum(squares - self._sums[:-1] ** 2 / self._sums[-1], 0)
        self._passes = max(1, int(_ENTRIES_AT_A_TIME / max(design.matrix.stored, 1)))

    @property
    def refresh_cost(self) -> float:
        return 0.0

    def slack(self, error: float) -> float:
        # More than three digits at a time are wasted while the active set or the curvature changes.
        return max(0.5, 1e-3 * error)

    def change_columns(self, design: Design, slots: Indices) -> Quadratic:
        return ColumnQuadratic(design, self.curvature)

    def minimize(
        self, theta: Floats, gradient: Floats, penalty: Separable, allowed: Floats
    ) -> Floats:
        x, self.wasted = self._sweep(theta, gradient, penalty, allowed), 0.0
        gradient = gradient + Hessian(self.design, self.curvature).times(x - theta)
        # Later moves of a sweep disturb the earlier ones, which is not worth a Newton step.
        if (penalty.imbalance(x, gradient) <= 2 * allowed).all():
            return x
        return self._move_active(x, gradient, penalty, allowed)

    def _sweep(
        self, theta: Floats, gradient: Floats, penalty: Separable, allowed: Floats
    ) -> Floats:
        x, first = theta.copy(), int(self.design.intercept)
        settle = -gradient[0] / self._sums[-1] if first else 0.0
        slopes = gradient[first:] + settle * self._sums[:-1]
        part = np.ascontiguousarray(penalty.stacked[:, first:])
        model = *self._columns, self._weights, self._sums, self._bends
        response = np.zeros(len(self._weights))
        follow = sweep(
            *model, x[first:], slopes, part, allowed[first:], response, min(_SWEEPS, self._passes)
        )
        x[:first] += settle + follow
        return x

    def _move_active(
        self, x: Floats, gradient: Floats, penalty: Separable, allowed: Floats
    ) -> Floats:
        """A Newton step on the active coefficients, bent to keep their signs and bounds."""
        active = np.flatnonzero(penalty.interior(x))
        part, start = penalty.take(active), x[active]
        slope = gradient[active] + part.nearest_slope(start, start)
        limit, matrix = min(_CONJUGATE_STEPS, self._passes), self.design.matrix
        if type(matrix) is SparseMatrix and matrix.stored <= _MOST_COMPILED:
            step, whole = np.zeros(len(x)), Hessian(self.design, self.curvature)
            step[active] = self._compiled_step(active, part.l2, allowed[active], slope, limit)
            return shortened(whole.times, x, gradient, penalty, step)
        hessian = Hessian(self.design.columns(active), self.curvature)
        if hessian.split is None:
            found = hessian.iterate(-slope, part.l2, allowed[active], limit)
            step = found.direction
            self.wasted = 0 if found.solved else limit * hessian.design.matrix.stored
        else:
            step = hessian.factor(part.l2, loose=True).solve(-slope)
        x[active] = shortened(hessian.times, start, gradient[active], part, step)
        return x

    def _compiled_step(
        self, active: Indices, ridge: Floats, allowed: Floats, slope: Floats, limit: int
    ) -> Floats:
        first = int(self.design.intercept)
        inner, table = active[first:] - first, np.zeros((6, len(active) - first))
        shares = self._sums[inner] / self._sums[-1]
        table[:3] = ridge[first:], allowed[first:], slope[:first].sum() * shares - slope[first:]
        model = *self._columns, self._weights, self._sums, self._bends
        conjugate(*model, inner.astype(np.int64), table, np.empty(len(self._weights)), limit)
        if some(np.abs(table[2]) > table[1]):
            self.wasted = limit * (self.design.matrix.stored + len(self._weights) + 4 * len(inner))
        return np.append(-slope[:first] / self._sums[-1] - shares @ table[3], table[3])
