"""A SciPy sparse matrix, which stays sparse."""

from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse

from fitproof.arrays import LARGEST, SMALLEST, Floats, Indices, Mask, Rows, refuse_entry
from fitproof.display.language import say
from fitproof.lazy import lazy
from fitproof.operators.matrix import (
    BLOCK_ENTRIES,
    Matrix,
    Product,
    bordered,
    centres,
    sample_rows,
    with_ones,
)
from fitproof.threads import map_threads, own_threads, sum_threads

# With fewer entries, no solver should wait for the compiler.
FEW_STORED = 1 << 13
# A product with fewer entries is over before a thread has woken.
_SHARE_ENTRIES = 2 * BLOCK_ENTRIES
# SciPy takes a few milliseconds for a Gram matrix with so many pairs of entries in its rows.
_FEW_PAIRS = 500_000


class SparseMatrix(Matrix):
    """A compressed matrix with no repeated entries.

    A large one that comes by rows is multiplied as it is, and converted only if columns are needed.
    """

    is_sparse = True

    def __init__(self, matrix: Any) -> None:
        is_kept = sparse.issparse(matrix) and matrix.format == "csr" and matrix.nnz > FEW_STORED
        if is_kept:
            self._held = sparse.csr_array(matrix, dtype=np.float64)
            if self._held.has_canonical_format:
                self.shape = self._held.shape
                return
        self.csc = sparse.csc_array(matrix, dtype=np.float64)
        if not self.csc.has_canonical_format:
            self.csc = self.csc.copy()  # Summing duplicates would reorder the caller's arrays.
            self.csc.sum_duplicates()
        if not (is_kept and self.csc.nnz == matrix.nnz):
            self._held = self.csc
        self.shape = self.csc.shape

    @lazy
    def csc(self) -> Any:
        return self._held.tocsc()

    @lazy
    def _held(self) -> Any:
        """The entries that products read. A subclass need give only `csc`."""
        return self.csc

    @property
    def stored(self) -> int:
        return int(self._held.nnz)

    def dense(self) -> Floats:
        return np.asarray(self.csc.toarray())

    def compressed(self) -> Any:
        return self.csc

    def as_held(self) -> Any:
        """The entries, by rows or by columns, whichever needs no conversion."""
        return self._held

    def apply(self, w: Floats) -> Floats:
        if self._is_compiled(w) and self._held.format == "csr":
            from fitproof.kernels import products

            return products.sparse_adjoint(w, self._transpose)
        return self._product(w, transposed=False)

    def _is_compiled(self, vectors: Floats) -> bool:
        return self.may_compile and vectors.ndim == 2 and self.stored > 4 * BLOCK_ENTRIES

    def adjoint(self, u: Floats) -> Floats:
        if self._is_compiled(u):
            from fitproof.kernels import products

            return products.sparse_adjoint(u, self.csc)
        return self._product(u, transposed=True)

    def _absolute(self) -> "SparseMatrix":
        """A small one is kept, since it takes longer to make than to multiply by."""
        if self._held.data.min(initial=0) == 0:
            return self
        return (
            self._kept_absolute if self.stored <= BLOCK_ENTRIES else SparseMatrix(abs(self._held))
        )

    @lazy
    def _kept_absolute(self) -> "SparseMatrix":
        return SparseMatrix(self._with_values(np.abs(self.csc.data)))

    def absolute_apply(self, w: Floats) -> Floats:
        return self._absolute()._product(w, transposed=False)

    def absolute_adjoint(self, u: Floats) -> Floats:
        return self._absolute()._product(u, transposed=True)

    def _product(self, vectors: Floats, transposed: bool) -> Floats:
        if self.stored <= 2 * _SHARE_ENTRIES:
            return np.ascontiguousarray(
                ((self._transpose if transposed else self._held) @ vectors.T).T
            )
        columns = np.ascontiguousarray(vectors.T)
        is_summed, runs = transposed == (self._held.format == "csr"), self._thread_runs
        is_plain = columns.ndim == 1 and columns.dtype == np.float64
        is_compiled = is_plain and self.may_compile and self._held.indices.dtype == np.int32
        multiply = self._by_kernel if is_compiled else self._by_scipy

        def of_run(k: int) -> Floats:
            return multiply(k, columns[runs[k]] if is_summed else columns, is_summed)

        if is_summed:
            return np.ascontiguousarray(sum_threads(of_run, range(len(runs))).T)
        return np.ascontiguousarray(np.concatenate(map_threads(of_run, range(len(runs)))).T)

    def _by_scipy(self, k: int, x: Floats, is_summed: bool) -> Floats:
        return np.asarray(self._shares[k][is_summed] @ x)

    def _by_kernel(self, k: int, x: Floats, is_summed: bool) -> Floats:
        from fitproof.kernels.products import multiply_lines

        values, places, starts = _for_kernels(self._held, self._thread_runs[k])
        out = np.zeros(self.shape[self._held.format == "csr"] if is_summed else len(starts) - 1)
        multiply_lines(out, x, values, places, starts, is_summed)
        return out

    @lazy
    def _thread_runs(self) -> list[slice]:
        with own_threads() as count:
            return _runs(self._held.indptr, min(count, self.stored // _SHARE_ENTRIES))

    @lazy
    def _transpose(self) -> Any:
        return self._held.T

    @lazy
    def _shares(self) -> list[tuple[Any, Any]]:
        """For each thread some of the rows or columns held, as a matrix and as its transpose."""
        return [(self._lines(run), self._lines(run, transposed=True)) for run in self._thread_runs]

    def _lines(self, run: slice, transposed: bool = False) -> Any:
        """A view of these rows or columns, one a row."""
        held, starts = self._held, self._held.indptr[run.start : run.stop + 1]
        shape = (len(starts) - 1, self.shape[held.format == "csr"])
        view = sparse.csc_array(shape[::-1]) if transposed else sparse.csr_array(shape)
        # Set afterwards, since SciPy's constructor copies a slice of a longer array.
        view.data, view.indices = (
            each[starts[0] : starts[-1]] for each in (held.data, held.indices)
        )
        view.indptr = starts - starts[0]
        return view

    def _with_values(self, values: Floats) -> Any:
        return sparse.csc_array((values, self.csc.indices, self.csc.indptr), shape=self.shape)

    def gram(self, weights: Floats | None, ones: bool, beside: Floats) -> Floats:
        extra = with_ones(ones, beside)
        weighted_extra = extra if weights is None else extra * weights
        if self.may_compile and self.stored**2 > _FEW_PAIRS * self.shape[0]:
            from fitproof.kernels import products

            each = np.ones(self.shape[0]) if weights is None else weights
            corner = products.sparse_gram(each, self.by_column(), self.by_row())
        else:
            weighted = self.csc
            if weights is not None:
                weighted = self._with_values(self.csc.data * weights[self.csc.indices])
            corner = (weighted.T @ self.csc).toarray()
        return bordered(corner, self.adjoint(weighted_extra), weighted_extra @ extra.T, ones)

    def row_gram_product(self, scale: Floats) -> Product:
        """u ↦ BBᵀu for B = X·diag(scale), from a copy of the entries, read once a product."""
        from fitproof.kernels.products import add_outer_products

        # With the columns in order of length, a processor foresees where each loop ends.
        order = np.argsort(np.diff(self.csc.indptr), kind="stable")
        columns = self.csc[:, order]
        places, starts = columns.indices.astype(np.uint32), columns.indptr.astype(np.int64)
        values = columns.data * np.repeat(scale[order], np.diff(starts))
        with own_threads() as count:
            runs = _runs(starts, min(count, self.stored // _SHARE_ENTRIES))

        def of_run(u: Floats, run: slice) -> Floats:
            out = np.zeros(len(u))
            add_outer_products(out, u, values, places, starts[run.start : run.stop + 1])
            return out

        return lambda u: sum_threads(partial(of_run, np.array(u)), runs)

    def squared_norms(self, weights: Floats | None) -> Floats:
        weights = np.ones(self.shape[0]) if weights is None else weights
        by_rows, starts = self._held.format == "csr", self._held.indptr
        if not by_rows and 0 < self.stored <= FEW_STORED:
            rows, columns, values = entries_of(self._held)
            return np.asarray(np.bincount(columns, values**2 * weights[rows], self.shape[1]), float)
        if by_rows and self.may_compile and self.stored > BLOCK_ENTRIES:
            from fitproof.kernels.products import add_squares

            norms = np.zeros(self.shape[1])
            add_squares(norms, np.ascontiguousarray(weights), *self.by_row())
            return norms

        def of_run(run: slice) -> Any:
            squares = self._lines(run, transposed=by_rows)
            squares.data = squares.data**2
            return squares @ (weights[run] if by_rows else weights)

        # A run at a time, so that the squares need little memory. One of rows fills every column.
        runs = _runs(starts, self.stored // max(3 * BLOCK_ENTRIES, by_rows * self.shape[1]))
        if by_rows:
            return np.asarray(sum_threads(of_run, runs))
        return np.concatenate([np.empty(0), *map_threads(of_run, runs)])

    def rows(self, rows: Rows) -> "SparseMatrix":
        return SparseMatrix(self._held[rows])

    def columns(self, columns: Indices) -> "SparseMatrix":
        if len(columns) == 0:  # As for the intercept alone, which is not worth converting for.
            return SparseMatrix(sparse.csc_array((self.shape[0], 0)))
        return SparseMatrix(self.csc[:, columns])

    def is_faint(self, columns: Indices) -> bool:
        return self.has_faint_entry and super().is_faint(columns)

    @lazy
    def has_faint_entry(self) -> bool:
        """Without one, the columns whose squares vanish are just empty, as many are in text."""
        data = self._held.data
        return bool(data.min(initial=1) < SMALLEST and ((abs(data) < SMALLEST) & (data != 0)).any())

    def by_row(self) -> tuple[Floats, Any, Any]:
        """Values, column numbers and row starts, to be read only."""
        return _for_kernels(self._held.tocsr())

    def by_column(self) -> tuple[Floats, Any, Any]:
        csc = self.csc
        return csc.data.copy(), csc.indices.astype(np.int32), csc.indptr.astype(np.int64)

    def centred(self, weights: Floats | None) -> tuple[Matrix, Floats]:
        # A column's mean can dwarf its spread only if it has few zeros, so filling them is cheap.
        n, p = self.shape
        shift = np.zeros(p)
        if self._held.format == "csr":
            # A sample shows whether any does, which spares converting all the rows.
            sample = self._held[sample_rows(n, weights)]
            sums, squares = (np.bincount(sample.indices, sample.data**k, p) for k in (1, 2))
            if (sums**2 <= 0.85 * sample.shape[0] * squares).all():
                return self, shift
        full = np.flatnonzero(np.diff(self.csc.indptr) > 0.9 * n)
        if len(full) == 0:
            return self, shift
        shift[full] = centres(self.csc[:, full][sample_rows(n, weights)].toarray())
        means = sparse.csc_array(np.ones((n, 1))) @ sparse.csc_array(shift[None])
        return SparseMatrix(self.csc - means), shift

    def require_finite(self, name: str = "X") -> None:
        data = self._held.data
        if len(data) and not -LARGEST <= data.min() <= data.max() <= LARGEST:
            data = self.csc.data
            first = int(np.argmin(np.abs(data) <= LARGEST))
            column = np.searchsorted(self.csc.indptr, first, side="right") - 1
            raise refuse_entry(
                name,
                data[first],
                say(
                    f"row {self.csc.indices[first]}, column {column}",
                    f"第 {self.csc.indices[first]} 行第 {column} 列",
                ),
            )


def _for_kernels(matrix: Any, run: slice | None = None) -> tuple[Floats, Any, Any]:
    places = np.ascontiguousarray(matrix.indices, np.int32).view(np.uint32)
    starts = matrix.indptr if run is None else matrix.indptr[run.start : run.stop + 1]
    return np.ascontiguousarray(matrix.data), places, starts.astype(np.int64)


def _runs(starts: Indices, count: int) -> list[slice]:
    """Cut compressed rows or columns into runs with about as many entries each."""
    cuts = np.searchsorted(starts, np.arange(1, count) * int(starts[-1]) // max(count, 1))
    return [slice(*ends) for ends in pairwise(np.unique([0, *cuts, len(starts) - 1]))]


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


def picker(at: Mask) -> SparseMatrix:
    """These rows of the identity."""
    count, starts = np.count_nonzero(at), np.append(0, at.cumsum())
    entries = np.ones(count), np.arange(count), starts
    return SparseMatrix(sparse.csc_array(entries, (count, len(at))))


def is_direct(X: Matrix) -> bool:
    """Whether each row of X holds at most one entry, so that the loss's Hessian is diagonal."""
    return isinstance(X, Identity) or (isinstance(X, SparseMatrix) and row_counts(X).max() <= 1)


def row_counts(matrix: Matrix) -> Floats:
    return np.bincount(matrix.compressed().tocsc().indices, minlength=1).astype(float)


def entries_of(M: Any) -> tuple[Indices, Indices, Floats]:
    """The rows, columns and values of a matrix by columns, with less ado than `tocoo`."""
    return M.indices, np.repeat(np.arange(M.shape[1]), np.diff(M.indptr)), M.data
