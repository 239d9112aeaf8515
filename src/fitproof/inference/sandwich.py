"""Errors that allow for unequal variance or for clusters, from summaries of rows that add up.

Data in memory is one set of `ScoredRows`, and a table in pieces one for each piece.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

import numpy as np
import pandas as pd

from fitproof.arrays import Floats, Indices
from fitproof.inference.covariance import (
    Meat,
    Root,
    WhitenedGram,
    clustered,
    inflation,
    triangle_of,
)
from fitproof.inference.ties import Cells
from fitproof.lazy import lazy
from fitproof.operators.chunked import total
from fitproof.operators.coded import CodedMatrix, by_code, sums_by, with_zero
from fitproof.operators.crossed import CrossedMatrix
from fitproof.operators.design import Design
from fitproof.operators.levels import levels_of_rows
from fitproof.operators.matrix import BLOCK_ENTRIES
from fitproof.operators.triangular import qr_of_blocks, safe_cholesky
from fitproof.threads import map_threads, split, sum_threads

# No share exceeds its leverage, so below this every test has hundreds of degrees of freedom.
_SLIGHT_LEVERAGE = 2e-3
# Up to so many shared columns take about the memory that a fit's own vectors do.
_FEW_SHARED = 7
# From so many on, sums by level are quicker than their products, and may lose five digits.
_MANY_SHARED, _MOST_CANCELLED = 100, 1e5
# With fewer the products cost little more, so sums by mix may lose only three.
_LITTLE_CANCELLED = 1e3


@dataclass(frozen=True, eq=False)
class ByCluster:
    """A row of sums for each cluster's label, and any for each of its cells with a level."""

    labels: Any
    sums: Floats
    cells: Cells | None = None

    def __add__(self, other: "ByCluster") -> "ByCluster":
        codes, labels = pd.factorize(np.concatenate([self.labels, other.labels]))
        sums = sums_by(codes, np.vstack([self.sums, other.sums]), len(labels))
        if self.cells is None or other.cells is None:
            return ByCluster(labels, sums)
        units = np.append(self.cells.units, codes[len(self.labels) + other.cells.units])
        cells, *pairs = _paired(units, np.append(self.cells.levels, other.cells.levels))
        both = sums_by(cells, np.vstack([self.cells.sums, other.cells.sums]), len(pairs[0]))
        return ByCluster(labels, sums, Cells(pairs[0], pairs[1], both))


def _paired(units: Indices, levels: Indices) -> tuple[Indices, Indices, Indices]:
    """A code for each pair, in the order of the levels, and each code's unit and level."""
    shift, bits = int(units.max(initial=0)).bit_length(), len(units).bit_length()
    keys, size = levels << shift | units, int(levels.max(initial=0)) + 1 << shift
    if size <= 4 * len(keys):
        is_met = np.zeros(size, bool)
        is_met[keys] = True
        pairs, table = np.flatnonzero(is_met), np.empty(size, np.intp)
        table[pairs] = np.arange(len(pairs))
        codes = table[keys]
    elif size << bits < 2**63:  # With its row packed in, a key sorts faster than it hashes.
        packed, codes = np.sort(keys << bits | np.arange(len(keys))), np.empty_like(keys)
        keys = packed >> bits
        is_first = np.diff(keys, prepend=-1) > 0
        pairs, codes[packed & (1 << bits) - 1] = keys[is_first], is_first.cumsum() - 1
    else:
        pairs, codes = np.unique(keys, return_inverse=True)
    return codes, pairs & (1 << shift) - 1, pairs >> shift


