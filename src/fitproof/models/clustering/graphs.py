"""Weighted graphs: from neighbours, from all distances, or as the user gave them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist

from fitproof.arrays import LARGEST, Floats, Indices, columns_in_order, real_array, refuse_entry
from fitproof.display.language import say
from fitproof.errors import InputError

# The farthest neighbour weighs at least exp(-9), as at three widths of exp(-d²/s²). A gentler decay
# lets a thin curve's edges leak to the next arm.
_STEEPEST = 9.0
# The nearest point is held to a decay of exp(-1.5), so that it stays tied in any dimension.
_AT_NEAREST = 1.5
# The nearest third of the neighbours count alike. Their order is chance, and weighing it doubles
# the eigensolver's steps.
_ALIKE = 1 / 3
# Among evenly strewn points with ten neighbours, a spacing is seldom twice the least within four
# hops. Fewer neighbours give a noisier spacing, so the allowance grows as their number falls.
_CHANCE_THINNESS, _STEADY_COUNT = 0.7, 10
# The most that thinness divides a weight by. More would cut up a loose cluster beside a tight one.
_THINNEST = 50.0
# An edge under this share of the largest is lost in the rounding of a degree.
_NEGLIGIBLE = 1e-14
# Weights that were computed in single precision differ from their mirrors by less.
_ASYMMETRY = 1e-6


@dataclass(frozen=True, eq=False)
class Graph:
    """Symmetric sparse weights with no self-loops. A vertex stands for `copies` rows."""

    weights: Any
    copies: Floats

    @cached_property
    def degrees(self) -> Floats:
        return np.asarray(self.weights.sum(axis=1))

    @cached_property
    def parts(self) -> Indices:
        """Each vertex's connected part, numbered from the one with most rows."""
        # On symmetric weights the strong components are the same, and need no transpose.
        return by_size(connected_components(self.weights, connection="strong")[1], self.copies)

    def masses(self, laplacian: str) -> Floats:
        """The diagonal M for which the Laplacian's eigenvalues solve (D - W) v = λ M v."""
        if laplacian == "unnormalized":
            return self.copies
        return np.where(self.degrees > 0, self.degrees, self.degrees.max() or 1.0)

    def among(self, kept: Indices) -> "Graph":
        if len(kept) == len(self.copies):
            return self
        return Graph(self.weights[kept][:, kept], self.copies[kept])

    def leaving(self, labels: Indices) -> Floats:
        """For each cluster, the weight of the edges that leave it."""
        own = np.repeat(labels, np.diff(self.weights.indptr))
        crosses = own != labels[self.weights.indices]
        totals = np.bincount(own[crosses], self.weights.data[crosses], labels.max() + 1)
        return totals.astype(np.float64)


def by_size(labels: Indices, copies: Floats) -> Indices:
    """The same groups, numbered from the largest down."""
    return np.argsort(np.argsort(-np.bincount(labels, copies), kind="stable"))[labels]


def neighbour_graph(
    distances: Floats, which: Indices, copies: Floats, scale: float | None
) -> Graph:
    """Two points are joined where either is a neighbour of the other."""
    size, count = which.shape
    exponents = _self_tuned(distances, which) if scale is None else (distances / scale) ** 2 / 2
    starts = np.arange(0, size * count + 1, count, dtype=np.int32)
    ends = which.astype(np.int32).ravel()
    directed = sparse.csr_array((np.exp(-exponents).ravel(), ends, starts), shape=(size, size))
    return _graph_of(directed.maximum(directed.T), copies)


def _self_tuned(distances: Floats, which: Indices) -> Floats:
    """Each edge's -log weight: its length for its place, plus the thinness at its two ends."""
    reach = distances[:, -1].copy()
    lengths = distances / reach[:, None] * (distances / reach[which])
    # In many dimensions all neighbours are about as far, and a steep decay leaves only pairs.
    decay = _AT_NEAREST / max(np.median(distances[:, 0] / reach) ** 2, _AT_NEAREST / _STEEPEST)
    # The cap keeps an outlier tied to its neighbours.
    lengths = decay * (np.clip(lengths, _ALIKE, 1 + 1 / decay) - _ALIKE)
    thinness = _thinness(distances.mean(axis=1), which)
    return np.asarray(lengths + thinness[:, None] + thinness[which])


