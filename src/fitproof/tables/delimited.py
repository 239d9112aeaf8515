"""Find the table in delimited text: its separator, header, decimal mark and rows."""

import csv
import io
import re
import warnings
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from fitproof.errors import InputError
from fitproof.tables.cells import NUMBER, clean, is_text, tidy
from fitproof.tables.margins import find_empty, find_footnotes, find_summaries
from fitproof.tables.table import Table, listed, shown

_SEPARATORS = "\t;|,"  # On a tie the comma loses, as it also turns up inside cells.
_SAMPLE_ROWS = 200
_MARGINS = {
    "empty": find_empty,
    "a footnote": find_footnotes,
    "a summary of other rows": find_summaries,
}
_FRACTION = re.compile(r"[-+−]?\d*([.,])\d+([eE][-+]?\d+)?")
_MAYBE_THOUSANDS = re.compile(r"[-+−]?[1-9]\d{0,2}[.,]\d{3}")

# Before 3.1 pandas rounds some numbers wrongly, and cuts off a long row that opens a piece.
_PANDAS = tuple(map(int, pd.__version__.split(".")[:2]))
_EXACT: dict[str, Any] = (
    {} if _PANDAS >= (3, 1) else {"float_precision": "round_trip", "low_memory": False}
)

Rows = list[list[str]]


@dataclass(frozen=True)
class Written:
    """A file's table with every cell as it was typed. `rows` holds them by line."""

    separator: str
    decimal: str
    header: list[str]
    rows: dict[int, list[str]]


def as_written(text: str, decimal: str | None) -> Written:
    """The header and every row under it, even those that `parse_delimited` skips."""
    content, separator, sample, top, decimal = _layout(text, decimal)
    body = enumerate(islice(_rows(content, separator), top + 1, None), start=top + 2)
    rows = {line: row for line, row in body if row or len(sample[top]) == 1}
    return Written(separator, decimal, sample[top], rows)


def _layout(text: str, decimal: str | None) -> tuple[bytes, str, Rows, int, str]:
    """The content, its separator, its first rows, the header's place and the decimal mark."""
    content = text.encode().rstrip(b"\r\n\x1a")
    if b"\r" in content:
        content = content.replace(b"\r\r\n", b"\n").replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    separator, sample = _choose_separator(content)
    top = _find_header(sample)
    return content, separator, sample, top, decimal or _choose_decimal(sample[top + 1 :], separator)


def parse_delimited(text: str, decimal: str | None) -> Table:
    """Read the one table in a file's text, with a note on everything left out."""
    content, separator, sample, top, decimal = _layout(text, decimal)
    header = [clean(cell) for cell in sample[top]]
    width = max(map(len, sample[top:]))
    frame = _parse_body(content, separator, decimal, top, width)
    notes = [_skipped(list(range(1, top + 1)), "above the header")]
    for reason, find in _MARGINS.items():
        if len(frame) and (margin := find(frame, decimal)):
            frame = frame.drop(index=margin)
            notes.append(_skipped(margin, reason))
    if frame.empty:
        raise InputError("The file has a header but no rows of data.")
    _refuse_short_rows(frame, content, separator, header)
    _refuse_swallowed_rows(frame, content, separator)
    notes += _name_columns(frame, header)
    for position, (_, column) in enumerate(frame.items()):
        if is_text(column):
            column, note = tidy(column, decimal)
            frame.isetitem(position, column.array)
            notes.append(note)
    lines = frame.index.to_numpy()
    return Table(frame.reset_index(drop=True), tuple(filter(None, notes)), lines)


def _rows(content: bytes, separator: str) -> Iterator[list[str]]:
    lines = (line.decode() for line in io.BytesIO(content))
    try:
        yield from csv.reader(lines, delimiter=separator, skipinitialspace=True)
    except csv.Error as error:
        raise InputError(f"The file is not a table: {error}. Is a quote left open?") from None


def _filled(row: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in row)


def _choose_separator(content: bytes) -> tuple[str, Rows]:
    """The separator that cuts the most rows into the same number of cells, and those rows."""

    def agreement(separator: str) -> int:
        widths = Counter(len(row) for row in samples[separator] if len(row) > 1 and _filled(row))
        return max(widths.values(), default=0)

    samples = {}
    for separator in _SEPARATORS:
        try:
            if separator == "," or content.find(separator.encode(), 0, 1 << 20) >= 0:
                samples[separator] = list(islice(_rows(content, separator), _SAMPLE_ROWS))
        except InputError:
            # Under the wrong separator a very wide row is one cell, longer than csv allows.
            if separator == "," and not samples:
                raise
    best = max(reversed(samples), key=lambda mark: (agreement(mark), mark != ","))
    return best, samples[best]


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


