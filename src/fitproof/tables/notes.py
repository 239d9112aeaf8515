"""Tidy a table's columns, and say what was skipped and what was read as missing."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from fitproof.arrays import Indices
from fitproof.display.language import say
from fitproof.tables.cells import Marks, Tidied, is_text, tidy
from fitproof.tables.table import Table, shown

_MOST_LISTED = 20
REASONS = {
    "title": ("above the header", "位于表头之上"),
    "empty": ("empty", "是空行"),
    "units": ("units under the header", "是表头下的单位"),
    "header": ("the header again", "是重复的表头"),
    "footnote": ("a footnote", "是脚注"),
    "summary": ("a summary of other rows", "是其他行的汇总"),
}


def _some(items: Sequence[str], count: int) -> tuple[str, str]:
    rest = count - len(items)
    return ", ".join(items) + f" and {rest} more" * bool(rest), "、".join(
        items
    ) + f"（另有 {rest} 处）" * bool(rest)


def skipped(lines: Sequence[int], reason: str) -> list[str]:
    if not len(lines):
        return []
    english, chinese = _some([str(line) for line in lines[:_MOST_LISTED]], len(lines))
    return [
        say(
            f"Skipped line{'s' * (len(lines) > 1)} {english}: {REASONS[reason][0]}.",
            f"已跳过第 {chinese} 行：{REASONS[reason][1]}。",
        )
    ]


def tidied(table: Table, marks: Marks, is_file: bool, words: Sequence[str] = ()) -> Table:
    """With each column of text as numbers where it can be. A file's empty cells are listed too."""
    frame, notes, doubts, with_gaps = table.frame, list(table.notes), dict[str, str](), 0
    units = dict(table.units)
    for position, (name, column) in enumerate(frame.items()):
        found = Tidied(column)
        if is_text(column):
            kind = "string" if is_file else pd.api.types.infer_dtype(column)
            # Lists and dicts cannot be hashed, and True would be taken for 1.
            cells = column.map(str, na_action="ignore") if kind.startswith("mixed") else column
            found = tidy(cells, marks, kind == "string" and not is_file, name in words)
            frame.isetitem(position, found.column.array)
            notes += _readings(shown(name), found)
            doubts |= {} if found.doubt is None else {str(name): found.doubt}
            units |= {str(name): found.unit} if found.unit else {}
        gaps = np.flatnonzero(found.column.isna()) if is_file else np.array(list(found.marks))
        with_gaps += bool(len(gaps))
        if len(gaps) and with_gaps <= _MOST_LISTED:
            notes.append(_missing(shown(name), table, found, gaps))
    if (rest := with_gaps - _MOST_LISTED) > 0:
        notes.append(say(f"{rest} more columns have missing cells.", f"另有 {rest} 列含有缺失值。"))
    return replace(table, notes=tuple(notes), doubts=doubts, units=units)


def _readings(name: str, found: Tidied) -> list[str]:
    bare = name[1:-1]
    if found.keeps_na:
        return [
            say(
                f"In column {name}, 'NA' is read as a word, not as a missing value.",
                f"“{bare}”列中的 'NA' 按文字读取，不视为缺失值。",
            )
        ]
    if found.unit in ("%", "‰"):
        example = f"5{found.unit}", "0.05" if found.unit == "%" else "0.005"
        return [
            say(
                f"In column {name}, {example[0]} is read as {example[1]}.",
                f"“{bare}”列中，{example[0]} 按 {example[1]} 读取。",
            )
        ]
    return []


def _missing(name: str, table: Table, found: Tidied, gaps: Indices) -> str:
    bare = name[1:-1]
    first = [int(position) for position in gaps[:_MOST_LISTED]]
    marks = [shown(found.marks[k]) if k in found.marks else "" for k in first]
    places = (table.frame.index[first] if table.lines is None else table.lines[first]).tolist()
    word, pairs = (
        "row" if table.lines is None else "line",
        list(zip(marks, map(shown, places), strict=True)),
    )
    english = _some([f"{mark or 'a blank'} in {word} {place}" for mark, place in pairs], len(gaps))[
        0
    ]
    chinese = _some(
        [f"第 {place} 行的{f' {mark}' if mark else '空白'}" for mark, place in pairs], len(gaps)
    )[1]
    return say(
        f"In column {name}, read as missing: {english}.", f"“{bare}”列中按缺失值处理：{chinese}。"
    )
