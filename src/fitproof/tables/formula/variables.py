"""The chosen rows of a table's columns, as numbers or as levels."""

import ast
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import filterfalse
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fitproof.arrays import every, some
from fitproof.display.language import say
from fitproof.errors import InputError
from fitproof.tables.columns import dates
from fitproof.tables.columns.cells import clean
from fitproof.tables.columns.codes import in_use
from fitproof.tables.columns.kinds import EXACT_INTEGERS, Dates, Fault, Kind, Labels, Numbers
from fitproof.tables.columns.labels import label_of, match_levels
from fitproof.tables.columns.table import Table, listed, shown
from fitproof.tables.columns.tidying import Cells, as_labelled, holds_text, kind_in
from fitproof.tables.formula.expressions import quote

# A frame made from an array lies row by row. So many rows stay in the cache for all their columns.
_CACHED_ROWS = 2048


def complete_rows(table: Table, names: Iterable[str]) -> NDArray[np.bool_]:
    """Which rows have a value in every one of the columns."""
    complete = np.ones(len(table), dtype=bool)
    strided = []
    for name in filterfalse(table.is_surely_finite, names):
        if (kind := table.plain_kind(name)) in ("i", "u"):
            continue
        if kind and (numbers := table.plain_numbers(name)) is not None:
            if len(numbers) > _CACHED_ROWS and not numbers.flags.c_contiguous:
                strided.append(numbers)
            else:
                complete &= numbers == numbers
        elif coded := table.coded_now(name):
            complete &= coded.codes >= 0
        else:
            complete &= ~np.asarray(table.column(name).array.isna())
    for start in range(0, len(complete) if strided else 0, _CACHED_ROWS):
        rows = slice(start, start + _CACHED_ROWS)
        for numbers in strided:
            complete[rows] &= ~np.isnan(numbers[rows])
    return complete


