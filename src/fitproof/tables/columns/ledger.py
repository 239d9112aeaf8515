"""The evidence that a row is the total or the mean of others.

A row is suspect by its label or its size, and is judged by how unlikely its match with the rows
round it is. All that takes is a `Ledger`, which adds up over the pieces of a table.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import filterfalse, islice, pairwise
from typing import Any, NamedTuple

import numpy as np

from fitproof.arrays import Floats
from fitproof.display.language import say
from fitproof.errors import InputError
from fitproof.tables.columns.runs import FEWEST_PARTS, run_that_adds_up
from fitproof.tables.columns.summary_labels import SURE, labels_of, word_of
from fitproof.tables.columns.table import Table, shown

EDGE = 5  # A table's margins lie among this many first and last rows.
# The chance of a coincidence that will do without a label, and for a label inside the table.
UNLABELLED, LABELLED = 1e-5, 1e-3
# Beside a total stand ratios and means, so a column that does not match weighs only this much.
_MISMATCH = 10.0
# Totals match in most columns, so a look at a few finds them.
LEAD_COLUMNS_OF_FILE = 8
# A label on more rows than this is likely a level, and testing each row would be slow.
_MOST_JUDGED = 200
# So many of its first rows settle whether such a label sums up others.
_FIRST_JUDGED = 30
# A total may include rows that are not shown, or come from another source.
NEAR_SUM = 0.03
# So few rows under a total look like remarks. More look like the table going on.
_MOST_UNDER_TOTAL = 10


class _Run(NamedTuple):
    """By column, some rows' count, sum, sum of squares, largest size and least size above zero."""

    stats: Floats

    @classmethod
    def of(cls, values: Floats) -> "_Run":
        return cls.between(values, [])[0]

    @classmethod
    def between(cls, values: Floats, rows: list[int]) -> list["_Run"]:
        """The runs before, between and after these rows."""
        is_counted = np.isfinite(values)
        is_counted[rows] = False
        filled, starts = np.where(is_counted, values, 0), [0, *rows]
        sizes = np.abs(filled)
        stats = [np.add.reduceat(x, starts) for x in (is_counted * 1.0, filled, filled * filled)]
        stats.append(np.maximum.reduceat(sizes, starts))
        stats.append(np.minimum.reduceat(np.where(sizes > 0, sizes, np.inf), starts))
        return list(map(cls, np.stack(stats, axis=1)))

    @classmethod
    def joined(cls, runs: Sequence["_Run"]) -> "_Run":
        stats = np.array([run.stats for run in runs])
        return cls(np.vstack([stats[:, :3].sum(0), stats[:, 3].max(0), stats[:, 4].min(0)]))

    def halved(self) -> "_Run":
        return _Run(np.vstack([self.stats[:3] / 2, self.stats[3:]]))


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
    def of(cls, table: Table, labels: dict[int, str] | None = None) -> "Ledger":
        return cls._labelled(table, cls.suspect_labels(table) if labels is None else labels)

    @classmethod
    def suspect_labels(cls, table: Table) -> dict[int, str]:
        """A common label is judged by its first rows. If it sums up none, it is only a level."""
        labels = labels_of(table)
        common = {label for label, n in Counter(labels.values()).items() if n > _MOST_JUDGED}
        if not common:
            return labels
        firsts = (
            islice((k for k, label in labels.items() if label == each), _FIRST_JUDGED)
            for each in common
        )
        end = max(map(max, firsts)) + 1
        head = cls._labelled(table.rows(slice(end)), {k: labels[k] for k in labels if k < end})
        if any(head.suspects[k].label in common for k in head._borne_out()[0] | head._echoes()):
            return labels
        return {k: label for k, label in labels.items() if label not in common}

    @classmethod
    def _labelled(cls, table: Table, labels: dict[int, str]) -> "Ledger":
        values = values_of(table)
        largest = {
            int(np.argmax(np.nan_to_num(np.abs(x)))) for x in values.T if np.isfinite(x).any()
        }
        rows = sorted({*labels, *largest, 0, len(table) - 1})
        # A label may stand in many rows, and a message names only the first.
        firsts = {label: k for k, label in sorted(labels.items(), reverse=True)}
        named = {*largest, *firsts.values(), rows[0], rows[-1]}
        keys = np.arange(len(table)) if table.lines is None else table.lines
        with np.errstate(all="ignore"):
            suspects = [
                _Suspect(
                    int(keys[k]),
                    _place(table, k) if k in named else "",
                    labels.get(k, ""),
                    values[k].copy(),  # A view would keep each piece in memory.
                    nearby_chance(values, k) if k in largest else 1.0,
                )
                for k in rows
            ]
            between = list(zip([-1, *rows], [*rows, len(table)], strict=True))
            runs = _Run.between(values, rows)
        return cls(suspects, runs, [b - a - 1 for a, b in between])

    def __add__(self, later: "Ledger") -> "Ledger":
        seam = _Run.joined([self.runs[-1], later.runs[0]])
        sizes = [*self.sizes[:-1], self.sizes[-1] + later.sizes[0], *later.sizes[1:]]
        return Ledger(
            self.suspects + later.suspects, [*self.runs[:-1], seam, *later.runs[1:]], sizes
        )

    def _by_word(self) -> dict[str, list[int]]:
        by_word = defaultdict[str, list[int]](list)
        for k, suspect in enumerate(self.suspects):
            by_word[word_of(suspect.label)].append(k)
        by_word.pop("", None)
        return by_word

    def _borne_out(self) -> tuple[set[int], set[int]]:
        """The suspects whose label their numbers bear out, and those whose label is no level."""
        by_word = self._by_word()
        # A word that may be a level, and stands as often as one, is no summary by its company.
        likely = {k for word, own in by_word.items() if word in SURE or len(own) <= 2 for k in own}
        with np.errstate(all="ignore"):
            found = {
                k
                for word, own in by_word.items()
                if self._bear_out(own, likely.union(own), word in SURE)
                for k in own
            }
        return found, likely

    def summaries(self) -> list[_Suspect]:
        """The labelled rows that their numbers bear out. One that only might be is refused."""
        return self._as_whole()._summaries()

    def _as_whole(self) -> "Ledger":
        """Without the rows that stood out only within their piece, or at its edge."""
        sizes = np.nan_to_num(np.abs([suspect.values for suspect in self.suspects]))
        kept = {0, len(sizes) - 1, *sizes.argmax(axis=0).tolist()}
        kept.update(k for k, s in enumerate(self.suspects) if s.label or s.chance < LABELLED)
        if len(kept) == len(sizes):
            return self
        places = sorted(kept)
        spans = list(pairwise([-1, *places, len(sizes)]))
        with np.errstate(all="ignore"):
            runs = [self._between(a + 1, b, set()) for a, b in spans]
        counts = [sum(self.sizes[a + 1 : b + 1]) + b - a - 1 for a, b in spans]
        return Ledger([self.suspects[k] for k in places], runs, counts)

    def _summaries(self) -> list[_Suspect]:
        found, likely = self._borne_out()
        with np.errstate(all="ignore"):
            found |= self._neighbours(found, sorted(likely))
            self._refuse_unproved(found, likely)
            for k in (k for k, suspect in enumerate(self.suspects) if not suspect.label):
                chance = min(self.suspects[k].chance, self._chance(k, found | {k}, False))
                is_outer = k in (0, len(self.suspects) - 1)
                if is_outer:  # Subtotals with no label count each row again.
                    others = self._between(0, len(self.suspects), found | {k}).halved()
                    chance = min(chance, _chance(self.suspects[k].values, others, False))
                if chance < (LABELLED if is_outer and self._dwarfs(k) else UNLABELLED):
                    raise doubt(
                        self.suspects[k],
                        say("holds the totals or means of other rows", "是其他行的合计或均值"),
                    )
        self._refuse_rows_under(found)
        return [self.suspects[k] for k in sorted(found)]

    def _bear_out(self, own: list[int], apart: set[int], is_sure: bool) -> bool:
        is_many, telling = len(own) > _MOST_JUDGED, filterfalse(self._copies_one_row, own)
        judged = list(islice(telling, _MOST_JUDGED)) or own[:_MOST_JUDGED]
        chances = np.zeros(len(judged))
        for place, k in enumerate(judged):
            chances[place] = self._chance(k, apart, True, is_many)
            # A level's rows match now and then, and more often the more spans are tried.
            if not (chances < 1).mean() > 0.6:
                return False
        enough = LABELLED if is_sure or len(own) <= 2 else UNLABELLED
        if len(own) == 1 and self._is_at_edge(own[0]):
            enough = 1.0 if is_sure else 0.05
        is_usual = len(own) <= 2 or np.median(chances) < 0.1
        return bool(is_usual and chances.prod() < enough)

    def _copies_one_row(self, k: int) -> bool:
        """As the total of a group of one does, which is no evidence either way."""
        values = self.suspects[k].values
        beside = (self.runs[j].stats[1] for j in (k, k + 1) if self.sizes[j] == 1)
        is_held = ~np.isnan(values)
        return bool(is_held.any()) and any((row == values)[is_held].all() for row in beside)

    def _echoes(self) -> set[int]:
        """The rows of each word that mostly copies one row, with too few others to judge it by."""
        words = (own for own in self._by_word().values() if len(own) > EDGE)
        copying = (
            own for own in words if np.mean([*map(self._copies_one_row, own[:_MOST_JUDGED])]) > 0.5
        )
        return {k for own in copying for k in own}

    def _refuse_unproved(self, found: set[int], likely: set[int]) -> None:
        counts, doubtful = Counter(each.label for each in self.suspects), self._echoes() - found
        lone = [k for k in sorted(likely - found) if counts[self.suspects[k].label] == 1]
        for k in lone[:EDGE] + lone[EDGE:][-EDGE:]:
            if word_of(self.suspects[k].label) in SURE and (self._is_at_edge(k) or self._dwarfs(k)):
                doubtful.add(k)
        if doubtful:
            label = shown((suspect := self.suspects[min(doubtful)]).label)
            finding = say(
                f"is labelled {label}, like a summary of other rows",
                f"标有 {label}，像是其他行的汇总",
            )
            raise doubt(suspect, finding)

    def _refuse_rows_under(self, found: set[int]) -> None:
        """A few rows under the only total are further statistics, or a note's figures."""
        labels = [self.suspects[k].label for k in found]
        if not found or 0 in found or len(set(labels)) < len(labels):
            return
        if any(word_of(label) in ("subtotal", "total of") for label in labels):
            return
        first = min(found)
        above = sum(self.sizes[: first + 1]) + first
        under = sum(self.sizes[first + 1 :]) + len(self.suspects) - first - len(found)
        if 0 < under <= min(_MOST_UNDER_TOTAL, above // 2):
            finding = say(
                "sums up the table, yet rows follow it that may be no observations",
                "是全表的汇总，其后却还有几行，可能不是观测值",
            )
            raise doubt(self.suspects[first], finding, is_followed=True)

    def _dwarfs(self, k: int) -> bool:
        """Whether in some column it is many times every other row, as a total of many is."""
        others = self._between(0, len(self.suspects), {k}).stats
        return bool((np.abs(self.suspects[k].values) > 3 * others[3])[others[3] > 0].any())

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

    def _chance(self, k: int, apart: set[int], is_labelled: bool, is_local: bool = False) -> float:
        """The least for the rows up to the next summary on either side, all above, and all."""
        last = len(self.suspects)
        above = next((j for j in range(k, 0, -1) if self.sizes[j] or j - 1 not in apart), 0)
        below = next((j for j in range(k + 1, last) if self.sizes[j] or j not in apart), last)
        start = next((j + 1 for j in range(above - 1, -1, -1) if j in apart), 0)
        stop = next((j for j in range(below, last) if j in apart), last)
        spans = dict.fromkeys(
            [(start, above), (below, stop), *[(0, above), (0, last)] * (not is_local)]
        )
        return min(
            _chance(self.suspects[k].values, self._between(*span, apart), is_labelled)
            for span in spans
        )

    def _between(self, start: int, stop: int, apart: set[int]) -> _Run:
        """The runs from one to another, with the suspects between them that are not `apart`."""
        rows = [self.suspects[j].values for j in range(start, stop) if j not in apart]
        own = [_Run.of(np.array(rows))] if rows else []
        return _Run.joined([*self.runs[start : stop + 1], *own])


def _chance(row: Floats, parts: _Run, is_labelled: bool) -> float:
    """Roughly how often an observation would match the sums or the means as well as this row."""
    chance, misses, leap, seen = 1.0, 0.0, 0.0, set()
    columns = list(zip(row.tolist(), *parts.stats.tolist(), strict=True))
    can_leap = any(abs(value) > largest for value, _, _, _, largest, _ in columns)
    for value, count, total, squares, largest, least in columns:
        if misses and not can_leap:
            break
        if not math.isfinite(value) or count < (2 if is_labelled else FEWEST_PARTS):
            continue
        spread = math.sqrt(max(squares / count - total / count * total / count, 0))
        if not spread > 1e-6 * largest:
            continue
        # A column in another unit is no further evidence.
        if (shape := (round(value / largest, 5), round(total / largest, 5))) in seen:
            continue
        seen.add(shape)
        short = np.float32(value)
        digits = np.format_float_positional(short if short == value else value, trim="-")
        step = max(10.0 ** -len(digits.partition(".")[2]), 1e-11 * abs(value))
        coarse = max(step, 10.0 ** (len(digits) - len(digits.rstrip("0"))) * (value % 1 == 0))
        # Multiples of one amount add up by chance as easily as small counts do.
        multiples = value / least, squares / least / least
        if multiples[1] < 1e6 and all(abs(m - np.rint(m)) <= 1e-6 * abs(m) for m in multiples):
            coarse = max(coarse, least)
        # A total of unrounded numbers misses that of the rounded ones.
        slack = step * (0.51 + is_labelled * math.sqrt(count))
        is_large = abs(value) > (1 if is_labelled else 2) * largest
        if abs(value - total) <= max(slack, NEAR_SUM * abs(value) * (abs(value) > 3 * largest)):
            miss = max(2 * abs(value - total), coarse)
            chance *= min(0.9, miss / max(spread, abs(value) * is_large))
            leap = max(leap, is_large * abs(value) / largest)
        elif abs(value - total / count) <= 0.51 * step:
            chance *= min(0.9, coarse / spread)
        elif is_labelled and value == count > largest:
            chance *= 0.1
        elif not (value == largest + 1 == count + 1 or value == largest + 1 == count):
            # Row numbers run on, and are no mismatch. A middling value may be a weighted mean.
            misses += 0.5 if abs(value - total / count) < spread else 1
    if misses and not leap:
        return 1.0
    # Even under the heaviest usual tails, the largest value is r times the next once in r times.
    chance /= max(leap / 2, 1)
    return float(min(1.0, chance * _MISMATCH ** (min(misses, 3) * (0.5 if is_labelled else 1))))


def nearby_chance(values: Floats, k: int) -> float:
    """The least chance for a run of rows that ends just above row k, or starts just below it."""
    chance = 1.0
    for side in (values[:k][::-1], values[k + 1 :]):
        for column, value in zip(side.T[:LEAD_COLUMNS_OF_FILE], values[k], strict=False):
            if count := run_that_adds_up(column, value):
                # Some length would come near by chance, which uses up some of the evidence.
                chance = min(chance, count * _chance(values[k], _Run.of(side[:count]), False))
    return chance


def numbers_of(cells: Any) -> Floats:
    """From a column's array. NaN for a gap, and throughout a column that is not numbers."""
    if cells.dtype.kind not in "iuf":
        return np.full(len(cells), np.nan)
    if isinstance(cells, np.ndarray):
        return np.asarray(cells, np.float64)
    return np.asarray(cells.to_numpy(np.float64, na_value=np.nan))


def values_of(table: Table, rows: slice = slice(None)) -> Floats:
    table = table.pinned()
    return np.array([numbers_of(table.array_at(k)[rows]) for k in range(len(table.headers))]).T


def outer_chance(values: Floats, end: int) -> float:
    """That of the first or the last row's match with all the others."""
    return _chance(values[end], _Run.of(values[:-1] if end else values[1:]), False)


def _place(table: Table, position: int) -> str:
    if table.lines is not None and not table.is_piece:
        return say(f"line {table.lines[position]}", f"第 {table.lines[position]} 行")
    return table.locate(position)


def doubt(suspect: _Suspect, finding: str, is_followed: bool = False) -> InputError:
    is_line = suspect.place.startswith(say("line", "第"))
    place = suspect.place[0].upper() + suspect.place[1:]
    return InputError(
        say(
            f"{place} {finding}. Leave {'them' if is_followed else 'it'} out"
            f"{', as cells= (--cells) can' * is_line}. A real observation can be moved among the "
            "other rows, or be given another label.",
            f"{place}{finding}。请{'用 cells=（--cells）' * is_line}将其排除。"
            "若确是观测值，可移到其他行之间，或换一个标签。",
        )
    )