def _choose_decimal(body: Rows, separator: str) -> str:
    """The mark in numbers such as 5,68, which cannot be a thousands separator."""
    cells = (cell.strip() for row in body for cell in row[:_SAMPLE_ROWS])
    fractions = [match for cell in cells if (match := _FRACTION.fullmatch(cell))]
    sure = Counter(match[1] for match in fractions if not _MAYBE_THOUSANDS.fullmatch(match[0]))
    if fractions and not sure and separator == ";":
        raise InputError(
            f"The mark in {shown(fractions[0][0])} may set off decimals or thousands. "
            "Name the decimal mark with decimal=, or save the file with commas between columns."
        )
    return "," if sure[","] > sure["."] else "."


def _parse_body(content: bytes, separator: str, decimal: str, top: int, width: int) -> pd.DataFrame:
    """The rows under the header, labelled by line, with columns labelled by position."""

    def parse(columns: list[int] | None) -> pd.DataFrame:
        body: pd.DataFrame = pd.read_csv(
            io.BytesIO(content),
            sep=separator,
            decimal=decimal,
            header=None,
            names=range(width),
            skiprows=top + 1,
            skip_blank_lines=False,
            skipinitialspace=True,
            keep_default_na=False,
            na_values=[""],
            dtype=dict.fromkeys(columns, object) if columns else None,
            **_EXACT,
        )
        return body

    try:
        with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
            frame = parse(None)
        # pandas types a long file piece by piece, so a column may mix numbers with text.
        mixed = [
            position
            for position, (_, column) in enumerate(frame.items())
            if column.dtype == object and pd.api.types.infer_dtype(column) != "string"
        ]
        frame = parse(mixed) if mixed else frame
    except (pd.errors.ParserError, OverflowError) as error:
        cause = str(error).split("C error: ")[-1].strip()
        raise InputError(
            f"The file's rows do not line up ({cause}). Look for a stray separator or quote."
        ) from None
    frame.index = pd.RangeIndex(top + 2, top + 2 + len(frame))
    return frame


def _skipped(lines: list[int], reason: str) -> str:
    plural = "s" if len(lines) > 1 else ""
    return f"Skipped line{plural} {listed(lines)}: {reason}." if lines else ""


def _refuse_short_rows(frame: pd.DataFrame, content: bytes, mark: str, header: list[str]) -> None:
    """pandas pads a short row at its end, but the lost cell may have stood anywhere."""
    width = max(position for position, name in enumerate(header) if name) + 1
    suspects = set(frame.index[frame[width - 1].isna()].tolist())
    for line, row in enumerate(islice(_rows(content, mark), max(suspects, default=0)), start=1):
        if 0 < len(row) < width and line in suspects:
            raise InputError(
                f"Line {line} has {len(row)} of the header's {width} cells: "
                f"{shown(mark.join(row))}. Add the separators of its empty cells, or remove it."
            )


def _refuse_swallowed_rows(frame: pd.DataFrame, content: bytes, mark: str) -> None:
    """Two stray quotes, such as ditto marks, turn the rows between them into one cell."""
    if frame.shape[1] < 3 or b'"' not in content:
        return
    for _, column in frame.items():
        for cell in column.dropna().unique() if is_text(column) else ():
            if "\n" in cell and cell.count(mark) == cell.count("\n") * (frame.shape[1] - 1):
                line = column.index[column == cell][0]
                raise InputError(f"A stray quote in line {line} swallows rows: {shown(cell)}.")


def _name_columns(frame: pd.DataFrame, header: list[str]) -> list[str]:
    """Put the header on, dropping empty columns and a first column of row labels."""
    names = header + [""] * (frame.shape[1] - len(header))
    first_named = next(position for position, name in enumerate(names) if name)
    notes = []
    for position in (position for position, name in enumerate(names) if not name):
        cells = frame[position].dropna()
        del frame[position]
        cells = cells[cells.astype(str).str.strip() != ""] if is_text(cells) else cells
        if len(cells) and position > first_named:
            raise InputError(
                f"Line {cells.index[0]} has {shown(cells.iloc[0])} in column {position + 1}, which "
                "has no header. Name the column, or look for a stray separator in that line."
            )
        if len(cells):
            notes.append(f"Skipped column {position + 1}: row labels with no header.")
    frame.columns = pd.Index([name for name in names if name])
    return notes
