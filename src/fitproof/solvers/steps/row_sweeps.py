"""Coordinate descent on the dual of a loss under a ridge: a sweep reads each sparse row once.

Where rows are far from parallel, as in text, or the ridge is strong, a sweep gains as much as
several conjugate steps. Elsewhere it crawls, which a few sweeps show, and the caller takes over.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.linalg.blas import idamax

from fitproof.arrays import Floats, Indices, aligned_zeros
from fitproof.functions.row_losses import CappedSquare, HalfSquare
from fitproof.functions.smooth import RowSum
from fitproof.functions.softmax import Softmax
from fitproof.operators.design import Design
from fitproof.operators.replicated import Replicated
from fitproof.operators.sparse import FEW_STORED, SparseMatrix
from fitproof.program.point import SmoothLoss
from fitproof.solvers.steps.line_search import ROUNDING
from fitproof.threads import checkpoint

# The intercept's softness, as a share of a row's length. More shortens every row's step, and less
# leaves the intercept behind.
_GIVE = 0.05
# The pace is taken over this many sweeps, since the random order makes single ones uneven, and is
# never believed to be faster than the second.
_SPAN, _FASTEST = 4, 1.5
# Steps are over-relaxed by this much of the error that two sweeps leave: slow ones gain a quarter.
_STRETCH = 0.45
# About the products that Newton's method takes on a problem where sweeps are slow.
_MOST_SWEEPS = 200
# Rows that rest are all visited again this often, and before the end. A sweep of few rows still
# costs a share of a whole one.
_RECALL, _LEAST_COST = 10, 0.2
# With no more columns, Newton's exact steps cost little more than a pass each.
_FEW_COLUMNS = 100
# With a gap under this share of w's square, that square is known to three digits.
_SETTLED = 1e-6


def can_sweep(design: Design) -> bool:
    """Whether the kernels can read the rows, and they are enough to be worth compiling for."""
    matrix = design.matrix
    is_large = matrix.stored > FEW_STORED and matrix.shape[1] > _FEW_COLUMNS
    return type(matrix) is SparseMatrix and is_large


def sweeps_for(loss: SmoothLoss, ridge: Floats, theta: Floats) -> "RowSweeps | None":
    """None unless the data suit, and there is a ridge on all but the intercepts."""
    design, function = loss.design, loss.function
    if isinstance(function, RowSum) and can_sweep(design):
        first = int(design.intercept)
        if ridge[first:].all() and not ridge[:first].any():
            return _SmoothSweeps(design, ridge[first:], function, loss.offset, theta[0] * first)
    if isinstance(function, Softmax) and isinstance(matrix := design.matrix, Replicated):
        base, count = matrix.base, matrix.count
        lead = (function.classes - 1) * base.intercept
        if can_sweep(base) and len(ridge) == lead + count * base.matrix.shape[1]:
            table = ridge[lead:].reshape(-1, count)
            if table.all() and (table == table[:, :1]).all() and not ridge[:lead].any():
                return _ClassSweeps(base, table[:, 0], function, theta[:lead])
    return None


class RowSweeps(ABC):
    """The duals u, and the coefficients w = -Xᵀu / ridge that go with them.

    An intercept asks that the duals sum to zero. It is that constraint's multiplier, and each sweep
    pulls it only loosely towards its last value, as in the method of multipliers.
    """

    u: Floats
    w: Floats
    intercept: Any
    has_converged = False
    _stretch, _most_stretch, _size = 1.0, 0.0, 0.0
    # A dual that is pressed against its end harder than this is left out for a while.
    _pressure = math.inf

    def __init__(self, design: Design, ridge: Floats) -> None:
        from fitproof.kernels.row_descent import row_lengths

        assert isinstance(design.matrix, SparseMatrix)
        self._design, self._ridge = design, ridge
        values, columns, starts = design.matrix.by_row()
        self._is_even = is_even = ridge.min() == ridge.max()
        pushes, scale = (values, 1 / ridge[0]) if is_even else (values / ridge[columns], 1.0)
        self._rows: tuple[Floats, Floats, Any, Any, float] = values, pushes, columns, starts, scale
        row_lengths(*self._rows, lengths := np.empty(design.shape[0]))
        self._give = (_GIVE * lengths.mean() or 1.0) * design.intercept
        self._lengths = lengths + self._give
        self._seen = np.zeros((len(lengths), 2))
        self._kept = aligned_zeros((np.diff(starts).max() + 8,))
        self._order = self._shuffle = np.random.default_rng(0).permutation(len(lengths))

    @property
    def theta(self) -> Floats:
        return self._design.pad(self.w, self.intercept).copy()

    @abstractmethod
    def _sweep(self, order: Indices) -> float:
        """Visit the rows, and give the error that they showed, as a share of the answer."""

    def converge(self, tol: float) -> Iterator[None]:
        """Sweep until the error is within `tol`, or falls too slowly. Pauses now and then."""
        errors: list[float] = []
        spent = 0.0
        while spent < _MOST_SWEEPS:
            checkpoint()
            share = len(order := self._next_order()) / len(self.u)
            self.intercept -= self._give * self.u.sum(axis=0)
            errors.append(error := self._sweep(order))
            count, spent = len(errors), spent + max(share, _LEAST_COST)
            if not error < math.inf:
                return
            if count > 2 and error < errors[-3]:
                self._stretch = 1 + self._most_stretch * error / errors[-3]
            left = _sweeps_left(errors, tol)
            # The rows showed their errors before they moved, so one more sweep's gain is made.
            if left <= 1 and share == 1:
                self.has_converged = True
                return
            if left <= 2 or count % _RECALL == 0:
                self._pressure = math.inf
            if count % _RECALL == 0:
                # The first sweeps overshoot, so only the later half shows the pace.
                pace = math.log(
                    max(*errors[count // 2 - 1 : count // 2 + 1], tol) / max(error, tol)
                )
                needed = math.log(max(error / tol, 1)) * count / 2 * max(share, _LEAST_COST)
                if needed > pace * (_MOST_SWEEPS - spent):
                    return
                yield

    def _next_order(self) -> Indices:
        """The open rows. Powers of one shuffle serve as well as new ones, and cost far less."""
        order = self._order = self._shuffle.take(self._order)
        if self._pressure == math.inf:
            return order
        return order.compress((self._seen[:, 1] <= self._pressure).take(order))

    def _visit(self, order: Indices, model: Floats, may_rest: bool) -> Floats:
        """Run the kernel for one dual a row, and give their changes."""
        from fitproof.kernels.row_descent import sweep

        before, state = self.u.copy(), (self.u, self._seen, self.w, self._kept, self.intercept)
        self.intercept = sweep(*(*self._rows, order, model, *state, self._give, self._stretch))
        change = self.u - before
        if may_rest:
            self._pressure = _largest(change) + ROUNDING * _largest(self.u)
        return change

    def _error(self, change: Floats, charges: Floats) -> float:
        """The root of the duality gap that these changes show, which bounds w's error."""
        w, ridge, gap = self.w, self._ridge, float(np.vdot(change, change * charges))
        if not gap < _SETTLED * self._size:
            pulls = w if self._is_even else w * (ridge if w.ndim == 1 else ridge[:, None])
            self._size = float(np.vdot(w, pulls)) * (ridge[0] if self._is_even else 1)
        return math.sqrt(gap / max(self._size, 1e-300))


