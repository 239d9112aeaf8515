"""How far each row lies from the model, and how hard it pulls on the coefficients."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from fitproof.arrays import EPS, Floats, norm
from fitproof.inference.basis import Basis
from fitproof.models.regression.families.family import Estimate
from fitproof.models.regression.families.sample import Sample
from fitproof.operators.coded import CodedMatrix
from fitproof.operators.curvature import Diagonal
from fitproof.operators.dense import DenseMatrix
from fitproof.operators.hessian import Hessian
from fitproof.operators.levels import levels_of_rows
from fitproof.threads import split

# 32 MB of the rows' scores.
_SCORES_AT_ONCE = 1 << 22
_NONE = Basis(())


def basis_of(sample: Sample, weights: Floats) -> Basis:
    """An orthonormal basis of √weights·design."""
    root, design = np.sqrt(weights), sample.gram(weights).design
    if isinstance(design.matrix, CodedMatrix):
        shared, own = Hessian(design, Diagonal(weights)).factor().split_inverse_root()
        parts = [design.apply(shared.T).T * root[:, None]]
        if own is not None:
            codes = levels_of_rows(design, own)
            rows = np.flatnonzero(codes < len(own.places))
            entries = (design.apply(own.folded.T) * root)[:, rows]
            at = (
                np.tile(rows, own.depth),
                (codes[rows] * own.depth + np.arange(own.depth)[:, None]).ravel(),
            )
            parts.append(sparse.csr_array((entries.ravel(), at), (sample.n, own.places.size)))
        return Basis(tuple(parts))
    X = sample.X
    # The second pass takes out the rounding of a mean that is far from zero.
    for _ in range(2 * sample.intercept):
        X = X - weights @ X / weights.sum()
    if X.shape[1]:
        triangle = replace(sample, matrix=DenseMatrix(X), intercept=False).gram(weights).factor()
        X = X @ triangle.inverse_root()
        X *= root[:, None]
    return Basis((X, *[root[:, None] / norm(root)] * sample.intercept))


@dataclass(frozen=True, eq=False)
class Influence:
    """The rows of a generalised linear model, through its weighted least-squares form.

    Attributes
    ----------
    pearson
        Each residual over its standard deviation, apart from any dispersion.
    leverage
        Where a weight counts rows, this and all else are those of one such row.
    slack
        1 - leverage, and NaN for a row that the model is bound to fit exactly.
    """

    estimate: Estimate
    basis: Basis
    leverage: Floats
    slack: Floats
    pearson: Floats

    @classmethod
    def of(cls, estimate: Estimate) -> "Influence":
        basis = basis_of(estimate.sample, estimate.working_weights)
        return cls.given(estimate, basis.leverage(), basis)

    @classmethod
    def given(cls, estimate: Estimate, leverage: Floats, basis: Basis = _NONE) -> "Influence":
        """A fit with groups or smooths has leverages, but no basis."""
        copies, weights = estimate.family.copies(estimate.sample), estimate.working_weights
        leverage = np.minimum(leverage, 1) / copies
        slopes = estimate.family.slopes(estimate)
        pearson = np.divide(-slopes, np.sqrt(weights), np.zeros(len(slopes)), where=weights > 0)
        pearson /= np.sqrt(copies) * estimate.family.direction
        if estimate.family.is_least_squares:
            pearson -= basis.project(pearson)  # That part is the coefficients' rounding.
        slack = np.where(leverage < 1 - 1e-13, 1 - leverage, np.nan)
        return cls(estimate, basis, leverage, slack, pearson)

    @property
    def is_exact(self) -> bool:
        """Whether the residuals are only rounding, or too few to judge one by the others."""
        estimate, sample = self.estimate, self.estimate.sample
        if not estimate.family.has_dispersion:
            return estimate.df_residual <= 0
        unit = estimate.form.loss.function.unit
        sizes = sample.y if estimate.family.is_least_squares else unit + np.abs(estimate.eta)
        rounding = 8 * EPS * norm(sizes * np.sqrt(estimate.working_weights))
        return estimate.df_residual <= 1 or norm(self.pearson) <= rounding

    def cooks_distance(self) -> Floats:
        """(pearson / (1 - h))²·h / (k·dispersion), for leverage h and k coefficients."""
        scale = 1.0
        if self.estimate.family.has_dispersion:
            scale = norm(self.pearson) / np.sqrt(self.estimate.df_residual)
        pull = (self.pearson / scale / self.slack) ** 2 * self.leverage
        return np.asarray(pull / self.basis.width)

    def studentized(self) -> Floats:
        """Each residual in the errors of a fit without its row; Williams's formula for a GLM."""
        if not self.estimate.family.is_least_squares:
            return self._by_deviance()
        residuals = self.pearson / norm(self.pearson)
        rest = 1 - residuals**2 / self.slack
        # That difference cancels for a gross outlier, so its deleted residuals are summed instead.
        worst = int(np.nanargmin(rest))
        pull = self.basis.project(np.eye(1, len(rest), worst)[0])
        deleted = residuals + pull * (residuals / self.slack)[worst]
        rest[worst] = norm(np.delete(deleted, worst)) ** 2
        with np.errstate(divide="ignore"):
            variance = np.maximum(rest, 0) / (self.estimate.df_residual - 1) * self.slack
            return np.asarray(residuals / np.sqrt(variance))

    def _by_deviance(self) -> Floats:
        estimate, family = self.estimate, self.estimate.family
        halves = estimate.form.loss.function.row_values(estimate.point.eta)
        deviances = 2 * np.maximum(halves, 0) / family.copies(estimate.sample)
        squares = deviances + self.leverage * self.pearson**2 / self.slack
        if family.has_dispersion:
            others = deviances.sum() - deviances / self.slack
            squares *= (estimate.df_residual - 1) / np.where(others > 0, others, np.nan)
        return np.asarray(np.sign(self.pearson) * np.sqrt(squares))


def score_distance(estimate: Estimate) -> Floats:
    """sᵀI⁻¹s / k for each row's score s: Cook's distance to first order, for any likelihood."""
    family, sample, root = estimate.family, estimate.sample, estimate.bread.folded
    squares = np.zeros(sample.n)
    for block in split(root.shape[1], -(-sample.n * root.shape[1] // _SCORES_AT_ONCE)):
        moves = family.scores(estimate, root[:, block])
        squares += np.einsum("ij,ij->i", moves, moves)
    return np.asarray(squares / family.copies(sample) ** 2 / len(root))
