"""A separable penalty together with a norm of groups of the coefficients."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from fitproof.arrays import EPS, Floats, Indices, Mask, every
from fitproof.functions.kinked import GroupNorm
from fitproof.program.program import Program
from fitproof.program.ray import Ray
from fitproof.program.separable import Separable

# Only a backstop, after which the shrink is zero. Newton's method needs a handful.
_NEWTON_STEPS = 60


@dataclass(frozen=True, eq=False, kw_only=True)
class Grouped(Separable):
    """h(θ) = the separable penalty + Σ factor·‖scale·θ of the group‖.

    A coefficient whose scale is zero is in no group, and only such a one has bounds. `take` treats
    the coefficients that it leaves out as zero.
    """

    groups: Indices
    factors: Floats
    scale: Floats

    @classmethod
    def of(cls, program: Program) -> "Grouped | None":
        """All of a program beside its loss, if that has this form."""
        if len(program.pieces) != 1 or not program.has_loss:
            return None
        h, piece = program.penalty, program.pieces[0]
        if not isinstance(piece.function, GroupNorm) or piece.is_constraint:
            return None
        if piece.offset is not None or piece.diagonal is None or not piece.weight > 0:
            return None
        intercepts = np.zeros(len(h.l1) - len(piece.diagonal), np.intp)
        scale: Floats = np.append(np.zeros(len(intercepts)), np.abs(piece.diagonal))
        if h.has_bounds:
            held = (h.lower == 0) & (h.upper == 0)
            if not (held | (np.isinf(h.lower) & np.isinf(h.upper))).all():
                return None
            scale[held] = 0
        groups, factors = np.append(intercepts, piece.function.groups), piece.weighted.factors
        arrays = h.l1, h.l2, h.lower, h.upper
        return cls(*arrays, h.strength, groups=groups, factors=factors, scale=scale)

    @classmethod
    def of_ray(cls, ray: Ray) -> "Grouped | None":
        """That at a strength of one, where the strength multiplies a norm and nothing else."""
        rest = ray.direction.penalty
        if ray.base.pieces or rest.has_l1 or rest.has_l2:
            return None
        return cls.of(ray.base.plus(ray.direction, 1.0))

    def is_norm(self, first: int) -> bool:
        """Whether it is one of all but the first and any held coefficients.

        Its conjugate is then zero on a ball.
        """
        return not self.has_l2 and every(((self.scale > 0) | (self.lower == self.upper))[first:])

    def take(self, indices: Indices | slice) -> Self:
        names = ("l1", "l2", "lower", "upper", "groups", "scale")
        return replace(self, **{name: getattr(self, name)[indices] for name in names})

    def sums(self, values: Floats) -> Floats:
        return np.asarray(np.bincount(self.groups, values, len(self.factors)), float)

    def lengths(self, theta: Floats) -> Floats:
        """‖scale·θ‖ of each group."""
        return np.sqrt(self.sums((self.scale * theta) ** 2))

    def pulls(self, v: Floats) -> Floats:
        """‖(what L1 leaves of v) / scale‖ of each group. Up to its factor, the group stays zero."""
        return np.sqrt(self.sums(_ratio(self._beyond(v), self.scale) ** 2))

    def _beyond(self, v: Floats) -> Floats:
        return v - np.minimum(np.maximum(v, -self.l1), self.l1)

    def bends(self, theta: Floats) -> Floats:
        """factor·scale² / length: times θ, the norm's slope. Zero for a group at zero."""
        return _ratio(self.factors, self.lengths(theta))[self.groups] * self.scale**2

    def value(self, theta: Floats) -> float:
        return super().value(theta) + float(self.factors @ self.lengths(theta))

    def stopped(self, theta: Floats, target: Floats) -> Floats:
        """A group passes its kink when it turns round."""
        has_turned = self.sums(self.scale**2 * theta * target)[self.groups] < 0
        return super().stopped(theta, np.where(has_turned & (self.scale > 0), 0.0, target))

    def first_kink(self, theta: Floats, step: Floats) -> float:
        sizes, rates = (self.sums(self.scale**2 * theta * each) for each in (theta, step))
        own = (-sizes[rates < 0] / rates[rates < 0]).min(initial=np.inf)
        return min(float(own), super().first_kink(theta, step))

    def interior(self, theta: Floats) -> Mask:
        return np.asarray(super().interior(theta) & ((self.scale == 0) | (self.bends(theta) > 0)))

    def unchecked(self) -> Indices:
        free = super().unchecked()
        return np.asarray(free[self.scale[free] == 0])

    def nearest_slope(self, theta: Floats, v: Floats) -> Floats:
        own = self._norm_slope(theta, v, self.factors)
        return own + super().nearest_slope(theta, v - own)

    def _norm_slope(self, theta: Floats, v: Floats, radii: Floats) -> Floats:
        """The slope of the norm with these factors; for a group at zero, the one nearest to v."""
        lengths = self.lengths(theta)
        away = _ratio(radii, lengths)[self.groups] * self.scale**2 * theta
        share = np.where(lengths > 0, 0, np.minimum(_ratio(radii, self.pulls(v)), 1))
        return np.asarray(away + share[self.groups] * self._beyond(v) * (self.scale > 0))

    def dual_limits(self) -> tuple[Floats, Floats]:
        """A group limits v as a whole, which is left to `largest_shrink`."""
        least, most = super().dual_limits()
        return np.where(self.scale > 0, -np.inf, least), np.where(self.scale > 0, np.inf, most)

    def _unridged(self, ends: Floats) -> Floats:
        """The most that |v| can be, where no ridge takes up what the norm cannot."""
        return np.asarray(np.abs(ends).max(axis=0) * (self.l2 == 0))

    def largest_shrink(self, ends: Floats, shrink: float = 1.0) -> float:
        """The largest multiple, up to `shrink`, that keeps h* finite for any v between the ends."""
        v = self._unridged(ends)
        for _ in range(_NEWTON_STEPS):  # The pulls are convex in it, so no step goes too far.
            pulls = self.pulls(shrink * v)
            over = ~(pulls <= self.factors)
            if not over.any():
                return shrink
            rates = self.sums(_ratio(self._beyond(shrink * v) * v, self.scale**2))[over]
            step = ((pulls - self.factors)[over] * (pulls[over] / rates)).max()
            # A step that nearly cancels the shrink is only known to that much rounding, so none
            # may cost more than three digits.
            shrink = max(shrink - step, 1e-3 * shrink) * (1 - 4 * EPS)
        return 0.0

    def fenchel_gap(self, theta: Floats, v: Floats) -> Floats:
        """Terms whose sum is at least h(θ) + h*(v) - θ·v, for the two ends of a shrunk v.

        Any split of v between the norm and the separable penalty gives such a bound.
        """
        must = (self.scale > 0) & (self.l2 == 0)
        own = np.zeros(len(theta))
        if self.has_l2:
            room = np.sqrt(np.maximum(self.factors**2 - self.pulls(self._unridged(v)) ** 2, 0))
            own = self._norm_slope(theta * ~must, v[0] * ~must, room)
        rest = np.where(must, np.minimum(np.maximum(v, -self.l1), self.l1), v - own)
        return super().fenchel_gap(theta, rest) + (self.bends(theta) * theta - (v - rest)) * theta


def _ratio(above: Floats, below: Floats) -> Floats:
    return np.divide(above, below, out=np.zeros(len(above)), where=below != 0)
