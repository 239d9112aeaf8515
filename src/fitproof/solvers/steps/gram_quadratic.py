"""A quadratic model held as a Gram matrix, with a Cholesky factor of its active part."""

import numpy as np
from scipy.linalg import lapack

from fitproof.arrays import Floats, Indices
from fitproof.operators.curvature import Curvature
from fitproof.operators.design import Design
from fitproof.program.separable import Separable
from fitproof.solvers.steps.quadratic import Quadratic, gram_rows, stacked

# A column with less than this share of its square outside the others' span multiplies an imbalance
# by a thousand or more on its way to the coefficients. With the second, it is their rounding.
_DELICATE, _DEPENDENT = 1e-3, 1e-12


class GramQuadratic(Quadratic):
    """Minimised exactly, so ill-conditioning costs no time."""

    is_exact = True

    def __init__(self, design: Design, curvature: Curvature) -> None:
        super().__init__(design, curvature)
        size = design.shape[1]
        self._H = np.ascontiguousarray(curvature.gram(design))
        self._R = np.empty((0, 0))
        self._members, self._count = np.empty(0, np.int64), 0
        self._ridge = np.zeros(size)
        self._replaced: Indices = np.empty(0, np.intp)

    @property
    def refresh_cost(self) -> float:
        # A product for each column, but a matrix product does some tens in the time of one pass.
        return self.design.shape[1] / 30

    @property
    def is_delicate(self) -> bool:
        members = self._members[: self._count]
        pivots = self._R.diagonal()[: self._count]
        return bool((pivots**2 < _DELICATE * self._H.diagonal()[members]).any())

    def change_columns(self, design: Design, slots: Indices) -> Quadratic:
        size = design.shape[1]
        # By symmetry, the whole matrix costs as much as half its rows.
        if design.matrix.is_sparse or 2 * len(slots) > size:
            return GramQuadratic(design, self.curvature)
        self._replaced = np.append(self._replaced, slots)
        self.design, self._H = design, _grown(self._H, size)
        self._ridge = np.append(self._ridge, np.zeros(size - len(self._ridge)))
        rows = gram_rows(design, self.curvature, design.columns(slots))
        self._H[slots, :size], self._H[:size, slots] = rows, rows.T
        return self

    def minimize(
        self, theta: Floats, gradient: Floats, penalty: Separable, allowed: Floats
    ) -> Floats:
        from fitproof.kernels.gram_descent import descend

        self._prepare_factor(theta, penalty)
        x, size = theta.copy(), len(theta)
        inside = np.zeros(size, bool)
        inside[self._members[: self._count]] = True
        inside[self._replaced], self._replaced = False, self._replaced[:0]
        factor = self._R, self._members, self._count, inside
        self._count = descend(
            self._H, *factor, x, gradient.copy(), stacked(penalty), allowed, np.zeros((3, size))
        )
        return x

    def _prepare_factor(self, theta: Floats, penalty: Separable) -> None:
        """Make room, and factor afresh where updates would be slower or the ridge has changed."""
        members = self._members[: self._count]
        if not np.array_equal(self._ridge[members], penalty.l2[members]):
            self._count = 0
        self._ridge = penalty.l2
        if len(self._R) < len(theta):
            self._R = _grown(self._R[: self._count, : self._count], len(theta))
            self._members = np.resize(self._members, len(self._R))
        active = np.flatnonzero(penalty.interior(theta))
        # An update reads the whole factor for one column. LAPACK works in blocks, far faster.
        if len(active) - self._count < 16 + len(active) // 8:
            return
        # Small coefficients are the likely ones to leave, and late columns are cheap to remove.
        active = active[np.argsort(-np.abs(theta[active]) * self._H.diagonal()[active] ** 0.5)]
        block = np.empty((len(active), len(active)))
        for row, slot in zip(block, active.tolist(), strict=True):
            self._H[slot].take(active, out=row, mode="clip")
        diagonal = block.diagonal() + penalty.l2[active]
        np.fill_diagonal(block, diagonal)
        lower, failed = lapack.dpotrf(block.T, lower=True, overwrite_a=True, clean=False)
        if not failed and (lower.diagonal() ** 2 > _DEPENDENT * diagonal).all():
            self._count, self._replaced = len(active), self._replaced[:0]
            self._R[: self._count, : self._count] = lower.T
            self._members[: self._count] = active


def _grown(square: Floats, size: int) -> Floats:
    if size <= len(square):
        return square
    # Room to grow spares copies, at a third more memory.
    larger = np.empty((size + size // 6 + 8,) * 2)
    larger[: len(square), : len(square)] = square
    return larger
