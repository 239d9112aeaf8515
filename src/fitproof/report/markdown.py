"""Markdown with GitHub's tables. Its figures are PNG files."""

import re
from collections.abc import Iterable
from html import escape

from fitproof.display.document import (
    Block,
    Document,
    Equation,
    Facts,
    Grid,
    Heading,
    Paragraph,
    Picture,
    Steps,
)
from fitproof.display.language import say
from fitproof.display.typeset import alignments
from fitproof.report.captions import Captions
from fitproof.report.pictures import Folder, drawn

_RULES = {"left": ":--", "center": ":-:", "right": "--:"}
# Marks that act anywhere, an underscore unless it is within a word, and what would become a link.
_INLINE = re.compile(r"[\\`*\[\]|~$#^{}@]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.")
_OPENS_A_BLOCK = re.compile(r"^(\d+(?=[.)](?: |$))|(?=[-+=:]))")


def render(document: Document, figures: Folder) -> bytes:
    captions, parts = Captions(), [f"# {_text(document.title)}"]
    for place, section in enumerate(document.sections, 1):
        parts.append(f"## {place} {_text(section.title)}")
        parts += [_block(captions.numbered(block), figures) for block in section.blocks]
    return ("\n\n".join(parts) + "\n").encode()


def _text(text: str) -> str:
    # Not every dialect lets a backslash disarm a tag, but all read entities.
    return escape(_INLINE.sub(r"\\\g<0>", text.strip()), quote=False)


def _line(text: str) -> str:
    return _OPENS_A_BLOCK.sub(r"\1\\", _text(text))


def _block(block: Block, figures: Folder) -> str:
    match block:
        case Heading(title):
            return f"### {_text(title)}"
        case Paragraph(words):
            return _line(words)
        case Equation(pieces):
            return f"> {_line(' '.join(pieces))}"
        case Grid(header, rows, caption):
            rule = f"|{'|'.join(_RULES[side] for side in alignments(block))}|"
            return "\n".join([f"**{_text(caption)}**", "", _row(header), rule, *map(_row, rows)])
        case Facts(pairs):
            colon = say(": ", "：")
            return "\n".join(f"- {_line(label)}{colon}{_text(value)}" for label, value in pairs)
        case Steps(lead, items):
            steps = (f"{place}. {_line(item)}" for place, item in enumerate(items, 1))
            return "\n".join([_line(lead), "", *steps])
        case Picture(_, caption):
            file = figures.add(drawn(block, "png").content, "png")
            return f"![{_text(caption)}]({file})\n\n**{_text(caption)}**"


def _row(cells: Iterable[str]) -> str:
    return f"| {' | '.join(map(_text, cells))} |"
