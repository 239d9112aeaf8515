"""What every format does to blocks before it lays them out."""

import re
import unicodedata
from collections.abc import Collection, Iterable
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
_FIGURE = r"[<>+−-]?(?:\d[\d,]*(?:\.\d+)?(?:e[+-]?\d+|×10[⁻⁰¹²³⁴-⁹]+)?%?|inf|∞)"
# With any stars, or as an error or an interval in brackets.
NUMBER = re.compile(rf"{_FIGURE}\**|\({_FIGURE}(?:, {_FIGURE})?\)")
# As Python writes a number, and not within a longer name.
_SCIENTIFIC = re.compile(
    r"(?<![\w./\\])(?<!\w-)(\d(?:\.\d+)?)e([+-]\d{2,3})(?![\w/\\]|[.-]\w)", re.ASCII
)
_RAISED = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")
# To split a text by: the exponents are at the odd places.
POWER = re.compile(r"(?<=\d×10)([⁻⁰¹²³⁴-⁹]+)")
# In characters. Longer words look ragged when centred.
_SHORT_WORD = 10
_BLANKS = ("", "-", "…")


def words(text: str) -> str:
    """In the language in force, with what XML forbids or a reader would not see spelled out."""
    return printable(local(text)).replace("\ufffe", r"\ufffe").replace("\uffff", r"\uffff")


def with_powers(text: str, kept: Collection[str] = ()) -> str:
    """1.5e-05 as 1.5×10⁻⁵, unless it is among those `kept`."""

    def power(found: re.Match[str]) -> str:
        exponent = str(int(found[2])).translate(_RAISED)
        return found[0] if found[0] in kept else f"{found[1]}×10{exponent}"

    return _SCIENTIFIC.sub(power, text)


def lowered(exponent: str) -> str:
    """The plain characters of what `POWER` finds, for a format that raises them itself."""
    return unicodedata.normalize("NFKC", exponent)


def names_like_numbers(titles: Iterable[str], blocks: Iterable[Block]) -> set[str]:
    """What only looks like 1e-05: it stands where a user's names do, so it stays as written."""
    names = list(titles)
    for block in blocks:
        match block:
            case Heading(text):
                names.append(text)
            case Equation(_, own):
                names += own
            case Grid(header, rows):
                names += [*header, *(row[0] for row in rows)]
    return {found[0] for name in names for found in _SCIENTIFIC.finditer(name)}


def cleaned(block: Block, kept: Collection[str] | None = None) -> Block:
    """The block with `words` applied to each text, and `with_powers` if any are to be `kept`."""

    def one(text: str) -> str:
        return words(text) if kept is None else with_powers(words(text), kept)

    def each(texts: Iterable[str]) -> list[str]:
        return [*map(one, texts)]

    match block:
        case Heading(text) | Paragraph(text):
            return replace(block, text=one(text))
        case Equation(pieces, names):
            signed = [re.sub(r"^-(?= )|(?<== )-(?=\d)", "−", piece) for piece in each(pieces)]
            return Equation(signed, each(names))
        case Grid(header, rows, caption, footer):
            return Grid(each(header), [each(row) for row in rows], one(caption), footer)
        case Facts(pairs):
            return Facts([(one(label), one(value)) for label, value in pairs])
        case Steps(lead, items):
            return Steps(one(lead), each(items))
        case Picture(draw, caption):
            return Picture(draw, one(caption))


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
