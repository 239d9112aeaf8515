"""Contiguous rows of either precision, less a shift, times one vector or a few.

NumPy would convert the rows in a pass of its own, and BLAS would then pack them in another. The
shift has an entry for each column that counts, and any further ones are padding.
"""

from typing import Any

import numpy as np

from fitproof.arrays import Floats, aligned_zeros
from fitproof.kernels.compile import data_kernel, helper
from fitproof.kernels.tile import LANES, VECTORS, add_strip, add_strips, add_two_strips, pack_row
from fitproof.kernels.vectors import less
from fitproof.threads import map_threads, sum_threads

_DATA = "Array({}, 2, 'C', readonly=True), Array(f8, 1, 'C', readonly=True)"
_READ = "Array(f8, 1, 'C', readonly=True)"
# The rows that are converted at a time fit the first-level cache. Long ones are taken in pieces, so
# that several strips use each piece of the vectors while it is at hand.
_HELD_ENTRIES, _FEWEST_ROWS, _MOST_ROWS, _MOST_COLUMNS = 1 << 12, 16, 64, 520


@data_kernel(f"void({_DATA}, {_READ}, f8[::1])")
def _apply_one(X: Any, shift: Floats, w: Floats, out: Floats) -> None:
    last = len(X) - 1
    for i in range(0, len(X), 2):
        k = i + (i < last)
        upper, lower, a, b = X[i], X[k], 0.0, 0.0
        for j in range(len(w)):
            a, b = a + less(upper[j], shift[j]) * w[j], b + less(lower[j], shift[j]) * w[j]
        out[i], out[k] = a, b


@data_kernel(f"void({_DATA}, {_READ}, f8[::1], b1)")
def _adjoint_one(X: Any, shift: Floats, u: Floats, out: Floats, is_squared: bool) -> None:
    last = len(X) - 1
    for i in range(0, len(X), 2):
        upper, lower = X[i], X[i + (i < last)]
        a, b = u[i], u[i + 1] if i < last else 0.0
        for j in range(len(out)):
            x, y = less(upper[j], shift[j]), less(lower[j], shift[j])
            out[j] += a * x * x + b * y * y if is_squared else a * x + b * y


@helper
def _add_rows(
    c: Any, step: int, a: Any, a_step: int, a_gap: int, b: Any, depth: int, soon: Any, pace: int
) -> Any:
    """Add AᵀB to LANES rows of C, which are as long as B's. Gives where fetching has come to."""
    k = 0
    while k < step:
        left = (step - k) // (8 * LANES)
        # One vector's sums wait for each other, and take as long as two.
        wide = 2 if left == VECTORS + 1 else min(left, VECTORS)
        if wide == VECTORS:
            add_strips(c + k, step, a, a_step, a_gap, b + k, step, depth, soon, wide * pace)
        elif wide == 2:
            add_two_strips(c + k, step, a, a_step, a_gap, b + k, step, depth, soon, wide * pace)
        else:
            add_strip(c + k, step, a, a_step, a_gap, b + k, step, depth, soon, pace)
        k, soon = k + 8 * LANES * wide, soon + wide * depth * pace
    return soon


