"""The prediction against each variable, with its band, over the data."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from fitproof.arrays import Floats
from fitproof.display import text
from fitproof.display.figures import dots, new_figure, short
from fitproof.display.language import say
from fitproof.errors import InputError
from fitproof.inference.wald import critical_value
from fitproof.models.regression.effects.marginal_means import common_exposure, means_at
from fitproof.models.regression.effects.scenarios import Margins
from fitproof.models.regression.effects.variables import Variable, names_of
from fitproof.models.regression.fitted import FittedRegression
from fitproof.models.regression.presentation.wording import value_text

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# The panels that a page holds, the lines that can be told apart, and the labels that an axis takes.
_MOST_PANELS, _MOST_LINES, _MOST_TICKS = 12, 7, 30
_POINTS = 120


def drawn_variables(margins: Margins) -> list[Variable]:
    """A step of a number that is drawn shows in that number's own panel."""
    names = {each.name for each in margins.listed}
    return [
        each
        for each in margins.movable
        if len(each.levels) <= _MOST_TICKS and not names & set(each.follows)
    ]


def plot_effects(
    fit: FittedRegression, of: Any = None, by: str | None = None, level: float = 0.95
) -> "Figure":
    """Other numbers are at their means, and other factors are averaged as they occur."""
    critical_value(level, None)
    margins = Margins(fit)
    chosen = [margins.variable(name) for name in names_of(of)] or drawn_variables(margins)
    if not chosen:
        raise InputError(say("This fit has no variable to draw.", "该模型没有可绘制的变量。"))
    count = min(len(chosen), _MOST_PANELS)
    across = 1 if count == 1 else 2 if count in (2, 4) else 3
    figure, panels = new_figure(math.ceil(count / across), across)
    if count > 2:
        figure.set_size_inches(0.72 * figure.get_size_inches())
    y, label = fit.training.estimate.sample.y, short(fit.family.predicted(fit.response))
    if exposure := common_exposure(margins):
        held = ", ".join(f"{name} = {value_text(v, 3)}" for name, v in exposure[1].items())
        y, label = y * exposure[0], label + f"\n({short(held)})" * bool(held)
    splits = {
        each: _usual_split(margins, each) if by is None else margins.variable(by)
        for each in chosen[:count]
    }
    # Beside a legend, a single line in the first colour would be read as the first level's.
    single = "0.15" if any(splits.values()) else "C0"
    for place, (panel, variable) in enumerate(zip(panels, chosen[:count], strict=False)):
        split = splits[variable]
        try:
            _draw(panel, margins, y, variable, None if split is variable else split, level, single)
        except InputError:  # As log(a - b) has no value for some a, at the mean of b.
            if of is not None or by is not None:
                raise
            _draw_data(panel, margins, y, variable, None, np.zeros(1))
            panel.set_title(say("undefined at the others' means", "其他变量取均值时无定义"))
        panel.set_xlabel(short(variable.name))
        if place % across == 0:
            panel.set_ylabel(label)
    for panel in panels[count:]:
        panel.remove()
    if count > 1:
        _share_legend(figure, panels[:count])
    if len(chosen) > count:
        words = f"The first {count} of {len(chosen)} variables"
        figure.suptitle(say(words, f"{len(chosen)} 个变量中的前 {count} 个"))
    return figure


def _share_legend(figure: "Figure", panels: Any) -> None:
    """Where all are of one variable, it goes beside the panels, and covers no curve."""
    legends = [panel.get_legend() for panel in panels if panel.get_legend()]
    if len({legend.get_title().get_text() for legend in legends}) > 1:
        return
    for first in legends[:1]:
        names, title = [each.get_text() for each in first.texts], first.get_title().get_text()
        figure.legend(
            first.legend_handles, names, title=title, loc="outside right center", frameon=False
        )
    for legend in legends:
        legend.remove()


def _usual_split(margins: Margins, variable: Variable) -> Variable | None:
    """What it interacts with: a factor if there is one, for a line at each level."""
    partners = [
        each
        for each in margins.partners(variable)
        if len(each.levels) <= _MOST_LINES and variable.name not in each.follows
    ]
    partners = [each for each in partners if each.levels or not variable.levels]
    partners = [each for each in partners if each not in margins.absorbed]
    if margins.fit.family.outputs or not partners:
        return None
    return min(partners, key=lambda each: not each.levels)


