"""The kinds of column that text can hold, and how each reads its cells."""

import re
from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, ClassVar, NamedTuple

import numpy as np

from fitproof.display.language import local, say
from fitproof.lazy import Abstract, lazy
from fitproof.tables.columns import dates
from fitproof.tables.columns.cells import QUOTED_NA, TRUTH, is_gap, without_gaps
from fitproof.tables.columns.labels import are_versions
from fitproof.tables.columns.numerals import (
    NUMBER,
    WHOLE,
    numeral,
    quantity,
    to_number,
)
from fitproof.tables.columns.options import mark_in_doubt, named
from fitproof.tables.columns.strays import (
    FEW_LEVELS,
    are_bins,
    detection_limit,
    stray_in,
    were_meant_as_numbers,
)

# Past this a double skips whole numbers, so two ids may become one.
EXACT_INTEGERS = 2**53
# Distinct cells that are tried one by one in Python, to learn a column's habits.
_SAMPLE = 1000
DIGIT = re.compile(r"\d")
_TIME_OF_DAY = re.compile(r"\d{1,2}:\d\d|\d{4}年|[a-z]{3}-\d\d$", re.IGNORECASE)
_AS_FACTOR = say(
    "If the column holds categories, write {factor}.", "若该列是分类变量，请写成 {factor}。"
)


class Fault(NamedTuple):
    """Why a column cannot be used as it stands.

    The `message` has fields for the {column}, the {cell}, its {place}, and the column as a {factor}
    or a {number} in a formula.
    """

    cell: str
    message: str


def _has(cell: str, advice: str) -> Fault:
    return Fault(
        cell,
        say("Column {column} has {cell} in {place}", "列 {column} 在{place}的值为 {cell}") + advice,
    )


@dataclass(frozen=True, eq=False, kw_only=True)
class Kind(Abstract):
    """How to read each cell of a column.

    Attributes
    ----------
    counts
        How often each cell stands, without the marks for a missing value.
    missing
        The user's own such marks.
    places
        For a table in pieces: where the cell of a fault stands.
    """

    dtype: ClassVar[str] = "object"

    counts: Mapping[str, int]
    missing: frozenset[str] = frozenset()
    places: Mapping[str, str] = field(default_factory=dict)

    @property
    def fault(self) -> Fault | None:
        return None

    def is_missing(self, cell: str) -> bool:
        return is_gap(cell) or cell in self.missing

    @abstractmethod
    def value(self, cell: str) -> Any:
        """What the table holds for a cell that is not missing."""

    def values(self, typed: Sequence[str], cells: Sequence[str]) -> list[Any]:
        """None for a missing one. `cells` are the `typed` ones, cleaned."""
        return [None if self.is_missing(cell) else self.value(cell) for cell in cells]


@dataclass(frozen=True, eq=False, kw_only=True)
class Truths(Kind):
    dtype = "boolean"

    def value(self, cell: str) -> bool:
        return TRUTH[cell.lower()]


@dataclass(frozen=True, eq=False, kw_only=True)
class Numbers(Kind):
    """`unit` is what was taken off the numbers: a sign such as %, or with `is_measured` a word."""

    dtype = "float64"

    decimal: str = "."
    unit: str = ""
    is_measured: bool = False
    is_plain: bool = False
    drops_percent: bool = False

    def value(self, cell: str) -> float:
        if self.is_plain:
            return float(cell)
        if self.is_measured and (amount := quantity(cell, is_shared=True)):
            cell = amount[0]
        return to_number(cell.rstrip("%％ ") if self.drops_percent else cell, self.decimal)

    @lazy
    def has_padded_twins(self) -> bool:
        """Whether two whole numbers differ only in their leading zeros."""
        bare = [cell.lstrip("0") for cell in self.counts if cell.isdecimal()]
        return len(set(bare)) < len(bare)

    @lazy
    def blurs_labels(self) -> bool:
        """Whether labels would be lost as numbers: 01 beside 1, 3.10, or two ids of 17 digits."""
        if not self.is_plain:
            return False
        if self.has_padded_twins or are_versions(self.counts):
            return True
        values = np.array([self.value(cell) for cell in self.counts])
        fractions = values[values != np.floor(values)]
        is_long = (np.abs(values) >= EXACT_INTEGERS).any()
        return bool(is_long or len(np.unique(fractions)) < len(fractions))


