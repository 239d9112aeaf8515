"""One variable of a formula, such as `age`, `log(dose)` or `C(race)`, and what it learns."""

import ast
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fitproof.errors import InputError
from fitproof.tables.columns.cells import clean
from fitproof.tables.columns.labels import match_levels
from fitproof.tables.columns.table import listed, shown
from fitproof.tables.formula import expressions
from fitproof.tables.formula.bases import BASES
from fitproof.tables.formula.variables import Columns, factorize

CATEGORICAL = ("C", "factor", "as.factor")
_WRAPPERS = (*CATEGORICAL, "offset", *BASES)
STANDARDISERS = ("center", "scale")


@dataclass
class Factor:
    """A checked expression, with the levels and transform state learnt from the fitted rows.

    Attributes
    ----------
    source, name : str
        The factor as a formula spells it, and as results show it.
    wrapper : str or None
        An outermost C, factor, offset, poly or bs. `argument` is what stands inside.
    column : str or None
        The column's name, if the argument is nothing more than a column.
    width : int
        The number of columns, with every level counted. Zero until the factor has learnt.
    """

    source: str
    name: str
    wrapper: str | None
    argument: ast.expr
    variables: tuple[str, ...]
    options: tuple[list[Any], dict[str, Any]]
    column: str | None
    width: int = 0
    levels: list[str] = field(default_factory=list)
    state: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, tree: ast.expr) -> "Factor":
        """Check an expression against the allow-list."""
        source = tree.id if isinstance(tree, ast.Name) else ast.unparse(tree)
        name = expressions.unquote(source) if isinstance(tree, ast.Name) else source
        wrapper = expressions.function_name(tree)
        options: tuple[list[Any], dict[str, Any]] = ([], {})
        if isinstance(tree, ast.Call) and wrapper in _WRAPPERS and tree.args:
            options = _options(tree, wrapper)
            tree = tree.args[0]
        else:
            wrapper = None
        variables = tuple(dict.fromkeys(expressions.check(tree, STANDARDISERS)))
        if not variables and wrapper != "offset":
            raise InputError(f"{shown(name)} uses no column of the table.")
        column = variables[0] if isinstance(tree, ast.Name) and variables else None
        return cls(source, name, wrapper, tree, variables, options, column)

    def unlearnt(self) -> "Factor":
        """A copy that can learn without changing this one."""
        parsed = self.source, self.name, self.wrapper, self.argument, self.variables, self.options
        return Factor(*parsed, self.column)

    @property
    def compared(self) -> list[str]:
        """The columns that the factor compares with a text."""
        nodes = (node for node in ast.walk(self.argument) if isinstance(node, ast.expr))
        return [found[0] for node in nodes if (found := expressions.compared_text(node))]

    @property
    def standardises(self) -> bool:
        """Whether it learns a mean or a spread."""
        nodes = (node for node in ast.walk(self.argument) if isinstance(node, ast.expr))
        return any(expressions.function_name(node) in STANDARDISERS for node in nodes)

    def labels(self, reduced: bool) -> list[str]:
        """The names of the factor's columns. `reduced` leaves out the reference level."""
        if self.levels:
            opening = f"{self.name}[{'T.' * reduced}"
            return [f"{opening}{level}]" for level in self.levels[reduced:]]
        if self.wrapper in BASES:
            return [f"{self.name}[{order + 1}]" for order in range(self.width)]
        return [self.name]

    def learn(self, columns: Columns) -> NDArray[Any]:
        """Learn levels and state from these rows, and return what `values` would."""
        bare = self.wrapper is None and self.column
        if self.wrapper not in CATEGORICAL and not (bare and columns.holds_levels(bare)):
            values = self.values(columns)
            self.width = len(values)
            return values
        codes = self.learn_levels(columns)
        if len(self.levels) == 1:
            raise InputError(
                f"{shown(self.name)} has only the level {shown(self.levels[0])} in the rows used, "
                "so it has no effect to estimate. Leave it out of the formula."
            )
        return codes

    def learn_levels(self, columns: Columns) -> NDArray[np.intp]:
        """Take each distinct value for a level, and return each row's."""
        codes, observed = self._observed(columns)
        self.levels = list(observed)
        for reference in self.options[0] if len(observed) > 1 else ():
            (position,) = match_levels([str(reference)], self.levels, exact_first=True)
            if position < 0:
                raise InputError(f"The reference of {self.name} is none of {listed(self.levels)}.")
            self.levels.insert(0, self.levels.pop(position))
        self.width = len(self.levels)
        is_as_observed = self.levels == observed and len(set(observed)) == len(observed)
        return codes if is_as_observed else self.values(columns)

    def values(self, columns: Columns) -> NDArray[Any]:
        """Each row's level as an integer, or else numbers of shape (width, rows)."""
        if self.levels:
            return self._codes(columns)
        x = self.numbers(columns).astype(np.float64, copy=False)
        return self.expand(x) if self.wrapper in BASES else x[np.newaxis]

    def numbers(self, columns: Columns) -> NDArray[Any]:
        """The argument's value in each row: finite numbers, or truth values."""
        if self.column:
            return columns.numbers(self.column)
        values: NDArray[Any] = np.asarray(self.evaluate(self.argument, columns))
        values = values if values.ndim else np.full(len(columns.rows), values)
        advice = ". Change the term, or leave that row out."
        columns.refuse(f"The term {shown(self.name)}", values, ~np.isfinite(values), advice)
        return values

    def expand(self, x: NDArray[np.float64]) -> NDArray[np.float64]:
        """The columns of poly() or bs()."""
        basis, state = BASES[str(self.wrapper)], self.state.setdefault(self.source, {})
        try:
            with np.errstate(all="ignore"):
                return basis(x, state, *self.options[0], **self.options[1])
        except (TypeError, ValueError) as error:
            cause = str(error).split("() ", 1)[-1].rstrip(".")
            raise InputError(f"Cannot compute {shown(self.name)}: {cause}.") from None

    def _observed(self, columns: Columns) -> tuple[NDArray[np.intp], list[str]]:
        if self.column:
            return columns.levels(self.column)
        return factorize(pd.Series(self.numbers(columns)))

    def _codes(self, columns: Columns) -> NDArray[np.intp]:
        if self.column:
            return columns.positions(self.column, self.levels)
        return columns.match(shown(self.name), *self._observed(columns), self.levels, True)

    def evaluate(self, tree: ast.expr, columns: Columns) -> Any:
        def look_up(node: ast.expr) -> Any:
            if isinstance(node, ast.Name):
                return columns.numbers(expressions.unquote(node.id))
            if comparison := expressions.compared_text(node):
                return text_matches(columns, *comparison, must_occur=not self.width)
            assert isinstance(node, ast.Call)
            return self._standardise(node, self.evaluate(node.args[0], columns))

        return expressions.evaluate(tree, look_up, STANDARDISERS)

    def _standardise(self, call: ast.Call, values: Any) -> Any:
        key, x = ast.unparse(call), np.asarray(values, dtype=np.float64)
        with np.errstate(all="ignore"):
            if not self.width and np.isfinite(x).all():
                spread = 1.0
                if expressions.function_name(call) == "scale":
                    spread = float(np.std(x, ddof=1)) if np.ptp(x) else 0.0
                if not 0 < spread < np.inf:
                    raise InputError(f"Cannot compute {shown(key)}: the spread is {spread:g}.")
                self.state[key] = [float(np.mean(x)), spread]
            # Nothing is learnt from values such as log(0), whose row is about to be refused.
            mean, spread = self.state.get(key, (0.0, np.where(np.isfinite(x), 1.0, np.nan)))
            return (x - mean) / spread

    def to_dict(self) -> dict[str, Any]:
        """The factor in plain JSON types."""
        return {key: getattr(self, key) for key in ("source", "width", "levels", "state")}

    @classmethod
    def from_dict(cls, saved: dict[str, Any], in_grouping: bool = False) -> "Factor":
        """Restore a factor. Damage raises ValueError, TypeError or LookupError."""
        factor = cls.of(expressions.parse(expressions.tokenize(saved["source"])))
        factor.levels, factor.state = list(saved["levels"]), dict(saved["state"])
        factor.width = len(factor.levels) or 1
        for node in ast.walk(factor.argument):
            if isinstance(node, ast.Call) and expressions.function_name(node) in STANDARDISERS:
                mean, spread = factor.state[ast.unparse(node)]
                if not (np.isfinite(mean) and 0 < spread < np.inf):
                    raise ValueError(f"{shown(factor.name)} has a wrong mean or spread")
        if factor.wrapper in BASES:
            state = factor.state[factor.source]
            before = repr(state)
            trial = factor.expand(np.array([state.get("lower_bound", 0.0)]))
            factor.width = len(trial) if repr(state) == before and np.isfinite(trial).all() else 0
        distinct = {level for level in factor.levels if isinstance(level, str)}
        leveled = factor.wrapper in CATEGORICAL or (factor.levels and factor.wrapper is None)
        expected = max(factor.width, 2 - in_grouping) if leveled or in_grouping else 0
        if factor.width != saved["width"] or not len(distinct) == len(factor.levels) == expected:
            raise ValueError(f"{shown(factor.name)} has the wrong levels or state")
        return factor


