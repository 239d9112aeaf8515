"""Which of a text's first rows names the columns, and whether any does."""

import re
from collections.abc import Iterable, Mapping
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from fitproof.display.language import local, say
from fitproof.errors import InputError
from fitproof.tables.columns.dates import looks_like_date
from fitproof.tables.columns.numerals import NUMBER, numeral, to_number
from fitproof.tables.columns.options import NAME_THE_CELLS, Range
from fitproof.tables.columns.table import shown
from fitproof.tables.read.margins import stands_for_number
from fitproof.tables.read.separators import SAMPLE_ROWS, Rows, filled

_COLUMNS_SEEN, _ROWS_SEEN = 40, 20  # Enough to tell what a column holds, and quick on a small file.
# Lines above the data among which its header is looked for: about a screen of them.
_LONGEST_TITLE = 30
# From the oldest series that people fit, to the furthest projections.
_YEARS = range(1500, 2201)
_USUAL_NAME = re.compile(
    r"(.*[ _.])?(id|name|code)|no\.|label|sample|subject|item|group|class|type|gene|country|region"
    r"|state|city|year|date|time|.*(编号|序号|名称|姓名)|地区|省份|指标|项目|样本|组别|年份|日期",
    re.IGNORECASE,
)
_OF_IDS = re.compile(r"(.*[ _.])?(id|name)|no\.|.*(编号|序号|名称|姓名)", re.IGNORECASE)
_CODE = re.compile(r"#?(?=[A-Z]*\d)[A-Z\d]+|#[\da-f]{6}")
_PROSE_WORDS = 8  # Hardly any name is as long, unless it is a question.
_WAYS_OUT = say(
    "If there is none, give header=False (--header false), and the columns are x1, x2 and so on. "
    "Otherwise give the header's line, as in header={line} (--header {line}). Where a function "
    "lacks the option, pass it read_table(path, header=...).",
    "若没有表头，请指定 header=False（--header false），各列将命名为 x1、x2 等；"
    "否则请指定表头所在行，如 header={line}（--header {line}）。"
    "函数没有该选项时，可传入 read_table(path, header=...)。",
)


class NoHeader(InputError):
    """The first row is like the data."""


class _Votes(NamedTuple):
    """How much of a row speaks for names, and how much for one more observation."""

    names: float
    values: float

    @property
    def is_data(self) -> bool:
        return self.values > self.names


def find_header(rows: Rows, comments: Mapping[int, list[str]]) -> int:
    """The header's place among the rows. `comments` are by line."""
    # The blank corner above row labels counts as filled.
    counts = [(n := filled(row)) + bool(n and not row[0].strip()) for row in rows]
    if not any(counts):
        raise InputError(
            say(
                f"The file is empty in its first {len(rows)} lines. Give the header's line "
                "with header= (--header).",
                f"文件的前 {len(rows)} 行都是空的。请用 header=（--header）指定表头所在行。",
            )
            if len(rows) >= SAMPLE_ROWS
            else say("The file is empty.", "文件是空的。")
        )
    usual = np.quantile([count for count in counts if count], 0.75, method="higher")
    full = next(k for k, count in enumerate(counts) if count >= usual)
    if (short := _above_row_names(rows, counts, full)) is not None:
        return short
    votes = _votes(rows[full], rows[full + 1 :])
    if (later := _under_details(rows, counts, int(usual), full, votes)) is not None:
        return later
    if votes.names >= 1 and not votes.is_data:
        return full
    above = sorted((k for k in range(full) if counts[k] > usual / 2), key=lambda k: -counts[k])
    for k in above[:_LONGEST_TITLE] if votes.is_data else ():
        if not _votes(rows[k], rows[full:]).is_data:
            return k
    for line in sorted((line for line in comments if line <= full), reverse=True)[:3]:
        cells = without_sign(comments[line], rows[full:], len(comments) > 1)
        if len(cells) == len(rows[full]) and _may_be_names(cells, rows[full:]):
            if votes.is_data:
                return line - 1
            if not votes.names:
                raise InputError(
                    say(
                        f"Line {line} or line {full + 1} may be the header. ",
                        f"第 {line} 行和第 {full + 1} 行都可能是表头。",
                    )
                    + local(_WAYS_OUT).format(line=line)
                )
    if votes.is_data:
        raise NoHeader(
            say(
                f"Line {full + 1} looks like a row of data, not a header: "
                f"{shown(', '.join(rows[full][:_COLUMNS_SEEN]))}. ",
                f"第 {full + 1} 行像是数据而不是表头："
                f"{shown(', '.join(rows[full][:_COLUMNS_SEEN]))}。",
            )
            + local(_WAYS_OUT).format(line=full + 1)
        )
    return full


