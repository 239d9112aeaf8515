"""Convex functions with kinks.

Each is positively homogeneous: f(z) = max of u·z over a set of u.
"""

from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from fitproof.arrays import Floats, Indices, Mask, shrink_within
from fitproof.lazy import Abstract, lazy

# A dual this far outside its set is inside, but for rounding.
_ROUNDING = 1e-14


class Kinked(Abstract):
    """f(z) = max of u·z over the function's *dual set*, where its conjugate is zero."""

    @property
    def is_bounded(self) -> bool:
        """Whether f ≥ 0, which is when the dual set holds zero."""
        return True

    @property
    def has_constraints(self) -> bool:
        """Whether f is infinite anywhere."""
        return False

    @abstractmethod
    def value(self, z: Floats) -> float:
        """f(z), leaving out any part that is a constraint."""

    def violation(self, z: Floats) -> Floats | None:
        """How far each entry breaks a constraint; None where f holds none."""
        return None

    @abstractmethod
    def scaled(self, weight: float) -> Self:
        """weight·f."""

    @abstractmethod
    def project_dual(self, u: Floats) -> Floats:
        """The nearest point of the dual set. The prox of step·f at z is z - step·this(z/step)."""

    @abstractmethod
    def gauge(self, u: Floats) -> float:
        """The least t for which u is in the dual set of t·f."""

    @abstractmethod
    def room(self, u: Floats) -> Floats:
        """How far each entry of u can move and stay in the dual set."""

    @abstractmethod
    def steepness(self, size: int) -> Floats:
        """The largest finite slope along each entry."""

    def signs(self, size: int) -> tuple[Mask, Mask]:
        """Where f rises as an entry goes below zero, and where as it goes above."""
        rises = self.steepness(size) > 0
        return rises, rises

    def magnitudes(self, z: Floats) -> Floats:
        """How far each entry is from its kink."""
        return np.abs(z)

    def largest_shrink(self, u: Floats) -> float:
        return 1 / max(1.0, self.gauge(u))

    def fenchel_gap(self, z: Floats, u: Floats) -> float:
        """f(z) + f*(u) - u·z."""
        return self.value(z) - float(u @ z) if self.gauge(u) <= 1 + _ROUNDING else np.inf

    def row_values(self, z: Floats) -> Floats:
        """f(z) entry by entry. Entries that act together share their part evenly."""
        return np.full(len(z), self.value(z) / len(z))

    def row_gaps(self, z: Floats, u: Floats) -> Floats:
        """`fenchel_gap` entry by entry, for a u in the dual set."""
        return self.row_values(z) - self.evened(u * z)

    def evened(self, values: Floats) -> Floats:
        """With entries that act together at their mean."""
        return np.full(len(values), values.mean())

    def zero_set(self, size: int) -> "Piecewise":
        """The constraint f(z) ≤ 0."""
        below, above = self.signs(size)
        return Piecewise(np.where(below, -np.inf, 0), np.where(above, np.inf, 0))


@dataclass(frozen=True, eq=False)
class Piecewise(Kinked):
    """Σ max(low·z, high·z), with low ≤ high. An infinite slope is a constraint.

    This is an absolute value, a hinge or a check loss; a linear cost; an inequality or an equality.
    """

    low: Floats
    high: Floats

    @lazy
    def finite(self) -> tuple[Floats, Floats]:
        """The slopes, with zero for an infinite one."""
        return np.where(np.isinf(self.low), 0, self.low), np.where(
            np.isinf(self.high), 0, self.high
        )

    @lazy
    def has_constraints(self) -> bool:
        return bool(np.isinf(self.low).any() or np.isinf(self.high).any())

    @property
    def is_bounded(self) -> bool:
        return bool((self.low <= 0).all() and (self.high >= 0).all())

    @lazy
    def is_linear(self) -> bool:
        return bool((self.low == self.high).all())

    @lazy
    def is_flat(self) -> bool:
        """Whether it costs nothing wherever it is allowed."""
        return not (self.finite[0].any() or self.finite[1].any())

    def slopes(self, z: Floats) -> Floats:
        is_above = z > 0  # np.where would branch on signs that are as good as random.
        return np.asarray(self.finite[1] * is_above + self.finite[0] * ~is_above)

    def value(self, z: Floats) -> float:
        return float(self.slopes(z) @ z)

    def row_values(self, z: Floats) -> Floats:
        return self.slopes(z) * z

    def row_gaps(self, z: Floats, u: Floats) -> Floats:
        return (self.slopes(z) - self.project_dual(u)) * z

    def evened(self, values: Floats) -> Floats:
        return values

    def violation(self, z: Floats) -> Floats | None:
        if not self.has_constraints:
            return None
        return np.where(np.isinf(np.where(z > 0, self.high, self.low)), np.abs(z), 0)

    def scaled(self, weight: float) -> "Piecewise":
        return self if weight == 1 else Piecewise(weight * self.low, weight * self.high)

    def take(self, rows: Indices) -> "Piecewise":
        return Piecewise(self.low[rows], self.high[rows])

    def project_dual(self, u: Floats) -> Floats:
        return np.minimum(np.maximum(u, self.low), self.high)

    def gauge(self, u: Floats) -> float:
        ends = np.abs(np.where(u > 0, self.high, self.low))
        return float(np.divide(np.abs(u), ends, out=np.zeros_like(u), where=u != 0).max(initial=0))

    def room(self, u: Floats) -> Floats:
        return np.maximum(np.minimum(u - self.low, self.high - u), 0)

    def steepness(self, size: int) -> Floats:
        return np.maximum(np.abs(self.finite[0]), np.abs(self.finite[1]))

    def signs(self, size: int) -> tuple[Mask, Mask]:
        return self.low < 0, self.high > 0

    def largest_shrink(self, u: Floats) -> float:
        return shrink_within(u, np.minimum(self.low, 0), np.maximum(self.high, 0))

    def fenchel_gap(self, z: Floats, u: Floats) -> float:
        inside = self.project_dual(u)
        if (np.abs(inside - u) > _ROUNDING * np.abs(u)).any():
            return np.inf
        return float((self.slopes(z) - inside) @ z)


