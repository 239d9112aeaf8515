"""What a result says about itself, apart from how it is laid out. Every string is plain text."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from fitproof.display import text
from fitproof.display.language import local
from fitproof.display.text import Text

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class Heading:
    text: str


@dataclass(frozen=True)
class Paragraph:
    text: str


@dataclass(frozen=True)
class Equation:
    """Pieces in a row, such as "y = 1.5" and "+ 2 x". A line breaks only between them.

    `names` are a user's own, which are never set as mathematics.
    """

    pieces: Sequence[str]
    names: Sequence[str] = ()


@dataclass(frozen=True)
class Grid:
    """A three-line table. The first column names the rows. The last `footer` rows stand apart."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    caption: str = ""
    footer: int = 0


@dataclass(frozen=True)
class Facts:
    """Single figures, each after its label."""

    pairs: Sequence[tuple[str, str]]


@dataclass(frozen=True)
class Steps:
    """A numbered list, after the sentence that introduces it."""

    lead: str
    items: Sequence[str]


@dataclass(frozen=True)
class Picture:
    """A figure, drawn only when it is laid out. The terminal leaves it out."""

    draw: Callable[[], "Figure"]
    caption: str


Block = Heading | Paragraph | Equation | Grid | Facts | Steps | Picture


@dataclass(frozen=True)
class Section:
    """`source` is the file that the section describes, which its report must not replace."""

    title: str
    blocks: Sequence[Block]
    source: Path | None = None


@dataclass(frozen=True)
class Document:
    """A report."""

    title: str
    sections: Sequence[Section]


def as_text(blocks: Iterable[Block]) -> Text:
    """For a terminal. Paragraphs in a row stand together, and captions are left out."""
    groups: list[list[str]] = []
    follows_paragraph = False
    for block in blocks:
        if follows_paragraph and isinstance(block, Paragraph):
            groups[-1] += _lines(block)
        else:
            groups.append(_lines(block))
        follows_paragraph = isinstance(block, Paragraph)
    return text.page(groups)


def _lines(block: Block) -> list[str]:
    match block:
        case Heading(title):
            return [text.printable(local(title))]
        case Paragraph(words):
            return text.paragraph(local(words))
        case Equation(pieces):
            return text.flow(pieces, indent="    ")
        case Grid(header, rows):
            return text.table([*map(local, header)], ([*map(local, row)] for row in rows))
        case Steps(lead, items):
            numbered = (f"  {place}. {local(item)}" for place, item in enumerate(items, 1))
            return [text.printable(line) for line in (local(lead), *numbered)]
        case Picture():
            return []
        case Facts(pairs):
            return text.flow((f"{local(label)} {value}" for label, value in pairs), "   ")
