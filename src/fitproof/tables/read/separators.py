"""What parts a text's cells: a mark, or blanks."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice

from fitproof.display.language import say
from fitproof.errors import InputError
from fitproof.tables.columns.numerals import numeral

# The rows that are split in Python to learn a layout: past any title, and still quick.
SAMPLE_ROWS = 200
_SEPARATORS = "\t;|,"  # On a tie the comma loses, as it also turns up inside cells.


def _outside_quotes(gap: str) -> re.Pattern[bytes]:
    return re.compile(f'("[^"\n]*")|{gap}'.encode())


# Headers may hold single spaces where columns are further apart.
_BLANKS = [_outside_quotes(gap) for gap in (r"[ \t]+", r"[ \t]{2,}|\t")]
# pandas is quick only with a separator of one byte. A Chinese keyboard mixes both commas.
_LONG_MARKS = [(gap[:2].strip("|"), _outside_quotes(gap)) for gap in ("::", "，", "，|,", "；")]
# R's write.table quotes its header and its row names, and parts them by one space.
_AS_R_WRITES = re.compile(rb'"[^"\n]*"( "[^"\n]*")*\r?\n"[^"\n]*" [^\s,;|]')

Rows = list[list[str]]
Gap = re.Pattern[bytes] | None


def rows_in(lines: Iterable[bytes], separator: str) -> Iterator[list[str]]:
    try:
        yield from csv.reader(map(bytes.decode, lines), delimiter=separator, skipinitialspace=True)
    except csv.Error as error:
        raise InputError(
            say(
                f"The file is not a table: {error}. Is a quote left open?",
                "该文件不是表格。是否有引号没有闭合？",
            )
        ) from None


def first_rows(content: bytes, separator: str, count: int = SAMPLE_ROWS) -> Rows:
    return list(islice(rows_in(io.BytesIO(content), separator), count))


def filled(row: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in row)


def with_tabs(content: bytes, gap: Gap) -> bytes:
    if gap is None:
        return content
    if gap in _BLANKS:
        content = content.replace("\u3000".encode(), b"  ")
        content = re.sub(rb"(?m)^[ \t]+|(?<![ \t\r])[ \t\r]+$|^\r+$", b"", content)
    return gap.sub((lambda match: match[1] or b"\t") if b'"' in content else b"\t", content)


def separator_of(opening: bytes, has_header: bool) -> tuple[str, Gap]:
    """The separator that cuts the most rows alike; or a tab, and what is to be turned into tabs."""
    if _AS_R_WRITES.match(opening) and b"\t" not in opening:
        return " ", None
    separator, sample = _best_mark(opening)
    to_beat, found = _agreement(sample)[0], None
    for mark, gap in _LONG_MARKS:
        if mark.encode() in opening:
            rows = [row for row in first_rows(with_tabs(opening, gap), "\t") if row]
            count, width = _agreement(rows)
            is_table = len(rows[0]) == width or _has_numbers(rows[1:])
            if is_table and count > max(to_beat - (mark == "::"), len(rows) // 2):
                found, to_beat = gap, count
    # Numbers that are aligned by blanks may have one tab, before a name.
    is_mixed = separator == "\t" and re.search(rb"\d  +[-.\d]+  +[-.\d]", opening[:1000])
    # An empty cell between two tabs is no part of a wider gap, unless every row has it.
    has_gaps = separator == "\t" and to_beat + 1 >= len(sample) > 2
    if has_gaps and not (found or is_mixed) and all(map(any, zip(*sample[1:], strict=False))):
        return separator, None
    found = found or _blanks_between(opening, to_beat - bool(is_mixed), has_header)
    return ("\t", found) if found else (separator, None)


def _agreement(sample: Rows) -> tuple[int, int]:
    """How many rows have the commonest number of cells above one, and that number."""
    widths = Counter(len(row) for row in sample if len(row) > 1 and any(map(str.strip, row)))
    return max(((count, width) for width, count in widths.items()), default=(0, 0))


def _best_mark(opening: bytes) -> tuple[str, Rows]:
    samples = {}
    for separator in _SEPARATORS:
        try:
            if separator == "," or separator.encode() in opening:
                samples[separator] = first_rows(opening, separator)
        except InputError:
            # Under the wrong separator a very wide row is one cell, longer than csv allows.
            if separator == "," and not samples:
                raise
    best = max(reversed(samples), key=lambda mark: (_agreement(samples[mark])[0], mark != ","))
    return best, samples[best]


def _has_numbers(rows: Rows) -> bool:
    return any(numeral(cell) for row in rows for cell in row)


def _blanks_between(opening: bytes, to_beat: int, has_header: bool) -> Gap:
    """The blanks between columns, if they make a table and no mark does as well."""
    if b" " not in opening and "\u3000".encode() not in opening:
        return None
    lines = opening.splitlines(keepends=True)
    if to_beat >= sum(map(bool, map(bytes.strip, lines))):
        return None
    found = None
    for gap in _BLANKS:
        rows = [row for row in first_rows(with_tabs(opening, gap), "\t") if row]
        count, width = _agreement(rows)
        if count <= max(to_beat, len(rows) // 2, has_header):
            continue
        first = next(k for k, row in enumerate(rows) if len(row) == width)
        if any(re.search("[,;|]", cell) and not numeral(cell) for cell in rows[first]):
            continue
        # Under a header of one word, 1 234 or 5 Jan 2024 is one cell. R quotes its row names.
        is_one_column = first and len(rows[first - 1]) == 1 and not lines[-1].startswith(b'"')
        is_plain = width > 3 and not has_header
        if is_one_column and not is_plain and _has_numbers([rows[first]]):
            continue
        if _has_numbers([row for row in rows[first + has_header :] if len(row) == width]):
            found, to_beat = gap, count
    return found
