"""Least squares on all the rows so far, from their triangle."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import solve_triangular

from fitproof.arrays import Floats
from fitproof.inference.covariance import triangle_of
from fitproof.operators.summaries import Triangle
from fitproof.operators.triangular import ranked_qr
from fitproof.threads import checkpoint, split

# A block's dense copy takes 4 MB, however large or sparse the batch.
_BLOCK_ENTRIES = 1 << 19


@dataclass(frozen=True, eq=False)
class SquaresEstimate:
    """The answer so far. `parameters` and `root` start with the intercept, if there is one.

    Attributes
    ----------
    shortest
        Of the parameters that fit best, those with the shortest coefficients.
    parameters, root
        The fit without the redundant columns, and B with BBᵀ its covariance. NaN for those columns.
    """

    shortest: Floats
    parameters: Floats
    root: Floats
    rank: int
    df: int
    sigma: float


@dataclass(frozen=True, eq=False)
class RunningSquares:
    """The triangle of [X, y], of `rows` rows with weight that came in `updates` blocks."""

    triangle: Triangle
    rows: int = 0
    updates: int = 0

    @classmethod
    def empty(cls, size: int) -> "RunningSquares":
        return cls(Triangle(np.zeros((size + 2, size + 2)), np.zeros(size + 1)))

    def plus(self, X: Any, y: Floats, weights: Floats) -> "RunningSquares":
        triangle, updates, counted = self.triangle, self.updates, np.flatnonzero(weights)
        length = max(_BLOCK_ENTRIES // len(triangle.R), 2 * len(triangle.R))
        for at in split(len(counted), -(-len(counted) // length)) if len(counted) else []:
            checkpoint()
            rows = counted[at]
            block = np.column_stack([X[rows].toarray() if sparse.issparse(X) else X[rows], y[rows]])
            shift = triangle.shift if updates else block[weights[rows].argmax()].copy()
            added = Triangle.of(block, weights[rows], shift)
            triangle, updates = triangle + added if updates else added, updates + 1
        return RunningSquares(triangle, self.rows + len(counted), updates)

    def estimate(self, intercept: bool) -> SquaresEstimate:
        R, first = self.triangle.R, int(intercept)
        means = self.triangle.shift + self.triangle.offsets
        centred = R[1:, 1:]
        root = centred if intercept else np.vstack([R[0, 0] * means, centred])
        X, y, size = root[:, :-1], root[:, -1], len(means) - 1
        # Each update rounds the triangle again, and that must not pass for a new direction.
        noise = np.linalg.norm(X, axis=0) * (1 + self.updates / 16) ** 0.5
        factor = ranked_qr(X, noise + np.abs(R[0, 0] * means[:-1]))
        kept, rank = factor.kept, len(factor.kept)
        upper = triangle_of(np.column_stack([X[:, kept], y]))
        w, spread = np.zeros(size), np.zeros((size, rank))
        if rank:
            w[kept] = solve_triangular(upper[:rank, :rank], upper[:rank, rank])
            spread[kept] = solve_triangular(upper[:rank, :rank], np.eye(rank))
        shortest, df = factor.shortest(w, 0), self.rows - rank - first
        sigma = abs(upper[rank, rank]) / df**0.5 if df > 0 else np.nan
        if intercept:
            shortest, w = (np.append(means[-1] - means[:-1] @ each, each) for each in (shortest, w))
            spread = np.block(
                [[1 / (R[0, 0] or np.nan), -means[:-1] @ spread], [np.zeros((size, 1)), spread]]
            )
        parameters, spread = w.copy(), np.pad(spread, ((0, 0), (0, 1)))
        parameters[first + factor.redundant] = spread[first + factor.redundant] = np.nan
        return SquaresEstimate(shortest, parameters, sigma * spread, rank, max(df, 0), float(sigma))
