"""A fit's standard errors in words: their kind, and why any coefficient lacks the usual test."""

import numpy as np

from fitproof.arrays import Mask
from fitproof.display.language import say
from fitproof.display.phrases import few, spaced
from fitproof.models.regression.fitted import FittedRegression
from fitproof.models.regression.fitting.errors import OVERDISPERSED
from fitproof.models.regression.presentation.labels import coefficient_labels
from fitproof.models.regression.presentation.wording import in_smooths


def error_remarks(fit: FittedRegression) -> list[str]:
    if fit.root is None or fit.family.has_prior:  # A posterior describes itself.
        return []
    if is_ridged(fit):
        found = [_overdispersion(fit), _of_the_model(fit)]
    else:
        found = [_overdispersion(fit), _kind(fit), _mended(fit), _corrected(fit), _of_all(fit)]
    found += [*why_untested(fit), _no_joint(fit)]
    return list(filter(None, found))


def is_ridged(fit: FittedRegression) -> bool:
    """With random effects or smooths, errors are the model's own, and never a sandwich."""
    return fit.groups is not None and bool(fit.groups.random or fit.groups.smooths)


def _of_the_model(fit: FittedRegression) -> str:
    if fit.overdispersion is not None:
        factor = f"{fit.overdispersion.ratio**0.5:.2f}"
        return say(
            f"Standard errors are the model's own times {factor}, the square root of that ratio.",
            f"标准误为模型本身的标准误乘以 {factor}，即上述倍数的平方根。",
        )
    if fit.groups is not None and fit.groups.wobbles is not None:
        return say(
            "Standard errors are the model's own, and each t has Satterthwaite's degrees of "
            "freedom.",
            "标准误基于模型估计，t 检验的自由度按 Satterthwaite 方法计算。",
        )
    return say("Standard errors are the model's own.", "标准误基于模型估计。")


def why_untested(fit: FittedRegression) -> list[str]:
    """A sentence for each cause that leaves some coefficient without a test."""
    found, is_open = [], fit.structure.undetermined
    if names := _named(fit, is_open):
        found.append(
            say(
                f"No test for {names}: the data do not determine such a coefficient. It takes in "
                "the effect of a column that was left out, and would change if another had been.",
                spaced(names, "的系数无法由数据唯一确定，故不作检验：")
                + "其中混有未纳入变量的效应，改为剔除别的共线变量时，其值也会改变。",
            )
        )
    if names := _named(fit, fit.unsupported & ~is_open):
        units = _units(fit)
        found.append(
            say(
                f"No test for {names}: the standard error would rest on one or two {units}, or on "
                "rows that are fitted exactly, which cannot show how much the estimate varies.",
                spaced(names, f"的标准误只取决于一两个{units}或被完全拟合的观测，")
                + "无法反映估计值的变异，故不作检验。",
            )
        )
    if names := _named(fit, fit.untested_levels & ~is_open):
        found.append(
            say(
                f"No test for {names}: there are too many levels for each to have an error. "
                "The other coefficients' errors allow for all of them.",
                spaced(names, "的水平数过多，不逐一计算标准误，故不作检验；")
                + "其余系数的标准误已计入这些水平的影响。",
            )
        )
    return found


def _named(fit: FittedRegression, chosen: Mask) -> str:
    if fit.groups is not None:
        chosen = chosen & ~in_smooths(fit)
    if not chosen.any():
        return ""
    labels = [*coefficient_labels(fit, "sentence"), *fit.family.ancillary()]
    return few([labels[place] for place in np.flatnonzero(chosen)])


def _units(fit: FittedRegression) -> str:
    return say("clusters", "聚类") if fit.cov == "cluster" else say("rows", "观测")


def _overdispersion(fit: FittedRegression) -> str:
    if fit.overdispersion is None:
        return ""
    ratio = f"{fit.overdispersion.ratio:.2f}"
    return say(
        f"The counts are overdispersed (Pearson's χ² is {ratio} times its degrees of freedom), so "
        "classical errors would be too small. Tests and intervals allow for that.",
        f"计数存在过度离散（Pearson χ² 为其自由度的 {ratio} 倍），常规标准误会偏小，"
        "检验和区间均已对此作了校正。",
    )


