"""A ridge's residual at each row when that row is left out, for many alphas from one factoring.

It is the ordinary residual over 1 - leverage.
"""

from contextlib import nullcontext
from typing import Any

import numpy as np
from scipy import linalg
from scipy.linalg import blas, lapack

from fitproof.arrays import EPS, Floats, every
from fitproof.errors import InputError
from fitproof.estimators.spectrum import centred_root
from fitproof.models.components.decomposition import SAFE_SHARE
from fitproof.models.components.singular import singular_pairs
from fitproof.operators.curvature import Diagonal
from fitproof.operators.design import Design
from fitproof.operators.hessian import Hessian
from fitproof.operators.matrix import Matrix
from fitproof.operators.triangular import DATA_ROUNDING
from fitproof.threads import own_threads, split

# A square factor of this side takes 800 MB, and its SVD minutes.
_LARGEST_SIDE = 10_000
_FEW_FOR_THREADS = 500
# A row with less than this part in a relation among the rows is there by rounding alone.
_LEAK = 1e-11
# So many inverses take about as long as the eigenvectors, and a third of their memory.
_FEW_ALPHAS = 12
# Columns that are multiplied at a time, and the least share that a subtraction may leave.
_DEPTH, _CANCELLED = 256, 1e-3


def left_out_residuals(
    X: Matrix, Y: Floats, weights: Floats, alphas: Floats, intercept: bool
) -> Floats:
    """An array over rows, targets and alphas. A row of weight zero gets zero."""
    rows = np.flatnonzero(weights)
    if len(rows) < 2:
        raise InputError("Leaving one row out needs 2 rows or more, but there is 1 sample.")
    if min(len(rows), X.shape[1]) > _LARGEST_SIDE:
        raise InputError(
            f"Leaving one row out needs at most {_LARGEST_SIDE:,} rows or that many columns, but "
            f"X is {X.shape[0]:,} × {X.shape[1]:,}. Give a number of folds as cv."
        )
    X.require_finite()
    residuals = np.zeros((*Y.shape, len(alphas)))
    X, Y, weights = X if len(rows) == len(Y) else X.rows(rows), Y[rows], weights[rows]
    design = Design.of(X, intercept, weights)
    Y = Y - intercept * np.average(Y, axis=0, weights=weights)
    method = _by_columns if len(rows) > design.shape[1] else _by_rows
    # BLAS's threads gain nothing on a small factor, and would spin beside those that read the rows.
    with own_threads() if min(design.shape) < _FEW_FOR_THREADS else nullcontext():
        residuals[rows] = method(design, Y, weights, alphas)
    return residuals


def _by_columns(design: Design, Y: Floats, weights: Floats, alphas: Floats) -> Floats:
    root = centred_root(Hessian(design, Diagonal(weights)).factor(), design.intercept)
    values, axes = singular_pairs(root, DATA_ROUNDING) if len(root) else (np.empty(0), root)
    X, shares = design.matrix, design.intercept * weights / weights.sum()
    means, inverse = axes @ X.adjoint(shares), 1 / (values[:, None] ** 2 + alphas)
    slopes = axes @ X.adjoint(np.ascontiguousarray(weights * Y.T)).T
    coefficients = slopes[:, :, None] * inverse[:, None]
    residuals = np.empty((*Y.shape, len(alphas)))
    for rows in X.row_blocks():
        scores = X.rows(rows).dense() @ axes.T - means
        leverage = shares[rows, None] + weights[rows, None] * (scores**2 @ inverse)
        ordinary = Y[rows, :, None] - np.tensordot(scores, coefficients, 1)
        residuals[rows] = ordinary / np.maximum(1 - leverage, EPS)[:, None]
    return residuals


def _by_rows(design: Design, Y: Floats, weights: Floats, alphas: Floats) -> Floats:
    """Leverages are near 1 here, so 1 - leverage is found with no subtraction."""
    roots = np.sqrt(weights)[:, None]
    if len(alphas) <= _FEW_ALPHAS and (found := _by_inverses(design, Y, roots, alphas)) is not None:
        return found
    return _by_basis(design, Y, roots, alphas)


def _row_gram(matrix: Matrix, roots: Floats) -> Any:
    """BBᵀ for the weighted rows B, in Fortran's order. Only the lower triangle is sure."""
    n, p = matrix.shape
    if matrix.is_sparse:
        return ((B := matrix.compressed().multiply(roots)) @ B.T).toarray(order="F")
    gram = np.zeros((n, n), order="F")
    for at in split(p, -(-p // _DEPTH)):
        block = np.multiply(matrix.columns(np.arange(p)[at]).dense(), roots, order="C")
        gram = blas.dsyrk(1.0, block.T, 1.0, gram, trans=1, lower=1, overwrite_c=1)
    return gram


def _by_inverses(design: Design, Y: Floats, roots: Floats, alphas: Floats) -> Floats | None:
    """From (BBᵀ + αI)⁻¹, all in one square array. None where that would lose many digits."""
    K, r, n = _row_gram(design.matrix, roots), roots[:, 0], len(roots)
    if design.intercept:  # Centring empties this direction, which the intercept takes out anyway.
        K = blas.dsyr(K.trace() / n / (r @ r), r, lower=1, a=K, overwrite_a=1)
    diagonal, residuals = K.diagonal().copy(), np.empty((*Y.shape, len(alphas)))
    for k, alpha in enumerate(alphas):
        for j in range(n):  # The lower triangle stays, and the upper becomes R⁻¹.
            K[:j, j], K[j, j] = K[j, :j], diagonal[j] + alpha
        size = lapack.dlange("1", K)
        K, failed = lapack.dpotrf(K, clean=0, overwrite_a=1)
        if failed or not lapack.dpocon(K, size)[0] >= SAFE_SHARE:
            return None
        solved = lapack.dpotrs(K, np.hstack([roots * Y, roots]))[0]
        K, own = lapack.dtrtri(K, overwrite_c=1)[0], np.zeros(n)
        for j in range(n):
            own[: j + 1] += K[: j + 1, j] ** 2
        left, even = solved[:, :-1], solved[:, -1] * design.intercept / (r @ solved[:, -1])
        kept = own - even * solved[:, -1]
        if not every(kept >= _CANCELLED * own):
            return None
        residuals[:, :, k] = (left - np.outer(even, r @ left)) / (roots * kept[:, None])
    return residuals


def _by_basis(design: Design, Y: Floats, roots: Floats, alphas: Floats) -> Floats:
    """From a whole basis of the rows, of all that the intercept leaves."""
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
    if not (matrix.is_sparse or squares[0] + alphas.min() >= SAFE_SHARE * largest):
        B = matrix.dense() * roots
        triangle = np.asarray(np.linalg.qr((B[first:] - np.outer(v[first:], v @ B)).T, "r"))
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
    return np.asarray(np.tensordot(basis, parts, 1) / (roots * (basis**2 @ kept))[:, None])
