"""The evidence that a row is the total or the mean of others.

A row is suspect by its label or its size, and is judged by how unlikely its match with the rows
round it is. All that takes is a `Ledger`, which adds up over the pieces of a table.
"""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from fitproof.arrays import Floats
from fitproof.errors import InputError
from fitproof.tables.cells import clean
from fitproof.tables.table import Table, shown
from fitproof.tables.tidying import holds_text

EDGE = 5  # A table's margins lie among this many first and last rows.
FEWEST_PARTS = 4  # Among fewer, one row is too easily the sum of the others.
# The chance of a coincidence that will do without a label, and for a label inside the table.
UNLABELLED, _LABELLED = 1e-5, 1e-3
# Beside a total stand ratios and means, so a column that does not match weighs only this much.
_MISMATCH = 10.0
# Totals match in most columns, so a look at a few finds them.
LEAD_COLUMNS_OF_FILE = 8
_MOST_JUDGED = 200
_TOTAL = (
    r"(?:.*\s|sub-?|grand)?totals?|sum|mean|median|stdev|gesamt|summe|mittelwert"
    r"|.{0,12}[合总小]\s*计|总和|平?均[值数]|标准差|中位数"
)
_ALSO_A_LEVEL = r"average|avg|sd|std|min|max|count|overall|all|world|平均|全国|全部|总体"
_LABEL = re.compile(rf"(?:(?P<sure>{_TOTAL})|{_ALSO_A_LEVEL})\s*(?:[(（].*)?[.:：]?", re.IGNORECASE)


class _Run(NamedTuple):
    """By column, some rows' count, sum, sum of squares, largest size and least size above zero."""

    stats: Floats

    @classmethod
    def of(cls, values: Floats) -> "_Run":
        filled = np.nan_to_num(values, posinf=0, neginf=0)
        sums = [np.isfinite(values).sum(0), filled.sum(0), (filled * filled).sum(0)]
        sizes = np.abs(filled)
        extremes = [sizes.max(0, initial=0), sizes.min(0, initial=np.inf, where=sizes > 0)]
        return cls(np.array([*sums, *extremes], np.float64))

    @classmethod
    def joined(cls, runs: Sequence["_Run"]) -> "_Run":
        stats = np.array([run.stats for run in runs])
        return cls(np.vstack([stats[:, :3].sum(0), stats[:, 3].max(0), stats[:, 4].min(0)]))


class _Suspect(NamedTuple):
    """`key` is its line, or else its position. `chance` is that of its match with a run beside."""

    key: int
    place: str
    label: str
    values: Floats
    chance: float


