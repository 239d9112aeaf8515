"""What a recommender says about itself."""

import math

import numpy as np

from fitproof.display.document import Block, Facts, Grid, Heading, Paragraph
from fitproof.display.language import local, say
from fitproof.display.text import number
from fitproof.models.ratings.problem import Factorisation
from fitproof.models.ratings.triples import Triples
from fitproof.models.ratings.tuning import FEWEST_RATINGS, Validation
from fitproof.models.results.result import verdict_sentence
from fitproof.solve.solution import Solution

BIASES_ONLY = say("biases only", "仅偏置")
WITH_FACTORS = say("biases and factors", "偏置加隐因子")
RMSE = say("held-out RMSE", "留出集均方根误差")
# A glimpse. `item_bias` holds them all.
_ITEMS_SHOWN = 5


def summary_blocks(
    triples: Triples,
    model: Factorisation,
    penalty: float,
    rank_limit: int,
    held: Validation | None,
    solution: Solution,
) -> list[Block]:
    kind = local(WITH_FACTORS if model.rank else BIASES_ONLY)
    return [
        Heading(say(f"Ratings model: {kind}", f"评分模型：{kind}")),
        _facts(triples, model.rank, penalty),
        *(_errors(held) if held else [Paragraph(_too_few(model.rank))]),
        _best_items(triples, model),
        *map(Paragraph, triples.notes),
        Paragraph(_verdict(solution, model.rank, rank_limit)),
    ]


def _facts(triples: Triples, rank: int, penalty: float) -> Facts:
    low, high = triples.scale
    pairs = [
        (say("ratings", "评分数"), f"{len(triples.observed):,}"),
        (say("users", "用户数"), f"{len(triples.users):,}"),
        (say("items", "物品数"), f"{len(triples.items):,}"),
        (say("scale", "评分范围"), say(f"{low:.12g} to {high:.12g}", f"{low:.12g} 至 {high:.12g}")),
        (say("factors", "隐因子数"), str(rank)),
    ]
    if math.isfinite(penalty):
        pairs.append((say("penalty", "惩罚系数"), number(penalty)))
    return Facts(pairs)


def _errors(held: Validation) -> list[Block]:
    rows = [(local(BIASES_ONLY), number(held.baseline_rmse))]
    if len(held.path) > 1:
        rmse = held.rmse if math.isfinite(held.penalty) else held.path["rmse"][1:].min()
        rows.append((local(WITH_FACTORS), number(rmse)))
    caption = say("Error on held-out ratings", "留出评分上的预测误差")
    method = say(
        f"The errors are on {held.count:,} ratings that were held out; the final fit uses them "
        "too.",
        f"误差在留出的 {held.count:,} 条评分上计算；最终模型则用全部评分拟合。",
    )
    return [Grid(["", RMSE], rows, caption), *map(Paragraph, [method, *_findings(held)])]


def _findings(held: Validation) -> list[str]:
    if held.is_tuned and math.isfinite(held.penalty):
        return [
            say(
                "They also chose the penalty, so new ratings may be predicted a little less well.",
                "惩罚系数也由这些评分选出，因此对新评分的误差可能略大。",
            )
        ]
    if held.is_tuned:
        return [
            say(
                "Factors did not clearly help, so only the biases are kept.",
                "加入隐因子没有明显改善，因此只保留偏置。",
            )
        ]
    if held.rmse > held.baseline_rmse:
        return [
            say(
                "With this penalty the factors do worse than biases alone. Leave it to be chosen.",
                "在这一惩罚系数下，加入隐因子反而不如仅用偏置，建议改为自动选择。",
            )
        ]
    return []


def _too_few(rank: int) -> str:
    english, chinese = ("", "") if rank else (", and only biases are fitted", "，且只拟合了偏置")
    return say(
        f"With fewer than {FEWEST_RATINGS} ratings none are held out, so the error is "
        f"unknown{english}.",
        f"评分不足 {FEWEST_RATINGS} 条，无法留出验证，因此预测误差未知{chinese}。",
    )


def _best_items(triples: Triples, model: Factorisation) -> Grid:
    bias, counts = model.item_bias, triples.observed.counts[1]
    top = np.argsort(-bias, kind="stable")[:_ITEMS_SHOWN]
    ratings = triples.rating(model.intercept + bias[top])
    rows = [
        (str(triples.items[item]), f"{counts[item]:,}", number(rating))
        for item, rating in zip(top, ratings, strict=True)
    ]
    header = [
        say("best-liked item", "最受好评的物品"),
        say("ratings", "评分数"),
        say("for a new user", "新用户预测分"),
    ]
    return Grid(header, rows, say("The items with the highest biases", "偏置最高的物品"))


def _verdict(solution: Solution, rank: int, rank_limit: int) -> str:
    if solution.status != "local":
        return verdict_sentence(solution)
    left = f"{solution.certificate.stationarity:.1e}"
    if rank == rank_limit:
        english = f"more factors than the limit of {rank} might"
        chinese = f"隐因子数已达上限 {rank}，放宽上限可能拟合得更好"
    else:
        english = "there are too many users and items to prove that no other model does"
        chinese = "用户和物品太多，无法证明全局最优"
    return say(
        f"Verdict: local. To first order no small change fits better (stationarity {left}), but "
        f"{english}.",
        f"结论：局部最优。在一阶近似下，微调参数已不能改善拟合（平稳性 {left}）；但{chinese}。",
    )
