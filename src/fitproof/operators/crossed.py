"""A design whose factors have few mixes of levels, so that one pass over the rows serves all."""

import math
from collections.abc import Sequence

import numpy as np

from fitproof.arrays import Floats, Indices, Rows
from fitproof.operators.coded import CodedMatrix
from fitproof.operators.matrix import BLOCK_ENTRIES, Matrix
from fitproof.threads import split, sum_threads

# In sorted data each addition would wait for the last, so neighbours add to different sums.
_LANES = 4
# BLAS takes longer to pack so few columns than to multiply them.
_FEW_COLUMNS = 6


class CrossedMatrix(CodedMatrix):
    """Each row is its mix's row of a small table, beside the columns that vary within a mix.

    Attributes
    ----------
    mixes
        Each row's mix, times the number of lanes, plus its lane.
    table
        A row for each mix, with zeros in the columns that vary.
    varying, entries
        Those columns' places, and a row of entries for each.
    """

    def __init__(
        self, plain: CodedMatrix, mixes: Indices, table: Floats, varying: Indices, entries: Floats
    ) -> None:
        super().__init__(plain.numbers, plain.places, plain.factors, plain.shape[1])
        self.mixes, self.table, self.varying, self.entries = mixes, table, varying, entries

    @classmethod
    def of(
        cls, plain: CodedMatrix, factors: Sequence[tuple[Indices, int]], varying: Indices
    ) -> CodedMatrix:
        """These codes, each with its count of levels, must fix all but the `varying` numbers."""
        (n, width), count = plain.shape, math.prod(size for _, size in factors)
        if count * width > n or any(each.values is not None for each in plain.factors):
            return plain
        mixes, stride = np.arange(n) & _LANES - 1, _LANES
        for codes, size in factors:
            mixes += np.multiply(codes, stride, dtype=np.intp)
            stride *= size
        examples = np.zeros(stride, np.intp)
        examples[mixes] = np.arange(n)
        table = plain.rows(examples.reshape(-1, _LANES).max(axis=1)).dense()
        places = plain.places[varying]
        table[:, places] = 0
        entries = plain.numbers.dense().T
        is_all = len(varying) == len(entries)
        return cls(plain, mixes, table, places, entries if is_all else entries[varying])

    def _picked(self, by_mix: Floats) -> Floats:
        return by_mix.repeat(_LANES, -1).take(self.mixes, -1)

    def _totals(self, u: Floats | None, rows: slice = slice(None)) -> Floats:
        sums = np.bincount(self.mixes[rows], u, len(self.table) * _LANES)
        return np.asarray(sums.reshape(-1, _LANES).dot(np.ones(_LANES)))

    def apply(self, w: Floats) -> Floats:
        if w.ndim == 2:
            return super().apply(w)
        product = self._picked(self.table.dot(w))
        product += w[self.varying].dot(self.entries)
        return product

    def adjoint(self, u: Floats) -> Floats:
        if u.ndim == 2:
            return super().adjoint(u)
        product: Floats = self._totals(u).dot(self.table)
        product[self.varying] = self.entries.dot(u)
        return product

    def gram(self, weights: Floats | None, ones: bool, beside: Floats) -> Floats:
        """A weight may be negative."""
        stop, table = 1 + self.shape[1], self.table
        size = stop + beside.shape[1]
        dense = np.concatenate([[0], 1 + self.varying, np.arange(stop, size)])

        def of_block(rows: slice) -> Floats:
            own, block = None if weights is None else weights[rows], self.entries[:, rows]
            block = np.concatenate([block, beside[rows].T]) if size > stop else block
            weighted, half = block if own is None else block * own, np.zeros((size, size))
            sums = np.array([self._totals(each, rows) for each in (own, *weighted)])
            half[dense, 1:stop], half[dense, 0] = sums.dot(table), sums.sum(axis=1)
            half[0, 0] /= 2
            half[1:stop, 1:stop] += (table.T * (sums[0] / 2)).dot(table)
            is_few = len(block) <= _FEW_COLUMNS
            square = np.vecdot(weighted[:, None], block) if is_few else weighted.dot(block.T)
            half[dense[1:, None], dense[1:]] = square / 2
            return half

        pairs = self.shape[0] * len(dense) // (2 * BLOCK_ENTRIES)
        half = sum_threads(of_block, split(self.shape[0], 2 * pairs))[1 - ones :, 1 - ones :]
        return np.asarray(half + half.T)

    def squared_rows(self, first: Floats | float, W: Floats) -> Floats:
        """The squared length of each row of first + XW."""
        # Turned so, all but a few of its columns are the same throughout a mix.
        Q, R = np.linalg.qr(W[self.varying].T, "complete")
        turned, count = (self.table.dot(W) + first).dot(Q).T, len(self.varying)
        moving = R[:count].dot(self.entries)
        moving += self._picked(turned[:count])
        still = self._picked(np.einsum("ij,ij->j", turned[count:], turned[count:]))
        return np.asarray(np.einsum("ij,ij->j", moving, moving) + still)

    def rows(self, rows: Rows) -> CodedMatrix:
        plain = super().rows(rows)
        if self.table.size > plain.shape[0] or not isinstance(rows, slice):
            return plain
        parts = self.mixes[rows], self.table, self.varying, self.entries[:, rows]
        return CrossedMatrix(plain, *parts)

    def centred(self, weights: Floats | None) -> tuple[Matrix, Floats]:
        plain, shift = super().centred(weights)
        if plain is self:
            return self, shift
        assert isinstance(plain, CodedMatrix)
        table, entries = self.table - shift, self.entries - shift[self.varying, None]
        table[:, self.varying] = 0
        return CrossedMatrix(plain, self.mixes, table, self.varying, entries), shift
