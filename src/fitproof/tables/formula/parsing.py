"""Expand a formula into terms. The algebra is formulaic's, which sees only aliases."""

import ast
import functools
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any

from fitproof.display.language import say
from fitproof.errors import InputError
from fitproof.lazy import lazy
from fitproof.tables.columns.table import Table, shown
from fitproof.tables.formula.expressions import Token, function_name, parse, quote, tokenize
from fitproof.tables.formula.factors import Factor
from fitproof.tables.formula.headers import with_headers
from fitproof.tables.formula.parts import Part, misplaced_bar, parted
from fitproof.tables.formula.roles import GROUPINGS, RESPONSE, Grouping, left_side
from fitproof.tables.formula.signatures import EARLIER, present_columns

# A product of k factors expands to 2ᵏ terms, so these two bound the work before it starts.
MAX_PRODUCTS = 100_000
MAX_ORDER = 10
# A loop of fits goes round a few formulas.
_MOST_KEPT = 32

_SYMBOLS = {"+", "-", "*", "/", ":", "**", "%in%", "(", ")", "."}

Piece = Factor | Grouping | str


@dataclass(frozen=True, eq=False)
class Formula:
    """A formula with "." expanded. Each term is a product of factors; lower orders come first.

    Attributes
    ----------
    left
        The left side as written.
    beside, groupings
        By role, what the left side holds beside the response, and the right beside the terms.
    parts
        What its bars hold, each with any terms of its own.
    """

    left: str
    response: Factor
    beside: dict[str, Factor]
    groupings: dict[str, Grouping]
    intercept: bool
    terms: list[tuple[Factor, ...]]
    offsets: list[Factor]
    swept: set[str]  # The sources of the factors that only "." brought in.
    parts: tuple[tuple[Part, "Formula | None"], ...] = ()

    @lazy
    def is_grouped(self) -> bool:
        """Whether it has a bar or a smooth."""
        return bool(self.parts) or any(f.wrapper == "s" for f in self.factors.values())

    @lazy
    def factors(self) -> dict[str, Factor]:
        """Those of the right side, by source."""
        return {f.source: f for term in (*self.terms, self.offsets) for f in term}

    @lazy
    def variables(self) -> list[str]:
        """The columns of both sides."""
        return list({name: None for factor in self.evaluated for name in factor.variables})

    @property
    def evaluated(self) -> list[Factor]:
        """Every expression of both sides, the response first."""
        parts = [part for each in self.groupings.values() for part in each.parts]
        parts += [f for own, _ in self.parts if own.grouping for f in own.grouping.parts]
        parts += [factor for _, side in self.parts if side for factor in side.factors.values()]
        return [self.response, *self.beside.values(), *self.factors.values(), *parts]

    @property
    def roles(self) -> tuple[str, ...]:
        return (*self.beside, *self.groupings)

    def unlearnt(self) -> "Formula":
        """A copy whose factors can learn without changing these."""
        own = {source: factor.unlearnt() for source, factor in self.factors.items()}
        terms = [tuple([own[factor.source] for factor in term]) for term in self.terms]
        offsets = [own[factor.source] for factor in self.offsets]
        beside = {role: each.unlearnt() for role, each in self.beside.items()}
        groupings = {role: each.unlearnt() for role, each in self.groupings.items()}
        left = self.left, self.response.unlearnt(), beside
        return Formula(*left, groupings, self.intercept, terms, offsets, self.swept, self.parts)


def parse_formula(formula: str, table: Table, reserved: Collection[str]) -> Formula:
    """Check and expand a formula, evaluating nothing. "." leaves out the `reserved` columns."""
    return shared_formula(formula, table, reserved).unlearnt()


def shared_formula(formula: str, table: Table, reserved: Collection[str]) -> Formula:
    """As `parse_formula`, with factors that all callers share. None of them may learn."""
    if not isinstance(formula, str):
        raise _not_a_formula(formula)
    headers = tuple(table.headers)
    _, left, right, parts = _pieces(formula, headers)
    written = [each for each in (*left.values(), *right) if not isinstance(each, str)]
    table.require([name for each in written for name in each.variables])
    parsed = _parsed(formula, headers, tuple(reserved))
    if parts:
        table.require(parsed.variables)
    return parsed


