"""Find the table in delimited text: its rows and columns, its header and its decimal mark."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path

from fitproof.display.language import say
from fitproof.errors import InputError
from fitproof.tables.columns.cells import Marks, clean
from fitproof.tables.columns.numerals import evident_decimal, numeral
from fitproof.tables.columns.options import Range, ReadOptions, mark_in_doubt
from fitproof.tables.columns.table import shown
from fitproof.tables.read.heading import (
    ends_in_separator,
    find_header,
    first_of_data,
    has_row_names,
    without_sign,
)
from fitproof.tables.read.remarks import Shape, opening_of, without_comments, without_endnotes
from fitproof.tables.read.separators import (
    SAMPLE_ROWS,
    Gap,
    Rows,
    filled,
    first_rows,
    rows_in,
    separator_of,
    with_tabs,
)

# Most files show their point at a glance, with no look at each cell.
_PLAIN_FRACTIONS = re.compile(r"(?:-?\d*\.\d+\n)*+")
_SURE_POINT = re.compile(r"\.(\d\d?|\d{4,})\n")


@dataclass(frozen=True)
class TextLayout:
    """
    Attributes
    ----------
    content
        UTF-8, with comments left empty, and without what lies outside `cells` or under the table.
    gap, shape
        What was turned into tabs, and how a row is told from a comment.
    header, top, sample
        The columns' names as typed, the number of lines above the data, and its first rows.
    header_line
        Counted from 1; or 0 where the names are made up.
    beside
        The first of the columns that hold notes beside the table.
    comments, endnotes
        The cells of each comment by its line, and how many lines were cut from the end.
    path
        A long file that reads as this content. pandas reads a path on several threads.
    before, has_end, words
        For a piece of a file: the lines before it, whether it is the last, and the columns that
        are text in the first.
    """

    content: bytes
    separator: str
    options: ReadOptions
    is_sheet: bool = False
    gap: Gap = None
    shape: Shape | None = None
    header: list[str] = field(default_factory=list)
    header_line: int = 0
    top: int = 0
    sample: Rows = field(default_factory=list)
    beside: int | None = None
    marks: Marks = field(default_factory=Marks)
    comments: Mapping[int, list[str]] = field(default_factory=dict)
    endnotes: int = 0
    path: Path | None = None
    before: int = 0
    has_end: bool = True
    words: tuple[str, ...] = ()

    @classmethod
    def of(
        cls,
        content: bytes,
        options: ReadOptions,
        is_sheet: bool = False,
        path: Path | None = None,
        has_end: bool = True,
    ) -> "TextLayout":
        """A sheet comes with tabs, and its stored numbers say nothing of how its text is typed."""
        given, cells = content, options.range
        if re.search(rb"\r(?!\n)", content[: 1 << 16]) if path else b"\r" in content:
            content = (
                content.replace(b"\r\r\n", b"\n").replace(b"\r\n", b"\n").replace(b"\r", b"\n")
            )
        if content.endswith((b"\n\n", b"\n\r\n", b"\x1a", b"\x1a\n")):
            content = content.rstrip(b"\r\n\x1a")
        opening = opening_of(content, options.lines_above, cells.bottom if cells else None)
        separator, gap = (
            ("\t", None) if is_sheet else separator_of(opening, options.header is not False)
        )
        if gap and _ends_in_tabs(opening):
            gap = None
        may_have_comments = not (has_end and _lacks_signs(content)) and not (cells and cells.left)
        rows = first_rows(with_tabs(opening, gap), separator) if may_have_comments else None
        shape = None if rows is None else Shape.of(rows, separator)
        found = cls(content, separator, options, is_sheet, gap, shape, has_end=has_end)._trimmed()
        found = found._with_header()
        # pandas skips comments above the data as they stand, unless they hold a quote.
        is_as_given = content is given and not (gap or cells or found.endnotes)
        if found.comments:
            above = islice(io.BytesIO(given), max(found.comments))
            is_as_given &= max(found.comments) <= found.top and b'"' not in b"".join(above)
        decimal = options.decimal
        shows = None if is_sheet or decimal else _shown_decimal(found.sample, separator)
        marks = Marks(decimal, shows, options.missing)
        return replace(found, marks=marks, path=path if is_as_given else None)

    def continued(
        self, content: bytes, before: int, has_end: bool, words: tuple[str, ...]
    ) -> "TextLayout":
        """A piece of the file that this opens."""
        piece = replace(self, content=content, before=before, has_end=has_end, words=words)
        return piece._trimmed()._without_endnotes(self.sample)

    @property
    def skipped(self) -> int:
        """The rows of the content above the data."""
        return 0 if self.before else self.top

    def rows(self) -> Iterator[list[str]]:
        return rows_in(io.BytesIO(self.content), self.separator)

    def _trimmed(self) -> "TextLayout":
        content, comments = with_tabs(self.content, self.gap), dict[int, list[str]]()
        if self.shape is not None:
            content, comments = without_comments(content, self.shape)
        comments = {line + self.before: cells for line, cells in comments.items()}
        found = replace(self, content=content, comments=comments)
        return found if (cells := self.options.range) is None else found._within(cells)

    def _within(self, cells: Range) -> "TextLayout":
        """The lines above the range are left empty, but for the header."""
        text, header = io.StringIO(), self.options.header
        last = None if cells.bottom is None else max(cells.bottom - self.before, 0)
        rows = enumerate(islice(self.rows(), last), self.before + 1)
        csv.writer(text, delimiter=self.separator, lineterminator="\n").writerows(
            row[cells.left : cells.right] if line > cells.top or line == header else []
            for line, row in rows
        )
        comments = {
            line: row[: cells.right]
            for line, row in self.comments.items()
            if line == header or cells.top < line <= (cells.bottom or line)
        }
        return replace(self, content=text.getvalue().encode(), comments=comments)

    def _without_endnotes(self, sample: Rows) -> "TextLayout":
        if not self.has_end:
            return replace(self, endnotes=0)
        content, count = without_endnotes(self.content, sample, self.separator)
        return replace(self, content=content, endnotes=count)

    def _first_rows(self) -> Rows:
        cells = self.options.range
        start = max(self.options.lines_above, cells.top if cells else 0)
        while start + 1 in self.comments or start + 2 in self.comments:
            start += 1
        return first_rows(self.content, self.separator, start + SAMPLE_ROWS)

    def _with_header(self) -> "TextLayout":
        rows = self._first_rows()
        found = self._without_endnotes(rows[self.options.lines_above :])
        rows = found._first_rows() if found.endnotes else rows
        named, cells = self.options.header, self.options.range
        if cells and not any(map(any, rows)):
            raise InputError(
                say(
                    f"There is nothing in cells={self.options.cells!r}.",
                    f"cells={self.options.cells!r} 范围内没有内容。",
                )
            )
        apart = None if cells else _empty_column(rows[self.options.lines_above :])
        left = rows if apart is None else [row[:apart] for row in rows]
        if named is False:
            top = first_of_data(left)
            beside = apart if apart and _are_notes([], rows[top:], apart) else None
            header = _made_up([row[:beside] for row in rows[top:]], is_exact=cells is not None)
            return replace(found, header=header, top=top, sample=rows[top:], beside=beside)
        line = int(named) if named else find_header(left, self.comments) + 1
        header = self.comments.get(line) or (rows[line - 1] if line <= len(rows) else [])
        if not any(map(clean, header)):
            state = (
                say("is empty", "是空行")
                if line <= len(rows)
                else say(
                    f"is past the last, line {len(rows)}", f"超出了最后一行（第 {len(rows)} 行）"
                )
            )
            raise InputError(
                say(
                    f"Line {line} {state}, so header= cannot name it.",
                    f"第 {line} 行{state}，不能用 header= 指定为表头。",
                )
            )
        top = max(line, cells.top if cells else 0)
        body = rows[top:]
        header = without_sign(header, body, len(self.comments.keys() - {line}) > 0)
        if len(header) < max(map(len, body), default=0):
            is_quoted = self.content[self.content.rfind(b"\n", 0, -1) + 1 :].startswith(b'"')
            may_have_names = has_row_names(header, body, bool(named) or is_quoted, self.separator)
            if may_have_names and not ends_in_separator(header, body, cells):
                header = ["", *header]
        beside = apart if apart and _are_notes(header, body, apart) else _remarks(header, body)
        header = header[:beside]
        return replace(found, header=header, header_line=line, top=top, sample=body, beside=beside)


def _ends_in_tabs(opening: bytes) -> bool:
    """Whether every row has one tab more than the header, at its end. That is no padding."""
    lines = (line for line in opening.splitlines() if line and not line.startswith(b"#"))
    tabs, rows = next(lines, b"").count(b"\t"), islice(lines, SAMPLE_ROWS - 1)
    return tabs > 0 and all(row.endswith(b"\t") and row.count(b"\t") == tabs + 1 for row in rows)


def _lacks_signs(content: bytes) -> bool:
    return b"#" not in content and b"%" not in content and b"/" not in content


def _made_up(rows: Rows, is_exact: bool) -> list[str]:
    """x1, x2 and so on. Empty columns at the sides are none of the table's, unless named so."""
    width = Counter(len(row) for row in rows if filled(row)).most_common(1)[0][0]
    used = [k for k in range(width) if is_exact or any(_cells(rows, k))] or [0]
    return [""] * used[0] + [f"x{k + 1}" for k in range(used[-1] + 1 - used[0])]


