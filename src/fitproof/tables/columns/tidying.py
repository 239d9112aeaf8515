"""Read each column of a table by its kind, and say what was read as what."""

from collections import Counter
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from functools import partial
from types import MappingProxyType
from typing import Any

import numpy as np
import pandas as pd

from fitproof.arrays import Indices
from fitproof.display.language import say
from fitproof.lazy import deferred
from fitproof.tables.columns import dates
from fitproof.tables.columns.cells import QUOTED_NA, all_clean, clean, is_text
from fitproof.tables.columns.codes import Coded, shared_objects, string_codes
from fitproof.tables.columns.deciding import kind_of
from fitproof.tables.columns.kinds import Kind, Labels, Numbers
from fitproof.tables.columns.labels import kept_apart
from fitproof.tables.columns.notes import MOST_LISTED, about, some
from fitproof.tables.columns.numerals import to_number
from fitproof.tables.columns.table import Table, shown

# The examples that a note gives; and past that many labels, a twin in case is chance.
_MOST_RESPELT, _MOST_COMPARED = 5, 100

# The columns that a model needs, given a table's headers.
Used = Callable[[Table], Collection[str]]


@dataclass(frozen=True, eq=False)
class Cells:
    """A column as each row's code, and the distinct cells: as they came, and cleaned."""

    name: str
    codes: Indices
    typed: list[Any]
    cleaned: list[str]
    are_strings: bool
    is_declared: bool = False
    column: pd.Series = deferred(None)

    @classmethod
    def at(cls, table: Table, place: int) -> "Cells | None":
        """None unless the column holds text. Plain strings need no Series."""
        array, column = table.array_at(place), partial(table.column_at, place)
        if not isinstance(array, pd.Categorical) and (strings := string_codes(array)):
            name, cleaned = str(table.headers[place]), all_clean(strings[1])
            return cls(name, *strings, cleaned, True, False, column)  # type: ignore[arg-type]
        return cls.of(found) if holds_text(found := column()) else None

    @classmethod
    def of(cls, column: pd.Series, coded: Coded | None = None) -> "Cells":
        made = partial(cls, str(column.name), column=column)
        if coded is not None:
            return made(coded.codes, coded.labels, coded.labels, True)
        if isinstance(column.dtype, pd.CategoricalDtype):
            codes, typed = np.asarray(column.array.codes, np.intp), column.dtype.categories.tolist()
            return made(codes, typed, all_clean(list(map(str, typed))), True, True)
        if strings := string_codes(column.array):
            return made(*strings, all_clean(strings[1]), True)
        if shared := shared_objects(column):
            few = cls.of(shared[1])
            return replace(
                few, name=str(column.name), column=column, codes=few.codes.take(shared[0])
            )
        stored = pd.api.types.infer_dtype(column)
        # Lists and dicts cannot be hashed, and True would be taken for 1.
        hashed = column.map(str, na_action="ignore") if stored.startswith("mixed") else column
        codes, distinct = hashed.array.factorize()
        typed = np.asarray(distinct, object).tolist()
        return made(codes, typed, all_clean(list(map(str, typed))), stored == "string")

    @property
    def counts(self) -> dict[str, int]:
        """How often each cleaned cell stands, in the order of their first rows."""
        often = np.bincount(self.codes + 1, minlength=len(self.typed) + 1)[1:].tolist()
        cells = self.cleaned
        if "NA" in cells:
            cells = [a if a == QUOTED_NA else b for a, b in zip(self.typed, cells, strict=True)]
        counts = dict(zip(cells, often, strict=True))
        if len(counts) < len(cells):
            counts = Counter[str]()
            for cell, count in zip(cells, often, strict=True):
                counts[cell] += count
        return counts

    def spread(self, distinct: list[Any], dtype: Any) -> pd.Series:
        """Objects get the type that a frame would give them, which is found from the few."""
        values = np.array([*distinct, None], object) if dtype == "object" else [*distinct, None]
        by_code = pd.Series(values, dtype=None if dtype == "object" else dtype).array
        column = self.column
        spread: pd.Series = pd.Series(
            by_code.take(self.codes), column.index, name=column.name, copy=False
        )
        return spread


def holds_text(column: pd.Series) -> bool:
    """Whether a column is text, or categories that are."""
    if isinstance(dtype := column.dtype, pd.CategoricalDtype):
        return dtype.categories.inferred_type == "string"
    return isinstance(dtype, pd.StringDtype) or is_text(column)


def kind_in(table: Table, cells: Cells) -> Kind:
    """What a column holds, going by this table alone."""
    return kind_of(
        cells.counts,
        cells.name,
        table.marks,
        date_order=table.date_order,
        keeps_codes=cells.are_strings and not table.is_from_text,
        is_declared=cells.is_declared,
    )


