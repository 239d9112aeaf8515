"""A clustering in words and tables."""

from typing import TYPE_CHECKING

import pandas as pd

from fitproof.display import text
from fitproof.display.document import Block, Facts, Grid, Heading, Paragraph
from fitproof.display.language import joined, local, say
from fitproof.solve.solution import Solution

if TYPE_CHECKING:
    from fitproof.models.clustering.clustering import Clustering

_MOST_LISTED = 20
_LAPLACIANS = {
    "random_walk": say("random-walk", "随机游走"),
    "symmetric": say("symmetric", "对称归一化"),
    "unnormalized": say("unnormalised", "未归一化"),
}
_SCALINGS = {
    "none": say(
        "The columns were used as they are, as if in one unit.", "各列按同一单位处理，未作缩放。"
    ),
    "range": say(
        "The columns differ widely in spread, so each was divided by its range, without far "
        "outliers. To keep their units, turn standardize off.",
        "各列的取值范围相差悬殊，已分别除以其极差（不计极端值）。"
        "如需保留原单位，请关闭 standardize。",
    ),
    "deviation": say("Each column was divided by its standard deviation.", "各列已除以其标准差。"),
}


def blocks_of(found: "Clustering") -> list[Block]:
    rows, k = len(found.labels), found.clusters
    title = say(
        f"Spectral clustering of {rows} {'row' if rows == 1 else 'rows'}: "
        f"{k} {'cluster' if k == 1 else 'clusters'}",
        f"谱聚类：{rows} 行数据，分为 {k} 类",
    )
    cuts = [
        (say("cut", "割"), text.number(found.cut)),
        (say("normalised cut", "归一化割"), text.number(found.normalized_cut)),
        (say("ratio cut", "比例割"), text.number(found.ratio_cut)),
    ]
    return [
        Heading(title),
        _sizes(found),
        Facts(cuts),
        Facts(_settings(found)),
        *map(Paragraph, [*_remarks(found), *found.notes, _verdict(found.solution)]),
    ]


def _sizes(found: "Clustering") -> Grid:
    header = [say("cluster", "类"), say("rows", "行数"), say("share", "占比")]
    rows = [
        [str(label), str(size), f"{size / len(found.labels):.1%}", text.number(leaving)]
        for label, size, leaving in zip(
            range(_MOST_LISTED), found.sizes, found.leaving, strict=False
        )
    ]
    if (rest := found.clusters - _MOST_LISTED) > 0:
        size = found.sizes[_MOST_LISTED:].sum()
        rows.append([say(f"{rest} more", f"其余 {rest} 类"), str(size), "", ""])
    caption = say("The clusters, from the largest", "各类的规模（由大到小）")
    return Grid([*header, say("weight to other clusters", "连向其他类的权重")], rows, caption)


def _settings(found: "Clustering") -> list[tuple[str, str]]:
    request = found.request
    graph = {
        "neighbors": say("nearest neighbours", "近邻图"),
        "gaussian": say("full Gaussian", "高斯全连接图"),
        "precomputed": say("given weights", "给定的权重"),
    }[request.graph]
    pairs = [(say("graph", "图"), graph)]
    if found.neighbors is not None:
        pairs.append((say("neighbours", "近邻数"), str(found.neighbors)))
    if request.scale is not None:
        pairs.append((say("scale", "尺度"), text.number(request.scale)))
    return [
        *pairs,
        (say("Laplacian", "拉普拉斯矩阵"), local(_LAPLACIANS[request.laplacian])),
        (say("separate parts", "连通分量数"), str(found.parts)),
    ]


def _remarks(found: "Clustering") -> list[str]:
    remarks = []
    if isinstance(found.labels, pd.Series) and found.names:
        names = joined([str(name) for name in found.names[:_MOST_LISTED]])
        rest = len(found.names) - _MOST_LISTED
        if rest > 0:
            names += say(f" and {rest} more", f"及其余 {rest} 列")
        remarks.append(say(f"Columns: {names}.", f"使用的列：{names}。"))
    if len(found.names) > 1 or found.scaling != "none":
        remarks.append(local(_SCALINGS[found.scaling]))
    if found.by_valleys:
        remarks.append(
            say(
                "The number of clusters is the largest for which the points thin out between them.",
                "在各类之间都有明显稀疏地带的划分中，取类数最多的一种。",
            )
        )
    elif found.request.clusters is None and found.clusters > 1:
        remarks.append(
            say(
                "The clearest gap in the eigenvalues chose the number of clusters.",
                "类数由特征值之间最明显的间隔确定。",
            )
        )
    return remarks


def _verdict(solution: Solution) -> str:
    residual = f"{solution.certificate.gap:.1e}"
    if solution.status == "stopped":
        return say(
            f"Verdict: stopped. The eigenvectors are still off by {residual}, which is above the "
            "tolerance, so treat the clusters with care.",
            f"结论：提前停止。特征向量的残差仍有 {residual}，超过容差，请谨慎使用聚类结果。",
        )
    return say(
        f"Verdict: optimal. A separate check finds the eigenvectors right to within {residual}; "
        "the clusters drawn from them are not proved to be the best cut.",
        f"结论：最优。经独立检验，特征向量的残差不超过 {residual}；由此得到的划分未必是最小割。",
    )
