"""Accelerated proximal gradient steps find the runs, and Newton's method finds their values."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fitproof.arrays import EPS, Floats
from fitproof.program.point import Point, SmoothLoss
from fitproof.solvers.steps.line_search import ROUNDING, backtrack, is_lower, towards
from fitproof.solvers.transformed.chain import Chain
from fitproof.solvers.transformed.runs import metric_of, newton_target
from fitproof.threads import checkpoint

# After this many rounds, or this many that gain nothing, the driver decides how to go on.
_ROUNDS, _PATIENCE = 60, 4
# Proximal steps in a round. Few let Newton's method finish an easy problem early. They grow,
# because on a hard one each round's end throws the momentum away.
_FIRST_BURST, _LONGEST_BURST = 12, 200
# A Newton step that fails at an eighth of its length is on the wrong runs, and proximal steps
# mend those more cheaply.
_NEWTON_TRIES = 4
# About one for each bit of a double.
_BISECTIONS = 50


def descend(point: Point, chain: Chain, tol: float) -> Iterator[Point]:
    """Yield better points until the optimality conditions hold well within `tol`."""
    loss, matrix = point.loss, point.loss.design.matrix
    # With about one entry a row the metric is the Hessian itself, and a step is nearly exact.
    is_diagonal = matrix.is_explicit and matrix.is_sparse and matrix.stored <= matrix.shape[0]
    burst = 2 if is_diagonal else _FIRST_BURST
    # The usual tolerance asks for coefficients right to rounding; an image's does not.
    goal = max(tol * min(1e4 * tol, 0.1), 16 * EPS)
    value, least, idle, bend = np.inf, np.inf, 0, 1.0
    for _ in range(_ROUNDS):
        metric = metric_of(point)
        point, bend = _accelerate(point, chain, metric, bend, burst)
        for _ in range(2 if loss.is_quadratic else 4):
            before, point = point, _newton(point, chain, bend * metric, burst)
            if point is before or _error(point, chain, metric) > 1e-3:
                break
        yield point
        error, before_value, value = _error(point, chain, metric), value, _objective(point, chain)
        idle = 0 if is_lower(value, before_value) or error < 0.8 * least else idle + 1
        if error <= goal or idle == _PATIENCE:
            return
        least, burst = min(least, error), min(burst + 1 + burst // 4, _LONGEST_BURST)


def _objective(point: Point, chain: Chain) -> float:
    return point.value + chain.value(point.theta)


def _error(point: Point, chain: Chain, metric: Floats) -> float:
    """The worst imbalance, as a share of the largest slope."""
    lengths = np.sqrt(metric)
    worst = (chain.imbalance(point.theta, point.gradient) / lengths).max()
    return float(worst and worst / (np.abs(point.gradient) / lengths).max(initial=worst))


def _accelerate(
    point: Point, chain: Chain, metric: Floats, bend: float, steps: int
) -> tuple[Point, float]:
    """FISTA in the metric times `bend`, which adapts. Momentum restarts when it points uphill."""
    loss, last, age = point.loss, point, 0
    for _ in range(steps):
        checkpoint()
        momentum = age / (age + 3)
        theta = point.theta + momentum * (point.theta - last.theta)
        eta = point.eta + momentum * (point.eta - last.eta)
        slope = loss.function.evaluate(eta)[1]
        gradient = loss.design.adjoint(slope)
        if not np.isfinite(gradient).all():
            loss.design.matrix.require_finite()
            break
        found = _proximal_step(loss, chain, metric, bend, theta, eta, slope, gradient)
        if found is None:
            break
        trial, step, bend, met = found
        if met is None:
            return trial, bend
        bend = max(0.9 * bend, met) if met > 1e-3 * bend else bend / 2
        age = age + 1 if (metric * step) @ (trial.theta - point.theta) > 0 else 0
        last, point = point, trial
    return point, bend


class _ProximalStep(NamedTuple):
    """A step under `bend`, and the curvature that it `met`: None if it is lost in rounding."""

    point: Point
    step: Floats
    bend: float
    met: float | None

    def excess(self) -> float:
        return (self.met or 0.0) / self.bend


def _proximal_step(
    loss: SmoothLoss, chain: Chain, metric: Floats, bend: float, *start: Floats
) -> _ProximalStep | None:
    """Raise `bend` until it is above the curvature that the step meets."""
    theta, eta, slope, gradient = start
    least = (16 * EPS) ** 2 * ((metric * theta) @ theta)

    def trial_at(length: float) -> _ProximalStep:
        stiff = bend / length * metric
        trial = loss.at(chain.prox(stiff, stiff * theta - gradient))
        step, met = trial.theta - theta, None
        if not (square := float((metric * step) @ step)) <= least:
            met = float((trial.prediction.slope - slope) @ (trial.eta - eta)) / square
        return _ProximalStep(trial, step, bend / length, met)

    found = backtrack(
        trial_at, _ProximalStep.excess, 1.0, allowance=1e-9, shorten=_to_suit, tries=100
    )
    return None if found is None else found.trial


def _to_suit(length: float, excess: float) -> float:
    """The length for the curvature that was met; within limits, as far from θ that can be wild."""
    return length / (min(max(1.5, excess), 10) if math.isfinite(excess) else 10)


def _newton(point: Point, chain: Chain, metric: Floats, products: int, retries: int = 10) -> Point:
    """The Newton target or a point towards it, unless all are worse."""
    loss, value = point.loss, _objective(point, chain)
    step = (target := newton_target(point, chain, products)) - point.theta
    between = towards(point.theta, target)

    def trial_at(length: float) -> Point:
        trial = loss.at(chain.h.project(between(length)))
        if np.isfinite(trial.value) and chain.is_crossed(point.theta, trial.theta):
            # A proximal step brings back the levels that have crossed their kinks.
            return loss.at(chain.prox(metric, metric * trial.theta - trial.gradient))
        return trial

    found = backtrack(
        trial_at,
        lambda trial: _objective(trial, chain) if np.isfinite(trial.value) else math.nan,
        value,
        allowance=ROUNDING * abs(value),
        tries=_NEWTON_TRIES if step.any() else 0,
    )
    if found is not None:
        return found.trial
    if loss.is_quadratic or not (retries and step.any()):
        return point
    trial = loss.at(chain.h.project(point.theta + _best_share(point, chain, step) * step))
    if not _objective(trial, chain) < value:
        return point
    # At once, since proximal steps would push the row that was met out of sight again.
    return _newton(trial, chain, metric, products, retries - 1)


def _best_share(point: Point, chain: Chain, step: Floats) -> float:
    """Where the objective stops falling along a step, by bisection.

    A squared hinge's model is blind to the rows beyond the margin, and may overshoot by far. The
    lowest point lies just inside the margin of the row in the way, so the next model sees that row.
    """
    loss, short, long = point.loss, 0.0, 1.0
    move = loss.design.apply(step)
    for _ in range(_BISECTIONS):
        share = (short + long) / 2
        slope = loss.function.evaluate(point.eta + share * move)[1] @ move
        slope += chain.slope(point.theta + share * step) @ step
        short, long = (share, long) if slope < 0 else (short, share)
    return long