@dataclass(frozen=True)
class Columns:
    """A table, seen at the positions `rows`. Knots and breaks go by the rows of the `pool`."""

    table: Table
    rows: NDArray[np.intp]
    pool: NDArray[np.bool_] | None = field(default=None, kw_only=True)

    @property
    def index(self) -> pd.Index:
        """The rows' labels."""
        index = self.table.index
        return index if len(self.rows) == len(index) else index[self.rows]

    def stated(self, node: ast.expr) -> NDArray[Any] | None:
        """Values that stand in for an expression such as lag(x). Rows as they are have none."""
        return None

    def series(self, name: str) -> pd.Series:
        """A column as it is stored."""
        column = self.table.column(name)
        return column if len(self.rows) == len(column) else column.iloc[self.rows]

    def refuse(self, subject: str, values: Any, bad: NDArray[np.bool_], advice: str) -> None:
        """Raise InputError for the first row where `bad` holds, if there is one."""
        if some(bad):
            first = int(bad.argmax())
            value, place = shown(np.asarray(values)[first]), self.table.locate(self.rows[first])
            raise InputError(
                say(
                    f"{subject} has {value} in {place}{advice}",
                    f"{subject} 在{place}的值为 {value}{advice}",
                )
            )

    def kind(self, name: str) -> Kind | None:
        """What a column of text holds, going by all of its rows; None for any other column."""
        if name in self.table.kinds and self.table.coded_now(name):
            return self.table.kinds[name]
        column = self.table.column(name)
        if not holds_text(column):
            return None
        return self.table.kinds.get(name) or kind_in(self.table, Cells.of(column))

    def numbers(self, name: str) -> NDArray[np.float64]:
        """A column as finite float64. Integers are converted, so no power can wrap around."""
        if (values := self.table.plain_numbers(name)) is not None:
            values = values if len(self.rows) == len(values) else values[self.rows]
        elif (column := self.series(name)).dtype.kind in "biuf":
            values = column.to_numpy(dtype=np.float64)
        elif len(column) == 0:
            values = np.empty(0)
        elif _is_temporal(column):
            values = dates.in_days(column)
        else:
            values = self._read(name, column)
        if not (self.table.is_surely_finite(name) or every(is_finite := np.isfinite(values))):
            advice = say(". Correct it, or leave it empty.", "。请更正或留空。")
            self.refuse(
                say(f"Column {shown(name)}", f"列 {shown(name)}"), values, ~is_finite, advice
            )
        return values

    def _read(self, name: str, column: pd.Series) -> NDArray[np.float64]:
        kind, (codes, distinct) = self.kind(name), pd.factorize(column)
        cells = [clean(cell) for cell in distinct]
        if isinstance(kind, Dates):
            self._refuse_fault(name, kind, kind.fault)
            days = kind.days(cells)[codes]
            advice = say(", which is not a date like the others.", "，不像其他值那样是日期。")
            self.refuse(
                say(f"Column {shown(name)}", f"列 {shown(name)}"), column, np.isnan(days), advice
            )
            return np.asarray(days)
        if isinstance(kind, Labels):
            self._refuse_fault(name, kind, kind.fault_as_numbers)
        elif kind is not None:
            return np.array(kind.values(cells, cells), np.float64)[codes]
        try:
            return np.array(cells, np.float64)[codes]
        except ValueError:
            raise InputError(
                say(
                    f"Column {shown(name)} has {shown(cells[0])}, which is not a number.",
                    f"列 {shown(name)} 中的 {shown(cells[0])} 不是数值。",
                )
            ) from None

    def holds_levels(self, name: str) -> bool:
        """Whether a column is a factor. Text that was meant as numbers is refused."""
        if self.table.plain_kind(name) is not None:
            return False
        kind = self.kind(name)
        if isinstance(kind, Labels):
            self._refuse_fault(name, kind, kind.fault)
            return True
        return isinstance(self.table.column(name).dtype, pd.CategoricalDtype)

    def holds_dates(self, name: str) -> bool:
        """Whether a column holds dates, or lengths of time. They count in days."""
        if self.table.plain_kind(name) is not None:
            return False
        return _is_temporal(self.table.column(name)) or isinstance(self.kind(name), Dates)

    def holds_labels(self, name: str) -> bool:
        """Whether a column holds words or dates, and so no measurements."""
        holds_times = getattr(self.kind(name), "holds_times", False)
        return holds_times or self.holds_dates(name) or self.holds_levels(name)

    def holds_codes(self, name: str) -> bool:
        """Whether a column's numbers would lose what tells its rows apart: 01 beside 1."""
        kind = as_labelled(self.table, name)[0]
        return isinstance(kind, Numbers) and kind.blurs_labels

    def labels(self, name: str) -> pd.Series:
        """A column as what tells its rows apart. Where numbers would not, it is as it was typed."""
        (kind, typed), column = as_labelled(self.table, name), self.series(name)
        if isinstance(kind, Dates) and holds_text(column) and not kind.fault:
            cells = list(kind.counts)
            spellings = _firsts(cells, kind.days(cells).tolist())
            return column.map(lambda cell: spellings.get(cell, cell), "ignore")
        if typed is None:
            return column
        typed = typed.iloc[self.rows]
        if isinstance(kind, Numbers) and (kind.is_measured or kind.blurs_labels):
            cells = sorted(kind.counts)
            if not kind.has_padded_twins:  # Those are codes, and sort as a frame's strings do.
                cells.sort(key=kind.value)
            spellings = _firsts(cells, cells if kind.blurs_labels else map(kind.value, cells))
            order = pd.CategoricalDtype(list(dict.fromkeys(spellings.values())))
            return typed.astype(object).map(spellings).astype(order)
        return typed if typed.dtype.kind in "iuf" else column

    def levels(self, name: str) -> tuple[NDArray[np.intp], list[str]]:
        """Each row's code, and the labels of the levels that occur, in their order."""
        if coded := self.table.coded_now(name):
            codes = coded.codes if len(self.rows) == len(coded.codes) else coded.codes[self.rows]
            order = sorted(range(len(labels := coded.labels)), key=labels.__getitem__)
            return in_use(codes, labels, order, are_all_used=codes is coded.codes)
        table = self.table
        if table.plain_kind(name) == "i" and table.retyper is None and name not in table.typed:
            numbers = np.asarray(table.array_at(table.headers.index(name)))
            if found := _counted(numbers if len(numbers) == len(self.rows) else numbers[self.rows]):
                return found
        return self._levels(name, self.labels(name))

    def _levels(self, name: str, column: pd.Series) -> tuple[NDArray[np.intp], list[str]]:
        if column.dtype.kind == "f":
            values = column.to_numpy(dtype=np.float64)
            advice = say(
                ", too large to tell levels apart. Store the column as text.",
                "，数值太大，无法区分各水平。请把该列存为文本。",
            )
            self.refuse(
                say(f"Column {shown(name)}", f"列 {shown(name)}"),
                values,
                abs(values) >= EXACT_INTEGERS,
                advice,
            )
        return factorize(column)

    def positions(self, name: str, levels: list[str]) -> NDArray[np.intp]:
        """Each row's position among the levels that a model has learnt for a column."""
        column = self.labels(name)
        if (
            isinstance(stored := column.array, pd.Categorical)
            and stored.categories.tolist() == levels
        ):
            return np.asarray(stored.codes, np.intp)
        found = self._levels(name, column)
        return self.match(f"Column {shown(name)}", *found, levels, column.dtype.kind == "O")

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
            advice = say(
                f", a level that the model has not seen. It knows {listed(levels)}.",
                f"，这是模型没见过的水平。已知的水平有 {listed(levels)}。",
            )
            self.refuse(subject, np.array(labels)[codes], known < 0, advice)
        return known

    def _refuse_fault(self, name: str, kind: Kind, fault: Fault | None) -> None:
        """The faulty cell may stand in a row that is left out."""
        if fault is None:
            return
        place = kind.places.get(fault.cell)
        if place is None:
            cells = self.table.typed.get(name, self.table.frame[name]).astype(object)
            place = self.table.locate(np.argmax(cells.map(clean).to_numpy() == fault.cell))
        factor, number = (shown(f"{function}({quote(name)})") for function in "CI")
        raise InputError(
            fault.message.format(
                column=shown(name),
                cell=shown(fault.cell),
                place=place,
                factor=factor,
                number=number,
            )
        )


