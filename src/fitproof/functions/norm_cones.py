"""Many second-order cones as one constraint."""

from dataclasses import dataclass

import numpy as np

from fitproof.arrays import Floats, Indices, Mask
from fitproof.functions.kinked import GroupNorm, Kinked
from fitproof.lazy import lazy

# A dual this far outside its cone is inside, but for rounding.
_ROUNDING = 1e-14


@dataclass(frozen=True, eq=False)
class NormCones(Kinked):
    """The constraints ‖z of the group‖ ≤ its head. The heads are the last entries of z.

    In the dual set, each group's length is at most minus its head, which is the cone's multiplier.
    """

    groups: Indices
    count: int

    @lazy
    def norms(self) -> GroupNorm:
        return GroupNorm(self.groups, np.ones(self.count))

    @lazy
    def owners(self) -> Indices:
        """The cone of each entry."""
        return np.append(self.groups, np.arange(self.count))

    def ends(self, z: Floats) -> tuple[Floats, Floats]:
        """Each group's length, and its head."""
        return self.norms.lengths(z[: -self.count]), z[-self.count :]

    @property
    def has_constraints(self) -> bool:
        return True

    def value(self, z: Floats) -> float:
        return 0.0

    def violation(self, z: Floats) -> Floats:
        return np.append(np.zeros(len(self.groups)), np.maximum(np.subtract(*self.ends(z)), 0))

    def scaled(self, weight: float) -> "NormCones":
        return self

    def project_dual(self, u: Floats) -> Floats:
        lengths, heads = self.ends(u)
        prices = np.maximum(np.maximum(-heads, (lengths - heads) / 2), 0)
        shrink = np.divide(prices, lengths, out=np.ones(self.count), where=lengths > prices)
        return np.append(u[: -self.count] * shrink[self.groups], -prices)

    def gauge(self, u: Floats) -> float:
        lengths, heads = self.ends(u)
        return 0.0 if (lengths + heads <= _ROUNDING * lengths).all() else np.inf

    def largest_shrink(self, u: Floats) -> float:
        return 0.0 if self.gauge(u) else 1.0

    def evened(self, values: Floats) -> Floats:
        return (np.bincount(self.owners, values) / np.bincount(self.owners))[self.owners]

    def room(self, u: Floats) -> Floats:
        return np.asarray(np.maximum(-np.add(*self.ends(u)), 0)[self.owners] / 2)

    def steepness(self, size: int) -> Floats:
        return np.zeros(size)

    def signs(self, size: int) -> tuple[Mask, Mask]:
        return np.ones(size, bool), np.arange(size) < len(self.groups)