@dataclass(frozen=True, eq=False)
class MaxAbs(Kinked):
    """max of weight·|z|, for positive weights."""

    weights: Floats

    def value(self, z: Floats) -> float:
        return float((self.weights * np.abs(z)).max())

    def scaled(self, weight: float) -> "MaxAbs":
        return MaxAbs(weight * self.weights)

    def project_dual(self, u: Floats) -> Floats:
        if self.gauge(u) <= 1:
            return u
        order, costs = np.argsort(-np.abs(u) * self.weights), 1 / self.weights
        levels = (np.cumsum((np.abs(u) * costs)[order]) - 1) / np.cumsum(costs[order] ** 2)
        return np.asarray(np.sign(u) * np.maximum(np.abs(u) - levels.max() * costs, 0))

    def gauge(self, u: Floats) -> float:
        return float(np.abs(u) @ (1 / self.weights))

    def room(self, u: Floats) -> Floats:
        return np.abs(u) + max(1 - self.gauge(u), 0) * self.weights / len(u)

    def steepness(self, size: int) -> Floats:
        return self.weights

    def magnitudes(self, z: Floats) -> Floats:
        return self.value(z) / self.weights


@dataclass(frozen=True, eq=False)
class GroupNorm(Kinked):
    """Σ factor·‖z of the group‖, for positive factors. `groups` numbers each entry's group."""

    groups: Indices
    factors: Floats

    @lazy
    def _is_tiled(self) -> bool:
        """Whether z is a table with a column for each group, as for a grey image's differences."""
        count = len(self.factors)
        if count == 0 or len(self.groups) % count:
            return False
        return bool((self.groups.reshape(-1, count) == np.arange(count)).all())

    def lengths(self, z: Floats) -> Floats:
        if len(self.factors) == 1:
            return np.sqrt([z @ z])
        if self._is_tiled:
            table = z.reshape(-1, len(self.factors))
            return np.asarray(np.sqrt(np.einsum("ij,ij->j", table, table)))
        return np.sqrt(np.bincount(self.groups, z * z, len(self.factors)))

    def value(self, z: Floats) -> float:
        return float(self.factors @ self.lengths(z))

    def row_values(self, z: Floats) -> Floats:
        return (self.factors * self.lengths(z))[self.groups] / np.bincount(self.groups)[self.groups]

    def evened(self, values: Floats) -> Floats:
        return np.bincount(self.groups, values)[self.groups] / np.bincount(self.groups)[self.groups]

    def scaled(self, weight: float) -> "GroupNorm":
        return replace(self, factors=weight * self.factors)

    def project_dual(self, u: Floats) -> Floats:
        shrink = self.factors / np.maximum(self.lengths(u), self.factors)
        if self._is_tiled:
            return np.asarray((u.reshape(-1, len(shrink)) * shrink).ravel())
        return u * shrink[self.groups]

    def gauge(self, u: Floats) -> float:
        return float((self.lengths(u) / self.factors).max(initial=0))

    def room(self, u: Floats) -> Floats:
        return np.maximum(self.factors - self.lengths(u), 0)[self.groups]

    def steepness(self, size: int) -> Floats:
        return self.factors[self.groups]

    def magnitudes(self, z: Floats) -> Floats:
        return self.lengths(z)[self.groups]
