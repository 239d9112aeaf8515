"""Names and numbers within a sentence, in either language."""

from collections.abc import Sequence

from fitproof.display import text
from fitproof.display.language import Phrase, joined, say

# A longer list of names hides the sentence around it.
_MOST_LISTED = 12


def spaced(*pieces: str) -> str:
    """Chinese text around names and numbers, with a space only where Han meets another script."""
    whole = ""
    for piece in filter(None, pieces):
        ends = whole[-1:] + piece[0]
        is_mixed = text.width(ends) == 3 and any("一" <= end <= "鿿" for end in ends)
        whole += " " * is_mixed + piece
    return whole


def few(names: Sequence[str], most: int = _MOST_LISTED) -> Phrase:
    """A list within a sentence, cut to a readable length."""
    return counted(joined(names[:most]), len(names), most)


def counted(first: Phrase, count: int, most: int) -> Phrase:
    """The first `most` items of a list, and how many it has."""
    if count <= most:
        return first
    chinese = spaced(first.chinese, f"等 {count} 项")
    return Phrase(f"{first.english} and {count - most} more", chinese)


def p_text(value: float) -> str:
    """A p-value within a sentence."""
    digits = text.p_value(value)
    return say(f"p {digits}", f"P < {digits[1:]}" if digits[0] == "<" else f"P = {digits}")