def _values(variable: Variable, is_split: bool) -> Any:
    if variable.levels:
        return np.arange(len(variable.levels))[: _MOST_LINES if is_split else None]
    if is_split:
        return variable.spread_out()
    # The quantiles follow a curve such as a logarithm's where most of the data are.
    ends, shares = (variable.values.min(), variable.values.max()), np.linspace(0, 1, _POINTS // 4)
    even = np.linspace(*ends, _POINTS)
    return np.union1d(even, np.quantile(variable.values, shares, method="nearest"))


def curves(
    margins: Margins, variable: Variable, x: Any, split: Variable | None, level: float
) -> tuple[list[str], Floats]:
    """Each line's label; and the prediction, lower end and upper end of each line at each x."""
    fit, family = margins.fit, margins.fit.family
    cells = ({} if split is None else {split: _values(split, True)}) | {variable: x}
    # Chances do not add up over terms, so there the other factors are at their commonest level.
    others = [v for v in margins.listed if v.levels and v not in cells and not v.follows]
    fixed = {v: np.array([np.bincount(v.values).argmax()]) for v in others if family.outputs}
    means = means_at(margins, cells, 1, fixed, is_proportional=True)
    found = means.table(fit, level).loc[:, "response":].to_numpy().T
    lines = means.index[:: len(x)]
    labels = (
        [", ".join(value_text(v, 4) for v in each[1:]) for each in lines]
        if lines.nlevels > 1
        else [""]
    )
    return labels, found.reshape(3, -1, len(x))


def _draw(
    panel: Any,
    margins: Margins,
    y: Floats,
    variable: Variable,
    split: Variable | None,
    level: float,
    single: str,
) -> None:
    """`single` is the colour of a line that is alone in its panel."""
    from matplotlib.ticker import LogLocator, MaxNLocator

    x = _values(variable, False)
    labels, (middle, lower, upper) = curves(margins, variable, x, split, level)
    shifts = (np.arange(len(labels)) - (len(labels) - 1) / 2) * min(0.2, 0.7 / len(labels))
    _draw_data(panel, margins, y, variable, split, shifts)
    lines = []
    for k, shift in enumerate(shifts):
        style = {"color": f"C{k % 10}" if len(shifts) > 1 else single, "zorder": 3}
        if variable.levels:
            lines += panel.plot(x + shift, middle[k], "o", markersize=6, **style)
            panel.vlines(x + shift, lower[k], upper[k], linewidth=2, **style)
        else:
            along = variable.labelled(x)
            lines += panel.plot(along, middle[k], linewidth=1.8, **style)
            panel.fill_between(along, lower[k], upper[k], alpha=0.2, linewidth=0, **style)
    if variable.levels:
        names = [short(each) for each in variable.levels]
        slant = (
            {"rotation": 35, "ha": "right"} if len(names) * max(map(text.width, names)) > 30 else {}
        )
        panel.set_xticks(x, names, **slant)
        panel.set_xlim(-0.5, len(x) - 0.5)
    elif variable.is_date:
        panel.tick_params(axis="x", labelrotation=35)
    elif np.abs(x).max() >= 1000 or np.ptp(x) < 0.1:  # Long labels would run together.
        panel.locator_params(axis="x", nbins=4)
    if margins.fit.family.risk_sign > 0:
        panel.set_yscale("log")
        low, high = panel.get_ylim()  # A short range may hold only one of 1, 2 and 5.
        is_long = high > 6.25 * low
        panel.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)) if is_long else MaxNLocator(5))
        panel.yaxis.set_major_formatter("{x:g}")
        panel.minorticks_off()
    if 1 < len(lines) <= 10:
        name = margins.fit.response if split is None else split.name
        panel.legend(lines, map(short, labels), title=short(name), frameon=False, fontsize="small")


def _draw_data(
    panel: Any,
    margins: Margins,
    y: Floats,
    variable: Variable,
    split: Variable | None,
    shifts: Floats,
) -> None:
    """A class, or a time that may be censored, is not on the prediction's scale: it gets a rug."""
    family, x = margins.fit.family, 1.0 * variable.values
    if family.outputs or family.risk_sign:
        if not variable.levels:
            marks = variable.labelled(
                np.quantile(x, np.linspace(0, 1, min(len(x), 300)), method="nearest")
            )
            across = panel.get_xaxis_transform()
            panel.plot(marks, np.full(len(marks), 0.015), "|", color="0.5", transform=across)
        return
    is_coloured = bool(split and split.levels)
    if variable.levels:
        x = x + np.random.default_rng(0).uniform(-0.06, 0.06, len(x)) * min(3 / len(shifts), 2)
    for k, shift in enumerate(shifts if is_coloured else [0.0]):
        own = split.values == k if split and is_coloured else slice(None)
        dots(
            panel,
            x[own] + shift * bool(variable.levels),
            y[own],
            color=f"C{k}" if is_coloured else "0.6",
        )
        panel.lines[-1].set_alpha(0.3 if is_coloured else 0.45)
        if variable.is_date:
            panel.lines[-1].set_xdata(variable.labelled(panel.lines[-1].get_xdata()))
