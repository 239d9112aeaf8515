"""A two-stage fit in words: its instruments, their strength, and their tests."""

import math

from fitproof.display import text
from fitproof.display.language import joined, local, say
from fitproof.display.phrases import few, p_text, spaced
from fitproof.inference.wald import SIGNIFICANT
from fitproof.models.regression.fitted import FittedRegression
from fitproof.models.regression.groups.instruments_record import least_strength
from fitproof.models.regression.presentation.labels import coefficient_labels

WEAK = say(
    "The instruments are weak, so what depends on their coefficient has no test or interval "
    "here. The fit's own p_value and conf_int() stay valid for it.",
    "工具变量较弱，凡涉及相应系数的量，此处均不给出检验和区间。该系数本身可用拟合结果的 "
    "p_value 和 conf_int()，它们仍然有效。",
)


def instrument_remarks(fit: FittedRegression) -> list[str]:
    if (own := fit.instruments) is None:
        return []
    labels, stage, sets = coefficient_labels(fit), fit.first_stage, own.sets(0.95)
    inner, outer = few([labels[j] for j in own.places]), few(own.excluded)
    values = [text.statistic(each) for each in stage["f_statistic"]]
    if len(values) > 1:
        pairs = zip(values, own.places, strict=True)
        values = [say(f"{v} for {labels[j]}", spaced(labels[j], "为", v)) for v, j in pairs]
    kind = local(say("conditional ", "条件")) * (len(values) > 1)
    found = [
        say(
            f"Fitted by two-stage least squares, with {inner} instrumented by {outer}. The "
            f"{kind}first-stage F is {few(values)}.",
            spaced("采用两阶段最小二乘法，以", outer, "作为", inner, "的工具变量。")
            + spaced(f"第一阶段的{kind}", "F 值：", few(values), "。"),
        )
    ]
    mark = f"{least_strength(len(own.excluded)):.0f}"
    for j, (place, pieces) in zip(own.weak, sets.items(), strict=True):
        name, value = labels[place], text.statistic(strength := stage["effective_f"].iloc[j])
        if math.isnan(strength) or math.isnan(fit.p_value.iloc[place]):
            found.append(
                say(
                    f"There are too few rows or clusters to test the instruments of {name}, so no "
                    "value of its coefficient is ruled out.",
                    spaced(
                        "观测或聚类太少，无法检验", name, "的工具变量，故不能排除其系数的任何取值。"
                    ),
                )
            )
            continue
        found.append(
            say(
                f"The instruments of {name} are weak (effective F {value}, under {mark}), so its "
                "estimate may be biased and its standard error misleads. Its p-value and interval "
                "are Anderson and Rubin's, which stay valid.",
                spaced(name, f"的工具变量较弱（有效 F 值为 {value}，低于 {mark}），")
                + "估计值可能有偏，标准误也不可靠，故其 P 值和置信区间改用仍然有效的 "
                "Anderson-Rubin 方法。",
            )
        )
        found.append(_shape(name, pieces))
    if sets and len(fit.names) > len(sets):
        found.append(
            say(
                "The other coefficients have the usual tests, which weak instruments can upset.",
                "其余系数仍用常规检验，其结果也可能受弱工具变量的影响。",
            )
        )
    return [*filter(None, [*found, _agreement(fit), _endogeneity(fit)])]


def _shape(name: str, pieces: list[tuple[float, float]]) -> str:
    if not pieces:
        return say(
            f"The 95% set for {name} is empty: no value agrees with all the instruments, so one "
            "of them or the model is probably wrong.",
            spaced(name, "的 95% 置信集为空：没有任何取值与全部工具变量相容，")
            + "某个工具变量或模型设定很可能有误。",
        )
    if pieces == [(-math.inf, math.inf)]:
        return say(
            f"The 95% set for {name} is the whole line: the data rule out no value.",
            spaced(name, "的 95% 置信集是整个实数轴，数据不能排除任何取值。"),
        )
    if len(pieces) == 1:
        return ""
    spans = joined(_span(*piece) for piece in pieces)
    return say(
        f"The 95% set for {name} is in pieces: {spans}. The interval shown spans them all.",
        spaced(name, "的 95% 置信集由几段组成：", spans, "。表中的区间涵盖所有各段。"),
    )


def _span(lower: float, upper: float) -> str:
    left = "(-∞" if math.isinf(lower) else f"[{text.figure(lower, 4)}"
    return f"{left}, ∞)" if math.isinf(upper) else f"{left}, {text.figure(upper, 4)}]"


def _result(fit: FittedRegression, key: str, name: str) -> tuple[str, bool] | None:
    if math.isnan(p := fit.statistics.get(f"{key}_p_value", math.nan)):
        return None
    value = text.statistic(fit.statistics[f"{key}_statistic"])
    return say(
        f"({name} {value}, {p_text(p)})", f"（{name} = {value}，{p_text(p)}）"
    ), p < SIGNIFICANT


def _agreement(fit: FittedRegression) -> str:
    if not (test := _result(fit, "sargan", "Sargan χ²") or _result(fit, "hansen", "Hansen J")):
        return ""
    if test[1]:
        return say(
            f"The instruments disagree {test[0]}: some may act on the response directly.",
            f"过度识别检验显著{test[0]}，部分工具变量可能直接影响因变量。",
        )
    return say(
        f"The instruments show no clear disagreement {test[0]}, which does not prove them valid.",
        f"过度识别检验不显著{test[0]}，但这并不能证明工具变量有效。",
    )


def _endogeneity(fit: FittedRegression) -> str:
    if not (test := _result(fit, "wu_hausman", "Wu-Hausman F")):
        return ""
    if test[1]:
        return say(
            f"Ordinary least squares gives a clearly different answer {test[0]}.",
            f"内生性检验显著{test[0]}，结果与普通最小二乘法有明显差异。",
        )
    return say(
        f"Ordinary least squares gives no clearly different answer {test[0]}.",
        f"内生性检验不显著{test[0]}，结果与普通最小二乘法未见明显差异。",
    )
