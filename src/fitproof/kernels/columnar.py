"""As `thin`, for contiguous columns, which is how a data frame holds them.

T has a row for each column of X. Its rows may run on past X's, into padding that is never read.
"""

from typing import Any

import numpy as np

from fitproof.arrays import Floats, Indices
from fitproof.kernels.compile import data_kernel, helper
from fitproof.kernels.vectors import less
from fitproof.threads import map_threads, split, sum_threads

_READ = "Array({}, {}, 'C', readonly=True)"
_SIGNATURE = (
    f"void({_READ.format('{}', 2)}, {_READ.format('f8', 1)}, i8[::1], i8, i8,"
    f" {_READ.format('f8', 2)}, f8[:, ::1]"
)
# So many rows of four columns, and of each vector, stay in the cache while they meet.
_RUN = 2048


@helper
def _four(columns: Indices, at: int) -> tuple[int, int, int, int]:
    """The next four. Past the end, the last is repeated."""
    last = len(columns) - 1
    a, b = columns[at], columns[min(at + 1, last)]
    return a, b, columns[min(at + 2, last)], columns[min(at + 3, last)]


@data_kernel(_SIGNATURE + ")")
def _apply(
    T: Any, shift: Floats, columns: Indices, start: int, stop: int, W: Floats, out: Floats
) -> None:
    last = len(columns) - 1
    for first in range(start, stop, _RUN):
        rows = slice(first, min(first + _RUN, stop))
        for at in range(0, len(columns), 4):
            a, b, c, d = _four(columns, at)
            A, B, C, D = T[a, rows], T[b, rows], T[c, rows], T[d, rows]
            sa, sb, sc, sd = shift[a], shift[b], shift[c], shift[d]
            for k in range(len(W)):
                wa, wb, sums = W[k, a], W[k, b] * (at < last), out[k, rows]
                wc, wd = W[k, c] * (at + 1 < last), W[k, d] * (at + 2 < last)
                for i in range(len(sums)):
                    pair = less(A[i], sa) * wa + less(B[i], sb) * wb
                    sums[i] += pair + less(C[i], sc) * wc + less(D[i], sd) * wd


@data_kernel(_SIGNATURE + ", b1)")
def _adjoint(
    T: Any, shift: Floats, columns: Indices, start: int, stop: int, U: Floats, out: Floats,
    is_squared: bool,
) -> None:  # fmt: skip
    for first in range(start, stop, _RUN):
        rows = slice(first, min(first + _RUN, stop))
        for at in range(0, len(columns), 4):
            a, b, c, d = _four(columns, at)
            A, B, C, D = T[a, rows], T[b, rows], T[c, rows], T[d, rows]
            sa, sb, sc, sd = shift[a], shift[b], shift[c], shift[d]
            for k in range(len(U)):
                u, ta, tb, tc, td = U[k, rows], 0.0, 0.0, 0.0, 0.0
                for i in range(len(u)):
                    xa, xb, xc, xd = less(A[i], sa), less(B[i], sb), less(C[i], sc), less(D[i], sd)
                    if is_squared:
                        xa, xb, xc, xd = xa * xa, xb * xb, xc * xc, xd * xd
                    ta, tb, tc, td = ta + u[i] * xa, tb + u[i] * xb, tc + u[i] * xc, td + u[i] * xd
                # All are read before any is written, so a repeated column counts once.
                ta, tb, tc, td = out[k, a] + ta, out[k, b] + tb, out[k, c] + tc, out[k, d] + td
                out[k, d], out[k, c], out[k, b], out[k, a] = td, tc, tb, ta


def apply(T: Any, shift: Floats, w: Floats, shares: list[slice]) -> Floats:
    """w @ (X - shift)ᵀ, with a thread for each share. Columns with no coefficient are not read."""
    W, n = np.ascontiguousarray(np.atleast_2d(w), np.float64), shares[-1].stop
    columns, out = np.flatnonzero(W.any(axis=0)), np.zeros((len(W), n))

    def of_columns(at: slice) -> Floats:
        _apply(T, shift, columns[at], 0, n, W, sums := np.zeros_like(out))
        return sums

    if n < len(columns):
        out = sum_threads(of_columns, split(len(columns), len(shares)))
    else:
        map_threads(lambda rows: _apply(T, shift, columns, rows.start, rows.stop, W, out), shares)
    return out.reshape(*w.shape[:-1], n)


def adjoint(
    T: Any, shift: Floats, u: Floats, shares: list[slice], is_squared: bool = False
) -> Floats:
    """u @ (X - shift), or times the squares of those entries."""
    U, columns = np.ascontiguousarray(np.atleast_2d(u), np.float64), np.arange(len(shift))
    n, out = shares[-1].stop, np.zeros((len(U), len(shift)))

    def of_rows(rows: slice) -> Floats:
        _adjoint(
            T, shift, columns, rows.start, rows.stop, U, sums := np.zeros_like(out), is_squared
        )
        return sums

    if n < len(columns):
        parts = split(len(columns), len(shares))
        map_threads(lambda at: _adjoint(T, shift, columns[at], 0, n, U, out, is_squared), parts)
    else:
        out = sum_threads(of_rows, shares)
    return out.reshape(*u.shape[:-1], len(shift))
