"""Bayesian linear regression with a conjugate prior."""

import math
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from scipy.special import gammaln

from fitproof.arrays import Floats, number
from fitproof.display.language import say
from fitproof.errors import InputError
from fitproof.models.regression.estimate import Estimate
from fitproof.models.regression.families.family import Family, Solve, Statistics
from fitproof.models.regression.families.gaussian import Gaussian, total_squares
from fitproof.models.regression.sample import Sample
from fitproof.solve.solution import Solution
from fitproof.tables.table import listed
from fitproof.terms.loss import Loss
from fitproof.terms.penalties import SquaredL2


@dataclass(frozen=True)
class Bayesian(Family):
    """y ~ N(Xβ, σ²/weight), with β·sd(column) ~ N(0, σ²/prior_precision) and a flat intercept.

    The posterior of each coefficient is Student's t: `std_error` is its scale, intervals are
    credible intervals, and `p_value` is twice the posterior chance of the other sign.

    Parameters
    ----------
    prior_precision : float, optional
        By default, the one of greatest evidence.
    noise_shape, noise_scale : float
        σ² is inverse-gamma with these. The default, zeros, is Jeffreys's prior.
    """

    name = "bayesian"
    title = say("Bayesian linear regression", "贝叶斯线性回归")
    uses_t = True
    has_likelihood = False
    takes_penalty = False
    drops_redundant = False
    covariances = ("classical",)

    prior_precision: float | None = None
    noise_shape: float = 0.0
    noise_scale: float = 0.0
    tuned: bool = field(default=False, kw_only=True)

    def __post_init__(self) -> None:
        number(self.noise_shape, "noise_shape")
        number(self.noise_scale, "noise_scale")
        if self.prior_precision is not None:
            number(self.prior_precision, "prior_precision", positive=True)

    def loss(self, sample: Sample) -> Loss:
        return Gaussian().loss(sample)

    def _spread(self, sample: Sample) -> Floats:
        """Each column's standard deviation; for one that stands in for the intercept, its size."""
        spread = self.loss(sample).spread()
        if not sample.intercept:
            spread = np.where(spread > 0, spread, np.abs(sample.X[0]))
        if not spread.all():
            constant = [name for name, each in zip(sample.names, spread, strict=True) if not each]
            raise InputError(
                f"The data hold no information on {listed(constant)}, which is constant. Leave it "
                "out of the model."
            )
        return spread

    def fit(self, sample: Sample, solve: Solve) -> tuple[Self, Solution]:
        has_noise = total_squares(sample) > 0 or self.noise_scale > 0
        if self.degrees_of_freedom(sample, 0) <= 0 or not has_noise:
            raise InputError(
                "A Bayesian fit needs a response that varies, or a prior on the noise."
            )
        precision, tuned = self.prior_precision, self.prior_precision is None or self.tuned
        if precision is None or tuned:
            precision = _Evidence(self, sample).best()
        prior = precision / 2 * SquaredL2(self._spread(sample) ** 2)
        return replace(self, prior_precision=precision, tuned=tuned), solve(
            self.loss(sample), prior
        )

    def degrees_of_freedom(self, sample: Sample, parameters: int) -> float:
        return sample.n - sample.intercept + 2 * self.noise_shape

    def _noise(self, estimate: Estimate) -> float:
        return math.sqrt(
            2 * (estimate.solution.objective + self.noise_scale) / estimate.df_residual
        )

    def describe(self) -> list[str]:
        how = (
            say(
                "was tuned by the evidence, and is taken as known", "按边际似然最大选定，并视为已知"
            )
            if self.tuned
            else say("was given", "为事先给定")
        )
        return [
            say(
                f"The prior's precision {how}. Intervals are credible intervals, and p is twice "
                "the posterior chance of the other sign.",
                f"先验精度{how}。区间为贝叶斯后验区间，P 值为系数取相反符号的后验概率的两倍。",
            )
        ]

    def statistics(self, estimate: Estimate) -> Statistics:
        assert self.prior_precision is not None
        rss, total = 2 * estimate.point.value, total_squares(estimate.sample)
        return {
            "r_squared": 1 - rss / total if total else math.nan,
            "residual_sd": self._noise(estimate),
            "prior_precision": self.prior_precision,
            "log_evidence": _Evidence(self, estimate.sample).at(math.log(self.prior_precision)),
        }

    def covariance_root(self, estimate: Estimate) -> Floats:
        return estimate.bread * self._noise(estimate)


class _Evidence:
    """The log marginal likelihood as a function of the log prior precision.

    An improper prior counts as a density of one: flat in the intercept, and in log σ².
    """

    def __init__(self, family: Bayesian, sample: Sample) -> None:
        both = np.column_stack(
            [sample.X, sample.y - (0 if sample.offset is None else sample.offset)]
        )
        for _ in range(2 * sample.intercept):
            both -= np.average(both, axis=0, weights=sample.weights)
        both *= np.sqrt(sample.w)[:, None]
        U, lengths, _ = np.linalg.svd(both[:, :-1] / family._spread(sample), full_matrices=False)
        self.squares, self.along = lengths**2, U.T @ both[:, -1]
        self.beyond = float(np.sum((both[:, -1] - U @ self.along) ** 2))
        self.shape, self.scale = family.degrees_of_freedom(sample, 0) / 2, family.noise_scale
        rows = sample.n - sample.intercept
        self.can_interpolate = np.count_nonzero(lengths > 1e-10 * lengths.max(initial=0)) >= rows
        self.constant = (
            gammaln(self.shape) + (np.log(sample.w).sum() - rows * math.log(2 * math.pi)) / 2
        )
        self.constant -= sample.intercept * math.log(sample.w.sum()) / 2
        if family.noise_shape and family.noise_scale:
            self.constant += family.noise_shape * math.log(self.scale) - gammaln(family.noise_shape)

    def at(self, log_precision: float) -> float:
        gains = self.squares / math.exp(log_precision)
        misfit = self.scale + (self.beyond + self.along**2 @ (1 / (1 + gains))) / 2
        return float(self.constant - np.log1p(gains).sum() / 2 - self.shape * math.log(misfit))

    def best(self) -> float:
        """The evidence can have several peaks, so a grid comes before the polish."""
        from scipy.optimize import minimize_scalar

        if not len(self.squares):
            return 1.0
        grid = math.log(self.squares.max()) + np.linspace(-40, 4, 177)
        evidence = np.array([self.at(point) for point in grid])
        k = int(np.argmax(evidence))
        if self.can_interpolate and evidence[0] > evidence[k] - 1e-6:
            raise InputError(
                "The columns can fit every row exactly, and the evidence cannot tell the noise "
                "from the signal. Give Bayesian(prior_precision=...), or a prior on the noise "
                "with noise_shape and noise_scale."
            )
        ends = grid[max(k - 1, 0)], grid[min(k + 1, len(grid) - 1)]
        found = minimize_scalar(lambda t: -self.at(t), bounds=ends, options={"xatol": 1e-10})
        return math.exp(found.x)
