"""A fit in words and tables."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from fitproof.display import text
from fitproof.display.document import Block, Equation, Facts, Grid, Heading, Paragraph
from fitproof.display.language import joined, local, say
from fitproof.models.regression.error_remarks import error_remarks
from fitproof.models.regression.families import Poisson
from fitproof.models.regression.families.family import Statistics
from fitproof.models.regression.penalised import Penalty
from fitproof.models.regression.wording import (
    PENALTY_TITLES,
    RATIO_TITLES,
    coefficient_labels,
    column_labels,
    factors_of,
)
from fitproof.models.result import grid_of, verdict
from fitproof.solve.solution import Solution
from fitproof.tables.table import shown

if TYPE_CHECKING:
    from fitproof.models.regression.fit import Fit

_STATISTICS = {
    "n": say("n", "样本量"),
    "weight_sum": say("total weight", "权重合计"),
    "n_events": say("events", "事件数"),
    "n_clusters": say("clusters", "聚类数"),
    "r_squared": say("R²", "决定系数 R²"),
    "adj_r_squared": say("adjusted R²", "调整 R²"),
    "pseudo_r_squared": say("pseudo R²", "伪 R²"),
    "residual_sd": say("residual SD", "剩余标准差"),
    "scale": say("scale", "尺度"),
    "log_scale_std_error": say("std. error of log scale", "对数尺度的标准误"),
    "theta": say("theta", "离散参数 θ"),
    "theta_std_error": say("std. error of theta", "θ 的标准误"),
    "objective": say("total loss", "总损失"),
    "max_error": say("largest error", "最大误差"),
    "auc": "AUC",
    "concordance": say("concordance", "一致性指数 C"),
    "f_statistic": "F",
    "f_p_value": say("p(F)", "P(F)"),
    "lr_statistic": say("likelihood ratio χ²", "似然比 χ²"),
    "lr_p_value": say("p(χ²)", "P(χ²)"),
    "wald_statistic": "Wald χ²",
    "wald_p_value": say("p(χ²)", "P(χ²)"),
    "df_residual": say("residual df", "残差自由度"),
    "deviance": say("deviance", "偏差"),
    "null_deviance": say("null deviance", "零模型偏差"),
    "log_likelihood": say("log-likelihood", "对数似然"),
    "penalized_log_likelihood": say("penalised log-likelihood", "惩罚对数似然"),
    "prior_precision": say("prior precision", "先验精度"),
    "log_evidence": say("log evidence", "对数边际似然"),
    "aic": "AIC",
    "bic": "BIC",
}
_COUNTS = ("n", "weight_sum", "n_events", "n_clusters", "df_residual")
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


def summarise(fit: "Fit") -> list[Block]:
    closing = [*remarks(fit), *[AFTER_SELECTION] * (fit.selection is not None), *fit.notes]
    closing.append(verdict(fit.solution))
    if fit.penalty is not None:  # Only here is the objective one that no other number shows.
        closing.append(_certificate(fit.solution))
    return [
        Heading(fit.family.heading(fit.response)),
        *([] if fit.penalty is None else [penalty_line(fit.penalty)]),
        *equations(fit),
        *_tables(fit),
        statistics_of(fit.statistics),
        *([] if fit.selection is None else fit.selection.blocks()),
        *(Paragraph(local(each)) for each in closing),
    ]


def remarks(fit: "Fit") -> list[str]:
    """Sentences on how to read the coefficients and their errors."""
    return [
        *fit.family.describe(),
        *_readings(fit),
        *_left_out(fit),
        *error_remarks(fit),
        *_cautions(fit),
    ]


def _certificate(solution: Solution) -> str:
    proof = solution.certificate
    return say(
        f"Certificate, by {solution.solver}: {proof}.",
        f"最优性凭证：目标函数值 {proof.objective:.10g}，下界 {proof.lower_bound:.10g}。",
    )


def penalty_line(penalty: Penalty) -> Paragraph:
    mix = say(f", l1_ratio {penalty.l1_ratio:g}", f"，L1 占比 {penalty.l1_ratio:g}")
    kind = local(PENALTY_TITLES[penalty.kind]) + mix * (penalty.kind == "elastic_net")
    alpha = f"{penalty.alpha:.4g}{local(_CHOICES[penalty.chosen_by])}"
    return Paragraph(
        say(f"Penalty: {kind}, alpha {alpha}", f"惩罚方法：{kind}，惩罚系数 α = {alpha}。")
    )


def equations(fit: "Fit") -> list[Block]:
    sides = fit.family.left_side(fit.response)
    columns = column_labels(fit)
    rows = np.split(fit.parameters[: len(fit.names)], len(sides))
    offsets = () if fit.encoder is None else fit.encoder.offsets
    lines: list[Block] = []
    for side, values in zip(sides, rows, strict=True):
        labels = [""] * (len(values) - len(columns)) + columns
        terms = [*zip(values.tolist(), labels, strict=True), *((None, name) for name in offsets)]
        lines.append(Equation(text.equation(side, terms)))
    return lines


def _tables(fit: "Fit") -> list[Block]:
    labels = dict(zip(fit.names, coefficient_labels(fit), strict=True))
    p = say("p", "P 值") if fit.selection is None else say("p (optimistic)", "P 值（偏小）")
    table = fit.table().loc[:, "estimate":"upper"].rename(labels)
    grids = [grid_of(table, say("Coefficients", "回归系数"), {"p_value": p}), *thresholds(fit)]
    if (name := fit.family.ratio_name) is not None:
        title = local(RATIO_TITLES[name])
        grids.append(grid_of(fit.ratios().rename(labels), say("Ratios", title), {name: title}))
    return [grid for grid in grids if grid.rows]


def thresholds(fit: "Fit") -> list[Grid]:
    if fit.thresholds is None:
        return []
    frame = pd.DataFrame({"threshold": fit.thresholds, "std_error": fit.threshold_std_error})
    return [
        grid_of(frame, say("Thresholds", "各等级的阈值"), {"threshold": say("threshold", "阈值")})
    ]


def statistics_of(statistics: Statistics) -> Facts:
    found = dict(statistics)
    if "rss" in found:  # The deviances would only repeat what R² says.
        found.pop("deviance", None), found.pop("null_deviance", None)
    if found.get("rss") == 0:  # The likelihood of an exact fit has no bound.
        found = {name: value for name, value in found.items() if np.isfinite(value)}
    if found.get("weight_sum") == found["n"]:
        del found["weight_sum"]
    return Facts(
        [
            (local(label), _statistic(name, found[name]))
            for name, label in _STATISTICS.items()
            if name in found
        ]
    )


def _statistic(name: str, value: float) -> str:
    if name.endswith("p_value"):
        return text.p_value(value)
    return text.number(int(value) if name in _COUNTS and value == int(value) else float(value))


def _readings(fit: "Fit") -> list[str]:
    """What the coefficients are measured against."""
    found = []
    if isinstance(fit.family, Poisson) and (exposure := fit.family.exposure) is not None:
        found.append(
            say(
                f"The equation gives a rate. Fitted values are counts: rate × {exposure}.",
                f"方程给出的是发生率；拟合值为计数，即发生率 × {exposure}。",
            )
        )
    if fit.encoder is not None:
        parts = (
            part for term in fit.encoder.to_dict()["terms"] for block in term for part in block
        )
        contrasted = {source for source, reduced in parts if reduced}
        references = [
            say(f"{factor.name} = {shown(factor.levels[0])}", f"{factor.name} = {factor.levels[0]}")
            for factor in factors_of(fit)
            if factor.levels and factor.source in contrasted
        ]
        if levels := joined(references):
            found.append(say(f"Reference levels: {levels}.", f"参照水平：{levels}。"))
    return found


def _left_out(fit: "Fit") -> list[str]:
    if not (names := joined(fit.aliased)):
        return []
    return [
        say(
            f"Left out, because other columns explain them: {names}.",
            f"因与其他变量完全共线而未纳入：{names}。",
        )
    ]


def _cautions(fit: "Fit") -> list[str]:
    found = []
    if fit.penalty is not None:
        found.append(
            say(
                "A penalised fit has no standard errors or p-values: the usual ones would mislead.",
                "惩罚回归不给出标准误和 P 值，因为常规算法在此会产生误导。",
            )
        )
    elif fit.df == 0:
        found.append(
            say(
                "There are as many coefficients as rows, so none are left to estimate errors.",
                "系数个数与样本量相同，无法估计标准误。",
            )
        )
    elif is_exact(fit):
        found.append(
            say(
                "The fit is exact to rounding, so its errors and p-values say nothing.",
                "模型在舍入误差范围内完全拟合数据，标准误和 P 值没有意义。",
            )
        )
    return found


def is_exact(fit: "Fit") -> bool:
    return fit.statistics.get("rss", 1) <= 1e-26 * fit.statistics.get("null_deviance", 0)
