"""The same data once for each class of a multi-class model, without copying it."""

from typing import Any

import numpy as np
from scipy import sparse

from fitproof.arrays import Floats, Indices
from fitproof.operators.design import Design
from fitproof.operators.structured import StructuredMatrix


class Replicated(StructuredMatrix):
    """Chosen columns of the block-diagonal matrix with `count` copies of Z.

    Column j is Z's column `source[j]`, in the rows of copy `copy[j]`.
    """

    def __init__(self, base: Design, count: int, copy: Indices, source: Indices) -> None:
        used, self.source = np.unique(source, return_inverse=True)
        self.base, self.count, self.copy = base.columns(used), count, copy
        self.shape = (count * base.shape[0], len(copy))

    @property
    def stored(self) -> int:
        return self.count * self.base.matrix.stored

    def apply(self, w: Floats) -> Floats:
        stack = np.zeros((*w.shape[:-1], self.count, self.base.shape[1]))
        stack[..., self.copy, self.source] = w
        rows = stack.reshape(int(np.prod(stack.shape[:-1])), stack.shape[-1])
        return self.base.apply(rows).reshape(*w.shape[:-1], self.shape[0])

    def adjoint(self, u: Floats) -> Floats:
        stack = self.base.adjoint(u.reshape(-1, self.base.shape[0]))
        stack = stack.reshape(*u.shape[:-1], self.count, self.base.shape[1])
        return stack[..., self.copy, self.source]

    def squared_norms(self, weights: Floats | None) -> Floats:
        each = [None] * self.count if weights is None else np.split(weights, self.count)
        return np.array([self.base.squared_norms(part) for part in each])[self.copy, self.source]

    def columns(self, columns: Indices) -> "Replicated":
        return Replicated(self.base, self.count, self.copy[columns], self.source[columns])

    def compressed(self) -> Any:
        blocks = sparse.block_diag([self.base.compressed()] * self.count, format="csc")
        return blocks[:, self.copy * self.base.shape[1] + self.source]
