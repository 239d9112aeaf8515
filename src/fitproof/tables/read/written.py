"""A file's cells as they were typed, for writing them out again."""

import codecs
import io
from collections.abc import Callable
from dataclasses import dataclass
from itertools import islice, zip_longest

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from fitproof.arrays import Indices
from fitproof.lazy import lazy
from fitproof.tables.columns.texts import Texts, one_text, printed, split, texts, whole
from fitproof.tables.read.layout import TextLayout
from fitproof.tables.read.plain_rows import WIDEST_PLAIN, are_like, cell_pattern
from fitproof.tables.read.separators import rows_in


@dataclass(frozen=True, eq=False)
class Written:
    """A table with a row for each of its `lines`. `split` gives its columns.

    `verbatim` is each row's own text, where cutting it into cells and writing those would give
    the same again.
    """

    separator: str
    decimal: str
    header: list[str]
    lines: Indices
    split: Callable[[], list[Texts]] = list
    verbatim: Texts | None = None
    date_order: str | None = None

    @lazy
    def columns(self) -> list[Texts]:
        """Past a short row's end they hold nulls."""
        return self.split()

    @lazy
    def rows(self) -> dict[int, list[str]]:
        """The cells by line."""
        rows = zip(self.lines.tolist(), *(c.to_pylist() for c in self.columns), strict=True)
        return {line: [cell for cell in row if cell is not None] for line, *row in rows}


def written_frame(frame: pd.DataFrame) -> Written:
    columns = [printed(column) for _, column in frame.items()]
    return Written(",", ".", list(map(str, frame.columns)), np.arange(len(frame)), columns.copy)


def as_written(layout: TextLayout) -> Written:
    """The header and every row under it, even those that `parse_delimited` skips."""
    file, header = io.BytesIO(layout.content), layout.header
    first = layout.before + layout.skipped + 1
    list(islice(rows_in(file, layout.separator), layout.skipped))
    start, form = file.tell(), (layout.separator.replace(" ", "\t"), layout.marks.likely, header)

    def cut() -> tuple[Indices, list[Texts]]:
        if (columns := _regular_columns(layout, start)) is not None:
            return np.arange(len(columns[0])) + first, columns
        rows = {
            line: row
            for line, row in enumerate(islice(layout.rows(), layout.skipped, None), first)
            if row or (len(header) == 1 and line not in layout.comments)
        }
        return np.array(list(rows), np.intp), [*map(texts, zip_longest(*rows.values()))]

    if (verbatim := _plain_lines(layout, start)) is not None:
        return Written(*form, np.arange(len(verbatim)) + first, lambda: cut()[1], verbatim)
    lines, columns = cut()
    return Written(*form, lines, columns[: layout.beside].copy)


def _plain_lines(layout: TextLayout, start: int) -> Texts | None:
    """The lines from `start` on, if all are full rows of cells that need no quotes or escapes."""
    content, mark, width = layout.content, layout.separator, len(layout.header)
    if not 1 < width <= WIDEST_PLAIN or mark == " " or layout.beside is not None:
        return None
    ending = "\r\n" if content.find(b"\r", start) >= 0 else "\n"
    end = len(content) - len(ending) * content.endswith(ending.encode())
    if end <= start:
        return None
    text, cells = one_text(content, start, end), [f"{cell_pattern(mark)}?"] * width
    return split(text, ending) if are_like(text, cells, mark, ending) else None


def _regular_columns(layout: TextLayout, start: int) -> list[Texts] | None:
    """By Arrow's reader, where it reads as `rows_in` does: each line is a row, and all are full."""
    from pyarrow import csv

    content, width = layout.content, max(map(len, layout.sample), default=0)
    has_lone_return = b"\r" in content and content.count(b"\r") != content.count(b"\r\n")
    is_odd = has_lone_return or content.startswith(codecs.BOM_UTF8, start)
    if is_odd or not width or layout.separator == " ":
        return None
    names, has_quotes = [str(k) for k in range(width)], content.find(b'"', start) >= 0
    try:
        table = csv.read_csv(
            pa.py_buffer(content)[start:],
            csv.ReadOptions(column_names=names),
            csv.ParseOptions(delimiter=layout.separator, newlines_in_values=has_quotes),
            csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string())),
        )
    except ValueError:
        return None
    ends = np.count_nonzero(np.frombuffer(content, np.uint8)[start:-1] == ord("\n"))
    if len(table) != ends + 1:
        return None
    columns = [whole(column) for column in table.columns]
    for k, column in enumerate(columns if content.find(b" ", start) >= 0 else ()):
        if pc.any(pc.starts_with(column, " ")).as_py():
            if has_quotes:  # The space may have stood inside them, or before them.
                return None
            columns[k] = pc.ascii_ltrim(column, " ")
    return columns
