"""A sparse matrix for assembling programs from many small parts.

SciPy checks each matrix that it makes, which takes 30 to 300 µs. A small program is put together
from hundreds of them, and then solved in less time than ten.
"""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import numpy as np
from scipy import sparse

from fitproof.arrays import Floats, Indices

# With more entries, SciPy's compiled loops repay its checks.
_FEW = 3000


class Lean:
    """By rows, with no repeated entries: row k has those from `starts[k]` to `starts[k + 1]`."""

    __array_ufunc__ = None  # So that an array leaves its sums and products with one to this class.

    def __init__(self, values: Floats, columns: Indices, starts: Indices, width: int) -> None:
        self.values, self.columns, self.starts = values, columns, starts
        self.shape = (len(starts) - 1, width)

    @classmethod
    def of(cls, M: Any) -> "Lean":
        """From an array or a sparse matrix. One that is by rows already is not copied."""
        if isinstance(M, Lean):
            return M
        if isinstance(M, np.ndarray):
            if M.size and M.all():
                starts = np.arange(0, M.size + 1, width := M.shape[1])
                return cls(
                    M.flatten(), np.arange(width)[None].repeat(len(M), 0).ravel(), starts, width
                )
            rows, columns = np.nonzero(M)
            return cls.listed(M[rows, columns], rows, columns, M.shape)
        if not (M := M.tocsr()).has_canonical_format:
            M = M.copy()
            M.sum_duplicates()
        return cls(M.data, M.indices, M.indptr, M.shape[1])

    @classmethod
    def listed(cls, values: Floats, rows: Indices, columns: Indices, shape: Any) -> "Lean":
        """From entries that are in the order of their rows."""
        return cls(values, columns, rows.searchsorted(np.arange(shape[0] + 1)), shape[1])

    @classmethod
    def picking(cls, columns: Indices, width: int, values: Floats | None = None) -> "Lean":
        """With one entry in each row."""
        values = np.ones(len(columns)) if values is None else values
        return cls(values, columns, np.arange(len(columns) + 1), width)

    @classmethod
    def diagonal(cls, values: Floats) -> "Lean":
        return cls.picking(np.arange(len(values)), len(values), values)

    @classmethod
    def zeros(cls, height: int, width: int) -> "Lean":
        return cls(np.zeros(0), np.zeros(0, np.intp), np.zeros(height + 1, np.intp), width)

    @property
    def counts(self) -> Indices:
        return self.starts[1:] - self.starts[:-1]

    @property
    def rows(self) -> Indices:
        """Each entry's."""
        return np.arange(self.shape[0]).repeat(self.counts)

    def toarray(self) -> Floats:
        dense = np.zeros(self.shape)
        dense[self.rows, self.columns] = self.values
        return dense

    def tocsr(self) -> Any:
        return sparse.csr_array((self.values, self.columns, self.starts), self.shape)

    def tocsc(self) -> Any:
        if len(self.values) > _FEW:
            return self.tocsr().tocsc()
        order = self.columns.argsort(kind="stable")
        starts = self.columns[order].searchsorted(np.arange(self.shape[1] + 1))
        return sparse.csc_array((self.values[order], self.rows[order], starts), self.shape)

    def with_values(self, values: Floats) -> "Lean":
        return Lean(values, self.columns, self.starts, self.shape[1])

    def scaled(self, factors: Floats) -> "Lean":
        """With a factor for each row."""
        return self.with_values(self.values * factors.repeat(self.counts))

    def without_zeros(self) -> "Lean":
        if self.values.all():
            return self
        kept = self.values.nonzero()[0]
        starts = kept.searchsorted(self.starts)
        return Lean(self.values[kept], self.columns[kept], starts, self.shape[1])

    def lengths(self, scale: Floats | None = None) -> Floats:
        """Of the rows, with the columns scaled."""
        values = self.values if scale is None else self.values * scale[self.columns]
        return np.sqrt(np.bincount(self.rows, values**2, self.shape[0]))

    def __neg__(self) -> "Lean":
        return self.with_values(-self.values)

    def __getitem__(self, rows: Any) -> "Lean":
        """These rows, by their numbers or a mask."""
        firsts, counts = self.starts[:-1][rows], self.counts[rows]
        starts = np.zeros(len(counts) + 1, np.intp)
        counts.cumsum(out=starts[1:])
        at = (firsts - starts[:-1]).repeat(counts) + np.arange(starts[-1])
        return Lean(self.values[at], self.columns[at], starts, self.shape[1])

    def __add__(self, other: Any) -> Any:
        if not isinstance(other, Lean):
            return self.toarray() + other
        return added([self, other])

    __radd__ = __add__

    def __matmul__(self, other: Any) -> Any:
        if not isinstance(other, Lean):
            if other.ndim > 1 or len(self.values) > _FEW:
                return self.tocsr() @ other
            return _totals(self.rows, self.values * other[self.columns], self.shape[0])
        if len(self.values) > _FEW or (counts := other.counts[self.columns]).sum() > _FEW:
            return Lean.of(self.tocsr() @ other.tocsr())
        terms, shape = other[self.columns], (self.shape[0], other.shape[1])
        values = terms.values * self.values.repeat(counts)
        return _summed(values, self.rows.repeat(counts), terms.columns, shape)

    def __rmatmul__(self, other: Floats) -> Floats:
        if other.ndim > 1 and max(len(other), 8) * self.shape[0] * self.shape[1] <= 100 * _FEW:
            return other @ self.toarray()
        if other.ndim > 1 or len(self.values) > _FEW:
            return np.asarray(other @ self.tocsr())
        return _totals(self.columns, self.values * other.repeat(self.counts), self.shape[1])


