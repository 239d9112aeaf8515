"""A piecewise linear program over zeros and ones, as matrices scaled for HiGHS."""

import math
import time
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from fitproof.arrays import Floats
from fitproof.functions.kinked import MaxAbs
from fitproof.program.program import EXACT, Piece, Program
from fitproof.program.smooth_part import is_linear
from fitproof.threads import interruptibly

# HiGHS lets a row be out by 1e-6 whatever its size, so each row is given this size.
_ROW_SIZE = 1e3
# It lets a whole number be out by 1e-6 too, which times a digit of this base is far below one.
_BASE = 1024.0
# This share of a row's largest entry is well clear of both.
_RESOLUTION = 1e-5


@dataclass(frozen=True, eq=False)
class Incumbent:
    """HiGHS's best point, if it has one, with its value, and a value that no point is below."""

    x: Floats | None
    value: float
    floor: float
    is_complete: bool


@dataclass(frozen=True, eq=False)
class LinearProgram:
    """Minimise cost·v + constant, with low ≤ A v ≤ high and lower ≤ v ≤ upper.

    v is θ/units, followed by the amounts that the pieces' rows go over and under.
    """

    cost: Floats
    constant: float
    A: Any
    low: Floats
    high: Floats
    lower: Floats
    upper: Floats
    is_whole: Floats
    units: Floats

    @classmethod
    def of(cls, program: Program, skip: int) -> "LinearProgram":
        h, size = program.penalty, program.loss.size
        units = np.ones(size)
        losses = (piece for piece in program.pieces if piece.design.intercept)
        units[:skip] = (
            max((np.median(p.reach(units * (h.upper == 1))) for p in losses), default=0) or 1
        )
        blocks = [_PieceRows.of(piece, units) for piece in program.pieces]
        own = h.l1 + h.l2 / 2 + sum(block.linear for block in blocks)
        extra = np.concatenate([[], *(block.cost for block in blocks)])
        left = sparse.vstack([sparse.csr_array((0, size)), *(block.A for block in blocks)])
        right = sparse.block_diag([sparse.csr_array((0, 0)), *(block.B for block in blocks)])
        return cls(
            np.append(own, extra),
            sum(block.constant for block in blocks),
            sparse.hstack([left, right], format="csr"),
            np.concatenate([[], *(block.low for block in blocks)]),
            np.concatenate([[], *(block.high for block in blocks)]),
            np.append(h.lower, 0 * extra),
            np.append(h.upper, np.full(len(extra), np.inf)),
            np.append(np.arange(size) >= skip, 0 * extra),
            units,
        )

    def without(self, chosen: Floats, skip: int) -> "LinearProgram":
        """With one point of zeros and ones cut off."""
        row = np.zeros((1, len(self.cost)))
        row[0, skip : skip + len(chosen)] = 2 * chosen - 1
        return self._with_rows(row, np.array([chosen.sum() - 1]))

    def with_exact_row(self, row: Floats, side: float) -> "LinearProgram":
        """With row·θ ≤ side added digit by digit, which leaves HiGHS's tolerances no room.

        As in long addition, each place passes a whole number on to the next.
        """
        numbers, total = np.append(row, side), np.abs(row).sum() + abs(side)
        if (numbers != np.round(numbers)).any() or total > 2.0**53:
            numbers = np.round(np.ldexp(numbers, 52 - math.frexp(total)[1]))
            numbers[-1] += 2 * EXACT * abs(numbers[-1]) // 1 + np.count_nonzero(row)
        digits = []
        while np.abs(numbers).max() > _BASE:
            numbers, rest = np.divmod(numbers, _BASE)
            digits.append(rest)
        places, carries = np.array([*digits, numbers]), len(digits)
        passed = np.eye(carries + 1, carries, -1) - _BASE * np.eye(carries + 1, carries)
        between = np.zeros((carries + 1, len(self.cost) - len(row)))
        wider = replace(
            self,
            cost=np.pad(self.cost, (0, carries)),
            A=sparse.hstack([self.A, sparse.csr_array((self.A.shape[0], carries))]),
            lower=np.pad(self.lower, (0, carries)),
            upper=np.pad(self.upper, (0, carries), constant_values=len(row) + 1),
            is_whole=np.pad(self.is_whole, (0, carries), constant_values=1),
        )
        return wider._with_rows(np.hstack([places[:, :-1], between, passed]), places[:, -1])

    def _with_rows(self, rows: Floats, sides: Floats) -> "LinearProgram":
        low, high = np.append(self.low, sides - np.inf), np.append(self.high, sides)
        return replace(self, A=sparse.vstack([self.A, sparse.csr_array(rows)]), low=low, high=high)

    def solve(self, scale: float, gap: float, deadline: float, presolve: bool = True) -> Incumbent:
        """Search to a relative `gap`, with the costs times `scale`."""
        import highspy

        highs, A = highspy.Highs(), sparse.csr_array(self.A)
        highs.silent()
        highs.setOptionValue("mip_rel_gap", gap)
        highs.setOptionValue("time_limit", max(deadline - time.monotonic(), 0.0))
        highs.setOptionValue("presolve", "on" if presolve else "off")
        columns = np.arange(len(self.cost), dtype=np.int32)
        stated = (
            highs.addVars(len(columns), self.lower, self.upper),
            highs.changeColsCost(len(columns), columns, scale * self.cost),
            highs.changeColsIntegrality(len(columns), columns, self.is_whole.astype(np.uint8)),
            highs.addRows(A.shape[0], self.low, self.high, A.nnz, A.indptr, A.indices, A.data),
        )
        if highspy.HighsStatus.kError in stated:
            return Incumbent(None, math.inf, -math.inf, False)
        interruptibly(highs.run, stop=lambda: highs.setOptionValue("time_limit", 0.0))
        status, info = highs.getModelStatus(), highs.getInfo()
        if status == highspy.HighsModelStatus.kInfeasible:
            return Incumbent(None, math.inf, math.inf, True)
        if not (found := highs.getSolution()).value_valid:
            return Incumbent(None, math.inf, -math.inf, False)
        value, floor = np.divide([info.objective_function_value, info.mip_dual_bound], scale)
        is_complete = status == highspy.HighsModelStatus.kOptimal
        return Incumbent(
            np.array(found.col_value), value + self.constant, floor + self.constant, is_complete
        )


