"""What the text in a column means: numbers, truth values, gaps or words."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from fitproof.tables.dates import looks_like_date
from fitproof.tables.numerals import NUMBER, WHOLE, Numeral, evident_decimal, numeral, to_number

TRUTH = {"true": True, "false": False}
_GAP = re.compile(
    r"[-‐–—―−－./／?？*…]*|#?n[./]?a\.?|<na>|na[nt]|null|none|missing|\\n|缺失?|未测|未知|不详|暂无"
    r"|#(div/0!|value!|num!|ref!|name\?|null!)",
    re.IGNORECASE,
)
# A whole column of 20-, 30-, 40- holds bands, and one of (1), (2), (3) codes: not debts.
_BAND_OR_CODE = re.compile(r"\d+[-－–]|[(（]\d\d?[)）]")
_INVISIBLE = dict.fromkeys(map(ord, "\u200b\u200e\u200f\u2060\ufeff"))


def clean(cell: object) -> str:
    """A cell's text without the differences that no reader can see: padding, kinds of space."""
    text = str(cell)
    if text.isascii():
        return " ".join(text.split())
    return unicodedata.normalize("NFC", " ".join(text.translate(_INVISIBLE).split()))


def is_gap(cell: str) -> bool:
    """Whether a cell is one of the usual marks for a missing number."""
    return _GAP.fullmatch(cell) is not None


def is_text(column: pd.Series) -> bool:
    """Whether a column is stored as strings or as Python objects."""
    return pd.api.types.is_string_dtype(column.dtype)


@dataclass(frozen=True)
class Marks:
    """The decimal mark that the user `named`, or else that the rest of the file `shows`."""

    named: str | None = None
    shows: str | None = None

    @property
    def likely(self) -> str:
        return self.named or self.shows or "."


@dataclass(frozen=True, eq=False)
class Tidied:
    """
    Attributes
    ----------
    marks
        By position, each mark that was read as missing.
    unit
        A sign that was taken off the numbers, such as %.
    doubt
        A cell such as 1,234 that keeps the column from being read as numbers.
    """

    column: pd.Series
    marks: Mapping[int, str] = field(default_factory=dict)
    unit: str = ""
    doubt: str | None = None
    keeps_na: bool = False


def tidy(
    column: pd.Series, marks: Marks, keep_codes: bool = False, keep_words: bool = False
) -> Tidied:
    """Turn a column of text into numbers or truth values if every cell allows it.

    Otherwise it stays text, stripped of padding and with blank cells missing. With `keep_codes`,
    so does a column of strings such as "01", and with `keep_words` any column.
    """
    codes, distinct = pd.factorize(column)
    values = distinct.tolist()
    cells = [clean(value) for value in values]
    # Judging by the first cell spares a column of names the work on every other.
    first = next((cell for cell in cells if not is_gap(cell)), "")
    is_dated = looks_like_date(first)
    may_be_values = is_dated or first.lower() in TRUTH or NUMBER.fullmatch(first) or numeral(first)
    gaps = [is_gap(cell) for cell in cells] if may_be_values else []
    words = [cell for cell, gap in zip(cells, gaps, strict=False) if not gap]

    def spread(distinct: Sequence[Any], dtype: str) -> pd.Series:
        by_code: pd.Series = pd.Series([*distinct, None], name=column.name, dtype=dtype)
        return by_code.take(codes).set_axis(column.index)

    def read_as(found: Sequence[Any], dtype: str, unit: str = "") -> Tidied:
        rest, is_marked = (
            iter(found),
            np.array([gap and bool(c) for c, gap in zip(cells, gaps, strict=True)] + [False]),
        )
        marked = {int(k): cells[codes[k]] for k in np.flatnonzero(is_marked[codes])}
        return Tidied(spread([None if gap else next(rest) for gap in gaps], dtype), marked, unit)

    doubt = None
    if words and not keep_words and all(word.lower() in TRUTH for word in words):
        return read_as([TRUTH[word.lower()] for word in words], "boolean")
    if is_dated and all(map(looks_like_date, words[:1000])):
        return read_as(words, "object")
    if (
        words
        and not keep_words
        and not (keep_codes and all(WHOLE.fullmatch(cell) for cell in cells if cell))
    ):
        # Under a header such as "rate (%)", the sign only repeats the unit.
        bare = (
            [word.rstrip("%％ ") for word in words]
            if re.search("[%％]", str(column.name))
            else words
        )
        numbers, unit, doubt = _numbers(bare, marks)
        if numbers is not None:
            return read_as(numbers, "float64", unit)
    is_tidy = str(column.dtype) == "str" and cells == values and all(cells)
    words_only = column if is_tidy else spread([cell or None for cell in cells], "object")
    return Tidied(words_only, doubt=doubt, keeps_na="NA" in cells)


def _numbers(words: list[str], marks: Marks) -> tuple[list[float] | None, str, str | None]:
    """The values and their unit; or None, and any cell that leaves them in doubt."""
    if marks.likely == "." and all(map(NUMBER.fullmatch, words)):
        return list(map(float, words)), "", None
    if all(map(_BAND_OR_CODE.fullmatch, words)):
        return None, "", None
    numerals = [each for word in words if (each := numeral(word))]
    # A zero may go without its percent sign, and any amount without its currency.
    units = {each.unit for each in numerals if each.unit or each.digits.strip("0.,")}
    is_money = not units & {"%", "‰"}
    if len(numerals) < len(words) or len(units - {""} if is_money else units) > 1:
        return None, "", None
    own = evident_decimal(numerals)
    decimal = marks.named or own or marks.likely
    values = [to_number(word, decimal) for word in words]
    if np.isnan(values).any():
        return None, "", None
    grouped = [
        word
        for word, each in zip(words, numerals, strict=True)
        if each.doubtful_mark not in (None, decimal)
    ]
    if (
        grouped
        and not marks.named
        and not _are_thousands(numerals, decimal, bool(own or marks.shows))
    ):
        return None, "", grouped[0]
    return values, max(units, default=""), None


def _are_thousands(numerals: list[Numeral], decimal: str, is_known: bool) -> bool:
    """Whether 1,234 is sure to be above a thousand. Beside 5.68 it may be a slip for 1.234."""
    other = ",."[decimal == ","]
    if any(other in each.digits and not each.doubtful_mark for each in numerals):
        return True
    return is_known and not any(
        decimal in each.digits or re.search(r"\d{4}", each.digits) for each in numerals
    )
