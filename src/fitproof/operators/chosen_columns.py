"""Many of a dense matrix's columns, with no copy of them: a working set that has grown large."""

from typing import Any

import numpy as np

from fitproof.arrays import Floats, Indices, Rows
from fitproof.operators.matrix import Matrix
from fitproof.threads import split

# Fewer rows at a time would spend their time on adding up Gram matrices.
_DEPTH = 512


class ChosenColumns(Matrix):
    """The distinct columns `chosen` of a matrix. A product with a vector reads the others too."""

    def __init__(self, whole: Matrix, chosen: Indices) -> None:
        self._whole, self._chosen = whole, chosen
        self.shape = (whole.shape[0], len(chosen))

    @property
    def stored(self) -> int:
        return self.shape[0] * self.shape[1]

    def apply(self, w: Floats) -> Floats:
        spread = np.zeros((*w.shape[:-1], self._whole.shape[1]))
        spread[..., self._chosen] = w
        return self._whole.apply(spread)

    def adjoint(self, u: Floats) -> Floats:
        return self._whole.adjoint(u).take(self._chosen, axis=-1)

    def gram(self, weights: Floats | None, ones: bool, beside: Floats) -> Floats:
        total: Any = 0.0
        for rows in split(self.shape[0], -(-self.shape[0] // _DEPTH)):
            block = self._whole.rows(rows).columns(self._chosen)
            block.may_compile = self.may_compile
            total += block.gram(None if weights is None else weights[rows], ones, beside[rows])
        return np.asarray(total)

    def squared_norms(self, weights: Floats | None) -> Floats:
        return self._whole.squared_norms(weights)[self._chosen]

    def rows(self, rows: Rows) -> Matrix:
        return ChosenColumns(self._whole.rows(rows), self._chosen)

    def columns(self, columns: Indices) -> Matrix:
        return self._whole.columns(self._chosen[columns])

    def dense(self) -> Floats:
        return self._whole.columns(self._chosen).dense()

    def rounding(self) -> Floats | None:
        return self._whole.columns(self._chosen).rounding()

    def by_column(self) -> tuple[Floats, Any, Any]:
        return self._whole.columns(self._chosen).by_column()

    def centred(self, weights: Floats | None) -> tuple[Matrix, Floats]:
        whole, shift = self._whole.centred(weights)
        return ChosenColumns(whole, self._chosen), shift[self._chosen]

    def require_finite(self, name: str = "X") -> None:
        self._whole.require_finite(name)
