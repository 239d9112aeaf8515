"""One variable of a formula, such as `age`, `log(dose)` or `C(race)`, and what it learns."""

import ast
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fitproof.display.language import say
from fitproof.errors import InputError
from fitproof.lazy import lazy
from fitproof.tables.columns.codes import in_use
from fitproof.tables.columns.labels import match_levels
from fitproof.tables.columns.table import Table, shown
from fitproof.tables.formula import expressions, signatures
from fitproof.tables.formula.bases import BASES, places_knots
from fitproof.tables.formula.evaluation import Evaluation, computing, ordered
from fitproof.tables.formula.signatures import CALLS, EARLIER, STANDARDISERS, SUMMARIES, calls_in
from fitproof.tables.formula.smooth_basis import columns_at
from fitproof.tables.formula.variables import Columns, complete_rows

CATEGORICAL = signatures.CATEGORICAL
_POWERS: dict[object, str] = {2: "²", 3: "³", 4: "⁴"}


@dataclass
class Factor:
    """A checked expression, with the levels and transform state learnt from the fitted rows.

    Attributes
    ----------
    source, name : str
        The factor as a formula spells it, and as results show it.
    wrapper : str or None
        An outermost offset, basis such as poly, or maker of categories such as C.
        `argument` is what stands inside.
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
        wrapper, tree, options = _unwrapped(tree)
        variables = tuple(dict.fromkeys(expressions.check(tree, CALLS)))
        if not variables and wrapper != "offset":
            raise InputError(
                say(
                    f"{shown(name)} uses no column of the table.",
                    f"{shown(name)} 没有用到表格中的任何列。",
                )
            )
        column = variables[0] if isinstance(tree, ast.Name) and variables else None
        return cls(source, name, wrapper, tree, variables, options, column)

    def unlearnt(self) -> "Factor":
        """A copy that can learn without changing this one."""
        parsed = self.source, self.name, self.wrapper, self.argument, self.variables, self.options
        return Factor(*parsed, self.column)

    @property
    def title(self) -> str:
        """As a paper names it: x² for I(x^2), and without the calls that make it a factor."""
        if self.levels:
            return self.grouped_by
        match self.wrapper, expressions.function_name(self.argument), self.argument:
            case None, "I", ast.Call(_, [ast.BinOp(ast.Name(name), ast.Pow(), ast.Constant(k))]):
                if k in _POWERS and (name := expressions.unquote(name)).isidentifier():
                    return name + _POWERS[k]
        return self.name

    @property
    def grouped_by(self) -> str:
        """What its levels are levels of."""
        tree = self.argument
        while expressions.function_name(tree) in (*CATEGORICAL, "cut", "I"):
            assert isinstance(tree, ast.Call)
            if not tree.args:
                break
            tree = tree.args[0]
        return expressions.unquote(tree.id) if isinstance(tree, ast.Name) else ast.unparse(tree)

    @property
    def compared(self) -> list[str]:
        """The columns that the factor compares with a text, or whose labels it passes on."""
        if self.column:
            return []
        as_labels = bool(self.levels) or signatures.gives_labels(self.argument)
        return list(signatures.labelled_columns(self.argument, as_labels))

    @property
    def inputs(self) -> dict[str, ast.expr]:
        """What it is a function of, by name: columns, and apart from them lags and date parts."""

        def within(node: ast.AST) -> Iterator[tuple[str, ast.expr]]:
            if isinstance(node, ast.Name) and expressions.unquote(node.id) in self.variables:
                yield expressions.unquote(node.id), node
            elif isinstance(node, ast.Call) and node in apart:
                yield ast.unparse(node), node
            else:
                for child in ast.iter_child_nodes(node):
                    yield from within(child)

        apart = self.calls(*EARLIER, *signatures.DATE_PARTS)
        return dict(within(self.argument))

    def calls(self, *names: str) -> list[ast.Call]:
        """Those of these functions inside any wrapper, the inner ones first."""
        return [] if self.column else calls_in(self.argument, *names)

    @lazy
    def is_partial(self) -> bool:
        """Whether it may lack a value in a complete row, or have one in another."""
        if "levels" in self.options[1]:
            return True
        return not self.column and (bool(self.calls(*signatures.LISTERS)) or self.skips_cells)

    @property
    def skips_cells(self) -> bool:
        """Whether it may have a value in a row where one of its columns has none."""
        branches = map(signatures.skips_cells, self.calls("ifelse"))
        return bool(self.calls(*EARLIER, "is.na")) or any(branches)

    def gives_own_labels(self, columns: Columns) -> bool:
        """Whether its values are labels that no column holds as they are, or in that order."""
        if self.wrapper in CATEGORICAL and any(self.options):
            return True
        return not self.column and self._on(columns).holds_levels(self.argument)

    def known(self, columns: Columns) -> NDArray[np.bool_]:
        """For each of the table's rows, whether the factor has a value there."""
        rows = self._on(columns)
        known = rows.known(self.argument)
        if (order := self.options[1].get("levels")) is not None and known.any():
            found = rows.at(known.nonzero()[0]).levels(self.argument)
            known[known] = ordered(*found, order, None)[0] >= 0
        return known

    def is_beyond(self, columns: Columns) -> NDArray[np.bool_]:
        """Which rows lie outside the range of bs(). There `values` only extends its polynomials."""
        x, state = self.numbers(columns), self.state[self.source]
        return np.asarray((x < state["lower_bound"]) | (x > state["upper_bound"]))

    def _on(self, columns: Columns) -> Evaluation:
        return Evaluation(columns, self.state, is_learning=not self.width)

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
        if self.wrapper is None and self.column:
            has_levels = columns.holds_levels(self.column)
        else:
            has_levels = self.wrapper is None and self._on(columns).holds_levels(self.argument)
        if self.wrapper not in CATEGORICAL and not has_levels:
            if places_knots(self.wrapper, *self.options):
                count = len(self.numbers(columns))  # What stands inside learns from these rows.
                if len(pooled := self._on(columns).pooled(self.argument)) > count:
                    self.expand(pooled)
            values = self.values(columns)
            self.width = self._width_of(values)
            return values
        codes = self.learn_levels(columns)
        if len(self.levels) == 1:
            raise InputError(
                say(
                    f"{shown(self.name)} has only the level {shown(self.levels[0])} in the rows "
                    "used, so it has no effect to estimate. Leave it out of the formula.",
                    f"在所用的行中，{shown(self.name)} 只有 {shown(self.levels[0])} 一个水平，"
                    "没有可估计的效应。请将其从公式中去掉。",
                )
            )
        return codes

    def _width_of(self, values: NDArray[Any]) -> int:
        """A smooth's values are its argument alone, so its width is its table's."""
        if self.wrapper != "s":
            return len(values)
        columns = columns_at(values[0, :1], self.state[self.source])
        return len(columns) * bool(np.isfinite(columns).all())

    def learn_levels(self, columns: Columns) -> NDArray[np.intp]:
        """Take each distinct value for a level, and return each row's."""
        codes, observed = self._observed(columns)
        self.levels = list(observed)
        if len(observed) > 1 and any(self.options):
            order, reference = self.options[1].get("levels"), next(iter(self.options[0]), None)
            with computing(self.name):
                places, listing = ordered(np.arange(len(observed)), observed, order, reference)
            present = set(places.tolist())
            self.levels = [level for place, level in enumerate(listing) if place in present]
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
        advice = say(". Change the term, or leave that row out.", "。请修改该项，或去掉这一行。")
        columns.refuse(
            say(f"The term {shown(self.name)}", f"项 {shown(self.name)}"),
            values,
            ~np.isfinite(values),
            advice,
        )
        return values

    def expand(self, x: NDArray[np.float64]) -> NDArray[np.float64]:
        """The columns of poly(), bs() or ns()."""
        basis, state = BASES[str(self.wrapper)], self.state.setdefault(self.source, {})
        named = {key.replace(".", "_").lower(): each for key, each in self.options[1].items()}
        with computing(self.name):
            return basis(x, state, *self.options[0], **named)

    def _observed(self, columns: Columns) -> tuple[NDArray[np.intp], list[str]]:
        if self.column:
            return columns.levels(self.column)
        codes, labels = self._on(columns).levels(self.argument)
        return in_use(codes, labels, range(len(labels)))

    def places(self, columns: Columns) -> NDArray[np.intp]:
        """Each row's level, or -1 for one that was not learnt."""
        codes, labels = self._observed(columns)
        as_written = not self.column or columns.labels(self.column).dtype.kind == "O"
        return np.array(match_levels(labels, self.levels, as_written), np.intp)[codes]

    def _codes(self, columns: Columns) -> NDArray[np.intp]:
        if self.column:
            return columns.positions(self.column, self.levels)
        codes, labels = self._observed(columns)
        if (codes < 0).any():  # Such rows of a table are left out, but at= can ask for one.
            raise InputError(
                say(
                    f"{shown(self.name)} has no level for such a value. Choose one in its range.",
                    f"{shown(self.name)} 没有与该取值对应的水平。请在其范围内取值。",
                )
            )
        return columns.match(shown(self.name), codes, labels, self.levels, True)

    def evaluate(self, tree: ast.expr, columns: Columns) -> Any:
        """Numbers, whether finite or not. Labels are given by their codes."""
        rows = self._on(columns)
        is_labelled = self.levels and rows.holds_levels(tree)
        return rows.levels(tree)[0] if is_labelled else rows.numbers(tree)

    def to_dict(self) -> dict[str, Any]:
        """The factor in plain JSON types."""
        return {key: getattr(self, key) for key in ("source", "width", "levels", "state")}

    @classmethod
    def from_dict(cls, saved: dict[str, Any], in_grouping: bool = False) -> "Factor":
        """Restore a factor. Damage raises ValueError, TypeError or LookupError."""
        factor = cls.of(expressions.parse(expressions.tokenize(saved["source"])))
        factor.levels, factor.state = list(saved["levels"]), dict(saved["state"])
        factor.width = len(factor.levels) or 1
        for call in factor.calls(*STANDARDISERS):
            mean, spread = factor.state[ast.unparse(call)]
            if not (np.isfinite(mean) and 0 < spread < np.inf):
                raise ValueError(
                    say(
                        f"{shown(factor.name)} has a wrong mean or spread",
                        f"{shown(factor.name)} 的均值或标准差有误",
                    )
                )
        for call in factor.calls(*SUMMARIES):
            np.array(factor.state[ast.unparse(call)], np.float64)
        if factor.wrapper in BASES:
            state = factor.state[factor.source]
            before = repr(state)
            trial = factor.expand(np.array([state.get("lower_bound", 0.0)]))
            factor.width = (
                factor._width_of(trial) if repr(state) == before and np.isfinite(trial).all() else 0
            )
        distinct = {level for level in factor.levels if isinstance(level, str)}
        leveled = factor.wrapper in CATEGORICAL or (factor.levels and factor.wrapper is None)
        expected = max(factor.width, 2 - in_grouping) if leveled or in_grouping else 0
        if factor.width != saved["width"] or not len(distinct) == len(factor.levels) == expected:
            raise ValueError(
                say(
                    f"{shown(factor.name)} has the wrong levels or state",
                    f"{shown(factor.name)} 的水平或状态有误",
                )
            )
        return factor


