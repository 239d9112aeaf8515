"""Products that BLAS is slow at: a tall Gram matrix, and data times a few vectors."""

from typing import Any

import numpy as np

from fitproof.arrays import Floats, aligned_zeros
from fitproof.kernels.compile import data_kernel, helper, kernel
from fitproof.kernels.registers import gather, load, scatter, spread, total
from fitproof.kernels.tile import (
    LANES,
    VECTORS,
    WIDTH,
    add_one_panel,
    add_strips,
    add_three_panels,
    add_two_panels,
    fetch_to_keep,
    gather_sum,
    pack_columns,
    pack_row,
)
from fitproof.kernels.vectors import add_scaled, dot
from fitproof.threads import checkpoint, map_threads, own_threads, split, sum_threads

_READ = "Array(f8, 2, 'A', readonly=True)"
_READ_LIST = "Array({}, 1, 'C', readonly=True)"
_VECTOR_BYTES = 8 * LANES
# A tile's panels of this depth stay in the first-level cache.
PANEL_ROWS = 128
# Rows read side by side: about as many as a processor's prefetcher can follow.
_STREAMS = 16
# About a tenth of a second of multiplications, after which Ctrl-C gets its chance.
_BUDGET = 1 << 32


@helper
def _pack(panels: Floats, X: Any, shift: Floats, scale: Floats, ones: int, beside: Floats) -> None:
    """Write diag(scale)·[X - shift, 1, beside] as panels of LANES columns."""
    (n, p), gap = X.shape, panels.strides[0]
    whole = p // LANES
    if X.strides[1] == X.itemsize:
        for i in range(n):
            pack_row(X[i], shift.ctypes.data, scale[i], panels[0, i].ctypes.data, gap, whole)
    else:
        for k in range(whole):
            block, moves = X[:, k * LANES :], shift[k * LANES :].ctypes.data
            pack_columns(block, moves, scale.ctypes.data, scale.strides[0], panels[k].ctypes.data)
    for j in range(whole * LANES, p + ones + beside.shape[1]):
        column = panels[j // LANES, :, j % LANES]
        if j < p:
            for i in range(n):
                column[i] = (X[i, j] - shift[j]) * scale[i]
        else:
            for i in range(n):
                column[i] = scale[i] if j < p + ones else beside[i, j - p - ones] * scale[i]


@data_kernel(
    f"void(Array({{}}, 2, 'A', readonly=True), f8[:, ::1], f8[::1],"
    f" Array(f8, 1, 'A', readonly=True), i8, {_READ}, f8[:, :, ::1], i8, i8)"
)
def _add_gram(
    X: Any,
    out: Floats,
    shift: Floats,
    scale: Floats,
    ones: int,
    beside: Floats,
    panels: Floats,
    part: int,
    parts: int,
) -> None:
    """Add to every `parts`-th column of tiles in the upper triangle.

    A column's own panels stay in the first-level cache, while the others pass by.
    """
    n, count = len(X), len(panels)
    c, c_step = np.int64(out.ctypes.data), out.strides[0]
    a, gap = np.int64(panels.ctypes.data), panels.strides[0]
    # The tiles share the work of fetching the next rows, which lie in runs of so many cache lines.
    runs, pitch, lines = PANEL_ROWS, X.strides[0], (X.shape[1] * X.itemsize + 63) // 64
    if X.strides[1] != X.itemsize:
        runs, pitch, lines = X.shape[1], X.strides[1], PANEL_ROWS * X.itemsize // 64
    each = runs * lines * 2 * VECTORS * parts // (count * (count + VECTORS)) + 1
    for first in range(0, n, PANEL_ROWS):
        depth = min(PANEL_ROWS, n - first)
        rows = slice(first, first + depth)
        _pack(panels, X[rows], shift, scale[rows], ones, beside[rows])
        soon, run, line = np.int64(X.ctypes.data) + (first + depth) * X.strides[0], 0, 0
        for end in range(count - part * VECTORS, 0, -parts * VECTORS):
            for i in range(end):
                due = each
                while due and run < runs:
                    taken = min(due, lines - line)
                    fetch_to_keep(soon + run * pitch + 64 * line, taken)
                    due, line = due - taken, line + taken
                    if line == lines:
                        run, line = run + 1, 0
                j = max(i, end - VECTORS)
                tile = c + i * LANES * c_step + j * _VECTOR_BYTES
                if end - j == 3:
                    add_three_panels(tile, c_step, a + i * gap, a + j * gap, gap, depth)
                elif end - j == 2:
                    add_two_panels(tile, c_step, a + i * gap, a + j * gap, gap, depth)
                else:
                    add_one_panel(tile, c_step, a + i * gap, a + j * gap, gap, depth)


def gram(X: Floats, shift: Floats, scale: Floats, ones: bool, beside: Floats) -> Floats:
    """AᵀA, for A = diag(scale)·[1, X - shift, beside]."""
    size = ones + X.shape[1] + beside.shape[1]
    padded = -(-size // LANES) * LANES
    step = max(1, _BUDGET // size**2 // PANEL_ROWS) * PANEL_ROWS

    def add(out: Floats, share: slice, part: int, parts: int) -> Floats:
        # One spare row keeps the panels from falling on the same cache sets.
        panels = aligned_zeros((padded // LANES, PANEL_ROWS + 1, LANES))
        for first in range(share.start, share.stop, step):
            checkpoint()
            rows = slice(first, min(first + step, share.stop))
            _add_gram(X[rows], out[1:], shift, scale[rows], ones, beside[rows], panels, part, parts)
        return out

    shape, p = (1 + padded, padded), X.shape[1]
    with own_threads() as count:
        if len(X) > 8 * size:
            shares = split(len(X), count)
            room = sum_threads(lambda share: add(aligned_zeros(shape), share, 0, 1), shares)
        else:  # A result for each thread would be large, so they share one.
            room = aligned_zeros(shape)
            map_threads(lambda part: add(room, slice(0, len(X)), part, count), range(count))
    _unpack(room, flat := room.ravel(), np.empty(size), p, ones)
    return np.asarray(flat[: size * size].reshape(size, size))


@kernel("void(f8[:, ::1], f8[::1], f8[::1], i8, i8)")
def _unpack(room: Floats, flat: Floats, held: Floats, p: int, ones: int) -> None:
    """Make the upper triangle in room[1:] a whole square at the front of its `flat` view.

    The ones were packed after X, whose rows then start on a vector. With their row in the spare
    first place, every row moves towards the front, and so the result needs no room of its own.
    """
    out, size = room[1:], len(held)
    for first in range(0, size, 8):  # A cache line of columns at a time.
        for j in range(first, size):
            for i in range(first, min(first + 8, j)):
                out[j, i] = out[i, j]
    for j in range(size * ones):
        room[0, j] = out[p, j]
    for i in range(size):
        row, target = room[i + (i > p or not ones)], flat[i * size :]
        for j in range(size):
            held[j] = row[j]
        for j in range(size):
            target[j] = held[j - 1] if ones and j <= p else held[j]
        target[0] = held[p * ones]


@kernel(f"void(f8[:, ::1], f8[:, :, ::1], {_READ}, i8, i8)")
def _add_adjoint(out: Floats, panels: Floats, X: Floats, start: int, stop: int) -> None:
    c, c_step = np.int64(out.ctypes.data), out.strides[0]
    a, gap = np.int64(panels.ctypes.data), panels.strides[0]
    b, b_step = np.int64(X.ctypes.data), X.strides[0]
    for first in range(0, len(X), _STREAMS):
        depth = min(_STREAMS, len(X) - first)
        for j in range(start, stop, WIDTH):
            for k in range(len(panels)):
                left, right = a + k * gap + first * _VECTOR_BYTES, b + first * b_step + 8 * j
                tile, soon = c + k * LANES * c_step + 8 * j, right + 16 * WIDTH
                add_strips(tile, c_step, left, _VECTOR_BYTES, 8, right, b_step, depth, soon, b_step)


def adjoint(U: Floats, X: Floats) -> Floats:
    """U @ X for a few rows of U, with one read of X. X's rows are contiguous."""
    panels, p = _panels(U), X.shape[1]
    out = aligned_zeros((len(panels) * LANES, -(-p // LANES) * LANES))
    whole, chunk = p - p % WIDTH, 100 * WIDTH
    for start in range(0, whole, chunk):
        _add_adjoint(out, panels, X, start, min(whole, start + chunk))
    out[: len(U), whole:p] = U @ X[:, whole:]
    return np.asarray(out[: len(U), :p])


@kernel(
    f"void(f8[:, ::1], f8[:, ::1], {_READ_LIST.format('f8')}, {_READ_LIST.format('i4')}, i8[::1])"
)
def _sparse_adjoint(out: Floats, U: Floats, values: Floats, rows: Any, starts: Any) -> None:
    for j in range(len(out)):
        first, count = starts[j], starts[j + 1] - starts[j]
        entries, at = values[first:].ctypes.data, rows[first:].ctypes.data
        gather_sum(out[j].ctypes.data, U.ctypes.data, entries, at, count)


def sparse_adjoint(U: Floats, csc: Any) -> Floats:
    """U @ X for a few rows of U, with one read of X for each vector's worth."""
    panels, starts, p = _panels(U), csc.indptr.astype(np.int64), csc.shape[1]
    values, rows = np.ascontiguousarray(csc.data), np.ascontiguousarray(csc.indices, np.int32)
    out = np.empty((len(U), p))

    def fill(part: slice) -> None:
        sums = np.empty((part.stop - part.start, LANES))
        for first, panel in zip(range(0, len(U), LANES), panels, strict=True):
            _sparse_adjoint(sums, panel, values, rows, starts[part.start :])
            out[first : first + LANES, part] = sums[:, : len(U) - first].T

    map_threads(fill, split(p, 16))
    return out


_LINES = ", ".join(_READ_LIST.format(kind) for kind in ("f8", "u4", "i8"))


@kernel(f"void(f8[:, ::1], {_READ_LIST.format('f8')}, {_LINES}, {_LINES})")
def _sparse_gram(
    out: Floats, weights: Floats, down: Floats, rows: Any, tops: Any, across: Floats, columns: Any,
    starts: Any,
) -> None:  # fmt: skip
    for j in range(len(out)):
        sums = out[j]
        for entry in range(tops[j], tops[j + 1]):
            i = rows[entry]
            values, at = across[starts[i] : starts[i + 1]], columns[starts[i] : starts[i + 1]]
            factor = weights[i] * down[entry]
            for k in range(len(at)):
                sums[at[k]] += factor * values[k]


def sparse_gram(weights: Floats, by_column: tuple[Any, ...], by_row: tuple[Any, ...]) -> Floats:
    """XᵀDX, from X's values, indices and starts both ways. Each row is summed in the cache."""
    (down, rows, tops), weights = by_column, np.ascontiguousarray(weights)
    out, rows = np.zeros((len(tops) - 1,) * 2), rows.view(np.uint32)

    def fill(part: slice) -> None:
        _sparse_gram(out[part], weights, down, rows, tops[part.start :], *by_row)

    map_threads(fill, split(len(out), 16))
    return out


@kernel(f"void(f8[::1], {_READ_LIST.format('f8')}, {_LINES})")
def add_squares(out: Floats, weights: Floats, values: Floats, places: Any, starts: Any) -> None:
    """out += Σ weight·line², entry by entry, over sparse lines."""
    for j, weight in enumerate(weights):
        line, at = values[starts[j] : starts[j + 1]], places[starts[j] : starts[j + 1]]
        for k in range(len(at)):
            out[at[k]] += weight * (line[k] * line[k])


@kernel(f"void(f8[::1], {_READ_LIST.format('f8')}, {_LINES}, b1)")
def multiply_lines(
    out: Floats, x: Floats, values: Floats, places: Any, starts: Any, is_summed: bool
) -> None:
    """out = each sparse line's product with x; or, if `is_summed`, out += Σ x·line."""
    for j in range(len(starts) - 1):
        k, end = starts[j], starts[j + 1]
        if is_summed:
            factor = spread(out, x[j])
            while k + 4 <= end:
                scatter(out, places, k, gather(out, places, k) + factor * load(values, k))
                k += 4
            for rest in range(np.uint64(k), np.uint64(end)):
                out[places[rest]] += x[j] * values[rest]
        else:
            one = other = spread(out, 0.0)
            while k + 8 <= end:
                one = one + gather(x, places, k) * load(values, k)
                other = other + gather(x, places, k + 4) * load(values, k + 4)
                k += 8
            found = total(one + other)
            while k < end:
                found, k = found + x[places[np.uint64(k)]] * values[np.uint64(k)], k + 1
            out[j] = found


@kernel(f"void(f8[::1], f8[::1], {_LINES})")
def add_outer_products(out: Floats, x: Floats, values: Floats, places: Any, starts: Any) -> None:
    """out += Σ line·(line·x) over sparse lines, each of which is read once."""
    for j in range(len(starts) - 1):
        line, at, total = values[starts[j] : starts[j + 1]], places[starts[j] : starts[j + 1]], 0.0
        for k in range(len(at)):
            total += line[k] * x[at[k]]
        for k in range(len(at)):
            out[at[k]] += total * line[k]


@kernel(f"void({'f8[::1], ' * 2}f8[:, ::1], {'f8[::1], ' * 3})")
def push_and_pull(
    gradient: Floats, move: Floats, X: Floats, step: Floats, slopes: Floats, bends: Floats
) -> None:
    """move += X·step, then gradient += Xᵀ(slopes + bends·move), with one read of X."""
    p = len(step)
    for i in range(0, len(X) - 1, 2):
        upper, lower, a, b = X[i, :p], X[i + 1, :p], 0.0, 0.0
        for j in range(p):
            a, b = a + upper[j] * step[j], b + lower[j] * step[j]
        move[i], move[i + 1] = move[i] + a, move[i + 1] + b
        a, b = slopes[i] + bends[i] * move[i], slopes[i + 1] + bends[i + 1] * move[i + 1]
        for j in range(p):
            gradient[j] += a * upper[j] + b * lower[j]
    for i in range(len(X) - len(X) % 2, len(X)):
        move[i] += dot(X[i, :p], step)
        add_scaled(gradient, slopes[i] + bends[i] * move[i], X[i, :p])


def _panels(U: Floats) -> Floats:
    """U's rows in groups of LANES, each group transposed and filled out with zeros."""
    panels = aligned_zeros((-(-len(U) // LANES), U.shape[1], LANES))
    for panel, first in zip(panels, range(0, len(U), LANES), strict=True):
        panel[:, : len(U) - first] = U[first : first + LANES].T
    return np.asarray(panels)
