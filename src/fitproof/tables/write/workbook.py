"""A user's table and its results as an xlsx file, with numbers and dates stored as such."""

import datetime
import io
import math
import re
from collections.abc import Mapping, Sequence
from itertools import zip_longest
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from fitproof.display import text
from fitproof.display.language import say
from fitproof.errors import InputError
from fitproof.tables.columns import dates
from fitproof.tables.columns.cells import clean, is_gap
from fitproof.tables.columns.numerals import NUMBER, to_number
from fitproof.tables.read.written import Written

# Excel's own limits.
_SHEET_ROWS, _SHEET_COLUMNS = 1_048_576, 16_384
# A sheet counts days rightly only after its false 29 February 1900.
_FIRST_DAY = datetime.datetime(1900, 3, 1)
_MS_A_DAY = 86_400_000
# A day of a month, in a year of four digits; and a time with no zone, to a millisecond at most.
# A sheet would have to invent or drop a part of anything else.
_WHOLE_DATE = re.compile(
    r"(?=.*\d{4})(?:[a-z]{3,9},? )?"
    r"(?:(?:\d+(?:st|nd|rd|th)?|[a-z]+)(?:[-/.,年月] ?| )){2}\d+[日号]?"
    r"(?:(?:t|,? )\d\d?:\d\d(?::\d\d(?:\.\d{1,3}0*)?)? ?(?:[ap]m)?)?",
    re.IGNORECASE,
)


def workbook(table: Written, results: Mapping[str, Sequence[Any]]) -> bytes:
    """Text goes in as text, so no cell becomes a formula or a link."""
    from xlsxwriter import Workbook

    width, content = max(map(len, [table.header, *table.rows.values()])), io.BytesIO()
    if len(table.lines) >= _SHEET_ROWS or width + len(results) > _SHEET_COLUMNS:
        raise InputError(
            say(
                "The table is larger than a sheet can hold. Write it as .csv.",
                "表格超出了工作表的容量。请写成 .csv。",
            )
        )
    columns = [
        (name, _stored(cells, table))
        for name, *cells in zip_longest(table.header, *table.rows.values(), fillvalue="")
    ]
    with Workbook(content, {"in_memory": True}) as book:
        sheet, bold = book.add_worksheet(), book.add_format({"bold": True})
        for column, (name, values) in enumerate([*columns, *results.items()]):
            shown = _date_format(values)
            style = book.add_format({"num_format": shown}) if shown else None
            sheet.write_string(0, column, name, bold)
            # A date in too narrow a column shows as ####.
            sheet.set_column(column, column, min(max(text.width(name), len(shown), 10) + 2, 40))
            for row, value in enumerate(values, 1):
                if isinstance(value, Real) and math.isfinite(value):
                    sheet.write_number(row, column, value)
                elif _fits_as_date(value):
                    sheet.write_datetime(row, column, value, style)
                elif (
                    not pd.isna(value)
                    and value != ""
                    and sheet.write_string(row, column, str(value))
                ):
                    raise InputError(
                        say(
                            f"Row {row} has a longer text than a sheet can hold. Write it as .csv.",
                            f"第 {row} 行的文本超出了单元格的容量。请写成 .csv。",
                        )
                    )
        sheet.freeze_panes(1, 0)
    return content.getvalue()


def _stored(cells: Sequence[str], table: Written) -> list[Any]:
    """One column's cells, as the sheet is to hold them."""
    values = [_number_or_text(cell, table.decimal) for cell in cells]
    moments = _moments(values, table.date_order)
    return [moments.get(value, value) for value in values] if moments else values


def _number_or_text(cell: str, decimal: str) -> str | float:
    """A plain number as a number. Codes such as 007, and very long ids, stay text."""
    plain = cell.strip().replace(decimal, ".") if decimal == "." or "." not in cell else ""
    is_code = re.fullmatch(r"\+.*|-?0\d.*|-?\d{16,}", plain)
    return to_number(plain) if NUMBER.fullmatch(plain) and not is_code else cell


def _moments(values: Sequence[Any], order: str | None) -> dict[Any, datetime.datetime]:
    """What each date stands for, in a column that is mostly dates and can be read in one way."""
    words = {value: clean(value) for value in set(values) if isinstance(value, str)}
    dated = {cell: word for cell, word in words.items() if _is_whole_date(word)}
    if not dated:
        return {}
    gaps = {cell for cell, word in words.items() if not word or is_gap(word)}
    if 2 * sum(value in dated for value in values) <= sum(value not in gaps for value in values):
        return {}
    found = dates.readings(list(dated.values()), order).values()
    whole = [days for days in found if not np.isnan(days).any()]
    if not whole or any((days != whole[0]).any() for days in whole):
        return {}
    moments = np.rint(whole[0] * _MS_A_DAY).astype("datetime64[ms]").tolist()
    return {cell: each for cell, each in zip(dated, moments, strict=True) if _fits_as_date(each)}


def _is_whole_date(word: str) -> bool:
    return len(word) < 60 and bool(_WHOLE_DATE.fullmatch(word)) and dates.looks_like_date(word)


def _fits_as_date(value: Any) -> bool:
    return isinstance(value, datetime.datetime) and value.tzinfo is None and value >= _FIRST_DAY


def _date_format(values: Sequence[Any]) -> str:
    """As much of the time of day as any of a column's dates has; empty if it has no dates."""
    times = {value.time() for value in values if _fits_as_date(value)}
    if not times:
        return ""
    clock = " hh:mm:ss" * (times != {datetime.time()})
    return "yyyy-mm-dd" + clock + ".000" * any(time.microsecond for time in times)
