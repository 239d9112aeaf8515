"""Whether the valley that a user's start leads to needs a search for a better one.

A better valley draws a curve that is nearer to the rows, and so within twice the residuals of this
one. Where those are small and only noise, it is much the same curve; and a smooth, monotone term
with well settled parameters draws one curve in one way. That is evidence and no proof, so every
threshold here leans towards the search, which costs only time.
"""

import numpy as np

from fitproof.arrays import Floats
from fitproof.models.curves.task import Task

# With fewer rows to spare, a wrong shape cannot be told from noise.
_FEWEST_SPARE = 10
# The share of the response's variation that may be left. A fainter curve has rivals in the noise.
_MOST_LEFT = 0.1
# In standard errors of the neighbours' correlation. Pure noise passes it 39 times in 40.
_STRUCTURE = 2.0
# A nonlinear parameter this many times off its start was not led there by it.
_FARTHEST = 5.0
# Its standard error, as a share of itself, up to which the tangent describes the valley.
_LOOSEST = 0.2


def is_in_doubt(task: Task, start: Floats, point: Floats) -> bool:
    """`point` is where a descent from `start` ended. Any one of these is doubt:

    - another loss than least squares, a penalty, few rows, or a parameter on a bound;
    - a form with many valleys: periodic, kinked, or with several nonlinear terms;
    - a curve that is not monotone in its column, as at a peak or a pole;
    - a parameter that changed its sign, or a nonlinear one that ran far;
    - residuals that are large, or have structure, or are mostly one row's;
    - parameters that are not well determined.
    """
    free, spare = task.free, len(task.y) - len(task.free)
    if not task.is_plain or spare < _FEWEST_SPARE:
        return True
    if (column := task.model.smooth_along(task.curved)) is None:
        return True
    ratios = point[task.curved] / start[task.curved]
    is_near = ((ratios > 1 / _FARTHEST) & (ratios < _FARTHEST)).all() and (point * start >= 0).all()
    if not is_near or ((point <= task.lower) | (point >= task.upper))[free].any():
        return True
    order = np.argsort(column, kind="stable")
    rises = np.diff(task.model.values(point[None])[0][order])
    if not ((rises >= 0).all() or (rises <= 0).all()):
        return True
    residuals, slopes = (each[0] for each in task.tangent(point[None], task.curved + task.linear))
    return not (
        _is_slight_noise(task, residuals[order])
        and _is_settled(point[task.curved], slopes, residuals @ residuals / spare, task)
    )


def _is_slight_noise(task: Task, residuals: Floats) -> bool:
    """Neighbours' residuals agree just where a smoother would fit better than the curve does."""
    weights, left = task.factors**2, residuals @ residuals
    total = weights @ (task.y - weights @ task.y / weights.sum()) ** 2
    return bool(
        left < _MOST_LEFT * total
        and residuals[1:] @ residuals[:-1] <= _STRUCTURE / np.sqrt(len(residuals)) * left
        and np.square(residuals).max() <= left / 2
    )


def _is_settled(curved: Floats, slopes: Floats, variance: float, task: Task) -> bool:
    """`slopes` are by the `curved` parameters, and then by the linear ones."""
    lengths = np.linalg.norm(slopes, axis=1)
    if not np.isfinite(unit := slopes / lengths[:, None]).all():
        return False
    sizes, axes = np.linalg.eigh(unit @ unit.T)
    errors = (np.sqrt(variance * axes**2 @ (1 / sizes)) / lengths)[: len(curved)]
    # Nearer to singular than this, the errors themselves are rounding.
    return bool(sizes[0] > 1e3 * task.model.precision and (errors <= _LOOSEST * abs(curved)).all())
