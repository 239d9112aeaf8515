"""A ridge's residual at each row when that row is left out, for many alphas from one factoring.

It is the ordinary residual over 1 - leverage.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext
from typing import Any

import numpy as np
from scipy import linalg
from scipy.linalg import blas, lapack

from fitproof.arrays import EPS, Floats, Indices, every
from fitproof.errors import InputError
from fitproof.estimators.shifted_inverses import ShiftedInverses
from fitproof.estimators.spectrum import centred_root
from fitproof.models.components.decomposition import SAFE_SHARE
from fitproof.models.components.singular import singular_pairs
from fitproof.operators.curvature import Diagonal
from fitproof.operators.design import Design
from fitproof.operators.hessian import Hessian
from fitproof.operators.matrix import BLOCK_ENTRIES, Matrix
from fitproof.operators.triangular import DATA_ROUNDING
from fitproof.threads import own_threads, split

# A square factor of this side takes 800 MB, and its SVD minutes.
_LARGEST_SIDE = 10_000
_FEW_FOR_THREADS = 500
# A row with less than this part in a relation among the rows is there by rounding alone.
_LEAK = 1e-11
# So many inverses take about as long as one tridiagonal form; and with the second number of
# alphas, that form takes as long as the eigenvectors.
_FEW_ALPHAS, _MANY_ALPHAS = 5, 32
# An SVD holds some seven squares of the columns. With fewer rows a column, they rival the data.
_ROWS_FOR_SVD = 10
# Columns that are multiplied at a time, and the least share that a subtraction may leave.
_DEPTH, _CANCELLED = 256, 1e-3


# Some rows, and their residuals as an array over those rows, targets and alphas.
Block = tuple[slice, Floats]


def left_out_residuals(
    X: Matrix,
    Y: Floats,
    weights: Floats,
    alphas: Floats,
    intercept: bool,
    take: Callable[[Indices, Floats], None],
) -> None:
    """Hand blocks of rows to `take`, with an array over those rows, targets and alphas.

    All at once, they would outweigh narrow data. A row of weight zero is in no block.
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
        for at, residuals in method(design, Y, weights, alphas):
            take(rows[at], residuals)


def _by_columns(design: Design, Y: Floats, weights: Floats, alphas: Floats) -> Iterator[Block]:
    X, shares = design.matrix, design.intercept * weights / weights.sum()
    (n, p), means = X.shape, X.adjoint(shares)
    slopes = X.adjoint(np.ascontiguousarray(weights * Y.T)).T
    is_square = n < _ROWS_FOR_SVD * p and p >= _FEW_FOR_THREADS and len(alphas) <= _MANY_ALPHAS
    inverses = None
    if is_square and not X.is_sparse:
        roots, runs = np.sqrt(weights)[:, None], split(n, -(-n // _DEPTH))
        blocks = (((X.rows(at).dense() - means) * roots[at]).T for at in runs)
        inverses = ShiftedInverses.of(_gram(blocks, p), alphas)
    if inverses is not None:
        coefficients = inverses.solve(slopes)
        for rows in split(n, 12):
            block = X.rows(rows).dense() - means
            forms, fitted = (
                inverses.forms(inverses.Q.T @ block.T),
                np.tensordot(block, coefficients, 1),
            )
            yield rows, _left_out(Y[rows], fitted, shares[rows], weights[rows], forms)
        return
    root = centred_root(Hessian(design, Diagonal(weights)).factor(), design.intercept)
    values, axes = singular_pairs(root, DATA_ROUNDING) if len(root) else (np.empty(0), root)
    means, inverse = axes @ means, 1 / (values[:, None] ** 2 + alphas)
    coefficients = (axes @ slopes)[:, :, None] * inverse[:, None]
    for rows in split(n, 1 + n * (p + Y.shape[1] * len(alphas)) // BLOCK_ENTRIES):
        scores = X.rows(rows).dense() @ axes.T - means
        fitted = np.tensordot(scores, coefficients, 1)
        yield rows, _left_out(Y[rows], fitted, shares[rows], weights[rows], scores**2 @ inverse)


def _left_out(Y: Floats, fitted: Floats, shares: Floats, weights: Floats, forms: Floats) -> Floats:
    """A row's leverage is its share of the intercept, and its weight times its quadratic form."""
    leverage = shares[:, None] + weights[:, None] * forms
    return np.asarray((Y[:, :, None] - fitted) / np.maximum(1 - leverage, EPS)[:, None])


def _by_rows(design: Design, Y: Floats, weights: Floats, alphas: Floats) -> Iterator[Block]:
    """Leverages are near 1 here, so 1 - leverage is found with no subtraction."""
    roots, found = np.sqrt(weights)[:, None], None
    if len(alphas) <= (_MANY_ALPHAS if len(Y) >= _FEW_FOR_THREADS else _FEW_ALPHAS):
        found = _by_inverses(design, Y, roots, alphas)
    yield slice(None), _by_basis(design, Y, roots, alphas) if found is None else found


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
    runs = split(p, -(-p // _DEPTH))
    return _gram((matrix.columns(np.arange(p)[at]).dense() * roots for at in runs), n)


def _by_inverses(design: Design, Y: Floats, roots: Floats, alphas: Floats) -> Floats | None:
    """From (BBᵀ + αI)⁻¹, all in one square array. None where that would lose many digits."""
    K, r, n = _row_gram(design.matrix, roots), roots[:, 0], len(roots)
    if design.intercept:  # Centring empties this direction, which the intercept takes out anyway.
        K = blas.dsyr(K.trace() / n / (r @ r), r, lower=1, a=K, overwrite_a=1)
    sides, found = np.hstack([roots * Y, roots]), None
    if len(alphas) <= _FEW_ALPHAS:
        found = _by_factors(K, sides, alphas)
    elif inverses := ShiftedInverses.of(K, alphas):
        found = inverses.solve(sides), inverses.forms(inverses.Q.T)
    if found is None:
        return None
    solved, own = found
    left, even = solved[:, :-1], solved[:, -1] * design.intercept / (r @ solved[:, -1])
    kept = own - even * solved[:, -1]
    if not every(kept >= _CANCELLED * own):
        return None
    return np.asarray((left - even[:, None] * np.tensordot(r, left, 1)) / (roots * kept)[:, None])


def _by_factors(K: Any, sides: Floats, alphas: Floats) -> tuple[Floats, Floats] | None:
    """(K + αI)⁻¹ times the sides, and its diagonal. The alphas are the last axis of both."""
    diagonal, solved = K.diagonal().copy(), np.empty((*sides.shape, len(alphas)))
    own = np.zeros((len(alphas), len(K)))
    for k, alpha in enumerate(alphas):
        for j in range(len(K)):  # The lower triangle stays, and the upper becomes R⁻¹.
            K[:j, j], K[j, j] = K[j, :j], diagonal[j] + alpha
        size = lapack.dlange("1", K)
        K, failed = lapack.dpotrf(K, clean=0, overwrite_a=1)
        if failed or not lapack.dpocon(K, size)[0] >= SAFE_SHARE:
            return None
        solved[:, :, k] = lapack.dpotrs(K, sides)[0]
        K = lapack.dtrtri(K, overwrite_c=1)[0]
        for j in range(len(K)):
            own[k, : j + 1] += K[: j + 1, j] ** 2
    return solved, own.T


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
