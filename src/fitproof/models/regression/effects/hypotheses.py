"""Read restrictions such as "a = 2*b, c = 0", whose names may hold signs and brackets."""

import ast
import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from fitproof.arrays import Floats
from fitproof.display.language import say
from fitproof.errors import InputError
from fitproof.models.regression.effects.variables import names_of
from fitproof.tables.columns.table import listed, shown
from fitproof.tables.formula import expressions
from fitproof.tables.formula.expressions import Token

# The covariance of so many takes a second.
_MOST_RESTRICTIONS = 2000

# A number or a sign; or the places of the parameters that a name stands for.
Piece = Token | list[int]


def read_hypothesis(
    hypothesis: Any, names: Sequence[str], meanings: Mapping[str, list[int]]
) -> tuple[list[str], Any]:
    """Each restriction as text, and as a sparse row over the parameters and a constant.

    `meanings` gives the parameters of each name. One with several, as a factor's, means each.
    """
    known = {_key(name): places for name, places in meanings.items() if places}
    labels, rows = [], []
    for text in names_of(hypothesis):
        if not isinstance(text, str):
            raise _unreadable(text)
        for statement in filter(None, _split(list(_pieces(text, known, names)), (",", ";"))):
            sides = _split(statement, ("=", "=="))
            sides += [[Token("number", "0")]] * (len(sides) == 1)
            for left, right in _equations(sides, text):
                rows.append(_row(left, len(names), text) - _row(right, len(names), text))
                labels.append(f"{_spelt(left, names)} = {_spelt(right, names)}")
                _check(rows[-1], labels)
                rows[-1] = sparse.csr_array(rows[-1][None])
    if not rows:
        raise _unreadable(hypothesis)
    return labels, sparse.vstack(rows, "csr")


def _key(name: str) -> tuple[str, ...]:
    return tuple(token.text for token in expressions.tokens_of(name))


def _pieces(
    text: str, known: Mapping[tuple[str, ...], list[int]], names: Sequence[str]
) -> Iterator[Piece]:
    """The longest name that fits is taken, so a:b is never read as a."""
    tokens, start = list(expressions.tokens_of(text[: expressions.MAX_LENGTH])), 0
    longest = max(map(len, known), default=0)
    while start < len(tokens):
        token, ahead = tokens[start], tuple(each.text for each in tokens[start : start + longest])
        size = next((k for k in range(len(ahead), 0, -1) if ahead[:k] in known), 0)
        if token.kind == "quoted" and (key := _key(expressions.unquote(token.text))) in known:
            yield known[key]
        elif size and (size > 1 or token.kind != "number"):
            yield known[ahead[:size]]
        elif token.kind in ("number", "symbol"):
            yield token
        else:
            word, choice = shown(token.text), listed(list(names))
            raise InputError(
                say(
                    f"{word} starts no coefficient's name. The coefficients are {choice}.",
                    f"没有以 {word} 开头的系数名。现有的系数为 {choice}。",
                )
            )
        start += max(size, 1)


def _split(pieces: list[Piece], signs: tuple[str, ...]) -> list[list[Piece]]:
    parts: list[list[Piece]] = [[]]
    for piece in pieces:
        if isinstance(piece, Token) and piece.text in signs:
            parts.append([])
        else:
            parts[-1].append(piece)
    return parts


def _equations(sides: list[list[Piece]], text: str) -> Iterator[tuple[list[Piece], list[Piece]]]:
    """Each side against the last. A whole term stands alone, against a number."""
    *others, last = sides
    is_number = not any(isinstance(piece, list) for piece in last)
    for side in others:
        if is_number and len(side) == 1 and isinstance(side[0], list):
            for place in side[0]:
                yield [[place]], last
        elif any(isinstance(each, list) and len(each) > 1 for each in itertools.chain(side, last)):
            raise InputError(
                say(
                    f"In {shown(text)}, a term with several coefficients can only equal a number. "
                    "Name its coefficients one by one.",
                    f"{shown(text)} 中，含多个系数的项只能等于一个常数。请逐个写出它的系数。",
                )
            )
        else:
            yield side, last


def _spelt(side: list[Piece], names: Sequence[str]) -> str:
    return expressions.spelt(
        [p if isinstance(p, Token) else Token("word", names[p[0]]) for p in side]
    )


def _row(side: list[Piece], count: int, text: str) -> Floats:
    """The side's slope by each parameter, and then its constant."""

    def linear(node: ast.expr) -> Floats:
        match node:
            case ast.Name(name):
                return np.eye(1, count + 1, int(name[1:])).ravel()
            case ast.Constant(int() | float() as value) if abs(value) < 1e308:
                return np.eye(1, count + 1, count).ravel() * float(value)
            case ast.UnaryOp(ast.USub() | ast.UAdd() as sign, operand):
                return linear(operand) * (-1 if isinstance(sign, ast.USub) else 1)
            case ast.BinOp(left, ast.Add() | ast.Sub() as sign, right):
                return linear(left) + linear(right) * (-1 if isinstance(sign, ast.Sub) else 1)
            case ast.BinOp(left, ast.Mult() | ast.Div() as sign, right):
                a, b = linear(left), linear(right)
                if not b[:-1].any():
                    return np.asarray(a * b[-1] if isinstance(sign, ast.Mult) else a / b[-1])
                if isinstance(sign, ast.Mult) and not a[:-1].any():
                    return np.asarray(b * a[-1])
        raise _unreadable(text)

    tokens = [each if isinstance(each, Token) else Token("word", f"b{each[0]}") for each in side]
    try:
        tree = expressions.parse(tokens)
    except InputError:
        raise _unreadable(text) from None
    with np.errstate(all="ignore"):
        return linear(tree)


def _check(row: Floats, labels: list[str]) -> None:
    if not (row[:-1].any() and np.isfinite(row).all()):
        label = shown(labels[-1])
        raise InputError(say(f"{label} restricts no coefficient.", f"{label} 没有约束任何系数。"))
    if len(labels) > _MOST_RESTRICTIONS:
        raise InputError(
            say(
                f"A test takes at most {_MOST_RESTRICTIONS:,} restrictions. term_tests() tests "
                "whole terms of any size.",
                f"一次最多检验 {_MOST_RESTRICTIONS:,} 个约束条件。"
                "整项检验可用 term_tests()，不受此限。",
            )
        )


def _unreadable(given: object) -> InputError:
    return InputError(
        say(
            f"Cannot read {shown(given)} as linear restrictions. Write them with the coefficients' "
            'names, such as "a = 2*b" or "a = 0, b + c = 1".',
            f"无法把 {shown(given)} 解析为线性约束。请用系数名书写，"
            '如 "a = 2*b" 或 "a = 0, b + c = 1"。',
        )
    )
