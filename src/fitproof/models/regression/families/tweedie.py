"""Regression for amounts that may be exactly zero, such as claims or rainfall."""

from dataclasses import dataclass
from numbers import Real

import numpy as np
from scipy.special import gammainccinv

from fitproof.arrays import Floats, Mask
from fitproof.display.language import say
from fitproof.errors import InputError
from fitproof.functions.links import LOG
from fitproof.functions.row_losses import TweedieLoss
from fitproof.functions.smooth import RowLoss
from fitproof.inference.covariance import lengths
from fitproof.inference.delta import Ends
from fitproof.models.regression.families.forecast import Forecast
from fitproof.models.regression.families.gamma import MEAN_RATIO
from fitproof.models.regression.families.glm import GLM
from fitproof.tables.columns.table import shown


@dataclass(frozen=True)
class Tweedie(GLM):
    """Tweedie regression: log E y = Xβ, with Var y = dispersion·(E y)^power/weight.

    An amount is the sum of a Poisson number of gamma amounts. Errors use Pearson's dispersion, with
    t tests. The density has no closed form, so there is no AIC.

    Parameters
    ----------
    power : float
        Above Poisson's 1, and below the gamma family's 2.
    """

    name = "tweedie"
    title = say("Tweedie regression", "Tweedie 回归")
    link_function, ratio = LOG, MEAN_RATIO
    reference, has_dispersion, has_likelihood = "t", True, False

    power: float = 1.5

    def __post_init__(self) -> None:
        if not (isinstance(self.power, Real) and 1 < self.power < 2):
            raise InputError(
                say(
                    f"Tweedie's power must lie between 1 and 2, not at {shown(self.power)}. For a "
                    'power of 1 use family="quasi_poisson", and for 2 family="gamma".',
                    f"Tweedie 的幂参数须大于 1 且小于 2，不能是 {shown(self.power)}。"
                    '幂为 1 时请用 family="quasi_poisson"，为 2 时请用 family="gamma"。',
                )
            )
        object.__setattr__(self, "power", float(self.power))

    @property
    def row_loss(self) -> RowLoss:
        return TweedieLoss(self.power)

    def variance(self, mean: Floats) -> Floats:
        return mean**self.power

    def information(self, eta: Floats) -> Floats:
        return np.exp((2 - self.power) * eta)

    def outside(self, y: Floats) -> tuple[Mask, str]:
        return y < 0, say(
            "zero or more, as an amount in a Tweedie model", "不小于零的数（Tweedie 模型的要求）"
        )

    def describe(self) -> list[str]:
        return [
            say(
                f"The variance is the dispersion times the mean to the power {self.power:g}.",
                f"方差为离散参数乘以均值的 {self.power:g} 次方。",
            )
        ]

    def prediction_interval(self, rows: Forecast) -> Ends:
        """Zero with its own chance, or else a gamma amount of the mean and variance that remain."""
        mean, doubt = np.exp(rows.eta), lengths(rows.moves()) ** 2
        own = rows.statistics["dispersion"] / rows.weights * mean ** (self.power - 2)
        positive = -np.expm1(-1 / ((2 - self.power) * own))
        # The squared coefficient of variation of an amount that is not zero.
        spread = np.maximum((1 + own) * (1 + doubt) * positive - 1, 1e-30)
        low, high = (
            gammainccinv(1 / spread, np.minimum(above / positive, 1)) * spread * mean / positive
            for above in ((1 + rows.level) / 2, (1 - rows.level) / 2)
        )
        return low, high
