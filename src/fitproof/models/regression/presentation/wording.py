"""Names and phrases that a regression's summary, plots and report share."""

from fitproof.display.language import say
from fitproof.models.regression.fitted import FittedRegression
from fitproof.tables.formula.factors import Factor

PENALTY_TITLES = {
    "ridge": say("ridge", "岭回归"),
    "lasso": say("lasso", "Lasso"),
    "elastic_net": say("elastic net", "弹性网"),
    "group_lasso": say("group lasso", "组 Lasso"),
}


def factors_of(fit: FittedRegression) -> list[Factor]:
    saved = [] if fit.encoder is None else fit.encoder.to_dict()["factors"]
    return [Factor.from_dict(each) for each in saved]


def column_labels(fit: FittedRegression) -> list[str]:
    """The kept columns' names. Chinese leaves out the T that marks a level's contrast."""
    names = labels = [fit.columns[j] for j in fit.aliasing.kept]
    for factor in factors_of(fit):
        if factor.levels:
            labels = [label.replace(f"{factor.name}[T.", f"{factor.name}[") for label in labels]
    return list(map(say, names, labels))


def coefficient_labels(fit: FittedRegression) -> list[str]:
    """What to show for each of `fit.names`."""
    columns = column_labels(fit)
    intercepts = len(fit.names) // fit.family.equations - len(columns)
    return list(
        fit.family.coefficient_names((*[say("Intercept", "常数项")] * intercepts, *columns))
    )
