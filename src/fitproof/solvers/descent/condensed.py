"""One quadratic model for a whole stretch, where a factor for each strength would cost too much.

Most active coefficients are far from zero, and keep their signs. They are eliminated by one
Cholesky factor that all strengths share, which leaves each a small lasso on the others.
"""

from functools import partial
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
from fitproof.threads import in_cache, map_threads, split

# Fewer rows or entries at a time would spend their time on adding up the results.
_DEPTH, _BLOCK = 1024, 1 << 21
# Products of two shares between these stay in the range of single precision.
_SHORTEST, _LONGEST = 1e-10, 1e18


class Condensed:
    """Steps for the rows of `penalties`, with the coefficients that are `firm` at these `signs`.

    Neighbours share a factor of the rest where one each would take over `room` entries.

    Attributes
    ----------
    is_sound
        Whether the firm columns are well conditioned. If not, it cannot be used.
    """

    def __init__(
        self, design: Design, curvature: Curvature, norms: Floats, penalties: Separable,
        firm: Mask, signs: Floats, room: int,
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
        self._models: list[GramQuadratic] = []
        for at in split(len(self._penalties), room // max(left.size, 1)):
            self._models += [GramQuadratic(design, curvature, left)] * (at.stop - at.start)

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
        gram: Any = curvature.gram(design)
        units = np.sqrt(np.maximum(gram.diagonal(), SMALLEST))
        return (gram / units / units[:, None]).astype(np.float32), units
    roots = np.sqrt(curvature.diagonal(n))
    scale, inverses = roots.max() or 1.0, 1 / norms
    weights = np.maximum(roots / scale, _SHORTEST).astype(np.float32)[:, None]

    def fill(block: Any, start: int, at: slice) -> None:
        rows = slice(start + at.start, start + at.stop)
        block[at, :first] = inverses[:first]
        part = matrix.rows(rows).dense()
        np.multiply(part, inverses[first:], block[at, first:], casting="same_kind")
        block[at] *= weights[rows]

    def add(block: Any, quarter: tuple[slice, slice]) -> None:
        gram[quarter] += block[:, quarter[0]].T @ block[:, quarter[1]]

    # The threads share one result, since one each would outweigh the data.
    gram, low, high = np.zeros((p, p), np.float32), slice(p // 2), slice(p // 2, p)
    for run in split(n, -(-n // max(_DEPTH, _BLOCK // p))):
        block = np.empty((run.stop - run.start, p), np.float32)
        map_threads(partial(fill, block, run.start), in_cache(*block.shape))
        map_threads(partial(add, block), [(low, high), (low, low), (high, high)])
        del block
    gram[high, low] = gram[low, high].T
    return gram, scale * norms
