"""Levenberg-Marquardt steps for many trial points at once, with linear parameters projected out."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fitproof.arrays import Floats, Indices, Mask, every, some
from fitproof.models.curves.task import Task

# 16 MB of slopes at a time: enough to hide Python's cost for a batch.
_CELLS_AT_ONCE = 2**21
# Damping enters squared, so at this size a step is lost in rounding.
_STALLED = 1e8
# For each row: a promise of this share of the loss is a step that is lost in rounding too.
POLISHED = 1e-26


def project(task: Task, points: Floats, factors: Floats | None = None) -> tuple[Floats, Floats]:
    """The points with their best linear parameters, by least squares, and their residuals."""
    linear, points = task.linear, points.copy()
    if not linear:
        return points, task.residuals(points)
    low, high = task.lower[linear], task.upper[linear]
    points[:, linear] = 0
    values, slopes = task.model.slopes(points, linear)
    left, slopes = task.factors * (task.y - values), slopes * task.factors[..., None, :]
    held, found = np.zeros(slopes.shape[:2], bool), np.zeros(slopes.shape[:2])
    # One that passes a bound is held there, and the rest are found again.
    for turn in range(len(linear)):
        rest = left - _combined(found * held, slopes) if turn else left
        open_slopes = np.where(held[..., None], 0, slopes) if turn else slopes
        triangle, scale = _reduced(open_slopes, rest, factors, task.model.precision)
        wanted = np.where(held, found, _solved(triangle) / scale)
        if not some(passed := (wanted < low) | (wanted > high)):
            found = wanted
            break
        found, held = np.clip(wanted, low, high), held | passed
    points[:, linear] = found
    return points, left - _combined(found, slopes)


def batches(task: Task, points: NDArray[Any]) -> list[NDArray[Any]]:
    """The points, in parts that are small enough to work on at once."""
    cells = len(points) * len(task.y) * (len(task.linear) + 1)
    return np.array_split(points, min(cells // _CELLS_AT_ONCE + 1, len(points)))


def screen(task: Task, points: Floats) -> tuple[Floats, Floats]:
    """Project many points, and give each one's loss."""
    found, losses = [], []
    for part in batches(task, points):
        part, residuals = project(task, part)
        for _ in range(3 if task.linear and task.criterion.name != "squared" else 0):
            part, residuals = project(task, part, task.criterion.reweighting(residuals))
        found.append(part)
        losses.append(task.criterion.value(residuals))
    return np.concatenate(found), np.concatenate(losses)


def descend(
    task: Task,
    points: Floats,
    steps: int,
    tol: float,
    task_for: Callable[[Indices], Task] | None = None,
) -> tuple[Floats, Floats]:
    """Go down from each point until a step gains less than `tol` of the loss. Gives the losses.

    Where each point has its own rows, `task_for` gives the task of some of the points.
    """
    points, residuals = points.copy(), task.residuals(points)
    losses = task.criterion.value(residuals)
    damping, memory = np.full(len(points), 0.1), np.zeros((len(points), len(task.curved)))
    going = np.flatnonzero(np.isfinite(losses) & (losses > 0))
    for _ in range(steps if task.free else 0):
        if not len(going):
            break
        if task_for is not None and len(going) < len(task.y):
            task = task_for(going)
        factors = task.criterion.reweighting(residuals[going])
        moved, memory[going], promise = _step(
            task, points[going], factors, damping[going], memory[going]
        )
        moved, left = project(task, moved, factors)
        reached = task.criterion.value(left)
        gain = losses[going] - reached
        is_better = gain > 0
        is_done = (promise < tol) | (
            is_better & (gain < tol * losses[going]) & (damping[going] < 1)
        )
        better = going[is_better]
        points[better], residuals[better] = moved[is_better], left[is_better]
        losses[better] = reached[is_better]
        damping[going] = np.where(
            is_better, damping[going] / 3, np.maximum(4 * damping[going], 1e-9)
        )
        going = going[~is_done & (damping[going] < _STALLED)]
    return points, losses


