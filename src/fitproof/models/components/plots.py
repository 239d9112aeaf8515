"""The scree plot and the biplot."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from fitproof.arrays import Floats
from fitproof.display.figures import GUIDE, dots, new_figure, short
from fitproof.display.language import say
from fitproof.display.text import width
from fitproof.errors import InputError
from fitproof.models.components.decomposition import Decomposition
from fitproof.models.components.rows import LabelledRows

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# More than these cannot be told apart in one panel.
_MOST_BARS, _MOST_ARROWS = 50, 15
_LINE = 0.06  # A label's height, as a share of the panel's.
# The rows that are named where there is room for all, and the outermost of more.
_MOST_NAMED, _OUTERMOST = 100, 20
# In points: what a panel's titles and axes take, and the type of the columns' and the rows' names.
_FRAME, _COLUMN_TYPE, _ROW_TYPE = 65, 8, 6.5
# The ways from its point in which a name is tried.
_SIDES = (0, 1), (0, -1), (1, 0), (-1, 0), (1, 1), (-1, -1), (-1, 1), (1, -1)
# A text, the place that it starts from, and the way that it runs: +1 or -1.
Label = tuple[str, tuple[float, float], int]


def plot_components(
    found: Decomposition, rows: LabelledRows, scores: Callable[[], Floats], kind: str | None
) -> "Figure":
    """`scores` gives the biplot's points, which a scree plot need not wait for."""
    if kind not in (None, "scree", "biplot"):
        raise InputError(
            say(
                f'kind must be "scree" or "biplot", not {kind!r}.',
                f'kind 必须是 "scree" 或 "biplot"，不能是 {kind!r}。',
            )
        )
    if kind == "biplot" and len(found.axes) < 2:
        raise InputError(
            say(
                "A biplot needs 2 components, but only 1 was kept.",
                "双标图需要 2 个主成分，但只保留了 1 个。",
            )
        )
    kinds = [kind] if kind else ["scree", "biplot"][: len(found.axes)]
    figure, panels = new_figure(1, len(kinds))
    if kind == "biplot":
        figure.set_size_inches(6.4, 5.6)
    if "scree" in kinds:
        _scree(panels[0], found.shares[:_MOST_BARS])
    if "biplot" in kinds:
        _biplot(panels[-1], found, rows, scores())
    return figure


def _scree(panel: Any, shares: Floats) -> None:
    places = np.arange(1, len(shares) + 1)
    panel.bar(places, 100 * shares, label=say("each", "贡献率"))
    panel.plot(
        places, 100 * np.cumsum(shares), "o-", c="C1", ms=3, label=say("cumulative", "累计贡献率")
    )
    panel.locator_params(axis="x", integer=True, min_n_ticks=1)
    panel.set(
        title=say("Scree plot", "碎石图"),
        xlabel=say("component", "主成分"),
        ylabel=say("share of variance (%)", "方差贡献率（%）"),
        xlim=(0.4, len(shares) + 0.6),
    )
    panel.legend(frameon=False)


def _biplot(panel: Any, found: Decomposition, rows: LabelledRows, scores: Floats) -> None:
    """Scores in standard deviations, so that a row's projection on an arrow follows its value."""
    spreads = np.sqrt(found.variances[:2])
    points = scores / np.where(spreads > 0, spreads, np.inf)
    loadings = found.axes[:2].T * spreads
    lengths = np.hypot(*loadings.T)
    longest = np.argsort(-lengths, kind="stable")[:_MOST_ARROWS]
    longest = longest[lengths[longest] > 0.02 * lengths.max()]
    tips = loadings[longest] * (0.85 * np.abs(points).max() / lengths.max())
    panel.axhline(0, **GUIDE)
    panel.axvline(0, **GUIDE)
    dots(panel, *points.T)
    taken = _arrows(panel, tips, [short(rows.names[j]) for j in longest], np.abs(points).max())
    if (names := rows.row_names()) is not None:
        _name_points(panel, points, names, taken)
    across, up = (f"{found.labels[k]} ({found.shares[k]:.1%})" for k in (0, 1))
    title = say("Biplot", "双标图")
    if len(longest) < np.count_nonzero(lengths):
        title = say(
            f"Biplot ({len(longest)} of {len(lengths)} columns)",
            f"双标图（{len(lengths)} 个变量中的 {len(longest)} 个）",
        )
    panel.set(title=title, xlabel=across, ylabel=up)
    panel.set_aspect("equal", "datalim")


def _arrows(panel: Any, tips: Floats, names: list[str], reach: float) -> list[Label]:
    """On each side, labels are moved up until they clear the one below."""
    labels = []
    floors = {True: -np.inf, False: -np.inf}
    backing = {"facecolor": "white", "alpha": 0.7, "linewidth": 0, "pad": 0.5}
    for j in np.argsort(tips[:, 1]):
        x, y = tips[j]
        is_right = bool(x >= 0)
        height = max(y, floors[is_right])
        floors[is_right] = height + 2 * _LINE * reach
        arrow = {"arrowstyle": "->", "color": "C3", "shrinkA": 0, "shrinkB": 0}
        panel.annotate("", (x, y), (0, 0), arrowprops=arrow)
        side, beside = ("left", x + 0.03 * reach) if is_right else ("right", x - 0.03 * reach)
        panel.plot([x, beside], [y, height], color="C3", linewidth=0.4)
        panel.text(
            beside, height, names[j], ha=side, va="center", c="C3", size=_COLUMN_TYPE, bbox=backing
        )
        labels.append((names[j], (beside, height), 1 if is_right else -1))
        panel.update_datalim([(x + np.sign(x) * 0.04 * reach * width(names[j]), height)])
    return labels


def _half_size(name: str, size: float) -> Floats:
    return np.array([0.3 * size * width(name) + 1, 0.58 * size])


def _name_points(panel: Any, points: Floats, names: pd.Index, labels: list[Label]) -> None:
    """From the outermost in, each beside its point, unless it would cover a name or a point."""
    order = np.argsort(-np.hypot(*points.T), kind="stable")
    order = order if len(order) <= _MOST_NAMED else order[:_OUTERMOST]
    panel.margins(0.08)
    room = 72 * panel.figure.get_size_inches() / [len(panel.figure.axes), 1] - _FRAME
    scale = (room / np.maximum(1.16 * panel.dataLim.size, 1e-300)).min()  # Points to a unit.
    middles, halves = [*(scale * points[order])], [np.full(2, 1.5)] * len(order)
    for name, start, way in labels:
        halves.append(_half_size(name, _COLUMN_TYPE))
        middles.append(scale * np.array(start) + [way * halves[-1][0], 0])
    centre = scale * panel.dataLim.get_points().mean(axis=0)
    for row in order:
        name = short(names[row], 20)
        half = _half_size(name, _ROW_TYPE)
        for side in _SIDES:
            shift = (half + 2) * side
            middle = scale * points[row] + shift
            is_covered = (np.abs(middles - middle) < half + halves).all(axis=1).any()
            if not is_covered and (np.abs(middle - centre) + half < room / 2).all():
                style = {"ha": "center", "va": "center", "size": _ROW_TYPE, "color": "0.25"}
                panel.annotate(name, points[row], shift, textcoords="offset points", **style)
                middles.append(middle)
                halves.append(half)
                break
