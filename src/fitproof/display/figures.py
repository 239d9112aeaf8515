"""Figures for every plot. matplotlib is imported when the first is made."""

from typing import TYPE_CHECKING, Any

from numpy.typing import NDArray

from fitproof.display.text import width

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_PANEL_INCHES = 5.2, 3.9
_WIDEST_NAME = 32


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


def plain(text: object) -> str:
    """A user's text as a label: on one line, and never read as mathtext."""
    return "".join(c if c.isprintable() else " " for c in str(text)).replace("$", r"\$")


def short(text: object) -> str:
    """As `plain`, with the middle cut out of a name that would crowd out the plot."""
    name = str(text)
    if width(name) > _WIDEST_NAME:
        end = len(name) * (_WIDEST_NAME // 2 - 1) // width(name)
        name = f"{name[:end]}…{name[-end:]}"
    return plain(name)
