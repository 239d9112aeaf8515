"""The base of matrices that are known by their products, and hold no entries of their own."""

from typing import Any

import numpy as np

from fitproof.arrays import Floats, Rows
from fitproof.lazy import lazy
from fitproof.operators.matrix import BLOCK_ENTRIES, Matrix, bordered, with_ones
from fitproof.operators.sparse import SparseMatrix
from fitproof.threads import checkpoint, split


class StructuredMatrix(Matrix):
    """What a subclass does not supply goes through its products, or through its sparse entries."""

    is_sparse, holds_data = True, False

    @lazy
    def _entries(self) -> Matrix:
        return SparseMatrix(self.compressed())

    def gram(self, weights: Floats | None, ones: bool, beside: Floats) -> Floats:
        scale = 1.0 if weights is None else weights
        extra = with_ones(ones, beside)
        cross = self.adjoint(extra * scale) if len(extra) else np.empty((0, self.shape[1]))
        inner = gram_by_products(self, lambda rows: rows * scale)
        return bordered(inner, cross, (extra * scale) @ extra.T, ones)

    def rows(self, rows: Rows) -> Matrix:
        return self._entries.rows(rows)

    def dense(self) -> Floats:
        return self._entries.dense()

    def by_column(self) -> tuple[Floats, Any, Any]:
        return self._entries.by_column()

    def centred(self, weights: Floats | None) -> tuple[Matrix, Floats]:
        return self, np.zeros(self.shape[1])

    def require_finite(self, name: str = "X") -> None:
        """The parts have checked themselves."""


def gram_by_products(matrix: Any, middle: Any) -> Floats:
    """XᵀDX for a matrix or a design, a few columns at a time. `middle` multiplies rows by D."""
    n, p = matrix.shape
    gram = np.empty((p, p))
    for part in split(p, -(-n * p // (16 * BLOCK_ENTRIES))) if p else []:
        checkpoint()
        gram[part] = matrix.adjoint(
            middle(matrix.apply(np.eye(part.stop - part.start, p, part.start)))
        )
    return np.asarray((gram + gram.T) / 2)
