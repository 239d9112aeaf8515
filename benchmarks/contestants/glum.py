"""glum, with no penalty."""

from glum import GeneralizedLinearRegressor

from benchmarks.workloads import Answer, Array


def ols(X: Array, y: Array, tol: float) -> Answer:
    model = GeneralizedLinearRegressor(family="normal", alpha=0, gradient_tol=tol).fit(X, y)
    model.std_errors(X, y, robust=False)
    return model.coef_, model.intercept_


def logistic(X: Array, y: Array, tol: float) -> Answer:
    model = GeneralizedLinearRegressor(family="binomial", alpha=0, gradient_tol=tol).fit(X, y)
    return model.coef_, model.intercept_
