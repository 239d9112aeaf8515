"""Turn what a user passes as a matrix into a Matrix."""

from typing import Any

from scipy import sparse

from fitproof.arrays import real_array, vector
from fitproof.display.language import say
from fitproof.errors import InputError
from fitproof.operators.dense import DenseMatrix
from fitproof.operators.implicit import ImplicitMatrix
from fitproof.operators.matrix import Matrix
from fitproof.operators.sparse import SparseMatrix

# Larger arrays are checked by the first product with them, which saves a whole read.
_CHECKED_AT_ONCE = 1 << 22


class TwoSided:
    """A linear map from matrices of the shape it `takes` to those of the shape it `gives`."""

    matrix: Matrix
    takes: tuple[int, int]
    gives: tuple[int, int]


def as_matrix(X: Any, name: str = "X") -> Matrix:
    """Wrap a dense or sparse two-dimensional array, or an operator, without copying it."""
    if isinstance(X, Matrix):
        return X
    if isinstance(X, TwoSided):
        return X.matrix
    if hasattr(X, "matvec") and not hasattr(X, "columns"):
        return ImplicitMatrix.of(X, name)
    try:
        return _checked(X, name)
    except InputError:
        for header in getattr(X, "columns", ()):  # A frame's fault is best named by its header.
            vector(X[header], f"{name}'s column {header!r}")
        raise


def _checked(X: Any, name: str) -> Matrix:
    if sparse.issparse(X):
        real_array(X.dtype.type(0), name)
    else:
        X = real_array(X, name)
    if X.ndim != 2:
        raise InputError(
            f"{name} must have rows and columns, but its shape is {X.shape}. "
            "For a single column, pass x.reshape(-1, 1)."
        )
    if X.shape[0] == 0:
        raise InputError(say(f"{name} has no rows.", f"{name} 没有任何行。"))
    matrix = SparseMatrix(X) if sparse.issparse(X) else DenseMatrix(X)
    if matrix.is_sparse or matrix.stored <= _CHECKED_AT_ONCE or name != "X":
        matrix.require_finite(name)
    return matrix


def column_names(X: Any) -> tuple[str, ...] | None:
    """A data frame's headers."""
    headers = None if isinstance(X, Matrix) else getattr(X, "columns", None)
    return None if headers is None else tuple(str(header) for header in headers)
