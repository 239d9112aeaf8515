"""Learn a formula's levels and transforms from every chunk of a table."""

import ast
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from fitproof.arrays import Floats
from fitproof.display.language import say
from fitproof.errors import InputError
from fitproof.operators.chunked import Chunked
from fitproof.operators.summaries import Triangle
from fitproof.tables.columns.cells import is_text
from fitproof.tables.columns.dates import as_moments
from fitproof.tables.columns.labels import label_of
from fitproof.tables.columns.table import Table, shown
from fitproof.tables.formula.bases import BASES, places_knots
from fitproof.tables.formula.coding import MAX_COLUMNS
from fitproof.tables.formula.design import ModelData, model_data
from fitproof.tables.formula.expressions import function_name
from fitproof.tables.formula.factors import CATEGORICAL, Factor
from fitproof.tables.formula.parsing import Formula
from fitproof.tables.formula.rows import choose_rows
from fitproof.tables.formula.signatures import (
    DATE_PARTS,
    EARLIER,
    LISTERS,
    STANDARDISERS,
    SUMMARIES,
    gives_labels,
)
from fitproof.tables.formula.subset import Subset
from fitproof.tables.formula.variables import Columns
from fitproof.tables.stream.chunks import all_numbers, joined

# A fit to this many rows starts Newton's method close to the whole table's. A few distinct values
# show that a column can bear a basis.
SAMPLE_ROWS, _DISTINCT = 20_000, 32
# Under this sign a survey keeps a column's cells as they were typed. No header has it.
_TYPED = "\0"


@dataclass(frozen=True, eq=False)
class Survey:
    """Rows that stand for a table: a random sample, and a row for each level and extreme.

    Attributes
    ----------
    luck
        Each row's random number. The sample is those of least luck; the others have none.
    ranged
        The columns whose extremes and first distinct values are kept, however rare they are.
    like
        One of the chunks, without its rows. It has the columns' kinds.
    """

    frame: pd.DataFrame
    luck: Floats
    keys: tuple[tuple[str, ...], ...]
    ranged: tuple[str, ...]
    like: Table

    def __add__(self, other: "Survey") -> "Survey":
        frame = joined([self._typed_like(other), other._typed_like(self)])
        return replace(self, frame=frame, luck=np.append(self.luck, other.luck)).thinned()

    def _typed_like(self, other: "Survey") -> pd.DataFrame:
        """Beside a CSV file's typed cells, those of a Parquet file are their values' labels."""
        lacking = other.frame.columns.difference(self.frame.columns)
        cells = {n: self.frame[n.removeprefix(_TYPED)].map(label_of, "ignore") for n in lacking}
        return self.frame.assign(**cells)

    def thinned(self) -> "Survey":
        is_drawn = self.luck <= np.sort(self.luck)[:SAMPLE_ROWS].max()
        is_kept = is_drawn.copy()
        for column in (self.frame[name] for name in self.ranged):
            is_kept[[column.argmin(), column.argmax()]] = True
            is_kept[np.flatnonzero(~column.duplicated())[:_DISTINCT]] = True
        for names in self.keys:
            typed = [_TYPED + name for name in names if _TYPED + name in self.frame]
            is_first = ~self.frame.duplicated([*names, *typed]).to_numpy()
            if is_first.sum() > MAX_COLUMNS:
                raise InputError(
                    say(
                        f"{shown(names[0])} has more than {MAX_COLUMNS:,} different values, like "
                        "an identifier. That is the limit for a factor.",
                        f"{shown(names[0])} 有超过 {MAX_COLUMNS:,} 个不同的值，像是编号，"
                        "已超出因子水平数的上限。",
                    )
                )
            is_kept |= is_first
        return replace(
            self, frame=self.frame[is_kept], luck=np.where(is_drawn, self.luck, np.inf)[is_kept]
        )


