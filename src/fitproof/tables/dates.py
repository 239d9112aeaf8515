"""Dates in their usual spellings, as days since 1970-01-01."""

import re
import unicodedata
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fitproof.tables.options import DATE_ORDERS

_NAMES = "january february march april may june july august september october november december"
_MONTHS = {
    spelling: number
    for number, name in enumerate(_NAMES.split(), 1)
    for spelling in (name, name[:3], "sept" if number == 9 else name)
}
_PART = rf"\d{{1,4}}|{'|'.join(sorted(_MONTHS, key=len, reverse=True))}"
_DATE = re.compile(
    r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    rf"(?P<a>{_PART})(?:st|nd|rd|th)?(?P<mark>[-/.年 ]) ?(?P<b>{_PART})(?:st|nd|rd|th)?"
    rf"(?:(?:(?P=mark)|[,月.]) ?(?P<c>{_PART}))?[月日号]?"
    r"(?:(?:t|,? )(?P<hour>\d\d?):(?P<minute>\d\d)(?P<second>:\d\d(?:\.\d+)?)? ?(?P<half>[ap]m)?"
    r" ?(?P<zone>z|utc|[-+]\d\d:?\d\d)?)?"
)
_ISO = re.compile(r"\d{4}-\d\d-\d\d([ T]\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[-+]\d\d:\d\d)?)?")
_PIVOT = 69  # As in POSIX, two digits below this are a year of the 2000s.

Days = NDArray[np.float64]


def _parts(cell: str) -> re.Match[str] | None:
    match = _DATE.fullmatch(unicodedata.normalize("NFKC", cell).lower()) if len(cell) < 60 else None
    if match is None:
        return None
    a, b, c = match.group("a", "b", "c")
    has_name = any(part in _MONTHS for part in (a, b, c))
    if c is not None:
        is_even = match["mark"] != " " and cell.count(match["mark"]) >= 2 - (match["mark"] == "年")
        return match if has_name or is_even else None
    # A month of a year. With a point or a space between two numbers it is more likely one number.
    has_year = any(len(part) == 4 and part.isdigit() and "18" <= part < "22" for part in (a, b))
    is_short = min(len(a), len(b)) <= 2
    return match if has_year and (has_name or (is_short and match["mark"] not in ". ")) else None


def looks_like_date(cell: str) -> bool:
    return _parts(cell) is not None


def readings(cells: Sequence[str], order: str | None) -> dict[str, Days]:
    """The cells under each order of day, month and year that may be meant. NaN is not a date."""
    if all(map(_ISO.fullmatch, cells)):
        return {"ymd": _from_iso(cells)}
    matches = [_parts(cell) for cell in cells]
    return {
        each: _from_iso([match and _iso(match, each) for match in matches])
        for each in (DATE_ORDERS if order is None else [order])
    }


def _iso(match: re.Match[str], order: str) -> str | None:
    """The cell's own form goes before `order`, wherever it tells."""
    parts = [part for part in match.group("a", "b", "c") if part]
    is_year_first = len(parts[0]) == 4 and parts[0].isdigit()
    if len(parts) == 2:
        parts, order = [*(parts if is_year_first else parts[::-1]), "1"], "ymd"
    elif is_year_first or match["mark"] == "年":
        order = "ymd"
    elif parts[0] in _MONTHS or parts[1] in _MONTHS:
        order = "mdy" if parts[0] in _MONTHS else "dmy"
    elif match["mark"] == "." and len(parts[2]) == 4 and order == "ymd":
        order = "dmy"
    year, month, day = (parts[order.index(letter)] for letter in "ymd")
    if not (year.isdigit() and day.isdigit() and len(year) in (2, 4)):
        return None
    century = 0 if len(year) == 4 else 2000 if int(year) < _PIVOT else 1900
    date = f"{century + int(year):04}-{int(_MONTHS.get(month, month)):02}-{int(day):02}"
    if match["hour"] is None:
        return date
    hour = (
        int(match["hour"])
        if not match["half"]
        else int(match["hour"]) % 12 + 12 * (match["half"] == "pm")
    )
    zone = "" if match["zone"] in (None, "z", "utc") else match["zone"]
    return f"{date}T{hour:02}:{match['minute']}{match['second'] or ''}{zone}"


def _from_iso(texts: Sequence[Any]) -> Days:
    moments = pd.to_datetime(
        pd.Series(texts, dtype=object), format="ISO8601", utc=True, errors="coerce"
    )
    return in_days(moments)


def in_days(column: pd.Series) -> Days:
    """Moments since 1970-01-01 in UTC, or lengths of time."""
    if isinstance(column.dtype, pd.PeriodDtype):
        column = column.dt.start_time
    if getattr(column.dtype, "tz", None) is not None:
        column = column.dt.tz_convert(None)
    values = column.to_numpy(f"{column.dtype.kind}8[us]")
    since = values - np.datetime64("1970-01-01") if column.dtype.kind == "M" else values
    return np.asarray(since / np.timedelta64(1, "D"))
