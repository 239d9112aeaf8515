"""Diagnostics in plain words."""

import numpy as np
import pandas as pd

from fitproof.arrays import Floats
from fitproof.display import text
from fitproof.display.document import Block, Grid, Paragraph
from fitproof.display.language import joined, local, say, sentences
from fitproof.display.phrases import few, p_text, spaced
from fitproof.display.spelling import as_typed
from fitproof.inference.residuals import Check
from fitproof.inference.wald import SIGNIFICANT
from fitproof.models.regression.diagnostics.checks import INFLUENTIAL, Checks
from fitproof.models.regression.families.family import Remedies
from fitproof.models.regression.fitted import FittedRegression
from fitproof.models.regression.fitting.errors import overdispersion_of
from fitproof.models.regression.presentation.changes import response_tree
from fitproof.models.regression.presentation.labels import factor_titles, factors_of, term_labels
from fitproof.models.regression.presentation.ratios import curved_terms
from fitproof.tables.formula import expressions
from fitproof.tables.formula.signatures import CALLS, EARLIER
from fitproof.tables.formula.variables import Columns

# The stricter of the two marks that textbooks give for a VIF, 5 and 10.
_INFLATED = 5
# The skewness from which a tail is plain to see.
_SKEWED = 0.5
# The autocorrelation that HAC errors cannot leave out unnoticed.
_LASTING = 0.3
# The rows that one sentence can name.
_MOST_NAMED = 5


def findings(found: Checks, vif_table: bool = True) -> list[Block]:
    """A paragraph for each check that the fit has, after any table of its own."""
    paragraphs = [
        _influence(found),
        _outliers(found),
        _leverage(found),
        _normality(found),
        _variance(found),
        _independence(found),
        _dispersion(found),
        _unchecked(found),
    ]
    if found.fit.groups is not None:
        from fitproof.models.regression.presentation.grouped_findings import of_groups

        paragraphs += of_groups(found)
    hazards = _hazards(found)
    return [
        *_overlap(found, vif_table),
        *(Paragraph(as_typed(p)) for p in paragraphs if p),
        *hazards,
        *_odds(found),
    ]


def _remedies(fit: FittedRegression) -> Remedies:
    if fit.groups is None:
        return fit.family.remedies
    from fitproof.models.regression.presentation.grouped_findings import remedies_for

    return remedies_for(fit.groups, fit.family.name)


def _row(fit: FittedRegression, place: int) -> str:
    table, position = fit.training.table, int(fit.training.rows[place])
    label = text.printable(table.frame.index[[position]].tolist()[0])
    row = f"the {text.ordinal(position + 1)} row"
    if table.lines is None:
        return say(f"{row} (label {label})", f"第 {position + 1} 个观测（标签 {label}）")
    line = table.lines[position]
    return say(f"{row} (label {label}, line {line} of the file)", f"文件第 {line} 行")


def _rows_beyond(fit: FittedRegression, values: Floats, limit: float) -> str:
    """The rows whose value is above the limit in size, from the largest down; "" for none."""
    places = np.flatnonzero(np.abs(values) > limit)
    places = places[np.argsort(-np.abs(values[places]), kind="stable")]
    shown = ((f"{values[place]:.2f}", _row(fit, place)) for place in places[:_MOST_NAMED])
    named = [say(f"{value} for {row}", spaced(row, "为", value)) for value, row in shown]
    if (rest := len(places) - _MOST_NAMED) > 0:
        named.append(say(f"and {rest} more", f"另有 {rest} 个"))
    return say("; ", "，").join(named)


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


