"""One more column for a long CSV file in which nothing needs reading with care.

It needs Arrow alone. To import pandas takes as long as all the work on a million rows.
"""

import csv
import os
import re
from collections.abc import Callable, Generator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
from pyarrow import csv as arrow_csv

from fitproof.arrays import Floats, Mask
from fitproof.tables.columns.cells import SUMMARY_LABEL
from fitproof.tables.columns.missing_words import missing_words
from fitproof.tables.columns.options import LARGE_BYTES, LONG_BYTES
from fitproof.tables.columns.runs import parts_beside
from fitproof.tables.columns.texts import (
    bytes_of,
    computed,
    cut,
    floats_in,
    joined,
    matches,
    numbers_in,
    one_text,
    printed_floats,
)
from fitproof.tables.read.plain_rows import (
    WIDEST_PLAIN,
    are_like,
    cell_pattern,
    number_pattern,
    quoted_pattern,
)

# It stays in the cache from one step to the next, and repays the making of the patterns.
_BLOCK_BYTES = 1 << 20
# A subtotal is the largest row in most columns, so a look at a few finds it.
_LEAD_COLUMNS = 3
_NUMBER = f"-?{number_pattern(',')}"
_NUMBERS = f'(?:{_NUMBER}|"{_NUMBER}"|NA|NaN)?'
_TEXTS = f"(?:{cell_pattern(',', not_first='#%/')}|{quoted_pattern(not_first='#%/')})?"
_NAME = r"[^\W\d][\w.]*(?: [\w.()]+)*"
# R and pandas leave the first name empty, over the rows' own labels.
_HEADER = re.compile(rf'(?:{_NAME}|"(?:{_NAME})?")?(?:,(?:{_NAME}|"{_NAME}"))+')
_CODES = pa.dictionary(pa.int32(), pa.string())

Compute = Callable[[Mapping[str, Any]], Floats]


class NotPlain(Exception):
    """The careful reader must take this file."""


@dataclass(eq=False)
class PlainFile:
    """Commas, a header in the first line, and a row to a line.

    Attributes
    ----------
    rows, incomplete
        How many have been written, and how many of those lack a value that is used.
    """

    path: Path
    header_line: str
    header: list[str]
    first_row: list[str]
    ends: list[int]  # Of the header and of each block of lines, before their line breaks.
    rows: int = 0
    incomplete: int = 0

    @classmethod
    def of(cls, path: Path) -> "PlainFile":
        try:
            path = path.expanduser()
            if not (path.is_file() and LONG_BYTES < path.stat().st_size <= LARGE_BYTES):
                raise NotPlain
            with path.open("rb") as file:
                top, first, _ = file.read(LONG_BYTES).split(b"\n", 2)
                ends = _block_ends(file, len(top))
            header, row = (each.decode("utf-8-sig").removesuffix("\r") for each in (top, first))
            names, cells = (next(csv.reader([line]), []) for line in (header, row))
        except (OSError, ValueError, RuntimeError, csv.Error):
            raise NotPlain from None
        is_table = len(set(names)) == len(names) == len(cells) <= WIDEST_PLAIN
        if not (is_table and _HEADER.fullmatch(header)):
            raise NotPlain
        return cls(path, header, names, cells, ends)

    def beside(
        self, name: str, columns: Mapping[str, Sequence[str]], compute: Compute
    ) -> Generator[bytes | memoryview, None, None]:
        """The file's text, in blocks, with a new column. Any block may raise `NotPlain`.

        `compute` gets the `columns`: numbers, or for one with levels the place of each cell's.
        """
        if name in self.header or not set(columns) <= set(self.header):
            raise NotPlain
        yield f"{self.header_line},{name}".encode()
        tallies, leads = [], []
        with ThreadPoolExecutor(pa.cpu_count()) as pool:
            try:
                for text, tally, lead, is_gap in pool.map(
                    lambda ends: self._block(ends, columns, compute), pairwise(self.ends)
                ):
                    tallies.append(tally)
                    leads.append(lead)
                    self.rows += len(is_gap)
                    self.incomplete += int(np.count_nonzero(is_gap))
                    yield text
            finally:
                pool.shutdown(cancel_futures=True)
        if _may_hold_summary(table := np.array(tallies)) or _may_hold_subtotal(leads, table):
            raise NotPlain
        yield b"\n"

    def _lines(self, start: int, end: int) -> bytes:
        """Each led by its line break. A thread reads its own, into memory that it has just used."""
        try:
            with self.path.open("rb") as file:
                file.seek(start)
                content = file.read(end - start)
        except OSError:
            raise NotPlain from None
        if len(content) < end - start or not content.startswith(b"\n"):  # The file has changed.
            raise NotPlain
        return content.replace(b"\r\n", b"\n").removesuffix(b"\r") if b"\r" in content else content

    def _block(
        self, ends: tuple[int, int], columns: Mapping[str, Sequence[str]], compute: Compute
    ) -> tuple[memoryview, list[list[float]], list[Floats], Mask]:
        content = self._lines(*ends)
        # A column that is not used need only stay what its first cell is.
        is_text = {
            name: bool(columns[name]) if name in columns else not re.fullmatch(_NUMBER, cell)
            for name, cell in zip(self.header, self.first_row, strict=True)
        }
        patterns = [_TEXTS if each else _NUMBERS for each in is_text.values()]
        # In quotes NA is a word, which the parser would not tell from a gap.
        if not are_like(one_text(content, 1), patterns, ",", "\n") or b'"NA"' in content:
            raise NotPlain
        types = dict.fromkeys(columns, pa.float64()) | {n: _CODES for n in is_text if is_text[n]}
        table = arrow_csv.read_csv(
            pa.py_buffer(content)[1:],
            read_options=arrow_csv.ReadOptions(
                column_names=self.header, use_threads=False, block_size=2 * len(content)
            ),
            convert_options=arrow_csv.ConvertOptions(
                column_types=types,
                include_columns=list(types),
                check_utf8=False,
                null_values=["", "NA", "NaN"],
            ),
        )
        found = {name: _read(table[name].chunk(0), columns.get(name)) for name in types}
        is_gap, numbers, tally = np.zeros(len(table), bool), [], list[Any]()
        with np.errstate(all="ignore"):
            for name in columns:
                is_gap |= (lacks := found[name] < 0 if is_text[name] else np.isnan(found[name]))
                if not is_text[name]:
                    numbers.append(x := np.where(lacks, 0, found[name]))
                    count = len(x) - np.count_nonzero(lacks)
                    tally.append([count, x.sum(), x.min(), x.max(), x[0], x[-1]])
            values = np.where(is_gap, np.nan, compute(found))
        if not ((np.isfinite(values) | is_gap).all() and np.isfinite(tally).all()):
            raise NotPlain
        breaks = np.flatnonzero(np.frombuffer(content, np.uint8) == ord("\n"))
        lines = cut(content, np.append(breaks, len(content)))
        text = bytes_of(joined([lines, printed_floats(values)], ","))
        return text, tally, numbers[:_LEAD_COLUMNS], is_gap