@functools.lru_cache(maxsize=_MOST_KEPT)
def _parsed(formula: str, headers: tuple[str, ...], reserved: tuple[str, ...]) -> Formula:
    spelling, left, right, written_parts = _pieces(formula, headers)
    parts = tuple(
        (part, _parsed(f"{spelling} ~ {part.right}", headers, ()) if part.right else None)
        for part in written_parts
    )
    response, beside = left[RESPONSE], {r: f for r, f in left.items() if r != RESPONSE}
    pieces, groupings = _without_groupings(right)
    written = [piece for piece in pieces if isinstance(piece, Factor)]
    if pieces.count(".") > MAX_ORDER:
        raise InputError(
            say(
                f"The formula uses '.' more than the limit of {MAX_ORDER} times.",
                f"公式中 '.' 的使用次数超过 {MAX_ORDER} 次的上限。",
            )
        )
    in_roles = [each.variables for each in left.values()]
    in_roles += [part.grouping.variables for part, _ in parts if part.grouping]
    in_roles += [
        tuple(side.variables) for part, side in parts if side and part.role == "instruments"
    ]
    taken = set(reserved).union(*in_roles, *(each.variables for each in groupings.values()))
    rest = [name for name in headers if name not in taken] if "." in pieces else []
    swept = [Factor.of(ast.Name(quote(name))) for name in rest]

    factors = {factor.source: factor for factor in [*written, *swept]}
    aliases = {source: f"f{number}" for number, source in enumerate(factors)}
    algebra = " ".join(aliases[p.source] if isinstance(p, Factor) else p for p in pieces)
    expanded = _expand(algebra, tuple(aliases[factor.source] for factor in swept), formula)
    by_alias = dict(zip(aliases.values(), factors.values(), strict=True))
    terms = sorted((tuple(by_alias[alias] for alias in term) for term in expanded if term), key=len)
    offsets = [factor for factor in factors.values() if factor.wrapper == "offset"]
    _check_terms(terms, response, offsets)
    terms = _without_lines([term for term in terms if term[0].wrapper != "offset"])
    only_swept = factors.keys() - {factor.source for factor in written}
    intercept = () in expanded
    intercept |= any(part.role == "absorbed" for part in written_parts)
    left_part = spelling, response, beside
    return Formula(*left_part, groupings, intercept, terms, offsets, only_swept, parts)


def _without_lines(terms: list[tuple[Factor, ...]]) -> list[tuple[Factor, ...]]:
    """s(x) holds the line in x, which a term x beside it would take out of its test."""
    curved = {t[0].column for t in terms if len(t) == 1 and t[0].wrapper == "s"} - {None}
    if not curved:
        return terms
    # An interaction's coding depends on its margins.
    curved -= {f.column for t in terms if len(t) > 1 for f in t if f.wrapper is None}
    return [t for t in terms if len(t) > 1 or t[0].wrapper or t[0].column not in curved]


def _without_groupings(right: tuple[Piece, ...]) -> tuple[list[Factor | str], dict[str, Grouping]]:
    """The rest of the right side, and the groupings by role. Two of one role are crossed."""
    pieces, groupings = list[Factor | str](), dict[str, Grouping]()
    for piece, after in zip(right, [*right[1:], "+"], strict=True):
        if not isinstance(piece, Grouping):
            pieces.append(piece)
            continue
        before = pieces.pop() if pieces else "+"
        if before != "+" or after not in ("+", "-") or pieces.count("(") != pieces.count(")"):
            raise InputError(
                say(
                    f"{piece.source} can only be added as a term of its own.",
                    f"{piece.source} 只能作为单独的一项加入公式。",
                )
            )
        role = piece.source.partition("(")[0]
        if (first := groupings.get(role)) is not None:
            piece = Grouping(f"{first.source} + {piece.source}", first.parts + piece.parts)
        groupings[role] = piece
    return pieces or ["1"], groupings


