"""A user's table written out again, with columns of results beside it."""

import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial, reduce
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from fitproof.files import write_atomically, write_text
from fitproof.tables.columns.cells import clean
from fitproof.tables.columns.texts import Texts, bytes_of, joined, printed
from fitproof.tables.read.written import Written
from fitproof.tables.write.cells import all_escaped, escaped
from fitproof.tables.write.workbook import workbook
from fitproof.threads import map_threads

# A few megabytes of text: enough to hide the cost of a call, and to share out among threads.
_ROWS_AT_ONCE = 2**16


def with_results(table: Written, results: pd.DataFrame, show: Callable[[str], str] = str) -> str:
    """Delimited text with the table's own separator and decimal mark. NaN is an empty cell.

    Results are labelled by line.
    """
    return b"".join(_delimited(table, results, show)).decode()


def in_pieces(
    pieces: Iterable[tuple[Written, pd.DataFrame]],
    show: Callable[[str], str] = str,
    path: Path | None = None,
) -> Iterator[bytes]:
    """As `with_results`, in UTF-8 and in the form of the first piece."""
    first = None
    for table, results in pieces:
        is_first = first is None
        first = first or replace(_for_file(table, path), split=list, verbatim=None)
        is_alike = (table.header, table.separator) == (first.header, first.separator)
        split, verbatim = partial(_under, first.header, table), table.verbatim if is_alike else None
        aligned = replace(first, lines=table.lines, split=split, verbatim=verbatim)
        yield from _delimited(aligned, results, show, len(first.header), is_first)


def write_pieces(path: Path, pieces: Iterable[tuple[Written, pd.DataFrame]]) -> None:
    write_text(path, in_pieces(pieces, path=path))


def write_results(path: Path, results: pd.DataFrame, beside: Written | None = None) -> None:
    """Write a frame's columns to a file. `beside` a user's table, its rows are labelled by line."""
    if beside is None:
        beside = Written(",", ".", [], np.arange(len(results)))
        results = results.reset_index(drop=True)
    if path.suffix.lower() == ".xlsx":
        columns = [
            cells.tolist() for _, cells in results.astype(object).reindex(beside.lines).items()
        ]
        named = dict(zip(_names(results, beside), columns, strict=True))
        write_atomically(path, workbook(beside, named))
    else:
        write_text(path, _delimited(_for_file(beside, path), results, str))


def _under(header: list[str], table: Written) -> list[Texts]:
    """The columns in the order of another file's header. Empty cells past its end are dropped."""
    if table.header == header:
        own, more = table.columns[: len(header)], table.columns[len(header) :]
        is_used = reduce(pc.or_, (pc.not_equal(c.fill_null(""), "") for c in more), False)
        return own + [pc.if_else(is_used, column, None) for column in more]
    places = {clean(name): place for place, name in enumerate(table.header)}
    return [_column(table, places.get(clean(name), sys.maxsize)) for name in header]


def _column(table: Written, place: int) -> Texts:
    if place < len(table.columns):
        return table.columns[place].fill_null("")
    return pa.nulls(len(table.lines), pa.large_string()).fill_null("")


def _for_file(table: Written, path: Path | None) -> Written:
    separators = {".tsv": "\t", ".csv": table.separator.replace("\t", ",")}
    suffix = "" if path is None else path.suffix.lower()
    mark = separators.get(suffix, table.separator)
    return table if mark == table.separator else replace(table, separator=mark, verbatim=None)


def _delimited(
    table: Written,
    results: pd.DataFrame,
    show: Callable[[str], str],
    width: int | None = None,
    has_header: bool = True,
) -> list[bytes]:
    """Blocks of whole lines, with each row padded to the `width`, or to that of the longest."""
    mark, count = table.separator, len(table.lines)
    verbatim, typed = table.verbatim, []
    if verbatim is not None and (show is str or pc.all(pc.string_is_ascii(verbatim)).as_py()):
        width = len(table.header)
    else:
        width = max(len(table.header), len(table.columns)) if width is None else width
        verbatim, typed = None, [_column(table, k) for k in range(width)] + table.columns[width:]
    index = pd.Index(table.lines)
    if not results.index.equals(index):
        # Beside a gap, a count would turn into a float.
        exact = {name: object for name, dtype in results.dtypes.items() if dtype.kind != "f"}
        results = results.astype(exact).reindex(index)
    values = [column for _, column in results.items()]

    def block(rows: slice) -> bytes:
        cells = [all_escaped(column[rows], mark, show) for column in typed]
        cells = cells if verbatim is None else [verbatim[rows]]
        for column in values:
            found = printed(column.iloc[rows], table.decimal)
            is_safe = column.dtype.kind in "iuf" and table.decimal != mark
            cells.append(found if is_safe else all_escaped(found, mark, show))
        if len(cells) == 1:  # Readers skip a blank line.
            cells[0] = pc.replace_substring_regex(cells[0], "^$", '""')
        return bytes(bytes_of(joined([*cells[:-1], joined([cells[-1], "\n"], "")], mark)))

    names = [*table.header, *[""] * (width - len(table.header)), *_names(results, table)]
    header = (mark.join(escaped(name, mark, show) for name in names) or '""') + "\n"
    blocks = [slice(start, start + _ROWS_AT_ONCE) for start in range(0, count, _ROWS_AT_ONCE)]
    body = map_threads(block, blocks) if blocks else []
    return [header.encode("utf-8", "replace")] * has_header + body


def _names(results: pd.DataFrame, beside: Written) -> list[str]:
    """Apart from those that the table has."""
    names, taken = list(map(str, results.columns)), {name.strip() for name in beside.header}
    while taken.intersection(names):
        names = [f"new_{name}" for name in names]
    return names
