"""A column's values as the text that Python prints for them, a whole column at a time.

Arrow imports pandas to convert a list or an array, so what a plain file needs is made from buffers.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

try:  # The public module wraps each of 300 functions, which takes as long as all of Arrow.
    from pyarrow import _compute as arrow
except ImportError:
    from pyarrow import compute as arrow

if TYPE_CHECKING:
    import pandas as pd

Texts = Any  # An Arrow array of large strings.
# Between these, Arrow and Python both print a fraction in its fewest digits, with no exponent.
_LEAST_PLAIN, _MOST_PLAIN = 1e-4, 1e9


def computed(function: str, *arguments: Any, options: Any = None) -> Any:
    """One of Arrow's functions, by name."""
    return arrow.call_function(function, list(arguments), options)


def matches(cells: Texts, pattern: str) -> Any:
    return computed("match_substring_regex", cells, options=arrow.MatchSubstringOptions(pattern))


def split(cells: Texts, separator: str) -> Texts:
    return computed("split_pattern", cells, options=arrow.SplitPatternOptions(separator)).values


def texts(cells: Sequence[str | None]) -> Texts:
    try:
        return pa.array(cells, pa.large_string())
    except UnicodeEncodeError:
        return texts([cell and cell.encode("utf-8", "replace").decode() for cell in cells])


def one_text(content: bytes, start: int = 0, end: int | None = None) -> Texts:
    """A stretch of UTF-8 as a single cell, with no copy."""
    return cut(content, [start, len(content) if end is None else end])


def cut(content: bytes, edges: Any) -> Texts:
    """The cells between these places, with no copy."""
    buffers = pa.py_buffer(np.array(edges, np.int64)), pa.py_buffer(content)
    return pa.LargeStringArray.from_buffers(len(edges) - 1, *buffers)


def bytes_of(cells: Texts) -> memoryview:
    """Those of a new array's cells, end to end."""
    _, offsets, data = cells.buffers()
    return memoryview(data[: int(np.frombuffer(offsets, np.int64)[len(cells)])])


def numbers_in(column: Any, dtype: Any) -> Any:
    """A view of an Arrow array that has no nulls."""
    return np.frombuffer(column.buffers()[1], dtype)[column.offset :][: len(column)]


def floats_in(column: Any) -> Any:
    """NaN for a null."""
    values = numbers_in(column, np.float64)
    if not column.null_count:
        return values
    is_filled = np.unpackbits(np.frombuffer(column.buffers()[0], np.uint8), bitorder="little")
    return np.where(is_filled[column.offset :][: len(column)], values, np.nan)


def joined(columns: Sequence[Texts | str], separator: str) -> Texts:
    """Row by row, without the nulls. A string stands in every row."""
    parts = [one_text(c.encode())[0] if isinstance(c, str) else c for c in [*columns, separator]]
    has_nulls = any(getattr(c, "null_count", 0) for c in columns)  # To skip takes twice as long.
    options = arrow.JoinOptions("skip" if has_nulls else "emit_null")
    return computed("binary_join_element_wise", *parts, options=options)


def whole(column: Any) -> Texts:
    """Arrow's chunks as one array."""
    return column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column


def printed(column: "pd.Series", decimal: str = ".") -> Texts:
    """A missing value is an empty cell. Text keeps its points."""
    if column.dtype.kind == "f":
        found = printed_floats(column.to_numpy(np.float64, na_value=np.nan))
        options = arrow.ReplaceSubstringOptions(".", decimal)
        return found if decimal == "." else computed("replace_substring", found, options=options)
    if column.dtype.kind in "iu":
        return whole(pa.array(column)).cast(pa.large_string()).fill_null("")
    if column.dtype.name == "category":
        return texts([*map(str, column.cat.categories), ""]).take(
            column.cat.codes.to_numpy(np.intp) % (len(column.cat.categories) + 1)
        )
    pairs = zip(column.astype(object).tolist(), column.isna().tolist(), strict=True)
    return texts(
        [
            "" if is_gap else cell if isinstance(cell, str) else str(cell).replace(".", decimal)
            for cell, is_gap in pairs
        ]
    )


def printed_floats(values: Any) -> Texts:
    """NaN is an empty cell."""
    data = pa.py_buffer(np.ascontiguousarray(values, np.float64))
    found = pa.Array.from_buffers(pa.float64(), len(values), [None, data])
    found = computed("cast", found, options=arrow.CastOptions.safe(pa.large_string()))
    sizes = np.abs(values)
    if (is_whole := (sizes < _MOST_PLAIN) & (values == np.floor(values))).any():
        found = computed("if_else", _flags(is_whole), joined([found, ".0"], ""), found)
    if (is_gap := np.isnan(values)).any():
        found = computed("if_else", _flags(is_gap), one_text(b"")[0], found)
    if (is_odd := ~is_whole & ((sizes < _LEAST_PLAIN) | (sizes >= _MOST_PLAIN))).any():
        cells = list(map(str, values[is_odd].tolist()))
        own = cut("".join(cells).encode(), np.cumsum([0, *map(len, cells)]))
        found = computed("replace_with_mask", found, _flags(is_odd), own)
    return found


def _flags(mask: Any) -> Any:
    bits = pa.py_buffer(np.packbits(mask, bitorder="little"))
    return pa.Array.from_buffers(pa.bool_(), len(mask), [None, bits])
