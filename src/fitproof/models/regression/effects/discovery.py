"""Which variables a formula has: its columns, and the steps and lags that stand apart from them."""

import ast
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fitproof.arrays import Floats
from fitproof.models.regression.effects.variables import STEP, SetColumns, Variable, argument
from fitproof.tables.formula import expressions
from fitproof.tables.formula.encoder import Encoder
from fitproof.tables.formula.factors import Factor
from fitproof.tables.formula.signatures import CALLS, EARLIER, SUMMARIES, inside
from fitproof.tables.formula.variables import Columns, complete_rows

_ROUNDINGS = ("floor", "ceil", "ceiling", "round", "trunc", "sign")


def variables_of(encoder: Encoder, columns: Columns) -> dict[str, Variable]:
    """By name, in the formula's order."""
    calls = _shared_calls(encoder, columns)
    served = {s: encoder.factors[s].inputs for each in calls.values() for s in each.within}
    apart = {s for s, f in encoder.factors.items() if s not in served and _is_apart(f, columns)}
    factors = [factor for factor in encoder.factors.values() if factor.source not in apart]
    names = (n for f in factors for n in f.variables if n in served.get(f.source, f.variables))
    plain = {
        name: replace(
            _of_column(name, factors, columns),
            apart=frozenset(apart | {s for s, inputs in served.items() if name not in inputs}),
        )
        for name in dict.fromkeys(names)
    }
    steps = _Steps(plain, columns)
    direct = [f for f in factors if f.source not in served and f.wrapper != "offset"]
    made_of = steps.read(direct)
    found: dict[str, Variable] = {}
    for factor in encoder.factors.values():
        if factor.source in served:
            found |= {n: v for n in served[factor.source] if (v := calls.get(n) or plain.get(n))}
        elif factor.source in apart:
            own = _of_factor(factor, [], columns)
            found[factor.name] = replace(own, is_listed=factor.wrapper != "offset")
        elif factor.wrapper != "offset":
            found |= {name: steps.found.get(name) or plain[name] for name in made_of[factor.source]}
    return found | {n: replace(v, is_listed=False) for n, v in plain.items() if n not in found}


@dataclass
class _Steps:
    """The step functions of numbers, each through all the factors that hold it.

    So x > 5 is one variable in I(x > 5) + I((x > 5) * z), and in I(x > 5) + I((x <= 5) * z).
    """

    plain: dict[str, Variable]
    columns: Columns
    found: dict[str, Variable] = field(default_factory=dict)

    def read(self, factors: list[Factor]) -> dict[str, list[str]]:
        """By each factor's source, the names of the steps and columns that it is made of."""
        moving = {f.source: self._moving(f) for f in factors}
        sloped = {name for names in moving.values() for name in names}
        made_of = {}
        # A step that stands alone comes before the products that hold it.
        for factor in sorted(factors, key=lambda f: (bool(moving[f.source]), len(f.source))):
            if not (numeric := self._numeric(factor.variables)) or factor.column:
                names = list(factor.variables)
            elif moving[factor.source]:
                names = list(self._parts(factor, factor.argument, sloped))
            else:
                names = list(self._parts(factor, factor.argument, set(self.plain)))
            if self._numeric(names) and not moving[factor.source]:
                self.found[factor.name] = _of_factor(factor, numeric, self.columns)
                names = [factor.name]
            made_of[factor.source] = names
        return made_of

    def _numeric(self, names: Iterable[str]) -> list[Variable]:
        return [v for name in names if (v := self.plain.get(name)) and not v.levels]

    def _moving(self, factor: Factor) -> list[str]:
        numeric = [] if factor.levels else self._numeric(factor.variables)
        return [each.name for each in numeric if _moves(factor, each, self.columns)]

    def _parts(self, factor: Factor, node: ast.expr, taken: set[str]) -> Iterator[str]:
        """A comparison is a new variable, unless one of its columns is `taken` for one already."""
        names = list(expressions.check(node, CALLS))
        is_step = isinstance(node, ast.Compare) or expressions.function_name(node) in _ROUNDINGS
        is_step |= isinstance(node, ast.BinOp) and isinstance(node.op, ast.FloorDiv)
        if is_step and names and len(self._numeric(names)) == len(names):
            source = ast.unparse(node)
            values = np.broadcast_to(factor.evaluate(node, self.columns), len(self.columns.rows))
            step, is_free = self._holder(values, names), not taken & set(names)
            if not step and is_free and values.dtype == bool and _is_binary(values):
                step = _discrete(source, values, ("0", "1"), self.columns, factor=source)
                step = replace(step, follows=tuple(names))
            if step:
                by_level = np.empty(len(step.levels), values.dtype)
                if step.levels:
                    by_level[step.values] = values
                stands_for = {**step.stands_for, source: by_level}
                within = step.within | {factor.source}
                self.found[step.name] = replace(step, stands_for=stands_for, within=within)
                yield step.name
                return
        if isinstance(node, ast.Name) or expressions.compared_text(node):
            yield from names
        elif expressions.function_name(node) not in SUMMARIES:
            for each in inside(node):
                yield from self._parts(factor, each, taken)

    def _holder(self, values: NDArray[Any], names: list[str]) -> Variable | None:
        """The step of the same columns that settles these values."""
        for step in self.found.values():
            if set(step.follows) == set(names):
                firsts, places = np.unique(step.values, return_index=True, return_inverse=True)[1:]
                if (values == (values[firsts][places] if step.levels else step.values)).all():
                    return step
        return None


