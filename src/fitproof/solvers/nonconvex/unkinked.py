"""Near a point, treat norms and curved convex limits as the smooth functions that they are there.

A cone solver places a point on a curved surface to only half its digits. Newton's method, on the
same surface as a smooth function, gives the rest.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from fitproof.arrays import Floats
from fitproof.functions.kinked import GroupNorm, Piecewise
from fitproof.functions.nonconvex import Curved
from fitproof.functions.smooth import SmoothFunction
from fitproof.program.nonconvex import NonConvexPiece
from fitproof.program.point import Dual
from fitproof.program.program import Piece, Program


@dataclass(frozen=True, eq=False)
class _Lengths(Curved):
    """A sum of norms in which any group that is held at zero has a factor of zero."""

    norm: GroupNorm

    def value(self, z: Floats) -> float:
        return self.norm.value(z)

    def gradient(self, z: Floats) -> Floats:
        lengths = self.norm.lengths(z)
        return z * (self.norm.factors / np.where(lengths > 0, lengths, 1))[self.norm.groups]


@dataclass(frozen=True, eq=False)
class _Convex(Curved):
    function: SmoothFunction

    def value(self, z: Floats) -> float:
        return self.function.evaluate(z)[0]

    def gradient(self, z: Floats) -> Floats:
        return self.function.evaluate(z)[1]


@dataclass(frozen=True, eq=False)
class Unkinked:
    """The pieces stay in their places. After them come those that hold groups at zero.

    Attributes
    ----------
    holders
        For each norm's place, the place of the piece that holds its zeros.
    """

    program: Program
    holders: dict[int, int]

    @classmethod
    def at(cls, program: Program, theta: Floats) -> "Unkinked":
        pieces, holders = list(program.pieces), {}
        for place, piece in enumerate(program.pieces):
            function = piece.function
            if isinstance(function, GroupNorm):
                reach = function.lengths(piece.reach(theta))
                is_zero = function.lengths(piece.argument(theta)) <= 1e-9 * reach
                smooth = _Lengths(replace(function, factors=function.factors * ~is_zero))
                pieces[place], holders[place] = _curved(piece, smooth), len(pieces)
                ends = np.where(is_zero[function.groups], np.inf, 0)
                pieces.append(Piece(Piecewise(-ends, ends), piece.design, piece.offset))
            elif piece.is_smooth and piece.limit is not None:
                pieces[place] = _curved(piece, _Convex(function))
        return cls(replace(program, pieces=tuple(pieces)), holders)

    def whole_duals(self, theta: Floats, duals: Sequence[Dual] | None) -> list[Dual] | None:
        """These duals of its own pieces as duals of the program that it came from."""
        if duals is None:
            return None
        whole = list(duals[: len(duals) - len(self.holders)])
        for place, holder in self.holders.items():
            piece, multiplier, held = (
                self.program.pieces[place],
                duals[place].multiplier,
                duals[holder].u,
            )
            weight = piece.weight if piece.limit is None else multiplier
            u = weight * piece.function.gradient(piece.argument(theta))
            if held is not None:
                u += self.program.pieces[holder].function.project_dual(held)
            whole[place] = Dual(u, multiplier)
        return whole


def _curved(piece: Piece, function: Curved) -> Piece:
    return NonConvexPiece(function, piece.design, piece.offset, piece.weight, piece.limit)
