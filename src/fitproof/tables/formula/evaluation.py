"""The value of a checked expression in some rows of a table: numbers, or labels."""

import ast
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from fitproof.arrays import Floats, Indices, Mask
from fitproof.display.language import say
from fitproof.errors import InputError
from fitproof.tables.columns.cells import clean
from fitproof.tables.columns.labels import label_of, match_levels
from fitproof.tables.columns.table import Table, listed, shown
from fitproof.tables.formula import expressions, signatures
from fitproof.tables.formula.expressions import function_name, unquote
from fitproof.tables.formula.intervals import even_breaks, intervals
from fitproof.tables.formula.signatures import (
    CALLS,
    CATEGORICAL,
    DATE_PARTS,
    EARLIER,
    LISTERS,
    STANDARDISERS,
    SUMMARIES,
    arguments_of,
    text_of,
)
from fitproof.tables.formula.variables import Columns, complete_rows, crossed, factorize

Levels = tuple[Indices, list[str]]


@contextmanager
def computing(name: str) -> Iterator[None]:
    """A wrong option becomes an InputError that names the term."""
    try:
        with np.errstate(all="ignore"):
            yield
    except InputError:
        raise
    except (TypeError, ValueError) as error:
        cause = str(error).split("() ", 1)[-1].rstrip(".")
        own = getattr(error.args[0] if error.args else "", "chinese", "参数或取值有误").rstrip("。")
        english, chinese = f"Cannot compute {shown(name)}: {cause}.", f"无法计算 {name}：{own}。"
        raise InputError(say(english, chinese)) from None


