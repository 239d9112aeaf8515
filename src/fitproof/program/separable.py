"""Penalties and bounds that act on each coefficient alone, merged into four arrays."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from fitproof.arrays import Floats, Indices, Mask
from fitproof.lazy import lazy


@dataclass(frozen=True, eq=False)
class Separable:
    """h(θ) = Σ l1·|θ| + ½·l2·θ², on lower ≤ θ ≤ upper.

    Attributes
    ----------
    strength
        Where on a path this penalty lies.
    """

    l1: Floats
    l2: Floats
    lower: Floats
    upper: Floats
    strength: float = 1.0

    @classmethod
    def none(cls, size: int) -> "Separable":
        return cls(np.zeros(size), np.zeros(size), np.full(size, -np.inf), np.full(size, np.inf))

    @lazy
    def has_l1(self) -> bool:
        return bool(self.l1.any())

    @lazy
    def has_l2(self) -> bool:
        return bool(self.l2.any())

    @lazy
    def has_bounds(self) -> bool:
        return bool(np.isfinite(self.lower).any() or np.isfinite(self.upper).any())

    def plus(self, other: "Separable", strength: float = 1.0) -> "Separable":
        """h + strength·other, within the bounds of both."""
        bounded = other.has_bounds
        total = Separable(
            self.l1 + strength * other.l1 if other.has_l1 else self.l1,
            self.l2 + strength * other.l2 if other.has_l2 else self.l2,
            np.maximum(self.lower, other.lower) if bounded else self.lower,
            np.minimum(self.upper, other.upper) if bounded else self.upper,
            strength,
        )
        total.__dict__["has_bounds"] = bounded or self.has_bounds  # Spares a path two passes.
        return total

    def take(self, indices: Indices | slice) -> Self:
        arrays = (self.l1, self.l2, self.lower, self.upper)
        l1, l2, lower, upper = (array[indices] for array in arrays)
        return type(self)(l1, l2, lower, upper, self.strength)

    def in_units(self, scale: Floats) -> "Separable":
        """The same penalty on scale·θ, with the bounds still on θ."""
        return replace(self, l1=self.l1 * scale, l2=self.l2 * scale**2)

    def bounds(self) -> "Separable":
        """The bounds alone, with no penalty."""
        return Separable(np.zeros(len(self.l1)), np.zeros(len(self.l1)), self.lower, self.upper)

    def held(self, which: Mask) -> Self:
        """With these coefficients held at zero, or as near as their bounds allow."""
        rest = self.project(np.zeros(len(which)))
        lower, upper = np.where(which, rest, self.lower), np.where(which, rest, self.upper)
        return replace(self, lower=lower, upper=upper)

    def value(self, theta: Floats) -> float:
        return float(self.l1 @ np.abs(theta) + 0.5 * (self.l2 * theta) @ theta)

    def project(self, theta: Floats) -> Floats:
        return np.minimum(np.maximum(theta, self.lower), self.upper)

    def stopped(self, theta: Floats, target: Floats) -> Floats:
        """The target, with whatever would pass a kink on the way from θ left on that kink."""
        return self.project(np.where((theta * target < 0) & (self.l1 > 0), 0.0, target))

    def next_kinks(self, theta: Floats, step: Floats) -> tuple[Floats, Floats]:
        """The zero or bound that each entry meets first along a step, and at what share of it."""
        kinks = np.where(step > 0, self.upper, self.lower)
        kinks[(self.l1 > 0) & (theta * step < 0) & (np.abs(theta) < np.abs(kinks - theta))] = 0
        return kinks, np.divide(kinks - theta, step, np.full(len(step), np.inf), where=step != 0)

    def first_kink(self, theta: Floats, step: Floats) -> float:
        """The share of a step from θ at which it first meets a kink, or infinity."""
        return float(self.next_kinks(theta, step)[1].min(initial=np.inf))

    def interior(self, theta: Floats) -> Mask:
        """Where h is smooth at θ."""
        return np.asarray(
            (self.lower < theta) & (theta < self.upper) & ((theta != 0) | (self.l1 == 0))
        )

    def unchecked(self) -> Indices:
        """The coefficients that can grow without limit at no cost."""
        free = np.flatnonzero(self.l1 == 0)
        endless = np.isinf(self.lower[free]) | np.isinf(self.upper[free])
        return np.asarray(free[endless & (self.l2[free] == 0)])

    def nearest_slope(self, theta: Floats, v: Floats) -> Floats:
        """The subgradient of h at θ that is nearest to v."""
        ridge = self.l2 * theta
        least = ridge + np.where(theta > 0, self.l1, -self.l1)
        most = ridge + np.where(theta < 0, -self.l1, self.l1)
        least[theta <= self.lower], most[theta >= self.upper] = -np.inf, np.inf
        return np.minimum(np.maximum(v, least), most)

    def imbalance(self, theta: Floats, gradient: Floats) -> Floats:
        """The least |gradient + subgradient| for each coefficient: zero at the optimum."""
        return np.abs(gradient + self.nearest_slope(theta, -gradient))

    def dual_limits(self) -> tuple[Floats, Floats]:
        """The interval of v on which the conjugate h*(v) is finite."""
        reach = np.where(self.l2 > 0, np.inf, self.l1)
        least = np.where(np.isinf(self.lower), -reach, -np.inf)
        return least, np.where(np.isinf(self.upper), reach, np.inf)

    def fenchel_gap(self, theta: Floats, v: Floats) -> Floats:
        """h(θ) + h*(v) - θ·v for each coefficient, for v within `dual_limits`."""
        beyond = v - np.minimum(np.maximum(v, -self.l1), self.l1)
        with np.errstate(divide="ignore", over="ignore"):
            best = self.project(np.divide(beyond, self.l2, out=beyond, where=beyond != 0))
            slope = 0.5 * self.l2 * (theta + best) - v
            return np.asarray(self.l1 * (np.abs(theta) - np.abs(best)) + (theta - best) * slope)
