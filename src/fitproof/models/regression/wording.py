"""Names and phrases that a regression's summary, plots and report share."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from fitproof.display import text
from fitproof.display.language import joined, say
from fitproof.tables.factors import Factor

if TYPE_CHECKING:
    from fitproof.models.regression.fit import Fit

_MOST_LISTED = 12
RATIO_TITLES = {
    "odds_ratio": say("odds ratio", "优势比 OR"),
    "rate_ratio": say("rate ratio", "率比 RR"),
    "hazard_ratio": say("hazard ratio", "风险比 HR"),
    "time_ratio": say("time ratio", "时间比 TR"),
}
PENALTY_TITLES = {
    "ridge": say("ridge", "岭回归"),
    "lasso": say("lasso", "Lasso"),
    "elastic_net": say("elastic net", "弹性网"),
    "group_lasso": say("group lasso", "组 Lasso"),
}


def spaced(*pieces: str) -> str:
    """Chinese text around names and numbers, with a space only where Han meets another script."""
    whole = ""
    for piece in filter(None, pieces):
        ends = whole[-1:] + piece[0]
        is_mixed = text.width(ends) == 3 and any("一" <= end <= "鿿" for end in ends)
        whole += " " * is_mixed + piece
    return whole


def few(names: Sequence[str]) -> str:
    """A list within a sentence, cut to a readable length."""
    rest = len(names) - _MOST_LISTED
    more = say(f" and {rest} more", f" 等 {len(names)} 项")
    return joined(names[:_MOST_LISTED]) + more * (rest > 0)


def p_text(value: float) -> str:
    """A p-value within a sentence."""
    digits = text.p_value(value)
    return say(f"p {digits}", f"P < {digits[1:]}" if digits[0] == "<" else f"P = {digits}")


def factors_of(fit: "Fit") -> list[Factor]:
    saved = [] if fit.encoder is None else fit.encoder.to_dict()["factors"]
    return [Factor.from_dict(each) for each in saved]


def column_labels(fit: "Fit") -> list[str]:
    """The kept columns' names. Chinese leaves out the T that marks a level's contrast."""
    names = labels = [fit.columns[j] for j in fit.aliasing.kept]
    for factor in factors_of(fit):
        if factor.levels:
            labels = [label.replace(f"{factor.name}[T.", f"{factor.name}[") for label in labels]
    return list(map(say, names, labels))


def coefficient_labels(fit: "Fit") -> list[str]:
    """What to show for each of `fit.names`."""
    columns = column_labels(fit)
    intercepts = len(fit.names) // len(fit.family.left_side("")) - len(columns)
    return list(
        fit.family.coefficient_names((*[say("Intercept", "常数项")] * intercepts, *columns))
    )
