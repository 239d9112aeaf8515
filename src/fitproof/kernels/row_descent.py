"""Coordinate descent on the duals u of a ridge problem, a row at a time, with w = -softness·Xᵀu.

The rows come as `values`, `columns` and `starts`, and `pushes` is each value times its column's
softness, over `scale`. The intercept is one more column, of ones, with the softness `give`.
"""

from typing import Any

import numpy as np

from fitproof.arrays import Floats, Indices
from fitproof.kernels.compile import helper, kernel
from fitproof.kernels.prefetch import fetch_entry
from fitproof.kernels.registers import gather, load, scatter, spread, store, total
from fitproof.kernels.tile import LANES, fetch, gather_sum, scatter_add

_VALUES, _COLUMNS = (f"Array({kind}, 1, 'C', readonly=True), " for kind in ("f8", "u4"))
_SPARSE = f"{_VALUES * 2}{_COLUMNS}i8[::1], f8, "
_VECTOR, _MATRIX, _TABLES = "f8[::1], ", "f8[:, ::1], ", "f8[:, :, ::1], "
# So many short rows take about as long as a read from memory.
_AHEAD = 3
# Unsigned indices are not checked for a sign. A line of the cache holds two registers.
_ONE, _LINE = np.uint64(1), 8
# From entry k on, this keeps the last k of a line.
_FRESH = np.repeat([0.0, 1.0], _LINE)


