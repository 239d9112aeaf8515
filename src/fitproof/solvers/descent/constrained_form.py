"""Read a program as a smooth loss and a separable penalty, one of them under a limit."""

import math
from dataclasses import dataclass, replace

import numpy as np

from fitproof.arrays import EPS, Floats, norm
from fitproof.functions.kinked import GroupNorm, Piecewise
from fitproof.operators.design import Design
from fitproof.program.least_squares import LeastSquares, is_square
from fitproof.program.point import Dual, Point, SmoothLoss
from fitproof.program.program import Piece, Program
from fitproof.program.separable import Separable


@dataclass(frozen=True, eq=False)
class ConstrainedForm:
    """loss + fixed + weight·varied. The limit is on `varied`, or else on the loss."""

    loss: SmoothLoss
    fixed: Separable
    varied: Separable
    limit: float
    limits_loss: bool
    # Whether the objective is √(2·varied), a norm that is not squared.
    is_norm: bool = False

    def level(self, point: Point) -> float:
        return point.value if self.limits_loss else self.varied.value(point.theta)

    def at(self, weight: float) -> Program:
        return Program(self.loss, self.fixed.plus(self.varied, weight))


def dual_of(
    piece: Piece, form: ConstrainedForm, weight: float, point: Point, slope: Floats
) -> Dual:
    if piece.diagonal is None:  # The loss, under its limit.
        worth = 1 / weight if weight else 0.0
        if form.is_norm:
            worth /= math.sqrt(2 * form.varied.value(point.theta)) or 1.0
        return Dual(None if piece.is_smooth else worth * slope, worth)
    if piece.is_smooth:
        return Dual(None, weight)
    z, skip = piece.argument(point.theta), len(point.theta) - len(piece.diagonal)
    if form.limits_loss:
        return Dual(piece.weighted.steepness(len(z)) * z / (norm(z) or 1.0))
    pull = -point.gradient - form.fixed.nearest_slope(point.theta, -point.gradient)
    is_limited = piece.function.steepness(len(z)) * piece.diagonal != 0
    u = np.divide(pull[skip:], piece.diagonal, out=0 * z, where=is_limited)
    return Dual(u, piece.function.gauge(u) * (1 + EPS)) if weight else Dual(0 * z)


def _as_separable(piece: Piece, size: int, limit: float) -> tuple[Separable, float] | None:
    """A plain L1, L2 or squared L2 piece as a separable penalty, with its limit to match."""
    function, none = piece.function, Separable.none(size)
    if piece.diagonal is None or piece.offset is not None:
        return None
    pad = (size - len(piece.diagonal), 0)
    scale = np.abs(np.pad(piece.diagonal, pad))
    if is_square(function):
        factors = function.curvature(scale).diagonal(len(piece.diagonal))
        return replace(none, l2=np.pad(factors, pad) * scale**2), limit
    if isinstance(function, GroupNorm) and len(function.factors) == 1:
        return replace(none, l2=(function.factors[0] * scale) ** 2), limit**2 / 2
    is_penalty = isinstance(function, Piecewise) and not function.has_constraints
    if is_penalty and (function.low == -function.high).all():
        return replace(none, l1=np.pad(function.high, pad) * scale), limit
    return None


def constrained_form(program: Program) -> ConstrainedForm | None:
    limited = [piece for piece in program.pieces if piece.is_constraint]
    others = [piece for piece in program.pieces if not piece.is_constraint]
    if len(limited) != 1 or len(others) > 1:
        return None
    if program.has_loss:
        return None if others else _with_limited_penalty(program, limited[0])
    return _with_limited_loss(program, limited[0], others[0] if others else None)


def _with_limited_penalty(program: Program, piece: Piece) -> ConstrainedForm | None:
    found = None if piece.limit is None else _as_separable(piece, program.loss.size, piece.limit)
    return found and ConstrainedForm(program.loss, program.penalty, *found, limits_loss=False)


def _with_limited_loss(
    program: Program, piece: Piece, cost: Piece | None
) -> ConstrainedForm | None:
    """The objective is the separable penalty, or else `cost` if that is an L2 norm."""
    h, size = program.penalty, program.loss.size
    varied = replace(Separable.none(size), l1=h.l1, l2=h.l2)
    if cost is not None:
        if h.has_l1 or h.has_l2 or not isinstance(cost.function, GroupNorm):
            return None
        found = _as_separable(replace(cost, function=cost.weighted), size, 0.0)
        if found is None:
            return None
        varied = found[0]
    # Only a lasso's path ends in a straight piece, which leads to an exact fit.
    is_lasso = varied.has_l1 and not varied.has_l2
    is_usable = is_lasso if piece.limit is None else varied.has_l1 or varied.has_l2
    loss = _as_loss(piece, size) if is_usable else None
    if loss is None:
        return None
    limit = piece.limit or 0.0
    return ConstrainedForm(
        loss, h.bounds(), varied, limit, limits_loss=True, is_norm=cost is not None
    )


def _as_loss(piece: Piece, size: int) -> SmoothLoss | None:
    """A smooth term under a limit, or the squared error of equalities."""
    if piece.diagonal is not None:
        return None
    function, design = piece.function, piece.design
    if piece.transform is not None and piece.transform.shape[1] == size:
        design = Design.of(piece.transform)
    offset = np.zeros(design.shape[0]) if piece.offset is None else piece.offset
    if piece.is_smooth:
        return (LeastSquares if is_square(function) else SmoothLoss)(function, design, offset)
    is_equality = (
        piece.limit is None and np.isinf(function.low).all() and np.isinf(function.high).all()
    )
    return LeastSquares.of(design, offset, None) if is_equality else None
