"""Exact least squares, a batch at a time."""

from dataclasses import KW_ONLY
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from fitproof.arrays import Floats, vector
from fitproof.errors import InputError
from fitproof.estimators.base import ScoredByR2, parameters
from fitproof.estimators.checks import column_names
from fitproof.estimators.online_base import OnlineModel
from fitproof.inference import wald
from fitproof.inference.covariance import lengths
from fitproof.models.online.least_squares import RunningSquares
from fitproof.operators.convert import as_matrix

# The triangle then takes 72 MB, and every batch factors it again.
MOST_COLUMNS = 3000


@parameters
class OnlineLinearRegression(ScoredByR2, OnlineModel):
    """Minimise ½ Σ weight·(Xw + b - y)² over all the rows so far, without keeping them.

    After each `partial_fit` it equals `LinearRegression` on those rows. Of several equally good w,
    it gives the one of least norm. For p columns it holds p² numbers, and an update of m rows takes
    about m·p² + p³ operations.

    Parameters
    ----------
    fit_intercept : bool

    Attributes
    ----------
    coef_, intercept_, rank_, n_features_in_, feature_names_in_
        As for `LinearRegression`.
    std_error_, intercept_std_error_
        From σ²(XᵀWX)⁻¹, with redundant columns left out. NaN for those, and while `df_resid_` is 0.
    sigma_, df_resid_
        √(Σ weight·residual² / df_resid_), and the rows with weight less the parameters fitted.
    n_samples_seen_ : int
        The rows with weight.
    """

    _: KW_ONLY
    fit_intercept: bool = True

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Start again, from these rows."""
        self._forget()
        return self.partial_fit(X, y, sample_weight)

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Add these rows. A batch that is refused changes nothing."""
        self._has_intercept()
        X, y, weights = self._batch(X, y, sample_weight, y_numeric=True)
        if X.shape[1] > MOST_COLUMNS:
            raise InputError(
                f"X has {X.shape[1]} columns, and exact online least squares takes up to "
                f"{MOST_COLUMNS}. Use SGDRegressor."
            )
        as_matrix(X).require_finite()
        state = self._state if self.__sklearn_is_fitted__() else RunningSquares.empty(X.shape[1])
        with np.errstate(all="ignore"):
            state = state.plus(X, vector(y, "y"), weights)
            if not np.isfinite(np.square(state.triangle.R).sum()):
                raise InputError(
                    "The data and weights are too large for double precision. Rescale."
                )
        self._state = state
        self._publish()
        return self

    def _publish(self) -> None:
        first = int(self._has_intercept())
        self._estimate = found = self._state.estimate(bool(first))
        errors = lengths(found.root)
        self.coef_, self.intercept_ = found.shortest[first:], float(found.shortest[:first].sum())
        self.std_error_, self.intercept_std_error_ = errors[first:], float(errors[:first].sum())
        self.rank_, self.sigma_, self.df_resid_ = found.rank, found.sigma, found.df
        self.n_samples_seen_ = self._state.rows

    def predict(self, X: Any) -> Floats:
        """X @ coef_ + intercept_."""
        return self._linear_predictor(X)

    def table(self, level: float = 0.95) -> pd.DataFrame:
        """Each parameter's estimate, error, t, p and interval; NaN for a redundant column."""
        check_is_fitted(self)
        estimate, errors, df = (
            self._estimate.parameters,
            lengths(self._estimate.root),
            self.df_resid_ or 1,
        )
        t, reach = wald.ratio(estimate, errors), wald.critical_value(level, df) * errors
        columns = {
            "estimate": estimate,
            "std_error": errors,
            "t": t,
            "p_value": wald.two_sided_p(t, df),
        }
        names = ["Intercept", *column_names(self)][-len(estimate) :]
        return pd.DataFrame(columns | {"lower": estimate - reach, "upper": estimate + reach}, names)
