"""Errors that allow for unequal variance or for clusters, from summaries of rows that add up.

Data in memory is one set of `ScoredRows`, and a table in pieces one for each piece.
"""

import math
from dataclasses import dataclass
from functools import reduce
from operator import add
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from fitproof.arrays import Floats, Indices, norm
from fitproof.inference.covariance import clustered, inflation, triangle_of
from fitproof.inference.support import Moments, Probe
from fitproof.lazy import lazy
from fitproof.operators.chunked import total
from fitproof.operators.matrix import Matrix

# Rows are probed in blocks of 8 MB, since each has a share in every test.
_CELLS_AT_ONCE = 2**20
# No share exceeds its leverage, so below this every test has hundreds of degrees of freedom.
_SLIGHT_LEVERAGE = 2e-3


@dataclass(frozen=True, eq=False)
class ByCluster:
    """A row of sums for each cluster's label."""

    labels: Any
    sums: Floats

    def __add__(self, other: "ByCluster") -> "ByCluster":
        codes, labels = pd.factorize(np.concatenate([self.labels, other.labels]))
        return ByCluster(labels, _by_code(codes, np.vstack([self.sums, other.sums])))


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
    whitened
        design·B, for B a root of the inverse of the whole weighted design's Gram matrix.
    scores
        Each row's gradient of the loss, times the bread. Where the bread is B, only the row's
        slope, which multiplies `whitened`.
    levels, own
        Where B is a `Root` that is split: a factor's columns, and each one's own part of B. They
        make the first of the whitened columns, and `whitened` holds only the rest.
    """

    y: Floats
    prior_weights: Floats
    copies: Floats
    weights: Floats
    whitened: Floats
    scores: Floats
    clusters: Any = None
    levels: Matrix | None = None
    own: Floats | None = None

    @lazy
    def own_leverage(self) -> Floats:
        if self.levels is None or self.own is None:
            return np.zeros(len(self.y))
        return self.levels.apply(self.own) ** 2 * self.weights

    @lazy
    def leverage(self) -> Floats:
        shared = np.einsum("ij,ij->i", self.whitened, self.whitened) * self.weights
        return np.asarray(shared + self.own_leverage)

    def whitened_scores(self) -> Floats:
        return self.scores if self.scores.ndim == 2 else self.whitened * self.scores[:, None]

    def gram(self, weights: Floats) -> "WhitenedGram":
        scaled = self.whitened * np.sqrt(weights)[:, None]
        shared = scaled.T @ scaled
        if self.levels is None or self.own is None:
            return WhitenedGram(np.empty(0), np.empty((0, len(shared))), shared)
        cross = self.levels.adjoint(self.whitened.T * weights) * self.own
        return WhitenedGram(self.levels.squared_norms(weights) * self.own**2, cross.T, shared)

    def basis(self, rows: slice = slice(None)) -> Floats:
        """Their part of an orthonormal basis of the weighted design."""
        return np.asarray(self.whitened[rows] * np.sqrt(self.weights[rows])[:, None])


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
        leverage = rows.leverage / rows.copies
        # So scaled, the rows' squares add up as the cases' do.
        plain = rows.whitened_scores()
        scores = plain * (inflation(kind, leverage) / np.sqrt(rows.copies))[:, None]
        length = norm(scores.ravel("K"))
        if rows.clusters is None:
            return cls(length, triangle_of(scores), float(leverage.max()))
        codes, labels = pd.factorize(rows.clusters)
        sums = np.column_stack([_by_code(codes, plain), np.bincount(codes, rows.leverage)])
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
    step = max(_CELLS_AT_ONCE // probe.directions.shape[1], 1)
    blocks = [slice(at, at + step) for at in range(0, len(rows.y), step)]
    if rows.clusters is None:
        each = (
            probe.of_rows(kind, rows.basis(b), rows.copies[b], rows.leverage[b]) for b in blocks
        )
        return reduce(add, each)
    codes, labels = pd.factorize(rows.clusters)
    parts = np.zeros((len(labels), 1 + len(probe.directions) + len(probe.widths)))
    for block in blocks:
        present, own = np.unique(codes[block], return_inverse=True)
        parts[present] += _by_code(own, probe.parts(rows.basis(block), rows.weights[block]))
    return ByCluster(labels, parts)


def moments_of(probe: Probe, found: Moments | ByCluster) -> Moments:
    return found if isinstance(found, Moments) else probe.of_clusters(found.sums)


def _by_code(codes: Indices, values: Floats) -> Floats:
    n = len(codes)
    return np.asarray(sparse.csc_array((np.ones(n), codes, np.arange(n + 1))) @ values)
