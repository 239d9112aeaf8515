"""Read new rows as a model read the rows that it was fitted on."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from fitproof.display.language import say
from fitproof.tables.columns import dates
from fitproof.tables.columns.cells import is_gap
from fitproof.tables.columns.kinds import Dates, Numbers
from fitproof.tables.columns.labels import label_of, match_levels
from fitproof.tables.columns.table import Table, shown
from fitproof.tables.columns.tidying import Cells, as_labelled, holds_text, tidied
from fitproof.tables.formula.measures import NO_MEASURES, Measure, Measures
from fitproof.tables.formula.variables import Columns, complete_rows


def as_fitted(
    table: Table, levels: Mapping[str, Sequence[str]], measures: Measures = NO_MEASURES
) -> Table:
    """The table with these columns as a model needs them; those with no `levels` are numbers.

    A few new rows cannot tell what a column is, so its levels are matched with the cells as typed.
    """
    table.require(levels)
    if measures.missing:
        own = replace(table.marks, missing=(*table.marks.missing, *measures.missing))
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
            measure = measures.columns.get(name)
            changed |= _as_measured(table, name, measure)
            if name not in changed and isinstance(
                kind := Columns(table, np.arange(0)).kind(name), Dates
            ):
                fitted = measure or Measure(century=dates.POSIX_CENTURY)
                kind = replace(kind, century=fitted.century)
                kinds[name] = (
                    replace(kind, order=kind.order or fitted.date_order) if kind.fault else kind
                )
    frame = table.frame.copy(deep=False)
    for name, column in changed.items():
        frame[name] = column.array
    typed = {name: cells for name, cells in table.typed.items() if name not in changed}
    return replace(table, frame=frame, kinds=kinds, typed=typed)


def _as_labels(table: Table, name: str, levels: Sequence[str]) -> pd.Series:
    """A cell that is one of the levels is that level, even if it looks like a mark for a gap."""
    read, (kind, typed) = table.frame[name], as_labelled(table, name)
    column = read if typed is None else typed
    if typed is None and table.retyper and column.dtype.kind in "iuf":
        codes, numbers = pd.factorize(column)  # They were typed as they print.
        texts = pd.Index([label_of(number) for number in numbers], dtype=str)
        column = pd.Series(pd.Categorical.from_codes(codes, texts), column.index)
    if not holds_text(column):
        return column
    cells = Cells.of(column, table.coded_now(name))
    places = np.array([*match_levels(cells.cleaned, levels, exact_first=True), -1])
    if (places[:-1] >= 0).all():
        return pd.Series(pd.Categorical.from_codes(places[cells.codes], pd.Index(levels)))
    is_level = places[cells.codes] >= 0
    are_marks = all(map(is_gap, cells.cleaned))
    # As a number, an unseen 3.10 would pass for the level 3.1.
    others = column if isinstance(kind, Numbers) and kind.is_plain else read
    others = others.astype(object).where(read.notna() & (not are_marks), None)
    return others.where(~is_level, np.array(levels, object)[places[cells.codes]])


def _as_measured(table: Table, name: str, measure: Measure | None) -> dict[str, pd.Series]:
    """Refuse a date for a number, a number for a date, and another unit."""
    filled = Columns(table, np.flatnonzero(complete_rows(table, [name])))
    column, typed = table.frame[name], table.typed.get(name)
    takes_dates = measure is not None and measure.takes_dates
    if typed is not None and typed.dtype.kind in "iuf" and not takes_dates:
        return {name: typed}  # The model took 20240105 for a number.
    if measure is None or column.dtype.kind == "m":
        return {}

    def refuse(advice: str) -> None:
        cells = (column if typed is None else typed).iloc[filled.rows].astype(object)
        filled.refuse(
            say(f"Column {shown(name)}", f"列 {shown(name)}"),
            cells.map(_shown_cell),
            filled.rows >= 0,
            advice,
        )

    holds_dates = filled.holds_dates(name)
    if holds_dates and measure.is_serial:
        serials = np.full(len(column), np.nan)
        serials[filled.rows] = filled.numbers(name) + dates.SERIAL_EPOCH
        return {name: pd.Series(serials)}
    if holds_dates and not measure.is_date:
        refuse(
            say(
                ", a date, but the model was fitted on plain numbers.",
                "，这是日期，但模型是用普通数值拟合的。",
            )
        )
    if measure.is_date and not holds_dates:
        days = dates.from_digits(filled.numbers(name))
        if np.isnan(days).any():
            refuse(
                say(
                    ", but the model was fitted on dates. Write one such as 2021-01-01.",
                    "，但模型是用日期拟合的。请写成 2021-01-01 这样的日期。",
                )
            )
        moments = np.full(len(column), np.datetime64("NaT"), "M8[us]")
        moments[filled.rows] = dates.as_moments(days)
        return {name: pd.Series(moments)}
    kind = table.kinds.get(name)
    if measure.unit and isinstance(kind, Numbers) and kind.unit not in ("", measure.unit):
        refuse(
            say(
                f", but the model was fitted on numbers in {shown(measure.unit)}.",
                f"，但模型是用以 {shown(measure.unit)} 为单位的数值拟合的。",
            )
        )
    return {}


def _shown_cell(cell: object) -> object:
    return cell if isinstance(cell, int | float) else str(cell)
