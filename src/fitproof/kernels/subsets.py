"""Branch and bound over the subsets of a least-squares model's columns.

With X = QR, leaving out some columns raises the RSS by the squared length of Qᵀy's projection on
their rows of R⁻¹. A node of the tree has left out some terms, and holds the rows of those that may
still go, made orthogonal to the rows that went. Sets of columns are bit masks.
"""

import numpy as np
from numpy.typing import NDArray

from fitproof.arrays import Floats
from fitproof.kernels.compile import helper, kernel

Integers = NDArray[np.int64]

# What `nodes` holds for each depth: the columns kept and their number, the number of terms that
# may go, and how many of those have been tried.
KEPT, SIZE, FREE, TRIED = range(4)
# A subset must beat the best so far by more than rounding, or ties would never be pruned.
_BETTER = 1 - 1e-13


@helper
def _dot(a: Floats, b: Floats) -> float:
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@helper
def _leave_out(rows: Floats, going: int, staying: int) -> float:
    """Modified Gram-Schmidt, which keeps rows of unit length. Gives the rise in RSS."""
    p, rise = rows.shape[1], 0.0
    for j in range(p):
        if not going >> j & 1:
            continue
        going ^= 1 << j
        rise += _dot(rows[j], rows[p]) ** 2
        for k in range(p + 1):
            if k == p or (going | staying) >> k & 1:
                along = _dot(rows[j], rows[k])
                for i in range(p):
                    rows[k, i] -= along * rows[j, i]
                if k < p:
                    scale = 1 / np.sqrt(_dot(rows[k], rows[k]))
                    for i in range(p):
                        rows[k, i] *= scale
    return rise


@helper
def _insert(values: Floats, labels: Integers, count: int, value: float, label: int) -> None:
    """Keep the first `count` values, and their labels, in rising order."""
    while count and values[count - 1] > value:
        values[count], labels[count] = values[count - 1], labels[count - 1]
        count -= 1
    values[count], labels[count] = value, label


@helper
def _may_improve(
    rows: Floats, free: int, rss: float, best: Floats, costs: Floats, labels: Integers
) -> bool:
    """Whether leaving out k more columns could beat best[-1 - k], for any k.

    They cost at least the dearest of them alone, and at least their sum over the largest
    eigenvalue of their rows' Gram matrix, which Gershgorin's circles bound.
    """
    p, count, overlap = rows.shape[1], 0, 1.0
    for j in range(p):
        if free >> j & 1:
            _insert(costs, labels, count, _dot(rows[j], rows[p]) ** 2, j)
            count += 1
    total, measured = 0.0, False
    for k in range(1, count + 1):
        total += costs[k - 1]
        room = best[len(best) - 1 - k] * _BETTER - rss
        if costs[k - 1] >= room:
            continue
        if total < room:
            return True
        if not measured:
            overlap, measured = _widest_circle(rows, labels[:count]), True
        if total < room * overlap:
            return True
    return False


@helper
def _widest_circle(rows: Floats, chosen: Integers) -> float:
    widest = 1.0
    for j in chosen:
        circle = 0.0
        for k in chosen:
            circle += abs(_dot(rows[j], rows[k]))
        widest = max(widest, circle)
    return widest


@helper
def _dearest_column(rows: Floats, columns: int) -> float:
    p, dearest = rows.shape[1], 0.0
    for j in range(p):
        if columns >> j & 1:
            dearest = max(dearest, _dot(rows[j], rows[p]) ** 2)
    return dearest


@kernel(
    "i8(f8[:, :, ::1], f8[::1], i8[:, ::1], i8[:, ::1], i8[::1], i8[::1], f8[::1], i8[::1], "
    "f8[::1], i8[::1], i8, i8)"
)
def explore(
    rows: Floats,
    rss: Floats,
    nodes: Integers,
    order: Integers,
    own: Integers,
    falls: Integers,
    best: Floats,
    winners: Integers,
    costs: Floats,
    labels: Integers,
    depth: int,
    budget: int,
) -> int:
    """Try up to `budget` nodes, depth first. Gives the depth to resume from, or -1 at the end.

    A node's i-th child leaves out the term order[i], with the terms that need it, and may go on to
    leave out only those before it. The cheap terms come first, so large subtrees have high bounds.

    Parameters
    ----------
    rows, rss, nodes, order
        For each depth: the rows of R⁻¹ followed by Qᵀy; the RSS; the counts; the terms that may go.
    own, falls
        For each term: its columns; and those with the columns of every term that needs it.
    best, winners
        For each size, the least RSS so far in that many columns or fewer, and its columns.
    costs, labels
        Room to sort in.
    """
    p = rows.shape[2]
    while depth >= 0 and budget > 0:
        node, child, place = nodes[depth], nodes[depth + 1], nodes[depth, TRIED]
        if place == node[FREE]:
            depth -= 1
            continue
        node[TRIED] += 1
        budget -= 1
        term, free = order[depth, place], 0
        for other in order[depth, :place]:
            free |= own[other]
        going = falls[term] & node[KEPT]
        if going & ~(free | own[term]):
            continue
        free &= ~going
        size, least_size = node[SIZE], node[SIZE]
        for j in range(p):
            size -= going >> j & 1
            least_size -= (going | free) >> j & 1
        if rss[depth] + _dearest_column(rows[depth], going) >= best[least_size] * _BETTER:
            continue
        below = rows[depth + 1]
        for j in range(p + 1):
            if j == p or (going | free) >> j & 1:
                for i in range(p):
                    below[j, i] = rows[depth, j, i]
        value = rss[depth + 1] = rss[depth] + _leave_out(below, going, free)
        child[KEPT], child[SIZE], child[FREE], child[TRIED] = node[KEPT] ^ going, size, 0, 0
        for larger in range(size, p + 1):
            if value >= best[larger]:
                break
            best[larger], winners[larger] = value, child[KEPT]
        if _may_improve(below, free, value, best[: size + 1], costs, labels):
            for other in order[depth, :place]:
                if own[other] & free:
                    cost = _dearest_column(below, falls[other] & free)
                    _insert(costs, order[depth + 1], child[FREE], cost, other)
                    child[FREE] += 1
            depth += 1
    return depth
