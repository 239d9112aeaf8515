"""The graphical lasso."""

from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn import covariance

from fitproof.arrays import number
from fitproof.errors import InputError
from fitproof.estimators.checks import (
    column_names,
    flag,
    one_of,
    refuse_masks,
    tightened,
    validated,
)
from fitproof.models.precision.graphical_lasso import graphical_lasso
from fitproof.models.precision.penalised import PRECISION_TOL


class GraphicalLasso(covariance.GraphicalLasso):  # type: ignore[misc]
    """Minimise tr(SP) - log det P + alpha·Σ|P[i, j]| over i ≠ j, by `fitproof.graphical_lasso`.

    Parameters
    ----------
    alpha : float
    covariance : "precomputed", optional
        X is then S itself. Otherwise S is X's covariance, with divisor n.
    assume_centered : bool
        Take the means to be zero.
    tol : float
        Below 1e-6, it tightens the gap that is proved. It never loosens it.
    mode, enet_tol, max_iter, verbose, eps
        Without effect on the answer.

    Attributes
    ----------
    solution_ : Solution
    result_ : Network
        The edges, with a summary and a plot. The rest is as in scikit-learn.
    """

    def fit(self, X: Any, y: Any = None) -> Self:
        """Estimate the precision matrix of X's columns."""
        least = {"ensure_min_features": 2, "ensure_min_samples": 2}
        labels = X.columns if isinstance(X, pd.DataFrame) else None
        X = validated(self, X, accept_sparse=False, dtype=np.float64, **least)
        names = list(column_names(self)) if labels is None or not labels.is_unique else labels
        self.location_ = np.zeros(X.shape[1])
        given: dict[str, Any]
        if one_of(self.covariance, "covariance", (None, "precomputed")):
            if len(X) != len(names):
                raise InputError(f"A precomputed covariance is square, but X's shape is {X.shape}.")
            given = {"covariance": pd.DataFrame(X, names, names)}
        elif flag(self.assume_centered, "assume_centered"):
            given = {"covariance": pd.DataFrame(X.T @ X / len(X), names, names), "n": len(X)}
        else:
            given, self.location_ = {"data": pd.DataFrame(X, columns=names)}, X.mean(axis=0)
        alpha, tol = number(self.alpha, "alpha"), tightened(self.tol, PRECISION_TOL)
        self.result_ = graphical_lasso(alpha=alpha, tol=tol, **given)
        self.solution_ = solution = self.result_.solution
        self.precision_, self.covariance_ = solution.x.copy(), np.array(self.result_.covariance)
        self.n_iter_ = max(len(solution.steps), 1)
        # scikit-learn's cost keeps the Gaussian density's constant.
        cost = solution.objective + 2 * X.shape[1] * np.log(2 * np.pi)
        self.costs_ = [(cost, solution.objective - solution.certificate.lower_bound)]
        return self

    def score(self, X_test: Any, y: Any = None) -> float:
        """The mean Gaussian log-likelihood of these rows."""
        refuse_masks(X_test=X_test)
        return float(super().score(X_test, y))

    def mahalanobis(self, X: Any) -> Any:
        """Each row's squared distance (x - location_)ᵀ P (x - location_)."""
        refuse_masks(X=X)
        return super().mahalanobis(X)
