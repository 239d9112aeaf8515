"""Absorbed effects, random effects and smooths in words."""

import math

import numpy as np

from fitproof.display.language import say, sentences
from fitproof.display.phrases import few, p_text, spaced
from fitproof.inference.wald import SIGNIFICANT, critical_value
from fitproof.models.regression.fitted import FittedRegression
from fitproof.models.regression.groups.record import Groups, RandomTerm, Smooth
from fitproof.models.regression.presentation.group_tables import correlations
from fitproof.models.results.statistics import rounded

# Nearer than this, a correlation is written ±1.000, and a curve's edf 1.0.
_UNSEEN, _STRAIGHT = 5e-4, 0.05
# With fewer groups, a variance is known to no better than a factor of several.
_FEW_GROUPS = 5
# With T outcomes to a level, an absorbed logit's coefficients are too large by about 1/T.
_FEW_OUTCOMES = 20
_MOST_READ = 6


def equation_terms(groups: Groups) -> list[str]:
    found = [each.name for each in groups.smooths]
    for term in groups.random:
        name = term.grouping.title
        found += [f"u({name})"] * term.encoder.intercept
        found += [f"u({name}, {each}) {each}" for each in term.encoder.names]
    return found + [f"α({each.grouping.title})" for each in groups.absorbed]


def group_remarks(fit: FittedRegression, groups: Groups) -> list[str]:
    """How to read the equation and the tables."""
    found = []
    if groups.absorbed:
        found.append(
            say(
                "α() is the effect of a row's own level, which takes the intercept's place. The "
                "coefficients compare rows within those levels.",
                "α() 是观测所在水平的固定效应，常数项已并入其中；"
                "回归系数反映的是同一水平内部的差异。",
            )
        )
        found += _short_panel(fit, groups)
    if groups.random:
        found.append(
            say(
                "u() is a group's own departure from the intercept or a slope, taken to be normal "
                "about zero.",
                "u() 是各组的截距或斜率与总体之差，假定服从均值为零的正态分布。",
            )
        )
    if groups.smooths:
        found.append(
            say(
                "A smooth's edf (effective degrees of freedom) is 1 for a straight line, and more "
                "the more it bends. Its test is approximate, and asks whether it has any effect.",
                "光滑项的有效自由度为 1 时是直线，越大则曲线越弯曲；"
                "其检验是近似的，原假设为该项没有效应。",
            )
        )
    if groups.random or groups.smooths:
        found.append(_method(fit, groups))
    if groups.random and fit.family.ratio is not None and fit.aliasing.kept:
        found.append(
            say(
                "A ratio compares rows of the same group, and not the averages over all groups.",
                "比值是同一组内观测之间的比较，而不是总体平均水平之间的比较。",
            )
        )
    found += [each for term in groups.random for each in _boundaries(term)]
    titles = {t.grouping.title: None for t in groups.random if len(t.labels) < _FEW_GROUPS}
    if names := few(list(titles)):
        found.append(
            say(
                f"There are fewer than {_FEW_GROUPS} groups of {names}, so their variance is "
                "poorly known.",
                spaced(names, f"不足 {_FEW_GROUPS} 组，其方差的估计很不精确。"),
            )
        )
    return found


def _short_panel(fit: FittedRegression, groups: Groups) -> list[str]:
    """The bias from incidental parameters, which least squares and Poisson fits do not have."""
    trials = fit.statistics.get("n_trials", fit.statistics.get("weight_sum", fit.statistics["n"]))
    each = trials / max(len(factor.labels) for factor in groups.absorbed)
    if not (fit.family.is_classifier and fit.names and each < _FEW_OUTCOMES):
        return []
    return [
        say(
            f"With only about {each:.0f} outcomes to a level, such a fit's coefficients tend to "
            "lie too far from zero, however many levels there are.",
            f"每个水平平均只有约 {each:.0f} 个结局，此时系数的绝对值往往偏大，增加水平数也不能消除"
            "这种偏倚。",
        )
    ]


