"""The design matrix: data, and the one place where the intercept is written."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from fitproof.arrays import SMALLEST, Floats, Indices, Rows
from fitproof.errors import InputError
from fitproof.operators.coded import CodedMatrix
from fitproof.operators.dense import DenseMatrix
from fitproof.operators.exact import Pair, exact_affine, exact_product
from fitproof.operators.matrix import BLOCK_ENTRIES, Matrix
from fitproof.operators.sparse import SparseMatrix
from fitproof.threads import map_threads, split

# Factoring takes p³/3 operations, here 1e10, on a matrix of 72 MB. Tall dense data may be wider,
# since its Gram matrix is smaller than the data.
_FACTOR_COLUMNS = 3000
# An operator's Gram matrix takes two products a column: as many as a long run of conjugate
# gradients.
_IMPLICIT_FACTOR_COLUMNS = 300
# Products with sparse data are cheap, so iterating overtakes a dense factor sooner.
_SPARSE_FACTOR_COLUMNS = 1500


@dataclass(frozen=True, eq=False)
class Design:
    """Z = [1, X - 1cᵀ] with an intercept, and X without.

    Solvers work on θ, the coefficients of Z. Centring changes only θ's first entry.

    Attributes
    ----------
    matrix
        X - 1cᵀ.
    shift
        c.
    """

    matrix: Matrix
    intercept: bool
    shift: Floats

    @classmethod
    def of(cls, matrix: Matrix, intercept: bool = False, weights: Floats | None = None) -> "Design":
        if not intercept:
            return cls(matrix, False, np.zeros(matrix.shape[1]))
        centred, shift = matrix.centred(weights)
        return cls(centred, True, shift)

    @property
    def shape(self) -> tuple[int, int]:
        return self.matrix.shape[0], self.matrix.shape[1] + self.intercept

    @property
    def is_factorable(self) -> bool:
        """Whether a p × p matrix is small enough to form and factor."""
        n, p = self.shape
        if isinstance(self.matrix, CodedMatrix):  # Its Gram matrix is only counts and sums.
            return p <= _FACTOR_COLUMNS
        if not self.matrix.is_explicit:
            return p <= _IMPLICIT_FACTOR_COLUMNS
        return p <= (
            _SPARSE_FACTOR_COLUMNS if self.matrix.is_sparse else max(n + 1, _FACTOR_COLUMNS)
        )

    def pad(self, values: Floats, first: float) -> Floats:
        """Extend a value for each of X's columns with one for the intercept."""
        return np.concatenate([[first], values]) if self.intercept else values

    def apply(self, theta: Floats) -> Floats:
        """Zθ."""
        if not self.intercept:
            return self.matrix.apply(theta)
        product = self.matrix.apply(theta[..., 1:])
        product += theta[..., :1]
        return product

    def apply_closely(self, theta: Floats, offset: Floats | None) -> Floats:
        """Zθ + offset, each entry rounded once."""

        def of_block(rows: slice) -> Floats:
            return self.rows(rows).exact_apply(theta, 0.0 if offset is None else offset[rows])[0]

        return np.concatenate(map_threads(of_block, self.exact_blocks()))

    def exact_blocks(self) -> list[slice]:
        """Blocks of rows that are small enough for the next two."""
        if not isinstance(self.matrix, CodedMatrix):
            return self.matrix.row_blocks()
        # Each block also pays for a whole vector of coefficients.
        return split(self.shape[0], -(-self.matrix.stored // max(BLOCK_ENTRIES, 8 * self.shape[1])))

    def _numbers(self) -> tuple[Floats, Floats, Indices | slice]:
        """The columns that are held as entries, what centring lost of them, and their places."""
        if not isinstance(matrix := self.matrix, CodedMatrix):
            return self.dense(), self.rounding(), slice(None)
        part, first = replace(self, matrix=matrix.numbers), int(self.intercept)
        return part.dense(), part.rounding(), np.r_[:first, first + matrix.places]

    def exact_apply(self, theta: Floats, offset: Any) -> Pair:
        """Zθ + offset in double-double."""
        block, lost, places = self._numbers()
        found = exact_affine(block, lost, theta[places], offset)
        if isinstance(self.matrix, CodedMatrix):
            return self.matrix.exactly_added(theta[int(self.intercept) :], *found)
        return found

    def exact_adjoint(self, high: Floats, low: Floats) -> Pair:
        """Zᵀ(high + low) in double-double."""
        (block, lost, places), found = self._numbers(), np.zeros((2, self.shape[1]))
        if isinstance(self.matrix, CodedMatrix):
            found[:, int(self.intercept) :] = self.matrix.exact_totals(high, low)
        found[:, places] = exact_product(block, lost, high, low)
        return found[0], found[1]

    def adjoint(self, u: Floats) -> Floats:
        """Zᵀu."""
        product = self.matrix.adjoint(u)
        if not self.intercept:
            return product
        return np.concatenate([u.sum(axis=-1, keepdims=True), product], axis=-1)

    def gram(self, weights: Floats | None, beside: Floats | None = None) -> Floats:
        """AᵀDA for A = [Z, beside] and D = diag(weights)."""
        extra = np.empty((self.shape[0], 0)) if beside is None else beside[:, None]
        gram = self.matrix.gram(weights, self.intercept, extra)
        self._require_in_range(gram.diagonal()[int(self.intercept) :])
        return gram

    def squared_norms(self, weights: Floats | None) -> Floats:
        """The diagonal of ZᵀDZ."""
        squares = self.matrix.squared_norms(weights)
        self._require_in_range(squares)
        return self.pad(squares, self.shape[0] if weights is None else weights.sum())

    def uncentred(self, norms: Floats, total_weight: float) -> Floats:
        """Bounds on the columns' norms as the user gave them, which set their rounding."""
        return norms + self.pad(np.abs(self.shift) * np.sqrt(total_weight), 0)

    def _require_in_range(self, squares: Floats) -> None:
        """Blame the data where its columns' sums of squares overflow or vanish."""
        if not np.isfinite(squares).all():
            self.matrix.require_finite()
            raise InputError("The data and weights are too large for double precision. Rescale.")
        faint = np.flatnonzero(squares[: self.matrix.shape[1]] < SMALLEST**2)
        faint = faint[: len(faint) * self.matrix.holds_data]
        if (
            len(faint)
            and 0 < np.abs(self.matrix.columns(faint).by_column()[0]).max(initial=0) < SMALLEST
        ):
            raise InputError(
                f"X has a column whose entries are all below {SMALLEST:g}. Rescale it."
            )

    def dense(self) -> Floats:
        """The entries, for a block that is known to be small."""
        block = self.matrix.dense()
        return np.column_stack([np.ones(len(block)), block]) if self.intercept else block

    def compressed(self) -> Any:
        """The entries as a sparse matrix."""
        matrix = self.matrix.compressed()
        if self.intercept:
            matrix = sparse.hstack([np.ones((self.shape[0], 1)), matrix])
        return sparse.csr_array(matrix)

    def converted(self) -> "Design":
        """A small block with its entries worked out, ready for several products."""
        return (
            self
            if self.matrix.is_sparse
            else replace(self, matrix=DenseMatrix(self.matrix.dense()))
        )

    def columnwise(self) -> "Design":
        """A copy whose dense columns are centred and contiguous, as suits few of them best."""
        matrix = self.matrix
        if isinstance(matrix, DenseMatrix):
            matrix = DenseMatrix(np.asfortranarray(matrix.dense()))
        elif isinstance(matrix, CodedMatrix):
            numbers = DenseMatrix(np.asfortranarray(matrix.numbers.dense()))
            matrix = CodedMatrix(numbers, matrix.places, matrix.factors, matrix.shape[1])
        return replace(self, matrix=matrix)

    def rounding(self) -> Floats:
        """What `dense` lost to centring."""
        lost, result = self.matrix.rounding(), np.zeros(self.shape)
        if lost is not None:
            result[:, int(self.intercept) :] = lost
        return result

    def rows(self, rows: Rows) -> "Design":
        return replace(self, matrix=self.matrix.rows(rows))

    def columns(self, columns: Indices) -> "Design":
        """The design of these columns."""
        if len(columns) == self.shape[1] and (columns == np.arange(len(columns))).all():
            return self
        if self.intercept and (columns[1:] == 0).any():
            return Design.of(
                SparseMatrix(
                    self.columns(np.sort(columns)).compressed()[:, np.argsort(np.argsort(columns))]
                )
            )
        intercept = self.intercept and len(columns) > 0 and columns[0] == 0
        inner = columns[int(intercept) :] - self.intercept
        return Design(self.matrix.columns(inner), bool(intercept), self.shift[inner])
