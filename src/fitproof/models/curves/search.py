"""Find the lowest valley: draw points, go down from the best, and redraw parts of the winner."""

from dataclasses import replace

import numpy as np

from fitproof.arrays import Floats, Indices
from fitproof.models.curves.descent import descend, screen
from fitproof.models.curves.draws import Draft
from fitproof.models.curves.task import Criterion, Task

# Descents run on the first number of rows, and on the second if the curve is faint. Sizes are
# measured on _PROBES rows. These trade time for the chance of missing a narrow feature. The rounds
# mostly end by going idle, long before their limit.
_SAMPLES, _PROBES, _MOST_ROUNDS = (400, 4000), 120, 16
# A curve that explains less than this many rows' noise in a sample may have been lost in it.
_CLEAR = 100
# In each round, for each nonlinear parameter up to four. A draw costs one evaluation and a descent
# dozens, so many are drawn and few descend.
_DRAWS, _DESCENTS = 300, 12


def search(task: Task, start: Floats, rng: np.random.Generator) -> Floats:
    """The ends of all descents, best first. `start` is NaN where the user gave no value."""
    task, pool = smoothed(task), np.empty((0, len(start)))
    for size in _SAMPLES:
        small = thinned(task, size, rng)
        pool, losses = _rounds(task, small, start, pool[:3], rng)
        if small is task:
            break
        pool, losses = _on_all_rows(task, pool, losses)
        level = task.criterion.value(task.factors * (task.y - np.median(task.y)))
        if len(pool) and size * (level - losses[0]) > _CLEAR * losses[0]:
            break
    return pool


def _rounds(
    task: Task, small: Task, start: Floats, pool: Floats, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """Descents run on the `small` sample, while draws see all rows."""
    breadth = task.model.effort * min(len(task.curved), 4)
    unexplained = task.factors * (task.y - np.median(task.y))
    pool, losses = _ranked(pool, small.objective(pool))
    idle = 0
    for _ in range(_MOST_ROUNDS):
        drawn = draw(task, start, unexplained, int(_DRAWS * breadth), rng)
        leaders = pool[distinct(losses, 3)]
        count = int(_DESCENTS * breadth)
        trials = [leaders, _promising(small, drawn, count, rng)]
        if len(leaders) and len(task.curved) > 1:
            trials.append(_promising(small, _crossed(task, leaders, drawn, rng), count, rng))
        ends, found = descend(small, np.concatenate(trials), 40, 1e-7)
        # A smaller gain is the same valley, reached a little better.
        is_gain = found.min(initial=np.inf) < losses.min(initial=np.inf) * (1 - 1e-3)
        pool, losses = _ranked(np.concatenate([pool, ends]), np.concatenate([losses, found]))
        idle = 0 if is_gain else idle + 1
        if idle >= min(len(task.curved), 3) + 2 * (not len(pool)):
            break
        if len(pool):
            if losses[0] <= small.rounding(pool[0]):
                break
            unexplained = np.nan_to_num(task.residuals(pool[:1])[0], posinf=0, neginf=0)
    return pool, losses


def smoothed(task: Task) -> Task:
    """The loss that the search goes down. Least squares finds the valleys of minimax too."""
    is_minimax = task.criterion.name == "minimax"
    criterion = Criterion("squared") if is_minimax else task.criterion
    return replace(task, criterion=criterion, penalty=None, constraints=())


def draw(
    task: Task, start: Floats, unexplained: Floats, count: int, rng: np.random.Generator
) -> Floats:
    """Trial points. Half of them keep the values of a start that is given in part."""
    fixed = np.where(task.lower < task.upper, np.nan, task.lower)
    known = [fixed, np.where(np.isnan(fixed), start, fixed)]
    templates = known if 0 < np.isnan(start[task.free]).mean() < 1 else known[:1]
    probes, height = _probes(unexplained, rng), float(np.abs(task.y).max())
    blanks = (np.tile(each, (count // len(templates), 1)) for each in templates)
    drafts = (
        Draft(each, task.lower, task.upper, unexplained, probes, height, rng) for each in blanks
    )
    return np.concatenate([task.model.draw(draft) for draft in drafts])


def distinct(losses: Floats, most: int) -> Indices:
    """Among rising losses, the first of each that differs from the one before."""
    return np.flatnonzero(np.diff(losses, prepend=-np.inf) > 1e-4 * losses)[:most]


def _probes(unexplained: Floats, rng: np.random.Generator) -> Indices:
    if len(unexplained) <= _PROBES:
        return np.arange(len(unexplained))
    worst = np.argpartition(-np.abs(unexplained), _PROBES // 8)[: _PROBES // 8]
    ends = [0, len(unexplained) - 1]
    return np.unique([*worst, *ends, *rng.choice(len(unexplained), _PROBES, replace=False)])


def thinned(task: Task, size: int, rng: np.random.Generator) -> Task:
    """A weighted sample that favours unusual responses, so that a narrow peak is not lost."""
    if len(task.y) <= size:
        return task
    pull = np.abs(task.factors * (task.y - np.median(task.y)))
    pull = np.square(pull / (pull.max() or 1))
    pull += pull.mean() or 1
    chance = np.minimum(size * pull / pull.sum(), 1)
    rows = np.flatnonzero(rng.random(len(chance)) < chance)
    return task.rows(rows, chance[rows] ** (-1.0 if task.criterion.name == "absolute" else -0.5))


def _promising(task: Task, points: Floats, count: int, rng: np.random.Generator) -> Floats:
    """The best points, and some others, which may lie on the slopes of a deeper valley."""
    points, _ = _ranked(*screen(task, points))
    best, rest = points[: 2 * count // 3], points[2 * count // 3 :]
    return np.concatenate([best, rest[rng.permutation(len(rest) // 2)[: count - len(best)]]])


def _crossed(task: Task, leaders: Floats, drawn: Floats, rng: np.random.Generator) -> Floats:
    """Leaders with one term of the curve, or one parameter, drawn afresh."""
    groups = [sorted(each) for each in task.model.groups() if each & set(task.curved)]
    groups = groups * 2 * (len(groups) > 1) + [[j] for j in task.curved]
    masks = np.array([np.isin(np.arange(drawn.shape[1]), each) for each in groups])
    parents = leaders[np.minimum(rng.geometric(0.6, len(drawn)), len(leaders)) - 1]
    return np.where(masks[rng.integers(len(masks), size=len(drawn))], drawn, parents)


def _ranked(points: Floats, losses: Floats) -> tuple[Floats, Floats]:
    order = np.argsort(losses, kind="stable")
    order = order[np.isfinite(losses[order]) & np.isfinite(points[order]).all(axis=1)]
    return points[order], losses[order]


def _on_all_rows(task: Task, pool: Floats, losses: Floats) -> tuple[Floats, Floats]:
    """The sample may rank valleys wrongly, or hold none of the rows where a curve is undefined."""
    leaders, found = (
        _ranked(*screen(task, pool[distinct(losses, 12)])) if len(pool) else (pool, losses)
    )
    if not len(leaders):
        return leaders, found
    close = leaders[found <= 1.5 * found[0]][:3]
    ends = [descend(task, point[None], 30, 1e-7) for point in close]
    return _ranked(*map(np.concatenate, zip(*ends, strict=True)))
