"""A SciPy sparse matrix, which stays sparse."""

from functools import cached_property as lazy
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse

from fitproof.arrays import LARGEST, Floats, Indices, Rows, refuse_entry
from fitproof.operators.matrix import (
    BLOCK_ENTRIES,
    Matrix,
    bordered,
    centres,
    sample_rows,
    with_ones,
)


class SparseMatrix(Matrix):
    """A matrix held by compressed columns, with no repeated entries."""

    is_sparse = True

    def __init__(self, matrix: Any) -> None:
        self.csc = sparse.csc_array(matrix, dtype=np.float64)
        if not self.csc.has_canonical_format:
            self.csc = self.csc.copy()  # Summing duplicates would reorder the caller's arrays.
            self.csc.sum_duplicates()
        self.shape = self.csc.shape

    @property
    def stored(self) -> int:
        return int(self.csc.nnz)

    def dense(self) -> Floats:
        return np.asarray(self.csc.toarray())

    def compressed(self) -> Any:
        return self.csc

    def apply(self, w: Floats) -> Floats:
        return np.ascontiguousarray((self.csc @ w.T).T)

    def adjoint(self, u: Floats) -> Floats:
        if self.may_compile and u.ndim == 2 and self.stored > 4 * BLOCK_ENTRIES:
            from fitproof.kernels import products

            return products.sparse_adjoint(u, self.csc)
        return np.ascontiguousarray((self._transpose @ u.T).T)

    @lazy
    def _transpose(self) -> Any:
        return self.csc.T

    def _with_values(self, values: Floats) -> Any:
        return sparse.csc_array((values, self.csc.indices, self.csc.indptr), shape=self.shape)

    def gram(self, weights: Floats | None, ones: bool, beside: Floats) -> Floats:
        extra = with_ones(ones, beside)
        weighted, weighted_extra = self.csc, extra
        if weights is not None:
            weighted = self._with_values(self.csc.data * weights[self.csc.indices])
            weighted_extra = extra * weights
        corner = (weighted.T @ self.csc).toarray()
        return bordered(corner, self.adjoint(weighted_extra), weighted_extra @ extra.T, ones)

    def squared_norms(self, weights: Floats | None) -> Floats:
        weights = np.ones(self.shape[0]) if weights is None else weights
        data, rows, starts = self.csc.data, self.csc.indices, self.csc.indptr
        # A few columns at a time, so that the squares need little memory.
        cuts = np.searchsorted(starts, np.arange(0, self.stored, BLOCK_ENTRIES), side="right") - 1
        norms = np.zeros(self.shape[1])
        for first, last in pairwise(np.unique([*cuts, self.shape[1]])):
            entries = slice(starts[first], starts[last])
            parts = data[entries] ** 2, rows[entries], starts[first : last + 1] - starts[first]
            norms[first:last] = sparse.csr_array(parts, (last - first, self.shape[0])) @ weights
        return norms

    def rows(self, rows: Rows) -> "SparseMatrix":
        return SparseMatrix(self.csc[rows])

    def columns(self, columns: Indices) -> "SparseMatrix":
        return SparseMatrix(self.csc[:, columns])

    def by_column(self) -> tuple[Floats, Any, Any]:
        csc = self.csc
        return csc.data.copy(), csc.indices.astype(np.int32), csc.indptr.astype(np.int64)

    def centred(self, weights: Floats | None) -> tuple[Matrix, Floats]:
        # A column's mean can dwarf its spread only if it has few zeros, so filling them is cheap.
        n, p = self.shape
        shift = np.zeros(p)
        full = np.flatnonzero(np.diff(self.csc.indptr) > 0.9 * n)
        if len(full) == 0:
            return self, shift
        shift[full] = centres(self.csc[:, full][sample_rows(n, weights)].toarray())
        means = sparse.csc_array(np.ones((n, 1))) @ sparse.csc_array(shift[None])
        return SparseMatrix(self.csc - means), shift

    def require_finite(self, name: str = "X") -> None:
        data = self.csc.data
        if len(data) and not -LARGEST <= data.min() <= data.max() <= LARGEST:
            first = int(np.argmin(np.abs(data) <= LARGEST))
            column = np.searchsorted(self.csc.indptr, first, side="right") - 1
            raise refuse_entry(name, data[first], f"row {self.csc.indices[first]}, column {column}")


class Identity(SparseMatrix):
    """What `X=None` stands for, and a penalty with no transform."""

    def __init__(self, size: int) -> None:
        self.shape = (size, size)

    @lazy
    def csc(self) -> Any:
        return sparse.eye_array(self.shape[0], format="csc")

    @property
    def stored(self) -> int:
        return self.shape[0]

    def apply(self, w: Floats) -> Floats:
        return w.copy()

    def adjoint(self, u: Floats) -> Floats:
        return u.copy()

    def squared_norms(self, weights: Floats | None) -> Floats:
        return np.ones(self.shape[0]) if weights is None else weights.copy()
