"""Each slope with its interval: plain, or as a forest plot with the figures written out."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from fitproof.arrays import Floats
from fitproof.display import text
from fitproof.display.figures import new_figure, short
from fitproof.display.language import local, say
from fitproof.display.phrases import spaced
from fitproof.display.typeset import with_powers
from fitproof.errors import InputError
from fitproof.models.regression.fitted import FittedRegression
from fitproof.models.regression.presentation.labels import (
    coefficient_labels,
    column_labels,
    column_parts,
    with_intercept,
)
from fitproof.models.regression.presentation.ratios import (
    curved_terms,
    log_ratios,
    per_step,
    ratio_figures,
)
from fitproof.models.regression.presentation.wording import heading_of, in_smooths
from fitproof.models.results.statistics import rounded

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# The rows that fit on a page, and the characters that leave room for the intervals.
_MOST_ROWS, _WIDEST_LABEL = 40, 44
_ENDS = ["estimate", "lower", "upper"]
# A wider span of logarithms would make an unreadable axis.
_WIDEST_SPAN = math.log(1e12)


def plot_coefficients(fit: FittedRegression, level: float = 0.95) -> "Figure":
    """As ratios, where the family has them."""
    table, are_ratios, note = _slopes(fit, level)
    labels = coefficient_labels(fit)
    table["label"] = [per_step(labels[place], table["step"][place]) for place in table.index]
    return _drawn(fit, table, are_ratios, level, note, 6.4)[0]


def plot_forest(fit: FittedRegression, level: float = 0.95) -> "Figure":
    """With a row for each reference level, and each estimate, interval and p-value in figures."""
    table, are_ratios, note = _slopes(fit, level)
    table = _with_headings(fit, table.assign(p=fit.p_value.to_numpy()[table.index]))
    figure, panel = _drawn(fit, table, are_ratios, level, note, 8.0)
    references = np.flatnonzero(table["kind"] == "reference")
    panel.plot([float(are_ratios)] * len(references), references, "o", ms=5, c="C0", mfc="white")
    for label, kind in zip(panel.get_yticklabels(), table["kind"], strict=True):
        label.set_fontweight("bold" if kind == "outcome" else "normal")
    panel.spines["left"].set_visible(False)
    panel.tick_params(axis="y", length=0)
    logs = table[_ENDS].to_numpy(float)
    cells = [
        {"reference": say("reference", "参照"), "outcome": ""}.get(kind, _written(row, are_ratios))
        for kind, row in zip(table["kind"], logs, strict=True)
    ]
    title, share = _measure(fit, are_ratios), f"{100 * level:g}%"
    interval = say(f" ({share} interval)", f"（{share} 区间）") * (fit.root is not None)
    edge = _column(panel, title + interval, cells, 10)
    if table["p"].notna().any():
        p = say("p", "P 值") if fit.selection is None else say("p (optimistic)", "P 值（偏小）")
        _column(panel, p, ["" if np.isnan(v) else text.p_value(v) for v in table["p"]], edge)
    return figure


def has_forest(fit: FittedRegression) -> bool:
    """Whether there are ratios, and one axis can hold them."""
    return fit.family.ratio is not None and _can_be_drawn(log_ratios(fit))


def _can_be_drawn(logs: pd.DataFrame) -> bool:
    return len(logs) > 0 and _span(logs) < _WIDEST_SPAN


def _span(table: pd.DataFrame) -> float:
    values = table[_ENDS].to_numpy(float)
    return float(np.nanmax(values, initial=0) - np.nanmin(values, initial=0))


def _slopes(fit: FittedRegression, level: float) -> tuple[pd.DataFrame, bool, str]:
    """By place; whether they are the logarithms of ratios; and a note on what is left out."""
    if not fit.names:
        raise InputError(say("This fit has no coefficients to draw.", "该拟合没有可绘制的系数。"))
    notes = []
    if fit.family.ratio is not None and _can_be_drawn(table := log_ratios(fit, level)):
        are_ratios = True
        if curved_terms(fit):
            notes.append(say("curves have no ratio, and are left out", "曲线项没有比值，未画出"))
    else:
        are_ratios, values = False, np.column_stack([fit.coef, fit.conf_int(level)])
        table = pd.DataFrame(values, columns=_ENDS).assign(step=1.0)
        table = table.iloc[fit.structure.slope_places.ravel()] if fit.aliasing.kept else table
        if (is_basis := in_smooths(fit)[table.index]).all():
            raise InputError(
                say(
                    'This fit has only smooths, and no slope to draw. Use plot("smooths").',
                    '该模型只有光滑项，没有可绘制的回归系数。请用 plot("smooths")。',
                )
            )
        table = table[~is_basis]
        notes += [say("smooths are left out", "光滑项未画出")] * bool(is_basis.any())
    if (total := len(table)) > _MOST_ROWS:
        size = table["estimate"] if fit.root is None else fit.table().iloc[table.index, 2].fillna(0)
        table = table.iloc[np.sort(np.argsort(-np.abs(size.to_numpy()))[:_MOST_ROWS])]
        which = say("most significant", "最显著")
        which = say("largest", "绝对值最大") if fit.root is None else which
        notes.append(
            say(
                f"the {_MOST_ROWS} {which} of {total}", f"{total} 个系数中{which}的 {_MOST_ROWS} 个"
            )
        )
    return table.copy(), are_ratios, "".join(f"\n{note}" for note in notes)


def _with_headings(fit: FittedRegression, table: pd.DataFrame) -> pd.DataFrame:
    """A row before each equation of several, and one before the contrasts of each factor."""
    labels = with_intercept(fit, column_labels(fit))
    references = [""] * len(labels)
    if fit.encoder is not None:
        for column, (part, *others) in enumerate(column_parts(fit)[::-1], 1):
            if part.is_contrast and not others:
                references[-column] = part._replace(level=part.factor.levels[0]).label()
    rows: list[dict[Any, Any]] = []
    last = -1, ""
    for place, row in zip(table.index, table.to_dict("records"), strict=True):
        equation, column = divmod(place, len(labels))
        if fit.family.equation_classes and equation != last[0]:
            outcome, base = fit.family.equation_classes[equation], fit.family.classes[0]
            title = say(f"{outcome} against {base}", f"“{outcome}”相对于“{base}”")
            rows.append({"label": title, "kind": "outcome"})
        if references[column] and (equation, references[column]) != last:
            rows.append({"label": references[column], "kind": "reference"})
        rows.append({"label": per_step(labels[column], row["step"]), "kind": "slope"} | row)
        last = equation, references[column]
    return pd.DataFrame(rows)


def _measure(fit: FittedRegression, are_ratios: bool) -> str:
    ratio = fit.family.ratio
    return local(ratio.title) if ratio and are_ratios else say("estimate", "回归系数")


def _drawn(
    fit: FittedRegression,
    table: pd.DataFrame,
    are_ratios: bool,
    level: float,
    note: str,
    inches: float,
) -> tuple["Figure", Any]:
    figure, (panel,) = new_figure()
    labels = [short(name, _WIDEST_LABEL) for name in table["label"]]
    inches += 0.07 * max(max(map(text.width, labels)) - 24, 0)
    figure.set_size_inches(inches, 1.4 + min(0.28 * max(len(table), 3), 9.5))
    values, label = table[_ENDS].to_numpy(float).T, _measure(fit, are_ratios)
    if are_ratios:
        values = np.exp(values)
        _use_ratio_axis(panel, math.exp(_span(table)))
    places = np.arange(len(table))
    panel.axvline(float(are_ratios), color="0.6", linewidth=0.8)
    panel.plot(values[0], places, "o", markersize=5)
    if fit.root is not None:
        panel.hlines(places, *values[1:])
        for place in places[np.isneginf(values[1]) & np.isposinf(values[2])]:
            panel.axhline(place, linestyle=":")
        share = f"{100 * level:g}%"
        label = say(f"{label}, with {share} interval", spaced(label, f"及其 {share} 区间"))
    panel.set_yticks(places, labels)
    panel.set(xlabel=label + note, ylim=(len(table) - 0.4, -0.6))
    figure.suptitle(heading_of(fit, short(fit.response)))
    return figure, panel


def _use_ratio_axis(panel: Any, span: float) -> None:
    from matplotlib.ticker import LogLocator, MaxNLocator

    panel.set_xscale("log")
    marks = (
        (1,)
        if span > 1000
        else (1, 3)
        if span > 50
        else (1, 2, 5)
        if span > 6
        else (1, 1.5, 2, 3, 5, 7)
    )
    panel.xaxis.set_major_locator(LogLocator(subs=marks) if span > 2.5 else MaxNLocator(5))
    panel.xaxis.set_major_formatter(lambda value, _: with_powers(f"{value:g}"))
    panel.minorticks_off()


def _written(values: Floats, are_logs: bool) -> str:
    figures = ratio_figures(values) if are_logs else [*map(rounded, values)]
    middle, low, high = (with_powers(each).replace("-", "−") for each in figures)
    if np.isnan(values[1]):
        return middle
    return say(f"{middle} ({low} to {high})", f"{middle}（{low}～{high}）")


def _column(panel: Any, title: str, cells: list[str], offset: float) -> float:
    """Write a column so many points to the right of the panel, and give where the next begins."""
    style = {"xytext": (offset, 0), "textcoords": "offset points", "annotation_clip": False}
    panel.annotate(title, (1, 1), xycoords="axes fraction", va="bottom", weight="bold", **style)
    for row, cell in enumerate(cells):
        panel.annotate(cell, (1, row), xycoords=("axes fraction", "data"), va="center", **style)
    return offset + 5.8 * max(map(text.width, [title, *cells])) + 14
