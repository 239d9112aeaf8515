"""The same data once for each class of a multi-class model, with no copy for each."""

import math
from typing import Any

import numpy as np
from scipy import sparse

from fitproof.arrays import Floats, Indices
from fitproof.lazy import lazy
from fitproof.operators.coded import CodedMatrix, Codes
from fitproof.operators.dense import DenseMatrix
from fitproof.operators.design import Design
from fitproof.operators.structured import StructuredMatrix

# A copy of so few entries, 4 MB, is of no concern.
_SMALL = 1 << 19


class Replicated(StructuredMatrix):
    """Chosen columns of the block-diagonal matrix with `count` copies of Z.

    Column j is Z's column `source[j]`, in the rows of copy `copy[j]`.
    """

    def __init__(self, base: Design, count: int, copy: Indices, source: Indices) -> None:
        is_used = np.bincount(source, minlength=base.shape[1]) > 0
        used, self.source = np.flatnonzero(is_used), (np.cumsum(is_used) - 1)[source]
        self.base, self.count, self.copy = base.columns(used), count, copy
        # Small data are centred once, and not again in each product.
        if isinstance(self.base.matrix, DenseMatrix) and self.base.matrix.stored <= _SMALL:
            self.base = self.base.converted()
        self.shape = (count * base.shape[0], len(copy))

    @property
    def stored(self) -> int:
        return self.count * self.base.matrix.stored

    @lazy
    def intercepts(self) -> Indices:
        """The copies whose intercepts are the first columns."""
        is_one = np.append((self.source == 0) & self.base.intercept, False)
        return self.copy[: is_one.argmin()]

    @lazy
    def _places(self) -> Indices | slice:
        """Where the columns are in a table with a row for each of Z's, and a column a copy."""
        places = self.source * self.count + self.copy
        is_run = len(places) > 0 and (np.diff(places) == 1).all()
        return slice(places[0], places[-1] + 1) if is_run else places

    def apply(self, w: Floats) -> Floats:
        lead, width = w.shape[:-1], self.base.shape[1]
        table = np.zeros((*lead, width * self.count))
        table[..., self._places] = w
        stack = table.reshape(*lead, width, self.count).swapaxes(-1, -2)
        rows = stack.reshape(math.prod(lead) * self.count, width)
        return self.base.apply(rows).reshape(*lead, self.shape[0])

    def adjoint(self, u: Floats) -> Floats:
        lead, width = u.shape[:-1], self.base.shape[1]
        stack = self.base.adjoint(u.reshape(-1, self.base.shape[0]))
        table = stack.reshape(*lead, self.count, width).swapaxes(-1, -2)
        return table.reshape(*lead, width * self.count)[..., self._places]

    def absolute_apply(self, w: Floats) -> Floats:
        first, table = int(self.base.intercept), np.zeros((self.count, self.base.shape[1]))
        table[self.copy, self.source] = w
        each = [self.base.matrix.absolute_apply(own[first:]) + own[:first].sum() for own in table]
        return np.ravel(each)

    def squared_norms(self, weights: Floats | None) -> Floats:
        if weights is None:
            return self.base.squared_norms(None).take(self.source)
        table = np.array([self.base.squared_norms(part) for part in np.split(weights, self.count)])
        return np.asarray(table[self.copy, self.source])

    def columns(self, columns: Indices) -> "Replicated":
        return Replicated(self.base, self.count, self.copy[columns], self.source[columns])

    def mixed(self, mixes: Floats) -> CodedMatrix:
        """Blocks of rows, in which each copy's columns are Z's times mixes[copy, block, row]."""
        base, first, blocks = self.base.matrix, int(self.base.intercept), mixes.shape[1]
        assert isinstance(base, CodedMatrix)
        table = np.full((self.count, self.base.shape[1] + 1), -1)
        table[self.copy, self.source] = np.arange(self.shape[1])
        entries = np.vstack([np.ones((first, base.shape[0])), base.numbers.dense().T])
        places = table[:, np.r_[:first, first + base.places]]
        copies, columns = np.nonzero(places >= 0)
        numbers = (mixes[copies] * entries[columns, None]).reshape(len(copies), mixes[0].size)
        factors = []
        for k, factor in enumerate(base.factors):
            codes, at = np.tile(factor.codes, blocks), table[:, first:][:, factor.places]
            for own, mix in zip(at, mixes, strict=True):
                values = mix if factor.values is None else mix * factor.values
                factors += [Codes(codes, own, values.ravel(), factor.name or (k,))] * bool(
                    own.max() >= 0
                )
        return CodedMatrix(DenseMatrix(numbers.T), places[copies, columns], factors, self.shape[1])

    def compressed(self) -> Any:
        blocks = sparse.block_diag([self.base.compressed()] * self.count, format="csc")
        return blocks[:, self.copy * self.base.shape[1] + self.source]
