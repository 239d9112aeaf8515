"""The proximal method of multipliers, with semismooth Newton steps: it gains the last digits."""

from collections.abc import Iterator

import numpy as np

from fitproof.arrays import EPS, Floats, norm
from fitproof.program.point import Point
from fitproof.solvers.splitting.saddle import Saddle
from fitproof.solvers.splitting.systems import factored, iterated
from fitproof.threads import checkpoint

# More than this for one update of the duals means that their steps are too stiff.
_NEWTON_STEPS = 40
# Stiffer steps take fewer updates, but make each Newton system harder. So all grow gently, up to a
# limit, and only a slow dual leaps.
_GROWTH, _LEAP, _STIFFEST = 3.0, 10.0, 1e3


class Multipliers:
    """Minimise the augmented Lagrangian in θ, move the duals, stiffen their steps, and repeat.

    The separable penalty gets a dual too, `_v`, and its prox gives the exact zeros and bounds.
    """

    def __init__(self, saddle: Saddle, is_direct: bool) -> None:
        self._saddle, self._blocks, self._h = saddle, saddle.blocks, saddle.program.penalty
        self._metric, self._stiffness = saddle.metric(), 1.0
        self._stiff = self._metric
        self._loosest = np.minimum(self._metric, saddle.size / len(saddle.unit) / saddle.unit**2)
        # The weight of the proximal term, which keeps every Newton system definite.
        self._tether = 1e-2 * self._loosest
        self._misses: list[Floats | float] = [np.inf] * (len(self._blocks) + 1)
        self._theta = self._centre = saddle.theta
        pull = sum((block.design.adjoint(block.u) for block in self._blocks), 0 * self._theta)
        self._v = self._h.nearest_slope(self._h.project(self._theta), -pull)
        self._solve = factored if is_direct else iterated
        self._first_decrement = 0.0

    def rounds(self) -> Iterator[tuple[Point, bool]]:
        """A point after every Newton step, without end, and whether the duals have just moved."""
        saddle = self._saddle
        while True:
            for count in range(_NEWTON_STEPS):
                if self._newton_step(count):
                    break
                yield saddle.point(self._separable(self._theta)[0], self._duals()), False
            else:  # The steps were too stiff for Newton's method, so the duals would be wrong.
                self._soften()
                yield saddle.point(self._separable(self._theta)[0], self._duals()), True
                continue
            before = [*self._duals(), self._v]
            for block in self._blocks:
                block.accept(block.piece.argument(self._theta))
            theta, self._v = self._separable(self._theta)
            self._centre = self._theta
            yield saddle.point(theta, self._duals()), True
            self._stiffen(before)

    def _soften(self) -> None:
        self._stiff = self._stiff / _LEAP
        for index in range(len(self._blocks)):
            self._saddle.stiffen(index, 1 / _LEAP)

    def _stiffen(self, before: list[Floats]) -> None:
        """Lengthen all the duals' steps a little, and far more where a dual is slow to settle."""
        blocks, saddle = self._blocks, self._saddle
        growth = _GROWTH if self._stiffness < _STIFFEST else 1.0
        self._stiffness *= growth
        self._tether = np.maximum(self._tether / 10, 1e-14 * self._loosest)
        steps = [*(block.sigma for block in blocks), self._stiff]
        moves = [(u - old) ** 2 for u, old in zip([*self._duals(), self._v], before, strict=True)]
        moves[:-1] = [b.evened(move) * b.has_dual for b, move in zip(blocks, moves, strict=False)]
        reaches = [*(b.evened(b.piece.reach(self._theta)) for b in blocks), np.abs(self._theta)]
        largest = max((move / step).max(initial=0) for move, step in zip(moves, steps, strict=True))
        for index, (move, step, reach) in enumerate(zip(moves, steps, reaches, strict=True)):
            miss = np.sqrt(move) / step
            is_slow = (miss > 0.25 * self._misses[index]) & (miss > 1e3 * EPS * reach)
            factor = np.where(is_slow & (move / step > 1e-4 * largest), _LEAP, growth)
            self._misses[index] = miss
            if index < len(blocks):
                saddle.stiffen(index, factor)
            else:
                self._stiff = self._stiff * factor

    def _duals(self) -> list[Floats]:
        return [block.u for block in self._blocks]

    def _separable(self, theta: Floats) -> tuple[Floats, Floats]:
        """The penalty's prox and its dual."""
        stiff = self._stiff
        near = self._saddle.prox(theta + self._v / stiff, 1 / stiff)
        return near, self._h.nearest_slope(near, self._v + stiff * (theta - near))

    def _own_slope(self, theta: Floats) -> Floats:
        return self._separable(theta)[1] + self._tether * (theta - self._centre)

    def _newton_step(self, count: int) -> bool:
        """Take one step, and say whether θ is now near enough to the minimum."""
        theta, blocks, stiff = self._theta, self._blocks, self._stiff
        arguments = [block.piece.argument(theta) for block in blocks]
        slopes = [block.slope(z) for block, z in zip(blocks, arguments, strict=True)]
        pulls = (block.design.adjoint(u) for block, u in zip(blocks, slopes, strict=True))
        gradient = sum(pulls, self._own_slope(theta))
        near, v = self._separable(theta)
        ridge = stiff * self._h.l2 / (stiff + self._h.l2)
        ridge = np.where(self._h.interior(near), ridge, stiff) + self._tether
        terms = [(block.design, block.bend(z)) for block, z in zip(blocks, arguments, strict=True)]
        step = self._solve(terms, ridge, -gradient)
        decrement = -float(gradient @ step)
        if not 0 < decrement < np.inf:
            return True
        length = self._search(step, arguments, decrement)
        self._theta = theta + length * step
        # What is left to gain in θ must be small beside what the duals' move will gain.
        moves = [(u - b.u, b.sigma) for b, u in zip(blocks, slopes, strict=True) if b.has_dual]
        gain = sum(float(move @ (move / s)) for move, s in [*moves, (v - self._v, stiff)])
        if count == 0:
            self._first_decrement = decrement
        is_small = decrement <= max(1e-3 * gain, 1e-8 * self._first_decrement)
        lengths = np.sqrt(self._metric)
        is_lost = length * norm(lengths * step) <= 8 * EPS * norm(lengths * theta)
        return is_lost or (length > 0.5 and is_small)

    def _search(self, step: Floats, arguments: list[Floats], decrement: float) -> float:
        """Where the slope along the step is nearly zero. Slopes keep digits that values lose."""
        moves = [block.design.apply(step) for block in self._blocks]

        def slope_at(length: float) -> float:
            each = zip(self._blocks, arguments, moves, strict=True)
            total = sum(float(block.slope(z + length * move) @ move) for block, z, move in each)
            return total + float(self._own_slope(self._theta + length * step) @ step)

        low, high, below, above, length = 0.0, 1.0, -decrement, np.inf, 1.0
        for trial in range(60):
            checkpoint()
            slope = slope_at(length)
            if -0.1 * decrement <= slope <= 1e-3 * decrement or (slope < 0 and length == 1):
                return length
            if slope < 0:
                low, below = length, slope
            else:
                high, above = length, slope
            is_secant = trial % 2 == 0 and np.isfinite(above)
            share = below / (below - above) if is_secant else 0.5 if low else 0.1
            length = low + share * (high - low)
        return low
