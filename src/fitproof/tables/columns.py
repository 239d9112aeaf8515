"""The chosen rows of a table's columns, as numbers or as levels."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fitproof.errors import InputError
from fitproof.tables import dates
from fitproof.tables.cells import TRUTH, clean, is_gap, is_text
from fitproof.tables.expressions import quote
from fitproof.tables.layout import mark_in_doubt
from fitproof.tables.numerals import NUMBER, WHOLE, numeral, to_number
from fitproof.tables.options import named
from fitproof.tables.table import Table, listed, shown

EXACT_INTEGERS = 2**53
_FEW_LEVELS = 10
_TIME_OF_DAY = re.compile(r"\d{1,2}:\d\d|\d{4}年|[a-z]{3}-\d\d$", re.IGNORECASE)


def complete_rows(table: Table, names: Iterable[str]) -> NDArray[np.bool_]:
    """Which rows have a value in every one of the columns."""
    complete = np.ones(len(table.frame), dtype=bool)
    for name in names:
        complete &= ~np.asarray(table.frame[name].array.isna())
    return complete


@dataclass(frozen=True)
class Columns:
    """A table, seen at the positions `rows`."""

    table: Table
    rows: NDArray[np.intp]

    def series(self, name: str) -> pd.Series:
        """A column as it is stored."""
        column = self.table.frame[name]
        return column if len(self.rows) == len(column) else column.iloc[self.rows]

    def refuse(self, subject: str, values: Any, bad: NDArray[np.bool_], advice: str) -> None:
        """Raise InputError for the first row where `bad` holds, if there is one."""
        if bad.any():
            first = int(bad.argmax())
            value, place = shown(np.asarray(values)[first]), self.table.locate(self.rows[first])
            raise InputError(f"{subject} has {value} in {place}{advice}")

    def numbers(self, name: str) -> NDArray[np.float64]:
        """A column as finite float64. Integers are converted, so no power can wrap around."""
        column, subject = self.series(name), f"Column {shown(name)}"
        if column.dtype.kind in "biuf":
            values = column.to_numpy(dtype=np.float64)
        elif len(column) == 0:
            values = np.empty(0)
        elif self.holds_dates(name):
            values = self._days(name)
        else:
            self._refuse_doubt(name)
            codes, cells = factorize(column)
            # The reader has converted what it safely could; "1.234" may still be left in doubt.
            stored = isinstance(column.dtype, pd.CategoricalDtype)
            safe = [NUMBER.fullmatch(c) if stored else WHOLE.fullmatch(c) for c in cells]
            if not all(safe):
                self._refuse_text(name, ", which is not a number. Correct it, or leave it empty.")
            values = np.array(cells, dtype=np.float64)[codes]
        self.refuse(subject, values, ~np.isfinite(values), ". Correct it, or leave it empty.")
        return values

    def holds_levels(self, name: str) -> bool:
        """Whether a column is a factor. Text that was meant as numbers is refused."""
        column = self.table.frame[name]  # The mistyped cell may stand in a row that is left out.
        if not is_text(column):
            return isinstance(column.dtype, pd.CategoricalDtype)
        if self.holds_dates(name):
            return False
        self._refuse_doubt(name)
        counts = column.value_counts()
        counts = counts[[not is_gap(str(cell)) for cell in counts.index]]
        cells = [str(cell) for cell in counts.index]

        def mostly(found: Iterable[object]) -> bool:
            return bool(cells) and 2 * counts[list(map(bool, found))].sum() >= counts.sum()

        as_factor = f"If the column holds categories, write {_call('C', name)}."
        if cells and all(WHOLE.fullmatch(cell) for cell in cells):
            if len(cells) > _FEW_LEVELS:
                raise InputError(
                    f"Column {shown(name)} holds numbers stored as text. Convert it, or write "
                    f"{_call('I', name)}. {as_factor}"
                )
        elif mostly(NUMBER.fullmatch(c) or numeral(c) for c in cells) or (
            len(cells) > _FEW_LEVELS and mostly(re.match(r"\W*\d", cell) for cell in cells)
        ):
            self._refuse_text(
                name,
                ", which is not a number like the others. Correct it: use one decimal mark and one "
                f"unit throughout. {as_factor}",
            )
        return True

    def holds_labels(self, name: str) -> bool:
        """Whether a column holds words or dates, and so no measurements."""
        return self.holds_dates(name) or self._holds_times(name) or self.holds_levels(name)

    def levels(self, name: str) -> tuple[NDArray[np.intp], list[str]]:
        """Each row's code, and the labels of the levels that occur, in their order."""
        column = self.series(name)
        if column.dtype.kind == "f":
            values = column.to_numpy(dtype=np.float64)
            advice = ", too large to tell levels apart. Store the column as text."
            self.refuse(f"Column {shown(name)}", values, abs(values) >= EXACT_INTEGERS, advice)
        return factorize(column)

    def positions(self, name: str, levels: list[str]) -> NDArray[np.intp]:
        """Each row's position among the levels that a model has learnt for a column."""
        as_written = self.series(name).dtype.kind == "O"
        return self.match(f"Column {shown(name)}", *self.levels(name), levels, as_written)

    def match(
        self,
        subject: str,
        codes: NDArray[np.intp],
        labels: list[str],
        levels: list[str],
        as_written: bool,
    ) -> NDArray[np.intp]:
        """Turn codes of these labels into positions among the levels, or refuse a new one."""
        known = np.array(match_levels(labels, levels, as_written), dtype=np.intp)[codes]
        if (known < 0).any():
            advice = f", a level that the model has not seen. It knows {listed(levels)}."
            self.refuse(subject, np.array(labels)[codes], known < 0, advice)
        return known

    def _refuse_text(self, name: str, advice: str) -> None:
        """Point at the cell that most likely kept a column from being numbers."""
        filled = Columns(self.table, np.flatnonzero(complete_rows(self.table, [name])))
        codes, cells = factorize(filled.series(name))
        strays = {
            mark: np.array([np.isnan(to_number(c, mark)) and not is_gap(c) for c in cells])[codes]
            for mark in ".,"
        }
        fewest = min(strays.values(), key=lambda stray: stray.sum() or np.inf)
        bad = fewest if fewest.any() else np.array([not WHOLE.fullmatch(c) for c in cells])[codes]
        units = np.array([getattr(numeral(c), "unit", "") for c in cells])[codes]
        if len(set(units)) > 1 and not strays["."].any() & strays[","].any():
            bad = units != pd.Series(units).mode()[0]
        filled.refuse(f"Column {shown(name)}", filled.series(name), bad, advice)

    def _mostly(self, name: str, test: Callable[[str], object]) -> bool:
        column = self.table.frame[name]
        sample = (
            [str(cell) for cell in column.iloc[:1000].dropna()[:100]] if is_text(column) else []
        )
        return 2 * sum(bool(test(cell)) for cell in sample) > len(sample)

    def holds_dates(self, name: str) -> bool:
        """Whether a column holds dates, or lengths of time. They count in days."""
        kind = self.table.frame[name].dtype
        return (
            kind.kind in "mM"
            or isinstance(kind, pd.PeriodDtype)
            or self._mostly(name, dates.looks_like_date)
        )

    def _holds_times(self, name: str) -> bool:
        return self._mostly(name, _TIME_OF_DAY.match)

    def _days(self, name: str) -> NDArray[np.float64]:
        """Every row of the table has a say in the order of day and month."""
        if not is_text(column := self.table.frame[name]):
            return dates.in_days(self.series(name))
        codes, distinct = pd.factorize(column)
        cells, subject = list(map(str, distinct)), f"Column {shown(name)}"
        found = dates.readings(cells, self.table.date_order)
        fewest = min(np.isnan(days).sum() for days in found.values())
        (order, days), *others = ((o, d) for o, d in found.items() if np.isnan(d).sum() == fewest)
        filled = Columns(self.table, np.flatnonzero(codes >= 0))
        filled.refuse(
            subject,
            filled.series(name),
            np.isnan(days)[codes[filled.rows]],
            ", which is not a date like the others.",
        )
        for other, rival in others:
            either = " or ".join(named("date_order", each) for each in (order, other))
            advice = f", which can be read in two ways. Name its order: {either}."
            filled.refuse(subject, filled.series(name), (days != rival)[codes[filled.rows]], advice)
        return np.asarray(days[codes[self.rows]])

    def _refuse_doubt(self, name: str) -> None:
        column = self.table.frame[name]
        if (cell := self.table.doubts.get(name)) is not None:
            row = self.table.locate(np.argmax(column.to_numpy() == cell))
            raise InputError(mark_in_doubt(f"{shown(cell)}, in column {shown(name)}, {row},"))
        if self._holds_times(name):
            raise InputError(
                f"Column {shown(name)} holds times, such as {shown(column.dropna().iloc[0])}, "
                "whose unit is not plain. Turn it into a number, or for categories write "
                f"{_call('C', name)}."
            )


def match_levels(labels: list[str], levels: list[str], exact_first: bool) -> list[int]:
    """Each label's position among the levels, or -1. "01" matches 1, unless that is ambiguous."""
    exact = {level: position for position, level in enumerate(levels)} if exact_first else {}
    by_value: dict[object, int] = {}
    for position, level in enumerate(levels):
        by_value[_value(level)] = -1 if _value(level) in by_value else position
    return [exact.get(label, by_value.get(_value(label), -1)) for label in labels]


def _call(function: str, name: str) -> str:
    return shown(f"{function}({quote(name)})")


def _value(label: str) -> object:
    label = clean(label)
    if WHOLE.fullmatch(label) and len(label) < 100:
        return int(label)
    return TRUTH.get(label.lower(), label) if np.isnan(number := to_number(label)) else number


def factorize(column: pd.Series) -> tuple[NDArray[np.intp], list[str]]:
    """Each value's code, and the labels of the distinct values in ascending order."""
    codes, values = pd.factorize(column, sort=True)
    return codes, [_label(value) for value in np.asarray(values)]


def _label(value: object) -> str:
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    return str(value)