def _cells(rows: Rows, k: int) -> Iterator[str]:
    return (cell for row in rows if k < len(row) and (cell := row[k].strip()))


def _empty_column(rows: Rows) -> int | None:
    """The first that parts a table from something at its right, which is in few of the rows."""
    rows = [row for row in rows if any(row)]
    is_used = [any(_cells(rows, k)) for k in range(max(map(len, rows), default=0))]
    for k in (k for k in range(1, len(is_used)) if is_used[k - 1] and not is_used[k]):
        left, right = (sum(any(row[at]) for row in rows) for at in (slice(k), slice(k, None)))
        if 0 < 2 * right <= left:
            return k
    return None


def _are_notes(header: list[str], body: Rows, start: int) -> bool:
    """Past an empty column, a name with several numbers under it is still one of the table's."""
    named = (k for k in range(start, len(header)) if header[k].strip())
    counts = (sum(numeral(cell) is not None for cell in _cells(body, k)) for k in named)
    return all(count < min(3, len(body)) for count in counts)


def _remarks(header: list[str], body: Rows) -> int | None:
    """Where a few words stand right beside the table. A stray separator would lengthen its row."""
    start = max(k for k, name in enumerate(header) if clean(name)) + 1
    if start == len(header) or any(len(row) not in (0, len(header)) for row in body):
        return None
    cells = [cell for k in range(start, len(header)) for cell in _cells(body, k)]
    are_remarks = 0 < 2 * len(cells) <= len(body) and not any(map(numeral, cells))
    return start if are_remarks else None


def _shown_decimal(body: Rows, separator: str) -> str | None:
    """The mark in numbers such as 5,68, which cannot be a thousands separator."""
    cells = [cell for row in body for cell in row[:SAMPLE_ROWS] if "." in cell or "," in cell]
    if _PLAIN_FRACTIONS.fullmatch(text := "\n".join(cells) + "\n") and _SURE_POINT.search(text):
        return "."
    cells = [clean(cell) for cell in cells]
    cells = (
        cells[:: len(cells) // SAMPLE_ROWS + 1] if not any("," in cell for cell in cells) else cells
    )
    numerals = [numeral(cell) for cell in cells]
    mark = evident_decimal(numerals)
    doubtful = [
        cell for cell, each in zip(cells, numerals, strict=True) if each and each.doubtful_mark
    ]
    if doubtful and mark is None and separator == ";":
        raise InputError(mark_in_doubt(shown(doubtful[0])))
    return mark
