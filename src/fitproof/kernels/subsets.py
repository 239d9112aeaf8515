"""Branch and bound over the subsets of a least-squares model's columns.

With X = QR, leaving out some columns raises the RSS by the squared length of Qᵀy's projection on
their rows of R⁻¹. A node of the tree has left out some terms, and holds the rows of those that may
still go, made orthogonal to the rows that went. Sets of columns are bit masks.
"""

import numpy as np
from numpy.typing import NDArray

from fitproof.arrays import Floats
from fitproof.kernels.compile import exact_helper, kernel
from fitproof.kernels.vectors import add_scaled, ordered_dot

Integers = NDArray[np.int64]

# What `nodes` holds for each depth: the columns kept and their number, the number of terms that
# may go, how many of those have been tried, and a mask of the sizes that could still improve.
KEPT, SIZE, FREE, TRIED, OPEN = range(5)
# A subset must beat the best so far by more than rounding, or ties would never be pruned.
_BETTER = 1 - 1e-13


@exact_helper
def _cost(rows: Floats, j: int) -> float:
    """The rise in RSS from leaving out this column alone."""
    along = ordered_dot(rows[j], rows[-1])
    return along * along


@exact_helper
def _leave_out(rows: Floats, going: int, staying: int) -> float:
    """Modified Gram-Schmidt, which keeps rows of unit length. Gives the rise in RSS."""
    p, rise = rows.shape[1], 0.0
    for j in range(p):
        if not going >> j & 1:
            continue
        going ^= 1 << j
        rise += _cost(rows, j)
        for k in range(p + 1):
            if k == p or (going | staying) >> k & 1:
                add_scaled(rows[k], -ordered_dot(rows[j], rows[k]), rows[j])
                if k < p:
                    scale = 1 / np.sqrt(ordered_dot(rows[k], rows[k]))
                    for i in range(p):
                        rows[k, i] *= scale
    return rise


@exact_helper
def _push(values: Floats, count: int, value: float) -> None:
    """Keep the first `count` values in rising order."""
    while count and values[count - 1] > value:
        values[count] = values[count - 1]
        count -= 1
    values[count] = value


@exact_helper
def _insert(values: Floats, labels: Integers, count: int, value: float, label: int) -> None:
    """As `_push`, for values that carry labels."""
    while count and values[count - 1] > value:
        values[count], labels[count] = values[count - 1], labels[count - 1]
        count -= 1
    values[count], labels[count] = value, label


@exact_helper
def _open_sizes(
    rows: Floats, free: int, sizes: int, rss: float, best: Floats, room: Floats, labels: Integers
) -> int:
    """Those of the sizes at which leaving out more columns could beat the best so far.

    The node's own size is the last of `best`. A set of columns costs at least the dearest alone.
    """
    p, count, costs = rows.shape[1], 0, room[-1]
    for j in range(p):
        if free >> j & 1:
            _insert(costs, labels, count, _cost(rows, j), j)
            count += 1
    still_open, total, measured = 0, 0.0, False
    for k in range(1, count + 1):
        size, total = len(best) - 1 - k, total + costs[k - 1]
        slack = best[size] * _BETTER - rss
        if not sizes >> size & 1 or costs[k - 1] >= slack:
            continue
        if total >= slack:
            if not measured:
                _measure_overlaps(rows, labels[:count], room)
                measured = True
            if _least_rise(costs[:count], room, k) >= slack:
                continue
        still_open |= 1 << size
    return still_open


@exact_helper
def _measure_overlaps(rows: Floats, chosen: Integers, overlaps: Floats) -> None:
    """Set overlaps[a, k] to the sum of the k largest u[a]·u[b]·C[a, b] over the other columns b.

    C holds the rows' inner products, and u their products with Qᵀy.
    """
    count, u = len(chosen), overlaps[-2]
    for a in range(count):
        u[a] = ordered_dot(rows[chosen[a]], rows[-1])
        for b in range(a):
            overlap = u[a] * u[b] * ordered_dot(rows[chosen[a]], rows[chosen[b]])
            _push(overlaps[a, 1:], b, -overlap)
            _push(overlaps[b, 1:], a - 1, -overlap)
    for a in range(count):
        overlaps[a, 0] = 0.0
        for k in range(1, count):
            overlaps[a, k] = overlaps[a, k - 1] - overlaps[a, k]


@exact_helper
def _least_rise(costs: Floats, overlaps: Floats, k: int) -> float:
    """A lower bound on the rise from any k columns: uᵀC⁻¹u ≥ 2t·uᵀu - t²·uᵀCu for every t."""
    alone, together, shares = 0.0, 0.0, overlaps[-2]
    for a in range(k):
        alone += costs[a]
        together += costs[a] + overlaps[a, k - 1]
    t = alone / together if together > alone / 4 else 4.0
    for a in range(len(costs)):
        _push(shares, a, t * (2 * costs[a] - t * (costs[a] + overlaps[a, k - 1])))
    rise = 0.0
    for a in range(k):
        rise += shares[a]
    return rise


@exact_helper
def _dearest_column(rows: Floats, columns: int) -> float:
    p, dearest = rows.shape[1], 0.0
    for j in range(p):
        if columns >> j & 1:
            dearest = max(dearest, _cost(rows, j))
    return dearest


@kernel(
    "i8(f8[:, :, ::1], f8[::1], i8[:, ::1], i8[:, ::1], i8[::1], i8[::1], f8[::1], i8[::1], "
    "f8[:, ::1], i8[::1], i8, i8)",
    exact=True,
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
    room: Floats,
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
    room, labels
        Space to sort in.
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
        while least_size <= size and not node[OPEN] >> least_size & 1:
            least_size += 1
        floor = rss[depth] + _dearest_column(rows[depth], going)
        if least_size > size or floor >= best[least_size] * _BETTER:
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
        child[OPEN] = _open_sizes(below, free, node[OPEN], value, best[: size + 1], room, labels)
        if child[OPEN]:
            for other in order[depth, :place]:
                if own[other] & free:
                    cost = _dearest_column(below, falls[other] & free)
                    _insert(room[-1], order[depth + 1], child[FREE], cost, other)
                    child[FREE] += 1
            depth += 1
    return depth
