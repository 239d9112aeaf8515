"""The sizes that the data give to the unknowns, and what is only rounding dust beside them."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from fitproof.arrays import EPS, Floats, Mask, typical
from fitproof.functions.kinked import Piecewise
from fitproof.operators.dense import DenseMatrix
from fitproof.operators.design import Design
from fitproof.operators.matrix import BLOCK_ENTRIES
from fitproof.operators.sparse import SparseMatrix, entries_of
from fitproof.operators.stacked import Padded, Stacked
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
# Nobody writes a number of few bits below this, but as a power of two.
_SMALL = 2.0**-14
# A number of so few digits was written by somebody.
_ROUND_DIGITS = 8


def without_dust(program: Program) -> Program:
    """With zero for what cancelled sums have left in the constraints' entries and right sides.

    Beside wild data, each piece is also told how large an ordinary coefficient can be.
    """
    if not any(map(_has_sides, program.pieces)):
        return _with_ceiling(program)
    pieces = tuple(
        _without_dusty_sides(_without_dusty_entries(p), program) if _has_sides(p) else p
        for p in program.pieces
    )
    clean = program if pieces == program.pieces else replace(program, pieces=pieces)
    return _with_ceiling(program if clean is program or _has_tiny_units(clean) else clean)


def are_dust(values: Any, sizes: Any) -> Mask:
    """Whether each may be what is left of a sum that cancels, from terms of these sizes.

    A fused product or a later factor gives such a remainder all its bits, but never a round number.
    """
    is_small = np.abs(values) <= DUST * sizes
    return np.asarray(_are_cancelled(values) | (is_small & ~_are_round(values)))


def _has_tiny_units(program: Program) -> bool:
    """Whether true numbers are small powers of two, so that few bits are no sign of dust."""
    h, numbers = program.penalty, [linear_costs(program)]
    for piece in filter(_has_sides, program.pieces):
        numbers += [written_entries(piece), piece.argument(np.zeros(program.loss.size))]
    sizes = np.abs(np.concatenate([h.lower, h.upper, *numbers]))
    return bool(_are_short(sizes[(sizes > DUST) & (sizes < _SMALL)]).any())


def written_entries(piece: Piece) -> Floats:
    """Those that are written out. Rows with two ends are stacked under themselves."""
    matrix = piece.transform
    matrix = matrix.parts[0].matrix if isinstance(matrix, Stacked) else matrix
    if isinstance(matrix, DenseMatrix):
        return matrix.dense().ravel("K")
    return np.asarray(matrix.csc.data) if isinstance(matrix, SparseMatrix) else np.zeros(0)


def _without_dusty_entries(piece: Piece) -> Piece:
    entries = written_entries(piece)
    blocks = (entries[k : k + BLOCK_ENTRIES] for k in range(0, len(entries), BLOCK_ENTRIES))
    if piece.transform is None or not any(_are_faint(block).any() for block in blocks):
        return piece
    held = sparse.csc_array(piece.transform.compressed(), copy=True)
    rows, columns, values = entries_of(held)
    sizes, is_short = np.abs(values), _are_short(values)
    sure = sizes * ~(is_short & _are_faint(values))
    widest, tallest = (np.zeros(count) for count in held.shape)
    np.maximum.at(widest, rows, sure)
    np.maximum.at(tallest, columns, sure)
    # An entry is small beside its row if its column's unit is, so it must be small beside both.
    beside = np.clip(np.minimum(widest[rows], tallest[columns]), 1.0, LARGEST_SIZE)
    if not (is_dust := is_short & (sizes <= DUST * beside)).any():
        return piece
    held.data[is_dust] = 0.0
    clean = SparseMatrix(held) if piece.transform.is_sparse else DenseMatrix(held.toarray())
    return replace(piece, design=Design.of(Padded(clean, piece.design.shape[1] - held.shape[1])))


def with_met_bounds(h: Separable) -> Separable:
    """With bounds that cross only by dust made to meet."""
    if not h.has_bounds or not (crossed := h.lower > h.upper).any():
        return h
    size = np.maximum(np.abs(h.lower), min(bounded_sizes(h).max(), LARGEST_SIZE))
    met = crossed & are_dust(np.where(crossed, h.lower - h.upper, 0.0), size)
    middle = np.where(np.abs(h.lower) < np.abs(h.upper), h.lower, h.upper)
    return replace(h, lower=np.where(met, middle, h.lower), upper=np.where(met, middle, h.upper))


def _has_sides(piece: Piece) -> bool:
    """Any linear constraint, also one on an operator or one that has costs too."""
    return isinstance(piece.function, Piecewise) and piece.limit is None and piece.is_constraint


def _row_sizes(piece: Piece, sizes: Floats | None = None) -> Floats:
    """Σ|a| for each row, with unknowns of these sizes or of one."""
    sizes = np.ones(piece.design.shape[1]) if sizes is None else sizes
    first = int(piece.design.intercept)
    return np.asarray(piece.design.matrix.absolute_apply(sizes[first:]) + sizes[:first].sum())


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
    scale = _row_sizes(piece, _unknowns_sizes(program))
    is_dust = _are_faint(piece.offset) & are_dust(piece.offset, scale)
    return replace(piece, offset=np.where(is_dust, 0.0, piece.offset))


def _unknowns_sizes(program: Program) -> Floats:
    """The most that each unknown's bounds or rows ask of it."""
    sizes = bounded_sizes(program.penalty)
    for piece in program.with_loss:
        if piece.offset is not None and piece.design.matrix.is_explicit:
            implied = _implied_sizes(piece) * ~_are_cancelled(piece.offset)
            design = piece.design
            held = design.compressed() if design.intercept else design.matrix.compressed()
            rows, columns, values = entries_of(held.tocsc())
            np.maximum.at(sizes, columns, implied[rows] * (values != 0))
    # Where nothing has a size, what is left of a cancelled sum came from numbers near one.
    return np.minimum(np.where(sizes > 0, sizes, min(sizes.max() or 1.0, 1.0)), LARGEST_SIZE)


def _are_faint(values: Floats) -> Mask:
    return np.asarray((np.abs(values) <= DUST * LARGEST_SIZE) & (values != 0))


def _are_short(values: Floats) -> Mask:
    """What is left of 0.1 + 0.2 - 0.3 has only a few bits. A true 1e-17 has all of them."""
    bits = np.frexp(values)[0] * 2.0**_DUST_BITS
    return np.asarray((bits == np.round(bits)) & (values != 0))


def _are_round(values: Floats) -> Mask:
    """Such as 1e-14, or 3 * 2.5e-17."""
    with np.errstate(all="ignore"):
        digits = values / 10.0 ** (np.ceil(np.log10(np.abs(values))) - _ROUND_DIGITS)
        return np.asarray(np.abs(digits - np.round(digits)) < DUST * np.abs(digits))


def _are_cancelled(values: Floats) -> Mask:
    return _are_short(values) & (np.abs(values) <= DUST)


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
