"""The interface that every kind of data matrix gives."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from fitproof.arrays import Floats, Indices, Rows
from fitproof.threads import split

# A block of this many doubles stays in cache between two products with it.
BLOCK_ENTRIES = 1 << 17


class Matrix(ABC):
    """An n × p matrix X, never written to. Products take one vector, or one vector a row."""

    shape: tuple[int, int]
    is_sparse = False
    # Set by a solver that loads the compiled kernels anyway. Otherwise they cost more than they
    # save.
    may_compile = False

    @property
    @abstractmethod
    def stored(self) -> int:
        """The number of entries held."""

    @abstractmethod
    def apply(self, w: Floats) -> Floats:
        """X w."""

    @abstractmethod
    def adjoint(self, u: Floats) -> Floats:
        """Xᵀ u."""

    @abstractmethod
    def gram(self, weights: Floats | None, beside: Sequence[Floats | None]) -> Floats:
        """AᵀDA for A = [X, beside] and D = diag(weights). None stands for ones."""

    @abstractmethod
    def squared_norms(self, weights: Floats | None) -> Floats:
        """The diagonal of XᵀDX."""

    @abstractmethod
    def rows(self, rows: Rows) -> "Matrix":
        """The matrix of these rows."""

    @abstractmethod
    def columns(self, columns: Indices) -> "Matrix":
        """The matrix of these columns."""

    @abstractmethod
    def dense(self) -> Floats:
        """The entries, for a block that is known to be small. It may be a view."""

    @abstractmethod
    def by_column(self) -> tuple[Floats, Any, Any]:
        """Values, row numbers and column starts; no row numbers where every row is stored."""

    @abstractmethod
    def centred(self, weights: Floats | None) -> tuple["Matrix", Floats]:
        """X - 1cᵀ and c, with c near enough to the means that products keep their digits."""

    @abstractmethod
    def require_finite(self) -> None:
        """Raise InputError at the first entry that is NaN, infinite or too large."""

    def compressed(self) -> Any:
        """The entries as a sparse matrix."""
        return sparse.csc_array(self.dense())

    def rounding(self) -> Floats | None:
        """What `dense` lost when it centred the entries."""
        return None

    def row_blocks(self, least: int = 1) -> list[slice]:
        """Slices of at least `least` rows, each small enough to make dense."""
        n, p = self.shape
        return split(n, -(-n // max(least, BLOCK_ENTRIES // max(p, 1))))


def side_by_side(beside: Sequence[Floats | None], rows: slice) -> Floats:
    """These rows of each vector, one vector a row. None stands for ones."""
    result = np.empty((len(beside), rows.stop - rows.start))
    for row, values in zip(result, beside, strict=True):
        row[:] = 1.0 if values is None else values[rows]
    return result


def bordered(corner: Floats, border: Floats, rest: Floats) -> Floats:
    """The symmetric matrix [[corner, borderᵀ], [border, rest]]."""
    p = len(corner)
    result = np.empty((p + len(rest),) * 2)
    result[:p, :p], result[p:, :p], result[:p, p:], result[p:, p:] = corner, border, border.T, rest
    return result
