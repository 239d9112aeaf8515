"""The rows of delimited text, as a table."""

import io
import re
from dataclasses import replace
from itertools import islice, zip_longest
from typing import Any

import numpy as np
import pandas as pd

from fitproof.display.language import local, say
from fitproof.errors import InputError
from fitproof.tables.columns.cells import QUOTED_NA, clean, is_text
from fitproof.tables.columns.notes import skipped
from fitproof.tables.columns.numerals import numeral
from fitproof.tables.columns.options import NAME_THE_CELLS, mark_in_doubt
from fitproof.tables.columns.table import Table, shown
from fitproof.tables.read.layout import TextLayout
from fitproof.tables.read.margins import (
    find_empty,
    find_footnotes,
    find_headers,
    find_units,
)
from fitproof.tables.read.retyping import Retyper
from fitproof.threads import silenced

_MARGINS = {
    "empty": find_empty,
    "units": find_units,
    "footnote": find_footnotes,
}

# Before 3.1 pandas rounds some numbers wrongly, and cuts off a long row that opens a piece.
_PANDAS = tuple(map(int, pd.__version__.split(".")[:2]))
_EXACT: dict[str, Any] = (
    {} if _PANDAS >= (3, 1) else {"float_precision": "round_trip", "low_memory": False}
)


def parse_delimited(layout: TextLayout) -> Table:
    """The one table in a file's text, with a note on everything left out. Text stays as typed."""
    header, frame = [clean(cell) for cell in layout.header], _parse_body(layout)
    end = layout.before + layout.skipped + len(frame) + 1
    notes = _above(layout)
    if comments := [line for line in layout.comments if line != layout.header_line]:
        frame = frame.drop(index=comments, errors="ignore")
        notes += skipped(comments, "comment")
    if layout.beside is not None:
        frame = frame.drop(columns=frame.columns[layout.beside :])
    if repeats := find_headers(frame, header):
        frame, notes = frame.drop(index=repeats), notes + skipped(repeats, "header")
    has_top = not layout.before and layout.top == layout.header_line > 0
    applies, margins = {"empty": True, "units": has_top, "footnote": layout.has_end}, []
    for reason, find in _MARGINS.items():
        if applies[reason] and len(frame) and (margin := find(frame, layout.marks)):
            frame = frame.drop(index=margin)
            margins.append((margin, reason))
    notes += [note for margin in sorted(margins) for note in skipped(*margin)]
    notes += skipped(
        [n for n in range(end, end + layout.endnotes) if n not in comments], "footnote"
    )
    if frame.empty and not layout.before:
        raise InputError(
            say("The file has a header but no rows of data.", "文件只有表头，没有数据行。")
        )
    _refuse_short_rows(frame, layout, header)
    _refuse_swallowed_rows(frame, layout.content, layout.separator)
    _refuse_dotted_thousands(frame, layout)
    notes += _name_columns(frame, header)
    lines = frame.index.to_numpy()
    return Table(
        frame.reset_index(drop=True),
        tuple(notes),
        lines,
        marks=layout.marks,
        is_from_text=True,
        retyper=Retyper(layout, parse_delimited),
    )


def _above(layout: TextLayout) -> list[str]:
    """Notes on what stands above the table and beside it, for the first piece only."""
    if layout.before:
        return []
    cells, last = layout.options.range, layout.header_line or layout.top + 1
    titles = [n for n in range(cells.top + 1 if cells else 1, last) if n not in layout.comments]
    notes = skipped(titles, "title" if layout.header_line else "preamble")
    if layout.beside is not None:
        notes.append(
            say(
                f"Skipped the notes beside the table, to the right of column {layout.beside}.",
                f"已跳过第 {layout.beside} 列右侧的备注。",
            )
        )
    return notes


