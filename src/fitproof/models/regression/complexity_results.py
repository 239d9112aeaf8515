"""Errors against a model's flexibility, as tables and plots."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from fitproof.arrays import Floats
from fitproof.display import text
from fitproof.display.figures import new_figure, plain
from fitproof.models.regression.fit import Fit

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_LABELS = {
    "train": "Training",
    "test": "Test",
    "cv": "Cross-validated",
    "std_error": "Std. error",
    "bias_squared": "Bias²",
    "variance": "Variance",
    "noise": "Noise",
    "total": "Total",
}


@dataclass(frozen=True, eq=False, repr=False)
class Curves(ABC):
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

    def summary(self) -> text.Text:
        """The table, and the choice that it supports."""
        header = [self.parameter.capitalize(), *(_LABELS[name] for name in self.errors)]
        columns = [each.tolist() for each in (self.values, *self.errors.values())]
        rows = [[text.number(value) for value in row] for row in zip(*columns, strict=True)]
        lines = [f"Mean squared error by {self.parameter}", *text.table(header, rows)]
        lines += [line for each in (self._verdict(), *self.notes) for line in text.paragraph(each)]
        return text.Text("\n".join(lines))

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
            panel.plot(self.values, self.errors[name], "o-", markersize=3, label=_LABELS[name])
        if worst > 30 * best > 0:
            panel.set(yscale="log", ylim=(max(best, 1e-12 * worst) / 100, 2 * worst))
        else:
            panel.set_ylim(bottom=0)
        if self.parameter == "degree":
            panel.locator_params(axis="x", integer=True)
        elif self.values[-1] > 0:
            panel.set_xscale("log")
        panel.set(xlabel=self.parameter.capitalize(), ylabel="Mean squared error")

    def _named(self, value: float) -> str:
        return f"{self.parameter} {value:.4g}"

    def __repr__(self) -> str:
        return str(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()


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
        return (
            f"The held-out error is least at {self._named(self.best)}. The simplest model within "
            f"one standard error of that has {self._named(self.one_se)}."
        )

    def draw(self, panel: Any) -> None:
        name = "cv" if "cv" in self.errors else "test"
        error, reach = self.errors[name], self.errors["std_error"]
        self._draw_lines(panel, ["train", name], np.nanmin(error), np.nanmax(error))
        panel.fill_between(self.values, error - reach, error + reach, color="C1", alpha=0.2, lw=0)
        panel.axvline(self.best, color="grey", linestyle="--", label="Least error")
        panel.axvline(self.one_se, color="grey", linestyle=":", label="Within one std. error")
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
        verdict = f"The total is least at {self._named(self.best)}."
        if self.stand_in is None:
            return verdict
        return (
            f"{verdict} The truth is unknown, so the fit with {self._named(self.stand_in)} stands "
            "in for it. Whatever that fit misses is counted as noise, not as bias, and the totals "
            "favour it. Data alone cannot tell the two apart."
        )

    def draw(self, panel: Any) -> None:
        total = self.errors["total"]
        self._draw_lines(panel, list(self.errors), np.nanmin(total), np.nanmax(total))
        if self.stand_in is not None:
            panel.set_title(f"Bias from the fit with {self._named(self.stand_in)}")
        panel.legend(fontsize="small")


@dataclass(frozen=True, eq=False)
class DegreeChoice:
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

    def summary(self) -> text.Text:
        """The errors, and the model that was chosen."""
        chosen = text.paragraph(f"Fitted with degree {self.degree}: {self.fit.formula}")
        return text.Text("\n".join([self.curve.summary(), *chosen]))

    def plot(self) -> "Figure":
        """The error curve, and the polynomial through the data."""
        figure, (errors, fitted) = new_figure(1, 2)
        self.curve.draw(errors)
        fitted.plot(*self.points, "o", markersize=4, alpha=0.6)
        fitted.plot(*self.line, color="C3")
        fitted.set(
            xlabel=plain(self.variable),
            ylabel=plain(self.fit.response),
            title=f"Degree {self.degree}",
        )
        return figure

    def __repr__(self) -> str:
        return str(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()
