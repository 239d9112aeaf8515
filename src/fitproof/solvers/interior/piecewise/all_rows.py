"""Solve a piecewise program on all of its rows."""

from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import replace

import numpy as np
from scipy import sparse

from fitproof.arrays import Floats, Indices, median
from fitproof.operators.curvature import Diagonal
from fitproof.operators.design import Design
from fitproof.operators.sparse import SparseMatrix
from fitproof.program.least_squares import LeastSquares
from fitproof.program.point import Dual, Point, SmoothLoss
from fitproof.program.program import Piece, Program
from fitproof.solvers.interior.piecewise.central_path import Interior, follow_central_path
from fitproof.solvers.interior.piecewise.row_problem import RowProblem
from fitproof.solvers.interior.piecewise.vertex import finish
from fitproof.solvers.solver import Clue

# Near enough to tell which rows end on their kinks, and short of where the systems lose all digits.
ACCURACY = 1e-11
# A row this many times the usual size leaves the others six of those eleven digits.
_WILD = 1e5
# Duals or steps that have grown so much may show that there is no answer. To look costs two steps.
_FIRST_LEAP, _LEAP = 200, 10
Work = Generator[Point, None, Point]


def solve_rows(
    program: Program,
    theta: Floats,
    accuracy: float = ACCURACY,
    doubt: Callable[[Clue], None] | None = None,
) -> Work:
    """Solve on all the rows. Every kinked piece is piecewise linear.

    `doubt` is told of duals or steps that are running off.
    """
    h, loss = program.penalty, program.loss
    own, simple = [p for p in program.pieces if not p.is_smooth], program.separable_pieces
    pieces, loose, theta = own + simple, np.flatnonzero(h.lower < h.upper), h.project(theta)
    bent = [np.flatnonzero(piece.function.low < piece.function.high) for piece in pieces]
    # A row whose slopes are equal is a linear cost, and that slope is its dual.
    duals = [np.where(p.weighted.low == p.weighted.high, p.weighted.low, 0) for p in pieces]
    costs = (piece.design.adjoint(u) for piece, u in zip(pieces, duals, strict=True) if u.any())
    linear = sum(costs, np.zeros(loss.size))
    chosen = [rows_of(piece, rows) for piece, rows in zip(pieces, bent, strict=True)]
    problem = RowProblem.of(chosen, _squares(program), h.l2, linear, loose, theta)
    ends = np.cumsum([len(rows) for rows in bent])[:-1]

    def listed(near: Interior) -> list[Dual]:
        for u, rows, found in zip(duals, bent, np.split(near.u, ends), strict=True):
            u[rows] = found
        offered = iter(duals)
        return [Dual() if piece.is_smooth else Dual(next(offered)) for piece in program.pieces]

    prices, steps = _Growth(), _Growth()
    for near in _iterates(problem, theta[loose], accuracy):
        before, theta = theta, theta.copy()
        theta[loose] = near.theta
        if doubt is not None and prices.has_leapt(near.u):
            doubt(Clue(listed(near)))
        if doubt is not None and steps.has_leapt(theta - before):
            doubt(Clue(way=theta - before))
        yield loss.at(h.project(theta))
    for piece, at in zip(simple, np.split(near.kinks, ends)[len(own) :], strict=True):
        theta[piece.design.compressed().indices[at]] = -piece.argument(0 * theta)[at]
    point = loss.at(h.project(theta))
    point.duals = listed(near)
    return point


class _Growth:
    """Tells when a vector has grown far beyond its first size, and each time that it does again."""

    _mark = 0.0

    def has_leapt(self, values: Floats) -> bool:
        size = float(np.abs(values).max(initial=0))
        if not self._mark:
            self._mark = _FIRST_LEAP * size
        elif size > self._mark:
            self._mark = _LEAP * size
            return True
        return False


def _iterates(problem: RowProblem, theta: Floats, accuracy: float) -> Iterator[Interior]:
    """The last has the answer, and marks only the rows that are exactly at their kinks.

    A wild row is first moved nearer, since only its sign counts, and its size would swamp the gap.
    """
    z, zeros = problem.argument(theta), np.zeros(problem.count)
    near = Interior(theta, zeros, zeros, z[: problem.count] == 0, z)
    broken = problem.function.violation(z[: problem.count])
    is_least = problem.objective(theta, z) == 0 and not problem.linear.any()
    if problem.count == 0 or (is_least and (broken is None or not broken.any())):
        yield near
        return
    sizes = np.abs(z[: problem.count]) * problem.function.steepness(problem.count)
    cap = _WILD * _typical(sizes)
    if (sizes > cap).any():
        # A warm start leaves many rows on their kinks. Their rounding is no typical size.
        terms = problem.terms(np.abs(theta))
        cap = _WILD * _typical(sizes[(np.abs(z) > 1e-9 * terms)[: problem.count]])
    while True:
        wild, offset = np.flatnonzero(sizes > cap), problem.offset.copy()
        offset[wild] = z[wild] * (cap / sizes[wild]) - problem.design.apply(theta)[wild]
        tamed = replace(problem, offset=offset)
        for near in follow_central_path(tamed, theta, accuracy):
            yield replace(near, kinks=zeros > 0)
        if (tamed.argument(near.theta)[wild] / tamed.argument(theta)[wild] > 0.1).all():
            break
        cap *= _WILD
    if accuracy <= ACCURACY:
        theta, kinks = finish(tamed, near)
        yield replace(near, theta=theta, kinks=kinks)


def _typical(sizes: Floats) -> float:
    return median(sizes[sizes > 0]) if sizes.any() else np.inf


def _squares(program: Program) -> list[Piece]:
    """The quadratic terms, each as ½‖Bθ + b‖² in few rows."""
    found = [_in_few_rows(program.loss, 1.0)] if program.has_loss else []
    for piece in program.pieces:
        if piece.is_smooth:
            offset = np.zeros(piece.design.shape[0]) if piece.offset is None else piece.offset
            loss = LeastSquares.of(piece.design, offset, piece.function.weights)
            found.append(_in_few_rows(loss, piece.weight))
    return found


def _in_few_rows(loss: SmoothLoss, weight: float) -> Piece:
    assert isinstance(loss, LeastSquares)
    short = loss.compressed() if len(loss.offset) > 2 * loss.size else loss
    scale = np.sqrt(weight * Diagonal(short.function.weights).diagonal(len(short.offset)))
    matrix = SparseMatrix(sparse.diags_array(scale) @ short.design.compressed())
    return Piece(short.function, Design.of(matrix), scale * short.offset)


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
