"""Regression for counts."""

import math
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from scipy.special import betainc, gammaln, xlogy

from fitproof.arrays import Floats, Mask
from fitproof.display.language import say
from fitproof.display.phrases import spaced
from fitproof.errors import InputError
from fitproof.functions.links import LOG
from fitproof.functions.row_losses import NegativeBinomialLoss, PoissonLoss
from fitproof.functions.smooth import RowLoss
from fitproof.inference.covariance import lengths
from fitproof.inference.delta import Ends
from fitproof.inference.dispersion import Counts
from fitproof.models.regression.families.family import Estimate, Ratio, Statistics
from fitproof.models.regression.families.fixed_point import fixed_point, predictor_rounding
from fitproof.models.regression.families.forecast import Forecast, PredictionState
from fitproof.models.regression.families.glm import GLM
from fitproof.models.regression.families.rehearsal import (
    Local,
    least_squares,
    predictions,
    rehearse,
    start_at,
)
from fitproof.models.regression.families.responses import is_whole, refuse_rows
from fitproof.models.regression.families.sample import Sample
from fitproof.models.regression.families.theta import ThetaLikelihood
from fitproof.solve.solution import Start
from fitproof.tables import ModelData
from fitproof.terms.term import Objective

# A second start, with far more spread than Poisson's.
_WIDE_THETA = 0.1
# In the log of a mean. A fit this close shows which peak it leads to.
_ROUGH = 0.03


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
        return y < 0, say("a count, which is not negative", "非负的计数")

    def read(self, data: ModelData) -> tuple[Self, Sample]:
        sample = super().read(data)[1]
        if self.exposure is None:
            return self, sample
        exposure = data.extras["exposure"]
        refuse_rows(
            exposure, exposure.to_numpy() <= 0, say("above zero, as an exposure", "正数（暴露量）")
        )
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
        y, w = sample.y, sample.w
        if y.max(initial=0) < len(y) and is_whole(y):  # Each distinct count is worked out once.
            w = np.bincount(y.astype(np.intp), w).astype(float)
            y = np.arange(len(w), dtype=float)
        return float(w @ (xlogy(y, y) - y - gammaln(y + 1)))

    def counts(self, y: Floats, eta: Floats, exposure: Floats) -> Counts:
        return Counts.poisson(y * exposure, np.exp(eta) * exposure)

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
    is_canonical, may_be_overdispersed, is_one_solve = False, False, False

    theta: float = field(default=math.inf, kw_only=True)

    @property
    def row_loss(self) -> RowLoss:
        return PoissonLoss() if math.isinf(self.theta) else NegativeBinomialLoss(self.theta)

    def variance(self, mean: Floats) -> Floats:
        return mean * (1 + mean / self.theta)

    def _excess_variance(self, rows: Forecast, mean: Floats) -> float:
        return 1 / self.theta

    def require_whole(self, state: PredictionState, parameters: int) -> None:
        if not self.theta > 0:
            raise InputError(say("theta is not positive", "theta 不是正数"))
        super().require_whole(state, parameters)

    def _fit(self, sample: Sample, penalty: Objective | None) -> Estimate:
        # The state is log(variance / mean) at the mean count, which is zero for Poisson's model.
        typical = float(np.average(sample.y, weights=sample.weights)) or 1.0
        likelihood = ThetaLikelihood(sample.y, sample.w)

        def theta_at(state: Floats) -> float:
            return typical / math.expm1(state[0]) if state[0] > 0 else math.inf

        def peak_from(theta: float, start: Estimate | Start | None) -> Estimate:
            def update(state: Floats, last: Estimate | None) -> tuple[Floats, Estimate]:
                found = replace(self, theta=theta_at(state)).solve(sample, penalty, last or start)
                best = likelihood.peak(np.exp(sample.predictor(found.solution)), theta_at(state))
                return np.log1p([typical / best]), found

            return fixed_point(update, np.log1p([typical / theta]), predictor_rounding)[1]

        if penalty is None and (rehearsed := _rehearsed(sample, likelihood)):
            return peak_from(*rehearsed)
        # Poisson's fit can chase one large count and then see no spread, which is a false peak.
        first = peak_from(math.inf, None)
        return max(peak_from(_WIDE_THETA, first), first, key=lambda each: each.log_likelihood)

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
        return ThetaLikelihood(estimate.sample.y, estimate.sample.w).at(estimate.eta, self.theta)

    def parameter_count(self, estimate: Estimate) -> int:
        return len(estimate.parameters) + 1

    def statistics(self, estimate: Estimate) -> Statistics:
        sample, theta = estimate.sample, self.theta
        found = estimate.deviances() | {"theta": theta}
        if math.isfinite(theta) and not estimate.penalised:
            information = -ThetaLikelihood(sample.y, sample.w).slopes(estimate.fitted, theta)[1]
            found["theta_std_error"] = information**-0.5 if information > 0 else math.nan
        return found


def _rehearsed(sample: Sample, likelihood: ThetaLikelihood) -> tuple[float, Start] | None:
    """θ and the coefficients at the higher peak: that near Poisson's fit, or that near a wide θ."""
    y, w, theta = sample.y, sample.w, math.inf

    def held(eta: Floats) -> Local:
        def slopes(at: Floats) -> Floats:
            mean = np.exp(at)
            return w * (mean - y) / (1 + mean / theta)

        def curvature(_: float) -> Floats:
            mean = np.exp(eta)
            return w * mean * (1 + y / theta) / (1 + mean / theta) ** 2

        return Local(slopes, curvature)

    def learning(eta: Floats) -> Local:
        nonlocal theta
        theta = likelihood.peak(np.exp(eta), theta, _ROUGH)
        return held(eta)

    # Each count is drawn halfway to the mean, which keeps the log of a zero finite.
    first = np.log((y + np.average(y, weights=w)) / 2)
    if not np.isfinite(first).all():
        return None
    coef, peaks = least_squares(sample, first, sample.weights), []
    for theta in (math.inf, _WIDE_THETA):
        for local, accuracy in ((held, _ROUGH), (learning, _ROUGH**3)):
            if (found := rehearse(sample, coef, local, accuracy)) is None:
                return None
            coef = found
        peaks.append((likelihood.at(predictions(sample, coef), theta), theta, coef))
    _, theta, coef = max(peaks, key=lambda peak: peak[0])
    if (found := rehearse(sample, coef, learning)) is None:
        return None
    return likelihood.peak(np.exp(predictions(sample, found)), theta), start_at(sample, found)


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
