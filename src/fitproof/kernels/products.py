"""Products that BLAS is slow at: a tall Gram matrix, and data times a few vectors."""

from itertools import pairwise
from typing import Any

import numpy as np

from fitproof.arrays import Floats
from fitproof.kernels.compile import kernel
from fitproof.kernels.tile import LANES, WIDTH, add_tile, gather_sum, pack_row
from fitproof.threads import checkpoint, map_threads

_READ = "Array(f8, 2, 'A', readonly=True)"
_VECTOR_BYTES = 8 * LANES
_PANEL_ROWS = 128
_STREAMS = 16
# About a tenth of a second of multiplications, after which Ctrl-C gets its chance.
_BUDGET = 1 << 32


@kernel(f"void(f8[:, ::1], {_READ}, f8[::1], f8[::1], f8[:, ::1], f8[:, :, ::1])")
def _add_gram(
    out: Floats, X: Floats, shift: Floats, scale: Floats, beside: Floats, panels: Floats
) -> None:
    (n, p), size = X.shape, X.shape[1] + len(beside)
    c, c_step = np.int64(out.ctypes.data), out.strides[0]
    a, gap = np.int64(panels.ctypes.data), panels.strides[0]
    tiles = 1 + size * (size + WIDTH) // (2 * LANES * WIDTH)
    for first in range(0, n, _PANEL_ROWS):
        depth = min(_PANEL_ROWS, n - first)
        for k in range(depth):
            i = first + k
            pack_row(
                X[i].ctypes.data,
                shift.ctypes.data,
                scale[i],
                a + k * _VECTOR_BYTES,
                gap,
                p // LANES,
            )
            for j in range(p - p % LANES, size):
                entry = X[i, j] - shift[j] if j < p else beside[j - p, i]
                panels[j // LANES, k, j % LANES] = entry * scale[i]
        soon, soon_step = (
            np.int64(X.ctypes.data) + (first + depth) * X.strides[0],
            X.strides[0] // tiles + 1,
        )
        for j in range(0, size, WIDTH):
            right = a + j // LANES * gap
            for i in range(0, min(size, j + WIDTH), LANES):
                tile, left = c + i * c_step + 8 * j, a + i // LANES * gap
                add_tile(tile, c_step, left, right, _VECTOR_BYTES, gap, depth, soon, soon_step)
                soon += depth * soon_step


def gram(X: Floats, shift: Floats, scale: Floats, beside: Floats) -> Floats:
    """The upper triangle of AᵀA, for A = diag(scale)·[X - shift, besideᵀ].

    X's rows are contiguous.
    """
    size = X.shape[1] + len(beside)
    padded = -(-size // WIDTH) * WIDTH
    out = _aligned((padded, padded))
    # One spare row keeps the panels from falling on the same cache sets.
    panels = _aligned((padded // LANES, _PANEL_ROWS + 1, LANES))
    step = max(1, _BUDGET // size**2 // _PANEL_ROWS) * _PANEL_ROWS
    for first in range(0, len(X), step):
        checkpoint()
        rows = slice(first, first + step)
        _add_gram(out, X[rows], shift, scale[rows], np.ascontiguousarray(beside[:, rows]), panels)
    return out[:size, :size]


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
    out = _aligned((len(panels) * LANES, -(-p // LANES) * LANES))
    whole, chunk = p - p % WIDTH, 100 * WIDTH
    for start in range(0, whole, chunk):
        _add_adjoint(out, panels, X, start, min(whole, start + chunk))
    out[: len(U), whole:p] = U @ X[:, whole:]
    return out[: len(U), :p]


@kernel(
    "void(f8[:, ::1], f8[:, ::1], Array(f8, 1, 'C', readonly=True), Array(i4, 1, 'C', "
    "readonly=True), i8[::1], i8, i8)"
)
def _sparse_adjoint(
    out: Floats, U: Floats, values: Floats, rows: Any, starts: Any, start: int, stop: int
) -> None:
    for j in range(start, stop):
        first, count = starts[j], starts[j + 1] - starts[j]
        entries, at = values[first:].ctypes.data, rows[first:].ctypes.data
        gather_sum(out[j].ctypes.data, U.ctypes.data, entries, at, count)


def sparse_adjoint(U: Floats, csc: Any) -> Floats:
    """U @ X for a few rows of U, with one read of X for each vector's worth."""
    panels, starts, p = _panels(U), csc.indptr.astype(np.int64), csc.shape[1]
    values, rows = np.ascontiguousarray(csc.data), np.ascontiguousarray(csc.indices, np.int32)
    out, sums = np.empty((len(U), p)), np.empty((p, LANES))
    cuts = [0, *np.searchsorted(starts, np.linspace(0, csc.nnz, 7)[1:-1]), p]

    def fill(part: tuple[int, int]) -> None:
        for first, panel in zip(range(0, len(U), LANES), panels, strict=True):
            _sparse_adjoint(sums, panel, values, rows, starts, *part)
            out[first : first + LANES, slice(*part)] = sums[slice(*part), : len(U) - first].T

    map_threads(fill, list(pairwise(cuts))[::-1])
    return out


def _panels(U: Floats) -> Floats:
    """U's rows in groups of LANES, each group transposed and filled out with zeros."""
    panels = _aligned((-(-len(U) // LANES), U.shape[1], LANES))
    for panel, first in zip(panels, range(0, len(U), LANES), strict=True):
        panel[:, : len(U) - first] = U[first : first + LANES].T
    return panels


def _aligned(shape: tuple[int, ...]) -> Floats:
    """Zeros that start on a cache line."""
    size = int(np.prod(shape))
    buffer = np.zeros(size + 8)
    skip = -buffer.ctypes.data % 64 // 8
    return buffer[skip : skip + size].reshape(shape)
