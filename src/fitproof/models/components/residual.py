"""The certificate of a decomposition, from the data's rows and not from any factor of them."""

from dataclasses import replace

import numpy as np

from fitproof.arrays import Floats
from fitproof.certificate.certificate import Certificate, by_eigen_residual
from fitproof.certificate.verdict import verdict
from fitproof.models.components.centred import Centred
from fitproof.models.components.decomposition import Decomposition
from fitproof.operators.dense import DenseMatrix
from fitproof.solve.settings import DEFAULT_TOL
from fitproof.solve.solution import Solution
from fitproof.threads import split, sum_threads

# The engine's default gap, so that "optimal" stands for as many digits here.
TOL = DEFAULT_TOL
# Enough for the threads, and for Ctrl-C.
_SHARES = 8


def certify(data: Centred, found: Decomposition) -> Certificate:
    return certify_products(_covariance_times(data, found.axes), found)


def certify_products(products: Floats, found: Decomposition) -> Certificate:
    """From the sum of `products_of` over all rows, divided by n - 1.

    The gap is the worst of ‖Cv - λv‖/λ₁ and of two errors in the scores, beyond rounding: the
    relative one in their standard deviation, and their squared correlation with earlier scores.
    The objective is the variance left unexplained.
    """
    axes, variances, moments = found.axes, found.variances, found.moments
    images, observed = products[:, :-1], np.sqrt(products[:, -1])
    residuals = np.linalg.norm((images - variances[:, None] * axes) / variances[0], axis=1)
    gap = float(np.max([residuals.max(), _error_in_scores(found, images, observed)]))
    violation = float(np.abs(axes @ axes.T - np.eye(len(axes))).max())
    left = max(moments.total - float(variances.sum()), 0.0)
    return by_eigen_residual(left, gap, violation, TOL, TOL)


def _error_in_scores(found: Decomposition, images: Floats, observed: Floats) -> float:
    """The residual alone would pass any variance that is small beside the first."""
    rank, moments = np.count_nonzero(found.variances), found.moments
    axes, claimed = found.axes[:rank], np.sqrt(found.variances[:rank])
    rounding = 8 * moments.rounding * (np.abs(axes) @ moments.spreads) / claimed
    misfit = np.abs(observed[:rank] / claimed - 1) - rounding
    # A correlation with an earlier component's scores adds its square to a variance.
    correlations = np.abs(axes @ images[:rank].T) / np.outer(claimed, claimed)
    leaks = np.triu(np.maximum(correlations - rounding - rounding[:, None], 0), 1)
    return float(np.max([misfit, np.sum(leaks**2, axis=0)]))


def products_of(rows: Centred, axes: Floats) -> Floats:
    """ZᵀZv for each axis v, and then the sum of its squared scores."""
    if isinstance(matrix := rows.matrix, DenseMatrix):
        remainder, scale = rows.moments.remainder, rows.moments.scale
        images, sums, squares = matrix.round_trip(weights := axes / scale, -weights @ remainder)
        return np.column_stack([(images - np.outer(sums, remainder)) / scale, squares])
    scores = rows.apply(axes)
    return np.column_stack([rows.adjoint(scores), np.einsum("ij,ij->i", scores, scores)])


def _covariance_times(data: Centred, axes: Floats) -> Floats:
    """Cv for each axis v, and then the variance of its scores, in one reading of the rows."""
    matrix, freedom = data.matrix, data.moments.rows - 1
    if matrix.is_sparse:
        return products_of(data, axes) / freedom

    def of_block(rows: slice) -> Floats:
        return products_of(replace(data, matrix=matrix.rows(rows)), axes)

    # Rows that are read in place need not fit a cache.
    is_read = isinstance(matrix, DenseMatrix) and matrix.reads_in_place(len(axes))
    blocks = split(freedom + 1, _SHARES) if is_read else matrix.row_blocks(least=4 * len(axes))
    return np.asarray(sum_threads(of_block, blocks) / freedom)


def solution_of(data: Centred, found: Decomposition) -> Solution:
    return solution_with(certify(data, found), found)


def solution_with(proof: Certificate, found: Decomposition) -> Solution:
    return Solution(found.axes, 0.0, verdict(proof, "PCA"), proof, found.method)