def _options(call: ast.Call, wrapper: str) -> tuple[list[Any], dict[str, Any]]:
    """A wrapper's constant arguments. For C(), that is the reference level."""
    arguments, keywords = call.args[1:], call.keywords
    if wrapper in CATEGORICAL and len(arguments) == 1 and not keywords:
        match arguments[0]:
            case ast.Call(ast.Name("Treatment" | "contr.treatment"), inner, named):
                values = [*inner, *(keyword.value for keyword in named)]
                if len(values) == 1 and isinstance(values[0], ast.Constant):
                    return [values[0].value], {}
    try:
        if wrapper in BASES or not (arguments or keywords):
            named_values = {str(each.arg): ast.literal_eval(each.value) for each in keywords}
            return [ast.literal_eval(argument) for argument in arguments], named_values
    except (ValueError, TypeError):
        pass
    raise InputError(
        f"The options in {shown(ast.unparse(call))} are not allowed. Examples: poly(x, 2), "
        "poly(x, 2, raw=True), bs(x, df=5), C(group, Treatment('control')), offset(log(t))."
    )


def text_matches(
    columns: Columns, name: str, text: str, equal: bool, *, must_occur: bool
) -> NDArray[np.bool_]:
    """Which rows hold the text, or unless `equal` which do not."""
    codes, labels = columns.levels(name)
    is_text = columns.labels(name).dtype.kind == "O"
    found = np.arange(len(labels)) == match_levels([clean(text)], labels, is_text)[0]
    if must_occur and not found.any():
        raise InputError(f"Column {shown(name)} has no {shown(text)}, only {listed(labels)}.")
    return np.asarray(found[codes] == equal)
