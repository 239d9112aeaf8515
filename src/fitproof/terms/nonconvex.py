"""Functions that are not convex, their pieces, and what a solver may offer about them."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fitproof.arrays import EPS, Floats, Mask
from fitproof.operators.transforms import DifferenceMatrix
from fitproof.terms.program import Dual, Piece, Program
from fitproof.terms.smooth import Point, SmoothLoss


class NonConvex(ABC):
    """A function that no convex solver takes."""

    # Whether it is never below zero.
    is_bounded = True

    @abstractmethod
    def value(self, z: Floats) -> float:
        """f(z)."""


class Count(NonConvex):
    """The number of entries that are not zero."""

    def value(self, z: Floats) -> float:
        return float(np.count_nonzero(z))


class Curved(NonConvex):
    """A differentiable function that may bend either way."""

    is_bounded = False

    @abstractmethod
    def gradient(self, z: Floats) -> Floats:
        """f'(z)."""


@dataclass(frozen=True, eq=False)
class Indefinite(Curved):
    """½ tr(WᵀQW) for a symmetric Q, where z lists W's rows."""

    Q: Any

    def value(self, z: Floats) -> float:
        return float(z @ self.gradient(z)) / 2

    def gradient(self, z: Floats) -> Floats:
        return np.ravel(self.Q @ z.reshape(self.Q.shape[0], -1))


class Region(NonConvex):
    """The constraint that z lies in a set."""

    def value(self, z: Floats) -> float:
        return 0.0

    @abstractmethod
    def distance(self, z: Floats) -> float:
        """How far z is outside, as a share of the set's size."""


class ZeroOrOne(Region):
    """Every entry is exactly 0 or 1."""

    def distance(self, z: Floats) -> float:
        return float(np.minimum(np.abs(z), np.abs(z - 1)).max())


@dataclass(frozen=True, eq=False)
class Stiefel(Region):
    """WᵀW = I, where z lists the rows of a W with this many columns."""

    columns: int

    def matrix(self, z: Floats) -> Floats:
        return z.reshape(-1, self.columns)

    def distance(self, z: Floats) -> float:
        W = self.matrix(z)
        return float(np.abs(W.T @ W - np.eye(self.columns)).max())

    def nearest(self, z: Floats) -> Floats:
        """The polar factor."""
        left, _, right = np.linalg.svd(self.matrix(z), full_matrices=False)
        return np.ravel(left @ right)

    def tangent(self, z: Floats, v: Floats) -> Floats:
        """The part of v that runs along the set at z."""
        W, V = self.matrix(z), self.matrix(v)
        return np.ravel(V - W @ (W.T @ V + V.T @ W) / 2)


@dataclass(frozen=True, eq=False)
class NonConvexPiece(Piece):
    """A piece whose function is `NonConvex`. Its weight is positive, and its limit any number.

    Attributes
    ----------
    extent
        The size of each entry of θ at the user's start: the only length there is, where the answer
        is zero.
    """

    extent: Floats | float = 0.0

    @property
    def is_constraint(self) -> bool:
        return self.limit is not None or isinstance(self.function, Region)

    @property
    def is_integral(self) -> bool:
        return isinstance(self.function, ZeroOrOne)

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


def pieces_of(program: Program, kind: type = NonConvex) -> list[NonConvexPiece]:
    """The pieces whose function is of this kind."""
    return [
        piece
        for piece in program.pieces
        if isinstance(piece, NonConvexPiece) and isinstance(piece.function, kind)
    ]


def is_convex(program: Program) -> bool:
    return not pieces_of(program)


def convex_part(program: Program) -> Program:
    """The program without its non-convex pieces."""
    pieces = (piece for piece in program.pieces if not isinstance(piece, NonConvexPiece))
    return Program(program.loss, program.penalty, tuple(pieces))
