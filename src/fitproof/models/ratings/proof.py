"""The certificate of a ratings model.

It reads the data and the answer, and nothing of the solver.
"""

import math

import numpy as np
from scipy.linalg import eigvalsh, lapack
from scipy.sparse import csr_array

from fitproof.arrays import EPS, Floats, norm
from fitproof.certificate.certificate import Certificate, by_duality
from fitproof.models.ratings.problem import Factorisation, Observed, Penalties

# Each proof forms a Gram matrix and may take all its eigenvalues. These hold either to seconds.
_LARGEST_GRAM, _MOST_PRODUCTS = 4000, 2e9
# Above this side, Cholesky's test of a guess is far quicker, if the tolerance allows its rounding.
_ALL_EIGENVALUES, _ROUNDED = 400, 20 * EPS
# The guess widens the gap by about this share.
_MARGIN = 0.05


def is_provable(observed: Observed) -> bool:
    """Whether the Gram matrix of the residual's smaller side is affordable."""
    counts = observed.counts[int(observed.shape[0] <= observed.shape[1])].astype(np.float64)
    return bool(min(observed.shape) <= _LARGEST_GRAM and counts @ counts <= _MOST_PRODUCTS)


def objective_of(penalties: Penalties, model: Factorisation, residuals: Floats) -> float:
    ridge = (
        penalties.user * norm(model.user_bias) ** 2 + penalties.item * norm(model.item_bias) ** 2
    )
    nuclear = penalties.nuclear * model.singular_values().sum() if model.rank else 0.0
    return float((residuals @ residuals + ridge) / 2 + nuclear)


def certify(
    observed: Observed, penalties: Penalties, model: Factorisation, tol: float
) -> Certificate:
    """The objective, a lower bound on it for models of any rank, and the distance from stationary.

    Any Z on the rated pairs that sums to zero, with no singular value above the penalty, gives the
    bound ⟨Z, y⟩ - ½‖Z‖² - ½‖Z1‖²/ridge_user - ½‖Zᵀ1‖²/ridge_item. Z is the residual, scaled.
    """
    residuals = model.residuals(observed)
    objective = objective_of(penalties, model, residuals)
    if objective == 0:
        return by_duality(0.0, 0.0, 0.0, tol)
    left = math.sqrt(_scaled_slope(observed, penalties, model, residuals) / (2 * objective))
    lower = min(_lower_bound(observed, penalties, residuals - residuals.mean(), tol), objective)
    return by_duality(objective, lower, 1 - lower / objective, tol, stationarity=left)


def _lower_bound(observed: Observed, penalties: Penalties, dual: Floats, tol: float) -> float:
    Z, top = observed.matrix(dual), norm(dual)
    if top > penalties.nuclear and is_provable(observed):
        top = _top_singular_value(Z, penalties.nuclear, tol)
    gain = float(dual @ observed.values)
    if gain <= 0:
        return 0.0
    bend = norm(dual) ** 2 + norm(Z.sum(axis=1)) ** 2 / penalties.user
    bend += norm(Z.sum(axis=0)) ** 2 / penalties.item
    scale = min(gain / bend, penalties.nuclear / top)
    return scale * gain - scale**2 * bend / 2


def _top_singular_value(Z: csr_array, penalty: float, tol: float) -> float:
    """An upper bound, from all of the Gram matrix. An iteration alone gives a lower one."""
    Z = Z if Z.shape[0] <= Z.shape[1] else Z.T.tocsr()
    gram, size = (Z @ Z.T).toarray(), Z.shape[0]
    rounding = sum(Z.shape) * EPS * np.trace(gram)
    if size > _ALL_EIGENVALUES and tol > _ROUNDED * size**2:
        guess = _guess_above(Z, penalty**2, tol)
        left = -gram
        left[np.diag_indices(size)] += guess
        # A factor exists only if no eigenvalue passes the guess by more than its rounding.
        if lapack.dpotrf(left.T, overwrite_a=True, clean=False)[1] == 0:
            return math.sqrt(guess * (1 + 2 * size**2 * EPS) + rounding)
    return math.sqrt(eigvalsh(gram.T, overwrite_a=True, driver="ev")[-1] + rounding)


def _guess_above(Z: csr_array, limit: float, tol: float) -> float:
    """A little over ZZᵀ's top eigenvalue: by a small share of its distance from the limit."""
    from scipy.sparse.linalg import ArpackError, aslinearoperator, eigsh

    square = aslinearoperator(Z / limit) @ aslinearoperator(Z.T)
    start, margin = np.random.default_rng(0).standard_normal(Z.shape[0]), _MARGIN
    while True:
        try:
            (top,), start = eigsh(square, 1, which="LA", v0=start, tol=margin / 2, maxiter=50)
        except ArpackError:
            return 0.0
        if margin <= (allowed := _MARGIN * max(abs(top - 1), tol)):
            return float(limit * top * (1 + margin))
        margin = max(0.9 * allowed, margin / 100)


def _scaled_slope(
    observed: Observed, penalties: Penalties, model: Factorisation, residuals: Floats
) -> float:
    """Σ slope²/curvature over the intercept, the biases and the entries of the factors."""
    R, pattern = observed.matrix(residuals), observed.matrix(np.ones(len(observed)))
    U, V, total = model.user_factors, model.item_factors, residuals.sum() ** 2 / len(observed)
    for errors, rated, own, other, ridge in (
        (R, pattern, model.user_bias, np.ones(len(V)), penalties.user),
        (R.T, pattern.T, model.item_bias, np.ones(len(U)), penalties.item),
        (R, pattern, U, V, penalties.nuclear),
        (R.T, pattern.T, V, U, penalties.nuclear),
    ):
        total += ((errors @ other - ridge * own) ** 2 / (rated @ other**2 + ridge)).sum()
    return float(total)
