"""Read the many ways to ask for a curve: an equation, a name, a function, or nothing."""

import ast
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from fitproof.display.language import joined, say
from fitproof.errors import InputError
from fitproof.models.curves.curve import MOST_KEPT, Curve, Signature, parsed
from fitproof.models.curves.named import TITLES, NamedCurve, kind_of
from fitproof.tables import Table
from fitproof.tables.columns.table import listed, shown
from fitproof.tables.formula import expressions
from fitproof.tables.formula.expressions import function_name, quote, tokenize, unquote
from fitproof.tables.formula.headers import with_headers

# Degree 1 is the line. Past 6 a polynomial mostly follows the noise, so it must be asked for.
_DEGREES = range(2, 7)


@dataclass(frozen=True)
class Statement:
    """One `curve`, or else one or more `named` ones in the `column`.

    The response is an expression.
    """

    response: str
    curve: Curve | None = None
    named: tuple[NamedCurve, ...] = ()
    column: str = ""

    @property
    def columns(self) -> tuple[str, ...]:
        return (self.column,) if self.curve is None else self.curve.columns


def read_statement(
    model: Any, table: Table, x: Any, y: Any, degree: Any, declared: Collection[str], weights: Any
) -> Statement:
    for role, name in {"x": x, "y": y}.items():
        if not (name is None or isinstance(name, str)):
            raise InputError(
                say(
                    f'{role} must be the name of a column. Pass arrays as data={{"x": x, "y": y}}.',
                    f"{role} 必须是列名。数组请这样传入：data=dict(x=x, y=y)。",
                )
            )
    if not (model is None or isinstance(model, str) or callable(model)):
        raise InputError(
            say(
                'The model comes first, and is text or a function: fit_curve("y ~ a*exp(b*x)", '
                "data).",
                '第一个参数是模型，应为文本或函数：fit_curve("y ~ a*exp(b*x)", data)。',
            )
        )
    given = Signature.of(model) if callable(model) else model
    options = x, y, degree, frozenset(declared), weights if isinstance(weights, str) else None
    found = None
    if degree is None:
        with suppress(InputError):  # The table itself gives better advice than its headers.
            found = _of_headers(given, tuple(table.headers), *options)
    found = found or _read(given, table, *options)
    if found.curve is not None and callable(model):
        return Statement(found.response, found.curve.calling(model))
    return found


@lru_cache(maxsize=MOST_KEPT)
def _of_headers(model: Any, headers: tuple[str, ...], *options: Any) -> Statement:
    return _read(model, Table(pd.DataFrame(np.empty((0, len(headers))), columns=headers)), *options)


def _read(
    model: Any, table: Table, x: Any, y: Any, degree: Any, declared: Collection[str], weights: Any
) -> Statement:
    table.require(name for name in (x, y) if name is not None)
    response, model = _sides(model, y, table) if isinstance(model, str) else (None, model)
    others = [name for name in table.headers if name != weights]
    if response is None:
        response = quote(
            y
            if y is not None
            else _default("y", [name for name in others if name != x], 1 + (x is None))
        )
    taken = set(expressions.check(parsed(response)))
    table.require(taken)

    def predictor() -> str:
        return str(
            x if x is not None else _default("x", [name for name in others if name not in taken], 1)
        )

    kind, column, degree = _named(model, table, degree)
    if kind is not None:
        statement = Statement(
            response, named=_candidates(kind, degree), column=column or predictor()
        )
    elif isinstance(model, Signature):
        statement = Statement(response, Curve.called(model, table, predictor))
    else:
        statement = Statement(response, Curve.written(model, table, declared))
    _check(statement, taken, x, degree is not None and kind != "polynomial")
    return statement