@dataclass(frozen=True, eq=False)
class _PieceRows:
    """One piece: low ≤ A θ + B t ≤ high for its own t ≥ 0, at linear·θ + cost·t + constant."""

    A: Any
    B: Any
    low: Floats
    high: Floats
    cost: Floats
    linear: Floats | float = 0.0
    constant: float = 0.0

    @classmethod
    def of(cls, piece: Piece, units: Floats) -> "_PieceRows":
        A = sparse.csr_array(piece.design.compressed() @ sparse.diags_array(units))
        offset, function = piece.argument(0 * units), piece.weighted
        if is_linear(piece):
            none = np.zeros(0)
            costs = A.T @ function.low, float(function.low @ offset)
            return cls(A[:0], sparse.csr_array((0, 0)), none, none, none, *costs)
        largest = np.maximum(abs(A).max(axis=1).toarray().ravel(), np.abs(offset))
        if isinstance(function, MaxAbs):  # Its rows share one variable, and so one unit.
            largest = (function.weights * largest).max() / function.weights
        sizes = np.where(largest > 0, largest, largest.max() or 1.0) / _ROW_SIZE
        A, target = sparse.diags_array(1 / sizes) @ A, -offset / sizes
        if isinstance(function, MaxAbs):
            block = cls._of_largest(A, target, function.weights * sizes)
        elif piece.is_constraint and piece.limit is None and not piece.design.intercept:
            block = cls._of_sum(A, target, function.low, function.high)._loosened(largest)
        else:
            block = cls._of_sum(A, target, function.low * sizes, function.high * sizes)
        return block if piece.limit is None else block._held_below(piece.limit)

    @classmethod
    def _of_sum(cls, A: Any, target: Floats, low: Floats, high: Floats) -> "_PieceRows":
        """A side that costs nothing is left open, and one that is forbidden has no variable."""
        slopes, identity = np.append(high, -low), sparse.eye_array(len(target), format="csc")
        paid = np.isfinite(slopes) & (slopes != 0)
        B = sparse.hstack([-identity, identity], format="csc")[:, np.flatnonzero(paid)]
        ends = np.where(low == 0, -np.inf, target), np.where(high == 0, np.inf, target)
        return cls(A, B, *ends, slopes[paid])

    @classmethod
    def _of_largest(cls, A: Any, target: Floats, weights: Floats) -> "_PieceRows":
        B = sparse.csr_array(np.tile(-weights.max() / weights, 2)[:, None])
        high = np.append(target, -target)
        return cls(sparse.vstack([A, -A]), B, high - np.inf, high, weights.max(keepdims=True))

    def _loosened(self, largest: Floats) -> "_PieceRows":
        """With room to spare in rows that have more digits than HiGHS tells apart.

        It could lose a point of such a row. One that it lets by is found, and the row made exact.
        """
        A = sparse.csr_array(self.A)
        faint = A.copy()
        faint.data *= np.abs(faint.data) < _RESOLUTION * _ROW_SIZE
        lost = abs(faint).sum(axis=1)
        room = lost + _RESOLUTION * _ROW_SIZE * ((lost > 0) | (largest * _RESOLUTION > 1))
        return replace(self, A=A - faint, low=self.low - room, high=self.high + room)

    def _held_below(self, limit: float) -> "_PieceRows":
        return _PieceRows(
            sparse.vstack([self.A, sparse.csr_array((1, self.A.shape[1]))]),
            sparse.vstack([self.B, sparse.csr_array(self.cost[None] * _ROW_SIZE / limit)]),
            np.append(self.low, -np.inf),
            np.append(self.high, _ROW_SIZE),
            0 * self.cost,
        )