def tidied(
    table: Table,
    known: Mapping[str, Kind] = MappingProxyType({}),
    only: Collection[str] | None = None,
) -> Table:
    """With each column, or `only` some, as its kind reads it. A file's empty cells are listed too.

    The kinds that are `known` from a whole table hold for a piece of it.
    """
    frame, notes, gaps = table.frame, list(table.notes), list[str]()
    kinds, typed = dict[str, Kind](), dict[str, pd.Series]()
    is_file, coded = table.lines is not None, dict[str, Coded]()
    for position, (header, dtype) in enumerate(zip(table.headers, table.dtypes, strict=True)):
        name, is_number = str(header), dtype.kind in "iuf"
        is_ready = is_number and not (is_file or table.marks.missing or dates.names_dates(name))
        if is_ready or (only is not None and name not in only):
            continue
        marked: dict[int, str] = {}
        if cells := Cells.at(table, position):
            kind = kinds[name] = known.get(name) or kind_in(table, cells)
            values = kind.values(cells.typed, cells.cleaned)
            notes += [about(name, each) for each in _readings(name, kind)]
            is_as_typed = isinstance(kind, Labels) and cells.are_strings and values == cells.typed
            # A model reads only the codes, so objects need not be turned into pandas's strings.
            own, array = Coded(None, cells.codes, values), table.array_at(position)
            if is_as_typed and table.stored and own.describes(array) and not _grades(kind):
                coded[name] = own
                continue
            column, (found, marked) = cells.column, _read(cells, kind, values)
            if is_as_typed and str(found.dtype) == "str" and not table.is_piece:
                coded[name] = Coded(found.array.copy(), cells.codes, values)
            elif found is not column and not (
                is_file and not table.is_piece and loses_nothing(kind)
            ):
                typed[name] = cells.spread([cell or None for cell in cells.cleaned], "category")
        else:
            column = found = table.column_at(position)
            if is_number:
                found, marked = _without_own_marks(column, table.marks.missing)
        if found.dtype.kind in "iuf" and dates.names_dates(name) and _are_dates(found):
            typed[name], found = found, _as_dates(found)
        if found is not column:
            frame = frame.copy(deep=False) if frame is table.frame else frame
            frame.isetitem(position, found.array)
        rows = np.flatnonzero(found.isna()) if is_file else np.array(list(marked))
        if len(rows):
            gaps.append(about(name, _missing(shown(name), table, marked, rows), lists_gaps=True))
    return table.read_as(frame, notes=(*notes, *gaps), kinds=kinds, typed=typed, coded=coded)


def tidied_for(table: Table, used: Used) -> Table:
    """As `tidied`, but for the text that a model has no use for. `in_full` reads that too."""
    numbers = {h for h, dtype in zip(table.headers, table.dtypes, strict=True) if dtype.kind != "O"}
    if len(numbers) == len(table.headers):
        return tidied(table)
    return tidied(table.read_as(table.frame, stored=table), only=numbers.union(used(table)))


def in_full(table: Table) -> Table:
    return table if table.stored is None else tidied(table.stored)


def retyped(table: Table, name: str) -> pd.Series | None:
    """A file's column of numbers as it was typed, where that differs: 01, or 3.10."""
    if table.retyper is None or table.lines is None or name in table.typed:
        return None
    column = table.frame[name]
    if column.dtype.kind not in "iuf":
        return None
    values = column.to_numpy(np.float64, na_value=np.nan)
    by_line = table.retyper(name, not (np.floor(values) < values).any())
    if by_line is None:
        return None
    cells = by_line.reindex(table.lines).set_axis(column.index).where(column.notna())
    # The text is no witness for a column that has been changed since it was read.
    is_same = np.array_equal(cells.astype(np.float64), values, equal_nan=True)
    return cells.cat.remove_unused_categories().rename(name) if is_same else None


def as_labelled(table: Table, name: str) -> tuple[Kind | None, pd.Series | None]:
    """The kind and the typed cells of a column that is to tell rows apart.

    For a piece, a census has settled them.
    """
    if table.is_piece or (cells := retyped(table, name)) is None:
        return table.kinds.get(name), table.typed.get(name)
    return Numbers(counts=Cells.of(cells).counts, is_plain=True), cells


def loses_nothing(kind: Kind) -> bool:
    """Whether it is plain numbers, which read the same in any company and need no typed cells."""
    return isinstance(kind, Numbers) and kind.is_plain and not kind.blurs_labels


def _grades(kind: Kind) -> tuple[str, ...]:
    return kind.grades if isinstance(kind, Labels) else ()


def _read(cells: Cells, kind: Kind, values: list[Any]) -> tuple[pd.Series, dict[int, str]]:
    """The column as its kind reads it, and by position the marks that were read as missing."""
    column, is_declared = cells.column, cells.is_declared
    grades = _grades(kind)
    if values == cells.typed and (is_declared or str(column.dtype) == "str") and not grades:
        return column, {}
    dtype: Any = pd.CategoricalDtype([*grades], ordered=True) if grades else kind.dtype
    if is_declared:
        order = dict.fromkeys(value for value in values if value is not None)
        dtype = pd.CategoricalDtype(list(order), ordered=column.cat.ordered)
    if None not in values:
        return cells.spread(values, dtype), {}
    is_mark = [value is None and bool(c) for value, c in zip(values, cells.cleaned, strict=True)]
    rows = np.flatnonzero(np.array([*is_mark, False])[cells.codes]).tolist()
    return cells.spread(values, dtype), {k: cells.cleaned[cells.codes[k]] for k in rows}


