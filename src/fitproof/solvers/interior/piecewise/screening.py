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
# Each gains most of a digit, and two digits take a sample's fit to within a narrow band.
_NEWTON_STEPS = 6


def screen_rows(program: Program, k: int, theta: Floats) -> Work:
    """Portnoy and Koenker: a sample's fit tells most rows' signs, and those act as one row."""
    piece = program.pieces[k]
    n, p = piece.design.shape
    # The band of doubtful rows holds about n·√(p/size). This makes it as large as the sample.
    size = int((1.5 * n * p**0.5) ** (2 / 3))
    sample = np.sort(np.random.default_rng(0).choice(n, min(size, n), replace=False))
    uncertainty, kept = _uncertainty(piece.design, sample), np.zeros(n, bool)
    h, narrow = program.penalty, max(size // 4, 20 * p)
    is_alone = len(program.pieces) == 1 and not (program.has_loss or h.has_l1 or h.has_bounds)
    is_warm = is_alone and theta[1:].any()
    near = _approach(piece, h.l2, theta, uncertainty, narrow) if is_warm else None
    if near is None:
        sampled = replaced(program, k, [rows_of(piece, sample, n / len(sample))])
        theta = (yield from solve_rows(sampled, theta, 3e-3)).theta
        near = _approach(piece, h.l2, theta, uncertainty, narrow) if is_alone else None
    theta, z = near or (theta, piece.argument(theta))
    # A rough solve on a wide band of rows if need be, and then an exact one on a narrow band.
    bands = [(size, 3e-5)] * (near is None) + [(narrow, ACCURACY)]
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


def _approach(
    piece: Piece, ridge: Floats, theta: Floats, uncertainty: Floats, band: int
) -> tuple[Floats, Floats] | None:
    """Newton's steps, until few rows of a band change sign. Gives θ and z, or None if they fail.

    Seen from afar, the kinks of the rows near the fit blur into a curvature.
    """
    function, z = piece.weighted, piece.argument(theta)
    slopes, count = function.slopes(z), min(2 * band, len(z) - 1)
    value = slopes @ z + ridge @ theta**2 / 2
    for turn in range(_NEWTON_STEPS):
        if turn % 3 == 0:
            distances = np.abs(z) / uncertainty
            if not (reach := np.partition(distances, count)[count]) > 0:
                return None
            rows = np.flatnonzero(distances <= reach)
            bends = (function.high[rows] - function.low[rows]) / (2 * reach * uncertainty[rows])
            factor = Hessian(piece.design.rows(rows), Diagonal(bends)).factor(ridge, loose=True)
        step, before = factor.solve(piece.design.adjoint(slopes) + ridge * theta), slopes
        moved = piece.argument(theta - step)
        slopes = function.slopes(moved)
        lower = slopes @ moved + ridge @ (theta - step) ** 2 / 2
        if lower < value:
            theta, z, value = theta - step, moved, lower
        if np.count_nonzero(slopes != before) <= band / 6:
            return theta, z
        if z is not moved:
            break
    return None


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
