"""A linear, quadratic or integer program in far-flung units, restated in ones that suit it.

Every unit is a power of two, so the restated program is exactly the same one, with the same
objective. Solvers and proofs then see the same numbers whatever units the user chose.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from fitproof.arrays import Floats
from fitproof.functions.nonconvex import Whole
from fitproof.operators.dense import DenseMatrix
from fitproof.operators.design import Design
from fitproof.operators.sparse import SparseMatrix, entries_of
from fitproof.operators.square_roots import DenseRoot, SparseRoot
from fitproof.operators.stacked import Padded
from fitproof.program.dust import DUST, without_doubtful_dust, without_dust, written_entries
from fitproof.program.natural_sizes import natural_sizes
from fitproof.program.point import Point
from fitproof.program.program import Piece, Program
from fitproof.program.smooth_part import is_linear, is_linear_constraint, linear_costs, square_of
from fitproof.program.standard_form import power_of_two

# Numbers within this factor of one are solved as they stand.
_FAR = 2.0**24
# If units bring every number within this factor of one, none of them was rounding dust.
_EVEN = 2.0**10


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
        if program.has_loss or not all(map(_can_restate, program.pieces)):
            return None
        if (reach := _reach(program)) <= _FAR:
            return None
        clean = without_dust(program)
        if any(map(is_linear_constraint, clean.pieces)):
            clean = without_doubtful_dust(clean) or clean
        if _reach(clean) <= _FAR:
            return None
        columns, rows, spread = _units(program)
        if not spread <= reach**0.5:
            return None
        h = program.penalty
        h = replace(h.in_units(columns), lower=h.lower / columns, upper=h.upper / columns)
        pieces = (_restated(p, own, columns) for p, own in zip(program.pieces, rows, strict=True))
        return cls(without_dust(Program(program.loss, h, tuple(pieces))), columns, rows, spread)

    def restored(self, point: Point) -> Point:
        """With its duals, in the user's units."""
        given = point.loss.at(point.theta * self.columns)
        if point.duals:
            pairs = zip(point.duals, self.rows, strict=True)
            given.duals = [d if d.u is None else replace(d, u=d.u / rows) for d, rows in pairs]
        return given


def swept(program: Program) -> Program:
    """Without its dust, unless that is only true numbers in small units."""
    clean = without_dust(program)
    balance = None if clean is program else Balance.of(program)
    return program if balance and balance.spread <= _EVEN else clean


def _can_restate(piece: Piece) -> bool:
    if piece.transform is None or piece.limit is not None or not piece.transform.is_explicit:
        return False
    is_cost = is_linear(piece) or square_of(piece) is not None
    return is_cost or is_linear_constraint(piece) or isinstance(piece.function, Whole)


def _reach(program: Program) -> float:
    """The largest factor between one and an entry, a side or a cost."""
    costs = np.abs(linear_costs(program))
    numbers = [costs[costs > DUST]]
    for piece in filter(is_linear_constraint, program.pieces):
        numbers += [written_entries(piece), _sides(piece)]
    sizes = [np.abs(each) for each in numbers]
    least = min(each.min(where=each > 0, initial=1.0) for each in sizes)
    return max(1 / float(least), *(float(each.max(initial=1.0)) for each in sizes))


def _sides(piece: Piece) -> Floats:
    return np.zeros(piece.design.shape[0]) if piece.offset is None else piece.offset


def _units(program: Program) -> tuple[Floats, tuple[Any, ...], float]:
    """Those of the unknowns and of each piece's rows, and the spread that they leave."""
    h, held = program.penalty, list(filter(is_linear_constraint, program.pieces))
    bends = sum((p.design.squared_norms(None) for p in program.pieces if p.is_smooth), h.l2)
    # The objective's slopes and bends are two more rows, which have no side.
    costs = sparse.csc_array(np.array([np.abs(linear_costs(program)) + h.l1, np.sqrt(bends)]))
    A = sparse.vstack([*(piece.design.compressed() for piece in held), costs], format="csc")
    sides = np.concatenate([*map(_sides, held), np.zeros(2)])
    columns = power_of_two(natural_sizes(A, [sides], [h.lower, h.upper], program.is_whole))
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
    if isinstance(piece.function, Whole):  # Whole numbers keep their unit.
        return piece
    is_sparse, Q = piece.transform.is_sparse, square_of(piece)
    entries = piece.design.compressed() if is_sparse else piece.design.matrix.dense()
    entries = entries * columns / np.reshape(rows, (-1, 1))
    kinds = (DenseMatrix, SparseMatrix) if Q is None else (DenseRoot, SparseRoot)
    matrix: Any = kinds[is_sparse](sparse.csc_array(entries) if is_sparse else entries)
    if Q is not None:
        square = Q * columns * columns[:, None]
        matrix.square = square.asformat(Q.format) if sparse.issparse(Q) else square
    offset = None if piece.offset is None else piece.offset / rows
    return replace(piece, design=Design.of(Padded(matrix, 0)), offset=offset, ceiling=np.inf)
