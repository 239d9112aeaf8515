"""Every kind of data that a user may hand in, as a Table."""

import io
import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fitproof.errors import InputError
from fitproof.operators.chunked import is_dask, memory_for
from fitproof.tables import labelled, sheets
from fitproof.tables.cells import Marks
from fitproof.tables.decoding import UTF8, as_utf8, encoding_notes
from fitproof.tables.delimited import Written, as_written, parse_delimited
from fitproof.tables.frames import from_arrow, to_pandas
from fitproof.tables.layout import Layout
from fitproof.tables.options import Missing, ReadOptions, marks_of
from fitproof.tables.table import Table, shown
from fitproof.tables.tidying import tidied
from fitproof.tables.totals import tidied_without_totals
from fitproof.tables.unpacking import unpacked

STANDARD_INPUT = "-"
PARQUET = b"PAR1\x15"
_THOSE_THAT_STREAM = "regress, pca and predict read a large file in pieces."
_LONG = 1 << 20


def read_table(
    data: object,
    *,
    encoding: str | None = None,
    decimal: str | None = None,
    sheet: str | int | None = None,
    date_order: str | None = None,
    header: int | None = None,
    cells: str | None = None,
    missing: Missing = None,
) -> Table:
    """Read a user's data. Every model takes the result as its `data`.

    Parameters
    ----------
    data : DataFrame, dict, path or Table
        A pandas or Polars frame, a dict of columns, or a file: delimited or aligned text, xlsx,
        xls, ods, Parquet, Stata, SPSS or SAS, also compressed. "-" is standard input.
    encoding : str, optional
        The file's encoding, if it is not UTF-8, UTF-16, GB18030 or Windows-1252.
    decimal : {None, ".", ","}
        The decimal mark of numbers written as text, where they leave it in doubt.
    sheet : str or int, optional
        A workbook's sheet, by its name or by its place from 1, where several hold tables. Or
        one of the files in a zip archive.
    date_order : {None, "dmy", "mdy", "ymd"}
        The order of day, month and year, where dates such as 01/02/2024 leave it in doubt.
    header : int or False, optional
        The line that names the columns, counted from 1. With False there is none, and the columns
        are x1, x2 and so on.
    cells : str, optional
        The table's range in a sheet or a text file, such as "B3:F40". Ends may be open: "B3:F",
        "B3:", "B:F" or "3:40".
    missing : str, number or list of them, optional
        Further marks for a missing value, such as -999. They hold in every column.

    Returns
    -------
    Table
        The data, with notes on whatever was skipped. The caller's frame is never changed.
    """
    options = ReadOptions(encoding, decimal, sheet, date_order, marks_of(missing), header, cells)
    if not isinstance(data, str | os.PathLike):
        options.refuse_layout("data in memory")
    if isinstance(data, Table):
        if not set(options.missing) <= set(data.marks.missing):
            raise InputError("This Table is read already. Give missing= where it is first read.")
        return data if date_order is None else replace(data, date_order=date_order)
    if is_dask(data) or (
        isinstance(data, str | os.PathLike) and os.path.isdir(os.path.expanduser(data))
    ):
        from fitproof.tables.pieces import pieces_of

        if (pieces := pieces_of(data, options)) is not None:
            return pieces.whole()
    if isinstance(data, str | os.PathLike):
        return open_file(Path(data), options).table()
    return tidied(as_stored(to_pandas(data), options))


def as_stored(frame: pd.DataFrame, options: ReadOptions) -> Table:
    """A frame under text headers, with its cells not yet read."""
    options.refuse_layout("columns that come with their names")
    labels = {str(header): header for header in frame.columns if not isinstance(header, str)}
    frame = frame.copy(deep=False)
    frame.columns = pd.Index([str(header) for header in frame.columns])
    marks = Marks(options.decimal, None, options.missing)
    return Table(frame, date_order=options.date_order, labels=labels, marks=marks)


