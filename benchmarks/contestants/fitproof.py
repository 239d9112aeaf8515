"""fitproof at its defaults, input checks and certificate included."""

import fitproof as fp
from benchmarks.exchange import Answer
from benchmarks.workloads import Array


def ols(X: Array, y: Array) -> Answer:
    from fitproof.estimators import LinearRegression  # loads scikit-learn, which only this needs

    model = LinearRegression().fit(X, y)
    _ = model.result_.std_error
    return model.coef_, model.intercept_


def logistic(X: Array, y: Array) -> Answer:
    solution = fp.minimize(fp.Logistic(X, y), intercept=True)
    return solution.x, solution.intercept


def lasso_path(X: Array, y: Array, alphas: Array) -> Answer:
    path = fp.path(fp.SquaredError(X, y), fp.L1(), len(y) * alphas, intercept=True)
    return path.x, path.intercept


def logistic_path(X: Array, y: Array, alphas: Array) -> Answer:
    path = fp.path(fp.Logistic(X, y), fp.L1(), len(y) * alphas, intercept=True)
    return path.x, path.intercept


def cox(X: Array, time: Array, event: Array) -> Answer:
    return fp.minimize(fp.Cox(X, time, event)).x, 0.0
