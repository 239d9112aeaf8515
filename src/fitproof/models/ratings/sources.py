"""Find the users, items and ratings in a table."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fitproof.display.language import say
from fitproof.errors import InputError
from fitproof.models.ratings.ids import as_column
from fitproof.tables.columns.cells import clean, is_text
from fitproof.tables.columns.kinds import Labels
from fitproof.tables.columns.notes import bearing_on
from fitproof.tables.columns.options import ReadOptions
from fitproof.tables.columns.table import Table, listed
from fitproof.tables.formula.variables import Columns, complete_rows
from fitproof.tables.read.files import File, open_file
from fitproof.tables.read.heading import NoHeader
from fitproof.tables.reading import read_table

ROLES = "users", "items", "ratings"
_USUAL_HEADERS = [
    re.compile(rf"({words})s?[ _-]?(id|name|编号|名称|名)?", re.IGNORECASE)
    for words in (
        "user|customer|member|reviewer|rater|uid|用户|顾客|客户|会员",
        "item|movie|film|product|book|song|iid|物品|商品|产品|电影|图书|歌曲",
        "rating|score|star|评分|打分|分数|星级",
    )
]
# A leading zero, or a plus sign.
_LOST_IN_NUMBERS = re.compile(rb"0(?<![\d.:/-]0)\d|\+\d")


def ratings_in(path: Path, options: ReadOptions, names: Sequence[Any]) -> Table:
    """Columns that go by their order need no header, and MovieLens's files have none."""
    try:
        return _with_ids_as_typed(open_file(path, options), names)
    except NoHeader:
        if any(name is not None for name in names) or not path.is_file():  # A pipe is spent.
            raise
        return _with_ids_as_typed(open_file(path, replace(options, header=False)), names)


def _with_ids_as_typed(file: File, names: Sequence[Any]) -> Table:
    """A file's table, with its ids as they were typed: 007 is not 7, nor 1.10 the same as 1.1."""
    table = file.table()
    frame = table.frame
    parsed = [name for name in _headers(table, names)[:2] if not is_text(frame[name])]
    # The cells as typed take many times the memory, so plain whole numbers do without them.
    are_whole = all(frame[name].dtype.kind == "i" for name in parsed)
    if (
        not parsed
        or file.layout is None
        or (are_whole and not _LOST_IN_NUMBERS.search(file.layout.content))
    ):
        return table
    written = file.written()
    assert table.lines is not None
    rows, header = [written.rows[line] for line in table.lines], list(map(clean, written.header))
    for name in parsed:
        place, gaps = header.index(name), frame[name].isna()
        cells = [None if gap else row[place].strip() for row, gap in zip(rows, gaps, strict=True)]
        frame[name] = pd.Series(cells, dtype=object)
    return replace(table, frame=frame)


def columns_of(data: Any, names: Sequence[Any]) -> tuple[list[pd.Series], list[str], Table]:
    """The three columns, notes on how they were read, and their table."""
    is_file = isinstance(data, str | os.PathLike)
    table = ratings_in(Path(data), ReadOptions(), names) if is_file else read_table(data)
    user, item, rating = _headers(table, names)
    filled = Columns(table, np.flatnonzero(complete_rows(table, [rating])))
    ratings = np.full(len(table.frame), np.nan)
    ratings[filled.rows] = filled.numbers(rating)
    source = table.frame if is_file or isinstance(data, Table) else data
    keys = {str(key): key for key in (source if isinstance(source, Mapping) else source.columns)}
    ids = [_ids(as_column(source[keys[name]], name), table, name) for name in (user, item)]
    notes = list(bearing_on([user, item, rating], table.notes))
    if any(name is None for name in names):
        notes.append(
            say(
                f"Users are read from {user!r}, items from {item!r} and ratings from {rating!r}.",
                f"用户取自 {user!r} 列，物品取自 {item!r} 列，评分取自 {rating!r} 列。",
            )
        )
    columns = [*ids, pd.Series(ratings, copy=False)]
    named = zip(columns, (user, item, rating), strict=True)
    return [column.rename(name) for column, name in named], notes, table


def _ids(own: pd.Series, table: Table, name: str) -> pd.Series:
    """The caller's own, unless the reader has found marks for a gap, or spellings of one id."""
    read = table.frame[name]
    is_changed = isinstance(table.kinds.get(name), Labels) and read.nunique() != own.nunique()
    return as_column(read, name) if is_changed else own


def _headers(table: Table, names: Sequence[Any]) -> list[str]:
    """Columns that are not named are known by their headers, or by their order.

    The order counts among three, and where a file has no header. MovieLens's fourth is the time.
    """
    if not all(map(pd.api.types.is_scalar, names)):
        raise InputError(
            say(
                "With data=, users, items and ratings are the names of its columns.",
                "指定 data= 时，users、items 和 ratings 应为其中的列名。",
            )
        )
    headers = list(table.frame.columns)
    chosen = [None if name is None else str(name) for name in names]
    for role, pattern in enumerate(_USUAL_HEADERS):
        usual = [name for name in headers if pattern.fullmatch(name) and name not in chosen]
        if chosen[role] is None and len(usual) == 1:
            chosen[role] = usual[0]
    is_in_order = len(headers) == len(ROLES) or (
        table.is_from_text and headers == ["x1", "x2", "x3", "x4"]
    )
    if None in chosen and not is_in_order:
        raise InputError(
            say(
                "Name the columns of users, items and ratings (--columns USER,ITEM,RATING on the "
                "command line), in a table with a row for each rating. The columns are "
                f"{listed(headers)}.",
                "表格应每行一条评分，并指明用户、物品和评分所在的列（命令行中用 --columns "
                f"USER,ITEM,RATING）。现有的列为 {listed(headers)}。",
            )
        )
    others = [name for name in headers if name not in chosen] + headers
    found = [others.pop(0) if name is None else name for name in chosen]
    table.require(found)
    if len(set(found)) < len(ROLES):
        raise InputError(
            say(
                f"users, items and ratings must be different columns, not {listed(found)}.",
                f"users、items 和 ratings 必须是不同的列，不能是 {listed(found)}。",
            )
        )
    return found
