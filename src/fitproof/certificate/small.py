"""The duality gap of `duality.py` where there is no penalty, and the design is small and plain.

Every column is pinned, so the dual is u = f'(η) + f''(η)·move for one Newton step's move, and only
the rows have gaps. The step is then taken, which adds digits and lowers the objective by less than
the gap. Whatever needs more care gives None.
"""

from typing import NamedTuple

import numpy as np

from fitproof.arrays import EPS, Floats
from fitproof.certificate.bound import UNSEEN, Bound
from fitproof.certificate.duality import charged
from fitproof.functions.smooth import RowSum
from fitproof.operators.small import SmallDesign
from fitproof.operators.triangular import CholeskyFactor


class Judged(NamedTuple):
    """The user's coefficients, intercept first, with their bound, their η and the Hessian there."""

    coefficients: Floats
    bound: Bound
    eta: Floats
    factor: CholeskyFactor


def judge_likelihood(
    function: RowSum, design: SmallDesign, offset: Floats | None, theta: Floats
) -> Judged | None:
    eta = design.apply(theta) if offset is None else design.apply(theta) + offset
    (value, slopes), curvature = function.evaluate(eta), function.curvature(eta)
    if (found := design.factor(curvature.weights)) is None:
        return None
    move = design.apply(step := -found[0].solve(design.adjoint(slopes)))
    if function.can_escape and not function.has_margin(eta, curvature, move, slopes):
        return None
    excess = function.dual_gap(eta, curvature, move, 1.0)
    return _judged(design.to_user(theta + step), value, excess, eta + move, *found)


def judge_squares(
    design: SmallDesign,
    offset: Floats,
    weights: Floats | None,
    theta: Floats,
    factor: CholeskyFactor,
    lengths: Floats,
) -> Judged | None:
    """For ½ Σ weight·(Zθ + offset)², by the design's own factor."""
    coefficients = design.to_user(theta)
    residuals, gradient = design.residuals(coefficients, offset, weights)
    step, slopes = factor.solve(gradient), residuals if weights is None else residuals * weights
    value, excess = float(residuals.dot(slopes)) / 2, float(step.dot(gradient)) / 2
    coefficients -= design.to_user(step)
    return _judged(coefficients, value, excess, residuals - design.apply(step), factor, lengths)


def _judged(
    coefficients: Floats,
    value: float,
    excess: float,
    eta: Floats,
    factor: CholeskyFactor,
    lengths: Floats,
) -> Judged | None:
    """None where the rounding of the user's numbers may show, as it does in an exact fit."""
    blur = EPS * float(np.abs(coefficients).dot(lengths)) / UNSEEN
    if not blur * blur < value:
        return None
    bound = Bound(value, charged(excess, factor.condition) + 4 * EPS * value, True)
    return Judged(coefficients, bound, eta, factor)
