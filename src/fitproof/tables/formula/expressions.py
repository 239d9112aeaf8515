"""The allow-list for users' arithmetic, and the only code that evaluates it.

Nothing reaches Python's `eval`. Every value is a float64, so `9**9**9` overflows at once.
"""

import ast
import re
import unicodedata
from collections.abc import Callable, Iterator, Mapping
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np

from fitproof.arrays import some
from fitproof.display.language import joined, local, say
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
FUNCTIONS |= {"pmin": np.minimum, "pmax": np.maximum, "ceiling": np.ceil, "as.numeric": np.positive}
_CONSTANTS = {"np.pi": np.pi}
_ALONE = say("It stands alone before the ~.", "它只能单独写在 ~ 之前。")
_AS_A_TERM = say(
    "It stands as a term, inside no other function.", "它只能作为一项，不能写在其他函数中。"
)
_ELSEWHERE = {
    **dict.fromkeys(("Surv", "cbind"), _ALONE),
    **dict.fromkeys(("strata", "poly", "bs", "ns", "offset"), _AS_A_TERM),
    "cluster": say('Give it as an option: cluster="id".', '请改用选项 cluster="id"。'),
}
_NAMED_CONSTANTS = {"T": True, "F": False, "Inf": np.inf, "inf": np.inf, "np.inf": np.inf}
# Further functions, which the caller evaluates. Each gives the operands of a call.
Calls = Mapping[str, Callable[[ast.Call], list[ast.expr]]]
NO_CALLS: Calls = MappingProxyType({})
# A longer list is a slip of the keys.
_LONGEST_SEQUENCE = 10_000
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
    "%%": "%",
    "%/%": "//",
    "≥": ">=",
    "≤": "<=",
    "≠": "!=",
    "−": "-",
    "×": "*",
    "〜": "~",
    "∼": "~",
    "÷": "/",
    "–": "-",
}
_WORD = r"[^\W\d][\w.]*"
_TOKEN = re.compile(
    r"(?:(?:splines|survival|stats|dplyr|lubridate)::(?=\w))?"  # R's package before a function.
    rf"""(?:(?P<quoted>`(?:[^`]|``)*`)|(?P<word>{_WORD})"""
    r"""|(?P<text>"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')"""
    r"|(?P<number>(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)|(?P<symbol>%in%|%/?%|[*＊]{2}|//|[<>=!]=|\S))"
)
_RESERVED = {"True", "False", "and", "or", *_CONSTANTS}
_IN_PYTHON = {"%in%": "in", "!": "not"}


class Token(NamedTuple):
    """A piece of a formula. Its kind is "quoted", "text", "word", "number" or "symbol"."""

    kind: str
    text: str


def tokenize(source: str) -> list[Token]:
    """Split a formula, turning full-width signs into plain ones outside names and quotes."""
    if len(source) > MAX_LENGTH:
        raise InputError(
            say(
                f"The formula is longer than the limit of {MAX_LENGTH:,} characters.",
                f"公式长度超过 {MAX_LENGTH:,} 个字符的上限。",
            )
        )
    tokens, depth = [], 0
    for kind, text in tokens_of(source):
        depth += (text == "(") - (text == ")")
        if depth > MAX_BRACKETS:
            raise InputError(
                say(
                    f"The formula nests brackets past the limit of {MAX_BRACKETS}.",
                    f"公式的括号嵌套超过 {MAX_BRACKETS} 层的上限。",
                )
            )
        if depth < 0:
            break
        tokens.append(Token(kind, text))
    if depth:
        raise InputError(
            say(
                f"The brackets in {shown(source)} do not match.",
                f"{shown(source)} 中的括号不配对。",
            )
        )
    return tokens


