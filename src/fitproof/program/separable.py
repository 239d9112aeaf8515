"""Penalties and bounds that act on each coefficient alone, merged into four arrays."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from fitproof.arrays import Floats, Indices, Mask, some
from fitproof.lazy import lazy

_ARRAYS = ("l1", "l2", "lower", "upper")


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
        upper = np.empty(size)
        upper.fill(np.inf)
        none = cls(np.zeros(size), np.zeros(size), -upper, upper)
        none.__dict__.update(has_l1=False, has_l2=False, has_bounds=False)
        return none

    @classmethod
    def together(cls, penalties: Sequence["Separable"]) -> "Separable":
        """Several penalties as the rows of one, whose entrywise methods take rows of θ."""
        rows: Any = (_as_rows([getattr(each, name) for each in penalties]) for name in _ARRAYS)
        whole = Separable(*rows)
        whole.__dict__["has_l2"] = any(each.has_l2 for each in penalties)
        whole.__dict__["has_bounds"] = any(each.has_bounds for each in penalties)
        return whole

    def along(self, other: "Separable", strengths: Floats) -> "Separable":
        """As `together`, for h + strength·other at each strength."""
        whole, count = self.plus(other, strengths[:, None]), len(strengths)
        arrays = (getattr(whole, name) for name in _ARRAYS)
        l1, l2, lower, upper = (a if a.ndim == 2 else _repeated(a, count) for a in arrays)
        rows = Separable(l1, l2, lower, upper)
        rows.__dict__.update(has_l2=whole.has_l2, has_bounds=whole.has_bounds)
        return rows

    def columns(self, columns: Indices) -> "Separable":
        """Some of the coefficients, where there is a row for each of several penalties."""
        part = Separable(*(getattr(self, name)[:, columns] for name in _ARRAYS))
        part.__dict__.update(has_l2=self.has_l2, has_bounds=self.has_bounds)
        return part

    def rows(self) -> "list[Separable]":
        """The reverse of `together`."""
        tables, rows = np.ascontiguousarray(self.stacked.swapaxes(0, 1)), []
        no_ridge = np.zeros(tables.shape[2])  # A model knows at a glance that it is the same.
        for table in tables:
            row = Separable(table[0], table[1] if self.has_l2 else no_ridge, table[2], table[3])
            row.__dict__.update(stacked=table, has_bounds=self.has_bounds)
            rows.append(row)
        return rows

    @lazy
    def stacked(self) -> Floats:
        """The four arrays as rows, as the kernels take them."""
        return np.array([self.l1, self.l2, self.lower, self.upper])

    @lazy
    def has_l1(self) -> bool:
        return some(self.l1)

    @lazy
    def has_l2(self) -> bool:
        return some(self.l2)

    @lazy
    def has_bounds(self) -> bool:
        return some(np.isfinite(self.lower)) or some(np.isfinite(self.upper))

    def plus(self, other: "Separable", strength: Any = 1.0) -> "Separable":
        """h + strength·other, within the bounds of both."""

        def added(own: Floats, has_own: bool, more: Floats) -> Floats:
            scaled: Floats = strength * more
            return own + scaled if has_own else scaled

        bounded, is_added = other.has_bounds, isinstance(strength, np.ndarray) or bool(strength)
        total = Separable(
            added(self.l1, self.has_l1, other.l1) if other.has_l1 else self.l1,
            added(self.l2, self.has_l2, other.l2) if other.has_l2 else self.l2,
            np.maximum(self.lower, other.lower) if bounded else self.lower,
            np.minimum(self.upper, other.upper) if bounded else self.upper,
            strength,
        )
        total.__dict__.update(  # Spares a path its passes.
            has_l1=self.has_l1 or (other.has_l1 and is_added),
            has_l2=self.has_l2 or (other.has_l2 and is_added),
            has_bounds=bounded or self.has_bounds,
        )
        return total

    def take(self, indices: Indices | slice) -> Self:
        if isinstance(indices, slice) and indices == slice(None):
            return self
        l1, l2 = self.l1[indices], self.l2[indices]
        part = type(self)(l1, l2, self.lower[indices], self.upper[indices], self.strength)
        if not self.has_bounds:
            part.__dict__["has_bounds"] = False
        return part

    def after(self, count: int) -> "Separable":
        """The same, after this many free coefficients."""
        if not count:
            return self if self.strength == 1 else replace(self, strength=1.0)
        none = Separable.none(count + len(self.l1))
        if not (self.has_l1 or self.has_l2 or self.has_bounds):
            return none

        def padded(own: Floats, free: Floats, is_needed: bool) -> Floats:
            return np.concatenate([free[:count], own]) if is_needed else free

        whole = Separable(
            padded(self.l1, none.l1, self.has_l1),
            padded(self.l2, none.l2, self.has_l2),
            padded(self.lower, none.lower, self.has_bounds),
            padded(self.upper, none.upper, self.has_bounds),
        )
        whole.__dict__.update(has_l1=self.has_l1, has_l2=self.has_l2, has_bounds=self.has_bounds)
        return whole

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

    def weighted(self, l1: Floats | None = None, l2: Floats | None = None) -> "Separable":
        """With these weights in place of its own."""
        l1, l2 = self.l1 if l1 is None else l1, self.l2 if l2 is None else l2
        other = Separable(l1, l2, self.lower, self.upper, self.strength)
        other.__dict__["has_bounds"] = self.has_bounds
        return other

    def value(self, theta: Floats) -> float:
        total = float(self.l1.dot(np.abs(theta))) if self.has_l1 else 0.0
        return total + 0.5 * float((self.l2 * theta).dot(theta)) if self.has_l2 else total

    def project(self, theta: Floats) -> Floats:
        if not self.has_bounds:
            return theta.astype(np.float64)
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
        off_kinks: Mask = (theta != 0) | (self.l1 == 0)
        if self.has_bounds:
            off_kinks &= (self.lower < theta) & (theta < self.upper)
        return off_kinks

    def unchecked(self) -> Indices:
        """The coefficients that can grow without limit at no cost."""
        free: Indices = (self.l1 == 0).nonzero()[0]
        if self.has_l2:
            free = free[self.l2[free] == 0]
        if self.has_bounds:
            free = free[np.isinf(self.lower[free]) | np.isinf(self.upper[free])]
        return free

    def nearest_slope(self, theta: Floats, v: Floats) -> Floats:
        """The subgradient of h at θ that is nearest to v."""
        if not (self.has_l1 or self.has_bounds):
            return self.l2 * theta
        least = most = np.copysign(self.l1, theta)
        if self.has_l2:
            least = most = least + self.l2 * theta
        if some(is_zero := theta == 0):
            least, most = np.where(is_zero, -self.l1, least), np.where(is_zero, self.l1, most)
        if self.has_bounds:
            least = np.where(theta <= self.lower, -np.inf, least)
            most = np.where(theta >= self.upper, np.inf, most)
        return np.minimum(np.maximum(v, least), most)

    def imbalance(self, theta: Floats, gradient: Floats) -> Floats:
        """The least |gradient + subgradient| for each coefficient: zero at the optimum."""
        return np.abs(gradient + self.nearest_slope(theta, -gradient))

    def dual_limits(self) -> tuple[Floats, Floats]:
        """The interval of v on which the conjugate h*(v) is finite."""
        reach = np.where(self.l2 > 0, np.inf, self.l1) if self.has_l2 else self.l1.copy()
        if not self.has_bounds:
            return -reach, reach
        least = np.where(np.isinf(self.lower), -reach, -np.inf)
        return least, np.where(np.isinf(self.upper), reach, np.inf)

    def fenchel_gap(self, theta: Floats, v: Floats) -> Floats:
        """h(θ) + h*(v) - θ·v for each coefficient, for v within `dual_limits`."""
        if not (self.has_l2 or self.has_bounds):
            return np.asarray(self.l1 * np.abs(theta) - theta * v)
        beyond = v - np.minimum(np.maximum(v, -self.l1), self.l1)
        with np.errstate(divide="ignore", over="ignore"):
            best = self.project(np.divide(beyond, self.l2, out=beyond, where=beyond != 0))
            slope = 0.5 * self.l2 * (theta + best) - v
            return np.asarray(self.l1 * (np.abs(theta) - np.abs(best)) + (theta - best) * slope)


def _as_rows(arrays: list[Floats]) -> Floats:
    is_shared = all(each is arrays[0] for each in arrays)
    return _repeated(arrays[0], len(arrays)) if is_shared else np.array(arrays)


def _repeated(row: Floats, count: int) -> Floats:
    """A short row is copied sooner than it is broadcast."""
    return row[None].repeat(count, 0) if len(row) < 256 else np.broadcast_to(row, (count, len(row)))