def _parse_body(layout: TextLayout) -> pd.DataFrame:
    """The rows under the header, labelled by line, with columns labelled by position."""
    words = [k for k, cell in enumerate(layout.header) if clean(cell) in layout.words]
    words += [k for k in _may_be_codes(layout.sample) if k not in words]
    layout = _with_quoted_na(layout)
    try:
        with silenced(pd.errors.DtypeWarning):
            frame = _parse(layout, words)
        # A long file is typed piece by piece, so a column may mix numbers with text.
        as_text = [
            k for k, (_, column) in enumerate(frame.items()) if k not in words and _is_mixed(column)
        ]
        frame = _parse(layout, as_text + words) if as_text else frame
    except (pd.errors.ParserError, OverflowError) as error:
        cause = str(error).split("C error: ")[-1].strip()
        line = "".join(f"（第 {at} 行附近）" for at in re.findall(r"(?:line|row) (\d+)", cause))
        cause = re.sub(r"(?<=line )\d+", lambda line: str(int(line[0]) + layout.before), cause)
        raise InputError(
            say(
                f"The file's rows do not line up ({cause}). Look for a stray separator or quote. "
                f"If that is no part of the table, {NAME_THE_CELLS}.",
                f"文件各行的单元格数不一致{line}。请检查是否有多余的分隔符或引号。"
                f"若该处不属于表格，请{local(NAME_THE_CELLS)}。",
            )
        ) from None
    if not isinstance(
        frame.index, pd.RangeIndex
    ):  # pandas took a long first row's cell for a label.
        raise InputError(
            say(
                f"Line {layout.before + layout.skipped + 1} has more cells than the header. If "
                f"they are no part of the table, {NAME_THE_CELLS}.",
                f"第 {layout.before + layout.skipped + 1} 行的单元格比表头多。"
                f"若多出的部分不属于表格，请{local(NAME_THE_CELLS)}。",
            )
        )
    frame.index = pd.RangeIndex(len(frame)) + (layout.before + layout.skipped + 1)
    return frame


def _may_be_codes(rows: list[list[str]]) -> list[int]:
    """Columns that parsing could blur: 3.10 beside 3.9, or more digits than a float holds."""
    found = []
    for k, cells in enumerate(zip_longest(*rows, fillvalue="")):
        text = "\n".join(cells)
        places = {len(digits) for digits in re.findall(r"(?m)^\d+\.(\d+)$", text)}
        if re.search(r"(?m)^\d{16,}$" + r"|^\d+\.\d+0$" * (len(places) > 1), text):
            found.append(k)
    return found


def _with_quoted_na(layout: TextLayout) -> TextLayout:
    """R writes a missing value as NA and the word as "NA". Quotes round every cell tell nothing."""
    if b'"' not in layout.content or b'"NA"' not in layout.content:  # One byte is found sooner.
        return layout
    mark = re.escape(layout.separator.encode())
    last = layout.content[-(1 << 14) :].split(b"\n", 1)[-1]
    if not re.search(rb"(?m)(?:^|%s) *[^\"\s%s]" % (mark, mark), re.sub(rb'"[^"]*"', b'""', last)):
        return layout
    quoted = rb'(?m)(?:^|(?<=%s)|(?<=%s ))"NA"(?= *(?:%s|\r?$))' % (mark, mark, mark)
    content = re.sub(quoted, f'"{QUOTED_NA}"'.encode(), layout.content)
    return replace(layout, content=content, path=None)


def _is_mixed(column: pd.Series) -> bool:
    return column.dtype == object and pd.api.types.infer_dtype(column) != "string"


def _parse(layout: TextLayout, as_text: list[int]) -> pd.DataFrame:
    body: pd.DataFrame = pd.read_csv(
        layout.path or io.BytesIO(layout.content),
        compression=None,
        sep=layout.separator,
        decimal=layout.marks.likely,
        header=None,
        names=range(max(map(len, [layout.header, *layout.sample]))),
        skiprows=layout.skipped,
        skip_blank_lines=False,
        skipinitialspace=True,
        keep_default_na=False,
        na_values=[""],
        dtype=dict.fromkeys(as_text, object) or None,
        **_EXACT,
    )
    return body


