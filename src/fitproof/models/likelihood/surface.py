"""The log-likelihood as a function of the parameters, and coordinates that suit it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fitproof.arrays import EPS, Floats
from fitproof.lazy import lazy
from fitproof.models.likelihood.family import DistributionFamily
from fitproof.models.likelihood.rounding import log_chances
from fitproof.models.likelihood.sample import CountedSample

# With only a few distinct values, a height of 1 would span most of the parameters' range.
_LEAST_SIZE = 25


@dataclass(frozen=True, eq=False)
class Surface:
    """The log-likelihood times `factor`, and -∞ wherever it is not finite.

    The factor makes the weights sum to about the number of distinct values. So a height of 1 is
    far above rounding, and spans a small part of the parameters' range, whatever the weights.
    """

    family: DistributionFamily
    sample: CountedSample
    lower: Floats
    upper: Floats

    @lazy
    def size(self) -> int:
        return max(len(self.sample.values), _LEAST_SIZE)

    @lazy
    def factor(self) -> float:
        return self.size / self.sample.n

    @lazy
    def _weights(self) -> Floats:
        return self.sample.counts * self.factor

    @lazy
    def _bounds(self) -> list[tuple[float, float]]:
        return list(zip(self.lower.tolist(), self.upper.tolist(), strict=True))

    def rows(self, theta: Floats) -> Floats:
        if self.sample.step:
            return log_chances(self.family, self.sample.values, self.sample.step, theta)
        return self.family.log_density(self.sample.values, theta)

    def __call__(self, theta: Floats) -> float:
        # A search asks thousands of times, and for a few numbers Python is quicker than NumPy.
        for (low, high), value in zip(self._bounds, theta.tolist(), strict=True):
            if not (low <= value <= high and math.isfinite(value)):
                return -np.inf
        total = float(np.add.reduce(self._weights * self.rows(theta)))
        return total if math.isfinite(total) else -np.inf

    def rounding(self, height: float) -> float:
        """Heights closer than this are level."""
        return 64 * EPS * (abs(height) + self.size)

    def thinned(self, most: int) -> "Surface":
        return replace(self, sample=self.sample.thinned(most))


def changed(theta: Floats, place: int | list[int], value: float | Floats) -> Floats:
    result = theta.copy()
    result[place] = value
    return result


@dataclass(frozen=True, eq=False)
class Chart:
    """Coordinates u for the `free` parameters, zero at `origin`, in which no bound is reached.

    They are logarithms beside one bound, logits between two, and plain otherwise. A ridge along
    which a product of parameters is constant is then straight.
    """

    surface: Surface
    origin: Floats
    free: list[int]
    lower: Floats
    upper: Floats

    @classmethod
    def at(cls, surface: Surface, theta: Floats, free: Sequence[int]) -> "Chart":
        free = list(free)
        lower, upper = surface.lower[free], surface.upper[free]
        for k, j in enumerate(free):
            # A parameter that cannot change its sign has a bound that nobody stated.
            flipped = (surface(changed(theta, j, value)) for value in (0.0, -theta[j]))
            if lower[k] < 0 < upper[k] and theta[j] and not any(map(np.isfinite, flipped)):
                (lower if theta[j] > 0 else upper)[k] = 0
        # From a point on a bound, only plain coordinates lead away.
        on_bound = (theta[free] == lower) | (theta[free] == upper)
        lower[on_bound], upper[on_bound] = -np.inf, np.inf
        return cls(surface, theta, free, lower, upper)

    def moved(self, u: Floats) -> "Chart":
        return replace(self, origin=self.point(u))

    @lazy
    def curved(self) -> Floats:
        """Which coordinates are logarithms or logits."""
        return np.asarray(np.isfinite(self.lower) | np.isfinite(self.upper))

    @lazy
    def _nearness(self) -> tuple[Floats, Floats]:
        here = self.origin[self.free]
        return 1 / (here - self.lower), 1 / (self.upper - here)

    @lazy
    def stretch(self) -> Floats:
        """dθ/du at the origin."""
        return np.where(self.curved, 1 / np.add(*self._nearness), 1.0)

    @lazy
    def grain(self) -> Floats:
        """The step in u from the origin to the next number in double precision."""
        return np.asarray(np.spacing(abs(self.origin[self.free])) / self.stretch)

    @lazy
    def height(self) -> float:
        return self.surface(self.origin)

    @lazy
    def _places(self) -> Any:
        return np.array(self.free, np.intp)

    def shift(self, u: Floats) -> Floats:
        below, above = self._nearness
        return np.where(self.curved, np.expm1(u) / (below + np.exp(u) * above), u)

    def point(self, u: Floats) -> Floats:
        return changed(self.origin, self._places, self.origin[self._places] + self.shift(u))

    def place(self, theta: Floats) -> Floats:
        """The coordinates of a point."""
        (below, above), shift = self._nearness, theta[self.free] - self.origin[self.free]
        return np.where(self.curved, np.log1p(shift * below) - np.log1p(-shift * above), shift)

    def axis(self, k: int, length: float = 1.0) -> Floats:
        return changed(np.zeros(len(self.free)), k, length)

    def __call__(self, u: Floats) -> float:
        """The rise from the origin."""
        return self.surface(self.point(u)) - self.height

    def widths(self) -> Floats:
        """For each coordinate, a step that changes the height by about 1, if there is one."""
        return np.array([self._width(k) for k in range(len(self.free))])

    def _width(self, k: int) -> float:
        longest = 1.0 if self.curved[k] else 1e150
        step = 0.1 if self.curved[k] else 0.1 * abs(self.origin[self.free[k]]) or 1.0
        short, long = 0.0, np.inf
        for _ in range(40):
            rises = [abs(self(self.axis(k, side))) for side in (step, -step)]
            change = max(filter(np.isfinite, rises), default=np.inf)
            if 0.2 < change < 2 or (change < 2 and step >= longest):
                break
            short, long = (step, long) if change < 1 else (short, step)
            if long < 1.5 * short or long <= self.grain[k]:
                break
            guess = step * np.clip(np.sqrt(np.divide(0.7, change)), 1e-4, 1e4)
            step = min(guess if short < guess < long else np.sqrt(short * long), longest)
        return max(float(step), float(self.grain[k]))
