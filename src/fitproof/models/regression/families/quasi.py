"""Poisson's and the binomial fit, with a variance that is theirs only up to a factor."""

from dataclasses import dataclass

from fitproof.display.language import say
from fitproof.inference.delta import Ends
from fitproof.models.regression.families.binomial import Binomial
from fitproof.models.regression.families.counts import Poisson
from fitproof.models.regression.families.family import Family
from fitproof.models.regression.families.forecast import Forecast
from fitproof.models.regression.families.sample import Sample

_SCALED = say(
    "The variance is the usual one times a dispersion, from Pearson's χ². There is no AIC.",
    "方差为通常的方差乘以离散参数，后者由 Pearson χ² 估计；拟似然模型没有 AIC。",
)


@dataclass(frozen=True)
class QuasiPoisson(Poisson):
    """Poisson's coefficients, with Var y = dispersion·E y/weight.

    Errors use Pearson's dispersion, with t tests. There is no likelihood, and so no AIC.

    Parameters
    ----------
    exposure : str, optional
        As for `Poisson`.
    """

    name = "quasi_poisson"
    title = say("Quasi-Poisson regression", "拟 Poisson 回归")
    reference, has_dispersion, has_likelihood = "t", True, False
    may_be_overdispersed = False

    def saturated(self, sample: Sample) -> float:
        return 0.0

    def prediction_interval(self, rows: Forecast) -> Ends:
        return Family.prediction_interval(self, rows)

    def _instead(self) -> str:
        return say(
            'It gives a count a mean and a variance, but no law. Use family="negative_binomial", '
            'or interval="confidence"',
            "它只规定计数的均值和方差，不规定分布。"
            '可改用 family="negative_binomial"，或 interval="confidence"',
        )

    def describe(self) -> list[str]:
        return [*super().describe(), _SCALED]


@dataclass(frozen=True)
class QuasiBinomial(Binomial):
    """The binomial coefficients, with Var y = dispersion·P·(1 - P)/weight.

    The response is as for `Binomial`, or any shares from 0 to 1, with or without weights. Errors
    use Pearson's dispersion, with t tests. There is no likelihood, and so no AIC.

    Parameters
    ----------
    link : {"logit", "probit", "cloglog"}
    """

    name = "quasi_binomial"
    reference, has_dispersion, has_likelihood = "t", True, False

    @property
    def title(self) -> str:
        return say("Quasi-binomial regression", "拟二项回归")

    def saturated(self, sample: Sample) -> float:
        return 0.0

    def describe(self) -> list[str]:
        return [*super().describe(), _SCALED]
