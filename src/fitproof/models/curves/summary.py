"""A fitted curve in words and tables."""

import re

from fitproof.display import text
from fitproof.display.document import Block, Equation, Grid, Heading, Paragraph
from fitproof.display.language import joined, local, say, sentences
from fitproof.models.curves.fitted import FittedCurve
from fitproof.models.curves.named import TITLES
from fitproof.models.curves.ranking import REMARKS
from fitproof.models.results.result import grid_of, verdict_sentence
from fitproof.models.results.statistics import statistics_of
from fitproof.tables.formula.expressions import Token, spelt, tokenize, unquote


def summarise(fit: FittedCurve) -> list[Block]:
    closing = [*cautions(fit), *fit.notes, verdict_sentence(fit.solution)]
    return [
        Heading(title(fit)),
        *equations(fit),
        grid_of(fit.table(), say("Parameters", "参数估计"), {"p_value": say("p", "P 值")}),
        statistics_of(fit.statistics),
        *ranking(fit),
        *(Paragraph(local(each)) for each in closing),
    ]


def title(fit: FittedCurve) -> str:
    kind = "" if fit.model is None else say(": ", "：") + local(TITLES[fit.model])
    return fit.family.heading(fit.response) + kind


def equations(fit: FittedCurve) -> list[Equation]:
    lines = (f"{fit.response} = {form}" for form in _forms(fit))
    return [Equation(re.split(r" (?=[-+] )", line), [fit.response]) for line in lines]


def _forms(fit: FittedCurve) -> list[str]:
    """The curve with its parameters' names, and with their values."""
    if fit.curve.function is not None:
        return [fit.curve.source]
    values = dict(zip(fit.names, fit.parameters, strict=True))
    tokens, filled = tokenize(fit.curve.source), list[Token]()
    for token, after in zip(tokens, [*tokens[1:], Token("", "")], strict=True):
        is_name = token.kind in ("word", "quoted") and after.text != "("
        if not (is_name and unquote(token.text) in values):
            filled.append(token)
            continue
        value, before = values[unquote(token.text)], filled[-1].text if filled else "("
        size = Token("number", f"{abs(value):.{fit.digits}g}")
        if value >= 0:
            filled.append(size)
        elif after.text == "**" or before not in ("(", ",", "+", "-"):
            filled += [Token("symbol", "("), Token("symbol", "-"), size, Token("symbol", ")")]
        elif before in ("+", "-"):
            filled[-1:] = [Token("symbol", "+" if before == "-" else "-"), size]
        else:
            filled += [Token("symbol", "-"), size]
    return [spelt(tokens), spelt(filled)]


def ranking(fit: FittedCurve) -> list[Block]:
    if not fit.ranks:
        return []
    is_squared = fit.loss in ("squared", "minimax")
    error = (
        say("held-out RMSE", "交叉验证均方根误差")
        if is_squared
        else say("held-out mean error", "交叉验证平均绝对误差")
    )
    error += say(" of logs", "（对数）") * fit.is_multiplicative
    rows = [
        (
            local(TITLES[rank.kind]) + f" ({rank.parameters - 1})" * (rank.kind == "polynomial"),
            str(rank.parameters),
            text.number(rank.error if rank.error < float("inf") else None),
            local(REMARKS[rank.remark]),
        )
        for rank in fit.ranks
    ]
    header = [say("curve", "曲线"), say("parameters", "参数个数"), error, ""]
    rule = say(
        "The chosen curve has the fewest parameters among those whose held-out error is about as "
        "low as any. The same rows chose it, so its intervals are somewhat too narrow.",
        "在交叉验证误差与最小值相当的曲线中，选用参数最少的一条。"
        "选曲线和估计参数用的是同一批数据，因此区间略偏窄。",
    )
    grid = Grid(header, rows, say("Curves compared", "曲线比较"))
    return [grid, Paragraph(sentences(rule, _kind_of_errors(fit)))]


def _kind_of_errors(fit: FittedCurve) -> str:
    if fit.errors_lead is None:
        return ""
    lead = f"{fit.errors_lead:.1f}"
    if fit.is_multiplicative:
        return say(
            f"Multiplicative errors beat additive ones by {lead} in BIC.",
            f"乘性误差的 BIC 比加性误差低 {lead}，故采用乘性误差。",
        )
    return say(
        "Errors that grow with the value were tried too, and fit no clearly better.",
        "也尝试了随数值增大的乘性误差，拟合没有明显改善。",
    )


def cautions(fit: FittedCurve) -> list[str]:
    found = []
    if fit.is_multiplicative:
        y = fit.response
        found.append(
            say(
                f"The errors are multiplicative: the curve is fitted to log({y}), and gives the "
                f"median of {y}. R² and the sizes of residuals are those of the logarithm.",
                f"误差为乘性误差：拟合在 log({y}) 上进行，曲线给出的是 {y} 的中位数；"
                "R² 和残差的大小均按对数计算。",
            )
        )
    if names := joined(fit.multipliers):
        found.append(
            say(
                f"{names} cannot be zero, so it has no test, and its interval is not symmetric.",
                f"{names} 不可能为零，因此不作检验，其置信区间也不对称。",
            )
        )
    if fit.penalty is not None:
        found.append(
            say(
                f"Penalty: {fit.penalty}, for an objective of {fit.solution.objective:.8g}. A "
                "penalised fit has no standard errors: the usual ones would mislead.",
                f"惩罚项为 {fit.penalty}，目标函数值为 "
                f"{fit.solution.objective:.8g}。带惩罚的拟合不给出标准误，因为通常的算法会误导。",
            )
        )
    if names := joined(fit.undetermined):
        found.append(
            say(
                f"The data cannot determine {names}: other values fit as well, so no errors are "
                "given for them. Fix one, or use a simpler curve.",
                "数据无法确定 "
                f"{names}：换成别的值拟合得同样好，因此不给出其标准误。请固定其中一个，或改用更简单的曲线。",
            )
        )
    if names := joined(name for name in fit.unsupported if name not in fit.undetermined):
        found.append(
            say(
                f"Resting on one or two rows, and so without an error or a test: {names}.",
                f"{names} 只取决于一两行数据，因此不给出标准误和检验。",
            )
        )
    if names := joined(fit.at_bound):
        found.append(
            say(
                f"On a bound, and so without an error: {names}.",
                f"{names} 落在边界上，因此没有标准误。",
            )
        )
    if names := joined(fit.fixed):
        found.append(say(f"Held fixed: {names}.", f"固定不变的参数：{names}。"))
    if fit.loss == "huber":
        found.append(
            say(
                f"Residuals beyond {fit.delta:.5g} count linearly.",
                f"绝对值超过 {fit.delta:.5g} 的残差按线性计入损失。",
            )
        )
    if fit.loss == "minimax":
        found += fit.family.describe()
    elif fit.df == 0:
        found.append(
            say(
                "There are as many parameters as rows, so none are left to estimate errors.",
                "参数个数与行数相同，无法估计标准误。",
            )
        )
    return found