@functools.lru_cache(maxsize=_MOST_KEPT)
def _pieces(
    formula: str, headers: tuple[str, ...]
) -> tuple[str, dict[str, Factor], tuple[Piece, ...], list[Part]]:
    """The left side as written and by role, the right side's terms, and what its bars hold."""
    tokens = with_headers(tokenize(formula), headers, with_constants=True)
    tildes = [place for place, token in enumerate(tokens) if token.text == "~"]
    has_bar = any(token.text == "or" for token in tokens)
    if len(tildes) not in (1, 1 + has_bar) or tildes[0] in (0, len(tokens) - 1):
        raise _not_a_formula(formula)
    left, (right, parts) = parse(tokens[: tildes[0]]), parted(tokens[tildes[0] + 1 :])
    return ast.unparse(left), left_side(left), tuple(_split(right)), parts


def _not_a_formula(given: object) -> InputError:
    return InputError(
        say(
            f"Write the formula as 'response ~ predictors', not {shown(given)}.",
            f"公式应写成“因变量 ~ 自变量”，不能是 {shown(given)}。",
        )
    )


def _split(tokens: list[Token]) -> Iterator[Piece]:
    """The right side as factors, with the symbols and numbers between them."""
    start = 0
    while start < len(tokens):
        kind, text = tokens[start]
        end = start + 1
        if kind == "word" and end < len(tokens) and tokens[end].text == "(":
            depth, end = 1, end + 1
            while depth and end < len(tokens):
                depth += (tokens[end].text == "(") - (tokens[end].text == ")")
                end += 1
        if kind in ("word", "quoted") and text not in ("and", "or"):
            tree = parse(tokens[start:end])
            if isinstance(tree, ast.Call) and function_name(tree) in GROUPINGS:
                yield Grouping.of(tree)
            else:
                yield Factor.of(tree)
        elif text in _SYMBOLS or re.fullmatch("[0-9]{1,2}", text):
            yield text
        elif text == "or":
            raise misplaced_bar()
        else:
            raise InputError(
                say(
                    f"{shown('&' if text == 'and' else text)} has no meaning between terms. Put "
                    "arithmetic inside I(), and a header with such signs between backticks (`).",
                    f"{shown('&' if text == 'and' else text)} 不能用在项与项之间。算式请放在 I() "
                    "中，含此类符号的列名请放在反引号（`）之间。",
                )
            )
        start = end


@functools.lru_cache(maxsize=_MOST_KEPT)
def _expand(algebra: str, dot: tuple[str, ...], formula: str) -> tuple[tuple[str, ...], ...]:
    """The terms as tuples of aliases, the intercept being the empty one."""
    if re.fullmatch(r"f\d+(?: \+ f\d+)*", algebra):  # To load formulaic takes a tenth of a second.
        return (), *((alias,) for alias in dict.fromkeys(algebra.split(" + ")))
    from formulaic.errors import FormulaicError  # type: ignore[import-untyped]
    from formulaic.parser import DefaultFormulaParser  # type: ignore[import-untyped]

    context = {"__formulaic_variables_available__": list(dot)}
    try:
        if _is_plain(algebra):
            parser = DefaultFormulaParser(operator_resolver=_bounded_operators())
            terms = parser.get_terms(algebra, context=context).root
            return tuple(tuple(f.expr for f in term.factors if f.expr != "1") for term in terms)
    except FormulaicError:
        pass  # Its message shows aliases and colour codes.
    raise InputError(
        say(
            f"Cannot read the right side of {shown(formula)}. Join terms by + - * : or /, put "
            "arithmetic inside I(), and a header that holds spaces or signs between backticks (`).",
            f"无法解析 {shown(formula)} 的右侧。各项请用 + - * : 或 / 连接，算式放在 I() 中，"
            "含空格或符号的列名放在反引号（`）之间。",
        )
    )


