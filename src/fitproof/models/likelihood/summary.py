"""A fitted distribution in words."""

from typing import TYPE_CHECKING

import numpy as np

from fitproof.display import text
from fitproof.display.document import Block, Facts, Heading, Paragraph
from fitproof.display.language import joined, say
from fitproof.models.results.result import grid_of

if TYPE_CHECKING:
    from fitproof.models.likelihood.fit import DistributionFit

LOG_LIKELIHOOD = say("log-likelihood", "对数似然")


def blocks(fit: "DistributionFit") -> list[Block]:
    title = say(
        f"Maximum likelihood: {fit.name} fitted to {fit.variable}",
        f"极大似然估计：用 {fit.name} 分布拟合 {fit.variable}",
    )
    figures = {"n": fit.n, LOG_LIKELIHOOD: fit.log_likelihood, "AIC": fit.aic, "BIC": fit.bic}
    remarks = [*left_out(fit), *_rounding(fit), *_errors(fit), *_cautions(fit), _verdict(fit)]
    return [
        Heading(title),
        grid_of(fit.table(), say("Parameters", "参数估计")),
        Facts([(label, text.number(value)) for label, value in figures.items()]),
        *map(Paragraph, remarks),
    ]


def left_out(fit: "DistributionFit") -> list[str]:
    found = list(fit.notes)
    for count, why, chinese in (
        (fit.n_missing, "a missing value", "含缺失值"),
        (fit.n_weightless, "a weight of zero", "权重为零"),
    ):
        english = f"{count} {'row' if count == 1 else 'rows'} left out for {why}."
        found += [say(english, f"已剔除{chinese}的 {count} 行。")] * bool(count)
    return found


def _rounding(fit: "DistributionFit") -> list[str]:
    if not (step := fit.statistics.get("step")):
        return []
    return [
        say(
            f"The values are taken as rounded to the nearest {step:.15g}: each has the probability "
            "of its interval, so the AIC compares with that of a law of counts.",
            f"样本视为按间隔 {step:.15g} 取整的测量值，似然取各值所在区间的概率，"
            "因此 AIC 可与计数分布比较。",
        )
    ]


def _errors(fit: "DistributionFit") -> list[str]:
    found = []
    if fit.fixed:
        names = joined(fit.fixed)
        found.append(say(f"Held fixed, not estimated: {names}.", f"固定不估计的参数：{names}。"))
    if not np.isnan(fit.limits).all():
        found.append(say("The intervals are profile-likelihood ones.", "区间为轮廓似然区间。"))
    found += [_irregular(name, kind) for name, kind in fit.irregular.items()]
    has_errors = fit.std_error.notna().any()
    if has_errors and {"bound", "edge"} & set(fit.irregular.values()):
        found.append(
            say(
                "The other errors and intervals take that as known.",
                "其余参数的标准误和区间视其为已知。",
            )
        )
    if not has_errors and len(fit.fixed) + len(fit.irregular) < len(fit.names):
        found.append(
            say(
                "The curvature of the likelihood gives no valid standard errors here.",
                "此时无法由似然函数的曲率得到有效的标准误。",
            )
        )
    return found


def _irregular(name: str, kind: str) -> str:
    english, chinese = {
        "bound": ("lies on a bound", "位于取值范围的边界上"),
        "edge": ("is set by the sample's most extreme value", "由样本的极端值决定"),
        "kink": ("lies where the likelihood is not smooth", "位于似然函数不光滑之处"),
        "whole": ("is a whole number", "只能取整数"),
    }[kind]
    return say(
        f"{name} {english}, so it has no standard error.", f"{name} {chinese}，因此没有标准误。"
    )


def _cautions(fit: "DistributionFit") -> list[str]:
    found = []
    if fit.spikes_elsewhere:
        found.append(
            say(
                "Elsewhere the likelihood is unbounded, where the density spikes at one value. "
                "This is the best proper peak found.",
                "密度在某个样本值处形成尖峰时，似然函数无界；这里给出的是找到的最佳正常峰值。",
            )
        )
    if not fit.is_normalised:
        total = f"{fit.total_probability:.3g}"
        found.append(
            say(
                f"The density's total is about {total}, not 1, so its AIC compares with no other. "
                "If the missing factor depends on the parameters, the estimates are wrong too.",
                f"该密度的总概率约为 {total} 而不是 1，其 AIC 不能与其他分布比较；"
                "若缺少的因子与参数有关，估计值也不正确。",
            )
        )
    return found


def _verdict(fit: "DistributionFit") -> str:
    return {
        "optimal": say(
            "Verdict: optimal. No other values of the parameters make the sample more likely.",
            "结论：全局最优。任何其他参数取值都不会使样本的似然更大。",
        ),
        "local": say(
            "Verdict: local. No nearby values make the sample more likely, though distant ones "
            "are not ruled out.",
            "结论：局部最优。附近的参数取值都不会使似然更大，但不排除远处有更好的解。",
        ),
        "stopped": say(
            "Verdict: stopped. The search ended before it found a peak, so do not rely on this "
            "fit.",
            "结论：未收敛。搜索在找到峰值之前已停止，请勿依赖此结果。",
        ),
    }[fit.solution.status]
