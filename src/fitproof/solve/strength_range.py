"""The range of strengths over which a penalty goes from leaving nothing to hardly acting."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from fitproof.arrays import Floats
from fitproof.certificate.dual_repair import repairable
from fitproof.functions.kinked import GroupNorm
from fitproof.operators.curvature import Diagonal
from fitproof.program.grouped import Grouped
from fitproof.program.limits import limited
from fitproof.program.point import Point
from fitproof.program.program import Piece, Program
from fitproof.solve.normal_form import NormalForm


def strength_range(
    form: NormalForm, direction: Program, solve: Callable[[Program], Point]
) -> tuple[float, float]:
    """The strongest and weakest strengths worth trying; zero where the penalty never acts."""
    h, skip = direction.penalty, form.layout.count
    diagonal = [piece for piece in direction.pieces if _is_diagonal(piece)]
    others = [
        piece for piece in direction.pieces if piece not in diagonal and piece.function.is_bounded
    ]
    held = (h.l1 > 0) | (h.l2 > 0) | (bool(diagonal) & (np.arange(len(h.l1)) >= skip))
    flat = tuple(limited(piece, 1.0, 0.0) for piece in others if not held[skip:].all())
    program = Program(form.loss, form.penalty.held(held), form.program.pieces + flat)
    start = solve(program)
    gradient = repairable(program, start).gradient if program.pieces else start.gradient
    top = _separable_top(direction, diagonal, form.penalty.imbalance(start.theta, gradient))
    for piece, dual in zip(others, (start.duals or [])[len(form.program.pieces) :], strict=False):
        if not piece.is_smooth and dual.u is not None:
            top = max(top, piece.weighted.gauge(dual.u))
    # The ratios that users know from glmnet. Wide data is fitted exactly long before 1e-4.
    smallest = 1e-4 if form.term is None or len(form.term.y) > np.prod(form.shape) else 1e-2
    squares = (piece for piece in others if piece.is_smooth)
    ridge = sum((p.weight * p.design.squared_norms(p.function.weights) for p in squares), h.l2)
    bends = _bends(form, start)[ridge > 0] / ridge[ridge > 0]
    if not bends.any():
        return top, top * smallest
    # A ridge never leaves nothing, but at 1,000 times the curvature it leaves a thousandth.
    return top or 1e3 * bends.max(), smallest * min(top or np.inf, bends[bends > 0].min())


def _separable_top(direction: Program, diagonal: list[Piece], pull: Floats) -> float:
    """The least strength at which L1 and the group norms leave nothing; zero if there are none."""
    h = direction.penalty
    tops = [(pull[h.l1 > 0] / h.l1[h.l1 > 0]).max()] if h.has_l1 else []
    tops += [_group_top(replace(direction, pieces=(piece,)), pull) for piece in diagonal]
    # Any one penalty that is strong enough leaves nothing. Just above that, rounding lets none in.
    return float(min(tops, default=0.0)) * (1 + 1e-12)


def _is_diagonal(piece: Piece) -> bool:
    """Whether a piece is a norm of groups of the coefficients, each perhaps rescaled."""
    return isinstance(piece.function, GroupNorm) and piece.diagonal is not None


def _group_top(direction: Program, pull: Floats) -> float:
    """The strength at which the first group enters."""
    piece = direction.pieces[0]
    scale = piece.diagonal
    assert scale is not None
    own = pull[len(pull) - len(scale) :]
    top = float(piece.weighted.gauge(np.divide(own, scale, out=0 * own, where=scale != 0)))
    grouped = Grouped.of(direction)
    if not (top and grouped and grouped.has_l1):
        return top
    # An L1 penalty shares the work, so the pull can be larger than the norm alone would hold.
    unridged = replace(grouped, l2=0 * grouped.l2)
    # The search is capped at a million times, where the norm has no part left in it.
    return 1 / unridged.largest_shrink(pull[None], 1e6 / top)


def _bends(form: NormalForm, start: Point) -> Floats:
    """The loss's curvature along each coefficient; a kinked loss's over a typical residual."""
    bound = form.bound_loss
    if isinstance(bound, Piece):
        z = bound.argument(start.theta)
        bend = form.program.pieces[0].weight * bound.level(z) / (z @ z or 1.0)
        return bend * bound.design.squared_norms(None)
    loss = form.loss
    squares = loss.norms**2
    if loss.design.intercept:  # How nearly the columns are centred depends on how they are held.
        sums = loss.design.adjoint(Diagonal(loss.function.weights).diagonal(loss.design.shape[0]))
        left = squares - sums**2 / sums[0]
        squares = np.where(left > 1e-10 * squares, left, 0)
    return loss.stiffness(start) * squares
