"""Least squares for a convex broken line, by an active set on its knots.

On given knots the fit is a tridiagonal system in their heights. Each round adds a knot to every
stretch that gains by one, and drops those that then bend the wrong way.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from fitproof.arrays import EPS, Floats, Indices, Mask
from fitproof.program.shaped import moments

# Fits take some tens of rounds. Only rounding could go on for longer.
_MOST_ROUNDS = 1000
# The share of the broken limits that one step mends. To take all mostly gains, and to take only the
# first that is met always does.
_HASTES = (1.0, 0.2, 0.0)


class _Line(NamedTuple):
    """A broken line, level before its first knot. `held` is -1 on a lower bound, 1 on an upper."""

    knots: Indices
    heights: Floats
    held: Floats

    @property
    def key(self) -> int:
        return hash((self.knots.tobytes(), self.held.tobytes()))

    def only(self, kept: Mask) -> "_Line":
        return _Line(self.knots[kept], self.heights[kept], self.held[kept])


class _Hats:
    """The lines on given knots, as sums of functions that are 1 at one knot and 0 at the others.

    A knot's stretch is the points after the knot before it, up to itself.
    """

    def __init__(self, x: Floats, weights: Floats, knots: Indices) -> None:
        self.starts, self.lengths = np.append(0, knots[:-1] + 1), np.diff(knots, prepend=-1)
        self.spans = np.diff(x[knots], prepend=-np.inf)
        self.back = (self.spread(x[knots]) - x) / self.spread(self.spans)
        self.own = 1 - self.back
        pulled = weights * self.back
        self._beside = self.totals(pulled * self.own)[1:]
        self._diagonal = self.totals(weights * self.own**2)
        self._diagonal[:-1] += self.totals(pulled * self.back)[1:]

    def spread(self, values: Floats) -> Floats:
        return np.repeat(values, self.lengths)

    def totals(self, values: Floats) -> Floats:
        return np.asarray(np.add.reduceat(values, self.starts))

    def apply(self, heights: Floats) -> Floats:
        rises = np.diff(heights, prepend=heights[0])
        return np.asarray(self.spread(heights) - self.back * self.spread(rises))

    def adjoint(self, forces: Floats) -> Floats:
        later = np.append(self.totals(forces * self.back)[1:], 0)
        return np.asarray(self.totals(forces * self.own) + later)

    def move(self, gradient: Floats, is_free: Mask) -> Floats:
        """Newton's step in the free heights, for a gradient at the points."""
        pull = -self.adjoint(gradient) * is_free
        if len(pull) == 1:
            return np.asarray(pull / self._diagonal)
        beside = self._beside * (is_free[1:] & is_free[:-1])
        return np.asarray(lapack.dptsv(self._diagonal, beside, pull)[2])


