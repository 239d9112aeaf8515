"""Regression for counts."""

import math
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from scipy.special import betainc, betaln, digamma, gammaln, polygamma, xlogy

from fitproof.arrays import Floats, Mask
from fitproof.display.language import say
from fitproof.display.phrases import spaced
from fitproof.errors import InputError
from fitproof.functions.links import LOG
from fitproof.functions.row_losses import NegativeBinomialLoss, PoissonLoss
from fitproof.functions.smooth import RowLoss
from fitproof.inference.covariance import lengths
from fitproof.inference.delta import Ends
from fitproof.models.regression.families.family import Estimate, Ratio, Statistics
from fitproof.models.regression.families.fixed_point import fixed_point, predictor_rounding
from fitproof.models.regression.families.forecast import Forecast, PredictionState
from fitproof.models.regression.families.glm import GLM
from fitproof.models.regression.families.responses import is_whole, refuse_rows
from fitproof.models.regression.families.sample import Sample
from fitproof.tables import ModelData
from fitproof.terms.term import Objective

# A second start, with far more spread than Poisson's.
_WIDE_THETA = 0.1


@dataclass(frozen=True)
class Poisson(GLM):
    """Poisson regression: log E y = Xβ + log exposure.

    Parameters
    ----------
    exposure : str, optional
        The column of time or population at risk. Coefficients then describe rates.
    """

    name = "poisson"
    title = say("Poisson regression", "Poisson 回归")
    link_function, is_canonical = LOG, True
    ratio = Ratio("rate_ratio", say("rate ratio", "率比 RR"))
    models_counts, may_be_overdispersed = True, True

    exposure: str | None = None

    def roles(self) -> dict[str, str]:
        return {} if self.exposure is None else {"exposure": self.exposure}

    @property
    def row_loss(self) -> RowLoss:
        return PoissonLoss()

    def variance(self, mean: Floats) -> Floats:
        return mean

    def outside(self, y: Floats) -> tuple[Mask, str]:
        return y < 0, "a count, which is not negative"

    def read(self, data: ModelData) -> tuple[Self, Sample]:
        sample = super().read(data)[1]
        if self.exposure is None:
            return self, sample
        exposure = data.extras["exposure"]
        refuse_rows(exposure, exposure.to_numpy() <= 0, "above zero, as an exposure")
        offset = np.log(exposure.to_numpy(float))
        return self, replace(sample, offset=offset if data.offset is None else offset + data.offset)

    def counts_rows(self, y: Floats, weights: Floats | None) -> bool:
        """A response with fractions is a rate, and its weight the exposure."""
        return super().counts_rows(y, weights) and is_whole(y)

    def left_side(self, response: str) -> list[str]:
        rate = response if self.exposure is None else f"{response} / {self.exposure}"
        return super().left_side(rate)

    def quantities(self, response: str) -> list[str]:
        if self.exposure is None:
            return super().quantities(response)
        return [say(f"the rate of {response}", spaced(response, "的发生率"))]

    def describe(self) -> list[str]:
        rate = say(
            f"The equation gives a rate. Fitted values are counts: rate × {self.exposure}.",
            f"方程给出的是发生率；拟合值为计数，即发生率 × {self.exposure}。",
        )
        return [rate] * (self.exposure is not None)

    def saturated(self, sample: Sample) -> float:
        y = sample.y
        return float(sample.w @ (xlogy(y, y) - y - gammaln(y + 1)))

    def prediction_interval(self, rows: Forecast) -> Ends:
        """Doubt about the mean, taken as a gamma law, makes the new count negative binomial."""
        mean, tail = np.exp(rows.eta), (1 - rows.level) / 2
        own = self._excess_variance(rows, mean)
        # A row of zeros without an intercept has no doubt at all, and θ must stay finite.
        theta = 1 / np.maximum(own + (1 + own) * lengths(rows.moves()) ** 2, 1e-15)
        return _count_quantile(mean, theta, tail), _count_quantile(mean, theta, 1 - tail)

    def _excess_variance(self, rows: Forecast, mean: Floats) -> Floats | float:
        """(variance - μ)/μ²."""
        if rows.overdispersion is None:
            return 0.0
        return rows.overdispersion.excess(mean) / np.maximum(mean, 1e-100)


