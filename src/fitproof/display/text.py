"""Numbers, tables and equations as plain text."""

import html
import math
import unicodedata
from collections.abc import Collection, Iterable, Sequence

# What a notebook's cell and most terminals show without wrapping.
LINE_WIDTH = 100
# About a screen. The table under the equation has them all.
_MOST_EQUATION_TERMS = 60


class Text(str):
    """A string that shows as itself at a prompt and in a notebook."""

    __slots__ = ()

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(self)}</pre>"


def printable(text: object) -> str:
    """A user's text with its control characters spelled out, so that a terminal obeys none."""
    return "".join(
        ascii(c)[1:-1] if unicodedata.category(c) in ("Cc", "Cf", "Cs", "Zl", "Zp") else c
        for c in str(text)
    )


def width(text: str) -> int:
    """The columns that text takes on a terminal, where a Chinese character takes two."""
    wide = sum(unicodedata.east_asian_width(c) in "WF" for c in text)
    return len(text) + wide - sum(unicodedata.combining(c) > 0 for c in text)


def number(value: float | None) -> str:
    """Four decimals, or five significant digits where that would show too few or too many."""
    if value is None or math.isnan(value):
        return "-"
    if isinstance(value, int) or value == 0:
        return str(int(value))
    if 0.01 <= abs(value) < 1e7:
        return f"{value:.4f}"
    return f"{value:.4e}" if abs(value) < 1e-4 or abs(value) > 1 else f"{value:#.4g}"


def figure(value: float, digits: int = 6) -> str:
    """A plan's number as one writes it by hand, such as 36 or 1.5, with its whole part in full."""
    if math.isinf(value):
        return "∞" if value > 0 else "-∞"
    whole = len(f"{abs(value):.0f}")
    return f"{value + 0.0:.{max(digits, whole + 2) if whole < 14 else digits}g}"


def degrees(value: float) -> str:
    """Degrees of freedom that need not be whole."""
    return "-" if math.isnan(value) else f"{value:.1f}"


def p_value(value: float) -> str:
    if math.isnan(value):
        return "-"
    return "<0.0001" if value < 1e-4 else f"{value:.4f}"


def statistic(value: float) -> str:
    """A test statistic, to three decimals."""
    if not math.isfinite(value):
        return "-"
    return f"{value:.3f}" if abs(value) < 1e6 else f"{value:.2e}"


def ordinal(count: int) -> str:
    """1st, 2nd, 3rd, 4th and so on."""
    ending = "th" if 10 < count % 100 < 14 else {1: "st", 2: "nd", 3: "rd"}.get(count % 10, "th")
    return f"{count}{ending}"


def page(blocks: Iterable[Sequence[str]]) -> Text:
    """Blocks of lines, with an empty line between them."""
    return Text("\n\n".join("\n".join(block) for block in blocks if block))


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> list[str]:
    """The lines of a three-line table, with all but the first column set to the right."""
    cells = [[printable(cell) for cell in row] for row in [header, *rows]]
    widths = [max(map(width, column)) for column in zip(*cells, strict=True)]

    def line(row: Sequence[str]) -> str:
        gaps = [" " * (most - width(cell)) for cell, most in zip(row, widths, strict=True)]
        rest = (gap + cell for gap, cell in zip(gaps[1:], row[1:], strict=True))
        return "  ".join([row[0] + gaps[0], *rest]).rstrip()

    rule = "-" * (sum(widths) + 2 * len(widths) - 2)
    return [rule, line(cells[0]), rule, *map(line, cells[1:]), rule]


def flow(pieces: Iterable[str], separator: str = " ", indent: str = "") -> list[str]:
    """Join pieces into lines, breaking only between them."""
    lines: list[str] = []
    for piece in map(printable, pieces):
        if lines and width(lines[-1] + separator + piece) <= LINE_WIDTH:
            lines[-1] += separator + piece
        else:
            lines.append(indent + piece if lines else piece)
    return lines


def paragraph(text: str) -> list[str]:
    return flow(text.split(" "), indent="  ")


def equation(
    left: str, terms: Iterable[tuple[float | None, str]], minor: Collection[str] = ()
) -> list[str]:
    """The pieces of `left = a + b x - c z`. Zero terms are left out; None is an unwritten 1.

    If the terms are too many to show, those named in `minor` go first.
    """
    shown = every = [(value, name) for value, name in terms if value != 0]
    if len(every) > _MOST_EQUATION_TERMS:
        shown = [term for term in every if term[1] not in minor][:_MOST_EQUATION_TERMS]
    pieces = []
    for value, name in shown:
        sign = "-" if value is not None and value < 0 else "+"
        pieces.append(
            f"{sign} {name if value is None else f'{number(abs(value))} {name}'}".rstrip()
        )
    if len(shown) < len(every):
        pieces.append(f"+ ... ({len(every) - len(shown)} more terms)")
    first = pieces[0].removeprefix("+ ").replace("- ", "-", pieces[0][0] == "-") if pieces else "0"
    return [f"{left} = {first}", *pieces[1:]]
