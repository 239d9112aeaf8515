"""Results that follow from a fit: what all of them share, and the average marginal effects."""

from abc import abstractmethod
from dataclasses import dataclass
from operator import add
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from fitproof.display.document import Block, Grid, Heading, Paragraph, Section
from fitproof.display.figures import GUIDE, new_figure, short
from fitproof.display.language import local, say, sentences
from fitproof.display.phrases import few, spaced
from fitproof.display.spelling import as_typed
from fitproof.models.regression.effects.slopes import MOST_LEVELS, AverageEffects
from fitproof.models.regression.fitted import FittedRegression
from fitproof.models.regression.presentation.changes import (
    has_link,
)
from fitproof.models.regression.presentation.instrument_words import WEAK
from fitproof.models.regression.presentation.report_tables import data_of
from fitproof.models.regression.presentation.summary import AFTER_SELECTION, equations
from fitproof.models.regression.presentation.wording import heading_of, value_text
from fitproof.models.results.result import Result, grid_of, verdict_sentence
from fitproof.solve.solution import Solution

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# The rows that a page holds, and the labels that a plot does.
_MOST_PRINTED, _MOST_DRAWN = 120, 40
# A label holds two levels.
_WIDEST_LABEL = 48
_OWN_GROUPS = say(
    "Each row keeps its group's fitted effects.", "各观测所在组的随机效应取其估计值。"
)


@dataclass(frozen=True, eq=False, repr=False)
class Derived(Result):
    """A table of estimates that follow from a fit."""

    fit: FittedRegression

    _caption = say("The estimates, with their 95% intervals", "估计值及其 95% 置信区间")

    @abstractmethod
    def table(self, level: float = 0.95) -> pd.DataFrame:
        """The columns `estimate`, `std_error`, `t` or `z`, `p_value`, `lower` and `upper`."""

    @abstractmethod
    def title(self) -> str:
        """What the table holds."""

    @abstractmethod
    def _reading(self) -> list[str]:
        """Sentences on how to read it."""

    @property
    def solution(self) -> Solution:
        return self.fit.solution

    def _shown(self) -> pd.DataFrame:
        return self.table()

    def _drawn(self) -> tuple[pd.DataFrame, float | None]:
        """Estimates with their ends, and the value that means no effect."""
        return self.table()[["estimate", "lower", "upper"]], 0.0

    def _headers(self) -> dict[str, str]:
        return {"p_value": say("p", "P 值")}

    def _data(self) -> list[Section]:
        return [data_of(self.fit)]

    def _model(self) -> list[Block]:
        return [Paragraph(heading_of(self.fit)), *equations(self.fit)]

    def grid(self) -> Grid:
        table = self._shown().iloc[:_MOST_PRINTED]
        numbers = table.reset_index(drop=True)
        numbers = numbers.loc[:, numbers.notna().any() | (numbers.columns == "estimate")]
        plain = grid_of(numbers.fillna({"estimate": np.inf}), self.title(), self._headers())
        labels = _labels(table.index)
        corner = [
            "" if name in ("effect", "pair") else str(name or "") for name in table.index.names
        ]
        rows = [
            [*own, *(["-"] * (len(row) - 1) if np.isnan(value) else row[1:])]
            for own, row, value in zip(labels, plain.rows, table.iloc[:, 0], strict=True)
        ]
        return Grid([*corner, *plain.header[1:]], rows, plain.caption)

    def remarks(self) -> list[str]:
        table, fit, found = self.table(), self.fit, self._reading()
        if len(table) > _MOST_PRINTED:
            found.append(
                say(
                    f"The first {_MOST_PRINTED} of {len(table):,} rows are shown. table() and "
                    "--json have them all.",
                    f"共 {len(table)} 行，此处只列出前 {_MOST_PRINTED} 行，"
                    "全部结果见 table() 或 --json。",
                )
            )
        if table["estimate"].isna().any() and fit.aliasing.columns:
            found.append(
                say(
                    "A row without an estimate needs a combination that the data do not have.",
                    "没有估计值的行，其所需的取值组合在数据中不存在。",
                )
            )
        if fit.root is None:
            found.append(say("The fit has no standard errors.", "该模型没有标准误。"))
        elif len(fit.weakly_instrumented) and table["std_error"].isna().any():
            found.append(local(WEAK))
        elif (table["std_error"].isna() & table["estimate"].notna()).any():
            found.append(
                say(
                    "Where an error is missing, too few rows or clusters bear on it.",
                    "部分标准误空缺，是因为与之有关的观测或聚类太少。",
                )
            )
        return [*found, *[local(AFTER_SELECTION)] * (fit.selection is not None)]

    def blocks(self) -> list[Block]:
        closing = [*self.remarks(), verdict_sentence(self.solution)]
        return [
            Heading(self.title()),
            self.grid(),
            *(Paragraph(as_typed(each)) for each in closing if each),
        ]

    def plot(self) -> "Figure":
        """Each estimate with its 95% interval; of many, the first forty."""
        table, neutral = self._drawn()
        table = table.iloc[:_MOST_DRAWN]
        figure, (panel,) = new_figure()
        figure.set_size_inches(6.4, 1.3 + 0.28 * max(len(table), 3))
        if neutral is not None:
            panel.axvline(neutral, **GUIDE)
        places, (estimate, lower, upper) = np.arange(len(table)), table.to_numpy().T
        panel.plot(estimate, places, "o", markersize=5)
        panel.hlines(places, lower, upper)
        # The first level names the row. The others say where it is taken.
        wheres = ["", *(f"{name} = " for name in table.index.names[1:])]
        labels = (", ".join(map(add, wheres, each)) for each in _labels(table.index))
        panel.set_yticks(places, [short(each, _WIDEST_LABEL) for each in labels])
        panel.set(xlabel=local(self._caption), ylim=(len(table) - 0.4, -0.6))
        figure.suptitle(short(self.title(), 70))
        return figure


