"""Errors that allow for unequal variance or for clusters, from summaries of rows that add up.

Data in memory is one set of `ScoredRows`, and a table in pieces one for each piece.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from fitproof.arrays import Floats, Indices
from fitproof.inference.covariance import Root, clustered, inflation, triangle_of
from fitproof.inference.support import LONE, Moments, Probe
from fitproof.lazy import lazy
from fitproof.operators.chunked import total
from fitproof.operators.coded import CodedMatrix, Codes, by_code
from fitproof.operators.design import Design
from fitproof.operators.matrix import BLOCK_ENTRIES
from fitproof.operators.triangular import qr_of_blocks, safe_cholesky
from fitproof.threads import map_threads, split, sum_threads

# No share exceeds its leverage, so below this every test has hundreds of degrees of freedom.
_SLIGHT_LEVERAGE = 2e-3


@dataclass(frozen=True, eq=False)
class ByCluster:
    """A row of sums for each cluster's label."""

    labels: Any
    sums: Floats

    def __add__(self, other: "ByCluster") -> "ByCluster":
        codes, labels = pd.factorize(np.concatenate([self.labels, other.labels]))
        return ByCluster(labels, _summed(codes, np.vstack([self.sums, other.sums])))


@dataclass(frozen=True, eq=False)
class WhitenedGram:
    """A weighted Gram matrix in blocks: any levels' diagonal, and the columns that they share."""

    own: Floats
    cross: Floats
    shared: Floats

    def __add__(self, other: "WhitenedGram") -> "WhitenedGram":
        return WhitenedGram(
            self.own + other.own, self.cross + other.cross, self.shared + other.shared
        )

    def columns(self, with_levels: bool) -> Floats:
        return self.whole() if with_levels else self.shared

    def whole(self) -> Floats:
        return np.block([[np.diag(self.own), self.cross], [self.cross.T, self.shared]])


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
        Gives each row's gradient of the loss, times the bread's columns. Where the bread is `root`,
        only the row's slope, which multiplies the whitened design.
    with_levels
        Whether scores and tests reach the levels that `root` holds apart, or its shared part alone.
    """

    y: Floats
    prior_weights: Floats
    copies: Floats
    weights: Floats
    design: Design
    root: Root
    score: Callable[[], Floats]
    clusters: Any = None
    with_levels: bool = True

    @lazy
    def columns(self) -> Floats:
        return self.root.columns(self.with_levels)

    def blocks(self, width: int, least: int = 64) -> list[slice]:
        """So that `width` numbers a row stay in the cache."""
        step = max(BLOCK_ENTRIES // max(width, 1), least)
        return split(len(self.y), -(-len(self.y) // step))

    def times(self, coefficients: Floats, rows: slice | Indices) -> Floats:
        return self.design.rows(rows).apply(coefficients.T).T

    @lazy
    def _shared_leverage(self) -> Floats:
        shared = np.ascontiguousarray(self.root.shared)

        def of_block(rows: slice) -> Floats:
            whitened = self.times(shared, rows)
            return np.asarray(np.einsum("ij,ij->i", whitened, whitened))

        found = map_threads(of_block, self.blocks(self.root.shared.shape[1]))
        return np.asarray(np.concatenate(found) * self.weights)

    @lazy
    def leverage(self) -> Floats:
        if self.root.own is None:
            return self._shared_leverage
        return self._shared_leverage + self.design.apply(self.root.own) ** 2 * self.weights

    @property
    def tested_leverage(self) -> Floats:
        """The part of the leverage that lies along `columns`."""
        return self.leverage if self.with_levels else self._shared_leverage

    def gram(self, weights: Floats) -> WhitenedGram:
        """Of the whitened design. A weight may be negative."""
        shared, own = self.root
        places = np.arange(0) if own is None else np.flatnonzero(own)
        levels = None if own is None else self.design.columns(places)

        def of_block(rows: slice) -> Floats:
            whitened = self.times(shared, rows)
            weighted = whitened.T * weights[rows]
            cross = [] if levels is None else [levels.rows(rows).adjoint(weighted)]
            return np.hstack([*cross, weighted @ whitened])

        found = sum_threads(of_block, self.blocks(shared.shape[1], 4 * len(shared)))
        if own is None or levels is None:
            return WhitenedGram(np.empty(0), np.empty((0, len(found))), found)
        cross, square = np.split(found, [len(places)], axis=1)
        squares = levels.matrix.squared_norms(weights) * own[places] ** 2
        return WhitenedGram(squares, (cross * own[places]).T, square)

    def triangle(self, weights: Floats) -> Floats:
        """R with RᵀR the Gram matrix of design·columns. QR takes over where that lacks digits."""
        gram = self.gram(weights).columns(self.with_levels)
        largest = np.full(len(gram), 1e6 * np.sqrt(gram.diagonal().max(initial=0)))
        if (factor := safe_cholesky(gram, largest)) is not None:
            return np.triu(factor.R)
        blocks = self.blocks(len(gram), 2 * len(gram))
        return qr_of_blocks(partial(self.times, self.columns), blocks, weights, len(gram))

    @lazy
    def cluster_codes(self) -> tuple[Indices, Any]:
        return pd.factorize(self.clusters)

    def by_cluster(self, values: Floats) -> Floats:
        """Each cluster's sum of value·design·columns."""
        (codes, labels), matrix = self.cluster_codes, self.design.matrix
        if isinstance(matrix, CodedMatrix) and len(labels) * matrix.shape[1] <= matrix.stored:
            groups = Codes(codes, np.arange(len(labels)))
            return matrix.by_level(groups, values, self.design.intercept) @ self.columns
        entries = self.design.compressed() if matrix.is_sparse else self.design.dense()
        return np.asarray(by_code(codes, values, len(labels)) @ entries @ self.columns)


