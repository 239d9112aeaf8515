"""Whether sums that cancel to rounding would cancel exactly.

Two rows that are nearly parallel meet, far away. To a tolerance they look like one row, and the
long thin wedge between them looks like a ray, or like no room at all.
"""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from fitproof.arrays import EPS, Floats, Mask, norm

# Rows that are so nearly dependent may differ only by the rounding of their own entries.
_ROUNDED = 4 * EPS
# Rows that are further from dependent meet where a tolerance can see it.
_THIN = 1e-5
# The entries times the shorter side of the largest matrix that is examined.
_MOST_WORK = 300**3
# No sum of a few powers of two, and its square fits 63 bits.
_PRIME = 1_999_999_973


class Sums:
    """The rows of M that take v to zero but for rounding, on the entries of v that are not zero."""

    def __init__(self, M: Any, is_zero: Mask, v: Floats) -> None:
        at = np.flatnonzero(v)
        M = M[np.flatnonzero(is_zero & (abs(M) @ np.abs(v) > 0))][:, at]
        self._rank, self._drift, self._rows = 0, 0.0, np.zeros((0, 0))
        if not M.shape[0] > 1 or M.shape[0] * M.shape[1] * min(M.shape) > _MOST_WORK:
            return
        self._rows = M = M.toarray() if sparse.issparse(M) else M
        v = v[at]
        # In units of v first, so that the user's own leave no trace.
        M, v = M * v, v / v
        for _ in range(2):
            M = M / np.abs(M).max(axis=1, keepdims=True)
            sizes = np.abs(M).max(axis=0)
            M, v = M[:, sizes > 0] / sizes[sizes > 0], (v * sizes)[sizes > 0]
        if _is_plainly_independent(M):
            self._rank = len(M)
            return
        values = np.linalg.svd(M, compute_uv=False)
        self._rank = int((values > _ROUNDED * norm(M.ravel())).sum())
        if (least := values[self._rank - 1]) < _THIN * values[0]:
            self._drift = (norm(M @ v) + EPS * norm(v)) / least / v.min()

    def hold(self, margin: float) -> bool:
        """Whether they vanish with no entry of v moved by this share of itself."""
        return self._drift < margin / 2

    def are_exact(self) -> bool:
        """Whether rows that depend on each other to rounding do so as written too."""
        return self._rank == len(self._rows) or _exact_rank(self._rows) <= self._rank


def _is_plainly_independent(M: Floats) -> bool:
    """By a factor that takes a tenth as long as the singular values."""
    gram = M @ M.T if len(M) <= M.shape[1] else np.zeros((1, 1))
    gram.flat[:: len(gram) + 1] -= _THIN**2 * gram.trace()
    return not lapack.dpotrf(gram, overwrite_a=True)[1]


def _exact_rank(M: Floats) -> int:
    """Each float is a whole number times a power of two, so this can count modulo a prime."""
    fractions, exponents = np.frexp(M)
    kinds, places = np.unique(exponents, return_inverse=True)
    powers = np.array([pow(2, int(each), _PRIME) for each in kinds])[places.reshape(M.shape)]
    left, rank = (fractions * 2.0**53).astype(np.int64) % _PRIME * powers % _PRIME, 0
    while left.any():
        i, j = np.unravel_index(left.argmax(), left.shape)
        left = (left * left[i, j] - np.outer(left[:, j], left[i])) % _PRIME
        left, rank = left[left.any(axis=1)], rank + 1
    return rank
