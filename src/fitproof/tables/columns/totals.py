"""Keep totals and means out of a fit: a file's are skipped, and a frame's refused."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import compress
from typing import NamedTuple

import numpy as np

from fitproof.arrays import Floats, Indices
from fitproof.display.language import say
from fitproof.tables.columns.cells import clean, is_gap, is_text
from fitproof.tables.columns.codes import cells_at
from fitproof.tables.columns.ledger import (
    EDGE,
    LABELLED,
    LEAD_COLUMNS_OF_FILE,
    NEAR_SUM,
    UNLABELLED,
    Ledger,
    doubt,
    nearby_chance,
    numbers_of,
    outer_chance,
    values_of,
)
from fitproof.tables.columns.notes import skipped
from fitproof.tables.columns.numerals import to_number
from fitproof.tables.columns.runs import FEWEST_PARTS, MISS, may_add_up, parts_beside
from fitproof.tables.columns.summary_labels import SURE, has_label, labels_in, word_of
from fitproof.tables.columns.table import Table, shown
from fitproof.tables.columns.tidying import in_full, tidied

# Each column that is searched for a total's row costs a pass, and a few agree on it.
_LEAD_COLUMNS = 3
# A long table's total is this many times any ordinary row, even in a piece that lacks its parts.
_DWARFS = 10.0
# For a longer dot product, BLAS wakes its threads.
_SHORT = 4096


def may_hold_totals(
    table: Table,
    names: Sequence[str] | None = None,
    is_piece: bool = False,
    by_label: bool = True,
    is_all_judged: bool = False,
) -> bool:
    """A quick look at the edges, and at the largest row of a few columns: these, or a file's.

    If the table `is_all_judged` and has no labels, a huge row must also come near some sum.
    """
    n = len(table := table.pinned())
    if n <= (0 if is_piece else FEWEST_PARTS):
        return False
    kinds, headers = [dtype.kind for dtype in table.dtypes], table.headers
    may_have_labels = by_label and ("O" in kinds or table.index.dtype.kind == "O")
    if names is None:
        lead = [k for k, kind in enumerate(kinds) if kind in "iuf"]
        half = LEAD_COLUMNS_OF_FILE // 2
        lead = list(dict.fromkeys([*lead[:half], *lead[-half:]]))
    else:
        named = [name for name in names[: 3 * _LEAD_COLUMNS] if headers.count(name) == 1]
        lead = [k for k in map(headers.index, named) if kinds[k] in "iuf"][:_LEAD_COLUMNS]
    with np.errstate(all="ignore"):
        looks = [_Look.at(numbers_of(table.array_at(k)), is_piece) for k in lead]
        largest, are_totals, parts, first, last = zip(*looks, strict=True) if looks else [()] * 5
        if huge := set(compress(largest, are_totals)):
            is_plain = is_all_judged and not may_have_labels
            if not is_plain or may_add_up(values_of(table), huge, NEAR_SUM):
                return True
        for end, are_means in ((0, first), (-1, last)) if looks else ():
            if all(are_means) and (is_piece or _is_unlikely_mean(table, end)):
                return True
        for k, count in set(zip(largest, parts, strict=True)) if any(parts) else ():
            if count and _is_unlikely_sum(table, k, count):
                return True
    if not may_have_labels:
        return False
    return has_label(table, kinds, {*range(n)[:EDGE], *range(n)[-EDGE:], *largest})


def _is_unlikely_mean(table: Table, end: int) -> bool:
    return outer_chance(_values_beside(table, end % len(table), slice(None)), end) < LABELLED


def _is_unlikely_sum(table: Table, row: int, parts: int) -> bool:
    first = max(row - parts, 0)
    near = _values_beside(table, row, slice(first, row + parts + 1))
    return nearby_chance(near, row - first) < UNLABELLED


def _values_beside(table: Table, row: int, rows: slice) -> Floats:
    """Text that is still unread can add to the evidence only if it may be a number in this row."""
    for k, (name, dtype) in enumerate(zip(table.headers, table.dtypes, strict=True)):
        is_unread = table.stored and dtype.kind == "O" and name not in table.kinds
        if is_unread and any(map(str.isdigit, str(cells_at(table.array_at(k), [row])[0]))):
            return values_of(in_full(table.rows(rows)))
    return values_of(table, rows)


class _Look(NamedTuple):
    """What one column suggests. `parts` rows beside the `largest` add up to it.

    Its first row, and its last, may be a mean.
    """

    largest: int
    is_total: bool
    parts: int
    opens_with_mean: bool
    ends_with_mean: bool

    @classmethod
    def at(cls, column: Floats, is_piece: bool) -> "_Look":
        n, first, last = len(column), column.item(0), column.item(-1)
        if not math.isfinite(total := float(np.add.reduce(column))):
            is_finite = np.isfinite(column)
            column, n = np.where(is_finite, column, 0), max(int(is_finite.sum()), 1)
            total = float(column.sum())
        sizes = np.abs(column)
        k = int(sizes.argmax())
        value, mean = column.item(k), total / n
        squares = float(np.einsum("i,i", sizes, sizes) if n > _SHORT else sizes.dot(sizes))
        # If all but a few rows are dwarfed, those few hold most of the squares.
        few, low = min(EDGE, n // 3), abs(value) / _DWARFS
        is_total = squares <= (few * _DWARFS**2 + n) * low * low
        if is_total:  # A rare dummy's ones have no parts at all, unless those are in another piece.
            large = np.count_nonzero(sizes > low)
            is_total = bool(large <= few and (is_piece or large < np.count_nonzero(sizes)))
        for x in (value, first, last):
            is_total |= x != 0 and abs(2 * x - total) <= NEAR_SUM * abs(x)
        is_total |= value != 0 and abs(3 * value - total) <= MISS * abs(value)  # Over subtotals.
        # A piece's mean is within a few standard errors of its table's, and a mean is rounded.
        spread = math.sqrt(max(squares / n - mean * mean, 0))
        reach = spread * (min(4 / math.sqrt(n), 0.2) if is_piece else 0.05) + 2e-3 * abs(mean)
        if column.item(-1) - column.item(0) == n - 1:  # It numbers the rows.
            reach = math.inf
        are_far = abs(first - mean) > reach, abs(last - mean) > reach
        return cls(k, is_total, parts_beside(column, k), not are_far[0], not are_far[1])


def labelled_among_numbers(table: Table) -> Indices:
    """The rows of a file that open with a summary's label, in a column that else holds numbers."""
    rows: list[int] = []
    for k in (k for k, dtype in enumerate(table.frame.dtypes) if dtype.kind == "O"):
        column = table.frame.iloc[:, k]
        cells = [clean(cell) for cell in column.iloc[:: len(column) // 30 + 1].dropna()]
        numbers = sum(not np.isnan(to_number(cell, table.marks.likely)) for cell in cells)
        if not is_text(column) or 2 * numbers <= sum(not is_gap(cell) for cell in cells):
            continue
        for row, label in labels_in(column).items():
            is_near_edge = row == 0 or row >= len(table) - EDGE
            if (is_near_edge or word_of(label) in SURE) and table.frame.iloc[row, :k].isna().all():
                rows.append(row)
    return np.unique(np.array(rows, np.intp))


def without_rows(table: Table, rows: Indices) -> Table:
    """A file's table without these summaries, and with a note of their lines."""
    if not len(rows):
        return table
    assert table.lines is not None
    kept = table.rows(np.delete(np.arange(len(table)), rows))
    notes = (*table.notes, *skipped(table.lines[rows].tolist(), "summary"))
    return replace(kept, frame=kept.frame.reset_index(drop=True), notes=notes)


def tidied_without_totals(stored: Table) -> Table:
    """A whole file's table, tidied, without the rows that are labelled and proved as summaries."""
    rows, table = summary_rows(stored)
    return tidied(without_rows(stored, rows)) if len(rows) else table


def summary_rows(stored: Table) -> tuple[Indices, Table]:
    """The positions of a whole file's summaries; and, if there are none, the table tidied."""
    assert stored.lines is not None
    rows = labelled_among_numbers(stored)
    table = tidied(without_rows(stored, rows))
    if may_hold_totals(table) and (found := Ledger.of(table).summaries()):
        rows = np.union1d(rows, np.flatnonzero(np.isin(stored.lines, [each.key for each in found])))
    return rows, table


def refuse_totals(table: Table, names: Sequence[str], rows: Indices) -> None:
    """Refuse a summary among the rows of a frame that are to be fitted. A file has lost its own."""
    if table.is_from_text or table.is_piece:
        return
    if may_hold_totals(table, names, is_all_judged=(is_all := len(rows) == len(table))):
        table = in_full(table)
        fitted = table if is_all else table.rows(rows)
        # A level such as "average" is no reason to look further than in any other table.
        labels = Ledger.suspect_labels(fitted)
        sides = [table] if is_all else [table, fitted]
        if labels or any(
            may_hold_totals(each, names, by_label=False, is_all_judged=True) for each in sides
        ):
            refuse_any(Ledger.of(fitted, labels))


def refuse_any(ledger: Ledger) -> None:
    for found in ledger.summaries()[:1]:
        raise doubt(
            found,
            say(
                f"is labelled {shown(found.label)}, and is a summary of other rows",
                f"标有 {shown(found.label)}，是其他行的汇总",
            ),
        )
