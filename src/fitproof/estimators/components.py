"""Principal component analysis."""

from typing import Any, Self

import numpy as np
from sklearn import decomposition
from sklearn.utils.validation import check_is_fitted

from fitproof.arrays import Floats
from fitproof.errors import InputError
from fitproof.estimators.checks import flag, refuse_masks, validated
from fitproof.models.components.centred import Centred, shifted
from fitproof.models.components.pca import certified_axes, pca
from fitproof.models.components.rows import LabelledRows, read_rows


class PCA(decomposition.PCA):  # type: ignore[misc]
    """The leading eigenvectors of the covariance, with divisor n - 1, by `fitproof.pca`.

    Parameters
    ----------
    n_components : int, float or "mle", optional
        A count, a share of the variance to reach, or Minka's choice. By default, all.
    whiten : bool
        Scale the scores to unit variance.
    copy, svd_solver, tol, iterated_power, n_oversamples, power_iteration_normalizer, random_state
        Without effect on the answer.

    Attributes
    ----------
    solution_ : Solution
        The components with their certificate. The rest is as in scikit-learn.
    """

    def fit(self, X: Any, y: Any = None) -> Self:
        """Find the components of X, dense or sparse."""
        flag(self.whiten, "whiten")
        X = validated(self, X, ensure_min_samples=2, ensure_all_finite=False)
        count = _minkas_count(X) if self.n_components == "mle" else self.n_components
        found, self.solution_ = certified_axes(
            _rows_of(X, np.float32, np.float64), count, scale=False
        )
        variances, moments = found.variances.copy(), found.moments
        self._moments = moments
        self.components_, self.mean_ = found.axes.copy(), moments.shift + moments.remainder
        self.n_samples_, self.n_components_ = moments.rows, len(variances)
        self.explained_variance_ = variances
        self.explained_variance_ratio_ = found.shares
        self.singular_values_ = np.sqrt(variances * (moments.rows - 1))
        left = min(X.shape) - len(variances)
        self.noise_variance_ = max(moments.total - variances.sum(), 0.0) / left if left else 0.0
        return self

    def transform(self, X: Any) -> Floats:
        """The scores (X - mean_) @ components_.T. Centring first keeps the digits of far data."""
        check_is_fitted(self)
        values = _rows_of(validated(self, X, reset=False), np.float32).values
        scores = Centred(shifted(values, self._moments.shift), self._moments).apply(
            self.components_
        )
        if self.whiten:  # A component with no variance has nothing to scale up.
            spreads = np.sqrt(self.explained_variance_)
            scores /= np.where(spreads > 0, spreads, np.inf)[:, None]
        return scores.T

    def fit_transform(self, X: Any, y: Any = None) -> Floats:
        """Fit, and give the scores of the same rows."""
        return self.fit(X).transform(X)

    def inverse_transform(self, X: Any) -> Any:
        """The rows that these scores stand for."""
        refuse_masks(X=X)
        return super().inverse_transform(X)

    def score_samples(self, X: Any) -> Any:
        """Each row's log-likelihood under probabilistic PCA."""
        refuse_masks(X=X)
        return super().score_samples(X)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse, tags.array_api_support = True, False
        tags.transformer_tags.preserves_dtype = ["float64"]
        return tags


def _rows_of(X: Any, *unchecked: Any) -> LabelledRows:
    """Arrays of these types pass as they are. A fit checks them; finite singles are in range."""
    if isinstance(X, np.ndarray) and X.dtype in unchecked:
        return LabelledRows(X, tuple(f"x{j}" for j in range(X.shape[1])))
    return read_rows(X, None)


def _minkas_count(X: Any) -> int:
    from sklearn.decomposition._pca import _infer_dimension  # Private, so only this may need it.

    if not 2 <= X.shape[1] <= X.shape[0]:
        raise InputError('n_components="mle" needs two columns or more, and at least as many rows.')
    variances = pca(X).explained_variance
    # The choice does not depend on the units, but scikit-learn's floors for it are absolute.
    return max(int(_infer_dimension(variances / variances[0], X.shape[0])), 1)