class ConvexFit:
    """Of the bounds it heeds the ends' and the lowest; if it is to rise, not the last lower one."""

    def __init__(
        self, x: Floats, y: Floats, weights: Floats, lower: Floats, upper: Floats, rises: bool
    ) -> None:
        self._x, self._y, self._weights, self._rises = x, y, weights, rises
        self._floor = -np.inf if rises else lower.min()
        self._first = lower[0], np.inf if rises and upper[0] >= upper[-1] else upper[0]
        self._last = -np.inf if rises else lower[-1], upper[-1]

    def solve(self, is_late: Callable[[], bool]) -> tuple[Floats, Floats]:
        """The fit, and each bend's multiplier. The first is that of the first slope."""
        knots = np.array([len(self._x) - 1] if self._rises else [0, len(self._x) - 1])
        start = _Line(knots, np.clip(0.0, *self._ends(knots)), np.zeros(len(knots)))
        line, hats = self._settled(start, is_late, 0.0)
        seen = set[int]()
        while True:
            theta, u, wider = self._priced(line, hats)
            if wider is None or line.key in seen or len(seen) == _MOST_ROUNDS or is_late():
                return theta, np.maximum(u, 0)
            seen.add(line.key)
            before = hats.apply(line.heights)
            for haste in _HASTES:
                line, hats = self._settled(wider, is_late, haste)
                after = hats.apply(line.heights)
                gain = (self._weights * (before - after)) @ (before - self._y + (after - self._y))
                if gain > 0 and line.key not in seen:
                    break

    def _ends(self, knots: Indices) -> tuple[Floats, Floats]:
        """The bounds on the heights."""
        lower, upper = np.full(len(knots), self._floor), np.full(len(knots), np.inf)
        lower[-1], upper[-1] = self._last
        lower[0], upper[0] = self._first[0], min(self._first[1], upper[0])
        return lower, upper

    def _room(self, knots: Indices, heights: Floats) -> Floats:
        """Each knot's bend, and how far it is above its lower bound and below its upper one."""
        slopes = np.diff(heights) / np.diff(self._x[knots])
        bends = np.diff(slopes, prepend=0.0 if self._rises else -np.inf)
        lower, upper = self._ends(knots)
        return np.array([np.append(bends, np.inf), heights - lower, upper - heights])

    def _on_floor(self, line: _Line) -> Mask:
        """The stretches between knots that are both held at the lowest bound."""
        is_down = (line.held < 0) & (line.heights == self._floor)
        return np.asarray(is_down[1:] & is_down[:-1])

    def _settled(
        self, line: _Line, is_late: Callable[[], bool], haste: float
    ) -> tuple[_Line, _Hats]:
        """The best line on these knots, after dropping some or holding them until it is allowed."""
        while True:
            knots, heights, held = line
            hats = _Hats(self._x, self._weights, knots)
            move = hats.move(self._weights * (hats.apply(heights) - self._y), held == 0)
            room = self._room(knots, heights + move)
            # A knot in the middle of a stretch on the floor has no bend, and no use.
            is_flat = self._on_floor(line)
            room[0, 1:-1][is_flat[1:] & is_flat[:-1]] = -1
            if not (is_broken := room < 0).any():
                return _Line(knots, heights + move, held), hats
            before = np.maximum(self._room(knots, heights)[is_broken], 0)
            shares = before / (before - room[is_broken])
            share = np.quantile(shares, 1.0 if is_late() else haste, method="lower")
            is_broken[is_broken], move = shares <= share, move * share
            held = held - is_broken[1] + is_broken[2]
            line = _Line(knots, heights + move, held).only(~is_broken[0])
            lower, upper = self._ends(line.knots)
            ends = np.where(line.held < 0, lower, upper)
            is_held = (line.held != 0) & np.isfinite(ends)
            line = _Line(line.knots, np.where(is_held, ends, line.heights), line.held * is_held)

    def _priced(self, line: _Line, hats: _Hats) -> tuple[Floats, Floats, _Line | None]:
        """The fit, its multipliers, and the line with more freedom if any would gain."""
        (knots, heights, held), x, weights = line, self._x, self._weights
        theta = hats.apply(heights)
        # The gradient is refined apart from θ, in which the correction would be lost.
        gradient = weights * (theta - self._y)
        move = hats.move(gradient, held == 0)
        gradient += weights * hats.apply(move)
        reactions = hats.adjoint(gradient)
        at = np.append(knots[0] if held[0] > 0 and heights[0] == self._last[1] else 0, knots[1:])
        gradient[at] -= reactions
        u = moments(x, gradient, knots)
        noise = EPS * hats.totals(weights * (np.abs(theta) + np.abs(self._y)))
        theta = np.clip(hats.apply(heights + move), self._floor, None)
        lower, upper = self._ends(knots)
        if (is_pulled := (held * reactions > noise) & (lower < upper)).any():
            return theta, u, _Line(knots, heights, held * ~is_pulled)
        # Along the floor, the two ends' reactions do most good as one, at their centre.
        leaves = np.zeros(len(x), np.intp)
        for k in np.flatnonzero(self._on_floor(line)):
            inside = slice(knots[k], knots[k + 1] + 1)
            levers = np.abs(x[inside] - x[knots[k : k + 2], None])
            tents = np.maximum(reactions[k : k + 2, None], 0) * levers
            u[inside] += tents.min(axis=0)
            leaves[inside] = 1 + k + tents.argmin(axis=0)
        least = np.minimum.reduceat(u, hats.starts)
        new = np.flatnonzero((u == hats.spread(least)) & (u < 0))
        stretches, firsts = np.unique(np.searchsorted(knots, new), return_index=True)
        new = new[firsts]
        lever = (x[knots[stretches]] - x[new]) * hats.own[new]
        is_gain = -u[new] > (noise / np.sqrt(hats.lengths))[stretches] * lever / 4
        new, stretches = new[is_gain], stretches[is_gain]
        if not len(new):
            return theta, u, None
        # A new knot at the level start or along the floor takes over an old one's bound.
        freed = np.where(stretches == 0, 1 - (at[0] > 0), leaves[new])
        own, held = np.append(0.0, held)[freed], held.copy()
        held[freed[freed > 0] - 1] = 0
        added = zip((knots, heights, held), (new, hats.apply(heights)[new], own), strict=True)
        return theta, u, _Line(*(np.insert(old, stretches, more) for old, more in added))
