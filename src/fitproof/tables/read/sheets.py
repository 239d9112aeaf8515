"""One sheet of a workbook (xlsx, xls or ods), as text with tabs. Its rows keep their numbers."""

import csv
import datetime
import io
import re
import zipfile
from typing import Any

from fitproof.display.language import local, say
from fitproof.errors import InputError
from fitproof.tables.columns.cells import clean
from fitproof.tables.columns.numerals import numeral
from fitproof.tables.columns.options import NAME_THE_CELLS, ReadOptions, column_number, named
from fitproof.tables.columns.table import listed, shown
from fitproof.tables.read.percentages import Percent, show_percentages
from fitproof.tables.read.unpacking import ZIP, require_unpacked_size

SIGNATURES = (ZIP, b"\xd0\xcf\x11\xe0")
# The reader lays out every cell up to the last, so one stray far cell could fill the memory.
MOST_CELLS = 2 * 10**8

Grid = list[list[Any]]


def sheet_as_text(content: bytes, name: str, options: ReadOptions) -> tuple[bytes, list[str]]:
    """The text, with stored numbers under the decimal mark, and a note on the choice of sheet."""
    from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    sheet, decimal = options.sheet, options.decimal or "."
    try:
        _require_room(content, name)
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        sheets = [each for each in book.sheets_metadata if each.typ == SheetTypeEnum.WorkSheet]
        visible = [each.name for each in sheets if each.visible == SheetVisibleEnum.Visible]
        titles = (
            visible if sheet is None else [_named(sheet, [each.name for each in sheets], visible)]
        )
        grids = {title: _grid(book, title) for title in titles}
        grid = grids[title := _only_table(grids, name)]
        if cells := options.range:
            grid = [
                [""] * cells.left + row[cells.left : cells.right] for row in grid[: cells.bottom]
            ]
        _refuse_stray_cell(grid, name)
        show_percentages(grid, content, name)
    except InputError:
        raise
    except BaseException as error:
        # Damage raises errors of every kind, and a panic in the reader is not even an Exception.
        if not isinstance(error, Exception) and type(error).__name__ != "PanicException":
            raise
        raise InputError(
            say(
                f"Cannot read {name} as a workbook: {error}. Is it whole, and without a password?",
                f"无法把 {name} 作为工作簿读取。请确认文件完整且未加密。",
            )
        ) from None
    text = io.StringIO()
    csv.writer(text, delimiter="\t", lineterminator="\n").writerows(
        [_typed(cell, decimal) for cell in row] for row in grid
    )
    note = say(f"Read sheet {shown(title)}.", f"读取的是工作表 {shown(title)}。")
    return text.getvalue().encode(errors="replace"), [note] * (len(sheets) > 1)


def _require_room(content: bytes, name: str) -> None:
    """A sheet is held as one rectangle, which a stray cell in a far corner would make huge."""
    if not content.startswith(ZIP):
        return
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        require_unpacked_size(sum(each.file_size for each in archive.infolist()), name)
        for part in filter(re.compile(r"xl/worksheets/[^/]+\.xml").fullmatch, archive.namelist()):
            with archive.open(part) as stream:
                corner = re.search(
                    rb'<dimension ref="\w+:([A-Z]{1,3})(\d{1,9})"', stream.read(4096)
                )
            if corner and int(corner[2]) * column_number(corner[1].decode()) > MOST_CELLS:
                cell = (corner[1] + corner[2]).decode()
                raise InputError(
                    say(
                        f"A sheet of {name} reaches to {cell}, past the limit of {MOST_CELLS:,} "
                        "cells. Clear what lies outside the table.",
                        f"{name} 的一个工作表延伸到 {cell}，超过 {MOST_CELLS:,} 个单元格的上限。"
                        "请清除表格以外的内容。",
                    )
                )


def _refuse_stray_cell(grid: Grid, name: str) -> None:
    """A large rectangle with next to nothing in it would be slow to read, and is no table."""
    cells = sum(map(len, grid))
    if cells > 10**6 and cells > 1000 * (cells - sum(row.count("") for row in grid)):
        raise InputError(
            say(
                f"A sheet of {name} is nearly empty, but reaches to row {len(grid):,} and column "
                f"{len(grid[0]):,}. To leave the rest out, {NAME_THE_CELLS}.",
                f"{name} 的一个工作表几乎是空的，却延伸到第 {len(grid):,} 行、第 {len(grid[0]):,} "
                f"列。要排除其余部分，请{local(NAME_THE_CELLS)}。",
            )
        )


def _named(sheet: str | int, titles: list[str], visible: list[str]) -> str:
    """By its name, or else by its place from 1."""
    by_name = {str(k): title for k, title in enumerate(visible, 1)} if len(visible) else {}
    by_name |= {clean(title).casefold(): title for title in titles if isinstance(sheet, str)}
    if (found := by_name.get(clean(sheet).casefold())) is None:
        raise InputError(
            say(
                f"There is no sheet {shown(sheet)}. The sheets, from 1, are {listed(visible)}.",
                f"没有工作表 {shown(sheet)}。现有工作表（从 1 起编号）为 {listed(visible)}。",
            )
        )
    return found


def _grid(book: Any, title: str) -> Grid:
    """A cell that is merged down several rows holds for each of them."""
    from python_calamine import MergedCellsNotSupported

    try:
        sheet = book.get_sheet_by_name(title, load_merged_cells=True)
        merged = sheet.merged_cell_ranges
    except MergedCellsNotSupported:
        sheet, merged = book.get_sheet_by_name(title, load_merged_cells=False), ()
    grid: Grid = sheet.to_python(skip_empty_area=False)
    for (first, column), (last, _) in merged:
        for row in grid[first + 1 : last + 1]:
            if column < len(row):
                row[column] = grid[first][column]
    return grid


def _only_table(grids: dict[str, Grid], name: str) -> str:
    """Empty sheets do not count; nor do sheets of words beside one that holds numbers."""
    filled = [
        title for title, grid in grids.items() if any(cell != "" for row in grid for cell in row)
    ]
    tables = [title for title in filled if _rows_with_numbers(grids[title]) > 1] or filled
    if not tables:
        raise InputError(say(f"{name} is empty.", f"{name} 是空的。"))
    if len(tables) > 1:
        raise InputError(
            say(
                f"{name} has tables on the sheets {listed(tables)}. Choose one, as in "
                f"{named('sheet', '1')}.",
                f"{name} 的工作表 {listed(tables)} 中都有表格。请选择一个，如 "
                f"{named('sheet', '1')}。",
            )
        )
    return tables[0]


def _rows_with_numbers(grid: Grid) -> int:
    return sum(
        any(not isinstance(cell, str) or numeral(clean(cell)) for cell in row) for row in grid[:200]
    )


def _typed(cell: Any, decimal: str) -> str:
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0").replace(".", decimal)
    if isinstance(cell, Percent):
        return cell.replace(".", decimal)
    if isinstance(cell, datetime.timedelta):
        return _typed(cell / datetime.timedelta(days=1), decimal)
    return str(cell)
