"""Contiguous rows of either precision, less a shift, times one vector or a few.

NumPy would convert the rows in a pass of its own, and BLAS would then pack them in another. The
shift has an entry for each column that counts, and any further ones are padding.
"""

from typing import Any

import numpy as np

from fitproof.arrays import Floats, aligned_zeros
from fitproof.kernels.compile import data_kernel, exact_helper, helper
from fitproof.kernels.tile import LANES, VECTORS, WIDTH, add_strip, add_strips, pack_row
from fitproof.threads import map_threads, sum_threads

_DATA = "Array({}, 2, 'C', readonly=True), Array(f8, 1, 'C', readonly=True)"
_READ = "Array(f8, 1, 'C', readonly=True)"
# The rows that are converted at a time fit the first-level cache, if one strip of them does.
_HELD_ENTRIES, _MOST_ROWS = 1 << 12, 64


@data_kernel(f"void({_DATA}, {_READ}, f8[::1])")
def _apply_one(X: Any, shift: Floats, w: Floats, out: Floats) -> None:
    last = len(X) - 1
    for i in range(0, len(X), 2):
        k = i + (i < last)
        upper, lower, a, b = X[i], X[k], 0.0, 0.0
        for j in range(len(w)):
            a, b = a + _less(upper[j], shift[j]) * w[j], b + _less(lower[j], shift[j]) * w[j]
        out[i], out[k] = a, b


@data_kernel(f"void({_DATA}, {_READ}, f8[::1], b1)")
def _adjoint_one(X: Any, shift: Floats, u: Floats, out: Floats, is_squared: bool) -> None:
    last = len(X) - 1
    for i in range(0, len(X), 2):
        upper, lower = X[i], X[i + (i < last)]
        a, b = u[i], u[i + 1] if i < last else 0.0
        for j in range(len(out)):
            x, y = _less(upper[j], shift[j]), _less(lower[j], shift[j])
            out[j] += a * x * x + b * y * y if is_squared else a * x + b * y


@exact_helper
def _less(entry: float, shift: float) -> float:
    """Exact, so that the compiler cannot take the shift out of a sum."""
    return entry - shift


@helper
def _add_rows(
    c: Any, step: int, a: Any, a_step: int, a_gap: int, b: Any, depth: int, soon: Any, pace: int
) -> Any:
    """Add AᵀB to LANES rows of C, which are as long as B's. Gives where fetching has come to."""
    whole = step - step % (8 * WIDTH)
    for k in range(0, whole, 8 * WIDTH):
        add_strips(c + k, step, a, a_step, a_gap, b + k, step, depth, soon, VECTORS * pace)
        soon += VECTORS * depth * pace
    for k in range(whole, step, 8 * LANES):
        add_strip(c + k, step, a, a_step, a_gap, b + k, step, depth, soon, pace)
        soon += depth * pace
    return soon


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
        a, pitch = np.int64(held.ctypes.data), held.strides[0]
        # Strips overrun their rows, so the last ones are copied even if they are ready.
        if is_read := is_ready and first + depth + LANES < n:
            a, pitch = np.int64(X[first].ctypes.data), X.strides[0]
        for i in range(0 if is_read else depth):
            row = X[first + i]
            pack_row(row, shift.ctypes.data, 1.0, a + i * pitch, 8 * LANES, p // LANES)
            for j in range(p - p % LANES, p):
                held[i, j] = row[j] - shift[j]
        soon = np.int64(X.ctypes.data) + (first + depth) * X.strides[0]
        for i in range(0, depth if len(V) else 0, LANES):
            soon = _add_rows(s + i * step, step, a + i * pitch, 8, pitch, v, p, soon, soon_step)
        for j in range(0, len(G), LANES):
            soon = _add_rows(g + j * step, step, a + 8 * j, pitch, 8, s, depth, soon, soon_step)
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
    rows = min(max(_HELD_ENTRIES // len(shift) // LANES, 1) * LANES, _MOST_ROWS)
    _multiply(
        X, shift, V, S, G, totals, _padded(rows, len(shift)), X.itemsize == 8 and not shift.any()
    )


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
