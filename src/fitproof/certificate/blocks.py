"""The duality gap of f(Zθ + offset) + ½‖θ‖² on some columns + tilt·θ, given a suggested repair.

A solver of a design with blocks of levels suggests the change of η that its next Newton step would
make. The dual u = f'(η) + curvature·move is then tested against the design itself.
"""

import math
from collections.abc import Callable

import numpy as np

from fitproof.arrays import EPS, Floats, Mask, norm
from fitproof.certificate.bound import Bound
from fitproof.functions.smooth import RowSum
from fitproof.operators.curvature import Diagonal

# A free column's product with u counts as zero within so many roundings of its terms.
_ROUNDINGS = 1e4


def block_bound(
    function: RowSum,
    eta: Floats,
    size: float,
    theta: Floats,
    is_ridged: Mask,
    adjoint: Callable[[Floats], Floats],
    norms: Floats,
    repair: tuple[Diagonal, Floats],
    tilt: Floats | float = 0.0,
) -> Bound:
    """The objective is stated without the tilt's own term.

    Parameters
    ----------
    size
        The length of the terms in η under the curvature, which sets its rounding.
    adjoint, norms
        u ↦ Zᵀu, and the columns' lengths under the curvature.
    """
    value, slopes = function.evaluate(eta)
    curvature, move = repair
    u = curvature.times(move) + slopes
    pulls, bends = adjoint(u) + tilt, curvature.weights
    objective = value + float(theta[is_ridged] @ theta[is_ridged]) / 2
    blur, scaled = 8 * EPS * size, u if bends is None else u / np.maximum(bends, 1e-300)
    length = math.sqrt(float(u @ scaled)) + blur / (_ROUNDINGS * EPS)
    del u, scaled  # Each is as long as the data.
    if not (np.abs(pulls) <= _ROUNDINGS * EPS * length * norms)[~is_ridged].all():
        return Bound(objective, math.inf, False)
    excess = (
        function.dual_gap(eta, curvature, move, 1.0) + norm((pulls + theta)[is_ridged]) ** 2 / 2
    )
    is_attained = not function.can_escape or function.has_margin(eta, curvature, move, slopes)
    rounding, natural = blur**2, function.natural_size
    return Bound(objective, excess + 4 * EPS * abs(objective), is_attained, rounding, natural)


def length_under(weights: Floats | None, *vectors: Floats) -> float:
    """The sum of their weighted lengths."""
    return sum(math.sqrt(float(Diagonal(weights).times(each) @ each)) for each in vectors)
