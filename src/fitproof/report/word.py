"""A Word document, with styles, captions and tables that Word can edit as its own."""

import io
from collections.abc import Sequence
from typing import Any

import docx
from docx.enum.table import WD_TABLE_ALIGNMENT
from docx.enum.text import WD_ALIGN_PARAGRAPH
from docx.shared import Pt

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
from fitproof.display.typeset import POWER, Alignment, alignments, lowered
from fitproof.report.captions import Captions
from fitproof.report.fitting import PADDING, TEXT_WIDTH, in_pairs, panels, stays_whole
from fitproof.report.pictures import Folder, drawn
from fitproof.report.word_maths import add_equation
from fitproof.report.word_styles import add_field, element, set_up

_HEAVY, _LIGHT = 12, 6  # Rules, in eighths of a point.
# In points: two pairs of label and value, and a gutter, across the page.
_FACT_WIDTHS = 120, 90, 20, 120, 90


def render(document: Document, _: Folder) -> bytes:
    file, captions = docx.Document(), Captions()
    set_up(file, document.title)
    file.add_paragraph(document.title, "Title")
    for place, section in enumerate(document.sections, 1):
        file.add_heading(f"{place}  {section.title}", 1)
        for block in section.blocks:
            _add(file, block, captions)
    content = io.BytesIO()
    file.save(content)
    return content.getvalue()


def _add(file: Any, block: Block, captions: Captions) -> None:
    match block:
        case Heading(title):
            file.add_heading(title, 2)
        case Paragraph(words):
            paragraph = file.add_paragraph()
            paragraph.paragraph_format.keep_with_next = words.endswith((":", "：")) or None
            _write(paragraph, words)
        case Equation():
            add_equation(file, block)
        case Grid():
            _caption(file, block, captions).paragraph_format.keep_with_next = True
            for panel in panels(block):
                grid = panel.grid
                rows = [grid.header, *grid.rows]
                table = _table(
                    file, rows, alignments(grid), panel.widths, panel.size, stays_whole(grid)
                )
                _set_header(table.rows[0])
                if grid.footer:
                    _rule(table.rows[-grid.footer], "top")
        case Facts(pairs) if pairs:
            rows = [[*row[:2], "", *row[2:]] for row in in_pairs(block)]
            _table(file, rows, ["left", "right", "left", "left", "right"], _FACT_WIDTHS, 10)
        case Steps(lead, items):
            file.add_paragraph(lead).paragraph_format.keep_with_next = True
            for place, item in enumerate(items, 1):
                _write(file.add_paragraph(style="Step"), f"{place}.\t{item}")
        case Picture(_, caption):
            image = drawn(block, "png")
            run = file.add_paragraph(style="Figure").add_run()
            shape = run.add_picture(io.BytesIO(image.content), Pt(TEXT_WIDTH * image.share))
            shape._inline.docPr.set("descr", caption)
            _caption(file, block, captions)


def _write(paragraph: Any, text: str, size: int | None = None) -> None:
    for place, part in enumerate(POWER.split(text)):
        run = paragraph.add_run(lowered(part) if place % 2 else part)
        if place % 2:
            run.font.superscript = True
        if size is not None:
            run.font.size = Pt(size)


def _caption(file: Any, block: Grid | Picture, captions: Captions) -> Any:
    """The number is a field, so Word renumbers it when the table is pasted into a paper."""
    word, number, mark = captions.label(block)
    paragraph = file.add_paragraph(word, "Caption")
    add_field(paragraph, rf"SEQ {word.strip()} \* ARABIC", number)
    paragraph.add_run(mark + block.caption)
    return paragraph


def _table(
    file: Any,
    rows: Sequence[Sequence[str]],
    sides: Sequence[Alignment],
    widths: Sequence[float],
    size: int,
    whole: bool = True,
) -> Any:
    table = file.add_table(0, len(widths))
    table.alignment, table.autofit = WD_TABLE_ALIGNMENT.CENTER, False
    properties = table._tbl.tblPr
    margins = (element(side, w=round(20 * PADDING), type="dxa") for side in ("left", "right"))
    properties.insert_element_before(element("tblCellMar", *margins), "w:tblLook")
    rules = (element(edge, val="single", sz=_HEAVY, color="000000") for edge in ("top", "bottom"))
    properties.insert_element_before(element("tblBorders", *rules), "w:tblLayout")
    for column, width in zip(table.columns, widths, strict=True):
        column.width = Pt(width)
    style = file.styles["Table Text"].style_id
    for place, texts in enumerate(rows, 1):
        row = table.add_row()
        row._tr.get_or_add_trPr().append(element("cantSplit"))
        for cell, text, side in zip(row.cells, texts, sides, strict=True):
            paragraph = cell.paragraphs[0]
            paragraph._p.style = style  # Setting it by name searches every style for each cell.
            paragraph.alignment = getattr(WD_ALIGN_PARAGRAPH, side.upper())
            paragraph.paragraph_format.keep_with_next = place < (len(rows) if whole else 3)
            _write(paragraph, text, size)
    file.add_paragraph(style="After Table")
    return table


def _set_header(row: Any) -> None:
    row._tr.get_or_add_trPr().append(element("tblHeader"))
    _rule(row, "bottom")


def _rule(row: Any, edge: str) -> None:
    for cell in row.cells:
        line = element(edge, val="single", sz=_LIGHT, color="000000")
        cell._tc.get_or_add_tcPr().append(element("tcBorders", line))