def _thinness(spacing: Floats, which: Indices) -> Floats:
    """The log of a point's spacing over the least nearby.

    Noise bridges the valleys between clusters with edges of ordinary length for their place. Only
    the low density there gives them away. Two hops reach out of a narrow valley. A wide one holds
    many bridges, so what four hops show beyond chance counts too, squared as a density in a plane.
    """
    least, ends = [spacing], np.ascontiguousarray(which.T)
    for _ in range(4):
        least.append(np.minimum(least[-1], least[-1][ends].min(axis=0)))
    narrow, wide = np.log(spacing / least[2]), np.log(spacing / least[4])
    chance = _CHANCE_THINNESS * max(_STEADY_COUNT / len(ends), 1)
    further = np.maximum(wide - chance, 0)
    return np.asarray(np.minimum(narrow + 2 * further, np.log(_THINNEST)))


def gaussian_graph(places: Floats, copies: Floats, widths: Floats) -> Graph:
    """Every pair is joined, with the weight exp(-d² / (2 sᵢ sⱼ))."""
    weights = cdist(places, places, "sqeuclidean")
    weights /= -2 * widths
    weights /= widths[:, None]
    np.exp(weights, out=weights)
    return _graph_of(sparse.csr_array(weights), copies)


def given_graph(data: Any) -> Graph:
    """The user's own weights, checked."""
    matrix = data if sparse.issparse(data) else real_array(columns_in_order(data, data), "data")
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1] or not matrix.shape[0]:
        raise InputError(
            say(
                f"The weights must be a square matrix, but their shape is {matrix.shape}.",
                f"权重必须是方阵，但其形状为 {matrix.shape}。",
            )
        )
    weights = checked_weights(matrix)
    uneven = abs(weights - weights.T).tocoo()
    if uneven.nnz and uneven.data.max() > _ASYMMETRY * weights.data.max():
        i, j = (int(axis[uneven.data.argmax()]) for axis in uneven.coords)
        raise InputError(
            say(
                f"The weights must be symmetric, but row {i}, column {j} holds {weights[i, j]:g} "
                f"and its mirror holds {weights[j, i]:g}. Pass (W + W.T) / 2.",
                f"权重矩阵必须对称，但第 {i} 行第 {j} 列为 {weights[i, j]:g}，其对称位置为 "
                f"{weights[j, i]:g}。请传入 (W + W.T) / 2。",
            )
        )
    return _graph_of((weights + weights.T) / 2, np.ones(matrix.shape[0]))


def checked_weights(matrix: Any) -> Any:
    """A sparse copy of a matrix whose entries are finite and not negative."""
    if matrix.dtype.kind == "c":
        raise InputError(
            say(
                "The weights must be real numbers, but they are complex.",
                "权重必须是实数，不能是复数。",
            )
        )
    weights = sparse.csr_array(matrix.astype(np.float64))
    weights.sum_duplicates()
    for place in np.flatnonzero(~((weights.data >= 0) & (weights.data <= LARGEST)))[:1]:
        value, row = weights.data[place], np.searchsorted(weights.indptr, place, "right") - 1
        where = say(
            f"row {row}, column {weights.indices[place]}",
            f"第 {row} 行第 {weights.indices[place]} 列",
        )
        if value < 0:
            raise InputError(
                say(
                    f"Weights must not be negative, but {where} holds {value:g}.",
                    f"权重不能为负，但{where}的值为 {value:g}。",
                )
            )
        raise refuse_entry(say("The matrix of weights", "权重矩阵"), value, where)
    return weights


def _graph_of(weights: Any, copies: Floats) -> Graph:
    """Drop self-loops and edges that rounding would hide; join every copy of an edge's ends."""
    rows = np.repeat(np.arange(len(copies), dtype=np.int32), np.diff(weights.indptr))
    weights.data[rows == weights.indices] = 0
    weights.data[weights.data < _NEGLIGIBLE * weights.data.max(initial=0)] = 0
    if copies.max() > 1:
        weights.data *= copies[rows] * copies[weights.indices]
    weights.eliminate_zeros()
    return Graph(weights, copies)
