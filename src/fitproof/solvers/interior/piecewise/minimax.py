"""Solve a minimax loss on its worst rows."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from fitproof.arrays import Floats, Indices
from fitproof.functions.kinked import Piecewise
from fitproof.operators.coded import CodedMatrix
from fitproof.operators.dense import DenseMatrix
from fitproof.operators.design import Design
from fitproof.operators.sparse import SparseMatrix
from fitproof.operators.split import Split
from fitproof.program.point import Point
from fitproof.program.program import Piece, Program
from fitproof.program.separable import Separable
from fitproof.solvers.interior.piecewise.all_rows import Work, replaced, solve_rows, with_dual


def add_worst_rows(program: Program, k: int, theta: Floats) -> Work:
    """Minimax: solve on a few rows, and add the worst of the others until none is worse."""
    piece = program.pieces[k]
    (n, p), weights = piece.design.shape, piece.weighted.steepness(0)
    # The answer rests on p + 1 rows. Ten times as many are cheap to solve on, and save rounds.
    batch = 100 + 10 * p
    rows: Indices = np.arange(0, n, max(1, n // batch))
    is_bounded = all(each.function.is_bounded for each in program.pieces)
    if is_bounded and program.objective(program.loss.at(theta)) == 0 == program.violation(theta):
        return program.loss.at(theta)
    while True:
        errors = weights * np.abs(piece.argument(theta))
        rows = np.union1d(rows, np.argpartition(-errors, min(batch, n - 1))[: batch + 1])
        work = solve_rows(_epigraph(program, k, rows), np.append(theta, errors.max()))
        try:
            while True:
                yield program.loss.at(next(work).theta[:-1])
        except StopIteration as stop:
            found: Point = stop.value
        theta, errors = found.theta[:-1], weights * np.abs(piece.argument(found.theta[:-1]))
        if not errors.max() > errors[rows].max() * (1 + 1e-12):
            u = np.zeros(n)
            if found.duals and found.duals[k].u is not None:
                u[rows] = weights[rows] * np.subtract(*np.split(found.duals[k].u, 2))  # type: ignore[arg-type]
            return with_dual(program, theta, found.duals, k, u)


def _epigraph(program: Program, k: int, rows: Indices) -> Program:
    """With one more unknown t, minimise t subject to ±weight·z ≤ t on these rows."""
    piece, size = program.pieces[k], program.loss.size

    def widened(design: Design) -> Design:
        return _design_of(sparse.hstack([design.compressed(), np.zeros((design.shape[0], 1))]))

    scale = np.tile(piece.weighted.steepness(0)[rows], 2) * np.repeat([1, -1], len(rows))
    twice = _less_last(piece.design.rows(np.tile(rows, 2)), scale)
    offset = scale * piece.argument(np.zeros(size))[np.tile(rows, 2)]
    below = Piece(Piecewise(0 * scale, np.full(len(scale), np.inf)), twice, offset)
    cost = Piece(
        Piecewise(np.ones(1), np.ones(1)), Design.of(DenseMatrix(np.eye(1, size + 1, size)))
    )
    pieces = tuple(
        piece if j == k else replace(piece, design=widened(piece.design))
        for j, piece in enumerate(program.pieces)
    )
    h = program.penalty
    lower, upper = np.append(h.lower, -np.inf), np.append(h.upper, np.inf)
    penalty = Separable(np.append(h.l1, 0), np.append(h.l2, 0), lower, upper)
    wider = Program(program.loss.on(widened(program.loss.design)), penalty, pieces)
    return replaced(wider, k, [below, cost])


def _less_last(design: Design, scale: Floats) -> Design:
    """[scale·design, -1]. A wide factor stays codes, so that each step can eliminate it."""
    matrix, first, last = design.matrix, int(design.intercept), np.full((len(scale), 1), -1.0)
    if not (isinstance(matrix, CodedMatrix) and Split.of(design)):
        return _design_of(sparse.hstack([sparse.diags_array(scale) @ design.compressed(), last]))
    numbers = np.hstack([replace(design, matrix=matrix.numbers).dense() * scale[:, None], last])
    factors = [
        replace(
            each,
            places=np.where(each.places < 0, -1, each.places + first),
            values=each.scaled(scale),
        )
        for each in matrix.factors
    ]
    places = np.r_[:first, first + matrix.places, design.shape[1]]
    return Design.of(CodedMatrix(DenseMatrix(numbers), places, factors, design.shape[1] + 1))


def _design_of(matrix: object) -> Design:
    return Design.of(SparseMatrix(matrix))
