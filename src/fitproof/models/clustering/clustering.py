"""The result of a spectral clustering."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import sparse

from fitproof.arrays import Floats, Indices, columns_in_order, real_array
from fitproof.display.document import Block, Equation, Paragraph, Picture, Section
from fitproof.display.language import say
from fitproof.errors import InputError
from fitproof.models.clustering.graphs import checked_weights
from fitproof.models.clustering.plots import plot_clustering
from fitproof.models.clustering.points import Points
from fitproof.models.clustering.request import Request
from fitproof.models.clustering.summary import blocks_of
from fitproof.models.clustering.units import Scaling
from fitproof.models.data_section import measured_section
from fitproof.models.result import Result
from fitproof.solve.solution import Solution
from fitproof.tables.numeric import Measurements, measurements

if TYPE_CHECKING:
    from matplotlib.figure import Figure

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
                f"The new rows have {len(rows.names)} columns, but the clusters were found in "
                f"{len(self.names)}."
            )
        labels = self.place_labels[self.points.closest_to(rows.values)]
        return labels if rows.table is None else pd.Series(labels, rows.index, name="cluster")

    def _by_weights(self, new: Any) -> Indices:
        new = columns_in_order(new, self.labels)
        matrix = new if sparse.issparse(new) else real_array(new, "new")
        if matrix.ndim != 2 or matrix.shape[1] != len(self.labels):
            raise InputError(
                f"Each new row needs a weight to each of the {len(self.labels)} fitted points, but "
                f"the shape is {matrix.shape}."
            )
        totals = checked_weights(matrix) @ np.eye(self.clusters)[self.place_labels]
        for row in np.flatnonzero(~totals.any(axis=1))[:1]:
            raise InputError(f"New row {row} has no weight to any fitted point, so no cluster.")
        return np.asarray(totals.argmax(axis=1))

    def blocks(self) -> list[Block]:
        return blocks_of(self)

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

    def _pictures(self) -> list[Block]:
        return [
            Picture(
                self.plot,
                say("The clusters, and the smallest eigenvalues", "聚类结果与最小的特征值"),
            )
        ]

    def plot(self) -> "Figure":
        """Draw the points by cluster, and the eigenvalues with the gap that was used.

        More than two columns are shown on their first two principal axes, and a graph that was
        given as weights is shown by its eigenvectors.
        """
        return plot_clustering(self)
