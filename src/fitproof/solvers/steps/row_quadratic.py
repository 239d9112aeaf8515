"""A quadratic model under a ridge, minimised in the space of its few rows."""

import numpy as np
from scipy.linalg import lapack

from fitproof.arrays import EPS, Floats, Indices, Mask, are_equal, every, norm
from fitproof.operators.curvature import Curvature
from fitproof.operators.design import Design
from fitproof.operators.in_place import add_product
from fitproof.program.separable import Separable
from fitproof.solvers.steps.line_search import backtrack
from fitproof.solvers.steps.quadratic import Quadratic
from fitproof.threads import checkpoint

# A path's next strength takes two or three, and a cold start a dozen.
_STEPS = 30
# Columns that are copied at a time: enough for BLAS's full speed.
_DEPTH = 256


class RowQuadratic(Quadratic):
    """For an elastic net with more active columns than rows.

    With H = AᵀA, the change r = A(x - θ) gives every slope, and under a ridge each slope gives its
    coefficient. So Newton's method finds r, with a matrix of the rows' square.
    """

    is_exact = True

    def __init__(self, design: Design, curvature: Curvature) -> None:
        super().__init__(design, curvature)
        n, self._first = design.shape[0], int(design.intercept)
        self._roots = np.sqrt(curvature.diagonal(n))
        # Aᵀ, with the intercept's direction taken out, and how far each column went along that.
        self._columns, self._means = np.empty((0, n)), np.empty(0)
        # A·diag(shares)·Aᵀ, which is updated as the shares change.
        self._gram, self._shares = np.zeros((n, n)), np.empty(0)
        self.change_columns(design, np.arange(self._first, design.shape[1]))

    @property
    def refresh_cost(self) -> float:
        return len(self._roots) / 30

    def change_columns(self, design: Design, slots: Indices) -> Quadratic:
        self.design, slots = design, slots[slots >= self._first]
        at, more = slots - self._first, design.shape[1] - self._first - len(self._means)
        if more:
            self._columns = np.concatenate([self._columns, np.zeros((more, len(self._roots)))])
            self._means, self._shares = (np.pad(a, (0, more)) for a in (self._means, self._shares))
        shares = self._shares.copy()
        shares[at] = 0
        self._weigh(shares)
        for part in _blocks(at):
            block, level = design.columns(part + self._first).dense().T * self._roots, self._level
            self._means[part] = means = block @ level
            self._columns[part] = block - np.outer(means, level)
        return self

    @property
    def _level(self) -> Floats:
        return self._roots * (self._first / (norm(self._roots) or 1.0))

    def _weigh(self, shares: Floats) -> None:
        changes = shares - self._shares
        changed = np.flatnonzero(np.abs(changes) > 4 * EPS * shares)
        if 2 * len(changed) > np.count_nonzero(shares):
            self._gram[:], changes, changed = 0, shares, np.flatnonzero(shares)
        for part in _blocks(changed):
            block = self._columns[part]
            add_product(self._gram, block.T, block * changes[part, None])
        self._shares = shares

    def minimize(
        self, theta: Floats, gradient: Floats, penalty: Separable, allowed: Floats
    ) -> Floats:
        first, A, length = self._first, self._columns, norm(self._roots)
        h, start = penalty.take(slice(first, None)), theta[first:]
        settle = gradient[0] / length if first else 0.0
        slopes, ridge = gradient[first:] - settle * self._means, h.l2

        def best(v: Floats) -> Floats:
            return h.project((v - np.minimum(np.maximum(v, -h.l1), h.l1)) / ridge)

        def dual(state: Floats) -> float:
            r, v = state[: A.shape[1]], state[A.shape[1] :]
            x = best(v)
            return float(r @ r / 2 + v @ (x - start)) - h.value(x)

        # The first step keeps the signs of θ. `state` holds r, and minus the slopes there.
        is_active, n = h.interior(start), A.shape[1]
        x = np.where(is_active, (-slopes - h.l1 * np.sign(start)) / ridge, start)
        state = np.concatenate([np.zeros(n), -slopes])
        misfit, face = (x - start) @ A, _face(start, is_active)
        for count in range(_STEPS):
            checkpoint()
            if (move := self._solve(is_active, ridge, misfit)) is None:
                break
            step, before = np.concatenate([move, -(A @ move)]), dual(state)
            found = backtrack(
                lambda share: state + share * step,  # noqa: B023
                dual,
                before if count else np.inf,
                allowance=8 * EPS * abs(before),
            )
            if found is None:
                break
            state, last = found.trial, face
            is_active = h.interior(x := best(state[n:]))
            misfit, face = (x - start) @ A - state[:n], _face(x, is_active)
            # On one face the equations are linear, so only rounding is then left.
            if are_equal(face, last) and found.length == 1:
                break
        return np.append(theta[:first] - (settle + self._means @ (x - start)) / length, x)

    def _solve(self, is_active: Mask, ridge: Floats, misfit: Floats) -> Floats | None:
        # Along a path the ridge changes by a factor, which leaves these shares as they are.
        unit = ridge.max()
        self._weigh(is_active * (unit / ridge))
        matrix = self._gram / unit
        matrix.flat[:: len(matrix) + 1] += 1
        move, failed = lapack.dposv(matrix.T, misfit, overwrite_a=True)[1:]
        return None if failed or not every(np.isfinite(move)) else np.asarray(move)


def _blocks(columns: Indices) -> list[Indices]:
    return [columns[k : k + _DEPTH] for k in range(0, len(columns), _DEPTH)]


def _face(x: Floats, is_active: Mask) -> Floats:
    """The kink that each coefficient is on, or else its side of zero."""
    return np.where(is_active, np.copysign(np.inf, x), x)
