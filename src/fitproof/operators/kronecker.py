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
from fitproof.threads import split

# Entries open the direct solvers to it. Beyond 8 MB of them, two small products are far cheaper.
_MOST_EXPLICIT = 1 << 20
# Fewer rows waste less on a band's zeros, but leave BLAS too little to do in a call.
_BLOCK_ROWS = 16
# BLAS multiplies about this many entries in the time of one sparse one.
_DENSE_GAIN = 16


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
        shape = (A.shape[0] * B.shape[0], A.shape[1] * B.shape[1])
        super().__init__(shape, _both_sides(A, B, False), _both_sides(A, B, True))

    def squared_norms(self, weights: Floats | None) -> Floats:
        if weights is not None:
            return super().squared_norms(weights)
        return np.outer(self._A.squared_norms(None), self._B.squared_norms(None)).ravel()


def _both_sides(A: Matrix, B: Matrix, transposed: bool) -> Product:
    """From W, flat, to A W Bᵀ or Aᵀ W B."""
    left, right = _on_rows(A, transposed), _on_rows(B, transposed)
    return lambda w: left(right(w.reshape(A.shape[not transposed], -1)).T).T


def _on_rows(matrix: Matrix, transposed: bool) -> Product:
    """The product with each row of an array. A band, such as a blur, goes by dense blocks."""
    plain = matrix.adjoint if transposed else matrix.apply
    if not isinstance(matrix, SparseMatrix):
        return lambda W: plain(np.ascontiguousarray(W))
    entries = sparse.csr_array(matrix.csc.T if transposed else matrix.csc)
    size, spans = entries.shape[0], []
    for rows in split(size, size // _BLOCK_ROWS):
        used = entries.indices[entries.indptr[rows.start] : entries.indptr[rows.stop]]
        spans.append((rows, slice(used.min(), used.max() + 1) if len(used) else slice(0, 0)))
    filled = sum((rows.stop - rows.start) * (at.stop - at.start) for rows, at in spans)
    if filled > _DENSE_GAIN * (matrix.stored + size):
        return plain
    blocks = [(rows, at, entries[rows, at].toarray().T) for rows, at in spans]

    def product(W: Floats) -> Floats:
        out = np.empty_like(W, shape=(len(W), size))  # In W's order, so nothing is transposed.
        for rows, at, block in blocks:
            np.matmul(W[:, at], block, out=out[:, rows])
        return out

    return product