def _may_be_names(cells: list[str], body: Rows) -> bool:
    """A comment in prose may have as many commas as a header by chance."""
    is_prose = any(len(cell.split()) > 3 for cell in cells) or filled(cells) < len(cells) - 1
    return not is_prose and not _votes(cells, body).is_data


def without_sign(header: list[str], body: Rows, has_comments: bool) -> list[str]:
    """A header that was written as a comment, without its sign. "% fat" and "# of" are names."""
    match = re.fullmatch(r"(#+|%+|//)\s*(.*)", header[0].strip()) if header else None
    if match is None or match[2].lower().startswith("of "):
        return header
    is_habit = any(cell.startswith(match[1]) for cell in header[1:])
    if is_habit or _most(row[0].startswith(match[1]) for row in body if row):
        return header
    if not match[2]:
        return header[1:] if len(header) > max(map(len, body), default=len(header)) else header
    is_unit = match[1] == "%" and len(match[2]) > 1 and not has_comments
    return header if is_unit else [match[2], *header[1:]]


def _above_row_names(rows: Rows, counts: list[int], full: int) -> int | None:
    """R's header is a cell short, and the row under it may have gaps."""
    width = len(rows[full])
    first = next(k for k, row in enumerate(rows) if len(row) == width and counts[k])
    if first and 0 < counts[first - 1] == len(rows[first - 1]) == width - 1:
        body = rows[first:]
        own, votes = _votes(["", *rows[first - 1]], body), _votes(body[0], body[1:])
        # One cell may be a title as well.
        is_likely = width > 2 or has_row_names(rows[first - 1], body, False, "")
        if is_likely and not own.is_data and (votes.is_data or not votes.names):
            return first - 1
    return None


def has_row_names(header: list[str], body: Rows, is_sure: bool, separator: str) -> bool:
    """Whether each row opens with a name that the header has no cell for, as R writes them."""
    body = [row for row in body if filled(row) > 1]
    if not body or any(len(row) != len(header) + 1 for row in body):
        return False
    names = [row[0].strip() for row in body]
    if len(set(names) - {""}) < len(names):
        return False
    if is_sure and any(row[-1].strip() for row in body):
        return True
    # Decimal commas without quotes would add a cell too, and leave only whole numbers.
    if not is_sure and separator == "," and not any("." in cell for row in body for cell in row):
        return False
    if all(name.isdecimal() and len(name) < 16 for name in names):
        return separator != "," or all(int(a) < int(b) for a, b in pairwise(names))
    return not any(numeral(name) or looks_like_date(name) for name in names)


def ends_in_separator(header: list[str], body: Rows, cells: Range | None) -> bool:
    """Whether rows that may open with names have an empty cell to spare at their end instead.

    R writes the same for row names and an empty last column. A range as wide as the rows says so.
    """
    body = [row for row in body if filled(row) > 1]
    if any(row[-1].strip() for row in body):
        return False
    if cells and cells.right == cells.left + len(header) + 1:
        return False
    name, second = header[0].strip(), [_value(row[1].strip()) for row in body]
    if _OF_IDS.fullmatch(name) and any(x % 1 > 0 for x in second):
        return True  # The name is not that of the second cells.
    if name.lower() in ("year", "年份", "年") and all(_value(row[0]) in _YEARS for row in body):
        return True
    left = cells.left if cells else 0
    first, last, further = (_letters(left + k) for k in (0, len(header) - 1, len(header)))
    raise InputError(
        say(
            "Each row has one cell more than the header, and ends in an empty one, so "
            f"{shown(name)} may begin with {shown(body[0][0])} or with {shown(body[0][1])}. If "
            f'the rows only end in a separator, give cells="{first}:{last}" (--cells '
            f"{first}:{last}). If they open with row names, as R writes them, give "
            f'cells="{first}:{further}".',
            f"每行都比表头多一个单元格，且最后一格为空，因此 {shown(name)} 的首个值可能是 "
            f"{shown(body[0][0])}，也可能是 {shown(body[0][1])}。若各行只是末尾多了分隔符，请指定 "
            f'cells="{first}:{last}"（--cells {first}:{last}）；若各行以行名开头（R 的写法），'
            f'请指定 cells="{first}:{further}"。',
        )
    )