def _without_own_marks(
    column: pd.Series, marks: tuple[str, ...]
) -> tuple[pd.Series, dict[int, str]]:
    by_value = {value: mark for mark in marks if not np.isnan(value := to_number(clean(mark)))}
    if not by_value or not (is_mark := column.isin(by_value).to_numpy(bool)).any():
        return column, {}
    rows = np.flatnonzero(is_mark).tolist()
    kept = column.astype("Int64") if column.dtype.kind == "i" else column
    return kept.mask(is_mark), {k: by_value[column.iloc[k]] for k in rows}


def _are_dates(column: pd.Series) -> bool:
    """Whether most of the numbers are such as 20240105, or all are such as 202401."""
    sample = column.iloc[:: len(column) // 200 + 1].dropna().to_numpy(np.float64)
    if not len(sample) or (middle := np.median(sample)) < 1e5:
        return False
    share = np.isfinite(dates.from_digits(sample)).mean()
    return bool(share > 0.5 if middle > 1e7 else share == 1)


def _as_dates(column: pd.Series) -> pd.Series:
    """As moments; or, if some are none, as text, so that a use of the column names the cell."""
    numbers = column.to_numpy(np.float64, na_value=np.nan)
    days = dates.from_digits(numbers)
    if (np.isnan(days) == np.isnan(numbers)).all():
        return pd.Series(dates.as_moments(days), column.index, name=column.name)
    texts = np.datetime_as_string(dates.as_moments(days), "D").astype(object)
    texts[np.isnan(days)] = [None if np.isnan(x) else f"{x:.15g}" for x in numbers[np.isnan(days)]]
    return pd.Series(texts, column.index, name=column.name, dtype=object)


def _readings(name: str, kind: Kind) -> list[str]:
    english, chinese = f"In column {shown(name)},", f"“{shown(name)[1:-1]}”列中，"
    if isinstance(kind, Numbers) and kind.is_measured:
        unit = shown(kind.unit)
        return [say(f"{english} the numbers are in {unit}.", f"{chinese}数值的单位是 {unit}。")]
    if isinstance(kind, Numbers) and kind.unit in ("%", "‰"):
        given, read = f"5{kind.unit}", "0.05" if kind.unit == "%" else "0.005"
        return [say(f"{english} {given} is read as {read}.", f"{chinese}{given} 按 {read} 读取。")]
    if not isinstance(kind, Labels):
        return []
    notes = []
    if kind.spellings:
        pairs = [(shown(a), shown(b)) for a, b in list(kind.spellings.items())[:_MOST_RESPELT]]
        count = len(kind.spellings)
        read = some([f"{a} as {b}" for a, b in pairs], count)[0]
        taken = some([f"{a} 并入 {b}" for a, b in pairs], count)[1]
        notes.append(
            say(f"{english} other spellings are read as one: {read}.", f"{chinese}{taken}。")
        )
    if len(kind.counts) <= _MOST_COMPARED and (
        pair := kept_apart([cell for cell in kind.counts if cell not in kind.spellings])
    ):
        a, b = map(shown, pair)
        notes.append(
            say(
                f"{english} {a} and {b} are read as two codes.",
                f"{chinese}{a} 与 {b} 按不同代码读取。",
            )
        )
    if "NA" in kind.counts:
        notes.append(
            say(
                f"{english} 'NA' is read as a word, not as a missing value.",
                f"{chinese}'NA' 按文字读取，不视为缺失值。",
            )
        )
    return notes


def _missing(name: str, table: Table, marked: Mapping[int, str], gaps: Indices) -> str:
    bare = name[1:-1]
    first = [int(position) for position in gaps[:MOST_LISTED]]
    marks = [shown(marked[k]) if k in marked else "" for k in first]
    places = (table.frame.index[first] if table.lines is None else table.lines[first]).tolist()
    word, pairs = (
        "row" if table.lines is None else "line",
        list(zip(marks, map(shown, places), strict=True)),
    )
    is_alike = len(set(marked.values())) + (len(marked) < len(gaps)) == 1
    if len(marks) > 1 and is_alike:
        numbers, chinese = some([place for _, place in pairs], len(gaps))
        english = f"{marks[0] or 'blanks'} in {word}s {numbers}"
        chinese = f"{marks[0] or '空白'}，行号为 {chinese}"
    else:
        each = [f"{mark or 'a blank'} in {word} {place}" for mark, place in pairs]
        english = some(each, len(gaps))[0]
        each = [f"第 {place} 行的{f' {mark}' if mark else '空白'}" for mark, place in pairs]
        chinese = some(each, len(gaps))[1]
    return say(
        f"In column {name}, read as missing: {english}.", f"“{bare}”列中按缺失值处理：{chinese}。"
    )
