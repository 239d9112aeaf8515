"""A matrix in single precision times a few vectors, and its transpose times the results.

BLAS would read the matrix twice, and spend most of its time on packing it.
"""

from typing import Any

import numpy as np

from fitproof.arrays import Floats, aligned_zeros
from fitproof.kernels.compile import helper, kernel
from fitproof.kernels.tile import LANES, VECTORS, add_one_single, add_three_singles, add_two_singles
from fitproof.threads import own_threads, split, sum_threads

_VECTOR_BYTES = 8 * LANES
# So many rows stay in the second-level cache between their two products.
_HELD = 32


@helper
def _add_rows(
    c: Any, step: int, a: Any, a_step: int, a_gap: int, b: Any, depth: int, soon: Any
) -> None:
    """Add AᵀB to LANES rows of C, which are as long as B's."""
    for k in range(0, step, VECTORS * _VECTOR_BYTES):
        if step - k == _VECTOR_BYTES:
            add_one_single(c + k, step, a, a_step, a_gap, b + k, step, depth, soon, 2 * LANES)
        elif step - k == 2 * _VECTOR_BYTES:
            add_two_singles(c + k, step, a, a_step, a_gap, b + k, step, depth, soon, 2 * LANES)
        else:
            add_three_singles(c + k, step, a, a_step, a_gap, b + k, step, depth, soon, 2 * LANES)


@kernel(f"void({', '.join(['f4[:, ::1]'] * 6)})")
def _round_trip(A: Any, V: Any, Z: Any, factors: Any, S: Any, G: Any) -> None:
    """Z += AV, S += factors·Z and G += AᵀS. Both sides of A are multiples of LANES."""
    pitch, step, n = A.strides[0], V.strides[0], len(V)
    v, g = np.int64(V.ctypes.data), np.int64(G.ctypes.data)
    for first in range(0, len(A), _HELD):
        depth, a = min(_HELD, len(A) - first), np.int64(A[first].ctypes.data)
        z, s = np.int64(Z[first].ctypes.data), np.int64(S[first].ctypes.data)
        # Each product fetches half of the next rows.
        soon = a + depth * pitch
        for i in range(0, depth, LANES):
            _add_rows(z + i * step, step, a + i * pitch, 4, pitch, v, n, soon + i * pitch // 2)
        for i in range(first, first + depth):
            for k in range(V.shape[1]):
                S[i, k] += factors[i, k] * Z[i, k]
        for j in range(0, n, LANES):
            _add_rows(g + j * step, step, a + 4 * j, pitch, 4, s, depth, soon + 2 * depth * (n + j))


def round_trip(A: Any, v: Floats, factors: Floats, offsets: Floats) -> tuple[Any, Any]:
    """z = v Aᵀ, and (factors·z + offsets) A. A's rows are contiguous, and whole cache lines."""
    count, whole = len(v), len(A) - len(A) % LANES

    def turned(rows: Floats) -> Any:
        table = aligned_zeros((rows.shape[1], count + -count % (2 * LANES)), np.float32)
        table[:, :count] = rows.T
        return table

    V = turned(v)
    Z = aligned_zeros((len(A), V.shape[1]), np.float32)

    def of_share(share: slice) -> Any:
        at, G = slice(share.start * LANES, share.stop * LANES), aligned_zeros(V.shape, np.float32)
        _round_trip(A[at], V, Z[at], turned(factors[:, at]), turned(offsets[:, at]), G)
        return G

    with own_threads() as threads:
        G = sum_threads(of_share, split(whole // LANES, threads))
    Z[whole:] = A[whole:] @ V
    z = Z[:, :count].T
    return z, G[:, :count].T + (factors[:, whole:] * z[:, whole:] + offsets[:, whole:]) @ A[whole:]
