"""Most of a matrix's rows, with no copy of them: what a fold trains on."""

import sys
from typing import Any

import numpy as np

from fitproof.arrays import Floats, Indices, Rows, every
from fitproof.operators.dense import DenseMatrix
from fitproof.operators.matrix import Matrix

# A copy of so few entries, 16 MB, is of no concern.
_COPIED_ENTRIES = 1 << 21
# A copy of so few, 2 MB, is read again from a cache.
_FEW = 1 << 18


class ChosenRows(Matrix):
    """The rows `chosen` of a dense matrix, in rising order. Products give the others no weight."""

    def __init__(self, whole: DenseMatrix, chosen: Indices) -> None:
        self._whole, self._chosen = whole, chosen
        self.shape = (len(chosen), whole.shape[1])

    @property
    def whole(self) -> DenseMatrix:
        self._whole.may_compile = self._whole.may_compile or self.may_compile
        return self._whole

    @property
    def stored(self) -> int:
        return self.shape[0] * self.shape[1]

    def _spread(self, values: Floats | None) -> Floats:
        """With zeros for the other rows. None stands for ones."""
        whole = np.zeros((*(() if values is None else values.shape[:-1]), self._whole.shape[0]))
        whole[..., self._chosen] = 1.0 if values is None else values
        return whole

    def apply(self, w: Floats) -> Floats:
        return self.whole.apply(w).take(self._chosen, axis=-1)

    def adjoint(self, u: Floats) -> Floats:
        return self.whole.adjoint(self._spread(u))

    def gram(self, weights: Floats | None, ones: bool, beside: Floats) -> Floats:
        return self.whole.gram(self._spread(weights), ones, self._spread(beside.T).T)

    def row_gram(self, scale: Floats) -> Floats:
        return self._whole.row_gram(scale)[np.ix_(self._chosen, self._chosen)]

    def squared_norms(self, weights: Floats | None) -> Floats:
        return self.whole.squared_norms(self._spread(weights))

    def rows(self, rows: Rows) -> Matrix:
        """Rows that are out of order, few or far apart are copied."""
        chosen = self._chosen[rows]
        if isinstance(rows, slice) and not rows.step and len(chosen) * self.shape[1] > _FEW:
            span = slice(int(chosen[0]), int(chosen[-1]) + 1)
            return ChosenRows(self.whole.rows(span), chosen - span.start)
        if 2 * len(chosen) > self._whole.shape[0] and every(chosen[1:] > chosen[:-1]):
            return ChosenRows(self._whole, chosen)
        return self._whole.rows(chosen)

    def columns(self, columns: Indices) -> Matrix:
        return self._whole.columns(columns).rows(self._chosen)

    def dense(self) -> Floats:
        return self._whole.rows(self._chosen).dense()

    def band(self, columns: slice) -> Floats:
        """The entries of a few neighbouring columns."""
        return self._whole.block(slice(None), columns)[self._chosen]

    def rounding(self) -> Floats | None:
        return self._whole.rows(self._chosen).rounding()

    def by_column(self) -> tuple[Floats, Any, Any]:
        return self._whole.rows(self._chosen).by_column()

    def centred(self, weights: Floats | None) -> tuple[Matrix, Floats]:
        whole, shift = self._whole.centred(self._spread(weights))
        return ChosenRows(whole, self._chosen), shift

    def require_finite(self, name: str = "X") -> None:
        self._whole.require_finite(name)


def is_large(matrix: Matrix) -> bool:
    """Whether a copy of it is of concern."""
    return matrix.stored > _COPIED_ENTRIES


def spare_entries(matrix: Matrix) -> int:
    """How many doubles may be held beside it for the sake of speed: a quarter of its bytes."""
    if isinstance(matrix, ChosenRows):
        return matrix.stored * matrix.whole.array.itemsize // 32
    if isinstance(matrix, DenseMatrix) and is_large(matrix):
        return matrix.array.nbytes // 32
    return sys.maxsize


def uncopied(matrix: Matrix) -> Matrix:
    """The same matrix. If it is large and dense, a choice of most of its rows will copy nothing."""
    if isinstance(matrix, DenseMatrix) and is_large(matrix):
        return ChosenRows(matrix, np.arange(matrix.shape[0]))
    return matrix
