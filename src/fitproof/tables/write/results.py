"""A user's table written out again, with columns of results beside it."""

import codecs
import csv
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import pandas as pd

from fitproof.files import replacing, write_atomically
from fitproof.tables.columns.cells import clean, is_gap
from fitproof.tables.columns.numerals import NUMBER
from fitproof.tables.read.delimited import Written
from fitproof.tables.write.workbook import workbook

# A row of plain numbers needs no escapes, and one match is quicker than a look at each cell.
_NUMBERS = re.compile(r"(?:(?:-?[0-9]+(?:\.[0-9]+)?(?:e[-+][0-9]+)?)?,)*")
_FORMULA_MARKS = tuple("=+-@＝＋－＠")


def with_results(
    table: Written, results: Mapping[str, Sequence[Any]], show: Callable[[str], str] = str
) -> str:
    """Delimited text with the table's own separator and decimal mark. NaN is an empty cell."""
    return _delimited(table, results, show, max(map(len, [table.header, *table.rows.values()])))


def in_pieces(
    pieces: Iterable[tuple[Written, pd.DataFrame]],
    show: Callable[[str], str] = str,
    path: Path | None = None,
) -> Iterator[str]:
    """As `with_results`, in the form of the first piece. Results are labelled by line."""
    first = None
    for table, results in pieces:
        is_first, first = first is None, first or replace(_for_file(table, path), rows={})
        aligned = replace(first, rows=_under(first.header, table))
        yield _delimited(aligned, _columns(results, table), show, len(first.header), is_first)


def write_pieces(path: Path, pieces: Iterable[tuple[Written, pd.DataFrame]]) -> None:
    with replacing(path) as file:
        file.write(codecs.BOM_UTF8)
        for lines in in_pieces(pieces, path=path):
            file.write(lines.encode("utf-8", "replace"))


def _under(header: list[str], table: Written) -> dict[int, list[str]]:
    """The rows with their cells in the order of another file's header."""
    if table.header == header:
        width = len(header)
        return {k: row if any(row[width:]) else row[:width] for k, row in table.rows.items()}
    places = {clean(name): place for place, name in enumerate(table.header)}
    order = [places.get(clean(name), sys.maxsize) for name in header]
    return {k: [row[j] if j < len(row) else "" for j in order] for k, row in table.rows.items()}


def _for_file(table: Written, path: Path | None) -> Written:
    separators = {".tsv": "\t", ".csv": table.separator.replace("\t", ",")}
    suffix = "" if path is None else path.suffix.lower()
    return replace(table, separator=separators.get(suffix, table.separator))


def _columns(results: pd.DataFrame, beside: Written) -> dict[str, list[Any]]:
    results = results.astype(object).reindex(list(beside.rows))
    return {str(name): values.tolist() for name, values in results.items()}


def _delimited(
    table: Written,
    results: Mapping[str, Sequence[Any]],
    show: Callable[[str], str],
    width: int,
    has_header: bool = True,
) -> str:
    def padded(cells: list[str]) -> list[str]:
        line = ",".join(cells)
        is_plain = _NUMBERS.fullmatch(line + ",") and line.count(",") < len(cells)
        safe = cells if is_plain else [as_text(show(cell)) for cell in cells]
        return safe + [""] * (width - len(cells))

    def written(value: Any) -> str:
        if isinstance(value, str):
            return as_text(show(value))
        return "" if pd.isna(value) else str(value).replace(".", table.decimal)

    lines: list[str] = []
    # Only a character of the line's end makes `csv` quote a cell, so its own \r\n is changed after.
    output = SimpleNamespace(write=lambda line: lines.append(line[:-2] + "\n"))
    writer = csv.writer(output, delimiter=table.separator)
    names = [as_text(show(name)) for name in _apart_from(table.header, list(results))]
    if has_header:
        writer.writerow(padded(table.header) + names)
    for cells, *values in zip(table.rows.values(), *results.values(), strict=True):
        writer.writerow([*padded(cells), *map(written, values)])
    return "".join(lines)


def write_results(path: Path, results: pd.DataFrame, beside: Written | None = None) -> None:
    """Write a frame's columns to a file. `beside` a user's table, its rows are labelled by line."""
    if beside is None:
        beside = Written(",", ".", [], {line: [] for line in range(len(results))})
        results = results.reset_index(drop=True)
    columns = _columns(results, beside)
    if path.suffix.lower() == ".xlsx":
        names = _apart_from(beside.header, list(columns))
        write_atomically(path, workbook(beside, dict(zip(names, columns.values(), strict=True))))
    else:
        lines = with_results(_for_file(beside, path), columns)
        # Without the byte-order mark, Excel misreads UTF-8.
        write_atomically(path, lines.encode("utf-8-sig", "replace"))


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
