"""Figures for every plot. matplotlib is imported when the first is made."""

from typing import TYPE_CHECKING, Any

from numpy.typing import NDArray

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_PANEL_INCHES = 5.2, 3.9


def new_figure(rows: int = 1, columns: int = 1) -> tuple["Figure", NDArray[Any]]:
    """A figure and a flat array of its axes, row by row.

    pyplot never hears of it, so it needs no screen and is freed like any other object.
    """
    from fitproof.display.notebook_figure import NotebookFigure

    width, height = _PANEL_INCHES
    figure = NotebookFigure(figsize=(width * columns, height * rows), dpi=110, layout="constrained")
    axes = figure.subplots(rows, columns, squeeze=False).ravel()
    for panel in axes:
        panel.spines[["top", "right"]].set_visible(False)
    return figure, axes


def plain(text: object) -> str:
    """A user's text as a label: on one line, and never read as mathtext."""
    return "".join(c if c.isprintable() else " " for c in str(text)).replace("$", r"\$")
