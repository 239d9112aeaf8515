"""Numbers as people write them: 1,234.5 or 1 234,5, 12%, $3.20, (40) and −7."""

import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

import numpy as np

NUMBER = re.compile(r"[-+]?((\d+(\.\d*)?|\.\d+)(e[-+]?\d+)?|inf(inity)?)", re.IGNORECASE)
WHOLE = re.compile(r"[-+]?\d+")
_MONEY = "[$€£¥₹₩]"
_DRESSED = re.compile(
    rf"(?P<open>\()?(?P<sign>[-+])? ?(?P<before>{_MONEY})? ?(?P<inner>[-+])?"
    r"(?P<digits>[\d.,](?:[\d.,' ]*[\d.,])?)(?:[eE](?P<power>[-+]?\d{1,4}))?"
    rf" ?(?P<after>{_MONEY}|[%‰元])?(?P<trailing>-)?(?(open)\))"
)
_SIGNS = str.maketrans("−–‐’", "---'")
_POWERS = {"%": -2, "‰": -3}
_THOUSANDS_OR_NOT = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")
_QUANTITY = re.compile(
    r"(?P<number>[-+−]?(?:\d{1,3}(?: \d{3})+[.,]?\d*|[\d.,]*\d)(?:[eE][-+]?\d+)?)(?P<space> ?)"
    r"(?P<unit>(?:[^\W\d_]|[°℃℉㎀-㏟])(?:[^\W\d_]|[°℃℉㎀-㏟/／·^]|[23](?!\d)|(?<=/)10+ ?){0,11})"
)
_NAMES_A_CLASS = re.compile(
    r"st|nd|rd|th|[ap]m|[AP]M|stars?|q|(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
)
# Any other Chinese word after a number is likelier a name, as in 1车间 or 2号线.
_CHINESE_UNIT = re.compile(
    "[十百千万亿]*(?:[美欧日港]?元|[年岁天日周分秒人个次件斤吨亩度台辆户例只头株根份支片粒]|周岁|个月|小时|分钟"
    "|人次|公[斤里顷]|摄氏度|(?:[平立]方)?(?:[毫微厘纳分千]?[米克升瓦伏安焦帕]|公里)时?|[平立]方|[万亿])(?:[/每].+)?"
)
# Joined to a number, most letters number a class or a part: 1a, 2B, 4G.
_LETTERS_JOINED = "gmshdyLVW"
_LETTERS_APART = _LETTERS_JOINED + "kltAKNJMCFU"
_CAPITALS = {"L", "V", "W", "IU", "KG", "CM", "MM", "ML", "MG", "KM", "KB", "MB", "GB", "TB", "MW"}


def _digits(point: str, comma: str) -> re.Pattern[str]:
    """Groups are of three; or as in India, of two before the last."""
    threes = rf"[1-9]\d{{0,2}}(?P<gap>[{comma}' ])\d{{3}}(?:(?P=gap)\d{{3}})*"
    whole = rf"\d+|{threes}|[1-9]\d?(?:,\d\d)+,\d{{3}}" if comma == "," else rf"\d+|{threes}"
    return re.compile(rf"(?P<whole>{whole})(?:[{point}](?P<fraction>\d*))?|[{point}](?P<bare>\d+)")


_DIGITS = {".": _digits(".", ","), ",": _digits(",", ".")}


class Numeral(NamedTuple):
    """A cell's sign, its digits with their marks, its power of ten, and any % or currency."""

    sign: str
    digits: str
    power: int
    unit: str

    def value(self, decimal: str) -> float:
        """Correctly rounded; NaN if the marks make no sense under this decimal mark."""
        if (match := _DIGITS[decimal].fullmatch(self.digits)) is None:
            return np.nan
        whole, fraction = (
            re.sub(r"\D", "", match["whole"] or "0"),
            match["fraction"] or match["bare"],
        )
        return float(f"{self.sign}{whole}.{fraction or 0}e{self.power + _POWERS.get(self.unit, 0)}")

    @property
    def doubtful_mark(self) -> str | None:
        """The mark in 1,234 or 1.234, which may set off decimals or thousands."""
        return (
            self.digits[-4] if _THOUSANDS_OR_NOT.fullmatch(self.digits) and not self.power else None
        )

    @property
    def decimal(self) -> str | None:
        """The only decimal mark under which it is a number, if there is only one."""
        valid = [mark for mark, pattern in _DIGITS.items() if pattern.fullmatch(self.digits)]
        if self.power and _THOUSANDS_OR_NOT.fullmatch(self.digits):
            return self.digits[-4]
        return valid[0] if len(valid) == 1 else None


# A column's cells are each asked for several times, and a loop asks for the same ones again.
@lru_cache(maxsize=1024)
def numeral(cell: str) -> Numeral | None:
    if len(cell) > 400 or not re.search(r"\d", cell):
        return None
    # Compatibility forms would also turn ² and ① into digits.
    plain = cell if cell.isascii() else re.sub("[！-～￥￡\xa0\u2009\u202f]+", _narrow, cell)
    if (match := _DRESSED.fullmatch(plain.translate(_SIGNS))) is None:
        return None
    signs = [match[part] for part in ("open", "sign", "inner", "trailing") if match[part]]
    if len(signs) > 1 or (match["before"] and match["after"]):
        return None
    sign, unit = "-" * bool(signs and signs[0] != "+"), match["before"] or match["after"] or ""
    return Numeral(sign, match["digits"], int(match["power"] or 0), unit)


@lru_cache(maxsize=1024)
def quantity(cell: str, *, is_shared: bool = False) -> tuple[str, str] | None:
    """The number and the unit of a cell such as 5 mg, 20℃ or 2000年. 3rd, 2A and 4班 are names.

    A letter that `is_shared` by a whole column tells no classes apart, so 20C is an amount there.
    """
    match = _QUANTITY.fullmatch(cell) if len(cell) < 60 else None
    if match is None or not numeral(match["number"]):
        return None
    unit = unicodedata.normalize("NFKC", match["unit"])
    if _NAMES_A_CLASS.fullmatch(unit) or (unit >= "\u3400" and not _CHINESE_UNIT.fullmatch(unit)):
        return None
    is_letter = len(unit) == 1 and unit.isascii()
    is_apart = match["space"] or (is_shared and is_letter)
    if is_letter and unit not in (_LETTERS_APART if is_apart else _LETTERS_JOINED):
        return None
    if not is_apart and unit.isascii() and unit.isupper() and unit not in _CAPITALS:
        return None
    unit = unit.removesuffix("s") if len(unit) > 2 and unit.isalpha() else unit
    return match["number"], re.sub(r"\b([mμud]?)l\b", r"\1L", unit)


def _narrow(match: re.Match[str]) -> str:
    return unicodedata.normalize("NFKC", match[0])


def to_number(cell: str, decimal: str = ".") -> float:
    """The value of a cell, or NaN if it is not a number."""
    if NUMBER.fullmatch(cell) and (decimal == "." or "." not in cell):
        return float(cell)
    found = numeral(cell)
    return np.nan if found is None else found.value(decimal)


def evident_decimal(numerals: Iterable[Numeral | None]) -> str | None:
    """The decimal mark that most of the cells which can tell speak for."""
    marks = [each.decimal for each in numerals if each is not None]
    return max(".,", key=marks.count) if any(marks) else None
