"""A column's rows as codes of its distinct values."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fitproof.arrays import Indices

# The first rows show whether objects repeat; a shorter column is not worth the look.
_GLANCE = 2000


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


def _addresses(cells: NDArray[Any]) -> Indices:
    return np.frombuffer(cells.tobytes(), np.intp)


def in_use(
    codes: NDArray[Any], labels: list[str], order: Iterable[int]
) -> tuple[Indices, list[str]]:
    """With only the labels that occur, and those in this order."""
    is_used = np.zeros(len(labels) + 1, bool)
    is_used[codes] = True
    places = np.fromiter(order, np.intp, len(labels))
    places = places[is_used[places]]
    recoded = np.full(len(labels) + 1, -1, np.intp)
    recoded[places] = np.arange(len(places))
    return recoded.take(codes), [labels[k] for k in places.tolist()]


@dataclass(frozen=True, eq=False)
class Coded:
    """The codes of a column of clean labels, kept so that it is hashed only once.

    `cells` is the column as it stood, since a table's frame may be changed after it is read.
    It is None for a column of objects, in a table that no caller sees.
    """

    cells: Any
    codes: Indices
    labels: list[str]

    def describes(self, column: pd.Series) -> bool:
        if self.cells is None:
            return bool(column.dtype == object)
        return bool(column.dtype == self.cells.dtype and self.cells.equals(column.array))
