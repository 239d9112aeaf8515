"""The bound that a solver's duals give as they stand, where they need no repair.

A simplex basis, or an exact solve on the active set, leaves reduced costs that are wrong only by
rounding. That is checked in a few products, where a repair would take a factorisation.
"""

from typing import NamedTuple

import numpy as np

from fitproof.arrays import EPS, Floats, norm, typical
from fitproof.certificate.bound import Bound
from fitproof.program.point import Dual, Point
from fitproof.program.program import Piece, Program
from fitproof.program.smooth_part import entropies, holds_no_data, is_linear, square_of
from fitproof.program.wild import Ordinary

# A reduced cost below this share of the terms that cancel in it is a zero.
_CANCELLED = 1e-13
# Rows of sizes this far apart are in different units.
_FAR = 1e6


class _Part(NamedTuple):
    """A piece's Aᵀu, the size of the terms in it, and each row's part of the gap.

    `u` is given for a constraint that holds no data, whose duals' rounding may be excused.
    """

    pull: Floats
    terms: Floats
    gaps: Floats
    u: Floats | None = None


def is_plain(program: Program) -> bool:
    """Whether every term is written out, and on the unknowns alone.

    Data may have columns so alike that even a rounding error in a reduced cost matters.
    """
    own = (piece.is_on_coefficients and piece.design.matrix.is_explicit for piece in program.pieces)
    return not program.has_loss and all(own)


def offered_bound(program: Program, point: Point, tol: float) -> Bound | None:
    """None unless the duals are feasible."""
    pieces = program.with_loss
    if not (point.duals and all(map(holds_no_data, pieces))):
        return None
    duals = [Dual()] * program.has_loss + list(point.duals)
    parts = [_part(*pair, point.theta) for pair in zip(pieces, duals, strict=True)]
    theta, h, (pulls, terms, gaps, held) = point.theta, program.penalty, zip(*parts, strict=True)
    v, scale = -np.sum(pulls, axis=0), sum(terms, h.l1 + h.l2 * np.abs(theta))
    nearest = h.nearest_slope(theta, v)
    is_zero, (least, most) = np.abs(v - nearest) <= _CANCELLED * scale, h.dual_limits()
    if not is_zero.all():
        pairs = ((piece, u) for piece, u in zip(pieces, held, strict=True) if u is not None)
        blur = sum(p.design.matrix.absolute_adjoint(_largest_dual(p, u)) for p, u in pairs)
        is_zero = np.abs(v - nearest) <= _CANCELLED * scale + EPS * blur
    if not (is_zero | ((least <= v) & (v <= most))).all():
        return None
    own = h.fenchel_gap(theta, np.where(is_zero, nearest, v)) * ~is_zero
    # What is taken as zero is still charged, so huge duals that cancel prove nothing.
    is_inside = np.abs(nearest - h.nearest_slope(theta, 0 * v)) <= EPS * scale
    doubt = is_zero * np.abs(v - nearest) + EPS * scale * ((theta != 0) | is_inside)
    own += doubt * (np.abs(theta) + typical(np.abs(theta)))
    excess = sum(float(np.maximum(each, 0).sum()) for each in (own, *gaps))
    charge = sum(float(np.maximum(-each, 0).sum()) for each in gaps)
    ordinary_gap, share = 0.0, 1.0
    if ordinary := Ordinary.at(program, point, tol):
        weighted = zip((ordinary.coefficients, *ordinary.rows), (own, *gaps), strict=True)
        ordinary_gap = sum(float(a @ np.abs(b)) for a, b in weighted) / ordinary.size
        share = ordinary.size / ordinary.whole
    return Bound(
        program.objective(point),
        excess,
        True,
        violation=program.violation(theta),
        charge=charge,
        ordinary_gap=ordinary_gap,
        ordinary_share=share,
    )


def entropic_bound(program: Program, point: Point) -> Bound:
    """Any duals will do beside an entropy, whose slope takes up whatever they leave.

    The loss, the ridge and L1 lie above their tangents. The gap is relative to Σ w at least,
    since an entropy is zero at no special place.
    """
    theta, h, own = point.theta, program.penalty, entropies(program)
    pairs = zip(program.pieces, point.duals or [Dual()] * len(program.pieces), strict=True)
    parts = [_part(piece, dual, theta) for piece, dual in pairs if piece not in own]
    v = -sum((part.pull for part in parts), point.gradient + h.l1 + h.l2 * theta)
    weight, skip = sum(piece.weight for piece in own), len(theta) - own[0].design.shape[0]
    ends = h.lower[skip:], h.upper[skip:]
    gaps = [weight * own[0].function.gaps(theta[skip:], v[skip:] / weight, *ends)]
    gaps += [part.gaps for part in parts]
    excess = sum(float(np.maximum(each, 0).sum()) for each in gaps)
    if skip:  # An intercept has nothing to take up its slope.
        size = sum(
            (part.terms for part in parts),
            program.loss.norms * program.loss.dual_norm(point.prediction.slope),
        )
        excess += np.inf if (np.abs(v) > 1e3 * _CANCELLED * size)[:skip].any() else 0.0
    return Bound(
        program.objective(point),
        np.inf if np.isnan(excess) else excess,
        True,
        natural_size=weight * float(theta[skip:].sum()),
        violation=program.violation(theta),
        charge=sum(float(np.maximum(-each, 0).sum()) for each in gaps),
    )


def _part(piece: Piece, dual: Dual, theta: Floats) -> _Part:
    matrix, rows = piece.design.matrix, piece.design.shape[0]
    weight = piece.weight if piece.limit is None else max(dual.multiplier, 0.0)
    if (Q := square_of(piece)) is not None:
        if isinstance(Q, np.ndarray) and not theta.all():
            Q, theta = Q[theta != 0].T, theta[theta != 0]
        return _Part(weight * (Q @ theta), weight * (abs(Q) @ np.abs(theta)), np.zeros(rows))
    if piece.limit is None and piece.is_on_coefficients and matrix.is_explicit and is_linear(piece):
        u = piece.weighted.low
        return _Part(matrix.adjoint(u), matrix.absolute_adjoint(np.abs(u)), np.zeros(rows))
    z, is_simple = piece.argument(theta), holds_no_data(piece)
    u = gaps = bends = np.zeros(rows)
    if piece.is_smooth:
        u = weight * piece.function.evaluate(z)[1]
        reach = piece.reach(theta) if is_simple else np.abs(z)
        bends = weight * piece.function.curvature(z).diagonal(rows) * reach
    elif weight:
        function = piece.function.scaled(weight)
        u = function.project_dual(u if dual.u is None else dual.u)
        gaps = function.row_gaps(z, u)
    if piece.limit is not None:
        gaps = gaps + weight * (piece.limit - piece.level(z)) / rows
    if not is_simple:
        return _Part(
            piece.design.adjoint(u), np.sqrt(piece.design.squared_norms(None)) * norm(u), gaps
        )
    terms = matrix.absolute_adjoint(np.abs(u) + bends)
    return _Part(matrix.adjoint(u), terms, gaps, u if piece.is_constraint else None)


def _largest_dual(piece: Piece, u: Floats) -> Floats:
    """In each row's own unit, where that is far from the others'."""
    units = np.ones(piece.design.shape[1]) if piece.far_units is None else piece.far_units
    rows = piece.design.matrix.absolute_apply(units)
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.asarray(np.fmin(np.abs(u).max(), _FAR * (np.abs(u) * rows).max() / rows))
