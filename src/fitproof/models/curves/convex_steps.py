"""Steps that hand the curve's tangent, with the true loss and penalty, to the engine."""

from dataclasses import replace

import numpy as np

from fitproof.arrays import LARGEST, Floats
from fitproof.errors import StoppedWarning
from fitproof.inference.covariance import triangle_of
from fitproof.models.curves.task import TOL, Task
from fitproof.solve.problem import minimize
from fitproof.solve.solution import Solution
from fitproof.terms.constraints import Box
from fitproof.terms.term import Objective
from fitproof.threads import silenced


def solve_tangent(task: Task, point: Floats) -> tuple[Floats, Solution]:
    """The best point if the curve were linear in its parameters, and the engine's solution."""
    residuals, slopes = (each[0] for each in task.tangent(point[None], task.free))
    if task.penalty is None and not task.constraints:
        return _by_changes(task, point, residuals, slopes)
    # A penalty needs the parameters themselves as the unknown.
    X = np.zeros((len(residuals), len(point)))
    X[:, task.free] = slopes.T
    objective: Objective = task.criterion.term(X, residuals + X @ point)
    objective = objective if task.penalty is None else objective + task.penalty
    solution = minimize(objective, [*_box(task.lower, task.upper), *task.constraints])
    return solution.x, solution


def _by_changes(
    task: Task, point: Floats, residuals: Floats, slopes: Floats
) -> tuple[Floats, Solution]:
    free, scale = np.array(task.free), np.abs(slopes).max(axis=1)
    scale = np.where(scale > 1e-305, 2.0 ** np.frexp(scale)[1].clip(max=1023), 1.0)
    low, high = ((end - point)[free] * scale for end in (task.lower, task.upper))
    # As the engine's intercept, a constant column lets it centre the others.
    is_level = (np.ptp(slopes, axis=1) == 0) & (slopes[:, 0] != 0) & np.isinf(low) & np.isinf(high)
    is_level &= (np.cumsum(is_level) == 1) & (len(free) > 1)
    X = slopes[~is_level].T / scale[~is_level]
    X[:, np.abs(X).max(axis=0) < 0.25] = 0
    box = _box(low[~is_level], high[~is_level])
    solution = minimize(task.criterion.term(X, residuals), box, intercept=bool(is_level.any()))
    change = np.empty(len(free))
    change[~is_level] = solution.x
    change[is_level] = solution.intercept * scale[is_level] / slopes[is_level, 0]
    moved = point.copy()
    moved[free] = np.select(
        [change <= low, change >= high],
        [task.lower[free], task.upper[free]],
        point[free] + change / scale,
    )
    return np.clip(moved, task.lower, task.upper), solution


def _box(lower: Floats, upper: Floats) -> list[Box]:
    lower, upper = (
        np.where(np.abs(end) > 1e100, np.sign(end) * np.inf, end) for end in (lower, upper)
    )
    return [Box(lower, upper)] if np.isfinite([lower, upper]).any() else []


def convex_step(task: Task, point: Floats) -> tuple[Floats, Solution]:
    """As `solve_tangent`. The step is judged on the curve itself, so it need not be proved."""
    with silenced(StoppedWarning):
        return solve_tangent(task, point)


def convex_descent(task: Task, point: Floats, steps: int) -> Floats:
    """Steps within a box of trust around the curved parameters. It opens wide at first."""
    value, radius = task.objective(point[None])[0], np.full(len(point), np.inf)
    floor = max(task.rounding(point), 1e-5 * TOL * value)
    for _ in range(steps):
        moved, solution = convex_step(_within(task, point, radius), point)
        if not value - solution.objective > floor:
            # Its zeros and bounds are exact, where the point's own may be only near.
            return moved if task.objective(moved[None])[0] <= value + floor else point
        found = task.objective(moved[None])[0]
        is_poor = value - found < (value - solution.objective) / 2
        if is_poor and task.linear and np.abs(task.residuals(moved[None])).max() < LARGEST:
            held = np.where(np.isin(np.arange(len(point)), task.linear), np.inf, 0)
            moved = convex_step(_within(task, moved, held), moved)[0]
            found = task.objective(moved[None])[0]
        if value - found < (value - solution.objective) / 4 and task.curved:
            radius[task.curved] = _shrunk(task, point, moved, radius)
        else:
            radius *= 2
        if found < value:
            point, value = moved, found
    return point


def _shrunk(task: Task, point: Floats, moved: Floats, radius: Floats) -> Floats:
    """A quarter of the failed step, in a box whose sides move the curve about equally."""
    slopes = task.tangent(point[None], task.linear + task.curved)[1][0]
    scale = np.abs(slopes).max(axis=1).clip(1e-300)
    triangle = triangle_of(slopes.T / scale)[len(task.linear) :, len(task.linear) :]
    lengths = np.linalg.norm(triangle, axis=0).clip(1e-12) * scale[len(task.linear) :]
    reach = (np.abs(moved - point)[task.curved] * lengths).max() / 4
    return np.asarray(np.minimum(reach / lengths, radius[task.curved] / 2))


def _within(task: Task, point: Floats, radius: Floats) -> Task:
    return replace(
        task,
        lower=np.maximum(task.lower, point - radius),
        upper=np.minimum(task.upper, point + radius),
    )
