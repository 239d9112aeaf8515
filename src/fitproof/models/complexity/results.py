"""Errors against a model's flexibility, as tables and plots."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from fitproof.arrays import Floats
from fitproof.display import text
from fitproof.display.document import Block, Document, Grid, Heading, Paragraph, Picture, Section
from fitproof.display.figures import new_figure, plain
from fitproof.display.language import local, say
from fitproof.display.phrases import spaced
from fitproof.models.regression.fit import Fit
from fitproof.models.results.result import Result, verdict_sentence
from fitproof.solve.solution import Solution

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_LABELS = {
    "degree": say("Degree", "多项式次数"),
    "alpha": say("Alpha", "惩罚系数 α"),
    "train": say("Training", "训练误差"),
    "test": say("Test", "测试误差"),
    "cv": say("Cross-validated", "交叉验证误差"),
    "std_error": say("Std. error", "标准误"),
    "bias_squared": say("Bias²", "偏差²"),
    "variance": say("Variance", "方差"),
    "noise": say("Noise", "噪声"),
    "total": say("Total", "总误差"),
}
_ERROR = say("Mean squared error", "均方误差")


@dataclass(frozen=True, eq=False, repr=False)
class Curves(Result):
    """Mean squared errors for each degree or alpha, from the simplest model on.

    Attributes
    ----------
    parameter : {"degree", "alpha"}
    values : ndarray
    """

    parameter: str
    values: Any
    errors: dict[str, Floats]
    notes: tuple[str, ...]

    def table(self) -> pd.DataFrame:
        """One row for each degree or alpha."""
        return pd.DataFrame(self.errors, pd.Index(self.values, name=self.parameter), copy=True)

    @abstractmethod
    def _verdict(self) -> str: ...

    def blocks(self) -> list[Block]:
        header = [local(_LABELS[name]) for name in (self.parameter, *self.errors)]
        columns = [each.tolist() for each in (self.values, *self.errors.values())]
        rows = [[text.number(value) for value in row] for row in zip(*columns, strict=True)]
        title = say(
            f"Mean squared error by {self.parameter}", spaced("不同", header[0], "下的均方误差")
        )
        closing = (Paragraph(local(each)) for each in (self._verdict(), *self.notes))
        return [Heading(title), Grid(header, rows, local(_ERROR)), *closing]

    def document(self) -> Document:
        """These errors come from many fits, so there is no one certificate."""
        heading, *body = self.blocks()
        assert isinstance(heading, Heading)
        picture = Picture(self.plot, heading.text)
        return Document(heading.text, [Section(say("Results", "结果"), [*body, picture])])

    def plot(self) -> "Figure":
        """Draw the errors against the degree or alpha."""
        figure, (panel,) = new_figure()
        self.draw(panel)
        return figure

    @abstractmethod
    def draw(self, panel: Any) -> None:
        """Draw on a matplotlib Axes."""

    def _draw_lines(self, panel: Any, names: list[str], best: float, worst: float) -> None:
        """An overfitted model's error can dwarf the rest, so a wide range gets a log scale."""
        for name in names:
            panel.plot(
                self.values, self.errors[name], "o-", markersize=3, label=local(_LABELS[name])
            )
        if worst > 30 * best > 0:
            panel.set(yscale="log", ylim=(max(best, 1e-12 * worst) / 100, 2 * worst))
        else:
            panel.set_ylim(bottom=0)
        if self.parameter == "degree":
            panel.locator_params(axis="x", integer=True)
        elif self.values[-1] > 0:
            panel.set_xscale("log")
        panel.set(xlabel=local(_LABELS[self.parameter]), ylabel=local(_ERROR))

    def _named(self, value: float) -> str:
        return say(
            f"{self.parameter} {value:.4g}", f"{local(_LABELS[self.parameter])} = {value:.4g}"
        )


