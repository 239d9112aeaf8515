"""Frames of other libraries, and dicts of columns, as pandas frames."""

from collections.abc import Mapping
from typing import Any

import pandas as pd
from pandas.api.types import is_scalar

from fitproof.errors import InputError
from fitproof.tables.table import listed


def to_pandas(data: Any) -> pd.DataFrame:
    if isinstance(data, pd.DataFrame):
        return data
    if isinstance(data, Mapping):
        return _from_columns(data)
    import narwhals as nw

    frame = nw.from_native(data, eager_only=True, pass_through=True)
    if not isinstance(frame, nw.DataFrame):
        raise InputError(
            "data must be a pandas or Polars frame, a dict of columns or the path of a file, "
            f"not {type(data).__name__}."
        )
    columns: dict[str, Any] = {}
    for name, dtype in frame.schema.items():
        column = frame[name]
        if isinstance(dtype, nw.Enum):
            columns[name] = pd.Categorical(column.to_list(), list(dtype.categories), ordered=True)
        elif isinstance(dtype, nw.Categorical):
            columns[name] = pd.Categorical(column.to_list())
        elif dtype.is_numeric() or dtype.is_temporal():
            columns[name] = column.to_numpy()
        else:
            columns[name] = column.to_list()
    return pd.DataFrame(columns)


def _from_columns(columns: Mapping[Any, Any]) -> pd.DataFrame:
    """A single value stands for a column that holds it in every row."""
    if columns and all(map(is_scalar, columns.values())):
        return pd.DataFrame([dict(columns)])
    try:
        lengths = {name: len(column) for name, column in columns.items() if not is_scalar(column)}
        if len(set(lengths.values())) <= 1:
            return pd.DataFrame(dict(columns))
    except (TypeError, ValueError) as error:
        raise InputError(f"Each column of data must be a flat sequence: {error}.") from None
    raise InputError(f"The columns of data differ in length: {listed(list(lengths.items()))}.")
