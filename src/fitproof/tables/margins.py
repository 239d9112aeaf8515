"""Rows of a file that are not observations: footnotes, totals and means.

Each function takes the file's rows labelled by line, and returns the lines to skip.
"""

import re
from collections import Counter
from itertools import takewhile

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fitproof.errors import InputError
from fitproof.tables.cells import clean, is_gap, is_text
from fitproof.tables.numerals import to_number
from fitproof.tables.table import shown

_TAIL = 30  # Footnotes and totals are sought among this many last rows.
_FEWEST_ROWS = 5  # Among fewer, one row is too easily the sum or mean of the others.
_COINCIDENCE = 1e-6
_NOTE = re.compile(r"[*#†]|(notes?|sources?)\b|(备?注|说明|.{0,2}来源)[:：]", re.IGNORECASE)
_TOTAL = (
    r"(.*\s|sub-?)?totals?|sum|mean|median|stdev|gesamt|summe|mittelwert"
    r"|[合总小]\s*计|总和|平?均[值数]|标准差|中位数"
)
_ALSO_A_LEVEL = r"average|avg|sd|std|min|max|count|overall|平均"
_LABEL = re.compile(rf"(?:(?P<sure>{_TOTAL})|{_ALSO_A_LEVEL})\s*([(（].*)?[.:：]?", re.IGNORECASE)


def find_empty(frame: pd.DataFrame, decimal: str) -> list[int]:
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


def find_units(frame: pd.DataFrame, decimal: str) -> list[int]:
    """A first row with no number, and with words above columns of numbers."""
    first = [clean(cell) for cell in frame.iloc[0].astype(object).fillna("")]
    if any(re.match(r"\W*\d", cell) and "/" not in cell for cell in first) or len(frame) < 3:
        return []
    words = [k for k, cell in enumerate(first) if not is_gap(cell)]
    units = [k for k in words if _mostly_numbers(frame[k].iloc[1:_TAIL], decimal)]
    return [frame.index[0]] * (len(units) > 1 or len(units) == len(words) == 1 < len(first))


def find_footnotes(frame: pd.DataFrame, decimal: str) -> list[int]:
    """The last rows that hold only a remark, in one column."""
    tail = frame.iloc[-_TAIL:]
    place = tail.iloc[-1].first_valid_index()
    if frame.shape[1] == 1 or place is None or not is_text(remarks := tail[place]):
        return []
    alone = tail.drop(columns=place).isna().all(axis="columns") & np.isnan(
        _numbers(remarks, decimal)
    )
    lines = tail.index[np.logical_and.accumulate(alone.to_numpy()[::-1])[::-1]].tolist()
    above = frame[remarks.name].iloc[: len(frame) - len(lines)].tail(_TAIL)
    if above.empty or _mostly_numbers(above, decimal):
        return [line for line in lines if len(above) and not is_gap(remarks[line].strip())]
    # Under a column of text, a lone cell may be a row whose other values are missing.
    for count, line in enumerate(lines):
        if _NOTE.match(remarks[line]) or line - 1 not in frame.index:
            return lines[count:]
    return []


def find_summaries(frame: pd.DataFrame, decimal: str) -> list[int]:
    """The last rows, if labelled as totals or means. A row that only might be one is refused."""
    labels = _labels(frame)
    block = list(takewhile(labels.__contains__, frame.index[: -_TAIL - 1 : -1].tolist()))[::-1]
    counts = Counter(label for label, _ in labels.values())
    skipped: list[int] = []
    for count, line in enumerate(block):
        label, column = labels[line]
        rows = frame.loc[:line]
        among_numbers = _mostly_numbers(column.loc[: line - 1].tail(_TAIL), decimal)
        first_cell = rows.iloc[-1].first_valid_index() == column.name
        lone = counts[label] == 1 and len(rows) > _FEWEST_ROWS
        if (among_numbers and first_cell) or (lone and _chance_of_summary(rows, decimal) < 1):
            skipped = block[count:]
            break
    kept = frame.iloc[: len(frame) - len(skipped)]
    if len(kept) > _FEWEST_ROWS:
        doubtful = {line: label for line, (label, _) in labels.items() if line not in skipped}
        _refuse_other_summaries(kept, doubtful, decimal)
    return skipped