def _block_ends(file: BinaryIO, first: int) -> list[int]:
    file.seek(-1, os.SEEK_END)
    ends, last = [first], file.tell() + (file.read(1) != b"\n")
    while ends[-1] < last:
        file.seek(ends[-1] + _BLOCK_BYTES)
        line = file.readline()
        ends.append(min(file.tell() - line.endswith(b"\n"), last))
    return ends


def _read(column: Any, levels: Sequence[str] | None) -> Any:
    if levels is None:  # Text that is not used may still mark a row as a summary. N is a "no".
        labels = matches(column.dictionary, f"(?i)^{SUMMARY_LABEL}$")
        if set(computed("filter", column.dictionary, labels).to_pylist()) - {"N", "n"}:
            raise NotPlain
        return None
    if not levels:
        return floats_in(column)
    cells = column.dictionary.to_pylist()
    gaps = ["", *missing_words({*levels, *cells} - {""}, False)]
    places = dict.fromkeys(gaps, -1) | {level: k for k, level in enumerate(levels)}
    if not places.keys() >= set(cells):
        raise NotPlain
    codes = np.array([places[cell] for cell in cells])
    return codes.take(numbers_in(column.indices, np.int32))


def _may_hold_summary(tallies: Floats) -> bool:
    """Whether a row with no label is near the others' sum, or an outer one near their mean."""
    if not tallies.size:
        return False
    counts, sums, least, most, firsts, lasts = tallies.transpose(2, 0, 1)
    total = sums.sum(axis=0)
    mean, ends = total / np.maximum(counts.sum(axis=0), 1), np.array([firsts[0], lasts[-1]])
    largest = np.array([least.min(axis=0), most.max(axis=0)])
    # Beside subtotals, the others add up to twice the total.
    is_total = any((abs(k * largest - total) < 0.1 * abs(largest)).any() for k in (2, 3))
    return bool(is_total or (abs(ends - mean) < 0.01 * abs(mean)).all(axis=1).any())


def _may_hold_subtotal(blocks: list[list[Floats]], tallies: Floats) -> bool:
    """Whether one row is the largest, and the sum of a run beside it, in half the columns."""
    rows, columns = [], list(zip(*blocks, strict=True))
    for parts, tally in zip(columns, tallies.swapaxes(0, 1), strict=False):
        sizes = np.abs(tally[:, 2:4]).max(axis=1)
        # A run ends at a row of half its total, so it stays within the nearest blocks with one.
        own, large = sizes.argmax(), np.flatnonzero(sizes >= sizes.max() / 2)
        first, last = (
            max(large[large < own], default=0),
            min(large[large > own], default=len(sizes)),
        )
        x = np.concatenate(parts[first : last + 1])
        if parts_beside(x, k := int(np.abs(x).argmax())):
            rows.append(k + tally[:first, 0].sum())
    return any(2 * rows.count(k) >= len(columns) for k in rows)
