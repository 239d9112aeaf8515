"""A loss restricted to some of its columns, which can be swapped without copying the others."""

import numpy as np

from fitproof.arrays import Floats, Indices
from fitproof.operators.chosen_columns import ChosenColumns
from fitproof.operators.chosen_rows import ChosenRows
from fitproof.operators.dense import DenseMatrix
from fitproof.operators.design import Design
from fitproof.program.point import Iterate, Point, Prediction, SmoothLoss, Trial
from fitproof.program.points import Points
from fitproof.threads import own_threads, split, sum_threads

# A copy of more than this share of dense data would cost more memory than it saves time.
_LARGEST_SHARE = 0.32
# A copy of so few entries, 8 MB, is of no concern, whatever its share.
_ANY_SHARE = 1 << 20
# Entries on their way to the copy.
_TAKEN_AT_ONCE = 1 << 18
# With so many columns a row, their whole Gram matrix would rival the data, and much of it be idle.
_WIDE = 0.8
# Among so few columns, choosing some costs more calls than it saves work.
_ALWAYS_WHOLE = 64
# A smaller copy, under 4 MB, is still in a cache when it is read a second time.
_SINGLE_READ_ENTRIES = 1 << 19
# Within this share of the loss's unit, slopes taken as linear err by a twentieth of their change.
_SHORT_STEP = 0.1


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
        self._widest = int(max(_LARGEST_SHARE * whole.size, _ANY_SHARE / max(len(self._copy), 1)))
        self.columns: Indices = np.arange(self._first)
        if everything or whole.size <= _ALWAYS_WHOLE:
            self._take_everything()
        else:
            self.loss = whole.on(whole.design.columns(self.columns))

    @property
    def is_whole(self) -> bool:
        return self.loss is self.whole

    @property
    def norms(self) -> Floats:
        """The length of the column in each slot."""
        return self.whole.norms[self.columns]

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
        self.columns.setflags(write=False)  # `lift` believes them.
        matrix, inner = design.matrix, self.columns[self._first :] - self._first
        (n, p), is_dense = design.shape, isinstance(matrix, DenseMatrix | ChosenRows)
        if matrix.is_sparse:
            matrix = matrix.columns(inner)
        elif len(self.columns) <= self._widest:
            copy = self._reserve(len(inner))
            runs = split(n, 1 + is_dense * n * len(columns) // _TAKEN_AT_ONCE)
            for rows in runs:
                part = design.rows(rows) if len(runs) > 1 else design
                copy[rows, slots - self._first] = part.columns(columns).dense()
            matrix = DenseMatrix(copy)
        elif is_dense and p > _WIDE * n:
            matrix, self._copy = ChosenColumns(matrix, inner), self._copy[:, :0].copy()
        else:
            self._take_everything()
            return self.columns
        matrix.may_compile = design.matrix.may_compile
        self.loss = self.whole.on(Design(matrix, design.intercept, design.shift[inner]))
        return slots

    def _reserve(self, width: int) -> Floats:
        n, capacity = self._copy.shape
        if width > capacity:
            # Past a tenth of the columns, take all the room there will be, to copy only once. Few
            # more than there are rows can be active, but for a ridge.
            most = max(min(self._widest, self.whole.size * 2 // 5, n + n // 4), width + width // 4)
            most = min(most, self._widest)
            larger = np.empty((n, 2 * width + 8 if 10 * width < self.whole.size else most))
            larger[:, :capacity] = self._copy
            self._copy = larger
        return self._copy[:, :width]

    def step(self, near: Iterate, theta: Floats) -> Iterate:
        """Evaluate a point near a known one, where possible with one read of the columns.

        The predictions come from θ alone. The gradient takes the slopes as linear in them, and so
        is off by the square of a short step, which does not slow the solve.
        """
        loss, first = self.loss, self._first
        if self._copy.size < _SINGLE_READ_ENTRIES or not loss.is_rowwise:
            return loss.evaluate(theta)
        from fitproof.kernels.products import push_and_pull

        point, n = loss.at(theta), len(self._copy)
        inner, eta = point.theta[first:].copy(), np.full(n, point.theta[:first].sum())
        if loss.offset is not None:
            eta += loss.offset
        bends = np.array(loss.function.curvature(near.eta).diagonal(n))
        bases = near.prediction.slope - bends * near.eta

        def of_share(rows: slice) -> Floats:
            part = np.zeros(len(inner))
            push_and_pull(part, eta[rows], self._copy[rows], inner, bases[rows], bends[rows])
            return part

        with own_threads() as count:
            gradient = sum_threads(of_share, split(n, count))
        point._fill(Prediction.of(loss.function, eta))
        if loss.is_quadratic or np.abs(eta - near.eta).max() < _SHORT_STEP * loss.function.unit:
            return Trial(point, loss.design.pad(gradient, (bases + bends * eta).sum()))
        return point

    def lift(self, reached: Iterate) -> Point:
        """The same point of the whole loss, with the predictions that these columns give it."""
        point = self.loss.own(reached)
        if self.is_whole:
            return point
        theta = np.zeros(self.whole.size)
        theta[self.columns] = point.theta
        theta.setflags(write=False)  # Spares the point a copy.
        return self.whole.at(theta)._fill(point.prediction)

    def lift_all(self, thetas: Floats) -> Points:
        """As `lift`, for a θ in each row."""
        if self.is_whole:
            return Points(self.whole, thetas)
        whole = np.zeros((len(thetas), self.whole.size))
        whole[:, self.columns] = thetas
        whole.setflags(write=False)
        (points := Points(self.whole, whole))._fill(self.loss.predictors(thetas))
        return points

    def lowered(self, point: Point) -> Point | None:
        """The reverse of `lift`. None unless the point is zero on the other columns."""
        if point.loss is self.loss:
            return point
        own = self.loss.at(point.theta[self.columns])
        if np.count_nonzero(own.theta) != np.count_nonzero(point.theta):
            return None
        is_known = point.loss is self.whole and point.has_gradient
        return own._fill(point.prediction, point.gradient[self.columns]) if is_known else own