@dataclass(frozen=True)
class Evaluation:
    """`state` holds, by call, what the fitted rows have taught. It grows while `is_learning`."""

    columns: Columns
    state: dict[str, Any]
    is_learning: bool

    def at(self, rows: Indices) -> "Evaluation":
        return replace(self, columns=Columns(self.columns.table, rows, pool=self.columns.pool))

    def known(self, node: ast.expr) -> Mask:
        """For each of the table's rows, whether the expression has a value there.

        None has where a cell is empty, before the first row, or outside the levels that are given.
        """
        table, name = self.columns.table, function_name(node)
        if isinstance(node, ast.Name) or expressions.compared_text(node):
            return complete_rows(table, expressions.check(node))
        found = np.ones(len(table), bool)
        if isinstance(node, ast.Call) and name == "ifelse":
            test, yes, no = map(arguments_of(node).__getitem__, ("test", "yes", "no"))
            found, truth = self.known(test), np.zeros(len(table), bool)
            truth[found] = self.at(found.nonzero()[0]).each(test)
            return found & np.where(truth, self.known(yes), self.known(no))
        for each in () if name in (*SUMMARIES, "is.na") else signatures.inside(node):
            found &= self.known(each)
        if isinstance(node, ast.Call) and name in EARLIER:
            earlier = self._earlier(node)
            return found[earlier] & (earlier >= 0) & (found | (name == "lag"))
        if isinstance(node, ast.Call) and name in LISTERS and found.any():
            rows = found.nonzero()[0]
            if name == "cut":  # Such a value as log(0) is refused only in a row that is used.
                rows = rows[np.isfinite(self.at(rows).each(arguments_of(node)["x"]))]
            found[rows] = self.at(rows).levels(node)[0] >= 0
        return found

    def numbers(self, node: ast.expr) -> Any:
        """One for each row, or one for all. They may be truth values, or not finite."""
        return expressions.evaluate(node, self._look_up, CALLS, self.columns.stated)

    def each(self, node: ast.expr) -> Any:
        return np.broadcast_to(self.numbers(node), len(self.columns.rows))

    def pooled(self, node: ast.expr) -> Floats:
        """The values to place knots and breaks by. As in R, other columns' gaps do not matter."""
        known = self.known(node) & (True if self.columns.pool is None else self.columns.pool)
        values = np.asarray(self.at(known.nonzero()[0]).each(node), np.float64)
        return values[np.isfinite(values)]

    def _look_up(self, node: ast.expr) -> Any:
        if isinstance(node, ast.Name):
            return self.columns.numbers(unquote(node.id))
        if comparison := expressions.compared_text(node):
            return text_matches(self.columns, *comparison, must_occur=self.is_learning)
        assert isinstance(node, ast.Call)
        with computing(ast.unparse(node)):
            return self._call(node, str(function_name(node)), arguments_of(node))

    def _call(self, call: ast.Call, name: str, given: dict[str, Any]) -> Any:
        if signatures.gives_labels(call):
            raise ValueError(say("it gives labels, not numbers", "它给出的是类别，而不是数值"))
        if name == "ifelse":
            test = self.numbers(given["test"])
            yes, no = (self._branch(given[key], False)[0] for key in ("yes", "no"))
            chosen = np.where(test, yes, no)
            return chosen if test.dtype == bool else np.where(np.isnan(test), np.nan, chosen)
        if name == "is.na":
            return ~self.known(given["x"])[self.columns.rows]
        if name in EARLIER:
            earlier, places = self._before(call)
            before = earlier.each(given["x"])[places]
            return before if name == "lag" else 1.0 * self.numbers(given["x"]) - before
        if name in SUMMARIES:
            return np.float64(float(self._summary(call, name, given)))
        if name in (*DATE_PARTS, "as.Date"):
            days = self._days(given["x"])
            return np.floor(days) if name == "as.Date" else _date_part(name, days)
        x = np.asarray(self.numbers(given["x"]), np.float64)
        if name in STANDARDISERS:
            return self._standardised(call, x)
        return np.round(x, given.get("digits", 0)) if name == "round" else np.trunc(x)

    def _branch(self, node: ast.expr, as_levels: bool) -> tuple[Any, list[str]]:
        """A branch of ifelse() needs no value in the rows that take the other."""
        known = self.known(node)[self.columns.rows]
        rows = self if known.all() else self.at(self.columns.rows[known])
        values, labels = rows.levels(node) if as_levels else (rows.each(node), [])
        padded = np.zeros(len(known), values.dtype)
        padded[known] = values
        return padded, labels

    def _summary(self, call: ast.Call, name: str, given: dict[str, Any]) -> Any:
        if (key := ast.unparse(call)) not in self.state and self.is_learning:
            shares = [given.get("probs", [0, 0.25, 0.5, 0.75, 1])] * (name == "quantile")
            summary: Any = SUMMARIES[name]
            self.state[key] = summary(self.pooled(given["x"]), *shares).tolist()
        return self.state[key]

    def _standardised(self, call: ast.Call, x: Floats) -> Any:
        key = ast.unparse(call)
        if self.is_learning and key not in self.state and np.isfinite(x).all():
            spread = 1.0
            if function_name(call) == "scale":
                spread = float(np.std(x, ddof=1)) if np.ptp(x) else 0.0
            if not 0 < spread < np.inf:
                raise ValueError(say(f"the spread is {spread:g}", f"标准差为 {spread:g}"))
            self.state[key] = [float(np.mean(x)), spread]
        # Nothing is learnt from values such as log(0), whose row is about to be refused.
        mean, spread = self.state.get(key, (0.0, np.where(np.isfinite(x), 1.0, np.nan)))
        return (x - mean) / spread

    def _earlier(self, call: ast.Call) -> Indices:
        """For each of the table's rows, the position of the one that it looks back to, or -1."""
        table, given = self.columns.table, arguments_of(call)
        steps = given.get("k", given.get("lag", 1))
        with computing(ast.unparse(call)):
            _check_earlier(table, steps)
        rows = np.arange(len(table))
        if "by" not in given:
            return np.maximum(rows - min(steps, len(rows)), -1)
        found, rows = np.full(len(rows), -1), rows[self.known(given["by"])]
        codes = self.at(rows).levels(given["by"])[0]
        order = np.argsort(codes, kind="stable")
        later, before = order[steps:], order[:-steps]
        found[rows[later]] = np.where(codes[later] == codes[before], rows[before], -1)
        return found

    def _before(self, call: ast.Call) -> tuple["Evaluation", Any]:
        """At the rows that are looked back to, in their order; and where each row finds its own."""
        rows = self._earlier(call)[self.columns.rows]
        if (rows[1:] > rows[:-1]).all():
            return self.at(rows), slice(None)
        rows, places = np.unique(rows, return_inverse=True)
        return self.at(rows), places

    def _days(self, node: ast.expr) -> Any:
        """Since 1970-01-01, by the clock of the column's own time zone."""
        if (text := text_of(node)) is not None:
            return expressions.days_in(text)
        if isinstance(node, ast.Call) and function_name(node) == "as.Date":
            return self.numbers(node)
        columns, name = self.columns, unquote(node.id) if isinstance(node, ast.Name) else None
        if name is not None and not len(columns.rows):
            return np.empty(0)
        if name is None or not columns.holds_dates(name) or columns.series(name).dtype.kind == "m":
            written = shown(ast.unparse(node))
            hint = "", ""
            if name is not None and columns.holds_levels(name):  # As in grade >= "high".
                hint = ". To choose levels, use == or %in%", "。选取水平请用 == 或 %in%"
            raise ValueError(
                say(f"{written} is no column of dates{hint[0]}", f"{written} 不是日期列{hint[1]}")
            )
        days, column = columns.numbers(name), columns.table.column(name)
        if (zone := getattr(column.dtype, "tz", None)) is None:
            return days
        moments = pd.DatetimeIndex(_moments(days), tz="UTC").tz_convert(zone).tz_localize(None)
        return (moments.to_numpy() - np.datetime64(0, "D")) / np.timedelta64(1, "D")

    def holds_levels(self, node: ast.expr) -> bool:
        if isinstance(node, ast.Name):
            return any(map(self.columns.holds_levels, expressions.check(node)))
        return signatures.gives_labels(node) or any(
            map(self.holds_levels, signatures.passed_on(node))
        )

    def levels(self, node: ast.expr) -> Levels:
        """Each row's code, and the labels in their order. Some of those may not occur."""
        if isinstance(node, ast.Name):
            return self.columns.levels(unquote(node.id))
        if (text := text_of(node)) is not None:
            return np.zeros(len(self.columns.rows), np.intp), [text]
        name = function_name(node)
        if isinstance(node, ast.Call) and (name == "lag" or self.holds_levels(node)):
            with computing(ast.unparse(node)):
                return self._levels(node, str(name), arguments_of(node))
        return factorize(pd.Series(self._finite(node)))

    def _finite(self, node: ast.expr) -> Any:
        values, advice = (
            self.each(node),
            say(". Change the term, or leave that row out.", "。请修改该项，或去掉这一行。"),
        )
        subject = say(f"The term {shown(ast.unparse(node))}", f"项 {shown(ast.unparse(node))}")
        self.columns.refuse(subject, values, ~np.isfinite(values), advice)
        return values

    def _levels(self, call: ast.Call, name: str, given: dict[str, Any]) -> Levels:
        if name == "lag":
            earlier, places = self._before(call)
            codes, labels = earlier.levels(given["x"])
            return codes[places], labels
        if name == "ifelse":
            (yes, first), (no, second) = (self._branch(given[key], True) for key in ("yes", "no"))
            codes = np.where(self._finite(given["test"]), yes, no + len(first))
            return _renamed(codes, first + second, sorted({*first, *second}))
        if name == "interaction":  # The first varies fastest.
            codes, mixes = crossed([self.levels(each) for each in given.values()][::-1])
            return codes, [".".join(mix[::-1]) for mix in mixes]
        key = ast.unparse(call)
        if name == "cut":
            codes, labels = intervals(self._finite(given["x"]), self._breaks(key, given), given)
        else:
            assert name in CATEGORICAL
            codes, labels = self.levels(given["x"])
            if "labels" in given and "levels" not in given and self.is_learning:
                self.state.setdefault(key, labels)
            order = given.get("levels", self.state.get(key))
            codes, labels = ordered(
                codes, labels, order, given.get("ref") if self.is_learning else None
            )
        if "labels" not in given:
            return codes, labels
        if not isinstance(given["labels"], list) or len(given["labels"]) != len(labels):
            count = len(labels)
            raise ValueError(say(f"it needs {count} labels", f"需要 {count} 个标签"))
        names = [label_of(each) for each in given["labels"]]
        return _renamed(codes, names, list(dict.fromkeys(names)))

    def _breaks(self, key: str, given: dict[str, Any]) -> Any:
        if isinstance(call := given["breaks"], ast.Call) and function_name(call) == "quantile":
            return self._summary(call, "quantile", arguments_of(call))
        if isinstance(breaks := expressions.constant(call), list):
            return breaks
        if key not in self.state and self.is_learning:
            self.state[key] = even_breaks(self.pooled(given["x"]), breaks)
        return self.state[key]


