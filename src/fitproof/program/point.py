"""A smooth loss in normal form, f(Zθ + offset), and points on it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple
from weakref import WeakSet

import numpy as np

from fitproof.arrays import (
    EPS,
    Floats,
    Indices,
    Mask,
    Rows,
    every,
    norm,
    read_only,
    sealed,
    typical,
)
from fitproof.functions.smooth import RowSum, SmoothFunction
from fitproof.lazy import lazy
from fitproof.operators.chosen_columns import ChosenColumns
from fitproof.operators.coded import CodedMatrix
from fitproof.operators.curvature import Diagonal
from fitproof.operators.design import Design
from fitproof.operators.hessian import Hessian
from fitproof.operators.triangular import DATA_ROUNDING
from fitproof.threads import split, sum_threads

# Both products with a block of this many entries cost one read of memory.
_FUSED_ENTRIES = 1 << 19
# Beside codes the loss itself is most of the work, and its arrays for so many rows stay in cache.
_CODED_ROWS = 1 << 15
# A value is wild at this many typical ones. Below that it costs the others two digits of eight.
WILD = 100.0
# Entries this small, yet not too small to be the largest one's rounding, were meant as zeros.
_DUST, _DUST_SHARE = 1e-13, 1e-19


def holds_wild(*data: Floats | None) -> bool:
    """Whether any of these vectors has a wild entry."""
    return any(_stands_out(np.abs(each)) for each in data if each is not None and each.ndim == 1)


def _stands_out(sizes: Floats) -> bool:
    """The largest must be far above entries that are of one order, and that are more than dust."""
    if not len(sizes):
        return False
    # The test that nearly all data pass: over half of the entries are near the largest.
    if 2 * np.count_nonzero(WILD * sizes >= (largest := sizes[sizes.argmax()])) > len(sizes):
        return False
    usual = typical(sizes)
    if not largest > WILD * usual or _DUST_SHARE * largest < usual < _DUST:
        return False
    # The tail of a bell curve falls through every order, and holds no ordinary entries.
    return usual <= WILD * typical(sizes[sizes <= usual])


class Prediction(NamedTuple):
    """η = Zθ + offset, with f(η) and f'(η)."""

    eta: Floats
    value: float
    slope: Floats

    @classmethod
    def of(cls, function: SmoothFunction, eta: Floats) -> "Prediction":
        value, slope = function.evaluate(eta)
        return cls(read_only(eta), value, read_only(slope))


@dataclass(frozen=True, eq=False)
class Dual:
    """A solver's dual for one piece.

    Attributes
    ----------
    u
        For a kinked piece, a slope at its argument, with any weight or multiplier included.
    multiplier
        For a piece with a limit: the weight that would do the same as a penalty.
    parts
        For a sum under a limit: the dual of each of its terms.
    """

    u: Floats | None = None
    multiplier: float = 0.0
    parts: "tuple[Dual, ...]" = ()


class Point:
    """Coefficients θ, with what the loss's own operators say about them, each computed once.

    The loss, θ, the predictions and the gradient can be neither assigned nor changed in place, so
    the certificate can share a solver's work without trusting it. Numbers that a solver has worked
    out for itself belong in a `Trial`.

    Attributes
    ----------
    hessian
        The loss's Hessian at some point nearby. It counts only if the loss itself formed it.
    duals
        What the solver offers for each of the program's pieces. The certificate repairs them.
    """

    __slots__ = ("_gradient", "_loss", "_prediction", "_tail", "_theta", "duals", "hessian")

    def __init__(self, loss: "SmoothLoss", theta: Floats) -> None:
        self._loss, self._theta = loss, sealed(theta)
        self._prediction: Prediction | None = None
        self._gradient: Floats | None = None
        self._tail: Floats | None = None
        self.hessian: Hessian | None = None
        self.duals: Sequence[Dual] | None = None

    def _fill(self, prediction: Prediction, gradient: Floats | None = None) -> "Point":
        """For `fitproof.program` alone, where the loss's operators give these by a faster way."""
        self._prediction = prediction
        self._gradient = None if gradient is None else read_only(gradient)
        return self

    @property
    def loss(self) -> "SmoothLoss":
        return self._loss

    @property
    def theta(self) -> Floats:
        return self._theta

    @property
    def prediction(self) -> Prediction:
        if self._prediction is None:
            self._prediction = self._loss.predict(self._theta)
        return self._prediction

    @property
    def gradient(self) -> Floats:
        if self._gradient is None:
            self._gradient = read_only(self._loss.design.adjoint(self.prediction.slope))
        return self._gradient

    @property
    def has_prediction(self) -> bool:
        return self._prediction is not None

    @property
    def has_gradient(self) -> bool:
        return self._gradient is not None

    @property
    def eta(self) -> Floats:
        return (self._prediction or self.prediction).eta

    @property
    def value(self) -> float:
        return (self._prediction or self.prediction).value

    @property
    def tail(self) -> Floats | None:
        """A last correction to θ, which `Program.accepted` holds to the size of θ's rounding."""
        return self._tail

    def with_tail(self, tail: Floats | None) -> "Point":
        point = Point(self._loss, self._theta)
        point._prediction, point._gradient = self._prediction, self._gradient
        point.hessian, point.duals = self.hessian, self.duals
        point._tail = None if tail is None else sealed(tail)
        return point


