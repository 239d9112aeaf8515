"""A table of measurements, for the models that have no formula."""

import os
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd

from fitproof.arrays import LARGEST, Floats, Indices, real_array, refuse_entry
from fitproof.display.language import say
from fitproof.errors import InputError
from fitproof.tables.columns.notes import bearing_on
from fitproof.tables.columns.table import Table, listed
from fitproof.tables.columns.totals import refuse_totals
from fitproof.tables.formula.attrition import Attrition
from fitproof.tables.formula.variables import Columns, complete_rows
from fitproof.tables.reading import read_table

# A shorter run such as 1, 2, 3 may be data; and fewer rows show no relation between columns.
_FEWEST_SERIAL, _FEWEST_ROWS = 5, 3


@dataclass(frozen=True, eq=False)
class Measurements:
    """Finite numbers, with a row for each observation.

    Attributes
    ----------
    values
        Never to be written to: it may be the caller's own array.
    names, index
        The columns' names and the rows' labels. An array's names are x0, x1 and so on.
    rows
        The positions in the data of the rows that were kept.
    table
        None for an array.
    heading
        The name of the caller's index of columns, one for each of its levels.
    """

    values: Floats
    names: tuple[str, ...]
    index: pd.Index
    rows: Indices
    notes: tuple[str, ...] = ()
    table: Table | None = None
    heading: tuple[Hashable, ...] = ()

    @property
    def labels(self) -> pd.Index:
        """The names, as the caller's own frame has them."""
        own = {} if self.table is None else self.table.labels
        labels = pd.Index([own.get(name, name) for name in self.names])
        return labels.set_names(self.heading) if len(self.heading) == labels.nlevels else labels


def is_table(data: Any) -> bool:
    return isinstance(data, Table | Mapping | str | os.PathLike) or hasattr(data, "columns")


def measurements(
    data: Any,
    columns: Sequence[str] | None = None,
    *,
    keep_gaps: bool = False,
    is_fitted: bool = True,
) -> Measurements:
    """The numeric columns of a frame, dict or file; or a matrix as it is.

    Unless `columns` names them, columns of words and a file's row numbers are left out, with a
    note. So are a table's incomplete rows. With `keep_gaps` they stay, and NaN marks the gaps.
    Rows that a model `is_fitted` to must not be totals of the others.
    """
    if not is_table(data):
        if columns is not None:
            raise InputError(
                say(
                    "columns= names a table's columns, but data is an array.",
                    "columns= 用于指定表格的列，但 data 是数组。",
                )
            )
        return _of_array(data, keep_gaps)
    table = read_table(data)
    names, notes = _usable(table) if columns is None else (chosen(columns), [])
    table.require(names)
    values = numbers_in(table, names)
    rows = np.arange(len(values)) if keep_gaps else np.flatnonzero(complete_rows(table, names))
    lost = len(values) - len(rows)
    attrition = Attrition.of(((table, name) for name in names), len(rows), lost)
    with attrition.named_first():
        if not len(rows):
            raise no_complete_row(names)
        if is_fitted and lost >= len(rows) < _FEWEST_ROWS:
            raise InputError(
                say(
                    "That is too few. Choose other columns with columns=.",
                    "行数太少。请用 columns= 另选几列。",
                )
            )
    if is_fitted:
        refuse_totals(table, names, rows)
    if lost:
        values = values[rows]
        notes += [rows_lost(lost), *attrition.notes]
    heading = tuple((data if isinstance(data, pd.DataFrame) else table.frame).columns.names)
    return Measurements(
        values,
        tuple(names),
        table.frame.index[rows],
        rows,
        (*bearing_on(set(names), table.notes), *notes),
        table,
        heading,
    )