def _firsts(cells: list[str], values: Iterable[object]) -> dict[str, str]:
    """Of the cells that spell one value, as 5 mg and 5mg do, the first stands for all."""
    first: dict[object, str] = {}
    return {cell: first.setdefault(value, cell) for cell, value in zip(cells, values, strict=True)}


def _is_temporal(column: pd.Series) -> bool:
    return column.dtype.kind in "mM" or isinstance(column.dtype, pd.PeriodDtype)


def crossed(
    parts: list[tuple[NDArray[np.intp], list[str]]],
) -> tuple[NDArray[np.intp], list[tuple[str, ...]]]:
    """Each row's mix of levels, and the mixes that occur. The last part varies fastest."""
    cells, mixes = np.zeros(len(parts[0][0]), np.intp), list[tuple[str, ...]]([()])
    for codes, labels in parts:
        cells, pairs = pd.factorize(cells * len(labels) + codes, sort=True)
        places = zip(*np.divmod(pairs, max(len(labels), 1)), strict=True)
        mixes = [(*mixes[before], labels[level]) for before, level in places]
    return cells, mixes


def factorize(column: pd.Series) -> tuple[NDArray[np.intp], list[str]]:
    """Each value's code, and the labels of the distinct values in ascending order."""
    if isinstance(stored := column.array, pd.Categorical) and holds_text(column):
        return in_use(stored.codes, stored.categories.tolist(), range(len(stored.categories)))
    if column.dtype in (np.int64, np.int32) and (found := _counted(column.to_numpy())):
        return found
    codes, values = pd.factorize(column, sort=True)
    if values.dtype.kind in "iu":
        return codes, list(map(str, values.tolist()))
    return codes, [label_of(value) for value in np.asarray(values)]


def _counted(numbers: NDArray[Any]) -> tuple[NDArray[np.intp], list[str]] | None:
    """As `factorize`, for whole numbers in a short range. To count is quicker than to hash."""
    if not len(numbers):
        return None
    least, most = numbers.item(numbers.argmin()), numbers.item(numbers.argmax())
    if most - least >= max(len(numbers), _CACHED_ROWS):
        return None
    is_used, places = np.zeros(most - least + 1, bool), np.subtract(numbers, least, dtype=np.intp)
    is_used[places] = True
    labels = list(map(str, (least + is_used.nonzero()[0]).tolist()))
    return places if every(is_used) else (is_used.cumsum() - 1).take(places), labels
