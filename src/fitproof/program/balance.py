"""A convex or integer program in far-flung units, restated in ones that suit it.

Every unit is a power of two, so the restated program is exactly the same one, with the same
objective. Solvers and proofs then see the same numbers whatever units the user chose.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from fitproof.arrays import Floats, Mask, norm
from fitproof.functions.entropy import NegativeEntropy
from fitproof.functions.kinked import GroupNorm, MaxAbs, Piecewise
from fitproof.functions.nonconvex import Whole
from fitproof.functions.norm_cones import NormCones
from fitproof.functions.smooth import RowSum
from fitproof.operators.dense import DenseMatrix
from fitproof.operators.design import Design
from fitproof.operators.sparse import SparseMatrix, entries_of
from fitproof.operators.square_roots import DenseRoot, SparseRoot
from fitproof.operators.stacked import Padded
from fitproof.program.budget import Budget
from fitproof.program.dust import DUST, without_dust, written_entries
from fitproof.program.natural_sizes import natural_sizes
from fitproof.program.point import Point
from fitproof.program.program import Piece, Program
from fitproof.program.shaped import Shaped
from fitproof.program.smooth_part import (
    Sum,
    is_linear,
    is_linear_constraint,
    linear_costs,
    square_of,
    with_parts,
)
from fitproof.program.standard_form import power_of_two

# Numbers within this factor of one are solved as they stand.
_FAR = 2.0**24
# And so is a fit in one unit, such as sums of money, which keeps its data and their structure.
_FAR_FOR_FITS = 2.0**40
# If units bring every number within this factor of one, none of them was rounding dust.
_EVEN = 2.0**10
_RESTATED = Piecewise | MaxAbs | GroupNorm | NormCones | RowSum | NegativeEntropy | Whole


@dataclass(frozen=True, eq=False)
class Balance:
    """`program` is on θ / `columns`, with each piece's rows divided by its `rows`.

    None of its entries, sides or costs is further than a factor `spread` from the rest of its row.
    """

    program: Program
    columns: Floats
    rows: tuple[Any, ...]
    spread: float

    @classmethod
    def of(cls, program: Program) -> "Balance | None":
        """None unless its numbers are far apart, and units explain most of that."""
        if not _can_restate(program) or (reach := _reach(program)) <= _FAR:
            return None
        if _reach(without_dust(program)) <= _FAR or Shaped.of(program):
            return None
        columns, rows, spread = _units(program)
        # Data have units of their own, which one tiny margin or loose limit must not upset.
        if not spread <= reach ** (1 / 3 if program.has_loss else 1 / 2):
            return None
        if program.has_loss and reach <= _FAR_FOR_FITS and columns.max() <= _EVEN * columns.min():
            return None
        h = program.penalty
        h = replace(h.in_units(columns), lower=h.lower / columns, upper=h.upper / columns)
        pieces = (_restated(p, own, columns) for p, own in zip(program.pieces, rows, strict=True))
        loss = program.loss
        loss = loss.on(_restated(Piece.of(loss), 1.0, columns).design) if program.has_loss else loss
        return cls(without_dust(Program(loss, h, tuple(pieces))), columns, rows, spread)

    def restored(self, point: Point, program: Program) -> Point:
        """With its duals, as a point of the user's `program`."""
        given = program.loss.at(point.theta * self.columns)
        if point.duals:
            pairs = zip(point.duals, self.rows, strict=True)
            given.duals = [d if d.u is None else replace(d, u=d.u / rows) for d, rows in pairs]
        return given


def swept(program: Program) -> Program:
    """Without its dust, unless that is only true numbers in small units."""
    clean = without_dust(program)
    balance = None if clean is program else Balance.of(program)
    return program if balance and balance.spread <= _EVEN else clean


def _can_restate(program: Program) -> bool:
    """A fit with no constraint or cost is left to solvers that scale its columns themselves."""
    if not any(piece.is_constraint or is_linear(piece) for piece in program.pieces):
        return False
    terms = _terms(program)
    if not all(isinstance(p.function, _RESTATED) and p.design.matrix.is_explicit for p in terms):
        return False
    data = (piece.design.matrix for piece in terms if not piece.is_on_coefficients)
    return all(isinstance(matrix, DenseMatrix | SparseMatrix) for matrix in data)


def _terms(program: Program) -> list[Piece]:
    return [*with_parts(program), *program.with_loss[: program.has_loss]]


def _lengths(piece: Piece) -> Floats:
    """How much a unit of each unknown counts in a term whose rows share one unit."""
    function, weights = piece.function, None
    if isinstance(function, Piecewise | MaxAbs | GroupNorm):
        weights = function.steepness(piece.design.shape[0]) ** 2
    return np.sqrt(piece.design.squared_norms(weights))


