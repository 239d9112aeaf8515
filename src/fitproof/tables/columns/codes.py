"""A column's rows as codes of its distinct values."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fitproof.arrays import Indices

# The first rows show whether objects repeat. No more are hashed by Python sooner than by pandas.
_GLANCE = 2000
_OBJECTS = type(np.dtype(object)), type(pd.array([None], object).dtype)


def shared_objects(column: pd.Series) -> tuple[Indices, pd.Series] | None:
    """Each row's code and the objects, in the order of their first rows, if rows share them.

    A parser makes each label once, and an address is quicker to hash than its text.
    """
    if column.dtype != object or len(column) <= _GLANCE:
        return None
    cells = column.to_numpy()
    if 4 * len(pd.unique(_addresses(cells[:_GLANCE]))) > 3 * _GLANCE:
        return None
    codes, addresses = pd.factorize(_addresses(cells), size_hint=_GLANCE)  # It stays in the cache.
    rows = np.empty(len(addresses), np.intp)
    rows[codes] = np.arange(len(cells))
    return codes, pd.Series(cells[rows], dtype=object, copy=False)


def _in_arrow(cells: Any) -> Any:
    """The strings as Arrow holds them, if it does. pandas's wrappers cost more than the work."""
    return cells.__arrow_array__() if isinstance(cells, pd.arrays.ArrowStringArray) else None


def string_codes(cells: Any) -> tuple[Indices, list[str]] | None:
    """Each row's code and the strings, in the order of their first rows; or None.

    Arrow serves for its own strings, and a dict for a few objects.
    """
    if (strings := _in_arrow(cells)) is None:
        is_short = len(cells) <= _GLANCE and cells.dtype.kind == "O"
        places = defaultdict[Any, int](count().__next__)
        try:
            few = np.asarray(cells).tolist() if is_short else []
            codes = np.fromiter(map(places.__getitem__, few), np.intp, len(few))
        except (TypeError, ValueError):  # A cell cannot be hashed, or compared.
            return None
        return (codes, list(places)) if set(map(type, places)) == {str} else None
    coded = (strings.chunk(0) if strings.num_chunks == 1 else strings).dictionary_encode()
    coded = coded if strings.num_chunks == 1 else coded.combine_chunks()
    found = coded.indices.fill_null(-1) if coded.null_count else coded.indices
    codes = np.frombuffer(found.buffers()[1] or b"", np.int32, len(found), 4 * found.offset)
    return codes.astype(np.intp), coded.dictionary.to_pylist()


def cells_at(cells: Any, rows: Iterable[int]) -> list[Any]:
    """A few entries of a column's array."""
    if isinstance(cells, pd.Categorical) and len(cells.categories) <= _GLANCE:
        labels, codes = [*np.asarray(cells.categories, object).tolist(), np.nan], cells.codes
        return [labels[codes.item(row)] for row in rows]
    strings = _in_arrow(cells)
    return [cells[row] if strings is None else strings[row].as_py() for row in rows]


def _addresses(cells: NDArray[Any]) -> Indices:
    return np.frombuffer(cells.tobytes(), np.intp)


def in_use(
    codes: NDArray[Any], labels: list[str], order: Iterable[int], are_all_used: bool = False
) -> tuple[Indices, list[str]]:
    """With only the labels that occur, and those in this order."""
    if not are_all_used:
        is_used = np.zeros(len(labels) + 1, bool)
        is_used[codes] = True
        order = filter(is_used.tolist().__getitem__, order)
    recoded, kept = [-1] * (len(labels) + 1), list[str]()
    for k in order:
        recoded[k] = len(kept)
        kept.append(labels[k])
    return np.array(recoded, np.intp).take(codes), kept


@dataclass(frozen=True, eq=False)
class Coded:
    """The codes of a column of clean labels, kept so that it is hashed only once.

    `cells` is the column as it stood, since a table's frame may be changed after it is read.
    It is None in a table that no caller sees.
    """

    cells: Any
    codes: Indices
    labels: list[str]

    def describes(self, cells: Any) -> bool:
        """Whether it holds for a column's array as that is now."""
        if self.cells is None:
            return isinstance(cells.dtype, pd.StringDtype) or (
                type(cells.dtype) in _OBJECTS and cells.dtype.kind == "O"
            )
        return bool(cells.dtype == self.cells.dtype and self.cells.equals(cells))
