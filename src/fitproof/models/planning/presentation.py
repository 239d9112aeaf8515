"""A plan in words, tables and a chart."""

import math
from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from fitproof.display.document import (
    Block,
    Document,
    Equation,
    Grid,
    Heading,
    Paragraph,
    Picture,
    Section,
)
from fitproof.display.figures import new_figure, short
from fitproof.display.language import local, say, sentences
from fitproof.display.phrases import few, spaced
from fitproof.display.text import figure
from fitproof.models.planning.listing import Listing, between
from fitproof.models.planning.ranging import MOST_RANGED
from fitproof.models.planning.sensitivity import Sensitivity
from fitproof.solve.solution import Solution

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# About a screen, a few pages, and the bars whose names can be read.
_MOST_PRINTED, _MOST_REPORTED, _MOST_BARS = 40, 100, 20
_HEADERS = {
    "variable": say("variable", "变量"),
    "constraint": say("constraint", "约束"),
    "value": say("value", "取值"),
    "cost": say("coefficient", "目标系数"),
    "reduced_cost": say("reduced cost", "检验数"),
    "cost_from": say("coefficient from", "系数下限"),
    "cost_to": say("coefficient to", "系数上限"),
    "rhs": say("right side", "右端项"),
    "slack": say("slack", "松弛量"),
    "shadow_price": say("shadow price", "影子价格"),
    "rhs_from": say("right side from", "右端项下限"),
    "rhs_to": say("right side to", "右端项上限"),
}
_SIGNS = {"<=": "≤", ">=": "≥", "=": "="}


def summary(listing: Listing, solution: Solution, found: Sensitivity) -> list[Block]:
    variables, constraints = _tables(found, _MOST_PRINTED)
    remarks = [*_meanings(found), *cautions(listing, solution, found), _proof(listing, solution)]
    return [
        Heading(_title(listing)),
        *map(Paragraph, [extent(listing), *listing.notes, _outcome(listing, solution)]),
        *variables,
        *constraints,
        *map(Paragraph, [*_binding(found), *remarks]),
    ]


def report(listing: Listing, solution: Solution, found: Sensitivity) -> Document:
    variables, constraints = _tables(found, _MOST_REPORTED)
    opening = map(Paragraph, [extent(listing), *listing.notes])
    caption = say("The plan at a glance", "求解结果图示")
    plan = [Paragraph(_outcome(listing, solution)), *variables, *constraints]
    plan += [*map(Paragraph, _binding(found)), Picture(partial(chart, found), caption)]
    reading = [*_worth(listing, found), *_meanings(found), *cautions(listing, solution, found)]
    sections = [
        Section(say("Model", "模型"), [*opening, *_model(listing)], listing.path),
        Section(say("Results", "求解结果"), plan),
        Section(say("Sensitivity", "灵敏度分析"), [*map(Paragraph, reading)]),
        Section(say("Certificate", "求解结论"), [Paragraph(_proof(listing, solution))]),
    ]
    return Document(_title(listing), [section for section in sections if section.blocks])


def _title(listing: Listing) -> str:
    kind = ("linear", "线性") if listing.Q is None else ("quadratic", "二次")
    if listing.is_whole.any():
        whole = ("integer", "整数") if listing.is_whole.all() else ("mixed-integer", "混合整数")
        kind = f"{whole[0]} {kind[0]}", whole[1] + kind[1]
    file = "" if listing.path is None else listing.path.name
    return say(
        f"{kind[0].capitalize()} program{f': {file}' * bool(file)}",
        f"{kind[1]}规划{f'：{file}' * bool(file)}",
    )


def extent(listing: Listing) -> str:
    (m, n), whole = listing.A.shape, int(listing.is_whole.sum())
    return say(
        f"The program has {n:,} variable{'s' * (n != 1)}{f' ({whole:,} integer)' * bool(whole)} "
        f"and {m:,} constraint{'s' * (m != 1)}.",
        f"模型共有 {n:,} 个变量{f'（其中整数变量 {whole:,} 个）' * bool(whole)}、{m:,} 个约束。",
    )


