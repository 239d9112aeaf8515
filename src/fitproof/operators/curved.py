"""A coded design with smooth curves among its columns, which are never written out.

A row of a spline's basis is a mix of a few pieces: one for its value, where values repeat, and
otherwise four for its interval. The pieces are codes, so products are sums by level.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from fitproof.arrays import Floats, Indices, Rows
from fitproof.display.language import say
from fitproof.operators.coded import CodedMatrix, Codes, as_coded, require_room
from fitproof.operators.dense import DenseMatrix
from fitproof.operators.matrix import Matrix


class CurvedMatrix(Matrix):
    """The columns of `plain`, and at `places` those of the `pieces` times `mixing`.

    The pieces' own places are the rows of `mixing`.
    """

    is_sparse = True

    def __init__(
        self, plain: CodedMatrix, pieces: Sequence[Codes], mixing: Floats, places: Indices
    ) -> None:
        self.plain, self.pieces, self.mixing, self.places = plain, pieces, mixing, places
        self.shape, width = plain.shape, plain.shape[1]
        after = [replace(p, places=np.where(p.places < 0, -1, width + p.places)) for p in pieces]
        factors = [*plain.factors, *after]
        self._joint = CodedMatrix(plain.numbers, plain.places, factors, width + len(mixing))

    @property
    def stored(self) -> int:
        return self._joint.stored

    def _folded(self, sums: Floats, before: int = 0) -> Floats:
        """From sums for the joint columns, which have so many others before them."""
        end = before + self.shape[1]
        found = np.concatenate([sums[..., :end], sums[..., end + len(self.mixing) :]], axis=-1)
        found[..., before + self.places] = sums[..., end : end + len(self.mixing)] @ self.mixing
        return found

    def apply(self, w: Floats) -> Floats:
        return self._joint.apply(np.append(w, w[..., self.places] @ self.mixing.T, axis=-1))

    def adjoint(self, u: Floats) -> Floats:
        return self._folded(self._joint.adjoint(u))

    def gram(self, weights: Floats | None, ones: bool, beside: Floats) -> Floats:
        half = self._folded(self._joint.gram(weights, ones, beside), ones)
        return self._folded(half.T, ones)

    def by_level(self, other: Codes, weights: Floats | None, ones: bool) -> Floats:
        return self._folded(self._joint.by_level(other, weights, ones), ones)

    def squared_norms(self, weights: Floats | None) -> Floats:
        return self.gram(weights, False, np.empty((self.shape[0], 0))).diagonal().copy()

    def rows(self, rows: Rows) -> "CurvedMatrix":
        pieces = [each.rows(rows) for each in self.pieces]
        return CurvedMatrix(self.plain.rows(rows), pieces, self.mixing, self.places)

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
        return CurvedMatrix(plain, pieces, mixing, places[self.places[is_kept]])

    def with_plain(self, plain: CodedMatrix) -> "CurvedMatrix":
        return CurvedMatrix(plain, self.pieces, self.mixing, self.places)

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
