"""The result of a spectral clustering, and its summary."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import sparse

from fitproof.arrays import Floats, Indices, columns_in_order, real_array
from fitproof.display import text
from fitproof.display.document import (
    Block,
    Equation,
    Facts,
    Grid,
    Heading,
    Paragraph,
    Section,
)
from fitproof.display.figures import short
from fitproof.display.language import joined, local, say
from fitproof.errors import InputError
from fitproof.lazy import lazy
from fitproof.models.clustering.graphs import checked_weights
from fitproof.models.clustering.plots import plot_clustering
from fitproof.models.clustering.points import Points, Scaling
from fitproof.models.clustering.profiles import Profiles
from fitproof.models.clustering.request import Request
from fitproof.models.results.result import Result
from fitproof.models.results.sections import measured_section
from fitproof.solve.solution import Solution
from fitproof.tables.numeric import Measurements, measurements

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# Clusters or column names: as many as fit on a screen beside the rest.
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
_EIGENPROBLEMS = {
    "random_walk": "(D − W) v = λ D v",
    "symmetric": "(D − W) u = λ D u,  v = √D u",
    "unnormalized": "(D − W) v = λ v",
}


@dataclass(frozen=True, eq=False, repr=False)
class Clustering(Result):
    """A cluster for each row.

    Attributes
    ----------
    labels : ndarray or Series
        From 0, the largest cluster. For a table, a Series over its complete rows.
    embedding : ndarray or DataFrame
        The coordinates that k-means grouped, a column for each cluster.
    eigenvalues : ndarray
        The Laplacian's smallest, in rising order, to at least one past the last cluster's.
    clusters, neighbors
        As given, or as chosen.
    parts : int
        How many separate parts the graph has.
    sizes, volumes, leaving : ndarray
        For each cluster: its rows, the sum of their degrees, and the weight of edges that leave it.
    solution : Solution
        Its certificate's gap is the eigenvectors' largest relative residual.
    """

    labels: Any
    embedding: Any
    eigenvalues: Floats
    clusters: int
    neighbors: int | None
    parts: int
    sizes: Indices
    volumes: Floats
    leaving: Floats
    names: tuple[Any, ...]
    notes: tuple[str, ...]
    solution: Solution
    request: Request
    by_valleys: bool
    points: Points | None
    place_labels: Indices
    measured: Measurements | None

    _caption = say("The clusters, and the smallest eigenvalues", "聚类结果与最小的特征值")

    @property
    def scaling(self) -> Scaling:
        """What each column was divided by: "none", its "range" or its standard "deviation"."""
        return "none" if self.points is None else self.points.scaling

    @property
    def cut(self) -> float:
        """The total weight of the edges between clusters."""
        return float(self.leaving.sum() / 2)

    @property
    def ratio_cut(self) -> float:
        """Σ cut(A, rest) / |A| over the clusters A."""
        return float((self.leaving / self.sizes).sum())

    @property
    def normalized_cut(self) -> float:
        """Σ cut(A, rest) / vol(A) over the clusters A."""
        return float((self.leaving / np.where(self.volumes > 0, self.volumes, 1)).sum())

    @lazy
    def _profiles(self) -> Profiles | None:
        if self.points is None:
            return None
        return Profiles.of(self.points, self.place_labels, self.clusters)

    def table(self) -> pd.DataFrame:
        """A row for each cluster, with its mean of each column. A given graph has no columns."""
        index = pd.RangeIndex(self.clusters, name="cluster")
        if self._profiles is None:
            return pd.DataFrame(index=index)
        return pd.DataFrame(self._profiles.means, index, list(self.names), copy=True)

    def predict(self, new: Any) -> Any:
        """The cluster of the nearest fitted point, for each new row.

        Parameters
        ----------
        new : array_like, frame, dict or path
            Rows with the fitted columns. After ``graph="precomputed"``, a row of weights to the
            fitted points for each new one, which joins the cluster with the greatest total.

        Returns
        -------
        ndarray or Series
            For a table, a Series over its complete rows.
        """
        if self.points is None:
            return self._by_weights(new)
        by_name = isinstance(self.labels, pd.Series) and not isinstance(
            new, np.ndarray | list | tuple
        )
        names = self.measured.names if by_name and self.measured else None
        rows = measurements(new, names, is_fitted=False)
        if len(rows.names) != len(self.names):
            raise InputError(
                say(
                    f"The new rows have {len(rows.names)} columns, but the clusters were found in "
                    f"{len(self.names)}.",
                    f"新数据有 {len(rows.names)} 列，而聚类时用的是 {len(self.names)} 列。",
                )
            )
        labels = self.place_labels[self.points.closest_to(rows.values)]
        return labels if rows.table is None else pd.Series(labels, rows.index, name="cluster")

    def _by_weights(self, new: Any) -> Indices:
        new = columns_in_order(new, self.labels)
        matrix = new if sparse.issparse(new) else real_array(new, "new")
        if matrix.ndim != 2 or matrix.shape[1] != len(self.labels):
            raise InputError(
                say(
                    f"Each new row needs a weight to each of the {len(self.labels)} fitted "
                    f"points, but the shape is {matrix.shape}.",
                    f"每个新行都需要与 {len(self.labels)} 个已拟合点的权重，但矩阵的形状为 "
                    f"{matrix.shape}。",
                )
            )
        totals = checked_weights(matrix) @ np.eye(self.clusters)[self.place_labels]
        for row in np.flatnonzero(~totals.any(axis=1))[:1]:
            raise InputError(
                say(
                    f"New row {row} has no weight to any fitted point, so no cluster.",
                    f"新数据的第 {row} 行与所有已拟合点的权重都为零，无法归类。",
                )
            )
        return np.asarray(totals.argmax(axis=1))

    def blocks(self) -> list[Block]:
        rows, k = len(self.labels), self.clusters
        title = say(
            f"Spectral clustering of {rows} {'row' if rows == 1 else 'rows'}: "
            f"{k} {'cluster' if k == 1 else 'clusters'}",
            f"谱聚类：{rows} 行数据，分为 {k} 类",
        )
        cuts = [
            (say("cut", "割"), text.number(self.cut)),
            (say("normalised cut", "归一化割"), text.number(self.normalized_cut)),
            (say("ratio cut", "比例割"), text.number(self.ratio_cut)),
        ]
        return [
            Heading(title),
            _sizes(self),
            *([] if self._profiles is None else self._profiles.blocks([*map(str, self.names)])),
            Facts(cuts),
            Facts(_settings(self)),
            *map(Paragraph, [*_remarks(self), *self.notes, _verdict(self.solution)]),
        ]

    def _data(self) -> list[Section]:
        return [] if self.measured is None else [measured_section(self.measured)]

    def _model(self) -> list[Block]:
        meaning = say(
            "W holds the weights of a graph that joins similar rows, and D the sum of each row's "
            "weights. The eigenvectors v with the smallest λ give each row coordinates, which "
            "k-means groups.",
            "把相似的样本连成图，W 是各边的权重，D 是各样本的权重之和。"
            "取 λ 最小的若干特征向量 v 作为样本的坐标，再用 k 均值法分类。",
        )
        return [Equation([_EIGENPROBLEMS[self.request.laplacian]]), Paragraph(meaning)]

    def plot(self) -> "Figure":
        """Draw the points by cluster, and the eigenvalues with the gap that was used.

        More than two columns are shown on their first two principal axes, and a graph that was
        given as weights is shown by its eigenvectors.
        """
        return plot_clustering(*_view(self), self.place_labels, self.eigenvalues, self.clusters)


def _view(found: Clustering) -> tuple[Floats, list[str]]:
    """At most two coordinates for each vertex, and their names."""
    points = found.points
    if points is None:
        # A connected graph's first eigenvector tells no points apart.
        first = int(found.parts == 1 and found.clusters > 1)
        shown = np.asarray(found.embedding)[:, first : first + 2]
        numbers = range(first + 1, first + 1 + shown.shape[1])
        return shown, [say(f"eigenvector {i}", f"第 {i} 个特征向量") for i in numbers]
    if len(found.names) <= 2:
        return points.centre + points.unit * points.places, [
            short(str(each)) for each in found.names
        ]
    centred = points.places - points.places.mean(axis=0)
    axes = np.linalg.svd(centred, full_matrices=False)[2][:2]
    unit = points.unit[0] if points.scaling == "none" else 1
    names = [say(f"principal axis {i}", f"第 {i} 主成分") for i in range(1, len(axes) + 1)]
    return unit * centred @ axes.T, names


def _sizes(found: Clustering) -> Grid:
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


def _settings(found: Clustering) -> list[tuple[str, str]]:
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


def _remarks(found: Clustering) -> list[str]:
    remarks = []
    if isinstance(found.labels, pd.Series) and found.names:
        names: str = joined([str(name) for name in found.names[:_MOST_LISTED]])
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
        f"Verdict: optimal. A separate check finds eigenvectors to within {residual}. It does not "
        "prove that their eigenvalues are the smallest, or that the clusters are the best cut.",
        f"结论：最优。经独立检验，特征向量的残差不超过 {residual}；"
        "但检验不能证明其特征值最小，由此得到的划分也未必是最小割。",
    )
