"""The certificate of a decomposition, from products of the data and not from any factor of it."""

from dataclasses import replace

import numpy as np

from fitproof.arrays import EPS, Floats, norm
from fitproof.certificate.certificate import Certificate, by_eigen_residual
from fitproof.certificate.verdict import verdict
from fitproof.display.language import say
from fitproof.models.components.centred import Centred
from fitproof.models.components.decomposition import Decomposition
from fitproof.operators.dense import DenseMatrix
from fitproof.solve.settings import DEFAULT_TOL
from fitproof.solve.solution import Solution
from fitproof.threads import own_threads, split, sum_threads

# The engine's default gap, so that "optimal" stands for as many digits here.
TOL = DEFAULT_TOL
# Enough for the threads, and for Ctrl-C.
_SHARES = 8
# The most of the tolerance that a Gram matrix's rounding may take.
_MOST_DOUBT = TOL / 10


def certify(data: Centred, found: Decomposition) -> Certificate:
    """From the data's Gram matrix where its rounding cannot matter, and else from the rows."""
    if (doubt := _doubt_in_gram(data, found)) <= _MOST_DOUBT:
        images = found.axes @ data.gram() / (data.moments.rows - 1)
        squares = np.einsum("ij,ij->i", images, found.axes)
        return certify_products(np.column_stack([images, squares]), found, doubt)
    return certify_products(_covariance_times(data, found.axes), found)


def _doubt_in_gram(data: Centred, found: Decomposition) -> float:
    """The most that the Gram matrix's rounding can hide of the gap.

    Sums of depth d put entry ij within d·ε/2 of rᵢrⱼ, for the columns' lengths r. Centring adds
    twice that. So Cv is within 2dε·r·(r·|v|), and vᵀCv within 2dε·(r·|v|)², over n - 1.
    """
    matrix, moments = data.matrix, data.moments
    if data.products is None or not isinstance(matrix, DenseMatrix) or not found.variances.all():
        return np.inf
    lengths = np.sqrt(data.products.diagonal() / (moments.rows - 1)) / moments.scale
    spreads = np.sqrt(found.variances)
    reach = np.abs(found.axes) @ lengths / spreads
    worst = np.max(reach * np.maximum(reach, norm(lengths) / spreads[0]))
    # Shifting, scaling and the products with the axes round too.
    return float(2 * EPS * (matrix.gram_depth() + len(lengths) + 8) * worst)


def certify_products(products: Floats, found: Decomposition, doubt: float = 0.0) -> Certificate:
    """From the sum of `products_of` over all rows, divided by n - 1. Any `doubt` adds to the gap.

    The gap is the worst of ‖Cv - λv‖/λ₁ and of two errors in the scores, beyond rounding: the
    relative one in their standard deviation, and their squared correlation with earlier scores.
    The objective is the variance left unexplained.
    """
    axes, variances, moments = found.axes, found.variances, found.moments
    images, observed = products[:, :-1], np.sqrt(products[:, -1])
    residuals = np.linalg.norm((images - variances[:, None] * axes) / variances[0], axis=1)
    gap = float(np.max([residuals.max(), _error_in_scores(found, images, observed)])) + doubt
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
    # Each share also writes a row for each axis, which on wide data must stay the lesser part.
    shares = _SHARES if freedom > _SHARES**3 * len(axes) else 2
    blocks = split(freedom + 1, shares) if is_read else matrix.row_blocks(least=4 * len(axes))
    return np.asarray(sum_threads(of_block, blocks) / freedom)


def solution_of(data: Centred, found: Decomposition) -> Solution:
    with own_threads():
        return solution_with(certify(data, found), found)


def solution_with(proof: Certificate, found: Decomposition) -> Solution:
    return Solution(found.axes, 0.0, verdict(proof, say("PCA", "主成分分析")), proof, found.method)