def _outcome(listing: Listing, solution: Solution) -> str:
    value, goal = figure(solution.objective, 10), listing.goal
    english, chinese = goal or "the objective", spaced("目标函数", goal)
    if solution.status != "optimal":
        return say(
            f"At this plan, {english} is {value}.", spaced("此方案下", chinese, f"的值为 {value}。")
        )
    best = ("greatest", "最大") if listing.is_maximum else ("least", "最小")
    return say(
        f"The {best[0]} value of {english} is {value}.",
        spaced(chinese, f"的{best[1]}值为 {value}。"),
    )


def _model(listing: Listing) -> Iterator[Block]:
    if max(listing.A.shape) > _MOST_PRINTED:
        return
    goal = f"{listing.goal} =" * bool(listing.goal)
    sense = f"{'max' if listing.is_maximum else 'min'} {goal}".strip()
    yield Equation([sense, *listing.objective_in_pieces()], listing.columns)
    yield Paragraph(say("The constraints are:", "约束条件为："))
    for row, name in enumerate(listing.rows):
        yield Equation([f"{name}:", *listing.row_in_pieces(row)], [name, *listing.columns])
    alike: dict[tuple[float, float, bool], list[str]] = {}
    for name, *kind in zip(
        listing.columns, listing.lower, listing.upper, listing.is_whole, strict=True
    ):
        alike.setdefault(tuple(kind), []).append(name)
    for (lower, upper, is_whole), names in alike.items():
        listed = [*(f"{name}," for name in names[:-1]), names[-1]]
        is_free = lower == -math.inf and upper == math.inf
        pieces = [*listed, say("free", "无约束")] if is_free else between(lower, listed, upper)
        yield Equation([*pieces, *[say("(integer)", "（整数）")] * bool(is_whole)], names)


def _tables(found: Sensitivity, most: int) -> tuple[list[Block], list[Block]]:
    variables, rows = found.variables, found.constraints
    ranks = rows["binding"] * 1 + (rows["shadow_price"] != 0 if found.has_prices else 0)
    (variables, cut), (rows, cut_rows) = (
        _some(variables, variables["value"] != 0, most),
        _some(rows, ranks, most),
    )
    sides = [f"{_SIGNS[s]} {figure(b)}" for s, b in zip(rows["sense"], rows["rhs"], strict=True)]
    rows = rows.assign(rhs=sides).drop(columns=["sense", "binding"])
    left_out = (
        say(
            f"These are {most} of the {len(found.variables):,} variables, chosen first from those "
            "that are not 0. .variables (--output) has them all.",
            f"共 {len(found.variables):,} 个变量，此处只列出 {most} 个，优先列出非零变量；"
            "完整结果见 .variables（--output）。",
        ),
        say(
            f"These are {most} of the {len(found.constraints):,} constraints, chosen first from "
            "those that bind. .constraints (--output) has them all.",
            f"共 {len(found.constraints):,} 个约束，此处只列出 {most} 个，优先列出紧约束；"
            "完整结果见 .constraints（--output）。",
        ),
    )
    first: list[Block] = [_grid(variables, say("The variables", "决策变量"))]
    second: list[Block] = [_grid(rows, say("The constraints", "约束条件"))] * bool(len(rows))
    return [*first, *[Paragraph(left_out[0])] * cut], [
        *second,
        *[Paragraph(left_out[1])] * cut_rows,
    ]


def _some(table: pd.DataFrame, ranks: Any, most: int) -> tuple[pd.DataFrame, bool]:
    """The rows of highest rank, in the file's order."""
    chosen = np.argsort(-np.asarray(ranks, float), kind="stable")[:most]
    return table.iloc[np.sort(chosen)], len(table) > most