def _letters(column: int) -> str:
    """A spreadsheet's name for a column, counted from 0."""
    return (_letters(column // 26 - 1) if column >= 26 else "") + chr(ord("A") + column % 26)


def _under_details(
    rows: Rows, counts: list[int], usual: int, full: int, votes: _Votes
) -> int | None:
    """A header under a title or details that are as wide as the table, such as "Trial, 2024"."""
    has_values = votes.is_data or any(re.match(r"\W*\d", cell) for cell in rows[full])
    for k in range(full + 1, min(full + _LONGEST_TITLE, len(rows) - 2)):
        row = [cell.strip() for cell in rows[k]]
        if 2 * sum(numeral(cell) is not None for cell in row[:_COLUMNS_SEEN]) > min(
            counts[k], _COLUMNS_SEEN
        ):
            return None
        is_apart = not counts[k - 1] or (k == full + 1 and (has_values or len(row) < counts[full]))
        if not is_apart or len(set(row) - {""}) < usual or rows[k] == rows[full]:
            continue
        own = _votes(row, rows[k + 1 :])
        # Where the rows above are a table already, this is a row of it, or a second table.
        above = [each for each in rows[full + 1 : k] if any(map(numeral, each))]
        if own.names >= 1 and not own.values and len(above) < 3:
            return k
    return None


def first_of_data(rows: Rows) -> int:
    """The place of the first row, in a table with no header. A title is one cell of words."""
    width = max(map(filled, rows), default=0)
    for k, row in enumerate(rows):
        if filled(row) > 1 or (filled(row) and width == 1):
            return k
        if filled(row) and len(row) > 1 and _votes(row, rows[k + 1 :]).names < 1:
            return k
    raise InputError(
        say(
            f"The file is empty where the table was sought. If need be, {NAME_THE_CELLS}.",
            f"在查找表格的位置没有内容。必要时请{local(NAME_THE_CELLS)}。",
        )
    )


def _votes(row: list[str], body: Rows) -> _Votes:
    """A word over numbers or dates is a name. A cell that is like those under it is a value."""
    body = [each for each in body if any(each)]
    # Joined files repeat their header. In a table of words, so does a common row.
    if row not in body[:1] and any(numeral(cell) for each in body[:3] for cell in each):
        body = [each for each in body if each != row]
    names = hints = surest = values = 0.0
    numbers: list[tuple[float, list[float]]] = []
    for k, cell in enumerate(map(str.strip, row[:_COLUMNS_SEEN])):
        column = [each[k].strip() for each in body if k < len(each)]
        seen = [each for each in column[: 2 * _ROWS_SEEN] if not stands_for_number(each)]
        seen = seen[:_ROWS_SEEN]
        under = [x for each in seen if not np.isnan(x := _value(each))]
        is_numeric = 2 * len(under) > len(seen)
        if not cell or (body and not any(column)):
            continue
        if not np.isnan(value := _value(cell)):
            if is_numeric or not seen:
                numbers.append((value, under))
            else:
                values += 0.5 * (cell in column)
        elif cell in column:
            values += 0.5
        elif is_numeric:
            names += not stands_for_number(cell)
        elif _most(map(looks_like_date, seen)):
            names, values = (names, values + 1) if looks_like_date(cell) else (names + 1, values)
        elif re.search(r"\d", cell) and _most(_form(each) == _form(cell) for each in seen):
            values += 0.5
        elif _USUAL_NAME.fullmatch(cell):
            hints, surest = hints + 1, 0.9
        elif len(column) >= 4 * len(set(column)) > 0:
            hints, surest = hints + 0.5, max(surest, 0.5)  # It is none of the few levels.
    names += surest if numbers else hints  # Hints alone never outweigh a number.
    if not (names or values or numbers) and _is_like_its_words(row, body[:_ROWS_SEEN]):
        return _Votes(0, 0.5)
    has_corner = bool(row) and not row[0].strip()
    if numbers and _are_names(numbers, names + 0.5 * has_corner):
        return _Votes(names + 1, values)
    # No column is named 1.67, so that outweighs one word over numbers, such as "control".
    return _Votes(names, values + len(numbers) + 0.5 * any(x % 1 != 0 for x, _ in numbers))


def _is_like_its_words(row: list[str], body: Rows) -> bool:
    """Whether a row has what names lack and the rows under it have: prose, codes or twin cells."""
    row, body = row[:_COLUMNS_SEEN], [each for each in body if len(each) == len(row)]
    for k, cell in enumerate(row):
        under = [each[k] for each in body if each[k]]
        is_prose = _length(cell) >= _PROSE_WORDS and not cell.rstrip().endswith(tuple("?？:："))
        if is_prose and any(2 * _length(each) >= _length(cell) for each in under):
            return True
        alike = [each for each in under if len(each) == len(cell)]
        is_code = _CODE.fullmatch(cell) and not re.fullmatch(r"[A-Z]+\d{1,2}", cell)
        if is_code and 2 * len(alike) > len(under) and any(map(_CODE.fullmatch, alike)):
            return True
        if cell and (twin := row.index(cell)) < k and _most(r[twin] == r[k] for r in body):
            return True
    return False


def _length(cell: str) -> float:
    """In words, of which Chinese has one to about two characters."""
    return len(cell.split()) + len(re.findall(r"[\u4e00-\u9fff]", cell)) / 2


def _most(found: Iterable[bool]) -> bool:
    return 2 * sum(tests := list(found)) > len(tests)


def _value(cell: str) -> float:
    """Under either decimal mark, as only its rough size matters."""
    if NUMBER.fullmatch(cell):
        return float(cell)
    return to_number(cell, ",") if np.isnan(value := to_number(cell)) else value


def _form(cell: str) -> str:
    """P001 and P017 have one form, and so have 5 mg and 2.5 mg."""
    return re.sub(r"\d+([.,]\d+)?", "0", cell)


def _are_names(numbers: list[tuple[float, list[float]]], names: float) -> bool:
    """Whether numbers are plainly years, doses or column numbers: in order, and unlike the data."""
    own = [value for value, _ in numbers]
    is_lone_fraction = len(own) == 1 and own[0] % 1 != 0
    if is_lone_fraction or not (np.isfinite(own).all() and all(under for _, under in numbers)):
        return False
    steps, count = np.diff(own), len(own)
    if not ((steps > 0).all() or (steps < 0).all()):
        return False
    are_far = all(_is_far(value, under) for value, under in numbers)
    are_whole = all(value % 1 == 0 for value in own)
    are_unlike = are_far or (
        are_whole and all(_most(x % 1 != 0 for x in under) for _, under in numbers)
    )
    is_even = count > 2 and bool(np.allclose(steps, steps[0]))
    if are_whole and all(int(value) in _YEARS for value in own):
        over_years = any(_most(_YEARS[0] <= x <= _YEARS[-1] for x in xs) for _, xs in numbers)
        if is_even or (not over_years and (are_unlike or count > 1 or names > 0.5)):
            return True
    if is_even and own[0] in (0, 1) and steps[0] == 1:
        # Six ratings or counts hardly ever run 1 to 6.
        return are_unlike or names > 0 or count > 5
    if names > 0.5:
        return are_far or is_even or (are_whole and count > 1)
    if names > 0 and own == [0, 1]:
        return are_unlike
    return (are_far and count > 2 and (is_even or names > 0)) or (is_even and count > 5)


def _is_far(value: float, column: list[float]) -> bool:
    """Further from a column than its own range, as its next value hardly ever is."""
    low, high = min(column), max(column)
    return len(column) > 2 and not low - (high - low) <= value <= high + (high - low)
