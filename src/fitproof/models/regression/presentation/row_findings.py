"""The checks of single rows in words: influence, outliers and leverage."""

import numpy as np

from fitproof.arrays import Floats
from fitproof.display import text
from fitproof.display.language import say, sentences
from fitproof.display.phrases import few, spaced
from fitproof.models.regression.diagnostics.checks import INFLUENTIAL, Checks
from fitproof.models.regression.families.family import Remedies
from fitproof.models.regression.fitted import FittedRegression
from fitproof.models.regression.presentation.labels import factor_titles, factors_of
from fitproof.tables.formula.variables import Columns

# The rows that one sentence can name.
_MOST_NAMED = 5


def remedies_of(fit: FittedRegression) -> Remedies:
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


def of_influence(found: Checks) -> str:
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


def of_outliers(found: Checks) -> str:
    if found.studentized_residual is None or (limit := found.outlier_limit) is None:
        return ""
    if found.leverage is None:
        kind = say("residual in robust scales", "稳健标准化残差")
        advice = say("The fit already gives such rows less weight.", "拟合时已降低这些观测的权重。")
    else:
        kind = say("studentised residual", "学生化残差")
        check = say("Check such a row for a mistake.", "应核对原始记录。")
        advice = sentences(check, remedies_of(found.fit).outliers)
    meaning = say(
        f"Outliers. With this many rows, chance seldom gives a {kind} beyond ±{limit:.2f}.",
        f"异常值：在此样本量下，{kind}很少因偶然而超出 ±{limit:.2f}。",
    )
    if rows := _rows_beyond(found.fit, found.studentized_residual.to_numpy(), limit):
        return sentences(meaning, say(f"Here it is {rows}.", f"超出此范围的有：{rows}。"), advice)
    return sentences(
        meaning, say("No row lies that far from its fitted value.", "没有观测超出此范围。")
    )


def of_leverage(found: Checks) -> str:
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
