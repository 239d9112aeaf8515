"""A design of so few entries that the calls of an operator would cost more than its arithmetic."""

import math

import numpy as np

from fitproof.arrays import SMALLEST, Floats
from fitproof.operators.dense import DenseMatrix
from fitproof.operators.exact import Pair, sliced_residuals
from fitproof.operators.matrix import Matrix
from fitproof.operators.triangular import CholeskyFactor, safe_cholesky

# The entries stay in a cache, and their Gram matrix takes a fraction of a millisecond.
_MOST_ENTRIES, _MOST_PRODUCTS = 1 << 17, 4e6
# A pass over so few entries, 256 kB, takes about as long as the calls that start it.
FEW_ENTRIES = 1 << 15


class SmallDesign:
    """Z = [1, X - 1cᵀ] as in `Design`, written out with a row for each column.

    Attributes
    ----------
    shift
        c, after a zero for any intercept.
    """

    def __init__(self, X: Floats, intercept: bool) -> None:
        (n, p), first = X.shape, int(intercept)
        # The last row has room for an offset.
        self._given = given = np.empty((first + p + 1, n))
        given[:first], given[first:-1] = 1.0, X.T
        self.columns, self.shift = given[:-1], np.zeros(first + p)
        if intercept:
            self.shift = self.columns.dot(given[0]) / n
            self.shift[0] = 0.0
            self.columns = self.columns - self.shift[:, None]

    @staticmethod
    def suits(matrix: Matrix, intercept: bool) -> bool:
        n, width = matrix.shape[0], matrix.shape[1] + intercept
        is_small = 0 < width < n <= min(_MOST_ENTRIES / width, _MOST_PRODUCTS / width**2)
        return is_small and type(matrix) is DenseMatrix

    def apply(self, theta: Floats) -> Floats:
        return theta.dot(self.columns)  # type: ignore[no-any-return]

    def adjoint(self, u: Floats) -> Floats:
        return self.columns.dot(u)  # type: ignore[no-any-return]

    def unchecked_gram(self, weights: Floats | None) -> Floats:
        columns = self.columns
        return (columns if weights is None else columns * weights).dot(columns.T).T  # type: ignore[no-any-return]

    def factor(self, weights: Floats | None) -> tuple[CholeskyFactor, Floats] | None:
        """That of ZᵀDZ, unless it would lose digits; and bounds on the given columns' lengths."""
        squares = (gram := self.unchecked_gram(weights)).diagonal()
        if not squares.item(squares.argmin()) >= SMALLEST**2:
            return None
        lengths = np.sqrt(squares) + np.abs(self.shift) * math.sqrt(squares.item(0))
        found = safe_cholesky(gram, lengths)
        return None if found is None else (found, lengths)

    def to_user(self, theta: Floats) -> Floats:
        """The coefficients of the columns as given. Columns of θ are taken one by one."""
        found = theta.copy()
        found[0] -= self.shift.dot(theta)
        return found

    def residuals(self, coefficients: Floats, offset: Floats, weights: Floats | None) -> Pair:
        """r = [1, X]·coefficients + offset, and ZᵀWr. To 22 digits, where that costs little."""
        given = self._given
        if self.columns.size > FEW_ENTRIES:
            r = coefficients.dot(given[:-1]) + offset
            return r, self.adjoint(r if weights is None else r * weights)
        given[-1], whole = offset, np.array([*coefficients.tolist(), 1.0])
        r, pulls = sliced_residuals(given, None, np.sqrt(np.vecdot(given, given)), whole, weights)
        return r, pulls[:-1] - pulls.item(0) * self.shift