def _labels(index: pd.Index) -> list[list[str]]:
    return [list(map(value_text, each if index.nlevels > 1 else [each])) for each in index]


def is_conditional(fit: FittedRegression) -> bool:
    """Under a link, it matters where the random effects are taken."""
    return bool(fit.groups and fit.groups.random) and has_link(fit)


def predictor_words(fit: FittedRegression) -> str:
    if "exposure" in fit.family.roles():  # The equation's side is a rate, this a count.
        return f"log E({fit.response})"
    sides = fit.family.left_side(fit.response)
    return local(sides[0]) if len(sides) == 1 else say("the linear predictors", "各线性预测值")


@dataclass(frozen=True, eq=False, repr=False)
class Effects(Derived):
    """Average marginal effects: a row for each number, and for each contrast of a factor."""

    numbers: AverageEffects

    def table(self, level: float = 0.95) -> pd.DataFrame:
        return self.numbers.found.table(self.numbers.index, level)

    def title(self) -> str:
        fit = self.fit
        what = predictor_words(fit) if self.numbers.on_link else fit.family.predicted(fit.response)
        return say(f"Average marginal effects on {what}", spaced("对", what, "的平均边际效应"))

    def _reading(self) -> list[str]:
        numbers = self.numbers
        has = {bool(level) for _, level in numbers.changes}
        found = [
            say(
                "A number's effect is the prediction's slope for one unit.",
                "数值变量的效应是它每增加一个单位时预测值的变化率。",
            )
            * (False in has),
            say(
                "A level's effect is the change from the first level, or from 0 to 1.",
                "分类变量的效应是各水平与第一个水平（或 1 与 0）的预测值之差。",
            )
            * (True in has),
            say(
                "Each is averaged over the fitted rows, with the other variables as they are.",
                "效应均在其他变量取实际值的条件下，对建模数据求平均。",
            ),
        ]
        skipped, infinite = few(numbers.skipped), few(numbers.infinite)
        return [
            sentences(*found, local(_OWN_GROUPS) * is_conditional(self.fit)),
            say(
                f"Left out for having over {MOST_LEVELS} levels: {skipped}. of= asks for them.",
                spaced(skipped, f"的水平超过 {MOST_LEVELS} 个，未列出；可用 of= 指定。"),
            )
            * bool(skipped),
            say(
                f"The slope of {infinite} is infinite in some rows, as a root's is at zero. Give "
                "values with at=.",
                spaced(
                    infinite, "的斜率在部分观测处为无穷大（如平方根在零处），请用 at= 指定取值。"
                ),
            )
            * bool(infinite),
        ]
