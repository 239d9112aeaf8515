"""Least squares in normal form: its constant Hessian, its summary and its exact gradient."""

from typing import Any

import numpy as np
from scipy.linalg import solve_triangular

from fitproof.arrays import EPS, Floats, Indices, typical
from fitproof.functions.row_losses import HalfSquare
from fitproof.functions.smooth import RowSum
from fitproof.lazy import lazy
from fitproof.operators.curvature import Diagonal
from fitproof.operators.dense import DenseMatrix
from fitproof.operators.design import Design
from fitproof.operators.exact import exact_sum, two_product
from fitproof.operators.hessian import Hessian
from fitproof.operators.matrix import BLOCK_ENTRIES
from fitproof.operators.triangular import safe_cholesky, tall_qr
from fitproof.program.point import WILD, Point, Prediction, SmoothLoss, holds_wild
from fitproof.threads import checkpoint, map_threads

# A summary costs n·p² once. With more columns, a sparse solve's few passes of n·p are cheaper.
_SUMMARY_COLUMNS = 500
# A pass over so few entries, 256 kB, takes about as long as the calls that start it.
_SMALL_ENTRIES = 1 << 15


class LeastSquares(SmoothLoss):
    """½ Σ weight·(Zθ + offset)², where the offset holds minus the target."""

    is_quadratic = True
    offset: Floats

    @classmethod
    def of(cls, design: Design, offset: Floats, weights: Floats | None) -> "LeastSquares":
        return cls(RowSum(HalfSquare(), offset, weights), design, offset)

    @property
    def is_small(self) -> bool:
        """Whether passes over the data cost next to nothing."""
        return self.design.shape[0] * self.size <= _SMALL_ENTRIES and self.design.matrix.is_explicit

    @lazy
    def has_wild_rows(self) -> bool:
        """A long tail is no reason to give up the summary: wild rows must outweigh all the rest."""
        is_wild = holds_wild(self.offset, self.function.weights)
        if not (is_wild and self.is_tall):
            return is_wild
        values = self.function.row_values(self.offset)
        cap = WILD**2 * typical(values)
        return bool(values.max() > cap and values.sum() > WILD * np.minimum(values, cap).sum())

    @lazy
    def moments(self) -> Floats:
        """AᵀWA for A = [Z, offset], from one pass over the data."""
        moments = self.design.gram(self.function.weights, self.offset)
        moments.setflags(write=False)
        return moments

    @lazy
    def norms(self) -> Floats:
        if "moments" in self.__dict__:
            return np.sqrt(self.moments.diagonal()[:-1])
        return np.sqrt(self.design.squared_norms(self.function.weights))

    @lazy
    def whole_hessian(self) -> Hessian:
        hessian = Hessian(self.design, Diagonal(self.function.weights))
        if hessian.split is not None or not self.design.is_factorable:
            return hessian
        return Hessian(self.design, hessian.curvature, self.moments[:-1, :-1])

    @lazy
    def _partial_hessians(self) -> dict[bytes, Hessian]:
        return {}

    def plain_hessian(self, columns: Indices) -> Hessian:
        if len(columns) == self.size and (np.diff(columns) > 0).all():
            return self.whole_hessian
        key, known = columns.tobytes(), self._partial_hessians
        if key not in known:
            known.clear()
            known[key] = super().plain_hessian(columns)
        return known[key]

    def hessian(self, point: Point, columns: Indices | None = None) -> Hessian:
        return self.whole_hessian if columns is None else self.plain_hessian(columns)

    @property
    def is_tall(self) -> bool:
        """Whether a summary of p + 1 rows is cheaper to work with than the data."""
        return (
            not self.is_small
            and self.design.is_factorable
            and self.size <= min(_SUMMARY_COLUMNS, self.design.shape[0] // 2)
        )

    @lazy
    def summary(self) -> "LeastSquares | None":
        """The same function of θ in p + 1 rows, if the Gram matrix gives that safely."""
        if not self.is_tall:
            return None
        gram = self.moments[:-1, :-1]
        triangle = safe_cholesky(gram, Diagonal(self.function.weights).lengths(self.design, gram))
        if triangle is None or self.size == 0:
            return None
        explained = solve_triangular(triangle.R, self.moments[-1, :-1], trans="T")
        rest = np.sqrt(max(self.moments[-1, -1] - explained @ explained, 0))
        R = np.vstack([triangle.R, np.zeros(self.size)])
        return LeastSquares.of(Design.of(DenseMatrix(R)), np.append(explained, rest), None)

    def summary_error(self, theta: Floats) -> Any:
        """A bound on the summary's error in f(θ), for one θ or one a row.

        Each moment is a sum within a block of rows and then over blocks. A sum of k terms is
        wrong by at most k·ε/2 of the product of its columns' norms.
        """
        n = self.design.shape[0]
        terms = (
            n
            if self.design.matrix.is_sparse
            else max(2048, 2 * BLOCK_ENTRIES / max(self.size - 1, 1)) + n / 128
        )
        lengths = np.sqrt(self.moments.diagonal())
        return (
            (min(n, terms) + self.size)
            * EPS
            / 4
            * (np.abs(theta) @ lengths[:-1] + lengths[-1]) ** 2
        )

    def compressed(self) -> "LeastSquares":
        """The same function of θ in p + 1 rows, whatever the conditioning."""
        if self.summary is not None:
            return self.summary
        R = tall_qr(self.design, self.function.weights, self.offset)
        return LeastSquares.of(Design.of(DenseMatrix(R[:, :-1].copy())), R[:, -1].copy(), None)

    def evaluate_closely(self, theta: Floats) -> Point:
        """The point with its residuals and gradient computed in double-double."""
        if not self.design.matrix.is_explicit:
            return self.evaluate(theta)
        eta, weights = np.empty(self.design.shape[0]), self.function.weights

        def of_block(rows: slice) -> tuple[Floats, Floats]:
            checkpoint()
            part = self.design.rows(rows)
            high, low = part.exact_apply(theta, self.offset[rows])
            eta[rows] = high
            if weights is not None:
                high, error = two_product(high, weights[rows])
                low = low * weights[rows] + error
            return part.exact_adjoint(high, low)

        parts = np.array(map_threads(of_block, self.design.exact_blocks()))
        gradient = exact_sum(parts[:, 0], parts[:, 1])[0]
        return self.at(theta)._fill(Prediction.of(self.function, eta), gradient)


def is_square(function: object) -> bool:
    """Whether a piece's function is ½ Σ weight·z²."""
    return isinstance(function, RowSum) and isinstance(function.loss, HalfSquare)
