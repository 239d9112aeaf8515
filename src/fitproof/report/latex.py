"""LaTeX for xelatex, with booktabs. Its figures are PDF files."""

from collections.abc import Iterable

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
from fitproof.display.typeset import CHINESE, alignments
from fitproof.report.fitting import PADDING, Panel, ems, in_pairs, panels, stays_whole
from fitproof.report.latex_text import tex
from fitproof.report.pictures import Folder, drawn

_PREAMBLE = r"""% !TeX program = xelatex
\documentclass[11pt,a4paper]{article}
\usepackage[margin=25mm]{geometry}
\usepackage{fontspec,array,booktabs,longtable,graphicx,float}
\usepackage[font={small,bf},labelsep=SEPARATOR,justification=centering,skip=5pt]{caption}
% For the scripts that Latin Modern lacks.
\IfFontExistsTF{DejaVu Sans}{\newfontfamily\otherfont{DejaVu Sans}[Scale=0.88]}{%
  \IfFontExistsTF{Arial}{\newfontfamily\otherfont{Arial}}{\let\otherfont\relax}}
\newcolumntype{L}[1]{>{\raggedright\arraybackslash}p{#1}}
\newcolumntype{C}[1]{>{\centering\arraybackslash}p{#1}}
\newcolumntype{R}[1]{>{\raggedleft\arraybackslash}p{#1}}
\setlength{\LTcapwidth}{\textwidth}
\setlength{\parskip}{4pt}
\setlength{\emergencystretch}{3em}
\raggedbottom"""
# ctex's own font on Linux lacks the rarer characters, which names often have.
_CHINESE_FONT = r"\IfFontExistsTF{Noto Serif CJK SC}{\setCJKmainfont{Noto Serif CJK SC}}{}"
_COLUMNS = {"left": "L", "center": "C", "right": "R"}
# In ems. A wider box could run into the margin.
_WIDEST_UNBROKEN = 25


def render(document: Document, figures: Folder) -> bytes:
    parts = [rf"\begin{{center}}\LARGE\bfseries {tex(document.title)}\par\end{{center}}"]
    for section in document.sections:
        parts.append(rf"\section{{{tex(section.title)}}}")
        parts += [_block(block, figures) for block in section.blocks]
    body = "\n\n".join(parts)
    lines = [_PREAMBLE.replace("SEPARATOR", say("period", "quad"))]
    lines.append(rf"\setlength{{\tabcolsep}}{{{PADDING:g}pt}}")
    if CHINESE.search(body):
        lines += [rf"\usepackage[scheme={say('plain', 'chinese')}]{{ctex}}", _CHINESE_FONT]
    lines += [r"\setlength{\parindent}{0pt}", r"\begin{document}", body, "\\end{document}\n"]
    return "\n".join(lines).encode()


def _within(name: str, lines: Iterable[str], arguments: str = "") -> str:
    return "\n".join([rf"\begin{{{name}}}{arguments}", *lines, rf"\end{{{name}}}"])


def _block(block: Block, figures: Folder) -> str:
    match block:
        case Heading(title):
            return rf"\subsection*{{{tex(title)}}}"
        case Paragraph(words):
            return tex(words)
        case Equation(pieces):
            boxed = (rf"\mbox{{{tex(p)}}}" if ems(p) < _WIDEST_UNBROKEN else tex(p) for p in pieces)
            return _within("center", boxed)
        case Grid():
            return "\n".join(_table(panel, not place) for place, panel in enumerate(panels(block)))
        case Facts():
            rows = [r"\toprule", *map(_row, in_pairs(block)), r"\bottomrule"]
            columns = r"{L{120pt}R{75pt}@{\qquad}L{120pt}R{75pt}}"
            return _within("center", [r"\small", _within("tabular", rows, columns)])
        case Steps(lead, items):
            steps = _within("enumerate", (rf"\item {tex(item)}" for item in items))
            return f"{tex(lead)}\n{steps}" if items else tex(lead)
        case Picture(_, caption):
            image = drawn(block, "pdf")
            file = figures.add(image.content, "pdf")
            graphic = rf"\includegraphics[width={image.share:.2f}\linewidth]{{{file}}}"
            return _within("figure", [r"\centering", graphic, _caption(caption)], "[!htb]")


def _caption(text: str) -> str:
    return rf"\caption[]{{{tex(text)}}}"


def _row(cells: Iterable[str]) -> str:
    return " & ".join(map(tex, cells)) + r" \\"


def _table(panel: Panel, is_first: bool) -> str:
    """A short table stays in one piece. A long one repeats its header on each page."""
    grid = panel.grid
    columns = "".join(
        f"{_COLUMNS[side]}{{{width - 2 * PADDING:.1f}pt}}"
        for side, width in zip(alignments(grid), panel.widths, strict=True)
    )
    head = [r"\toprule", _row(grid.header), r"\midrule"]
    rows = [_row(row) for row in grid.rows]
    rows[-3:-1] = [row + "*" for row in rows[-3:-1]]  # No row stands alone on a new page.
    if grid.footer:
        rows.insert(-grid.footer, r"\midrule")
    size = rf"\linespread{{1.05}}\fontsize{{{panel.size}}}{{{panel.size + 3}}}\selectfont"
    caption = [_caption(grid.caption)] * is_first
    if stays_whole(grid):
        table = _within("tabular", [*head, *rows, r"\bottomrule"], f"{{{columns}}}")
        return _within("table", [r"\centering", *caption, size, table], "[H]")
    first = [*(line + r" \\" for line in caption), *head, r"\endfirsthead"]
    lines = [*first, *head, r"\endhead", r"\bottomrule", r"\endfoot", *rows]
    # A longtable takes a number even where it has no caption.
    recount = "" if is_first else r"\addtocounter{table}{-1}"
    return f"{{{size}\n{_within('longtable', lines, f'{{{columns}}}')}{recount}}}"
