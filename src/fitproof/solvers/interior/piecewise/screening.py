"""Solve a tall piecewise loss on the rows near the fit."""

import numpy as np

from fitproof.arrays import Floats, Indices
from fitproof.functions.kinked import Piecewise
from fitproof.operators.curvature import Diagonal
from fitproof.operators.dense import DenseMatrix
from fitproof.operators.design import Design
from fitproof.operators.hessian import Hessian
from fitproof.program.program import Piece, Program
from fitproof.solvers.interior.piecewise.all_rows import (
    ACCURACY,
    Work,
    replaced,
    rows_of,
    solve_rows,
    with_dual,
)
from fitproof.threads import map_threads, split

# They give a row's length to about an eighth, and a row that is misjudged only costs a round.
_PROBES = 32


def screen_rows(program: Program, k: int, theta: Floats) -> Work:
    """Portnoy and Koenker: a sample's fit tells most rows' signs, and those act as one row."""
    piece = program.pieces[k]
    n, p = piece.design.shape
    # The band of doubtful rows holds about n·√(p/size). This makes it as large as the sample.
    size = int((1.5 * n * p**0.5) ** (2 / 3))
    sample = np.sort(np.random.default_rng(0).choice(n, min(size, n), replace=False))
    sampled = replaced(program, k, [rows_of(piece, sample, n / len(sample))])
    theta = (yield from solve_rows(sampled, theta, 3e-3)).theta
    uncertainty, kept = _uncertainty(piece.design, sample), np.zeros(n, bool)
    z = piece.argument(theta)
    # A rough solve on a wide band of rows, and then an exact one on a narrow band.
    bands = [(size, 3e-5), (max(size // 4, 20 * p), ACCURACY)]
    while 2 * bands[0][0] < n:
        size, accuracy = bands[0]
        kept[np.argpartition(np.abs(z) / uncertainty, size)[:size]] = True
        rows, slopes = np.flatnonzero(kept), piece.weighted.slopes(z)
        fixed = np.where(kept, 0, slopes)
        banded = replaced(program, k, [rows_of(piece, rows), _merged(piece, fixed)])
        found = yield from solve_rows(banded, theta, accuracy)
        moved = piece.argument(found.theta)
        crossed = (piece.weighted.slopes(moved) != slopes) & ~kept
        wrong = crossed & (np.abs(moved) > 1e-14 * np.abs(moved - z).max())
        if wrong.sum() > size / 4:
            bands[0] = (2 * size, accuracy)
        elif len(bands) > 1:
            theta, z, kept, bands = found.theta, moved, wrong, bands[1:]
        elif wrong.any():
            kept |= wrong
        else:
            assert found.duals is not None
            u = fixed * found.duals[-1].u
            u[rows] = found.duals[k].u
            return with_dual(program, found.theta, found.duals, k, u)
    return (yield from solve_rows(program, theta))


def _merged(piece: Piece, slopes: Floats) -> Piece:
    """max(0, Σ slope·z): never above the rows' own loss, and equal to it while no sign changes."""
    row = Design.of(DenseMatrix(piece.design.adjoint(slopes)[None]))
    constant = 0.0 if piece.offset is None else slopes @ piece.offset
    return Piece(Piecewise(np.zeros(1), np.ones(1)), row, np.array([constant]))


def _uncertainty(design: Design, sample: Indices) -> Floats:
    """How far each row's prediction can be from a sample's, up to one factor."""
    factor = Hessian(design.rows(sample), Diagonal(None)).factor()
    probes = np.zeros((len(factor.kept), design.shape[1]))
    probes[:, factor.kept] = factor.inverse_root().T
    if len(probes) > _PROBES:  # Random directions measure a row's length well enough.
        probes = np.random.default_rng(0).standard_normal((_PROBES, len(probes))) @ probes
    # A row that the sample says nothing about must be kept.
    probes = np.vstack([probes, 1e6 * factor.null_space().sum(axis=1)])

    def lengths(rows: slice) -> Floats:
        reach = design.rows(rows).apply(probes)
        return np.asarray(np.sqrt(np.einsum("kn,kn->n", reach, reach)))

    blocks = split(design.shape[0], design.shape[0] // 4096)
    return np.concatenate(map_threads(lengths, blocks)) + 1e-300