def known_rows(
    table: Table, factors: Collection[Factor], pool: NDArray[np.bool_] | None = None
) -> NDArray[np.bool_]:
    """Which rows have a value of every factor."""
    known = complete_rows(
        table, {n: None for f in factors if not f.is_partial for n in f.variables}
    )
    for factor in (f for f in factors if f.is_partial):
        known &= factor.known(Columns(table, np.arange(0), pool=pool))
    return known


def _unwrapped(tree: ast.expr) -> tuple[str | None, ast.expr, tuple[list[Any], dict[str, Any]]]:
    """The outermost wrapper, what stands inside, and the constant arguments.

    For categories those are the reference level, and by keyword the levels' order.
    """
    wrapper = expressions.function_name(tree)
    if not (
        isinstance(tree, ast.Call) and tree.args and wrapper in (*CATEGORICAL, "offset", *BASES)
    ):
        return None, tree, ([], {})
    (inner, *arguments), keywords = tree.args, tree.keywords
    try:
        if wrapper in BASES or (wrapper == "offset" and not (arguments or keywords)):
            named = {str(each.arg): expressions.constant(each.value) for each in keywords}
            return wrapper, inner, ([*map(expressions.constant, arguments)], named)
        if wrapper != "offset":
            given = _category_options(tree)
            if "labels" in given:
                return None, tree, ([], {})
            reference = [given["ref"]] if "ref" in given else []
            order = {"levels": given["levels"]} if "levels" in given else {}
            if not order and (found := _unwrapped(inner))[0] in CATEGORICAL and not found[2][0]:
                inner, order = found[1], found[2][1]
            return wrapper, inner, (reference, order)
    except ValueError:
        pass
    raise InputError(
        say(
            f"The options in {shown(ast.unparse(tree))} are not allowed. Examples: poly(x, 2), "
            "poly(x, 2, raw=True), bs(x, df=5), C(group, Treatment('control')), "
            "factor(group, levels=c('low', 'high')), offset(log(t)).",
            f"{shown(ast.unparse(tree))} 中的选项无效。示例：poly(x, 2)、poly(x, 2, raw=True)、"
            "bs(x, df=5)、C(group, Treatment('control'))、"
            "factor(group, levels=c('low', 'high'))、offset(log(t))。",
        )
    )


def _category_options(call: ast.Call) -> dict[str, Any]:
    match call.args[1:], call.keywords:
        case [], []:
            return {}
        case [ast.Call(ast.Name("Treatment" | "contr.treatment"), inner, named)], []:
            (value,) = [*inner, *(keyword.value for keyword in named)]
            return {"ref": expressions.constant(value)}
    name = expressions.function_name(call)
    return signatures.arguments_of(
        ast.Call(ast.Name("factor"), call.args, call.keywords) if name == "C" else call
    )
