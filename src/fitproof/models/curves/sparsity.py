"""An L0 penalty on a curve: search the patterns of zeros, and fit the curve within each."""

from dataclasses import replace
from itertools import product

import numpy as np

from fitproof.arrays import Floats, Mask
from fitproof.errors import InfeasibleError
from fitproof.models.curves.convex_steps import convex_step
from fitproof.models.curves.descent import screen
from fitproof.models.curves.finish import Floor, finish
from fitproof.models.curves.task import Task
from fitproof.terms.constraints import Equal
from fitproof.terms.discrete import L0
from fitproof.terms.term import Objective

# 2⁵ patterns cost about as many fits as changing one entry at a time would.
_MOST_ENUMERATED = 5


def without_counts(task: Task) -> Task:
    parts = () if task.penalty is None else task.penalty.parts
    rest = tuple(part for part in parts if not isinstance(part[1], L0))
    return replace(task, penalty=Objective(rest) if rest else None)


def sparsest(task: Task, full: Floor) -> Floor:
    """From the fit without L0, try every pattern of a few entries, or else change one at a time."""
    convex, (rows, costs) = without_counts(task), _counted(task, len(full.point))
    if not len(costs):
        return full
    best, zeros = replace(full, objective=full.objective + costs.sum()), np.zeros(len(costs), bool)
    tried = {zeros.tobytes()}
    while True:
        is_few, before = len(costs) <= _MOST_ENUMERATED, best
        changes = (
            product([False, True], repeat=len(costs)) if is_few else np.eye(len(costs), dtype=bool)
        )
        for pattern in [zeros ^ np.array(change) for change in changes]:
            charge = costs[~pattern].sum()
            if pattern.tobytes() in tried or full.objective + charge >= best.objective:
                continue
            tried.add(pattern.tobytes())
            for start in (full,) if before.point is full.point else (full, before):
                found = _within(convex, rows[pattern], start.point)
                if found is not None and found.objective + charge < best.objective:
                    best, zeros = replace(found, objective=found.objective + charge), pattern
        if best is before:
            return best


def _counted(task: Task, size: int) -> tuple[Floats, Floats]:
    """The combinations of parameters that L0 counts, and the price of each."""
    rows, costs = [np.empty((0, size))], []
    for weight, term in () if task.penalty is None else task.penalty.parts:
        if isinstance(term, L0):
            design = term.piece((size,)).design
            rows.append(np.column_stack([design.apply(unit) for unit in np.eye(size)]))
            costs += [weight] * len(rows[-1])
    return np.concatenate(rows), np.array(costs)


def _within(task: Task, rows: Floats, point: Floats) -> Floor | None:
    """The fit with rows·parameters = 0, or None if the bounds or the curve rule that out."""
    is_single = np.count_nonzero(rows, axis=1) == 1
    held: Mask = rows[is_single].any(axis=0)
    if ((task.lower > 0) | (task.upper < 0))[held].any():
        return None
    lower, upper, point = (np.where(held, 0.0, each) for each in (task.lower, task.upper, point))
    task = replace(task, lower=lower, upper=upper)
    if not np.isfinite(task.objective(point[None])[0]):
        return None
    if not is_single.all():
        task = replace(task, constraints=(Equal(rows[~is_single], 0),))
        try:
            point = convex_step(task, point)[0]
        except InfeasibleError:
            return None
    elif task.is_plain:
        point = screen(task, point[None])[0][0]
    return finish(task, point)
