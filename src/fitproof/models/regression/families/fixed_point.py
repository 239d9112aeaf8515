"""The one loop for a family that estimates something beside its coefficients."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from fitproof.arrays import EPS, Floats, median, typical
from fitproof.certificate.certificate import by_stationarity
from fitproof.certificate.verdict import verdict
from fitproof.display.language import say
from fitproof.models.regression.families.family import Estimate
from fitproof.solvers.steps.anderson import Anderson

# Unaccelerated reweighting gains a digit in some tens of rounds, and eleven digits are wanted.
_ROUNDS = 1000
# A change of the state this small is below the digits that errors are printed with. Where the
# inner solves' own tolerance keeps it from falling so far, the second will do.
_SETTLED, _CLOSE_ENOUGH = 1e-11, 1e-7
# A slope in standard errors, and so a millionth of an error in the coefficients.
_STATIONARY = 1e-6
# So many rows show the size of a typical one.
_TYPICAL_ROWS = 1024


def fixed_point(
    update: Callable[[Floats, Estimate | None], tuple[Floats, Estimate]],
    state: Floats,
    blur: Callable[[Estimate], float],
    estimate: Estimate | None = None,
    accelerate: bool = True,
) -> tuple[Floats, Estimate]:
    """Find the state that `update` leaves unchanged, and the estimate that goes with it.

    Parameters
    ----------
    update
        Solves a convex problem for a state, such as a scale, starting from the last estimate.
        It gives the state anew, and its own estimate.
    state
        The start. It has no units.
    blur
        How much of the state the data's own rounding leaves in doubt, at an estimate.
    estimate
        One to start from.
    accelerate
        Acceleration can jump between basins, so a non-convex search turns it off.
    """
    mixer, least, idle = Anderson(memory=min(len(state) + 1, 8)), np.inf, 0
    for _ in range(_ROUNDS):
        target, estimate = update(state, estimate)
        change = float(np.abs(target - state).max(initial=0))
        least, idle = min(least, change), 0 if change < least else idle + 1
        if change <= _SETTLED or (idle >= 5 and change <= max(_CLOSE_ENOUGH, blur(estimate))):
            return state, estimate
        before, state = state, target
        if accelerate:
            mixed = mixer.mix(target - before, target)
            if not idle and np.abs(mixed - target).max() <= min(0.5, 20 * change):
                state = mixed
    assert estimate is not None
    cause = say(
        f"it was still changing by {change:.1e} after {_ROUNDS} rounds",
        f"迭代 {_ROUNDS} 轮后仍有 {change:.1e} 的变化",
    )
    status = verdict(
        estimate.solution.certificate, say("The fit", "拟合"), cause, is_finished=False
    )
    return state, replace(estimate, solution=replace(estimate.solution, status=status))


def predictor_rounding(estimate: Estimate) -> float:
    """The rounding in a typical row's linear predictor.

    Columns such as timestamps make it large.
    """
    sample, solution = estimate.sample, estimate.solution
    sample = sample.rows(slice(None, None, sample.n // _TYPICAL_ROWS + 1))
    terms = sample.matrix.absolute_apply(np.abs(solution.x)) + abs(solution.intercept)
    return 8 * EPS * median(terms + (0 if sample.offset is None else abs(sample.offset)))


def residual_rounding(estimate: Estimate) -> float:
    """The size below which a typical row's residual counts as zero."""
    return 8 * EPS * (typical(np.abs(estimate.sample.y)) or np.inf) + predictor_rounding(estimate)


def as_local(estimate: Estimate, objective: float, stationarity: float, blur: float) -> Estimate:
    """The verdict on a non-convex fit, whose last convex step proves no lower bound."""
    proof = by_stationarity(objective, stationarity, max(_STATIONARY, blur))
    is_finished = estimate.solution.status != "stopped"  # Otherwise that step has warned.
    status = verdict(proof, say("The fit", "拟合") if is_finished else "", is_finished=is_finished)
    return replace(estimate, solution=replace(estimate.solution, certificate=proof, status=status))
