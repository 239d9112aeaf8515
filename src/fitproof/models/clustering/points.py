"""The distinct rows of the data, on a scale at which distances are safe to square."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from fitproof.arrays import SMALLEST, Floats, Indices
from fitproof.threads import own_threads, safe_openmp

_MOST_TREE_COLUMNS = 15


@dataclass(frozen=True, eq=False)
class Points:
    """Row i of the data is `centre + unit * places[of_row[i]]`; a place has `copies` rows."""

    places: Floats
    copies: Floats
    of_row: Indices
    centre: Floats
    unit: Floats

    @classmethod
    def of(cls, values: Floats, standardize: bool) -> "Points":
        centre = np.median(values, axis=0)
        moved = values - centre
        reach = np.abs(moved).max(axis=0)
        if standardize:
            reach[reach == 0] = 1
            unit = reach * (moved / reach).std(axis=0)
            unit[unit == 0] = 1
        else:
            unit = np.full(len(reach), reach.max() or 1.0)
        places, of_row = _distinct(moved / unit)
        # In a tree's order, neighbours lie close in memory, and every later step is faster.
        order = _tree(places).indices
        of_row = np.argsort(order)[of_row]
        return cls(places[order], np.bincount(of_row).astype(np.float64), of_row, centre, unit)

    def neighbours(self, count: int) -> tuple[Floats, Indices]:
        """The distances to the nearest other places, nearest first, and which those are."""
        distances, which = nearest(self.places, self.places, count + 1)
        return np.maximum(distances[:, 1:], SMALLEST), which[:, 1:]

    def closest_to(self, values: Floats) -> Indices:
        """The place nearest to each new row."""
        with np.errstate(over="ignore"):
            scaled = np.clip((values - self.centre) / self.unit, -1e100, 1e100)
        return nearest(self.places, scaled, 1)[1][:, 0]


def nearest(among: Floats, queries: Floats, count: int) -> tuple[Floats, Indices]:
    """For each query, the distances to the `count` nearest rows of `among`, and their positions."""
    if among.shape[1] > _MOST_TREE_COLUMNS:
        return _by_products(among, queries, count)
    with own_threads() as threads:
        distances, which = _tree(among).query(queries, count, workers=threads)
    return distances.reshape(-1, count), which.reshape(-1, count)


def _by_products(among: Floats, queries: Floats, count: int) -> tuple[Floats, Indices]:
    """With many columns a tree prunes nothing, and matrix products are faster."""
    from sklearn.neighbors import NearestNeighbors

    asked = min(count + 1, len(among))
    with safe_openmp():
        distances, which = NearestNeighbors(algorithm="brute").fit(among).kneighbors(queries, asked)
    # Products lose distances that are tiny beside the points' own lengths.
    lost = distances[:, -1] < 1e-5 * np.linalg.norm(queries, axis=1)
    if lost.any():
        exact = _tree(among).query(queries[lost], range(1, asked + 1))
        distances[lost], which[lost] = exact
    return distances[:, :count], which[:, :count]


def _tree(places: Floats) -> KDTree:
    return KDTree(places, leafsize=16, balanced_tree=False, compact_nodes=False)


def _distinct(values: Floats) -> tuple[Floats, Indices]:
    order = np.argsort(values[:, 0])
    if not np.diff(values[order, 0]).all():
        order = np.lexsort(values.T[::-1])
    ordered = values[order]
    is_new = np.r_[True, (ordered[1:] != ordered[:-1]).any(axis=1)]
    of_row = np.empty(len(values), np.intp)
    of_row[order] = np.cumsum(is_new) - 1
    return ordered[is_new], of_row