def _size(piece: Piece) -> float:
    """What those lengths add up to, if a limit or a target tells."""
    limit = (piece.limit or 0.0) ** (0.5 if piece.is_smooth else 1.0)
    return limit or norm(_sides(piece))


def _are_kept(program: Program) -> Mask:
    """The unknowns that can have no other unit: intercepts, whole numbers, and an entropy's."""
    terms, size = _terms(program), program.loss.size
    first = max(getattr(p.design.matrix, "skip", int(p.design.intercept)) for p in terms)
    has_entropy = any(isinstance(piece.function, NegativeEntropy) for piece in terms)
    is_kept = np.arange(size) < (size if has_entropy else first)
    return is_kept if program.is_whole is None else is_kept | program.is_whole


def _reach(program: Program) -> float:
    """The largest factor between one and an entry, a side or a cost."""
    costs = np.abs(linear_costs(program))
    numbers = [costs[costs > DUST]]
    for piece in filter(is_linear_constraint, program.pieces):
        numbers += [written_entries(piece), _sides(piece)]
    for piece in program.pieces:
        if piece.limit is not None or isinstance(piece.function, NormCones):
            numbers += map(_lengths, piece.function.parts if isinstance(piece, Budget) else [piece])
    sizes = [np.abs(each) for each in numbers]
    least = min(each.min(where=each > 0, initial=1.0) for each in sizes)
    return max(1 / float(least), *(float(each.max(initial=1.0)) for each in sizes))


def _sides(piece: Piece) -> Floats:
    return np.zeros(piece.design.shape[0]) if piece.offset is None else piece.offset


def _units(program: Program) -> tuple[Floats, tuple[Any, ...], float]:
    """Those of the unknowns and of each piece's rows, and the spread that they leave."""
    h, held = program.penalty, list(filter(is_linear_constraint, program.pieces))
    costs = [piece for piece in program.pieces if is_linear(piece)]
    others = [
        p for p in _terms(program) if not (p in held or p in costs or isinstance(p.function, Whole))
    ]
    # The objective's slopes and bends are two more rows, with no side. Any other term is one more.
    rest = np.array([np.abs(linear_costs(program)) + h.l1, np.sqrt(h.l2), *map(_lengths, others)])
    A = sparse.vstack(
        [*(p.design.compressed() for p in held), sparse.csc_array(rest)], format="csc"
    )
    sides = np.concatenate([*map(_sides, held), [0.0, 0.0, *map(_size, others)]])
    columns = power_of_two(natural_sizes(A, [sides], [h.lower, h.upper], _are_kept(program)))
    at, _, values = entries_of(sparse.hstack([A * columns, sides[:, None]], format="csc"))
    at, logs = at[values != 0], np.log2(np.abs(values[values != 0]))
    counts = np.maximum(np.bincount(at, minlength=len(sides)), 1)
    levels = np.round(np.bincount(at, logs, len(sides)) / counts)
    spread = float(2.0 ** np.abs(logs - levels[at]).max())
    if program.is_whole is not None:  # A row of whole numbers stays one, and so holds exactly.
        levels[(levels > 0) & (abs(A) @ ~program.is_whole == 0)] = 0
    cuts = np.cumsum([piece.design.shape[0] for piece in held], dtype=int)
    own = dict(zip(held, np.split(2.0**levels, cuts), strict=False))
    rows = tuple(own.get(piece, 1.0) for piece in program.pieces)
    return columns, rows, spread


def _restated(piece: Piece, rows: Any, columns: Floats) -> Piece:
    if isinstance(piece.function, Whole | NegativeEntropy):  # Their unknowns keep their unit.
        return piece
    if isinstance(piece, Budget):
        parts = tuple(_restated(part, 1.0, columns) for part in piece.function.parts)
        return replace(piece, function=Sum(parts))
    design, Q, given = piece.design, square_of(piece), piece.design.matrix
    given = given.inner if isinstance(given, Padded) else given
    first = len(columns) - given.shape[1]
    entries = given.compressed() if given.is_sparse else given.dense()
    entries = entries * columns[first:] / np.reshape(rows, (-1, 1))
    kinds = (DenseMatrix, SparseMatrix) if Q is None else (DenseRoot, SparseRoot)
    matrix: Any = kinds[given.is_sparse](sparse.csc_array(entries) if given.is_sparse else entries)
    if Q is not None:
        square = Q * columns * columns[:, None]
        matrix.square = square.asformat(Q.format) if sparse.issparse(Q) else square
    if piece.is_on_coefficients:
        design = Design.of(Padded(matrix, first))
    else:
        design = Design(matrix, design.intercept, design.shift * columns[first:])
    offset = None if piece.offset is None else piece.offset / rows
    return replace(piece, design=design, offset=offset, ceiling=np.inf)