def _is_plain(algebra: str) -> bool:
    """Rule out what formulaic reads differently from R, such as `a * -b` and `(a - 1)`."""
    shape = re.sub(r"\*\* [1-9]\d?\b(?! \*\*)", "", algebra.replace("+ -", "-"))
    shape = re.sub(r"f\d+|\.", "x", shape).replace("%in%", "/").replace(" ", "")
    inner = re.compile(r"\(x(?:[-+*/:]x)*\)")
    while inner.search(shape):
        shape = inner.sub("x", shape)
    term = r"(?:[01]|x(?:[*/:]x)*)"
    return re.fullmatch(rf"[-+]?{term}(?:[-+]{term})*", shape) is not None


def _bounded_operators() -> Any:
    """formulaic's operators, with sums in linear time and a limit on the work in products."""
    from formulaic.parser import DefaultOperatorResolver
    from formulaic.parser.types import Operator  # type: ignore[import-untyped]

    budget = MAX_PRODUCTS

    def apply(operator: Operator, left: Any, right: Any) -> Any:
        nonlocal budget
        if operator.symbol == "+":
            left.values.update(right.values)
            return left
        if operator.symbol == "-":
            for term in right:
                left.values.pop(term, None)
            return left
        if operator.symbol == "**" and len(left) == 1:
            raise InputError(
                say(
                    "Between terms, ^ and ** mean interactions. For a power write I(x^2).",
                    "在项与项之间，^ 和 ** 表示交互作用。乘方请写成 I(x^2)。",
                )
            )
        if not left or not right:
            raise InputError(
                say(
                    "One side of an interaction in the formula has no terms.",
                    "公式中某个交互作用的一侧没有任何项。",
                )
            )
        power = operator.symbol == "**"
        degree = int(str(next(iter(right)))) if power else 0
        budget -= (degree - 1) * len(left) ** degree if power else len(left) * len(right)
        if budget < 0:
            raise InputError(
                say(
                    f"The formula expands past the limit of {MAX_PRODUCTS:,} products.",
                    f"公式展开后超过 {MAX_PRODUCTS:,} 个乘积的上限。",
                )
            )
        nested = operator.symbol in ("/", "in")
        parents = left if operator.symbol == "/" else right
        _check_order(len({f for term in parents for f in term.factors}) if nested else 0)
        terms = operator.to_terms(left, right)
        _check_order(max(len(term.factors) for term in terms))
        return terms

    class Bounded(DefaultOperatorResolver):  # type: ignore[misc]
        @property
        def operators(self) -> list[Operator]:
            return [
                Operator(
                    each.symbol,
                    arity=2,
                    precedence=each.precedence,
                    associativity=each.associativity,
                    to_terms=functools.partial(apply, each),
                )
                if each.arity == 2 and not each.structural
                else each
                for each in super().operators
            ]

    return Bounded()


def _check_order(order: int) -> None:
    if order > MAX_ORDER:
        raise InputError(
            say(
                f"An interaction has more than the limit of {MAX_ORDER} factors.",
                f"某个交互项的因子数超过 {MAX_ORDER} 个的上限。",
            )
        )


def _check_terms(terms: list[tuple[Factor, ...]], response: Factor, offsets: list[Factor]) -> None:
    holding = [term for term in terms if any(factor.wrapper == "offset" for factor in term)]
    if len(holding) != len(offsets) or any(len(term) > 1 for term in holding):
        raise InputError(
            say(
                "offset() can only be added as a term of its own: y ~ x + offset(-z).",
                "offset() 只能作为单独的一项加入：y ~ x + offset(-z)。",
            )
        )
    if any(sum(factor.wrapper == "s" for factor in term) > 1 for term in terms):
        raise InputError(say("Two smooths cannot interact.", "两个光滑项之间不能有交互作用。"))
    for factor in (factor for term in terms for factor in term):
        if not set(response.variables) <= set(factor.variables):
            continue
        # An earlier row's response may predict, and a row's level its change.
        is_change = bool(response.calls(*EARLIER)) and factor.source != response.source
        if not is_change and set(response.variables) <= set(present_columns(factor.argument)):
            raise InputError(
                say(
                    f"{shown(factor.name)} holds the response, so it cannot be a predictor too.",
                    f"{shown(factor.name)} 含有因变量，不能同时作为自变量。",
                )
            )
