"""Matrices made of others: one above another, or with columns of zeros in front."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse

from fitproof.arrays import Floats, Indices, Rows
from fitproof.operators.dense import DenseMatrix
from fitproof.operators.design import Design
from fitproof.operators.matrix import Matrix
from fitproof.operators.sparse import SparseMatrix
from fitproof.operators.structured import StructuredMatrix


class Padded(StructuredMatrix):
    """[0, inner], with `skip` columns of zeros: a penalty never sees an intercept."""

    def __init__(self, inner: Matrix, skip: int) -> None:
        self.inner, self.skip, self.is_explicit = inner, skip, inner.is_explicit
        self.shape = (inner.shape[0], inner.shape[1] + skip)

    @property
    def stored(self) -> int:
        return self.inner.stored

    def _padded(self, values: Floats) -> Floats:
        zeros = np.zeros((*values.shape[:-1], self.skip))
        return np.concatenate([zeros, values], axis=-1) if self.skip else values

    def apply(self, w: Floats) -> Floats:
        return self.inner.apply(w[..., self.skip :])

    def adjoint(self, u: Floats) -> Floats:
        return self._padded(self.inner.adjoint(u))

    def absolute_apply(self, w: Floats) -> Floats:
        return self.inner.absolute_apply(w[self.skip :])

    def absolute_adjoint(self, u: Floats) -> Floats:
        return self._padded(self.inner.absolute_adjoint(u))

    def squared_norms(self, weights: Floats | None) -> Floats:
        return self._padded(self.inner.squared_norms(weights))

    def gram(self, weights: Floats | None, ones: bool, beside: Floats) -> Floats:
        gram, at = self.inner.gram(weights, ones, beside), [int(ones)] * self.skip
        return np.insert(np.insert(gram, at, 0, axis=0), at, 0, axis=1)

    def rows(self, rows: Rows) -> Matrix:
        return Padded(self.inner.rows(rows), self.skip)

    def columns(self, columns: Indices) -> Matrix:
        skipped = int((columns < self.skip).sum())
        if (columns[:skipped] >= self.skip).any():
            return self._entries.columns(columns)
        return Padded(self.inner.columns(columns[skipped:] - self.skip), skipped)

    def dense(self) -> Floats:
        return self._padded(self.inner.dense())

    def compressed(self) -> Any:
        if not self.skip:
            return self.inner.compressed()
        zeros = sparse.csc_array((self.shape[0], self.skip))
        return sparse.hstack([zeros, self.inner.compressed()], format="csc")


class Stacked(StructuredMatrix):
    """Designs with the same columns, one above another."""

    def __init__(self, parts: Sequence[Design]) -> None:
        self.parts = tuple(parts)
        ends = np.cumsum([0, *(part.shape[0] for part in parts)]).tolist()
        self.slices = [slice(start, stop) for start, stop in pairwise(ends)]
        self.shape = (ends[-1], parts[0].shape[1])
        self.is_explicit = all(part.matrix.is_explicit for part in parts)
        self.is_sparse = max(parts, key=lambda part: part.matrix.stored).matrix.is_sparse

    @property
    def stored(self) -> int:
        return sum(part.matrix.stored for part in self.parts)

    def _weighted(self, weights: Floats | None) -> list[tuple[Design, slice, Floats | None]]:
        """Each part that has weight, with its rows and their weights."""
        each = [None if weights is None else weights[rows] for rows in self.slices]
        found = zip(self.parts, self.slices, each, strict=True)
        return [(part, rows, own) for part, rows, own in found if own is None or own.any()]

    def apply(self, w: Floats) -> Floats:
        return np.concatenate([part.apply(w) for part in self.parts], axis=-1)

    def adjoint(self, u: Floats) -> Floats:
        pairs = zip(self.parts, self.slices, strict=True)
        return np.asarray(sum(part.adjoint(u[..., rows]) for part, rows in pairs))

    def squared_norms(self, weights: Floats | None) -> Floats:
        each = (part.squared_norms(own) for part, _, own in self._weighted(weights))
        return sum(each, np.zeros(self.shape[1]))

    def gram(self, weights: Floats | None, ones: bool, beside: Floats) -> Floats:
        if ones or beside.shape[1]:
            return super().gram(weights, ones, beside)
        each = (part.gram(own) for part, _, own in self._weighted(weights))
        return sum(each, np.zeros((self.shape[1],) * 2))

    def rows(self, rows: Rows) -> Matrix:
        wanted = np.arange(self.shape[0])[rows]
        if (np.diff(wanted) < 0).any():
            return super().rows(rows)
        own = [wanted[(at.start <= wanted) & (wanted < at.stop)] - at.start for at in self.slices]
        return Stacked([part.rows(each) for part, each in zip(self.parts, own, strict=True)])

    def columns(self, columns: Indices) -> Matrix:
        return Stacked([part.columns(columns) for part in self.parts])

    def dense(self) -> Floats:
        return np.vstack([part.dense() for part in self.parts])

    def compressed(self) -> Any:
        return sparse.vstack([part.compressed() for part in self.parts], format="csc")

    def joined(self) -> Matrix:
        """A copy as one plain matrix, for many products.

        Few columns are quickest when contiguous.
        """
        small = self.shape[0] * self.shape[1] <= max(4 * self.stored, 1 << 16)
        return (
            DenseMatrix(np.asfortranarray(self.dense()))
            if small
            else SparseMatrix(self.compressed())
        )
