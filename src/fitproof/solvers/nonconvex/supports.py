"""A count's price and limit, and the convex fit on each set of coefficients."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from fitproof.arrays import Floats, Mask
from fitproof.functions.nonconvex import Count
from fitproof.program.nonconvex import NonConvexPiece, nonconvex_pieces
from fitproof.program.point import Dual
from fitproof.program.program import Program
from fitproof.solvers.nonconvex.base import not_only
from fitproof.solvers.solver import Context


@dataclass(frozen=True, eq=False)
class Counting:
    """price·count, for a count of at most `most` among the entries of one piece."""

    piece: NonConvexPiece
    price: float
    most: int

    @staticmethod
    def decline(program: Program) -> str | None:
        if reason := not_only(program, Count, "L0"):
            return reason
        first, *others = nonconvex_pieces(program)
        agree = all(_count_alike(first, other) for other in others)
        return None if agree else "it handles L0 under one transform only"

    @classmethod
    def of(cls, program: Program) -> "Counting":
        pieces = nonconvex_pieces(program)
        limits = [int(piece.limit) for piece in pieces if piece.limit is not None]
        price = sum(piece.weight for piece in pieces if piece.limit is None)
        return cls(pieces[0], price, min([*limits, pieces[0].design.shape[0]]))

    def cost(self, fit: "SubsetFit") -> float:
        size = np.count_nonzero(fit.used)
        return fit.value + self.price * size if size <= self.most else math.inf


def _count_alike(a: NonConvexPiece, b: NonConvexPiece) -> bool:
    if a.diagonal is not None and b.diagonal is not None:
        return np.array_equal(a.diagonal != 0, b.diagonal != 0)
    return a.is_first_difference and b.is_first_difference


@dataclass(frozen=True, eq=False)
class SubsetFit:
    """The least value of the convex terms with some counted coefficients at zero.

    Attributes
    ----------
    used
        The counted coefficients that are not zero.
    value, lower
        Infinite where no point was found, and where none exists.
    falls
        Whether the value falls for ever.
    """

    theta: Floats
    used: Mask
    value: float
    lower: float
    duals: Sequence[Dual] | None = None
    falls: bool = False


class Supports:
    """Fits of a convex program, kept for the next strength of a path."""

    def __init__(self, program: Program, counted: Mask, context: Context) -> None:
        h = program.penalty
        self.program, self.counted, self.context = program, counted, context
        self.forced: Mask = counted & ((h.lower > 0) | (h.upper < 0))
        self.fits: dict[bytes, SubsetFit] = {}

    def fit(self, kept: Mask, start: Floats) -> SubsetFit:
        """The fit in which only these of the counted coefficients may be other than zero."""
        kept = (kept & self.counted) | self.forced
        key = np.packbits(kept).tobytes()
        if key not in self.fits:
            self.fits[key] = self._solve(kept, start)
        return self.fits[key]

    def _solve(self, kept: Mask, start: Floats) -> SubsetFit:
        whole, theta = self.program, np.zeros(len(kept))
        columns = np.flatnonzero(kept | ~self.counted)
        if len(columns) == 0:
            found = self.context.solve(replace(whole, penalty=whole.penalty.held(~kept)), theta)
        else:
            part = Program(
                whole.loss.on(whole.loss.design.columns(columns)),
                whole.penalty.take(columns),
                tuple(replace(p, design=p.design.columns(columns)) for p in whole.pieces),
            )
            found = self.context.solve(part, start[columns])
            theta[columns] = found.point.theta
        used = kept if found.falls else kept & (theta != 0)
        return SubsetFit(theta, used, found.value, found.lower, found.point.duals, found.falls)
