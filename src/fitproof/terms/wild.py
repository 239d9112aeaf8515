"""Values so large that the objective, taken whole, says nothing of the other rows."""

from dataclasses import dataclass

import numpy as np

from fitproof.arrays import EPS, Floats, typical
from fitproof.terms.convex import Kinked, Piecewise
from fitproof.terms.landscape import is_linear
from fitproof.terms.program import Piece, Program
from fitproof.terms.smooth import WILD, Point, holds_wild

# An exact fit has no typical residual, so a row counts as at least this share of its cost unfitted.
_LEAST_SHARE = 1e-6


@dataclass(frozen=True, eq=False)
class Ordinary:
    """The objective with no term above `WILD` typical ones.

    A term is a row of the loss or of a piece, or one coefficient's penalty and cost. Its part of a
    gap is scaled down as its value is, so a wild term is held to its own size, and the others to
    theirs.

    Attributes
    ----------
    rows, coefficients
        By what each term is scaled. The rows are the loss's, if there is one, and then the pieces'.
    value, size
        The sum of the terms so scaled, without and with their rounding.
    whole
        The sum of the terms as they are.
    """

    rows: list[Floats]
    coefficients: Floats
    value: float
    size: float
    whole: float

    @classmethod
    def at(cls, program: Program, point: Point, tol: float) -> "Ordinary | None":
        """None unless a few wild terms make up nearly all of the objective."""
        if not may_hold_wild(program):
            return None
        pieces, theta, h = program.with_loss, point.theta, program.penalty
        duals = [None] * program.has_loss + [dual.u for dual in point.duals or ()]
        duals += [None] * (len(pieces) - len(duals))
        arguments = [point.eta] * program.has_loss + [p.argument(theta) for p in program.pieces]
        costs = np.abs(_linear_costs(program))
        own = (h.l1 + h.l2 / 2 * np.abs(theta) + costs) * np.abs(theta)
        values = [*map(_row_values, pieces, arguments), own]
        usual, least = _usual_term(pieces, values)
        ceiling = min((piece.ceiling for piece in pieces), default=np.inf)
        if costs.any() and not least and (holds_wild(costs) or ceiling < np.inf):
            # An answer may have no ordinary term at all, and be wrong for just that reason.
            least = typical(costs) * min(typical(np.abs(theta)), ceiling)
            usual = max(min(typical(own), least), *map(typical, values[:-1]))
        blurs = [
            _rounding(piece, z, u, theta) if least or ceiling < np.inf else 0.0
            for piece, z, u in zip(pieces, arguments, duals, strict=True)
        ]
        sizes = [value + blur / tol for value, blur in zip(values, [*blurs, 0.0], strict=True)]
        blurred, cap = sum(float(each.sum()) for each in sizes), WILD * usual
        size = max(sum(float(np.minimum(each, cap).sum()) for each in sizes), least)
        if not 0 < WILD * size < blurred < np.inf:
            return None
        shares = [cap / np.maximum(each, cap) for each in sizes]
        value = sum(float(share @ each) for share, each in zip(shares, values, strict=True))
        whole = sum(float(each.sum()) for each in values)
        return cls(shares[:-1], shares[-1], value, size, max(whole, size))


def may_hold_wild(program: Program) -> bool:
    """Whether the data could force a wild term. Most programs are cleared without a pass."""
    if program.is_step:
        return False
    h = program.penalty
    is_forced = h.has_bounds and bool((h.lower > 0).any() or (h.upper < 0).any())
    return (
        is_forced
        or program.loss.has_wild_rows
        or any(
            piece.has_wild_rows or is_linear(piece) or (piece.is_constraint and _has_side(piece))
            for piece in program.pieces
        )
    )


def _linear_costs(program: Program) -> Floats:
    """What a unit of each coefficient costs in the linear pieces."""
    costs = (p.design.adjoint(p.weighted.low) for p in program.pieces if is_linear(p))
    return sum(costs, np.zeros(program.loss.size))


def _has_side(piece: Piece) -> bool:
    return piece.offset is not None and bool(piece.offset.any())


def _row_values(piece: Piece, z: Floats) -> Floats:
    """A linear cost is counted with the coefficients."""
    if piece.limit is not None or is_linear(piece):
        return np.zeros(len(z))
    if piece.is_smooth or isinstance(piece.function, Kinked):
        return np.asarray(abs(piece.weight * piece.function.row_values(z)))
    return np.full(len(z), abs(piece.weight * piece.level(z)) / len(z))


def _usual_term(pieces: tuple[Piece, ...], values: list[Floats]) -> tuple[float, float]:
    """A typical term, and the least that the ordinary objective counts as.

    Where a loss has wild rows, its other rows set the scale: a penalty may hold wild terms alone.
    """
    for piece, own in zip(pieces, values, strict=False):
        if piece.has_wild_rows and not piece.is_constraint:
            unfitted = np.zeros(len(own)) if piece.offset is None else piece.offset
            floor = _LEAST_SHARE * typical(_row_values(piece, unfitted))
            return max(typical(own), floor), floor * len(own)
    return max(map(typical, values)), 0.0


def _rounding(piece: Piece, z: Floats, u: Floats | None, theta: Floats) -> Floats | float:
    """The part of each row's gap that no answer in double precision can avoid."""
    function = piece.function
    if piece.limit is not None or is_linear(piece):
        return 0.0
    if piece.is_smooth:
        blur = 8 * EPS * (np.abs(z) + (0 if piece.offset is None else np.abs(piece.offset)))
        return np.asarray(piece.weight * function.curvature(z).diagonal(len(z)) * blur**2)
    if not isinstance(function, Kinked):
        return 0.0
    slopes = abs(piece.weight) * function.steepness(len(z))
    if u is not None and isinstance(function, Piecewise):
        slopes = np.maximum(slopes, np.nan_to_num(np.abs(u), posinf=0))
    return np.asarray(function.evened(8 * EPS * slopes * piece.reach(theta)))
