"""A quadratic model held as a Gram matrix, with a Cholesky factor of its active part."""

from contextlib import suppress

import numpy as np
from scipy.linalg import lapack

from fitproof.arrays import Floats, Indices, are_equal, every, some
from fitproof.operators.curvature import Curvature
from fitproof.operators.design import Design
from fitproof.operators.matrix import BLOCK_ENTRIES
from fitproof.program.separable import Separable
from fitproof.solvers.steps.quadratic import Quadratic
from fitproof.threads import split

# A column with less than this share of its square outside the others' span multiplies an imbalance
# by a thousand or more on its way to the coefficients. With the second, it is their rounding.
DELICATE, _DEPENDENT = 1e-3, 1e-12
# The kernel appends so many columns in less time than it takes to call LAPACK.
_FEW_UPDATES = 40
# A sweep costs about as much as an update or two.
_MOST_SWEEPS = 30
# A square of the first side takes 1 MB. It is given so many spare rows at the most.
_LARGE, _MOST_SPARE = 360, 40
# In place of the members' marks, which the kernel otherwise keeps up to date.
_STALE = np.zeros(0, bool)


class GramQuadratic(Quadratic):
    """Minimised exactly, so ill-conditioning costs no time."""

    is_exact = True

    def __init__(self, design: Design, curvature: Curvature, gram: Floats | None = None) -> None:
        super().__init__(design, curvature)
        self._H = np.ascontiguousarray(curvature.gram(design) if gram is None else gram)
        self._R = np.empty((0, 0))
        self._members, self._count = np.empty(0, np.int64), 0
        self._ridge = np.zeros(len(self._H))
        self._replaced: Indices = np.empty(0, np.intp)
        self._inside = _STALE

    def towards(self, other: "GramQuadratic", share: float) -> "GramQuadratic":
        """The model that lies this share of the way to another, for steps alone."""
        size = self.design.shape[1]
        gram = other._H[:size, :size] - self._H[:size, :size]
        gram *= share
        gram += self._H[:size, :size]
        return GramQuadratic(self.design, other.curvature, gram)

    @property
    def refresh_cost(self) -> float:
        # A product for each column, but a matrix product does some tens in the time of one pass.
        return self.design.shape[1] / 30

    @property
    def is_delicate(self) -> bool:
        members = self._members[: self._count]
        pivots = self._R.diagonal()[: self._count]
        return some(pivots * pivots < DELICATE * self._H.diagonal()[members])

    def change_columns(self, design: Design, slots: Indices) -> Quadratic:
        size = design.shape[1]
        # By symmetry, the whole matrix costs as much as half its rows.
        if 2 * len(slots) > size or (rows := self.curvature.gram_rows(design, slots)) is None:
            return GramQuadratic(design, self.curvature)
        self._replaced = np.append(self._replaced, slots)
        self._grow("_H", self.design.shape[1], size)
        self.design = design
        self._ridge = np.append(self._ridge, np.zeros(size - len(self._ridge)))
        self._H[slots, :size], self._H[:size, slots] = rows, rows.T
        return self

    def minimize(
        self, theta: Floats, gradient: Floats, penalty: Separable, allowed: Floats
    ) -> Floats:
        self.move(x := theta.copy(), gradient.copy(), penalty, allowed)
        return x

    def move(self, theta: Floats, gradient: Floats, penalty: Separable, allowed: Floats) -> None:
        """As `minimize`, in place. The gradient becomes the model's at the minimum."""
        from fitproof.kernels.gram_descent import descend

        if not self._count and len(theta) > 2 * _FEW_UPDATES:
            self._find_members(theta, gradient, penalty)
        self._prepare_factor(theta, penalty)
        if len(self._inside) != len(theta) or len(self._replaced):
            self._inside, self._scratch = np.zeros(len(theta), bool), np.zeros((3, len(theta)))
            self._inside[self._members[: self._count]] = True
            self._inside[self._replaced], self._replaced = False, self._replaced[:0]
        factor = self._H, self._R, self._members, self._count, self._inside
        self._count = descend(*factor, theta, gradient, penalty.stacked, allowed, self._scratch)

    def _find_members(self, theta: Floats, gradient: Floats, penalty: Separable) -> None:
        """Sweep until no coefficient meets or leaves a kink, so that the factor changes little."""
        from fitproof.kernels.gram_descent import sweep

        order = np.arange(len(theta))
        for _ in range(_MOST_SWEEPS):
            if not sweep(self._H, order, theta, gradient, penalty.stacked):
                return

    def _prepare_factor(self, theta: Floats, penalty: Separable) -> None:
        """Make room, and factor afresh where updates would be slower or the ridge has changed."""
        if self._count and self._ridge is not penalty.l2:
            members = self._members[: self._count]
            if not are_equal(self._ridge[members], penalty.l2[members]):
                self._count, self._inside = 0, _STALE
        self._ridge = penalty.l2
        if len(self._R) < len(theta):
            self._grow("_R", self._count, len(theta))
            known, self._members = self._members[: self._count], np.empty(len(self._R), np.int64)
            self._members[: self._count] = known
        # An update reads the whole factor for one column. LAPACK works in blocks, far faster.
        if len(theta) - self._count < _FEW_UPDATES:
            return
        active = penalty.interior(theta).nonzero()[0]
        if len(active) - self._count < _FEW_UPDATES + len(active) // 8:
            return
        # Small coefficients are the likely ones to leave, and late columns are cheap to remove.
        active = active[np.argsort(-np.abs(theta[active]) * self._H.diagonal()[active] ** 0.5)]
        block = np.empty((len(active), len(active)))
        for rows in split(len(active), 1 + len(active) * len(self._H) // BLOCK_ENTRIES):
            self._H[active[rows]].take(active, axis=1, out=block[rows], mode="clip")
        diagonal = block.diagonal() + penalty.l2[active]
        np.fill_diagonal(block, diagonal)
        lower, failed = lapack.dpotrf(block.T, lower=True, overwrite_a=True, clean=False)
        if not failed and every(lower.diagonal() ** 2 > _DEPENDENT * diagonal):
            self._count, self._replaced, self._inside = len(active), self._replaced[:0], _STALE
            self._R[: self._count, : self._count] = lower.T
            self._members[: self._count] = active

    def _grow(self, name: str, used: int, size: int) -> None:
        """Make room in a square array, and keep its first rows and columns."""
        if size <= (old := len(getattr(self, name))):
            return
        # Room to grow spares moves.
        side = size + 8 + min(size // 6, _MOST_SPARE)
        if old > _LARGE:
            # In place, since beside its copy it could outweigh the data. NumPy refuses if it is
            # referred to from anywhere else.
            with suppress(ValueError):
                getattr(self, name).resize((side, side))
                square = getattr(self, name)
                for row in range(used - 1, 0, -1):
                    square[row, :used] = square.ravel()[row * old : row * old + used]
                return
        larger = np.empty((side, side))
        larger[:used, :used] = getattr(self, name)[:used, :used]
        setattr(self, name, larger)
