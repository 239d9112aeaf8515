"""Survival curves with their bands, and the numbers at risk beneath."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from fitproof.arrays import Floats, Indices
from fitproof.display import text
from fitproof.display.figures import GUIDE, new_figure, plain, share_of, short
from fitproof.display.language import say
from fitproof.inference.delta import Ends
from fitproof.models.survival.curve import Curve

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# The colours in matplotlib's cycle; and the bands that can be told apart.
MOST_NAMED, MOST_BANDS = 10, 4
# A grid that is finer than the line, and the marks that do not merge into one.
_CELLS, _MOST_MARKS = 2000, 150


def draw_curve(panel: Any, times: Floats, chances: Floats, band: Ends | None, steps: bool) -> Any:
    """Draw one curve over any band, and give its line."""
    known = np.flatnonzero(~np.isnan(chances))
    kept = known[_apart(times[known], chances[known], _CELLS)]
    (line,) = panel.plot(times[kept], chances[kept], drawstyle="steps-post" if steps else "default")
    if band is not None:
        style = {"color": line.get_color(), "alpha": 0.15, "linewidth": 0}
        x, lower, upper = times[kept], band[0][kept], band[1][kept]
        if steps:  # Each step reaches the next time, even where the band ends there.
            x, lower, upper = x.repeat(2)[1:], lower.repeat(2)[:-1], upper.repeat(2)[:-1]
        panel.fill_between(x, lower, upper, **style)
    return line


def legend_place(highest_end: float) -> Any:
    """The corner that the curves leave free."""
    return "lower left" if highest_end > 0.5 else "upper right"


def label_axes(panel: Any, time: str) -> None:
    panel.set(xlabel=plain(time), ylabel=say("chance of survival", "生存率"), ylim=(0, 1.02))


def _apart(times: Floats, chances: Floats, cells: int) -> Indices:
    """The first point in each cell of a grid, and the last of all."""
    if len(times) <= cells:
        return np.arange(len(times))
    cell = np.rint(cells * share_of(times, times)) + np.rint(cells * (1 - chances))
    return np.append(np.flatnonzero(np.diff(cell[:-1], prepend=-1)), len(times) - 1)


def _extent(curves: Sequence[Curve]) -> tuple[float, float]:
    start = min(each.start for each in curves)
    return start, (max(each.times[-1] for each in curves) - start) or 1.0


def round_times(curves: Sequence[Curve]) -> Floats:
    """From three to eight of them, evenly spaced through the follow-up."""
    start, span = _extent(curves)
    steps = 10 ** np.floor(np.log10(span / 7)) * np.array([1, 2, 5, 10])
    step = steps[np.argmax(steps >= span / 7)]
    counts = np.arange(np.ceil(start / step), np.floor((start + span) / step) + 1)
    return np.array([float(f"{each:.14g}") for each in counts * step + 0.0])


def plot_groups(
    curves: Sequence[Curve],
    bands: Sequence[Ends | None],
    names: Sequence[str],
    labels: tuple[str, str, str],
    marks: bool,
    at_risk: bool,
) -> "Figure":
    """`labels` are the title, the name of the time and that of the groups."""
    figure, (panel,) = new_figure()
    lines = []
    for curve, band in zip(curves, bands, strict=True):
        times = np.append(curve.start, curve.times[1:])
        lines.append(draw_curve(panel, times, curve.survival, band, steps=True))
        if marks:
            x, y = times[curve.censored > 0], curve.survival[curve.censored > 0]
            kept = _apart(x, y, _MOST_MARKS)
            panel.plot(x[kept], y[kept], "|", ms=6, mew=0.9, color=lines[-1].get_color())
    panel.axhline(0.5, **GUIDE)
    label_axes(panel, labels[1])
    (start, span), ticks = _extent(curves), round_times(curves)
    panel.set(title=labels[0], xticks=ticks, xlim=(start - 0.04 * span, start + 1.03 * span))
    names = [short(name) for name in names]
    if 1 < len(lines) <= MOST_NAMED:
        place = legend_place(max(each.survival[-1] for each in curves))
        title = None if all("=" in name for name in names) else short(labels[2])
        size = "small" if len(lines) > MOST_BANDS else None
        panel.legend(lines, names, title=title, loc=place, frameon=False, fontsize=size)
    figure.set_size_inches(6.4, 4.2)
    if at_risk and len(lines) <= MOST_NAMED:
        _add_numbers(figure, panel, [each.at_risk_at(ticks) for each in curves], names, lines)
    return figure


def _add_numbers(
    figure: "Figure", panel: Any, counts: list[Floats], names: list[str], lines: list[Any]
) -> None:
    height = 0.22 * len(counts)
    figure.set_size_inches(max(6.4, 5.8 + 0.08 * max(map(text.width, names))), 4.6 + height)
    grid = figure.add_gridspec(2, 1, height_ratios=(3.4, height))
    panel.set_subplotspec(grid[0])
    table = figure.add_subplot(grid[1], xlim=panel.get_xlim(), ylim=(len(counts) - 0.5, -0.5))
    table.set_title(say("Number at risk", "风险人数"), loc="left", fontsize="medium", pad=3)
    table.set(xticks=[], frame_on=False)
    table.set_yticks(range(len(names)), names)
    table.tick_params(length=0, pad=14)
    for row, (own, line, name) in enumerate(
        zip(counts, lines, table.get_yticklabels(), strict=True)
    ):
        name.set_color(line.get_color())
        for time, count in zip(panel.get_xticks(), own, strict=True):
            table.text(time, row, count_text(count), ha="center", va="center", fontsize="small")


def count_text(count: float) -> str:
    """A sum of weights, which is mostly a whole number."""
    return f"{count:.0f}" if count == round(count) or count >= 1000 else text.figure(count, 3)
