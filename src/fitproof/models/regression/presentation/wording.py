"""Names and phrases that a regression's summary, plots and report share."""

import numpy as np
import pandas as pd

from fitproof.arrays import Indices
from fitproof.display.language import say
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


def shown_places(fit: FittedRegression) -> Indices:
    """The coefficients that a table shows: of a term with very many columns, only the first."""
    is_shown = np.ones(len(fit.names), bool)
    for term in _long_terms(fit):
        is_shown[fit.structure.slope_places[:, term.columns[_SHOWN_OF_A_LONG_TERM:]]] = False
    return np.flatnonzero(is_shown)


def _long_terms(fit: FittedRegression) -> list[FormulaTerm]:
    return [term for term in fit.structure.kept_terms if len(term.columns) > _LONGEST_TERM]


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