def refuse_huge_last_row(frame: pd.DataFrame) -> None:
    """A piece lacks the rows that a total adds up, but a long file's total dwarfs every row."""
    sizes = frame.select_dtypes("number").abs()
    is_huge = sizes.iloc[-1:].max() > 20 * sizes.iloc[:-1].max()
    if len(frame) > _TAIL and 2 * is_huge.sum() > max(len(is_huge), 2):
        raise _doubt(frame.index[-1], "looks like the totals of the rows above it")


def _labels(frame: pd.DataFrame) -> dict[int, tuple[str, pd.Series]]:
    """By line, each cell that reads like the label of a summary, and its column."""
    found = {}
    for _, column in frame.items():
        if is_text(column):
            words = [
                c
                for c in column.unique().tolist()
                if isinstance(c, str) and _LABEL.fullmatch(c.strip())
            ]
            cells = column[column.isin(words)] if words else column.iloc[:0]
            for line, cell in zip(cells.index.tolist(), cells.tolist(), strict=True):
                found[line] = cell.strip(), column
    return found


def _refuse_other_summaries(frame: pd.DataFrame, labels: dict[int, str], decimal: str) -> None:
    """Refuse unlabelled totals, subtotals, and a lone "Mean" that the sums do not bear out."""
    for line in sorted({*sorted(labels)[:1], frame.index[-1]}):
        if _chance_of_summary(frame.loc[:line], decimal) < _COINCIDENCE:
            raise _doubt(line, "holds the totals or means of the rows above it")
    counts = Counter(labels.values())
    for line, label in labels.items():
        match = _LABEL.fullmatch(label) if counts[label] == 1 else None
        if match and match["sure"] and not frame.index[0] < line < frame.index[-_FEWEST_ROWS]:
            raise _doubt(line, f"is labelled {shown(label)}, like a summary of other rows")


def _chance_of_summary(frame: pd.DataFrame, decimal: str) -> float:
    """Roughly how often a true observation would match the sums or means as the last row does."""
    chance = 1.0
    for _, column in frame.items():
        last = _numbers(column.iloc[-1:], decimal)[0]
        if not np.isfinite(last):
            continue
        above = _numbers(column.iloc[:-1], decimal)
        above = above[np.isfinite(above)]
        if len(above) < 2 or above.min() == above.max():
            continue
        decimals = len(np.format_float_positional(last).partition(".")[2])
        slack = max(0.51 * 10.0**-decimals, 1e-12 * abs(last))
        with np.errstate(all="ignore"):
            if abs(last - above.sum()) <= slack and abs(last) > 2 * np.abs(above).max():
                chance *= _COINCIDENCE / 2
            elif min(abs(last - above.sum()), abs(last - above.mean())) <= slack:
                chance *= min(0.9, 2 * slack / above.std())
            elif not (last == above[-1] + 1 and (np.diff(above) == 1).all()):  # Row numbers run on.
                return 1.0
    return chance


def _numbers(column: pd.Series, decimal: str) -> NDArray[np.float64]:
    if not is_text(column):
        return column.to_numpy(dtype=np.float64)
    return np.array([to_number(str(cell).strip(), decimal) for cell in column.fillna("")])


def _mostly_numbers(column: pd.Series, decimal: str) -> bool:
    return bool(2 * np.isfinite(_numbers(column, decimal)).sum() > column.count())


def _doubt(line: int, finding: str) -> InputError:
    return InputError(
        f"Line {line} {finding}. Remove it. If it is a real observation, move it among the "
        "other rows or pass the table as a data frame."
    )
