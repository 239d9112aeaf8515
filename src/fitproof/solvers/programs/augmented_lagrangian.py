"""The proximal method of multipliers, for a point that is too rough to show what binds.

Each round minimises the augmented Lagrangian by Newton's method with an exact line search, so it
descends even where the active-set method would go round. All is in balanced units.
"""

from bisect import bisect_left
from collections.abc import Callable, Iterator

import numpy as np

from fitproof.arrays import Floats
from fitproof.program.standard_form import StandardForm
from fitproof.solvers.programs.active_set import Answer, Ends
from fitproof.solvers.programs.optimality import Conditions

# The charge on a miss, and the reciprocal of that on a move, round by round.
_STIFFNESSES = (1e2, 1e4, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11)
_NEWTON_STEPS = 30
# Below this share of the slope, ends with no multiplier would only change sides to and fro.
_FLAT = 1e-13


def rounds(
    form: StandardForm, v: Floats, y: Floats, is_late: Callable[[], bool]
) -> Iterator[tuple[Answer, Floats]]:
    """Better and better points, each with the sides that bind there."""
    ends = Ends(form, v, y)
    pulls = ends.pulls * ((ends.guess() * ends.pulls > 0) | ends.is_equal)
    for stiffness in _STIFFNESSES:
        if (found := _round(form, v, pulls, stiffness, is_late)) is None:
            return
        v, pulls = found
        yield (v, pulls[len(v) :]), np.where(ends.is_equal, 1.0, np.sign(pulls))


def _round(
    form: StandardForm, v: Floats, pulls: Floats, stiffness: float, is_late: Callable[[], bool]
) -> Answer | None:
    """The next point and multipliers. It works on the move from v, which keeps every digit."""
    n, ends, give = len(v), Ends(form, v, pulls[len(v) :]), 1 / stiffness
    low, high, slope = ends.low - ends.values, ends.high - ends.values, form.slope(v)
    move, z, before = np.zeros(n), pulls * give, None
    for _ in range(_NEWTON_STEPS):
        sides = np.where(ends.is_equal, 1.0, 1.0 * (z > high) - (z < low))
        if is_late() or (before is not None and (sides == before).all()):
            break
        pulls, rows = stiffness * (z - np.clip(z, low, high)), np.flatnonzero(sides[n:])
        smooth = slope + form.bend(move) + give * move
        diagonal = np.append(give + stiffness * (sides[:n] != 0), np.full(len(rows), -give))
        side = np.append(smooth + pulls[:n] + form.At @ pulls[n:], np.zeros(len(rows)))
        if np.abs(side).max() <= _FLAT * np.abs(slope).max():
            break
        if (step := Conditions(form, np.arange(n), rows, diagonal).solve(side)) is None:
            return None
        way = -step[:n]
        along = np.append(way, form.A @ way)
        curvature = float(way @ (form.bend(way) + give * way))
        length = _least(give * float(smooth @ way), give * curvature, z, along, low, high)
        move, z, before = move + length * way, z + length * along, sides
    return v + move, stiffness * (z - np.clip(z, low, high))


def _least(slope: float, bend: float, z: Floats, way: Floats, low: Floats, high: Floats) -> float:
    """The t ≥ 0 that minimises slope·t + ½ bend·t² + ½ dist²(z + t·way, [low, high])."""

    def derivative(t: float) -> float:
        at = z + t * way
        return slope + bend * t + float(way @ (at - np.clip(at, low, high)))

    with np.errstate(all="ignore"):
        kinks = np.append((low - z) / way, (high - z) / way)
    kinks = np.unique(np.append(kinks[(kinks > 0) & (kinks < 1e12)], [0.0, 1.0, 1e12]))
    after = min(max(bisect_left(kinks, 0.0, key=derivative), 1), len(kinks) - 1)
    start, stop = kinks[after - 1 : after + 1]
    first, last = derivative(start), derivative(stop)
    return (
        float(start - first * (stop - start) / (last - first))
        if first < 0 and last > first
        else 0.0
    )
