"""Dates in their usual spellings, as days since 1970-01-01."""

import datetime
import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fitproof.tables.columns.options import DATE_ORDERS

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
_TIME = re.compile(r"[T, ]+\d\d?:\d\d.*")
_DATE_HEADER = re.compile(
    r"(?i:(?<![a-z])(date|dt|dob|ymd|datum|fecha|month)|date$|birthday)"
    r"|Date|DT$|日$|日期|年月|月份|时间"
)
# Unlike "month" or 时间, these stand over no amounts and no lengths of time.
_DAY_HEADER = re.compile(
    r"(?i:(?<![a-z])(dob|datum|fecha)(?![a-z])|(?<![a-z])date|birth(date|day))|Date|日期|生日"
)
_BIRTH_HEADER = re.compile(r"birth|born|(?<![a-z])dob(?![a-z])|出生|生日", re.IGNORECASE)
# The first of the hundred years that two digits stand for in POSIX.
POSIX_CENTURY = 1969
# A spreadsheet's number for 1970-01-01.
SERIAL_EPOCH = 25_569
# Its numbers for 1982 and 2100. R, Stata and SAS count from later years, and so stay below.
_SERIAL_RANGE = 30_000, 73_051
# Plans and due dates run this many years ahead. A longer break between years parts two centuries.
_AHEAD, _BREAK = 20, 5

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


def without_time(cell: str) -> str:
    return _TIME.sub("", cell)


@lru_cache(maxsize=1024)
def names_dates(header: str) -> bool:
    return _DATE_HEADER.search(header) is not None


@lru_cache(maxsize=1024)
def names_days(header: str) -> bool:
    return _DAY_HEADER.search(header) is not None


def are_serial(numbers: Days) -> bool:
    """Whether numbers under a date's header are a spreadsheet's, as 45296 is for 2024-01-05."""
    return bool(numbers.min() > 0 and _SERIAL_RANGE[0] <= numbers.max() < _SERIAL_RANGE[1])


def from_digits(numbers: NDArray[Any]) -> Days:
    """Numbers such as 20240105 as dates, and 202401 as its month's first. NaN is not one."""
    numbers = np.where((numbers < 1e6) & (numbers == np.floor(numbers)), 100 * numbers + 1, numbers)
    is_whole = (numbers == np.floor(numbers)) & (numbers >= 18000101) & (numbers < 22000000)
    digits = pd.Series(np.where(is_whole, numbers, 0).astype(np.int64)).astype(str)
    return in_days(pd.to_datetime(digits, format="%Y%m%d", errors="coerce"))


def as_moments(days: Days) -> NDArray[np.datetime64]:
    return np.asarray(np.round(days * 864e8).astype("M8[us]"))


def moment(label: str) -> tuple[float] | None:
    """What tells a date from any other value, if the label is one beyond doubt."""
    if not label[:1].isalnum() or not looks_like_date(label):
        return None
    days = {float(each[0]) for each in readings([label], None).values() if not np.isnan(each[0])}
    return (days.pop(),) if len(days) == 1 else None


def readings(
    cells: Sequence[str], order: str | None, century: int = POSIX_CENTURY
) -> dict[str, Days]:
    """The cells under each order of day, month and year that may be meant. NaN is not a date.

    Two digits stand for a year among the hundred from `century` on.
    """
    if all(map(_ISO.fullmatch, cells)):
        return {"ymd": _from_iso(cells)}
    matches = [_parts(cell) for cell in cells]
    return {
        each: _from_iso([match and _iso(match, each, century) for match in matches])
        for each in (DATE_ORDERS if order is None else [order])
    }


def century_of(cells: Sequence[str], order: str, header: str) -> int | None:
    """The first of the hundred years that these cells' two-digit years lie in; None if in doubt.

    Years that follow each other stay together, and none is far in the future.
    """
    matches = (_parts(cell) for cell in cells if not _ISO.fullmatch(cell))
    fields = (_fields(match, order)[0] for match in matches if match)
    years = sorted({int(year) for year in fields if len(year) == 2 and year.isdigit()})
    now = datetime.date.today().year
    start = now - 99
    coming = sorted((year - now) % 100 for year in years if year != now % 100)
    if not coming:
        return start
    if all(b - a <= _BREAK for a, b in pairwise([*years, years[0] + 100])):
        return None
    ahead, behind = _run_end(coming), sorted((now - year) % 100 for year in years)
    if ahead <= _AHEAD and not _BIRTH_HEADER.search(header):
        return start + ahead
    # A run too long to lie ahead lies a century back, with any start that it has before now.
    is_joined = coming[0] + behind[0] <= _BREAK
    return now - 100 - _run_end(behind) if is_joined else start


def _run_end(steps: list[int]) -> int:
    """The last of these before the first long break."""
    return next((a for a, b in pairwise(steps) if b - a > _BREAK), steps[-1])


def _fields(match: re.Match[str], order: str) -> list[str]:
    """The year, month and day. The cell's own form goes before `order`, wherever it tells."""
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
    return [parts[order.index(letter)] for letter in "ymd"]


def _iso(match: re.Match[str], order: str, century: int) -> str | None:
    year, month, day = _fields(match, order)
    if not (year.isdigit() and day.isdigit() and len(year) in (2, 4)):
        return None
    whole = int(year) if len(year) == 4 else century + (int(year) - century) % 100
    date = f"{whole:04}-{int(_MONTHS.get(month, month)):02}-{int(day):02}"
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
    days = in_days(moments)
    # pandas 2 holds only the years 1677 to 2262. The calendar repeats every 400 years.
    for k in np.flatnonzero(np.isnan(days)).tolist():
        if texts[k] and not 1677 < (year := int(texts[k][:4])) < 2262 and year:
            cycles, rest = divmod(year - 1800, 400)
            days[k] = _from_iso([f"{1800 + rest}{texts[k][4:]}"])[0] + 146_097 * cycles
    return days


def in_days(column: pd.Series) -> Days:
    """Moments since 1970-01-01 in UTC, or lengths of time."""
    if isinstance(column.dtype, pd.PeriodDtype):
        column = column.dt.start_time
    if getattr(column.dtype, "tz", None) is not None:
        column = column.dt.tz_convert(None)
    values = column.to_numpy(f"{column.dtype.kind}8[us]")
    since = values - np.datetime64("1970-01-01") if column.dtype.kind == "M" else values
    return np.asarray(since / np.timedelta64(1, "D"))
