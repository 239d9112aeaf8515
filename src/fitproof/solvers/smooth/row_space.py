"""Smooth problems with more columns than rows, solved in the space that the rows span."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from fitproof.arrays import EPS, Floats, Indices, norm
from fitproof.operators.dense import DenseMatrix
from fitproof.operators.design import Design
from fitproof.program.point import Point
from fitproof.program.program import Program
from fitproof.program.separable import Separable
from fitproof.solvers.smooth.least_squares import DirectLeastSquares
from fitproof.solvers.smooth.newton import Newton
from fitproof.solvers.solver import Solver, not_smooth
from fitproof.threads import split, sum_threads

# Eigenvalues of a Gram matrix within this factor of the largest keep ten digits.
_SAFE_CONDITION = 1e6


@dataclass(frozen=True, eq=False)
class _Reduction:
    """B = T Qᵀ for the scaled columns B = Z[:, columns]·scale, with Q's columns orthonormal."""

    columns: Indices
    others: Indices
    scale: Floats
    times_Q: Callable[[Floats], Floats]
    solver: Solver


class RowSpace(Solver):
    """A ridge answer lies in the rows' span, so n unknowns will do. With no ridge: least norm."""

    name = "row_space"
    description = "a smooth solve in the span of the rows, for more columns than rows"
    _reduction: _Reduction | None = None

    @classmethod
    def decline(cls, program: Program) -> str | None:
        loss = program.loss
        n, p = loss.design.matrix.shape
        if not loss.design.matrix.is_explicit:
            return "it would make an operator dense"
        if p <= n:
            return "there are no more columns than rows"
        if loss.design.matrix.is_sparse and not loss.design.is_factorable:
            return "it would make sparse data dense"
        return not_smooth(program)

    def run(self, program: Program, start: Point, tol: float) -> Iterator[Point]:
        penalty = program.penalty
        loss, ridge = self.loss, penalty.l2
        first = int(loss.design.intercept)
        columns = np.flatnonzero(ridge) if penalty.has_l2 else np.arange(first, loss.size)
        strength = float(ridge.max())
        scale = np.sqrt(strength / ridge[columns]) if strength else np.ones(len(columns))
        reduction = self._reduce(columns, scale)
        inner, free = reduction.solver.loss, len(reduction.others)
        inner_ridge = np.where(np.arange(inner.size) < free, 0.0, strength)
        inner_penalty = Separable.none(inner.size).weighted(l2=inner_ridge)
        origin = np.append(start.theta[reduction.others], np.zeros(inner.size - free))
        for point in reduction.solver.run(Program(inner, inner_penalty), inner.at(origin), tol):
            theta = np.empty(loss.size)
            theta[reduction.others] = point.theta[:free]
            theta[columns] = reduction.scale * reduction.times_Q(point.theta[free:])
            yield loss.at(theta)

    def _reduce(self, columns: Indices, scale: Floats) -> _Reduction:
        known, loss = self._reduction, self.loss
        same = known is not None and np.array_equal(known.columns, columns)
        if known and same and np.allclose(known.scale, scale, rtol=8 * EPS, atol=0):
            return known
        uncentred = norm(loss.uncentred_norms[columns] * scale)
        weights = loss.function.weights
        noise = 8 * EPS * uncentred / (1 if weights is None else np.sqrt(weights.mean()))
        T, times_Q = _by_gram(loss.design, columns, scale, noise) or _by_svd(
            loss.design.columns(columns).dense() * scale, noise
        )
        others = np.setdiff1d(np.arange(loss.size), columns)
        free = loss.design.columns(others).matrix.dense()
        matrix = DenseMatrix(np.hstack([free, T]))
        inner = loss.on(Design(matrix, loss.design.intercept, np.zeros(matrix.shape[1])))
        solver = DirectLeastSquares(inner) if inner.is_quadratic else Newton(inner)
        self._reduction = _Reduction(columns, others, scale, times_Q, solver)
        return self._reduction


Factors = tuple[Floats, Callable[[Floats], Floats]]


def _by_gram(design: Design, columns: Indices, scale: Floats, noise: float) -> Factors | None:
    """T and Q from the eigenvectors of BBᵀ, if that loses few digits."""

    def of_block(part: slice) -> Floats:
        block = design.columns(columns[part]).dense() * scale[part]
        return block @ block.T

    def adjoint(u: Floats) -> Floats:
        return design.adjoint(u)[..., columns] * scale

    values, vectors = np.linalg.eigh(
        sum_threads(of_block, split(len(columns), len(columns) // 1024))
    )
    kept = values > values[-1] / _SAFE_CONDITION
    # Centring leaves one direction empty. Any other faint one needs the slower method.
    if (~kept).sum() > 1 or np.linalg.norm(adjoint(vectors[:, ~kept].T)) > noise:
        return None
    vectors, lengths = vectors[:, kept], np.sqrt(values[kept])
    return vectors * lengths, lambda t: adjoint(vectors @ (t / lengths))


def _by_svd(B: Floats, noise: float) -> Factors:
    Q, lengths, vectors = np.linalg.svd(B.T, full_matrices=False)
    rank = int((lengths > noise).sum())
    return vectors[:rank].T * lengths[:rank], lambda t: Q[:, :rank] @ t
