"""Names and phrases that a regression's summary, plots and report share."""

import numpy as np
import pandas as pd

from fitproof.arrays import Indices, Mask
from fitproof.display.language import Phrase, local, say
from fitproof.display.phrases import spaced
from fitproof.models.regression.fitted import FittedRegression
from fitproof.tables.formula.encoder import FormulaTerm

# A term is shown whole while it fits on a page, as a country's states or provinces do.
_LONGEST_TERM, _SHOWN_OF_A_LONG_TERM = 60, 5
PENALTY_TITLES = {
    "ridge": say("ridge", "岭回归"),
    "lasso": say("lasso", "Lasso"),
    "elastic_net": say("elastic net", "弹性网"),
    "group_lasso": say("group lasso", "组 Lasso"),
}


def model_title(fit: FittedRegression) -> str:
    """The family's title, or what it becomes with groups or smooths."""
    title, groups = fit.family.title, fit.groups
    if groups is None or not isinstance(title, Phrase):
        return local(title)
    if groups.instruments is not None:
        return say("Two-stage least-squares regression", "两阶段最小二乘回归")
    if groups.smooths and groups.random:
        kind = "additive mixed model", "可加混合模型"
    elif groups.smooths:
        kind = "additive model", "可加模型"
    elif groups.random:
        kind = "mixed model", "混合效应模型"
    elif groups.absorbed:
        kind = "fixed-effects model", "固定效应模型"
    else:
        return local(title)
    if groups.smooths and fit.family.is_least_squares:
        return say(kind[0].capitalize(), kind[1])
    return say(title.english.replace("regression", kind[0]), title.chinese.replace("回归", kind[1]))


def heading_of(fit: FittedRegression, response: str | None = None) -> str:
    """`response` is a shorter name for it."""
    response = fit.response if response is None else response
    if fit.groups is None:
        return fit.family.heading(response)
    title = model_title(fit)
    return say(f"{title} of {response}", spaced(response, "的", title))


def in_smooths(fit: FittedRegression) -> Mask:
    """For each coefficient, whether it is that of one of the `smooth_columns`."""
    found = np.zeros(len(fit.names), bool)
    if fit.groups is not None:
        found[fit.structure.slope_places[0]] = fit.smooth_columns
    return found


def smooth_terms(fit: FittedRegression) -> set[str]:
    if fit.groups is None:
        return set()
    is_basis = fit.smooth_columns
    return {term.name for term in fit.structure.kept_terms if is_basis[list(term.columns)].any()}


def shown_places(fit: FittedRegression) -> Indices:
    """The coefficients that a table shows: of a term with very many columns, only the first."""
    is_shown = ~in_smooths(fit)
    for term in _long_terms(fit):
        is_shown[fit.structure.slope_places[:, term.columns[_SHOWN_OF_A_LONG_TERM:]]] = False
    return np.flatnonzero(is_shown)


def _long_terms(fit: FittedRegression) -> list[FormulaTerm]:
    terms, smooths = fit.structure.kept_terms, smooth_terms(fit)
    return [t for t in terms if len(t.columns) > _LONGEST_TERM and t.name not in smooths]


def cut_short(fit: FittedRegression) -> list[str]:
    """For each term that `shown_places` cuts short, a sentence that says so."""
    count = _SHOWN_OF_A_LONG_TERM
    return [
        say(
            f"Of the {len(term.columns):,} columns of {term.name}, the first {count} are shown. "
            "table() and --json have them all.",
            spaced(term.name, f"共有 {len(term.columns)} 列，此处只列出前 {count} 列，")
            + "全部结果见 table() 或 --json。",
        )
        for term in _long_terms(fit)
    ]


def value_text(value: object, digits: int = 6) -> str:
    """A value at which a variable is set."""
    if isinstance(value, pd.Timestamp | np.datetime64):
        return str(pd.Timestamp(value).floor("s")).removesuffix(" 00:00:00")
    if isinstance(value, float):
        return f"{value:.0f}" if 10**digits <= abs(value) < 1e15 else f"{value:.{digits}g}"
    return str(value)
