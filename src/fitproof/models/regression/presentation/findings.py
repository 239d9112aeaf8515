"""Diagnostics in plain words."""

import numpy as np

from fitproof.display import text
from fitproof.display.document import Block, Grid, Paragraph
from fitproof.display.language import joined, local, say, sentences
from fitproof.display.phrases import p_text, spaced
from fitproof.display.spelling import as_typed
from fitproof.inference.residuals import Check
from fitproof.inference.wald import SIGNIFICANT
from fitproof.models.regression.diagnostics.checks import Checks
from fitproof.models.regression.fitted import FittedRegression
from fitproof.models.regression.fitting.errors import overdispersion_of
from fitproof.models.regression.presentation.changes import response_tree
from fitproof.models.regression.presentation.labels import factors_of, term_labels
from fitproof.models.regression.presentation.proportional_findings import of_hazards, of_odds
from fitproof.models.regression.presentation.ratios import curved_terms
from fitproof.models.regression.presentation.row_findings import (
    of_influence,
    of_leverage,
    of_outliers,
    remedies_of,
)
from fitproof.tables.formula import expressions
from fitproof.tables.formula.signatures import CALLS, EARLIER

# The stricter of the two marks that textbooks give for a VIF, 5 and 10.
_INFLATED = 5
# The skewness from which a tail is plain to see.
_SKEWED = 0.5
# The autocorrelation that HAC errors cannot leave out unnoticed.
_LASTING = 0.3


def findings(found: Checks, vif_table: bool = True) -> list[Block]:
    """A paragraph for each check that the fit has, after any table of its own."""
    paragraphs = [
        of_influence(found),
        of_outliers(found),
        of_leverage(found),
        _normality(found),
        _variance(found),
        _independence(found),
        _dispersion(found),
        _unchecked(found),
    ]
    if found.fit.groups is not None:
        from fitproof.models.regression.presentation.grouped_findings import of_groups

        paragraphs += of_groups(found)
    hazards = of_hazards(found)
    return [
        *_overlap(found, vif_table),
        *(Paragraph(as_typed(p)) for p in paragraphs if p),
        *hazards,
        *of_odds(found),
    ]


def _result(check: Check) -> str:
    value, p = text.statistic(check.statistic), p_text(check.p_value)
    return say(f"{check.name} {value}, {p}.", f"{check.name} = {value}，{p}。")


def _overlap(found: Checks, with_table: bool) -> list[Block]:
    if found.gvif is None or len(found.gvif) < 2:  # One term has none to overlap with.
        return []
    counts = [len(t.columns) for t in found.fit.structure.kept_terms if t.name in found.gvif]
    each = (found.gvif ** (1 / np.array(counts))).rename(term_labels(found.fit))
    cells = (map(str, counts), map(text.statistic, found.gvif), map(text.statistic, each))
    header = ["", say("columns", "列数"), "VIF", say("VIF per column", "每列 VIF")]
    caption = say("Variance inflation by term", "各项的方差膨胀因子")
    meaning = say(
        "Overlap between predictors. A VIF says how many times larger a coefficient's variance is "
        "than it would be if the predictors were unrelated.",
        "多重共线性：方差膨胀因子（VIF）表示系数的方差是自变量互不相关时的多少倍。",
    )
    if found.fit.groups is not None and found.fit.groups.absorbed:
        within = say(
            "It is measured within the absorbed levels.", "此处按吸收固定效应后的组内变异计算。"
        )
        meaning = sentences(meaning, within)
    if high := joined(each.index[each > _INFLATED]):
        inflated = set(found.gvif.index[each.to_numpy() > _INFLATED])
        harm = say("their separate effects are hard to tell apart", "各自的作用难以区分")
        if len(inflated) == 1:
            harm = say("its effect is hard to tell from the others'", "其作用难以与其他变量区分")
        verdict = say(
            f"It is above {_INFLATED} for {high}, so {harm}.",
            spaced(high, f"的 VIF 大于 {_INFLATED}，{harm}。"),
        )
        verdict = sentences(verdict, _against_overlap(found.fit, inflated))
    else:
        verdict = say(
            f"None is above {_INFLATED} per column, so overlap is no concern.",
            f"各变量{'每列' * (max(counts) > 1)}的 VIF 均不超过 {_INFLATED}，未见明显的共线性。",
        )
    grid = Grid(header, list(zip(each.index, *cells, strict=True)), caption)
    return [*[grid] * with_table, Paragraph(sentences(meaning, verdict))]


