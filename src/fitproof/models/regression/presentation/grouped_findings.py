"""The checks of random effects and smooths in words, and the advice that suits such models."""

from typing import Any

from fitproof.display import text
from fitproof.display.language import say, sentences
from fitproof.display.phrases import few, p_text, spaced
from fitproof.inference.wald import SIGNIFICANT
from fitproof.models.regression.diagnostics.checks import Checks
from fitproof.models.regression.families.family import Remedies
from fitproof.models.regression.groups.record import Groups

# With fewer, the groups' standard deviation is uncertain by a quarter of itself or more.
_FEW_GROUPS = 10


def remedies_for(groups: Groups, family: str) -> Remedies:
    """Such a model has no robust family, no HC3 and no negative binomial."""
    outliers = say("See whether your conclusions hold without it.", "还应考察删去后结论是否改变。")
    if not (groups.random or groups.smooths):
        spread = say(
            'use cov="robust", or cluster= for the groups.',
            '宜改用稳健标准误（cov="robust"），或用 cluster= 按组聚类。',
        )
        counts = say(f'family="quasi_{family}"', f'拟似然模型（family="quasi_{family}"）')
        return Remedies(outliers, spread, overdispersion=counts)
    spread = say(
        "transform the response, as by its logarithm, or give noisier rows smaller weights=.",
        "可对因变量作变换（如取对数），或用 weights= 降低误差较大的观测的权重。",
    )
    counts = say(
        "a term (1 | id) whose column id differs in every row",
        "观测水平的随机效应 (1 | id)，其中 id 列每行取值不同",
    )
    return Remedies(outliers, spread, overdispersion=counts)


def of_groups(found: Checks) -> list[str]:
    """A paragraph for each check that only such a model has."""
    table = found.random_effects
    effects = [] if table is None else [_effect(found, row) for row in table.itertuples()]
    return [*effects, _few_groups(found), _bases(found), _left_out(found)]


def _effect(found: Checks, row: Any) -> str:
    group, term = text.printable(row.group), text.printable(row.term)
    if row.term == "Intercept":
        title = say(f"Random intercepts of {group}.", spaced(group, "的随机截距："))
    else:
        title = say(
            f"Random slopes of {term} by {group}.", spaced(group, "各组", term, "的随机斜率：")
        )
    if not row.sd:
        none = say("Their variance is zero, so there is nothing to check.", "方差为零，无需检验。")
        return sentences(title, none)
    if not row.test:
        little = say(
            "The groups are too few, or each tells too little, to show whether they are normal.",
            "组数太少或每组的信息不足，无法检验其正态性。",
        )
        return sentences(title, little)
    value, p = text.statistic(row.statistic), p_text(row.p_value)
    result = say(f"{row.test} {value}, {p}.", f"{row.test} = {value}，{p}。")
    verdict = say("There is no clear sign that they are not normal.", "尚不能认为偏离正态分布。")
    if row.p_value < SIGNIFICANT:
        verdict = say(
            "They do not look normal. That harms the groups' own effects and predictions for new "
            "groups more than the coefficients. A predictor that describes groups may be missing.",
            "不服从正态分布。这主要影响各组效应的估计和对新组的预测，对回归系数影响较小；"
            "模型可能遗漏了组水平的自变量。",
        )
    far = found.outlying_groups
    assert far is not None
    far = far[(far["group"] == row.group) & (far["term"] == row.term)]
    apart = say("No group stands apart.", "未见异常的组。")
    if len(far):
        names = few([text.printable(level) for level in far["level"]])
        apart = say(
            f"Further from the rest than chance allows: {names}. Check such a group, and see "
            "whether your conclusions hold without it.",
            spaced("明显偏离其他各组的有：", names, "。应核对其数据，并考察删去后结论是否改变。"),
        )
    return sentences(title, result, verdict, apart)


def _few_groups(found: Checks) -> str:
    if (table := found.random_effects) is None:
        return ""
    counts = dict(table.loc[table["groups"] < _FEW_GROUPS, ["group", "groups"]].to_numpy())
    if not counts:
        return ""
    names = few([say(f"{k} has {n}", spaced(k, f"只有 {n} 组")) for k, n in counts.items()])
    return say(
        f"Few groups. {names}. A variance from fewer than {_FEW_GROUPS} is rough, and so are tests "
        "of what differs only between groups. If just these groups matter, fit them as a factor.",
        spaced("组数较少：", names, f"。不足 {_FEW_GROUPS} 组时，方差的估计和组水平变量的检验")
        + "都不够可靠；若只关心现有各组，可将其作为普通的分类变量纳入模型。",
    )


def _bases(found: Checks) -> str:
    if (table := found.smooths) is None:
        return ""
    title = say("Size of the smooths' bases.", "光滑项的基函数个数：")
    if not len(small := table[table["is_too_small"]]):
        enough = say(
            "The residuals show no pattern that more knots would follow.",
            "残差中未见需要更多节点才能拟合的趋势。",
        )
        return sentences(title, enough)
    names, more = few(list(map(text.printable, small.index))), 2 * int(small["knots"].max())
    advice = say(
        f"The residuals still have a pattern along {names}. Give it more knots, as by k={more}. "
        "If the pattern stays, look for a jump or for related errors.",
        spaced("残差沿", names, f"仍有明显的趋势，可增加节点数（如 k={more}）。")
        + "若趋势仍在，应考虑是否存在跳跃或误差相关。",
    )
    return sentences(title, advice)


def _left_out(found: Checks) -> str:
    if found.fit.instruments is not None:
        return say(
            "Two-stage least squares is no projection of the response, so leverage, Cook's "
            "distance, VIF and the usual test of equal variance do not hold, and are left out.",
            "两阶段最小二乘不是对因变量的投影，杠杆值、Cook 距离、VIF 和常规的方差齐性检验"
            "均不适用，故未给出。",
        )
    if found.has_rough_leverage:
        return say(
            "With so many crossed levels, the lesser factors' share of each leverage is an "
            "average. So leverages, studentised residuals and Cook's distances are approximate.",
            "交叉的水平过多，较小因子对杠杆值的贡献按平均值计，"
            "因此杠杆值、学生化残差和 Cook 距离均为近似值。",
        )
    if found.random_effects is not None and not found.fit.family.is_least_squares:
        return say(
            "Cook's distance has no sound formula under Laplace's approximation, and is left out.",
            "Laplace 近似下没有可靠的 Cook 距离公式，故未给出。",
        )
    return ""
