"""The one loop for a family that estimates something beside its coefficients."""

import warnings
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from fitproof.arrays import EPS, Floats
from fitproof.errors import StoppedWarning
from fitproof.models.regression.sample import Sample
from fitproof.solve.solution import Solution, Status
from fitproof.solvers.anderson import Anderson
from fitproof.terms.separable import Separable

_ROUNDS = 1000
_SETTLED, _CLOSE_ENOUGH, _STATIONARY = 1e-11, 1e-7, 1e-6


def settle(
    update: Callable[[Floats], tuple[Floats, Solution]],
    state: Floats,
    blur: Callable[[Solution], float],
    accelerate: bool = True,
) -> tuple[Floats, Solution]:
    """Find the state that `update` leaves unchanged, and the solution that goes with it.

    Parameters
    ----------
    update
        Solves a convex problem for a state, such as a scale, and estimates the state anew.
    state
        The start. It has no units.
    blur
        How much of the state the data's own rounding leaves in doubt, at a solution.
    accelerate
        Acceleration can jump between basins, so a non-convex search turns it off.
    """
    free, unit = Separable.none(len(state)), np.ones(len(state))
    mixer, least, idle = Anderson(free, unit, memory=min(len(state) + 1, 8)), np.inf, 0
    for _ in range(_ROUNDS):
        target, solution = update(state)
        change = float(np.abs(target - state).max(initial=0))
        least, idle = min(least, change), 0 if change < least else idle + 1
        if change <= _SETTLED or (idle >= 5 and change <= max(_CLOSE_ENOUGH, blur(solution))):
            return state, solution
        before, state = state, target
        if accelerate:
            mixed = mixer.mix(before, target)
            if not idle and np.abs(mixed - target).max() <= min(0.5, 20 * change):
                state = mixed
    message = f"The fit was still changing by {change:.1e} after {_ROUNDS} rounds."
    warnings.warn(message, StoppedWarning, stacklevel=2)
    return state, replace(solution, status="stopped")


def predictor_rounding(sample: Sample, solution: Solution) -> float:
    """The rounding in a typical row's linear predictor.

    Columns such as timestamps make it large.
    """
    terms = np.abs(sample.X) @ np.abs(solution.x) + abs(solution.intercept)
    return 8 * EPS * float(np.median(terms + (0 if sample.offset is None else abs(sample.offset))))


def residual_rounding(sample: Sample, solution: Solution) -> float:
    """The size below which a typical row's residual counts as zero."""
    sizes = np.abs(sample.y[sample.y != 0])
    of_response = 8 * EPS * float(np.median(sizes)) if len(sizes) else np.inf
    return of_response + predictor_rounding(sample, solution)


def as_local(solution: Solution, objective: float, stationarity: float, blur: float) -> Solution:
    """The verdict on a non-convex fit, whose last convex step proves no lower bound."""
    certificate = replace(
        solution.certificate,
        objective=objective,
        lower_bound=-np.inf,
        gap=np.inf,
        stationarity=stationarity,
    )
    if solution.status == "optimal" and stationarity > max(_STATIONARY, blur):
        message = f"The fit ended with a slope of {stationarity:.1e}, short of a stationary point."
        warnings.warn(message, StoppedWarning, stacklevel=2)
        solution = replace(solution, status="stopped")
    status: Status = "local" if solution.status == "optimal" else "stopped"
    return replace(solution, certificate=certificate, status=status)