def _against_overlap(fit: FittedRegression, inflated: set[str]) -> str:
    terms = fit.structure.kept_terms
    crossed = {name for term in terms if len(term.factors) > 1 for name in term.factors}
    if inflated <= {*curved_terms(fit), *(t.name for t in terms if t.factors <= crossed)}:
        return say(
            "That is usual for powers and interactions, and does not harm predictions.",
            "这在含高次项或交互项时很常见，且不影响预测。",
        )
    return say(
        "That does not harm predictions. To read the coefficients, drop or combine some of them.",
        "这不影响预测；若要解释系数，可删去或合并其中一些变量。",
    )


def _normality(found: Checks) -> str:
    if (check := found.normality) is None:
        return ""
    verdict = say(
        "There is no clear sign that the errors are not normal.", "尚不能认为残差偏离正态分布。"
    )
    if check.p_value < SIGNIFICANT:
        verdict = say(
            "The residuals do not look normal. That harms prediction intervals, and p-values when "
            "rows are few.",
            "残差不服从正态分布，这会影响预测区间，样本量小时也影响 P 值。",
        )
        verdict = sentences(verdict, _against_skew(found.fit))
    return sentences(say("Normality.", "正态性："), _result(check), verdict)


def _against_skew(fit: FittedRegression) -> str:
    """A logarithm draws in the right tail of a positive response that is not yet transformed."""
    if fit.encoder is None:  # It may be a curve's tangent model, whose response is not the user's.
        return ""
    training, errors = fit.training, fit.residuals.to_numpy()
    errors = (errors - errors.mean()) / errors.std()
    is_column = fit.response in training.table.frame
    if not (is_column and training.estimate.sample.y.min() > 0 and (errors**3).mean() > _SKEWED):
        return ""
    return say(
        f"They have a long right tail, so the logarithm of {fit.response} may fit better.",
        spaced("残差呈右偏分布，可尝试对", fit.response, "取对数。"),
    )


def _variance(found: Checks) -> str:
    if (check := found.unequal_variance) is None:
        return ""
    changes = say("The errors' spread changes with the predictors.", "误差的方差随自变量而变化。")
    if not check.p_value < SIGNIFICANT:
        verdict = say(
            "There is no clear sign that the errors' spread changes with the predictors.",
            "尚不能认为误差的方差随自变量而变化。",
        )
    elif found.fit.cov == "classical":
        remedy = local(remedies_of(found.fit).spread)
        verdict = say(
            f"{changes} The standard errors assume that it does not, so {remedy}",
            f"{changes}常规标准误以方差齐性为前提，{remedy}",
        )
    else:
        verdict = say(
            f"{changes} This fit's robust errors allow for that.",
            f"{changes}所用的稳健标准误已对此作了校正。",
        )
    return sentences(say("Equal variance.", "方差齐性："), _result(check), verdict)


def _independence(found: Checks) -> str:
    if (check := found.autocorrelation) is None:
        return ""
    verdict = say(
        "There is no clear sign that neighbouring rows have related errors.",
        "尚不能认为相邻观测的误差相关。",
    )
    if check.p_value < SIGNIFICANT:
        kind = say("similar", "正") if check.statistic < 2 else say("opposite", "负")
        related = say(f"Neighbouring rows have {kind} errors.", f"相邻观测的误差呈{kind}相关。")
        verdict = sentences(related, _against_runs(found.fit))
    elif _has_own_lag(found.fit):
        verdict = say(
            "But an earlier value of the response is a predictor, which draws it towards 2, so "
            "this test can miss related errors.",
            "但自变量中含有因变量的滞后项，该统计量会偏向 2，不能据此认为误差独立。",
        )
    usual = say("Independent errors give about 2.", "误差独立时该统计量约为 2。")
    return sentences(say("Independence.", "独立性："), _result(check), usual, verdict)


