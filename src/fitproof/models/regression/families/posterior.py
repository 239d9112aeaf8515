"""The posterior of a linear model under a normal prior, whose precision λ may be unknown.

Along each right singular vector of the standardised columns, with singular value s, the posterior
given λ is a t law with centre s·(u·y)/(s² + λ). So a whole grid of λ costs one factorisation.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import gammaln, logsumexp, softmax

from fitproof.arrays import Floats
from fitproof.inference.covariance import triangle_of
from fitproof.models.regression.families.family import Estimate
from fitproof.models.regression.families.sample import Sample
from fitproof.operators.triangular import DATA_ROUNDING, safe_cholesky, tall_qr

# log λ is searched from where only rounding is left of the noise, to where the prior has no mass.
_SEARCH = np.linspace(-80, 50, 261)
# Where the log density is this far below its peak, the mass is under rounding.
_NEGLIGIBLE = 36.0
# The trapezoid rule converges geometrically, and these are several to a standard deviation.
_POINTS = 400


def log_prior(t: Floats) -> Floats:
    """The log density of t = log(λ/unit), where √(unit/λ) is standard half-Cauchy."""
    return np.asarray(-np.log(2 * np.pi * np.cosh(t / 2)))


def _centred_root(sample: Sample, y: Floats) -> Floats:
    """Columns with the inner products of the centred, weighted [X, y]."""
    first = int(sample.intercept)
    if sample.matrix.is_sparse:
        y = y - first * np.average(y, weights=sample.weights)
        gram = sample.design.gram(sample.weights, y)
        if (factor := safe_cholesky(gram, np.zeros(len(gram)))) is not None:
            return np.triu(factor.R)[first:, first:]
        return tall_qr(sample.design, sample.weights, y)[first:, first:]
    both = np.column_stack([sample.X, y])
    for _ in range(2 * first):
        both -= np.average(both, axis=0, weights=sample.weights)
    return np.asarray(both * np.sqrt(sample.w)[:, None])


def _shape_and_constant(
    sample: Sample, noise_shape: float, noise_scale: float
) -> tuple[float, float]:
    rows = sample.n - sample.intercept
    shape = rows / 2 + noise_shape
    constant = gammaln(shape) + (np.log(sample.w).sum() - rows * math.log(2 * math.pi)) / 2
    constant -= sample.intercept * math.log(sample.w.sum()) / 2
    if noise_shape and noise_scale:
        constant += noise_shape * math.log(noise_scale) - gammaln(noise_shape)
    return shape, constant


def log_evidence(
    estimate: Estimate, ridges: Floats, noise_shape: float, noise_scale: float
) -> float:
    """`Evidence.logs` for a fit under these ridges, from its own objective and Hessian."""
    sample = estimate.sample
    shape, constant = _shape_and_constant(sample, noise_shape, noise_scale)
    slopes = estimate.bread.rows(sample.intercept + np.arange(len(ridges)))
    misfit = estimate.solution.objective + noise_scale
    return float(constant + slopes.log_volume() + np.log(ridges).sum() / 2 - shape * np.log(misfit))


@dataclass(frozen=True, eq=False)
class Evidence:
    """The marginal likelihood as a function of λ.

    An improper prior counts as a density of one: flat in the intercept, and in log σ².

    Attributes
    ----------
    spread
        What each column is divided by, so that all coefficients have the same prior.
    directions, squares, along
        The right singular vectors as rows, each s², and the response along each left vector.
    beyond, shape
        Given λ, σ² is inverse-gamma with this shape, and with this scale where λ is zero.
    """

    spread: Floats
    directions: Floats
    squares: Floats
    along: Floats
    beyond: float
    shape: float
    constant: float

    @classmethod
    def of(cls, sample: Sample, spread: Floats, noise_shape: float, noise_scale: float) -> Self:
        y = sample.y - (0 if sample.offset is None else sample.offset)
        both = _centred_root(sample, y)
        U, lengths, Vt = np.linalg.svd(both[:, :-1] / spread, full_matrices=len(spread) > len(both))
        seen = np.flatnonzero(lengths > DATA_ROUNDING * lengths.max(initial=0))
        squares, along = np.zeros((2, len(spread)))
        squares[seen], along[seen] = lengths[seen] ** 2, both[:, -1] @ U[:, seen]
        rest = both[:, -1] - U[:, seen] @ along[seen]
        shape, constant = _shape_and_constant(sample, noise_shape, noise_scale)
        beyond = noise_scale + float(rest @ rest) / 2
        return cls(spread, Vt, squares, along, beyond, shape, constant)

    def misfit(self, precisions: Floats) -> Floats:
        """The scale of σ²'s posterior at each λ."""
        lost = precisions[:, None] / (self.squares + precisions[:, None])
        return np.asarray(self.beyond + lost @ self.along**2 / 2)

    def logs(self, precisions: Floats) -> Floats:
        volume = np.log1p(self.squares / precisions[:, None]).sum(axis=1) / 2
        return np.asarray(self.constant - volume - self.shape * np.log(self.misfit(precisions)))


