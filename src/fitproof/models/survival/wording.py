"""The tables and sentences that describe Kaplan-Meier curves."""

import math
from typing import Any

import pandas as pd

from fitproof.display import text
from fitproof.display.document import Grid
from fitproof.display.language import say, sentences
from fitproof.display.phrases import p_text, spaced
from fitproof.models.survival.log_rank import LogRank
from fitproof.models.survival.plots import MOST_NAMED, count_text

UNREACHED = say(
    "A dash is a median, or an end of its interval, that the follow-up did not reach.",
    "“-”表示随访期内未达到中位生存时间或其置信限。",
)
SAMPLING_WEIGHTS = say(
    "The weights are not whole, so they count as sampling weights, with robust errors.",
    "权重不是整数，因此视为抽样权重，并采用稳健标准误。",
)
EMPTIED = say(
    "A curve falls to zero before some of its rows enter, as all of the few at risk had the event. "
    "Let the rows enter at a later time, when more are at risk.",
    "有曲线在部分观测进入之前就已降到零，因为当时仅有的少数观测都发生了事件。"
    "宜将起点改在风险人数较多的时刻。",
)
_EVENTS = say("events", "事件数")


def _ends(level: float) -> list[str]:
    share = f"{100 * level:g}%"
    return [say(f"{share} lower", f"{share} 下限"), say(f"{share} upper", f"{share} 上限")]


def _time(value: float) -> str:
    return "-" if math.isnan(value) else text.figure(value)


def groups_grid(table: pd.DataFrame, level: float) -> Grid:
    lower, upper = _ends(level)
    columns = {
        "n": ("n", count_text),
        "weight": (say("weight", "权重之和"), count_text),
        "events": (_EVENTS, count_text),
        "expected": (say("expected", "期望事件数"), "{:.1f}".format),
        "median": (say("median", "中位生存时间"), _time),
        "lower": (lower, _time),
        "upper": (upper, _time),
    }
    cells = [map(columns[name][1], table[name].tolist()) for name in table.columns]
    header = [str(table.index.name or ""), *(columns[name][0] for name in table.columns)]
    rows = list(zip(table.index, *cells, strict=True))
    return Grid(header, rows, say("Events and median survival", "事件数与中位生存时间"))


def times_grid(table: pd.DataFrame, by: str, time: str, level: float) -> Grid:
    header = [by, time, say("at risk", "风险人数"), _EVENTS, say("censored", "删失数")]
    header += [say("survival", "生存率"), say("std. error", "标准误"), *_ends(level)]
    rows = [
        [group, _time(moment), *map(count_text, values[:3]), *map(text.number, values[3:])]
        for (group, moment), values in zip(table.index, table.to_numpy().tolist(), strict=True)
    ]
    return Grid(header, rows, say("Survival at chosen times", "各时点的生存率"))


def method(robust: bool, scale: str) -> str:
    errors = (
        say("the infinitesimal jackknife", "无穷小刀切法")
        if robust
        else say("Greenwood's formula", "Greenwood 公式")
    )
    of = {"log": "log S", "log-log": "log(-log S)", "plain": "S"}[scale]
    return say(
        "The product runs over the times up to t, at each of which dᵢ of the nᵢ at risk had the "
        f"event. The standard errors come from {errors}, and the intervals are symmetric in {of}.",
        spaced(
            "连乘遍及 t 及之前的各个时点，nᵢ 为当时的风险人数，dᵢ 为事件数。标准误按",
            errors,
            f"计算，置信区间在 {of} 的尺度上对称。",
        ),
    )


def test(found: LogRank | None, strata: str | None) -> str:
    if found is None:
        return say(
            "There are too many groups and times for a log-rank test. Round the times.",
            "组数和时点过多，未作 log-rank 检验。可先将时间取整。",
        )
    name = say(
        f"Log-rank test{f' within the levels of {strata}' * bool(strata)}",
        spaced("按", strata, "分层的 log-rank 检验") if strata else "Log-rank 检验",
    )
    if not found.df:
        return say(
            f"{name}: none, as no event has two groups at risk to compare.",
            f"{name}：任何事件发生时都没有两个组可供比较，无法检验。",
        )
    statistic, p = text.statistic(found.statistic), p_text(found.p_value)
    return say(
        f"{name}: χ² = {statistic} on {found.df} df, {p}.",
        f"{name}：χ² = {statistic}，自由度为 {found.df}，{p}。",
    )


def meaning(table: pd.DataFrame, found: LogRank | None, time: str, level: float) -> list[str]:
    """Paragraphs on the medians, on the test, and on what both assume."""
    by = table.index.name
    medians = [
        _median(
            f"{by} = {name}" if by and "=" not in name else name if by else "", row, time, level
        )
        for name, row in zip(table.index[:MOST_NAMED], table.to_dict("records"), strict=False)
    ]
    assumed = say(
        "The estimate assumes that censored rows had the same prospects as those still followed. "
        "Its right end rests on few rows.",
        "估计的前提是删失者与仍在随访者的预后相同。曲线末端的风险人数很少，应谨慎解读。",
    )
    compared = [] if found is None or not found.df else [_comparison(table, found)]
    return [sentences(*medians), *compared, assumed]


def _median(group: str, row: Any, time: str, level: float) -> str:
    where = f" for {group}" * bool(group), spaced(group, "组的") if group else ""
    if math.isnan(row["median"]):
        return say(
            f"The median{where[0]} is not reached: the curve stays above one half.",
            f"{where[1]}生存率始终高于 50%，未达到中位生存时间。",
        )
    median, lower, upper = (_time(row[name]) for name in ("median", "lower", "upper"))
    ends = say(f"{lower} to {upper}", f"为 {lower}～{upper}")
    if upper == "-":
        ends = say(f"{lower} or more", f"下限为 {lower}，上限未达到")
    share = f"{100 * level:g}%"
    interval = (
        ("", "") if lower == "-" else (f" ({share} interval {ends})", f"（{share} 置信区间{ends}）")
    )
    return say(
        f"The median of {time}{where[0]} is {median}{interval[0]}.",
        f"{where[1]}中位生存时间为 {median}{interval[1]}。",
    )


def _comparison(table: pd.DataFrame, found: LogRank) -> str:
    p = p_text(found.p_value)
    if found.p_value >= 0.05:
        return say(
            f"The log-rank test finds no clear difference between the groups ({p}). That does not "
            "show that they are alike, and the test has little power where curves cross.",
            f"Log-rank 检验未发现组间差异有统计学意义（{p}）。这并不说明各组相同；"
            "曲线交叉时该检验的效能很低。",
        )
    ratios = (table["events"] / table["expected"]).dropna()
    best, worst = str(ratios.idxmin()), str(ratios.idxmax())
    low, high, by = f"{ratios.min():.2f}", f"{ratios.max():.2f}", table.index.name
    best, worst = (each if "=" in each else f"{by} = {each}" for each in (best, worst))
    return say(
        f"The groups differ (log-rank {p}). {best} has {low} times the events that equal curves "
        f"would give it, and {worst} has {high} times. That shows no cause unless the groups were "
        "randomised; a Cox model adjusts for other variables.",
        f"组间生存差异有统计学意义（log-rank 检验，{p}）。{best} 组的事件数为期望值的 {low} 倍，"
        f"{worst} 组为 {high} 倍。除非是随机分组，否则不能据此推断因果；"
        "校正其他变量可用 Cox 回归。",
    )
