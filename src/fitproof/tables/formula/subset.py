"""The rows that a condition such as "age >= 18" chooses."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from fitproof.arrays import Mask
from fitproof.display.language import say
from fitproof.errors import InputError
from fitproof.tables.columns.table import Table, shown
from fitproof.tables.formula.evaluation import Evaluation
from fitproof.tables.formula.expressions import parse, tokenize
from fitproof.tables.formula.factors import Factor
from fitproof.tables.formula.headers import with_headers
from fitproof.tables.formula.variables import Columns


@dataclass(frozen=True, eq=False)
class Subset:
    """A checked condition. `parts` are what its &, | and ! join."""

    source: str
    tree: ast.expr
    parts: tuple[Factor, ...]

    @classmethod
    def of(cls, source: object, table: Table) -> "Subset":
        tokens = (
            with_headers(tokenize(source), table.headers, with_constants=True)
            if isinstance(source, str)
            else []
        )
        signs = [token.text for token in tokens if token.text in ("=", "(")]
        if not tokens or signs[:1] == ["="]:
            example = """subset="age >= 18 & sex == 'f'\""""
            raise InputError(
                say(
                    f"subset must be a condition in words, with == for equality: {example}.",
                    f"subset 须为写成文本的条件，相等用 == 表示，如 {example}。",
                )
            )
        tree = parse(tokens)
        found = cls(str(source), tree, tuple(map(Factor.of, _parts(tree))))
        table.require(found.variables)
        return found

    @property
    def variables(self) -> list[str]:
        return list({name: None for part in self.parts for name in part.variables})

    def chosen(self, table: Table) -> Mask:
        """As in R, a row is left out where a missing value leaves the condition open."""
        rows = Evaluation(Columns(table, np.arange(len(table))), {}, not table.is_piece)
        return _truth(self.tree, rows)[0]

    def note(self, count: int) -> str:
        return say(
            f"{count} {'row' if count == 1 else 'rows'} left out by the subset {self.source}.",
            f"有 {count} 行不满足条件 {self.source}，未参与拟合。",
        )

    def refusal(self) -> InputError:
        source = shown(self.source)
        return InputError(
            say(f"No row meets the subset {source}.", f"没有满足条件 {source} 的行。")
        )


def _joined(node: ast.expr) -> list[ast.expr]:
    match node:
        case ast.BoolOp(_, operands):
            return operands
        case ast.UnaryOp(ast.Not(), operand):
            return [operand]
    return []


def _parts(node: ast.expr) -> Iterator[ast.expr]:
    for each in _joined(node):
        yield from _parts(each)
    if not _joined(node):
        yield node


def _truth(node: ast.expr, rows: Evaluation) -> tuple[Mask, Mask]:
    """Where it is surely true, and where surely false."""
    if operands := _joined(node):
        true, false = np.array([_truth(each, rows) for each in operands]).swapaxes(0, 1)
        if not isinstance(node, ast.BoolOp):
            return false[0], true[0]
        is_and = isinstance(node.op, ast.And)
        return (true.all(0), false.any(0)) if is_and else (true.any(0), false.all(0))
    known = rows.known(node)
    values = np.full(len(known), np.nan)
    values[known] = rows.at(known.nonzero()[0]).each(node)
    true, false = values == 1, values == 0
    if not (true | false | np.isnan(values)).all():
        written = shown(ast.unparse(node))
        raise InputError(
            say(
                f"In subset, {written} is neither true nor false. Compare it, as in age >= 18.",
                f"subset 中的 {written} 不是真假值。请写成比较式，如 age >= 18。",
            )
        )
    match node:
        case ast.Compare(_, [ast.In()]):  # A gap is in no list.
            return true, ~true
        case ast.Compare(_, [ast.NotIn()]):
            return ~false, false
    return true, false