def _influence(found: Checks) -> str:
    if found.cooks_distance is None:
        return ""
    distances = found.cooks_distance.to_numpy()
    meaning = say(
        "Influence. Cook's distance says how far the coefficients move without one row.",
        "强影响点：Cook 距离衡量删去一个观测后回归系数变动的大小。",
    )
    if rows := _rows_beyond(found.fit, distances, INFLUENTIAL):
        verdict = say(
            f"It is above {INFLUENTIAL}, which is large: {rows}. Check such a row for a "
            "mistake, and see whether your conclusions hold without it.",
            f"大于 {INFLUENTIAL} 即属偏大，其中{rows}。应核对原始记录，并考察删去后结论是否改变。",
        )
    elif lone := _lone_levels(found.fit):  # The distance is a first-order one, and misses them.
        verdict = say(
            f"None is above {INFLUENTIAL}. But only one row has {lone}, so that row alone decides "
            "such a level's estimate.",
            spaced(
                f"各观测均不超过 {INFLUENTIAL}。但", lone, "只有一个观测，其估计值全由该观测决定。"
            ),
        )
    else:
        place = int(np.nanargmax(distances))
        largest, row = f"{distances[place]:.2g}", _row(found.fit, place)
        verdict = say(
            f"None is above {INFLUENTIAL}, so no single row decides the fit. The largest is "
            f"{largest}, for {row}.",
            f"各观测均不超过 {INFLUENTIAL}，未见强影响点；最大值为 {largest}，见于{row}。",
        )
    return sentences(meaning, verdict)


def _lone_levels(fit: FittedRegression) -> str:
    if fit.encoder is None:
        return ""
    columns, titles = Columns(fit.training.as_read, fit.training.rows), factor_titles(fit)
    copies, found = fit.family.copies(fit.training.estimate.sample), []
    for factor in (each for each in factors_of(fit) if each.levels):
        counts = np.bincount(factor.values(columns), copies)
        found += [
            f"{titles[factor.name]} = {factor.levels[k]}" for k in np.flatnonzero(counts == 1)
        ]
    return few(found)


def _outliers(found: Checks) -> str:
    if found.studentized_residual is None or (limit := found.outlier_limit) is None:
        return ""
    if found.leverage is None:
        kind = say("residual in robust scales", "稳健标准化残差")
        advice = say("The fit already gives such rows less weight.", "拟合时已降低这些观测的权重。")
    else:
        kind = say("studentised residual", "学生化残差")
        check = say("Check such a row for a mistake.", "应核对原始记录。")
        advice = sentences(check, _remedies(found.fit).outliers)
    meaning = say(
        f"Outliers. With this many rows, chance seldom gives a {kind} beyond ±{limit:.2f}.",
        f"异常值：在此样本量下，{kind}很少因偶然而超出 ±{limit:.2f}。",
    )
    if rows := _rows_beyond(found.fit, found.studentized_residual.to_numpy(), limit):
        return sentences(meaning, say(f"Here it is {rows}.", f"超出此范围的有：{rows}。"), advice)
    return sentences(
        meaning, say("No row lies that far from its fitted value.", "没有观测超出此范围。")
    )


def _leverage(found: Checks) -> str:
    if found.leverage is None:
        return ""
    leverage = found.leverage.to_numpy()
    # Three times the mean is the usual mark, but in a large table such a row still moves nothing.
    limit = min(max(3 * leverage.mean(), 0.1), 0.99)
    meaning = say(
        "Leverage. It says how unusual a row's predictors are, from 0 to 1.",
        "高杠杆点：杠杆值介于 0 与 1 之间，反映一个观测的自变量取值偏离其他观测的程度。",
    )
    if found.fit.groups is not None and (found.fit.groups.absorbed or found.fit.groups.random):
        share = say(
            "It includes the groups' share, which is large in a small group.",
            "其中包含分组的贡献，组内观测越少，这部分越大。",
        )
        meaning = sentences(meaning, share)
    if not (rows := _rows_beyond(found.fit, leverage, limit)):
        return sentences(
            meaning, say(f"None is above {limit:.2f}.", f"各观测均不超过 {limit:.2f}。")
        )
    verdict = say(
        f"It is above {limit:.2f}: {rows}. Such a row pulls the fit towards itself.",
        f"大于 {limit:.2f} 的有：{rows}。这样的观测会把拟合结果拉向自身。",
    )
    exact = say(
        "At 1 the model must fit the row exactly, so its residual says nothing.",
        "杠杆值为 1 时模型必然通过该点，其残差没有意义。",
    )
    return sentences(meaning, verdict, exact * bool(leverage.max() > 0.995))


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
        remedy = local(_remedies(found.fit).spread)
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
    other = local(_remedies(found.fit).overdispersion)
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


