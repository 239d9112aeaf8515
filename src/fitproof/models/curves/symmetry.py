"""Among parameters that draw the same curve, choose those that a reader expects."""

from dataclasses import replace
from itertools import combinations

import numpy as np

from fitproof.arrays import Floats
from fitproof.models.curves.descent import descend, screen
from fitproof.models.curves.search import thinned
from fitproof.models.curves.task import Criterion, Task

# Twins multiply with every symmetry and moves with the square of the parameters, so both are cut
# off: that may cost the plainest form, never the fit. A few rows tell a twin from another curve.
_MOST_TWINS, _MOST_PAIRED, _ROWS = 24, 10, 200


def plainest(task: Task, pool: Floats, start: Floats, rng: np.random.Generator) -> Floats:
    """The twin of the best point that is nearest to the start.

    Without a start: the one with positive parameters, then small ones, then rising ones.
    """
    best, few = pool[0], thinned(task, _ROWS, rng)
    # A twin fits the best curve's own values exactly, which a few rows can show.
    slack = few.rounding(best) + 1e-6 * np.square(few.residuals(pool[:1])).sum()
    copy = replace(few, y=few.model.values(pool[:1])[0], criterion=Criterion("squared"))
    twins = _twins(copy, best, pool[: 4 * _MOST_TWINS], slack)
    for _ in range(3):
        moved = np.concatenate([_moves(task, each) for each in twins])
        more = _twins(copy, best, np.concatenate([twins, moved]), slack)
        if len(more) == len(twins):
            break
        twins = more
    chosen = min(twins, key=lambda point: _oddness(task, point, start))
    # Along a valley that never ends, near twins are not equally good.
    ends, losses = descend(task, np.array([chosen, best]), 30, 1e-12)
    allowed = losses[1] * (1 + (1e-9 if task.criterion.name == "squared" else 1e-4))
    return np.asarray(ends[int(losses[0] > allowed + task.rounding(best))])


def _twins(task: Task, best: Floats, points: Floats, slack: float) -> Floats:
    points = points[((task.lower <= points) & (points <= task.upper)).all(axis=1)]
    points, losses = screen(task, np.concatenate([[best], points]))
    points = points[losses <= losses[0] + slack]
    keys = np.sign(points) * (1e4 + np.rint(30 * np.log(np.abs(points) + 1e-300)))
    return np.asarray(points[np.sort(np.unique(keys, axis=0, return_index=True)[1])[:_MOST_TWINS]])


def _moves(task: Task, point: Floats) -> Floats:
    """Changes of sign, of phase and of order. Those that alter the curve are thrown out later."""
    changes: list[tuple[list[int], object]] = []
    for j in task.curved:
        turned = (np.mod(point[j] + turn, 2 * np.pi) for turn in (0, np.pi))
        changes += [([j], value) for value in (-point[j], *turned)]
    for i, j in combinations(task.curved[:_MOST_PAIRED], 2):
        changes += [([i, j], -point[[i, j]]), ([i, j], point[[j, i]])]
    groups = [sorted(each & set(task.curved)) for each in task.model.groups()]
    for one, other in combinations(groups[:_MOST_PAIRED], 2):
        if len(one) == len(other) > 1:
            changes.append((one + other, point[other + one]))
    moved = np.tile(point, (len(changes), 1))
    for row, (places, values) in zip(moved, changes, strict=True):
        row[places] = values
    return moved


def _oddness(task: Task, point: Floats, start: Floats) -> tuple[float, ...]:
    logs, given = np.log(np.abs(point) + 1e-300), np.isfinite(start) & (start != 0)
    flipped = (point * np.sign(start))[given] < 0
    distance = np.square(logs[given] - np.log(np.abs(start[given]))).sum()
    negative = (point[task.curved] < 0).sum(), (point[task.linear] < 0).sum()
    size = np.rint(100 * logs[task.curved].sum())
    return flipped.sum(), np.round(distance, 2), *negative, size, *point[task.curved]
