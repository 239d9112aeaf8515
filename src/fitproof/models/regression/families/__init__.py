"""The families of `regress`. Pass one by its name, or as an object where it has options."""

from fitproof.display.language import joined, say
from fitproof.errors import InputError
from fitproof.models.regression.families.bayesian import Bayesian
from fitproof.models.regression.families.binomial import Binomial
from fitproof.models.regression.families.classes import Multinomial, Ordinal
from fitproof.models.regression.families.counts import NegativeBinomial, Poisson
from fitproof.models.regression.families.cox import Cox
from fitproof.models.regression.families.family import Family
from fitproof.models.regression.families.gamma import Gamma
from fitproof.models.regression.families.gaussian import Gaussian
from fitproof.models.regression.families.quantiles import LAD, Minimax, Quantile
from fitproof.models.regression.families.quasi import QuasiBinomial, QuasiPoisson
from fitproof.models.regression.families.robust import MM, Huber
from fitproof.models.regression.families.survival import Weibull
from fitproof.models.regression.families.tweedie import Tweedie

__all__ = [
    "LAD",
    "MM",
    "Bayesian",
    "Binomial",
    "Cox",
    "Family",
    "Gamma",
    "Gaussian",
    "Huber",
    "Minimax",
    "Multinomial",
    "NegativeBinomial",
    "Ordinal",
    "Poisson",
    "Quantile",
    "QuasiBinomial",
    "QuasiPoisson",
    "Tweedie",
    "Weibull",
]

BY_NAME: dict[str, type[Family]] = {
    globals()[kind].name: globals()[kind] for kind in __all__ if kind != "Family"
}
_OTHER_NAMES = {
    "logistic": "binomial",
    "quasibinomial": "quasi_binomial",
    "quasipoisson": "quasi_poisson",
}


def usual_family(formula: str) -> str:
    """The name of the family for a formula, where none is asked for."""
    call, bracket, _ = formula.partition("(")
    return {"Surv(": "cox", "cbind(": "binomial"}.get(call.strip() + bracket, "gaussian")


def as_family(family: object) -> Family:
    if isinstance(family, Family):
        return family
    if isinstance(family, str) and (name := _OTHER_NAMES.get(family, family)) in BY_NAME:
        return BY_NAME[name]()
    if isinstance(family, type) and family in BY_NAME.values():
        return as_family(family())
    if isinstance(family, str) and family in ("logit", "probit", "cloglog"):
        call = f'families.Binomial(link="{family}")'
        raise InputError(
            say(
                f"{family!r} is a link of the binomial family. Use {call}.",
                f"{family!r} 是二项族的连接函数。请用 {call}。",
            )
        )
    raise InputError(
        say(
            f"There is no family {family!r}. The families are: {', '.join(BY_NAME)}.",
            f"没有模型族 {family!r}。可用的模型族有：{joined(BY_NAME)}。",
        )
    )
