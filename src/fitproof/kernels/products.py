"""Products that BLAS is slow at: a tall Gram matrix, and data times a few vectors."""

from typing import Any

import numpy as np

from fitproof.arrays import Floats, aligned_zeros
from fitproof.kernels.compile import helper, kernel
from fitproof.kernels.tile import LANES, WIDTH, add_tile, gather_sum, pack_row
from fitproof.kernels.vectors import add_scaled, dot
from fitproof.threads import checkpoint, map_threads, own_threads, split, sum_threads

_READ = "Array(f8, 2, 'A', readonly=True)"
_READ_LIST = "Array({}, 1, 'C', readonly=True)"
_VECTOR_BYTES = 8 * LANES
# A tile's two panels of this depth stay in the first-level cache.
_PANEL_ROWS = 128
# Rows read side by side: about as many as a processor's prefetcher can follow.
_STREAMS = 16
# About a tenth of a second of multiplications, after which Ctrl-C gets its chance.
_BUDGET = 1 << 32


@helper
def _pack(
    panels: Floats, k: int, row: Floats, shift: Floats, scale: float, ones: int, beside: Floats
) -> None:
    """Write ([1, row - shift, beside])·scale as row k of the panels."""
    p, gap = len(row), panels.strides[0]
    middle = max((ones + p) // LANES - 1, 0)
    source, shifts = row[LANES - ones :].ctypes.data, shift[LANES - ones :].ctypes.data
    pack_row(source, shifts, scale, panels[1, k].ctypes.data, gap, middle)
    for edge in range(ones + p + len(beside) - middle * LANES):
        at = edge if edge < LANES else edge + middle * LANES
        j = at - ones
        entry = 1.0 if j < 0 else row[j] - shift[j] if j < p else beside[j - p]
        panels[at // LANES, k, at % LANES] = entry * scale


@kernel(f"void(f8[:, ::1], {_READ}, f8[::1], f8[::1], i8, {_READ}, f8[:, :, ::1], i8, i8)")
def _add_gram(
    out: Floats,
    X: Floats,
    shift: Floats,
    scale: Floats,
    ones: int,
    beside: Floats,
    panels: Floats,
    part: int,
    parts: int,
) -> None:
    """Add to every `parts`-th column of tiles in the upper triangle."""
    n, size = len(X), ones + X.shape[1] + beside.shape[1]
    c, c_step = np.int64(out.ctypes.data), out.strides[0]
    a, gap = np.int64(panels.ctypes.data), panels.strides[0]
    # The tiles share the work of fetching the next rows.
    soon_step = X.strides[0] * 2 * LANES * WIDTH * parts // (size * (size + WIDTH)) + 1
    for first in range(0, n, _PANEL_ROWS):
        depth = min(_PANEL_ROWS, n - first)
        for i in range(first, first + depth):
            _pack(panels, i - first, X[i], shift, scale[i], ones, beside[i])
        soon = np.int64(X.ctypes.data) + (first + depth) * X.strides[0]
        for j in range(part * WIDTH, size, parts * WIDTH):
            right = a + j // LANES * gap
            for i in range(0, min(size, j + WIDTH), LANES):
                tile, left = c + i * c_step + 8 * j, a + i // LANES * gap
                add_tile(tile, c_step, left, right, _VECTOR_BYTES, gap, depth, soon, soon_step)
                soon += depth * soon_step


def gram(X: Floats, shift: Floats, scale: Floats, ones: bool, beside: Floats) -> Floats:
    """AᵀA, for A = diag(scale)·[1, X - shift, beside]. X's rows are contiguous."""
    size = ones + X.shape[1] + beside.shape[1]
    padded = -(-size // WIDTH) * WIDTH
    step = max(1, _BUDGET // size**2 // _PANEL_ROWS) * _PANEL_ROWS

    def add(out: Floats, share: slice, part: int, parts: int) -> Floats:
        # One spare row keeps the panels from falling on the same cache sets.
        panels = aligned_zeros((padded // LANES, _PANEL_ROWS + 1, LANES))
        for first in range(share.start, share.stop, step):
            checkpoint()
            rows = slice(first, min(first + step, share.stop))
            _add_gram(out, X[rows], shift, scale[rows], ones, beside[rows], panels, part, parts)
        return out

    with own_threads() as count:
        if len(X) > 8 * size:
            shares = split(len(X), count)
            out = sum_threads(
                lambda share: add(aligned_zeros((padded, padded)), share, 0, 1), shares
            )
        else:  # A result for each thread would be large, so they share one.
            out = aligned_zeros((padded, padded))
            map_threads(lambda part: add(out, slice(0, len(X)), part, count), range(count))
    for j in range(0, size, WIDTH):
        out[j + WIDTH :, j : j + WIDTH] = out[j : j + WIDTH, j + WIDTH :].T
    return np.asarray(out[:size, :size])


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
                add_tile(tile, c_step, left, right, b_step, _VECTOR_BYTES, depth, soon, b_step)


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
