"""One HTML page that needs no other file and no network."""

from html import escape

from fitproof.display.document import Block, Document, Grid, Picture
from fitproof.display.html import STYLE, as_html
from fitproof.display.language import say
from fitproof.report.captions import Captions
from fitproof.report.fitting import panels
from fitproof.report.pictures import Folder, inline_svg

_ROOM = 480  # Points, at the smallest type of the other formats.
_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:"
_PAGE_STYLE = """
/* Chinese fonts give mathematical signs the width of a character. */
@font-face { font-family: Signs; unicode-range: U+2016, U+2200-22FF;
  src: local("Cambria Math"), local("STIX Two Math"), local("DejaVu Serif") }
body { max-width: 50em; margin: 3em auto; padding: 0 1.2em; color: #111; background: #fff;
  font: 16px/1.6 Signs, "Times New Roman", "Liberation Serif", "Noto Serif CJK SC",
    "Source Han Serif SC", "Songti SC", SimSun, serif }
:lang(zh) body { line-height: 1.75 }
h1 { font-size: 1.7em; line-height: 1.3; text-align: center; margin-bottom: 1.2em;
  overflow-wrap: anywhere }
h2 { font-size: 1.25em; margin: 1.6em 0 .5em }
figure { margin: 1.5em 0; text-align: center }
figcaption { margin-top: .3em; font-size: .9em; font-weight: bold; overflow-wrap: anywhere }
svg * { stroke-linejoin: round; stroke-linecap: butt }
@page { size: A4; margin: 22mm 20mm; @bottom-center { content: counter(page); font-size: 9pt } }
@media print {
  body { max-width: none; margin: 0; padding: 0; font-size: 10.5pt }
  h2, h3, caption { break-after: avoid }
  figure, tr, dl, .grid { break-inside: avoid }
  .fitproof .grid { overflow: visible }
  .fitproof .grid th, .fitproof .grid td { padding-inline: .4em }
}
"""


def render(document: Document, _: Folder) -> bytes:
    captions, title = Captions(), escape(document.title)
    lines = [
        "<!DOCTYPE html>",
        f'<html lang="{say("en", "zh-CN")}">',
        '<head>\n<meta charset="utf-8">',
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f"<title>{title}</title>",
        f"<style>{STYLE}{_PAGE_STYLE}</style>",
        f'</head>\n<body class="fitproof">\n<h1>{title}</h1>',
    ]
    for place, section in enumerate(document.sections, 1):
        lines.append(f"<section>\n<h2>{place}&emsp;{escape(section.title)}</h2>")
        for block in section.blocks:
            parts = _parts(captions.numbered(block))
            lines += map(_block, parts)
        lines.append("</section>")
    return "\n".join([*lines, "</body>\n</html>\n"]).encode()


def _parts(block: Block) -> list[Block]:
    """Paper cannot scroll, so a table that is too wide for it goes on underneath."""
    return [panel.grid for panel in panels(block, _ROOM)] if isinstance(block, Grid) else [block]


def _block(block: Block) -> str:
    if not isinstance(block, Picture):
        return as_html(block)
    return f"<figure>{inline_svg(block)}<figcaption>{escape(block.caption)}</figcaption></figure>"
