"""The differentiable part of any program, convex or not."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import repeat
from typing import Any

import numpy as np

from fitproof.arrays import Floats
from fitproof.functions.entropy import NegativeEntropy
from fitproof.functions.kinked import Piecewise
from fitproof.functions.nonconvex import Curved, Indefinite, Region
from fitproof.functions.row_losses import HalfSquare
from fitproof.functions.smooth import RowSum
from fitproof.operators.design import Design
from fitproof.operators.matrix import Matrix
from fitproof.operators.replicated import Replicated
from fitproof.operators.square_roots import Root
from fitproof.program.least_squares import is_square
from fitproof.program.nonconvex import nonconvex_pieces
from fitproof.program.point import Dual, Point
from fitproof.program.program import Piece, Program


def is_linear(piece: Piece) -> bool:
    return isinstance(piece.function, Piecewise) and piece.function.is_linear


def is_linear_constraint(piece: Piece) -> bool:
    """Whether it holds rows that are written out to their sides, and costs nothing."""
    function = piece.function
    is_flat = isinstance(function, Piecewise) and function.is_flat
    return is_flat and piece.limit is None and piece.design.matrix.is_explicit


def holds_no_data(piece: Piece) -> bool:
    """Whether it is no loss, or one whose rows only pick unknowns, or add or subtract two."""
    matrix = piece.design.matrix
    if piece.is_on_coefficients or not matrix.is_explicit:
        return matrix.is_explicit
    if piece.design.intercept or not matrix.is_sparse:
        return False
    rows = piece.design.lean()
    return bool((rows.counts <= 2).all() and (np.abs(rows.values) == 1).all())


def square_of(piece: Piece) -> Any:
    """Q, for a cost that is weight·½ θᵀQθ; None for any other piece."""
    root = piece.transform
    is_plain = piece.limit is None and piece.offset is None and piece.is_smooth
    is_whole = isinstance(root, Root) and piece.design.matrix.shape == piece.transform.shape
    return root.square if is_plain and is_whole else None


def linear_costs(program: Program) -> Floats:
    """What a unit of each coefficient costs in the linear pieces."""
    costs = (p.design.adjoint(p.weighted.low) for p in program.pieces if is_linear(p))
    return sum(costs, np.zeros(program.loss.size))


def is_differentiable(piece: Piece) -> bool:
    if isinstance(piece.function, Sum):
        return all(map(is_differentiable, piece.function.parts))
    is_bent = isinstance(piece.function, Curved | NegativeEntropy)
    return piece.is_smooth or is_linear(piece) or is_bent


@dataclass(frozen=True, eq=False)
class Sum:
    """Weighted pieces added up, as a function of θ itself."""

    parts: tuple[Piece, ...]
    is_bounded = False

    def value(self, z: Floats) -> float:
        return sum(part.value_at(z) for part in self.parts)

    def gradient(self, z: Floats) -> Floats:
        slopes = (p.weight * p.design.adjoint(level_and_slope(p, z)[1]) for p in self.parts)
        return sum(slopes, np.zeros(len(z)))


class CurvedSum(Sum, Curved):
    """One that is differentiable, and need not be convex."""

    def gradient_rounding(self, z: Floats) -> Floats:
        return sum((gradient_rounding(p, z, p.weight) for p in self.parts), np.zeros(len(z)))


def gradient_rounding(piece: Piece, theta: Floats, weight: float) -> Floats:
    """How far off a piece's weighted gradient may be, where it comes from differences."""
    if not (weight and isinstance(piece.function, Curved)):
        return np.zeros(len(theta))
    own = piece.function.gradient_rounding(piece.argument(theta))
    return np.asarray(abs(weight) * piece.design.adjoint(own))


def entropies(program: Program) -> list[Piece]:
    return [piece for piece in program.pieces if isinstance(piece.function, NegativeEntropy)]


def with_parts(program: Program) -> list[Piece]:
    """The pieces, with each sum's parts in its place."""
    each = (p.function.parts if isinstance(p.function, Sum) else [p] for p in program.pieces)
    return [part for parts in each for part in parts]


def is_smooth_cost(piece: Piece) -> bool:
    """Whether a piece is a differentiable part of the objective."""
    return piece.limit is None and is_differentiable(piece)


def is_quadratic(program: Program) -> bool:
    """Whether the pieces, regions apart, and the loss add up to a quadratic."""
    return program.loss.is_quadratic and all(
        is_linear(p) or is_square(p.function) or isinstance(p.function, Indefinite | Region)
        for p in program.pieces
    )


def level_and_slope(piece: Piece, theta: Floats) -> tuple[float, Floats]:
    """f(z) and f'(z) for a differentiable piece, without its weight."""
    z, function = piece.argument(theta), piece.function
    if piece.is_smooth:
        level, slope = function.evaluate(z)
        return level, slope
    return function.value(z), function.low if is_linear(piece) else function.gradient(z)


def smooth_part(
    program: Program, theta: Floats, duals: Sequence[Dual] | None = None
) -> tuple[float, Floats]:
    """The value and gradient of the loss, the ridge and the differentiable pieces.

    With `duals`, the gradient also holds each differentiable limit times its multiplier.
    """
    gradient = program.penalty.l2 * theta
    value = float(gradient @ theta) / 2
    if program.has_loss:
        point = program.loss.at(theta)
        value, gradient = value + point.value, gradient + point.gradient
    for piece, dual in zip(program.pieces, duals or [Dual()] * len(program.pieces), strict=True):
        weight = piece.weight if piece.limit is None else dual.multiplier
        if weight and is_differentiable(piece):
            level, slope = level_and_slope(piece, theta)
            value += weight * level if piece.limit is None else 0.0
            gradient += weight * piece.design.adjoint(slope)
    return value, gradient


def offered_pull(program: Program, point: Point) -> Floats:
    """Minus the slope of the loss and the pieces, by the point's duals where there is a kink."""
    pull = -point.gradient if program.has_loss else np.zeros(len(point.theta))
    for piece, dual in zip(program.pieces, point.duals or repeat(Dual()), strict=False):
        if is_differentiable(piece):
            weight = piece.weight if piece.limit is None else dual.multiplier
            pull = pull - weight * piece.design.adjoint(level_and_slope(piece, point.theta)[1])
        elif dual.u is not None:
            pull = pull - piece.design.adjoint(dual.u)
    return pull


def lengths(program: Program, theta: Floats, share: float) -> Floats:
    """A length for each entry: its own size, and a share of its start's or else of the largest."""
    extent, largest = nonconvex_pieces(program)[0].extent, np.abs(theta).max()
    others = np.where(extent > 0, np.minimum(extent, largest or np.inf), largest)
    return np.asarray(np.abs(theta) + np.where(others > 0, share * others, 1.0))


def quadratic_piece(root: Matrix, columns: int) -> Piece:
    """½‖root·W‖², for an unknown W with this many columns."""
    if columns > 1:
        source, copy = np.divmod(np.arange(root.shape[1] * columns), columns)
        root = Replicated(Design.of(root), columns, copy, source)
    return Piece(RowSum(HalfSquare(), np.zeros(root.shape[0]), None), Design.of(root))
