"""A user's table written out again, with columns of results beside it."""

import csv
import io
import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from numbers import Real
from pathlib import Path
from typing import Any

import pandas as pd

from fitproof.display import text
from fitproof.errors import InputError
from fitproof.files import write_atomically
from fitproof.tables.cells import is_gap
from fitproof.tables.delimited import Written
from fitproof.tables.numerals import NUMBER, to_number

_SHEET_ROWS, _SHEET_COLUMNS = 1_048_576, 16_384
_FORMULA_MARKS = tuple("=+-@＝＋－＠")


def with_results(
    table: Written, results: Mapping[str, Sequence[Any]], show: Callable[[str], str] = str
) -> str:
    """Delimited text with the table's own separator and decimal mark. NaN is an empty cell."""
    width = max(map(len, [table.header, *table.rows.values()]))

    def padded(cells: list[str]) -> list[str]:
        return [as_text(show(cell)) for cell in cells] + [""] * (width - len(cells))

    def written(value: Any) -> str:
        if isinstance(value, str):
            return as_text(show(value))
        return "" if pd.isna(value) else str(value).replace(".", table.decimal)

    output = io.StringIO()
    writer = csv.writer(output, delimiter=table.separator, lineterminator="\n")
    names = [as_text(show(name)) for name in _apart_from(table.header, list(results))]
    writer.writerow(padded(table.header) + names)
    for cells, *values in zip(table.rows.values(), *results.values(), strict=True):
        writer.writerow([*padded(cells), *map(written, values)])
    return output.getvalue()


def write_results(path: Path, results: pd.DataFrame, beside: Written | None = None) -> None:
    """Write a frame's columns to a file. `beside` a user's table, its rows are labelled by line."""
    if beside is None:
        beside = Written(",", ".", [], {line: [] for line in range(len(results))})
    else:
        results = results.astype(object).reindex(list(beside.rows))
    columns = {str(name): values.tolist() for name, values in results.items()}
    if path.suffix.lower() == ".xlsx":
        write_atomically(path, _workbook(beside, columns))
    else:
        separator = {".tsv": "\t", ".csv": beside.separator.replace("\t", ",")}.get(
            path.suffix.lower()
        )
        lines = with_results(replace(beside, separator=separator or beside.separator), columns)
        # Without the byte-order mark, Excel misreads UTF-8.
        write_atomically(path, lines.encode("utf-8-sig", "replace"))


def _workbook(table: Written, results: Mapping[str, Sequence[Any]]) -> bytes:
    """Text goes in as text, so no cell becomes a formula or a link."""
    from xlsxwriter import Workbook

    width, content = max(map(len, [table.header, *table.rows.values()])), io.BytesIO()
    if len(table.rows) >= _SHEET_ROWS or width + len(results) > _SHEET_COLUMNS:
        raise InputError("The table is larger than a sheet can hold. Write it as .csv.")
    with Workbook(content, {"in_memory": True}) as book:
        sheet, bold = book.add_worksheet(), book.add_format({"bold": True})
        names = [
            *table.header,
            *[""] * (width - len(table.header)),
            *_apart_from(table.header, list(results)),
        ]
        for column, name in enumerate(names):
            sheet.write_string(0, column, name, bold)
            sheet.set_column(column, column, min(max(text.width(name) + 2, 12), 40))
        for row, (cells, *values) in enumerate(
            zip(table.rows.values(), *results.values(), strict=True), 1
        ):
            typed = [_stored(cell, table.decimal) for cell in cells]
            for column, value in [*enumerate(typed), *enumerate(values, width)]:
                if isinstance(value, Real) and math.isfinite(value):
                    sheet.write_number(row, column, value)
                elif (
                    not pd.isna(value)
                    and value != ""
                    and sheet.write_string(row, column, str(value))
                ):
                    raise InputError(
                        f"Row {row} has a longer text than a sheet can hold. Write it as .csv."
                    )
        sheet.freeze_panes(1, 0)
    return content.getvalue()


def _stored(cell: str, decimal: str) -> str | float:
    """A plain number as a number. Codes such as 007, and very long ids, stay text."""
    plain = cell.strip().replace(decimal, ".") if decimal == "." or "." not in cell else ""
    is_code = re.fullmatch(r"\+.*|-?0\d.*|-?\d{16,}", plain)
    return to_number(plain) if NUMBER.fullmatch(plain) and not is_code else cell


def as_text(cell: str) -> str:
    """An apostrophe keeps a spreadsheet from running a cell as a formula."""
    start = cell.lstrip()
    if not start.startswith(_FORMULA_MARKS) or is_gap(start):
        return cell
    is_number = NUMBER.fullmatch(start.rstrip().removesuffix("%").replace(",", "."))
    return cell if is_number else f"'{cell}"


def _apart_from(header: list[str], names: list[str]) -> list[str]:
    taken = {name.strip() for name in header}
    while taken.intersection(names):
        names = [f"new_{name}" for name in names]
    return names
