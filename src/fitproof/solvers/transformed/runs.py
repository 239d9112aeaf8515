"""Newton's method on the runs of fused coefficients that are neither zero nor at a bound."""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from fitproof.arrays import Floats, Indices
from fitproof.operators.dense import DenseMatrix
from fitproof.operators.design import Design
from fitproof.operators.hessian import Hessian
from fitproof.operators.implicit import ImplicitMatrix
from fitproof.operators.matrix import Matrix
from fitproof.operators.sparse import SparseMatrix
from fitproof.program.point import Point
from fitproof.solvers.transformed.chain import Chain
from fitproof.threads import checkpoint

# A walk factors the runs' Gram matrix again at each kink, here in 1e9 operations.
_MOST_FACTORED = 1500
# What a small factorisation costs in Python, as entries of a matrix product.
_OVERHEAD = 300_000


def newton_target(point: Point, chain: Chain, products: int) -> Floats:
    """A θ that lowers the loss's quadratic model, for the price of about this many products."""
    design, starts = point.loss.design, chain.runs(point.theta)
    small, levels = chain.merged(starts), point.theta[starts]
    lengths, free = np.diff(starts, append=len(point.theta)), small.h.interior(levels)
    count = int(free.sum())
    if count == 0:
        return point.theta
    members = np.flatnonzero(np.repeat(free, lengths))
    spread = sparse.csc_array(
        (np.ones(len(members)), members, np.append(0, np.cumsum(lengths[free]))),
        (len(point.theta), count),
    )
    budget = products * (design.matrix.stored + _OVERHEAD)
    # A walk that can pass fewer than five kinks gains less than conjugate gradients for that price.
    walks = budget // (count**3 // 20 + 20 * count**2 + _OVERHEAD)
    is_direct = design.matrix.is_explicit and count <= _MOST_FACTORED and walks >= 5
    hessian = Hessian(
        Design.of(_summed(design, spread, is_direct)), point.loss.function.curvature(point.eta)
    )
    gradient = spread.T @ point.gradient
    if is_direct:
        levels = _walk(small, levels, np.flatnonzero(free), hessian.gram, gradient, walks)
    else:
        force = -gradient - small.slope(levels)[free]
        if not hessian.design.matrix.is_explicit:
            hessian.diagonal = spread.T @ metric_of(point)
        levels[free] += hessian.iterate(force, small.h.l2[free], None, products).direction
    return np.repeat(levels, lengths)


def metric_of(point: Point) -> Floats:
    """A positive diagonal that resembles the loss's Hessian."""
    loss = point.loss
    squares, first = loss.norms**2, int(loss.design.intercept)
    if not loss.design.matrix.is_explicit:  # Its columns' lengths are only estimates.
        squares[first:] = squares[first:].mean()
    elif loss.design.matrix.is_sparse and not loss.is_quadratic:
        squares = np.maximum(loss.hessian(point).diagonal, 1e-6 * loss.stiffness(point) * squares)
    seen = (squares > 0) & ~loss.blank
    return np.where(seen, squares, 1e-4 * squares[seen].min() if seen.any() else 1.0)


def _summed(design: Design, spread: Any, is_direct: bool) -> Matrix:
    """The sum of each run's columns."""
    if design.matrix.is_explicit and design.matrix.is_sparse:
        return SparseMatrix(design.compressed() @ spread)
    if is_direct:
        used = design.columns(spread.indices.astype(np.intp)).dense()
        return DenseMatrix(np.add.reduceat(used, spread.indptr[:-1], axis=1))
    gather = spread.T
    return ImplicitMatrix(
        (design.shape[0], spread.shape[1]),
        lambda levels: design.apply(spread @ levels),
        lambda u: gather @ design.adjoint(u),
    )


def _walk(
    chain: Chain, levels: Floats, free: Indices, gram: Floats, gradient: Floats, limit: int
) -> Floats:
    """Minimise a quadratic in the free levels, fusing or holding each one that meets a kink."""
    owner = np.arange(len(levels))
    for _ in range(limit):
        checkpoint()
        bends = gram.diagonal() + chain.h.l2[free]
        damped = gram.copy()
        # Along a flat direction, damping gives a long step that ends on a kink.
        np.fill_diagonal(damped, np.where(bends > 0, bends * (1 + 1e-11), 1e-11 * bends.max()))
        direction, failed = lapack.dposv(damped.T, -gradient - chain.slope(levels)[free])[1:]
        if failed:
            break
        step = np.zeros(len(levels))
        step[free] = direction
        levels, share = chain.advance(levels, step)
        if share == 1:
            break
        gradient = gradient + share * (gram @ direction)
        starts = chain.runs(levels)
        run_of = np.searchsorted(starts, np.arange(len(levels)), "right") - 1
        chain, levels, owner = chain.merged(starts), levels[starts], run_of[owner]
        kept = np.flatnonzero(chain.h.interior(levels)[run_of[free]])
        if len(kept) == 0:
            break
        free, firsts = np.unique(run_of[free[kept]], return_index=True)
        gradient = np.add.reduceat(gradient[kept], firsts)
        for _ in range(2):
            gram = np.add.reduceat(gram[kept], firsts).T
    return levels[owner]
