"""One quadratic model for a whole stretch, where a factor for each strength would cost too much.

Most active coefficients are far from zero, and keep their signs. They are eliminated by one
Cholesky factor that all strengths share, which leaves each a small lasso on the others.
"""

from typing import Any

import numpy as np
from scipy.linalg import blas, lapack

from fitproof.arrays import SMALLEST, Floats, Indices, Mask, every, some
from fitproof.operators.chosen_columns import ChosenColumns
from fitproof.operators.chosen_rows import ChosenRows
from fitproof.operators.curvature import Curvature
from fitproof.operators.dense import DenseMatrix
from fitproof.operators.design import Design
from fitproof.program.separable import Separable
from fitproof.solvers.steps.gram_quadratic import DELICATE, GramQuadratic
from fitproof.threads import in_cache, split, sum_threads

# Fewer rows at a time would spend their time on adding up the results.
_DEPTH = 1024
# Products of two shares between these stay in the range of single precision.
_SHORTEST, _LONGEST = 1e-10, 1e18


class Condensed:
    """Steps for the rows of `penalties`, with the coefficients that are `firm` at these `signs`.

    Attributes
    ----------
    is_sound
        Whether the firm columns are well conditioned. If not, it cannot be used.
    """

    def __init__(
        self, design: Design, curvature: Curvature, norms: Floats, penalties: Separable,
        firm: Mask, signs: Floats,
    ) -> None:  # fmt: skip
        self._firm, self._rest = np.flatnonzero(firm), np.flatnonzero(~firm)
        own = penalties.columns(self._firm)
        self._pulls, self._ridges = own.l1 * signs[firm], own.l2
        # The model only steers, so single precision will do, on columns of unit length.
        gram, units = _rough_gram(design, curvature, np.maximum(norms, SMALLEST))
        ridge = penalties.l2[len(own.l2) // 2] * firm
        lengths = np.sqrt(np.maximum(gram.diagonal() * units**2 + ridge, SMALLEST))
        self._lengths, self._others = lengths[firm], lengths[~firm]
        shares = np.minimum(units / lengths, _LONGEST).astype(np.float32)
        gram *= shares
        gram *= shares[:, None]
        rows = gram[firm]
        np.fill_diagonal(square := rows.take(self._firm, 1), 1)
        self._root, failed = lapack.spotrf(square.T, lower=True, overwrite_a=True, clean=False)
        self.is_sound = not failed and every(self._root.diagonal() ** 2 > DELICATE)
        self._across = blas.strsm(1.0, self._root, rows.take(self._rest, 1).T, 1, 1, 1)
        shared = self._across @ self._across.T
        self._is_explained = shared.diagonal() > 1 - DELICATE
        left = (gram[self._rest].take(self._rest, 1) - shared) * self._others
        left *= self._others[:, None]
        self._penalties = penalties.columns(self._rest).rows()
        self._models = [GramQuadratic(design, curvature, left) for _ in self._penalties]

    def is_delicate(self, thetas: Floats) -> bool:
        """As `Quadratic.is_delicate`, at the minima that were found last."""
        is_explained = some(thetas[:, self._rest[self._is_explained]])
        return is_explained or any(model.is_delicate for model in self._models)

    def moved(self, which: Indices, thetas: Floats, gradients: Floats, aims: Floats) -> Floats:
        """The model's minima for these rows, each from its θ and its gradient there."""
        firm, rest = thetas.take(self._firm, 1), thetas.take(self._rest, 1)
        slopes = gradients.take(self._firm, 1) + self._pulls[which] + self._ridges[which] * firm
        half = blas.strsm(1.0, self._root, (slopes / self._lengths).T, lower=True).T
        left = gradients.take(self._rest, 1) - half @ self._across.T * self._others
        before, aims = rest.copy(), aims.take(self._rest, 1)
        for k, theta, gradient, aim in zip(which, rest, left, aims, strict=True):
            self._models[k].move(theta, gradient, self._penalties[k], aim)
        half += ((rest - before) * self._others).astype(np.float32) @ self._across
        step = blas.strsm(1.0, self._root, half.T, lower=True, trans_a=1).T
        found = np.empty(thetas.shape)
        found[:, self._firm], found[:, self._rest] = firm - step / self._lengths, rest
        return found


def _rough_gram(design: Design, curvature: Curvature, norms: Floats) -> tuple[Any, Floats]:
    """ZᵀDZ in single precision, which takes half the time, and the unit of each column in it."""
    (n, p), first, matrix = design.shape, int(design.intercept), design.matrix
    is_dense = isinstance(matrix, DenseMatrix | ChosenRows | ChosenColumns)
    if not (is_dense and curvature.as_diagonal()):
        gram = curvature.gram(design)
        units = np.sqrt(np.maximum(gram.diagonal(), SMALLEST))
        return (gram / units / units[:, None]).astype(np.float32), units
    roots = np.sqrt(curvature.diagonal(n))
    scale, inverses = roots.max() or 1.0, 1 / norms
    weights = np.maximum(roots / scale, _SHORTEST).astype(np.float32)[:, None]

    def of_block(rows: slice) -> Any:
        part, block = matrix.rows(rows), np.empty((rows.stop - rows.start, p), np.float32)
        block[:, :first] = inverses[:first]
        for at in in_cache(*block.shape):
            np.multiply(
                part.rows(at).dense(), inverses[first:], block[at, first:], casting="same_kind"
            )
        block *= weights[rows]
        return block.T @ block

    return sum_threads(of_block, split(n, 2 * -(-n // (2 * _DEPTH)))), scale * norms
