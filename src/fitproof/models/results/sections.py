"""The sections that reports share: the data as it was read, and the frame around the rest."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from fitproof.arrays import Indices
from fitproof.display import text
from fitproof.display.document import Block, Document, Grid, Paragraph, Section
from fitproof.display.language import joined, local, say, sentences
from fitproof.models.results.result import verdict_sentence
from fitproof.solve.solution import Solution
from fitproof.tables.columns.table import Table
from fitproof.tables.formula.parsing import parse_formula
from fitproof.tables.numeric import Measurements

DATA, MODEL = say("Data", "数据"), say("Model", "模型")
FIT, CHECKS = say("Goodness of fit", "拟合优度"), say("Diagnostics", "模型诊断")
MEANING = say("What the result says", "结果解读")

# What a reader can take in from one page, and one line of it.
_MOST_COLUMNS, _MOST_LEVELS, _LONGEST_CELL = 30, 6, 60
# A table of up to _WHOLE rows is shown whole, and a longer one or a lone column by its _FIRST rows.
_WHOLE, _FIRST, _COLUMNS_SHOWN = 30, 8, 10


def data_section(
    table: Table, columns: Iterable[str], rows: Indices | None, notes: Iterable[str]
) -> Section:
    """What was read and left out, the first rows, and a summary of each of the `columns`.

    `rows` are the positions of the rows that were used; None is all of them.
    """
    names = [name for name in dict.fromkeys(columns) if name in table.frame]
    rows = np.arange(len(table.frame)) if rows is None else rows
    used = table.frame[names[:_MOST_COLUMNS]].iloc[rows]
    blocks: list[Block] = [Paragraph(_extent(table, len(names), len(rows)))]
    blocks += map(Paragraph, dict.fromkeys(map(local, notes)))
    if names:
        blocks += [_first_rows(table, used, rows, len(names)), *_summaries(used)]
    return Section(local(DATA), blocks, table.path)


def measured_section(found: Measurements) -> Section:
    """The same for a model without a formula.

    An array may have changed since, so it is not shown.
    """
    if found.table is None:
        return array_section(found.values.shape)
    return data_section(found.table, found.names, found.rows, found.notes)


def array_section(shape: Sequence[int]) -> Section:
    size = " × ".join(f"{side:,}" for side in shape)
    words = say(f"The data is an array of {size} numbers.", f"数据是含 {size} 个数值的数组。")
    return Section(local(DATA), [Paragraph(words)])


def _count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _extent(table: Table, columns: int, rows: int) -> str:
    (down, across), file = table.frame.shape, table.source
    origin = f", read from {file}," * bool(file), f"读自 {file}，" * bool(file)
    cut = say(
        f"The first {_MOST_COLUMNS} columns are summarised here.",
        f"此处只汇总前 {_MOST_COLUMNS} 列。",
    )
    return sentences(
        say(
            f"The table{origin[0]} has {_count(down, 'row')} and {_count(across, 'column')}. "
            f"The analysis uses {_count(rows, 'row')} and {_count(columns, 'column')}.",
            f"数据{origin[1]}共 {down:,} 行、{across:,} 列；分析使用其中 {rows:,} 行、{columns:,} "
            "列。",
        ),
        cut if columns > _MOST_COLUMNS else "",
    )


def _first_rows(table: Table, used: pd.DataFrame, rows: Indices, columns: int) -> Grid:
    count = len(used) if len(used) <= _WHOLE and columns > 1 else min(len(used), _FIRST)
    shown = used.iloc[:count, :_COLUMNS_SHOWN]
    places = shown.index if table.lines is None else table.lines[rows[:count]]
    cells = [_as_read(column) for _, column in shown.items()]
    limits = [say(f"the first {count} rows", f"前 {count} 行")] * (count < len(used))
    if columns > _COLUMNS_SHOWN:
        limits.append(say(f"the first {_COLUMNS_SHOWN} columns", f"前 {_COLUMNS_SHOWN} 列"))
    caption = say("The data as read", "读入的数据")
    if limits:
        caption += say(f" ({joined(limits)})", f"（{joined(limits)}）")
    corner = say("row", "行") if table.lines is None else say("line", "文件行号")
    body = list(zip(map(_cell, places.tolist()), *cells, strict=True))
    return Grid([corner, *map(str, shown.columns)], body, caption)


def _as_read(column: pd.Series) -> list[str]:
    """Measurements share their number of decimals, unless they were computed to full precision."""
    if column.dtype.kind != "f":
        return [_cell(value) for value in column.tolist()]
    values = column.to_numpy(na_value=np.nan) + 0  # -0.0 becomes 0.0
    known = values[np.isfinite(values)]
    if np.abs(known).max(initial=0) < 1e15:
        for decimals in range(7):
            if all(known.dtype.type(f"{value:.{decimals}f}") == value for value in known):
                return ["-" if np.isnan(value) else f"{value:.{decimals}f}" for value in values]
    return [text.number(float(value)) for value in values]


def _cell(value: Any) -> str:
    if pd.api.types.is_scalar(value) and pd.isna(value):
        return "-"
    words = str(value)
    if isinstance(value, pd.Timestamp):
        words = words.removesuffix(" 00:00:00")
    return words if len(words) <= _LONGEST_CELL else words[: _LONGEST_CELL - 1] + "…"


def _summaries(used: pd.DataFrame) -> list[Block]:
    numbers, others = [], []
    for name, column in used.items():
        if column.dtype.kind in "iuf":
            numbers.append([str(name), *_moments(column)])
        else:
            others.append([str(name), *_levels(column)])
    variable = say("variable", "变量")
    of_numbers = [
        variable,
        "n",
        say("mean", "均值"),
        say("SD", "标准差"),
        say("minimum", "最小值"),
        say("median", "中位数"),
        say("maximum", "最大值"),
    ]
    of_others = [variable, say("distinct", "取值个数"), say("values (rows)", "取值（行数）")]
    grids = [
        Grid(of_numbers, numbers, say("Descriptive statistics", "描述统计")),
        Grid(of_others, others, say("Categories and dates", "分类变量与日期")),
    ]
    return [grid for grid in grids if grid.rows]


def _moments(column: pd.Series) -> list[str]:
    values = column.dropna().to_numpy(np.float64)
    if not len(values):
        return ["0", *"-----"]
    middle = np.median(values)
    unit = np.abs(values - middle).max() or 1.0  # Squares of extreme units would overflow.
    near = (values - middle) / unit
    spread = unit * near.std(ddof=1) if len(values) > 1 else np.nan
    figures = middle + unit * near.mean(), spread, values.min(), middle, values.max()
    return [str(len(values)), *(text.number(float(figure)) for figure in figures)]


def _levels(column: pd.Series) -> list[str]:
    counts = column.value_counts()
    counts = counts[counts > 0]
    if column.dtype.kind in "mM":
        first, last = _cell(column.min()), _cell(column.max())
        return [str(len(counts)), say(f"{first} to {last}", f"{first} 至 {last}")]
    common = [
        say(f"{_cell(level)} ({count})", f"{_cell(level)}（{count}）")
        for level, count in counts.iloc[:_MOST_LEVELS].items()
    ]
    return [str(len(counts)), joined(common + ["…"] * (len(counts) > _MOST_LEVELS))]


def assembled(
    title: str, data: Section, parts: dict[str, list[Block]], solution: Solution
) -> Document:
    """The data, the parts that hold anything, and the certificate."""
    proof = Section(say("Certificate", "求解结论"), [Paragraph(verdict_sentence(solution))])
    body = (Section(local(name), blocks) for name, blocks in parts.items() if blocks)
    return Document(title, [data, *body, proof])


def without_rows(count: float, notes: Iterable[str]) -> Section:
    """In place of the data, for a model that does not keep them."""
    absent = say(
        f"The model was fitted on {count:.0f} rows. It does not keep them, so this report has no "
        "description of the data and no diagnostics.",
        f"模型由 {count:.0f} "
        "个观测拟合得到。模型中未保存原始数据，故本报告不含描述性统计和模型诊断。",
    )
    return Section(local(DATA), [Paragraph(local(each)) for each in (absent, *notes)])


def with_response(table: Table, response: str, variables: Sequence[str]) -> list[str]:
    """The table's columns behind a response, which may be an expression, and then the others."""
    is_column = response in table.frame.columns
    own = (
        [response] if is_column else parse_formula(f"{response} ~ 1", table, ()).response.variables
    )
    return list(dict.fromkeys([*own, *variables]))
