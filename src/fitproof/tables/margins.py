"""Rows of a file that are not observations: footnotes, totals and means.

Each function takes the file's rows labelled by line, and returns the lines to skip.
"""

import re

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fitproof.errors import InputError
from fitproof.tables.cells import is_gap, is_text, to_number
from fitproof.tables.table import shown

_TAIL = 30  # Footnotes and totals are sought among this many last rows.
_FEWEST_ROWS = 5  # Among fewer, one row is too easily the sum or mean of the others.
_COINCIDENCE = 1e-6
_NOTE = re.compile(r"[*#†]|(notes?|sources?)\b|(备?注|说明|.{0,2}来源)[:：]", re.IGNORECASE)
_TOTAL = r"(.*\s|sub-?)?totals?|sum|mean|gesamt|summe|mittelwert|[合总小]\s*计|总和|平?均[值数]"
# These are also ordinary levels of a factor, so they prove less.
_STATISTIC = r"average|avg|median|sd|std|stdev|min|max|count|overall|平均|标准差|中位数"
_LABEL = re.compile(rf"(?:(?P<total>{_TOTAL})|{_STATISTIC})\s*([(（].*)?[.:：]?", re.IGNORECASE)


def find_footnotes(frame: pd.DataFrame, decimal: str) -> list[int]:
    """The last rows that hold only a remark in their first cell."""
    tail = frame.iloc[-_TAIL:].dropna(axis="columns", how="all")
    remarks = tail.iloc[:, 0]
    if not is_text(remarks):
        return []
    alone = tail.iloc[:, 1:].isna().all(axis="columns") & np.isnan(_numbers(remarks, decimal))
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
    """Rows labelled as totals or means. One that only might be a summary is refused."""
    certain, doubtful = _labelled_rows(frame, decimal)
    kept = frame.drop(index=list(certain)) if certain else frame
    while len(kept) > _FEWEST_ROWS:
        line = int(kept.index[-1])
        chance = _chance_of_summary(kept, decimal)
        if line in doubtful and chance < 1:
            certain.add(line)
            kept = kept.iloc[:-1]
        elif chance < _COINCIDENCE:
            raise _doubt(line, "holds the totals or means of the rows above it")
        else:
            break
    _refuse_other_totals(kept, {k: v for k, v in doubtful.items() if k not in certain}, decimal)
    return sorted(certain)


def _labelled_rows(frame: pd.DataFrame, decimal: str) -> tuple[set[int], dict[int, str]]:
    """Rows with a summary's label: certain in a column of numbers, doubtful in one of text."""
    certain: set[int] = set()
    doubtful: dict[int, str] = {}
    for _, column in frame.items():
        if not is_text(column):
            continue
        distinct = column.dropna().unique().tolist()
        labels = [cell for cell in distinct if _LABEL.fullmatch(cell.strip())]
        if not labels:
            continue
        found = column.isin(labels)
        leading = frame.loc[found].iloc[:, : frame.columns.tolist().index(column.name)].isna()
        if leading.all(axis=None) and _mostly_numbers(column[~found].head(_TAIL), decimal):
            certain.update(column.index[found])
        else:
            doubtful.update(zip(column.index[found], column[found].str.strip(), strict=True))
    return certain, doubtful


def _refuse_other_totals(frame: pd.DataFrame, doubtful: dict[int, str], decimal: str) -> None:
    """Refuse a first subtotal, and a lone "Total" or "Mean" that the arithmetic did not confirm."""
    if not doubtful or len(frame) <= _FEWEST_ROWS:
        return
    first = min(doubtful)
    if len(frame.loc[:first]) > 2 and _chance_of_summary(frame.loc[:first], decimal) < _COINCIDENCE:
        raise _doubt(first, f"is labelled {shown(doubtful[first])} and sums up the rows above it")
    labels = pd.Series(doubtful).drop_duplicates(keep=False)
    for line, label in zip(labels.index, labels, strict=True):
        match = _LABEL.fullmatch(label)
        at_edge = line == frame.index[0] or line >= frame.index[-_FEWEST_ROWS]
        if match and match["total"] and at_edge:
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
