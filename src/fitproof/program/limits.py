"""Turn `weight * f(z) <= limit` into a piece."""

import math
from dataclasses import replace

import numpy as np

from fitproof.errors import InfeasibleError
from fitproof.functions.kinked import Kinked, Piecewise
from fitproof.functions.nonconvex import Count, Curved
from fitproof.functions.smooth import RowSum
from fitproof.functions.spectral import MatrixRank
from fitproof.program.dust import are_dust
from fitproof.program.program import Piece


def limited(piece: Piece, weight: float, limit: float) -> Piece:
    """A linear limit, or one at f's least value, becomes linear constraints."""
    function, size = piece.function, piece.design.shape[0]
    if isinstance(function, Piecewise) and function.is_linear:
        slope = np.array([0.0, np.inf] if weight > 0 else [-np.inf, 0.0])
        return replace(
            piece, function=Piecewise(slope[:1], slope[1:]), offset=np.full(1, -limit / weight)
        )
    if isinstance(function, Curved):
        return replace(piece, limit=limit / weight)
    if isinstance(function, Count | MatrixRank) and limit >= 0:
        # 0.3 / 0.1 is just under 3, and must not round down to 2.
        return replace(piece, limit=math.floor(min(limit / weight * (1 + 1e-14), size)))
    least = function.constant if piece.is_smooth else 0.0
    spare = limit / weight - least
    if spare < 0 and are_dust(spare, max(abs(least), 1.0)):
        spare = 0.0
    if spare > 0:
        return replace(piece, limit=spare)
    zero_set = _zero_set(function, size) if spare == 0 else None
    if zero_set is None:
        raise InfeasibleError(
            f"No point meets {piece.label}: that term is never below {weight * least:g}."
        )
    return replace(piece, function=zero_set)


def _zero_set(function: object, size: int) -> Piecewise | None:
    """Where a function is zero, unless it only tends to zero."""
    if isinstance(function, Kinked):
        return function.zero_set(size)
    if not isinstance(function, RowSum) or function.can_escape:
        return None
    limits = function.loss.dual_limits(function.y)
    return Piecewise(*(limits or (-np.ones(size), np.ones(size)))).zero_set(size)
