"""Newton's method on extrapolated differences, in coordinates where the information is I.

Every step of a difference is then a share of a standard error, so neither the units nor a narrow
ridge cost any digits.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import combinations

import numpy as np

from fitproof.arrays import Floats, Indices, norm
from fitproof.models.likelihood.surface import Chart, changed
from fitproof.solvers.steps.line_search import backtrack

# The most that the information may be in doubt, relative to itself, at a smooth peak.
SMOOTH = 1e-3
# Each halving makes a second difference's rounding four times worse. These cost it five digits.
_HALVINGS = 9


@dataclass(frozen=True, eq=False)
class Peak:
    """A smooth maximum, at the chart's origin.

    Attributes
    ----------
    basis
        B with BBᵀ the inverse information, in the chart's coordinates.
    slope
        The length of the Newton step in standard errors, less what rounding explains.
    height
        The height after that step.
    """

    chart: Chart
    basis: Floats
    slope: float
    height: float


def climb(
    chart: Chart, precision: float, basis: Floats | None = None, stay: bool = False
) -> Peak | None:
    """The smooth peak nearby, to `precision` standard errors. With `stay`, only measure it."""
    if not np.isfinite(chart.height):
        return None
    if not chart.free:
        return Peak(chart, np.empty((0, 0)), 0.0, chart.height)
    basis = np.diag(chart.widths()) if basis is None else basis
    idle = 0
    for _ in range(40):
        blur = chart.grain * np.linalg.norm(np.linalg.inv(basis), axis=0)
        rise = partial(_between_floats, chart, np.flatnonzero(blur > 1e-2 * precision))
        slope, information, doubts = _derivatives(rise, basis, chart.curved, precision)
        if not np.isfinite(information).all():
            return None
        sizes, axes = np.linalg.eigh(information)
        turn = axes / np.sqrt(np.maximum(abs(sizes), 1e-6)) @ axes.T
        basis, slope = basis @ turn, turn @ slope
        left = max(norm(slope) - 4 * (doubts[0] + blur.sum()), 0.0)
        is_round = sizes[0] > 0.2 and sizes[-1] < 5 and doubts[1] < SMOOTH
        if is_round and (stay or left <= precision):
            if not _falls_all_round(chart, basis, norm(slope)):
                return None
            top = chart if stay else chart.moved(basis @ slope)
            return Peak(top, basis, left, chart.height + norm(slope) ** 2 / 2)
        before = chart.height
        if not stay:
            chart = _stepped(chart, basis @ slope, norm(slope) < 1e-2 and is_round)
        idle += chart.height - before < 1e-6
        if idle > 6 or not np.isfinite(basis).all() or np.linalg.slogdet(basis)[0] == 0:
            break
    return None


def _reach(direction: Floats, curved: Floats, most: float) -> float:
    """The share of a step that keeps each logarithm within `most`."""
    return most / max(most, float(np.max(abs(direction) * curved)))


def _stepped(chart: Chart, step: Floats, is_trusted: bool) -> Chart:
    """Close to a peak the rise is lost in rounding, and the differences know better."""
    step = step * _reach(step, chart.curved, 2.0)
    found = backtrack(
        lambda length: chart.moved(length * step),
        lambda moved: -moved.height,
        -chart.height,
        allowance=1e-5 * is_trusted,
        shorten=1 / 3,
        tries=12,  # If so short a step fails too, fresh derivatives are the better hope.
    )
    return chart if found is None else found.trial


def _falls_all_round(chart: Chart, basis: Floats, slope: float) -> bool:
    """A slope that only fades towards infinity is no peak."""
    steps = [each * _reach(each, chart.curved, 0.5) for each in basis.T * max(1, 4 * slope)]
    return all(chart(step) < 0 and chart(-step) < 0 for step in steps)


def _between_floats(chart: Chart, coarse: Indices, u: Floats) -> float:
    """The rise at u, interpolated where a parameter's own rounding would show."""
    theta = chart.point(u)
    total = height = chart.surface(theta)
    for k in coarse:
        j = chart.free[k]
        if lost := chart.shift(u)[k] - (theta[j] - chart.origin[j]):
            beside = np.nextafter(theta[j], np.copysign(np.inf, lost))
            total += (chart.surface(changed(theta, j, beside)) - height) * (
                lost / (beside - theta[j])
            )
    return total - chart.height


def _derivatives(
    rise: Callable[[Floats], float], basis: Floats, curved: Floats, precision: float
) -> tuple[Floats, Floats, Floats]:
    """The gradient and the information along the basis, and the greatest doubt about each."""
    found = np.array([along(rise, each, curved, precision) for each in basis.T])
    information, doubts = np.diag(found[:, 0, 1]), found[:, 1].max(axis=0)
    for i, j in combinations(range(len(basis)), 2):
        both = (basis[:, i] + basis[:, j]) / 2
        (_, bend), (_, doubt) = along(rise, both, curved, max(precision, 1e-7))
        information[i, j] = information[j, i] = 2 * bend - (found[i, 0, 1] + found[j, 0, 1]) / 2
        doubts[1] = max(doubts[1], doubt)
    return found[:, 0, 0], information, doubts


def along(
    rise: Callable[[Floats], float], direction: Floats, curved: Floats, precision: float
) -> Floats:
    """The slope and the downward curvature in one direction, above a row of their doubts.

    Central differences at halving steps are extrapolated to zero, and the entry of that table
    which agrees best with its neighbours is taken.
    """
    step = 0.5 * _reach(direction, curved, 0.5)
    best, doubt = np.full(2, np.nan), np.full(2, np.inf)
    previous: list[Floats] = []
    for _ in range(2 * _HALVINGS):
        ahead, behind = rise(step * direction), rise(-step * direction)
        row = [np.array([(ahead - behind) / (2 * step), -(ahead + behind) / step**2])]
        if not np.isfinite(row[0]).all():
            step, previous = step / 4, []
            continue
        for order, coarser in enumerate(previous, 1):
            row.append(row[-1] + (row[-1] - coarser) / (4**order - 1))
            error = abs(row[-1] - coarser)
            best, doubt = np.where(error < doubt, row[-1], best), np.minimum(error, doubt)
        step, previous = step / 2, row
        # Once rounding outweighs what halving gains, shorter steps only agree by chance.
        is_worse = len(row) > 3 and (error > 2 * doubt).all() and doubt[1] < 1e-2 * SMOOTH
        is_enough = doubt[0] <= precision and doubt[1] <= min(1e2 * precision, SMOOTH / 3)
        if is_worse or is_enough or len(row) == _HALVINGS:
            break
    return np.array([best, doubt])