def _kind(fit: FittedRegression) -> str:
    if fit.cov == "classical":
        return say("Standard errors are classical.", "标准误按常规方法估计，未作稳健校正。")
    is_absorbed = fit.groups is not None and bool(fit.groups.absorbed)
    if fit.cov == OVERDISPERSED and is_absorbed:
        return say("Standard errors are robust (HC1).", "标准误采用稳健估计（HC1）。")
    if fit.cov == OVERDISPERSED:
        return say(
            "Standard errors are robust (HC3), and no smaller than the counts' fitted variance "
            "implies.",
            "标准误采用稳健估计（HC3），且不小于按计数的拟合方差算得的值。",
        )
    if fit.cov == "HAC":
        lags = int(fit.statistics["lags"])
        return say(
            "Standard errors and tests allow for unequal variance, and for correlation between "
            f"rows up to {lags} apart (Newey-West).",
            f"标准误和检验已校正异方差和至多 {lags} 阶的自相关（Newey-West）。",
        )
    if fit.cov != "cluster":
        return say(
            f"Standard errors and tests are robust to unequal variance ({fit.cov}).",
            f"标准误和检验采用异方差稳健估计（{fit.cov}）。",
        )
    count, degrees = fit.statistics["n_clusters"], ""
    if fit.df is not None:
        degrees = say(f", and t has {fit.df:g} degrees of freedom", f"，t 的自由度为 {fit.df:g}")
    if ways := fit.statistics.get("cluster_ways"):
        return say(
            f"Standard errors and tests allow for correlation within {ways:g} kinds of cluster. "
            f"The kind with the fewest has {count}{degrees}.",
            f"标准误和检验已校正 {ways:g} 个维度的聚类相关，"
            f"聚类数最少的维度有 {count} 个{degrees}。",
        )
    return say(
        f"Standard errors and tests allow for correlation in {count} clusters{degrees}.",
        f"标准误和检验已校正 {count} 个聚类的组内相关{degrees}。",
    )


def _mended(fit: FittedRegression) -> str:
    if not fit.statistics.get("mended_eigenvalues"):
        return ""
    return say(
        "The estimated covariance had negative eigenvalues, which were set to zero. That points "
        "to too few clusters for so many coefficients.",
        "估计的协方差矩阵有负特征值，已将其置零。这说明相对于系数个数，聚类数偏少。",
    )


def _corrected(fit: FittedRegression) -> str:
    if fit.support is None:
        return ""
    own, units = fit.support.parameters.df[: len(fit.names)], _units(fit)
    places = np.flatnonzero(np.isfinite(own) & ~fit.structure.undetermined[: len(own)])
    if not len(places):
        return ""
    labels = coefficient_labels(fit, "sentence")
    names = few(
        [say(f"{labels[j]} ({own[j]:.1f})", f"{labels[j]}（{own[j]:.1f}）") for j in places]
    )
    return say(
        f"Some errors rest on few {units}, so their tests and intervals are corrected after Bell "
        f"and McCaffrey, with these degrees of freedom: {names}.",
        f"部分标准误只取决于少数{units}，其检验和置信区间已按 Bell-McCaffrey 方法校正，"
        f"自由度分别为：{names}。",
    )


def _of_all(fit: FittedRegression) -> str:
    """Its p-value would not follow from the statistic that is printed beside it."""
    if fit.support is None or not np.isfinite(fit.support.terms.df[-1]):
        return ""
    if not fit.statistics.get("wald_p_value", fit.statistics.get("f_p_value", 0)) >= 1e-4:
        return ""
    return say(
        f"The p-value of all the terms at once allows for the few {_units(fit)} that it rests on.",
        f"整体检验的 P 值已针对有效{_units(fit)}数较少作了校正。",
    )


def _no_joint(fit: FittedRegression) -> str:
    if not any(np.isnan(fit.statistics.get(name, 0)) for name in ("f_statistic", "wald_statistic")):
        return ""
    return say(
        "There are too few clusters or rows to test all the coefficients at once.",
        "聚类数或样本量太少，无法对全部系数作联合检验。",
    )
