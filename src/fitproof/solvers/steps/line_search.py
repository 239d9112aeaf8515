"""Shorten a step until it lowers the objective."""

from fitproof.arrays import EPS
from fitproof.program.point import Point
from fitproof.program.separable import Separable


def objective(point: Point, penalty: Separable) -> float:
    return point.value + penalty.value(point.theta)


def is_lower(value: float, than: float) -> bool:
    """Whether an objective has fallen by more than rounding."""
    return value + 1e-13 * abs(value) < than


def search(point: Point, trial: Point, penalty: Separable) -> Point | None:
    """The trial, or the point nearest to it by halving that is no worse than `point`."""
    loss, step = point.loss, trial.theta - point.theta
    start = objective(point, penalty)
    if objective(trial, penalty) <= start + 16 * EPS * abs(start):
        return trial
    # Near the optimum, rounding hides the objective's fall but not its slope's.
    slopes = [
        (p.gradient + penalty.nearest_slope(p.theta, -p.gradient)) @ step for p in (point, trial)
    ]
    if objective(trial, penalty) <= start + 1e-9 * abs(start) and slopes[1] < -0.5 * slopes[0]:
        return trial
    move, length = trial.eta - point.eta, 1.0
    for _ in range(100):
        length /= 2
        theta = penalty.project(point.theta + length * step)
        value = loss.function.evaluate(point.eta + length * move)[0] + penalty.value(theta)
        if value < start:
            return loss.evaluate(theta)
        if length * abs(slopes[0]) < EPS * abs(start):
            break
    return None
