"""Blocks as HTML, for a notebook and for a report."""

from collections.abc import Iterable, Sequence
from html import escape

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
from fitproof.display.text import width
from fitproof.display.typeset import NUMBER, POWER, alignments, cleaned, lowered

# In characters. A longer cell may wrap, so that the table fits the page.
_LONGEST_UNBROKEN = 24
# Every rule is under .fitproof, and colours are inherited, so a notebook keeps its own theme.
STYLE = """
.fitproof h3 { font-size: 1.08em; margin: 1.1em 0 .4em }
.fitproof p, .fitproof li, .fitproof h3 { overflow-wrap: anywhere }
.fitproof p { margin: .45em 0 }
.fitproof sup { line-height: 0 }
.fitproof .equation { margin: .9em 0; text-align: center }
.fitproof .equation span { display: inline-block }
.fitproof .grid { margin: 1.3em 0; overflow-x: auto }
.fitproof .grid table { border-collapse: collapse; table-layout: auto; margin: 0 auto;
  min-width: 45%; font-size: .9em; line-height: 1.35; font-variant-numeric: tabular-nums;
  border-top: 2px solid; border-bottom: 2px solid }
.fitproof .grid caption { caption-side: top; padding-bottom: .45em; font-weight: bold; color:
inherit } .fitproof .grid thead th { border-bottom: 1px solid; vertical-align: bottom;
padding-block: .4em } .fitproof .grid tbody tr:nth-child(n) { background: none }
.fitproof .grid tbody + tbody { border-top: 1px solid }
.fitproof .grid th, .fitproof .grid td { padding: .22em .6em; vertical-align: top }
.fitproof .grid tbody th { font-weight: normal }
.fitproof .grid tbody tr > * { white-space: nowrap }
.fitproof .grid tr > .long { white-space: normal; overflow-wrap: anywhere; min-width: 9em }
.fitproof .grid .left { text-align: left }
.fitproof .grid .center { text-align: center }
.fitproof .grid .right { text-align: right }
.fitproof dl { display: grid; grid-template-columns: repeat(auto-fill, minmax(9.5em, 1fr));
  gap: .6em 1em; margin: 1.1em 0; line-height: 1.35 }
.fitproof dl div { padding-left: .6em; border-left: 2px solid #8886 }
.fitproof dl dt, .fitproof dl dd { float: none; width: auto; margin: 0; padding: 0;
  font-weight: normal; overflow-wrap: anywhere }
.fitproof dl dt { font-size: .85em; opacity: .75 }
"""


def for_notebook(blocks: Iterable[Block]) -> str:
    body = "\n".join(as_html(cleaned(block)) for block in blocks)
    # The two other classes keep MathJax from reading a user's dollar signs as mathematics.
    classes = "fitproof tex2jax_ignore mathjax_ignore"
    return f'<style>{STYLE}</style>\n<div class="{classes}" style="max-width: 56em">{body}</div>'


def as_html(block: Block) -> str:
    """A picture is left to the caller."""
    match block:
        case Heading(title):
            return _tag("h3", title)
        case Paragraph(words):
            return _tag("p", words)
        case Equation(pieces):
            return f'<p class="equation">{" ".join(_tag("span", piece) for piece in pieces)}</p>'
        case Grid():
            return _table(block)
        case Facts(pairs):
            facts = (f"<div>{_tag('dt', label)}{_tag('dd', value)}</div>" for label, value in pairs)
            return f"<dl>{''.join(facts)}</dl>"
        case Steps(lead, items):
            return f"{_tag('p', lead)}<ol>{''.join(_tag('li', item) for item in items)}</ol>"
        case Picture():
            return ""


def _tag(name: str, text: str, attributes: str = "") -> str:
    content = POWER.sub(lambda power: f"<sup>{lowered(power[0])}</sup>", escape(text, quote=False))
    return f"<{name}{attributes}>{content}</{name}>"


def _may_wrap(cell: str) -> bool:
    return width(cell) > _LONGEST_UNBROKEN and not NUMBER.fullmatch(cell)


def _table(grid: Grid) -> str:
    sides = alignments(grid)

    def row(cells: Sequence[str], is_header: bool = False) -> str:
        tags = []
        for place, (cell, side) in enumerate(zip(cells, sides, strict=True)):
            style = f' class="{side}{" long" * _may_wrap(cell)}"'
            tags.append(_tag("th" if is_header or not place else "td", cell, style))
        return f"<tr>{''.join(tags)}</tr>\n"

    cut = len(grid.rows) - grid.footer
    parts = (part for part in (grid.rows[:cut], grid.rows[cut:]) if part)
    body = "".join(f"<tbody>{''.join(map(row, part))}</tbody>" for part in parts)
    caption = _tag("caption", grid.caption) if grid.caption else ""
    head = f"<thead>{row(grid.header, is_header=True)}</thead>"
    return f'<div class="grid"><table>{caption}{head}{body}</table></div>'
