"""The Kronecker product of two matrices, which acts on the two sides of a matrix."""

from typing import Any

import numpy as np
from scipy import sparse

from fitproof.arrays import Floats
from fitproof.operators.convert import TwoSided, as_matrix
from fitproof.operators.dense import DenseMatrix
from fitproof.operators.implicit import ImplicitMatrix
from fitproof.operators.matrix import Matrix, Product
from fitproof.operators.sparse import SparseMatrix

# Entries open the direct solvers to it. Beyond 8 MB of them, two small products are far cheaper.
_MOST_EXPLICIT = 1 << 20


class Kronecker(TwoSided):
    """The map from W to A W Bᵀ, which is `numpy.kron(A, B)` on W flattened in C order.

    It serves as a penalty's `transform`, or as a loss's X. As X it makes the unknown a matrix, and
    y may be one too. The product is formed only when it is small.

    Parameters
    ----------
    A, B : array_like, sparse matrix or LinearOperator
    """

    def __init__(self, A: Any, B: Any) -> None:
        left, right = as_matrix(A, "Kronecker's A"), as_matrix(B, "Kronecker's B")
        self.takes = (left.shape[1], right.shape[1])
        self.gives = (left.shape[0], right.shape[0])
        if (
            not (left.is_explicit and right.is_explicit)
            or left.stored * right.stored > _MOST_EXPLICIT
        ):
            self.matrix = KroneckerMatrix(left, right)
        elif left.is_sparse or right.is_sparse:
            self.matrix = SparseMatrix(sparse.kron(left.compressed(), right.compressed(), "csc"))
        else:
            self.matrix = DenseMatrix(np.kron(left.dense(), right.dense()))
        self.matrix.require_finite("Kronecker(A, B)")

    def __repr__(self) -> str:
        return "Kronecker(A, B)"


class KroneckerMatrix(ImplicitMatrix):
    """A ⊗ B, by products with A and B."""

    def __init__(self, A: Matrix, B: Matrix) -> None:
        self._A, self._B = A, B
        super().__init__(
            (A.shape[0] * B.shape[0], A.shape[1] * B.shape[1]),
            lambda w: _both_sides(A.apply, B.apply, w.reshape(A.shape[1], -1)),
            lambda u: _both_sides(A.adjoint, B.adjoint, u.reshape(A.shape[0], -1)),
        )

    def squared_norms(self, weights: Floats | None) -> Floats:
        if weights is not None:
            return super().squared_norms(weights)
        return np.outer(self._A.squared_norms(None), self._B.squared_norms(None)).ravel()


def _both_sides(left: Product, right: Product, W: Floats) -> Floats:
    return left(np.ascontiguousarray(right(W).T)).T
