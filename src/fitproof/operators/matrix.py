"""The interface that every kind of data matrix gives."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from fitproof.arrays import SMALLEST, Floats, Indices, Rows, norm
from fitproof.lazy import Abstract
from fitproof.threads import map_threads, split, sum_threads

# A linear map, as a function of one vector.
Product = Callable[[Floats], Floats]

# A block of this many doubles stays in cache between two products with it.
BLOCK_ENTRIES = 1 << 17
# They place a mean to a tenth of the spread, and centring needs no better to keep its digits.
_SAMPLE_ROWS = 128
_MARKS = (np.arange(_SAMPLE_ROWS) + 0.5) / _SAMPLE_ROWS


class Matrix(Abstract):
    """An n × p matrix X, never written to. Products take one vector, or one vector a row."""

    shape: tuple[int, int]
    is_sparse = False
    # Whether the entries are at hand, and not only products with them.
    is_explicit = True
    # Whether it holds a user's entries itself, and is not built from other matrices.
    holds_data = True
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
    def gram(self, weights: Floats | None, ones: bool, beside: Floats) -> Floats:
        """AᵀDA for A = [1, X, beside] and D = diag(weights). The ones are there if asked for."""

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
    def require_finite(self, name: str = "X") -> None:
        """Raise InputError at the first entry that is NaN, infinite or too large."""

    def absolute_apply(self, w: Floats) -> Floats:
        """|X| w."""
        if self.is_sparse:
            return np.asarray(abs(self.compressed()) @ w)
        parts = map_threads(lambda rows: np.abs(self.rows(rows).dense()) @ w, self.row_blocks())
        return np.concatenate(parts)

    def absolute_adjoint(self, u: Floats) -> Floats:
        """|X|ᵀu."""
        if self.is_sparse:
            return np.asarray(u @ abs(self.compressed()))
        blocks = self.row_blocks()
        return np.asarray(
            sum_threads(lambda at: u[..., at] @ np.abs(self.rows(at).dense()), blocks)
        )

    def compressed(self) -> Any:
        """The entries as a sparse matrix."""
        return sparse.csc_array(self.dense())

    def is_faint(self, columns: Indices) -> bool:
        """Whether these columns hold entries, and all are too small to square."""
        return bool(0 < np.abs(self.columns(columns).by_column()[0]).max(initial=0) < SMALLEST)

    def rounding(self) -> Floats | None:
        """What `dense` lost when it centred the entries."""
        return None

    def row_blocks(self, least: int = 1) -> list[slice]:
        """Slices of at least `least` rows, each small enough to make dense."""
        n, p = self.shape
        if n * p <= BLOCK_ENTRIES:
            return [slice(0, n)]
        return split(n, -(-n // max(least, BLOCK_ENTRIES // max(p, 1))))


def is_orthonormal(T: Matrix, error: float) -> bool:
    """Whether T is square and TᵀT keeps a random vector, which no other matrix does."""
    if T.shape[0] != T.shape[1]:
        return False
    probe = np.random.default_rng(0).standard_normal(T.shape[1])
    return norm(T.adjoint(T.apply(probe)) - probe) <= error * norm(probe)


def sample_rows(n: int, weights: Floats | None) -> Indices:
    """A hundred or so rows, spread evenly over the weight."""
    if weights is None:
        return np.arange(n) if n <= _SAMPLE_ROWS else (_MARKS * n).astype(np.intp)
    total = weights.cumsum()
    rows = total.searchsorted(_MARKS * total[-1])
    return np.concatenate([rows[:1], rows[1:][rows[1:] > rows[:-1]]])


def centres(sample: Floats) -> Floats:
    """Each column's mean, held among its ordinary values.

    So a constant column centres to exactly zero, and one wild entry costs the others no digits.
    """
    skip = len(sample) // 16 or int(len(sample) >= 4)
    ordered = sample.T.astype(np.float64, order="C")
    ordered.sort()
    means = np.add.reduce(ordered, 1) / len(sample)
    return np.asarray(np.minimum(np.maximum(means, ordered[:, skip]), ordered[:, -1 - skip]))


def with_ones(ones: bool, beside: Floats) -> Floats:
    """The columns [1, beside], one a row."""
    return np.concatenate([np.ones((int(ones), len(beside))), beside.T])


def bordered(inner: Floats, cross: Floats, outer: Floats, ones: bool) -> Floats:
    """The Gram matrix of [1, X, beside] from XᵀX, EᵀX and EᵀE, where E = [1, beside]."""
    p, size = len(inner), len(inner) + len(outer)
    own, extra = slice(int(ones), ones + p), np.arange(p, size)
    extra[: int(ones)] = 0
    result = np.empty((size, size))
    result[own, own], result[extra, own], result[own, extra] = inner, cross, cross.T
    result[extra[:, None], extra] = outer
    return result
