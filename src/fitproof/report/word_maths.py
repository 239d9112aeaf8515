"""An equation in Office's mathematics (OMML), which Word's equation editor opens."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from typing import Any

from docx.oxml import OxmlElement
from docx.oxml.ns import qn
from docx.shared import Pt

from fitproof.display.document import Equation
from fitproof.report.fitting import TEXT_WIDTH, ems
from fitproof.report.word_styles import LATIN, element

# In ems of the equations' type. Word breaks a longer line itself, but other readers cut it off.
_LINE = TEXT_WIDTH / 11
_RAISED, _LOWERED = "⁻⁰¹²³⁴-⁹ᵀ", "₀-₉ᵢⱼ"
_LETTER = "A-Za-zα-ωΑ-Ω"
# Mathematics spaces an operator itself. One at the end of a line has nothing to act on.
_TOKENS = (
    rf"(?P<sSup>[{_RAISED}]+)|(?P<sSub>[{_LOWERED}]+)"
    r"|(?P<sign>(?:^| )[-+−=≤≥≈∼/] (?=.)|(?<=\d)×(?=10))"
    r"|(?P<number>\d+(?:\.\d+)?)"
    rf"|(?P<letter>[{_LETTER}](?![^\W{_RAISED}{_LOWERED}]|\.\w))"
    rf"|(?P<text>[^\W{_RAISED}{_LOWERED}]+(?:\.\w+)*|.)"
)


def add_equation(file: Any, equation: Equation) -> None:
    """A paragraph for each line, so that a long equation can run over a page."""
    lines = _lines(equation.pieces)
    for place, line in enumerate(lines):
        paragraph = file.add_paragraph(style="Equation")
        if place:
            paragraph.paragraph_format.space_before = Pt(0)
        if place < len(lines) - 1:
            paragraph.paragraph_format.space_after = Pt(2)
        if ems(line) > 1.2 * _LINE:  # Only plain text can break within a name.
            paragraph.add_run(line)
        else:
            parts = _parts(line, [name for name in equation.names if name and name in line])
            paragraph._p.append(_maths("oMathPara", _maths("oMath", *parts)))


def _lines(pieces: Sequence[str]) -> list[str]:
    lines: list[str] = []
    for piece in pieces:
        if lines and ems(f"{lines[-1]} {piece}") <= _LINE:
            lines[-1] += f" {piece}"
        else:
            lines.append(piece)
    return lines


def _tokens(line: str, names: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Each with its kind. A name of one letter is a symbol like any other."""
    longest = sorted((name for name in names if len(name) > 1), key=len, reverse=True)
    own = rf"(?P<name>(?<![\w.])(?:{'|'.join(map(re.escape, longest))})(?![\w.]))|"
    for found in re.finditer(own * bool(longest) + _TOKENS, line):
        yield str(found.lastgroup), found[0]


def _parts(line: str, names: Sequence[str]) -> list[Any]:
    parts: list[Any] = []
    for kind, token in _tokens(line, names):
        if kind in ("sSup", "sSub") and parts:
            script = _maths(kind[1:].lower(), _run(unicodedata.normalize("NFKC", token)))
            parts.append(_maths(kind, _maths("e", parts.pop()), script))
        elif kind == "sign":
            parts.append(_run(token.strip().replace("-", "−")))
        else:
            parts.append(_run(token, is_text=kind not in ("number", "letter")))
    return parts


def _run(content: str, is_text: bool = False) -> Any:
    """Text stands upright, and nothing in it is read as mathematics."""
    characters = _maths("t")
    characters.text = content
    characters.set(qn("xml:space"), "preserve")
    font = LATIN if is_text else "Cambria Math"
    look = element("rPr", element("rFonts", ascii=font, hAnsi=font))
    return _maths("r", *[_maths("rPr", _maths("nor"))] * is_text, look, characters)


def _maths(name: str, *children: Any) -> Any:
    made = OxmlElement(f"m:{name}")
    made.extend(children)
    return made