@dataclass(frozen=True, eq=False)
class Ledger:
    """The suspect rows of a table, and the runs of other rows before, between and after them."""

    suspects: list[_Suspect]
    runs: list[_Run]
    sizes: list[int]

    @classmethod
    def of(cls, table: Table) -> "Ledger":
        values, labels = values_of(table), _labels(table)
        largest = {
            int(np.argmax(np.nan_to_num(np.abs(x)))) for x in values.T if np.isfinite(x).any()
        }
        rows = sorted({*labels, *largest, 0, len(table) - 1})
        keys = np.arange(len(table)) if table.lines is None else table.lines
        with np.errstate(all="ignore"):
            suspects = [
                _Suspect(
                    int(keys[k]),
                    _place(table, k),
                    labels.get(k, ""),
                    values[k],
                    nearby_chance(values, k) if k in largest else 1.0,
                )
                for k in rows
            ]
            between = list(zip([-1, *rows], [*rows, len(table)], strict=True))
            runs = [_Run.of(values[a + 1 : b]) for a, b in between]
        return cls(suspects, runs, [b - a - 1 for a, b in between])

    def __add__(self, later: "Ledger") -> "Ledger":
        seam = _Run.joined([self.runs[-1], later.runs[0]])
        sizes = [*self.sizes[:-1], self.sizes[-1] + later.sizes[0], *later.sizes[1:]]
        return Ledger(
            self.suspects + later.suspects, [*self.runs[:-1], seam, *later.runs[1:]], sizes
        )

    def summaries(self) -> list[_Suspect]:
        """The labelled rows that their numbers bear out. One that only might be is refused."""
        with np.errstate(all="ignore"):
            by_word = defaultdict[str, list[int]](list)
            for k, suspect in enumerate(self.suspects):
                by_word[word_of(suspect.label)].append(k)
            unlabelled = by_word.pop("", [])
            # A word that may be a level, and stands as often as one, is one.
            words = {w: own for w, own in by_word.items() if w in SURE or len(own) <= 2}
            labelled = sorted(k for own in words.values() for k in own)
            found = {k for own in words.values() if self._bear_out(own, labelled) for k in own}
            found |= self._neighbours(found, labelled)
            for k in (k for k in labelled if k not in found):
                word = word_of(self.suspects[k].label)
                if word in SURE and len(words[word]) == 1 and self._is_at_edge(k):
                    label = shown(self.suspects[k].label)
                    raise doubt(
                        self.suspects[k], f"is labelled {label}, like a summary of other rows"
                    )
            for k in unlabelled:
                chance = min(self.suspects[k].chance, self._chance(k, sorted(found), False))
                if chance < UNLABELLED:
                    raise doubt(self.suspects[k], "holds the totals or means of other rows")
        return [self.suspects[k] for k in sorted(found)]

    def _bear_out(self, own: list[int], labelled: list[int]) -> bool:
        chances = np.array([self._chance(k, labelled, True) for k in own[:_MOST_JUDGED]])
        enough = 1.0 if len(own) == 1 and self._is_at_edge(own[0]) else _LABELLED
        return bool((chances < 1).mean() > 0.6 and chances.prod() < enough)

    def _neighbours(self, found: set[int], labelled: list[int]) -> set[int]:
        """A median or a deviation cannot be checked, but stands in one block with what can."""
        block = set(found)
        for order, step in ((labelled, -1), (labelled[::-1], 1)):
            for k in order:
                if k + step in block and self.sizes[max(k, k + step)] == 0:
                    block.add(k)
        return block

    def _is_at_edge(self, k: int) -> bool:
        before, after = sum(self.sizes[: k + 1]) + k, sum(self.sizes[k + 1 :])
        after += len(self.suspects) - 1 - k
        return before + after >= FEWEST_PARTS + 1 and (before == 0 or after < EDGE)

    def _chance(self, k: int, others: list[int], is_labelled: bool) -> float:
        """The least for the rows up to the next summary on either side, all above, and all."""
        last, apart = len(self.suspects), {*others, k}
        above = next((j for j in range(k, 0, -1) if self.sizes[j] or j - 1 not in apart), 0)
        below = next((j for j in range(k + 1, last) if self.sizes[j] or j not in apart), last)
        start = next((j + 1 for j in range(above - 1, -1, -1) if j in apart), 0)
        stop = next((j for j in range(below, last) if j in apart), last)
        spans = dict.fromkeys([(start, above), (below, stop), (0, above), (0, last)])
        return min(
            _chance(self.suspects[k].values, self._between(*span, apart), is_labelled)
            for span in spans
        )

    def _between(self, start: int, stop: int, apart: set[int]) -> _Run:
        """The runs from one to another, with the suspects between them that are not `apart`."""
        rows = [self.suspects[j].values for j in range(start, stop) if j not in apart]
        own = [_Run.of(np.array(rows))] if rows else []
        return _Run.joined([*self.runs[start : stop + 1], *own])


SURE = {"total", "subtotal", "summary"}


def word_of(label: str) -> str:
    """What kind of label it is. East total and West total are of one kind."""
    match = _LABEL.fullmatch(label)
    if match is None or not match["sure"]:
        return label.casefold()
    if re.search(r"sub|小\s*计|(?<!grand)\stotal|.[合总]\s*计", label, re.IGNORECASE):
        return "subtotal"
    return "total" if re.search("total|sum|gesamt|计|和", label, re.IGNORECASE) else "summary"