def _totals(places: Indices, values: Floats, size: int) -> Floats:
    return np.bincount(places, values, size).astype(float, copy=False)  # Of nothing, it is whole.


def _summed(values: Floats, rows: Indices, columns: Indices, shape: tuple[int, int]) -> Lean:
    """From entries in any order, which may be repeated."""
    places = rows * shape[1] + columns
    if not (places[1:] > places[:-1]).all():
        places, which = np.unique(places, return_inverse=True)
        values, (rows, columns) = _totals(which, values, 0), np.divmod(places, shape[1])
    return Lean.listed(values, rows, columns, shape)


def added(parts: Sequence[Lean]) -> Lean:
    if sum(len(part.values) for part in parts) > _FEW:
        return Lean.of(sum((part.tocsr() for part in parts[1:]), parts[0].tocsr()))
    each = ((part.values, part.rows, part.columns) for part in parts)
    values, rows, columns = map(np.concatenate, zip(*each, strict=True))
    return _summed(values, rows, columns, parts[0].shape)


def above(parts: Sequence[Lean]) -> Lean:
    """One above another."""
    if len(parts) == 1:
        return parts[0]
    return Lean(
        np.concatenate([part.values for part in parts]),
        np.concatenate([part.columns for part in parts]),
        np.concatenate([[0], *(part.counts for part in parts)]).cumsum(),
        max(part.shape[1] for part in parts),
    )


def along_diagonal(parts: Sequence[Lean]) -> Lean:
    return above(_shifted(parts))


def beside(parts: Sequence[Lean]) -> Lean:
    shifted = _shifted(parts)
    whole = above([part for part in shifted[:-1] if len(part.values)] + shifted[-1:])
    if (height := parts[0].shape[0]) == whole.shape[0]:
        return whole
    mixed, count = np.arange(whole.shape[0]).reshape(-1, height), whole.shape[0] // height
    whole = whole[mixed.ravel("F")]
    return Lean(whole.values, whole.columns, whole.starts[::count].copy(), whole.shape[1])


def _shifted(parts: Sequence[Lean]) -> list[Lean]:
    """Each with the columns of those before it in front."""
    ends = accumulate(part.shape[1] for part in parts)
    return [
        Lean(part.values, part.columns + (end - part.shape[1]), part.starts, end)
        for part, end in zip(parts, ends, strict=True)
    ]
