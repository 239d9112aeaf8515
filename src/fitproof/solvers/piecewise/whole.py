"""Solve a piecewise program on all of its rows."""

from collections.abc import Generator, Sequence
from dataclasses import replace

import numpy as np
from scipy import sparse

from fitproof.arrays import Floats, Indices
from fitproof.operators.curvature import Diagonal
from fitproof.operators.design import Design
from fitproof.operators.sparse import SparseMatrix
from fitproof.solvers.piecewise.interior import follow_central_path
from fitproof.solvers.piecewise.rows import RowProblem
from fitproof.solvers.piecewise.vertex import finish
from fitproof.terms.least_squares import LeastSquares
from fitproof.terms.program import Dual, Piece, Program
from fitproof.terms.smooth import Point

_ACCURACY = 1e-11
Work = Generator[Point, None, Point]


def solve_rows(program: Program, theta: Floats, accuracy: float = _ACCURACY) -> Work:
    """Solve on all the rows. Every kinked piece is piecewise linear."""
    h, loss = program.penalty, program.loss
    pieces = [piece for piece in program.pieces if not piece.is_smooth] + program.separable_pieces()
    bent = [np.flatnonzero(piece.function.low < piece.function.high) for piece in pieces]
    straight = [np.where(p.weighted.low == p.weighted.high, p.weighted.low, 0) for p in pieces]
    linear = sum(
        piece.design.adjoint(u) for piece, u in zip(pieces, straight, strict=True) if u.any()
    )
    loose, theta = np.flatnonzero(h.lower < h.upper), h.project(theta)
    chosen = [rows_of(piece, rows) for piece, rows in zip(pieces, bent, strict=True)]
    problem = RowProblem.of(
        chosen, _squares(program), h.l2, linear + np.zeros(loss.size), loose, theta
    )
    near = None
    for near in follow_central_path(problem, theta[loose], accuracy) if problem.count else ():
        theta[loose] = near.theta
        yield loss.at(h.project(theta))
    if near is None:
        return loss.at(theta)
    theta[loose], kinks = (
        finish(problem, near) if accuracy <= _ACCURACY else (near.theta, near.kinks & False)
    )
    ends = np.cumsum([len(rows) for rows in bent])[:-1]
    for u, rows, found in zip(straight, bent, np.split(near.u, ends), strict=True):
        u[rows] = found
    for piece, at in list(zip(pieces, np.split(kinks, ends), strict=True))[
        sum(not p.is_smooth for p in program.pieces) :
    ]:
        assert piece.offset is not None
        theta[piece.design.compressed().indices[at]] = -piece.offset[at]
    point, duals = loss.at(h.project(theta)), iter(straight)
    point.duals = [Dual() if piece.is_smooth else Dual(next(duals)) for piece in program.pieces]
    return point


def _squares(program: Program) -> list[Piece]:
    """The quadratic terms, each as ½‖Bθ + b‖² in few rows."""
    found = []
    own = [
        Piece(program.loss.function, program.loss.design, program.loss.offset)
    ] * program.has_loss
    for piece in [*own, *(piece for piece in program.pieces if piece.is_smooth)]:
        n = piece.design.shape[0]
        offset = np.zeros(n) if piece.offset is None else piece.offset
        loss = (
            program.loss
            if own and piece is own[0]
            else LeastSquares.of(piece.design, offset, piece.function.weights)
        )
        assert isinstance(loss, LeastSquares)
        loss = loss.compressed() if n > 2 * loss.size else loss
        scale = np.sqrt(piece.weight * Diagonal(loss.function.weights).diagonal(len(loss.offset)))
        matrix = SparseMatrix(sparse.diags_array(scale) @ loss.design.compressed())
        found.append(Piece(loss.function, Design.of(matrix), scale * loss.offset))
    return found


def rows_of(piece: Piece, rows: Indices, weight: float = 1.0) -> Piece:
    if len(rows) == piece.design.shape[0]:
        return piece
    offset = None if piece.offset is None else piece.offset[rows]
    return Piece(piece.weighted.take(rows), piece.design.rows(rows), offset, weight)


def replaced(program: Program, k: int, pieces: Sequence[Piece]) -> Program:
    """With the k-th piece replaced by the first of these, and the others added at the end."""
    return replace(
        program, pieces=(*program.pieces[:k], pieces[0], *program.pieces[k + 1 :], *pieces[1:])
    )


def with_dual(
    program: Program, theta: Floats, duals: Sequence[Dual] | None, k: int, u: Floats
) -> Point:
    point = program.loss.at(theta)
    point.duals = duals and [*duals[:k], Dual(u), *duals[k + 1 : len(program.pieces)]]
    return point
