"""Running sums over the nested risk sets of survival data, with no overflow and no cancellation."""

import math
from typing import Any

import numpy as np

from fitproof.arrays import Floats, Indices, Mask
from fitproof.kernels.compile import helper, kernel
from fitproof.kernels.elementary import exponentiate
from fitproof.kernels.vectors import dot, fetch

_VECTOR = "f8[::1], "
_AHEAD = 12
# Each row's count of events; where each group of ties starts and stops; and the edges of the
# strata.
SETS = "Tuple((f8[::1], i8[:, ::1], i8[::1]))"


@helper
def _pool(values: Floats, ties: Indices) -> None:
    for k in range(len(ties)):
        group, total = values[ties[k, 0] : ties[k, 1]], 0.0
        for i in range(len(group)):
            total += group[i]
        for i in range(len(group)):
            group[i] = total / len(group)


@helper
def _over_members(values: Floats, sets: Any) -> None:
    """In place, the sum over each row's risk set."""
    _, ties, edges = sets
    _pool(values, ties)
    for k in range(len(edges) - 1):
        own, running = values[edges[k] : edges[k + 1]], 0.0
        for i in range(len(own)):
            own[i] = running = running + own[i]


@helper
def _over_sets(values: Floats, sets: Any) -> None:
    """The transpose: the sum over the risk sets that hold each row."""
    _, ties, edges = sets
    for k in range(len(edges) - 1):
        own, running = values[edges[k] : edges[k + 1]], 0.0
        for i in range(len(own) - 1, -1, -1):
            own[i] = running = running + own[i]
    _pool(values, ties)


@helper
def expose(
    risks: Floats, weights: Floats, sets: Any, weighted: Floats, sums: Floats, hazards: Floats
) -> None:
    """Multiply each risk by its cumulative hazard. Write it `weighted`, and its risk set's sum.

    These plain sums serve while no two risks are far apart.
    """
    counts = sets[0]
    for i in range(len(risks)):
        weighted[i] = sums[i] = weights[i] * risks[i]
    _over_members(sums, sets)
    for i in range(len(risks)):
        hazards[i] = counts[i] / sums[i]
    _over_sets(hazards, sets)
    for i in range(len(risks)):
        risks[i] *= hazards[i]


@helper
def less_means(
    out: Floats, column: Floats, sets: Any, weighted: Floats, sums: Floats, spare: Floats
) -> None:
    """From Poisson's curvature times a column, take what the risk sets' means explain."""
    counts = sets[0]
    for i in range(len(column)):
        spare[i] = weighted[i] * column[i]
    _over_members(spare, sets)
    for i in range(len(column)):
        spare[i] *= counts[i] / sums[i] / sums[i]
    _over_sets(spare, sets)
    for i in range(len(column)):
        out[i] -= weighted[i] * spare[i]


@kernel(f"void(f8[:, ::1], i8[::1], i8[::1], {_VECTOR * 2}{SETS}, {_VECTOR}f8[:, ::1])")
def evaluate_each(
    etas: Floats, order: Indices, events: Indices, weights: Floats, observed: Floats, sets: Any,
    values: Floats, room: Floats,
) -> None:  # fmt: skip
    """Write the slopes over each row of η, and its loss in any `values`."""
    risks, weighted, sums, counts = room[0], room[1], room[2], sets[0]
    for k in range(len(etas)):
        eta = etas[k]
        for i in range(len(order)):
            risks[i] = eta[np.uint64(order[i])] - eta[order[0]]
        value = -dot(risks, observed)
        exponentiate(risks)
        expose(risks, weights, sets, weighted, sums, room[3])
        for i in range(len(order)):
            eta[np.uint64(order[i])] = weights[i] * risks[i] - observed[i]
        if len(values):
            for i in events:
                value += counts[i] * math.log(sums[i])
            values[k] = value