@dataclass(eq=False)
class Trial:
    """A point with a solver's own estimates: extrapolated, updated or otherwise approximate.

    They may steer the solver, and are never evidence. The driver and the judge take only `point`.
    """

    point: Point
    gradient: Floats
    estimated: Prediction | None = None

    @property
    def loss(self) -> "SmoothLoss":
        return self.point.loss

    @property
    def theta(self) -> Floats:
        return self.point.theta

    @property
    def prediction(self) -> Prediction:
        return self.estimated or self.point.prediction

    @property
    def eta(self) -> Floats:
        return self.prediction.eta

    @property
    def value(self) -> float:
        return self.prediction.value


# Where a solver stands, whether or not it has asked the data.
Iterate = Point | Trial


class SmoothLoss:
    """f(Zθ + offset): the one place where the offset is written."""

    is_quadratic = False

    def __init__(self, function: SmoothFunction, design: Design, offset: Floats | None) -> None:
        self.function, self.design, self.offset = function, design, offset
        self.size = design.shape[1]

    def on(self, design: Design) -> "SmoothLoss":
        """The same function of other columns."""
        return type(self)(self.function, design, self.offset)

    def rows(self, rows: Rows) -> "SmoothLoss":
        offset = None if self.offset is None else self.offset[rows]
        return type(self)(self.function.rows(rows), self.design.rows(rows), offset)

    def contiguous(self) -> "SmoothLoss":
        """The same loss with its few rows copied, ready for many products."""
        return self.on(self.design.converted())

    @lazy
    def is_rowwise(self) -> bool:
        return isinstance(self.function, RowSum)

    @lazy
    def has_wild_rows(self) -> bool:
        """Whether a target, an offset or a weight is wild."""
        targets = None if self.is_quadratic else getattr(self.function, "y", None)
        return holds_wild(self.offset, self.function.weights, targets)

    def at(self, theta: Floats) -> Point:
        return Point(self, theta)

    def own(self, offered: Iterate) -> Point:
        """What is offered, less any number that this loss has not worked out itself."""
        if type(offered) is Point and offered._loss is self:
            return offered
        point = offered.point if isinstance(offered, Trial) else offered
        if not isinstance(point, Point):
            raise TypeError(f"A solver must offer a Point, not a {type(point).__name__}.")
        if point.loss is self:
            return point
        anew = self.at(point.theta)
        anew.duals = point.duals
        return anew

    def value_at(self, theta: Floats) -> float:
        return self.at(theta).value

    def predictors(self, theta: Floats) -> Floats:
        """η, for one θ or one a row."""
        eta = self.design.apply(theta)
        if self.offset is not None:
            eta += self.offset
        return eta

    def predict(self, theta: Floats) -> Prediction:
        return Prediction.of(self.function, self.predictors(theta))

    def gradients_at(self, thetas: Floats) -> Floats:
        """A row for each row of θ. Tall data are read once for both products."""
        matrix, (n, p) = self.design.matrix, self.design.shape
        is_small = n * (p + 4 * len(thetas)) < 2 * _FUSED_ENTRIES
        if is_small or not self.is_rowwise or not matrix.is_explicit or matrix.is_sparse:
            return self._gradients_at(thetas)

        def of_block(rows: slice) -> Floats:
            return self.rows(rows).contiguous()._gradients_at(thetas)

        # A block's data may wait in the last cache, but its slopes are worked on several times.
        pairs = 1 + n * (p + 24 * len(thetas)) // (8 * _FUSED_ENTRIES)
        pairs *= 4 if isinstance(matrix, ChosenColumns) else 1  # Its blocks are copies.
        total: Floats = sum_threads(of_block, split(n, 2 * pairs))
        return total

    def _gradients_at(self, thetas: Floats) -> Floats:
        slopes = self.function.slopes(np.ascontiguousarray(self.predictors(thetas)))
        return np.ascontiguousarray(self.design.adjoint(slopes))

    def fill_predictions(self, points: Sequence[Point]) -> None:
        """Compute several points' predictions with one matrix product."""
        missing = [point for point in points if point.loss is self and not point.has_prediction]
        if len(missing) > 1:
            etas = self.predictors(np.array([point.theta for point in missing]))
            for point, eta in zip(missing, etas, strict=True):
                point._fill(Prediction.of(self.function, eta.copy()))

    def evaluate(self, theta: Floats) -> Point:
        """The point with its gradient, from one pass over the data."""
        return self.completed(Point(self, theta))

    def completed(self, point: Point) -> Point:
        """As `evaluate`, keeping what the point already knows."""
        point = self.own(point)
        if self._is_large and not point.has_prediction:
            self._fill_by_blocks(point)
        if not every(np.isfinite(point.gradient)):
            self.design.matrix.require_finite()
        return point

    @lazy
    def _is_large(self) -> bool:
        """Smaller data may still be in a cache for the second product."""
        matrix = self.design.matrix
        if isinstance(matrix, CodedMatrix):  # Each block also pays for all the coefficients.
            return self.is_rowwise and matrix.shape[0] > 3 * _CODED_ROWS > 12 * matrix.shape[1]
        is_large = matrix.stored > 16 * _FUSED_ENTRIES and matrix.shape[0] > matrix.shape[1]
        return is_large and self.is_rowwise and not matrix.is_sparse

    def evaluate_closely(self, theta: Floats) -> Point:
        """As `evaluate`, in as much precision as the loss has to offer."""
        return self.evaluate(theta)

    def _fill_by_blocks(self, point: Point) -> None:
        n = self.design.shape[0]
        eta, slope = np.empty(n), np.empty(n)

        def of_block(rows: slice) -> Floats:
            part = self.rows(rows)
            with np.errstate(all="ignore"):
                found = part.contiguous().at(point.theta)
                eta[rows], slope[rows] = found.eta, found.prediction.slope
                return np.append(found.gradient, found.value)

        pairs = -(-self.design.matrix.stored // (2 * _FUSED_ENTRIES))
        if isinstance(self.design.matrix, CodedMatrix):
            pairs = max(pairs, n // (2 * _CODED_ROWS))
        total = sum_threads(of_block, split(n, 2 * pairs))
        point._fill(Prediction(read_only(eta), total[-1], read_only(slope)), total[:-1])

    def fill_gradients(self, points: Sequence[Point]) -> None:
        """Compute several points' gradients with one matrix product."""
        missing = [point for point in points if point.loss is self and not point.has_gradient]
        if len(missing) > 1:
            self.fill_predictions(missing)
            slopes = np.array([point.prediction.slope for point in missing])
            gradients = list(self.design.adjoint(slopes))
            # The last two outlive their batch, and must not keep all of it in memory.
            gradients[-2:] = [gradient.copy() for gradient in gradients[-2:]]
            for point, gradient in zip(missing, gradients, strict=True):
                point._fill(point.prediction, gradient)

    def hessian(self, point: Point, columns: Indices | None = None) -> Hessian:
        curvature = self.function.curvature(point.eta)
        if columns is not None:
            return Hessian(self.design.columns(columns, in_place=True), curvature)
        self._formed.add(hessian := Hessian(self.design, curvature))
        return hessian

    @lazy
    def _formed(self) -> "WeakSet[Hessian]":
        return WeakSet()

    def __getstate__(self) -> dict[str, Any]:
        """Weak references cannot be pickled, and a copy has formed no Hessian yet."""
        return {name: value for name, value in vars(self).items() if name != "_formed"}

    def has_formed(self, hessian: Hessian) -> bool:
        """Whether this is the loss's own Hessian on all its columns, plain or at any point."""
        return hessian is vars(self).get("whole_hessian") or hessian in self._formed

    def plain_hessian(self, columns: Indices) -> Hessian:
        """ZᵀWZ for the rows' own weights W, which tells whether columns are redundant."""
        if len(columns) == self.size and every(columns[1:] > columns[:-1]):
            return self.whole_hessian
        return Hessian(self.design.columns(columns, True), self.function.plain_curvature())

    @lazy
    def whole_hessian(self) -> Hessian:
        """`plain_hessian` on all the columns."""
        return Hessian(self.design, self.function.plain_curvature())

    @property
    def knows_gram(self) -> bool:
        """For a likelihood by rows: whether a search for redundant columns has asked for that."""
        return "whole_hessian" in vars(self) and self.is_rowwise and not self.is_quadratic

    @lazy
    def norms(self) -> Floats:
        """The length of each column, under the rows' weights."""
        return np.sqrt(self.design.squared_norms(self.function.weights))

    @property
    def uncentred_norms(self) -> Floats:
        return self.design.uncentred(self.norms, self._total_weight)

    @lazy
    def blank(self) -> Mask:
        """The columns that centring has left with nothing but rounding."""
        return np.asarray(self.norms <= DATA_ROUNDING * self.uncentred_norms)

    def dual_norm(self, u: Floats) -> float:
        """The norm of u for which |Zᵀu| ≤ norms·‖u‖."""
        weights = self.function.weights
        return norm(u if weights is None else u / np.sqrt(weights))

    @lazy
    def _total_weight(self) -> float:
        weights = self.function.weights
        return float(self.design.shape[0] if weights is None else weights.sum())

    def stiffness(self, point: Point) -> float:
        """The mean curvature for each unit of weight."""
        bends = self.function.curvature(point.eta).diagonal(len(point.eta))
        return float(np.add.reduce(bends)) / self._total_weight

    def rounding(self, point: Point) -> float:
        """How far above its least value f can be left by rounding θ and η."""
        own = 0.0 if self.is_quadratic else self.function.unit * self._total_weight**0.5
        if self.offset is not None:
            own += np.sqrt(self.offset @ Diagonal(self.function.weights).times(self.offset))
        # Huge coefficients that cancel must not excuse a poor fit.
        size = own + min(float(self.uncentred_norms @ np.abs(point.theta)), 1e11 * own or np.inf)
        return float(self.stiffness(point) * (4 * EPS * size) ** 2)
