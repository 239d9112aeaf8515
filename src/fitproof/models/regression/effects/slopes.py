"""Average marginal effects: the slope of each number, and the contrasts of each factor."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from fitproof.arrays import Floats, Indices, Mask
from fitproof.display.language import say
from fitproof.errors import InputError
from fitproof.inference.combinations import Combinations
from fitproof.models.regression.effects.quantities import Quantities
from fitproof.models.regression.effects.scenarios import Margins, Scenario, Shares
from fitproof.models.regression.effects.variables import STEP, Variable, argument, names_of
from fitproof.tables.columns.table import shown
from fitproof.tables.formula.variables import Columns, complete_rows
from fitproof.threads import own_threads

# A factor of more levels has its contrasts only on request: each is a pass over the rows.
MOST_LEVELS = 60
_MOST_ROWS = 100_000


@dataclass(frozen=True, eq=False)
class AverageEffects:
    """The numbers behind `Effects`.

    Attributes
    ----------
    changes
        For each row, its variable, and the level that it sets against the first; 0 for a slope.
    skipped, infinite
        The factors of too many levels, and the variables whose slope is infinite in some row.
    """

    index: pd.Index
    found: Combinations
    changes: list[tuple[Variable, int]]
    on_link: bool
    skipped: tuple[str, ...]
    infinite: tuple[str, ...]


def average_effects(
    margins: Margins,
    of: Any = None,
    at: Any = None,
    by: Any = None,
    scale: str = "response",
    per_log: bool = False,
) -> AverageEffects:
    """The rows go by variable, then by the values of `at`, by class, and by the groups of `by`.

    With `per_log`, a slope is against the number's natural logarithm.
    """
    fit, on_link, fixed = margins.fit, is_link(scale), margins.coded(at)
    chosen = [margins.variable(name) for name in dict.fromkeys(names_of(of))]
    margins.require_movable(chosen := chosen or margins.movable or margins.listed)
    skipped = [each for each in chosen if of is None and len(each.levels) > MOST_LEVELS]
    shares, groups = _groups(margins, names_of(by))
    outputs = list(fit.family.outputs[int(on_link) :] if fit.family.equations > 1 else ())
    outputs = outputs if on_link else list(fit.family.outputs)
    changes = [(v, k) for v in chosen if v not in skipped for k in range(1, len(v.levels)) or [0]]
    if not changes:
        raise InputError(
            say(
                f"The model has no variable of at most {MOST_LEVELS} levels, so it has no effects "
                "to list. Name a wider factor with of=.",
                f"模型中没有不超过 {MOST_LEVELS} 个水平的变量，无边际效应可列。"
                "水平更多的因子请用 of= 指定。",
            )
        )
    points = np.prod([len(values) for values in fixed.values()], dtype=float)
    require_few(len(changes) * points * max(len(outputs), 1) * shares.count, _MOST_ROWS)
    parts: dict[tuple[Variable, int], list[Quantities]] = {change: [] for change in changes}
    with own_threads():
        for point in itertools.product(*fixed.values()):
            scenario = margins.at(dict(zip(fixed, map(np.asarray, point), strict=True)))
            for variable in dict.fromkeys(each for each, _ in changes):
                for level, part in _effects_of(scenario, variable, shares, on_link, per_log):
                    parts[variable, level].append(part)
        found = Quantities.stacked([part for each in parts.values() for part in each]).judged(fit)
    axes = [pd.DataFrame({"effect": [_label(*change) for change in changes]})]
    axes += [pd.DataFrame({v.name: v.labelled(values)}) for v, values in fixed.items()]
    axes += [pd.DataFrame({fit.response: outputs})] * bool(outputs) + groups
    infinite = [
        v.name for (v, _), own in parts.items() if any(np.isnan(q.values).any() for q in own)
    ]
    rows = [change for change in changes for _ in range(len(found.estimate) // len(changes))]
    return AverageEffects(
        crossed(axes), found, rows, on_link, tuple(v.name for v in skipped), tuple(infinite)
    )


def is_link(scale: object) -> bool:
    if scale not in ("response", "link"):
        raise InputError(
            say(
                f'scale must be "response" or "link", not {shown(scale)}.',
                f'scale 应为 "response" 或 "link"，而不是 {shown(scale)}。',
            )
        )
    return scale == "link"


def require_few(rows: float, limit: int) -> None:
    if rows > limit:
        raise InputError(
            say(
                f"That takes {rows:,.0f} combinations of values, past the limit of {limit:,}. "
                "Ask for fewer variables, or fix some of them with at=.",
                f"这需要 {rows:,.0f} 种取值组合，超过了 {limit:,} 的上限。"
                "请减少变量，或用 at= 固定其中一部分。",
            )
        )


def crossed(axes: Sequence[pd.DataFrame]) -> pd.Index:
    """Every row of each frame with every row of the next, the last varying fastest."""
    places = np.indices([len(axis) for axis in axes]).reshape(len(axes), -1)
    named = [
        (name, column.to_numpy()[own])
        for axis, own in zip(axes, places, strict=True)
        for name, column in axis.items()
    ]
    if len(named) == 1:
        return pd.Index(named[0][1], name=named[0][0])
    return pd.MultiIndex.from_arrays([v for _, v in named], names=[name for name, _ in named])


def _label(variable: Variable, level: int) -> str:
    if not level or variable.is_binary:
        return variable.name
    return f"{variable.name}: {variable.levels[level]} - {variable.levels[0]}"


def _groups(margins: Margins, names: list[Any]) -> tuple[Shares, list[pd.DataFrame]]:
    """The groups that occur. Any column of the table may make them, and its gaps are a group."""
    cells: Indices = np.zeros(len(margins.copies), np.intp)
    labels = []
    for name in names:
        if name in margins.variables and (variable := margins.variables[name]).levels:
            codes, levels = variable.values, list(variable.levels)
        else:
            codes, levels = _levels(Columns(margins.fit.training.table, margins.columns.rows), name)
        cells = np.unique(cells * len(levels) + codes, return_inverse=True)[1]
        labels.append(np.array(levels, object)[codes])
    firsts = np.unique(cells, return_index=True)[1] if names else cells[:1]
    frame = pd.DataFrame({name: each[firsts] for name, each in zip(names, labels, strict=True)})
    return Shares.within(cells, margins.copies, len(firsts)), [frame] * bool(names)


def _levels(columns: Columns, name: str) -> tuple[Indices, list[str]]:
    columns.table.require([name])
    is_filled = complete_rows(columns.table, [name])[columns.rows]
    known, levels = Columns(columns.table, columns.rows[is_filled]).levels(name)
    codes = np.full(len(is_filled), len(levels))
    codes[is_filled] = known
    return codes, [*levels, "-"]


def _effects_of(
    scenario: Scenario, variable: Variable, shares: Shares, on_link: bool, per_log: bool
) -> Iterator[tuple[int, Quantities]]:
    if variable.levels:
        first = scenario.shifted({variable: np.array(0)})
        for level in range(1, len(variable.levels)):
            other = scenario.shifted({variable: np.array(level)})
            yield level, scenario.average(shares, on_link, [(other, 1.0), (first, -1.0)])
        return
    above, below = _neighbours(scenario, variable)
    unit = scenario.of(variable) if per_log else 1
    factor = unit / np.where(above > below, above - below, np.nan)
    upper, lower = (scenario.shifted({variable: x}) for x in (above, below))
    yield 0, scenario.average(shares, on_link, [(upper, factor), (lower, -factor)])


def _neighbours(scenario: Scenario, variable: Variable) -> tuple[Floats, Floats]:
    """Where to take each row's difference. The two are the same where its slope is infinite.

    A row at a jump, or at the edge of a function's domain, looks to one side. One that is near a
    pole, as a small x is in log(x), takes a step in proportion to its own size.
    """
    x = scenario.of(variable)
    floor = 1e3 * np.spacing(np.abs(x))
    step = np.maximum(STEP * variable.values.std(), floor)
    factors = [f for f in scenario.factors_with([variable], False) if not f.column]
    factors = [] if variable.factor else factors
    if not factors:
        return x + step, x - step

    def moves(shift: Floats) -> Floats:
        columns = scenario.with_columns({variable: x + shift})
        there = np.array([1.0 * argument(factor, columns) for factor in factors])
        return np.asarray(there - here)

    def is_straight(shift: Floats) -> Mask:
        """Half a step makes half the move. It makes all of a jump, and 0.7 of a root's at zero."""
        return np.asarray((np.abs(moves(shift / 2)) <= 0.6 * np.abs(moves(shift))).all(axis=0))

    here = np.array([1.0 * argument(factor, scenario.columns) for factor in factors])
    fitted = [argument(factor, scenario.margins.columns) for factor in factors]
    usual = 10 * STEP * np.array([each.std() for each in fitted])[:, None]
    is_steep = ~(np.maximum(np.abs(moves(step)), np.abs(moves(-step))) <= usual).all(axis=0)
    if not is_steep.any():
        return x + step, x - step
    step = np.where(is_steep & (x != 0), np.clip(STEP * np.abs(x), floor, step), step)
    rises, falls = ~is_steep | is_straight(step), ~is_steep | is_straight(-step)
    return x + step * rises, x - step * falls
