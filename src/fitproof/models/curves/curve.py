"""A curve as the user states it: which names are columns, and which are parameters."""

import ast
import difflib
import inspect
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from types import FunctionType
from typing import Any, NamedTuple

import numpy as np

from fitproof.display.language import say
from fitproof.errors import InputError
from fitproof.models.curves.black_box import BlackBox
from fitproof.models.curves.form import Form
from fitproof.models.curves.model import CurveOnRows, Expression
from fitproof.models.curves.tracing import traced
from fitproof.tables import Table
from fitproof.tables.columns.table import listed, shown
from fitproof.tables.formula import expressions
from fitproof.tables.formula.evaluation import text_matches
from fitproof.tables.formula.expressions import parse, quote, tokenize, unquote
from fitproof.tables.formula.variables import Columns

# A search without starts is hopeless well before these, and they bound the work of a loaded file.
MOST_PARAMETERS, MOST_CHARACTERS = 50, 5000
_CONSTANTS = {"pi": np.pi, "π": np.pi, "e": np.e}
# Statements and forms that are remembered. The comparison of named curves uses about thirty.
MOST_KEPT = 128


class Signature(NamedTuple):
    """All that a statement needs to know of a function."""

    name: str
    arguments: tuple[str, ...]

    @classmethod
    def of(cls, function: Callable[..., Any]) -> "Signature":
        return cls(getattr(function, "__name__", "f").strip("<>"), tuple(_arguments(function)))


@dataclass(frozen=True)
class Curve:
    """An expression, or with a `function` only the way it is called.

    Attributes
    ----------
    function
        Takes the columns and then the parameters, in one list.
    kind
        The name of a named curve.
    log_line
        Where its logarithm is linear in the parameters, that expression, with the first parameter
        standing for its own logarithm.
    """

    source: str
    columns: tuple[str, ...]
    names: tuple[str, ...]
    function: Callable[[Sequence[Any]], Any] | None = None
    kind: str | None = None
    log_line: str | None = None

    def __post_init__(self) -> None:
        if len(self.names) > MOST_PARAMETERS:
            raise InputError(
                say(
                    f"The curve has more than the limit of {MOST_PARAMETERS} parameters.",
                    f"曲线的参数超过 {MOST_PARAMETERS} 个的上限。",
                )
            )

    @classmethod
    def written(cls, source: str, table: Table, declared: Collection[str]) -> "Curve":
        """Any name that is not a column is a parameter. `declared` ones have a start or bounds."""
        tree, headers = parsed(source), set(table.frame.columns)
        used = Counter(expressions.check(tree))
        texts = (expressions.compared_text(n) for n in ast.walk(tree) if isinstance(n, ast.expr))
        table.require(each[0] for each in texts if each)
        constants = {"pi", "π"} | ({"e"} if used["e"] == _powers_of_e(tree) else set())
        names = [n for n in used if n not in headers and (n in declared or n not in constants)]
        columns = tuple(name for name in used if name in headers)
        table.require(columns)
        _refuse_misspelt([name for name in names if name not in declared], columns, table)
        return cls(source, columns, tuple(names))

    @classmethod
    def called(cls, function: Signature, table: Table, x: Callable[[], str]) -> "Curve":
        """Leading arguments named as columns get those columns. If none is, the first gets `x`."""
        arguments = function.arguments
        count = next((k for k, name in enumerate(arguments) if name not in table.frame), 0)
        columns, names = arguments[:count] or (x(),), arguments[max(count, 1) :]
        table.require(columns)
        return cls(f"{function.name}({', '.join(columns + names)})", columns, names)

    def calling(self, function: Callable[..., Any]) -> "Curve":
        return Curve(self.source, self.columns, self.names, _Spread(function))

    def written_out(self) -> "Curve":
        """A function as an expression, if it is only arithmetic."""
        names = self.columns + self.names
        if self.function is None or len(set(names)) < len(names):
            return self
        if (source := traced(self.function, [quote(name) for name in names])) is None:
            return self
        try:
            _form(source, self.names, self.columns)
        except InputError:
            return self
        return Curve(source, self.columns, self.names)

    def logged(self) -> "Curve":
        """The curve's logarithm."""
        function = None if self.function is None else _Logged(self.function)
        return replace(self, source=f"log({self.source})", function=function, log_line=None)

    def on(self, columns: Columns, *, is_fitting: bool = False) -> CurveOnRows:
        """The curve on some rows of a table."""
        if self.function is not None:
            values = [columns.numbers(name) for name in self.columns]
            return BlackBox(self.function, values, np.arange(len(columns.rows)), len(self.names))

        def look_up(node: ast.expr) -> Any:
            if comparison := expressions.compared_text(node):
                return text_matches(columns, *comparison, must_occur=is_fitting)
            assert isinstance(node, ast.Name)
            name = unquote(node.id)
            return columns.numbers(name) if name in self.columns else _CONSTANTS[name]

        # They are copies, since errors are found later, and the caller's arrays may have changed.
        form = _form(self.source, self.names, self.columns)
        parts = tuple(np.array(expressions.evaluate(p, look_up), np.float64) for p in form.parts)
        return Expression(form, parts, len(columns.rows))

    def check(self) -> None:
        """Refuse a loaded curve whose expression does not go with its names."""
        known = {*self.columns, *self.names, *_CONSTANTS}
        if set(expressions.check(parsed(self.source))) - known or not self.columns:
            raise InputError(
                say("the curve's names are not its expression's", "曲线的名称与其表达式不符")
            )


