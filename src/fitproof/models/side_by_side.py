"""Several fits in one table, as journals print them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from fitproof.arrays import Mask
from fitproof.display import text
from fitproof.display.document import Block, Grid, Heading, Paragraph, Picture, Section
from fitproof.display.figures import GUIDE, new_figure, short
from fitproof.display.language import joined, local, say, sentences
from fitproof.errors import InputError
from fitproof.inference.estimates import Estimates
from fitproof.models.regression.fit import Fit
from fitproof.models.regression.groups.record import Groups
from fitproof.models.regression.presentation.error_remarks import is_ridged, why_untested
from fitproof.models.regression.presentation.group_tables import paper_cells
from fitproof.models.regression.presentation.labels import coefficient_labels
from fitproof.models.regression.presentation.wording import in_smooths
from fitproof.models.results.cells import star_key, starred
from fitproof.models.results.result import Result
from fitproof.models.results.sections import data_section, with_response
from fitproof.tables.columns.notes import bearing_on

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# One page of panels.
_MOST_PANELS, _ACROSS = 12, 3
_STATISTICS = {
    "n": "n",
    "r_squared": "R²",
    "adj_r_squared": say("adjusted R²", "调整 R²"),
    "within_r_squared": say("within R²", "组内 R²"),
    "marginal_r_squared": say("marginal R²", "边际 R²"),
    "conditional_r_squared": say("conditional R²", "条件 R²"),
    "icc": say("intraclass correlation", "组内相关系数"),
    "pseudo_r_squared": say("pseudo R²", "伪 R²"),
    "log_likelihood": say("log-likelihood", "对数似然"),
    "aic": "AIC",
    "bic": "BIC",
}


@dataclass(frozen=True, eq=False, repr=False)
class SideBySide(Result):
    """`fits` holds each fit under its column's heading."""

    fits: dict[str, Estimates]

    def table(self) -> pd.DataFrame:
        """A row for each parameter, and each fit's `estimate`, `std_error` and `p_value`."""
        return pd.concat(
            {name: _numbers(fit) for name, fit in self.fits.items()}, axis=1, sort=False
        )

    def blocks(self) -> list[Block]:
        heading = Heading(say("Models side by side", "模型对比"))
        return [heading, self._grid(), *map(Paragraph, [*self._remarks(), self._verdict()])]

    def plot(self) -> "Figure":
        """Draw each parameter in a panel of its own, with its 95% interval in each fit."""
        if not (labels := list(self._labels().items())[:_MOST_PANELS]):
            raise InputError(say("These fits have no coefficients to draw.", "没有可绘制的系数。"))
        rows, columns = -(-len(labels) // _ACROSS), min(len(labels), _ACROSS)
        figure, panels = new_figure(rows, columns)
        figure.set_size_inches(1 + 2.6 * columns, rows * (0.9 + 0.3 * len(self.fits)))
        tables = [fit.conf_int().assign(estimate=fit.coef) for fit in self.fits.values()]
        for place, (panel, (name, label)) in enumerate(zip(panels, labels, strict=False)):
            found = pd.concat([table.reindex([name]) for table in tables])
            heights = np.arange(len(tables))
            panel.axvline(0, **GUIDE)
            panel.hlines(heights, found["lower"], found["upper"])
            panel.plot(found["estimate"], heights, "o", ms=5)
            panel.set_yticks(heights, [short(each) * (place % columns == 0) for each in self.fits])
            panel.set(title=short(label), ylim=(len(tables) - 0.5, -0.5))
            panel.locator_params(axis="x", nbins=4)
        for unused in panels[len(labels) :]:
            unused.set_visible(False)
        return figure

    def _labels(self) -> dict[str, str]:
        """What to call each parameter, in the order of first appearance."""
        labels: dict[str, str] = {}
        for fit in self.fits.values():
            shown = coefficient_labels(fit) if isinstance(fit, Fit) else fit.names
            labels |= compress(zip(fit.names, shown, strict=True), _is_shown(fit))
        return labels

    def _grid(self) -> Grid:
        fits, rows = list(self.fits.values()), []
        numbers = [_numbers(fit).to_dict("index") for fit in fits]
        for name, label in self._labels().items():
            estimates, errors = zip(*(_cells(each.get(name)) for each in numbers), strict=True)
            rows += [[label, *estimates], *[["", *errors]] * any(errors)]
        curves, spread, residual, counts, factors = zip(
            *(paper_cells(_groups(fit)) for fit in fits), strict=True
        )
        rows += [*_rows(curves), *_rows(spread), *_rows(residual)]
        footer = [[say("response", "因变量"), *map(_response, fits)]]
        footer += [*_rows(factors, say("no", "否")), *_rows(counts)]
        for name, label in _STATISTICS.items():
            values = [fit.statistics.get(name) for fit in fits]
            if any(value is not None for value in values):
                footer.append([label, *("" if v is None else text.number(v) for v in values)])
        caption = say("Estimates and fit statistics", "各模型的估计值与拟合统计量")
        return Grid(["", *self.fits], rows + footer, caption, len(footer))

    def _where(self, test: Any) -> str:
        return joined(name for name, fit in self.fits.items() if test(fit))

    def _remarks(self) -> Iterator[str]:
        key = star_key()
        yield say(f"Standard errors are in brackets. {key}.", f"括号内为标准误。{key}。")
        for cov in dict.fromkeys(map(_errors, self.fits.values())):
            names = self._where(lambda fit, cov=cov: _errors(fit) == cov)
            if cov == "scaled":
                yield say(
                    f"Errors scaled for overdispersion: {names}.",
                    f"标准误已按过度离散的程度放大：{names}。",
                )
            elif cov != "classical":
                kind = {"cluster": "聚类", "overdispersed": "校正过度离散"}.get(cov, cov)
                yield say(
                    f"Robust errors ({cov}): {names}.", f"使用稳健标准误（{kind}）：{names}。"
                )
        if names := self._where(lambda fit: fit.std_error.isna().all()):
            yield say(
                f"No valid errors, so no stars: {names}.",
                f"没有有效的标准误，故不标星号：{names}。",
            )
        for name, fit in self.fits.items():
            for reason in why_untested(fit) if isinstance(fit, Fit) else ():
                yield say(f"{name}: {reason}", f"{name}：{reason}")
        if names := self._where(lambda fit: getattr(fit, "selection", None)):
            yield say(
                f"Terms were chosen on this data, so the stars are optimistic: {names}.",
                f"变量由同一份数据筛选得到，显著性偏于乐观：{names}。",
            )
        if names := self._where(lambda fit: _groups(fit).instruments):
            yield say(f"Two-stage least squares: {names}.", f"用两阶段最小二乘法拟合：{names}。")
        if names := self._where(lambda fit: len(getattr(fit, "weakly_instrumented", ()))):
            yield say(
                "Weak instruments, so the instrumented terms' errors mislead, and their stars are "
                f"Anderson and Rubin's: {names}.",
                "存在弱工具变量，内生变量的标准误不可靠，"
                f"其星号依据 Anderson-Rubin 检验：{names}。",
            )
        if self._where(lambda fit: _groups(fit).smooths):
            yield say(
                "A smooth shows its effective degrees of freedom (edf), and the stars of its test.",
                "光滑项列出的是有效自由度，星号表示其整体检验的结果。",
            )
        if names := self._where(lambda fit: _groups(fit).reml):
            yield say(
                f"Fitted by REML: {names}. Such a log-likelihood, AIC or BIC compares only with "
                "that of a REML fit with the same fixed terms; compare() allows for that.",
                f"用 REML 拟合：{names}。其对数似然、AIC 和 BIC 只能在固定效应相同的 REML "
                "拟合之间比较，其他情形请用 compare()。",
            )
        if not _share_data(list(self.fits.values())):
            yield say(
                "The fits differ in their response or rows, so their R², AIC and BIC do not "
                "compare.",
                "各模型的因变量或所用的行不同，R²、AIC 和 BIC 不能直接比较。",
            )

    def _verdict(self) -> str:
        meanings = {
            "optimal": say(
                "Proved to be the best fit of its model: {}.", "已证明是各自模型的最优解：{}。"
            ),
            "local": say(
                "Stationary, with no proof of being the best fit: {}.",
                "局部最优，未证明全局最优：{}。",
            ),
            "stopped": say(
                "Stopped before a proof, so not to be relied on: {}.",
                "未获证明即停止，请勿依赖：{}。",
            ),
        }
        found = {s: self._where(lambda fit, s=s: fit.solution.status == s) for s in meanings}
        return sentences(*(local(meanings[s]).format(names) for s, names in found.items() if names))

    def _data(self) -> list[Section]:
        """Each distinct table once, with the rows and columns that any fit uses."""
        groups: list[list[Fit]] = []
        for fit in self.fits.values():
            if isinstance(fit, Fit) and fit.kept_training is not None:
                frame = fit.training.table.frame
                if same := [g for g in groups if g[0].training.table.frame.equals(frame)]:
                    same[0].append(fit)
                else:
                    groups.append([fit])
        return [_data_of(group) for group in groups]

    def _model(self) -> list[Block]:
        rows = [
            [name, _title(fit), getattr(fit, "formula", None) or "-"]
            for name, fit in self.fits.items()
        ]
        return [
            Grid(
                ["", say("model", "模型"), say("formula", "公式")],
                rows,
                say("The models", "参与对比的模型"),
            )
        ]

    def _pictures(self) -> list[Block]:
        caption = say("Estimates with their 95% intervals", "各模型的估计值及其 95% 置信区间")
        if (count := len(self._labels())) > _MOST_PANELS:
            caption += say(f" (the first {_MOST_PANELS})", f"（前 {_MOST_PANELS} 个）")
        return [Picture(self.plot, caption)] if count else []


def side_by_side(fits: Iterable[Estimates] | Mapping[Any, Estimates]) -> SideBySide:
    """Set regressions, curves or distributions in one table: estimates, errors, stars, n, R², AIC.

    Parameters
    ----------
    fits : list or dict
        A dict's keys head the columns. A list's columns are (1), (2) and so on.

    Returns
    -------
    SideBySide
        Print it, or call its `report`, `table` or `plot`.
    """
    if isinstance(fits, str) or not isinstance(fits, Iterable):
        raise InputError("side_by_side takes a list of fits, or a dict of them by name.")
    pairs = (
        [(str(name), fit) for name, fit in fits.items()]
        if isinstance(fits, Mapping)
        else [(f"({place})", fit) for place, fit in enumerate(fits, 1)]
    )
    for name, fit in pairs:
        if not isinstance(fit, Estimates):
            raise InputError(
                f"{name} is a {type(fit).__name__}, not a fit from regress, fit_curve or "
                "maximum_likelihood."
            )
    if not pairs or len(dict(pairs)) < len(pairs) or "" in dict(pairs):
        raise InputError("side_by_side needs at least one fit, and a different name for each.")
    return SideBySide(dict(pairs))


def _numbers(fit: Estimates) -> pd.DataFrame:
    """That a distribution's parameter is zero is no hypothesis, so it has no p-value."""
    is_tested = "p_value" in fit.table()
    found = pd.concat([fit.coef, fit.std_error, fit.p_value * (1 if is_tested else np.nan)], axis=1)
    return found[_is_shown(fit)]


def _is_shown(fit: Estimates) -> Mask:
    return ~in_smooths(fit) if isinstance(fit, Fit) else np.ones(len(fit.names), bool)


def _groups(fit: Estimates) -> Groups:
    return (fit.groups if isinstance(fit, Fit) else None) or Groups()


def _errors(fit: Estimates) -> str:
    is_scaled = isinstance(fit, Fit) and is_ridged(fit) and fit.overdispersion is not None
    return "scaled" if is_scaled else getattr(fit, "cov", "classical")


def _rows(columns: Sequence[Mapping[str, str]], blank: str = "") -> list[list[str]]:
    """A row for each label that any column has."""
    labels = dict.fromkeys(label for column in columns for label in column)
    return [[label, *(column.get(label, blank) for column in columns)] for label in labels]


def _cells(found: Mapping[Any, float] | None) -> tuple[str, str]:
    if found is None:
        return "", ""
    error = "" if np.isnan(found["std_error"]) else f"({text.number(found['std_error'])})"
    return starred(found["estimate"], found["p_value"]), error


def _response(fit: Estimates) -> str:
    return str(getattr(fit, "response", None) or fit.variable)


def _title(fit: Estimates) -> str:
    assert isinstance(fit, Result)
    return next(block.text for block in fit.blocks() if isinstance(block, Heading))


def _share_data(fits: list[Estimates]) -> bool:
    kept = [fit.training for fit in fits if isinstance(fit, Fit) and fit.kept_training is not None]
    return len({(_response(fit), fit.n) for fit in fits}) == 1 and all(
        each.index.equals(kept[0].index) for each in kept
    )


def _data_of(fits: list[Fit]) -> Section:
    table = fits[0].training.table
    used = {
        name for fit in fits for name in with_response(table, fit.response, fit.training.variables)
    }
    rows = np.unique(np.concatenate([fit.training.rows for fit in fits]))
    return data_section(
        table, [n for n in table.frame.columns if n in used], rows, bearing_on(used, table.notes)
    )
