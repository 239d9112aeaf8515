"""Linear and quadratic costs."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from fitproof.arrays import EPS, real_array, vector
from fitproof.errors import InputError
from fitproof.operators.convert import as_matrix
from fitproof.operators.dense import DenseMatrix
from fitproof.operators.design import Design
from fitproof.operators.matrix import Matrix
from fitproof.operators.sparse import SparseMatrix
from fitproof.terms.convex import Piecewise
from fitproof.terms.functions import RowSum
from fitproof.terms.program import Piece
from fitproof.terms.row_losses import HalfSquare
from fitproof.terms.term import Penalty, Shape


class Linear(Penalty):
    """The cost c·w. It may be subtracted, as a profit is."""

    takes_negative_weight = True

    def __init__(self, c: ArrayLike) -> None:
        self.shape = real_array(c, "c").shape or (1,)
        self.c = vector(np.ravel(c), "c", unit="coefficient")

    def piece(self, shape: Shape) -> Piece:
        row = vector(self.c, "c", int(np.prod(shape)), "coefficient")[None]
        return Piece(Piecewise(np.ones(1), np.ones(1)), Design.of(DenseMatrix(row)))

    def formula(self, intercept: bool) -> str:
        return "c·w"


class Quadratic(Penalty):
    """The cost ½ wᵀQw, for a dense or sparse Q. Only Q's symmetric part counts."""

    def __init__(self, Q: Any) -> None:
        matrix = as_matrix(Q, "Q")
        if matrix.shape[0] != matrix.shape[1] or not matrix.is_explicit:
            raise InputError(
                f"Q must be a square array or sparse matrix, but its shape is {matrix.shape}."
            )
        entries = matrix.compressed() if matrix.is_sparse else matrix.dense()
        self.Q, self.shape = (entries + entries.T) / 2, (matrix.shape[0],)
        self.root = _sparse_root(self.Q) if matrix.is_sparse else None
        self.root = self.root or _dense_root(self.Q)

    def piece(self, shape: Shape) -> Piece:
        if self.root is None:
            raise InputError("Q has a negative eigenvalue, so ½ wᵀQw is not convex.")
        if self.root.shape[1] != np.prod(shape):
            raise InputError(
                f"Q has {self.root.shape[1]} columns, but there are {np.prod(shape)} coefficients."
            )
        return Piece(RowSum(HalfSquare(), np.zeros(self.root.shape[0]), None), Design.of(self.root))

    def formula(self, intercept: bool) -> str:
        return "½ wᵀQw"


def _dense_root(Q: Any) -> Matrix | None:
    """B with BᵀB = Q, or None if Q is indefinite by more than rounding."""
    if Q.shape[0] > 5000 and sparse.issparse(Q):
        raise InputError(
            "A sparse Q of more than 5000 columns must be positive definite or diagonally "
            "dominant. If Q = BᵀB, write 0.5 * SquaredL2(transform=B)."
        )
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
    from scipy.sparse.linalg import splu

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
        factors = splu(Q.tocsc(), "MMD_AT_PLUS_A", 0.0, options={"SymmetricMode": True})
    except RuntimeError:  # Singular.
        return None
    pivots = factors.U.diagonal()
    if (factors.perm_r != factors.perm_c).any() or (pivots[factors.perm_c] <= 100 * noise).any():
        return None
    return SparseMatrix((sparse.diags_array(pivots**-0.5) @ factors.U).tocsc()[:, factors.perm_c])
