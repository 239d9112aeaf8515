"""How far each row lies from the model, and how hard it pulls on the coefficients."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import xlog1py, xlogy

from fitproof.arrays import EPS, Floats, norm
from fitproof.models.regression.estimate import Estimate
from fitproof.models.regression.families import Binomial, NegativeBinomial
from fitproof.models.regression.sample import Sample


def basis_of(sample: Sample, weights: Floats) -> Floats:
    """An orthonormal basis of √weights·design, whose first column is any intercept's."""
    root, X = np.sqrt(weights)[:, None], sample.X
    # The second pass takes out the rounding of a mean that is far from zero.
    for _ in range(2 * sample.intercept):
        X = X - weights @ X / weights.sum()
    if X.shape[1]:
        triangle = replace(sample, X=X, intercept=False).gram(weights).triangle()
        X = X @ triangle.inverse_root()
        X *= root
    return np.hstack([root / norm(root[:, 0]), X]) if sample.intercept else np.asarray(X)


@dataclass(frozen=True, eq=False)
class Influence:
    """The rows of a linear, logistic or count model, through its weighted least-squares form.

    Attributes
    ----------
    pearson
        Each residual over its standard deviation, apart from a linear model's σ.
    leverage
        Where a weight counts rows, this and all else are those of one such row.
    slack
        1 - leverage, and NaN for a row that the model is bound to fit exactly.
    """

    estimate: Estimate
    basis: Floats
    leverage: Floats
    slack: Floats
    pearson: Floats

    @classmethod
    def of(cls, estimate: Estimate) -> "Influence":
        copies = estimate.family.copies(estimate.sample)
        weights = estimate.family.working_weights(estimate)
        basis = basis_of(estimate.sample, weights)
        leverage = np.minimum(np.einsum("ij,ij->i", basis, basis), 1) / copies
        slopes = estimate.point.prediction.slope
        pearson = np.divide(-slopes, np.sqrt(weights), np.zeros(len(slopes)), where=weights > 0)
        pearson /= np.sqrt(copies)
        if estimate.family.uses_t:  # What lies in the design's span is the coefficients' rounding.
            pearson -= basis @ (pearson @ basis)
        slack = np.where(leverage < 1 - 1e-13, 1 - leverage, np.nan)
        return cls(estimate, basis, leverage, slack, pearson)

    @property
    def is_exact(self) -> bool:
        """Whether the residuals are only rounding, or too few to judge one by the others."""
        estimate, sample = self.estimate, self.estimate.sample
        if not estimate.family.uses_t:
            return estimate.df_residual <= 0
        rounding = 8 * EPS * norm(sample.y * np.sqrt(sample.w))
        return estimate.df_residual <= 1 or norm(self.pearson) <= rounding

    def cooks_distance(self) -> Floats:
        """(pearson / (1 - h))²·h / (k·dispersion), for leverage h and k coefficients."""
        scale = 1.0
        if self.estimate.family.uses_t:
            scale = norm(self.pearson) / np.sqrt(self.estimate.df_residual)
        pull = (self.pearson / scale / self.slack) ** 2 * self.leverage
        return np.asarray(pull / self.basis.shape[1])

    def studentized(self) -> Floats:
        """Each residual in the errors of a fit without its row; Williams's formula for a GLM."""
        if not self.estimate.family.uses_t:
            moved = self.leverage * self.pearson**2 / self.slack
            return np.asarray(np.sign(self.pearson) * np.sqrt(_deviances(self.estimate) + moved))
        residuals = self.pearson / norm(self.pearson)
        rest = 1 - residuals**2 / self.slack
        # That difference cancels for a gross outlier, so its deleted residuals are summed instead.
        worst = int(np.nanargmin(rest))
        deleted = residuals + self.basis @ self.basis[worst] * (residuals / self.slack)[worst]
        rest[worst] = norm(np.delete(deleted, worst)) ** 2
        with np.errstate(divide="ignore"):
            variance = np.maximum(rest, 0) / (self.estimate.df_residual - 1) * self.slack
            return np.asarray(residuals / np.sqrt(variance))


def score_distance(estimate: Estimate) -> Floats:
    """sᵀI⁻¹s / k for each row's score s: Cook's distance to first order, for any likelihood."""
    moves = estimate.family.scores(estimate) @ estimate.bread
    moves /= estimate.family.copies(estimate.sample)[:, None]
    return np.asarray(np.einsum("ij,ij->i", moves, moves) / moves.shape[1])


def _deviances(estimate: Estimate) -> Floats:
    """Each row's part of the deviance of a logistic or count model."""
    family, y, mean = estimate.family, estimate.sample.y, estimate.fitted
    if isinstance(family, Binomial):
        half = np.logaddexp(0, (1 - 2 * y) * estimate.eta)
    else:
        half = xlogy(y, y) - y * estimate.eta
        if isinstance(family, NegativeBinomial) and np.isfinite(family.theta):
            half -= xlog1py(y + family.theta, (y - mean) / (mean + family.theta))
        else:
            half -= y - mean
    return np.asarray(2 * estimate.sample.w / family.copies(estimate.sample) * np.maximum(half, 0))
