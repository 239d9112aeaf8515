"""A design as the columns of its widest factor, and the rest."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from fitproof.arrays import Floats, Indices
from fitproof.lazy import lazy
from fitproof.operators.coded import CodedMatrix, Codes
from fitproof.operators.design import Design
from fitproof.operators.triangular import DATA_ROUNDING

# With fewer columns than this the whole Gram matrix is as quick to factor.
_FEWEST_COLUMNS = 24
# The levels' rows of a root are dense, so by choice they get 1 GB at most.
_MOST_MEANS = 1 << 27
# Nanoseconds for a pair of entries in a sparse product and in BLAS, and to store a dense entry.
_SPARSE_PAIR, _DENSE_PAIR, _DENSE_ENTRY = 6.0, 0.02, 6.0


@dataclass(frozen=True, eq=False)
class Split:
    """A factor's columns, and the `others`, which make `rest`.

    Attributes
    ----------
    codes
        Each row's level, with one more for the rows that have none of its columns.
    places
        A row for each level, with its columns; -1 for one that it lacks. Any dummy comes first, and
        then the level's slopes.
    values
        For each of those, the rows' entries. None stands for ones.
    """

    codes: Indices
    places: Indices
    values: tuple[Floats | None, ...]
    others: Indices
    rest: Design

    @classmethod
    def of(cls, design: Design, with_slopes: bool = True) -> "Split | None":
        """Where what is left is cheap to factor. Without slopes, a level has one column."""
        split = cls.at_any_cost(design, with_slopes)
        if split is None or not split.rest.is_factorable:
            return None
        return split if split.places.size * len(split.others) <= _MOST_MEANS else None

    @classmethod
    def at_any_cost(cls, design: Design, with_slopes: bool = True) -> "Split | None":
        matrix, first = design.matrix, int(design.intercept)
        if not (isinstance(matrix, CodedMatrix) and matrix.factors):
            return None
        widest = widest_of(matrix, with_slopes)
        places = np.column_stack([each.places for each in widest])
        if np.count_nonzero(places >= 0) < _FEWEST_COLUMNS:
            return None
        has_column, counts = places.max(axis=1) >= 0, widest[0].totals(None)
        if design.intercept and widest[0].values is None and not counts[places[:, 0] < 0].any():
            has_column[np.argmax(counts)] = False  # The intercept must keep some rows to itself.
        places = np.where(places >= 0, places + first, -1)[has_column]
        is_other = np.ones(design.shape[1] + 1, bool)
        is_other[places] = False
        others = np.flatnonzero(is_other[:-1])
        codes = np.where(has_column, has_column.cumsum() - 1, len(places))[widest[0].codes]
        values = tuple(each.values for each in widest)
        return cls(codes, places, values, others, design.columns(others))

    @lazy
    def own(self) -> Indices:
        """The factor's columns: every level's first, and then every level's next."""
        return np.asarray(self.places.T[self.places.T >= 0])

    @lazy
    def layers(self) -> list[Codes]:
        """Each has one column of every level, and numbers them as the design does."""
        pairs = zip(self.places.T, self.values, strict=True)
        return [Codes(self.codes, np.append(places, -1), values) for places, values in pairs]

    @property
    def factor(self) -> Codes:
        """Where a level has one column."""
        (only,) = self.layers
        return only

    def orthogonal(
        self, weights: Floats | None, ridge: Floats
    ) -> tuple["Split", Floats, Floats, float]:
        """With each of a level's columns less its fit by the earlier ones, by Gram-Schmidt twice.

        Also gives each level's triangle U, by which the old columns make the new; the new columns'
        squares, which are infinite where nothing is left; and the most that a column has shrunk.
        `ridge` is given by level.
        """
        (count, depth), done = self.places.shape, list[Codes]()
        U, squares = np.zeros((count, depth, depth)), np.empty((count, depth))
        lengths, shrunk = np.zeros((count, depth)), 1.0

        def product(i: int, one: Codes, j: int, other: Codes) -> Floats:
            sums = one.totals(one.scaled(other.scaled(weights)))[:-1]
            return np.asarray(sums + np.einsum("lk,lk,lk->l", U[:, :, i], U[:, :, j], ridge))

        for j, layer in enumerate(self.layers):
            U[:, j, j] = has = self.places[:, j] >= 0
            squares[:, j] = product(j, layer, j, layer) * has
            lengths[:, j] = np.sqrt(squares[:, j])
            for i in [*range(j)] * 2:
                along = product(i, done[i], j, layer) / squares[:, i] * has
                U[:, :, j] -= U[:, :, i] * along[:, None]
                taken = done[i].scaled(np.append(along, 0)[self.codes])
                assert taken is not None
                layer = replace(layer, values=(1 if layer.values is None else layer.values) - taken)
            if j:
                squares[:, j] = product(j, layer, j, layer) * has
            terms = np.vecdot(np.abs(U[:, :, j]), lengths)
            squares[np.sqrt(squares[:, j]) <= DATA_ROUNDING * terms, j] = np.inf
            U[:, :, j] *= np.abs(U[:, :, j]) * lengths >= DATA_ROUNDING * terms[:, None]
            shrunk = (terms / np.sqrt(squares[:, j])).max(initial=shrunk)
            done.append(layer)
        return replace(self, values=tuple(each.values for each in done)), U, squares, float(shrunk)

    def sums(self, weights: Floats | None) -> tuple[Any, Floats]:
        """EᵀWZ, in the order of `places`; and the first layer's sums over the rows with no level.

        It is sparse where most levels never meet most of another factor's.
        """
        matrix, ones = self.rest.matrix, self.rest.intercept
        assert isinstance(matrix, CodedMatrix)
        if not self._is_sparse:
            parts = [matrix.by_level(each, each.scaled(weights), ones) for each in self.layers]
            whole = parts[0][:-1] if len(parts) == 1 else np.stack(parts, axis=1)[:-1]
            return whole.reshape(self.places.size, len(self.others)), parts[0][-1]
        tables = [matrix.sparse_by_level(each, each.scaled(weights), ones) for each in self.layers]
        count, depth = self.places.shape
        order = (np.arange(count)[:, None] + (count + 1) * np.arange(depth)).ravel()
        return sparse.vstack(tables, "csr")[order], tables[0][[count]].toarray()[0]

    @lazy
    def _is_sparse(self) -> bool:
        matrix, width = self.rest.matrix, len(self.others)
        assert isinstance(matrix, CodedMatrix)
        dense = len(self.places) * width * (_DENSE_ENTRY + _DENSE_PAIR * width)
        if dense < 1e6 + 30 * len(self.codes) * len(matrix.factors) or not matrix.factors:
            return False
        met = np.bincount(self.codes) * len(matrix.factors) + len(matrix.places)
        return bool(_SPARSE_PAIR * np.square(np.minimum(met, width), dtype=float).sum() < dense)

    def within(self, means: Floats, rows: slice) -> Floats:
        """Some rows of Z - EM. `means` is given by level, with a last level of zeros."""
        left = self.rest.rows(rows).dense()
        for j, values in enumerate(self.values):
            taken = means[self.codes[rows], j]
            left = left - (taken if values is None else taken * values[rows, None])
        return left


def widest_of(matrix: CodedMatrix, with_slopes: bool = True) -> list[Codes]:
    """The factors of one name that have the most columns, with any dummies first."""
    groups: dict[Hashable, list[Codes]] = {}
    for k, factor in enumerate(matrix.factors):
        groups.setdefault((factor.name if with_slopes else None) or k, []).append(factor)
    widest = max(groups.values(), key=lambda group: sum((f.places >= 0).sum() for f in group))
    return sorted(widest, key=lambda each: each.values is not None)
