"""Values so large that the objective, taken whole, says nothing of the other rows."""

from dataclasses import dataclass

import numpy as np

from fitproof.arrays import EPS, Floats, typical
from fitproof.functions.kinked import Kinked, Piecewise
from fitproof.program.point import WILD, Point
from fitproof.program.program import Piece, Program
from fitproof.program.smooth_part import is_linear, linear_costs

# An exact fit has no typical residual, so a row counts as at least this share of its cost unfitted.
_LEAST_SHARE = 1e-6
# Among fewer terms, the typical one may itself be wild.
_MANY_TERMS = 8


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
        if program.is_step or not (program.loss.has_wild_rows or program.pieces):
            return None
        pieces, theta = program.with_loss, point.theta
        fits = [k for k, p in enumerate(pieces) if not p.is_constraint and p.has_wild_rows]
        ceiling = min((piece.ceiling for piece in pieces), default=np.inf)
        if not fits and ceiling == np.inf:
            return None
        duals = [None] * program.has_loss + [dual.u for dual in point.duals or ()]
        duals += [None] * (len(pieces) - len(duals))
        arguments = [point.eta] * program.has_loss + [p.argument(theta) for p in program.pieces]
        values = _terms(program, theta, arguments)
        if fits:
            usual, least = _usual_row(pieces[fits[0]], values[fits[0]])
        else:
            usual = least = _usual_term(program, values, ceiling / WILD**2)
        blurs = [_rounding(*each, theta) for each in zip(pieces, arguments, duals, strict=True)]
        sizes = [value + blur / tol for value, blur in zip(values, [*blurs, 0.0], strict=True)]
        blurred, cap = sum(float(each.sum()) for each in sizes), WILD * usual
        size = max(sum(float(np.minimum(each, cap).sum()) for each in sizes), least)
        if not 0 < WILD * size < blurred < np.inf:
            return None
        shares = [cap / np.maximum(each, cap) for each in sizes]
        value = sum(float(share @ each) for share, each in zip(shares, values, strict=True))
        whole = sum(float(each.sum()) for each in values)
        return cls(shares[:-1], shares[-1], value, size, max(whole, size))


def _terms(program: Program, theta: Floats, arguments: list[Floats]) -> list[Floats]:
    """The rows' values for each piece, the loss first, and then each coefficient's own."""
    h, sizes = program.penalty, np.abs(theta)
    own = (h.l1 + h.l2 / 2 * sizes + np.abs(linear_costs(program))) * sizes
    return [*map(_row_values, program.with_loss, arguments), own]


def _row_values(piece: Piece, z: Floats) -> Floats:
    """A linear cost is counted with the coefficients."""
    if piece.limit is not None or is_linear(piece):
        return np.zeros(len(z))
    if piece.is_smooth or isinstance(piece.function, Kinked):
        return np.asarray(abs(piece.weight * piece.function.row_values(z)))
    return np.full(len(z), abs(piece.weight * piece.level(z)) / len(z))


def _usual_row(fit: Piece, values: Floats) -> tuple[float, float]:
    """A loss's typical row, and the least that the ordinary objective counts as.

    A penalty cannot set the scale, as its terms may be zeros and wild ones alone.
    """
    unfitted = np.zeros(len(values)) if fit.offset is None else fit.offset
    floor = _LEAST_SHARE * typical(_row_values(fit, unfitted))
    return max(typical(values), floor), floor * len(values)


def _usual_term(program: Program, values: list[Floats], unit: float) -> float:
    """What coefficients of an ordinary size cost: an answer may have no ordinary term at all."""
    probe = unit * np.random.default_rng(0).standard_normal(program.loss.size)
    probed = _terms(program, probe, [piece.argument(probe) for piece in program.with_loss])
    seen = (typical(each) for each in values if np.count_nonzero(each) >= _MANY_TERMS)
    return max([*map(typical, probed), *seen])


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