@helper
def _hold(held: Floats, X: Any, shift: Floats, start: int) -> None:
    """Convert as many columns as are held, from `start` on."""
    count, moves = min(held.shape[1], len(shift) - start), shift[start:]
    for i in range(len(X)):
        row = X[i, start:]
        pack_row(row, moves.ctypes.data, 1.0, held[i].ctypes.data, 8 * LANES, count // LANES)
        for j in range(count - count % LANES, count):
            held[i, j] = row[j] - moves[j]


@data_kernel(f"void({_DATA}, {'f8[:, ::1], ' * 5}b1)")
def _multiply(
    X: Any, shift: Floats, V: Floats, S: Floats, G: Floats, totals: Floats, held: Floats,
    is_ready: bool,
) -> None:  # fmt: skip
    """S += XV and then G += XᵀS, each unless its V or G is empty. All are padded to vectors.

    With `totals`, S holds only the rows in hand, and is the last of their four flat rows. It is
    added to the second and its square to the third, and then starts again from the first.
    """
    n, p, step = len(X), len(shift), S.strides[0]
    v, g = np.int64(V.ctypes.data), np.int64(G.ctypes.data)
    # The strips share the work of fetching the next rows.
    soon_step = X.itemsize * LANES * LANES // S.shape[1] // ((len(V) > 0) + (len(G) > 0)) + 1
    for first in range(0, n, len(held)):
        depth, s = min(len(held), n - first), np.int64(S[0 if len(totals) else first].ctypes.data)
        # Strips overrun their rows, so the last ones are copied even if they are ready.
        is_read, held_from = is_ready and first + depth + LANES < n, -1
        soon = np.int64(X.ctypes.data) + (first + depth) * X.strides[0]
        for turn in range(0 if len(V) else 1, 2 if len(G) else 1):
            for start in range(0, p, held.shape[1]):
                a, pitch = np.int64(held.ctypes.data), held.strides[0]
                if is_read:
                    a, pitch = np.int64(X[first, start:].ctypes.data), X.strides[0]
                elif held_from != start:
                    _hold(held, X[first : first + depth], shift, start)
                held_from, count = start, min(held.shape[1], p - start)
                for i in range(0, 0 if turn else depth, LANES):
                    c, left, right = s + i * step, a + i * pitch, v + start * step
                    soon = _add_rows(c, step, left, 8, pitch, right, count, soon, soon_step)
                for j in range(0, count if turn else 0, LANES):
                    c = g + (start + j) * step
                    soon = _add_rows(c, step, a + 8 * j, pitch, 8, s, depth, soon, soon_step)
        if len(totals):
            starts, sums, squares, flat = totals[0], totals[1], totals[2], totals[3]
            for k in range(depth * S.shape[1]):
                score, flat[k] = flat[k], starts[k]
                sums[k], squares[k] = sums[k] + score, squares[k] + score * score


def _padded(rows: int, columns: int, values: Any = 0.0) -> Floats:
    table: Floats = aligned_zeros((-(-rows // LANES) * LANES, -(-columns // LANES) * LANES))
    if np.ndim(values):
        table[:rows, :columns] = values
    return table


def _through(X: Any, shift: Floats, V: Floats, S: Floats, G: Floats, totals: Floats) -> None:
    rows = min(max(_HELD_ENTRIES // len(shift) // LANES * LANES, _FEWEST_ROWS), _MOST_ROWS)
    held = _padded(rows, min(len(shift), _MOST_COLUMNS))
    _multiply(X, shift, V, S, G, totals, held, X.itemsize == 8 and not shift.any())


def apply(X: Any, shift: Floats, w: Floats, shares: list[slice]) -> Floats:
    """w @ (X - shift)ᵀ, with a thread for each share of the rows."""
    out = np.empty((*w.shape[:-1], len(X)))
    V = _padded(len(shift), len(w), w.T) if w.ndim == 2 else np.ascontiguousarray(w, np.float64)

    def fill(rows: slice) -> None:
        if w.ndim == 1:
            _apply_one(X[rows], shift, V, out[rows])
        else:
            _through(X[rows], shift, V, S := _padded(len(X[rows]), len(w)), S[:0], S[:0])
            out[:, rows] = S[: len(X[rows]), : len(w)].T

    map_threads(fill, shares)
    return out


def adjoint(
    X: Any, shift: Floats, u: Floats, shares: list[slice], is_squared: bool = False
) -> Floats:
    """u @ (X - shift). One vector may be multiplied by the squares of the entries."""
    p = len(shift)

    def of_share(rows: slice) -> Floats:
        if u.ndim == 1:
            part = np.ascontiguousarray(u[rows], np.float64)
            _adjoint_one(X[rows], shift, part, out := np.zeros(p), is_squared)
            return out
        S = _padded(len(X[rows]), len(u), u[:, rows].T)
        _through(X[rows], shift, S[:0], S, G := _padded(p, len(u)), S[:0])
        return G[:p, : len(u)].T

    return np.ascontiguousarray(sum_threads(of_share, shares))


def round_trip(X: Any, shift: Floats, w: Floats, offsets: Floats) -> tuple[Floats, Floats, Floats]:
    """For s = w @ (X - shift)ᵀ + offsets: s @ (X - shift), Σs and Σs², from one read."""
    p, count = len(shift), len(w)
    G = _padded(p, count)
    totals = aligned_zeros((4, _MOST_ROWS, G.shape[1]))
    totals[::3, :, :count] = offsets
    _through(X, shift, _padded(p, count, w.T), totals[3], G, totals.reshape(4, -1))
    sums, squares = totals[1:3, :, :count].sum(axis=1)
    return G[:p, :count].T, sums, squares
