"""The one place that decides what a column of text holds: numbers, truths, dates or labels.

The decision rests on the distinct cells and their counts alone. So a file, a frame and a table that
is read in pieces all get the same one.
"""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import islice

import numpy as np

from fitproof.tables.columns import dates
from fitproof.tables.columns.cells import QUOTED_NA, TRUTH, Marks, clean, is_gap, without_gaps
from fitproof.tables.columns.kinds import DIGIT, Dates, Kind, Labels, Numbers, Truths, mostly
from fitproof.tables.columns.labels import graded, respellings
from fitproof.tables.columns.missing_words import missing_words
from fitproof.tables.columns.numerals import (
    NUMBER,
    WHOLE,
    Numeral,
    evident_decimal,
    numeral,
    quantity,
    to_number,
)
from fitproof.tables.columns.strays import (
    BAND_OR_CODE,
    FEW_LEVELS,
)


def kind_of(
    counts: Mapping[str, int],
    header: str,
    marks: Marks,
    *,
    date_order: str | None = None,
    keeps_codes: bool = False,
    is_declared: bool = False,
) -> Kind:
    """What a column holds, from how often each of its cleaned cells stands.

    With `keeps_codes`, strings such as "01" are labels. `is_declared` categories always are.
    `QUOTED_NA` may be among the cells.
    """
    missing = _own_marks(counts, marks)
    cells = {c: n for c, n in counts.items() if c not in missing} if missing else dict(counts)
    cells.pop("", None)
    # Judging by the first cells spares a column of names the work on every other.
    opening = [c for c in islice(cells, 3 * FEW_LEVELS) if not is_gap(clean(c))]
    if is_declared or not any(map(_may_be_value, opening or filter(None, map(clean, cells)))):
        return _labels(cells, missing, is_declared=is_declared)
    filled = without_gaps(cells)
    filled.pop(QUOTED_NA, None)
    if filled and all(cell.lower() in TRUTH for cell in filled):
        return Truths(counts=filled, missing=missing)
    if mostly(filled, dates.looks_like_date):
        return Dates(counts=filled, missing=missing, header=header, order=date_order)
    if not filled or (keeps_codes and all(map(WHOLE.fullmatch, cells))):
        return _labels(cells, missing)
    found = _numbers(filled, header, marks)
    # Beside a few doses or classes with no zero, "None" is the control group.
    nones = {c: cells[c] for c in ("None", "none") if c in cells and len(filled) <= FEW_LEVELS}
    if any(re.fullmatch(r"0[.,]?0*\D*", cell) for cell in filled if nones):
        nones = {}
    if isinstance(found, Numbers):
        is_factor = nones and found.is_measured
        return _labels(cells, missing) if is_factor else replace(found, missing=missing)
    # Among numbers that went wrong, a gap is a gap whatever its mark.
    labels = _labels(cells, missing, doubt=found)
    if grades := graded(filled) if len(filled) <= 2 * FEW_LEVELS else ():
        counted = nones | filled
        gaps = missing | (cells.keys() - counted.keys())
        return Labels(counts=counted, missing=gaps, grades=(*nones, *grades))
    return labels


def _own_marks(cells: Iterable[str], marks: Marks) -> frozenset[str]:
    """The cells that the user named as missing. -999 names -999.0 too."""
    if not marks.missing:
        return frozenset()
    own = {clean(mark) for mark in marks.missing}
    numbers = {to_number(mark) for mark in own}
    return frozenset(own | {c for c in cells if to_number(c, marks.likely) in numbers - {np.nan}})


def _may_be_value(cell: str) -> bool:
    return cell.lower() in TRUTH or bool(DIGIT.search(cell) or NUMBER.fullmatch(cell))


def _labels(
    cells: dict[str, int],
    missing: frozenset[str],
    doubt: str | None = None,
    is_declared: bool = False,
) -> Labels:
    counts = dict(cells)
    quoted = counts.pop(QUOTED_NA, 0) * ("NA" not in missing)
    gaps = missing_words(counts, bool(quoted))
    for gap in gaps:
        del counts[gap]
    if quoted:
        counts["NA"] = quoted
    return Labels(
        counts=counts,
        missing=missing | gaps,
        spellings=respellings(counts),
        doubt=doubt,
        is_declared=is_declared,
    )


def _numbers(counts: dict[str, int], header: str, marks: Marks) -> Numbers | str | None:
    """How to read the cells as numbers; or else any cell that leaves that in doubt."""
    if marks.likely == "." and all(map(NUMBER.fullmatch, counts)):
        return Numbers(counts=counts, is_plain=True)
    # Under a header such as "rate (%)", the sign only repeats the unit.
    drops_percent = re.search("[%％]", header) is not None
    words = [cell.rstrip("%％ ") for cell in counts] if drops_percent else list(counts)
    if all(map(BAND_OR_CODE.fullmatch, words)) or (shared := _shared_unit(words)) is None:
        return None
    words, measure = shared
    numerals = [each for word in words if (each := numeral(word))]
    # A zero may go without its percent sign, and any amount without its currency.
    units = {each.unit for each in numerals if each.unit or each.digits.strip("0.,")}
    is_money = not units & {"%", "‰"}
    if len(units - {""} if is_money else units) > 1:
        return None
    own = evident_decimal(numerals)
    decimal = marks.named or own or marks.likely
    if np.isnan([to_number(word, decimal) for word in words]).any():
        return None
    pairs = zip(counts, numerals, strict=True)
    grouped = [cell for cell, each in pairs if each.doubtful_mark not in (None, decimal)]
    is_known = bool(own or marks.shows)
    if grouped and not marks.named and not _are_thousands(numerals, decimal, is_known):
        return grouped[0]
    return Numbers(
        counts=counts,
        decimal=decimal,
        unit=measure or max(units, default=""),
        is_measured=bool(measure),
        drops_percent=drops_percent,
    )


def _shared_unit(cells: list[str]) -> tuple[list[str], str] | None:
    """The cells without a unit that they share, and that unit. None unless all are numbers."""
    bare, units = [], set()
    for cell in cells:
        if found := numeral(cell):
            units.update([""] * bool(found.digits.strip("0.,")))  # A zero may go without it.
        elif amount := quantity(cell, is_shared=True):
            cell = amount[0]
            units.add(amount[1])
        else:
            return None
        if len(units) > 1:
            return None
        bare.append(cell)
    return bare, max(units, default="")


def _are_thousands(numerals: list[Numeral], decimal: str, is_known: bool) -> bool:
    """Whether 1,234 is sure to be above a thousand. Beside 5.68 it may be a slip for 1.234."""
    other = ",."[decimal == ","]
    if any(other in each.digits and not each.doubtful_mark for each in numerals):
        return True
    return is_known and not any(
        decimal in each.digits or re.search(r"\d{4}", each.digits) for each in numerals
    )
