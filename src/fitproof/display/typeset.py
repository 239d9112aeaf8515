"""What every format does to blocks before it lays them out."""

import re
from collections.abc import Iterable
from dataclasses import replace
from typing import Literal

from fitproof.display.document import (
    Block,
    Equation,
    Facts,
    Grid,
    Heading,
    Paragraph,
    Picture,
    Steps,
)
from fitproof.display.language import local
from fitproof.display.text import printable, width

Alignment = Literal["left", "center", "right"]
CHINESE = re.compile(
    "[\u2e80-\u9fff\uac00-\ud7af\uf900-\ufaff\ufe30-\ufe4f\uff00-\uffef\U00020000-\U0003ffff]"
)
_FIGURE = r"[<>+−-]?(?:\d[\d,]*(?:\.\d+)?(?:e[+-]?\d+)?%?|inf|∞)"
# With any stars, or as an error or an interval in brackets.
NUMBER = re.compile(rf"{_FIGURE}\**|\({_FIGURE}(?:, {_FIGURE})?\)")
# In characters. Longer words look ragged when centred.
_SHORT_WORD = 10
_BLANKS = ("", "-", "…")


def words(text: str) -> str:
    """In the language in force, with what XML forbids or a reader would not see spelled out."""
    return printable(local(text)).replace("\ufffe", r"\ufffe").replace("\uffff", r"\uffff")


def _all(texts: Iterable[str]) -> list[str]:
    return [words(text) for text in texts]


def cleaned(block: Block) -> Block:
    """The block with `words` applied to each of its texts."""
    match block:
        case Heading(text) | Paragraph(text):
            return replace(block, text=words(text))
        case Equation(pieces):
            return Equation(
                [re.sub(r"^-(?= )|(?<== )-(?=\d)", "−", piece) for piece in _all(pieces)]
            )
        case Grid(header, rows, caption, footer):
            return Grid(_all(header), [_all(row) for row in rows], words(caption), footer)
        case Facts(pairs):
            return Facts([(words(label), words(value)) for label, value in pairs])
        case Steps(lead, items):
            return Steps(words(lead), _all(items))
        case Picture(draw, caption):
            return Picture(draw, words(caption))


def alignments(grid: Grid) -> list[Alignment]:
    """Text to the left and numbers to the right; short words, intervals and fits centred."""
    found: list[Alignment] = ["left"]
    for place in range(1, len(grid.header)):
        cells = [row[place] for row in grid.rows if row[place] not in _BLANKS]
        numbers = [cell for cell in cells if NUMBER.fullmatch(cell)]
        if grid.footer or any(", " in cell for cell in numbers):
            found.append("center")
        elif 2 * len(numbers) >= len(cells):
            found.append("right")
        else:
            found.append("center" if max(map(width, cells)) <= _SHORT_WORD else "left")
    return found
