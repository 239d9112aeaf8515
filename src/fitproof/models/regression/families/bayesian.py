"""Bayesian linear regression with a conjugate prior."""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from fitproof.arrays import Floats, number
from fitproof.display.language import say
from fitproof.errors import InputError
from fitproof.inference.covariance import Root
from fitproof.inference.delta import Ends
from fitproof.models.regression.families.family import Estimate, Family, Statistics
from fitproof.models.regression.families.forecast import Forecast
from fitproof.models.regression.families.gaussian import Gaussian, total_squares
from fitproof.models.regression.families.posterior import Evidence, Posterior, log_evidence
from fitproof.models.regression.families.sample import Sample, require_square
from fitproof.models.regression.families.standouts import widths
from fitproof.tables.columns.table import listed
from fitproof.terms.loss import Loss
from fitproof.terms.penalties import SquaredL2
from fitproof.terms.term import Objective
from fitproof.threads import own_threads


@dataclass(frozen=True, eq=False, kw_only=True)
class Mixture(Estimate):
    """The estimate where the prior's precision is integrated out."""

    posterior: Posterior

    def unstandardised(self, root: Floats, noise: float) -> Floats:
        """A root over the parameters. The level at the mean row is independent of the slopes."""
        sample, slopes = self.sample, root / self.posterior.evidence.spread[:, None]
        if not sample.intercept:
            return slopes
        mean = sample.matrix.adjoint(sample.w) / self.size.weight
        level = np.append(noise / math.sqrt(self.size.weight), -mean @ slopes)
        return np.vstack([level, np.pad(slopes, ((0, 0), (1, 0)))])


@dataclass(frozen=True)
class Bayesian(Family):
    """y ~ N(Xβ, σ²/weight), with β·sd(column) ~ N(0, σ²/prior_precision) and a flat intercept.

    At a given precision, the posterior of each coefficient is Student's t: `std_error` is its
    scale, intervals are credible intervals, and `p_value` is twice the posterior chance of the
    other sign. Otherwise it is a mixture of such laws, reported as one t with the mixture's mean,
    and with their mean squared scale plus the variance of their centres as its squared scale.

    Parameters
    ----------
    prior_precision : float, optional
        By default it is integrated out. Its own prior makes √(mean weight/precision), the usual
        size of a standardised effect beside the noise, standard half-Cauchy. An effect that stands
        out from the others then gets a wider prior, of its own size.
    noise_shape, noise_scale : float
        σ² is inverse-gamma with these. The default, zeros, is Jeffreys's prior.
    """

    name = "bayesian"
    title = say("Bayesian linear regression", "贝叶斯线性回归")
    reference, has_dispersion, has_likelihood, has_prior = "t", True, False, True

    prior_precision: float | None = None
    noise_shape: float = 0.0
    noise_scale: float = 0.0
    tuned: bool = field(default=False, kw_only=True)

    def __post_init__(self) -> None:
        number(self.noise_shape, "noise_shape")
        number(self.noise_scale, "noise_scale")
        if self.prior_precision is not None:
            number(self.prior_precision, "prior_precision", positive=True)

    @property
    def covariances(self) -> tuple[str, ...]:
        return ("classical",)

    def loss(self, sample: Sample) -> Loss:
        return Gaussian().loss(sample)

    def _spread(self, sample: Sample) -> Floats:
        """Each column's standard deviation; for one that stands in for the intercept, its size."""
        spread = self.loss(sample).spread()
        if not sample.intercept:
            spread = np.where(spread > 0, spread, np.abs(sample.matrix.rows(slice(1)).dense()[0]))
        if not spread.all():
            constant = [name for name, each in zip(sample.names, spread, strict=True) if not each]
            raise InputError(
                say(
                    f"The data hold no information on {listed(constant)}, which is constant. "
                    "Leave it out of the model.",
                    f"{listed(constant)} 是常数，数据中没有关于它的信息。请将其从模型中去掉。",
                )
            )
        return spread

    def _fit(self, sample: Sample, penalty: Objective | None) -> Estimate:
        has_noise = total_squares(sample) > 0 or self.noise_scale > 0
        if self._freedom(sample) <= 0 or not has_noise:
            raise InputError(
                say(
                    "A Bayesian fit needs a response that varies, or a prior on the noise.",
                    "贝叶斯拟合要求因变量有变异，或为噪声指定先验。",
                )
            )
        is_given = self.prior_precision is not None and not self.tuned
        if not (is_given and sample.gram(sample.weights).split):
            require_square(
                len(sample.names), self.name, say("give a prior_precision", "指定 prior_precision")
            )
        spread = self._spread(sample)
        if self.prior_precision is not None and is_given:
            return self.solve(sample, prior=self.prior_precision / 2 * SquaredL2(spread**2))
        # Without residuals only the prior tells noise from effects. One for each effect would
        # leave the noise nearly nothing, so there it is for all of them together.
        rows = sample.n - sample.intercept
        unit = float(sample.w.mean()) * (len(spread) if len(spread) >= max(rows, 1) else 1)
        posterior = Posterior.of(self._evidence(sample, spread), unit)
        wider = widths(posterior, unit, rows)
        if (wider > 1).any():
            spread = spread / wider
            posterior = Posterior.of(self._evidence(sample, spread), unit)
        fitted = replace(self, prior_precision=posterior.typical_precision, tuned=True)
        prior, rotation = None, posterior.evidence.directions * spread
        if len(spread):
            prior = SquaredL2(posterior.ridges(), transform=rotation) / 2
        found = fitted.solve(sample, prior=prior)
        return Mixture(fitted, sample, found.solution, found.form, posterior=posterior)

    def _evidence(self, sample: Sample, spread: Floats) -> Evidence:
        return Evidence.of(sample, spread, self.noise_shape, self.noise_scale)

    def degrees_of_freedom(self, estimate: Estimate) -> float:
        return self._freedom(estimate.sample)

    def _freedom(self, sample: Sample) -> float:
        return sample.n - sample.intercept + 2 * self.noise_shape

    def _noise(self, estimate: Estimate) -> float:
        if isinstance(estimate, Mixture):
            return estimate.posterior.noise
        return math.sqrt(
            2 * (estimate.solution.objective + self.noise_scale) / estimate.df_residual
        )

    def describe(self) -> list[str]:
        how = (
            say("was learnt from the data", "由数据推断得到")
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
        sample = estimate.sample
        if not isinstance(estimate, Mixture):
            ridges = self.prior_precision * self._spread(sample) ** 2
            evidence = log_evidence(estimate, ridges, self.noise_shape, self.noise_scale)
        else:
            evidence = estimate.posterior.log_evidence
        rss, total = 2 * estimate.point.value, total_squares(sample)
        return {
            "r_squared": 1 - rss / total if total else math.nan,
            "residual_sd": self._noise(estimate),
            "prior_precision": self.prior_precision,
            "log_evidence": evidence,
        }

    def bread(self, estimate: Estimate) -> Root:
        if not isinstance(estimate, Mixture):
            return super().bread(estimate)
        evidence = estimate.posterior.evidence
        root = evidence.directions.T / np.sqrt(evidence.squares + estimate.posterior.ridges())
        return Root(estimate.unstandardised(root, 1.0))

    def covariance(self, estimate: Estimate) -> Root:
        if not isinstance(estimate, Mixture):
            return estimate.bread.scaled(self._noise(estimate))
        with own_threads():
            root = estimate.posterior.root()
        return Root(estimate.unstandardised(root, estimate.posterior.noise))

    def prediction_interval(self, rows: Forecast) -> Ends:
        return rows.with_normal_noise()
