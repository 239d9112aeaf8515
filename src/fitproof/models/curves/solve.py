"""The best parameters for a task, with their verdict."""

import math
from dataclasses import dataclass, replace

import numpy as np

from fitproof.arrays import Floats, Mask
from fitproof.certificate.certificate import by_stationarity
from fitproof.certificate.verdict import verdict
from fitproof.display.language import say
from fitproof.errors import InputError
from fitproof.models.curves.convex_steps import solve_tangent
from fitproof.models.curves.descent import batches, descend, screen
from fitproof.models.curves.finish import Floor, finish
from fitproof.models.curves.search import distinct, draw, search, smoothed, thinned
from fitproof.models.curves.sparsity import sparsest, without_counts
from fitproof.models.curves.symmetry import plainest
from fitproof.models.curves.task import TOL, Criterion, Task
from fitproof.solve.solution import Solution

# Huber's constant is 95% efficient for normal errors, whose median size is 0.6745 σ.
HUBER_K, _NORMAL_MEDIAN = 1.345, 0.6745
# The search only finds the valley, which a sample this large shows as all the rows would.
_MOST_SEARCHED = 50_000


@dataclass(frozen=True, eq=False)
class SolvedCurve:
    """`task` holds Huber's threshold as it was settled."""

    task: Task
    solution: Solution
    adrift: Mask
    moving: Mask
    left_start: bool = False

    @classmethod
    def at(cls, task: Task, floor: Floor, left_start: bool = False) -> "SolvedCurve":
        if not math.isfinite(floor.objective):
            raise UndefinedCurve
        proof = by_stationarity(floor.objective, floor.stationarity, TOL)
        solution = Solution(floor.point, 0.0, verdict(proof), proof, "curve_search")
        return cls(task, solution, floor.adrift, floor.moving, left_start)


def solve(task: Task, start: Floats, seed: int | None, *, searches: bool = True) -> SolvedCurve:
    """`start` is NaN where it is not given. Without `searches`, stay in the start's valley."""
    with np.errstate(all="ignore"):
        if task.criterion.name == "huber" and np.isinf(task.criterion.delta):
            return _with_own_threshold(task, start, seed, searches)
        if task.free and not task.curved:
            return _linear(task)
        # Simulated data may come from the same seed, and a sample of rows must not depend on them.
        rng = np.random.default_rng(seed).spawn(8)[-1]
        starts, left_start = (
            _valleys(task, start, rng) if searches and task.free else ([start], False)
        )
        floors = [finish(without_counts(task), point) for point in starts]
        least = min(each.objective for each in floors)
        floor = sparsest(task, next(each for each in floors if each.objective <= least * (1 + TOL)))
        return SolvedCurve.at(task, floor, left_start)


def _linear(task: Task) -> SolvedCurve:
    """Linear in its parameters, the curve is its own tangent, and the engine proves the answer."""
    origin = np.where(task.lower < task.upper, np.clip(0, task.lower, task.upper), task.lower)
    values, slopes = task.model.slopes(origin[None], task.free)
    if not (np.isfinite(values).all() and np.isfinite(slopes).all()):
        raise UndefinedCurve
    point, solution = solve_tangent(task, origin)
    none = np.zeros(len(point), bool)
    return SolvedCurve(task, replace(solution, x=point, intercept=0.0), none, none)


class UndefinedCurve(InputError):
    """No parameters were found at which the curve has a value in every row."""


def _valleys(task: Task, start: Floats, rng: np.random.Generator) -> tuple[list[Floats], bool]:
    """The points to finish from, and whether the search found better than the start's valley."""
    smooth = thinned(smoothed(task), _MOST_SEARCHED, rng)
    is_whole = bool(np.isfinite(start).all())
    own, own_loss = np.empty((0, len(start))), np.inf
    if is_whole:
        projected, losses = screen(smooth, start[None])
        own, losses = descend(
            smooth, projected if np.isfinite(losses[0]) else start[None], 500, 1e-10
        )
        own, own_loss = own[np.isfinite(losses)], losses[0]
    trusts_start = len(own) and task.model.keeps_near_start
    pool = own if trusts_start else np.concatenate([own, search(smooth, start, rng)])
    if not len(pool):
        raise UndefinedCurve
    losses = np.concatenate([_at_worst(smooth, part) for part in batches(smooth, pool)])
    order = np.argsort(losses, kind="stable")
    pool, losses = pool[order], losses[order]
    best = pool[0] if trusts_start else plainest(smooth, pool, start, rng)
    # A gain under a thousandth may be the same valley, and is not worth a note.
    left_start = is_whole and own_loss > losses[0] * (1 + 1e-3) + smooth.rounding(best)
    starts = [best]
    if not task.is_plain:
        others = distinct(losses, 4)[1:]
        starts += list(pool[others[losses[others] < (1 + 5 / np.sqrt(len(task.y))) * losses[0]]])
    if task.penalty is not None:
        starts += _small_penalties(without_counts(task), start, best, rng)
    return starts, bool(left_start) and task.penalty is None


def _at_worst(task: Task, points: Floats) -> Floats:
    """The loss with rounding against it. Huge terms that cancel can fit the noise by luck."""
    sizes = np.abs(task.residuals(points)) + task.factors * task.model.blur(points)
    return np.asarray(task.criterion.value(sizes))


def _small_penalties(
    task: Task, start: Floats, best: Floats, rng: np.random.Generator
) -> list[Floats]:
    """A strong penalty may favour a valley that the loss alone does not."""
    if task.penalty is None:
        return []
    shrunk = np.clip(best * np.array([[0], [0.01], [0.1], [0.5]]), task.lower, task.upper)
    trials = np.concatenate([shrunk, draw(task, start, task.y - np.median(task.y), 200, rng)])
    trials = np.concatenate([trials, screen(smoothed(task), trials)[0]])
    # Their squares must not overflow.
    trials = trials[(np.abs(trials) < 1e100).all(axis=1)]
    values = np.concatenate([task.objective(point[None]) for point in trials])
    return [trials[k] for k in np.argsort(values)[:3] if np.isfinite(values[k])]


def _with_own_threshold(task: Task, start: Floats, seed: int | None, searches: bool) -> SolvedCurve:
    """Huber's threshold is 1.345·median|residual|/0.6745, at the answer.

    Absolute loss starts it.
    """
    outcome = solve(replace(task, criterion=Criterion("absolute")), start, seed, searches=searches)
    left_start, delta = outcome.left_start, 0.0
    for _ in range(200):
        point, before = outcome.solution.x, delta
        sizes = np.sort(np.abs(task.residuals(point[None])[0][task.factors > 0]))
        # Absolute loss fits one row exactly for each parameter.
        delta = (
            HUBER_K
            * float(np.median(sizes if before else sizes[min(len(task.free), len(sizes) - 1) :]))
            / _NORMAL_MEDIAN
        )
        # Residuals this small are the response's rounding.
        if delta <= 1e-13 * np.median(np.abs(task.factors * task.y)):
            raise InputError(
                say(
                    "Half of the rows or more are fitted exactly, so Huber's loss has no scale to "
                    'judge the others by. Give delta=, or use loss="absolute".',
                    "至少一半的行被精确拟合，Huber 损失无法得到衡量其余各行的尺度。请指定 delta=，"
                    '或用 loss="absolute"。',
                )
            )
        # More digits than are printed, and no more than the solves can give.
        if abs(delta - before) <= 1e-7 * delta:
            break
        outcome = solve(
            replace(task, criterion=Criterion("huber", delta)), point, seed, searches=False
        )
    return replace(outcome, left_start=left_start)
