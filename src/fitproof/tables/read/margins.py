"""Rows of a file that are not observations: empty ones, units and footnotes.

Each function takes the file's rows labelled by line, and returns the lines to skip.
"""

import re

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fitproof.tables.columns.cells import Marks, clean, is_gap, is_text
from fitproof.tables.columns.dates import looks_like_date
from fitproof.tables.columns.numerals import numeral, to_number

TAIL = 30  # Footnotes are sought among this many last rows.
NOTE = re.compile(r"[*#†]|(notes?|sources?)\b|(备?注|说明|.{0,2}来源)[:：]", re.IGNORECASE)
_UNMEASURED = re.compile(
    r"[<>≤≥＜＞].*|n[./]?d\.?|b[dq]l|[lu]?lo[dq]|trace|(not|below|un) ?detect.*|未检出|低于.*",
    re.IGNORECASE,
)
# 10^4 t, or 104 t where the power has sunk; 1000 ha, '000, 1/s and 2015=100.
_SCALED_UNIT = re.compile(
    r"\W*(10+\d? ?(\^|\*\*|[^\d.,])|1e\d|000|\d+ ?=|\d+ ?/ ?[^\d\s])", re.IGNORECASE
)


def stands_for_number(cell: str) -> bool:
    """Whether a cell is what is written where a number could not be had."""
    return is_gap(cell) or _UNMEASURED.fullmatch(cell) is not None


def find_empty(frame: pd.DataFrame, marks: Marks) -> list[int]:
    """Rows with nothing in them, and a rule of dashes under the header."""
    if frame.shape[1] == 1:
        return []  # A blank line is how a single column shows a missing value.
    lines = frame.index
    for _, column in sorted(frame.items(), key=lambda item: is_text(item[1])):
        cells = column if len(lines) == len(frame) else column[lines]
        blank = cells.isna() | cells.str.isspace() if is_text(cells) else cells.isna()
        lines = lines[blank.to_numpy(dtype=bool)]
        if lines.empty:
            break
    first = frame.iloc[0].dropna()
    ruled = len(first) > 1 and all(re.fullmatch(r"[-–—=\s]+", str(cell)) for cell in first)
    return lines.union(frame.index[: int(ruled)]).tolist()


def find_headers(frame: pd.DataFrame, header: list[str]) -> list[int]:
    """Rows that repeat the header, as where files were joined or pages printed."""
    named = [(frame[position], name) for position, name in enumerate(header) if name]
    if len(named) < 2 or not all(is_text(column) for column, _ in named):
        return []
    lines = frame.index
    for column, name in named:
        lines = lines[(column[lines].str.strip(" \ufeff") == name).to_numpy(dtype=bool)]
    return lines.tolist()


def find_units(frame: pd.DataFrame, marks: Marks) -> list[int]:
    """A first row with no value, and with words above columns of numbers."""
    first = ["" if pd.isna(cell) else clean(cell) for cell in frame.iloc[0]]
    if len(frame) < 3 or any(map(_is_value, first)):
        return []
    words = [k for k, cell in enumerate(first) if not is_gap(cell) and cell not in marks.missing]
    below = {k: frame.iloc[1:TAIL, k] for k in words}
    if any((below[k] == frame.iat[0, k]).any() for k in words):
        return []  # A level or a mark comes again, and a unit does not.
    units = [k for k in words if _mostly_numbers(below[k], marks.likely)]
    return [frame.index[0]] * (len(units) > 1 or len(units) == len(words) == 1 < len(first))


def _is_value(cell: str) -> bool:
    if not re.match(r"\W*\d", cell):
        return _UNMEASURED.fullmatch(cell) is not None
    is_unit = _SCALED_UNIT.match(cell) and not _UNMEASURED.fullmatch(cell)
    return not is_unit or looks_like_date(cell) or (bool(numeral(cell)) and "'000" not in cell)


def find_footnotes(frame: pd.DataFrame, marks: Marks) -> list[int]:
    """The last rows that hold only a remark, in one column."""
    tail, decimal = frame.iloc[-TAIL:], marks.likely
    place = tail.iloc[-1].first_valid_index()
    if frame.shape[1] == 1 or place is None or not is_text(remarks := tail[place]):
        return []
    alone = tail.drop(columns=place).isna().all(axis="columns") & np.isnan(
        _numbers(remarks, decimal)
    )
    lines = tail.index[np.logical_and.accumulate(alone.to_numpy()[::-1])[::-1]].tolist()
    above = frame[remarks.name].iloc[: len(frame) - len(lines)].tail(TAIL)
    if above.empty or _mostly_numbers(above, decimal):
        return [line for line in lines if len(above) and not is_gap(remarks[line].strip())]
    # Under a column of text, a lone cell may be a row whose other values are missing.
    for count, line in enumerate(lines):
        if NOTE.match(remarks[line]) or line - 1 not in frame.index:
            return lines[count:]
    return []


def _numbers(column: pd.Series, decimal: str) -> NDArray[np.float64]:
    if not is_text(column):
        return column.to_numpy(dtype=np.float64)
    return np.array(
        [to_number(str(cell).strip(), decimal) for cell in column.to_numpy(object, na_value="")]
    )


def _mostly_numbers(column: pd.Series, decimal: str) -> bool:
    return bool(2 * np.isfinite(_numbers(column, decimal)).sum() > column.count())
