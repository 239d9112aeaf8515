"""The report of a fitted curve."""

import math
from collections.abc import Callable
from typing import Any

from fitproof.display import text
from fitproof.display.document import Block, Document, Grid, Paragraph, Picture, Section
from fitproof.display.language import joined, say, sentences
from fitproof.display.phrases import spaced
from fitproof.inference.wald import SIGNIFICANT
from fitproof.models.curves import summary
from fitproof.models.curves.fitted import FittedCurve
from fitproof.models.results.cells import (
    filled_grid,
    interval_title,
    intervals,
    numbers,
    wald_cells,
)
from fitproof.models.results.sections import (
    CHECKS,
    FIT,
    MEANING,
    MODEL,
    assembled,
    data_section,
    with_response,
    without_rows,
)
from fitproof.models.results.statistics import accuracy, statistics_of
from fitproof.tables.columns.cells import is_text


def document_of(fit: FittedCurve, draw: Callable[[], Any], checks: list[Block]) -> Document:
    """`checks` are the diagnostics of the tangent regression, if there is one."""
    caption = say("The data with the fit, and the residuals", "实测值、拟合结果与残差")
    pictures = [] if fit.kept_training is None else [Picture(draw, caption)]
    cautions = sentences(*summary.cautions(fit))
    lead = say(
        f"The curve was fitted to {fit.response} as a function of {joined(fit.curve.columns)}:",
        spaced(
            "以",
            fit.response,
            "为因变量，以",
            joined(fit.curve.columns),
            "为自变量拟合曲线，得到：",
        ),
    )
    model: list[Block] = [Paragraph(lead), *summary.equations(fit), _parameters(fit)]
    parts: dict[str, list[Block]] = {
        say("Choice of curve", "曲线的选择"): summary.ranking(fit),
        MODEL: [*model, *[Paragraph(cautions)] * bool(cautions)],
        FIT: [statistics_of(fit.statistics), *pictures],
        CHECKS: checks,
        MEANING: [Paragraph(each) for each in _meaning(fit) if each],
    }
    return assembled(summary.title(fit), _data(fit), parts, fit.solution)


def _data(fit: FittedCurve) -> Section:
    if fit.kept_training is None:
        return without_rows(fit.statistics["n"], fit.notes)
    used = fit.training.rows.columns
    columns = with_response(used.table, fit.response, fit.curve.columns)
    return data_section(used.table, columns, used.rows, fit.notes)


def _parameters(fit: FittedCurve) -> Grid:
    table = fit.table()
    cells = {
        say("estimate", "估计值"): numbers(table["estimate"]),
        say("std. error", "标准误"): numbers(table["std_error"]),
        **wald_cells(table),
        interval_title(): intervals(table["lower"], table["upper"]),
    }
    corner, caption = say("parameter", "参数"), say("Parameters", "参数估计")
    return filled_grid(corner, fit.names, cells, caption)


def _meaning(fit: FittedCurve) -> list[str]:
    loose = joined(fit.p_value.index[fit.p_value >= SIGNIFICANT])
    zero = say(
        f"The data do not tell {loose} from zero: the 95% interval includes it.",
        spaced("参数", loose, "的 95% 置信区间包含 0，尚不能认为其不为零。"),
    )
    limit = say(
        "The curve describes these data. It shows no cause, and may fail beyond their range.",
        "曲线只是对这批数据的描述，不能据此推断因果关系，也不宜外推到数据范围之外。",
    )
    return [
        _accuracy(fit),
        sentences(_course(fit), zero * bool(loose)),
        limit,
    ]


def _accuracy(fit: FittedCurve) -> str:
    if not fit.is_multiplicative:
        return accuracy(fit.response, fit.statistics, fit.prediction_state.weighted)
    share = accuracy(f"log({fit.response})", {"r_squared": fit.r_squared}, False)
    if fit.prediction_state.weighted or not (spread := fit.statistics.get("residual_sd")):
        return share
    factor = text.number(round(math.exp(min(spread, 700)), 2 + max(-int(math.log10(spread)), 0)))
    return sentences(
        share,
        say(
            f"A value typically lies within a factor of {factor} of its fitted value.",
            f"实测值与拟合值之比一般在 1/{factor} 到 {factor} 之间。",
        ),
    )


def _course(fit: FittedCurve) -> str:
    """The fitted values at the two ends of a single predictor."""
    if fit.kept_training is None:
        return ""
    used, (name, *others) = fit.training.rows.columns, fit.curve.columns
    if others or is_text(used.series(name)):
        return ""
    x = used.numbers(name)
    ends = [x.argmin(), x.argmax()]
    left, right = (f"{value:.8g}" for value in x[ends])
    first, last = map(text.number, fit.training.fitted[ends].tolist())
    return say(
        f"The data run from {name} = {left}, where the curve gives {first}, to {right}, where it "
        f"gives {last}.",
        spaced(name, f"的取值范围为 {left}～{right}，曲线在两端的拟合值分别为 {first} 和 {last}。"),
    )
