"""Newton's method with no line search, for a few well-conditioned columns."""

import math

import numpy as np
from scipy.linalg import lapack

from fitproof.arrays import Floats, largest
from fitproof.functions.smooth import RowSum
from fitproof.operators.design import Design
from fitproof.operators.small import SmallDesign

_STEPS = 12


def whole_steps(
    function: RowSum, design: Design | SmallDesign, theta: Floats, eta: Floats, tol: float
) -> tuple[Floats, Floats] | None:
    """The θ at the end, and the rows' last curvatures; None unless all goes well.

    The steps never ask for the loss's value, which costs more than its slope and curvature.
    """
    before, stride, last, unit = (theta, eta), 0.0, math.inf, function.unit
    for _ in range(_STEPS):
        slopes, bends = function.steering(eta)
        gradient = design.adjoint(slopes)
        _, step, failed = lapack.dposv(design.unchecked_gram(bends), gradient)
        if failed or not (decrement := step.dot(gradient)) < last:
            if not stride > 1:
                break
            # A long step ran up an exponential. Where |f‴| ≤ f″, this share of it is safe.
            share, stride, last = math.log1p(stride) / stride, 0.0, math.inf
            theta, eta = (a + share * (b - a) for a, b in zip(before, (theta, eta), strict=True))
            continue
        move = design.apply(step)
        before, theta, eta, last = (theta, eta), theta - step, eta - move, decrement
        # What a step leaves is about half its square.
        if (stride := largest(np.abs(move, move)) / unit) * stride <= tol:
            return theta, bends
    return None
