"""The tables of a regression's report, laid out as a journal would have them."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from fitproof.display import text
from fitproof.display.document import Grid
from fitproof.display.language import local, say
from fitproof.models.regression.families import Bayesian, Gaussian
from fitproof.models.regression.summary import is_exact
from fitproof.models.regression.wording import RATIO_TITLES, coefficient_labels

if TYPE_CHECKING:
    from fitproof.models.regression.fit import Fit

Cells = dict[str, list[str]]


def interval_title(is_bayesian: bool = False) -> str:
    if is_bayesian:
        return say("95% credible interval", "95% 后验区间")
    return say("95% CI", "95% 置信区间")


def intervals(lower: pd.Series, upper: pd.Series) -> list[str]:
    return [
        "-" if np.isnan(low) else f"({text.number(low)}, {text.number(high)})"
        for low, high in zip(lower.tolist(), upper.tolist(), strict=True)
    ]


def numbers(values: pd.Series) -> list[str]:
    return list(map(text.number, values.tolist()))


def wald_cells(table: pd.DataFrame) -> Cells:
    """The columns of t or z, and of p."""
    name = "t" if "t" in table else "z"
    return {
        name: list(map(text.statistic, table[name])),
        say("p", "P 值"): list(map(text.p_value, table["p_value"])),
    }


def filled_grid(corner: str, labels: Iterable[str], cells: Cells, caption: str) -> Grid:
    """A table of the columns that hold anything."""
    kept = {title: column for title, column in cells.items() if set(column) != {"-"}}
    return Grid([corner, *kept], list(zip(labels, *kept.values(), strict=True)), caption)


def coefficient_grid(fit: "Fit", vif: pd.Series | None) -> Grid:
    """Where the family has a ratio, the interval is the ratio's."""
    table, ratio = fit.table(), fit.family.ratio_name
    cells = {
        say("estimate", "回归系数"): numbers(table["estimate"]),
        say("std. error", "标准误"): numbers(table["std_error"]),
    }
    if fit.kept_training is not None and fit.aliasing.kept:
        standardised = fit.standardized_coef.reindex(table.index)
        cells[say("standardised", "标准化系数")] = numbers(standardised)
    cells |= wald_cells(table)
    if ratio is None:
        ends = table["lower"], table["upper"]
        cells[interval_title(isinstance(fit.family, Bayesian))] = intervals(*ends)
    else:
        ends = table[f"{ratio}_lower"], table[f"{ratio}_upper"]
        title = local(RATIO_TITLES[ratio])
        cells[title] = numbers(table[ratio])
        cells[say("95% CI of ratio", f"{title.split()[-1]} 的 95% 置信区间")] = intervals(*ends)
    if vif is not None:
        names = fit.family.coefficient_names(tuple(vif.index))
        each = pd.Series(np.resize(vif.to_numpy(), len(names)), names).reindex(table.index)
        cells["VIF"] = list(map(text.statistic, each))
    caption = say("Coefficients", "回归系数的估计" + "与检验" * (fit.root is not None))
    return filled_grid(say("term", "变量"), coefficient_labels(fit), cells, caption)


def variance_grid(fit: "Fit") -> list[Grid]:
    """The analysis of variance. Under robust errors its F would not be the fit's."""
    found = fit.statistics
    is_plain = isinstance(fit.family, Gaussian) and fit.cov == "classical"
    if not is_plain or "f_statistic" not in found or is_exact(fit):
        return []
    rss, total = found["rss"], found["null_deviance"]
    used, left = len(fit.aliasing.kept), int(found["df_residual"])
    explained = max(total - rss, 0.0)
    cells = {
        say("sum of squares", "平方和"): list(map(text.number, (explained, rss, total))),
        say("df", "自由度"): list(map(str, (used, left, used + left))),
        say("mean square", "均方"): [text.number(explained / used), text.number(rss / left), ""],
        "F": [text.statistic(found["f_statistic"]), "", ""],
        say("p", "P 值"): [text.p_value(found["f_p_value"]), "", ""],
    }
    whole = (
        say("Total", "总变异")
        if len(fit.names) > used
        else say("Total, about zero", "未校正的总变异")
    )
    labels = [say("Regression", "回归"), say("Residual", "残差"), whole]
    return [
        filled_grid(
            say("source", "变异来源"), labels, cells, say("Analysis of variance", "方差分析表")
        )
    ]
