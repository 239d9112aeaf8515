"""Data less its mean and over its scale, without a centred copy."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from fitproof.arrays import LARGEST, SMALLEST, Floats
from fitproof.display.language import say
from fitproof.errors import InputError
from fitproof.lazy import lazy
from fitproof.models.components.decomposition import ColumnMoments
from fitproof.operators.dense import DenseMatrix, repays_compiling
from fitproof.operators.design import Design
from fitproof.operators.matrix import BLOCK_ENTRIES, Matrix, Product
from fitproof.operators.sparse import SparseMatrix
from fitproof.operators.triangular import tall_qr
from fitproof.threads import own_threads, split, sum_threads

# The shift need only be near the middle, so a few rows give it. Below _NARROW columns the Gram
# matrix will be wanted anyway (see `decompose`), and its pass gives the sums too.
_SAMPLE, _NARROW = 63, 800


@dataclass(frozen=True, eq=False)
class Centred:
    """Z = (matrix - remainder) / scale, where the matrix is the data less the shift.

    The shift takes away any mean that is large beside the scatter, entry by entry and exactly. What
    remains is small enough to be subtracted after a product.
    """

    matrix: Matrix
    moments: ColumnMoments
    products: Floats | None = None  # The matrix's own Gram matrix, if it is known already.

    @classmethod
    def of(cls, values: Any, names: tuple[str, ...], scale: bool) -> "Centred":
        """Measure a matrix, dense or sparse. Its sums of squares show any entry out of range."""
        n = values.shape[0]
        with own_threads():
            shift = _sparse_shift(values) if sparse.issparse(values) else _dense_shift(values)
            matrix = shifted(values, shift)
            matrix.may_compile = repays_compiling(matrix)
            sums, squares, products = _totals(matrix)
        if not (np.sqrt(squares) + np.abs(shift)).max() <= LARGEST:
            matrix.require_finite("data")
        remainder = sums / n
        variances = np.maximum(squares - n * remainder**2, 0) / (n - 1)
        _refuse_underflow(matrix, variances, names)
        return cls(matrix, ColumnMoments.of(n, shift, remainder, variances, scale), products)

    def apply(self, axes: Floats) -> Floats:
        """Z v for each row v, or for one vector."""
        weights = axes / self.moments.scale
        product = self.matrix.apply(weights)
        product -= (weights @ self.moments.remainder)[..., None]
        return product

    def adjoint(self, scores: Floats) -> Floats:
        """Zᵀu for each row u, or for one vector."""
        means = scores.sum(axis=-1)[..., None] * self.moments.remainder
        np.subtract(self.matrix.adjoint(scores), means, out=means)
        means /= self.moments.scale
        return np.asarray(means)

    def dense(self) -> Floats:
        return (self.matrix.dense() - self.moments.remainder) / self.moments.scale

    def gram(self) -> Floats:
        """ZᵀZ."""
        n, remainder, scale = self.moments.rows, self.moments.remainder, self.moments.scale
        gram = np.outer(-n * remainder, remainder)
        if self.products is None:
            gram += self.matrix.gram(None, False, np.empty((n, 0)))
        else:
            gram += self.products
        gram /= np.outer(scale, scale)
        return gram

    def row_gram(self) -> Floats:
        """ZZᵀ."""
        (n, p), moments = self.matrix.shape, self.moments
        if self.matrix.is_sparse:
            scaled = self.matrix.compressed() @ sparse.diags_array(1 / moments.scale)
            gram = (scaled @ scaled.T).toarray()
            gram -= gram.mean(axis=0)
            gram -= gram.mean(axis=1, keepdims=True)
            return np.asarray(gram)

        matrix, is_scaled = self.matrix, (moments.scale != 1).any()
        assert isinstance(matrix, DenseMatrix)

        def of_block(at: slice) -> Floats:
            block = matrix.block(slice(None), at) - moments.remainder[at]
            if is_scaled:
                block /= moments.scale[at]
            return block @ block.T

        return np.asarray(sum_threads(of_block, split(p, p // max(1024, BLOCK_ENTRIES // n))))

    def row_gram_times(self, u: Floats) -> Floats:
        """ZZᵀu for sparse data. Centring the columns is centring u and its image."""
        image = self._row_product(u - u.sum() / len(u))
        return np.asarray(image - image.sum() / len(u))

    def gram_times(self, v: Floats) -> Floats:
        """ZᵀZv for sparse data."""
        moments, weights = self.moments, v / self.moments.scale
        means = moments.rows * (weights @ moments.remainder) * moments.remainder
        return np.asarray((self._column_product(weights) - means) / moments.scale)

    @lazy
    def _row_product(self) -> Product:
        assert isinstance(self.matrix, SparseMatrix)
        return self.matrix.row_gram_product(1 / self.moments.scale)

    @lazy
    def _column_product(self) -> Product:
        assert isinstance(self.matrix, SparseMatrix)
        return SparseMatrix(self.matrix.as_held().T).row_gram_product(np.ones(self.moments.rows))

    def triangle(self) -> Floats:
        """The R of Z = QR. A leading column of ones takes the remainder away."""
        design = Design(self.matrix, True, self.moments.shift)
        return tall_qr(design, None)[1:, 1:] / self.moments.scale


def shifted(values: Any, shift: Floats) -> Matrix:
    """The data less the shift. Sparse data is filled in only in the columns that are shifted."""
    if not sparse.issparse(values):
        return DenseMatrix(values, shift if shift.any() else None)
    if shift.any():
        values = values - sparse.csc_array(np.ones((values.shape[0], 1))) @ sparse.csc_array(
            [shift]
        )
    return SparseMatrix(values)


def _totals(matrix: Matrix) -> tuple[Floats, Floats, Floats | None]:
    """The columns' sums and squares. Tall data's Gram matrix comes from the same reading."""
    n, p = matrix.shape
    if p >= min(n, _NARROW):
        return matrix.adjoint(np.ones(n)), matrix.squared_norms(None), None
    gram = matrix.gram(None, True, np.empty((n, 0)))
    return gram[0, 1:], gram.diagonal()[1:], gram[1:, 1:]


def _dense_shift(values: Floats) -> Floats:
    """A middle value of each column, so a constant one becomes zero; none if no mean is large."""
    rows = np.random.default_rng(0).choice(len(values), min(len(values), _SAMPLE), replace=False)
    sample = values[rows].T.astype(np.float64, order="C")
    sample.sort()
    low, middle, high = (sample[:, len(rows) * quarter // 4] for quarter in (1, 2, 3))
    return np.asarray(middle * (np.abs(middle) > high - low).any())


def _sparse_shift(values: Any) -> Floats:
    """A column that is at least a tenth zeros has a mean of at most three times its spread."""
    n, p = values.shape
    counts = np.bincount(values.indices, minlength=p) if values.format == "csr" else None
    shift = np.zeros(p)
    for j in np.flatnonzero((np.diff(values.indptr) if counts is None else counts) > 0.9 * n):
        csc = values = values.tocsc()
        shift[j] = np.quantile(csc.data[csc.indptr[j] : csc.indptr[j + 1]], 0.5, method="lower")
    return shift


def _refuse_underflow(matrix: Matrix, variances: Floats, names: tuple[str, ...]) -> None:
    suspects = np.flatnonzero(variances < SMALLEST**2)
    if len(suspects) and (not isinstance(matrix, SparseMatrix) or matrix.has_faint_entry):
        columns = matrix.columns(suspects)
        entries = columns.compressed() if matrix.is_sparse else columns.dense()
        for j in suspects[np.flatnonzero(abs(entries).sum(axis=0))][:1]:
            raise too_small(names[j])


def too_small(name: str) -> InputError:
    return InputError(
        say(
            f"Column {name!r} varies by less than {SMALLEST:g}. Rescale it.",
            f"列 {name!r} 的变化幅度小于 {SMALLEST:g}。请调整量纲。",
        )
    )
