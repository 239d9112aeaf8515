"""How well a neighbour of a fitted model can do at best, without fitting it.

One Newton step towards the neighbour gives slopes u with Zᵀu = 0 on its columns Z. By Fenchel's
inequality no coefficients then have a loss below f(η) - gap(η, u) - u·(η - offset).
"""

import math

import numpy as np

from fitproof.arrays import Floats, Indices
from fitproof.inference.covariance import lengths
from fitproof.models.regression.families.family import Estimate
from fitproof.operators.curvature import Diagonal

# Columns that the model explains more closely than this may be redundant, which only a fit tells.
_LEAST_LEFT = 1e-6
# Well above the rounding of the sums, and far below a difference that decides a step.
_SPARE = 1e-8


class Neighbourhood:
    """Around a generalised linear model's estimate. Each bound is on -2·log-likelihood."""

    def __init__(self, estimate: Estimate) -> None:
        self._estimate, self._function = estimate, estimate.form.loss.function
        self._whitened, self._slopes = estimate.whitened, estimate.point.prediction.slope
        self._bread = estimate.bread.whole()
        self._weights, self._gradient = estimate.working_weights, self._slopes @ self._whitened

    def with_columns(self, columns: Floats) -> float:
        """For the model with these too; -∞ where nothing can be said."""
        weights, basis = self._weights[:, None], self._whitened
        rest = columns - basis @ (basis.T @ (columns * weights))
        sizes = np.sqrt(self._weights @ np.square(columns))
        if not sizes.all():
            return -math.inf
        gram = (rest * weights).T @ rest
        if not np.linalg.eigvalsh(gram / sizes / sizes[:, None])[0] > _LEAST_LEFT:
            return -math.inf
        step = np.linalg.solve(gram, self._slopes @ rest)
        return self._bound(-basis @ self._gradient - rest @ step)

    def without(self, places: Indices) -> float:
        """For the model with the parameters at these places held at zero."""
        root = self._bread[places]
        sizes = lengths(root)
        wanted = (root @ self._gradient - self._estimate.parameters[places]) / sizes
        step = np.linalg.lstsq(root / sizes[:, None], wanted)[0] - self._gradient
        return self._bound(self._whitened @ step)

    def _bound(self, move: Floats) -> float:
        estimate, eta = self._estimate, self._estimate.point.eta
        gap = self._function.dual_gap(eta, Diagonal(self._weights), move, 1.0)
        explained = eta if estimate.sample.offset is None else eta - estimate.sample.offset
        fall = gap + (self._slopes + self._weights * move) @ explained
        if not math.isfinite(fall):
            return -math.inf
        return float(-2 * (estimate.log_likelihood + fall) - _SPARE * estimate.size.weight)