@helper
def _fetch_ahead(values: Floats, columns: Any, starts: Indices, order: Indices, turn: int) -> None:
    """No processor foresees a random order. It does follow a long row, once that is begun."""
    if turn + 2 * _AHEAD < len(order):
        fetch(starts[order[turn + 2 * _AHEAD] :].ctypes.data, 1)
        first = starts[order[turn + _AHEAD]]
        size = starts[order[turn + _AHEAD] + 1] - first
        size = size if size < 256 else 256
        fetch(values[first:].ctypes.data, size // 8 + 2)
        fetch(columns[first:].ctypes.data, size // 16 + 2)


@kernel(f"void({_SPARSE}{_VECTOR[:-2]})")
def row_lengths(
    values: Floats, pushes: Floats, columns: Any, starts: Indices, scale: float, out: Floats
) -> None:
    """Each row's sum of softness·x²."""
    for i in range(len(out)):
        row, push = values[starts[i] : starts[i + 1]], pushes[starts[i] : starts[i + 1]]
        total = 0.0
        for k in range(len(row)):
            total += row[k] * push[k]
        out[i] = scale * total


@kernel(f"f8({_SPARSE}i8[::1], {_MATRIX}{_VECTOR}{_MATRIX}{_VECTOR * 2}f8, f8, f8)")
def sweep(
    values: Floats,
    pushes: Floats,
    columns: Any,
    starts: Indices,
    scale: float,
    order: Indices,
    model: Floats,
    u: Floats,
    seen: Floats,
    w: Floats,
    kept: Floats,
    intercept: float,
    give: float,
    stretch: float,
) -> float:
    """Move each dual `stretch` times its way to keep·u + goal + gain·η, within low and high.

    Those five are the columns of `model`. `seen` gets each visit's η, and how far past its end the
    dual would go. `kept` holds a row's entries of w, so that writing them needs no second read,
    and has room for a line more than the longest row. Gives the new intercept.
    """
    ahead, final = min(1 + 64 * len(u) // max(len(values), 1), 4), len(order) - 1
    for turn in range(len(order)):
        i, soon = np.uint64(order[turn]), order[np.uint64(min(turn + ahead, final))]
        later = order[np.uint64(min(turn + ahead + 2, final))]
        fetch_entry(starts, later)
        fetch_entry(model, 5 * later)
        fetch_entry(model, 5 * later + 4)
        fetch_entry(u, later)
        fetch_entry(seen, 2 * later)
        first, size, coming = starts[i], starts[i + _ONE] - starts[i], starts[np.uint64(soon)]
        # The last line overlaps the one before, which spares a loop whose end is hard to foresee.
        whole, last, eta = (size - 1) & -_LINE, first + size - _LINE, intercept
        if size < _LINE:
            for short in range(np.uint64(first), np.uint64(first + size)):
                eta += values[short] * w[columns[short]]
        else:
            one = other = spread(w, 0.0)
            for k in range(0, whole, _LINE):
                a, b = gather(w, columns, first + k), gather(w, columns, first + k + 4)
                one = one + a * load(values, first + k)
                other = other + b * load(values, first + k + 4)
                store(kept, k, a)
                store(kept, k + 4, b)
            a, b, fresh = gather(w, columns, last), gather(w, columns, last + 4), size - whole
            one = one + a * (load(values, last) * load(_FRESH, fresh))
            other = other + b * (load(values, last + 4) * load(_FRESH, fresh + 4))
            store(kept, whole, a)
            store(kept, whole + 4, b)
            eta += total(one + other)
        old = u[i]
        wanted = old + stretch * ((model[i, 0] - 1) * old + model[i, 1] + model[i, 2] * eta)
        new = min(max(wanted, model[i, 3]), model[i, 4])
        u[i], change = new, scale * (new - old)
        seen[i, 0], seen[i, 1] = eta, abs(wanted - new)
        intercept -= give * (new - old)
        step = spread(w, change)
        # A coming row is fetched a line at a time, since requests in a burst would stall this one.
        for k in range(0, whole, _LINE):
            fetch_entry(values, coming + k)
            fetch_entry(columns, coming + k)
            for j in (k, k + 4):
                scatter(w, columns, first + j, load(kept, j) - step * load(pushes, first + j))
        fetch_entry(values, coming + whole)
        fetch_entry(values, coming + whole + _LINE)
        fetch_entry(columns, coming + whole + 4)
        if size < _LINE:
            for short in range(np.uint64(first), np.uint64(first + size)):
                w[columns[short]] -= change * pushes[short]
        else:
            for j in (0, 4):
                scatter(w, columns, last + j, load(kept, whole + j) - step * load(pushes, last + j))
    return intercept


@kernel(f"void({_SPARSE}i8[::1], {_MATRIX}{_TABLES}{_MATRIX}{_TABLES}{_VECTOR * 2}f8)")
def sweep_classes(
    values: Floats,
    pushes: Floats,
    columns: Any,
    starts: Indices,
    scale: float,
    order: Indices,
    sizes: Floats,
    model: Floats,
    changes: Floats,
    panels: Floats,
    intercepts: Floats,
    step: Floats,
    give: float,
) -> None:
    """A Newton step on each row's duals, one a class, under the curvature weight·(diag(p) - ppᵀ).

    A row of `sizes` is its weight and its length. A row of `model` is the chances p, the slope less
    the dual, and the predictions at which those were taken, which become the new ones. `panels` is
    w, with the classes in groups of LANES.
    """
    count, gap = model.shape[2], panels.strides[0]
    table, lanes = panels.ctypes.data, step.ctypes.data
    for turn, i in enumerate(order):
        _fetch_ahead(values, columns, starts, order, turn)
        first, size = starts[i], starts[i + 1] - starts[i]
        row, push = values[first:].ctypes.data, pushes[first:].ctypes.data
        at, weight, length = columns[first:].ctypes.data, sizes[i, 0], sizes[i, 1]
        for group in range(len(panels)):
            gather_sum(lanes + 8 * LANES * group, table + gap * group, row, at, size)
        p, wanted, origin, change = model[0, i], model[1, i], model[2, i], changes[i]
        mean = along = 0.0
        for k in range(count):
            step[k] += intercepts[k]
            mean += p[k] * (step[k] - origin[k])
        # Sherman and Morrison's formula, with `wanted` reused for the rank-one direction.
        rest = 1.0
        for k in range(count):
            damping = 1 / (1 + length * weight * p[k])
            change[k] = damping * (wanted[k] + weight * p[k] * (step[k] - origin[k] - mean))
            wanted[k] = 1 - damping
            along, rest = along + p[k] * change[k], rest - p[k] * wanted[k]
        for k in range(count):
            change[k] += wanted[k] * along / rest
            origin[k], step[k] = step[k] - length * change[k], -scale * change[k]
            intercepts[k] -= give * change[k]
        for group in range(len(panels)):
            scatter_add(lanes + 8 * LANES * group, table + gap * group, push, at, size)
