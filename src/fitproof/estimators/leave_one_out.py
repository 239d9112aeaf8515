"""A ridge's residual at each row when that row is left out, for many alphas from one factoring.

It is the ordinary residual over 1 - leverage.
"""

from contextlib import nullcontext

import numpy as np
from scipy import linalg

from fitproof.arrays import EPS, Floats
from fitproof.errors import InputError
from fitproof.estimators.spectrum import centred_root
from fitproof.models.components.decomposition import SAFE_SHARE
from fitproof.models.components.singular import singular_pairs
from fitproof.operators.curvature import Diagonal
from fitproof.operators.dense import DenseMatrix
from fitproof.operators.design import Design
from fitproof.operators.hessian import Hessian
from fitproof.operators.matrix import Matrix
from fitproof.operators.triangular import DATA_ROUNDING
from fitproof.threads import own_threads

# A square factor of this side takes 800 MB, and its SVD minutes.
_LARGEST_SIDE = 10_000
_FEW_FOR_THREADS = 500
# A row with less than this part in a relation among the rows is there by rounding alone.
_LEAK = 1e-11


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
    """Leverages are near 1 here.

    In a whole basis of the rows, 1 - leverage needs no subtraction.
    """
    roots = np.sqrt(weights)[:, None]
    basis = linalg.qr(roots)[0][:, int(design.intercept) :]  # All that the intercept leaves.
    matrix, scaled = design.matrix, roots * basis
    if matrix.is_sparse:
        gram = ((X := matrix.compressed()) @ X.T).toarray()
    else:
        dense = matrix if isinstance(matrix, DenseMatrix) else DenseMatrix(matrix.dense())
        gram = dense.row_gram(np.ones(matrix.shape[1]))
    squares, turn = linalg.eigh(scaled.T @ gram @ scaled, driver="evd", check_finite=False)
    # The Gram matrix errs by a share of its largest variance, which the centring may have hidden.
    largest = max(squares[-1], (weights * gram.diagonal()).max())
    blur = DATA_ROUNDING
    if not (matrix.is_sparse or squares[0] + alphas.min() >= SAFE_SHARE * largest):
        triangle = np.asarray(np.linalg.qr(matrix.dense().T @ scaled, "r"))
        turn, values, _ = linalg.svd(triangle.T)
        squares, blur = values**2, DATA_ROUNDING**2
    # Repeated rows leave a residual that no alpha shrinks. Its rounding must not reach the other
    # rows, whose own residuals may be smaller still.
    basis, is_null = basis @ turn, squares <= blur * largest
    is_apart = np.linalg.norm(basis[:, is_null], axis=1) < _LEAK
    basis[np.ix_(is_apart, is_null)] = 0
    kept = alphas / (np.where(is_null, 0, squares)[:, None] + alphas)
    parts = (basis.T @ (roots * Y))[:, :, None] * kept[:, None]
    return np.asarray(np.tensordot(basis, parts, 1) / (roots * (basis**2 @ kept))[:, None])