def _chance(row: Floats, parts: _Run, is_labelled: bool) -> float:
    """Roughly how often an observation would match the sums or the means as well as this row."""
    chance, misses, dwarfs = 1.0, 0, False
    for value, (count, total, squares, largest, least) in zip(row, parts.stats.T, strict=True):
        if not np.isfinite(value) or count < (2 if is_labelled else FEWEST_PARTS):
            continue
        spread = math.sqrt(max(squares / count - (total / count) ** 2, 0))
        if not spread > 1e-6 * largest:
            continue
        digits = np.format_float_positional(value, trim="-")
        step = max(10.0 ** -len(digits.partition(".")[2]), 1e-11 * abs(value))
        coarse = max(step, 10.0 ** (len(digits) - len(digits.rstrip("0"))) * (value % 1 == 0))
        # Multiples of one amount add up by chance as easily as small counts do.
        multiples = np.array([value / least, squares / least**2])
        if multiples[1] < 1e6 and np.allclose(multiples, multiples.round(), rtol=1e-6, atol=0):
            coarse = max(coarse, least)
        # A total of unrounded numbers misses that of the rounded ones.
        slack = step * (0.51 + is_labelled * math.sqrt(count))
        if abs(value - total) <= slack:
            is_large = abs(value) > (1 if is_labelled else 2) * largest
            miss = max(2 * abs(value - total), coarse)
            chance *= min(0.9, miss / max(spread, abs(value) * is_large))
            dwarfs |= is_large
        elif abs(value - total / count) <= 0.51 * step:
            chance *= min(0.9, coarse / spread)
        elif not (value == largest + 1 == count + 1 or value == largest + 1 == count):
            misses += 1  # Row numbers run on, and are no mismatch.
    if misses and not dwarfs:
        return 1.0
    return min(1.0, chance * (_MISMATCH ** (0.5 if is_labelled else 1)) ** min(misses, 3))


def nearby_chance(values: Floats, k: int) -> float:
    """The least chance for a run of rows that ends just above row k, or starts just below it."""
    chance = 1.0
    for side in (values[:k][::-1], values[k + 1 :]):
        for column, value in zip(side.T[:LEAD_COLUMNS_OF_FILE], values[k], strict=False):
            if count := run_that_adds_up(column, value):
                # Some length would come near by chance, which uses up some of the evidence.
                chance = min(chance, count * _chance(values[k], _Run.of(side[:count]), False))
    return chance


def run_that_adds_up(column: Floats, value: float) -> int:
    """How many of the first entries add up to the value, each under half of it; or zero."""
    for length in (64, len(column)):  # Beside an ordinary row, such a run soon ends.
        is_large = 2 * np.abs(column[:length]) >= abs(value)
        if is_large.any():
            column = column[: is_large.argmax()]
            break
    if len(column) < FEWEST_PARTS or not np.isfinite(value):
        return 0
    misses = np.abs(np.nancumsum(column) - value)
    count = int(misses.argmin()) + 1
    return count if count >= FEWEST_PARTS and misses[count - 1] <= 1e-3 * abs(value) else 0


def numbers_of(column: pd.Series) -> Floats:
    if column.dtype.kind not in "iuf":
        return np.full(len(column), np.nan)
    return np.asarray(column.to_numpy(np.float64, na_value=np.nan))


def values_of(table: Table) -> Floats:
    """NaN for a gap, and for any cell of a column that is not numbers."""
    return np.array([numbers_of(table.frame.iloc[:, k]) for k in range(table.frame.shape[1])]).T


def is_label(cell: object) -> bool:
    return isinstance(cell, str) and _LABEL.fullmatch(cell.strip()) is not None


def label_columns(table: Table) -> Iterator[pd.Series]:
    """A frame's index may hold the label too, as after pivot_table."""
    if table.frame.index.inferred_type in ("string", "mixed", "mixed-integer"):
        yield table.frame.index.to_series()
    for k, dtype in enumerate(table.frame.dtypes):
        if dtype.kind == "O" and holds_text(column := table.frame.iloc[:, k]):
            yield column


def labels_in(column: pd.Series) -> dict[int, str]:
    words = list(filter(is_label, column.dropna().unique().tolist()))
    rows = np.flatnonzero(column.isin(words)).tolist() if words else []
    return {k: clean(cell) for k, cell in zip(rows, column.iloc[rows].tolist(), strict=True)}


def _labels(table: Table) -> dict[int, str]:
    """By position, each cell that reads like the label of a summary."""
    return {k: cell for column in label_columns(table) for k, cell in labels_in(column).items()}


def _place(table: Table, position: int) -> str:
    if table.lines is not None and not table.is_piece:
        return f"line {table.lines[position]}"
    return table.locate(position)


def doubt(suspect: _Suspect, finding: str) -> InputError:
    way = ", as cells= (--cells) can" if suspect.place.startswith("line") else ""
    place = suspect.place[0].upper() + suspect.place[1:]
    return InputError(
        f"{place} {finding}. Leave it out{way}. If it is a real observation, move it among the "
        "other rows, or give it another label."
    )