def ordered(codes: Indices, labels: list[str], order: Any, reference: Any) -> Levels:
    """With the levels in a given order, and any other as -1; and with a reference level first."""
    if order is not None:
        order = [label_of(each) for each in (order if isinstance(order, list) else [order])]
        places = match_levels(labels, order, exact_first=True)
        codes, labels = np.array([*places, -1], np.intp)[codes], order
    if reference is None:
        return codes, labels
    (place,) = match_levels([str(reference)], labels, exact_first=True)
    if place < 0:
        known = listed(labels)
        raise ValueError(say(f"the reference is none of {known}", f"参照水平不在 {known} 之中"))
    return _renamed(codes, labels, [labels[place], *labels[:place], *labels[place + 1 :]])


def _renamed(codes: Indices, names: Sequence[str], order: list[str]) -> Levels:
    places = {name: place for place, name in enumerate(order)}
    return np.array([*map(places.__getitem__, names), -1], np.intp)[codes], order


def _check_earlier(table: Table, steps: object) -> None:
    if type(steps) is not int or steps < 1:
        raise ValueError(say("the lag must be a whole number from 1 up", "滞后阶数须为正整数"))
    if table.is_piece:
        raise ValueError(
            say(
                "earlier rows are not known in a table that is read in pieces. Give --no-stream",
                "分块读取时无法得知前面的行，请使用 --no-stream",
            )
        )