def _refuse_short_rows(frame: pd.DataFrame, layout: TextLayout, header: list[str]) -> None:
    """pandas pads a short row at its end, but the lost cell may have stood anywhere."""
    width = max(position for position, name in enumerate(header) if name) + 1
    suspects = set(frame.index[frame[width - 1].isna()].tolist())
    for line, row in enumerate(
        islice(layout.rows(), max(suspects, default=layout.before) - layout.before),
        start=layout.before + 1,
    ):
        if 0 < len(row) < width and line in suspects:
            raise InputError(
                say(
                    f"Line {line} has {len(row)} of the header's {width} cells: "
                    f"{shown(layout.separator.join(row))}. Add the separators of its empty cells. "
                    f"If it is no part of the table, {NAME_THE_CELLS}.",
                    f"表头有 {width} 个单元格，第 {line} 行只有 {len(row)} 个："
                    f"{shown(layout.separator.join(row))}。请为空单元格补上分隔符。"
                    f"若该行不属于表格，请{local(NAME_THE_CELLS)}。",
                )
            )


def _refuse_swallowed_rows(frame: pd.DataFrame, content: bytes, mark: str) -> None:
    """Two stray quotes, such as ditto marks, turn the rows between them into one cell."""
    if frame.shape[1] < 3 or b'"' not in content:
        return
    for _, column in frame.items():
        for cell in column.dropna().unique() if is_text(column) else ():
            if "\n" in cell and cell.count(mark) == cell.count("\n") * (frame.shape[1] - 1):
                line = column.index[column == cell][0]
                raise InputError(
                    say(
                        f"A stray quote in line {line} swallows rows: {shown(cell)}.",
                        f"第 {line} 行有多余的引号，把后面的行也包了进去：{shown(cell)}。",
                    )
                )


def _refuse_dotted_thousands(frame: pd.DataFrame, layout: TextLayout) -> None:
    """Beside 850 and 920, 1.234 may be over a thousand, unless other cells show the mark."""
    is_known = layout.marks.named or layout.marks.shows or layout.is_sheet
    if is_known or layout.separator == "," or b"." not in layout.content:
        return
    places = [k for k, (_, column) in enumerate(frame.items()) if _may_be_grouped(column)]
    typed = _parse(layout, places) if places else frame
    for k in places:
        first = [row[k] for row in layout.sample if k < len(row)]
        cells = [clean(cell) for cell in [*first, *typed[k].dropna().unique()]]
        dotted = {cell: each for cell in cells if "." in cell and (each := numeral(cell))}
        has_hundreds = any(re.fullmatch(r"-?[1-9]\d\d", cell) for cell in cells)
        if dotted and has_hundreds and all(each.doubtful_mark for each in dotted.values()):
            raise InputError(mark_in_doubt(shown(next(iter(dotted)))))


def _may_be_grouped(column: pd.Series) -> bool:
    if is_text(column):
        return any(numeral(clean(cell)) for cell in column.iloc[:: len(column) // 20 + 1].dropna())
    return column.dtype.kind == "f" and bool(np.abs(column).max() < 1000)


def _name_columns(frame: pd.DataFrame, header: list[str]) -> list[str]:
    """Put the header on, dropping empty columns and a first column of row labels."""
    names = header + [""] * (frame.shape[1] - len(header))
    first_named = next(position for position, name in enumerate(names) if name)
    notes = []
    for position in (position for position, name in enumerate(names) if not name):
        cells = frame[position].dropna()
        del frame[position]
        cells = cells[cells.astype(str).str.strip() != ""] if is_text(cells) else cells
        if len(cells) and position > first_named:
            raise InputError(
                say(
                    f"Line {cells.index[0]} has {shown(cells.iloc[0])} in column {position + 1}, "
                    "which has no header. Look for a stray separator in that line. Otherwise give "
                    f"the header's line with header= (--header), or {NAME_THE_CELLS}.",
                    f"第 {cells.index[0]} 行第 {position + 1} 列有内容 {shown(cells.iloc[0])}，"
                    "但该列没有表头。请检查该行是否有多余的分隔符；否则请用 "
                    f"header=（--header）指定表头所在行，或{local(NAME_THE_CELLS)}。",
                )
            )
        if len(cells):
            notes.append(
                say(
                    f"Skipped column {position + 1}: row labels with no header.",
                    f"已跳过第 {position + 1} 列：没有表头的行标签。",
                )
            )
    frame.columns = pd.Index([name for name in names if name])
    return notes
