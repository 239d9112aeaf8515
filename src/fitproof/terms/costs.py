"""Linear and quadratic costs."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from fitproof.arrays import EPS, real_array, vector
from fitproof.errors import InputError
from fitproof.lazy import lazy
from fitproof.operators.convert import as_matrix
from fitproof.operators.dense import DenseMatrix
from fitproof.operators.design import Design
from fitproof.operators.matrix import Matrix
from fitproof.operators.replicated import Replicated
from fitproof.operators.sparse import Identity, SparseMatrix
from fitproof.terms.convex import Piecewise
from fitproof.terms.functions import RowSum
from fitproof.terms.labelled import Given
from fitproof.terms.nonconvex import Indefinite, NonConvexPiece
from fitproof.terms.program import Piece
from fitproof.terms.row_losses import HalfSquare
from fitproof.terms.term import Penalty, Shape, Term

_MOST_DENSE_COLUMNS = 5000


class Linear(Penalty):
    """The cost c·w. It may be subtracted, as a profit is.

    Parameters
    ----------
    c : array_like
        The cost of a unit of each coefficient.
    """

    takes_negative_weight = True

    def __init__(self, c: ArrayLike) -> None:
        self.shape = real_array(c, "c").shape or (1,)
        self.c = vector(np.ravel(c), "c", unit="coefficient")
        self._remember(c=Given(c))

    def piece(self, shape: Shape) -> Piece:
        row = vector(self.c, "c", int(np.prod(shape)), "coefficient")[None]
        return Piece(Piecewise(np.ones(1), np.ones(1)), Design.of(DenseMatrix(row)))

    def formula(self, intercept: bool) -> str:
        return "c·w"


class Quadratic(Penalty):
    """The cost ½ wᵀQw, for a dense or sparse Q; for a matrix unknown, ½ tr(WᵀQW).

    The term may be subtracted.

    Parameters
    ----------
    Q : array_like or sparse matrix
        A square matrix, which may be indefinite. Only its symmetric part counts.
    """

    takes_negative_weight = True

    def __init__(self, Q: Any) -> None:
        matrix = as_matrix(Q, "Q")
        if matrix.shape[0] != matrix.shape[1] or not matrix.is_explicit:
            raise InputError(
                f"Q must be a square array or sparse matrix, but its shape is {matrix.shape}."
            )
        matrix.require_finite("Q")
        entries = matrix.compressed() if matrix.is_sparse else matrix.dense()
        self.Q, self.shape, self._minus = (entries + entries.T) / 2, (matrix.shape[0],), ""
        self._remember(Q=Given(Q, (0, 1)))

    def _rebuilt(self, **arguments: Any) -> Self:
        rebuilt = super()._rebuilt(**arguments)
        rebuilt._minus = self._minus
        return rebuilt

    @lazy
    def root(self) -> Matrix | None:
        """B with BᵀB = Q; None unless Q is found to be positive semidefinite."""
        if (self.Q.diagonal() < 0).any():
            return None
        return (_sparse_root(self.Q) if sparse.issparse(self.Q) else None) or _dense_root(self.Q)

    def negated(self) -> tuple[float, Term]:
        opposite = Quadratic(-(self._given["Q"].values if self._given else self.Q))
        opposite._minus = "" if self._minus else "-"
        return 1.0, opposite

    def relaxed(self) -> Term:
        if self.root is None:
            raise InputError(f"{self!r} is not convex, and has no convex stand-in.")
        return self

    def piece(self, shape: Shape) -> Piece:
        size, rows, root = int(np.prod(shape)), self.Q.shape[0], self.root
        if rows != size and shape != (rows, size // rows):
            raise InputError(f"Q has {rows} columns, but there are {size} coefficients.")
        if root is None:
            return NonConvexPiece(Indefinite(self.Q), Design.of(Identity(size)))
        if rows != size:
            source, copy = np.divmod(np.arange(size), shape[1])
            root = Replicated(Design.of(root), shape[1], copy, source)
        return Piece(RowSum(HalfSquare(), np.zeros(root.shape[0]), None), Design.of(root))

    def formula(self, intercept: bool) -> str:
        return f"{self._minus}½ wᵀQw"

    def __repr__(self) -> str:
        return f"{self._minus}Quadratic"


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
