"""Least squares in normal form: its constant Hessian, its summary and its exact gradient."""

from typing import Any

import numpy as np
from scipy.linalg import lapack

from fitproof.arrays import EPS, Floats, Indices, norm, typical
from fitproof.functions.row_losses import HalfSquare
from fitproof.functions.smooth import RowSum
from fitproof.lazy import lazy
from fitproof.operators.curvature import Diagonal
from fitproof.operators.dense import DenseMatrix
from fitproof.operators.design import Design
from fitproof.operators.exact import exact_sum, two_product
from fitproof.operators.hessian import Hessian
from fitproof.operators.matrix import BLOCK_ENTRIES
from fitproof.operators.small import FEW_ENTRIES
from fitproof.operators.sparse import Identity
from fitproof.operators.triangular import safe_cholesky, tall_qr
from fitproof.program.point import WILD, Point, Prediction, SmoothLoss, holds_wild
from fitproof.threads import checkpoint, map_threads

# A summary costs n·p² once. With more columns, a sparse solve's few passes of n·p are cheaper.
_SUMMARY_COLUMNS = 500
# A move of this share of the residuals has a rounding ten digits below theirs.
_SLIGHT = 1e-10
# What a safe Gram matrix's rounding leaves of a column that others explain, as a share of its
# square; and what that rounding leaves of the column itself, in the data.
_DEPENDENT = 1e-10


class LeastSquares(SmoothLoss):
    """½ Σ weight·(Zθ + offset)², where the offset holds minus the target."""

    is_quadratic = True
    offset: Floats

    @classmethod
    def of(cls, design: Design, offset: Floats, weights: Floats | None) -> "LeastSquares":
        return cls(RowSum(HalfSquare(), offset, weights), design, offset)

    @lazy
    def is_small(self) -> bool:
        """Whether passes over the data cost next to nothing."""
        return self.design.shape[0] * self.size <= FEW_ENTRIES and self.design.matrix.is_explicit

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
        if len(columns) == self.size:
            return super().plain_hessian(columns)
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
        if not self.is_tall or self.size == 0:
            return None
        root = self._root(np.arange(self.size))
        return None if root is None else _of_root(root)

    def _root(self, kept: Indices) -> Floats | None:
        """B with BᵀB the moments, if these columns are safely independent and span the others."""
        gram = self.moments[:-1, :-1]
        lengths = Diagonal(self.function.weights).lengths(self.design, gram)
        own = gram if len(kept) == self.size else gram[np.ix_(kept, kept)]
        if len(kept) == 0 or (triangle := safe_cholesky(own, lengths[kept])) is None:
            return None
        root, others = np.zeros((len(kept) + 1, self.size + 1)), np.ones(self.size + 1, bool)
        root[:-1, kept], others[kept] = triangle.R, False
        root[:-1, others] = lapack.dtrtrs(triangle.R, self.moments[others][:, kept].T, trans=1)[0]
        root[-1, -1] = np.sqrt(max(self.moments[-1, -1] - root[:, -1] @ root[:, -1], 0))
        return root

    def _spanning_root(self) -> Floats | None:
        """As `_root`, where some columns are exact combinations, as dummies often are."""
        units = np.where(self.norms > 0, self.norms, 1.0)
        scaled = self.moments[:-1, :-1] / units / units[:, None]
        _, order, rank, _ = lapack.dpstrf(scaled, tol=_DEPENDENT)
        kept, rest = np.sort(order[:rank] - 1), order[rank:] - 1
        if len(rest) == 0 or (root := self._root(kept)) is None:
            return None
        # The Gram matrix cannot tell a near combination from an exact one. The data can.
        null = np.zeros(self.size)
        null[rest] = np.random.default_rng(0).uniform(1, 2, len(rest)) / units[rest]
        null[kept] = -lapack.dtrtrs(root[:-1, kept], root[:-1, :-1] @ null)[0]
        left = self.whole_hessian.curvature.times(self.design.apply(null) ** 2).sum()
        return root if left <= _DEPENDENT**2 else None

    @lazy
    def _moment_error(self) -> float:
        """By what share of the product of its columns' norms a moment may be wrong.

        Each is a sum within a block of rows and then over blocks, and k terms cost k·ε/2.
        """
        n = self.design.shape[0]
        in_blocks = max(2048, 2 * BLOCK_ENTRIES / max(self.size - 1, 1)) + n / 128
        return (min(n, n if self.design.matrix.is_sparse else in_blocks) + self.size) * EPS / 2

    def _reach(self, theta: Floats) -> Any:
        """The length of Zθ + offset if nothing cancelled."""
        lengths = np.sqrt(self.moments.diagonal())
        return np.abs(theta) @ lengths[:-1] + lengths[-1]

    def summary_error(self, theta: Floats) -> Any:
        """A bound on the error of f(θ) by the moments, for one θ or one a row."""
        return self._moment_error / 2 * self._reach(theta) ** 2

    def by_moments(self, thetas: Floats) -> tuple[Floats, Floats, Floats]:
        """For each row of θ: f, its gradient, and that one's error for a column of unit length."""
        products = thetas @ self.moments[:-1] + self.moments[-1]
        values = (np.vecdot(products[:, :-1], thetas) + products[:, -1]) / 2
        return np.maximum(values, 0), products[:, :-1], self._moment_error * self._reach(thetas)

    def compressed(self) -> "LeastSquares":
        """The same function of θ in p + 1 rows, whatever the conditioning."""
        if self.summary is not None:
            return self.summary
        if self.is_tall and self.size and (root := self._spanning_root()) is not None:
            return _of_root(root)
        return _of_root(tall_qr(self.design, self.function.weights, self.offset))

    def evaluate_closely(self, theta: Floats) -> Point:
        """The point with its residuals and gradient computed in double-double."""
        is_bare = isinstance(self.design.matrix, Identity) and not self.design.intercept
        if is_bare or not self.design.matrix.is_explicit:  # A bare residual is rounded only once.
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
        gradient = parts[0].sum(axis=0) if len(parts) == 1 else exact_sum(*parts.swapaxes(0, 1))[0]
        return self.at(theta)._fill(Prediction.of(self.function, eta), gradient)

    def evaluate_finely(self, theta: Floats, near: Point | None) -> Point:
        """As `evaluate_closely`, with digits enough for well-conditioned, ordinary data.

        From such a point very `near`, a plain product will do.
        """
        if near is None:
            found = None
            if self.function.weights is None and "moments" in vars(self):
                lengths = np.sqrt(self.moments.diagonal())
                found = self.design.sliced_residuals(theta, self.offset, lengths)
            if found is None:
                return self.evaluate_closely(theta)
            return self.at(theta)._fill(Prediction.of(self.function, found[0]), found[1])
        move = self.design.apply(theta - near.theta)
        if near.loss is not self or not norm(move) < _SLIGHT * norm(near.eta):
            return self.evaluate_closely(theta)
        gradient = near.gradient + self.design.adjoint(self.whole_hessian.curvature.times(move))
        return self.at(theta)._fill(Prediction.of(self.function, near.eta + move), gradient)


def _of_root(root: Floats) -> LeastSquares:
    return LeastSquares.of(Design.of(DenseMatrix(root[:, :-1].copy())), root[:, -1].copy(), None)


def is_square(function: object) -> bool:
    """Whether a piece's function is ½ Σ weight·z²."""
    return isinstance(function, RowSum) and isinstance(function.loss, HalfSquare)
