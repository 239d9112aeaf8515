"""Read new rows as a model read the rows that it was fitted on."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from fitproof.tables import dates
from fitproof.tables.cells import is_gap
from fitproof.tables.columns import Columns, complete_rows
from fitproof.tables.kinds import Dates, Numbers
from fitproof.tables.labels import match_levels
from fitproof.tables.table import Table, shown
from fitproof.tables.tidying import Cells, holds_text, tidied

_DATES = "dates from "
# No column has this name. Under it stand the user's own marks for a missing value, a line each.
OWN_MARKS = ""


def measures_of(columns: Columns, names: Iterable[str]) -> dict[str, str]:
    """What each column's numbers measure: their unit, or "" for none, or "dates from 1930".

    That year is the first of the hundred that two digits stand for in new rows. After it comes the
    order of day and month, where that is known.
    """
    found, dtypes = {}, columns.table.frame.dtypes
    for name in names:
        kind = columns.table.kinds.get(name)
        found[name] = kind.unit if isinstance(kind, Numbers) else ""
        if dtypes[name].kind not in "biufm" and columns.holds_dates(name):
            days = columns.numbers(name)
            found[name] = f"{_DATES}{1920 + round((days.min() + days.max()) / 2 / 365.25)}"
            if isinstance(kind, Dates) and kind.known_order:
                found[name] += f" {kind.known_order}"
    if marks := columns.table.marks.missing:
        found[OWN_MARKS] = "\n".join(marks)
    return found


def checked_measures(saved: Mapping[str, str]) -> dict[str, str]:
    """Damage raises ValueError, TypeError or AttributeError."""
    for measure in saved.values():
        if are_dates(measure):
            _century_and_order(measure)
    return dict(saved)


def _century_and_order(measure: str) -> tuple[int, str | None]:
    year, _, order = measure.removeprefix(_DATES).partition(" ")
    if order not in ("", "dmy", "mdy", "ymd"):
        raise ValueError(f"{order!r} is no order of a date")
    return int(year), order or None


def are_dates(measure: str) -> bool:
    return measure.startswith(_DATES)


def as_fitted(
    table: Table, levels: Mapping[str, Sequence[str]], measures: Mapping[str, str]
) -> Table:
    """The table with these columns as a model needs them; those with no `levels` are numbers.

    A few new rows cannot tell what a column is, so its levels are matched with the cells as typed.
    A model of format 1 or 2 has no `measures`.
    """
    table.require(levels)
    if marks := measures.get(OWN_MARKS):
        own = replace(table.marks, missing=(*table.marks.missing, *marks.split("\n")))
        again = tidied(replace(table, marks=own), only=levels)
        table = replace(
            again, kinds={**table.kinds, **again.kinds}, typed={**again.typed, **table.typed}
        )
    changed, kinds = dict[str, pd.Series](), dict(table.kinds)
    for name, known in levels.items():
        column = table.frame[name]
        if known:
            changed[name] = _as_labels(table, name, known)
            kinds.pop(name, None)
        elif holds_text(column) and all(is_gap(str(cell)) for cell in column.dropna().unique()):
            changed[name] = pd.Series(np.nan, column.index)
        elif column.count():
            changed |= _as_measured(table, name, measures.get(name))
            if isinstance(kind := Columns(table, np.arange(0)).kind(name), Dates):
                century, order = _century_and_order(measures.get(name, str(dates.POSIX_CENTURY)))
                kind = replace(kind, century=century)
                kinds[name] = replace(kind, order=kind.order or order) if kind.fault else kind
    frame = table.frame.copy(deep=False)
    for name, column in changed.items():
        frame[name] = column.array
    typed = {name: cells for name, cells in table.typed.items() if name not in changed}
    return replace(table, frame=frame, kinds=kinds, typed=typed)


def _as_labels(table: Table, name: str, levels: Sequence[str]) -> pd.Series:
    """A cell that is one of the levels is that level, even if it looks like a mark for a gap."""
    read = table.frame[name]
    column = table.typed.get(name, read)
    if not holds_text(column):
        return column
    cells = Cells.of(column)
    places = np.array([*match_levels(cells.cleaned, levels, exact_first=True), -1])
    if (places[:-1] >= 0).all():
        return pd.Series(pd.Categorical.from_codes(places[cells.codes], pd.Index(levels)))
    is_level = places[cells.codes] >= 0
    are_marks = all(map(is_gap, cells.cleaned))
    others = read.astype(object).where(read.notna() & (not are_marks), None)
    return others.where(~is_level, np.array(levels, object)[places[cells.codes]])


def _as_measured(table: Table, name: str, measure: str | None) -> dict[str, pd.Series]:
    """Refuse a date for a number, a number for a date, and another unit."""
    filled = Columns(table, np.flatnonzero(complete_rows(table, [name])))
    column, typed = table.frame[name], table.typed.get(name)
    if typed is not None and typed.dtype.kind in "iuf" and not are_dates(measure or ""):
        return {name: typed}  # The model took 20240105 for a number.
    if measure is None or column.dtype.kind == "m":
        return {}

    def refuse(advice: str) -> None:
        cells = (column if typed is None else typed).iloc[filled.rows].astype(object)
        filled.refuse(f"Column {shown(name)}", cells.map(_shown_cell), filled.rows >= 0, advice)

    if filled.holds_dates(name) and not are_dates(measure):
        refuse(", a date, but the model was fitted on plain numbers.")
    if are_dates(measure) and not filled.holds_dates(name):
        days = dates.from_digits(filled.numbers(name))
        if np.isnan(days).any():
            refuse(", but the model was fitted on dates. Write one such as 2021-01-01.")
        moments = np.full(len(column), np.datetime64("NaT"), "M8[us]")
        moments[filled.rows] = dates.as_moments(days)
        return {name: pd.Series(moments)}
    kind = table.kinds.get(name)
    if measure and isinstance(kind, Numbers) and kind.unit not in ("", measure):
        refuse(f", but the model was fitted on numbers in {shown(measure)}.")
    return {}


def _shown_cell(cell: object) -> object:
    return cell if isinstance(cell, int | float) else str(cell)
