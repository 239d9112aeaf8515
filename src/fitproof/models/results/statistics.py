"""Measures of fit, as a list and in words."""

import math
from collections.abc import Mapping

import numpy as np

from fitproof.display import text
from fitproof.display.document import Facts
from fitproof.display.language import local, say, sentences
from fitproof.display.phrases import spaced

_STATISTICS = {
    "n": say("n", "样本量"),
    "weight_sum": say("total weight", "权重合计"),
    "n_trials": say("trials", "试验次数"),
    "n_events": say("events", "事件数"),
    "n_clusters": say("clusters", "聚类数"),
    "r_squared": say("R²", "决定系数 R²"),
    "adj_r_squared": say("adjusted R²", "调整 R²"),
    "within_r_squared": say("within R²", "组内 R²"),
    "marginal_r_squared": say("marginal R²", "边际 R²"),
    "conditional_r_squared": say("conditional R²", "条件 R²"),
    "icc": say("intraclass correlation", "组内相关系数"),
    "pseudo_r_squared": say("pseudo R²", "伪 R²"),
    "residual_sd": say("residual SD", "剩余标准差"),
    "dispersion": say("dispersion", "离散参数"),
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
    "restricted_log_likelihood": say("restricted log-likelihood", "限制性对数似然"),
    "penalized_log_likelihood": say("penalised log-likelihood", "惩罚对数似然"),
    "prior_precision": say("prior precision", "先验精度"),
    "log_evidence": say("log evidence", "对数边际似然"),
    "aic": "AIC",
    "bic": "BIC",
}


_COUNTS = ("n", "weight_sum", "n_trials", "n_events", "n_clusters", "df_residual")


def statistics_of(statistics: Mapping[str, float]) -> Facts:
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


def accuracy(response: str, statistics: Mapping[str, float], is_weighted: bool) -> str:
    """How closely the model follows the rows that it was fitted on."""
    found = []
    if (share := statistics.get("r_squared", math.nan)) > 0:
        percent = f"{min(share, 0.999):.1%}" if share < 0.9999 else say("almost all", "几乎全部")
        found.append(
            say(
                f"In these rows, the model accounts for {percent} of the variation in {response}.",
                spaced("在本样本中，模型可解释", response, "总变异的", percent, "。"),
            )
        )
    # Under weights the residual SD is that of a row of weight 1, which may be far from typical.
    if (spread := statistics.get("residual_sd")) and not is_weighted:
        found.append(
            say(
                f"A value typically lies about {rounded(spread)} from its fitted value.",
                f"实测值与拟合值一般相差 {rounded(spread)} 左右（剩余标准差）。",
            )
        )
    for key, name in (("auc", "AUC"), ("concordance", say("concordance", "一致性指数"))):
        if math.isfinite(area := statistics.get(key, math.nan)):
            found.append(
                say(
                    f"The {name} is {area:.3f}, where 0.5 is guessing and 1 is a perfect ranking. "
                    "On new data it is usually lower.",
                    spaced("模型的", name, f"为 {area:.3f}")
                    + "（0.5 相当于随机猜测，1 为完全区分），用于新数据时通常会低一些。",
                )
            )
    return sentences(*found)


def rounded(value: float) -> str:
    """Three digits, or as many more as spell out a large number."""
    return f"{value:.0f}" if 99.95 <= abs(value) < 1e9 else f"{value:#.3g}"
