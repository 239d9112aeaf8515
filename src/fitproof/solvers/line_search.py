"""Shorten a step until it lowers the objective."""

from fitproof.arrays import EPS, Floats
from fitproof.terms.separable import Separable
from fitproof.terms.smooth import Point


def objective(point: Point, penalty: Separable) -> float:
    return point.value + penalty.value(point.theta)


def search(point: Point, target: Floats, penalty: Separable) -> Point | None:
    """The target, or the point nearest to it by halving that is no worse than `point`."""
    loss, step = point.loss, target - point.theta
    start = objective(point, penalty)
    trial = loss.evaluate(target)
    if objective(trial, penalty) <= start * (1 + 16 * EPS):
        return trial
    # Near the optimum, rounding hides the objective's fall but not its slope's.
    slopes = [
        (p.gradient + penalty.nearest_slope(p.theta, -p.gradient)) @ step for p in (point, trial)
    ]
    if objective(trial, penalty) <= start * (1 + 1e-9) and slopes[1] < -0.5 * slopes[0]:
        return trial
    move, length = trial.eta - point.eta, 1.0
    for _ in range(100):
        length /= 2
        theta = penalty.project(point.theta + length * step)
        value = loss.function.evaluate(point.eta + length * move)[0] + penalty.value(theta)
        if value < start:
            return loss.evaluate(theta)
        if length * abs(slopes[0]) < EPS * start:
            break
    return None
