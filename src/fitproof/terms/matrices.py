"""Terms on an unknown that is a matrix."""

import math

import numpy as np

from fitproof.arrays import Floats, norm
from fitproof.errors import InputError
from fitproof.functions.nonconvex import Stiefel
from fitproof.functions.spectral import MatrixRank, NuclearNorm, SemidefiniteCone
from fitproof.operators.design import Design
from fitproof.operators.sparse import Identity
from fitproof.program.nonconvex import NonConvexPiece
from fitproof.program.program import Piece
from fitproof.terms.term import Constraint, Objective, Penalty, Shape, Term


def _sides(term: object, shape: Shape) -> tuple[int, int]:
    if len(shape) != 2:
        raise InputError(
            f"{term!r} needs an unknown that is a matrix, not of shape {shape}. Give shape=(rows, "
            "columns)."
        )
    return shape[0], shape[1]


def _every_entry(shape: Shape) -> Design:
    return Design.of(Identity(math.prod(shape)))


class Nuclear(Penalty):
    """The nuclear norm ‖W‖* = Σ singular values, which makes a matrix's rank low."""

    def piece(self, shape: Shape) -> Piece:
        return Piece(NuclearNorm(_sides(self, shape)), _every_entry(shape))

    def formula(self, intercept: bool) -> str:
        return "‖W‖*"


class Rank(Penalty):
    """The number of singular values that are not zero, as a penalty or as ``Rank() <= k``."""

    def piece(self, shape: Shape) -> Piece:
        return NonConvexPiece(MatrixRank(_sides(self, shape)), _every_entry(shape))

    def relaxed(self) -> Term:
        return Nuclear()

    def relaxed_within(self, largest: Floats) -> Objective:
        """‖W‖* over the largest that a singular value can be, which is never above the rank."""
        return Nuclear() / (float(np.linalg.norm(largest, 2)) if norm(largest.ravel()) else 1.0)

    def formula(self, intercept: bool) -> str:
        return "rank(W)"


class PositiveSemidefinite(Constraint):
    """The constraint that a square matrix W is symmetric, with xᵀWx ≥ 0 for every x."""

    def piece(self, shape: Shape) -> Piece:
        rows, columns = _sides(self, shape)
        if rows != columns:
            raise InputError(f"{self!r} needs a square unknown, not one of shape {shape}.")
        return Piece(SemidefiniteCone(rows), _every_entry(shape))

    def formula(self, intercept: bool) -> str:
        return "W ⪰ 0"

    def __repr__(self) -> str:
        return "PositiveSemidefinite()"


class Orthonormal(Constraint):
    """The constraint WᵀW = I on a matrix unknown. For a vector it is ‖w‖ = 1."""

    def piece(self, shape: Shape) -> Piece:
        if len(shape) not in (1, 2) or shape[-1] > shape[0]:
            raise InputError(
                "Orthonormal() needs a vector, or a matrix with no more columns than rows, but the "
                f"unknown's shape is {shape}."
            )
        function = Stiefel(shape[1] if len(shape) == 2 else 1)
        return NonConvexPiece(function, Design.of(Identity(math.prod(shape))))

    def formula(self, intercept: bool) -> str:
        return "wᵀw = I"

    def __repr__(self) -> str:
        return "Orthonormal()"
