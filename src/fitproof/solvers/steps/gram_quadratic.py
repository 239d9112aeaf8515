"""A quadratic model held as a Gram matrix, with a Cholesky factor of its active part."""

from contextlib import suppress

import numpy as np

from fitproof.arrays import Floats, Indices, are_equal, every, some
from fitproof.operators.curvature import Curvature
from fitproof.operators.design import Design
from fitproof.operators.in_place import factor_corner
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
# Past this side, a second square can matter beside the data.
_SHARED = 512
# So many new rows are worked out at a time: enough for BLAS's full speed.
_PANEL = 96
# In place of the members' marks, which the kernel otherwise keeps up to date.
_STALE = np.zeros(0, bool)


class GramQuadratic(Quadratic):
    """Minimised exactly, so ill-conditioning costs no time.

    A matrix that rivals its data in size keeps only what is below the diagonal of its square, and
    the factor takes the rest. `_R` is then None.
    """

    is_exact = True

    def __init__(self, design: Design, curvature: Curvature, gram: Floats | None = None) -> None:
        super().__init__(design, curvature)
        self._H = np.ascontiguousarray(curvature.gram(design) if gram is None else gram)
        self._diagonal, self._may_share = self._H.diagonal().copy(), gram is None
        self._R: Floats | None = np.empty((0, 0))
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
        np.fill_diagonal(gram, self._diagonal + share * (other._diagonal - self._diagonal))
        between = GramQuadratic(self.design, other.curvature, gram)
        between._may_share = True
        if self._R is None or other._R is None:  # Above the diagonal, a factor was mixed in.
            between._R = None
        return between

    @property
    def _factor(self) -> Floats:
        return self._H if self._R is None else self._R

    @property
    def refresh_cost(self) -> float:
        # A product for each column, but a matrix product does some tens in the time of one pass.
        return self.design.shape[1] / 30

    @property
    def is_delicate(self) -> bool:
        members = self._members[: self._count]
        pivots = self._factor.diagonal()[: self._count]
        return some(pivots * pivots < DELICATE * self._diagonal[members])

    def change_columns(self, design: Design, slots: Indices) -> Quadratic:
        # By symmetry, the whole matrix costs as much as half its rows. But it needs more room.
        if 2 * len(slots) > design.shape[1] and not _is_large(design):
            return GramQuadratic(design, self.curvature)
        self.design = design
        for part in split(len(slots), -(-len(slots) // _PANEL)):
            if (rows := self.curvature.gram_rows(design, slots[part])) is None:
                return GramQuadratic(design, self.curvature)
            self._put_rows(slots[part], rows)
        self._replaced = np.append(self._replaced, slots)
        if _is_large(design) and 4 * len(slots) > self._count:  # Sweeps are quicker than updates.
            self._count, self._inside = 0, _STALE
        return self

    def _put_rows(self, slots: Indices, rows: Floats) -> None:
        if (size := rows.shape[1]) > (used := len(self._diagonal)):
            self._grow("_H", used, size)
            self._ridge = np.append(self._ridge, np.zeros(size - used))
            self._diagonal = np.append(self._diagonal, np.zeros(size - used))
        self._diagonal[slots] = rows[np.arange(len(slots)), slots]
        if self._R is not None:
            self._H[slots, :size], self._H[:size, slots] = rows, rows.T
            return
        for j, row in zip(slots.tolist(), rows, strict=True):
            self._H[j, :j], self._H[j + 1 : size, j] = row[:j], row[j + 1 :]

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
        apart = self._diagonal if self._R is None else self._diagonal[:0]
        factor = self._H, apart, self._factor, self._members, self._count, self._inside
        self._count = descend(*factor, theta, gradient, penalty.stacked, allowed, self._scratch)

    def _find_members(self, theta: Floats, gradient: Floats, penalty: Separable) -> None:
        """Sweep until no coefficient meets or leaves a kink, so that the factor changes little."""
        from fitproof.kernels.gram_descent import gather, sweep

        order = np.arange(len(theta))
        if self._R is None:  # There is no factor yet, so the matrix can have its whole square.
            gather(self._H, order, order, self._H)
            self._H[order, order] = self._diagonal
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
        if (size := len(theta)) > len(self._members):
            if self._R is not None and self._may_share and _is_large(self.design):
                self._R, self._count, self._inside = None, 0, _STALE
            if self._R is not None:
                self._grow("_R", self._count, size)
            known, self._members = self._members[: self._count], np.empty(size, np.int64)
            self._members[: self._count] = known
        # An update reads the whole factor for one column. LAPACK works in blocks, far faster.
        if len(theta) - self._count < _FEW_UPDATES:
            return
        active = penalty.interior(theta).nonzero()[0]
        if len(active) - self._count < _FEW_UPDATES + len(active) // 8:
            return
        # Small coefficients are the likely ones to leave, and late columns are cheap to remove.
        order = np.argsort(-np.abs(theta[active]) * self._diagonal[active] ** 0.5)
        self._factorise(active[order], penalty.l2)

    def _factorise(self, active: Indices, ridge: Floats) -> None:
        """In place. From a dependent column on, it leaves the rest to the kernel."""
        from fitproof.kernels.gram_descent import gather

        R, count, places = self._factor, len(active), np.full(len(self._diagonal), -1)
        places[active] = np.arange(count)
        self._members[:count] = active
        gather(self._H, self._members[:count], places, R)
        np.fill_diagonal(R[:count, :count], diagonal := self._diagonal[active] + ridge[active])
        count = factor_corner(R, count)
        is_firm = R.diagonal()[:count] ** 2 > _DEPENDENT * diagonal[:count]
        self._count = count if every(is_firm) else int(is_firm.argmin())
        self._replaced, self._inside = self._replaced[:0], _STALE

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


def _is_large(design: Design) -> bool:
    """Whether its Gram matrix rivals it in size."""
    return design.shape[1] > _SHARED and 4 * design.shape[1] ** 2 > design.matrix.stored
