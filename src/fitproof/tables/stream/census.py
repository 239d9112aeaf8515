"""What a table in pieces holds, found in one pass: its columns' kinds, and its totals.

Most tables need none. A piece that holds anything which it cannot judge alone raises `Unsettled`,
and the work begins again once the census has been taken.
"""

import re
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from fitproof.errors import InputError
from fitproof.tables.columns import dates
from fitproof.tables.columns.deciding import kind_of
from fitproof.tables.columns.kinds import Dates, Kind, Labels
from fitproof.tables.columns.labels import label_of
from fitproof.tables.columns.strays import FEW_LEVELS
from fitproof.tables.columns.table import Table
from fitproof.tables.columns.tidying import Cells, holds_text, kind_in, retyped

# More labels than these make an identifier, which no model takes as a factor.
_MOST_LABELS = 10_000


class Unsettled(InputError):
    """A piece cannot be read alone. It is about totals, or else about the kinds of columns."""

    @property
    def is_about_totals(self) -> bool:
        return bool(self.args[1])


@dataclass(frozen=True, eq=False)
class Tally:
    """A column's cells, as far as they bear on its kind.

    Attributes
    ----------
    counts
        Of numbers and dates, only a few of each form, which carry the counts of the others.
    is_partial
        Whether any were left out like that, or had been parsed as numbers.
    has_text, has_numbers
        Whether any piece holds the column as text, and whether any as values.
    """

    counts: Counter[str]
    is_partial: bool
    has_text: bool
    has_numbers: bool
    are_strings: bool
    is_declared: bool

    @classmethod
    def of(cls, table: Table, column: pd.Series, in_full: bool) -> "Tally":
        if not holds_text(column):
            values = column.dropna()
            cells = [_as_typed(value, table) for value in values.iloc[:1000].unique()]
            counts = Counter(dict.fromkeys(cells[: 2 * FEW_LEVELS], 1))
            counts.update(dict.fromkeys(cells[:1], len(values) - len(counts)))
            has_text = in_full and has_lost_form(table, str(column.name))
            return cls(counts, bool(cells), has_text, bool(cells), not cells, False)
        found = Cells.of(column)
        kind, counts = None if in_full else kind_in(table, found), Counter(found.counts)
        if kind is None or (isinstance(kind, Labels) and len(counts) <= _MOST_LABELS):
            few = counts
        else:
            few = _thinned(counts, kind)
        is_declared = isinstance(column.dtype, pd.CategoricalDtype)
        is_partial, is_values = len(few) < len(counts), not isinstance(kind, Labels | None)
        return cls(few, is_partial, True, is_values, found.are_strings or not counts, is_declared)

    def __add__(self, later: "Tally") -> "Tally":
        counts = self.counts.copy()
        counts.update(later.counts)  # Unlike +, this keeps a category that no row has.
        return Tally(
            counts,
            self.is_partial or later.is_partial,
            self.has_text or later.has_text,
            self.has_numbers or later.has_numbers,
            self.are_strings and later.are_strings,
            self.is_declared or later.is_declared,
        )

    def kind(self, name: str, like: Table) -> Kind:
        return kind_of(
            self.counts,
            name,
            like.marks,
            date_order=like.date_order,
            keeps_codes=self.are_strings and not like.is_from_text,
            is_declared=self.is_declared,
        )


def has_lost_form(table: Table, name: str) -> bool:
    """Whether a file's column was read as numbers, among which 3.10 has become 3.1, or 01 1."""
    column = table.frame[name]
    if not table.is_from_text or column.dtype.kind not in "iuf":
        return False
    if column.dtype.kind == "f" and (column.round() != column).sum() > column.isna().sum():
        return True
    cells = table.typed.get(name, retyped(table, name))
    return cells is not None and any(re.match(r"0\d", str(cell)) for cell in cells.unique())


def _as_typed(value: Any, table: Table) -> str:
    return label_of(value).replace(".", table.marks.likely)


def _thinned(counts: Counter[str], kind: Kind) -> Counter[str]:
    """A date's time of day, and a number's very digits, tell nothing of how it is written."""
    kept, firsts = Counter[str](), dict[object, list[str]]()
    for cell, count in counts.items():
        form: object = dates.without_time(cell)
        if not isinstance(kind, Dates):
            form = re.sub(r"\w" if isinstance(kind, Labels) else r"\d", "9", cell), cell[:1] == "0"
        same = firsts.setdefault(form, [])
        if len(same) < (1 if isinstance(kind, Dates) else 2 * FEW_LEVELS):
            same.append(cell)
        kept[same[-1]] += count
    return kept


class Census(dict[str, Tally]):
    @classmethod
    def of(cls, names: Collection[str], in_full: Collection[str], table: Table) -> "Census":
        table.require(names)
        return cls({name: Tally.of(table, table.frame[name], name in in_full) for name in names})

    def __add__(self, later: "Census") -> "Census":
        return Census({name: tally + later[name] for name, tally in self.items()})


def placed(
    kinds: Mapping[str, Kind], summed: Callable[[Callable[[Table], "Places"]], "Places"]
) -> dict[str, Kind]:
    """The kinds that have a fault, with where its cell stands. `summed` asks every piece."""
    faults = {name: kind.fault.cell for name, kind in kinds.items() if kind.fault}
    places = summed(partial(_places_of, faults)) if faults else {}
    return {n: replace(kinds[n], places={faults[n]: place}) for n, place in places.items()}


def _places_of(cells: Mapping[str, str], table: Table) -> "Places":
    found = Places()
    for name, wanted in cells.items():
        own = Cells.of(table.frame[name])
        rows = np.isin(own.codes, [k for k, cell in enumerate(own.cleaned) if cell == wanted])
        if rows.any():
            found[name] = table.locate(np.argmax(rows))
    return found


class Places(dict[str, str]):
    def __add__(self, later: "Places") -> "Places":
        return Places(later | self)
