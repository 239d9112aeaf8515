"""Every kind of data that a user may hand in, as a Table."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd
from pandas.api.types import is_scalar

from fitproof.errors import InputError
from fitproof.tables.cells import is_text, tidy
from fitproof.tables.delimited import Written, as_written, parse_delimited
from fitproof.tables.table import Table, listed, shown

_ENCODINGS = ["utf_8", "utf_16", "gb18030", "cp1252"]
_SIGNATURES = {
    b"PK\x03\x04": "a spreadsheet or zip",
    b"\xd0\xcf\x11\xe0": "a spreadsheet",
    b"PAR1\x15": "a Parquet",
    b"\x1f\x8b": "a compressed",
}


def read_table(data: object, *, encoding: str | None = None, decimal: str | None = None) -> Table:
    """Read a user's data.

    Parameters
    ----------
    data : DataFrame, dict, path or Table
        A pandas or Polars frame, a dict of columns, or the path of a delimited text file.
    encoding : str, optional
        The file's encoding, if it is not UTF-8, UTF-16, GB18030 or Windows-1252.
    decimal : {".", ","}, optional
        The decimal mark of numbers written as text, where the file leaves it in doubt.

    Returns
    -------
    Table
        The data, with notes on whatever was skipped. The caller's frame is never changed.
    """
    if isinstance(data, Table):
        return data
    _check_decimal(decimal)
    if isinstance(data, str | os.PathLike):
        return parse_delimited(_read_text(Path(data), encoding), decimal)
    frame = _to_pandas(data).copy(deep=False)
    frame.columns = pd.Index([str(header) for header in frame.columns])
    notes = []
    for position, (_, column) in enumerate(frame.items()):
        if is_text(column):
            kind = pd.api.types.infer_dtype(column)
            # Lists and dicts cannot be hashed, and True would be taken for 1.
            cells = column.map(str, na_action="ignore") if kind.startswith("mixed") else column
            column, note = tidy(cells, decimal or ".", keep_codes=kind == "string")
            frame.isetitem(position, column.array)
            notes.append(note)
    return Table(frame, tuple(filter(None, notes)))


def read_with_cells(path: Path, encoding: str | None, decimal: str | None) -> tuple[Table, Written]:
    """A file's table, and its cells as typed, for writing them out again unchanged."""
    _check_decimal(decimal)
    text = _read_text(path, encoding)
    return parse_delimited(text, decimal), as_written(text, decimal)


def _check_decimal(decimal: str | None) -> None:
    if decimal not in (None, ".", ","):
        raise InputError(f"decimal must be '.' or ',', not {shown(decimal)}.")


def _read_text(path: Path, encoding: str | None) -> str:
    from charset_normalizer import from_bytes

    name = repr(str(path))
    try:
        content = path.expanduser().read_bytes()
    except (OSError, ValueError, RuntimeError) as error:
        raise InputError(f"Cannot read {name}: {getattr(error, 'strerror', error)}.") from None
    for signature, kind in _SIGNATURES.items():
        if content.startswith(signature):
            raise InputError(f"{name} is {kind} file. Save the table as CSV.")
    try:
        if encoding:
            text = content.decode(encoding)
        else:
            # A table is mostly digits and punctuation, which the default threshold calls noise.
            matches = from_bytes(content, cp_isolation=_ENCODINGS, threshold=100)
            # Accented names can score better as Chinese, but valid UTF-8 is hardly ever chance.
            text = str(min(matches, key=lambda match: match.encoding != "utf_8", default="\0"))
    except (LookupError, UnicodeError) as error:
        raise InputError(f"Cannot read {name} with encoding {shown(encoding)}: {error}.") from None
    if "\0" in text:
        raise InputError(f"{name} is not text in a known encoding. Save it as CSV in UTF-8.")
    return text.removeprefix("\ufeff")


def _to_pandas(data: Any) -> pd.DataFrame:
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
