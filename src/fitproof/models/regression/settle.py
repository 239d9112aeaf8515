"""The one loop for a family that estimates something beside its coefficients."""

import warnings
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from fitproof.arrays import Floats
from fitproof.errors import StoppedWarning
from fitproof.solve.solution import Solution
from fitproof.solvers.anderson import Anderson
from fitproof.terms.separable import Separable

_ROUNDS = 1000
_SETTLED, _CLOSE_ENOUGH = 1e-11, 1e-7


def settle(
    update: Callable[[Floats], tuple[Floats, Solution]], state: Floats, accelerate: bool = True
) -> tuple[Floats, Solution]:
    """Find the state that `update` leaves unchanged, and the solution that goes with it.

    `update` solves a convex problem for a state, such as a scale, and estimates the state anew.
    The state has no units. Acceleration can jump between basins, so a non-convex search turns it
    off.
    """
    free, unit = Separable.none(len(state)), np.ones(len(state))
    mixer, least, idle = Anderson(free, unit, memory=min(len(state) + 1, 8)), np.inf, 0
    for _ in range(_ROUNDS):
        target, solution = update(state)
        change = float(np.abs(target - state).max(initial=0))
        least, idle = min(least, change), 0 if change < least else idle + 1
        if change <= _SETTLED or (
            idle >= 5 and change <= _CLOSE_ENOUGH
        ):  # Rounding is all that's left.
            return state, solution
        mixed = mixer.mix(state, target)
        trusted = accelerate and not idle and np.abs(mixed - target).max() <= min(0.5, 20 * change)
        state = mixed if trusted else target
    message = f"The fit was still changing by {change:.1e} after {_ROUNDS} rounds."
    warnings.warn(message, StoppedWarning, stacklevel=2)
    return state, replace(solution, status="stopped")


def as_local(solution: Solution, objective: float, stationarity: float) -> Solution:
    """The verdict on a non-convex fit, whose last convex step proves no lower bound."""
    certificate = replace(
        solution.certificate,
        objective=objective,
        lower_bound=-np.inf,
        gap=np.inf,
        stationarity=stationarity,
    )
    is_local = solution.status == "optimal" and stationarity <= 1e-6
    return replace(solution, certificate=certificate, status="local" if is_local else "stopped")
