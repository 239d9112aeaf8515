"""The part of a problem that proximal Newton works on, and how that part is chosen.

A penalty holds *units* at zero: single coefficients for the lasso, and groups for the group lasso.
Given a size and a slope for each unit, either is a lasso, and the choice is made on that.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import ClassVar, Generic, TypeVar

import numpy as np

from fitproof.arrays import EPS, Floats, Indices, Mask, every, some
from fitproof.operators.curvature import Curvature
from fitproof.program.point import Iterate, Point, SmoothLoss
from fitproof.program.restriction import Restriction
from fitproof.program.separable import Separable
from fitproof.solvers.steps.quadratic import Quadratic

AnyPenalty = TypeVar("AnyPenalty", bound=Separable)

# A gradient strays from its forecast by about this share of the change in the strength. A wider
# margin carries more idle units, and a narrower one repeats more solves.
_STRAY = 0.35
# Until a forecast misses a unit, each narrows the margin by the first factor, down to the second.
_NARROWING, _LEAST_STRAY = 0.6, 0.1
# A unit that is pulled with this share of its weight stays, so that it does not come and go.
_NEARLY_PULLED = 0.8
# An imbalance of r times an L1 weight leaves a relative gap of up to about r, so aim below that.
OF_WEIGHT = 0.6
# No weight holds a free coefficient, so it is asked for two digits more than the tolerance.
OF_FREE = 0.01
# The certificate sees a newer gradient than a solve stopped on. So small an excess is no new pull.
_NEW_PULL = 4.0


class WorkingSet(ABC, Generic[AnyPenalty]):
    """Some of a penalty's units, with the loss on their columns and a quadratic model of it.

    Attributes
    ----------
    part
        The loss on those columns. It may hold others too, where a copy would be too large.
    slots
        Where in `part` the model's coefficients are.
    lengths
        The length of each unit's column, or of its longest, in the units of its slope.
    model
        Kept through changes of the set, and along a path.
    """

    # The fewest units to add at once. Each round of adding costs a product with all the columns.
    least_growth: ClassVar[int]
    slots: Indices | slice
    lengths: Floats
    # While the set grows quickly, a model is soon replaced and need not be solved closely.
    _is_rough = False

    def __init__(self, loss: SmoothLoss, blank: Mask, is_summary: bool) -> None:
        self.part, self._blank = Restriction(loss, everything=is_summary), blank
        self._has_blank = some(blank)
        # Sweeps over columns need rows that do not interact, and rows enough to be worth saving.
        self._needs_gram = is_summary or not loss.is_rowwise
        self.model: Quadratic | None = None
        self._expected: Indices = np.empty(0, np.intp)
        self._stray, self._least_stray = _STRAY, _LEAST_STRAY

    # What a unit is.

    @abstractmethod
    def suits(self, penalty: AnyPenalty) -> bool:
        """Whether the set can serve this penalty as well as the one that it was made for."""

    @abstractmethod
    def as_lasso(self, penalty: AnyPenalty) -> Separable:
        """The penalty on the units' sizes."""

    @abstractmethod
    def sizes(self, penalty: AnyPenalty, theta: Floats) -> Floats:
        """Each unit's size."""

    @abstractmethod
    def slopes(self, penalty: AnyPenalty, gradient: Floats) -> Floats:
        """The loss's slope along each unit's size."""

    @abstractmethod
    def weights(self, penalty: AnyPenalty) -> Floats:
        """The weight that holds each of the model's coefficients at zero."""

    @abstractmethod
    def worst(self, errors: Floats) -> float:
        """The largest error of a unit, from that of each of the model's coefficients."""

    # How the units are held.

    @property
    @abstractmethod
    def present(self) -> Indices:
        """The units in the set."""

    @property
    def is_complete(self) -> bool:
        return len(self.present) == len(self.lengths)

    @abstractmethod
    def spare(self, active: int) -> int:
        """How many idle units are worth carrying beside this many active ones."""

    def growth(self, active: int) -> int:
        """How many pulled units to add at once, beside this many active ones."""
        return active

    def _foreseen(self, units: Indices, active: int) -> Indices:
        """The units to take in, where these are expected beside so many active ones."""
        return units

    @abstractmethod
    def _put(self, new: Indices, wanted: Indices) -> Indices:
        """Take in new units, in place of any that are not wanted. Give the slots that changed."""

    @abstractmethod
    def model_type(self) -> type[Quadratic]:
        """Whether a Gram matrix or the columns themselves serve the set better."""

    def _new_model(self, curvature: Curvature) -> Quadratic:
        return self.model_type()(self.part.loss.design, curvature)

    def turns_exact(self, wasted: float) -> bool:
        """Whether to change to exact solves, now that one solve's iterations have wasted this."""
        return False

    # The same for every penalty.

    def set_rough(self, is_rough: bool) -> None:
        if is_rough != self._is_rough:
            self._is_rough, self.model = is_rough, None

    def refresh(self, curvature: Curvature) -> Quadratic:
        self.model = None  # Frees the old model first.
        self.model = self._new_model(curvature)
        return self.model

    def restricted(self, penalty: AnyPenalty) -> AnyPenalty:
        """The penalty on `part`, holding still any column that is only rounding."""
        own = penalty if self.part.is_whole else penalty.take(self.part.columns)
        return own.held(self._blank[self.part.columns]) if self._has_blank else own

    def _marks(self, units: Indices) -> Mask:
        marks = np.zeros(len(self.lengths), bool)
        marks[units] = True
        return marks

    def admit(self, wanted: Indices) -> None:
        new = (self._marks(wanted) & ~self._marks(self.present)).nonzero()[0]
        if len(new) == 0:
            return
        changed = self._put(new, np.append(wanted, self._expected))
        if self.model is not None and isinstance(self.model, self.model_type()):
            self.model = self.model.change_columns(self.part.loss.design, changed)
        else:
            self.model = None

    def admit_active(self, penalty: AnyPenalty, theta: Floats) -> None:
        self.admit(np.flatnonzero(self.sizes(penalty, theta) != 0))

    def admit_pulled(self, penalty: AnyPenalty, point: Point) -> None:
        """Add the units that would lower the objective most, at most doubling the active ones."""
        lasso, present = self.as_lasso(penalty), self.present
        sizes, slopes = self.sizes(penalty, point.theta), self.slopes(penalty, point.gradient)
        active = np.flatnonzero(sizes != 0)
        units = _entering(lasso, (sizes == 0) & ~self._marks(present), slopes)
        scores = (np.abs(slopes[units]) - lasso.l1[units]) / self.lengths[units]
        best = units[np.argsort(-scores)[: max(self.least_growth, self.growth(len(active)))]]
        if len(best) and len(self._expected):
            self._stray = self._least_stray = _STRAY
        own = lasso.take(present)
        near = replace(own, l1=_NEARLY_PULLED * own.l1).imbalance(sizes[present], slopes[present])
        self.admit(np.concatenate([active, best, present[near > 0]]))

    def admit_forecast(
        self,
        solved: Sequence[tuple[AnyPenalty, Point]],
        upcoming: Callable[[int], AnyPenalty],
        count: int,
    ) -> int:
        """Add the units that may enter on `count` next penalties, and say for how many of those.

        The slopes are extrapolated along the path. A longer run saves products with all the
        columns, but needs a wider margin, which may bring in only so many idle units.
        """
        (earlier, before), (latest, point) = solved[0], solved[-1]
        # Beside groups, an L1 weight lowers the slopes, so it is taken as it will be halfway.
        middle = upcoming(count // 2)
        sizes, slopes = self.sizes(latest, point.theta), self.slopes(middle, point.gradient)
        is_idle = sizes == 0
        active, span = (~is_idle).nonzero()[0], latest.strength - earlier.strength
        trend = (slopes - self.slopes(middle, before.gradient)) / span if span else 0.0
        spare = self.spare(len(active))
        while count:
            last = self.as_lasso(upcoming(count - 1))
            fall = last.strength - latest.strength
            margin = min(1, self._stray * abs(fall) / latest.strength) if latest.strength else 1
            # A trend is followed for at most twice as far, step for step, as it was measured.
            ahead = slopes + trend * max(fall, 2 * count * span)
            units = _entering(last.weighted(l1=(1 - margin) * last.l1), is_idle, ahead)
            if len(units) <= spare:
                break
            # The units grow faster than the run, so twice the proportion is a fair next try.
            count = min(count * 2 // 3, max(1, 2 * count * spare // len(units)))
        self._expected = self._foreseen(units, len(active)) if count else active[:0]
        self._stray = max(_NARROWING * self._stray, self._least_stray)
        self.admit(np.append(active, self._expected))
        return count

    def is_pulled(self, penalty: AnyPenalty, point: Point, tol: float) -> bool:
        """Whether a unit that is at zero should not be."""
        lasso, sizes = self.as_lasso(penalty), self.sizes(penalty, point.theta)
        slopes = self.slopes(penalty, point.gradient)
        if not len(units := _entering(lasso, sizes == 0, slopes)):
            return False
        pulls = lasso.take(units).imbalance(sizes[units], slopes[units])
        allowed = allowed_imbalance(point, lasso.l1[units], self.lengths[units], tol)
        return not every(pulls <= _NEW_PULL * allowed)


def allowed_imbalance(point: Iterate, weights: Floats, lengths: Floats, tol: float) -> Floats:
    """The imbalance that leaves both the gap and the coefficients within the tolerance.

    It is never below the gradient's own rounding, and never zero.
    """
    scale = lengths * point.loss.dual_norm(point.prediction.slope)
    wanted = np.where(weights > 0, np.minimum(OF_WEIGHT * weights, scale), OF_FREE * scale)
    return np.asarray(np.maximum(tol * wanted, 4 * EPS * scale) + 1e-300)


def _entering(lasso: Separable, is_idle: Mask, slopes: Floats) -> Indices:
    """The units at zero whose slope outweighs their L1 weight, and that no bound holds back."""
    units = ((np.abs(slopes) > lasso.l1) & is_idle).nonzero()[0]
    if not lasso.has_bounds:
        return units
    return units[lasso.take(units).imbalance(np.zeros(len(units)), slopes[units]) > 0]
