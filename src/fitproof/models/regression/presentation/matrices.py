"""The coefficients of a model with several equations: a row for each term, a column for each."""

from collections.abc import Sequence

import numpy as np

from fitproof.display import text
from fitproof.display.document import Grid
from fitproof.display.language import local, say
from fitproof.models.regression.fitted import FittedRegression
from fitproof.models.regression.presentation.adjusted_words import ADJUSTED
from fitproof.models.regression.presentation.labels import with_intercept
from fitproof.models.regression.presentation.ratios import log_ratios, per_step, ratio_figures
from fitproof.models.regression.presentation.wording import shown_places
from fitproof.models.results.cells import numbers, star_key, starred


def coefficient_matrices(fit: FittedRegression, columns: list[str]) -> list[Grid]:
    """Estimates over their errors, and ratios over their intervals. `columns` names the rows."""
    labels, places = with_intercept(fit, columns), shown_places(fit)
    rows = places[places < len(labels)].tolist()
    estimates = list(map(starred, fit.coef.tolist(), fit.p_value.tolist()))
    errors = ["-" if each == "-" else f"({each})" for each in numbers(fit.std_error)]
    more = {}
    if (adjusted := fit.adjusted_by_coefficient()) is not None:
        more[local(ADJUSTED)] = list(map(text.p_value, adjusted))
    grids = [_matrix(fit, labels, rows, estimates, errors, say("Coefficients", "回归系数"), more)]
    if (ratio := fit.family.ratio) is not None:
        logs = log_ratios(fit)
        rows, cells = (
            [row for row in rows if row in logs.index],
            np.full((2, len(errors)), "-", object),
        )
        for place, (*ends, step) in zip(logs.index, logs.to_numpy(), strict=True):
            cells[0, place], low, high = ratio_figures(np.array(ends))
            cells[1, place] = "-" if np.isnan(ends[1]) else f"({low}, {high})"
            if place < len(labels):
                labels[place] = per_step(labels[place], step)
        title, pair = local(ratio.title), (cells[0].tolist(), cells[1].tolist())
        grids.append(_matrix(fit, labels, rows, *pair, title[0].upper() + title[1:], {}))
    return grids


def _matrix(
    fit: FittedRegression,
    labels: Sequence[str],
    rows: Sequence[int],
    above: Sequence[str],
    below: Sequence[str],
    title: str,
    more: dict[str, list[str]],
) -> Grid:
    lines, count = [], len(labels)
    for row in rows:
        lines.append([labels[row], *above[row::count], *(each[row] for each in more.values())])
        if set(below[row::count]) != {"-"}:
            lines.append(["", *below[row::count], *[""] * len(more)])
    return Grid([title, *fit.family.equation_classes, *more], lines, title)


def matrix_key(fit: FittedRegression) -> list[str]:
    if not fit.family.equation_classes or fit.root is None:
        return []
    return [
        say(
            f"In brackets are standard errors, and the ratios' 95% intervals. {star_key()}.",
            f"括号内为系数的标准误和比值的 95% 置信区间。{star_key()}。",
        )
    ]


def in_panels(grid: Grid) -> list[Grid]:
    """For a terminal: as many classes at a time as fit on a line."""
    first, *others = zip(grid.header, *grid.rows, strict=True)
    room = text.LINE_WIDTH - max(map(text.width, first))
    count = max(room // (2 + max(text.width(cell) for each in others for cell in each)), 2)
    panels = []
    for start in range(0, len(others), count):
        header, *rows = zip(first, *others[start : start + count], strict=True)
        panels.append(Grid(header, rows, grid.caption))
    return panels
