"""scikit-learn. Its lasso path fits no intercept, so the data is centred as `Lasso` does it."""

from functools import partial
from typing import Any

import numpy as np
from sklearn import cluster, covariance, linear_model
from sklearn.svm import LinearSVC

from benchmarks.contestants.moments import centred_moments
from benchmarks.workloads import Answer, Array

_MAX_ITER = 100_000  # so that the tolerance alone ends a fit


def _ols(model: Any, X: Array, y: Array) -> Answer:
    """scikit-learn has no standard errors; NumPy adds those of the slopes."""
    model.fit(X, y)
    residuals = y - model.predict(X)
    variance = residuals @ residuals / (len(y) - X.shape[1] - 1)
    _, gram, _ = centred_moments(X, y)
    _ = np.sqrt(variance * np.linalg.inv(gram).diagonal())
    return model.coef_, model.intercept_


ols = partial(_ols, linear_model.LinearRegression())
ols_cholesky = partial(_ols, linear_model.Ridge(alpha=0, solver="cholesky"))


def _logistic(solver: str, X: Array, y: Array, tol: float) -> Answer:
    model = linear_model.LogisticRegression(C=np.inf, solver=solver, tol=tol, max_iter=_MAX_ITER)
    model.fit(X, y)
    return model.coef_, model.intercept_


logistic_newton = partial(_logistic, "newton-cholesky")
logistic_lbfgs = partial(_logistic, "lbfgs")


def _path(X: Array, y: Array, means: Array, **options: Any) -> Answer:
    _, coefs, _ = linear_model.lasso_path(
        X, y - y.mean(), max_iter=_MAX_ITER, check_input=False, **options
    )
    return coefs.T, y.mean() - means @ coefs


def lasso_path_dense(X: Array, y: Array, alphas: Array, tol: float) -> Answer:
    means = X.mean(0)
    centred = np.subtract(X, means, order="F")
    return _path(centred, y, means, alphas=alphas, tol=tol, precompute=False)


def lasso_path_gram(X: Array, y: Array, alphas: Array, tol: float) -> Answer:
    means, gram, Xy = centred_moments(X, y)
    return _path(X, y, means, alphas=alphas, tol=tol, precompute=gram, Xy=Xy)


def lasso_path_sparse(X: Array, y: Array, alphas: Array, tol: float) -> Answer:
    means = np.asarray(X.mean(0)).ravel()
    centring = {"X_offset": means, "X_scale": np.ones_like(means)}
    return _path(X, y, means, alphas=alphas, tol=tol, precompute=False, **centring)


def svm(X: Array, y: Array, tol: float) -> Answer:
    # liblinear counts a pass over the few rows still in play as an iteration, so it needs many.
    model = LinearSVC(loss="hinge", fit_intercept=False, tol=tol, max_iter=10**9, random_state=0)
    return model.fit(X, y).coef_, 0.0


def graphical_lasso(S: Array, alpha: float, tol: float) -> Answer:
    """A fixed number of sweeps, as its stopping rule runs on long after the answer is good."""
    _, precision = covariance.graphical_lasso(S, alpha, tol=1e-300, max_iter=round(1 / tol))
    return precision.ravel(), 0.0


def spectral(X: Array, clusters: int, neighbors: int, tol: float) -> Answer:
    options = {"n_neighbors": neighbors, "eigen_tol": tol, "n_jobs": 2, "random_state": 0}
    model = cluster.SpectralClustering(clusters, affinity="nearest_neighbors", **options)
    return model.fit_predict(X).astype(float), 0.0


def _one_pass(kind: Any, loss: str, X: Array, y: Array, alpha: float) -> Answer:
    model = kind(loss, alpha=alpha, max_iter=1, tol=None, random_state=0).fit(X, y)
    return model.coef_, model.intercept_


sgd = partial(_one_pass, linear_model.SGDRegressor, "squared_error")
sgd_logistic = partial(_one_pass, linear_model.SGDClassifier, "log_loss")
