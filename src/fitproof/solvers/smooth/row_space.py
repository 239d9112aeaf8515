"""Smooth problems with more columns than rows, solved in the space that the rows span."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from fitproof.arrays import EPS, Floats, Indices, norm
from fitproof.operators.chosen_rows import ChosenRows
from fitproof.operators.dense import DenseMatrix
from fitproof.operators.design import Design
from fitproof.program.point import Point, SmoothLoss
from fitproof.program.program import Program
from fitproof.program.separable import Separable
from fitproof.solvers.smooth.least_squares import DirectLeastSquares
from fitproof.solvers.smooth.newton import Newton
from fitproof.solvers.smooth.ridged import is_better_iterated, is_settled
from fitproof.solvers.solver import Solver, not_smooth

# Eigenvalues of a Gram matrix within this factor of the largest keep ten digits.
_SAFE_CONDITION = 1e6
# With fewer rows or multiplications, single precision saves less than its corrections cost.
_ROUGH_ROWS, _ROUGH_WORK = 100, 1e8
# A correction that gains under two digits shows that single precision is too rough for the data.
_LEAST_GAIN = 100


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
    _is_first = True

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
        if is_better_iterated(loss, program.penalty):
            return "a ridge on such sparse data is solved sooner by iterating"
        return not_smooth(program)

    def run(self, program: Program, start: Point, tol: float) -> Iterator[Point]:
        penalty = program.penalty
        loss, ridge = self.loss, penalty.l2
        first = int(loss.design.intercept)
        # Any later solve is on a path, or needs more digits. The reduction serves both.
        is_first, self._is_first = self._is_first, False
        if is_first and is_settled(start, penalty, tol):
            yield start
            return
        if is_first and (direct := _by_rough_gram(loss, ridge, tol)):
            yield direct
            return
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
        others = np.delete(np.arange(loss.size), columns)
        free = loss.design.columns(others).matrix.dense()
        matrix = DenseMatrix(np.hstack([free, T]))
        inner = loss.on(Design(matrix, loss.design.intercept, np.zeros(matrix.shape[1])))
        solver = DirectLeastSquares(inner) if inner.is_quadratic else Newton(inner)
        self._reduction = _Reduction(columns, others, scale, times_Q, solver)
        return self._reduction


def _by_rough_gram(loss: SmoothLoss, ridge: Floats, tol: float) -> Point | None:
    """Ridge regression's dual (XXᵀ/ridge + 1/weights) u = offset + b, where Σu = 0 settles b.

    It is factored in single precision, and the answer is corrected from the data themselves.
    """
    matrix, first = loss.design.matrix, int(loss.design.intercept)
    n, is_ridge = matrix.shape[0], ridge[first:].all() and not ridge[:first].any()
    is_costly = n >= _ROUGH_ROWS and n * matrix.stored > _ROUGH_WORK
    if not (isinstance(matrix, DenseMatrix) and loss.is_quadratic and is_ridge and is_costly):
        return None
    weights = loss.function.plain_curvature().diagonal(n)
    gram = matrix.row_gram(ridge[first:] ** -0.5, rough=True)
    gram += first * gram.trace() / n**2  # Centring empties a direction that Σu = 0 never takes.
    gram[np.diag_indices(n)] += 1 / weights
    factor, failed = lapack.dpotrf(gram.T, overwrite_a=True, clean=False)
    if failed:
        return None
    even = lapack.dpotrs(factor, np.ones(n))[0]
    u, theta, residual = np.zeros(n), np.zeros(loss.size), loss.offset
    assert residual is not None
    whole = last = norm(residual)
    while last > 0:
        step = lapack.dpotrs(factor, residual)[0]
        shift = -first * (u + step).sum() / even.sum()
        u += step + shift * even
        theta = np.append(theta[:first] + shift, -matrix.adjoint(u) / ridge[first:])
        residual = (point := loss.at(theta)).eta - u / weights
        # The coefficients' share of error can be above the residual's, so it goes digits further.
        if (size := norm(residual)) <= max(1e-3 * tol, 100 * EPS) * whole:
            return point
        last = size if size < last / _LEAST_GAIN else 0
    return None


Factors = tuple[Floats, Callable[[Floats], Floats]]


def _by_gram(design: Design, columns: Indices, scale: Floats, noise: float) -> Factors | None:
    """T and Q from the eigenvectors of BBᵀ, if that loses few digits."""

    def adjoint(u: Floats) -> Floats:
        return design.adjoint(u)[..., columns] * scale

    first, scales = int(design.intercept), np.zeros(design.shape[1])
    scales[columns] = scale
    if not isinstance(matrix := design.matrix, DenseMatrix | ChosenRows):
        matrix = DenseMatrix(matrix.dense())
    values, vectors = np.linalg.eigh(matrix.row_gram(scales[first:]) + scales[:first].sum() ** 2)
    kept = values > values[-1] / _SAFE_CONDITION
    # Centring and repeated rows leave directions empty. A faint one needs the slower method.
    if np.linalg.norm(adjoint(vectors[:, ~kept].T)) > noise:
        return None
    vectors, lengths = vectors[:, kept], np.sqrt(values[kept])
    return vectors * lengths, lambda t: adjoint(vectors @ (t / lengths))


def _by_svd(B: Floats, noise: float) -> Factors:
    Q, lengths, vectors = np.linalg.svd(B.T, full_matrices=False)
    rank = int((lengths > noise).sum())
    return vectors[:rank].T * lengths[:rank], lambda t: Q[:, :rank] @ t