@kernel(f"void({_VECTOR}b1[::1], {_VECTOR * 4})", exact=True)
def accumulate(
    logs: Floats, first: Mask, top: Floats, total: Floats, share: Floats, keep: Floats
) -> None:
    """Sum exp(logs) from each `first` row on, as exp(top)·total.

    `share` is each row's part of its running sum, and `keep` the part of the rows before it.
    """
    level = running = 0.0
    for i in range(len(logs)):
        if first[i]:
            level, running = logs[i], 0.0
        own = math.exp(-abs(logs[i] - level))
        if logs[i] > level:
            level, running, own = logs[i], running * own, 1.0
        top[i], total[i] = level, running + own
        share[i], keep[i] = own / total[i], running / total[i]
        running = total[i]


@kernel(f"void({_VECTOR * 3})", exact=True)
def sum_backwards(values: Floats, keep: Floats, out: Floats) -> None:
    """out[i] = values[i] + keep[i + 1]·out[i + 1]."""
    carried = 0.0
    for i in range(len(values) - 1, -1, -1):
        out[i] = values[i] + carried
        carried = keep[i] * out[i]


@kernel(f"void(f8[:, ::1], {_VECTOR * 4})", exact=True)
def deviations(rows: Floats, share: Floats, keep: Floats, scale: Floats, mean: Floats) -> None:
    """Replace each row by scale·(row - the running mean before it), and carry that mean on."""
    for i in range(len(rows)):
        row = rows[i]
        for j in range(len(mean)):
            row[j], mean[j] = scale[i] * (row[j] - mean[j]), keep[i] * mean[j] + share[i] * row[j]


@kernel(f"void(f8[:, ::1], i8[::1], {_VECTOR}f8[:, ::1])")
def gather(data: Floats, rows: Indices, shift: Floats, out: Floats) -> None:
    """out = data[rows] - shift. Sorting scatters the rows, so each is asked for ahead."""
    for i in range(len(rows)):
        row, coming = data[rows[i]], data[rows[min(i + _AHEAD, len(rows) - 1)]]
        for j in range(0, len(shift) + 7, 8):
            fetch(coming, j)
        for j in range(len(shift)):
            out[i, j] = row[j] - shift[j]


@kernel(f"void({_VECTOR}i8[::1], i8[::1], b1[::1], {_VECTOR * 4}f8[:, ::1], f8[:, ::1])")
def add_products_of_means(
    values: Floats,
    columns: Indices,
    starts: Indices,
    follows: Mask,
    parts: Floats,
    share: Floats,
    keep: Floats,
    weights: Floats,
    room: Floats,
    half: Floats,
) -> None:
    """Add H, for H + Hᵀ = Σ weight·(mmᵀ - keep²·the same a row before), with m the running mean.

    As m = keep·m + share·x, each term is x times a vector, and touches only x's rows of H. The rows
    are sparse, and each of a group of ties stands for the group's mean. room[0] carries m on.
    """
    mean, pooled, pull, first = room[0], room[1], room[2], 0
    while first < len(share):
        last = first + 1
        while last < len(share) and follows[last]:
            last += 1
        # Within the group, the mean is left·(that before it) + (1 - left)·pooled.
        left, of_mean, of_pooled = 1.0, 0.0, 0.0
        for i in range(first, last):
            of_mean += weights[i] * share[i] * keep[i] * left
            of_pooled += weights[i] * share[i] * (keep[i] * (1 - left) + share[i] / 2)
            left *= keep[i]
            for k in range(starts[i], starts[i + 1]):
                pooled[columns[k]] += parts[i] * values[k]
        for j in range(len(mean)):
            pull[j] = of_mean * mean[j] + of_pooled * pooled[j]
            mean[j], pooled[j] = left * mean[j] + (1 - left) * pooled[j], 0.0
        for i in range(first, last):
            for k in range(starts[i], starts[i + 1]):
                row, entry = half[columns[k]], parts[i] * values[k]
                for j in range(len(pull)):
                    row[j] += entry * pull[j]
        first = last
