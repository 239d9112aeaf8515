"""Turn what a user passes as X into a Matrix."""

from typing import Any

from scipy import sparse

from fitproof.arrays import real_array
from fitproof.errors import InputError
from fitproof.operators.dense import DenseMatrix
from fitproof.operators.matrix import Matrix
from fitproof.operators.sparse import SparseMatrix

# Larger arrays are checked by the first product with them, which saves a whole read.
_CHECKED_AT_ONCE = 1 << 22


def as_matrix(X: Any) -> Matrix:
    """Wrap a dense or sparse two-dimensional array without copying it."""
    if isinstance(X, Matrix):
        return X
    if sparse.issparse(X):
        real_array(X.dtype.type(0), "X")
    else:
        X = real_array(X, "X")
    if X.ndim != 2:
        raise InputError(
            f"X must have rows and columns, but its shape is {X.shape}. "
            "For a single predictor, pass x.reshape(-1, 1)."
        )
    if X.shape[0] == 0:
        raise InputError("X has no rows.")
    matrix = SparseMatrix(X) if sparse.issparse(X) else DenseMatrix(X)
    if matrix.is_sparse or matrix.stored <= _CHECKED_AT_ONCE:
        matrix.require_finite()
    return matrix


def identity(size: int) -> Matrix:
    """The matrix that `X=None` stands for."""
    return SparseMatrix(sparse.eye_array(size))


def column_names(X: Any) -> tuple[str, ...] | None:
    """A data frame's headers."""
    headers = None if isinstance(X, Matrix) else getattr(X, "columns", None)
    return None if headers is None else tuple(str(header) for header in headers)
