"""Regression for positive amounts whose spread grows with their size."""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.special import gammainccinv, gammaincinv, gammaln

from fitproof.arrays import EPS, Floats, Mask
from fitproof.display.language import say
from fitproof.errors import InputError
from fitproof.functions.links import LOG
from fitproof.functions.row_losses import GammaLoss
from fitproof.functions.smooth import RowLoss
from fitproof.inference.delta import Ends
from fitproof.inference.wald import critical_value
from fitproof.models.regression.families.family import Estimate, Ratio
from fitproof.models.regression.families.forecast import Forecast
from fitproof.models.regression.families.glm import GLM
from fitproof.models.regression.families.sample import Sample
from fitproof.tables.columns.table import shown

# Past this shape Stirling's series is exact to rounding, where the direct form cancels.
_STIRLING = 1e3


@dataclass(frozen=True)
class Gamma(GLM):
    """Gamma regression: log E y = Xβ, with Var y = dispersion·(E y)²/weight.

    Errors use Pearson's dispersion, with t tests. The likelihood, AIC and BIC use deviance/n, and
    count it as a parameter. The mean of k amounts has the weight k.

    Parameters
    ----------
    link : {"log"}
    """

    name = "gamma"
    title = say("Gamma regression", "Gamma 回归")
    link_function, ratio = LOG, Ratio("mean_ratio", say("mean ratio", "均值比 MR"))
    reference, has_dispersion = "t", True

    link: str = "log"

    def __post_init__(self) -> None:
        if self.link != "log":
            raise InputError(f'The gamma family\'s link is "log", not {shown(self.link)}.')

    @property
    def row_loss(self) -> RowLoss:
        return GammaLoss()

    def variance(self, mean: Floats) -> Floats:
        return mean**2

    def outside(self, y: Floats) -> tuple[Mask, str]:
        return y <= 0, "above zero, as an amount in a gamma model"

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