def tokens_of(source: str) -> Iterator[Token]:
    for match in _TOKEN.finditer(source):
        kind, text = str(match.lastgroup), match[str(match.lastgroup)]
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
    for kind, text in _as_python(tokens):
        if kind == "quoted" or (kind == "word" and text not in _RESERVED - _CONSTANTS.keys()):
            aliases[f"_{len(aliases)}"] = quote(unquote(text)) if kind == "quoted" else text
            text = f"_{len(aliases) - 1}"
        pieces.append("?" if text in ("#", "\\", "'", '"') else text)
    written = shown("".join(token.text for token in tokens))
    try:
        tree = ast.parse(" ".join(pieces), mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise InputError(
            say(
                f"Cannot read {written} as arithmetic. Put a header that holds spaces or signs "
                "between backticks (`).",
                f"无法把 {written} 解析为算式。含空格或符号的列名请放在反引号（`）之间。",
            )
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
    raise InputError(
        say(
            f"{written} chains operations past the limit of {MAX_DEPTH}.",
            f"{written} 的连续运算超过 {MAX_DEPTH} 层的上限。",
        )
    )


def _as_python(tokens: list[Token]) -> list[Token]:
    """With R's signs respelt. "in" and "not" are headers unless they stand as signs do."""
    found: list[Token] = []
    for (kind, text), after in zip(tokens, [*tokens[1:], Token("symbol", "")], strict=False):
        last = found[-1] if found else Token("symbol", "")
        is_before_operand = after.text in ("(", "[") or not _is_sign(after)
        follows_operand = last.text in (")", "]") or not _is_sign(last)
        if text in ("and", "or") and last.text == text:  # && and ||
            continue
        if (text == "not" and is_before_operand) or (
            text == "in" and (follows_operand or last == ("symbol", "not"))
        ):
            kind = "symbol"
        elif kind == "number" and last.text == ":" and found[1:] and found[-2].kind == "number":
            first, found = found[-2], found[:-2]
            if found and found[-1].text == "-":
                first = Token("number", found.pop().text + first.text)
            found += [Token("word", "seq"), Token("symbol", f"({first.text}, {text}")]
            kind, text = "symbol", ")"
        found.append(Token(kind, _IN_PYTHON.get(text, text)))
    return found


def _is_sign(token: Token) -> bool:
    return token.kind == "symbol" or token.text in ("and", "or")


def constant(node: ast.expr) -> Any:
    """An option's value: a number, truth value or text, or a list of them. Else ValueError."""
    match node:
        case ast.Constant(str(value) | int(value) | float(value)):
            return value
        case ast.Name(name) if name in _NAMED_CONSTANTS:
            return _NAMED_CONSTANTS[name]
        case ast.UnaryOp(ast.USub(), operand) if isinstance(size := constant(operand), int | float):
            return -size
        case ast.List(items) | ast.Tuple(items) | ast.Call(ast.Name("c"), items, []):
            values = map(constant, items)
            return [x for each in values for x in (each if isinstance(each, list) else [each])]
        case ast.Call(ast.Name("seq"), arguments, keywords):
            given = dict(zip(("from", "to", "by"), arguments, strict=False))
            given |= {str(each.arg): each.value for each in keywords}
            return _sequence({key: constant(each) for key, each in given.items()})
        case ast.BinOp() if not any(check(node)):
            return float(evaluate(node, constant))
    raise ValueError(say(f"{ast.unparse(node)} is no constant", f"{ast.unparse(node)} 不是常数"))


def _sequence(given: dict[str, Any]) -> list[float]:
    try:
        first, last = given.pop("from"), given.pop("to")
        step = given.pop("by", 1 if last >= first else -1)
        if not given and 0 <= (steps := (last - first) / step + 1e-10) < _LONGEST_SEQUENCE:
            return [sorted([first, first + k * step, last])[1] for k in range(int(steps) + 1)]
    except (LookupError, TypeError, ArithmeticError):
        pass
    raise ValueError(say("the form is seq(from, to, by)", "格式应为 seq(from, to, by)"))


def days_in(date: str) -> np.float64:
    """From 1970-01-01 to a date that is written as that one is."""
    if not re.fullmatch(r"\d{4}-\d\d-\d\d", date):
        raise ValueError(say("write a date as 2021-01-31", "日期应写成 2021-01-31 的形式"))
    return np.float64(np.datetime64(date, "D").astype(np.int64))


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


def check(node: ast.expr, extra: Calls = NO_CALLS) -> Iterator[str]:
    """Yield the variables of an expression; raise InputError for anything off the allow-list."""
    if comparison := compared_text(node):
        yield comparison[0]
    elif isinstance(node, ast.Name):
        if node.id not in _CONSTANTS:
            yield unquote(node.id)
    elif not _is_number(node):
        for operand in operation(node, extra)[1]:
            yield from check(operand, extra)


def evaluate(
    node: ast.expr,
    look_up: Callable[[ast.expr], Any],
    extra: Calls = NO_CALLS,
    stated: Callable[[ast.expr], Any] | None = None,
) -> Any:
    """Evaluate an expression. `look_up` gives variables, text comparisons and `extra` calls.

    `stated` may give values that stand in for any part of it.
    """
    if stated and (found := stated(node)) is not None:
        return found
    if isinstance(node, ast.Name) and node.id in _CONSTANTS:
        return _CONSTANTS[node.id]
    if isinstance(node, ast.Name) or compared_text(node) or function_name(node) in extra:
        return look_up(node)
    if _is_number(node):
        return np.float64(ast.literal_eval(node))
    function, operands = operation(node, extra)
    values = [np.asarray(evaluate(each, look_up, extra, stated), np.float64) for each in operands]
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


def operation(node: ast.expr, extra: Calls) -> tuple[np.ufunc, list[ast.expr]]:
    """The allow-list itself: the function behind a node, and its operands."""
    match node:
        case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
            return _OPERATORS[type(op)], [left, right]
        case ast.UnaryOp(sign, operand) if type(sign) in _OPERATORS:
            return _OPERATORS[type(sign)], [operand]
        case ast.UnaryOp(ast.Not(), operand):
            return np.equal, [operand, ast.Constant(0)]
        case ast.Compare(left, [ast.In() | ast.NotIn() as relation], [right]) if _members(right):
            is_in = isinstance(relation, ast.In)
            equal, members = ast.Eq() if is_in else ast.NotEq(), _members(right)
            tests: list[ast.expr] = [ast.Compare(left, [equal], [each]) for each in members]
            return np.logical_or if is_in else np.logical_and, [*tests, tests[0]]
        case ast.Compare(ast.Name() as left, [relation], [ast.Constant(str()) as right]) if (
            type(relation) in _OPERATORS and "as.Date" in extra
        ):
            dates: list[ast.expr] = [_call("as.Date", each) for each in (left, right)]
            return _OPERATORS[type(relation)], dates
        case ast.Compare(left, [relation], [right]) if type(relation) in _OPERATORS:
            return _OPERATORS[type(relation)], [left, right]
        case ast.BoolOp(connective, operands):
            return _OPERATORS[type(connective)], operands
        case ast.Call(ast.Name("log"), [x, base], []) | ast.Call(
            ast.Name("log"), [x], [ast.keyword("base", base)]
        ):
            if (name := f"log{ast.unparse(base)}") in ("log2", "log10"):
                return FUNCTIONS[name], [x]
            return np.divide, [_call("log", x), _call("log", base)]
        case ast.Call(ast.Name(), arguments, keywords):
            name = str(function_name(node))
            if name in extra:
                return np.positive, extra[name](node)
            if name in _ELSEWHERE:
                place = local(_ELSEWHERE[name])
                raise InputError(
                    say(f"{name}() cannot stand here. {place}", f"{name}() 不能写在此处。{place}")
                )
            function = FUNCTIONS.get(name)
            if name in ("pmin", "pmax") and len(arguments) > 2 and not keywords:
                return FUNCTIONS[name], arguments
            if function is None:
                raise InputError(
                    say(
                        f"The function {shown(name)} is not allowed here. If "
                        f"{shown(ast.unparse(node))} is a header, put it between backticks (`). "
                        f"The functions are {', '.join(sorted([*FUNCTIONS, *extra]))}.",
                        f"此处不能使用函数 {shown(name)}。若 {shown(ast.unparse(node))} 是列名，"
                        "请放在反引号（`）之间。可用的函数有 "
                        f"{joined(sorted([*FUNCTIONS, *extra]))}。",
                    )
                )
            if keywords or len(arguments) != function.nin:
                raise InputError(
                    say(
                        f"{name}() takes {function.nin} argument(s), without keywords.",
                        f"{name}() 需要 {function.nin} 个参数，且不接受关键字参数。",
                    )
                )
            return function, arguments
    raise InputError(
        say(
            f"{shown(ast.unparse(node))} is not allowed. Use columns, numbers, arithmetic, single "
            "comparisons and the listed functions.",
            f"不能使用 {shown(ast.unparse(node))}。只能使用列、数值、算术运算、"
            "单个比较和规定的函数。",
        )
    )


def _call(name: str, argument: ast.expr) -> ast.expr:
    return ast.Call(ast.Name(name), [argument], [])


def _members(node: ast.expr) -> list[ast.expr]:
    """The constants of a list, and none of anything else."""
    try:
        values = constant(node)
    except ValueError:
        return []
    return [ast.Constant(each) for each in (values if isinstance(values, list) else [values])]
