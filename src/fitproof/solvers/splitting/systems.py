"""Linear systems in θ: Newton's, and the one that restores linear constraints."""

import numpy as np
from scipy import sparse

from fitproof.arrays import Floats
from fitproof.operators.curvature import Diagonal
from fitproof.operators.design import Design
from fitproof.operators.hessian import conjugate_gradients
from fitproof.operators.stacked import Stacked
from fitproof.operators.triangular import damped_cholesky
from fitproof.solvers.splitting.blocks import Bend, EntryBlock
from fitproof.solvers.splitting.saddle import Saddle

Terms = list[tuple[Design, Bend]]


def factored(terms: Terms, ridge: Floats, g: Floats) -> Floats:
    """Solve (Σ Aᵀ·bend·A + diag(ridge)) d = g by Cholesky's method."""
    H = np.diag(ridge)
    for design, bend in terms:
        H += _gram(bend, design)
    scale = 1 / np.sqrt(np.maximum(H.diagonal(), ridge))
    H *= scale
    H *= scale[:, None]
    np.fill_diagonal(H, 1)
    solve, is_definite = damped_cholesky(H.T, (1e-15, 1e-12, 1e-9, 1e-6))
    return np.asarray(scale * solve(scale * g)) if is_definite else 0 * g


def iterated(terms: Terms, ridge: Floats, g: Floats) -> Floats:
    """Solve the same system roughly, from products."""

    def times(d: Floats) -> Floats:
        return sum((A.adjoint(bend.times(A.apply(d))) for A, bend in terms), ridge * d)

    squares = (A.squared_norms(bend.weight * bend.base.diagonal(A.shape[0])) for A, bend in terms)
    diagonal = sum(squares, ridge)
    enough = 0.02 * np.sqrt(diagonal * np.mean(g * g / diagonal))
    return conjugate_gradients(times, g, diagonal, enough, limit=300).direction


def restored(saddle: Saddle, theta: Floats) -> Floats:
    """The nearest θ that meets the binding linear constraints, moving no zero and no bound."""
    linear = [
        b
        for b in saddle.blocks
        if isinstance(b, EntryBlock) and b.piece.is_constraint and b.limit is None
    ]
    if not linear:
        return theta
    h, A = saddle.program.penalty, Stacked([block.design for block in linear])
    misses, binds = [], []
    for block in linear:
        function, z = block.piece.function, block.piece.argument(theta)
        misses.append(z)
        binds.append(
            (function.violation(z) > 0)
            | np.isinf(np.where(block.u > 0, function.high, function.low)) & (block.u != 0)
        )
    rows, freedom = np.concatenate(binds), saddle.unit**2 * h.interior(theta)

    def move(forces: Floats) -> Floats:
        return freedom * A.adjoint(rows * forces)

    sizes = np.concatenate([saddle.row_moves(block) for block in linear]) ** 2
    miss = rows * np.concatenate(misses)
    step = conjugate_gradients(lambda f: rows * A.apply(move(f)), miss, sizes, None, limit=100)
    return h.project(theta - move(step.direction)) if step.solved else theta


def _gram(bend: Bend, design: Design) -> Floats:
    """Aᵀ·bend·A."""
    base, whole = bend.base, design
    if isinstance(base, Diagonal) and base.weights is not None:
        rows = np.flatnonzero(base.weights)
        if 0 < len(rows) < len(base.weights) / 2 and design.matrix.holds_data:
            base, design = Diagonal(base.weights[rows]), design.rows(rows)
    gram = bend.weight * base.gram(design)
    if bend.lost is not None and bend.groups is not None:
        normals = sparse.csr_array((bend.lost, (bend.groups, np.arange(len(bend.lost)))))
        if whole.matrix.is_sparse and whole.matrix.is_explicit:
            images = normals @ whole.compressed()
            gram -= (images.T @ images).toarray()
        else:
            for first in range(0, normals.shape[0], 64):
                images = whole.adjoint(normals[first : first + 64].toarray())
                gram -= images.T @ images
    if bend.added is not None:
        image = whole.adjoint(bend.added)
        gram += np.outer(image, image)
    return gram
