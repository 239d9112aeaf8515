"""The options that settle what a file leaves in doubt."""

import re
import shlex
from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, NamedTuple

from fitproof.display.language import say
from fitproof.errors import InputError

# A fit in memory takes several times a file's size, which from here on means gigabytes.
LARGE_BYTES = 1 << 28
# From this size it pays to parse a file on several threads.
LONG_BYTES = 1 << 20
DATE_ORDERS = ("dmy", "mdy", "ymd")
NAME_THE_CELLS = say(
    'name the table\'s range, as in cells="A1:D40" (--cells A1:D40)',
    '指定表格范围，如 cells="A1:D40"（--cells A1:D40）',
)
_CORNER = r"\$?([A-Z]{1,3})?\$?([1-9][0-9]{0,11})?"

Missing = str | float | Iterable[str | float] | None


class Range(NamedTuple):
    """Some rows and columns, counted from 0. A stop of None is an open end."""

    top: int
    bottom: int | None
    left: int
    right: int | None

    @classmethod
    def of(cls, cells: object) -> "Range":
        text = cells.replace(" ", "").replace("：", ":").upper() if isinstance(cells, str) else ""
        match = re.fullmatch(f"{_CORNER}:{_CORNER}", text)
        if match is None or not any(match.groups()):
            raise InputError(
                say(
                    'cells must be a range such as "B3:F40", or with open ends "B3:F", "B3:", '
                    f'"B:F" or "3:40", not {cells!r}.',
                    'cells 必须是 "B3:F40" 这样的范围，也可省略端点，如 "B3:F"、"B3:"、"B:F" 或 '
                    f'"3:40"，不能是 {cells!r}。',
                )
            )
        left, right = column_number(match[1] or "A") - 1, column_number(match[3] or "") or None
        top, bottom = int(match[2] or 1) - 1, int(match[4] or 0) or None
        if (bottom is not None and bottom <= top) or (right is not None and right <= left):
            raise InputError(
                say(
                    f"cells must run from the top left to the bottom right: {cells!r}.",
                    f"cells 必须从左上写到右下：{cells!r}。",
                )
            )
        return cls(top, bottom, left, right)


def column_number(letters: str) -> int:
    """A is 1, and AA is 27."""
    return sum((ord(letter) - 64) * 26**k for k, letter in enumerate(letters[::-1]))


@dataclass(frozen=True)
class ReadOptions:
    """`header` is a line counted from 1, False for none, or None to find it."""

    encoding: str | None = None
    decimal: str | None = None
    sheet: str | int | None = None
    date_order: str | None = None
    missing: tuple[str, ...] = ()
    header: int | None = None
    cells: str | None = None

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise InputError(
                say(
                    f"decimal must be '.' or ',', not {self.decimal!r}.",
                    f"decimal 必须是 '.' 或 ','，不能是 {self.decimal!r}。",
                )
            )
        if self.date_order not in (None, *DATE_ORDERS):
            raise InputError(
                say(
                    f"date_order must be 'dmy', 'mdy' or 'ymd', not {self.date_order!r}.",
                    f"date_order 必须是 'dmy'、'mdy' 或 'ymd'，不能是 {self.date_order!r}。",
                )
            )
        header, cells = self.header, self.range
        if header is None or header is False:
            return
        if header is True or not isinstance(header, Integral) or not 0 < header < 10**12:
            raise InputError(
                say(
                    "header must be the number of the header's line, counted from 1, or False "
                    f"where there is none, not {header!r}.",
                    f"header 必须是表头的行号（从 1 起），没有表头时为 False，不能是 {header!r}。",
                )
            )
        if cells and cells.bottom is not None and header >= cells.bottom:
            raise InputError(
                say(
                    f"header={header} leaves no rows under it in cells={self.cells!r}.",
                    f"cells={self.cells!r} 范围内，header={header} 之下没有数据行。",
                )
            )

    @property
    def range(self) -> Range | None:
        return None if self.cells is None else Range.of(self.cells)

    @property
    def lines_above(self) -> int:
        """The lines that the user has put above the table."""
        return int(self.header) - 1 if self.header else cells.top if (cells := self.range) else 0

    def refuse_layout(self, what: str) -> None:
        """For data whose columns come with their names."""
        if self.header is not None or self.cells is not None:
            raise InputError(
                say(
                    f"header= and cells= are for text files and sheets, not for {what}.",
                    f"header= 和 cells= 只适用于文本文件和工作表，不适用于{what}。",
                )
            )


def marks_of(missing: Missing) -> tuple[str, ...]:
    """One mark for a missing value, or several, as text."""
    if missing is None:
        return ()
    is_one = isinstance(missing, str | bytes | dict) or not isinstance(missing, Iterable)
    marks: list[Any] = [missing] if is_one else list(missing)  # type: ignore[arg-type]
    for mark in marks:
        if isinstance(mark, bool) or not isinstance(mark, str | Real):
            raise InputError(
                say(
                    f'missing takes numbers or text, such as -999 or ["n.d.", -1], not {mark!r}.',
                    f'missing 应为数值或文本，如 -999 或 ["n.d.", -1]，不能是 {mark!r}。',
                )
            )
    return tuple(map(str, marks))


def named(option: str, value: str) -> str:
    """An option as a message names it, for Python and for the command line."""
    flag = f"--{option.replace('_', '-')} {shlex.quote(value)}"
    return f'{option}="{value}"' + say(f" ({flag})", f"（{flag}）")


def mark_in_doubt(place: str) -> str:
    return say(
        f"The mark in {place} may set off decimals or thousands. Name the decimal mark: "
        f"{named('decimal', '.')} or {named('decimal', ',')}.",
        f"{place} 中的符号既可能是小数点，也可能是千位分隔符。请指定小数点："
        f"{named('decimal', '.')}或 {named('decimal', ',')}。",
    )