def _tests_grid(fit: FittedRegression, tests: pd.DataFrame, caption: str) -> Grid:
    labels = term_labels(fit)
    names = [*(labels[name] for name in tests.index[:-1]), say(tests.index[-1], "整体")]
    cells = (map(text.statistic, tests["statistic"]), map(text.p_value, tests["p_value"]))
    rows = list(zip(names, map(str, tests["df"]), *cells, strict=True))
    return Grid(["", say("df", "自由度"), "χ²", say("p", "P 值")], rows, caption)


def _odds(found: Checks) -> list[Block]:
    if (tests := found.proportional_odds) is None:
        return []
    meaning = say(
        "Proportional odds. The model takes each odds ratio to be the same at every threshold.",
        "比例优势假定（平行线检验）：模型假定各变量的优势比在每个分割点上都相同。",
    )
    p, labels = tests["p_value"], term_labels(found.fit)
    verdict = say(
        "Over all terms, there is no clear sign against that.", "整体上尚不能认为该假定不成立。"
    )
    if np.isnan(p.iloc[-1]):
        verdict = say("The data are too few to test all of that.", "数据太少，无法完成全部检验。")
    elif p.iloc[-1] < SIGNIFICANT:
        clearest = labels[str(p.iloc[:-1].idxmin())]
        verdict = say(
            f"They seem to differ, most clearly for {clearest}. With many rows even a small "
            'difference shows. To see whether it matters, compare with family="multinomial".',
            spaced("该假定可能不成立，以", clearest, "最为明显。样本量大时微小的差异也会显著，")
            + '可与 family="multinomial" 的结果比较，看结论是否改变。',
        )
    return [
        _tests_grid(found.fit, tests, say("Tests of proportional odds", "比例优势假定的检验")),
        Paragraph(as_typed(sentences(meaning, verdict))),
    ]


def _hazards(found: Checks) -> list[Block]:
    if (tests := found.proportional_hazards) is None:
        return []
    meaning = say(
        "Proportional hazards. The model takes each effect to be the same at all times.",
        "比例风险假定：模型假定各变量的效应不随时间改变。",
    )
    return [
        _tests_grid(found.fit, tests, say("Tests of proportional hazards", "比例风险假定的检验")),
        Paragraph(sentences(meaning, _drift(found.fit, tests["p_value"]))),
    ]


def _drift(fit: FittedRegression, p: pd.Series) -> str:
    """The last p-value is that of all the terms at once."""
    if terms := list(p.index[:-1][p.iloc[:-1] < SIGNIFICANT]):
        labels, leveled = term_labels(fit), {f.name for f in factors_of(fit) if f.levels}
        drifting = joined(labels[name] for name in terms)
        subject = "effect of {} seems" if len(terms) == 1 else "effects of {} seem"
        ratio = "its hazard ratio" if len(terms) == 1 else "each hazard ratio"
        changes = say(
            f"The {subject.format(drifting)} to change, so {ratio} is an average over time.",
            spaced(drifting, "的效应可能随时间改变，其风险比只是随访期内的平均水平。"),
        )
        if factors := joined(labels[name] for name in terms if name in leveled):
            advice = say(
                f"As a factor, {factors} can serve as the strata instead.",
                spaced(factors, "是分类变量，可改作分层变量。"),
            )
        else:
            advice = say(
                "To let it change, cut the follow-up into periods with Surv(start, stop, event).",
                "可用 Surv(start, stop, event) 把随访期分段，分别估计各段的效应。",
            )
        return sentences(changes, advice)
    if p.iloc[-1] < SIGNIFICANT:
        return say(
            "Taken together the effects seem to change, though no single term stands out.",
            "整体检验提示效应随时间改变，但没有哪个变量特别突出。",
        )
    if p.isna().any():
        return say(
            "The events have too few different times to test all of that.",
            "不同的事件时间太少，无法完成全部检验。",
        )
    return say("There is no clear sign against that.", "尚不能认为该假定不成立。")