def numbers_in(table: Table, names: Sequence[str], order: Literal["C", "F"] = "C") -> Floats:
    """NaN marks the gaps."""
    values = np.full((len(table.frame), len(names)), np.nan, order=order)
    for place, name in enumerate(names):
        filled = Columns(table, np.flatnonzero(complete_rows(table, [name])))
        numbers = filled.numbers(name)
        values[slice(None) if len(numbers) == len(values) else filled.rows, place] = numbers
        filled.refuse(
            say(f"Column {name!r}", f"列 {name!r}"),
            numbers,
            np.abs(numbers) > LARGEST,
            say(". Rescale it.", "。请调整量纲。"),
        )
    return values


def no_complete_row(names: Sequence[str]) -> InputError:
    return InputError(
        say(
            f"No row has a value in every one of {listed(names)}. Choose with columns=.",
            f"没有任何一行在 {listed(names)} 上都有值。请用 columns= 选列。",
        )
    )


def rows_lost(count: int) -> str:
    return say(
        f"{count} {'row' if count == 1 else 'rows'} left out for a missing value.",
        f"有 {count} 行因含有缺失值而未参与计算。",
    )


def chosen(columns: Sequence[str]) -> list[str]:
    names = [columns] if isinstance(columns, str) else [str(name) for name in columns]
    if not names or len(set(names)) < len(names):
        raise InputError(
            say(
                "columns must name at least one column, and each only once.",
                "columns 至少要指定一列，且不能重复。",
            )
        )
    return names


def _usable(table: Table) -> tuple[list[str], list[str]]:
    table.require(table.frame.columns)
    every = Columns(table, np.arange(len(table.frame)))
    empty = [name for name, column in table.frame.items() if column.isna().all()]
    words = [name for name in table.frame if name not in empty and every.holds_labels(str(name))]
    serial = [
        name
        for name in table.frame.columns[:1]
        if table.lines is not None and counts_rows(table.frame[name])
    ]
    return apart_from(list(table.frame), empty, words, serial)


def apart_from(
    headers: list[Any], empty: Sequence[Any], words: Sequence[Any], serial: Sequence[Any]
) -> tuple[list[str], list[str]]:
    """The columns that hold measurements, and notes on the others."""
    names = [str(name) for name in headers if name not in (*empty, *words, *serial)]
    if not names:
        raise InputError(
            say(
                f"No column holds measurements. The columns are {listed(headers)}.",
                f"没有数值型的测量列。现有的列为 {listed(headers)}。",
            )
        )
    causes: list[tuple[Sequence[object], str, str]] = [
        (empty, "empty", "空列"),
        (words, "not numbers", "不是数值"),
        (serial, "row numbers", "行号"),
    ]
    return names, [
        say(
            f"Left out, as {english}: {listed(found).english}.",
            f"未使用的列（{chinese}）：{listed(found).chinese}。",
        )
        for found, english, chinese in causes
        if found
    ]


def counts_rows(column: pd.Series) -> bool:
    if column.dtype.kind not in "iuf" or len(column) < _FEWEST_SERIAL:
        return False
    return bool((np.diff(column.to_numpy(np.float64)) == 1).all())


def _of_array(data: Any, keep_gaps: bool) -> Measurements:
    if keep_gaps and np.ma.isMaskedArray(data):
        data = np.ma.filled(data.astype(np.float64), np.nan)
    values = real_array(data, "data").astype(np.float64, copy=False)
    if values.ndim != 2 or not values.size:
        raise InputError(
            say(
                f"data must have rows and columns, but its shape is {values.shape}.",
                f"data 必须有行和列，但其形状为 {values.shape}。",
            )
        )
    if not -LARGEST <= values.min() <= values.max() <= LARGEST:
        is_bad = np.abs(values) > LARGEST if keep_gaps else ~(np.abs(values) <= LARGEST)
        for i, j in np.argwhere(is_bad)[:1]:
            raise refuse_entry(
                "data", values[i, j], say(f"row {i}, column {j}", f"第 {i} 行第 {j} 列")
            )
    names = tuple(f"x{j}" for j in range(values.shape[1]))
    return Measurements(values, names, pd.RangeIndex(len(values)), np.arange(len(values)))
