"""Frames of other libraries, and dicts of columns, as pandas frames of its usual types."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api.types import is_scalar

from fitproof.display.language import say
from fitproof.errors import InputError
from fitproof.tables.columns.kinds import EXACT_INTEGERS
from fitproof.tables.columns.table import listed


def to_pandas(data: Any, keep_arrow: bool = False) -> pd.DataFrame:
    if isinstance(data, pd.DataFrame | Mapping):
        frame = data if isinstance(data, pd.DataFrame) else _from_columns(data)
        return frame if keep_arrow else _without_arrow_types(frame)
    import narwhals as nw

    other = nw.from_native(data, eager_only=True, pass_through=True)
    if not isinstance(other, nw.DataFrame):
        raise InputError(
            say(
                "data must be a pandas or Polars frame, a dict of columns or the path of a file, "
                f"not {type(data).__name__}.",
                "data 必须是 pandas 或 Polars 数据框、由各列组成的字典或文件路径，不能是 "
                f"{type(data).__name__}。",
            )
        )
    columns: dict[str, Any] = {}
    for name, dtype in other.schema.items():
        column = other[name]
        if isinstance(dtype, nw.Enum):
            columns[name] = pd.Categorical(column.to_list(), list(dtype.categories), ordered=True)
        elif isinstance(dtype, nw.Categorical):
            columns[name] = _categories(column.to_native(), column.to_list())
        elif isinstance(dtype, nw.Decimal):
            columns[name] = column.to_list()
        elif dtype.is_integer() and column.null_count():
            columns[name] = pd.array(
                column.to_list(), "Int64" if dtype.is_signed_integer() else "UInt64"
            )
        elif dtype.is_numeric() or dtype.is_temporal():
            columns[name] = column.to_numpy()
        else:
            columns[name] = column.to_list()
    return pd.DataFrame(columns)


def plain_columns(data: Any) -> dict[str, NDArray[Any]] | None:
    """Copies of a dict's columns, if all are plain numbers, of one length, under text headers."""
    if type(data) is not dict:
        return None
    columns = {}
    for name, column in data.items():
        is_list = type(column) is list and set(map(type, column)) <= {int, float}
        if type(name) is not str or not (is_list or type(column) is np.ndarray):
            return None
        values = columns[name] = np.array(_exactly(column))
        if values.ndim != 1 or values.dtype.kind not in "iuf" or not len(values):
            return None
    return columns if len(set(map(len, columns.values()))) == 1 else None


def _categories(native: Any, values: list[Any]) -> Any:
    """An Arrow dictionary may be ordered. Polars's categories have no order of their own."""
    is_ordered = getattr(getattr(native, "type", None), "ordered", False)
    return native.to_pandas().array if is_ordered else pd.Categorical(values)


def from_arrow(table: Any, **options: Any) -> pd.DataFrame:
    """An Arrow table or batch, whose long whole numbers keep their digits beside a null."""
    import pyarrow as pa

    has_gaps = any(
        column.null_count and column.type in (pa.int64(), pa.uint64()) for column in table.columns
    )
    exact = {pa.int64(): pd.Int64Dtype(), pa.uint64(): pd.UInt64Dtype()}
    frame: pd.DataFrame = table.to_pandas(types_mapper=exact.get if has_gaps else None, **options)
    return frame


def _without_arrow_types(frame: pd.DataFrame) -> pd.DataFrame:
    places = [
        k for k, dtype in enumerate(frame.dtypes.tolist()) if isinstance(dtype, pd.ArrowDtype)
    ]
    if not places:
        return frame
    import pyarrow as pa

    plain = frame.copy(deep=False)
    for k in places:
        column = pa.table({"column": pa.array(frame.iloc[:, k].array)})
        plain.isetitem(k, from_arrow(column)["column"].array)
    return plain


def _from_columns(columns: Mapping[Any, Any]) -> pd.DataFrame:
    """A single value stands for a column that holds it in every row."""
    if columns and all(map(is_scalar, columns.values())):
        return pd.DataFrame([dict(columns)])
    try:
        lengths = {name: len(column) for name, column in columns.items() if not is_scalar(column)}
        if len(set(lengths.values())) <= 1:
            return pd.DataFrame({name: _exactly(column) for name, column in columns.items()})
    except (TypeError, ValueError) as error:
        raise InputError(
            say(
                f"Each column of data must be a flat sequence: {error}.",
                f"data 的每一列都必须是一维序列（{error}）。",
            )
        ) from None
    raise InputError(
        say(
            f"The columns of data differ in length: {listed(list(lengths.items()))}.",
            f"data 各列长度不同：{listed(list(lengths.items()))}。",
        )
    )


def _exactly(column: Any) -> Any:
    """Beside None, pandas would round a list's long whole numbers to floats."""
    if not isinstance(column, list | tuple):
        return column
    first = next((cell for cell in column if isinstance(cell, int)), 0)
    return np.array(column, object) if abs(first) >= EXACT_INTEGERS else column
