"""Smooth problems with more columns than rows, solved in the space that the rows span."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from fitproof.arrays import EPS, Floats, Indices, are_equal, every, norm, some
from fitproof.operators.chosen_rows import ChosenRows
from fitproof.operators.dense import DenseMatrix
from fitproof.operators.design import Design
from fitproof.operators.replicated import Replicated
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
# Eigenvectors cost the cube of the rows. For each class, a fit's products cost this for each entry.
_SPARED = 60

Reduced = tuple[Design, Callable[[Floats], Floats]]


@dataclass(frozen=True, eq=False)
class _Reduction:
    """B = T Qᵀ for the scaled columns B = Z[:, columns]·scale, with Q's columns orthonormal.

    The solver's loss is on the `others` and then T.
    """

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
        if _shared_data(loss, program.penalty.l2) is not None:
            return not_smooth(program)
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
        reduction = self._reduce(ridge, columns, scale)
        inner, free = reduction.solver.loss, len(reduction.others)
        inner_ridge = np.where(np.arange(inner.size) < free, 0.0, strength)
        inner_penalty = Separable.none(inner.size).weighted(l2=inner_ridge)
        origin = np.append(start.theta[reduction.others], np.zeros(inner.size - free))
        for point in reduction.solver.run(Program(inner, inner_penalty), inner.at(origin), tol):
            theta = np.empty(loss.size)
            theta[reduction.others] = point.theta[:free]
            theta[columns] = reduction.scale * reduction.times_Q(point.theta[free:])
            yield loss.at(theta)

    def _reduce(self, ridge: Floats, columns: Indices, scale: Floats) -> _Reduction:
        known, loss = self._reduction, self.loss
        same = known is not None and np.array_equal(known.columns, columns)
        if known and same and np.allclose(known.scale, scale, rtol=8 * EPS, atol=0):
            return known
        if (shared := _shared_data(loss, ridge)) is not None:
            design, times_Q = _spanned_for_classes(shared, columns, scale)
        else:
            lengths, weights = loss.uncentred_norms, loss.function.weights
            lengths = lengths / (1 if weights is None else np.sqrt(weights.mean()))
            design, times_Q = _spanned(loss.design, columns, scale, lengths)
        inner, others = loss.on(design), np.delete(np.arange(loss.size), columns)
        solver = DirectLeastSquares(inner) if inner.is_quadratic else Newton(inner)
        self._reduction = _Reduction(columns, others, scale, times_Q, solver)
        return self._reduction


def _spanned(design: Design, columns: Indices, scale: Floats, lengths: Floats) -> Reduced:
    """The other columns beside T, and the product with Q. `lengths` are those before centring."""
    noise = 8 * EPS * norm(lengths[columns] * scale)
    T, times_Q = _by_gram(design, columns, scale, noise) or _by_svd(
        design.columns(columns).dense() * scale, noise
    )
    free = design.columns(np.delete(np.arange(design.shape[1]), columns)).matrix.dense()
    matrix = DenseMatrix(np.hstack([free, T]))
    return Design(matrix, design.intercept, np.zeros(matrix.shape[1])), times_Q


def _shared_data(loss: SmoothLoss, ridge: Floats) -> Replicated | None:
    """Dense data on which all classes have one ridge, if one reduction for them all repays."""
    matrix = loss.design.matrix
    if not (isinstance(matrix, Replicated) and isinstance(matrix.base.matrix, DenseMatrix)):
        return None
    (n, p), count, first = matrix.base.matrix.shape, matrix.count, len(matrix.intercepts)
    if len(ridge) - first != p * count or n * n > _SPARED * count * (p - n):
        return None
    is_in_order = are_equal(matrix.copy[first:], np.tile(np.arange(count), p))
    table = ridge[first:].reshape(p, count)
    is_even = every(table == table[:, :1]) and every(table > 0) and not some(ridge[:first])
    return matrix if is_in_order and is_even else None


def _spanned_for_classes(matrix: Replicated, columns: Indices, scale: Floats) -> Reduced:
    """As `_spanned`. After the intercepts, each column's classes stand together."""
    base, count, lead = matrix.base, matrix.count, matrix.intercepts
    lengths = base.uncentred(np.sqrt(base.squared_norms(None)), base.shape[0])
    inner, times_Q = _spanned(base, matrix.source[columns[::count]], scale[::count], lengths)
    sources = np.arange(base.intercept, inner.shape[1])
    copy = np.concatenate([lead, np.tile(np.arange(count), len(sources))])
    design = Design.of(Replicated(inner, count, copy, np.append(0 * lead, sources.repeat(count))))
    return design, lambda t: times_Q(t.reshape(-1, count).T).T.ravel()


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
    return vectors * lengths, lambda t: adjoint(t / lengths @ vectors.T)


def _by_svd(B: Floats, noise: float) -> Factors:
    Q, lengths, vectors = np.linalg.svd(B.T, full_matrices=False)
    rank = int((lengths > noise).sum())
    return vectors[:rank].T * lengths[:rank], lambda t: t @ Q[:, :rank].T