def _sides(model: str, y: str | None, table: Table) -> tuple[str | None, str]:
    tokens = with_headers(tokenize(model), table.frame.columns)
    marks = [place for place, token in enumerate(tokens) if token.text == "~"]
    marks = marks or [place for place, token in enumerate(tokens) if token.text == "="]
    if not marks and tokens:
        return None, model.strip() if kind_of(model) else expressions.spelt(tokens)
    if len(marks) != 1 or marks[0] in (0, len(tokens) - 1):
        raise InputError(
            say(
                f"Write the curve as 'y ~ a*exp(b*x)', not {shown(model)}.",
                f"曲线应写成 'y ~ a*exp(b*x)' 的形式，不能是 {shown(model)}。",
            )
        )
    if y is not None:
        raise InputError(
            say(
                "The curve names its response already, so it takes no y=.",
                "曲线中已写明因变量，不能再指定 y=。",
            )
        )
    return expressions.spelt(tokens[: marks[0]]), expressions.spelt(tokens[marks[0] + 1 :])


def _default(role: str, headers: list[str], count: int) -> str:
    """The column of that name; otherwise the first of two is x, and the second y."""
    if role in headers or len(headers) == count:
        return role if role in headers else headers[-1]
    raise InputError(
        say(
            f"Say which column is {role}, with {role}=. The columns are {listed(headers)}.",
            f"请用 {role}= 指定哪一列是 {role}。现有的列为 {listed(headers)}。",
        )
    )


def _named(model: Any, table: Table, degree: Any) -> tuple[str | None, str, Any]:
    """The kind ("" for all), column and degree of a statement of named curves."""
    if not isinstance(model, str):
        return "" if model is None else None, "", degree
    if model not in table.frame and kind_of(model):
        return kind_of(model), "", degree
    tree = parsed(model)
    kind = kind_of(function_name(tree) or "")
    match tree:
        case ast.Name(name) if unquote(name) in table.frame:
            return "", unquote(name), degree
        case ast.Name(name):
            raise InputError(
                say(
                    f"{shown(model)} is neither a column nor one of the named curves: "
                    f"{', '.join(TITLES)}.",
                    f"{shown(model)} 既不是列名，也不是内置曲线之一：{joined(TITLES)}。",
                )
            )
        case ast.Call(_, [ast.Name(name)], []) if kind:
            table.require([unquote(name)])
            return kind, unquote(name), degree
        case ast.Call(_, [ast.Name(name), ast.Constant(given)], []) if kind == "polynomial":
            table.require([unquote(name)])
            return kind, unquote(name), given
    return None, "", degree


def _candidates(kind: str, degree: Any) -> tuple[NamedCurve, ...]:
    polynomials = tuple(
        NamedCurve("polynomial", k) for k in (_DEGREES if degree is None else [degree])
    )
    if kind:
        return polynomials if kind == "polynomial" else (NamedCurve(kind),)
    return (*(NamedCurve(each) for each in TITLES if each != "polynomial"), *polynomials[:3])


def _check(statement: Statement, taken: set[str], x: str | None, has_idle_degree: bool) -> None:
    if has_idle_degree:
        raise InputError(
            say('degree has an effect only with "polynomial".', 'degree 只对 "polynomial" 有效。')
        )
    if x is not None and x not in statement.columns:
        raise InputError(
            say(
                f"The curve does not use {shown(x)}. It names its own columns, so it takes no x=.",
                f"曲线没有用到 {shown(x)}。曲线中已写明所用的列，不能再指定 x=。",
            )
        )
    if taken and taken <= set(statement.columns):
        raise InputError(
            say(
                f"{listed(sorted(taken))} is the response, so it cannot be in the curve too.",
                f"{listed(sorted(taken))} 是因变量，不能同时出现在曲线中。",
            )
        )
    if statement.curve is not None and not statement.curve.names:
        raise InputError(
            say(
                f"The curve has no parameters: {listed(statement.curve.columns)} are all columns. "
                "Give the parameters other names, or for a formula of terms use regress.",
                f"曲线没有参数：{listed(statement.curve.columns)} 都是列名。请给参数换个名称；"
                "若要拟合由各项组成的公式，请用 regress。",
            )
        )