@dataclass(frozen=True)
class _Spread:
    function: Callable[..., Any]

    def __call__(self, arguments: Sequence[Any]) -> Any:
        return self.function(*arguments)


@dataclass(frozen=True)
class _Logged:
    function: Callable[[Sequence[Any]], Any]

    def __call__(self, arguments: Sequence[Any]) -> Any:
        return np.log(self.function(arguments))


def parsed(source: str) -> ast.expr:
    if len(source) > MOST_CHARACTERS:
        raise InputError(
            say(
                f"The curve is longer than the limit of {MOST_CHARACTERS:,} characters.",
                f"曲线的长度超过 {MOST_CHARACTERS:,} 个字符的上限。",
            )
        )
    return parse(tokenize(source))


@lru_cache(maxsize=MOST_KEPT)
def _form(source: str, names: tuple[str, ...], columns: tuple[str, ...]) -> Form:
    return Form.of(parsed(source), names, columns, lambda name: _CONSTANTS[unquote(name.id)])


def default_start(function: Callable[..., Any]) -> dict[str, Any]:
    """A function's numeric defaults."""
    return {k: v for k, v in _arguments(function).items() if isinstance(v, int | float)}


def _arguments(function: Callable[..., Any]) -> dict[str, Any]:
    """Those that may be given by position, with their defaults."""
    advice = say(
        "Write the function as f(x, a, b), with a name for each parameter.",
        "请把函数写成 f(x, a, b) 的形式，每个参数都要有名称。",
    )
    if type(function) is FunctionType and not vars(function):  # `inspect` takes a tenth of a fit.
        code, defaults = function.__code__, function.__defaults__ or ()
        names, is_open = code.co_varnames[: code.co_argcount], code.co_flags & inspect.CO_VARARGS
        named = dict(zip(names, (None,) * (len(names) - len(defaults)) + defaults, strict=True))
    else:
        try:
            found = inspect.signature(function).parameters.values()
        except ValueError:
            raise InputError(advice) from None
        named = {p.name: p.default for p in found if p.kind <= p.POSITIONAL_OR_KEYWORD}
        is_open = any(each.kind == each.VAR_POSITIONAL for each in found)
    if len(named) < 2 or is_open:
        raise InputError(advice)
    return named


def _powers_of_e(tree: ast.expr) -> int:
    """How often `e` is raised to a power. If always, it is Euler's number."""
    powers = (n for n in ast.walk(tree) if isinstance(n, ast.BinOp) and isinstance(n.op, ast.Pow))
    return sum(isinstance(each.left, ast.Name) and each.left.id == "e" for each in powers)


def _refuse_misspelt(names: list[str], columns: tuple[str, ...], table: Table) -> None:
    """A misspelt column would otherwise be fitted as one more parameter."""
    unused = {header.casefold(): header for header in table.frame.columns if header not in columns}
    for name in names:
        # With no column at all in the curve, a looser likeness is enough.
        near = difflib.get_close_matches(name.casefold(), unused, 1, 0.8 if columns else 0.6)
        if near and (len(name) > 2 or not columns):
            raise InputError(
                say(
                    f"There is no column {shown(name)}. Did you mean {shown(unused[near[0]])}? If "
                    "it is a parameter, give it another name, or a start.",
                    f"没有列 {shown(name)}。是否想写 {shown(unused[near[0]])}？若它是参数，"
                    "请换个名称，或给出初始值。",
                )
            )
    if not columns:
        raise InputError(
            say(
                f"The curve uses no column. The columns are {listed(list(table.frame.columns))}.",
                f"曲线没有用到任何列。现有的列为 {listed(list(table.frame.columns))}。",
            )
        )