def _grid(table: pd.DataFrame, caption: str) -> Grid:
    header = [local(_HEADERS[str(name)]) for name in (table.index.name, *table.columns)]
    rows = [[c if isinstance(c, str) else figure(c) for c in row] for row in table.itertuples()]
    return Grid(header, rows, caption)


def _binding(found: Sensitivity) -> Iterator[str]:
    rows = found.constraints
    if names := rows.index[rows["binding"]].tolist():
        yield say(f"Binding constraints: {few(names)}.", f"紧约束（取等号的约束）：{few(names)}。")
    elif len(rows):
        yield say("No constraint binds.", "所有约束都有余量，没有紧约束。")


def _worth(listing: Listing, found: Sensitivity) -> Iterator[str]:
    """The largest few prices, each as a sentence."""
    if not found.has_ranges:
        return
    rows = found.constraints[found.constraints["shadow_price"] != 0]
    for name, row in _some(rows, rows["shadow_price"].abs(), 5)[0].iterrows():
        size, start, end = map(figure, (abs(row["shadow_price"]), row["rhs_from"], row["rhs_to"]))
        moves = ("raises", "增加") if row["shadow_price"] > 0 else ("lowers", "减少")
        if row["rhs_from"] < row["rhs_to"]:
            yield say(
                f"Between {start} and {end}, each further unit on the right side of {name} "
                f"{moves[0]} {listing.goal or 'the objective'} by {size}.",
                spaced("约束", str(name), f"的右端项在 {start} 到 {end} 之间时，")
                + f"每增加 1 个单位，最优值{moves[1]} {size}。",
            )


def _meanings(found: Sensitivity) -> Iterator[str]:
    if found.has_prices:
        yield say(
            "A shadow price is the change in the optimum for each unit that a right side rises. A "
            "reduced cost is the change for each unit that a variable is forced up from its bound.",
            "影子价格是右端项每增加 1 个单位时最优值的改变量；"
            "检验数是处于界限上的变量每增加 1 个单位时最优值的改变量。",
        )
    if found.has_ranges:
        yield say(
            "While one coefficient moves within its range, the plan stays optimal. While one right "
            "side moves within its range, the shadow prices hold.",
            "其他数据不变时，某个目标系数在其上下限之间变动，最优解不变；"
            "某个右端项在其上下限之间变动，影子价格不变。",
        )


def cautions(listing: Listing, solution: Solution, found: Sensitivity) -> Iterator[str]:
    if listing.is_whole.any():
        yield say(
            "There are no shadow prices, reduced costs or ranges: with whole numbers, the optimum "
            "moves in jumps. To price a change, edit the file and solve again.",
            "整数规划的最优值随数据跳跃变化，因此不给出影子价格、检验数及其适用范围。"
            "如需评估某项改动，请修改文件后重新求解。",
        )
    elif not found.has_prices:
        yield say(
            "There are no shadow prices, reduced costs or ranges: they need a proved optimum.",
            "影子价格、检验数及其适用范围以已证明的最优解为前提，此处不予给出。",
        )
    elif not listing.is_linear:
        yield say(
            "There are no ranges: with a quadratic objective, the plan and the prices shift as "
            "the data do, so each price holds only for a small change.",
            "二次规划的最优解和影子价格随数据连续变化，只适用于微小的变动，因此不给出适用范围。",
        )
    elif sum(listing.A.shape) > MOST_RANGED:
        yield say(
            f"There are no ranges: they are found for up to {MOST_RANGED:,} variables and "
            "constraints in all.",
            f"变量与约束合计超过 {MOST_RANGED:,} 个，因此不计算适用范围。",
        )
    elif not found.has_ranges:
        yield say(
            "There are no ranges: no basis was found that gives exactly this plan and its prices.",
            "未找到恰好对应此解及其影子价格的基，因此不给出适用范围。",
        )
    if found.is_degenerate:
        yield say(
            "The vertex is degenerate: more limits meet here than it takes to fix the plan. Other "
            "shadow prices may be as valid, one may hold in one direction only, and the plan may "
            "stay optimal beyond these ranges.",
            "该最优解是退化的：取等号的约束和界限多于确定此解所需的个数。影子价格可能不唯一，"
            "也可能只在一个方向上成立；目标系数超出表中范围时，此解仍可能最优。",
        )
    if found.has_tie:
        may = ("may be", "可能") if found.is_degenerate else ("are", "")
        yield say(
            f"Other plans {may[0]} just as good: a variable or a slack outside the basis has a "
            "reduced cost of 0.",
            f"有非基变量（含松弛变量）的检验数为 0，因此{may[1]}存在多个最优解。",
        )


