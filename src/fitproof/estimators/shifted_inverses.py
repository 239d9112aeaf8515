"""(G + αI)⁻¹ for many α, in the memory of the Gram matrix G alone.

G = QTQᵀ for a tridiagonal T, and T + αI = LDLᵀ for a bidiagonal L. Eigenvectors would serve as
well, but take two more such matrices to find.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import linalg
from scipy.linalg import lapack

from fitproof.arrays import Floats
from fitproof.models.components.decomposition import SAFE_SHARE
from fitproof.threads import in_cache

# LAPACK works in blocks of columns, and needs room for one.
_ROOM = 64


@dataclass(frozen=True, eq=False)
class ShiftedInverses:
    """`pivots` and `below` have a row for each α: D's diagonal, and the entries under L's."""

    Q: Floats
    pivots: Floats
    below: Floats

    @classmethod
    def of(cls, gram: Any, alphas: Floats) -> "ShiftedInverses | None":
        """Overwrites a lower triangle in Fortran's order. None where many digits would be lost."""
        room, least = _ROOM * len(gram), alphas.min()
        if not gram.diagonal().min() + least >= SAFE_SHARE * gram.diagonal().max():
            return None
        gram, diagonal, beside, tau, _ = lapack.dsytrd(gram, lower=1, lwork=room, overwrite_a=1)
        low, high = (
            linalg.eigvalsh_tridiagonal(diagonal, beside, "i", (k, k))[0]
            for k in (0, len(gram) - 1)
        )
        if not low + least >= SAFE_SHARE * high:
            return None
        Q = lapack.dorghr(gram, tau, lwork=room, overwrite_a=1)[0]
        pivots, below, _ = zip(*(lapack.dpttrf(diagonal + a, beside) for a in alphas), strict=True)
        return cls(Q, np.array(pivots), np.array(below))

    def solve(self, B: Floats) -> Floats:
        """(G + αI)⁻¹B, as an array over B's rows, its columns and the alphas."""
        turned, factors = self.Q.T @ B, zip(self.pivots, self.below, strict=True)
        inner = np.stack([lapack.dpttrs(*each, turned)[0] for each in factors], axis=-1)
        return np.tensordot(self.Q, inner, 1)

    def forms(self, turned: Floats) -> Floats:
        """vᵀ(G + αI)⁻¹v for each column Qᵀv of `turned`, with a column for each α."""
        sums = np.zeros((len(self.pivots), turned.shape[1]))
        weights, below = 1 / self.pivots.T[:, :, None], np.pad(self.below, ((0, 0), (1, 0)))
        for at in in_cache(turned.shape[1], len(sums)):
            solved, square = np.zeros((2, *sums[:, at].shape))
            for row, weight, factor in zip(
                turned[:, at], weights, below.T[:, :, None], strict=True
            ):
                np.subtract(row, np.multiply(solved, factor, out=solved), out=solved)
                sums[:, at] += np.multiply(np.square(solved, out=square), weight, out=square)
        return sums.T
