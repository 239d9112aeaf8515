"""Solve a tall piecewise loss on the rows near the fit."""

import numpy as np

from fitproof.arrays import Floats, Indices
from fitproof.operators.curvature import Diagonal
from fitproof.operators.dense import DenseMatrix
from fitproof.operators.design import Design
from fitproof.operators.hessian import Hessian
from fitproof.solvers.piecewise.whole import Work, replaced, rows_of, solve_rows, with_dual
from fitproof.terms.convex import Piecewise
from fitproof.terms.program import Piece, Program


def screen_rows(program: Program, k: int, theta: Floats) -> Work:
    """Portnoy and Koenker: a sample's fit tells most rows' signs, and those act as one row."""
    piece = program.pieces[k]
    (n, p), function = piece.design.shape, piece.weighted
    assert isinstance(function, Piecewise)
    size = int((3 * n * p**0.5) ** (2 / 3))
    sample = np.sort(np.random.default_rng(0).choice(n, min(size, n), replace=False))
    point = yield from solve_rows(
        replaced(program, k, [rows_of(piece, sample, n / len(sample))]), theta, 1e-4
    )
    z = piece.argument(point.theta)
    order, slopes = np.abs(z) / _uncertainty(piece.design, sample), function.slopes(z)
    kept = np.zeros(n, bool)
    while 2 * size < n:
        kept[np.argpartition(order, size)[:size]] = True
        fixed = np.where(kept, 0, slopes)
        constant = 0.0 if piece.offset is None else fixed @ piece.offset
        merged = Piece(
            Piecewise(np.zeros(1), np.ones(1)),
            Design.of(DenseMatrix(piece.design.adjoint(fixed)[None])),
            np.array([constant]),
        )
        rows = np.flatnonzero(kept)
        found = yield from solve_rows(
            replaced(program, k, [rows_of(piece, rows), merged]), point.theta
        )
        z = piece.argument(found.theta)
        wrong = ~kept & ((function.slopes(z) - slopes) * z > 1e-14 * np.abs(function.value(z)) / n)
        if found.duals and not wrong.any():
            u = fixed * found.duals[-1].u
            u[rows] = found.duals[k].u
            return with_dual(program, found.theta, found.duals, k, u)
        if wrong.sum() > size / 4 or not wrong.any():
            size *= 2
        else:
            kept |= wrong
    return (yield from solve_rows(program, point.theta))


def _uncertainty(design: Design, sample: Indices) -> Floats:
    """How far each row's prediction can be from a sample's, up to one factor."""
    triangle = Hessian(design.rows(sample), Diagonal(None)).triangle()
    root = np.zeros((design.shape[1], len(triangle.kept)))
    root[triangle.kept] = triangle.inverse_root()
    # A few random directions measure a row's length well enough.
    probes = np.random.default_rng(0).standard_normal((8, root.shape[1])) @ root.T
    unseen = (
        np.abs(design.apply(triangle.null_space().sum(axis=1))) if len(triangle.redundant) else 0
    )
    return np.asarray(np.linalg.norm(design.apply(probes), axis=0) + 1e6 * unseen + 1e-300)
