"""A fit in words and tables."""

from collections.abc import Mapping
from itertools import compress

import numpy as np
import pandas as pd

from fitproof.display import text
from fitproof.display.document import Block, Equation, Facts, Grid, Heading, Paragraph
from fitproof.display.language import joined, local, say
from fitproof.display.phrases import few
from fitproof.models.regression.fitted import FittedRegression
from fitproof.models.regression.fitting.penalised import PenaltyChoice
from fitproof.models.regression.presentation.adjusted_words import ADJUSTED, adjustment_remarks
from fitproof.models.regression.presentation.error_remarks import error_remarks
from fitproof.models.regression.presentation.instrument_words import instrument_remarks
from fitproof.models.regression.presentation.labels import (
    coefficient_names,
    column_labels,
    column_names,
    factor_titles,
    factors_of,
)
from fitproof.models.regression.presentation.matrices import (
    coefficient_matrices,
    in_panels,
    matrix_key,
)
from fitproof.models.regression.presentation.ratios import per_step, ratio_remarks, shown_ratios
from fitproof.models.regression.presentation.wording import (
    PENALTY_TITLES,
    cut_short,
    heading_of,
    in_smooths,
    shown_places,
)
from fitproof.models.results.result import grid_of, verdict_sentence
from fitproof.models.results.statistics import statistics_of
from fitproof.solve.solution import Solution
from fitproof.tables.columns.table import shown

_CHOICES = {
    "given": "",
    "cv": say(", chosen by cross-validation", "，由交叉验证选定"),
    "cv_1se": say(
        ", chosen by cross-validation with the one-standard-error rule",
        "，由交叉验证按一倍标准误准则选定",
    ),
}


AFTER_SELECTION = say(
    "The same rows chose the terms and tested them, so the p-values are optimistic and the "
    "intervals too narrow.",
    "筛选变量和检验用的是同一批数据，因此 P 值偏小，置信区间偏窄。",
)


def summarise(fit: FittedRegression) -> list[Block]:
    closing = [*remarks(fit), *[AFTER_SELECTION] * (fit.selection is not None)]
    closing += [*adjustment_remarks(fit), *fit.notes]
    closing.append(verdict_sentence(fit.solution))
    if fit.penalty is not None:  # Only here is the objective one that no other number shows.
        closing.append(_certificate(fit.solution))
    return [
        Heading(heading_of(fit)),
        *([] if fit.penalty is None else [penalty_line(fit.penalty)]),
        *equations(fit, as_typed=True),
        *_tables(fit),
        *further_grids(fit),
        measures(fit),
        *([] if fit.selection is None else fit.selection.blocks()),
        *(Paragraph(local(each)) for each in closing),
    ]


def further_grids(fit: FittedRegression) -> list[Grid]:
    if fit.groups is None:
        return []
    from fitproof.models.regression.presentation.group_tables import group_grids

    return group_grids(fit, fit.groups)


def measures(fit: FittedRegression) -> Facts:
    found, groups = dict(fit.statistics), fit.groups
    if groups is not None and groups.random:  # These are given the groups' effects, and no test's.
        found.pop("deviance", None), found.pop("df_residual", None)
    if groups is not None and groups.reml and "log_likelihood" in found:
        found["restricted_log_likelihood"] = found.pop("log_likelihood")
    return statistics_of(found)


def remarks(fit: FittedRegression, labels: Mapping[str, str] | None = None) -> list[str]:
    """Sentences on how to read the coefficients and their errors. `labels` rename columns."""
    return [
        *fit.family.describe(),
        *matrix_key(fit),
        *cut_short(fit),
        *_readings(fit),
        *ratio_remarks(fit),
        *_left_out(fit, labels or {}),
        *error_remarks(fit),
        *instrument_remarks(fit),
        *_cautions(fit),
    ]


def _certificate(solution: Solution) -> str:
    proof = solution.certificate
    return say(
        f"Certificate, by {solution.solver}: {proof}.",
        f"最优性凭证：目标函数值 {proof.objective:.10g}，下界 {proof.lower_bound:.10g}。",
    )


def penalty_line(penalty: PenaltyChoice) -> Paragraph:
    mix = say(f", l1_ratio {penalty.l1_ratio:g}", f"，L1 占比 {penalty.l1_ratio:g}")
    kind = local(PENALTY_TITLES[penalty.kind]) + mix * (penalty.kind == "elastic_net")
    alpha = f"{penalty.alpha:.4g}{local(_CHOICES[penalty.chosen_by])}"
    return Paragraph(
        say(f"Penalty: {kind}, alpha {alpha}", f"惩罚方法：{kind}，惩罚系数 α = {alpha}。")
    )