def _largest(values: Floats) -> float:
    return abs(float(values[idamax(values)]))


def _sweeps_left(errors: list[float], tol: float) -> float:
    """How many sweeps, at the late pace, would bring the last error within `tol`."""
    error = errors[-1]
    if error == 0 or len(errors) <= _SPAN:
        return math.inf if error else 0.0
    pace = math.log(max(errors[-1 - _SPAN], tol) / error) / _SPAN
    return math.log(error / tol) / min(max(pace, 1e-300), _FASTEST)


def _charges(lengths: Floats, bends: Floats) -> Floats:
    """The gap of a row whose visit changed its dual by one."""
    return np.asarray((1 + lengths * bends) ** 2 / np.maximum(2 * bends, 1e-300))


def _shortened(move: Floats, far: Floats) -> Floats:
    """A model is moved only by the logarithm of a long step, or Newton's steps could swing."""
    return np.asarray(move * (np.log1p(far) / np.maximum(far, 1e-300)))


class _SmoothSweeps(RowSweeps):
    """Each visit is a Newton step, on the model that was taken where the last visit left a row."""

    _most_stretch = _STRETCH

    def __init__(
        self, design: Design, ridge: Floats, function: RowSum, offset: Floats | None, start: float
    ) -> None:
        super().__init__(design, ridge)
        n, design.matrix.may_compile = design.shape[0], True
        self._function, self._offset = function, np.zeros(n) if offset is None else offset
        self.u, self.w, self.intercept = np.zeros(n), np.zeros(len(ridge)), start
        self._eta, self._model = np.full(n, start), np.empty((n, 5))
        weights = function.plain_curvature().diagonal(n)
        limits = function.loss.dual_limits(function.y) or ([-np.inf], [np.inf])
        self._model[:, 3:] = np.multiply(limits, weights).T
        # A square, with its slope capped by the limits, is its own model for good.
        self._is_square = isinstance(function.loss, HalfSquare | CappedSquare)
        if self._is_square:
            self._take_model(weights * (self._eta + self._offset), weights)

    def _take_model(self, slopes: Floats, bends: Floats) -> None:
        damping = 1 / (1 + self._lengths * bends)
        self._model[:, 0], self._model[:, 2] = self._lengths * (gain := damping * bends), gain
        self._model[:, 1] = damping * (slopes - bends * self._eta)
        self._charges = _charges(self._lengths, bends)

    def _sweep(self, order: Indices) -> float:
        function = self._function
        if self._is_square:
            change = self._visit(order, self._model, isinstance(function.loss, CappedSquare))
        else:
            eta = self._eta + self._offset
            self._take_model(function.evaluate(eta)[1], function.curvature(eta).diagonal(len(eta)))
            change = self._visit(order, self._model, may_rest=False)
            move = self._seen[:, 0] - self._lengths * change - self._eta
            self._eta += _shortened(move, np.abs(move))
        return self._error(change, self._charges) / self._stretch


