"""Rows of delimited text that can be written out again just as they stand."""

from collections.abc import Sequence

from fitproof.tables.columns.texts import Texts, matches

# Control characters and quotes; and spaces and a formula's signs, which matter at a cell's start.
_UNSAFE = r'\x00-\x1f\x7f-\x9f"'
_UNSAFE_FIRST = r" \xa0\x{1680}\x{2000}-\x{206f}\x{3000}\x{feff}=+\-@＝＋－＠"
# The pattern of a row grows with its cells, and past some hundreds it outgrows RE2's automaton.
WIDEST_PLAIN = 200


def number_pattern(separator: str) -> str:
    """Without its sign."""
    point = r"\." if separator == "," else "[.,]"
    return rf"[0-9]+(?:{point}[0-9]+)?(?:[eE][-+]?[0-9]+)?"


def cell_pattern(separator: str, not_first: str = "") -> str:
    """A filled cell that needs no quotes or escapes."""
    mark = _escaped(separator)
    text = rf"[^{not_first}{_UNSAFE}{_UNSAFE_FIRST}{mark}][^{_UNSAFE}{mark}]*"
    return rf"(?:-{number_pattern(separator)}|{text})"


def quoted_pattern(not_first: str = "") -> str:
    """A cell in quotes, on one line, that no spreadsheet would run."""
    return rf'"(?:[^{not_first}{_UNSAFE}{_UNSAFE_FIRST}](?:[^{_UNSAFE}]|"")*)?"'


def are_like(text: Texts, cells: Sequence[str], separator: str, ending: str) -> bool:
    """Whether each line of a text that has no last ending has cells of these patterns."""
    row = _escaped(separator).join(cells)
    return bool(matches(text, rf"^{row}(?:{ending}{row})*$")[0].as_py())


def _escaped(separator: str) -> str:
    return rf"\x{{{ord(separator):x}}}"
