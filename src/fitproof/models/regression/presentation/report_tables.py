"""The tables of a regression's report, laid out as a journal would have them."""

import pandas as pd

from fitproof.display import text
from fitproof.display.document import Grid, Section
from fitproof.display.language import local, say
from fitproof.models.regression.fitted import FittedRegression
from fitproof.models.regression.presentation.adjusted_words import ADJUSTED
from fitproof.models.regression.presentation.labels import coefficient_labels
from fitproof.models.regression.presentation.ratios import shown_ratios
from fitproof.models.regression.presentation.wording import shown_places
from fitproof.models.results.cells import (
    filled_grid,
    interval_title,
    intervals,
    numbers,
    wald_cells,
)
from fitproof.models.results.result import grid_of
from fitproof.models.results.sections import data_section, with_response, without_rows


def coefficient_grid(fit: FittedRegression, vif: pd.Series | None) -> Grid:
    """Where the family has a ratio, the interval is the ratio's."""
    places, labels = shown_places(fit), coefficient_labels(fit)
    table, ratio = fit.table().iloc[places], fit.family.ratio
    cells = {
        say("estimate", "回归系数"): numbers(table["estimate"]),
        say("std. error", "标准误"): numbers(table["std_error"]),
    }
    if fit.kept_training is not None and fit.aliasing.kept:
        standardised = fit.standardized_coef.reindex(table.index)
        cells[say("standardised", "标准化系数")] = numbers(standardised)
    if "df" in table:
        cells[say("df", "自由度")] = list(map(text.degrees, table["df"]))
    cells |= wald_cells(table)
    if "adjusted_p_value" in table:
        cells[local(ADJUSTED)] = list(map(text.p_value, table["adjusted_p_value"]))
    if ratio is None or (ratios := shown_ratios(fit).iloc[places])["estimate"].isna().all():
        ends = table["lower"], table["upper"]
        cells[interval_title(fit.family.has_prior)] = intervals(*ends)
    else:
        title = local(ratio.title)
        ends = ratios["lower"], ratios["upper"]
        cells[title] = numbers(ratios["estimate"])
        cells[say("95% CI of ratio", f"{title.split()[-1]} 的 95% 置信区间")] = intervals(*ends)
    if vif is not None:
        each = vif.set_axis(fit.family.coefficient_names(tuple(vif.index))).reindex(table.index)
        cells["VIF"] = list(map(text.statistic, each))
    caption = say("Coefficients", "回归系数的估计" + "与检验" * (fit.root is not None))
    return filled_grid(say("term", "变量"), [labels[j] for j in places], cells, caption)


def variance_grid(fit: FittedRegression) -> list[Grid]:
    """The analysis of variance. Under robust errors its F would not be the fit's."""
    found = fit.statistics
    is_plain = fit.family.is_least_squares and fit.cov == "classical" and fit.groups is None
    if not is_plain or "f_statistic" not in found or fit.is_exact:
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


def tests_grid(tests: pd.DataFrame) -> Grid:
    """The frame that `term_tests` gives, as a table to show."""
    headers = {
        "df": say("df", "自由度"),
        "df_denominator": say("denominator df", "分母自由度"),
        "statistic": say("statistic", "统计量"),
        "p_value": say("p", "P 值"),
        "test": say("test", "检验方法"),
        "note": say("note", "备注"),
    }
    return grid_of(tests, say("Tests of terms", "各项的整体检验"), headers)


def data_of(fit: FittedRegression) -> Section:
    if (training := fit.kept_training) is None:
        return without_rows(fit.statistics["n"], fit.notes)
    columns = with_response(training.table, fit.response, training.variables)
    return data_section(training.table, columns, training.rows, fit.notes)
