"""The allow-list for users' arithmetic, and the only code that evaluates it.

Nothing reaches Python's `eval`. Every value is a float64, so `9**9**9` overflows at once.
"""

import ast
import re
import unicodedata
from collections.abc import Callable, Collection, Iterator
from typing import Any, NamedTuple

import numpy as np

from fitproof.arrays import some
from fitproof.errors import InputError
from fitproof.tables.columns.quoting import shown

# Room for ten thousand named columns, and still parsed in a moment.
MAX_LENGTH = 200_000
# These two keep the parser and the evaluation well inside Python's limit on recursion.
MAX_BRACKETS = 50
MAX_DEPTH = 200

_FROM_NUMPY = (
    *("abs", "sqrt", "cbrt", "square", "exp", "exp2", "expm1", "log", "log2", "log10", "log1p"),
    *("sin", "cos", "tan", "arcsin", "arccos", "arctan", "sinh", "cosh", "tanh", "arcsinh"),
    *("floor", "ceil", "sign", "minimum", "maximum"),
)
FUNCTIONS: dict[str, np.ufunc] = {name: getattr(np, name) for name in _FROM_NUMPY}
FUNCTIONS |= {"I": np.positive, "ln": np.log, "power": np.float_power}
FUNCTIONS |= {"asin": np.arcsin, "acos": np.arccos, "atan": np.arctan}
_CONSTANTS = {"np.pi": np.pi}
_INSTEAD_OF_R = {
    "Surv": "It stands alone before the ~.",
    "cbind": "It stands alone before the ~.",
    "strata": "It stands as a term of its own.",
    "relevel": 'Write C(column, Treatment("level")) to choose the reference level.',
    "ifelse": "A comparison is 1 or 0 already, as in I(age > 65).",
    "ns": "Write bs(x, df=4) for a spline.",
}
_OPERATORS: dict[type, np.ufunc] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.FloorDiv: np.floor_divide,
    ast.Mod: np.mod,
    ast.Pow: np.float_power,  # np.power's vectorised loop rounds less well.
    ast.UAdd: np.positive,
    ast.USub: np.negative,
    ast.Lt: np.less,
    ast.LtE: np.less_equal,
    ast.Gt: np.greater,
    ast.GtE: np.greater_equal,
    ast.Eq: np.equal,
    ast.NotEq: np.not_equal,
    ast.And: np.logical_and,
    ast.Or: np.logical_or,
}
# As in R. Python's own ^, & and | work on bits, and bind in another order.
_RESPELLED = {
    "^": "**",
    "&": "and",
    "|": "or",
    "−": "-",
    "×": "*",
    "〜": "~",
    "∼": "~",
    "÷": "/",
    "–": "-",
}
_WORD = r"[^\W\d][\w.]*"
_TOKEN = re.compile(
    rf"""(?P<quoted>`(?:[^`]|``)*`)|(?P<word>{_WORD})"""
    r"""|(?P<text>"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')"""
    r"|(?P<number>(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)|(?P<symbol>%in%|[*＊]{2}|//|[<>=!]=|\S)"
)
_RESERVED = {"True", "False", "and", "or", *_CONSTANTS}


class Token(NamedTuple):
    """A piece of a formula. Its kind is "quoted", "text", "word", "number" or "symbol"."""

    kind: str
    text: str


def tokenize(source: str) -> list[Token]:
    """Split a formula, turning full-width signs into plain ones outside names and quotes."""
    if len(source) > MAX_LENGTH:
        raise InputError(f"The formula is longer than the limit of {MAX_LENGTH:,} characters.")
    tokens, depth = [], 0
    for kind, text in tokens_of(source):
        depth += (text == "(") - (text == ")")
        if depth > MAX_BRACKETS:
            raise InputError(f"The formula nests brackets past the limit of {MAX_BRACKETS}.")
        if depth < 0:
            break
        tokens.append(Token(kind, text))
    if depth:
        raise InputError(f"The brackets in {shown(source)} do not match.")
    return tokens


def tokens_of(source: str) -> Iterator[Token]:
    for match in _TOKEN.finditer(source):
        kind, text = str(match.lastgroup), match[0]
        if kind in ("symbol", "number"):
            text = unicodedata.normalize("NFKC", text)
            text = _RESPELLED.get(text, text)
        yield Token(kind, text)


def spelt(tokens: list[Token]) -> str:
    """Tokens as one would type them, with spaces around the signs that join terms."""
    pieces, after_operand = [], False
    for kind, text in tokens:
        is_operand = text == ")" or (kind != "symbol" and text not in ("and", "or"))
        is_tight = text in ("*", "/", "**", "(", ")", ",") or not after_operand
        piece = {"**": "^", ",": ", "}.get(text, text)
        pieces.append(piece if is_tight else f" {piece}" + " " * (not is_operand))
        after_operand = is_operand
    return "".join(pieces)


def quote(name: str) -> str:
    """A column's name as a formula spells it."""
    plain = re.fullmatch(_WORD, name) and name not in _RESERVED
    return name if plain else "`" + name.replace("`", "``") + "`"


def unquote(spelling: str) -> str:
    """The column's name behind a spelling."""
    return spelling[1:-1].replace("``", "`") if spelling.startswith("`") else spelling


