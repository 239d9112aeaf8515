"""The groups of options that the regress command takes."""

from dataclasses import asdict, dataclass, fields
from typing import TYPE_CHECKING, Any

from cyclopts import Parameter

from fitproof.cli.options import Flag, items, number_or_word
from fitproof.display.language import say
from fitproof.errors import InputError

if TYPE_CHECKING:
    from fitproof.models.regression.families import Family
    from fitproof.models.regression.selection.select import Stepwise


def _given(options: Any) -> dict[str, Any]:
    return {
        k: value for k, value in asdict(options).items() if not (value is None or value is False)
    }


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


@Parameter(name="*", group="Family")
@dataclass(frozen=True)
class FamilyOptions:
    """The family and its own options.

    Parameters
    ----------
    family
        gaussian, binomial (or logistic), quasi_binomial, multinomial, ordinal, poisson,
        quasi_poisson, negative_binomial, gamma, tweedie, cox, weibull, huber, mm, quantile, lad,
        minimax or bayesian. By default gaussian, or cox for Surv() and binomial for cbind().
    link
        binomial, quasi_binomial: logit, probit or cloglog. gamma: log or inverse. The first is the
        default.
    power
        tweedie: the power of the mean in the variance, between 1 and 2; 1.5 unless given.
    firth
        binomial: Firth's penalty, which gives finite estimates under separation.
    levels
        ordinal: the levels from lowest to highest, such as low,medium,high.
    exposure
        poisson, quasi_poisson, negative_binomial: the column of time or population at risk.
    event
        cox, weibull: the column that is 1 for an event and 0 for a censored time.
    strata
        cox: a column whose every level has a baseline of its own.
    quantile
        quantile: between 0 and 1; 0.5 unless given.
    errors
        quantile, lad: nid or ker, the way to estimate the density.
    prior_precision
        bayesian: the prior's precision; integrated out unless given.
    noise_shape
        bayesian: the shape of the inverse-gamma prior on the variance.
    noise_scale
        bayesian: the scale of that prior.
    """

    family: str | None = None
    link: str | None = None
    power: float | None = None
    firth: Flag = False
    levels: str | None = None
    exposure: str | None = None
    event: str | None = None
    strata: str | None = None
    quantile: float | None = None
    errors: str | None = None
    prior_precision: float | None = None
    noise_shape: float | None = None
    noise_scale: float | None = None

    def build(self, formula: str) -> "Family":
        from fitproof.models.regression.families import BY_NAME, as_family, usual_family

        options = _given(self)
        kind = type(as_family(options.pop("family", usual_family(formula)).replace("-", "_")))
        for name in options:
            owners = [word for word, each in BY_NAME.items() if _takes(each, name)]
            if kind.name not in owners:
                raise InputError(
                    say(
                        f"The {kind.name} family has no {_flag(name)}. That is an option of "
                        f"--family {' or '.join(owners)}.",
                        f"{kind.name} 模型没有 {_flag(name)} 选项。该选项属于 --family "
                        f"{' 或 '.join(owners)}。",
                    )
                )
        if self.levels is not None:
            levels = items(self.levels)
            if len(levels) == 1:  # One level is no order, so Chinese commas must part them.
                levels = items(self.levels.replace("，", ",").replace("、", ","))
            options["levels"] = levels
        return kind(**options)


def _takes(kind: type["Family"], option: str) -> bool:
    """A family's keyword-only fields are what it learns, and not options."""
    return any(each.name == option and each.init and not each.kw_only for each in fields(kind))


@Parameter(name="*", group="Selection")
@dataclass(frozen=True)
class SelectionOptions:
    """How to choose the terms.

    Parameters
    ----------
    select
        forward, backward, both or best.
    criterion
        aic, bic or p. The default is aic, or p with --enter or --remove.
    enter
        A term enters below this p-value; 0.05 unless given.
    remove
        A term leaves above this p-value; 0.10 unless given.
    start
        The first model: empty, full, or terms with commas between.
    """

    select: str | None = None
    criterion: str | None = None
    enter: float | None = None
    remove: float | None = None
    start: str | None = None

    def build(self) -> "Stepwise | None":
        options = _given(self)
        if not options:
            return None
        if options.pop("select", None) is None:
            raise InputError(
                say(
                    f"{_flag(next(iter(options)))} has an effect only with --select.",
                    f"{_flag(next(iter(options)))} 只在指定 --select 时有效。",
                )
            )
        from fitproof.models.regression.selection.select import Stepwise

        if self.start is not None and self.start not in ("empty", "full"):
            options["start"] = items(self.start)
        return Stepwise(str(self.select), **options)


@Parameter(name="*", group="Penalty")
@dataclass(frozen=True)
class PenaltyOptions:
    """The penalty, and how to choose its weight.

    Parameters
    ----------
    penalty
        ridge, lasso, elastic_net or group_lasso.
    alpha
        The penalty's weight: a number, cv (the default), or cv_1se.
    l1_ratio
        The lasso's share of an elastic net; 0.5 unless given.
    cv
        A number of folds, 10 unless given, or "time" to train on earlier rows only. Also for
        --validate.
    seed
        Fixes the random folds.
    """

    penalty: str | None = None
    alpha: str | None = None
    l1_ratio: float | None = None
    cv: str | None = None
    seed: int | None = None

    def build(self) -> dict[str, Any]:
        options = _given(self)
        for name, kind in (("alpha", float), ("cv", int)):
            if name in options:
                options[name] = number_or_word(kind, options[name])
        return options
