"""Fit a table to the width of a page: wrap its words, shrink its type, and at last divide it."""

from collections.abc import Sequence
from dataclasses import dataclass

from fitproof.display.document import Facts, Grid
from fitproof.display.typeset import CHINESE, NUMBER

TEXT_WIDTH = 453.0  # Points between margins of 25 mm on A4.
PADDING = 4.0  # Points on each side of a cell.
# Rows that are kept on one page: under half of it, or with a footer nearly all.
_SHORT_TABLE, _PAGE_OF_ROWS = 16, 36
# In points. Smaller type is hard to read, so a wider table is split.
_SIZES = 10, 9, 8
# Where text may wrap, and a column's most, in ems; and the points of air that a column is given.
_WRAPPED_EMS, _WIDEST_EMS, _ROOMY = 10.0, 30.0, 14.0


@dataclass(frozen=True)
class Panel:
    """Some of a table's columns, with the size of type and each one's width, in points."""

    grid: Grid
    size: int
    widths: Sequence[float]


def ems(text: str) -> float:
    """About the width in DejaVu Serif, the widest font that a reader's machine may substitute."""
    return sum(map(_em, text))


def _em(character: str) -> float:
    if CHINESE.match(character) or character in "MWmw%@…":
        return 1.0
    if character in " .,:;()[]iljft'-":
        return 0.36
    return 0.64 if character.isascii() and (character.islower() or character.isdigit()) else 0.78


def panels(grid: Grid, room: float = TEXT_WIDTH) -> list[Panel]:
    """Each panel repeats the first column. Only the first has the caption."""
    columns = list(zip(grid.header, *grid.rows, strict=True))
    needs = [_need(column) for column in columns]
    wants = [min(max(map(ems, column)), _WIDEST_EMS) for column in columns]

    def fits(chosen: Sequence[int], size: int) -> bool:
        return sum(needs[j] * size + 2 * PADDING for j in chosen) <= room

    groups = [[0]]
    for j in range(1, len(columns)):
        if len(groups[-1]) > 1 and not fits([*groups[-1], j], _SIZES[-1]):
            groups.append([0])
        groups[-1].append(j)
    size = next((s for s in _SIZES if all(fits(group, s) for group in groups)), _SIZES[-1])
    found: list[Panel] = []
    for group in groups:
        header, *rows = zip(*(columns[j] for j in group), strict=True)
        least, most = ([each[j] * size + 2 * PADDING for j in group] for each in (needs, wants))
        part = Grid(header, rows, "" if found else grid.caption, grid.footer)
        found.append(Panel(part, size, _shared(least, most, room)))
    return found


def _need(column: Sequence[str]) -> float:
    """A number never breaks. A header breaks between its words, and long text where it must."""
    header, *cells = column
    pieces = header.split(" ") if ems(header) > 5 else [header]
    longest = 4.0 if CHINESE.search(header) else _WRAPPED_EMS
    widths = [min(ems(piece), longest) for piece in pieces]
    widths += [min(ems(c), _WIDEST_EMS if NUMBER.fullmatch(c) else _WRAPPED_EMS) for c in cells]
    return max(widths)


def _shared(least: Sequence[float], most: Sequence[float], room: float) -> list[float]:
    """Spare room first unwraps the columns, and then sets them a little apart."""
    lacking = sum(most) - sum(least)
    share = min(1.0, (room - sum(least)) / lacking) if lacking > 0 else 0.0
    widths = [low + share * (high - low) for low, high in zip(least, most, strict=True)]
    spare = room - sum(widths)
    gap = min(spare, max(_ROOMY * len(widths), 0.6 * room - sum(widths))) / len(widths)
    return [width + gap for width in widths]


def stays_whole(grid: Grid) -> bool:
    """Whether to keep it on one page. A break would part estimates from their errors."""
    return len(grid.rows) <= (_PAGE_OF_ROWS if grid.footer else _SHORT_TABLE)


def in_pairs(facts: Facts) -> list[list[str]]:
    """Rows of a label, its value, and another label and value."""
    cells = [cell for pair in facts.pairs for cell in pair] + ["", ""] * (len(facts.pairs) % 2)
    return [cells[start : start + 4] for start in range(0, len(cells), 4)]