@dataclass(frozen=True, eq=False)
class Plan:
    """A formula with its further columns by role, before anything is learnt.

    `keys` are `level_keys`, and `dated` says of each column of no levels whether it holds dates.
    """

    formula: str
    parsed: Formula
    extras: Mapping[str, str]
    response_has_levels: bool
    subset: Subset | None = None
    keys: tuple[tuple[str, ...], ...] = ()
    dated: Mapping[str, bool] = field(default_factory=dict)

    @property
    def factors(self) -> list[Factor]:
        return list(self.parsed.factors.values())

    @property
    def used(self) -> list[str]:
        return self.parsed.variables

    @property
    def columns(self) -> list[str]:
        tested = self.subset.variables if self.subset else []
        return list(dict.fromkeys([*self.used, *self.extras.values(), *tested]))

    @property
    def conditions(self) -> tuple[Factor, ...]:
        return self.subset.parts if self.subset else ()

    @property
    def labelled(self) -> list[str]:
        """The columns that tell rows apart, whatever they hold."""
        own = [f.column for f in self.factors if f.wrapper in CATEGORICAL and f.column]
        own += [name for factor in (*self.factors, *self.conditions) for name in factor.compared]
        classes = self.parsed.response.column if self.response_has_levels else None
        return list(dict.fromkeys([*own, *filter(None, [self.extras.get("cluster"), classes])]))

    def kept(self, table: Table) -> tuple[Columns, int, int]:
        """A chunk's rows that count, how many lack a value, and how many the subset leaves out."""
        table.require(self.columns)
        sources = {role: (table, name) for role, name in self.extras.items()}
        columns, dropped, excluded = choose_rows(table, self.parsed, sources, self.subset, True)
        rows, numbers = columns.rows, all_numbers(table)
        for name, is_dated in self.dated.items() if len(rows) else ():
            if (name not in numbers and columns.holds_dates(name)) != is_dated:
                advice = say(
                    f", but {'dates' if is_dated else 'numbers'} in the first rows.",
                    f"，但开头几行是{'日期' if is_dated else '数值'}。",
                )
                columns.refuse(
                    say(f"Column {shown(name)}", f"列 {shown(name)}"),
                    columns.series(name),
                    rows >= 0,
                    advice,
                )
        return columns, dropped, excluded

    def knowing(self, samples: Mapping[str, Table]) -> "Plan":
        """With each column's kind, from its first values."""
        seen = {name: Columns(table, np.arange(len(table))) for name, table in samples.items()}
        keys = self.level_keys(seen)
        plain = (n for n in self.used if n in seen and not any(n in key for key in keys))
        return replace(self, keys=keys, dated={n: seen[n].holds_dates(n) for n in plain})

    def obstacle(self) -> str | None:
        if self.parsed.is_grouped:
            return say("A formula with a bar or s()", "含竖线或 s() 的公式")
        # A block has one weight a row, which a group's trials take.
        if self.parsed.roles and (self.parsed.roles != ("failures",) or "weights" in self.extras):
            left, is_weighted = self.parsed.left, "failures" in self.parsed.roles
            return say(f"{left} with weights", f"带权重的 {left}") if is_weighted else left
        for factor in self.factors:
            if places_knots(factor.wrapper, *factor.options):
                instead = "knots=" if factor.wrapper == "bs" else "knots= and Boundary.knots="
                return say(
                    f"{factor.name}, whose knots are quantiles (give {instead} in place of df),",
                    f"以分位数为节点的 {factor.name}（请用 {instead} 代替 df）",
                )
        for factor in self.parsed.evaluated:
            is_category = factor.wrapper in CATEGORICAL
            if (
                factor.skips_cells
                or factor.calls(*SUMMARIES)
                or gives_labels(factor.argument)
                or (is_category and factor.calls(*DATE_PARTS))
                or (factor is self.parsed.response and any(factor.options))
            ):
                return factor.name
        for factor in self.conditions:
            if factor.calls(*EARLIER, *SUMMARIES, *STANDARDISERS, *LISTERS):
                return factor.name
        if _standardisers(self.parsed.response) or any(
            _standardisers(f) and f.wrapper in CATEGORICAL for f in self.factors
        ):
            return say(
                "scale() or center() in the response, or inside C(),",
                "因变量或 C() 中的 scale()、center()",
            )
        return None

    def level_keys(self, seen: Mapping[str, Columns]) -> tuple[tuple[str, ...], ...]:
        """The columns whose distinct values decide some factor's levels."""
        keys = [f.variables for f in self.factors if f.wrapper in CATEGORICAL]
        keys += [self.parsed.response.variables] * self.response_has_levels
        keys += [(name,) for f in self.factors for name in f.compared]
        bare = (f.column for f in self.factors if f.column and f.wrapper is None)
        return (
            *keys,
            *((name,) for name in bare if name in seen and seen[name].holds_levels(name)),
        )

    def needs_survey(self, table: Table) -> bool:
        has_text = any(is_text(table.frame[name]) for name in self.used) or any(self.dated.values())
        return has_text or bool(self.keys) or any(f.wrapper == "bs" for f in self.factors)


def _standardisers(factor: Factor) -> list[ast.Call]:
    return factor.calls(*STANDARDISERS)