def parse(tokens: list[Token]) -> ast.expr:
    """Parse without checking or running anything. Each `Name.id` is the name's spelling."""
    # Python sees only aliases, as it would reject some headers and normalise others (µ to μ).
    aliases: dict[str, str] = {}
    pieces = []
    for kind, text in tokens:
        if kind == "quoted" or (kind == "word" and text not in _RESERVED - _CONSTANTS.keys()):
            aliases[f"_{len(aliases)}"] = quote(unquote(text)) if kind == "quoted" else text
            text = f"_{len(aliases) - 1}"
        pieces.append("?" if text in ("#", "\\", "'", '"') else text)
    written = shown("".join(token.text for token in tokens))
    try:
        tree = ast.parse(" ".join(pieces), mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise InputError(
            f"Cannot read {written} as arithmetic. Put a header that holds spaces or signs "
            "between backticks (`)."
        ) from None
    level: list[ast.AST] = [tree]
    for _ in range(MAX_DEPTH):
        for node in level:
            if isinstance(node, ast.Name):
                node.id = aliases.get(node.id, node.id)
            elif isinstance(node, ast.keyword) and node.arg:
                node.arg = aliases.get(node.arg, node.arg)
        level = [child for node in level for child in ast.iter_child_nodes(node)]
        if not level:
            return tree
    raise InputError(f"{written} chains operations past the limit of {MAX_DEPTH}.")


def function_name(node: ast.expr) -> str | None:
    """The function that a node calls, without any "np." before it."""
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Name):
        return re.sub(r"^(np|numpy)\.", "", node.func.id)
    return None


def compared_text(node: ast.expr) -> tuple[str, str, bool] | None:
    """For `column == "text"` or `!=`: the column, the text, and whether equality is wanted."""
    match node:
        case ast.Compare(ast.Name(name), [ast.Eq() | ast.NotEq() as op], [ast.Constant(str(text))]):
            return unquote(name), text, isinstance(op, ast.Eq)
    return None


def check(node: ast.expr, extra: Collection[str] = ()) -> Iterator[str]:
    """Yield the variables of an expression; raise InputError for anything off the allow-list.

    `extra` names further functions of one argument, which the caller evaluates.
    """
    if comparison := compared_text(node):
        yield comparison[0]
    elif isinstance(node, ast.Name):
        if node.id not in _CONSTANTS:
            yield unquote(node.id)
    elif not _is_number(node):
        for operand in operation(node, extra)[1]:
            yield from check(operand, extra)


def evaluate(
    node: ast.expr, look_up: Callable[[ast.expr], Any], extra: Collection[str] = ()
) -> Any:
    """Evaluate an expression. `look_up` gives variables, text comparisons and `extra` calls."""
    if isinstance(node, ast.Name) and node.id in _CONSTANTS:
        return _CONSTANTS[node.id]
    if isinstance(node, ast.Name) or compared_text(node) or function_name(node) in extra:
        return look_up(node)
    if _is_number(node):
        return np.float64(ast.literal_eval(node))
    function, operands = operation(node, extra)
    values = [np.asarray(evaluate(each, look_up, extra), dtype=np.float64) for each in operands]
    with np.errstate(all="ignore"):
        result = function(*values[:2])
        for value in values[2:]:
            result = function(result, value)
    # A comparison or a power of 0 would hide an undefined operand, such as log(-1).
    for value in values:
        if some(is_undefined := np.isnan(value)):
            result = np.where(is_undefined, np.nan, result)
    return result


def _is_number(node: ast.expr) -> bool:
    match node:
        case ast.Constant(int() | float() as value):
            return abs(value) < 1e308
    return False


def operation(node: ast.expr, extra: Collection[str]) -> tuple[np.ufunc, list[ast.expr]]:
    """The allow-list itself: the function behind a node, and its operands."""
    match node:
        case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
            return _OPERATORS[type(op)], [left, right]
        case ast.UnaryOp(sign, operand) if type(sign) in _OPERATORS:
            return _OPERATORS[type(sign)], [operand]
        case ast.Compare(left, [relation], [right]) if type(relation) in _OPERATORS:
            return _OPERATORS[type(relation)], [left, right]
        case ast.BoolOp(connective, operands):
            return _OPERATORS[type(connective)], operands
        case ast.Call(ast.Name(), arguments, keywords):
            name = str(function_name(node))
            function = np.positive if name in extra else FUNCTIONS.get(name)
            if name in _INSTEAD_OF_R:
                raise InputError(f"There is no {name}() here. {_INSTEAD_OF_R[name]}")
            if function is None:
                raise InputError(
                    f"The function {shown(name)} is not allowed here. If {shown(ast.unparse(node))}"
                    " is a header, put it between backticks (`). "
                    f"The functions are {', '.join(sorted([*FUNCTIONS, *extra]))}."
                )
            if keywords or len(arguments) != function.nin:
                raise InputError(f"{name}() takes {function.nin} argument(s), without keywords.")
            return function, arguments
    raise InputError(
        f"{shown(ast.unparse(node))} is not allowed. Use columns, numbers, arithmetic, single "
        "comparisons and the listed functions."
    )
