"""Every kind of data that a user may hand in, as a Table."""

import os
from dataclasses import replace
from pathlib import Path

import pandas as pd

from fitproof.display.language import say
from fitproof.errors import InputError
from fitproof.operators.chunked import is_dask
from fitproof.tables.columns.dates import names_dates
from fitproof.tables.columns.options import Missing, ReadOptions, marks_of
from fitproof.tables.columns.table import Table
from fitproof.tables.columns.tidying import Used, tidied, tidied_for
from fitproof.tables.read.files import as_stored, open_file
from fitproof.tables.read.frames import plain_columns, to_pandas
from fitproof.tables.stream.pieces import pieces_of

_AS_GIVEN = ReadOptions()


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
    table = _read(data, options)
    return replace(table) if table.is_pinned and table is not data else table


def pinned_table(data: object, options: ReadOptions = _AS_GIVEN, used: Used | None = None) -> Table:
    """As `read_table`, for a caller that shows the table to nobody who could change it.

    Of data in memory, only the text in the `used` columns is read.
    """
    return _read(data, options, used).pinned()


def _read(data: object, options: ReadOptions, used: Used | None = None) -> Table:
    if options == _AS_GIVEN and (plain := plain_columns(data)) and not any(map(names_dates, plain)):
        return Table.of_numbers(plain)
    date_order = options.date_order
    if not isinstance(data, str | os.PathLike):
        options.refuse_layout(say("data in memory", "内存中的数据"))
    if isinstance(data, Table):
        if not set(options.missing) <= set(data.marks.missing):
            raise InputError(
                say(
                    "This Table is read already. Give missing= where it is first read.",
                    "该 Table 已读取完毕。请在最初读取时指定 missing=。",
                )
            )
        return data if date_order is None else replace(data, date_order=date_order)
    is_folder = isinstance(data, str | os.PathLike) and os.path.isdir(os.path.expanduser(data))
    if (is_dask(data) or is_folder) and (pieces := pieces_of(data, options)) is not None:
        return pieces.whole()
    if isinstance(data, str | os.PathLike):
        return open_file(Path(data), options).table()
    table = as_stored(to_pandas(data, keep_arrow=True), options).pinned()
    if pd.ArrowDtype in map(type, table.dtypes):
        table = as_stored(to_pandas(data), options).pinned()
    return tidied(table) if used is None else tidied_for(table, used)
