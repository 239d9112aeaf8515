"""(G + αI)⁻¹ for many α, in the memory of the Gram matrix G alone.

A few take a Cholesky factor each, in the triangle that G leaves free. More share G = QTQᵀ for a
tridiagonal T. Eigenvectors would serve as well, but take two more such matrices to find.
"""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from scipy import linalg
from scipy.linalg import blas, lapack

from fitproof.arrays import Floats
from fitproof.models.components.decomposition import SAFE_SHARE
from fitproof.threads import split

# LAPACK works in blocks of columns, and needs room for one.
_ROOM = 32
# So many factors take about as long as one tridiagonal form.
_FEW_ALPHAS = 5
_AXES_AT_ONCE = 128
# Eigenvectors are quicker for a smaller side, and their memory is then of no concern.
LARGE_SIDE = 500

# Gives blocks of vectors, one a row, which may be overwritten. None stands for the axes.
Vectors = Callable[[], Iterable[Floats]] | None
Found = tuple[Floats, Floats] | None


def shifted_inverses(
    gram: Callable[[], Any], alphas: Floats, sides: Floats, vectors: Vectors = None
) -> Found:
    """(G + αI)⁻¹ times the sides, and vᵀ(G + αI)⁻¹v for each vector. The last axis is of alphas.

    `gram` makes G's lower triangle, in Fortran's order. None where many digits would be lost, or
    eigenvectors serve better.
    """
    found = _by_factors(gram(), alphas, sides, vectors) if len(alphas) <= _FEW_ALPHAS else None
    if found is None and len(sides) >= max(LARGE_SIDE, 4 * len(alphas)):
        return _by_tridiagonal(gram(), alphas, sides, vectors)
    return found


def _by_factors(G: Any, alphas: Floats, sides: Floats, vectors: Vectors) -> Found:
    diagonal, solved, forms = G.diagonal().copy(), [], []
    for alpha in alphas:
        for j in range(len(G)):  # The lower triangle stays, and the upper becomes R⁻¹.
            G[:j, j], G[j, j] = G[j, :j], diagonal[j] + alpha
        G, failed = lapack.dpotrf(G, clean=0, overwrite_a=1)
        if failed:
            return None
        solved.append(lapack.dpotrs(G, sides)[0])
        G, own = lapack.dtrtri(G, overwrite_c=1)[0], np.zeros(len(G))
        for j in range(len(G)):
            own[: j + 1] += G[: j + 1, j] ** 2
        # The inverse's trace for columns of unit length, since their units have no say in rounding.
        if not SAFE_SHARE * (own @ (diagonal + alpha)) <= 1:
            return None
        if vectors is not None:
            turned = (blas.dtrmm(1.0, G, each.T, trans_a=1, overwrite_b=1) for each in vectors())
            own = np.concatenate([np.einsum("ij,ij->j", each, each) for each in turned])
        forms.append(own)
    return np.stack(solved, axis=-1), np.stack(forms, axis=-1)


def _by_tridiagonal(G: Any, alphas: Floats, sides: Floats, vectors: Vectors) -> Found:
    from fitproof.kernels.tridiagonal import add_forms

    size, least = len(G), alphas.min()
    if not G.diagonal().min() + least >= SAFE_SHARE * G.diagonal().max():
        return None
    G, diagonal, beside, tau, _ = lapack.dsytrd(G, lower=1, lwork=_ROOM * size, overwrite_a=1)
    low, high = (linalg.eigvalsh_tridiagonal(diagonal, beside, "i", (k, k)) for k in (0, size - 1))
    if not low[0] + least >= SAFE_SHARE * high[0]:
        return None
    Q = lapack.dorghr(G, tau, lwork=_ROOM * size, overwrite_a=1)[0]
    turned, inner = Q.T @ sides, np.empty((*sides.shape, len(alphas)))
    weights, below = np.zeros((2, size, len(alphas)))
    for k, alpha in enumerate(alphas):  # T + αI = LDLᵀ for a bidiagonal L.
        pivots, below[1:, k], _ = lapack.dpttrf(diagonal + alpha, beside)
        weights[:, k], inner[:, :, k] = 1 / pivots, lapack.dpttrs(pivots, below[1:, k], turned)[0]
    axes, forms = (Q[rows] for rows in split(size, -(-size // _AXES_AT_ONCE))), []
    for block in axes if vectors is None else (each @ Q for each in vectors()):
        forms.append(sums := np.zeros((len(block), len(alphas))))
        add_forms(sums, np.ascontiguousarray(block), weights, below, np.zeros(len(alphas)))
    return np.tensordot(Q, inner, 1), np.concatenate(forms)