@dataclass(frozen=True, eq=False)
class Posterior:
    """The posterior of the standardised coefficients, with λ integrated out.

    Attributes
    ----------
    precisions, chances
        A grid of λ, and the posterior probability of each point.
    """

    evidence: Evidence
    precisions: Floats
    chances: Floats
    log_evidence: float

    @classmethod
    def of(cls, evidence: Evidence, unit: float) -> Self:
        """Under a standard half-Cauchy prior on √(unit/λ)."""

        def log_density(t: Floats) -> Floats:
            return np.asarray(evidence.logs(unit * np.exp(t)) + log_prior(t))

        # There can be several peaks, so the grid spans all that matter.
        coarse = log_density(_SEARCH)
        counted = _SEARCH[coarse > coarse.max() - _NEGLIGIBLE]
        margin = _SEARCH[1] - _SEARCH[0]
        grid, step = np.linspace(counted[0] - margin, counted[-1] + margin, _POINTS, retstep=True)
        logs = log_density(grid)
        return cls(evidence, unit * np.exp(grid), softmax(logs), logsumexp(logs) + math.log(step))

    @property
    def typical_precision(self) -> float:
        """exp(mean of log λ)."""
        return math.exp(self.chances @ np.log(self.precisions))

    @property
    def _variances(self) -> Floats:
        """The estimate of σ² at each λ."""
        return self.evidence.misfit(self.precisions) / self.evidence.shape

    @property
    def _gives(self) -> Floats:
        """1/(s² + λ): a row for each λ."""
        return np.asarray(1 / (self.evidence.squares + self.precisions[:, None]))

    @property
    def noise(self) -> float:
        return math.sqrt(self.chances @ self._variances)

    def ridges(self) -> Floats:
        """For each direction, the ridge that shrinks it as the posterior does on average."""
        squares, gives = self.evidence.squares, self._gives
        ridges = (self.chances * self.precisions) @ gives / (self.chances @ gives)
        # Any ridge holds an unseen direction at zero, so take one that is well conditioned.
        return np.where(squares > 0, ridges, squares.max(initial=0))

    def root(self) -> Floats:
        """A root of the t laws' mean squared scale plus the covariance of their centres."""
        evidence, gives = self.evidence, self._gives
        within = np.diag(np.sqrt((self.chances * self._variances) @ gives))
        # The centres less that of least squares, which keeps the digits of a close fit.
        pulls = np.divide(
            evidence.along, np.sqrt(evidence.squares), out=0 * gives[0], where=evidence.squares > 0
        )
        moves = pulls * self.precisions[:, None] * gives
        between = np.sqrt(self.chances)[:, None] * (moves - self.chances @ moves)
        return np.asarray(evidence.directions.T @ triangle_of(np.vstack([within, between])).T)