@dataclass(frozen=True)
class NegativeBinomial(Poisson):
    """Counts of variance μ + μ²/θ, with log μ = Xβ + log exposure and θ by maximum likelihood.

    Errors come from the expected information at that θ, and AIC counts θ. Where the counts vary no
    more than Poisson's, θ is infinite and the fit is Poisson's.

    Parameters
    ----------
    exposure : str, optional
        As for `Poisson`.
    """

    name = "negative_binomial"
    title = say("Negative binomial regression", "负二项回归")
    is_canonical, may_be_overdispersed = False, False

    theta: float = field(default=math.inf, kw_only=True)

    @property
    def row_loss(self) -> RowLoss:
        return PoissonLoss() if math.isinf(self.theta) else NegativeBinomialLoss(self.theta)

    def variance(self, mean: Floats) -> Floats:
        return mean * (1 + mean / self.theta)

    def _excess_variance(self, rows: Forecast, mean: Floats) -> float:
        return 1 / self.theta

    @property
    def streams(self) -> bool:
        return False

    def require_whole(self, state: PredictionState, parameters: int) -> None:
        if not self.theta > 0:
            raise InputError("theta is not positive")
        super().require_whole(state, parameters)

    def _fit(self, sample: Sample, penalty: Objective | None) -> Estimate:
        # The state is log(variance / mean) at the mean count, which is zero for Poisson's model.
        typical = float(np.average(sample.y, weights=sample.weights)) or 1.0

        def theta_at(state: Floats) -> float:
            return typical / math.expm1(state[0]) if state[0] > 0 else math.inf

        def update(state: Floats, last: Estimate | None) -> tuple[Floats, Estimate]:
            estimate = replace(self, theta=theta_at(state)).solve(sample, penalty, last)
            mean = np.exp(sample.predictor(estimate.solution))
            return np.log1p([typical / _best_theta(sample, mean)]), estimate

        def peak_from(start: float, last: Estimate | None) -> tuple[float, Estimate]:
            state, found = fixed_point(update, np.array([start]), predictor_rounding, last)
            return _log_likelihood(sample, sample.predictor(found.solution), theta_at(state)), found

        # Poisson's fit can chase one large count and then see no spread, which is a false peak.
        first = peak_from(0.0, None)
        second = peak_from(math.log1p(typical / _WIDE_THETA), first[1])
        return first[1] if first[0] > second[0] else second[1]

    def describe(self) -> list[str]:
        own = say(
            "The variance is μ + μ²/theta. Errors and the verdict hold theta at its estimate.",
            "方差为 μ + μ²/θ。计算标准误和验证最优性时，θ 固定在其估计值。",
        )
        if math.isinf(self.theta):
            own = say(
                "The counts vary no more than Poisson's, so theta is infinite: this is the "
                "Poisson fit.",
                "计数的变异不超过 Poisson 分布，θ 为无穷大，结果与 Poisson 回归相同。",
            )
        return [own, *super().describe()]

    def likelihood_ratio(self, estimate: Estimate, statistics: Statistics) -> float:
        """The null deviance holds theta at this model's, but a test must fit it anew."""
        return 2 * (estimate.log_likelihood - self.fit(estimate.sample.columns([])).log_likelihood)

    def log_likelihood(self, estimate: Estimate) -> float:
        if math.isinf(self.theta):
            return super().log_likelihood(estimate)
        return _log_likelihood(estimate.sample, estimate.eta, self.theta)

    def parameter_count(self, estimate: Estimate) -> int:
        return len(estimate.parameters) + 1

    def statistics(self, estimate: Estimate) -> Statistics:
        y, mean, theta = estimate.sample.y, estimate.fitted, self.theta
        found = estimate.deviances() | {"theta": theta}
        if math.isfinite(theta) and not estimate.penalised:
            bends = polygamma(1, theta) - polygamma(1, y + theta) - mean / theta / (mean + theta)
            information = float(estimate.sample.w @ (bends - (y - mean) / (mean + theta) ** 2))
            found["theta_std_error"] = information**-0.5 if information > 0 else math.nan
        return found


def _log_likelihood(sample: Sample, eta: Floats, theta: float) -> float:
    y, mean = sample.y, np.exp(eta)
    if math.isinf(theta):
        return float(sample.w @ (y * eta - mean - gammaln(y + 1)))
    ways = -betaln(y + 1, theta) - np.log(y + theta)
    chances = -y * np.logaddexp(0, math.log(theta) - eta) - theta * np.log1p(mean / theta)
    return float(sample.w @ (ways + chances))


def _best_theta(sample: Sample, mean: Floats) -> float:
    """The θ of greatest likelihood at these means."""
    from scipy.optimize import brentq

    y, w = sample.y, sample.w

    def score(log_theta: float) -> float:
        theta = math.exp(log_theta)
        gain = _digamma_excess(theta) - _digamma_excess(y + theta)
        ratio = (y - mean) / (mean + theta)
        # Near -1 the ratio has lost the digits that its logarithm needs.
        far = np.log((y + theta) / (mean + theta))
        logs = np.where(ratio > -0.5, np.log1p(np.maximum(ratio, -0.5)), far)
        return float(w @ (logs - ratio - gain)) * theta**2

    least, most = math.log(1e-10), math.log(1e7 * max(mean.max(), 1.0))
    if score(most) >= 0:
        return math.inf
    return math.exp(least if score(least) <= 0 else brentq(score, least, most, xtol=1e-13))


def _digamma_excess(x: Any) -> Any:
    """ψ(x) - log x, by its series where the difference would cancel."""
    square = 1 / np.square(x)
    series = -0.5 / x - square * (1 / 12 - square * (1 / 120 - square / 252))
    return np.where(x > 60, series, digamma(x) - np.log(x))


def _count_quantile(mean: Floats, theta: Floats, share: float) -> Floats:
    """The least k with P(count ≤ k) ≥ share, by bisection between Cantelli's bounds."""
    deviation, odds = np.sqrt(mean) * np.sqrt(1 + mean / theta), np.divide(share, 1 - share)
    low = np.maximum(np.floor(mean - deviation / np.sqrt(odds)), 0) - 1
    high = np.ceil(mean + deviation * np.sqrt(odds))
    while True:
        middle = np.floor(low / 2 + high / 2)
        rows = np.flatnonzero((low < middle) & (middle < high))
        if not len(rows):
            return np.asarray(high)
        k, mu, size = middle[rows], mean[rows], theta[rows]
        # Of the two equal forms, each keeps its digits where its last argument is small.
        below, few = np.empty(len(rows)), mu < size
        below[few] = 1 - betainc(k[few] + 1, size[few], (mu / (mu + size))[few])
        below[~few] = betainc(size[~few], k[~few] + 1, (size / (mu + size))[~few])
        enough = below >= share
        high[rows[enough]], low[rows[~enough]] = k[enough], k[~enough]
