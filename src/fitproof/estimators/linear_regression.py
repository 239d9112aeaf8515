"""Ordinary least squares."""

from typing import Any, Self

import numpy as np
from sklearn.base import MultiOutputMixin, RegressorMixin

from fitproof.arrays import Floats
from fitproof.estimators.base import LinearModel
from fitproof.models.regression.aliasing import Aliasing
from fitproof.models.regression.estimate import Estimate
from fitproof.models.regression.families import Gaussian
from fitproof.models.regression.fit import Fit
from fitproof.models.regression.sample import Sample
from fitproof.solve.problem import Problem
from fitproof.solve.solution import Solution
from fitproof.terms.constraints import NonNegative
from fitproof.terms.losses import SquaredError
from fitproof.threads import own_threads


class LinearRegression(MultiOutputMixin, RegressorMixin, LinearModel):  # type: ignore[misc]
    """Minimise Σ weight·(Xw + b - y)². Of several equally good w, give the one of least norm.

    Parameters
    ----------
    fit_intercept : bool
    positive : bool
        Keep every coefficient at or above zero.
    copy_X, tol, n_jobs
        Accepted for scikit-learn's sake, and without effect: X is never changed, the solve is
        exact, and threads follow `threadpoolctl`.

    Attributes
    ----------
    coef_, intercept_, n_features_in_, feature_names_in_
        As in scikit-learn.
    solution_ : Solution
        The answer with its certificate; a list for several targets.
    result_ : Fit or None
        Standard errors, tests and measures of fit, as from `regress`, with redundant columns left
        out; a list for several targets. None with `positive`, or where columns outnumber rows.
    """

    def __init__(
        self,
        *,
        fit_intercept: bool = True,
        copy_X: bool = True,
        tol: float = 1e-6,
        n_jobs: int | None = None,
        positive: bool = False,
    ) -> None:
        self.fit_intercept, self.copy_X, self.tol = fit_intercept, copy_X, tol
        self.n_jobs, self.positive = n_jobs, positive

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        # The solve's own first pass finds any NaN, which saves reading X twice.
        X, y = self._validate(X, y, multi_output=True, y_numeric=True, ensure_all_finite=False)
        weights = np.full(len(y), sample_weight) if np.isscalar(sample_weight) else sample_weight
        with own_threads():
            fits = [self._fit_one(X, target, weights) for target in y.reshape(len(y), -1).T]
        solutions, results = (list(column) for column in zip(*fits, strict=True))
        pick = 0 if y.ndim == 1 else slice(None)
        self.solution_, self.result_ = solutions[pick], results[pick]
        self.coef_ = np.array([solution.x for solution in solutions])[pick]
        intercepts = np.array([solution.intercept for solution in solutions])
        self.intercept_ = intercepts[pick] if self.fit_intercept else 0.0
        return self

    def _fit_one(self, X: Any, y: Any, weights: Any) -> tuple[Solution, Fit | None]:
        loss = SquaredError(X, y, weights=weights)
        problem = Problem(loss, [NonNegative()] * bool(self.positive), self.fit_intercept)
        solution, design = problem.solve(), problem.form.loss.design
        if self.positive or design.shape[1] > design.shape[0] or not design.is_factorable:
            return solution, None
        sample = Sample(X, self._column_names(), design.intercept, loss.y, loss.weights)
        if design.shape[0] < sample.n:
            sample = sample.rows(np.flatnonzero(sample.w))
        aliasing = Aliasing.of(sample, problem.form.loss.plain_hessian(np.arange(design.shape[1])))
        estimate = Estimate(Gaussian(), sample, solution, problem.form)
        if aliasing.columns:
            if not (aliasing.kept or design.intercept):
                return solution, None
            estimate = Estimate.of(Gaussian(), sample.columns(aliasing.kept))
        return solution, Fit.of(estimate, response="y", columns=sample.names, aliasing=aliasing)

    def predict(self, X: Any) -> Floats:
        return self._linear_predictor(X)
