"""The picture of a clustering."""

from typing import TYPE_CHECKING, Any

import numpy as np

from fitproof.arrays import Floats
from fitproof.display.figures import GUIDE, dots, new_figure, short
from fitproof.display.language import say

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from fitproof.models.clustering.clustering import Clustering

_MOST_IN_LEGEND = 10


def plot_clustering(found: "Clustering") -> "Figure":
    figure, (left, right) = new_figure(1, 2)
    _draw_points(left, found)
    _draw_eigenvalues(right, found)
    return figure


def _draw_points(panel: Any, found: "Clustering") -> None:
    places, names = _view(found)
    if places.shape[1] == 1:
        places, names = np.c_[places, found.place_labels], [*names, say("cluster", "类")]
        panel.locator_params(axis="y", integer=True)
    for label in range(found.clusters):
        dots(panel, *places[found.place_labels == label].T, label=str(label))
    panel.set(xlabel=names[0], ylabel=names[1], title=say("Clusters", "聚类结果"))
    if 1 < found.clusters <= _MOST_IN_LEGEND:
        panel.legend(
            loc="upper left", bbox_to_anchor=(1, 1), frameon=False, markerscale=2, handletextpad=0
        )


def _view(found: "Clustering") -> tuple[Floats, list[str]]:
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


def _draw_eigenvalues(panel: Any, found: "Clustering") -> None:
    values, k = found.eigenvalues, found.clusters
    order = np.arange(1, len(values) + 1)
    panel.plot(order[:k], values[:k], "o", color="0.15", label=say("used", "已使用"))
    panel.plot(
        order[k:], values[k:], "o", color="0.15", mfc="none", label=say("not used", "未使用")
    )
    panel.axvline(k + 0.5, **GUIDE)
    panel.locator_params(axis="x", integer=True)
    panel.set(
        xlabel=say("order", "序号"),
        ylabel=say("eigenvalue", "特征值"),
        title=say("Smallest eigenvalues of the Laplacian", "拉普拉斯矩阵的最小特征值"),
    )
    panel.legend(frameon=False, loc="best")
