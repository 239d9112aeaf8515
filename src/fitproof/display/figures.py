"""Figures for every plot. matplotlib is imported when the first is made."""

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from fitproof.display.text import width

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# 4:3, and legible when two side by side are shrunk to a page's width.
_PANEL_INCHES = 5.2, 3.9
# In characters. A longer label would squeeze its panel.
_WIDEST_NAME = 32
# Past this many points, one is drawn for each cell of a grid that is finer than the dots.
_MOST_POINTS, _CELLS = 3000, 300
GUIDE: dict[str, Any] = {"color": "0.55", "linewidth": 0.8, "linestyle": "--"}


def new_figure(rows: int = 1, columns: int = 1) -> tuple["Figure", NDArray[Any]]:
    """A figure and a flat array of its axes, row by row.

    pyplot never hears of it, so it needs no screen and is freed like any other object.
    """
    from fitproof.display.notebook_figure import NotebookFigure

    across, down = _PANEL_INCHES
    figure = NotebookFigure(figsize=(across * columns, down * rows), dpi=110, layout="constrained")
    axes = figure.subplots(rows, columns, squeeze=False).ravel()
    for panel in axes:
        panel.spines[["top", "right"]].set_visible(False)
    return figure, axes


def dots(panel: Any, x: NDArray[Any], y: NDArray[Any], **style: Any) -> None:
    """Of many points, draw one for each cell of a fine grid: a sample would lose the outliers."""
    size = 4.5 if len(x) <= 300 else 2.5
    if len(x) > _MOST_POINTS:
        across, up = (np.rint(_CELLS * share_of(each, each)) for each in (x, y))
        kept = np.unique(across * (_CELLS + 1) + up, return_index=True)[1]
        x, y = x[kept], y[kept]
    panel.plot(x, y, "o", ms=size, mew=0, alpha=0.6, **style)


def share_of(values: NDArray[Any], whole: NDArray[Any]) -> NDArray[Any]:
    """How far along the range of the whole each value lies."""
    return np.asarray((values - whole.min()) / (np.ptp(whole) or 1))


def plain(text: object) -> str:
    """A user's text as a label: on one line, and never read as mathtext."""
    return "".join(c if c.isprintable() else " " for c in str(text)).replace("$", r"\$")


def short(text: object, widest: int = _WIDEST_NAME) -> str:
    """As `plain`, with the middle cut out of a name that would crowd out the plot."""
    name = str(text)
    if width(name) > widest:
        end = len(name) * (widest // 2 - 1) // width(name)
        name = f"{name[:end]}…{name[-end:]}"
    return plain(name)
