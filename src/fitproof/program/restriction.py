"""A loss restricted to some of its columns, which can be swapped without copying the others."""

import numpy as np

from fitproof.arrays import Floats, Indices
from fitproof.operators.dense import DenseMatrix
from fitproof.operators.design import Design
from fitproof.program.point import Point, Prediction, SmoothLoss
from fitproof.threads import own_threads, split, sum_threads

# A copy of more than this share of dense data would cost more memory than it saves time.
_LARGEST_SHARE = 0.32
_ANY_SHARE = 1 << 21
_ALWAYS_WHOLE = 64
_SINGLE_READ_ENTRIES = 1 << 19


class Restriction:
    """The loss as a function of `columns` alone, with every other coefficient at zero.

    Attributes
    ----------
    columns
        The column in each slot. The intercept keeps the first slot.
    loss
        The loss of those slots.
    """

    def __init__(self, whole: SmoothLoss, everything: bool = False) -> None:
        self.whole = whole
        self._first = int(whole.design.intercept)
        self._copy = np.empty((whole.design.shape[0], 0))
        self.columns: Indices = np.arange(self._first)
        if everything or whole.size <= _ALWAYS_WHOLE:
            self._take_everything()
        else:
            self.loss = whole.on(whole.design.columns(self.columns))

    @property
    def is_whole(self) -> bool:
        return self.loss is self.whole

    def _take_everything(self) -> None:
        self.columns, self.loss, self._copy = (
            np.arange(self.whole.size),
            self.whole,
            self._copy[:, :0].copy(),
        )

    def put(self, columns: Indices, spare: Indices) -> Indices:
        """Place new columns in the spare slots and then in new ones.

        Give the slots that changed.
        """
        design, used = self.whole.design, len(self.columns)
        reused = spare[: len(columns)]
        slots = np.concatenate([reused, used + np.arange(len(columns) - len(reused))])
        self.columns = np.concatenate([self.columns, columns[len(reused) :]])
        self.columns[slots] = columns
        if design.matrix.is_sparse:
            self.loss = self.whole.on(design.columns(self.columns))
        elif len(self.columns) > max(
            _LARGEST_SHARE * self.whole.size, _ANY_SHARE / design.shape[0]
        ):
            self._take_everything()
            return self.columns
        else:
            copy = self._reserve(len(self.columns) - self._first)
            copy[:, slots - self._first] = design.columns(columns).dense()
            shift = design.shift[self.columns[self._first :] - self._first]
            self.loss = self.whole.on(Design(DenseMatrix(copy), design.intercept, shift))
            self.loss.design.matrix.may_compile = design.matrix.may_compile
        return slots

    def _reserve(self, width: int) -> Floats:
        n, capacity = self._copy.shape
        if width > capacity:
            # Past a tenth of the columns, take all the room there will be, to copy only once.
            most = max(int(_LARGEST_SHARE * self.whole.size), width + width // 4)
            larger = np.empty((n, 2 * width + 8 if 10 * width < self.whole.size else most))
            larger[:, :capacity] = self._copy
            self._copy = larger
        return self._copy[:, :width]

    def step(self, point: Point, theta: Floats) -> Point:
        """Evaluate a point near a known one, where possible with one read of the columns.

        The predictions are exact. The gradient is off by the square of a short step, which does not
        slow the solve, and is never lifted to the certificate.
        """
        loss, first = self.loss, self._first
        if self._copy.size < _SINGLE_READ_ENTRIES or not loss.is_rowwise:
            return loss.evaluate(theta)
        from fitproof.kernels.products import push_and_pull

        step, n = theta - point.theta, len(self._copy)
        move, slopes = np.full(n, step[:first].sum()), point.prediction.slope
        bends = np.array(loss.function.curvature(point.eta).diagonal(n))

        def of_share(rows: slice) -> Floats:
            part = np.zeros(len(step) - first)
            push_and_pull(
                part, move[rows], self._copy[rows], step[first:], slopes[rows], bends[rows]
            )
            return part

        with own_threads() as count:
            gradient = sum_threads(of_share, split(n, count))
        moved, eta = loss.at(theta), point.eta + move
        moved.prediction = Prediction(eta, *loss.function.evaluate(eta))
        if loss.is_quadratic or np.abs(move).max() < 0.1 * loss.function.unit:
            moved.gradient = loss.design.pad(gradient, (slopes + bends * move).sum())
        return moved

    def lift(self, point: Point) -> Point:
        """The same point of the whole loss."""
        if self.is_whole:
            return point
        lifted = self.whole.at(np.zeros(self.whole.size))
        lifted.theta[self.columns] = point.theta
        lifted.prediction = point.prediction
        return lifted
