"""The picture of a clustering."""

from typing import TYPE_CHECKING, Any

import numpy as np

from fitproof.arrays import Floats, Indices
from fitproof.display.figures import GUIDE, dots, new_figure
from fitproof.display.language import say

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# The colours repeat after ten, so a longer legend would mislead.
_MOST_IN_LEGEND = 10


def plot_clustering(
    places: Floats, names: list[str], labels: Indices, eigenvalues: Floats, clusters: int
) -> "Figure":
    """The points in one or two named coordinates, beside the eigenvalues."""
    figure, (left, right) = new_figure(1, 2)
    _draw_points(left, places, names, labels, clusters)
    _draw_eigenvalues(right, eigenvalues, clusters)
    return figure


def _draw_points(
    panel: Any, places: Floats, names: list[str], labels: Indices, clusters: int
) -> None:
    if places.shape[1] == 1:
        places, names = np.c_[places, labels], [*names, say("cluster", "类")]
        panel.locator_params(axis="y", integer=True)
    for label in range(clusters):
        dots(panel, *places[labels == label].T, label=str(label))
    panel.set(xlabel=names[0], ylabel=names[1], title=say("Clusters", "聚类结果"))
    if 1 < clusters <= _MOST_IN_LEGEND:
        panel.legend(
            loc="upper left", bbox_to_anchor=(1, 1), frameon=False, markerscale=2, handletextpad=0
        )


def _draw_eigenvalues(panel: Any, values: Floats, k: int) -> None:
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