def equations(fit: FittedRegression, as_typed: bool = False) -> list[Block]:
    columns = column_names(fit) if as_typed else column_labels(fit, "equation")
    sides = fit.family.left_side(fit.response)
    rows = np.split(fit.parameters[: len(fit.names)], len(sides))
    offsets = [] if fit.encoder is None else fit.encoder.offsets
    is_cut = ~np.isin(fit.structure.slope_places[0], shown_places(fit))
    minor = {columns[j] for j in np.flatnonzero(is_cut)}
    if fit.groups is not None:
        from fitproof.models.regression.presentation.group_words import equation_terms

        offsets = [*equation_terms(fit.groups), *offsets]
        rows = [np.where(in_smooths(fit), 0, rows[0])]
    names = [fit.response, *columns, *offsets]
    lines: list[Block] = []
    for side, values in zip(sides, rows, strict=True):
        labels = [""] * (len(values) - len(columns)) + columns
        terms = [*zip(values.tolist(), labels, strict=True), *((None, name) for name in offsets)]
        lines.append(Equation(text.equation(side, terms, minor), names))
    return lines


def _tables(fit: FittedRegression) -> list[Block]:
    if fit.family.equation_classes:
        matrices = coefficient_matrices(fit, column_names(fit))
        return [panel for grid in matrices if grid.rows for panel in in_panels(grid)]
    names = coefficient_names(fit)
    p = say("p", "P 值") if fit.selection is None else say("p (optimistic)", "P 值（偏小）")
    table = fit.table().iloc[shown_places(fit)].loc[:, "estimate":"upper"]
    if (adjusted := fit.adjusted_by_coefficient()) is not None:
        table.insert(
            list(table).index("p_value") + 1,
            "adjusted_p_value",
            adjusted.iloc[shown_places(fit)].to_numpy(),
        )
    if "df" in table:
        table["df"] = table["df"].map(text.degrees)
    grids = [
        grid_of(
            table.set_axis([names[place] for place in shown_places(fit)]),
            say("Coefficients", "回归系数"),
            {"df": say("df", "自由度"), "p_value": p, "adjusted_p_value": local(ADJUSTED)},
        ),
        *thresholds(fit),
    ]
    if (ratio := fit.family.ratio) is not None:
        title = local(ratio.title)
        ratios = shown_ratios(fit).iloc[shown_places(fit)].dropna(subset="estimate")
        labels = [per_step(names[place], ratios["step"][place]) for place in ratios.index]
        ratios = ratios.drop(columns="step").set_axis(labels)
        grids.append(grid_of(ratios, say("Ratios", title), {"estimate": title}))
    return [grid for grid in grids if grid.rows]


def thresholds(fit: FittedRegression) -> list[Grid]:
    if fit.thresholds is None:
        return []
    frame = pd.DataFrame({"threshold": fit.thresholds, "std_error": fit.threshold_std_error})
    return [
        grid_of(frame, say("Thresholds", "各等级的阈值"), {"threshold": say("threshold", "阈值")})
    ]


def _readings(fit: FittedRegression) -> list[str]:
    """What the coefficients are measured against."""
    found = []
    if fit.groups is not None:
        from fitproof.models.regression.presentation.group_words import group_remarks

        found += group_remarks(fit, fit.groups)
    if fit.encoder is not None:
        contrasted, titles = fit.encoder.contrasted, factor_titles(fit)
        references = [
            f"{titles[factor.name]} = {say(shown(factor.levels[0]), factor.levels[0])}"
            for factor in factors_of(fit)
            if factor.levels and factor.source in contrasted
        ]
        if levels := joined(references):
            found.append(say(f"Reference levels: {levels}.", f"参照水平：{levels}。"))
    return found


def _left_out(fit: FittedRegression, labels: Mapping[str, str]) -> list[str]:
    aliased = fit.aliased
    if aliased and fit.groups and fit.groups.absorbed:  # A note names those that they explain.
        aliased = tuple(compress(aliased, np.diff(fit.aliasing.relations.indptr) > 1))
    if aliased and fit.encoder:  # Of a smooth's columns, only the first can be redundant.
        own = {fit.columns[j[0]]: name for name, (_, j) in fit.encoder.smooths.items()}
        aliased = tuple(
            say(f"the linear part of {own[c]}", f"{own[c]} 的线性部分") if c in own else c
            for c in aliased
        )
    if not (names := few([labels.get(name, name) for name in aliased])):
        return []
    return [
        say(
            f"Left out, because other columns explain them: {names}.",
            f"因与其他变量完全共线而未纳入：{names}。",
        )
    ]


def _cautions(fit: FittedRegression) -> list[str]:
    found = []
    if fit.penalty is not None:
        found.append(
            say(
                "A penalised fit has no standard errors or p-values of the usual kind, which would "
                "mislead.",
                "惩罚回归不给出常规的标准误和 P 值，因为它们在此会产生误导。",
            )
        )
    elif fit.df == 0:
        found.append(
            say(
                "There are as many coefficients as rows, so none are left to estimate errors.",
                "系数个数与样本量相同，无法估计标准误。",
            )
        )
    elif fit.is_exact:
        found.append(
            say(
                "The fit is exact to rounding, so its errors and p-values say nothing.",
                "模型在舍入误差范围内完全拟合数据，标准误和 P 值没有意义。",
            )
        )
    return found
