"""A coded design with smooth curves among its columns, which are never written out.

A row of a spline's basis is a mix of a few pieces: one for its value, where values repeat, and
otherwise four for its interval. The pieces are codes, so products are sums by level.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial, reduce
from itertools import pairwise
from operator import iadd
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from fitproof.arrays import Floats, Indices, Rows
from fitproof.display.language import say
from fitproof.kernels.outer import add_pairs, weigh_pairs
from fitproof.operators.coded import CodedMatrix, Codes, as_coded, require_room, with_zero
from fitproof.operators.dense import DenseMatrix
from fitproof.operators.matrix import Matrix
from fitproof.threads import map_threads, split

_THREADED_ROWS = 10_000


class _Entries(NamedTuple):
    """Some rows of a coded matrix, each with its entries together. The last column is spare."""

    rows: slice
    places: Any
    values: Floats
    matrix: Any

    @classmethod
    def of(cls, whole: CodedMatrix, rows: slice) -> "_Entries":
        (places, values), width = whole.rows(rows).by_row(), whole.shape[1] + 1
        starts = np.arange(0, values.size + 1, values.shape[1], dtype=np.int32)
        matrix = sparse.csr_array((values.ravel(), places.ravel(), starts), (len(values), width))
        return cls(rows, places.view(np.uint32), values, matrix)


class CurvedMatrix(Matrix):
    """The columns of `plain`, and at `places` those of the `pieces` times `mixing`.

    The pieces' own places are the rows of `mixing`. That is zero outside a block for each curve,
    which runs from one of the `corners`, a row and a column, to the next.
    """

    is_sparse = True

    def __init__(
        self,
        plain: CodedMatrix,
        pieces: Sequence[Codes],
        mixing: Floats,
        corners: Indices,
        places: Indices,
    ) -> None:
        self.plain, self.pieces, self.mixing, self.places = plain, pieces, mixing, places
        self.corners, self.shape, width = corners, plain.shape, plain.shape[1]
        after = [replace(p, places=np.where(p.places < 0, -1, width + p.places)) for p in pieces]
        factors = [*plain.factors, *after]
        self._joint = CodedMatrix(plain.numbers, plain.places, factors, width + len(mixing))
        self._entries: list[_Entries] = []

    @property
    def stored(self) -> int:
        return self._joint.stored

    def _folded(self, sums: Floats, before: int = 0) -> Floats:
        """From sums for the joint columns, which have so many others before them."""
        end = before + self.shape[1]
        found = np.concatenate([sums[..., :end], sums[..., end + len(self.mixing) :]], axis=-1)
        for starts, ends in pairwise(self.corners.tolist()):
            pieces, columns = map(slice, starts, ends)
            own = sums[..., end:][..., pieces] @ self.mixing[pieces, columns]
            found[..., before + self.places[columns]] = own
        return found

    def apply(self, w: Floats) -> Floats:
        if w.ndim == 2 or not self._entries:
            return self._joint.apply(self._lifted(w))
        lifted = with_zero(self._lifted(w))
        return np.concatenate(map_threads(lambda part: part.matrix @ lifted, self._entries))

    def adjoint(self, u: Floats) -> Floats:
        if u.ndim == 2 or not self._entries:
            return self._folded(self._joint.adjoint(u))
        parts = map_threads(lambda part: part.matrix.T @ u[part.rows], self._entries)
        return self._folded(reduce(iadd, parts)[:-1])

    def gram(self, weights: Floats | None, ones: bool, beside: Floats) -> Floats:
        half = self._folded(self._joint.gram(weights, ones, beside), ones)
        return self._folded(half.T, ones)

    def _by_row(self) -> list[_Entries]:
        """A part for each thread. Once they are made, products use them too."""
        if not self._entries:
            rows = self.shape[0]
            parts = split(rows, 1 if rows < _THREADED_ROWS else 2 + rows // 1_000_000)
            self._entries = map_threads(partial(_Entries.of, self._joint), parts)
        return self._entries

    def gram_again(self, weights: Floats) -> Floats:
        """As `gram`, for the many weights of Newton's steps: each takes one pass over the rows."""
        size = self._joint.shape[1] + 1
        require_room((2 + len(self._by_row())) * size, size, say("The Gram matrix", "Gram 矩阵"))

        def of_rows(part: _Entries) -> Floats:
            half = np.zeros((size, size))
            add_pairs(part.places, part.values, np.array(weights[part.rows]), half)
            return half

        half = reduce(iadd, map_threads(of_rows, self._entries))
        half.ravel()[:: size + 1] /= 2
        half = self._folded(self._folded(half[:-1, :-1]).T)
        return half + half.T

    def _lifted(self, W: Floats) -> Floats:
        """Coefficients of the joint columns, which give the same product."""
        return np.append(W, W[..., self.places] @ self.mixing.T, axis=-1)

    def quadratic(self, V: Floats) -> Floats:
        """zᵀVz for each row z."""
        half = np.ascontiguousarray(np.pad(self._lifted(self._lifted(2 * V).T), (0, 1)))
        found = np.empty(self.shape[0])
        half.ravel()[:: len(half) + 1] /= 2
        map_threads(
            lambda part: weigh_pairs(part.places, part.values, found[part.rows], half),
            self._by_row(),
        )
        return found

    def apply_by_row(self, W: Floats, codes: Indices) -> Floats:
        """Each row's product with the row of W that its code picks."""
        lifted = with_zero(self._lifted(W))
        return self._joint.apply_by_code(lifted, np.arange(lifted.shape[1]), codes)

    def by_level(self, other: Codes, weights: Floats | None, ones: bool) -> Floats:
        return self._folded(self._joint.by_level(other, weights, ones), ones)

    def squared_norms(self, weights: Floats | None) -> Floats:
        return self.gram(weights, False, np.empty((self.shape[0], 0))).diagonal().copy()

    def rows(self, rows: Rows) -> "CurvedMatrix":
        pieces = [each.rows(rows) for each in self.pieces]
        return CurvedMatrix(self.plain.rows(rows), pieces, self.mixing, self.corners, self.places)

    def columns(self, columns: Indices) -> Matrix:
        places = np.full(self.shape[1] + 1, -1)
        places[columns] = np.arange(len(columns))
        return self.renumbered(places, len(columns))

    def renumbered(self, places: Indices, width: int) -> "CurvedMatrix | CodedMatrix":
        """As for a `CodedMatrix`."""
        plain, is_kept = self.plain.renumbered(places, width), places[self.places] >= 0
        if not is_kept.any():
            return plain
        is_used = self.mixing[:, is_kept].any(axis=1)
        rows = np.append(np.where(is_used, is_used.cumsum() - 1, -1), -1)
        pieces = [replace(each, places=rows[each.places]) for each in self.pieces]
        pieces = [each for each in pieces if each.places.max() >= 0]
        mixing = self.mixing[np.ix_(is_used, is_kept)]
        before = [np.append(0, each.cumsum()) for each in (is_used, is_kept)]
        corners = np.column_stack([before[k][self.corners[:, k]] for k in (0, 1)])
        return CurvedMatrix(plain, pieces, mixing, corners, places[self.places[is_kept]])

    def with_plain(self, plain: CodedMatrix) -> "CurvedMatrix":
        return CurvedMatrix(plain, self.pieces, self.mixing, self.corners, self.places)

    def written(self) -> CodedMatrix:
        """With the curves' columns among the numbers."""
        require_room(
            2 * self.shape[0], len(self.places), say("The design, written out,", "展开后的设计矩阵")
        )
        plain, none = self.plain, DenseMatrix(np.empty((self.shape[0], 0)))
        curves = CodedMatrix(none, np.arange(0), self.pieces, len(self.mixing)).apply(self.mixing.T)
        numbers = DenseMatrix(np.hstack([plain.numbers.dense(), curves.T]))
        places = np.append(plain.places, self.places)
        return CodedMatrix(numbers, places, plain.factors, self.shape[1])

    def dense(self) -> Floats:
        return self.written().dense()

    def by_column(self) -> tuple[Floats, Any, Any]:
        return self.written().by_column()

    def centred(self, weights: Floats | None) -> tuple[Matrix, Floats]:
        """The curves have their means at zero already."""
        plain, shift = self.plain.centred(weights)
        assert isinstance(plain, CodedMatrix)
        return self.with_plain(plain), shift

    def require_finite(self, name: str = "X") -> None:
        self.plain.require_finite(name)


def by_codes(matrix: Matrix) -> CodedMatrix | CurvedMatrix:
    return matrix if isinstance(matrix, CurvedMatrix) else as_coded(matrix)