def _method(fit: FittedRegression, groups: Groups) -> str:
    if groups.reml:
        how = say("restricted maximum likelihood (REML)", "限制性最大似然法（REML）")
    else:
        how = say("maximum likelihood (ML)", "最大似然法（ML）")
    if not fit.family.is_least_squares:
        how = say(f"{how}, with Laplace's approximation", f"{how}和 Laplace 近似")
    if not groups.random:
        return say(f"Smoothness is chosen by {how}.", f"光滑程度用{how}确定。")
    if groups.smooths:
        return say(
            f"Variances and smoothness are estimated by {how}.", f"方差和光滑程度用{how}估计。"
        )
    return say(f"Variances are estimated by {how}.", f"方差分量用{how}估计。")


def _effect(term: RandomTerm, place: int) -> str:
    if place < term.encoder.intercept:
        return say("the intercept", "截距")
    name = term.names[place]
    if any(factor.levels for factor in term.encoder.factors.values()):
        return say(f"the effect of {name}", spaced(name, "的效应"))
    return say(f"the slope of {name}", spaced(name, "的斜率"))


def _boundaries(term: RandomTerm) -> list[str]:
    """Variances of zero, and effects that move as one."""
    name, sd = term.grouping.title, term.sd
    found = [
        say(
            f"The variance of {effect} among the groups of {name} is estimated as zero: they "
            "differ in it no more than chance would make them. That is an ordinary answer.",
            spaced(effect, "在", name, "各组之间的方差估计为零，即组间差异没有超出随机波动的范围。")
            + "这是正常的结果。",
        )
        for effect in (_effect(term, int(place)) for place in np.flatnonzero(sd == 0))
    ]
    whole = [(a, b, value) for a, b, value in correlations(term) if abs(value) > 1 - _UNSEEN]
    if len(whole) == 1:
        ((earlier, later, value),) = whole
        one, other = _effect(term, earlier), _effect(term, later)
        found.append(
            say(
                f"Among the groups of {name}, {one} and {other} have a correlation of "
                f"{value:+.0f}: the data show no variation in one apart from the other. That is an "
                "ordinary answer.",
                spaced("在", name, "各组之间，", one, "与", other, f"的相关系数为 {value:+.0f}，")
                + "即数据未显示两者有各自独立的变异。这是正常的结果。",
            )
        )
    varying = term.root[sd > 0] / sd[sd > 0, None]
    is_singular = len(varying) > 2 and np.linalg.matrix_rank(varying, 1e-6) < len(varying)
    if len(whole) > 1 or (is_singular and not whole):
        found.append(
            say(
                f"Among the groups of {name}, some effects follow wholly from the others: their "
                "covariance is singular. That is an ordinary answer.",
                spaced("在", name, "各组之间，部分随机效应完全由其余效应决定（协方差矩阵奇异）。")
                + "这是正常的结果。",
            )
        )
    return found


def group_readings(fit: FittedRegression, groups: Groups) -> list[str]:
    """Paragraphs of the interpretation."""
    return [
        _within(fit, groups),
        sentences(*(_spread(fit, term) for term in groups.random[:_MOST_READ])),
        _shares(fit, groups),
        sentences(*map(_curve, groups.smooths[: 2 * _MOST_READ])),
    ]


def _within(fit: FittedRegression, groups: Groups) -> str:
    if not groups.absorbed or not fit.aliasing.kept:
        return ""
    names = say(" or ", "、").join(each.grouping.title for each in groups.absorbed)
    held = say(
        f"Whatever is constant within a level of {names} is allowed for, so the coefficients rest "
        "only on variation within those levels.",
        spaced("模型已控制", names, "各水平内保持不变的一切因素，回归系数只来自水平内部的变异。"),
    )
    if not (share := fit.statistics.get("within_r_squared", math.nan)) >= 0:
        return held
    explained = say(
        f"The terms account for {share:.1%} of the variation that the absorbed effects leave (the "
        "within R²).",
        f"扣除固定效应后，自变量可解释剩余变异的 {share:.1%}（组内 R²）。",
    )
    return sentences(held, explained)


