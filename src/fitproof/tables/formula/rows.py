"""Which of a table's rows a model fits, and notes on the others."""

from collections.abc import Sequence

import numpy as np

from fitproof.display.language import say
from fitproof.errors import InputError
from fitproof.tables.columns.table import Table, shown
from fitproof.tables.formula.attrition import Attrition
from fitproof.tables.formula.factors import known_rows
from fitproof.tables.formula.parsing import Formula
from fitproof.tables.formula.subset import Subset
from fitproof.tables.formula.variables import Columns, complete_rows


def choose_rows(
    table: Table,
    parsed: Formula,
    sources: dict[str, tuple[Table, str]],
    subset: Subset | None,
    may_be_none: bool = False,
) -> tuple[Columns, int, int]:
    """The rows to fit, and how many are left out for a missing value, and by the subset."""
    used, failures = parsed.variables, parsed.beside.get("failures")
    counted = np.ones(len(table), bool) if subset is None else subset.chosen(table)
    excluded = 0 if subset is None else len(table) - int(counted.sum())
    if subset and excluded and excluded == len(table) and not may_be_none:
        raise subset.refusal()
    if "weights" in sources:
        source, name = sources["weights"]
        columns = Columns(source, np.flatnonzero(complete_rows(source, [name]) & counted))
        weights = columns.numbers(name)
        advice = say(". Weights cannot be negative.", "。权重不能为负。")
        columns.refuse(
            say(f"Column {shown(name)}", f"列 {shown(name)}"), weights, weights < 0, advice
        )
        counted[columns.rows[weights == 0]] = False
    complete = known_rows(table, parsed.evaluated, counted)
    for source, name in sources.values():
        complete &= complete_rows(source, [name])
    if failures:  # A group's weight is its number of trials.
        columns = Columns(table, np.flatnonzero(complete & counted))
        is_empty = (parsed.response.numbers(columns) == 0) & (failures.numbers(columns) == 0)
        counted[columns.rows[is_empty]] = False
    rows = (complete & counted).nonzero()[0]
    if not (may_be_none or len(rows)):
        cause = (
            say("every weight is zero or missing", "所有权重都为零或缺失")
            if len(counted)
            else say("the table has no rows", "表格中没有数据行")
        )
        if counted.any() and (subset or not complete.any()):
            lost = Attrition.of([*((table, n) for n in used), *sources.values()], 0, len(table))
            terms = [f.name for f in parsed.evaluated if f.is_partial]
            lacking = ", ".join(filter(None, [lost.worst[0], *terms]))
            cause = say(
                f"each one lacks a value in one of {lacking}", f"每一行在 {lacking} 中都有缺失值"
            )
        raise InputError(
            say(f"No rows are left to fit: {cause}.", f"没有可用于拟合的行：{cause}。")
        )
    return Columns(table, rows, pool=counted), int(np.count_nonzero(counted)) - len(rows), excluded


def valueless_terms(table: Table, parsed: Formula, chosen: Columns) -> tuple[str, ...]:
    """Those that have no value in some row whose cells are there, as lag() has in the first."""
    columns = Columns(table, np.arange(0), pool=chosen.pool)
    pool = True if chosen.pool is None else chosen.pool
    return tuple(
        f.name
        for f in parsed.evaluated
        if f.is_partial and (pool & complete_rows(table, f.variables) & ~f.known(columns)).any()
    )


def left_out(
    dropped: int, weightless: int, dated: Sequence[str], valueless: Sequence[str] = ()
) -> list[str]:
    """Notes on the rows that were not fitted, and on columns of dates."""
    terms = ", ".join(valueless)
    lacking = (f", or no value of {terms}", f"或 {terms} 没有取值") if terms else ("", "")
    causes = [
        (dropped, f"a missing value{lacking[0]}", f"含有缺失值{lacking[1]}"),
        (weightless, "a weight of zero", "权重为零"),
    ]
    notes = [
        say(
            f"{n} {'row' if n == 1 else 'rows'} left out for {english}.",
            f"有 {n} 行因{chinese}而未参与拟合。",
        )
        for n, english, chinese in causes
        if n
    ]
    return [*notes, *map(_date_note, dated)]


def _date_note(name: str) -> str:
    return say(
        f"Column {shown(name)} counts in days, with dates measured from 1970-01-01.",
        f"{shown(name)} 列以天为单位，日期从 1970-01-01 起算。",
    )
