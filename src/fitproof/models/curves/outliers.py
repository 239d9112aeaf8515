"""Fit past wild responses, beside which the rest of a robust loss is lost in rounding.

Only the side of such a row counts. So it can be brought nearer, while the curve keeps short of it.
"""

from dataclasses import replace

import numpy as np

from fitproof.arrays import Floats
from fitproof.models.curves.solve import Outcome, solve
from fitproof.models.curves.task import Task

_WILD, _CLEARLY_LOWER = 1e5, 1 - 1e-6


def solve_past_outliers(task: Task, start: Floats, seed: int | None) -> Outcome:
    """As `solve`, whose answer stands if following the wild rows does lower the loss."""
    plain = solve(task, start, seed)
    if (near := _nearer(task)) is None:
        return plain
    tame = solve(replace(task, y=near), start, seed)
    point, whole = tame.solution.x[None], replace(tame.task, y=task.y)
    knee = whole.criterion.delta if whole.criterion.name == "huber" else 0.0
    margins = (tame.task.residuals(point)[0] * np.sign(task.y - near))[near != task.y]
    value, other = whole.objective(np.stack([point[0], plain.solution.x])).tolist()
    if margins.min() <= knee + 1e-6 * np.ptp(task.factors * near) or other < _CLEARLY_LOWER * value:
        return plain
    proof = tame.solution.certificate
    lower = value - (proof.objective - proof.lower_bound)
    solution = replace(
        tame.solution, certificate=replace(proof, objective=value, lower_bound=lower)
    )
    return replace(tame, task=whole, solution=solution)


def _nearer(task: Task) -> Floats | None:
    """None if no response is wild, or if the loss heeds how wild."""
    if task.criterion.name not in ("absolute", "huber"):
        return None
    centre = np.median(task.y)
    distances = np.abs(task.y - centre)
    limit = _WILD * np.median(distances[distances > 0]) if distances.any() else 0.0
    return np.clip(task.y, centre - limit, centre + limit) if distances.max() > limit else None
