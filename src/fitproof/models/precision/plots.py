"""The picture of a network."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.cluster.hierarchy import leaves_list, linkage
from scipy.sparse.csgraph import shortest_path
from scipy.spatial.distance import squareform

from fitproof.arrays import Floats, Indices
from fitproof.display.figures import GUIDE, new_figure, short
from fitproof.display.language import say
from fitproof.models.precision.choice import AlphaSearch

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# More than these cannot be read on a ring of this size.
_MOST_NODES, _MOST_EDGES = 60, 400
_POSITIVE, _NEGATIVE = "#0072B2", "#D55E00"
_RING_INCHES = 6.0


def plot_network(partial: Floats, names: Sequence[str], choice: AlphaSearch | None) -> "Figure":
    """The partial correlations as a ring, and beside it any search for alpha."""
    figure, axes = new_figure(1, 1 if choice is None else 2)
    figure.set_size_inches(_RING_INCHES * len(axes), _RING_INCHES)
    _draw_ring(axes[0], partial, names)
    if choice is not None:
        _draw_search(axes[1], choice)
    return figure


def _draw_ring(panel: Any, partial: Floats, names: Sequence[str]) -> None:
    """On a ring no name hides another, and the same network always looks the same."""
    kept = _ends_of_strongest(partial)
    kept = kept[_ring_order(np.abs(partial[np.ix_(kept, kept)]))]
    angles = np.pi / 2 - 2 * np.pi * (np.arange(len(kept)) + 0.5) / len(kept)
    places = np.column_stack([np.cos(angles), np.sin(angles)])
    drawn = _draw_edges(panel, places, partial[np.ix_(kept, kept)])
    panel.plot(*places.T, "o", color="0.25", ms=8 if len(kept) <= 20 else 4, mec="white")
    for variable, angle, place in zip(kept, angles, places, strict=True):
        is_left = place[0] < 0
        panel.text(
            *1.08 * place,
            short(names[variable]),
            rotation=np.degrees(angle) + 180 * is_left if len(kept) > 16 else 0,
            rotation_mode="anchor",
            ha="right" if is_left else "left",
            va="center",
            size=10 if len(kept) <= 30 else 7,
        )
    total, title = np.count_nonzero(np.triu(partial, 1)), say("Partial correlations", "偏相关网络")
    if drawn < total:
        title += say(f": {drawn} of {total} edges", f"：{total} 条边中的 {drawn} 条")
    panel.set(xlim=(-1.4, 1.4), ylim=(-1.4, 1.4), aspect="equal", title=title)
    panel.set_axis_off()


def _ends_of_strongest(partial: Floats) -> Indices:
    strongest = np.abs(partial - np.eye(len(partial))).max(axis=1)
    return np.sort(np.argsort(-strongest, kind="stable")[:_MOST_NODES])


def _ring_order(sizes: Floats) -> Indices:
    """Put variables that are few strong edges apart next to each other."""
    if len(sizes) < 3:
        return np.arange(len(sizes))
    lengths = np.divide(1, sizes, out=np.zeros_like(sizes), where=sizes > 0)
    apart = shortest_path(lengths, directed=False)
    apart[np.isinf(apart)] = 2 * apart[np.isfinite(apart)].max() + 1
    tree = linkage(squareform(apart, checks=False), "average", optimal_ordering=True)
    return np.asarray(leaves_list(tree), np.intp)


def _draw_edges(panel: Any, places: Floats, partial: Floats) -> int:
    from matplotlib.collections import LineCollection

    i, j = np.nonzero(np.triu(partial, 1))
    order = np.argsort(np.abs(partial[i, j]))[-_MOST_EDGES:]
    if not len(order):
        return 0
    values, start, end = partial[i, j][order], places[i[order], None], places[j[order], None]
    t = np.linspace(0, 1, 24)[:, None]
    arcs = (1 - t) ** 2 * start + 2 * t * (1 - t) * 0.35 * (start + end) + t**2 * end
    share = np.abs(values) / np.abs(values).max()
    colors = [_POSITIVE if value > 0 else _NEGATIVE for value in values]
    lines = LineCollection(list(arcs), colors=colors, linewidths=0.4 + 3.2 * share)
    lines.set_alpha(0.3 + 0.65 * share)
    panel.add_collection(lines)
    panel.plot([], [], color=_POSITIVE, lw=2.5, label=say("positive", "正相关"))
    panel.plot([], [], color=_NEGATIVE, lw=2.5, label=say("negative", "负相关"))
    widest = f"{np.abs(values).max():.2f}"
    title = say(f"The widest line is {widest}", f"最粗的线为 {widest}")
    panel.legend(loc="upper center", bbox_to_anchor=(0.5, 0), ncols=2, frameon=False, title=title)
    return len(values)


def _draw_search(panel: Any, choice: AlphaSearch) -> None:
    from matplotlib.ticker import LogLocator, NullFormatter

    held_out = say("Held-out negative log-likelihood", "留出样本的负对数似然")
    panel.plot(choice.path["alpha"], choice.path[choice.criterion], ".-", color=_POSITIVE)
    panel.axvline(choice.alpha, **GUIDE)
    panel.set(xscale="log", xlabel="alpha", title=say("The choice of alpha", "alpha 的选择"))
    panel.set(ylabel="EBIC" if choice.criterion == "ebic" else held_out, box_aspect=0.8)
    panel.xaxis.set_major_locator(LogLocator(subs=(1, 3)))
    panel.xaxis.set_major_formatter("{x:g}")
    panel.xaxis.set_minor_formatter(NullFormatter())
