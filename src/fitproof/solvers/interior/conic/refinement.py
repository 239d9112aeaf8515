"""Iterative refinement, for an answer whose wild terms have taken all the digits.

The step from θ is a program of its own, and one without wild numbers. A row far from its kink is
brought nearer, since only its side counts. A huge slope or multiplier goes into one linear cost, in
which it cancels against the others. A coefficient that it presses on a bound is held there.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from fitproof.arrays import EPS, Floats, typical
from fitproof.functions.kinked import GroupNorm, MaxAbs, Piecewise
from fitproof.functions.row_losses import CappedSquare, HalfSquare
from fitproof.functions.smooth import RowSum
from fitproof.program.budget import Budget
from fitproof.program.point import WILD, Dual
from fitproof.program.program import NoLoss, Piece, Program
from fitproof.program.relaxations import affine
from fitproof.program.separable import Separable
from fitproof.program.smooth_part import is_linear
from fitproof.solvers.interior.conic.polish import polish
from fitproof.solvers.interior.conic.step import ConeStep, conic_step, cost_stiffness

# In units of the move that would change the ordinary objective by its whole size.
_FAR = 100.0
# More of a pull than this is not just what a rough multiplier leaves of it.
_UNBALANCED = 1e-3
# A hundredth of the default tolerance, so that polishing does not undo what refining gained.
_POLISH_TOL = 1e-10


def refined(program: Program, last: ConeStep, size: float, deadline: float) -> ConeStep | None:
    """A step from `last` on the scale of `size`, the ordinary part of the objective."""
    if any(isinstance(piece, Budget) for piece in last.pieces):  # A sum has no one slope to fold.
        return None
    h, theta, scale = program.penalty, last.theta, _scale(program, last, size)
    slopes = [_slope(*pair, theta) for pair in zip(last.pieces, last.duals, strict=True)]
    left = _total(last.pieces, slopes)
    is_bound = [p.is_constraint and k >= len(program.pieces) for k, p in enumerate(last.pieces)]
    others = [0 * slope if skip else slope for slope, skip in zip(slopes, is_bound, strict=True)]
    pull = -_total(last.pieces, others, _UNBALANCED)
    wall = np.where(pull > 0, h.upper, h.lower)
    held = (np.abs(pull) * scale > _FAR * size) & (np.abs(wall - theta) < _FAR * scale)
    theta, held = np.where(held, wall, theta), held | (h.lower == h.upper)
    # A multiplier can be folded only as far as it is known, so a rough one needs a coarser step.
    size *= max(np.abs(left * scale)[~held].max(initial=0) / size, 1.0) ** 2
    scale = _scale(program, last, size) * ~held
    pairs = list(zip(last.pieces, last.duals, strict=True))
    pieces, folded = zip(*(_from_here(*pair, theta, scale, size) for pair in pairs), strict=True)
    cost = affine(_total(pieces, folded) * ~held, 0.0)
    size_of = len(theta)
    local = Program(
        NoLoss.on_unknowns(size_of), Separable.none(size_of).held(held), (*pieces, cost)
    )
    solve = partial(conic_step, deadline=deadline, scales=(np.where(held, 1.0, scale), size))
    if (step := solve(local, np.zeros(size_of))) is None:
        return None
    moved = theta + polish(local, step, _POLISH_TOL, solve)
    for bound in (h.lower, h.upper):
        moved = np.where(np.abs(moved - bound) <= 8 * EPS * np.abs(theta), bound, moved)
    found = zip(last.pieces, step.duals, folded, strict=False)
    duals = [_unfolded(*each, moved, scale) for each in found]
    return replace(last, theta=h.project(moved), duals=duals)


def _scale(program: Program, last: ConeStep, size: float) -> Floats:
    """How far each coefficient moves to change the objective by `size`, at ordinary costs."""

    def ordinary(piece: Piece) -> Piece:
        costs = piece.design.adjoint(piece.weighted.low)
        most = WILD * typical(np.abs(costs))
        return affine(np.clip(costs, -most, most), 0.0)

    pieces = [ordinary(piece) if is_linear(piece) else piece for piece in last.pieces]
    stiffness = cost_stiffness(program, pieces, last.theta, size)
    return 1 / np.sqrt(np.where(stiffness > 0, stiffness, typical(stiffness) or 1.0))


def _slope(piece: Piece, dual: Dual, theta: Floats) -> Floats:
    if dual.u is not None:
        return dual.u
    weight = piece.weight if piece.limit is None else dual.multiplier
    return np.asarray(weight * piece.function.evaluate(piece.argument(theta))[1])


def _total(pieces: Sequence[Piece], slopes: Sequence[Floats], share: float = 8 * EPS) -> Floats:
    """The gradient of these slopes, with zero where they cancel but for this share."""
    pairs = list(zip(pieces, slopes, strict=True))
    total = sum(piece.design.adjoint(slope) for piece, slope in pairs)
    terms = sum(abs(piece.design.compressed()).T @ np.abs(slope) for piece, slope in pairs)
    return np.where(np.abs(total) <= share * terms, 0.0, total)


def _units(piece: Piece, scale: Floats) -> Floats:
    A = piece.design.compressed()
    return np.asarray(np.sqrt((A * A) @ scale**2))


def _from_here(
    piece: Piece, dual: Dual, theta: Floats, scale: Floats, size: float
) -> tuple[Piece, Floats]:
    """A piece as a function of the step, and the slope that it leaves to the linear cost."""
    function, z, unit = piece.function, piece.argument(theta), _units(piece, scale)
    far, slope = _FAR * unit, np.zeros(len(z))
    if piece.limit is not None:
        return replace(piece, offset=z), slope
    if is_linear(piece):
        return replace(piece, function=Piecewise(slope, slope), offset=None), piece.weighted.low
    if isinstance(function, Piecewise):
        z = np.where(np.abs(z) <= 8 * EPS * piece.reach(theta), 0, np.clip(z, -far, far))
        if piece.is_constraint and dual.u is not None:
            most = np.divide(_FAR * size, unit, out=np.zeros(len(z)), where=unit > 0)
            slope = (dual.u - np.clip(dual.u, -most, most)) * (np.abs(z) < far)
    elif isinstance(function, GroupNorm):
        lengths, reach = function.magnitudes(z), function.magnitudes(far)
        z = z * np.divide(reach, lengths, out=np.ones(len(z)), where=lengths > reach)
    elif isinstance(function, MaxAbs):
        spare = max(function.value(z) - function.value(far), 0.0) / function.weights
        z = z - np.clip(z, -spare, spare)
    elif isinstance(function, RowSum) and isinstance(function.loss, CappedSquare):
        z = np.clip(z, function.y[:, 0] - far, function.y[:, 1] + far)
    elif isinstance(function, RowSum):
        bends = np.maximum(function.curvature(z).diagonal(len(z)), np.finfo(float).tiny)
        model = replace(piece, function=RowSum(HalfSquare(), slope, bends), offset=slope)
        return model, piece.weight * function.evaluate(z)[1]
    return replace(piece, offset=z), slope


def _unfolded(piece: Piece, dual: Dual, folded: Floats, theta: Floats, scale: Floats) -> Dual:
    """The dual of the piece itself. Far from a kink it is the slope there, with no rounding."""
    if dual.u is None:
        return dual
    u = dual.u + folded
    if isinstance(piece.function, Piecewise) and piece.limit is None:
        z = piece.argument(theta)
        is_far = np.abs(z) > np.maximum(_units(piece, scale), 8 * EPS * piece.reach(theta))
        u = np.where(is_far, piece.weighted.slopes(z), u)
    return replace(dual, u=u)