def polish(task: Task, point: Floats) -> Floats:
    """Full Gauss-Newton steps while they shrink. The loss shows only half of the digits."""
    ceiling, best, least = task.objective(point[None])[0] + task.rounding(point), point, np.inf
    for _ in range(100):
        moved, _, promise = _step(
            task, point[None], None, np.zeros(1), np.zeros((1, len(task.curved)))
        )
        if not (promise[0] < least and task.objective(point[None])[0] <= ceiling):
            break
        best, least, point = point, promise[0], moved[0]
        if least < POLISHED * len(task.y):
            break
    return best


def _step(
    task: Task, points: Floats, factors: Floats | None, damping: Floats, memory: Floats
) -> tuple[Floats, Floats, Floats]:
    """The moved points, the new scale of the damping, and the share that a full step promises."""
    order, count = task.linear + task.curved, len(task.linear)
    residuals, slopes = task.tangent(points, order)
    now, low, high = points[:, order], task.lower[order], task.upper[order]
    if some((now <= low) | (now >= high)):
        pull = np.einsum(
            "bkn,bn->bk", slopes, residuals if factors is None else residuals * factors**2
        )
        slopes[np.where(pull > 0, now >= high, now <= low)] = 0
    triangle, scale = _reduced(slopes, residuals, factors, task.model.precision)
    squares = np.square(triangle[:, :, -1])
    # Only what the linear parameters cannot make up for counts towards a column's length.
    lengths = _lengths(triangle[:, count:, count:-1]) * scale[:, count:]
    memory = np.maximum(lengths, memory / 2)
    rows = np.zeros((len(points), len(task.curved), len(order) + 1))
    places = np.arange(len(task.curved))
    ridge = np.fmax(damping[:, None] * memory / scale[:, count:], 0)  # NaN counts as none.
    rows[:, places, count + places] = np.minimum(ridge, 1e100)
    damped = _triangles(np.concatenate([triangle, rows], axis=1))
    moved = points.copy()
    moved[:, order] = np.minimum(np.maximum(now + _solved(damped) / scale, low), high)
    return moved, memory, squares[:, :-1].sum(axis=1) / squares.sum(axis=1)


def _reduced(
    slopes: Floats, target: Floats, factors: Floats | None, precision: float
) -> tuple[Floats, Floats]:
    """The triangle of [slopes/scale, target], and the scale. Redundant columns get no weight."""
    _, count, size = slopes.shape
    stack = np.zeros((len(target), count + 1, size + count + 1))
    stack[:, :count, :size], stack[:, count, :size] = slopes, target
    if factors is not None:
        stack[:, :, :size] *= factors[:, None]
    scale = np.abs(stack).max(axis=2)
    if not every(is_finite := np.isfinite(scale)):
        stack[~is_finite.all(axis=1)] = 0
    scale = np.where((scale > 1e-305) & is_finite, scale, 1.0)[:, :count]
    stack[:, :count] /= scale[..., None]
    stack[:, :count, size:-1] = np.eye(count) * (precision / 100)
    triangle = _triangles(stack.transpose(0, 2, 1))
    own = np.abs(triangle.diagonal(0, 1, 2))
    is_redundant = (own < precision * _lengths(triangle))[:, :count]
    if some(is_redundant):
        stack[:, :count, :size][is_redundant], again = 0, is_redundant.any(axis=1)
        triangle[again] = _triangles(stack[again].transpose(0, 2, 1))
    return triangle, scale


def _triangles(columns: Floats) -> Floats:
    """R of each tall matrix's QR. To cut it out as NumPy does takes as long as to find it."""
    count = columns.shape[2]
    packed = np.linalg.qr(columns, mode="raw")[0][:, :, :count].transpose(0, 2, 1)
    return np.where(_upper(count), packed, 0.0)


@cache
def _upper(count: int) -> Mask:
    return np.tri(count, dtype=bool).T


def _lengths(triangles: Floats) -> Floats:
    return np.asarray(np.sqrt(np.einsum("bij,bij->bj", triangles, triangles)))


def _solved(triangle: Floats) -> Floats:
    """Back substitution, with the right side in the last column."""
    found = triangle[:, :-1, -1].copy()
    for j in reversed(range(found.shape[1])):
        found[:, j] /= triangle[:, j, j]
        if j:
            found[:, :j] -= triangle[:, :j, j] * found[:, j, None]
    return found


def _combined(weights: Floats, slopes: Floats) -> Floats:
    return np.asarray(np.einsum("bk,bkn->bn", weights, slopes))
