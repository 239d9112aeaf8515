"""One quadratic model for a whole stretch, where a factor for each strength would cost too much.

Most active coefficients are far from zero, and keep their signs. They are eliminated by one
Cholesky factor that all strengths share, which leaves each a small lasso on the others.
"""

import numpy as np
from scipy.linalg import blas, lapack

from fitproof.arrays import SMALLEST, Floats, Indices, Mask, every, some
from fitproof.operators.curvature import Curvature
from fitproof.operators.design import Design
from fitproof.program.separable import Separable
from fitproof.solvers.steps.gram_quadratic import DELICATE, GramQuadratic


class Condensed:
    """Steps for the rows of `penalties`, with the coefficients that are `firm` at these `signs`.

    Attributes
    ----------
    is_sound
        Whether the firm columns are well conditioned. If not, it cannot be used.
    """

    def __init__(
        self, design: Design, curvature: Curvature, penalties: Separable, firm: Mask, signs: Floats
    ) -> None:
        self._firm, self._rest = np.flatnonzero(firm), np.flatnonzero(~firm)
        own, gram = penalties.columns(self._firm), curvature.gram(design)
        self._pulls, self._ridges = own.l1 * signs[firm], own.l2
        # The model only steers, so single precision will do, on columns of unit length.
        ridge = penalties.l2[len(own.l2) // 2] * firm
        lengths = np.sqrt(np.maximum(gram.diagonal() + ridge, SMALLEST))
        self._lengths, self._others = lengths[firm], lengths[~firm]
        rows = gram[firm]
        rows /= lengths
        rows /= self._lengths[:, None]
        rows = rows.astype(np.float32)
        np.fill_diagonal(square := rows.take(self._firm, 1), 1)
        self._root, failed = lapack.spotrf(square.T, lower=True, overwrite_a=True, clean=False)
        self.is_sound = not failed and every(self._root.diagonal() ** 2 > DELICATE)
        self._across = blas.strsm(1.0, self._root, rows.take(self._rest, 1).T, 1, 1, 1)
        shared = self._across @ self._across.T
        self._is_explained = shared.diagonal() > 1 - DELICATE
        left = gram[self._rest].take(self._rest, 1) - shared * self._others * self._others[:, None]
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