class _ClassSweeps(RowSweeps):
    """The same for a multinomial loss, with all of a row's classes in one visit."""

    def __init__(self, design: Design, ridge: Floats, function: Softmax, start: Floats) -> None:
        from fitproof.kernels.tile import LANES

        super().__init__(design, ridge)
        n, count = design.shape[0], function.classes - function.skipped
        self._function, self.intercept = function, np.pad(start, (count - len(start), 0))
        self.w = aligned_zeros((-(-count // LANES), len(ridge), LANES))
        self.u, self._model = np.zeros((n, count)), np.empty((3, n, count))
        self._eta = np.tile(self.intercept, (n, 1))
        self._sizes = np.column_stack([function.row_weights, self._lengths])

    @property
    def theta(self) -> Floats:
        """The first class has no intercept of its own."""
        intercepts = np.pad(self.intercept, (self._function.skipped, 0))
        lead = intercepts[1:] - intercepts[0] if self._design.intercept else []
        return np.append(lead, np.hstack(list(self.w))[:, : len(self.intercept)])

    def _sweep(self, order: Indices) -> float:
        from fitproof.kernels.row_descent import sweep_classes

        function, (n, count), change = self._function, self.u.shape, np.empty_like(self.u)
        eta, step = self._eta.T.ravel(), np.zeros(self.w[:, 0].size)
        self._model[0] = function.curvature(eta).p[function.skipped :].T
        self._model[1] = function.evaluate(eta)[1].reshape(count, n).T - self.u
        self._model[2] = self._eta
        state = self._sizes, self._model, change, self.w, self.intercept, step, self._give
        sweep_classes(*(*self._rows, order, *state))
        self.u += change
        move = self._model[2] - self._eta
        self._eta += _shortened(move, np.sqrt(np.einsum("ik,ik->i", move, move))[:, None])
        bends = self._model[0] * self._sizes[:, :1]
        return self._error(change, _charges(self._sizes[:, 1:], bends))


class KinkedSweeps(RowSweeps):
    """For the loss Σ max(low·z, high·z) of z = η + offset."""

    def __init__(self, design: Design, ridge: Floats, offset: Any, low: Floats, high: Floats):
        super().__init__(design, ridge)
        self.u, self.w, self.intercept = np.zeros(len(low)), np.zeros(len(ridge)), 0.0
        gains = 1 / np.maximum(self._lengths, 1e-300)
        self._offset = offset
        self._model = np.column_stack([np.ones(len(low)), gains * offset, gains, low, high])

    def _sweep(self, order: Indices) -> float:
        change = self._visit(order, self._model, may_rest=True)
        eta = self._seen[:, 0] - self._lengths * change
        unit = np.abs(eta).mean() + np.abs(eta + self._offset).mean()
        return float(np.abs(change * self._lengths).max() / (unit or 1.0))
