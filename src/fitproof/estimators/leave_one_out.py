"""A ridge's residual at each row when that row is left out, for many alphas from one factoring.

It is the ordinary residual over 1 - leverage.
"""

from collections.abc import Callable, Iterable
from contextlib import nullcontext
from typing import Any

import numpy as np
from scipy import linalg
from scipy.linalg import blas

from fitproof.arrays import EPS, Floats, every
from fitproof.errors import InputError
from fitproof.estimators.shifted_inverses import LARGE_SIDE, shifted_inverses
from fitproof.estimators.spectrum import centred_root
from fitproof.models.components.decomposition import SAFE_SHARE
from fitproof.models.components.singular import singular_pairs
from fitproof.operators.curvature import Diagonal
from fitproof.operators.dense import DenseMatrix
from fitproof.operators.design import Design
from fitproof.operators.hessian import Hessian
from fitproof.operators.matrix import BLOCK_ENTRIES, Matrix
from fitproof.operators.triangular import DATA_ROUNDING
from fitproof.threads import own_threads, split

# A square factor of this side takes 800 MB, and its SVD minutes.
_LARGEST_SIDE = 10_000
_FEW_FOR_THREADS = 800
# A row with less than this part in a relation among the rows is there by rounding alone.
_LEAK = 1e-11
# An SVD holds some seven squares of the columns. With fewer rows a column, they rival the data.
_ROWS_FOR_SVD = 10
# The least share that a subtraction may leave.
_CANCELLED = 1e-3
# Sparse rows are slow to write out, so their Gram matrix serves until some seven digits are left.
_SPARSE_SHARE = 1e-9
# Rows or columns that are multiplied at a time. The fewest lose little of BLAS's speed.
_SHALLOW, _DEEP = 48, 256

# Is given some rows, and their residuals as an array over those rows, targets and alphas.
Take = Callable[[Any, Floats], None]
# The coefficients on all rows, for a target and the place of an alpha.
Coefficients = Callable[[int, int], Floats]


def left_out_residuals(
    X: Matrix,
    Y: Floats,
    weights: Floats,
    alphas: Floats,
    intercept: bool,
    take: Take,
) -> Coefficients | None:
    """Hand blocks of rows to `take`, with an array over those rows, targets and alphas.

    All at once, they would outweigh narrow data. A row of weight zero is in no block. Gives the
    coefficients too, where they come at no cost.
    """
    rows = np.flatnonzero(weights)
    if len(rows) < 2:
        raise InputError("Leaving one row out needs 2 rows or more, but there is 1 sample.")
    if min(len(rows), X.shape[1]) > _LARGEST_SIDE:
        raise InputError(
            f"Leaving one row out needs at most {_LARGEST_SIDE:,} rows or that many columns, but "
            f"X is {X.shape[0]:,} × {X.shape[1]:,}. Give a number of folds as cv."
        )
    X.require_finite()
    if len(rows) < len(Y):
        X, Y, weights = X.rows(rows), Y[rows], weights[rows]
    design = Design.of(X, intercept, weights)
    Y = Y - intercept * np.average(Y, axis=0, weights=weights)
    method = _by_columns if len(rows) > design.shape[1] else _by_rows
    # BLAS's threads gain nothing on a small factor, and would spin beside those that read the rows.
    with own_threads() if min(design.shape) < _FEW_FOR_THREADS else nullcontext():
        return method(design, Y, weights, alphas, lambda at, found: take(rows[at], found))


