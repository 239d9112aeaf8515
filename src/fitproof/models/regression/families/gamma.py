"""Regression for positive amounts whose spread grows with their size."""

import math
from dataclasses import dataclass, field
from functools import partial

import numpy as np
from scipy.special import gammainccinv, gammaincinv, gammaln

from fitproof.arrays import EPS, Floats, Mask
from fitproof.display.language import say
from fitproof.display.phrases import spaced
from fitproof.errors import InputError
from fitproof.functions.links import INVERSE, LOG, Link
from fitproof.functions.row_losses import GammaLoss, InverseGammaLoss
from fitproof.functions.smooth import RowLoss
from fitproof.inference.delta import Ends
from fitproof.inference.wald import critical_value
from fitproof.lazy import changed
from fitproof.models.regression.families.family import Estimate, Ratio
from fitproof.models.regression.families.forecast import Forecast
from fitproof.models.regression.families.glm import GLM, require_link
from fitproof.models.regression.families.sample import Sample
from fitproof.terms.loss import Loss
from fitproof.terms.term import Objective

# Past this shape Stirling's series is exact to rounding, where the direct form cancels.
_STIRLING = 1e3
# Under the inverse link: how many times the largest amount a mean may be, in one try after another.
# With an intercept the means add up to the amounts, so the last is ample.
_HEADROOMS = (4.0, 1e2, 1e4, 1e6, 1e8)
MEAN_RATIO = Ratio("mean_ratio", say("mean ratio", "均值比 MR"))


@dataclass(frozen=True)
class Gamma(GLM):
    """Gamma regression: log E y = Xβ, with Var y = dispersion·(E y)²/weight.

    Errors use Pearson's dispersion, with t tests. The likelihood, AIC and BIC use deviance/n, and
    count it as a parameter. The mean of k amounts has the weight k.

    Parameters
    ----------
    link : {"log", "inverse"}
        With "inverse", which is R's default, 1/E y = Xβ.
    """

    name = "gamma"
    title = say("Gamma regression", "Gamma 回归")
    reference, has_dispersion = "t", True

    link: str = "log"
    _headroom: float = field(default=_HEADROOMS[0], init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        require_link(self.name, self.link, ("log", "inverse"))

    @property
    def link_function(self) -> Link:
        return LOG if self.link == "log" else INVERSE

    @property
    def ratio(self) -> Ratio | None:
        return MEAN_RATIO if self.link == "log" else None

    @property
    def is_one_solve(self) -> bool:
        return self.link == "log"

    @property
    def row_loss(self) -> RowLoss:
        return GammaLoss() if self.link == "log" else InverseGammaLoss()

    def rough_predictors(self, sample: Sample) -> Floats:
        return np.asarray(self.link_function.link(sample.y))

    def _inverse_loss(self, sample: Sample) -> InverseGammaLoss:
        return InverseGammaLoss(1 / sample.y.mean(), 1 / (self._headroom * sample.y.max()))

    def loss(self, sample: Sample) -> Loss:
        row_loss = self.row_loss if self.link == "log" else self._inverse_loss(sample)
        return self._deviance(sample, row_loss)

    def _fit(self, sample: Sample, penalty: Objective | None) -> Estimate:
        if self.link == "log":
            return self.solve(sample, penalty)
        # The loss is stiff below a low floor, so the floor sinks only as far as the fit needs.
        estimate = None
        for headroom in _HEADROOMS:
            family = changed(self, _headroom=headroom)
            estimate = family.solve(sample, penalty, estimate)
            if estimate.point.eta.min() >= family._inverse_loss(sample).floor:
                return estimate
        raise InputError(
            say(
                "Under the inverse link, no coefficients give every row a positive mean. Keep the "
                'intercept, or use link="log".',
                "在倒数连接下，没有一组系数能使所有观测的均值为正。"
                '请保留常数项，或改用 link="log"。',
            )
        )

    def null_loss(self, sample: Sample) -> float:
        if self.link == "log" or (sample.intercept and sample.offset is None):
            return super().null_loss(sample)
        # With neither an intercept nor a positive offset, the empty model has no mean.
        is_positive = sample.intercept or (sample.offset is not None and sample.offset.min() > 0)
        return self.fit(sample.columns([])).loss_value if is_positive else math.nan

    def left_side(self, response: str) -> list[str]:
        return super().left_side(response) if self.link == "log" else [f"1 / E({response})"]

    def quantities(self, response: str) -> list[str]:
        if self.link == "log":
            return super().quantities(response)
        return [say(f"the inverse of the mean of {response}", spaced(response, "均值的倒数"))]

    def variance(self, mean: Floats) -> Floats:
        return mean**2

    def working_weights(self, estimate: Estimate) -> Floats:
        """Under the log link each row's information is one."""
        return estimate.sample.w if self.link == "log" else super().working_weights(estimate)

    def outside(self, y: Floats) -> tuple[Mask, str]:
        return y <= 0, say("above zero, as an amount in a gamma model", "正数（gamma 模型的要求）")

    def log_likelihood(self, estimate: Estimate) -> float:
        n = estimate.size.rows
        if not (dispersion := 2 * estimate.loss_value / n):
            return math.inf
        return estimate.total(partial(_at_own_means, dispersion)) - n / 2

    def prediction_interval(self, rows: Forecast) -> Ends:
        """Each quantile of log(y/mean), moved away from the median by the mean's standard error."""
        # The deviance tells the shape far more closely than Pearson's χ², which a few rows carry.
        each = rows.statistics["deviance"] / rows.statistics["df_residual"] / (2 * rows.weights)
        shape, tail = _shape(np.maximum(each, EPS**2)), (1 - rows.level) / 2
        ends = gammaincinv(shape, tail), gammaincinv(shape, 0.5), gammainccinv(shape, tail)
        low, median, high = np.log(ends) - np.log(shape)
        centre, moves = rows.eta + median, rows.moves()
        if self.link != "log":
            centre, moves = median - np.log(rows.eta), moves / rows.eta[:, None]
        # The dispersion is estimated too, which t allows for as it does in a linear model.
        widening = rows.reach / critical_value(rows.level, None)
        below, above = (rows.beyond(widening * (end - median), moves) for end in (low, high))
        return np.exp(centre - below), np.exp(centre + above)


def _shape(half_deviance: Floats) -> Floats:
    """The k with log k - ψ(k) equal to this, within 1.5%, by Minka's approximation."""
    s = half_deviance
    return np.asarray((3 - s + np.sqrt((s - 3) ** 2 + 24 * s)) / (12 * s))


def _at_own_means(dispersion: float, sample: Sample, _: Floats) -> float:
    """The log-likelihood if each row's mean were its own response."""
    shape = sample.w / dispersion
    direct = shape * np.log(shape) - shape - gammaln(shape)
    series = np.log(shape / (2 * math.pi)) / 2 - 1 / (12 * shape) + shape**-3 / 360
    return float((np.where(shape > _STIRLING, series, direct) - np.log(sample.y)).sum())
