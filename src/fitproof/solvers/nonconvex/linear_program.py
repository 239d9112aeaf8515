"""A piecewise linear program over zeros and ones, as matrices scaled for HiGHS."""

import time
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from fitproof.arrays import Floats
from fitproof.terms.convex import MaxAbs
from fitproof.terms.landscape import is_linear
from fitproof.terms.program import Piece, Program
from fitproof.threads import interruptibly

# HiGHS lets a row be out by 1e-6 whatever its size, so each row is given this size.
_ROW_SIZE = 1e3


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
    is_binary: Floats
    units: Floats

    @classmethod
    def of(cls, program: Program, skip: int) -> "LinearProgram":
        h, size = program.penalty, program.loss.size
        units = np.ones(size)
        losses = (piece for piece in program.pieces if piece.design.intercept)
        units[:skip] = (
            max((np.median(p.reach(units * (h.upper == 1))) for p in losses), default=0) or 1
        )
        blocks = [_Block.of(piece, units) for piece in program.pieces]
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
        row[0, skip : skip + len(chosen)] = 1 - 2 * chosen
        low, high = np.append(self.low, 1 - chosen.sum()), np.append(self.high, np.inf)
        return replace(self, A=sparse.vstack([self.A, sparse.csr_array(row)]), low=low, high=high)

    def solve(self, scale: float, tol: float, deadline: float) -> Any:
        from scipy.optimize import milp

        options = {"mip_rel_gap": tol / 10, "time_limit": max(deadline - time.monotonic(), 0)}
        return interruptibly(
            lambda: milp(
                scale * self.cost,
                integrality=self.is_binary,
                bounds=(self.lower, self.upper),
                constraints=[(self.A, self.low, self.high)] if len(self.low) else None,
                options=options,
            )
        )


@dataclass(frozen=True, eq=False)
class _Block:
    """One piece: low ≤ A θ + B t ≤ high for its own t ≥ 0, at linear·θ + cost·t + constant."""

    A: Any
    B: Any
    low: Floats
    high: Floats
    cost: Floats
    linear: Floats | float = 0.0
    constant: float = 0.0

    @classmethod
    def of(cls, piece: Piece, units: Floats) -> "_Block":
        A = sparse.csr_array(piece.design.compressed() @ sparse.diags_array(units))
        offset, function = piece.argument(0 * units), piece.weighted
        if is_linear(piece):
            none = np.zeros(0)
            costs = A.T @ function.low, float(function.low @ offset)
            return cls(A[:0], sparse.csr_array((0, 0)), none, none, none, *costs)
        largest = np.maximum(abs(A).max(axis=1).toarray().ravel(), np.abs(offset))
        sizes = np.where(largest > 0, largest, largest.max() or 1.0) / _ROW_SIZE
        A, target = sparse.diags_array(1 / sizes) @ A, -offset / sizes
        if isinstance(function, MaxAbs):
            block = cls._of_largest(A, target, function.weights * sizes)
        else:
            block = cls._of_sum(A, target, function.low * sizes, function.high * sizes)
        return block if piece.limit is None else block._held_below(piece.limit)

    @classmethod
    def _of_sum(cls, A: Any, target: Floats, low: Floats, high: Floats) -> "_Block":
        """A side that costs nothing is left open, and one that is forbidden has no variable."""
        slopes, identity = np.append(high, -low), sparse.eye_array(len(target), format="csc")
        paid = np.isfinite(slopes) & (slopes != 0)
        B = sparse.hstack([-identity, identity], format="csc")[:, np.flatnonzero(paid)]
        ends = np.where(low == 0, -np.inf, target), np.where(high == 0, np.inf, target)
        return cls(A, B, *ends, slopes[paid])

    @classmethod
    def _of_largest(cls, A: Any, target: Floats, weights: Floats) -> "_Block":
        B = sparse.csr_array(np.tile(-weights.max() / weights, 2)[:, None])
        high = np.append(target, -target)
        return cls(sparse.vstack([A, -A]), B, high - np.inf, high, weights.max(keepdims=True))

    def _held_below(self, limit: float) -> "_Block":
        return _Block(
            sparse.vstack([self.A, sparse.csr_array((1, self.A.shape[1]))]),
            sparse.vstack([self.B, sparse.csr_array(self.cost[None] * _ROW_SIZE / limit)]),
            np.append(self.low, -np.inf),
            np.append(self.high, _ROW_SIZE),
            0 * self.cost,
        )
