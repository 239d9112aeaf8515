"""The sizes that the data give to the unknowns, and what is only rounding dust beside them."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from fitproof.arrays import EPS, Floats, Mask, typical
from fitproof.functions.kinked import Piecewise
from fitproof.operators.dense import DenseMatrix
from fitproof.operators.matrix import BLOCK_ENTRIES, Matrix
from fitproof.operators.sparse import SparseMatrix, entries_of
from fitproof.program.point import WILD, holds_wild
from fitproof.program.program import Piece, Program
from fitproof.program.separable import Separable
from fitproof.program.smooth_part import linear_costs

# What a few dozen roundings leave of a sum that should be zero.
DUST = 64 * EPS
# And the most bits that it has, from terms of up to a thousand times each other's size.
_DUST_BITS = 16
# Past this, a bound is a stand-in for infinity, and says nothing of the numbers that were added.
LARGEST_SIZE = 1e5


def with_clean_sides(program: Program) -> Program:
    """With zero for any right side that is dust beside the sizes of its row's unknowns.

    Beside wild data, each piece is also told how large an ordinary coefficient can be.
    """
    if not any(map(_is_linear_constraint, program.pieces)):
        return _with_ceiling(program)
    pieces = (
        _without_dusty_sides(piece, program) if _is_linear_constraint(piece) else piece
        for piece in program.pieces
    )
    return _with_ceiling(replace(program, pieces=tuple(pieces)))


def without_doubtful_dust(program: Program) -> Program | None:
    """Without the constraints' rows and right sides that are as small as dust; None if none is.

    They may as well be true ones in a tiny unit. So this is only for a program that has no answer
    as it stands.
    """
    pieces = list(program.pieces)
    held = [k for k, piece in enumerate(pieces) if _is_linear_constraint(piece)]
    sizes = [_row_sizes(pieces[k]) for k in held]
    usual = min(max((each.max() for each in sizes), default=0.0), LARGEST_SIZE)
    for k, own in zip(held, sizes, strict=True):
        piece, sides = pieces[k], pieces[k].argument(np.zeros(program.loss.size))
        is_empty = own <= DUST * usual
        is_zero = _are_faint(sides) & (np.abs(sides) <= DUST * np.where(is_empty, usual, own))
        is_empty &= (own > 0) & (is_zero | (sides == 0))
        if is_zero.any() or is_empty.any():
            ends = (np.where(is_empty, 0, end) for end in (piece.function.low, piece.function.high))
            pieces[k] = replace(piece, function=Piecewise(*ends), offset=sides * ~is_zero)
    return None if tuple(pieces) == program.pieces else replace(program, pieces=tuple(pieces))


def without_dusty_entries(matrix: Matrix) -> Matrix:
    """A constraint's matrix, with zero for any entry that a cancelled sum has left."""
    if not isinstance(matrix, DenseMatrix | SparseMatrix):
        return matrix
    entries = matrix.csc.data if isinstance(matrix, SparseMatrix) else matrix.dense()
    if not any(
        _are_faint(part).any()
        for part in np.array_split(entries, entries.size // BLOCK_ENTRIES + 1)
    ):
        return matrix
    clean = np.where(_are_cancelled(entries, max(np.abs(entries).max(), 1.0)), 0.0, entries)
    if isinstance(matrix, DenseMatrix):
        return DenseMatrix(clean)
    return SparseMatrix(
        sparse.csc_array((clean, matrix.csc.indices, matrix.csc.indptr), matrix.shape, copy=True)
    )


def with_met_bounds(h: Separable) -> Separable:
    """With bounds that cross only by dust made to meet."""
    if not h.has_bounds or not (crossed := h.lower > h.upper).any():
        return h
    size = min(bounded_sizes(h).max(), LARGEST_SIZE)
    size = np.maximum(np.abs(h.lower), size if size > DUST else 1.0)
    met = crossed & (h.lower - h.upper <= DUST * size)
    middle = np.where(np.abs(h.lower) < np.abs(h.upper), h.lower, h.upper)
    return replace(h, lower=np.where(met, middle, h.lower), upper=np.where(met, middle, h.upper))


def _is_linear_constraint(piece: Piece) -> bool:
    return isinstance(piece.function, Piecewise) and piece.limit is None and piece.is_constraint


def _row_sizes(piece: Piece) -> Floats:
    """Σ|a| for each row."""
    design = piece.design
    return design.matrix.absolute_apply(np.ones(design.matrix.shape[1])) + design.intercept


def bounded_sizes(h: Separable) -> Floats:
    """The largest finite bound on each unknown; zero where there is none."""
    ends = np.abs([h.lower, h.upper])
    return np.asarray(np.where(np.isfinite(ends), ends, 0).max(axis=0))


def _implied_sizes(piece: Piece) -> Floats:
    """For each row, the size of coefficients that would balance its right side or target."""
    if piece.offset is None:
        return np.zeros(piece.design.shape[0])
    rows = _row_sizes(piece)
    return np.asarray(np.divide(np.abs(piece.offset), rows, out=0 * rows, where=rows > 0))


def _without_dusty_sides(piece: Piece, program: Program) -> Piece:
    if piece.offset is None or not _are_faint(piece.offset).any():
        return piece
    first = int(piece.design.intercept)
    scale = piece.design.matrix.absolute_apply(_unknowns_sizes(program)[first:])
    is_dust = _are_faint(piece.offset) & (np.abs(piece.offset) <= DUST * scale)
    is_dust |= (scale == 0) & _are_cancelled(piece.offset, 1.0)
    return replace(piece, offset=np.where(is_dust, 0.0, piece.offset))


def _unknowns_sizes(program: Program) -> Floats:
    """The most that each unknown's bounds or rows ask of it, or failing that any unknown's."""
    sizes = bounded_sizes(program.penalty)
    for piece in program.with_loss:
        if piece.offset is not None and piece.design.matrix.is_explicit:
            implied = _implied_sizes(piece) * ~_are_cancelled(piece.offset, 1.0)
            design = piece.design
            held = design.compressed() if design.intercept else design.matrix.compressed()
            rows, columns, values = entries_of(held.tocsc())
            np.maximum.at(sizes, columns, implied[rows] * (values != 0))
    # Where nothing has a size, what is left of a cancelled sum came from numbers near one.
    usual = sizes.max() or 1.0
    return np.minimum(np.where(sizes > DUST * usual, sizes, usual), LARGEST_SIZE)


def _are_faint(values: Floats) -> Mask:
    return np.asarray((np.abs(values) <= DUST * LARGEST_SIZE) & (values != 0))


def _are_cancelled(values: Floats, size: float) -> Mask:
    """What is left of 0.1 + 0.2 - 0.3 has only a few bits. A true 1e-17 has all of them."""
    bits = np.frexp(values)[0] * 2.0**_DUST_BITS
    is_short: Mask = bits == np.round(bits)
    return _are_faint(values) & (np.abs(values) <= DUST * size) & is_short


def _with_ceiling(program: Program) -> Program:
    """Beside a wild target, side, bound or cost, note how large an ordinary coefficient can be."""
    if not program.pieces:
        return program
    h, pieces = program.penalty, program.with_loss
    forced = np.abs(h.project(np.zeros(len(h.l1)))) if h.has_bounds else np.zeros(0)
    sides = [p.offset for p in pieces if p.is_constraint and p.offset is not None]
    wild = [piece for piece in pieces if piece.has_wild_rows and not piece.is_constraint]
    if wild:
        unit = max(typical(_implied_sizes(piece)) for piece in wild)
    elif holds_wild(np.concatenate([forced, *sides]), linear_costs(program)):
        unit = typical(np.concatenate([bounded_sizes(h), *map(_implied_sizes, pieces)]))
    else:
        return program
    ceiling = WILD**2 * unit or np.inf
    return replace(program, pieces=tuple(replace(p, ceiling=ceiling) for p in program.pieces))