@dataclass(frozen=True, eq=False, repr=False)
class ErrorCurve(Curves):
    """The columns `train`, `cv` or `test`, and that one's `std_error`.

    Attributes
    ----------
    best, one_se
        The degree or alpha of least held-out error, and the simplest within one standard error of
        that.
    """

    best: Any
    one_se: Any

    def _verdict(self) -> str:
        best, simplest = self._named(self.best), self._named(self.one_se)
        return say(
            f"The held-out error is least at {best}. The simplest model within one standard error "
            f"of that has {simplest}.",
            f"{best} 时验证误差最小；与之相差不超过一倍标准误的最简模型为{simplest}。",
        )

    def draw(self, panel: Any) -> None:
        name = "cv" if "cv" in self.errors else "test"
        error, reach = self.errors[name], self.errors["std_error"]
        panel.fill_between(self.values, error - reach, error + reach, color="C1", alpha=0.2, lw=0)
        self._draw_lines(panel, ["train", name], np.nanmin(error), np.nanmax(error))
        panel.axvline(self.best, color="grey", linestyle="--", label=say("Least error", "误差最小"))
        panel.axvline(
            self.one_se,
            color="grey",
            linestyle=":",
            label=say("Within one std. error", "一倍标准误以内"),
        )
        panel.legend(fontsize="small")


@dataclass(frozen=True, eq=False, repr=False)
class BiasVariance(Curves):
    """The columns `bias_squared`, `variance` and `noise`, and their `total`.

    Attributes
    ----------
    stand_in
        The degree or alpha of the fit that took the place of the truth; None if that was given.
    """

    stand_in: Any

    @property
    def best(self) -> Any:
        """The degree or alpha of least total error."""
        return self.values[np.nanargmin(self.errors["total"])].item()

    def _verdict(self) -> str:
        best = self._named(self.best)
        least = say(f"The total is least at {best}.", f"{best} 时总误差最小。")
        if self.stand_in is None:
            return least
        stand_in = self._named(self.stand_in)
        return say(
            f"{least} The truth is unknown, so the fit with {stand_in} stands "
            "in for it. Whatever that fit misses is counted as noise, not as bias, and the totals "
            "favour it. Data alone cannot tell the two apart.",
            f"{least}真实函数未知，故以{stand_in} 的拟合代替。"
            "该拟合遗漏的部分会计入噪声而非偏差，总误差因而对它有利；仅凭数据无法区分二者。",
        )

    def draw(self, panel: Any) -> None:
        total = self.errors["total"]
        self._draw_lines(panel, list(self.errors), np.nanmin(total), np.nanmax(total))
        if self.stand_in is not None:
            stand_in = self._named(self.stand_in)
            panel.set_title(
                say(f"Bias from the fit with {stand_in}", f"偏差以{stand_in} 的拟合为基准")
            )
        panel.legend(fontsize="small")


@dataclass(frozen=True, eq=False, repr=False)
class DegreeChoice(Result):
    """A polynomial's degree, as cross-validation chose it.

    Attributes
    ----------
    degree : int
        The degree of `fit`.
    curve : ErrorCurve
        The errors, with both choices as `best` and `one_se`.
    points, line : ndarray
        The x and y of the data and of the polynomial, with any other terms at their means.
    """

    variable: str
    degree: int
    fit: Fit
    curve: ErrorCurve
    points: Floats
    line: Floats

    def table(self) -> pd.DataFrame:
        """The training and cross-validated error of each degree."""
        return self.curve.table()

    @property
    def solution(self) -> Solution:
        return self.fit.solution

    def blocks(self) -> list[Block]:
        degree, formula = self.degree, self.fit.formula
        chosen = say(
            f"Fitted with degree {degree}: {formula}", f"按 {degree} 次多项式拟合：{formula}"
        )
        return [*self.curve.blocks(), Paragraph(chosen), Paragraph(verdict_sentence(self.solution))]

    def plot(self) -> "Figure":
        """The error curve, and the polynomial through the data."""
        figure, (errors, fitted) = new_figure(1, 2)
        self.curve.draw(errors)
        fitted.plot(*self.points, "o", markersize=4, alpha=0.6)
        fitted.plot(*self.line, color="C3")
        fitted.set(
            xlabel=plain(self.variable),
            ylabel=plain(self.fit.response),
            title=say(f"Degree {self.degree}", f"{self.degree} 次多项式"),
        )
        return figure
