"""What the estimators share: scikit-learn's checks of input, and linear prediction."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted, validate_data

from fitproof.arrays import Floats
from fitproof.errors import InputError
from fitproof.operators.convert import as_matrix


class LinearModel(BaseEstimator):  # type: ignore[misc]
    """A model that predicts X @ coef_.T + intercept_."""

    coef_: Floats
    intercept_: Any

    def _validate(self, *data: Any, **options: Any) -> Any:
        try:
            return validate_data(self, *data, accept_sparse=["csc", "csr"], **options)
        except ValueError as error:
            raise InputError(str(error)) from error

    def _column_names(self) -> tuple[str, ...]:
        default = (f"x{j}" for j in range(self.n_features_in_))
        return tuple(getattr(self, "feature_names_in_", default))

    def _linear_predictor(self, X: Any) -> Floats:
        check_is_fitted(self)
        product = as_matrix(self._validate(X, reset=False)).apply(self.coef_)
        return np.asarray(product.T + self.intercept_)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
