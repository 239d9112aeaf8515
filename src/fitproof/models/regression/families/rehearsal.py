"""Newton's steps that learn a scale or shape as they go.

They prove nothing. Their end is the start of one solve, which does.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fitproof.arrays import Floats, every, largest
from fitproof.models.regression.families.sample import Sample
from fitproof.program.layout import Layout
from fitproof.solve.solution import Start

# Newton's method needs ten or so, unless there is no optimum, which the solve will then show.
_ROUNDS = 60
# In the loss's units. A shorter step leaves the curvature as it was to three digits.
_SHORT = 1e-3
# Below the change at which `fixed_point` is content.
SETTLED = 1e-12


class Local(NamedTuple):
    """A loss at the scale or shape that suits the present predictions.

    Attributes
    ----------
    slopes
        Each row's, for any predictions.
    curvature
        Each row's at the present predictions, given the size of the last step.
    unit
        The change in a prediction over which the curvature changes.
    """

    slopes: Callable[[Floats], Floats]
    curvature: Callable[[float], Floats]
    unit: Floats | float = 1.0


def rehearse(
    sample: Sample, theta: Floats, local: Callable[[Floats], Local], accuracy: float = SETTLED
) -> Floats | None:
    """Coefficients of `sample.design` that a step moves by under `accuracy`; None if it fails."""
    design, size, factor = sample.design, math.inf, None
    eta = predictions(sample, theta)
    for _ in range(_ROUNDS):
        here, last = local(eta), size
        slopes = here.slopes(eta)
        if factor is None or size > _SHORT:
            if not every(np.isfinite(curvature := here.curvature(size))):
                return None
            factor = sample.gram(curvature).factor(loose=True)
        step = factor.solve(-design.adjoint(slopes))
        move = design.apply(step)
        size, fall = largest(np.abs(move / here.unit)), -float(slopes.dot(move))
        if not math.isfinite(size):
            return None
        # A convex loss has gone too far where it rises half as fast as it fell.
        while size > _SHORT and not here.slopes(eta + move).dot(move) <= fall / 2:
            step, move, size, fall = step / 2, move / 2, size / 2, fall / 2
        theta, eta = theta + step, eta + move
        if size <= accuracy or last <= size <= _SHORT**3:
            return theta
        if size > last / 2:  # The old curvature no longer serves.
            factor = None
    return theta if size <= _SHORT else None


def least_squares(sample: Sample, target: Floats, weights: Floats | None) -> Floats:
    """A first θ, whose predictions are near the target."""
    rest = target if sample.offset is None else target - sample.offset
    pulls = sample.design.adjoint(rest if weights is None else rest * weights)
    return sample.gram(weights).factor().solve(pulls)


def predictions(sample: Sample, theta: Floats) -> Floats:
    eta = sample.design.apply(theta)
    return eta if sample.offset is None else eta + sample.offset


def start_at(sample: Sample, theta: Floats) -> Start:
    return Start(*Layout.of(sample.design).to_user(theta))