@dataclass(frozen=True, eq=False)
class ScoredRows:
    """Some rows of a fit, as its errors see them.

    Attributes
    ----------
    y, prior_weights
        The response and the user's weights.
    copies
        How many independent cases each row stands for.
    weights
        Each row's weight in the fit.
    design, root
        The *whitened* design is their product. `root` is that of the inverse of the whole weighted
        design's Gram matrix.
    score
        Gives each row's gradient of the loss, times the bread's folded columns. Where the bread is
        `root`, only the row's slope, which multiplies the whitened design.
    eta
        Gives the linear predictors.
    """

    y: Floats
    prior_weights: Floats
    copies: Floats
    weights: Floats
    design: Design
    root: Root
    score: Callable[[], Floats]
    clusters: Any = None
    eta: Callable[[], Floats] | None = None

    def only(self, rows: Indices) -> "ScoredRows":
        """For their Gram matrix."""
        parts = (each[rows] for each in (self.y, self.prior_weights, self.copies, self.weights))
        y, prior, copies, weights = parts
        return ScoredRows(y, prior, copies, weights, self.design.rows(rows), self.root, self.score)

    def blocks(self, width: int, least: int = 64) -> list[slice]:
        """So that `width` numbers a row stay in the cache."""
        step = max(BLOCK_ENTRIES // max(width, 1), least)
        return split(len(self.y), -(-len(self.y) // step))

    def times(self, coefficients: Floats, rows: slice | Indices) -> Floats:
        return self.design.rows(rows).apply(coefficients.T).T

    @lazy
    def _shared(self) -> Floats:
        return np.ascontiguousarray(self.root.shared)

    def whitened(self, rows: slice | Indices) -> Floats:
        """Along the shared columns."""
        if (kept := self._kept) is None:
            return self.times(self._shared, rows)
        return kept[:, rows].T

    @lazy
    def _kept(self) -> Floats | None:
        """Beside a factor they are read again and again, so a few are kept, each contiguous."""
        count, width = len(self.y), self._shared.shape[1]
        if self.root.own is None or width > _FEW_SHARED:
            return None
        kept = np.empty((width, count))

        def fill(rows: slice) -> None:
            kept[:, rows] = self.times(self._shared, rows).T

        map_threads(fill, self.blocks(width))
        kept.setflags(write=False)
        return kept

    @property
    def keeps_whitened(self) -> bool:
        return self._kept is not None

    @lazy
    def levels(self) -> Indices:
        """Each row's level, or the number of levels where it has none."""
        assert self.root.own is not None
        return levels_of_rows(self.design, self.root.own)

    @lazy
    def own(self) -> Floats:
        """The whitened design along each row's own level's columns."""
        own, matrix = self.root.own, self.design.matrix
        assert own is not None
        assert isinstance(matrix, CodedMatrix)
        columns = with_zero(own.folded[int(self.design.intercept) :].T)
        parts = [each.picked(columns) for each in matrix.factors if columns[:, each.places].any()]
        return np.asarray(reduce(np.add, parts)).T if parts else np.zeros((len(self.y), own.depth))

    def along_own_level(self, directions: Floats) -> Floats:
        """Each row's entry along its level's direction among the shared columns."""
        if self._kept is not None:
            return np.asarray(
                np.einsum("ki,ki->i", directions.T.take(self.levels, axis=1), self._kept)
            )
        own, matrix, first = self.root.own, self.design.matrix, int(self.design.intercept)
        assert own is not None
        assert isinstance(matrix, CodedMatrix)
        # A level's rows meet its own columns and the others, so those coefficients will do.
        others = np.flatnonzero(~own.is_level)
        mine = np.pad(own.gathered(self._shared), ((0, 1), (0, 0), (0, 0)))
        parts = directions @ self._shared[others].T, np.einsum("ljk,lk->lj", mine, directions)
        W, columns = with_zero(np.hstack(parts)), np.empty(own.size + 1, np.intp)
        columns[own.places] = len(others) + np.arange(own.depth)
        columns[others], columns[-1] = np.arange(len(others)), -1
        found = matrix.apply_by_code(W, columns[first:], self.levels)
        return found + W[self.levels, 0] if first else found

    @lazy
    def shared_leverage(self) -> Floats:
        if isinstance(matrix := self.design.matrix, CrossedMatrix) and self.root.own is None:
            first = self._shared[0] if self.design.intercept else 0.0
            return matrix.squared_rows(first, self._shared[-matrix.shape[1] :]) * self.weights

        def of_block(rows: slice) -> Floats:
            whitened = self.whitened(rows)
            return np.asarray(np.einsum("ij,ij->i", whitened, whitened))

        found = map_threads(of_block, self.blocks(self.root.shared.shape[1]))
        return np.asarray(np.concatenate(found) * self.weights)

    @lazy
    def leverage(self) -> Floats:
        if self.root.own is None:
            return self.shared_leverage
        own: Floats = np.einsum("ij,ij->i", self.own, self.own)
        return self.shared_leverage + own * self.weights

    def gram(self, weights: Floats) -> WhitenedGram:
        """Of the whitened design. A weight may be negative."""

        def of_block(rows: slice) -> Floats:
            whitened = self.whitened(rows)
            return np.asarray(whitened.T * weights[rows] @ whitened)

        width = self.root.shared.shape[1]
        is_quicker = width >= _MANY_SHARED or isinstance(self.design.matrix, CrossedMatrix)
        if not is_quicker or (square := self._gram_by_sums(weights)) is None:
            square = sum_threads(of_block, self.blocks(width, 4 * width))
        if self.root.own is None:
            return WhitenedGram.of_shared(square)
        count, weighted = len(self.root.own.places) + 1, self.own.T * weights
        own = [sums_by(self.levels, self.own, count, each) for each in weighted]
        cross = [self.sums(self.levels, count, each) for each in weighted]
        return WhitenedGram(np.stack(own, axis=1)[:-1], np.stack(cross, axis=1)[:-1], square)

    def _gram_by_sums(self, weights: Floats) -> Floats | None:
        """Without the rows' cost for each pair of columns; None where that cancels too much."""
        design, shared, first = self.design, self._shared, int(self.design.intercept)
        if not isinstance(matrix := design.matrix, CodedMatrix):
            return None
        sums = np.zeros((len(shared) + 1, shared.shape[1]))
        if isinstance(matrix, CrossedMatrix):
            whole = design.unchecked_gram(weights)
            sums[:-1] = whole @ shared
        else:
            numbers = Design(matrix.numbers, design.intercept, design.shift).transposed()
            sums[np.r_[:first, first + matrix.places]] = design.adjoint(numbers * weights) @ shared
            for factor in matrix.factors:
                scaled = np.asarray(factor.scaled(weights))
                sums[first:][factor.places] = self.sums(factor.codes, len(factor.places), scaled)
        is_known = isinstance(matrix, CrossedMatrix) and weights.min() >= 0
        squares = whole.diagonal() if is_known else design.squared_norms(np.abs(weights))
        gram, terms = shared.T @ sums[:-1], squares @ shared**2
        most = _MOST_CANCELLED if shared.shape[1] >= _MANY_SHARED else _LITTLE_CANCELLED
        return (gram + gram.T) / 2 if (terms < most * gram.diagonal()).all() else None

    def triangle(self, weights: Floats, gram: WhitenedGram) -> Floats:
        """R with RᵀR the shared part of that Gram matrix. QR takes over where it lacks digits."""
        square = gram.shared
        largest = np.full(len(square), 1e6 * np.sqrt(square.diagonal().max(initial=0)))
        if (factor := safe_cholesky(square, largest)) is not None:
            return np.triu(factor.R)
        blocks = self.blocks(len(square), 2 * len(square))
        return qr_of_blocks(partial(self.times, self._shared), blocks, weights, len(square))

    def sums(self, codes: Indices, count: int, values: Floats) -> Floats:
        """For each code, the sum of value·whitened over its rows."""
        matrix, first = self.design.matrix, int(self.design.intercept)
        if self._kept is not None:
            return sums_by(codes, self._kept.T, count, values)
        if isinstance(matrix, CodedMatrix):
            found = matrix.sums_times(codes, count, values, self._shared[first:])
            if first:
                found += np.bincount(codes, values, count)[:, None] * self._shared[0]
            return np.asarray(found)
        entries = self.design.compressed() if matrix.is_sparse else self.design.dense()
        return np.asarray(by_code(codes, values, count) @ entries @ self._shared)

    @lazy
    def cluster_codes(self) -> tuple[Indices, Any]:
        """Numbers are codes already, with none left out."""
        if self.clusters.dtype == np.intp:
            return self.clusters, np.arange(self.clusters.max() + 1)
        return pd.factorize(self.clusters)

    @lazy
    def _cells(self) -> tuple[Indices, Indices, Indices]:
        return _paired(self.cluster_codes[0], self.levels)

    def by_cell(self, values: Floats, factors: Floats | None = None) -> Cells:
        """The sums of factor·values over the rows that each cluster has of each level."""
        assert self.root.own is not None
        codes, units, levels = self._cells
        kept = slice(np.searchsorted(levels, len(self.root.own.places)))
        return Cells(units[kept], levels[kept], sums_by(codes, values, len(units), factors)[kept])


@dataclass(frozen=True, eq=False)
class Scatter:
    """How the scores of independent units spread: those of rows, or of clusters.

    Attributes
    ----------
    length
        The root of the sum of all the cases' squared scores.
    levels
        The number of levels that have columns of the bread to themselves.
    triangle, gram, leverage
        Without clusters: the scores' triangle along the shared columns, their Gram matrix, and the
        greatest leverage of a case.
    by_cluster
        With clusters: the sums of the scores, and then of the leverages.
    """

    length: float
    levels: int
    triangle: Floats | None = None
    gram: WhitenedGram | None = None
    leverage: float = 0.0
    by_cluster: ByCluster | None = None

    @classmethod
    def of(cls, kind: str, depth: int, rows: ScoredRows) -> "Scatter":
        """`kind` is one of the HC kinds, or "cluster". A level has `depth` columns of the bread."""
        leverage, scores = rows.leverage / rows.copies, rows.score()
        # So scaled, the rows' squares add up as the cases' do.
        gains = np.square(inflation(kind, leverage)) / rows.copies
        own = rows.root.own if depth else None
        count = 0 if own is None else len(own.places)
        if scores.ndim == 2:
            length = math.sqrt(np.einsum("ij,ij->i", scores, scores) @ gains)
            scores, of_levels = np.split(scores, [scores.shape[1] - depth], 1)
        else:
            gains *= np.square(scores)
            length = math.sqrt(gains @ (rows.leverage / np.maximum(rows.weights, 1e-300)))
        if rows.clusters is not None:
            codes, labels = rows.cluster_codes
            if scores.ndim == 1:
                sums = rows.sums(codes, len(labels), scores)
                cells = None if own is None else rows.by_cell(rows.own, scores)
            else:
                sums = sums_by(codes, scores, len(labels))
                cells = None if own is None else rows.by_cell(of_levels)
            sums = np.column_stack([sums, np.bincount(codes, rows.leverage)])
            return cls(length, count, by_cluster=ByCluster(labels, sums, cells))
        if scores.ndim == 1:
            gram = rows.gram(gains)
            return cls(length, count, rows.triangle(gains, gram), gram, float(leverage.max()))
        triangle = triangle_of(scores * np.sqrt(gains)[:, None])
        gram = WhitenedGram.of_shared(triangle.T @ triangle)
        if own is not None:
            cells = Cells(np.arange(len(gains)), rows.levels, of_levels * np.sqrt(gains)[:, None])
            cross = cells.cross(scores * np.sqrt(gains)[:, None], count + 1)
            gram = WhitenedGram(cells.squares(count + 1)[:-1], cross[:-1], gram.shared)
        return cls(length, count, triangle, gram, float(leverage.max()))

    def __add__(self, other: "Scatter") -> "Scatter":
        length = math.hypot(self.length, other.length)
        if self.triangle is None or other.triangle is None:
            return Scatter(length, self.levels, by_cluster=total(self.by_cluster, other.by_cluster))
        triangle = triangle_of(np.vstack([self.triangle, other.triangle]))
        gram, leverage = total(self.gram, other.gram), max(self.leverage, other.leverage)
        return Scatter(length, self.levels, triangle, gram, leverage)

    @property
    def clusters(self) -> int | None:
        return None if self.by_cluster is None else len(self.by_cluster.sums)

    @property
    def is_ample(self) -> bool:
        """Whether no unit weighs enough to matter to any test."""
        greatest = self.leverage if self.by_cluster is None else self.by_cluster.sums[:, -1].max()
        return bool(greatest < _SLIGHT_LEVERAGE)

    def meat(self, typical: float) -> Meat:
        """Before any small-sample factor. `typical` is the scores' length along a usual column."""
        if self.by_cluster is None:
            assert self.triangle is not None
            assert self.gram is not None
            lacking = self.triangle.shape[1] - len(self.triangle)
            return Meat.of_rows(np.pad(self.triangle.T, ((0, 0), (0, lacking))), self.gram)
        sums, cells = self.by_cluster.sums[:, :-1], self.by_cluster.cells
        return Meat(clustered(sums, typical), cells, cells and cells.cross(sums, self.levels))
