"""Tell a column of numbers that went wrong from a column of labels."""

import re
from collections import Counter
from collections.abc import Collection, Mapping
from functools import lru_cache
from itertools import islice, pairwise

import numpy as np

from fitproof.tables.columns.numerals import NUMBER, WHOLE, numeral, quantity, to_number

# A scale or a list of codes seldom has more values than this, and a measurement seldom fewer.
FEW_LEVELS = 10
# The distinct cells that are matched in Python; and room for five-year bands over any lifetime.
_SAMPLE, _MOST_BANDS = 1000, 30
# A whole column of 20-, 30-, 40- holds bands, and one of (1), (2), (3) codes: not debts.
BAND_OR_CODE = re.compile(r"\d+[-－–]|[(（]\d\d?[)）]")
_RANGE = re.compile(r"\D{0,2}\d[\d.,]*%? ?(?:[-－–~～至到]|to) ?\D?\d[\d.,]*\D*")
_UNDETECTED = re.compile(
    r"n[./]?d\.?|[<＜]? ?(b?[dq]l|l+o[dq]|blo?q|mdl)|(not |non-?|un)detect\w*|below .*|trace|tr\.?"
    r"|未检[出测]到?|([<＜]|低于).*限|痕量",
    re.IGNORECASE,
)
_BEYOND = re.compile(r"[<>≤≥＜＞]=? ?[\d.,]*\d(e[-+]?\d+)?", re.IGNORECASE)
_END = r"[$€£¥]?(\d+(?:\.\d+)?)"
_WORD = r"(?: ?(?:[^\W\d]|[%°℃/])+)??"
_BINS = {
    "range": rf"{_END}{_WORD} ?(?:[-－–~～至到]|to) ?<?{_END}{_WORD}",
    "below": rf"(?:[<＜]|under|less than) ?{_END}{_WORD}",
    "up to": rf"(?:≤|<=) ?{_END}{_WORD}|{_END}{_WORD}以下",
    "above": rf"(?:[>＞]|over|more than) ?{_END}{_WORD}",
    "from": rf"(?:≥|>=) ?{_END}{_WORD}|{_END}{_WORD}(?:[+＋]|以上){_WORD}",
    "count": r"(\d+)",
}


def are_bins(cells: Collection[str]) -> bool:
    """Whether the cells share out a scale, as <1, 1-5 and >5 do, or <1, 1, 2 and 3.

    Measurements beside a limit of detection leave gaps between them, or are many.
    """
    if not 1 < len(cells) <= _MOST_BANDS or not all(map(_bin, cells)):
        return False
    ordered = sorted(filter(None, map(_bin, cells)))
    counts = sum(form == "count" for _, _, form in ordered)
    if counts == len(cells) or counts > FEW_LEVELS:
        return False
    for (_, end, lower), (start, _, upper) in pairwise(ordered):
        step = 0 if lower == "below" or upper == "above" else 1
        if not (start - end == step if "count" in (lower, upper) else 0 <= start - end <= 1):
            return False
    # One count beside a limit, as in <5 and 5, is too little to show a scale.
    return counts != 1 or len(cells) > 2


@lru_cache(maxsize=1024)
def _bin(cell: str) -> tuple[float, float, str] | None:
    """Its lower end, its upper end, and its form."""
    for form, pattern in _BINS.items():
        if match := re.fullmatch(pattern, cell, re.IGNORECASE):
            ends = [float(end) for end in match.groups() if end]
            low = -np.inf if form in ("below", "up to") else ends[0]
            return low, np.inf if form in ("above", "from") else ends[-1], form
    return None


def detection_limit(counts: Mapping[str, int]) -> str | None:
    """A cell such as <0.01 or ND among measurements. Two bands, <50 and >50, are labels."""
    marks, has_numbers = [], False
    for cell in counts:
        is_beyond = _BEYOND.fullmatch(cell) or (
            cell[0] in "<>≤≥＜＞" and quantity(cell[1:].strip())
        )
        if is_beyond or _UNDETECTED.fullmatch(cell):
            marks.append(cell)
        elif numeral(cell) or quantity(cell):
            has_numbers = True
        else:
            return None
    is_mixed = any(map(_BEYOND.fullmatch, marks)) and any(map(_UNDETECTED.fullmatch, marks))
    return marks[0] if marks and (has_numbers or is_mixed) else None


def were_meant_as_numbers(counts: Mapping[str, int]) -> bool:
    """Most rows hold a number; or most distinct cells do, and they are no mere codes."""
    cells = list(islice(counts, _SAMPLE))
    bands = sum(bool(_RANGE.fullmatch(cell) or BAND_OR_CODE.fullmatch(cell)) for cell in cells)
    if len(cells) - 3 <= bands > len(cells) / 2 and len(cells) <= _MOST_BANDS:
        return False  # Such as 0-4, 5-9 and so on, with open classes at the ends.
    numbers = [cell for cell in cells if NUMBER.fullmatch(cell) or numeral(cell)]
    rows = sum(counts[cell] for cell in cells)
    if 2 * sum(counts[cell] for cell in numbers) >= rows:
        return True
    if 2 * len(numbers) > len(cells) > 2 and not all(map(WHOLE.fullmatch, numbers)):
        return True
    if all(amounts := [quantity(cell) for cell in cells]):
        units = Counter[str]()
        for cell, amount in zip(cells, filter(None, amounts), strict=True):
            units[amount[1]] += counts[cell]
        # 1 day, 1 week and 1 month are levels, but a rare other unit among amounts is a slip.
        if len(units) < len(cells) and 0.9 * rows < max(units.values()) < rows:
            return True
    if numbers and len({a[1] for a in amounts if a}) == 1 and len(numbers) == amounts.count(None):
        return True  # Some have a unit, and the others lack it.
    leading = [cell for cell in cells if re.match(r"\W*\d", cell)]
    is_most = 2 * sum(counts[cell] for cell in leading) >= rows or 2 * len(numbers) > len(cells)
    return len(cells) > FEW_LEVELS and is_most


def stray_in(often: Mapping[str, int]) -> str:
    """The cell that most likely kept the column from being numbers."""
    cells = list(often)
    counts = np.array([often[cell] for cell in cells])
    amounts = [quantity(cell) or (cell, getattr(numeral(cell), "unit", "")) for cell in cells]
    strays = {m: np.array([np.isnan(to_number(n, m)) for n, _ in amounts]) for m in ".,"}
    units = Counter[str]()
    for (number, unit), count in zip(amounts, counts, strict=True):
        if unit or number.strip("0.,"):  # A zero may go without its unit.
            units[unit] += count
    bad = min(strays.values(), key=lambda stray: counts @ stray or np.inf)
    if len(units) > 1 and not (strays["."] & strays[","]).any():
        usual = units.most_common(1)[0][0]
        bad = np.array([unit != usual and bool(unit or n.strip("0.,")) for n, unit in amounts])
    elif not bad.any():
        bad = np.array([not WHOLE.fullmatch(cell) for cell in cells])
    return cells[int(bad.argmax())]
