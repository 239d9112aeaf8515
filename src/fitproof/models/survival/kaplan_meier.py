"""Kaplan-Meier curves from a formula and a table."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from fitproof.display.language import say
from fitproof.errors import InputError
from fitproof.inference.wald import critical_value
from fitproof.models.results.sections import data_section
from fitproof.models.survival.bands import check_scale
from fitproof.models.survival.curve import Curve
from fitproof.models.survival.log_rank import log_rank
from fitproof.models.survival.outcome import Outcome
from fitproof.models.survival.result import KaplanMeier
from fitproof.tables.columns.options import ReadOptions
from fitproof.tables.columns.table import shown
from fitproof.tables.formula.bases import BASES
from fitproof.tables.formula.design import columns_used, model_data
from fitproof.tables.formula.factors import Factor
from fitproof.tables.formula.parsing import Formula, parse_formula
from fitproof.tables.formula.roles import Grouping, refuse_roles
from fitproof.tables.formula.variables import Columns
from fitproof.tables.reading import pinned_table

# More are the values of a measurement, and no plot could show them.
_MOST_GROUPS = 200


def kaplan_meier(
    formula: str,
    data: Any,
    weights: str | ArrayLike | None = None,
    *,
    subset: str | None = None,
    level: float = 0.95,
    interval: str = "log",
) -> KaplanMeier:
    """Estimate each group's survival, and test by the log-rank whether the groups differ.

    S(t) = Π(1 - events / at risk) over the times up to t, with Greenwood's standard errors. Rows
    that lack a used value are dropped and counted.

    Parameters
    ----------
    formula : str
        ``"Surv(time, status) ~ arm"``, or ``~ 1`` for one curve. Each mix of the values on the
        right is a group. ``strata(site)`` makes the test compare within each site.
        ``Surv(start, stop, event)`` is for rows that enter late. The event is true, or 1 beside 0,
        or 2 beside 1; or say which it is, as in ``status == "dead"``.
    data : DataFrame, dict, str, PathLike or Table
        As for `regress`.
    weights : str or array_like, optional
        Whole numbers count like rows. Others are taken as sampling weights, and the errors and the
        test are then robust ones.
    subset : str, optional
        A condition that chooses the rows, such as ``"age >= 18"``.
    level : float
        Of the bands, and of the medians' intervals.
    interval : {"log", "log-log", "plain"}
        The scale on which the bands are symmetric. R's default is log; SAS and Stata use log-log.

    Raises
    ------
    InputError
        For bad input. The message names the cause.
    """
    if not isinstance(formula, str):
        example = 'kaplan_meier("Surv(time, status) ~ arm", data)'
        raise InputError(
            say(
                f"The formula comes first, and is text: {example}.",
                f"第一个参数应为公式：{example}。",
            )
        )
    critical_value(level, None)
    check_scale(interval, "interval")
    extras = {} if weights is None else {"weights": weights}
    table = pinned_table(data, ReadOptions(), partial(columns_used, formula, extras, subset))
    named = [weights] if isinstance(weights, str) else []
    parsed = parse_formula(formula, table, named)
    by, within = _groupings(parsed)
    # As strata, the groups choose the complete rows and are given no columns.
    right = [f"strata({part.source})" for each in (by, within) if each for part in each.parts]
    rows = model_data(f"{parsed.left} ~ {' + '.join(right) or 1}", table, extras, subset=subset)
    outcome, mark = Outcome.of(rows)
    outcome, columns = outcome.with_ties_restored(), Columns(table, rows.rows)
    robust = not (outcome.w == np.rint(outcome.w)).all()
    labels, curves, tested = pd.Index(["all"]), [], None
    titles, names = {part.name: _title(part) for part in by.parts} if by else {}, None
    if by is None:
        curves = [Curve.of(outcome, robust)]
    else:
        groups = (by.learn(columns) if within else rows.extras["strata"]).cat
        labels, codes = groups.categories.rename(by.name), np.asarray(groups.codes, np.intp)
        _require_few(by.name, len(labels))
        if len(titles) > 1 and list(titles) != list(titles.values()):
            names = (by if within else rows.encoder.groupings["strata"]).labels_under(
                titles, columns
            )
        order, ends = (
            np.argsort(groups.codes.to_numpy(), kind="stable"),
            np.bincount(codes).cumsum(),
        )
        curves = [Curve.of(outcome.rows(own), robust) for own in np.split(order, ends[:-1])]
        strata = np.asarray(within.learn(columns).cat.codes, np.intp) if within else None
        tested = log_rank(outcome, codes, strata, robust) if len(labels) > 1 else None
    notes, used = rows.notes(table), [*rows.variables, *named]
    return KaplanMeier(
        formula=formula,
        time=rows.response_name,
        entry=parsed.beside["entry"].name if "entry" in parsed.beside else None,
        event=mark,
        titles=titles,
        titled_levels=names,
        strata=within.name if within else None,
        levels=labels,
        curves=tuple(curves),
        log_rank=tested and tested[0],
        expected=tested and tested[1],
        is_weighted=weights is not None,
        is_robust=robust,
        level=level,
        interval=interval,
        notes=notes,
        data=partial(data_section, table, used, rows.rows, notes),
    )


def _groupings(parsed: Formula) -> tuple[Grouping | None, Grouping | None]:
    """What makes the curves, and the test's strata. Strata that stand alone make the curves."""
    if "event" not in parsed.beside:
        raise InputError(
            say(
                "The left side must give the times and which of them are events, as in "
                '"Surv(time, status) ~ arm".',
                '公式左边应给出时间和结局，如 "Surv(time, status) ~ arm"。',
            )
        )
    refuse_roles(parsed.roles, ("event", "entry", "strata"), "Kaplan-Meier")
    for factor in parsed.factors.values():
        if factor.wrapper in ("offset", *BASES):
            raise InputError(
                say(
                    f"{shown(factor.name)} makes no groups. To adjust for it, fit a Cox model.",
                    f"{shown(factor.name)} 不能用于分组。如需校正，请改用 Cox 回归。",
                )
            )
    strata, parts = parsed.groupings.get("strata"), tuple(parsed.factors.values())
    return (Grouping("", parts), strata) if parts else (strata, None)


def _title(part: Factor) -> str:
    """A column's own name, for its levels or its intervals."""
    return part.grouped_by if part.grouped_by in part.variables else part.name


def _require_few(name: str, count: int) -> None:
    if count > _MOST_GROUPS:
        raise InputError(
            say(
                f"{shown(name)} makes {count:,} groups, and the limit is {_MOST_GROUPS}. Divide a "
                "measurement into a few, as by cut(age, 3) or I(age > 60), or fit a Cox model.",
                f"按 {shown(name)} 会分出 {count:,} 组，超过上限 {_MOST_GROUPS} 组。"
                "连续变量请先分段，如 cut(age, 3) 或 I(age > 60)，或改用 Cox 回归。",
            )
        )
