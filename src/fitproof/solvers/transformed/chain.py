"""A separable penalty with total variation along the coefficients."""

from dataclasses import dataclass

import numpy as np

from fitproof.arrays import Floats, Indices, Mask
from fitproof.lazy import lazy
from fitproof.program.separable import Separable


@dataclass(frozen=True, eq=False)
class Chain:
    """h(θ) + Σ links·|next θ - θ|. There is a link for each coefficient, and the last is zero."""

    h: Separable
    links: Floats

    def value(self, theta: Floats) -> float:
        return self.h.value(theta) + float(self.links[:-1] @ np.abs(np.diff(theta)))

    @property
    def _arrays(self) -> tuple[Floats, Floats, Floats, Floats]:
        return self.h.l1, self.h.lower, self.h.upper, self.links

    @lazy
    def _workspace(self) -> tuple[Floats, Floats]:
        return np.empty((4 * len(self.links) + 2, 3)), np.empty(len(self.links))

    @lazy
    def is_linked(self) -> bool:
        return bool(self.links.any())

    def prox(self, bend: Floats, pull: Floats) -> Floats:
        """The θ that minimises Σ ½bend·θ² - pull·θ plus this penalty, for bend > 0."""
        h = self.h
        bend = bend + h.l2 if h.has_l2 else bend
        if not self.is_linked:
            return h.project((pull - np.clip(pull, -h.l1, h.l1)) / bend)
        from fitproof.kernels.chain import chain_prox, refine_levels

        theta = np.empty(len(pull))
        chain_prox(bend, pull, *self._arrays, *self._workspace, theta)
        refine_levels(bend, pull, *self._arrays, theta)
        return theta

    def duals(self, theta: Floats, gradient: Floats) -> Floats:
        """The links' slopes that best balance a loss's gradient."""
        u = np.zeros(len(theta))
        if self.is_linked:
            from fitproof.kernels.chain import chain_duals

            # The kernel does not take a point's read-only arrays.
            smooth = gradient + self.h.l2 * theta if self.h.has_l2 else gradient.copy()
            chain_duals(theta.copy(), smooth, *self._arrays, self._workspace[1], u)
        return u

    def imbalance(self, theta: Floats, gradient: Floats) -> Floats:
        """What those slopes leave of the gradient: zero at the optimum."""
        return self.h.imbalance(theta, gradient - np.diff(self.duals(theta, gradient), prepend=0))

    def runs(self, theta: Floats) -> Indices:
        """Where each run of fused coefficients starts."""
        return np.flatnonzero(np.append(True, (np.diff(theta) != 0) | (self.links[:-1] == 0)))

    def merged(self, starts: Indices) -> "Chain":
        """The same penalty on one value for each run."""
        h = self.h
        joined = Separable(
            np.add.reduceat(h.l1, starts),
            np.add.reduceat(h.l2, starts),
            np.maximum.reduceat(h.lower, starts),
            np.minimum.reduceat(h.upper, starts),
        )
        return Chain(joined, self.links[starts - 1][np.r_[1 : len(starts), 0]])

    def slope(self, theta: Floats) -> Floats:
        """The gradient, where no coefficient is at a kink."""
        pulls = self.links * np.sign(np.diff(theta, append=0))
        return self.h.l1 * np.sign(theta) + self.h.l2 * theta - np.diff(pulls, prepend=0)

    def is_crossed(self, theta: Floats, moved: Floats) -> bool:
        """Whether a kink lies between two points."""
        flipped = np.sign(np.diff(theta)) * np.diff(moved) < 0
        return bool(self.links[:-1] @ flipped or self.h.l1 @ (np.sign(theta) * moved < 0))

    def advance(self, theta: Floats, step: Floats) -> tuple[Floats, float]:
        """Take the step, or stop exactly on the first kink or bound. Gives the share taken too."""
        h = self.h
        walls = np.where(step > 0, h.upper, h.lower)
        walls[(h.l1 > 0) & (theta * step < 0) & (np.sign(theta) != np.sign(walls))] = 0
        to_wall = _shares(walls - theta, step, step != 0)
        apart, closing = np.diff(theta), -np.diff(step)
        to_meet = _shares(apart, closing, (self.links[:-1] > 0) & (apart * closing > 0))
        share = min(1.0, to_wall.min(), to_meet.min(initial=1.0))
        moved = np.where(to_wall <= share, walls, theta + share * step)
        for j in np.flatnonzero(to_meet <= share):
            moved[j : j + 2] = moved[j if step[j] == 0 else j + 1]
        return h.project(moved), float(share)


def _shares(distance: Floats, speed: Floats, where: Mask) -> Floats:
    return np.asarray(np.divide(distance, speed, out=np.full(len(speed), np.inf), where=where))