@dataclass(frozen=True, eq=False)
class File:
    """A file that has been opened: as text with a `layout`, or as a `frame`."""

    name: str
    options: ReadOptions
    path: Path | None = None
    layout: Layout | None = None
    frame: pd.DataFrame | None = None
    notes: tuple[str, ...] = ()
    encoding: str | None = None
    codes: Mapping[str, Mapping[str, float]] = field(default_factory=dict)

    def stored(self, words: Sequence[str] = ()) -> Table:
        """The rows with their cells not yet read. A text file's `words` are not even parsed."""
        if self.layout is None:
            assert self.frame is not None
            found = as_stored(self.frame, self.options)
        else:
            found = parse_delimited(replace(self.layout, words=tuple(words)))
        return replace(
            found,
            notes=self.notes + found.notes,
            source=self.name,
            path=self.path,
            encoding=self.encoding,
            codes=self.codes,
            date_order=self.options.date_order,
        )

    def table(self) -> Table:
        stored = self.stored()
        return tidied(stored) if self.layout is None else tidied_without_totals(stored)

    def written(self) -> Written:
        """Every row with its cells as typed, for writing them out again unchanged."""
        if self.layout is not None:
            return replace(as_written(self.layout), date_order=self.options.date_order)
        assert self.frame is not None
        return replace(written_frame(self.frame), date_order=self.options.date_order)


def written_frame(frame: pd.DataFrame) -> Written:
    cells = frame.astype(object).where(frame.notna(), "").map(str)
    return Written(
        ",", ".", list(map(str, frame.columns)), dict(enumerate(cells.to_numpy().tolist()))
    )


def lines_of(table: Table) -> Any:
    """For each row of a file's table, its key among the rows as written."""
    return np.arange(len(table.frame)) if table.lines is None else table.lines


def open_file(path: Path, options: ReadOptions) -> File:
    """Its first bytes say what kind it is, whatever its name."""
    is_piped = str(path) == STANDARD_INPUT
    name = "standard input" if is_piped else repr(str(path))
    try:
        if not is_piped:
            memory_for(3 * path.expanduser().stat().st_size, "This model", _THOSE_THAT_STREAM)
        content = _piped(sys.stdin) if is_piped else path.expanduser().read_bytes()
    except InputError:
        raise
    except (OSError, ValueError, RuntimeError) as error:
        raise InputError(
            f"Cannot read {name}: {getattr(error, 'strerror', None) or error}."
        ) from None
    given = content
    content, sheet = unpacked(content, name, options.sheet)
    options = replace(options, sheet=sheet)
    file = File("", options) if is_piped else File(path.name, options, path.expanduser().resolve())
    if content.startswith(sheets.SIGNATURES):
        text, notes = sheets.sheet_as_text(content, name, options)
        return replace(file, layout=Layout.of(text, options, is_sheet=True), notes=tuple(notes))
    if options.sheet is not None:
        raise InputError(f"{name} is not a workbook, so it has no sheet {shown(options.sheet)}.")
    if content.startswith(PARQUET):
        return replace(file, frame=_parquet(content, name))
    if labelled.format_of(content):
        read = labelled.read_labelled(content, name, options.encoding, options.missing)
        return replace(file, frame=read[0], notes=tuple(read[1]), codes=read[2])
    text, encoding = as_utf8(content, name, options.encoding)
    is_long_utf8 = len(text) > _LONG and encoding == UTF8 and content is given
    on_disk = file.path if is_long_utf8 and not is_piped and path.is_file() else None
    layout = Layout.of(text, options, path=on_disk)
    return replace(file, layout=layout, notes=encoding_notes(encoding), encoding=encoding)


@lru_cache(maxsize=1)
def _piped(stream: Any) -> bytes:
    """A pipe can be read only once."""
    if stream is None or stream.isatty():
        raise OSError("nothing is piped in")
    content: bytes = stream.buffer.read()
    return content


@contextmanager
def reading_parquet(name: str) -> Iterator[None]:
    """Refuse a damaged file. Its pandas metadata can raise errors of nearly any kind."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:
        raise InputError(f"Cannot read {name} as Parquet: {error}") from None


def _parquet(content: bytes, name: str) -> pd.DataFrame:
    from pyarrow.parquet import ParquetFile

    with reading_parquet(name):
        file = ParquetFile(io.BytesIO(content))
        shape = file.metadata
        memory_for(24 * shape.num_rows * shape.num_columns, "This model", _THOSE_THAT_STREAM)
        frame = to_pandas(from_arrow(file.read()))
    named = [level for level in frame.index.names if level is not None and level not in frame]
    return (frame.reset_index(named) if named else frame).reset_index(drop=True)
