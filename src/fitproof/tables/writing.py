"""A user's table written out again, with columns of results beside it."""

import csv
import io
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from fitproof.files import write_atomically
from fitproof.tables.cells import NUMBER, is_gap
from fitproof.tables.delimited import Written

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
    # Without the byte-order mark, Excel misreads UTF-8.
    write_atomically(path, with_results(beside, columns).encode("utf-8-sig", "replace"))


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
