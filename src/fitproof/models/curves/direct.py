"""Least squares from a whole start: straight down, with no search where nothing is in doubt.

The steps come from the normal equations. Those lose digits of a step, but none of the point where
the steps end; and a fit so near to singular that it would matter is in doubt.
"""

import math
from typing import Any

import numpy as np
from scipy.linalg import lapack

from fitproof.arrays import EPS, Floats
from fitproof.models.curves.descent import POLISHED
from fitproof.models.curves.doubt import is_in_doubt
from fitproof.models.curves.finish import Floor
from fitproof.models.curves.model import Expression
from fitproof.models.curves.slopes import Place, Slopes
from fitproof.models.curves.task import TOL, Task
from fitproof.models.wild import fences

# A fair start needs about ten steps. One that needs these is left to the search.
_MOST_STEPS = 100
# Marquardt's damping, as a share of the diagonal: its first value, and where it has stalled.
_LEAST_DAMPING, _STALLED = 1e-4, 1e8
# Where a step promises less than this share, the loss is as good as quadratic.
_NEAR = 1e-2
# So many rows take the first steps of a long table, at about twice the cost of a call.
_SAMPLE = 4000
# Below this, the squares of the last steps would underflow.
_LEAST_SIZE = 1e-200


def direct(task: Task, start: Floats) -> Floor | None:
    """The floor of the start's valley, or None if it takes a search to trust one."""
    is_suited = task.is_plain and isinstance(task.model, Expression) and task.curved
    if not is_suited or math.isnan(sum(start.tolist())):
        return None
    slopes, first, stride = Slopes(task), start, len(task.y) // _SAMPLE
    if not slopes.size > _LEAST_SIZE:
        return None
    if stride > 4:
        rough = _descended(Slopes(task.rows(np.arange(0, len(task.y), stride))), start)
        first = rough[0].point if rough else start
    if (found := _descended(slopes, first)) is None:
        return None
    place, share = found
    # Beside responses that dwarf the residuals, rounding may hide the ordinary rows.
    if (place.rss < 1e-12 * slopes.size and fences(task.y)) or is_in_doubt(slopes, start, place):
        return None
    none = np.zeros(len(start), bool)
    return Floor(place.point, place.rss / 2, share, none, none)


def _descended(slopes: Slopes, start: Floats) -> tuple[Place, float] | None:
    """Where Gauss-Newton steps end, and the share of the loss that one more promises."""
    here, k = slopes.first(start), len(slopes.task.free)
    enough = POLISHED * len(slopes.task.y)
    best: tuple[Place, float] | None = None
    damping, length, least = 0.0, 1.0, math.inf
    last: Any = None
    for _ in range(_MOST_STEPS):
        point, _, gram, rss = here
        _, step, failed = lapack.dposv(gram[:k, :k], pull := gram[k, :k])
        promise = math.inf if failed else float(step.dot(pull))
        # The loss shows only half of the digits. Past those, steps go on while they shrink.
        if (is_level := promise <= TOL * rss) and promise < least:
            best, least = (here, promise / (rss or 1)), promise
            if promise <= enough * rss:
                break
        elif best:
            if length == 1:
                break
            last = None
        if promise < _NEAR * rss and (is_level or not damping):
            # The tangent's steps fall short, or overshoot, by a steady share, which the last shows.
            left = float(last[0].dot(pull)) / last[1] if last else 1.0
            length = length / (1 - left) if abs(left) < 0.9 else 1.0
            last, step = (step, promise), step * length
        else:
            last, length, damping = None, 1.0, damping or _LEAST_DAMPING * bool(failed)
            if damping:
                block = gram[:k, :k] * (1 + damping * np.eye(k))
                step = lapack.dposv(block, pull)[1]
        new = slopes.at(point, step)
        if new and (is_level or new.rss < rss):
            here, damping = new, damping / 10 if damping > _LEAST_DAMPING else 0.0
        elif is_level or damping > _STALLED:
            break
        elif rss < EPS * slopes.size and promise <= 2 * slopes.task.rounding(point):
            return here, 0.0  # The fit is exact.
        else:
            damping = 10 * damping or _LEAST_DAMPING
    return best
