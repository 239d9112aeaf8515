"""The interior-point method's Newton systems, by the structure of the transform."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from fitproof.arrays import EPS, Floats, Indices, Mask
from fitproof.lazy import lazy
from fitproof.operators.design import Design
from fitproof.operators.matrix import Product
from fitproof.operators.sparse_factors import symmetric_lu
from fitproof.operators.triangular import damped_cholesky
from fitproof.solvers.interior.piecewise.row_problem import NewtonSolve, RowProblem

# A row may be this much stiffer than the loss. Beyond that, rounding would hide the loss.
_STIFFEST = 1e10
# Damping just above rounding, so that a column which the loss does not see can be factored.
_FAINTEST = 1e-13


@dataclass(frozen=True, eq=False)
class SplitRows(RowProblem):
    """A row problem that keeps its kinked rows A apart from its squares, B = √bends·Z."""

    A: Design
    Z: Design
    bends: Floats

    @lazy
    def diagonal(self) -> Floats:
        """The quadratic part's diagonal, with a trace of damping where it is zero."""
        own = self.Z.squared_norms(self.bends) + self.ridge
        return np.where(own > 0, own, _FAINTEST * (own.mean() or 1.0))

    @lazy
    def _rows(self) -> Any:
        return self.A.compressed()

    @lazy
    def _caps(self) -> Floats:
        """The most stiffness each row may have. Its multiplier, step by step, does the rest."""
        seen = self.diagonal[self.diagonal > _FAINTEST * self.diagonal.max()]
        bends = np.maximum(self.diagonal, 1e-3 * np.median(seen))
        return np.asarray(_STIFFEST / np.maximum(self._rows.power(2) @ (1 / bends), 1e-250))

    def noise(self, theta: Floats) -> Floats:
        """How far from zero rounding can leave each kinked row."""
        sizes = np.abs(theta) + np.abs(theta).mean()
        return 64 * EPS * self.A.matrix.absolute_apply(sizes)

    def to_release(self, excess: Floats) -> Mask:
        """Which rows to take off their kinks, given how far each dual is beyond its slopes."""
        return excess > 0


@dataclass(frozen=True, eq=False)
class TrendRows(SplitRows):
    """A diagonal loss. A is the `chosen` differences of one order, then rows of one entry."""

    order: int
    chosen: Indices

    def newton(self, stiffness: Floats) -> NewtonSolve:
        from fitproof.kernels import trend

        m, n, k = len(self.chosen), len(self.ridge), self.order
        others = np.zeros(self.count)
        if m < self.count:
            others[m:] = np.minimum(stiffness[m:], self._caps[m:] / 10)
        bend = self.diagonal + self.A.squared_norms(others) if m < self.count else self.diagonal
        own, P, gains = self._spread(stiffness), np.zeros((k, k)), np.empty((n - k, k))
        trend.factor(bend, own, P, gains)
        first = _dense_solver(P)

        def solve(theta: Floats, z: Floats, u: Floats, shifted: Floats) -> tuple[Floats, ...]:
            gradient, shift = self.gradient(theta, z, u), self._spread(shifted)
            if m < self.count:
                gradient += self.A.adjoint(others * shifted)
            q, slopes, step, tops = np.zeros(k), np.empty(n - k), np.empty(n), np.empty(n - k)
            trend.sweep_back(gradient, own, shift, gains, q, slopes)
            trend.sweep_forward(own, shift, gains, first(-q), slopes, step, tops)
            # The recursion's own differences are right far below the rounding of the step.
            move = self.design.apply(step)
            move[:m] = tops[self.chosen]
            du = others * (move[: self.count] + shifted)
            du[:m] = slopes[self.chosen]
            return step, move, du

        return solve

    def noise(self, theta: Floats) -> Floats:
        noise = 64 * super().noise(theta)  # A stretch carries rounding from one end to the other.
        noise[: len(self.chosen)] = 0
        return noise

    def to_release(self, excess: Floats) -> Mask:
        padded = np.pad(excess, 1)  # One new knot relieves its neighbours too.
        is_peak = (excess > padded[:-2]) & (excess >= padded[2:])
        return np.where(np.arange(self.count) < len(self.chosen), is_peak, excess > 0)

    def _spread(self, values: Floats) -> Floats:
        every = np.zeros(len(self.ridge) - self.order)
        every[self.chosen] = values[: len(self.chosen)]
        return every


@dataclass(frozen=True, eq=False)
class FactoredRows(SplitRows):
    """Factors BᵀB + AᵀSA: dense, sparse, or sparse with a wide dense B by Woodbury's formula."""

    form: str

    @lazy
    def _gram(self) -> Any:
        if self.form == "dense":
            return self.Z.gram(self.bends)
        Z = self.Z.compressed()
        return Z.T @ sparse.diags_array(self.bends) @ Z

    def _factor(self, stiffness: Floats) -> Product:
        damping = self.ridge + _FAINTEST * self.diagonal
        if self.form == "dense":
            return _dense_solver(self._gram + self.A.gram(stiffness) + np.diag(damping))
        M = self._rows.T @ sparse.diags_array(stiffness) @ self._rows
        M = M + sparse.diags_array(damping + 4 * EPS * M.diagonal())
        if self.form == "sparse":
            return _sparse_solver(M + self._gram)
        inner = _sparse_solver(M + sparse.diags_array(1e-7 * self.diagonal))
        B = np.sqrt(self.bends)[:, None] * self.Z.dense()
        solved = inner(B.T)
        outer = _dense_solver(np.eye(len(B)) + B @ solved)

        def once(g: Floats) -> Floats:
            plain = inner(g)
            return plain - solved @ outer(B @ plain)

        def refined(g: Floats) -> Floats:
            step = once(g)
            for _ in range(2):
                step += once(g - M @ step - B.T @ (B @ step))
            return step

        return refined

    def newton(self, stiffness: Floats) -> NewtonSolve:
        capped = np.minimum(stiffness, self._caps)
        return self._newton_by(self._factor(capped), capped)


def _dense_solver(M: Floats) -> Product:
    """Cholesky's method, with the least damping that rounding asks for."""
    return damped_cholesky(M, (0, 1e-14, 1e-11, 1e-8, 1e-4))[0]


def _sparse_solver(M: Any) -> Product:
    solve: Product = symmetric_lu(M).solve
    return solve