def _proof(listing: Listing, solution: Solution) -> str:
    proof, bound = solution.certificate, figure(solution.certificate.bound, 10)
    side = ("above", "大于") if listing.is_maximum else ("below", "小于")
    none = f"no feasible plan is {side[0]} {bound}", f"任何可行方案的目标值都不{side[1]} {bound}"
    gap = f"{proof.gap:.1e}"
    if solution.status == "local":
        return say(
            "Verdict: local. No small change improves this plan, but the objective is not convex, "
            "so a better plan is not ruled out.",
            "结论：局部最优。微调已不能改进此方案；但该问题不是凸问题，不排除存在更好的方案。",
        )
    if solution.status == "stopped":
        if not proof.feasible:
            known = say("It breaks a constraint: do not use it.", "此方案不满足约束，请勿使用。")
        elif math.isfinite(proof.bound):
            known = say(
                f"It is feasible, and {none[0]}: a relative gap of {gap}.",
                f"此方案可行，且{none[1]}，相对差距为 {gap}。",
            )
        else:
            known = say("It is feasible.", "此方案可行。")
        stopped = say(
            "Verdict: stopped. This plan is not proved to be the best.",
            "结论：提前停止。尚未证明此方案最优。",
        )
        return sentences(stopped, known)
    means = ("The shadow prices prove", "由影子价格（对偶解）可以证明")
    if proof.kind == "exhaustive_search":
        means = "A branch-and-bound search shows", "分支定界搜索表明"
    elif listing.is_whole.any() or not listing.rows:
        means = "It is proved", "已经证明"
    within = (
        ("rounding", "舍入误差")
        if proof.gap <= 1e-13
        else (f"a relative {gap}", f" {gap} 的相对误差")
    )
    return say(
        f"Verdict: optimal. {means[0]} that {none[0]}, which this plan reaches to within "
        f"{within[0]}.",
        f"结论：最优。{means[1]}，{none[1]}，而此方案在{within[1]}范围内达到了该值。",
    )


def chart(found: Sensitivity) -> "Figure":
    bars = {say("The plan", "变量取值"): found.variables["value"]}
    if len(found.constraints):
        column = "shadow_price" if found.has_prices else "slack"
        values = found.constraints[column]
        bars[local(_HEADERS[column]).capitalize()] = values[np.isfinite(values)]
    drawing, panels = new_figure(1, len(bars))
    for panel, (title, values) in zip(panels, bars.items(), strict=True):
        has_zeros = len(values) > _MOST_BARS and 0 < np.count_nonzero(values) < len(values)
        shown = values[values != 0] if has_zeros else values
        chosen, is_cut = _some(shown.to_frame(), shown.abs(), _MOST_BARS)
        places = -np.arange(len(chosen))
        panel.barh(places, chosen.iloc[:, 0], height=0.6)
        panel.set_yticks(places, [short(name) for name in chosen.index])
        largest = say(f" (the {_MOST_BARS} largest)", f"（绝对值最大的 {_MOST_BARS} 个）")
        rest = say(" (the others are 0)", "（其余为 0）") if has_zeros else ""
        panel.set_title(title + (largest if is_cut and values.any() else rest))
    return drawing
