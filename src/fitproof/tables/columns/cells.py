"""A single cell's text: what no reader can see in it, and whether it marks a gap."""

import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pandas as pd

TRUTH = {"true": True, "false": False}
# The file reader puts this unseen sign after an NA that stood in quotes, and so is a word.
QUOTED_NA = "NA\u2060"
_GAP = re.compile(
    r"[-‐–—―−－./／?？*…:]*|#?n[./]?a\.?|<na>|na[nt]|null|none|missing|\\n|缺失?|未测|未知|不详|暂无"
    r"|: ?[a-z]{1,2}|#(div/0!|value!|num!|ref!|name\?|null!)",
    re.IGNORECASE,
)
_TOTAL = (
    r"(?:.*\s|sub-?|grand)?totals?|sum|mean|median|stdev|std\.? ?dev(?:iation)?|correlation"
    r"|standard deviation|gesamt|summe|mittelwert"
    r"|.{0,12}(?:[合总小]计|汇总)|总和|平?均[值数]|标准差|中位数|最[大小]值|方差|相关系数"
)
_ALSO_A_LEVEL = (
    r"(?P<of>(?:sub-?)?totals? .{1,30})|average|avg|sd|std|min(?:imum)?|max(?:imum)?|count|overall"
    r"|n|all|both sexes|world|平均|全[国省市区县部]|总体"
)
SUMMARY_LABEL = rf"(?:(?P<sure>{_TOTAL})|{_ALSO_A_LEVEL})\s*(?:[(（].*)?[.:：]?"
_INVISIBLE = dict.fromkeys(map(ord, "\u200b\u200e\u200f\u2060\ufeff"))


def clean(cell: object) -> str:
    """A cell's text without the differences that no reader can see: padding, kinds of space."""
    text = str(cell)
    if text.isascii():
        return " ".join(text.split())
    return unicodedata.normalize("NFC", " ".join(text.translate(_INVISIBLE).split()))


def all_clean(cells: list[str]) -> list[str]:
    """As `clean` for each. Most columns need none, which one look at all of them shows."""
    text = " ".join(cells)
    return cells if clean(text) == text else [clean(cell) for cell in cells]


def is_gap(cell: str) -> bool:
    """Whether a cell is one of the usual marks for a missing number."""
    return _GAP.fullmatch(cell) is not None


def without_gaps(counts: Mapping[str, int]) -> dict[str, int]:
    filled = dict(counts)
    for cell in filter(_GAP.fullmatch, counts):
        del filled[cell]
    return filled


def is_text(column: "pd.Series") -> bool:
    """Whether a column is stored as strings or as Python objects."""
    if column.dtype.kind in "biuf":
        return False
    from pandas.api.types import is_string_dtype  # A plain file is read without pandas.

    return is_string_dtype(column.dtype)


@dataclass(frozen=True)
class Marks:
    """The decimal mark that the user `named`, or else that the rest of the file `shows`.

    `missing` are the user's own marks for a missing value.
    """

    named: str | None = None
    shows: str | None = None
    missing: tuple[str, ...] = ()

    @property
    def likely(self) -> str:
        return self.named or self.shows or "."
