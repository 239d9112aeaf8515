"""Nearest neighbours: from a tree in few columns, and from matrix products in many."""

import math
from typing import Any

import numpy as np
from scipy.spatial import KDTree

from fitproof.arrays import Floats, Indices
from fitproof.threads import map_threads, own_threads, split

# Past this a tree prunes too little to beat matrix products; scikit-learn switches here too.
_MOST_TREE_COLUMNS = 15
# Past a few, each column about doubles the rows that a tree needs to be the quicker.
_FEW_COLUMNS, _TREE_ROWS = 8, 16
# Few enough for Ctrl-C to be prompt, and enough to hide a call's own cost.
_QUERIES_PER_CALL = 500
# A block of products stays in a cache, unless it would have too few rows to repay packing the rest.
_PRODUCTS, _FEWEST_QUERIES = 1 << 19, 100
# Further candidates leave room for rounding between the last neighbour and the first left out.
_SPARE = 3
# Squared distances that agree to this share are a tie.
_TIE = 1e-6


def nearest(among: Floats, queries: Floats, count: int) -> tuple[Floats, Indices]:
    """For each query, the distances to the `count` nearest rows of `among`, and their positions."""
    size, width = among.shape
    if width <= _FEW_COLUMNS or (width <= _MOST_TREE_COLUMNS and size > _TREE_ROWS << width):
        return _by_tree(among, queries, count)
    with own_threads():
        distances, which, is_sure = _by_products(among, queries, count, np.float32)
        if len(left := np.flatnonzero(~is_sure)):
            found = _by_products(among, queries[left], count, np.float64)
            distances[left], which[left], is_sure[left] = found
    if len(left := np.flatnonzero(~is_sure)):
        distances[left], which[left] = _by_tree(among, queries[left], count)
    return distances, which


def tree_of(places: Floats) -> KDTree:
    return KDTree(places, leafsize=16, balanced_tree=False, compact_nodes=False)


def _by_tree(among: Floats, queries: Floats, count: int) -> tuple[Floats, Indices]:
    tree = tree_of(among)
    # On Ctrl-C, SciPy's own workers go on writing to arrays that it has freed.
    spans = split(len(queries), len(queries) // _QUERIES_PER_CALL)
    found = map_threads(lambda span: tree.query(queries[span], count), spans)
    distances, which = map(np.concatenate, zip(*found, strict=True))
    return distances.reshape(-1, count), which.reshape(-1, count)


def _by_products(among: Floats, queries: Floats, count: int, kind: Any) -> tuple[Any, ...]:
    """Products of this precision propose candidates, whose distances then come from differences.

    Also gives, for each query, whether rounding can have hidden no nearer row.
    """
    (size, width), asked = among.shape, min(count + _SPARE, len(among))
    centre = np.median(among[:: size // 100 + 1], axis=0)
    unit = np.abs(among - centre).max() or 1.0
    # The least scores lie in the groups with the least minima, and those are few to search.
    depth = max(math.isqrt(size // asked) // 2, 1)
    groups = -(-size // depth)
    table = np.zeros((width + 1, depth * groups), kind)
    table[:-1, :size] = (among - centre).T / unit
    table[-1] = np.einsum("ij,ij->j", table, table)
    table[-1, size:] = np.finfo(kind).max

    def of_span(span: slice) -> tuple[Any, ...]:
        moved = (queries[span] - centre) / unit
        scores = np.column_stack([-2 * moved, np.ones(len(moved))]).astype(kind) @ table
        least = scores.reshape(-1, depth, groups).min(axis=1)
        pool = np.argpartition(least, asked - 1)[:, :asked, None] + groups * np.arange(depth)
        pool, rows = pool.reshape(len(moved), -1), np.arange(len(moved))[:, None]
        pool = pool[
            rows, np.argpartition(scores.take(pool + rows * table.shape[1]), asked - 1)[:, :asked]
        ]
        which = np.minimum(pool, size - 1)
        apart = among[which]
        apart -= queries[span, None]
        squares = np.einsum("ijk,ijk->ij", apart, apart)
        order = np.lexsort((which, squares))[:, :count]
        distances, own = np.sqrt(squares[rows, order]), np.einsum("ij,ij->i", moved, moved)
        # A row within the last neighbour's reach is no longer than that and the query together.
        reach, rounding = distances[:, -1] / unit, np.finfo(kind)
        error = (width + 4) * (rounding.eps * (2 * np.sqrt(own) + reach) ** 2 + rounding.tiny)
        floor = scores[rows[:, 0], pool[:, -1]] + own - error
        is_sure = ((1 - _TIE) * reach**2 <= floor) | (distances[:, -1] == 0)
        return distances, which[rows, order], is_sure & (own < rounding.max**0.5)

    each = max(
        _PRODUCTS // max(size, 8 * asked * width), min(_FEWEST_QUERIES, size // (2 * asked) + 1)
    )
    found = map_threads(of_span, split(len(queries), -(-len(queries) // each)))
    return tuple(map(np.concatenate, zip(*found, strict=True)))
