"""Sandwiches for rows that depend on their neighbours in time, or on several kinds of cluster.

Each takes the scores as an array, with a row for each row of the fit. They lie along the columns of
a bread B, for which BBᵀ is the model's own covariance.
"""

import itertools
from collections.abc import Sequence

import numpy as np
import pandas as pd

from fitproof.arrays import Floats, Indices
from fitproof.inference.covariance import triangle_of
from fitproof.operators.coded import sums_by

# Of the greatest sum of squares, less than this share is what rounding leaves of a zero.
_ROUNDING = 1e-12


def usual_lags(rows: int) -> int:
    """Newey and West's rule, ⌊4·(n/100)^(2/9)⌋."""
    return int(4 * (rows / 100) ** (2 / 9))


def newey_west(bread: Floats, scores: Floats, lags: int) -> Floats:
    """A root of B·M·Bᵀ, for M = Σ (1 - |i - j|/(lags + 1))·sᵢsⱼᵀ over rows up to `lags` apart.

    That M is the mean square of the sums over every window of lags + 1 rows, so it has a root.
    """
    count, width = len(scores), lags + 1
    windows = np.empty((count + lags, scores.shape[1]))
    totals = np.cumsum(scores, axis=0)
    windows[:count], windows[count:] = totals, totals[-1]
    windows[width:] -= totals[:-1]
    return np.asarray(bread @ triangle_of(windows).T / np.sqrt(width))


def multiway(bread: Floats, scores: Floats, clusters: Sequence[Indices]) -> tuple[Floats, int]:
    """A root of B·M·Bᵀ before any small-sample factor, and how many eigenvalues were mended.

    Each of `clusters` numbers the rows' clusters from 0. After Cameron, Gelbach and Miller, M is
    the sum of the meats of each kind, less that of each pair's cells, and so on. Where the
    covariance then has negative eigenvalues, they are set to zero.
    """
    meat, size = np.zeros((scores.shape[1],) * 2), 0.0
    for ways in range(1, len(clusters) + 1):
        for cells, *others in itertools.combinations(clusters, ways):
            for codes in others:
                cells = pd.factorize(cells * (codes.max() + 1) + codes)[0]
            sums = sums_by(cells, scores, int(cells.max()) + 1)
            squares = sums.T @ sums
            meat, size = meat - (-1) ** ways * squares, max(size, squares.diagonal().max())
    values, vectors = np.linalg.eigh(meat)
    negative = int((values < -_ROUNDING * size).sum())
    if not negative:
        return bread @ vectors * np.sqrt(values * (values > _ROUNDING * size)), 0
    # With the greatest variances first, the small ones keep their digits.
    covariance = bread @ meat @ bread.T
    order = np.argsort(-np.abs(covariance.diagonal()))
    values, vectors[order] = np.linalg.eigh(covariance[np.ix_(order, order)])
    is_kept = np.arange(len(values)) >= negative
    return vectors * np.sqrt(np.maximum(values, 0) * is_kept), negative
