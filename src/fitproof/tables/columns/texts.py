"""A column's values as the text that Python prints for them, a whole column at a time."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

Texts = Any  # An Arrow array of large strings.
# Between these, Arrow and Python both print a fraction in its fewest digits, with no exponent.
_LEAST_PLAIN, _MOST_PLAIN = 1e-4, 1e9


def texts(cells: Sequence[str | None]) -> Texts:
    try:
        return pa.array(cells, pa.large_string())
    except UnicodeEncodeError:
        return texts([cell and cell.encode("utf-8", "replace").decode() for cell in cells])


def joined(columns: Sequence[Texts | str], separator: str) -> Texts:
    """Row by row, without the nulls. A string stands in every row."""
    parts = [texts([c])[0] if isinstance(c, str) else c for c in [*columns, separator]]
    return pc.binary_join_element_wise(*parts, null_handling="skip")


def whole(column: Any) -> Texts:
    """Arrow's chunks as one array."""
    return column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column


def printed(column: pd.Series, decimal: str = ".") -> Texts:
    """A missing value is an empty cell. Text keeps its points."""
    if column.dtype.kind == "f":
        found = _floats(column.to_numpy(np.float64, na_value=np.nan))
        return found if decimal == "." else pc.replace_substring(found, ".", decimal)
    if column.dtype.kind in "iu":
        return whole(pa.array(column)).cast(pa.large_string()).fill_null("")
    pairs = zip(column.astype(object).tolist(), column.isna().tolist(), strict=True)
    return texts(
        [
            "" if is_gap else cell if isinstance(cell, str) else str(cell).replace(".", decimal)
            for cell, is_gap in pairs
        ]
    )


def _floats(values: Any) -> Texts:
    found = pa.array(values, mask=np.isnan(values)).cast(pa.large_string()).fill_null("")
    sizes = np.abs(values)
    if (is_whole := (sizes < _MOST_PLAIN) & (values == np.floor(values))).any():
        found = pc.if_else(is_whole, joined([found, ".0"], ""), found)
    if (is_odd := ~is_whole & ((sizes < _LEAST_PLAIN) | (sizes >= _MOST_PLAIN))).any():
        found = pc.replace_with_mask(found, is_odd, texts(list(map(str, values[is_odd].tolist()))))
    return found
