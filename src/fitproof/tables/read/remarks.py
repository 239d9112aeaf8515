"""Lines that are prose and no rows: comments anywhere, and notes under the table.

They are taken out of the text before it is parsed, as they may hold any number of separators.
"""

import io
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from fitproof.tables.columns.cells import is_gap
from fitproof.tables.columns.numerals import numeral
from fitproof.tables.read.margins import NOTE, TAIL, stands_for_number
from fitproof.tables.read.separators import SAMPLE_ROWS, Rows, filled, rows_in

_SIGNS = (b"#", b"%", b"//")
_SENTENCE = re.compile(r"(?:\b[^\W\d]+,? ){4}")
# Room for an instrument's whole list of settings, without reading a large file in Python.
_LONGEST_PREAMBLE = 10_000
_ROWS_SEEN, _COLUMNS_SEEN = 20, 12  # Enough to tell which of the first columns hold numbers.


def opening_of(content: bytes, start: int, stop: int | None) -> bytes:
    """The first lines from `start` on, without those that may be comments, unless all may be."""
    lines = islice(io.BytesIO(content), start, min(stop or 10**15, start + _LONGEST_PREAMBLE))
    plain = list(islice((line for line in lines if not line.startswith(_SIGNS)), SAMPLE_ROWS))
    if sum(map(bool, map(bytes.strip, plain))) < 2:
        plain = list(islice(io.BytesIO(content), start, stop or start + SAMPLE_ROWS))
    return b"".join(plain[:SAMPLE_ROWS])


@dataclass(frozen=True)
class Shape:
    """What a table's rows look like: their cells' number, and the places of those with numbers."""

    separator: str
    width: int
    numeric: tuple[int, ...]
    are_signed: bool

    @classmethod
    def of(cls, rows: Rows, separator: str) -> "Shape":
        widths = Counter(len(row) for row in rows if any(row))
        width = max(widths, key=lambda each: (widths[each], each), default=0)
        usual = [row for row in rows if len(row) == width and any(row)]
        usual, numeric = usual[:: len(usual) // _ROWS_SEEN + 1], []
        for k in range(min(width, _COLUMNS_SEEN)):
            cells = [cell for row in usual if not is_gap(cell := row[k].strip())]
            if cells and 2 * sum(numeral(cell) is not None for cell in cells) >= len(cells):
                numeric.append(k)
        signed = sum(row[0].encode().startswith(_SIGNS) for row in usual)
        return cls(separator, width, tuple(numeric), 2 * signed > len(usual))

    def is_comment(self, row: list[str]) -> bool:
        """A row may open with a sign too: #N/A, #ff0000, or % as a unit."""
        first = row[0].strip()
        if is_gap(first) and len(row) == self.width:
            return False
        if len(row) != self.width:
            return True
        if self.are_signed or (first == "%" and filled(row) > 1):
            return False
        is_spaced = re.match(r"(#+|//)(\s|$)", first) is not None
        return 0 in self.numeric or is_spaced or self.is_prose(row)

    def is_prose(self, row: list[str]) -> bool:
        """Whether it lacks the numbers of a row, and is more than a row with gaps."""
        cells = [cell for k in self.numeric if k < len(row) and (cell := row[k].strip())]
        if len(row) == self.width and any(numeral(c) or stands_for_number(c) for c in cells):
            return False
        if sum(numeral(cell) is not None for cell in cells) > len(self.numeric) // 2:
            return False
        return len(row) != self.width or bool(cells)


def without_comments(content: bytes, shape: Shape) -> tuple[bytes, dict[int, list[str]]]:
    """With its comments left empty, so that lines keep their numbers; and their cells by line."""
    starts = (
        content.rfind(b"\n" + sign) + 1 or content.startswith(sign) - 1
        for sign in _SIGNS
        if sign[:1] in content
    )
    if (last := max(starts, default=-1)) < 0:
        return content, {}
    file, kept, comments = io.BytesIO(content), list[bytes](), dict[int, list[str]]()
    rows, is_in_cell = 0, False

    def lines() -> Iterator[bytes]:
        nonlocal is_in_cell
        for line in file:
            if not is_in_cell and line.startswith(_SIGNS):
                cells = next(rows_in([line.rstrip(b"\r\n")], shape.separator))
                if shape.is_comment(cells):
                    comments[rows + 1], line = cells, b"\n"
            kept.append(line)
            is_in_cell = True  # Until the reader has made a row of it.
            yield line

    for _ in rows_in(lines(), shape.separator):
        rows, is_in_cell = rows + 1, False
        if file.tell() > last:
            break
    return (b"".join([*kept, file.read()]) if comments else content), comments


def without_endnotes(content: bytes, sample: Rows, separator: str) -> tuple[bytes, int]:
    """Without the notes at its end, if any has several cells; and how many lines they took."""
    lines = content[-(1 << 14) :].splitlines(keepends=True)[1:][-TAIL:]
    if not any(_opens_note(line, separator) for line in lines):
        return content, 0
    shape, count, cells, most = Shape.of(sample, separator), 0, 0, 0
    is_usual = any(NOTE.match(row[0]) for row in sample[: len(sample) // 2 : 5][1:] if row)
    for k in range(len(lines) - 1, 0, -1):
        if lines[k].count(b'"') % 2:
            break
        row = next(rows_in([lines[k]], separator), [])
        text = " ".join(row).strip()
        is_named = not is_usual and bool(NOTE.match(text) and re.match(r"[^:：]{1,12}[:：]", text))
        if filled(row) > 1 and not (shape.is_prose(row) or (is_named and filled(row) == 2)):
            break
        cells = max(cells, filled(row), 2 * (len(row) > shape.width and bool(text)))
        is_wordy = filled(row) > 1 and not any(map(numeral, row))
        is_note = NOTE.match(text) or (is_wordy and _SENTENCE.search(lines[k].decode()))
        if text and (is_note or not lines[k - 1].strip(separator.encode() + b" \r\n")):
            count, most = len(lines) - k, cells
    # A lone cell parses as a row, and is judged among the rows.
    if most < 2 or shape.width < 2 or count >= len(lines) - 1:
        return content, 0
    return content[: -sum(map(len, lines[-count:]))], count


def _opens_note(line: bytes, separator: str) -> bool:
    text = line.decode(errors="replace").strip(separator + ' "\r\n')
    return not text or bool(NOTE.match(text) or _SENTENCE.search(text))