def _has_own_lag(fit: FittedRegression) -> bool:
    if fit.encoder is None:
        return False
    own = set(expressions.check(response_tree(fit.encoder), CALLS))
    return any(each.calls(*EARLIER) and own & {*each.variables} for each in factors_of(fit))


def _against_runs(fit: FittedRegression) -> str:
    if fit.cov == "HAC":
        errors, lags = fit.residuals.to_numpy(), int(fit.statistics["lags"])
        beyond = errors[lags + 1 :] @ errors[: -lags - 1] / (errors @ errors)
        if beyond > max(_LASTING, 2 / np.sqrt(len(errors))):
            return say(
                f"This fit's HAC errors reach {lags} rows, and the correlation is still "
                f"{beyond:.2f} beyond that, so they may be too small. Give more lags, or model "
                "the changes with diff().",
                f"所用的 HAC 标准误只校正到 {lags} 阶，而 {lags + 1} 阶自相关仍有 {beyond:.2f}，"
                "标准误可能偏小。可增大 lags，或用 diff() 对差分建模。",
            )
        return say("This fit's HAC errors allow for that.", "所用的 HAC 标准误已对此作了校正。")
    if fit.cov == "cluster":
        return say(
            "This fit's clustered errors allow for that within each cluster.",
            "所用的聚类稳健标准误已对同一聚类内的相关作了校正。",
        )
    remedy = local(fit.family.remedies.runs)
    return say(
        f"If the rows are in order of time or by group, the standard errors may mislead: {remedy}",
        f"若数据按时间或分组排列，标准误可能不可靠，{remedy}",
    )


def _dispersion(found: Checks) -> str:
    if found.overdispersion is None:
        return ""
    ratio = say(
        f"Dispersion. The counts vary {found.overdispersion:.2f} times as much as modelled.",
        f"离散程度：计数的方差是模型假定的 {found.overdispersion:.2f} 倍。",
    )
    if (check := found.overdispersion_test) is None:
        return ratio
    verdict = say("There is no clear sign of overdispersion.", "尚不能认为存在过度离散。")
    other = local(remedies_of(found.fit).overdispersion)
    is_clear = check.p_value < SIGNIFICANT and (
        found.fit.groups is None and overdispersion_of(found.fit.training.estimate)
    )
    is_ridged = found.random_effects is not None or found.smooths is not None
    if found.fit.overdispersion is not None and is_ridged:
        verdict = say(
            f"That is overdispersion, and this fit's errors are widened for it. To model it, "
            f"use {other}.",
            f"存在过度离散，标准误已相应放大。若要对其建模，可改用{other}。",
        )
    elif found.fit.overdispersion is not None or (is_clear and found.fit.cov != "classical"):
        verdict = say(
            "That is overdispersion, and this fit's robust errors allow for it. To model it, use "
            f"{other}.",
            f"存在过度离散，所用的稳健标准误已对此作了校正。若要对其建模，可改用{other}。",
        )
    elif is_clear:
        verdict = say(
            "That is overdispersion, which makes classical errors too small. Leave cov out for "
            f"errors that hold, or use {other} to model it.",
            f"存在过度离散，常规标准误因而偏小。不指定 cov 即可得到稳健标准误，也可改用{other}。",
        )
    elif check.p_value < SIGNIFICANT:
        verdict = say(
            f"That hints at overdispersion. To allow for it, use {other}.",
            f"有过度离散的迹象，如需校正，可改用{other}。",
        )
    return sentences(ratio, _result(check), verdict)


def _unchecked(found: Checks) -> str:
    if found.leverage is not None and found.studentized_residual is None:
        return say(
            "The fit is exact, or has too few rows to spare, so its residuals cannot be checked.",
            "模型完全拟合数据，或残差自由度太小，无法作残差诊断。",
        )
    if found.cooks_distance is None and found.studentized_residual is None and not found.fit.groups:
        return say(
            f"Single rows and residuals are not checked for the {found.fit.family.name} family.",
            spaced(local(found.fit.family.title), "不对残差和单个观测作检验。"),
        )
    return ""
