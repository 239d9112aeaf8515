"""The parts of a formula that are no predictors: cbind(), Surv() and strata().

Each gives its values a role, under which `ModelData.extras` holds them.
"""

import ast
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fitproof.display.language import say
from fitproof.errors import InputError
from fitproof.tables.formula.expressions import function_name
from fitproof.tables.formula.factors import Factor
from fitproof.tables.formula.variables import Columns, crossed

RESPONSE = "response"
# For each call on the left, its forms: the role of each argument, under R's keyword for it.
_LEFT_SIDES = {
    "cbind": [{"successes": RESPONSE, "failures": "failures"}],
    "Surv": [
        {"time": RESPONSE, "event": "event"},
        {"time": "entry", "time2": RESPONSE, "event": "event"},
    ],
}
_EXAMPLES = {
    "cbind": "cbind(successes, failures)",
    "Surv": "Surv(time, status), Surv(start, stop, event)",
}
# Calls that stand as a term on the right, and sort the rows into groups.
GROUPINGS = ("strata",)
_WRITTEN = {
    "failures": "cbind(successes, failures)",
    "event": "Surv()",
    "entry": "Surv(start, stop, event)",
    "strata": "strata()",
}
_FAMILIES = {"failures": "binomial", "event": "cox", "entry": "cox", "strata": "cox"}


def left_side(tree: ast.expr) -> dict[str, Factor]:
    """The response, and whatever else the left side holds, by role."""
    name = function_name(tree)
    if not isinstance(tree, ast.Call) or name not in _LEFT_SIDES:
        return {RESPONSE: Factor.of(tree)}
    named = {each.arg: each.value for each in tree.keywords}
    for form in _LEFT_SIDES[name]:
        unnamed = [keyword for keyword in form if keyword not in named]
        if len(unnamed) == len(tree.args) and named.keys() <= form.keys():
            given = named | dict(zip(unnamed, tree.args, strict=True))
            return {role: Factor.of(given[keyword]) for keyword, role in form.items()}
    raise InputError(
        say(
            f"Cannot read {ast.unparse(tree)}. Write it as {_EXAMPLES[name]}.",
            f"无法识别 {ast.unparse(tree)}。正确的写法是 {_EXAMPLES[name]}。",
        )
    )


def refuse_roles(roles: Iterable[str], taken: Iterable[str], model: str) -> None:
    """Raise InputError for the first of a formula's roles that a model has no use for."""
    for role in (role for role in roles if role not in taken):
        written, family = _WRITTEN[role], _FAMILIES[role]
        raise InputError(
            say(
                f'The {model} model has no use for {written}. That is for family="{family}" '
                f"(--family {family}).",
                f'{model} 模型不能使用 {written}。该写法适用于 family="{family}"'
                f"（--family {family}）。",
            )
        )


def refuse_repeats(roles: Iterable[str], given: Iterable[str]) -> None:
    for role in (role for role in roles if role in given):
        raise InputError(
            say(
                f"{role} is given twice: by {_WRITTEN[role]} in the formula, and by {role}=. "
                "Keep one.",
                f"{role} 指定了两次：公式中有 {_WRITTEN[role]}，又给出了 {role}=。请只保留一处。",
            )
        )


@dataclass(frozen=True, eq=False)
class Grouping:
    """The groups that some columns or expressions make together. Each part learns its levels."""

    source: str
    parts: tuple[Factor, ...]

    @classmethod
    def of(cls, call: ast.Call) -> "Grouping":
        source = ast.unparse(call)
        if call.keywords or not call.args:
            example = f"{function_name(call)}(g, h)"
            raise InputError(
                say(
                    f"Cannot read {source}. Give it one or more columns, as in {example}.",
                    f"无法识别 {source}。括号内应为一个或多个列名，如 {example}。",
                )
            )
        return cls(source, tuple(map(Factor.of, call.args)))

    @property
    def variables(self) -> tuple[str, ...]:
        return tuple({name: None for part in self.parts for name in part.variables})

    @property
    def name(self) -> str:
        return ", ".join(part.name for part in self.parts)

    @property
    def title(self) -> str:
        """As a term of a formula."""
        return ":".join(part.name for part in self.parts)

    def unlearnt(self) -> "Grouping":
        return Grouping(self.source, tuple(part.unlearnt() for part in self.parts))

    def codes(self, columns: Columns) -> tuple[NDArray[np.intp], list[str]]:
        """Learn the levels. Gives each row's group, and the labels that occur."""
        return self._crossed([part.learn_levels(columns) for part in self.parts])

    def places(self, columns: Columns, known: Sequence[str]) -> NDArray[np.intp]:
        """For new rows, each one's place among some of those labels, or -1."""
        codes = np.array([part.places(columns) for part in self.parts])
        found, is_seen = np.full(len(columns.rows), -1), (codes >= 0).all(axis=0)
        cells, labels = self._crossed(list(codes[:, is_seen]))
        places = dict(zip(known, range(len(known)), strict=True))
        found[is_seen] = np.array([places.get(label, -1) for label in labels], np.intp)[cells]
        return found

    def learn(self, columns: Columns) -> pd.Series:
        """Each row's group, as a categorical of the labels that occur."""
        codes, labels = self.codes(columns)
        groups = pd.Categorical.from_codes(codes, pd.Index(labels))
        return pd.Series(groups, columns.index, name=self.name)

    def positions(self, columns: Columns, known: list[str]) -> NDArray[np.intp]:
        """For new rows, each one's place among the labels that `learn` gave."""
        found = self._crossed([part.values(columns) for part in self.parts])
        return columns.match(self.source, *found, known, True)

    def labels_under(self, titles: Mapping[str, str], columns: Columns) -> list[str]:
        """The labels that `learn` gave for these rows, with titles for the parts' names."""
        parts = tuple(replace(part, name=titles[part.name]) for part in self.parts)
        return Grouping(self.source, parts)._crossed([p.values(columns) for p in parts])[1]

    def _crossed(self, codes: list[NDArray[np.intp]]) -> tuple[NDArray[np.intp], list[str]]:
        if len(self.parts) == 1:
            return codes[0], self.parts[0].levels
        pairs = zip(self.parts, codes, strict=True)
        cells, mixes = crossed([(own, [f"{p.name}={v}" for v in p.levels]) for p, own in pairs])
        return cells, [", ".join(mix) for mix in mixes]

    def to_dict(self) -> dict[str, Any]:
        return {"source": self.source, "parts": [part.to_dict() for part in self.parts]}

    @classmethod
    def from_dict(cls, saved: dict[str, Any]) -> "Grouping":
        parts = tuple(Factor.from_dict(part, in_grouping=True) for part in saved["parts"])
        return cls(str(saved["source"]), parts)
