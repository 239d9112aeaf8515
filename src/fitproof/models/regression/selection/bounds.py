"""How well a neighbour of a fitted model can do at best, without fitting it.

One Newton step towards the neighbour gives slopes u with Zᵀu = 0 on its columns Z. By Fenchel's
inequality no coefficients then have a loss below f(η) - gap(η, u) - u·(η - offset).

With u = f' + f''·m and |f‴| ≤ f'', a row's gap is at most f''·(m²/2 + |m|³/6 + m⁴/3) while |m| ≤ 1.
"""

import math
from collections.abc import Sequence

import numpy as np

from fitproof.arrays import Floats, Indices
from fitproof.inference.covariance import lengths
from fitproof.models.regression.families.family import Estimate
from fitproof.operators.curvature import Diagonal

# Columns that the model explains more closely than this may be redundant, which only a fit tells.
_LEAST_LEFT = 1e-6
# Well above the rounding of the sums, and far below a difference that decides a step.
_SPARE = 1e-8
# A step that drops a strong term is cut to this move, for which the bound is still far too high.
_LONGEST = 0.5
# Where the series may be looser than this, the exact gap is cheaper than the fits that it saves.
_LOOSEST = 0.02


class Neighbourhood:
    """Around a generalised linear model's estimate. Each bound is on -2·log-likelihood."""

    def __init__(self, estimate: Estimate) -> None:
        self._estimate, self._function = estimate, estimate.form.loss.function
        self._whitened, self._slopes = estimate.whitened, estimate.point.prediction.slope
        self._bread = estimate.bread.whole()
        self._weights, self._gradient = estimate.working_weights, self._slopes @ self._whitened

    def with_columns(self, columns: Floats, groups: Sequence[Indices]) -> Floats:
        """For the model with each group of these columns too; -∞ where nothing can be said."""
        basis, weighted = self._whitened, columns.T * self._weights
        sizes = np.sqrt(np.einsum("jn,nj->j", weighted, columns))
        rest = columns.T - weighted @ basis @ basis.T
        moves = np.tile(basis @ -self._gradient, (len(groups), 1))
        for move, group in zip(moves, groups, strict=True):
            own = rest[group] / np.maximum(sizes[group, None], 1e-300)
            gram = (own * self._weights) @ own.T
            if np.linalg.eigvalsh(gram)[0] > _LEAST_LEFT:
                move -= np.linalg.solve(gram, own @ self._slopes) @ own
            else:
                move[:] = np.nan
        return self._bounds(moves)

    def without(self, groups: Sequence[Indices]) -> Floats:
        """For the model with each group of parameters held at zero.

        Any share of the step that holds them leaves the slopes as they must be.
        """
        moves = np.array([self._step(places) for places in groups]) @ self._whitened.T
        moves *= _LONGEST / np.maximum(np.abs(moves).max(axis=1, keepdims=True), _LONGEST)
        moves -= self._whitened @ self._gradient
        return self._bounds(moves)

    def _step(self, places: Indices) -> Floats:
        root = self._bread[places]
        sizes = lengths(root)
        wanted = (root @ self._gradient - self._estimate.parameters[places]) / sizes
        if len(places) == 1:
            return np.asarray(root[0] * (wanted / sizes))
        return np.asarray(np.linalg.lstsq(root / sizes[:, None], wanted)[0])

    def _bounds(self, moves: Floats) -> Floats:
        estimate, eta, sizes = self._estimate, self._estimate.point.eta, np.abs(moves)
        squares = np.square(sizes)
        rest = (sizes + 0.5) * sizes * squares @ self._weights / 3
        gaps = squares @ self._weights / 2 + rest
        for k in np.flatnonzero((sizes.max(axis=1) > 1) | (rest > _LOOSEST)):
            gaps[k] = self._function.row_gaps(eta, Diagonal(self._weights), moves[k], 1.0).sum()
        explained = eta if estimate.sample.offset is None else eta - estimate.sample.offset
        falls = gaps + self._slopes @ explained + moves @ (self._weights * explained)
        found = -2 * (estimate.log_likelihood + falls) - _SPARE * estimate.size.weight
        return np.where(np.isfinite(found), found, -math.inf)
