"""The exact answer of a linear or quadratic program on a guess of what binds, and better guesses.

This is the primal-dual active-set method. From a library's answer it mostly takes one step, which
makes zeros and bounds exact and the duals feasible to rounding. All is in balanced units.
"""

from collections.abc import Callable

import numpy as np

from fitproof.arrays import EPS, Floats
from fitproof.program.standard_form import StandardForm
from fitproof.solvers.programs.optimality import Conditions

Answer = tuple[Floats, Floats]
# Told of the direction, or the rows' duals, by which a library finds that there is no answer.
Doubt = Callable[[Floats | None, Floats | None], None]

# A bound or a sign that is missed by less is met.
_MET = 1e-13
# What rounding leaves of a zero.
_DUST = 1e-18
# Guesses that are settling change this share of the last one's changes at most, and a few more.
_GAIN, _STRAY = 0.7, 5


class Ends:
    """The bounds and then the rows, each with its value and its multiplier at a point."""

    def __init__(self, form: StandardForm, v: Floats, y: Floats) -> None:
        self.low, self.high = np.append(form.lower, form.low), np.append(form.upper, form.high)
        self.values = np.append(v, form.A @ v)
        self.pulls = np.append(-(form.slope(v) + form.At @ y), y)
        self.is_equal = self.low == self.high

    def guess(self) -> Floats:
        """1 at the upper end and -1 at the lower, where the pull is more than the distance."""
        reached = self.values + self.pulls
        return np.where((reached >= self.high) | self.is_equal, 1.0, -1.0 * (reached <= self.low))

    def corrected(self, sides: Floats) -> Floats:
        """Hold what has gone past an end, and let go of what pulls away from its end."""
        passed = 1.0 * (self.values > self.high + _MET) - (self.values < self.low - _MET)
        is_kept = (sides * self.pulls >= -_MET) | self.is_equal
        return np.where(sides == 0, passed, sides * is_kept) + 0.0


def on_sides(form: StandardForm, v: Floats, y: Floats, sides: Floats) -> Answer | None:
    """The stationary point with these ends held. Where there are many, one near v and y."""
    n = len(v)
    free, rows = np.flatnonzero(sides[:n] == 0), np.flatnonzero(sides[n:])
    v = np.where(sides[:n] > 0, form.upper, np.where(sides[:n] < 0, form.lower, v))
    y, targets = y * (sides[n:] != 0), np.where(sides[n:] > 0, form.high, form.low)
    misses = np.append((form.slope(v) + form.At @ y)[free], (form.A @ v - targets)[rows])
    if not len(start := np.append(v[free], y[rows])):
        return v, y
    if (step := Conditions(form, free, rows, 0 * start).solve(misses, start)) is None:
        return None
    end = start - step
    end *= np.abs(end) > np.maximum(_DUST, 4 * EPS * np.abs(start))
    v[free], y[rows] = end[: len(free)], end[len(free) :]
    return v, y


def settled(
    form: StandardForm, v: Floats, y: Floats, steps: int, must_gain: bool = False
) -> Answer | None:
    """The answer on the first guess that it bears out, unless the guesses go round.

    Where they `must_gain`, each has to change fewer sides than the one before.
    """
    sides, seen, most = Ends(form, v, y).guess(), set[bytes](), np.inf
    while len(seen) < steps and sides.tobytes() not in seen:
        seen.add(sides.tobytes())
        if (found := on_sides(form, v, y, sides)) is None:
            break
        (v, y), before = found, sides
        sides = Ends(form, v, y).corrected(sides)
        if not (changes := np.count_nonzero(sides != before)):
            return found
        if must_gain and changes > most:
            break
        most = _GAIN * changes + _STRAY
    return None
