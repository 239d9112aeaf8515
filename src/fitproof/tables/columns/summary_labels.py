"""The words that label a row as a summary of others, and where a table has them."""

import re
from collections.abc import Collection, Iterator
from functools import lru_cache

import numpy as np
import pandas as pd

from fitproof.tables.columns.cells import SUMMARY_LABEL, clean
from fitproof.tables.columns.codes import cells_at
from fitproof.tables.columns.labels import plain
from fitproof.tables.columns.table import Table
from fitproof.tables.columns.tidying import holds_text

_LABEL = re.compile(SUMMARY_LABEL, re.IGNORECASE)
SURE = {"total", "subtotal", "summary"}
# A short piece of a table may be all margins.
_FEW_ROWS = 200


@lru_cache(maxsize=1024)
def _match(label: str) -> re.Match[str] | None:
    return _LABEL.fullmatch(plain(clean(label)))


@lru_cache(maxsize=1024)
def word_of(label: str) -> str:
    """What kind of label it is. East total and West total are of one kind."""
    if (match := _match(label)) is None or not match["sure"]:
        return "total of" if match and match["of"] else label.casefold()
    if re.search(r"sub|小计|(?<!grand)\stotal|.(?:[合总]计|汇总)", match[0], re.IGNORECASE):
        return "subtotal"
    return "total" if re.search("total|sum|gesamt|计|总", match[0], re.IGNORECASE) else "summary"


def is_label(cell: object, column: pd.Series) -> bool:
    """A lone N may be a count, but more of them are answers."""
    if not isinstance(cell, str) or _match(cell) is None:
        return False
    return len(cell.strip()) > 1 or int((column == cell).sum()) == 1


def _index_columns(table: Table) -> Iterator[pd.Series]:
    """A frame's index may hold the label too, as after pivot_table."""
    index = table.index
    for level in map(index.get_level_values, range(index.nlevels * (index.dtype.kind == "O"))):
        if level.inferred_type in ("string", "mixed", "mixed-integer"):
            yield pd.Series(level)


def has_label(table: Table, kinds: list[str], rows: Collection[int]) -> bool:
    """Whether any of these few rows has a summary's label. `kinds` are the dtypes'."""
    for column in _index_columns(table):
        if any(is_label(cell, column) for cell in cells_at(column.array, rows)):
            return True
    for k in [k for k, kind in enumerate(kinds) if kind == "O"]:
        for cell in filter(_match, _texts_at(table, k, rows)):
            column = table.column_at(k)
            if holds_text(column) and is_label(cell, column) and not _is_level(cell, column):
                return True
    return False


def _is_level(label: str, column: pd.Series) -> bool:
    """Summaries fill half of a table at most, unlike "average" health."""
    most = max(len(column) / 2, _FEW_ROWS)
    return word_of(label) not in SURE and int((column == label).sum()) > most


def _texts_at(table: Table, place: int, rows: Collection[int]) -> Collection[str]:
    name = table.headers[place]
    if coded := table.coded_now(name):
        return [coded.labels[code] for code in set(map(coded.codes.item, rows)) if code >= 0]
    return {cell for cell in cells_at(table.array_at(place), rows) if isinstance(cell, str)}


def labels_in(column: pd.Series) -> dict[int, str]:
    words = [cell for cell in column.dropna().unique().tolist() if is_label(cell, column)]
    if not words:
        return {}
    rows = np.flatnonzero(column.isin(words))
    codes, cells = pd.factorize(column.iloc[rows])
    cleaned = np.array([clean(cell) for cell in cells], object)
    return dict(zip(rows.tolist(), cleaned[codes].tolist(), strict=True))


def labels_of(table: Table) -> dict[int, str]:
    """By position, each cell that reads like the label of a summary."""
    texts = (table.column_at(k) for k, dtype in enumerate(table.dtypes) if dtype.kind == "O")
    columns = [*_index_columns(table), *filter(holds_text, texts)]
    return {k: cell for column in columns for k, cell in labels_in(column).items()}
