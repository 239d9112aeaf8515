"""What the estimators with `partial_fit` share."""

import os
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils.validation import check_is_fitted

from fitproof.arrays import Floats, non_negative
from fitproof.estimators.base import LinearModel
from fitproof.estimators.checks import row_weights, validated
from fitproof.models.saving.file import save


class OnlineModel(LinearModel):
    """A linear model whose `_state` holds all that it needs to go on learning."""

    _state: Any

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_state")

    def _forget(self) -> None:
        if self.__sklearn_is_fitted__():
            del self._state

    def _batch(self, X: Any, y: Any, sample_weight: Any, **options: Any) -> tuple[Any, Any, Floats]:
        """Checked rows. Once there is something to keep, a batch may have no weight at all."""
        is_first = not self.__sklearn_is_fitted__()
        X, y = validated(self, X, y, reset=is_first, accept_sparse="csr", order="C", **options)
        if sparse.issparse(X) and not X.has_canonical_format:
            X = X.copy()
            X.sum_duplicates()
        if is_first or sample_weight is None or np.isscalar(sample_weight):
            weights = row_weights(sample_weight, len(y))
            return X, y, np.ones(len(y)) if weights is None else weights
        return X, y, non_negative(sample_weight, "sample_weight", len(y))

    def _publish(self) -> None:
        """Set `coef_` and the other public attributes from the state."""
        raise NotImplementedError

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the state as JSON. `fitproof.load` resumes with the bits of an unbroken run."""
        check_is_fitted(self)
        save(self, "online", path)
