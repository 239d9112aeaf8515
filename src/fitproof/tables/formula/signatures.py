"""The functions that need a table's rows or a memory, and the arguments that each takes."""

import ast
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import numpy as np

from fitproof.display.language import say
from fitproof.errors import InputError
from fitproof.tables.formula import expressions
from fitproof.tables.formula.expressions import function_name, unquote

CATEGORICAL = ("C", "factor", "as.factor", "as.character", "relevel", "ordered", "as.ordered")
# Those that may list their own levels, in an order, and leave some values without one.
LISTERS = ("cut", "factor", "ordered")
STANDARDISERS = ("center", "scale")
SUMMARIES = {
    "mean": np.mean,
    "median": np.median,
    "sd": lambda x: np.std(x, ddof=1),
    "min": np.min,
    "max": np.max,
    "quantile": np.quantile,
}
DATE_PARTS = ("year", "quarter", "month", "day", "weekday", "hour")
EARLIER = ("lag", "diff")

# Under R's keywords. Those in brackets may be left out, and those with = are constants.
_SIGNATURES = {
    "ifelse": "test yes no",
    "round": "x [digits=]",
    "as.integer": "x",
    "is.na": "x",
    "lag": "x [k=] [by]",
    "diff": "x [lag=] [by]",
    "cut": "x breaks [labels=] [include.lowest=] [right=] [dig.lab=]",
    "factor": "x [levels=] [labels=] [ordered=]",
    "ordered": "x [levels=] [labels=]",
    "as.ordered": "x",
    "relevel": "x ref=",
    **dict.fromkeys(("as.factor", "as.character", "as.Date", *DATE_PARTS, *STANDARDISERS), "x"),
    **dict.fromkeys(SUMMARIES, "x [na.rm=]"),
    "quantile": "x [probs=] [na.rm=]",
}
_SWITCHES = ("na.rm", "right", "include.lowest", "ordered")


def arguments_of(call: ast.Call) -> dict[str, Any]:
    """By keyword: expressions, and the values of constants."""
    name = str(function_name(call))
    if name == "interaction" and call.args and not call.keywords:
        return {str(place): each for place, each in enumerate(call.args)}
    words = {word.strip("[=]"): word for word in _SIGNATURES.get(name, "x ...").split()}
    given = {"k" if each.arg == "n" else str(each.arg): each.value for each in call.keywords}
    unnamed = [key for key in words if key not in given]
    given |= dict(zip(unnamed, call.args, strict=False))
    needed = {key for key, word in words.items() if "[" not in word}
    try:
        if len(call.args) <= len(unnamed) and needed <= given.keys() <= words.keys():
            found = {k: expressions.constant(v) if "=" in words[k] else v for k, v in given.items()}
            if all(isinstance(found.get(key, True), bool) for key in _SWITCHES):
                return found
    except ValueError:
        pass
    form = f"{name}({', '.join(words.values())})"
    hint = (", with a constant after each =", "，等号后须为常数") if "=" in form else ("", "")
    if name in ("min", "max"):
        hint = f". To compare in each row, write p{name}()", f"。逐行比较请用 p{name}()"
    raise InputError(
        say(
            f"Cannot read {ast.unparse(call)}. The form is {form}{hint[0]}.",
            f"无法识别 {ast.unparse(call)}。格式应为 {form}{hint[1]}。",
        )
    )


def text_of(node: ast.expr) -> str | None:
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else None


def operands(call: ast.Call) -> list[ast.expr]:
    """The arguments that may hold columns."""
    name, given = function_name(call), arguments_of(call)
    if name == "cut" and function_name(given["breaks"]) != "quantile":
        del given["breaks"]
    found = [each for each in given.values() if isinstance(each, ast.expr)]
    return [each for each in found if text_of(each) is None or name not in ("ifelse", "as.Date")]


CALLS = dict.fromkeys([*_SIGNATURES, "interaction"], operands)


def calls_in(tree: ast.expr, *names: str) -> list[ast.Call]:
    """The inner ones first."""
    return [call for name, call in _named_calls(tree) if name in names]


@lru_cache(maxsize=256)
def _named_calls(tree: ast.expr) -> list[tuple[str | None, ast.Call]]:
    return [(function_name(n), n) for n in ast.walk(tree) if isinstance(n, ast.Call)][::-1]


def inside(node: ast.expr) -> list[ast.expr]:
    """The operands of any checked node."""
    if isinstance(node, ast.Name | ast.Constant) or expressions.compared_text(node):
        return []
    return expressions.operation(node, CALLS)[1]


def skips_cells(call: ast.Call) -> bool:
    """Whether an ifelse() has a column in a branch that its test does not need."""
    whole, tested = (set(expressions.check(n, CALLS)) for n in (call, arguments_of(call)["test"]))
    return whole != tested


def gives_labels(node: ast.expr) -> bool:
    """Whether an expression's values are labels, whatever its columns hold."""
    if function_name(node) in (*CATEGORICAL, "cut", "interaction") or text_of(node) is not None:
        return True
    return any(map(gives_labels, passed_on(node)))


def passed_on(node: ast.expr) -> list[ast.expr]:
    """The arguments whose values a call hands on as they are."""
    name = function_name(node)
    if not isinstance(node, ast.Call) or name not in ("ifelse", "lag", "interaction", *CATEGORICAL):
        return []
    given = arguments_of(node).items()
    return [each for key, each in given if isinstance(each, ast.expr) and key not in ("test", "by")]


def labelled_columns(node: ast.expr, as_labels: bool) -> Iterator[str]:
    """The columns whose cells are taken as labels, in a node whose own values may be."""
    if comparison := expressions.compared_text(node):
        yield comparison[0]
    elif isinstance(node, ast.Name) and as_labels:
        yield unquote(node.id)
    labels = passed_on(node) if as_labels else []
    if isinstance(node, ast.Call) and function_name(node) in EARLIER:
        labels += filter(None, [arguments_of(node).get("by")])
    for each in inside(node):
        yield from labelled_columns(each, each in labels)


def present_columns(node: ast.expr) -> Iterator[str]:
    """The columns that are read in a row itself, and not only in an earlier one."""
    if isinstance(node, ast.Name) or expressions.compared_text(node):
        yield from expressions.check(node)
    elif function_name(node) != "lag":
        for each in inside(node):
            yield from present_columns(each)