def _moments(days: Floats) -> Any:
    return np.round(days * 86_400_000).astype(np.int64).astype("M8[ms]")


def _date_part(name: str, days: Floats) -> Floats:
    moments = _moments(days)

    def since_1970(unit: str) -> Any:
        return moments.astype(f"M8[{unit}]").astype(np.int64)

    match name:
        case "year":
            found = since_1970("Y") + 1970
        case "quarter" | "month":
            found = since_1970("M") % 12 // (3 if name == "quarter" else 1) + 1
        case "day":
            found = since_1970("D") - moments.astype("M8[M]").astype("M8[D]").astype(np.int64) + 1
        case "weekday":  # 1970 began on a Thursday.
            found = (since_1970("D") + 3) % 7 + 1
        case _:
            found = since_1970("h") % 24
    return np.asarray(found, np.float64)


def text_matches(columns: Columns, name: str, text: str, equal: bool, *, must_occur: bool) -> Mask:
    """Which rows hold the text, or unless `equal` which do not."""
    codes, labels = columns.levels(name)
    is_text = columns.labels(name).dtype.kind == "O"
    found = np.arange(len(labels)) == match_levels([clean(text)], labels, is_text)[0]
    if must_occur and not found.any():
        raise InputError(
            say(
                f"Column {shown(name)} has no {shown(text)}, only {listed(labels)}.",
                f"列 {shown(name)} 中没有 {shown(text)}，只有 {listed(labels)}。",
            )
        )
    return np.asarray(found[codes] == equal)
