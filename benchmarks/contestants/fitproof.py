"""fitproof at its defaults, input checks and certificate included. An unproved answer fails."""

import numpy as np
import pandas as pd

import fitproof as fp
from benchmarks.workloads import Answer, Array


def _proved(result: fp.Solution | fp.Path) -> Answer:
    if result.status != "optimal":
        raise RuntimeError(f'the status is "{result.status}", not "optimal"')
    return result.x, result.intercept


def ols(X: Array, y: Array) -> Answer:
    from fitproof.estimators import LinearRegression  # loads scikit-learn, which only this needs

    model = LinearRegression().fit(X, y)
    _ = model.result_.std_error
    _proved(model.solution_)
    return model.coef_, model.intercept_


def logistic(X: Array, y: Array) -> Answer:
    return _proved(fp.minimize(fp.Logistic(X, y), intercept=True))


def lasso_path(X: Array, y: Array, alphas: Array) -> Answer:
    return _proved(fp.path(fp.SquaredError(X, y), fp.L1(), len(y) * alphas, intercept=True))


def logistic_path(X: Array, y: Array, alphas: Array) -> Answer:
    return _proved(fp.path(fp.Logistic(X, y), fp.L1(), len(y) * alphas, intercept=True))


def group_lasso_path(X: Array, y: Array, alphas: Array, groups: Array) -> Answer:
    path = fp.path(fp.SquaredError(X, y), fp.GroupL2(groups), len(y) * alphas, intercept=True)
    return _proved(path)


def lad(X: Array, y: Array) -> Answer:
    return _proved(fp.minimize(fp.AbsoluteError(X, y), intercept=True))


def minimax(X: Array, y: Array) -> Answer:
    return _proved(fp.minimize(fp.MaxError(X, y), intercept=True))


def svm(X: Array, y: Array) -> Answer:
    return _proved(fp.minimize(fp.Hinge(X, y) + 0.5 * fp.SquaredL2()))


def cox(X: Array, time: Array, event: Array) -> Answer:
    return _proved(fp.minimize(fp.Cox(X, time, event)))


def cox_regress(X: Array, time: Array, event: Array) -> Answer:
    """All that R's coxph does: a formula on a frame, standard errors and the concordance."""
    frame = pd.DataFrame(X, copy=False).add_prefix("x").assign(time=time, event=event)
    fit = fp.regress("time ~ .", frame, family=fp.families.Cox(event="event"))
    _ = fit.std_error, fit.concordance
    _proved(fit.solution)
    return fit.coef.to_numpy(), 0.0


def fused_lasso(X: Array, y: Array, l1: float, tv: float) -> Answer:
    return _proved(fp.minimize(fp.SquaredError(X, y) + l1 * fp.L1() + tv * fp.TV()))


def basis_pursuit(X: Array, y: Array, radius: float) -> Answer:
    return _proved(fp.minimize(fp.L1(), [fp.SquaredError(X, y) <= radius**2 / 2]))


def tv_denoise(image: Array, weight: float) -> Answer:
    denoised, intercept = _proved(fp.minimize(fp.SquaredError(None, image) + weight * fp.TV()))
    return denoised.ravel(), intercept


def graphical_lasso(S: Array, alpha: float) -> Answer:
    return _proved(fp.graphical_lasso(covariance=S, alpha=alpha).solution)[0].ravel(), 0.0


def robust_pca(Y: Array, weight: float) -> Answer:
    return _proved(fp.robust_pca(Y, weight).solution)[0].ravel(), 0.0


def spectral(X: Array, clusters: int, neighbors: int) -> Answer:
    result = fp.spectral_clustering(X, clusters, neighbors)
    if result.solution.status == "stopped":
        raise RuntimeError("the eigenvectors are not proved")
    return np.asarray(result.labels, float), 0.0


def written_in_cvxpy(X: Array, y: Array, l1: float, tv: float) -> Answer:
    import fitproof.cvxpy  # noqa: F401
    from benchmarks.contestants.cvxpy import written

    return written(X, y, l1, tv, method="fitproof")


def sgd(X: Array, y: Array, alpha: float) -> Answer:
    """One pass, which proves nothing. The race checks its objective."""
    from fitproof.estimators import SGDRegressor

    model = SGDRegressor(alpha=alpha, max_iter=1, tol=None).fit(X, y)
    return model.coef_, model.intercept_


def sgd_logistic(X: Array, y: Array, alpha: float) -> Answer:
    from fitproof.estimators import SGDClassifier

    model = SGDClassifier("log_loss", alpha=alpha, max_iter=1, tol=None).fit(X, y)
    return model.coef_, model.intercept_
