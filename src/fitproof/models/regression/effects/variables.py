"""The variables of a fit, which a user can imagine changing one at a time."""

import ast
from collections.abc import Mapping
from dataclasses import dataclass, field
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
from fitproof.tables.formula.variables import Columns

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
        For a step, a lag or a part of a date that stands inside factors, their sources.
    stands_for
        The expressions there that such a step settles, each with its value at every level.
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
    stands_for: Mapping[str, NDArray[Any]] = field(default_factory=dict)

    @property
    def is_binary(self) -> bool:
        return self.levels in (("0", "1"), ("False", "True"))

    def spread_out(self) -> Floats:
        """A low, a middle and a high value, each of which some row has."""
        return np.unique(np.quantile(self.values, [0.1, 0.5, 0.9], method="nearest"))

    def is_in(self, factor: Factor) -> bool:
        if self.factor or self.within:
            return self.factor == factor.source or factor.source in self.within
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

    def stated(self, node: ast.expr) -> NDArray[Any] | None:
        if isinstance(node, ast.Name) or not self.settings:
            return None
        source = ast.unparse(node)
        for step, values in self.settings.items():
            if (by_level := step.stands_for.get(source)) is not None:
                return np.broadcast_to(by_level[values] if step.levels else values, len(self.rows))
        return found[1] if (found := self._setting(source)) else None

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


def argument(factor: Factor, columns: Columns) -> NDArray[Any]:
    """What stands inside a factor, in each row, whether it is finite or not."""
    return np.broadcast_to(factor.evaluate(factor.argument, columns), len(columns.rows))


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
