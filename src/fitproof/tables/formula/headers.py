"""Let a formula name a header as it stands: with its spaces and its unit, or without the unit."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable

from fitproof.tables.formula.expressions import FUNCTIONS, Token, tokens_of

_UNIT = re.compile(r"\s*[(（\[【][^()（）]*[)）\]】]$")
# Each header is searched for in the formula, and nobody types one as long as this.
_LONGEST = 200
_CONSTANTS = {"pi": "np.pi", "TRUE": "True", "FALSE": "False"}

Key = tuple[str, ...]


def with_headers(
    tokens: list[Token], headers: Collection[str], with_constants: bool = False
) -> list[Token]:
    """With each run of tokens that spells a header as one quoted name. The longest run wins.

    `with_constants` reads R's pi, TRUE and FALSE, unless they are headers.
    """
    spellings = _spellings(list(headers))
    lengths = sorted({len(key) for key in spellings}, reverse=True)
    texts, found, place = _key(tokens), [], 0
    while place < len(tokens):
        fits = (
            n for n in lengths if texts[place : place + n] in spellings and place + n <= len(tokens)
        )
        length = next(fits, 0)
        if length and texts[place + length : place + length + 1] != ("(",):
            header = spellings[texts[place : place + length]]
            found.append(Token("quoted", f"`{header.replace('`', '``')}`"))
            place += length
        else:
            kind, text = tokens[place]
            is_constant = with_constants and text in _CONSTANTS and text not in headers
            found.append(Token(kind, _CONSTANTS[text] if is_constant else text))
            place += 1
    return found


def _key(tokens: Iterable[Token]) -> Key:
    return tuple(unicodedata.normalize("NFKC", token.text) for token in tokens)


def _spellings(headers: list[str]) -> dict[Key, str]:
    """Only those that stand for one header, and mean nothing else in a formula."""
    known, pairs = set(headers), []
    for header in (each for each in headers if len(each) <= _LONGEST and not each.isidentifier()):
        for text in dict.fromkeys([header, _UNIT.sub("", header)]):
            tokens = list(tokens_of(text))
            words = [token.text for token in tokens if token.kind == "word"]
            if (
                words
                and (text == header or text not in known)
                and not _is_arithmetic(tokens, known)
            ):
                pairs.append((_key(tokens), header))
    counts = Counter(key for key, _ in pairs)
    return {key: header for key, header in pairs if counts[key] == 1}


def _is_arithmetic(tokens: list[Token], known: set[str]) -> bool:
    """Whether a header such as a+b or log(x) can be worked out from other columns."""
    following = [*tokens[1:], Token("", "")]
    for token, after in zip(tokens, following, strict=True):
        if token.kind != "symbol" and after.kind in ("word", "number"):
            return False
        if token.kind == "word" and token.text not in (
            {*FUNCTIONS, "C"} if after.text == "(" else known
        ):
            return False
    return tokens[-1].kind != "symbol" or tokens[-1].text == ")"
