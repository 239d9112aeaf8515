"""The one rule for shortening a step. A solver brings the direction, and what a trial is worth."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np

from fitproof.arrays import EPS, Floats
from fitproof.program.point import Iterate, Point
from fitproof.program.separable import Separable

T = TypeVar("T")
Tried = TypeVar("Tried", bound=Iterate)

# The customary share of the promised fall. It rules out steps that gain next to nothing, and passes
# every good Newton step, which gains half.
ARMIJO = 1e-4
# The share of an objective that rounding can change: hundreds of last places, as in a long sum.
ROUNDING = 1e-13


@dataclass(eq=False, slots=True)
class Accepted(Generic[T]):
    trial: T
    value: float
    length: float


def backtrack(
    trial_at: Callable[[float], T],
    value_of: Callable[[T], float],
    start: float,
    *,
    slope: float | Callable[[T], float] | None = None,
    share: float = ARMIJO,
    allowance: float | None = None,
    first: float = 1.0,
    shorten: float | Callable[[float, float], float] = 0.5,
    tries: int = 60,
    line: tuple[Floats, Floats] | None = None,
) -> Accepted[T] | None:
    """The first of ever shorter trials whose value is below start + share·length·slope.

    None if the tries run out, or if rounding would hide what a shorter step does. NaN never passes.

    Parameters
    ----------
    trial_at, value_of, start
        The trial at a length, a trial's value, and the value at length zero.
    slope
        The value's derivative at length zero, for Armijo's condition. Where a projection bends the
        path, a function that gives the change which the gradient promises for a trial.
    allowance
        The error in a value. A trial that misses by no more passes. Without it, a tie fails.
    first, shorten
        The first length, and the factor for each next one; or a function that gives the next one
        from the length and the value that failed.
    tries
        By default, enough halvings to take a step below the rounding of a point of its own size.
    line
        The point, and the step of length one, if the search is to end once the point cannot move.
    """
    length = first
    for _ in range(tries):
        trial = trial_at(length)
        value, bar = value_of(trial), start
        if slope is not None and share:
            bar += share * min(slope(trial) if callable(slope) else length * slope, 0.0)
        if value < bar if allowance is None else value <= bar + allowance:
            return Accepted(trial, value, length)
        is_fall_needed = allowance is None
        if is_fall_needed and isinstance(slope, float) and length * abs(slope) < EPS * abs(start):
            break
        if line is not None and (length * np.abs(line[1]) <= EPS * np.abs(line[0])).all():
            break
        length = shorten(length, value) if callable(shorten) else length * shorten
    return None


def towards(origin: Floats, target: Floats) -> Callable[[float], Floats]:
    """The points of a segment, by length. One gives the target itself, with its exact zeros."""
    return lambda length: target if length == 1 else origin + length * (target - origin)


def rise(before: float, after: float, by_slopes: float) -> float:
    """The change in an objective; from its slopes, where rounding has hidden that of its values."""
    change = after - before
    if math.isnan(change):
        return math.inf
    # A difference this small keeps five digits at best, and fewer if the objective's terms cancel.
    is_hidden = max(abs(change), abs(by_slopes)) <= 1e-11 * abs(before)
    return by_slopes if is_hidden else change


def objective(point: Iterate, penalty: Separable) -> float:
    return point.value + penalty.value(point.theta)


def is_lower(value: float, than: float) -> bool:
    """Whether an objective has fallen by more than rounding."""
    return value + ROUNDING * abs(value) < than


def search(point: Iterate, trial: Tried, penalty: Separable) -> Tried | Point | None:
    """The trial, or the point nearest to it by halving that is no worse than `point`."""
    start = objective(point, penalty)
    if objective(trial, penalty) <= start + 16 * EPS * abs(start):
        return trial
    loss, step = point.loss, trial.theta - point.theta
    # Near the optimum, rounding hides the objective's fall but not its slope's.
    slopes = [
        (p.gradient + penalty.nearest_slope(p.theta, -p.gradient)) @ step for p in (point, trial)
    ]
    if objective(trial, penalty) <= start + 1e-9 * abs(start) and slopes[1] < -0.5 * slopes[0]:
        return trial
    move = trial.eta - point.eta

    def moved(length: float) -> tuple[Floats, Floats]:
        """θ and its predictions, with no pass over the data."""
        return penalty.project(point.theta + length * step), point.eta + length * move

    def value_of(at: tuple[Floats, Floats]) -> float:
        return loss.function.evaluate(at[1])[0] + penalty.value(at[0])

    # Any fall will do. Where the loss is nearly flat, Newton's step can be 1e30 times too long.
    slope = float(slopes[0])
    found = backtrack(moved, value_of, start, slope=slope, share=0.0, first=0.5, tries=100)
    # Past the line's least value, rows are driven to where they are wrong and have no curvature.
    while found and start - found.value < -0.25 * found.length * slope:
        shorter = backtrack(moved, value_of, found.value, first=found.length / 2, tries=1)
        if shorter is None:
            break
        found = shorter
    return None if found is None else loss.evaluate(found.trial[0])
