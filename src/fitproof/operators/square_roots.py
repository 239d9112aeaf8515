"""B with BᵀB = Q, for a symmetric Q that is dense or sparse."""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from fitproof.arrays import EPS, Floats, Indices
from fitproof.operators.dense import DenseMatrix
from fitproof.operators.matrix import Matrix
from fitproof.operators.sparse import SparseMatrix, entries_of
from fitproof.operators.sparse_factors import symmetric_lu
from fitproof.threads import own_threads

# A sparse Q is not made dense beyond this: 200 MB, and some 1e12 operations for its eigenvectors.
_MOST_DENSE_COLUMNS = 5000
# A larger sparse Q that is singular is factored with its diagonal raised by this share.
_FEW_COLUMNS, _SHIFT, _FAINT_ROW = 300, 1e-12, 1e-9
# A pivot below this share of its diagonal entry may be what rounding has left of a zero.
_CLEAR_PIVOT = 1e-8
# LAPACK keeps so small a matrix on one thread by itself.
_TINY = 100


class Root:
    """A matrix B that knows its `square`, BᵀB."""

    square: Any


class DenseRoot(Root, DenseMatrix):
    pass


class SparseRoot(Root, SparseMatrix):
    pass


def square_root(Q: Any) -> Matrix | None:
    """None unless Q is found to be positive semidefinite."""
    if (Q.diagonal() < 0).any():
        return None
    root = (_sparse_root(Q) if sparse.issparse(Q) else None) or _dense_root(Q)
    if root is not None:
        root.square = Q
    return root


def _dense_root(Q: Any) -> DenseRoot | None:
    with own_threads(is_tiny=Q.shape[0] <= _TINY):
        return _by_lapack(Q)


def _by_lapack(Q: Any) -> DenseRoot | None:
    """None if Q is indefinite by more than rounding, or too large to tell."""
    if Q.shape[0] > _MOST_DENSE_COLUMNS and sparse.issparse(Q):
        return None
    Q = Q.toarray() if sparse.issparse(Q) else Q
    factor, failed = lapack.dpotrf(Q.T)
    if not failed and (factor.diagonal() ** 2 > _CLEAR_PIVOT * Q.diagonal()).all():
        return DenseRoot(factor)
    scale = np.sqrt(np.abs(Q.diagonal()))
    scale[scale == 0] = 1
    unit = Q / scale / scale[:, None]
    root = _pivoted_root(unit)
    if root is None and (root := _spectral_root(unit)) is None:
        return None
    return DenseRoot(root * scale if len(root) else np.zeros((1, len(Q))))


def _pivoted_root(Q: Floats) -> Floats | None:
    """Cholesky's, for a unit diagonal. None unless the part that it leaves is only rounding."""
    noise = 16 * len(Q) * EPS
    factor, order, rank, _ = lapack.dpstrf(Q, tol=noise)
    root, rest = np.triu(factor[:rank])[:, np.argsort(order)], order[rank:] - 1
    root[np.abs(root) <= 4 * EPS] = 0.0  # What is left of a zero would bend a flat direction.
    left = Q[np.ix_(rest, rest)] - root[:, rest].T @ root[:, rest]
    return root if np.abs(left).max(initial=0) <= 2 * noise else None


def _spectral_root(Q: Floats) -> Floats | None:
    values, vectors = np.linalg.eigh(Q)
    noise = 4 * len(Q) * EPS * np.abs(values).max()
    kept = values > noise
    return None if values[0] < -100 * noise else (vectors[:, kept] * np.sqrt(values[kept])).T


def _sparse_root(Q: Any) -> SparseRoot | None:
    """Where Q is diagonally dominant, positive definite, or large and semidefinite."""
    Q, n = sparse.csc_array(Q), Q.shape[0]
    diagonal, (rows, columns, values) = Q.diagonal(), entries_of(Q)
    weights = np.bincount(columns, np.abs(values), n)
    spare, noise = 2 * diagonal - weights, 8 * EPS * diagonal
    if (spare >= -noise).all():  # As the energy of springs: one square for each link.
        links, anchors = np.flatnonzero(rows < columns), np.flatnonzero(spare > noise)
        roots, count = np.sqrt(np.abs(values[links])), len(links)
        entries = roots, roots * np.sign(values[links]), np.sqrt(spare[anchors])
        across = np.r_[:count, :count, count : count + len(anchors)]
        down = np.concatenate([rows[links], columns[links], anchors])
        shape = max(count + len(anchors), 1), n
        return SparseRoot(sparse.csc_array((np.concatenate(entries), (across, down)), shape))
    used = np.flatnonzero(weights)
    inner = Q if len(used) == n else Q[:, used][used]
    if len(used) <= _FEW_COLUMNS:
        dense = _dense_root(inner)
        return None if dense is None else _spread(sparse.csc_array(dense.array), used, n)
    if (root := _triangular_root(inner, 0.0)) is not None:
        return _spread(root, used, n)
    if (shifted := _triangular_root(inner, _SHIFT)) is None:
        return None
    # The rows that hold only the shift would hide the directions in which Q is flat.
    return _spread(shifted[shifted.power(2) @ (1 / inner.diagonal()) > _FAINT_ROW], used, n)


def _triangular_root(Q: Any, shift: float) -> Any:
    """None unless every pivot is clear of rounding."""
    diagonal = Q.diagonal()
    try:
        factors = symmetric_lu(Q + sparse.diags_array(shift * diagonal) if shift else Q)
    except RuntimeError:  # Singular.
        return None
    root, order = sparse.csc_array(factors.U), factors.perm_c
    pivots = root.diagonal()
    if (factors.perm_r != order).any() or (pivots[order] <= 800 * EPS * diagonal).any():
        return None
    root.data *= pivots[root.indices] ** -0.5
    return root[:, order]


def _spread(root: Any, used: Indices, size: int) -> SparseRoot:
    """With empty columns round those that are `used`."""
    starts = root.indptr[np.searchsorted(used, np.arange(size + 1))]
    return SparseRoot(sparse.csc_array((root.data, root.indices, starts), (root.shape[0], size)))