def _runs(long: int, short: int) -> list[slice]:
    """Blocks of the longer side, a few of which fit beside a square of the shorter in X's room."""
    return split(long, -(-long // min(max((long - short) // 8, _SHALLOW), _DEEP)))


def _by_columns(
    design: Design, Y: Floats, weights: Floats, alphas: Floats, take: Take
) -> Coefficients | None:
    X, shares = design.matrix, design.intercept * weights / weights.sum()
    (n, p), means = X.shape, X.adjoint(shares)
    slopes = X.adjoint(np.ascontiguousarray(weights * Y.T)).T
    runs, roots, found = _runs(n, p), np.sqrt(weights)[:, None], None

    def centred() -> Iterable[Floats]:
        return (X.rows(rows).dense() - means for rows in runs)

    def gram() -> Any:
        pairs = zip(centred(), runs, strict=True)
        return _gram((np.multiply(each, roots[rows], out=each).T for each, rows in pairs), p)

    if n < _ROWS_FOR_SVD * p and p >= LARGE_SIDE and not X.is_sparse:
        found = shifted_inverses(gram, alphas, slopes, centred)
    if found is not None:
        solved, forms = found
        for block, rows in zip(centred(), runs, strict=True):
            fitted = np.tensordot(block, solved, 1)
            take(rows, _left_out(Y[rows], fitted, shares[rows], weights[rows], forms[rows]))
        return lambda target, k: solved[:, target, k]
    root = centred_root(Hessian(design, Diagonal(weights)).factor(), design.intercept)
    values, axes = singular_pairs(root, DATA_ROUNDING) if len(root) else (np.empty(0), root)
    means, inverse = axes @ means, 1 / (values[:, None] ** 2 + alphas)
    coefficients = (axes @ slopes)[:, :, None] * inverse[:, None]
    for rows in split(n, 1 + n * (p + Y.shape[1] * len(alphas)) // BLOCK_ENTRIES):
        scores = X.rows(rows).dense() @ axes.T - means
        fitted = np.tensordot(scores, coefficients, 1)
        take(rows, _left_out(Y[rows], fitted, shares[rows], weights[rows], scores**2 @ inverse))
    return None


def _left_out(Y: Floats, fitted: Floats, shares: Floats, weights: Floats, forms: Floats) -> Floats:
    """A row's leverage is its share of the intercept, and its weight times its quadratic form."""
    leverage = shares[:, None] + weights[:, None] * forms
    return np.asarray((Y[:, :, None] - fitted) / np.maximum(1 - leverage, EPS)[:, None])


def _by_rows(
    design: Design, Y: Floats, weights: Floats, alphas: Floats, take: Take
) -> Coefficients | None:
    """Leverages are near 1 here, so 1 - leverage is found with no subtraction."""
    roots = np.sqrt(weights)[:, None]
    residuals, duals = _by_inverses(design, Y, roots, alphas) or _by_basis(design, Y, roots, alphas)
    take(slice(None), residuals)
    return lambda target, k: design.matrix.adjoint(roots[:, 0] * duals[:, target, k])


def _gram(blocks: Iterable[Floats], size: int) -> Any:
    """ΣBBᵀ over the blocks, in Fortran's order. Only the lower triangle is filled."""
    gram = np.zeros((size, size), order="F")
    for block in blocks:
        is_turned = block.flags.c_contiguous
        given = block.T if is_turned else block
        gram = blas.dsyrk(1.0, given, 1.0, gram, trans=is_turned, lower=1, overwrite_c=1)
    return gram


def _row_gram(matrix: Matrix, roots: Floats) -> Any:
    """BBᵀ for the weighted rows B, in Fortran's order. Only the lower triangle is sure."""
    n, p = matrix.shape
    if matrix.is_sparse:
        return ((B := matrix.compressed().multiply(roots)) @ B.T).toarray(order="F")
    if isinstance(matrix, DenseMatrix) and n < LARGE_SIDE:
        return (matrix.row_gram(np.ones(p)) * roots * roots.T).T
    return _gram((matrix.columns(np.arange(p)[at]).dense() * roots for at in _runs(p, n)), n)


def _by_inverses(
    design: Design, Y: Floats, roots: Floats, alphas: Floats
) -> tuple[Floats, Floats] | None:
    """The left-out residuals and the duals, from (BBᵀ + αI)⁻¹. None if that is unsafe."""
    r = roots[:, 0]

    def gram() -> Any:
        K = _row_gram(design.matrix, roots)
        # Centring empties this direction, which the intercept takes out anyway.
        fill = design.intercept * K.trace() / len(r) / (r @ r)
        return blas.dsyr(fill, r, lower=1, a=K, overwrite_a=1)

    if (found := shifted_inverses(gram, alphas, np.hstack([roots * Y, roots]))) is None:
        return None
    solved, own = found
    left, even = solved[:, :-1], solved[:, -1] * design.intercept / (r @ solved[:, -1])
    kept = own - even * solved[:, -1]
    if not every(kept >= _CANCELLED * own):
        return None
    duals = left - even[:, None] * np.tensordot(r, left, 1)
    return duals / (roots * kept)[:, None], duals


def _by_basis(design: Design, Y: Floats, roots: Floats, alphas: Floats) -> tuple[Floats, Floats]:
    """The same from a whole basis of the rows, of all that the intercept leaves."""
    matrix, first = design.matrix, int(design.intercept)
    gram = _row_gram(matrix, roots)
    # The Gram matrix errs by a share of its largest variance, which the centring may have hidden.
    largest, blur = gram.diagonal().max(), DATA_ROUNDING
    # The reflection I - vvᵀ takes the intercept's column to the first axis.
    v = roots[:, 0] + np.linalg.norm(roots) * (np.arange(len(roots)) == 0)
    v *= np.sqrt(2 / (v @ v))
    image = blas.dsymv(1.0, gram, v, lower=1)
    gram = blas.dsyr2(-1.0, v, image - (v @ image) / 2 * v, lower=1, a=gram, overwrite_a=1)
    gram = np.asfortranarray(gram[first:, first:])
    squares, turn = linalg.eigh(gram, overwrite_a=True, driver="evd", check_finite=False)
    largest = max(squares[-1], largest)
    safe = _SPARSE_SHARE if matrix.is_sparse else SAFE_SHARE
    if not squares[0] + alphas.min() >= safe * largest:
        (n, p), triangle = matrix.shape, np.empty((0, len(squares)))
        for at in split(p, -(-p // max(4 * n, _DEEP))):
            B = matrix.columns(np.arange(p)[at]).dense() * roots
            B = B[first:] - np.outer(v[first:], v @ B)
            triangle = np.asarray(np.linalg.qr(np.vstack([triangle, B.T]), "r"))
        turn, values, _ = linalg.svd(triangle.T)
        squares, blur = values**2, DATA_ROUNDING**2
    # Repeated rows leave a residual that no alpha shrinks. Its rounding must not reach the other
    # rows, whose own residuals may be smaller still.
    basis, is_null = np.outer(-v, v[first:] @ turn), squares <= blur * largest
    basis[first:] += turn
    is_apart = np.linalg.norm(basis[:, is_null], axis=1) < _LEAK
    basis[np.ix_(is_apart, is_null)] = 0
    kept = alphas / (np.where(is_null, 0, squares)[:, None] + alphas)
    parts = (basis.T @ (roots * Y))[:, :, None] * kept[:, None]
    residuals = np.tensordot(basis, parts, 1) / (roots * (basis**2 @ kept))[:, None]
    parts[is_null] = 0
    return residuals, np.tensordot(basis, parts / alphas, 1)
