"""What a fit means, as results that print, plot and report: effects, means, pairs and tests."""

from abc import abstractmethod
from dataclasses import dataclass
from operator import add
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from fitproof.display import text
from fitproof.display.document import Block, Grid, Heading, Paragraph, Section
from fitproof.display.figures import GUIDE, new_figure, short
from fitproof.display.language import joined, local, say, sentences
from fitproof.display.phrases import few, p_text, spaced
from fitproof.display.spelling import as_typed
from fitproof.errors import InputError
from fitproof.inference.combinations import Combinations
from fitproof.inference.wald import SIGNIFICANT
from fitproof.lazy import lazy
from fitproof.models.regression.effects.marginal_means import MarginalMeans
from fitproof.models.regression.effects.restrictions import Restrictions
from fitproof.models.regression.effects.slopes import MOST_LEVELS, AverageEffects
from fitproof.models.regression.families.family import Ratio
from fitproof.models.regression.fitted import FittedRegression
from fitproof.models.regression.presentation.changes import (
    has_link,
    logged_response,
    rooted_response,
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
_CENTRAL_GROUP = say(
    "The random effects are at zero, so these are not averages over the groups.",
    "随机效应取零，因此并非对各组求得的平均值。",
)


@dataclass(frozen=True, eq=False, repr=False)
class _Derived(Result):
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


def _is_conditional(fit: FittedRegression) -> bool:
    """Under a link, it matters where the random effects are taken."""
    return bool(fit.groups and fit.groups.random) and has_link(fit)


def _predictor(fit: FittedRegression) -> str:
    if "exposure" in fit.family.roles():  # The equation's side is a rate, this a count.
        return f"log E({fit.response})"
    sides = fit.family.left_side(fit.response)
    return local(sides[0]) if len(sides) == 1 else say("the linear predictors", "各线性预测值")


@dataclass(frozen=True, eq=False, repr=False)
class Effects(_Derived):
    """Average marginal effects: a row for each number, and for each contrast of a factor."""

    numbers: AverageEffects

    def table(self, level: float = 0.95) -> pd.DataFrame:
        return self.numbers.found.table(self.numbers.index, level)

    def title(self) -> str:
        fit = self.fit
        what = _predictor(fit) if self.numbers.on_link else fit.family.predicted(fit.response)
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
            sentences(*found, local(_OWN_GROUPS) * _is_conditional(self.fit)),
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


@dataclass(frozen=True, eq=False, repr=False)
class _OfMeans(_Derived):
    numbers: MarginalMeans

    @property
    def _has_link(self) -> bool:
        return self.numbers.on_link and has_link(self.fit)

    @property
    def _logged(self) -> tuple[str, float] | None:
        return None if has_link(self.fit) else logged_response(self.fit)

    def _grid_words(self) -> str:
        averaged, held = few(self.numbers.averaged), self.numbers.held.items()
        values = few([f"{name} = {value_text(v)}" for name, v in held])
        return sentences(
            say(
                f"Averaged over the levels of {averaged}.",
                spaced("已对", averaged, "的各水平求平均。"),
            )
            * bool(averaged),
            say(f"Taken at {values}.", spaced("其余变量取", values, "。")) * bool(values),
        )


@dataclass(frozen=True, eq=False, repr=False)
class Means(_OfMeans):
    """Estimated marginal means. `pairs()` compares them.

    Under a link, `estimate` is on the linear predictor's scale, as in emmeans. The columns
    `response`, `response_lower` and `response_upper` carry it back, as they do for a response
    such as log(y) or sqrt(y).
    """

    @property
    def _original(self) -> str | None:
        """The column whose logarithm or square root is the response."""
        if self._logged:
            return self._logged[0]
        return None if has_link(self.fit) else rooted_response(self.fit)

    @property
    def _is_carried_back(self) -> bool:
        return self._has_link or self._original is not None

    def table(self, level: float = 0.95) -> pd.DataFrame:
        table = self.numbers.table(self.fit, level)
        if self._original is not None:
            own, logged = table.loc[:, "response":], self._logged
            with np.errstate(over="ignore"):
                table[own.columns] = np.exp(logged[1] * own) if logged else own.clip(lower=0) ** 2
        return table if self._is_carried_back else table.loc[:, :"upper"]

    def pairs(self) -> "Pairs":
        """Each mean less each later one, with Tukey's p-values and intervals for all at once."""
        if self.numbers.size < 2:
            raise InputError(say("One mean has no pairs.", "只有一个均值，无法两两比较。"))
        return Pairs(self.fit, self.numbers)

    def title(self) -> str:
        what = self.fit.family.predicted(self.fit.response)
        names = joined(self.numbers.index.names[: self.numbers.compared])
        return say(
            f"Marginal means by {names}: {what}", spaced("按", names, "估计的边际均值：", what)
        )

    def _shown(self) -> pd.DataFrame:
        table = self.table().drop(columns=["t", "z", "p_value"], errors="ignore")
        return table.drop(columns=["lower", "upper"]) if self._is_carried_back else table

    def _headers(self) -> dict[str, str]:
        return {
            "response": say("prediction", "预测值"),
            "response_lower": say("95% lower", "95% 下限"),
            "response_upper": say("95% upper", "95% 上限"),
        }

    def _drawn(self) -> tuple[pd.DataFrame, float | None]:
        table = self.table()
        return (table.loc[:, "response":] if self._is_carried_back else super()._drawn()[0]), None

    def _reading(self) -> list[str]:
        side = _predictor(self.fit)
        if self.fit.family.risk_sign > 0:  # The equation's baseline is a row of zeros.
            side = say("log(hazard / the average row's hazard)", "log(风险 / 平均个体的风险)")
        scale = say(
            f"The estimate and its error are of {side}. The prediction and its interval are "
            "carried back to the response's scale.",
            spaced("估计值及其标准误的尺度为", side, "；预测值及其区间已换算回因变量的尺度。"),
        )
        if (name := self._original) is not None:
            scale = say(
                f"The estimate and its error are of {side}. The prediction and its interval are "
                f"carried back to {name}, where they give a typical value and not the mean.",
                spaced("估计值及其标准误的尺度为", side, "；预测值及其区间已换算回", name)
                + "，是典型值而非均值。",
            )
        central = local(_CENTRAL_GROUP) * _is_conditional(self.fit)
        return [sentences(self._grid_words(), scale * self._is_carried_back, central)]


@dataclass(frozen=True, eq=False, repr=False)
class Pairs(_OfMeans):
    """The differences between marginal means, with Tukey's p-values and simultaneous intervals."""

    @property
    def _ratio(self) -> Ratio | None:
        if self._logged:
            return Ratio("ratio", say("ratio", "比值"))
        return self.fit.family.ratio if self.numbers.on_link else None

    @lazy
    def _found(self) -> tuple[pd.Index, Combinations, pd.Series]:
        """With the number of means that take part in any comparison, in each pair's family.

        The data may determine a difference, and yet neither of its means.
        """
        (index, differences), size = self.numbers.pairs(), self.numbers.size
        pairs = np.triu_indices(size, 1)
        families, places = differences.is_determined(self.fit).reshape(-1, len(pairs[0])).nonzero()
        takes_part = np.zeros((len(self.numbers.index) // size, size), bool)
        takes_part[families, pairs[0][places]] = takes_part[families, pairs[1][places]] = True
        counts = np.maximum(takes_part.sum(axis=1), 2).repeat(len(pairs[0]))
        return index, differences.judged(self.fit), pd.Series(counts)

    def table(self, level: float = 0.95) -> pd.DataFrame:
        index, found, counts = self._found
        table = found.table(index, level, among=int(counts.max()))
        for count in set(counts) - {counts.max()}:
            is_own = (counts == count).to_numpy()
            table[is_own] = found.table(index, level, among=count)[is_own]
        if (ratio := self._ratio) is None:
            return table
        unit = self._logged[1] if self._logged else 1.0
        names = ratio.name, f"{ratio.name}_lower", f"{ratio.name}_upper"
        with np.errstate(over="ignore"):
            ratios = np.exp(unit * table[["estimate", "lower", "upper"]].to_numpy())
        return table.assign(**dict(zip(names, ratios.T, strict=True)))

    def title(self) -> str:
        names = joined(self.numbers.index.names[: self.numbers.compared])
        return say(f"Tukey's comparisons of {names}", spaced(names, "各水平的两两比较（Tukey 法）"))

    def _shown(self) -> pd.DataFrame:
        table = self.table()
        return table if table.columns[-1] == "upper" else table.drop(columns=["lower", "upper"])

    def _headers(self) -> dict[str, str]:
        found = {"estimate": say("difference", "差值"), "p_value": say("adjusted p", "校正 P 值")}
        if (ratio := self._ratio) is not None:
            found[ratio.name] = local(ratio.title)
            found[f"{ratio.name}_lower"] = say("95% lower", "95% 下限")
            found[f"{ratio.name}_upper"] = say("95% upper", "95% 上限")
        return found

    def _reading(self) -> list[str]:
        counts, side = sorted(set(self._found[2])), _predictor(self.fit)
        size, within = (
            say(" or ", " 或 ").join(map(str, counts)),
            few(list(map(str, self._found[0].names[1:]))),
        )
        english = f"The p-values and intervals hold for all the pairs among {size} means at once"
        together = say(
            english + f", within each level of {within}" * bool(within) + ".",
            spaced("P 值和置信区间已", *("在", within, "的各水平内") * bool(within))
            + f"按 {size} 个均值的全部两两比较作了校正。",
        ) * (counts[-1] > 2 and self.fit.root is not None)
        scale = say(f"The differences are of {side}.", spaced("差值的尺度为", side, "。"))
        return [
            sentences(together, self._grid_words(), scale * (self._has_link or bool(self._logged)))
        ]


@dataclass(frozen=True, eq=False, repr=False)
class WaldTest(_Derived):
    """A test of linear restrictions. Its table has each left side less its right side.

    Attributes
    ----------
    statistic
        F where the fit has t tests, and otherwise χ².
    df, df_residual
        The number of independent restrictions, and F's second degrees of freedom; None for χ².
    p_value
    """

    numbers: Restrictions

    @property
    def statistic(self) -> float:
        return self.numbers.statistic

    @property
    def df(self) -> int:
        return self.numbers.count

    @property
    def df_residual(self) -> float | None:
        return self.numbers.df

    @property
    def p_value(self) -> float:
        return self.numbers.p_value

    def table(self, level: float = 0.95) -> pd.DataFrame:
        return self.numbers.found.table(pd.Index(self.numbers.labels), level)

    def title(self) -> str:
        return say("Wald test", "Wald 检验")

    def _headers(self) -> dict[str, str]:
        return super()._headers() | {"estimate": say("left less right", "左边减右边")}

    def _reading(self) -> list[str]:
        if np.isnan(self.p_value) and len(self.fit.weakly_instrumented):
            return []
        if np.isnan(self.p_value):
            return [
                say(
                    "There are too few rows or clusters behind these errors for a joint test.",
                    "这些标准误所依据的观测或聚类太少，无法作联合检验。",
                )
            ]
        rest = self.df_residual
        name = f"χ²({self.df})" if rest is None else f"F({self.df}, {rest:.10g})"
        name = name if rest is None or rest == int(rest) else f"F({self.df}, {rest:.1f})"
        test = f"{name} = {text.statistic(self.statistic)}{say(', ', '，')}{p_text(self.p_value)}"
        if self.p_value < SIGNIFICANT:
            return [
                say(
                    f"{test}. At the {SIGNIFICANT:.0%} level, the data reject the hypothesis.",
                    f"{test}。按 α = {SIGNIFICANT} 的检验水准，拒绝原假设。",
                )
            ]
        return [
            say(
                f"{test}. The data do not reject the hypothesis, which does not prove it.",
                f"{test}。尚不能拒绝原假设，但这并不证明它成立。",
            )
        ]