def survey_of(plan: Plan, seed: int, table: Table) -> Survey | None:
    columns = plan.kept(table)[0]
    if not len(columns.rows):
        return None
    frame = table.frame.iloc[columns.rows][plan.columns].reset_index(drop=True)
    # Text that is no factor is turned into numbers here, where a fault can still be placed.
    keys = plan.keys
    for name, is_dated in plan.dated.items():
        numbers = columns.numbers(name)
        frame[name] = as_moments(numbers) if is_dated else numbers
    for name in (name for name in plan.labelled if name in table.typed):
        frame[_TYPED + name] = table.typed[name].iloc[columns.rows].array
    for role, name in plan.extras.items():
        if role == "exposure":
            columns.refuse(
                say(f"Column {shown(name)}", f"列 {shown(name)}"),
                frame[name],
                columns.numbers(name) <= 0,
                say(", but an exposure must be above zero.", "，但暴露量必须大于零。"),
            )
    for factor in (
        f
        for f in [plan.parsed.response, *plan.factors]
        if not (f.column or _standardisers(f) or f.compared)
    ):
        factor.numbers(columns)
    luck = np.random.default_rng([seed, *table.key]).random(len(frame))
    varied = [plan.parsed.response, *(f for f in plan.factors if not f.column or f.wrapper)]
    ranged = dict.fromkeys(n for f in varied for n in f.variables if n in plan.dated)
    return Survey(frame, luck, keys, tuple(ranged), table.rows(np.arange(0))).thinned()


def learn(plan: Plan, chunks: Chunked, survey: Survey, headers: Iterable[str]) -> ModelData:
    """The survey's rows as model data, under an encoder whose state is that of all the rows."""
    # A column that the formula only takes away must still be there, and "." follows their order.
    names = [n for n in dict.fromkeys(headers) if n in survey.frame or n in plan.formula]
    frame = survey.frame.reset_index(drop=True)
    typed = {name: frame[_TYPED + name] for name in plan.labelled if _TYPED + name in frame}
    table = replace(survey.like, frame=frame.reindex(columns=names), typed=typed, lines=None)
    table = replace(table, is_piece=False, is_from_text=True)  # Totals have been seen to.
    data = model_data(plan.formula, table, plan.extras, plan.response_has_levels)
    factors = list(data.encoder.factors.values())
    # Inner transforms come first, as each is learnt from what those inside it give.
    queues = [
        [
            *_standardisers(f),
            *[None] * (f.wrapper in BASES and f.wrapper != "ns" and bool(f.state[f.source])),
        ]
        for f in factors
    ]
    for depth in range(max(map(len, queues), default=0)):
        tasks = [
            (f, queue[depth])
            for f, queue in zip(factors, queues, strict=True)
            if depth < len(queue)
        ]
        found = chunks.sum(partial(_moments, plan, tasks))
        for (factor, call), summary in zip(tasks, found, strict=True):
            _settle(factor, call, summary)
    columns = Columns(table, data.rows)
    matrix, offset = data.encoder.assemble({f.source: f.values(columns) for f in factors}, columns)
    return replace(data, matrix=matrix, offset=offset)


def _moments(
    plan: Plan, tasks: list[tuple[Factor, ast.Call | None]], table: Table
) -> tuple[Any, ...] | None:
    columns, found = plan.kept(table)[0], list[Any]()
    if not len(columns.rows):
        return None
    for factor, call in tasks:
        if call is not None:
            values = np.broadcast_to(factor.evaluate(call.args[0], columns), len(columns.rows))
            columns.refuse(
                say(f"The term {shown(factor.name)}", f"项 {shown(factor.name)}"),
                values,
                ~np.isfinite(values),
                ".",
            )
            found.append(
                Triangle.of(values[:, None], None, np.array(factor.state[ast.unparse(call)][:1]))
            )
            continue
        x = factor.numbers(columns)
        if factor.wrapper == "bs":
            found.append([float(x.min()), float(x.max())])
        else:  # The sample's polynomials are nearly orthogonal on all the rows too.
            basis, centre = factor.expand(x).T, factor.state[factor.source]["alpha"][0]
            block = np.column_stack(
                [basis, (x - centre)[:, None] * np.column_stack([np.ones(len(x)), basis])]
            )
            found.append(Triangle.of(block, None, np.zeros(block.shape[1])))
    return tuple(found)


def _settle(factor: Factor, call: ast.Call | None, summary: Any) -> None:
    if call is not None:
        spread = (
            abs(summary.R[1, 1]) / np.sqrt(summary.weight - 1)
            if function_name(call) == "scale"
            else 1.0
        )
        factor.state[ast.unparse(call)] = [
            float(summary.shift[0] + summary.offsets[0]),
            float(spread),
        ]
        return
    state = factor.state[factor.source]
    if factor.wrapper == "bs":
        ends = {state["lower_bound"]: min(summary), state["upper_bound"]: max(summary)}
        state["knots"] = [ends.get(knot, knot) for knot in state["knots"]]
        state["lower_bound"], state["upper_bound"] = min(summary), max(summary)
        return
    # Multiplying by x is tridiagonal in the orthonormal polynomials, and that is their recurrence.
    size = factor.width + 1
    jacobi = summary.R[:size, size:] @ np.linalg.inv(summary.R[:size, :size])
    state["alpha"] = (state["alpha"][0] + jacobi.diagonal()[: len(state["alpha"])]).tolist()
    state["norms2"] = (summary.weight * np.cumprod([1, *jacobi.diagonal(-1) ** 2])).tolist()
