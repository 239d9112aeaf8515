"""Linear and quadratic costs, and entropy."""

import math
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from fitproof.arrays import real_array, vector
from fitproof.errors import InputError
from fitproof.functions.entropy import NegativeEntropy
from fitproof.functions.kinked import Piecewise
from fitproof.functions.nonconvex import Indefinite
from fitproof.lazy import lazy
from fitproof.operators.convert import as_matrix
from fitproof.operators.dense import DenseMatrix
from fitproof.operators.design import Design
from fitproof.operators.matrix import Matrix
from fitproof.operators.sparse import Identity
from fitproof.operators.square_roots import square_root
from fitproof.program.nonconvex import NonConvexPiece
from fitproof.program.program import Piece
from fitproof.program.smooth_part import quadratic_piece
from fitproof.terms.labelled import Given
from fitproof.terms.term import Penalty, Shape, Term


class Linear(Penalty):
    """The cost c·w. It may be subtracted, as a profit is.

    Parameters
    ----------
    c : array_like
        The cost of a unit of each coefficient.
    """

    takes_negative_weight = True

    def __init__(self, c: ArrayLike) -> None:
        self.shape = real_array(c, "c").shape or (1,)
        self.c = vector(np.ravel(c), "c", unit="coefficient")
        self._remember(c=Given(c))

    def piece(self, shape: Shape) -> Piece:
        row = vector(self.c, "c", math.prod(shape), "coefficient")[None]
        return Piece(Piecewise(np.ones(1), np.ones(1)), Design.of(DenseMatrix(row)))

    def formula(self, intercept: bool) -> str:
        return "c·w"


class Quadratic(Penalty):
    """The cost ½ wᵀQw, for a dense or sparse Q; for a matrix unknown, ½ tr(WᵀQW).

    The term may be subtracted.

    Parameters
    ----------
    Q : array_like or sparse matrix
        A square matrix, which may be indefinite. Only its symmetric part counts.
    """

    takes_negative_weight = True

    def __init__(self, Q: Any) -> None:
        matrix = as_matrix(Q, "Q")
        if matrix.shape[0] != matrix.shape[1] or not matrix.is_explicit:
            raise InputError(
                f"Q must be a square array or sparse matrix, but its shape is {matrix.shape}."
            )
        matrix.require_finite("Q")
        entries = matrix.compressed() if matrix.is_sparse else matrix.dense()
        self.Q, self.shape, self._minus = entries + entries.T, (matrix.shape[0],), ""
        self.Q *= 0.5
        self._remember(Q=Given(Q, (0, 1)))

    def _rebuilt(self, **arguments: Any) -> Self:
        rebuilt = super()._rebuilt(**arguments)
        rebuilt._minus = self._minus
        return rebuilt

    @lazy
    def root(self) -> Matrix | None:
        """B with BᵀB = Q; None unless Q is found to be positive semidefinite."""
        return square_root(self.Q)

    def negated(self) -> tuple[float, Term]:
        opposite = Quadratic(-(self._given["Q"].values if self._given else self.Q))
        opposite._minus = "" if self._minus else "-"
        return 1.0, opposite

    def relaxed(self) -> Term:
        if self.root is None:
            raise InputError(f"{self!r} is not convex, and has no convex stand-in.")
        return self

    def piece(self, shape: Shape) -> Piece:
        size, rows, root = math.prod(shape), self.Q.shape[0], self.root
        if rows != size and shape != (rows, size // rows):
            raise InputError(f"Q has {rows} columns, but there are {size} coefficients.")
        if root is None:
            return NonConvexPiece(Indefinite(self.Q), Design.of(Identity(size)))
        return quadratic_piece(root, size // rows)

    def formula(self, intercept: bool) -> str:
        return f"{self._minus}½ wᵀQw"

    def __repr__(self) -> str:
        return f"{self._minus}Quadratic"


class Entropy(Penalty):
    """The entropy -Σ w·log w, which holds w ≥ 0.

    It is concave: maximise it, subtract it from what is minimised, or hold it above a number.
    """

    def takes_weight(self, weight: float) -> bool:
        return weight <= 0

    def piece(self, shape: Shape) -> Piece:
        """With a weight of -1, which the term's own makes positive."""
        return Piece(NegativeEntropy(), Design.of(Identity(math.prod(shape))), weight=-1.0)

    def formula(self, intercept: bool) -> str:
        return "(-Σ w·log w)"