@dataclass(frozen=True, eq=False)
class Scatter:
    """How the scores of independent units spread: those of rows, or of clusters.

    Attributes
    ----------
    length
        The root of the sum of all the cases' squared scores.
    triangle, leverage
        Without clusters: the scores' triangle, and the greatest leverage of a case.
    by_cluster
        With clusters: the sums of the scores, and then of the leverages.
    """

    length: float
    triangle: Floats | None = None
    leverage: float = 0.0
    by_cluster: ByCluster | None = None

    @classmethod
    def of(cls, kind: str, rows: ScoredRows) -> "Scatter":
        """`kind` is one of the HC kinds, or "cluster"."""
        leverage, scores = rows.leverage / rows.copies, rows.score()
        # So scaled, the rows' squares add up as the cases' do.
        gains = np.square(inflation(kind, leverage)) / rows.copies
        if scores.ndim == 2:
            length = math.sqrt(np.einsum("ij,ij->i", scores, scores) @ gains)
        else:
            gains *= np.square(scores)
            length = math.sqrt(gains @ (rows.tested_leverage / np.maximum(rows.weights, 1e-300)))
        if rows.clusters is None:
            if scores.ndim == 1:
                return cls(length, rows.triangle(gains), float(leverage.max()))
            return cls(length, triangle_of(scores * np.sqrt(gains)[:, None]), float(leverage.max()))
        codes, labels = rows.cluster_codes
        sums = rows.by_cluster(scores) if scores.ndim == 1 else _summed(codes, scores)
        sums = np.column_stack([sums, np.bincount(codes, rows.leverage)])
        return cls(length, by_cluster=ByCluster(labels, sums))

    def __add__(self, other: "Scatter") -> "Scatter":
        length = math.hypot(self.length, other.length)
        if self.triangle is None or other.triangle is None:
            return Scatter(length, by_cluster=total(self.by_cluster, other.by_cluster))
        triangle = triangle_of(np.vstack([self.triangle, other.triangle]))
        return Scatter(length, triangle, max(self.leverage, other.leverage))

    @property
    def clusters(self) -> int | None:
        return None if self.by_cluster is None else len(self.by_cluster.sums)

    @property
    def is_ample(self) -> bool:
        """Whether no unit weighs enough to matter to any test."""
        greatest = self.leverage if self.by_cluster is None else self.by_cluster.sums[:, -1].max()
        return bool(greatest < _SLIGHT_LEVERAGE)

    def typical(self, parameters: int) -> float:
        """The ratio of a usual sandwich error to the bread's own."""
        return self.length / math.sqrt(parameters)

    def meat(self) -> Floats:
        """A root of the sum of the units' squared scores, before any small-sample factor."""
        if self.by_cluster is None:
            assert self.triangle is not None
            return self.triangle.T
        sums = self.by_cluster.sums[:, :-1]
        return clustered(sums, self.typical(sums.shape[1]))


def probed(probe: Probe, kind: str, rows: ScoredRows) -> Moments | ByCluster:
    """What these rows add to the moments of each test. `moments_of` finishes the total."""
    along, width = rows.columns @ probe.directions, probe.directions.shape[1]

    def squares(block: slice) -> Floats:
        found = rows.times(along, block)
        return np.square(found, out=found)

    if rows.clusters is not None:
        codes, labels = rows.cluster_codes

        def of_clusters(block: slice) -> Floats:
            picker = by_code(codes[block], rows.weights[block], len(labels))
            return np.asarray(picker @ squares(block))

        sums = sum_threads(of_clusters, rows.blocks(width, least=len(labels)))
        shares = probe.shares(sums, _summed(codes, rows.tested_leverage))
        parts = np.bincount(codes, rows.weights), rows.by_cluster(rows.weights), shares
        return ByCluster(labels, np.column_stack(parts))
    leverage, tested = rows.leverage / rows.copies, rows.tested_leverage / rows.copies

    def of_rows(block: slice) -> Moments:
        found, copies = squares(block), rows.copies[block]
        found *= (rows.weights[block] / copies)[:, None]
        return probe.of_rows(kind, probe.shares(found, tested[block]), copies, leverage[block])

    at = np.flatnonzero(leverage >= LONE)
    lone = rows.times(rows.columns, at) * np.sqrt(rows.weights[at])[:, None]
    moments: Moments = sum_threads(of_rows, rows.blocks(width))
    return replace(moments, lone=lone.T @ lone)


def moments_of(probe: Probe, found: Moments | ByCluster) -> Moments:
    return found if isinstance(found, Moments) else probe.of_clusters(found.sums)


def _summed(codes: Indices, values: Floats) -> Floats:
    return np.asarray(by_code(codes, None, int(codes.max()) + 1) @ values)
