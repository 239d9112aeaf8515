"""Regression for counts."""

import math
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self

import numpy as np
from scipy.special import betaln, digamma, gammaln, polygamma, xlogy

from fitproof.arrays import Floats
from fitproof.display.language import say
from fitproof.models.regression.estimate import Estimate
from fitproof.models.regression.families.family import (
    Family,
    Solve,
    Statistics,
    is_whole,
    refuse_rows,
)
from fitproof.models.regression.sample import Sample
from fitproof.models.regression.settle import predictor_rounding, settle
from fitproof.models.regression.wording import (
    spaced,
)
from fitproof.solve.solution import Solution
from fitproof.tables import ModelData
from fitproof.terms import losses
from fitproof.terms.loss import Loss

_WIDE_THETA = 0.1


@dataclass(frozen=True)
class Poisson(Family):
    """Poisson regression: log E y = Xβ + log exposure.

    Parameters
    ----------
    exposure : str, optional
        The column of time or population at risk. Coefficients then describe rates.
    """

    name = "poisson"
    title = say("Poisson regression", "Poisson 回归")
    ratio_name = "rate_ratio"

    exposure: str | None = None

    def roles(self) -> dict[str, str]:
        return {} if self.exposure is None else {"exposure": self.exposure}

    def read(self, data: ModelData) -> tuple[Self, Sample]:
        sample = super().read(data)[1]
        refuse_rows(data.response, sample.y < 0, "a count, which is not negative")
        if self.exposure is None:
            return self, sample
        exposure = data.extras["exposure"]
        refuse_rows(exposure, exposure.to_numpy() <= 0, "above zero, as an exposure")
        offset = np.log(exposure.to_numpy(float))
        return self, replace(sample, offset=offset if data.offset is None else offset + data.offset)

    def loss(self, sample: Sample) -> Loss:
        return losses.Poisson(sample.X, sample.y, weights=sample.weights, offset=sample.offset)

    def counts_rows(self, y: Floats, weights: Floats | None) -> bool:
        """A response with fractions is a rate, and its weight the exposure."""
        return super().counts_rows(y, weights) and is_whole(y)

    def mean(self, eta: Floats, ancillary: Floats) -> Floats:
        return np.exp(eta)

    def left_side(self, response: str) -> list[str]:
        rate = response if self.exposure is None else f"{response} / {self.exposure}"
        return [f"log E({rate})"]

    def quantities(self, response: str) -> list[str]:
        if self.exposure is None:
            return super().quantities(response)
        return [say(f"the rate of {response}", spaced(response, "的发生率"))]

    def log_likelihood(self, estimate: Estimate) -> float:
        y = estimate.sample.y
        return float(estimate.sample.w @ (xlogy(y, y) - y - gammaln(y + 1))) - estimate.loss_value

    def statistics(self, estimate: Estimate) -> Statistics:
        return estimate.deviances()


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

    theta: float = field(default=math.inf, kw_only=True)

    def loss(self, sample: Sample) -> Loss:
        options = {"weights": sample.weights, "offset": sample.offset}
        return losses.NegativeBinomial(sample.X, sample.y, self.theta, **options)

    def fit(self, sample: Sample, solve: Solve) -> tuple[Self, Solution]:
        # The state is log(variance / mean) at the mean count, which is zero for Poisson's model.
        typical = float(np.average(sample.y, weights=sample.weights)) or 1.0

        def theta_at(state: Floats) -> float:
            return typical / math.expm1(state[0]) if state[0] > 0 else math.inf

        def update(state: Floats) -> tuple[Floats, Solution]:
            solution = solve(replace(self, theta=theta_at(state)).loss(sample))
            mean = np.exp(sample.predictor(solution))
            return np.log1p([typical / _best_theta(sample, mean)]), solution

        def peak_from(start: float) -> tuple[float, Floats, Solution]:
            state, solution = settle(update, np.array([start]), partial(predictor_rounding, sample))
            height = _log_likelihood(sample, sample.predictor(solution), theta_at(state))
            return height, state, solution

        # Poisson's fit can chase one large count and then see no spread, which is a false peak.
        first, second = peak_from(0.0), peak_from(math.log1p(typical / _WIDE_THETA))
        _, state, solution = second
        if first[0] > second[0] and abs(first[1][0] - state[0]) > 1e-6:
            # Solved again, because the estimate is built on the latest problem.
            _, state, solution = peak_from(first[1][0])
        return replace(self, theta=theta_at(state)), solution

    def describe(self) -> list[str]:
        if math.isinf(self.theta):
            return [
                say(
                    "The counts vary no more than Poisson's, so theta is infinite: this is the "
                    "Poisson fit.",
                    "计数的变异不超过 Poisson 分布，θ 为无穷大，结果与 Poisson 回归相同。",
                )
            ]
        return [
            say(
                "The variance is μ + μ²/theta. Errors and the verdict hold theta at its estimate.",
                "方差为 μ + μ²/θ。计算标准误和验证最优性时，θ 固定在其估计值。",
            )
        ]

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

    def working_weights(self, estimate: Estimate) -> Floats:
        return estimate.sample.w * estimate.fitted / (1 + estimate.fitted / self.theta)

    def bread(self, estimate: Estimate) -> Floats:
        return estimate.inverse_gram_root(self.working_weights(estimate))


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
