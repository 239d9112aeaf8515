"""The design matrix: data, and the one place where the intercept is written."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from fitproof.arrays import SMALLEST, Floats, Indices, Rows, are_equal, largest, some
from fitproof.display.language import say
from fitproof.errors import InputError
from fitproof.lazy import lazy
from fitproof.operators.chosen_columns import ChosenColumns
from fitproof.operators.chosen_rows import ChosenRows, spare_entries
from fitproof.operators.coded import CodedMatrix
from fitproof.operators.dense import DenseMatrix
from fitproof.operators.exact import Pair, exact_affine, exact_product, sliced_residuals
from fitproof.operators.lean import Lean
from fitproof.operators.matrix import BLOCK_ENTRIES, Matrix
from fitproof.operators.sparse import SparseMatrix
from fitproof.threads import map_threads, split, sum_threads

# Factoring takes p³/3 operations, here 1e10, on a matrix of 72 MB. Tall dense data may be wider,
# since its Gram matrix is smaller than the data.
_FACTOR_COLUMNS = 3000
# An operator's Gram matrix takes two products a column: as many as a long run of conjugate
# gradients.
_IMPLICIT_FACTOR_COLUMNS = 300
# Products with sparse data are cheap, so iterating overtakes a dense factor sooner.
_SPARSE_FACTOR_COLUMNS = 1500
# Products with 256 kB of entries take no longer than their calls. Data that must be centred or
# converted would be copied for every product, so they are kept up to 4 MB, where threads take over.
_HELD_AS_GIVEN, _HELD_CONVERTED = 1 << 15, 1 << 19
_NARROW = 32
# So many are written out and read again sooner than SciPy converts a matrix.
_FEW_CELLS = 4000
# To convert so few columns is slower still, and their copy is no larger than a fit's own vectors.
_THIN, _HELD_THIN = 8, 1 << 21
# In rows above the first length, picking out an entry takes as long as reading the second number.
_WIDE, _GATHERING = 1000, 25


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

    @lazy
    def shape(self) -> tuple[int, int]:
        return self.matrix.shape[0], self.matrix.shape[1] + self.intercept

    @lazy
    def _held(self) -> Floats | None:
        """Zᵀ written out, where that makes each product one call and the copy is of no concern."""
        matrix = self.matrix
        if type(matrix) is not DenseMatrix or matrix.reads_in_place():
            return None
        # A solver that has compiled kernels will ask for many products.
        is_slow = not matrix.is_as_given or (matrix.may_compile and matrix.shape[1] < _NARROW)
        most = _HELD_THIN if matrix.shape[1] <= _THIN else _HELD_CONVERTED
        if matrix.stored > (most if is_slow else _HELD_AS_GIVEN):
            return None
        (n, p), first = self.shape, int(self.intercept)
        # NumPy's loops are slow along a short side.
        held = np.empty((p, n), order="C" if p < _NARROW or matrix.array.strides[0] == 8 else "F")
        held[:first], held[first:] = 1.0, matrix.array.T
        if matrix.shift is not None:
            held[first:] -= matrix.shift[:, None]
        return held

    @lazy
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
        if self.shape[1] > _WIDE and type(self.matrix) is DenseMatrix:
            used = np.flatnonzero(theta.any(axis=0) if theta.ndim == 2 else theta)
            if _GATHERING * len(used) < min(theta.size, 5 * self.shape[1]):
                part = self.columns(used)
                level, own = used[: part.intercept], used[part.intercept :]
                product = theta[..., own] @ part.matrix.dense().T
                return np.asarray(product + theta[..., level].sum(axis=-1, keepdims=True))
        if (held := self._held) is not None:
            return theta.dot(held)  # type: ignore[no-any-return]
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

    @lazy
    def _numbers(self) -> tuple[Floats, Floats | None, Indices | slice]:
        """The columns that are held as entries, what centring lost of them, and their places."""
        matrix, part, first = self.matrix, self, int(self.intercept)
        places: Indices | slice = slice(None)
        if isinstance(matrix, CodedMatrix):
            part, places = (
                replace(self, matrix=matrix.numbers),
                np.r_[:first, first + matrix.places],
            )
        # The long side goes innermost, where NumPy's loops are quick.
        is_tall = part.shape[0] > part.shape[1]
        block = part.dense() if part._held is None else part._held.T
        block = np.asarray(block, order="F" if is_tall else "C")
        if (lost := part.matrix.rounding()) is not None and first:
            lost = np.concatenate([np.zeros((len(lost), 1)), lost], axis=1)
        return block, lost, places

    def exact_apply(self, theta: Floats, offset: Any) -> Pair:
        """Zθ + offset in double-double."""
        block, lost, places = self._numbers
        found = exact_affine(block, lost, theta[places], offset)
        if isinstance(self.matrix, CodedMatrix):
            return self.matrix.exactly_added(theta[int(self.intercept) :], *found)
        return found

    def exact_adjoint(self, high: Floats, low: Floats) -> Pair:
        """Zᵀ(high + low) in double-double."""
        (block, lost, places), found = self._numbers, np.zeros((2, self.shape[1]))
        if isinstance(self.matrix, CodedMatrix):
            found[:, int(self.intercept) :] = self.matrix.exact_totals(high, low)
        found[:, places] = exact_product(block, lost, high, low)
        return found[0], found[1]

    def sliced_residuals(self, theta: Floats, offset: Floats, lengths: Floats) -> Pair | None:
        """r = Zθ + offset and Zᵀr to about 22 digits, given the lengths of [Z, offset]'s columns.

        None unless the design is small and dense.
        """
        if self.matrix.stored > _HELD_CONVERTED or self._held is None:
            return None
        A, low = np.concatenate([self._held, offset[None]]), None
        if (lost := self.matrix.rounding()) is not None:
            low = np.zeros(A.shape)
            low[int(self.intercept) : -1] = lost.T
        r, gradient = sliced_residuals(A, low, lengths, np.concatenate([theta, [1.0]]))
        return r, gradient[:-1]

    def adjoint(self, u: Floats) -> Floats:
        """Zᵀu."""
        if (held := self._held) is not None:
            return u.dot(held.T)  # type: ignore[no-any-return]
        product = self.matrix.adjoint(u)
        if not self.intercept:
            return product
        return np.concatenate([u.sum(axis=-1, keepdims=True), product], axis=-1)

    def gram(self, weights: Floats | None, beside: Floats | None = None) -> Floats:
        """AᵀDA for A = [Z, beside] and D = diag(weights)."""
        gram = self.unchecked_gram(weights, beside)
        self._require_in_range(gram.diagonal()[int(self.intercept) :])
        return gram

    def unchecked_gram(self, weights: Floats | None, beside: Floats | None = None) -> Floats:
        """The same, for trial weights whose overflow is no fault of the data."""
        # One Gram matrix of many entries does not repay their copy.
        is_lone = "_held" not in vars(self) and self.matrix.stored > 2 * BLOCK_ENTRIES
        if is_lone or (held := self._held) is None:
            extra = np.empty((self.shape[0], 0)) if beside is None else beside[:, None]
            return self.matrix.gram(weights, self.intercept, extra)

        def of_block(at: slice) -> Floats:
            root = held[:, at]
            root = root if beside is None else np.concatenate([root, beside[None, at]])
            root = root if weights is None else root * np.sqrt(weights[at])
            return root @ root.T

        if held.size <= _HELD_CONVERTED + held.shape[1]:
            return of_block(slice(None))
        return np.asarray(sum_threads(of_block, self.matrix.row_blocks()))

    def grams(self, weights: Floats) -> Sequence[Floats] | Floats:
        """ZᵀDZ for each row of weights."""
        if not isinstance(self.matrix, CodedMatrix):
            return [self.gram(each) for each in weights]
        grams = self.matrix.grams(weights, self.intercept)
        self._require_in_range(grams.diagonal(0, 1, 2).sum(axis=0)[int(self.intercept) :])
        return grams

    def squared_norms(self, weights: Floats | None) -> Floats:
        """The diagonal of ZᵀDZ."""
        if (held := self._held) is not None and weights is None:
            whole: Floats = np.einsum("ij,ij->i", held, held)
            self._require_in_range(whole[int(self.intercept) :])
            return whole
        squares = self.matrix.squared_norms(weights)
        self._require_in_range(squares)
        return self.pad(squares, self.shape[0] if weights is None else weights.sum())

    def uncentred(self, norms: Floats, total_weight: float) -> Floats:
        """Bounds on the columns' norms as the user gave them, which set their rounding."""
        return norms + self._shift_sizes * math.sqrt(total_weight)

    @lazy
    def _shift_sizes(self) -> Floats:
        return self.pad(np.abs(self.shift), 0.0)

    def _require_in_range(self, squares: Floats) -> None:
        """Blame the data where its columns' sums of squares overflow or vanish."""
        if not len(squares):
            return
        if SMALLEST**2 <= squares.item(squares.argmin()) <= largest(squares) < math.inf:
            return
        if not np.isfinite(squares).all():
            self.matrix.require_finite()
            raise InputError(
                say(
                    "The data and weights are too large for double precision. Rescale.",
                    "数据和权重超出了双精度的范围。请调整量纲。",
                )
            )
        faint = np.flatnonzero(squares[: self.matrix.shape[1]] < SMALLEST**2)
        faint = faint[: len(faint) * self.matrix.holds_data]
        if len(faint) and self.matrix.is_faint(faint):
            raise InputError(
                say(
                    f"X has a column whose entries are all below {SMALLEST:g}. Rescale it.",
                    f"X 有一列的元素全都小于 {SMALLEST:g}。请调整其量纲。",
                )
            )

    def dense(self) -> Floats:
        """The entries, for a block that is known to be small."""
        block = self.matrix.dense()
        return np.column_stack([np.ones(len(block)), block]) if self.intercept else block

    def transposed(self) -> Floats:
        """The same, with a contiguous row for each column."""
        if (held := vars(self).get("_held")) is not None:
            return np.array(held, order="C")
        first, block = int(self.intercept), np.empty(self.shape[::-1])
        block[:first], block[first:] = 1.0, self.matrix.dense().T
        return block

    def compressed(self) -> Any:
        """The entries as a sparse matrix."""
        matrix = self.matrix.compressed()
        if self.intercept:
            matrix = sparse.hstack([np.ones((self.shape[0], 1)), matrix])
        return sparse.csr_array(matrix)

    def lean(self) -> Lean:
        """The entries, to put a program together from. Few are kept."""
        return self._kept_lean if self.matrix.stored <= _HELD_AS_GIVEN else self._lean()

    @lazy
    def _kept_lean(self) -> Lean:
        return self._lean()

    def _lean(self) -> Lean:
        is_full = 2 * self.matrix.stored > self.shape[0] * self.shape[1]
        if is_full or self.shape[0] * self.shape[1] <= _FEW_CELLS:
            return Lean.of(self.dense())
        return Lean.of(self.compressed() if self.intercept else self.matrix.compressed())

    def converted(self) -> "Design":
        """A small block with its entries worked out, ready for several products."""
        matrix = self.matrix
        if isinstance(matrix, DenseMatrix) and (matrix.is_as_given or matrix.reads_in_place()):
            return self
        if matrix.is_sparse or isinstance(matrix, ChosenRows):
            return self
        return replace(self, matrix=DenseMatrix(matrix.dense()))

    def rows(self, rows: Rows) -> "Design":
        return Design(self.matrix.rows(rows), self.intercept, self.shift)

    def columns(self, columns: Indices, in_place: bool = False) -> "Design":
        """The design of these columns. `in_place`, it copies no large part of large data."""
        if len(columns) == self.shape[1] and are_equal(columns, np.arange(len(columns))):
            return self
        if self.intercept and some(columns[1:] == 0):
            return Design.of(
                SparseMatrix(
                    self.columns(np.sort(columns)).compressed()[:, np.argsort(np.argsort(columns))]
                )
            )
        intercept = self.intercept and len(columns) > 0 and columns[0] == 0
        inner = columns[int(intercept) :] - self.intercept
        in_place = in_place and 2 * self.shape[0] * len(inner) > spare_entries(self.matrix)
        matrix = ChosenColumns(self.matrix, inner) if in_place else self.matrix.columns(inner)
        return Design(matrix, bool(intercept), self.shift[inner])
