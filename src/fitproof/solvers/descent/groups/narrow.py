"""A group lasso's path on a few dozen columns, with all the strengths of a stretch side by side.

One by one, each strength would pay for hundreds of calls. At the optimum of a quadratic model, each
group is t times its pull z, where (I + H·diag(t)) z = b, and t is zero or else ‖z‖ is its radius.
Newton's method finds each t from 1/‖z‖, which is nearly linear in it. No step is checked for
descent, so a strength that does not settle is left to block descent.
"""

import numpy as np

from fitproof.arrays import Floats, Mask
from fitproof.functions.smooth import RowSum
from fitproof.program.grouped import Grouped
from fitproof.program.least_squares import LeastSquares
from fitproof.program.point import SmoothLoss
from fitproof.threads import checkpoint

# Past the first, a strength's inverses cost as much as its sweeps. The second take 32 MB.
_MOST_COLUMNS, _MOST_PRODUCTS = 64, 1 << 22
# A likelihood's stretch spans about a decade, so that whole steps reach its end.
_STRETCH = 25
_STEPS, _MODELS = 25, 10
# The share of its radius that a pull may miss, and the most that an inverse may magnify rounding.
_BALANCED, _INFLATED = 1e-10, 1e6
# Keeps a step defined where two groups have the same columns.
_DAMPING = 1e-12


class NarrowPath:
    """For a norm of all but any intercept, given at a strength of one."""

    def __init__(self, loss: SmoothLoss, unit: Grouped) -> None:
        self._loss, self._first = loss, int(loss.design.intercept)
        self._used = used = np.r_[: self._first, np.flatnonzero(unit.scale)]
        self._scale = np.where(unit.scale > 0, unit.scale, 1.0)[used]
        present, self._groups = np.unique(unit.groups[used[self._first :]], return_inverse=True)
        self._factors, self._members = unit.factors[present], np.eye(len(present))[self._groups]
        if not loss.is_quadratic:
            self._columns = loss.design.transposed()[used] / self._scale[:, None]
            self._pairs = np.triu_indices(len(used))
            self._products = self._columns[self._pairs[0]] * self._columns[self._pairs[1]]

    @classmethod
    def of(cls, loss: SmoothLoss, unit: Grouped) -> "NarrowPath | None":
        (n, p), function = loss.design.shape, loss.function
        is_tame = isinstance(function, RowSum) and function.loss.is_self_concordant
        is_small = p <= _MOST_COLUMNS and (loss.is_quadratic or n * p * p <= 2 * _MOST_PRODUCTS)
        is_norm = unit.is_norm(int(loss.design.intercept)) and unit.scale.any() and not unit.has_l1
        is_suited = is_tame and is_small and is_norm and loss.design.matrix.is_explicit
        return cls(loss, unit) if is_suited else None

    def follow(self, strengths: Floats, start: Floats, tol: float) -> Floats:
        """A row of θ for each of the first strengths, which are positive."""
        loss, scale = self._loss, self._scale
        radii = np.outer(strengths, self._factors)
        x = np.tile(start[self._used] * scale, (len(radii), 1))
        if isinstance(loss, LeastSquares):
            H = loss.moments[np.ix_(self._used, self._used)] / np.outer(scale, scale)
            b = np.broadcast_to(-loss.moments[-1, self._used] / scale, x.shape)
            x, is_sound = self._minima(np.broadcast_to(H, (len(x), *H.shape)), b, radii, x)
            x = x[: _leading(is_sound)]
        else:
            found = [x[:1]]
            for first in range(0, len(radii), _STRETCH):
                found.append(self._stretch(own := radii[first:][:_STRETCH], found[-1][-1], tol))
                if len(found[-1]) < len(own):
                    break
            x = np.concatenate(found)[1:]
        thetas = np.zeros((len(x), loss.size))
        thetas[:, self._used] = x / scale
        return thetas

    def _stretch(self, radii: Floats, start: Floats, tol: float) -> Floats:
        """Proximal Newton's whole steps."""
        function, offset, (i, j) = self._loss.function, self._loss.offset, self._pairs
        assert isinstance(function, RowSum)
        x, open_ = np.tile(start, (len(radii), 1)), np.arange(len(radii))
        is_done = np.zeros(len(x), bool)
        for _ in range(_MODELS):
            checkpoint()
            eta = (before := x[open_]) @ self._columns
            slopes, bends = function.steering(eta if offset is None else eta + offset)
            H = np.empty((len(open_), len(start), len(start)))
            H[:, i, j] = H[:, j, i] = bends @ self._products.T
            b = np.vecdot(H, before[:, None]) - slopes @ self._columns.T
            x[open_], is_sound = self._minima(H, b, radii[open_], before)
            strides = np.abs(x[open_] @ self._columns - eta).max(axis=1) / function.unit
            # What a step leaves is about half its square, and the gap is linear in that.
            is_done[open_] = is_sound & (100 * strides * strides <= tol)
            open_ = open_[: _leading(is_sound)]
            if not len(open_ := open_[~is_done[open_]]):
                break
        return x[: _leading(is_done)]

    def _minima(self, H: Floats, b: Floats, radii: Floats, x: Floats) -> tuple[Floats, Mask]:
        """Of ½xᵀHx - b·x + Σ radius·‖x of the group‖, from these x; and which are right."""
        if not self._first:
            return self._of_groups(H, b, radii, x)
        means = H[:, 0, 1:] / H[:, 0, :1]
        within = H[:, 1:, 1:] - H[:, 1:, :1] * means[:, None]
        x, is_sound = self._of_groups(within, b[:, 1:] - b[:, :1] * means, radii, x[:, 1:])
        return np.column_stack([b[:, 0] / H[:, 0, 0] - np.vecdot(means, x), x]), is_sound

    def _of_groups(self, H: Floats, b: Floats, radii: Floats, x: Floats) -> tuple[Floats, Mask]:
        members, identity = self._members, np.eye(x.shape[1])
        t, x = np.sqrt((x * x) @ members) / radii, np.zeros(x.shape)
        open_, is_sound = np.arange(len(x)), np.zeros(len(x), bool)
        for _ in range(_STEPS):
            own, shares = H[open_], t[open_][:, self._groups]
            system = identity + own * shares[:, None]
            try:
                z = np.vecdot(inverse := np.linalg.inv(system), b[open_, None])
                squares = (z * z) @ members
                excess = np.sqrt(squares) / radii[open_] - 1
                is_active = (t[open_] > 0) | (excess > _BALANCED)
                errors = np.abs(excess * is_active).max(axis=1)
                inflation = (system.diagonal(0, 1, 2) * inverse.diagonal(0, 1, 2)).max(axis=1)
                x[open_], is_sound[open_] = (
                    shares * z,
                    (errors <= _BALANCED) & (inflation <= _INFLATED),
                )
                if not len(open_ := open_[goes_on := errors > _BALANCED]):
                    break
                pulls = z[goes_on, :, None] * members * is_active[goes_on, None]
                rates = pulls.mT @ (inverse[goes_on] @ (own[goes_on] @ pulls))
                diagonal = np.einsum("sgg->sg", rates)
                diagonal += _DAMPING * diagonal + (diagonal == 0)
                steps = np.linalg.solve(rates, (squares * excess * is_active)[goes_on, :, None])
            except np.linalg.LinAlgError:
                break
            t[open_] = np.maximum(t[open_] + steps[:, :, 0], 0)
        return x, is_sound


def _leading(holds: Mask) -> int:
    """For how many of the first it holds."""
    return len(holds) if holds.all() else int(holds.argmin())
