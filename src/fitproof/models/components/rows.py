"""The rows that a PCA is fitted to or applied to, with their labels."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd
from scipy import sparse

from fitproof.display.language import say
from fitproof.errors import InputError
from fitproof.operators.convert import as_matrix
from fitproof.operators.sparse import SparseMatrix
from fitproof.tables.numeric import Measurements, is_table, measurements
from fitproof.tables.stream.pieces import Pieces


@dataclass(frozen=True, eq=False)
class LabelledRows:
    """A finite matrix, dense or compressed. Only a table has an `index`."""

    values: Any
    names: tuple[str, ...]
    index: pd.Index | None = None
    notes: tuple[str, ...] = ()
    measured: Measurements | None = None

    def row_names(self) -> pd.Index | None:
        """The index; or where that only counts, a column of text that tells all rows apart."""
        if self.measured is None or (table := self.measured.table) is None:
            return None
        if self.measured.index.dtype.kind not in "iu":
            return self.measured.index
        for name in table.frame.columns.difference([*self.names], sort=False):
            column = table.frame[name].iloc[self.measured.rows]
            if column.dtype.kind == "O" and column.notna().all() and column.is_unique:
                names: pd.Index = pd.Index(column)
                return names
        # A file's rows are counted from 1.
        return self.measured.index if table.lines is None else pd.Index(self.measured.rows + 1)


def read_rows(data: Any, columns: Sequence[str] | None, is_fitted: bool = True) -> LabelledRows:
    if not sparse.issparse(data):
        data = data.whole() if isinstance(data, Pieces) else data
        found = measurements(data, columns, is_fitted=is_fitted)
        return LabelledRows(
            found.values, found.names, found.index if is_table(data) else None, found.notes, found
        )
    if columns is not None:
        raise InputError(
            say(
                "columns= names a table's columns, but data is a sparse matrix.",
                "columns= 用于指定表格的列，但 data 是稀疏矩阵。",
            )
        )
    matrix = as_matrix(data, "data")
    assert isinstance(matrix, SparseMatrix)
    values = matrix.as_held()
    if not values.shape[1]:
        raise InputError(say("data has no columns.", "data 没有任何列。"))
    return LabelledRows(values, tuple(f"x{j}" for j in range(values.shape[1])))
