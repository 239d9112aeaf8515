"""Find the table in delimited text: its separator, its header and its decimal mark."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

import numpy as np

from fitproof.errors import InputError
from fitproof.tables.cells import Marks, clean
from fitproof.tables.numerals import NUMBER, evident_decimal, numeral
from fitproof.tables.options import mark_in_doubt
from fitproof.tables.table import shown

_SEPARATORS = "\t;|,"  # On a tie the comma loses, as it also turns up inside cells.
_SAMPLE_ROWS = 200
# Runs of blanks outside quotes. Headers may hold single spaces where columns are further apart.
_GAPS = [re.compile(rb'("[^"\n]*")|' + gap) for gap in (rb"[ \t]+", rb"[ \t]{2,}|\t")]

Rows = list[list[str]]


@dataclass(frozen=True)
class Layout:
    """
    Attributes
    ----------
    content
        UTF-8.
    top
        The header's place among the rows.
    path
        A long file that holds just this content. pandas reads a path on several threads.
    gap
        The blanks that were turned into tabs.
    before, has_end, words
        For a piece of a file: the lines before it, whether it is the last, and the columns that
        are text in the first.
    """

    content: bytes
    separator: str
    sample: Rows
    top: int
    marks: Marks
    path: Path | None = None
    gap: re.Pattern[bytes] | None = None
    before: int = 0
    has_end: bool = True
    words: tuple[str, ...] = ()

    @classmethod
    def of(
        cls, content: bytes, decimal: str | None, is_sheet: bool = False, path: Path | None = None
    ) -> "Layout":
        """A sheet comes with tabs, and its stored numbers say nothing of how its text is typed."""
        given = content
        if re.search(rb"\r(?!\n)", content[: 1 << 16]) if path else b"\r" in content:
            content = (
                content.replace(b"\r\r\n", b"\n").replace(b"\r\n", b"\n").replace(b"\r", b"\n")
            )
        if content.endswith((b"\n\n", b"\n\r\n", b"\x1a", b"\x1a\n")):
            content = content.rstrip(b"\r\n\x1a")
        separator, sample = (
            ("\t", _sample(content, "\t")) if is_sheet else _choose_separator(content)
        )
        if gap := None if is_sheet else _blanks_between(content, sample):
            content, separator = _with_tabs(content, gap), "\t"
            sample = _sample(content, separator)
        top = _find_header(sample)
        shows = None if is_sheet or decimal else _shown_decimal(sample[top + 1 :], separator)
        return cls(
            content,
            separator,
            sample,
            top,
            Marks(decimal, shows),
            path if content is given else None,
            gap,
        )

    def continued(
        self, content: bytes, before: int, has_end: bool, words: tuple[str, ...]
    ) -> "Layout":
        """A piece of the file that this opens."""
        content = content if self.gap is None else _with_tabs(content, self.gap)
        return replace(self, content=content, before=before, has_end=has_end, words=words)

    @property
    def skipped(self) -> int:
        """The rows of the content above the data."""
        return 0 if self.before else self.top + 1

    def rows(self) -> Iterator[list[str]]:
        return _rows(self.content, self.separator)


def _rows(content: bytes, separator: str) -> Iterator[list[str]]:
    lines = (line.decode() for line in io.BytesIO(content))
    try:
        yield from csv.reader(lines, delimiter=separator, skipinitialspace=True)
    except csv.Error as error:
        raise InputError(f"The file is not a table: {error}. Is a quote left open?") from None


def _sample(content: bytes, separator: str) -> Rows:
    return list(islice(_rows(content, separator), _SAMPLE_ROWS))


def _filled(row: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in row)


def _agreement(sample: Rows) -> tuple[int, int]:
    """How many rows have the commonest number of cells above one, and that number."""
    widths = Counter(len(row) for row in sample if len(row) > 1 and _filled(row))
    return max(((count, width) for width, count in widths.items()), default=(0, 0))


def _choose_separator(content: bytes) -> tuple[str, Rows]:
    """The separator that cuts the most rows into the same number of cells, and those rows."""
    samples = {}
    for separator in _SEPARATORS:
        try:
            if separator == "," or content.find(separator.encode(), 0, 1 << 20) >= 0:
                samples[separator] = _sample(content, separator)
        except InputError:
            # Under the wrong separator a very wide row is one cell, longer than csv allows.
            if separator == "," and not samples:
                raise
    best = max(reversed(samples), key=lambda mark: (_agreement(samples[mark])[0], mark != ","))
    return best, samples[best]


def _with_tabs(content: bytes, gap: re.Pattern[bytes]) -> bytes:
    trimmed = re.sub(
        rb"(?m)^[ \t]+|(?<![ \t\r])[ \t\r]+$|^\r+$", b"", content.replace("\u3000".encode(), b"  ")
    )
    return gap.sub((lambda match: match[1] or b"\t") if b'"' in content else b"\t", trimmed)


def _blanks_between(content: bytes, sample: Rows) -> re.Pattern[bytes] | None:
    """The blanks between columns, if they make a table with a header and no mark does as well."""
    opening, to_beat = (
        b"".join(islice(io.BytesIO(content), _SAMPLE_ROWS))[: 1 << 14],
        _agreement(sample)[0],
    )
    found = None
    for gap in _GAPS:
        rows = [row for row in _sample(_with_tabs(opening, gap), "\t") if row]
        count, width = _agreement(rows)
        full = [row for row in rows if len(row) == width]
        is_headed = count > 1 and not any(
            numeral(cell) or re.search("[,;|]", cell) for cell in full[0]
        )
        has_numbers = any(numeral(cell) for row in full[1:] for cell in row)
        if is_headed and has_numbers and count > max(to_beat, len(rows) // 2):
            found, to_beat = gap, count
    return found


def _find_header(sample: Rows) -> int:
    """The first full row if it is all words, or else the first that is more than half full."""
    # The blank corner above row labels counts as filled.
    counts = [_filled(row) + bool(_filled(row) and not row[0].strip()) for row in sample]
    if not any(counts):
        raise InputError(f"The file is empty, or has no header in its first {_SAMPLE_ROWS} lines.")
    usual = np.quantile([count for count in counts if count], 0.75, method="higher")
    top = next(line for line, count in enumerate(counts) if count >= usual)
    if any(re.match(r"\W*\d", cell) for cell in sample[top]):
        top = next(line for line, count in enumerate(counts) if count > usual / 2)
    if all(NUMBER.fullmatch(cell.strip().replace(",", ".") or "0") for cell in sample[top]):
        raise InputError(f"Line {top + 1} holds numbers, not a header. Add a row of column names.")
    return top


def _shown_decimal(body: Rows, separator: str) -> str | None:
    """The mark in numbers such as 5,68, which cannot be a thousands separator."""
    cells = [
        clean(cell) for row in body for cell in row[:_SAMPLE_ROWS] if "." in cell or "," in cell
    ]
    cells = (
        cells[:: len(cells) // _SAMPLE_ROWS + 1]
        if not any("," in cell for cell in cells)
        else cells
    )
    numerals = [numeral(cell) for cell in cells]
    mark = evident_decimal(numerals)
    doubtful = [
        cell for cell, each in zip(cells, numerals, strict=True) if each and each.doubtful_mark
    ]
    if doubtful and mark is None and separator == ";":
        raise InputError(mark_in_doubt(shown(doubtful[0])))
    return mark
