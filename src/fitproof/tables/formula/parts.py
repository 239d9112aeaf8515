"""What a formula holds beside its terms: absorbed factors, instruments and random effects."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from fitproof.display.language import say
from fitproof.errors import InputError
from fitproof.tables.columns.table import shown
from fitproof.tables.formula.expressions import Token, parse, spelt
from fitproof.tables.formula.factors import Factor
from fitproof.tables.formula.roles import Grouping

Tokens = list[Token]
Role = Literal["absorbed", "random", "endogenous", "instruments"]

_PLUS, _OPEN, _CLOSE = (Token("symbol", text) for text in "+()")
# mgcv's names for bases that are, in one variable, near enough to the one here.
_SPLINES = ("tp", "cr", "ps", "bs")


@dataclass(frozen=True, eq=False)
class Part:
    """`right` is a formula's right side: a random term's columns, or the variables in that role."""

    role: Role
    grouping: Grouping | None = None
    right: str = ""
    is_correlated: bool = True


def parted(right: Tokens) -> tuple[Tokens, list[Part]]:
    """The terms that get coefficients, the endogenous ones included, and the other parts."""
    first, *others = _split(right, "or")
    if not all((first, *others)):
        raise misplaced_bar()
    terms, parts = _without_random(first)
    if others and len(sides := _split(others[-1], "~")) > 1:
        if len(sides) > 2 or not all(sides):
            raise misplaced_bar()
        others.pop()
        parts += [Part("endogenous", right=_text(sides[0]))]
        parts += [Part("instruments", right=_text(sides[1]))]
        terms += [_PLUS, *sides[0]]
    if len(others) > 1 or any(token.text == "~" for each in (terms, *others) for token in each):
        raise misplaced_bar()
    for each in others:
        if [token.text for token in each] not in (["0"], ["1"]):
            parts += [Part("absorbed", _grouping(_split(f, "**", ":"))) for f in _split(each, "+")]
    distinct = {(p.role, p.grouping and p.grouping.source, p.right): p for p in parts}
    return terms, list(distinct.values())


def _text(tokens: Tokens) -> str:
    return " ".join(token.text for token in tokens)


def _outside(tokens: Tokens) -> Iterator[tuple[int, Token]]:
    """The tokens that no bracket holds, and the outermost brackets."""
    depth = 0
    for place, token in enumerate(tokens):
        depth -= token == _CLOSE
        if not depth:
            yield place, token
        depth += token == _OPEN


def _split(tokens: Tokens, *signs: str) -> list[Tokens]:
    cuts = [place for place, token in _outside(tokens) if token.text in signs]
    return [tokens[a + 1 : b] for a, b in zip([-1, *cuts], [*cuts, len(tokens)], strict=True)]


def _without_random(tokens: Tokens) -> tuple[Tokens, list[Part]]:
    """Also writes s(x, by=g) as g + s(x):g."""
    kept, parts, start = list[Token](), list[Part](), 0
    brackets = [place for place, token in _outside(tokens) if token in (_OPEN, _CLOSE)]
    for opening, closing in zip(brackets[::2], brackets[1::2], strict=True):
        inner, before = tokens[opening + 1 : closing], tokens[opening - 1] if opening else _PLUS
        if before.text == "s":
            opening, (written, found) = opening - 1, _smooth(inner)
        elif before.kind == "symbol" and len(_split(inner, "or")) > 1:
            written, found = [], _random(inner)
        else:
            continue
        kept, start = kept + tokens[start:opening] + written, closing + 1
        if found:
            after = tokens[start].text if start < len(tokens) else "+"
            if (kept and kept.pop() != _PLUS) or after not in "+-":
                raise InputError(
                    say(
                        "A random effect such as (1 | g) can only be added as a term of its own.",
                        "(1 | g) 这样的随机效应只能作为单独的一项加入公式。",
                    )
                )
            parts += found
    return kept + tokens[start:] or [Token("number", "1")], parts


def _random(inner: Tokens) -> list[Part]:
    """a/b is a, and then a:b."""
    left, *between, groups = _split(inner, "or")
    if not (left and groups) or between not in ([], [[]]):
        raise misplaced_bar()
    found, names = [], list[Tokens]()
    for nested in _split(groups, "/"):
        names = names + _split(nested, ":")
        found.append(Part("random", _grouping(names), _text(left), not between))
    return found


def _grouping(names: list[Tokens]) -> Grouping:
    """Each of `names` is a column or a call."""
    trees = [parse(each) if each else None for each in names]
    for tree, tokens in zip(trees, names, strict=True):
        if not isinstance(tree, ast.Name | ast.Call):
            written = shown(spelt(tokens))
            raise InputError(
                say(
                    f"Cannot read {written} as groups. Name a column. Join several as a:b, or for "
                    "nested random effects as a/b.",
                    f"无法把 {written} 识别为分组。请写列名；多列交叉写作 a:b，嵌套的随机效应写作 "
                    "a/b。",
                )
            )
    factors = tuple(Factor.of(tree) for tree in trees if tree is not None)
    return Grouping(":".join(factor.source for factor in factors), factors)


def _smooth(inner: Tokens) -> tuple[Tokens, list[Part]]:
    first, *options = _split(inner, ",")
    named = {each[0].text: each[2:] for each in options if len(each) > 2 and each[1].text == "="}
    basis = _text(named.get("bs", [])).strip("\"'")
    if basis == "re" and len(options) == 1:
        return [], [Part("random", _grouping([first]), "1")]
    is_known = named.keys() <= {"k", "by", "bs"} and basis in ("", *_SPLINES)
    if len(named) < len(options) or not is_known:
        written = f"s({spelt(inner)})"
        raise InputError(
            say(
                f"Cannot read {written}. A smooth takes one variable: s(x), s(x, k=30) or "
                "s(x, by=group).",
                f"无法识别 {written}。光滑项只含一个变量：s(x)、s(x, k=30) 或 s(x, by=group)。",
            )
        )
    size = (
        [Token("symbol", ","), Token("word", "k"), Token("symbol", "="), *named["k"]]
        if "k" in named
        else []
    )
    call = [Token("word", "s"), _OPEN, *first, *size, _CLOSE]
    if (by := named.get("by")) is None:
        return call, []
    return [_OPEN, *by, _PLUS, *call, Token("symbol", ":"), *by, _CLOSE], []


def misplaced_bar() -> InputError:
    return InputError(
        say(
            "Cannot read the bars in the formula. Write y ~ x + (1 | g) for random effects, "
            "y ~ x | firm + year for absorbed ones, and y ~ x | firm | price ~ tax for "
            "instruments. Put a condition inside I().",
            "无法识别公式中的竖线。随机效应写作 y ~ x + (1 | g)，吸收的固定效应写作 "
            "y ~ x | firm + year，工具变量写作 y ~ x | firm | price ~ tax；逻辑条件请放在 I() 内。",
        )
    )
