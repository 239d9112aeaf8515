"""Pieces that are not convex, and what a solver may offer about them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fitproof.arrays import EPS, Floats, Mask
from fitproof.functions.nonconvex import Count, Curved, NonConvex, Region
from fitproof.operators.transforms import DifferenceMatrix
from fitproof.program.point import Dual, Point, SmoothLoss
from fitproof.program.program import Piece, Program


@dataclass(frozen=True, eq=False)
class NonConvexPiece(Piece):
    """A piece whose function is `NonConvex`. Its weight is positive, and its limit any number.

    Attributes
    ----------
    extent
        The size of each entry of θ at the user's start: the only length there is, where the answer
        is zero.
    is_mirror
        Whether its limit and that of the piece before it make an equality.
    """

    extent: Floats | float = 0.0
    is_mirror: bool = False

    @property
    def is_constraint(self) -> bool:
        return self.limit is not None or isinstance(self.function, Region)

    @property
    def is_first_difference(self) -> bool:
        matrix = self.transform
        return isinstance(matrix, DifferenceMatrix) and matrix.order == len(matrix.layout) == 1

    def argument(self, theta: Floats) -> Floats:
        """Aθ. For a count, an entry that is only what rounding left of a sum is zero."""
        z = super().argument(theta)
        if not isinstance(self.function, Count):
            return z
        if self.diagonal is not None or self.is_first_difference:
            return z
        sizes = np.abs(theta[len(theta) - self.transform.shape[1] :])
        # A solve leaves each entry about twelve digits, and dust from the largest.
        noise = self.transform.absolute_apply(1e-12 * sizes + 64 * EPS * sizes.max())
        return np.where(np.abs(z) > noise, z, 0.0)

    def zeros(self, theta: Floats) -> Mask:
        return np.asarray(self.argument(theta) == 0)

    def violation(self, theta: Floats) -> float:
        if not self.is_constraint:
            return 0.0
        z = self.argument(theta)
        if self.limit is None:
            return float(self.function.distance(z))
        excess = self.level(z) - self.limit
        if excess <= 0:
            return 0.0
        scale = abs(self.limit)
        if isinstance(self.function, Curved):  # A limit of zero has no scale of its own.
            sizes = np.abs(theta) + 1e-6 * self.extent
            scale = scale or float(np.abs(self.design.adjoint(self.function.gradient(z))) @ sizes)
        share = excess / (scale or excess)
        return share if math.isfinite(share) else math.inf


class Offer(Point):
    """A point of a non-convex program, with a solver's evidence for a lower bound.

    Attributes
    ----------
    floor
        What an exhaustive search found no point to be below.
    relaxed
        A point of the program's convex relaxation, with its duals.
    """

    def __init__(
        self,
        loss: SmoothLoss,
        theta: Floats,
        duals: Sequence[Dual] | None = None,
        floor: float = -math.inf,
        relaxed: Point | None = None,
    ) -> None:
        super().__init__(loss, theta)
        self.duals, self.floor, self.relaxed = duals, floor, relaxed


def nonconvex_pieces(program: Program, kind: type = NonConvex) -> list[NonConvexPiece]:
    """The pieces whose function is of this kind."""
    return [
        piece
        for piece in program.pieces
        if isinstance(piece, NonConvexPiece) and isinstance(piece.function, kind)
    ]


def is_convex(program: Program) -> bool:
    return not (program.pieces and nonconvex_pieces(program))


def convex_part(program: Program) -> Program:
    """The program without its non-convex pieces."""
    pieces = (piece for piece in program.pieces if not isinstance(piece, NonConvexPiece))
    return Program(program.loss, program.penalty, tuple(pieces))
