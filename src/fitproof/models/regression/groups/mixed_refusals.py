"""The random effects and smooths that cannot be estimated, and why."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fitproof.arrays import Indices
from fitproof.display.language import say
from fitproof.display.phrases import few, spaced
from fitproof.errors import InputError, UnboundedError
from fitproof.models.regression.families.family import Estimate
from fitproof.models.regression.families.sample import Sample
from fitproof.models.regression.groups.marginal import Height
from fitproof.tables.columns.table import shown
from fitproof.tables.formula.coded_parts import CodedPart

# Curves that leave fewer degrees of freedom than this only join the points.
_LEAST_DF = 0.01


def require_residuals(sample: Sample, spent: float) -> None:
    if sample.n - spent < _LEAST_DF:
        raise InputError(
            say(
                f"The smooths pass through all {sample.n:,} rows, so no residual variance is left "
                "to estimate. Use fewer smooths, or fewer knots, as in s(x, k=4).",
                f"光滑项穿过了全部 {sample.n} 个观测，没有残差方差可供估计。"
                "请减少光滑项，或减少节点数，如 s(x, k=4)。",
            )
        )


def refuse_with_cause(here: Height, smooths: dict[str, Indices]) -> None:
    """For a search that has proved nothing, where the cause is plain."""
    sample = here.model.sample
    lost = [
        name
        for name, own in smooths.items()
        if here.separates(np.flatnonzero(sample.columns(own[-1:]).X))
    ]
    if lost:
        raise UnboundedError(
            say(
                f"No finite estimate exists: {few(lost)} tells every outcome in its own rows "
                "without error (separation). Merge that level with another, or leave its rows out.",
                spaced("不存在有限的估计值：", few(lost), "能毫无差错地判定其所属观测的每个结局")
                + "（完全分离）。请把该水平与其他水平合并，或去掉这些观测。",
            ),
            lost,
        )
    if here.is_too_wide and not here.model.family.is_least_squares:
        raise InputError(
            say(
                "The counts are so large that each group's effects are known all but exactly, and "
                "their variance is lost in rounding. Absorb the groups, as in y ~ x | g, or fit "
                "log(y) as a Gaussian response.",
                "计数过大，各组的效应几乎被完全确定，其方差被舍入误差淹没。"
                "请改为吸收固定效应（y ~ x | g），或以 log(y) 为因变量拟合正态模型。",
            )
        )


def check_terms(model: Any, terms: Sequence[CodedPart], first: Estimate) -> None:
    sample, family = model.sample, model.family
    if family.is_least_squares and 2 * first.loss_value <= 1e-26 * float(sample.w @ sample.y**2):
        raise InputError(
            say(
                "The other terms fit the response exactly, so no variance is left to estimate.",
                "其余各项已完全拟合因变量，没有剩余的方差可供估计。",
            )
        )
    for term, block in zip(terms, model.design.given, strict=True):
        name = shown(term.title)
        if family.is_least_squares and block.size >= sample.n:
            raise InputError(
                say(
                    f"{name} has {block.size:,} random effects for {sample.n:,} rows, so their "
                    "variance cannot be told from the residuals'. Each group needs more rows than "
                    "it has effects.",
                    f"{name} 有 {block.size} 个随机效应，而观测只有 {sample.n} 个，"
                    "其方差无法与残差方差区分。每组的观测数须多于随机效应的个数。",
                )
            )
        if block.count > model.free:
            continue
        factor = (probe := model.at(model.start)).factor
        ridge = probe.variances.ridges[list(terms).index(term)]
        if (
            np.linalg.eigvalsh((np.eye(block.depth) - factor.inverse.squares(ridge)).sum(axis=0))[0]
            < 1e-8
        ):
            raise InputError(
                say(
                    f"The fixed terms already give each group of {name} its own effect, so no "
                    "variance is left for a random one. Leave out one or the other.",
                    f"固定效应项已为 {name} 的每一组给出了各自的效应，随机效应没有方差可估。"
                    "请二者留一。",
                )
            )
