"""The scree plot and the biplot."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from fitproof.arrays import Floats
from fitproof.display.figures import GUIDE, dots, new_figure, short
from fitproof.display.language import say
from fitproof.display.text import width
from fitproof.errors import InputError
from fitproof.models.components.decomposition import Decomposition

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# More than these cannot be told apart in one panel.
_MOST_BARS, _MOST_ARROWS = 50, 15
_LINE = 0.06  # A label's height, as a share of the panel's.


def plot_components(
    found: Decomposition, names: Sequence[str], scores: Callable[[], Floats], kind: str | None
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
    if "scree" in kinds:
        _scree(panels[0], found.shares[:_MOST_BARS])
    if "biplot" in kinds:
        _biplot(panels[-1], found, names, scores())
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


def _biplot(panel: Any, found: Decomposition, names: Sequence[str], scores: Floats) -> None:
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
    _arrows(panel, tips, [short(names[j]) for j in longest], np.abs(points).max())
    across, up = (f"{found.labels[k]} ({found.shares[k]:.1%})" for k in (0, 1))
    title = say("Biplot", "双标图")
    if len(longest) < np.count_nonzero(lengths):
        title = say(
            f"Biplot ({len(longest)} of {len(lengths)} columns)",
            f"双标图（{len(lengths)} 个变量中的 {len(longest)} 个）",
        )
    panel.set(title=title, xlabel=across, ylabel=up)
    panel.set_aspect("equal", "datalim")


def _arrows(panel: Any, tips: Floats, names: list[str], reach: float) -> None:
    """On each side, labels are moved up until they clear the one below."""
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
        panel.text(beside, height, names[j], ha=side, va="center", c="C3", size=8, bbox=backing)
        panel.update_datalim([(x + np.sign(x) * 0.04 * reach * width(names[j]), height)])