def _shared_calls(encoder: Encoder, columns: Columns) -> dict[str, Variable]:
    """The lags and parts of dates that are more than one factor, as in lag(x) + I(lag(x)^2)."""
    uses: dict[str, list[Factor]] = {}
    for factor in encoder.factors.values():
        is_number = not factor.levels and factor.wrapper != "offset"
        if is_number and not factor.calls("ifelse", "is.na"):
            for name in (name for name in factor.inputs if name not in factor.variables):
                uses.setdefault(name, []).append(factor)
    found = {}
    for name, factors in uses.items():
        if sum(len(factor.inputs) for factor in factors) > 1:
            values = factors[0].evaluate(factors[0].inputs[name], columns)
            variable = Variable(name, np.asarray(values, np.float64))
            moved = [factor for factor in factors if _moves(factor, variable, columns)]
            if sum(len(factor.inputs) for factor in moved) > 1:
                found[name] = replace(variable, within=frozenset(f.source for f in moved))
    return found


def _is_apart(factor: Factor, columns: Columns) -> bool:
    """Whether it reads earlier rows or empty cells, which no setting of a column reaches."""
    if factor.column or not factor.skips_cells:
        return False
    is_filled = complete_rows(columns.table, factor.variables)[columns.rows].all()
    return bool(factor.calls(*EARLIER)) or not is_filled


def _of_column(name: str, factors: list[Factor], columns: Columns) -> Variable:
    for factor in factors:
        if factor.levels and factor.column == name:
            return _discrete(name, factor.values(columns), factor.levels, columns)
    if any(name in factor.compared for factor in factors) or columns.holds_levels(name):
        codes, levels = columns.levels(name)
        for factor in factors:  # One that only renames the levels gives its names.
            if factor.variables == (name,) and len(factor.levels) == len(levels):
                return _discrete(name, factor.values(columns), factor.levels, columns)
        return _discrete(name, codes, levels, columns)
    values = columns.numbers(name)
    if pair := binary_levels(name, columns):
        return _discrete(name, values, pair, columns)
    return Variable(name, values, is_date=columns.holds_dates(name))


def binary_levels(name: str, columns: Columns) -> tuple[str, str] | None:
    """What the values of a column of 0 and 1, or of truths, are called. None for other numbers."""
    if not _is_binary(columns.numbers(name)):
        return None
    return ("False", "True") if columns.table.column(name).dtype.kind == "b" else ("0", "1")


def _of_factor(factor: Factor, numeric: list[Variable], columns: Columns) -> Variable:
    values = factor.values(columns) if factor.levels else factor.numbers(columns).astype(float)

    def is_followed(variable: Variable) -> bool:
        turned = SetColumns(columns.table, columns.rows, {variable: variable.values[::-1]})
        return bool((argument(factor, turned) != argument(factor, columns)).any())

    follows = tuple(each.name for each in numeric if is_followed(each))
    if factor.levels or _is_binary(values):
        levels = factor.levels or ("0", "1")
        return _discrete(
            factor.name, values, levels, columns, factor=factor.source, follows=follows
        )
    return Variable(factor.name, values, factor=factor.source, follows=follows)


def _is_binary(values: Floats) -> bool:
    return bool(values.min() == 0 and values.max() == 1 and ((values == 0) | (values == 1)).all())


def _discrete(name: str, codes: Any, levels: Any, columns: Columns, **rest: Any) -> Variable:
    codes, examples = np.asarray(codes, np.intp), np.zeros(len(levels), np.intp)
    examples[codes] = columns.rows
    return Variable(name, codes, tuple(levels), examples, **rest)


def _moves(factor: Factor, variable: Variable, columns: Columns) -> bool:
    """Whether some row's value changes on both sides, which a step function's never does."""
    if factor.column:
        return True
    x, here = variable.values, argument(factor, columns)
    step = np.maximum(STEP * x.std(), 1e3 * np.spacing(np.abs(x)))
    above, below = (
        argument(factor, SetColumns(columns.table, columns.rows, {variable: x + each}))
        for each in (step, -step)
    )
    return bool(((above != here) & (below != here)).any())
