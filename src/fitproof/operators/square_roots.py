"""B with BᵀB = Q, for a symmetric Q that is dense or sparse."""

from typing import Any

import numpy as np
from scipy import sparse

from fitproof.arrays import EPS
from fitproof.operators.dense import DenseMatrix
from fitproof.operators.matrix import Matrix
from fitproof.operators.sparse import SparseMatrix
from fitproof.operators.sparse_factors import symmetric_lu

# A sparse Q is not made dense beyond this: 200 MB, and some 1e12 operations for its eigenvectors.
_MOST_DENSE_COLUMNS = 5000


def square_root(Q: Any) -> Matrix | None:
    """None unless Q is found to be positive semidefinite."""
    if (Q.diagonal() < 0).any():
        return None
    return (_sparse_root(Q) if sparse.issparse(Q) else None) or _dense_root(Q)


def _dense_root(Q: Any) -> Matrix | None:
    """B with BᵀB = Q, or None if Q is indefinite by more than rounding, or too large to tell."""
    if Q.shape[0] > _MOST_DENSE_COLUMNS and sparse.issparse(Q):
        return None
    Q = Q.toarray() if sparse.issparse(Q) else Q
    scale = np.sqrt(np.abs(Q.diagonal()))
    scale[scale == 0] = 1
    values, vectors = np.linalg.eigh(Q / scale / scale[:, None])
    noise = 4 * len(Q) * EPS * np.abs(values).max()
    kept = values > noise
    root = (
        (vectors[:, kept] * np.sqrt(values[kept])).T * scale
        if kept.any()
        else np.zeros((1, len(Q)))
    )
    return None if values[0] < -100 * noise else DenseMatrix(root)


def _sparse_root(Q: Any) -> Matrix | None:
    """A sparse B with BᵀB = Q, where Q is diagonally dominant or positive definite."""
    links, identity = sparse.triu(Q, 1, format="coo"), sparse.eye_array(Q.shape[0], format="csr")
    spare = 2 * Q.diagonal() - abs(Q).sum(axis=0)
    noise = 8 * EPS * np.abs(Q.diagonal())
    if (spare >= -noise).all():  # As the energy of springs: one square for each link.
        pairs = identity[links.row] + sparse.diags_array(np.sign(links.data)) @ identity[links.col]
        anchors = sparse.diags_array(np.sqrt(np.where(spare > noise, spare, 0)))
        return SparseMatrix(
            sparse.vstack([sparse.diags_array(np.sqrt(np.abs(links.data))) @ pairs, anchors])
        )
    try:
        factors = symmetric_lu(Q)
    except RuntimeError:  # Singular.
        return None
    pivots = factors.U.diagonal()
    if (factors.perm_r != factors.perm_c).any() or (pivots[factors.perm_c] <= 100 * noise).any():
        return None
    return SparseMatrix((sparse.diags_array(pivots**-0.5) @ factors.U).tocsc()[:, factors.perm_c])
