"""The page and the styles of a Word report."""

from datetime import UTC, datetime
from typing import Any

from docx.enum.style import WD_STYLE_TYPE
from docx.enum.text import WD_ALIGN_PARAGRAPH
from docx.oxml import OxmlElement
from docx.oxml.ns import qn
from docx.shared import Mm, Pt

from fitproof.display.language import say

LATIN, _SONG, _HEI = "Times New Roman", "SimSun", "SimHei"
# Size, whether it is bold, whether it is centred, and the space before and after, in points.
_STYLES = {
    "Normal": (11, False, False, 0, 5),
    "Title": (18, True, True, 0, 14),
    "Heading 1": (14, True, False, 14, 6),
    "Heading 2": (12, True, False, 10, 4),
    "Caption": (10, True, True, 8, 5),
    "Equation": (11, False, True, 5, 9),
    "Figure": (11, False, True, 8, 0),
    "Step": (11, False, False, 0, 3),
    "Table Text": (10, False, False, 1.5, 1.5),
    "After Table": (4, False, False, 0, 4),
    "Footer": (9, False, True, 0, 0),
}
# python-docx refuses a longer one.
_LONGEST_PROPERTY = 255


def element(name: str, *children: Any, **attributes: object) -> Any:
    made = OxmlElement(f"w:{name}", {qn(f"w:{k}"): str(v) for k, v in attributes.items()})
    made.extend(children)
    return made


def add_field(paragraph: Any, instruction: str, shown: str) -> None:
    paragraph._p.append(element("fldSimple", paragraph.add_run(shown)._r, instr=instruction))


def set_up(file: Any, title: str) -> None:
    page, about = file.sections[0], file.core_properties
    page.page_width, page.page_height = Mm(210), Mm(297)
    page.left_margin = page.right_margin = page.top_margin = page.bottom_margin = Mm(25)
    about.title, about.author, about.comments = title[:_LONGEST_PROPERTY], "", ""
    about.created = about.modified = datetime.now(UTC)
    about.language = say("en-GB", "zh-CN")
    for name, look in _STYLES.items():
        if name not in file.styles:
            file.styles.add_style(name, WD_STYLE_TYPE.PARAGRAPH).base_style = file.styles["Normal"]
        _restyle(file.styles[name], *look)
    file.styles["Figure"].paragraph_format.keep_with_next = True
    step = file.styles["Step"].paragraph_format
    step.left_indent, step.first_line_indent = Pt(28), Pt(-20)
    add_field(page.footer.paragraphs[0], "PAGE", "1")


def _restyle(style: Any, size: int, bold: bool, centred: bool, before: float, after: float) -> None:
    # The template's colours, borders and theme fonts would override these.
    for inherited in style.element.xpath("w:rPr | w:pPr/w:pBdr | w:pPr/w:contextualSpacing"):
        inherited.getparent().remove(inherited)
    style.font.name, style.font.size, style.font.bold = LATIN, Pt(size), bold
    letters = style.element.rPr
    letters.rFonts.set(qn("w:eastAsia"), _HEI if bold else _SONG)
    letters.append(element("lang", eastAsia="zh-CN"))
    layout = style.paragraph_format
    layout.alignment = WD_ALIGN_PARAGRAPH.CENTER if centred else WD_ALIGN_PARAGRAPH.LEFT
    layout.space_before, layout.space_after = Pt(before), Pt(after)
    layout.line_spacing = 1.0 if style.name == "Table Text" else 1.15
