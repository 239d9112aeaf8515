"""Choose the columns that a sparse solve works on."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fitproof.arrays import Floats, Indices
from fitproof.program.point import Point
from fitproof.program.separable import Separable

_LEAST_GROWTH = 32
# A gradient strays from its forecast by about this share of the change in the strength.
_STRAY = 0.35


def pulled(penalty: Separable, theta: Floats, gradient: Floats) -> tuple[Indices, Floats]:
    """The columns whose gradient outweighs their L1 weight, and their imbalance."""
    columns = np.flatnonzero(np.abs(gradient) > penalty.l1)
    return columns, penalty.take(columns).imbalance(theta[columns], gradient[columns])


def most_wanted(penalty: Separable, point: Point, present: Indices) -> Indices:
    """The absent columns that would lower the objective most, at most doubling the active set."""
    columns, imbalance = pulled(penalty, point.theta, point.gradient)
    wanted = (imbalance > 0) & ~np.isin(columns, present, kind="table")
    columns, lengths = columns[wanted], point.loss.norms[columns[wanted]]
    room = max(_LEAST_GROWTH, np.count_nonzero(point.theta))
    return columns[np.argsort(-imbalance[wanted] / lengths)[:room]]


def forecast(
    solved: Sequence[tuple[Separable, Point]], upcoming: Sequence[Separable], spare: int
) -> tuple[int, Indices] | None:
    """How many penalties to run at once, and the columns that may enter during them.

    The gradient is extrapolated along the path. A longer run saves products with all the columns,
    but needs a wider margin, which may bring in at most `spare` columns.
    """
    (earlier, before), (latest, point) = solved[0], solved[-1]
    span = latest.strength - earlier.strength
    trend = (point.gradient - before.gradient) / span if span else 0.0
    count = len(upcoming)
    while True:
        last = upcoming[count - 1]
        fall = last.strength - latest.strength
        margin = min(1.0, _STRAY * abs(fall) / latest.strength) if latest.strength else 1.0
        gradient = point.gradient + trend * max(fall, 2 * count * span)
        columns, imbalance = pulled(replace(last, l1=(1 - margin) * last.l1), point.theta, gradient)
        columns = columns[(imbalance > 0) & (point.theta[columns] == 0)]
        if len(columns) <= spare:
            return count, columns
        if count == 1:
            return None
        count = max(1, min(count * 2 // 3, 2 * count * spare // len(columns)))