def _has_several_slopes(fit: FittedRegression, name: str) -> bool:
    """In an interaction, its own coefficient is the centre of the reference groups alone."""
    return any(name in term.factors and len(term.factors) > 1 for term in fit.structure.kept_terms)


def _spread(fit: FittedRegression, term: RandomTerm) -> str:
    name, count, found = term.grouping.title, len(term.labels), list[str]()
    coefficients = dict(zip(fit.names, fit.parameters.tolist(), strict=False))
    for place in np.flatnonzero(term.sd).tolist():
        effect, sd = _effect(term, place), term.sd[place]
        among = say(
            f"Among the {count:,} groups of {name}, ", spaced("在", name, f"的 {count} 个组之间，")
        )
        english = f"{effect[0].upper() + effect[1:] if found else among + effect} has an SD of "
        english += rounded(sd)
        chinese = spaced(among * (not found), effect, f"的标准差为 {rounded(sd)}")
        reach = critical_value(0.95, None) * sd
        if _has_several_slopes(fit, term.names[place]):
            english += f", so about 95% of groups lie within {rounded(reach)} of what the fixed "
            english += "terms give"
            chinese += f"，约 95% 的组与固定效应给出的值相差不超过 {rounded(reach)}"
        elif (centre := coefficients.get(term.names[place])) is not None:
            low, high = rounded(centre - reach), rounded(centre + reach)
            english += f", so about 95% of groups have one from {low} to {high}"
            chinese += f"，约 95% 的组介于 {low} 与 {high} 之间"
        found.append(say(f"{english}.", f"{chinese}。"))
    if found and not fit.family.is_least_squares:
        side = fit.family.left_side(fit.response)[0]
        found.append(
            say(f"That is on the scale of {side}.", spaced("以上均按", side, "的尺度计。"))
        )
    return sentences(*found, *_boundaries(term))


def _shares(fit: FittedRegression, groups: Groups) -> str:
    found = fit.statistics
    if not (icc := found.get("icc", math.nan)) > 0:
        return ""
    latent = say(" on the link's scale", "按连接函数的尺度，") * (not fit.family.is_least_squares)
    has_slopes = any(term.encoder.names for term in groups.random)
    mean = say(", averaged over the rows", "，对各观测取平均") * has_slopes
    between = say(
        f"Of the variation{latent} that the fixed terms leave, {icc:.1%} lies between groups (the "
        f"intraclass correlation{mean}).",
        f"{latent}在固定效应未能解释的变异中，组间差异占 {icc:.1%}（组内相关系数{mean}）。",
    )
    fixed, both = (found.get(f"{kind}_r_squared") for kind in ("marginal", "conditional"))
    if not fit.aliasing.kept or fixed is None or both is None:
        return between
    whole = say(
        f"The fixed terms account for {fixed:.1%} of all the variation, and with the groups' "
        f"effects for {both:.1%}.",
        f"固定效应可解释总变异的 {fixed:.1%}，加上随机效应后为 {both:.1%}。",
    )
    return sentences(between, whole)


def _curve(smooth: Smooth) -> str:
    name, edf, p = smooth.name, f"{smooth.edf:.1f}", p_text(smooth.p_value)
    if not smooth.p_value < SIGNIFICANT:
        return say(
            f"The data show no clear relation in {name} ({p}), which does not prove that there is "
            "none.",
            spaced(name, f"无统计学意义（{p}），但不能据此断定没有关联。"),
        )
    shape = say(f"a curve of {edf} effective degrees of freedom", f"曲线，有效自由度为 {edf}")
    if smooth.edf < 1 + _STRAIGHT:
        shape = say("a straight line", "直线")
    return say(
        f"The data show a relation in {name} ({p}), fitted as {shape}.",
        spaced(name, f"有统计学意义（{p}），拟合结果为{shape}。"),
    )
