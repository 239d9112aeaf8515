"""Cells that a sheet shows as 5% and stores as 0.05, under a header that holds the sign.

There the value is 5, as in the sheet's own CSV. The workbook's reader gives no formats, so they are
looked up here.
"""

import io
import re
import statistics
import struct
import zipfile
from decimal import Decimal
from typing import Any
from xml.etree import ElementTree

from fitproof.display.language import say
from fitproof.errors import InputError
from fitproof.tables.columns.options import column_number
from fitproof.tables.columns.table import shown
from fitproof.tables.read.unpacking import ZIP

_BUILT_IN = {9, 10}  # 0% and 0.00%
# As far down as the layout of a sheet is looked for.
_HEADER_ROWS = 200


class Percent(str):
    """A stored number as a percentage, such as 5.25%."""

    @classmethod
    def of(cls, value: float) -> "Percent":
        # A sheet keeps 15 digits. The rest is noise from dividing by 100.
        return cls(f"{Decimal(f'{value:.15g}').scaleb(2):f}%")


def show_percentages(grid: list[list[Any]], content: bytes, name: str) -> None:
    """Put a `Percent` in place of each such cell."""
    headers: dict[int, int] = {}
    for line, row in enumerate(grid[:_HEADER_ROWS]):
        for k, cell in enumerate(row):
            if isinstance(cell, str) and ("%" in cell or "％" in cell):
                headers.setdefault(k, line)
    columns = {
        k: {n: row[k] for n, row in enumerate(grid) if n > line and type(row[k]) in (int, float)}
        for k, line in headers.items()
    }
    if not (columns := {k: numbers for k, numbers in columns.items() if numbers}):
        return
    if content.startswith(ZIP):
        for line, k in _places(content, columns):
            grid[line][k] = Percent.of(grid[line][k])
    elif _old_book_has_percentages(content):
        for k, numbers in columns.items():
            if statistics.median(map(abs, numbers.values())) < 1:
                raise InputError(
                    say(
                        f"Under {shown(grid[headers[k]][k])} in {name}, 0.05 may stand for 5% or "
                        "for 0.05%, as an xls file's formats cannot be read. Save it as xlsx or "
                        "CSV, or leave the column out with cells= (--cells).",
                        f"{name} 的 {shown(grid[headers[k]][k])} 列中，0.05 可能表示 5%，"
                        "也可能表示 0.05%，因为无法读取 xls 文件的单元格格式。请另存为 xlsx 或 "
                        "CSV，或用 cells=（--cells）排除该列。",
                    )
                )


def _places(content: bytes, columns: dict[int, dict[int, float]]) -> list[tuple[int, int]]:
    with zipfile.ZipFile(io.BytesIO(content)) as book:
        if "content.xml" in book.namelist():
            tags = re.findall(rb'<[^<>]*:value-type="percentage"[^<>]*', book.read("content.xml"))
            values = {float(x) for tag in tags for x in re.findall(rb'office:value="(.*?)"', tag)}
            whole = [k for k, numbers in columns.items() if values.issuperset(numbers.values())]
            return [(line, k) for k in whole for line in columns[k]]
        cells = _xlsx_cells(book)
    return [
        (n, k) for k, numbers in columns.items() for n, x in numbers.items() if (n, k, x) in cells
    ]


def _xlsx_cells(book: zipfile.ZipFile) -> set[tuple[int, int, float]]:
    """The row, column and value of each percentage. Together they tell the sheets apart."""
    if "xl/styles.xml" not in book.namelist():
        return set()
    styles = ElementTree.fromstring(book.read("xl/styles.xml"))
    formats = _BUILT_IN | {
        int(each.get("numFmtId", 0))
        for each in styles.iterfind("{*}numFmts/{*}numFmt")
        if _scales(each.get("formatCode", ""))
    }
    used = enumerate(styles.iterfind("{*}cellXfs/{*}xf"))
    if not (ids := b"|".join(b"%d" % k for k, xf in used if int(xf.get("numFmtId", 0)) in formats)):
        return set()
    cell = re.compile(
        rb'<(?:\w+:)?c(?=[^>]* s="(?:%s)")[^>]* r="([A-Z]+)(\d+)"[^>/]*>\s*'
        rb"(?:<(?:\w+:)?f[^>]*>(?:[^<]*</(?:\w+:)?f>)?\s*)?<(?:\w+:)?v>([-+.\deE]+)<" % ids
    )
    return {
        (int(line) - 1, column_number(letters.decode()) - 1, float(value))
        for part in filter(re.compile(r"xl/worksheets/[^/]+\.xml").fullmatch, book.namelist())
        for letters, line, value in cell.findall(book.read(part))
    }


def _scales(code: str) -> bool:
    """A sign in quotes, or after a backslash, is only printed."""
    return "%" in re.sub(r'"[^"]*"|[\\_*].', "", code)


def _old_book_has_percentages(content: bytes) -> bool:
    """Whether any of an xls file's records of a cell's style (XF) names such a FORMAT record."""
    formats = set(_BUILT_IN)
    for record in re.finditer(rb"(?s)\x1e\x04(.)\0(..).\0[\0\1]", content):
        code = content[record.end() : record.start() + 4 + record[1][0]]
        if _scales(code.replace(b"\0", b"").decode("latin-1")):
            formats.add(int.from_bytes(record[2], "little"))
    styles = (struct.unpack("<HH", xf) for xf in re.findall(rb"(?s)\xe0\0\x14\0..(....)", content))
    return any(number in formats and not flags & 4 for number, flags in styles)
