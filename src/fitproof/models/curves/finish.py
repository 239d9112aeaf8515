"""From a point in a valley to its floor, and the measure of how near that is."""

from dataclasses import dataclass

import numpy as np

from fitproof.arrays import Floats, Mask
from fitproof.models.curves.convex_steps import convex_descent, convex_step
from fitproof.models.curves.descent import descend, polish, project
from fitproof.models.curves.task import TOL, Task

# A round is a whole descent. Only a valley without a floor goes on gaining from more.
_MOST_ROUNDS = 10
# From the whole step down to its rounding. All are tried at once and the best is taken, since on a
# curved valley the first length that gains may gain next to nothing.
_LENGTHS = 4.0 ** -np.arange(24)


@dataclass(frozen=True, eq=False)
class Floor:
    """
    Attributes
    ----------
    stationarity
        The share of the objective that the tangent model promises to gain. Where no step can
        collect on that, as at a kink or far down an endless valley, the share that steps do gain.
    adrift
        The parameters that such a valley carries off.
    moving
        Those, or else the ones that the tangent model would change the most.
    """

    point: Floats
    objective: float
    stationarity: float
    adrift: Mask
    moving: Mask


def finish(task: Task, point: Floats) -> Floor:
    value = float(task.objective(point[None])[0])
    none = adrift = moving = np.zeros(len(point), bool)
    share = 0.0
    for _ in range(_MOST_ROUNDS if task.free and np.isfinite(value) else 0):
        before, point = value, _descended(task, point)
        value, floor = float(task.objective(point[None])[0]), task.rounding(point)
        step, promise = _full_step(task, point, value)
        if promise <= floor + TOL * value:
            return Floor(point, value, max(promise - floor, 0) / (value or 1), none, none)
        changes = np.abs(step) / np.abs(point).clip(1e-300)
        adrift = changes > 10
        moving = adrift if adrift.any() else changes >= changes.max() / 10
        point, value = _probed(task, point, value, step)
        if (share := max(before - value - floor, 0) / (value or 1)) <= TOL:
            break
    return Floor(point, value, share, adrift, moving)


def _descended(task: Task, point: Floats) -> Floats:
    if task.is_plain:
        return polish(task, descend(task, point[None], 150, 1e-14)[0][0])
    return convex_descent(task, point, 30)


def _full_step(task: Task, point: Floats, value: float) -> tuple[Floats, float]:
    """The step to the tangent model's least point, and what it would gain."""
    if not task.is_plain or ((point <= task.lower) | (point >= task.upper))[task.free].any():
        moved, solution = convex_step(task, point)
        return moved - point, value - solution.certificate.lower_bound
    residuals, slopes = (each[0] for each in task.tangent(point[None], task.free))
    scale = np.abs(slopes).max(axis=1).clip(1e-300)
    X, step = slopes.T / scale, np.zeros(len(point))
    change = np.linalg.lstsq(X, residuals, rcond=task.model.precision)[0]
    step[task.free] = change / scale
    return step, float(np.square(X @ change).sum() / 2)


def _probed(task: Task, point: Floats, value: float, step: Floats) -> tuple[Floats, float]:
    """Try every length of the step, and of each curved parameter's part of it."""
    parts = np.diag(step)[task.curved] if task.is_plain else ()
    best = point
    for direction in (step, *parts):
        # A step that is far longer than the parameters is cut to their size first.
        reach = np.nanmax(np.abs(direction / point)[point != 0], initial=1.0)
        for lengths in np.array_split(
            _LENGTHS / reach, min(len(task.y) // 20_000 + 1, len(_LENGTHS))
        ):
            trials = np.clip(point + lengths[:, None] * direction, task.lower, task.upper)
            trials = project(task, trials)[0] if task.is_plain else trials
            values = task.objective(trials)
            if values.min() < value:
                best, value = trials[values.argmin()], float(values.min())
    return best, value