@dataclass(frozen=True, eq=False, kw_only=True)
class Dates(Kind):
    """They stay text in the table, as working out their order takes a look at every one.

    `order` is the user's, and `century` a fitted model's first year for two digits.
    """

    header: str
    order: str | None = None
    century: int | None = None

    def value(self, cell: str) -> str:
        return cell

    @lazy
    def _reading(self) -> tuple[str, int, Fault | None, dict[str, float]]:
        cells = list(self.counts)
        found = dates.readings(cells, self.order)
        fewest = min(np.isnan(days).sum() for days in found.values())
        (order, days), *rivals = ((o, d) for o, d in found.items() if np.isnan(d).sum() == fewest)
        century = self.century or dates.century_of(cells, order, self.header)
        fault = None
        if fewest:
            fault = _has(
                cells[np.isnan(days).argmax()],
                say(", which is not a date like the others.", "，不像其他值那样是日期。"),
            )
        for other, rival in rivals:
            if not fault and (days != rival).any():
                either = say(" or ", "或 ").join(
                    named("date_order", each) for each in (order, other)
                )
                advice = say(
                    f", which can be read in two ways. Name its order: {either}.",
                    f"，有两种读法。请指定年月日的顺序：{either}。",
                )
                fault = _has(cells[(days != rival).argmax()], advice)
        if not (fault or century):
            advice = say(
                ", and the other years leave its century in doubt. Write years in full.",
                "，但根据其他年份无法确定它属于哪个世纪。请写出完整的年份。",
            )
            fault = _has(cells[0], advice)
        is_settled = all(re.search(r"\d{4}", cell) for cell in cells[:: len(cells) // _SAMPLE + 1])
        known = dict(zip(cells, days.tolist(), strict=True)) if is_settled else {}
        return order, century or dates.POSIX_CENTURY, fault, known

    @property
    def fault(self) -> Fault | None:
        return self._reading[2]

    @lazy
    def known_order(self) -> str | None:
        """The user's, or the only one in which all the cells are dates."""
        if self.order:
            return self.order
        found = dates.readings(list(islice(self.counts, _SAMPLE)), None)
        fitting = [order for order, days in found.items() if not np.isnan(days).any()]
        return fitting[0] if len(fitting) == 1 < len(found) else None

    def days(self, cells: Sequence[str]) -> dates.Days:
        """NaN for a cell that is not a date."""
        order, century, _, known = self._reading
        if all(cell in known and re.search(r"\d{4}", cell) for cell in cells):
            return np.array([known[cell] for cell in cells])
        return next(iter(dates.readings(cells, order, century).values()))


@dataclass(frozen=True, eq=False, kw_only=True)
class Labels(Kind):
    """
    Attributes
    ----------
    spellings
        For each label that is another spelling of one, the spelling that stands for them all.
    grades
        The labels in order, where they are counts under an open top class such as 3+.
    doubt
        A cell such as 1,234 that keeps the column from being read as numbers.
    is_declared
        Whether the user stored the column as categories.
    """

    spellings: Mapping[str, str] = field(default_factory=dict)
    grades: tuple[str, ...] = ()
    doubt: str | None = None
    is_declared: bool = False

    def is_missing(self, cell: str) -> bool:
        return not cell or cell in self.missing

    def value(self, cell: str) -> str:
        return self.spellings.get(cell, cell)

    def values(self, typed: Sequence[str], cells: Sequence[str]) -> list[Any]:
        is_as_cleaned = not self.spellings and "" not in cells and self.missing.isdisjoint(cells)
        found = list(cells) if is_as_cleaned else super().values(typed, cells)
        if "NA" in self.counts:
            found = ["NA" if a == QUOTED_NA else b for a, b in zip(typed, found, strict=True)]
        return found

    @lazy
    def _filled(self) -> dict[str, int]:
        return without_gaps(self.counts)

    @lazy
    def holds_times(self) -> bool:
        return not self.is_declared and mostly(self._filled, _TIME_OF_DAY.match)

    @lazy
    def is_numeric(self) -> bool:
        """Whether each label is a number too. Unless declared, 1.234 may be in doubt."""
        return all(map((NUMBER if self.is_declared else WHOLE).fullmatch, self.counts))

    @lazy
    def fault(self) -> Fault | None:
        """Text that was meant as numbers is no factor."""
        cells = self._filled
        if self.doubt is not None:
            place = say("{cell}, in column {column}, {place},", "列 {column} 在{place}的值 {cell}")
            return Fault(self.doubt, mark_in_doubt(place))
        are_words = not (DIGIT.search("".join(cells)) or any(map(NUMBER.fullmatch, cells)))
        if self.is_declared or self.grades or are_words or are_bins(cells):
            return None
        first = next(iter(cells))
        if self.holds_times:
            message = say(
                "Column {column} holds times, such as {cell}, whose unit is not plain. "
                "Turn it into a number, or for categories write {factor}.",
                "列 {column} 是 {cell} 这样的时间，单位不明确。"
                "请转换为数值；若是分类变量，请写成 {factor}。",
            )
            return Fault(first, message)
        if all(map(WHOLE.fullmatch, cells)):
            message = say(
                "Column {column} holds numbers stored as text. Convert it, or write {number}. ",
                "列 {column} 是以文本形式存储的数值。请先转换，或写成 {number}。",
            )
            return Fault(first, message + local(_AS_FACTOR)) if len(cells) > FEW_LEVELS else None
        if (limit := detection_limit(cells)) is not None:
            option = named("missing", limit).replace("{", "{{")
            advice = say(
                ", which marks a limit of detection and is no measurement. Put a number in its "
                f"place, or leave such rows out with {option}. ",
                f"，表示检出限而非测量值。请换成具体数值，或用 {option}排除这些行。",
            )
            return _has(limit, advice + local(_AS_FACTOR))
        advice = say(
            ", which is not a number like the others. Correct it: use one decimal mark and "
            "one unit throughout. ",
            "，不像其他值那样是数值。请更正，整列使用同一种小数点和同一个单位。",
        ) + local(_AS_FACTOR)
        return _has(stray_in(cells), advice) if were_meant_as_numbers(cells) else None

    @property
    def fault_as_numbers(self) -> Fault | None:
        if self.is_numeric:
            return None
        stray = stray_in(self._filled or self.counts)
        is_unlike = self.doubt or numeral(stray) or quantity(stray)
        if self.fault and (is_unlike or self.holds_times or detection_limit(self._filled)):
            return self.fault
        return _has(
            stray,
            say(
                ", which is not a number. Correct it, or leave it empty.",
                "，不是数值。请更正或留空。",
            ),
        )


def mostly(counts: Mapping[str, int], test: Callable[[str], object]) -> bool:
    """Whether the test holds in most of the rows, as far as the first distinct cells tell."""
    cells = list(islice(counts, _SAMPLE // 10))
    return 2 * sum(counts[cell] for cell in cells if test(cell)) > sum(map(counts.get, cells))  # type: ignore[arg-type]
