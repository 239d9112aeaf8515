"""The variables of a fit, which a user can imagine changing one at a time."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fitproof.arrays import Floats, Indices
from fitproof.display.language import say
from fitproof.errors import InputError
from fitproof.tables.columns import dates
from fitproof.tables.columns.labels import label_of, match_levels
from fitproof.tables.columns.table import listed, shown
from fitproof.tables.formula.encoder import Encoder
from fitproof.tables.formula.factors import Factor
from fitproof.tables.formula.signatures import EARLIER
from fitproof.tables.formula.variables import Columns, complete_rows

# A share of a variable's spread. Differences then lose five digits, and are right to ten.
STEP = 1e-5


@dataclass(frozen=True, eq=False)
class Variable:
    """A column; or a factor that does not move with its columns, as cut(age, 3) does not.

    Attributes
    ----------
    values
        In the fitted rows: numbers, or the codes of its `levels`.
    examples
        For each level, a row of the table that has it.
    factor
        The source of the factor that it is, if it is no column.
    follows
        The columns that such a factor is a step function of.
    is_listed
        False for a column that acts only through such factors, or an offset.
    apart
        The sources of the factors that no column moves, such as lags.
    within
        For a lag or a part of a date that acts through several factors, their sources.
    """

    name: str
    values: NDArray[Any]
    levels: tuple[str, ...] = ()
    examples: Indices = field(default_factory=lambda: np.empty(0, np.intp))
    factor: str | None = None
    follows: tuple[str, ...] = ()
    is_listed: bool = True
    is_date: bool = False
    apart: frozenset[str] = frozenset()
    within: frozenset[str] = frozenset()

    @property
    def is_binary(self) -> bool:
        return self.levels in (("0", "1"), ("False", "True"))

    def spread_out(self) -> Floats:
        """A low, a middle and a high value, each of which some row has."""
        return np.unique(np.quantile(self.values, [0.1, 0.5, 0.9], method="nearest"))

    def is_in(self, factor: Factor) -> bool:
        if self.factor:
            return self.factor == factor.source
        if self.within:
            return factor.source in self.within
        return self.name in factor.variables and factor.source not in self.apart

    def coded(self, given: Any) -> NDArray[Any]:
        """A user's value or list of values, as numbers or as codes."""
        values = [given] if np.ndim(given) == 0 else list(given)
        if self.levels:
            texts = [label_of(int(v) if self.is_binary and v in (0, 1) else v) for v in values]
            levels = ("0", "1") if self.is_binary and set(texts) <= {"0", "1"} else self.levels
            found = np.array(match_levels(texts, levels, True), np.intp)
            is_bad, known = found < 0, listed(list(self.levels))
            wanted = say(f"one of its levels, {known}", f"它的某个水平（{known}）")
        else:
            found = np.array([self._number(each) for each in values], np.float64)
            is_bad = ~np.isfinite(found)
            wanted = say("a date", "日期") if self.is_date else say("a number", "数值")
        if is_bad.any() or not values:
            name, bad = shown(self.name), shown(values[int(is_bad.argmax())] if values else given)
            raise InputError(
                say(
                    f"at= must set {name} to {wanted}, not to {bad}.",
                    f"at= 应把 {name} 设为{wanted}，而不是 {bad}。",
                )
            )
        return found

    def _number(self, value: Any) -> float:
        if self.is_date and not isinstance(value, Real):
            return float(dates.in_days(pd.Series([pd.to_datetime(value, errors="coerce")]))[0])
        return float(value) if isinstance(value, Real) else np.nan

    def labelled(self, values: NDArray[Any]) -> NDArray[Any]:
        """The way back."""
        if self.levels:
            return np.array(self.levels, object).take(values)
        return dates.as_moments(values) if self.is_date else values


# By variable, one value for all the rows or a value for each.
Settings = Mapping[Variable, NDArray[Any]]


@dataclass(frozen=True)
class SetColumns(Columns):
    """The rows as they would be with some columns set. A level is read from a row that has it."""

    settings: Settings = field(default_factory=dict)

    def _setting(self, name: str) -> tuple[Variable, NDArray[Any]] | None:
        for variable, values in self.settings.items():
            if variable.name == name and variable.factor is None:
                return variable, np.broadcast_to(values, len(self.rows))
        return None

    def _source(self, name: str) -> tuple[Columns, Indices | slice]:
        """Distinct rows in their order, as `Columns` takes them, and each row's place there."""
        rows, places = self.rows, None
        if found := self._setting(name):
            rows, places = found[0].examples, found[1]
        elif (np.diff(rows) > 0).all():
            return Columns(self.table, rows), slice(None)
        distinct, back = np.unique(rows, return_inverse=True)
        return Columns(self.table, distinct), back if places is None else back[places]

    def stated(self, call: str) -> Floats | None:
        return found[1] if (found := self._setting(call)) else None

    def numbers(self, name: str) -> Floats:
        if (found := self._setting(name)) and not found[0].levels:
            return found[1]
        columns, places = self._source(name)
        return columns.numbers(name)[places]

    def levels(self, name: str) -> tuple[Indices, list[str]]:
        columns, places = self._source(name)
        codes, labels = columns.levels(name)
        return codes[places], labels

    def positions(self, name: str, levels: list[str]) -> Indices:
        columns, places = self._source(name)
        return columns.positions(name, levels)[places]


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
    found: dict[str, Variable] = {}
    for factor in encoder.factors.values():
        if factor.source in served:
            found |= {n: v for n in served[factor.source] if (v := calls.get(n) or plain.get(n))}
        elif factor.source in apart:
            own = _of_factor(factor, [], columns)
            found[factor.name] = replace(own, is_listed=factor.wrapper != "offset")
        elif factor.wrapper != "offset":
            numeric = [plain[name] for name in factor.variables if not plain[name].levels]
            if numeric and (factor.levels or not any(_moves(factor, v, columns) for v in numeric)):
                found[factor.name] = _of_factor(factor, numeric, columns)
            else:
                found |= {name: plain[name] for name in factor.variables}
    return found | {n: replace(v, is_listed=False) for n, v in plain.items() if n not in found}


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
    if _is_binary(values):
        is_truth = columns.table.column(name).dtype.kind == "b"
        return _discrete(name, values, ("False", "True") if is_truth else ("0", "1"), columns)
    return Variable(name, values, is_date=columns.holds_dates(name))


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


def argument(factor: Factor, columns: Columns) -> NDArray[Any]:
    """What stands inside a factor, in each row, whether it is finite or not."""
    return np.broadcast_to(factor.evaluate(factor.argument, columns), len(columns.rows))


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


def named(variables: Mapping[str, Variable], encoder: Encoder, name: object) -> Variable:
    """A variable by its own name, or by that of a factor such as C(cyl)."""
    aliases = {f.name: f.column for f in encoder.factors.values() if f.levels and f.column}
    known = {each.replace(" ", ""): aliases.get(each, each) for each in (*aliases, *variables)}
    key = name if name in list(variables) else known.get(str(name).replace(" ", ""))
    if key is None:
        names = listed(list(variables)) or say("none", "空")
        raise InputError(
            say(
                f"The model has no variable {shown(name)}. Its variables are {names}.",
                f"模型中没有变量 {shown(name)}。现有的变量为 {names}。",
            )
        )
    return variables[str(key)]


def names_of(given: Any) -> list[Any]:
    """None, one name, or a list of them."""
    return [] if given is None else [given] if np.ndim(given) == 0 else list(given)
