"""scikit-learn's classes, on dense, sparse, tall and wide data."""

from importlib import import_module
from typing import Any, NamedTuple

import numpy as np
from scipy import optimize, special
from sklearn import cluster, covariance, datasets, decomposition, linear_model, metrics, svm
from sklearn.preprocessing import PolynomialFeatures, scale

import fitproof as fp
from benchmarks.case import Case, Timed, noted, tunable
from benchmarks.everyday.data import ames, gaussian, genes, nci60, text
from benchmarks.foreign import in_r
from fitproof import estimators


class Linear(NamedTuple):
    """A peer's answer, named as an estimator names it."""

    coef_: Any
    intercept_: Any


def same_class(name, X, y, cost, ours, peers, within=1e-6, more=None):
    """The same class from fitproof and scikit-learn; `peers` maps labels to extra options."""

    def peer(options):
        maker = getattr(linear_model, name, None) or getattr(svm, name)
        loosest = round(-np.log10(options.get("tol", 1e-4)))
        return tunable(lambda tol: maker(**ours | options | {"tol": tol}).fit(X, y), loosest)

    rivals = {f"scikit-learn {label}".strip(): peer(options) for label, options in peers.items()}
    return Case(
        lambda: noted(getattr(estimators, name)(**ours).fit(X, y)),
        rivals | (more or {}),
        cost,
        within,
    )


def net_cost(X, y, l1, l2):
    def cost(m):
        w = m.coef_.astype(float)
        return np.mean((X @ w + m.intercept_ - y) ** 2) / 2 + l1 * abs(w).sum() + l2 / 2 * w @ w

    return cost


def class_cost(X, y, C, loss="log", l1=False):
    def cost(m):
        w = np.atleast_2d(m.coef_).astype(float)
        eta = X @ w.T + m.intercept_
        if len(w) > 1:
            fit = special.logsumexp(eta, 1) - eta[np.arange(len(y)), y]
        else:
            z = eta[:, 0] * (2 * y - 1)
            fit = np.logaddexp(0, -z) if loss == "log" else np.maximum(0, 1 - z) ** loss
        return C * fit.sum() + (abs(w).sum() if l1 else (w**2).sum() / 2)

    return cost


def lasso(X, y, share, ratio=1.0):
    alpha = share * abs(X.T @ (y - y.mean())).max() / len(y) / ratio
    options, long = {"alpha": alpha, "l1_ratio": ratio}, {"max_iter": 100_000}
    # On wide data scikit-learn is far behind the others.
    peers = {"gram": long | {"precompute": True}, "": long} if X.shape[1] < len(y) else {}
    more = {
        "skglm": tunable(
            lambda tol: import_module("skglm").ElasticNet(**options, tol=tol).fit(X, y), 4
        )
    }
    if ratio == 1:
        code = f"""coef(glmnet(X, y, lambda={alpha} * 2^(10:0), standardize=FALSE,
            thresh=tol, maxit=1e7))[, 11]"""
        glmnet = in_r(code, "glmnet", X=X, y=y)

        def by_glmnet(tol):
            seconds, values = glmnet(tol)
            return Timed(seconds, Linear(values[1:], values[0]))

        more["R glmnet"] = tunable(by_glmnet, 9)
        more["scikit-learn lars"] = lambda: linear_model.LassoLars(alpha, max_iter=10_000).fit(X, y)
    cost = net_cost(X, y, alpha * ratio, alpha * (1 - ratio))
    return same_class("ElasticNet", X, y, cost, options, peers, more=more)


def pca(X, k, solvers):
    def peer(solver):
        return lambda: decomposition.PCA(k, svd_solver=solver, random_state=0).fit(X)

    peers = {f"scikit-learn {solver}": peer(solver) for solver in solvers}
    return Case(
        lambda: noted(estimators.PCA(k).fit(X)), peers, lambda m: -m.explained_variance_.sum(), 1e-4
    )


def spectral(X, truth):
    options = {"n_clusters": 10, "affinity": "nearest_neighbors", "random_state": 0}

    def peer(solver):
        return lambda: cluster.SpectralClustering(**options, eigen_solver=solver).fit(X)

    peers = {f"scikit-learn {s}": peer(s) for s in ["lobpcg", "amg"] + ["arpack"] * (len(X) < 5000)}

    def cost(m):
        return -metrics.adjusted_rand_score(truth, m.labels_)

    return Case(lambda: noted(estimators.SpectralClustering(**options).fit(X)), peers, cost, 0.02)


# liblinear and ReHLine penalise the intercept, so their races allow 1e-4.
LONG = {"max_iter": 10_000, "random_state": 0}


def logistic_digits():
    X, y = datasets.load_digits(return_X_y=True)
    X, peers = X / 16, {s: LONG | {"solver": s} for s in ("newton-cg", "newton-cholesky")}
    return same_class("LogisticRegression", X, y, class_cost(X, y, 1), {}, peers)


def logistic_text():
    X, y = text()
    peers = {s: LONG | {"solver": s} for s in ("liblinear", "newton-cg", "lbfgs")}
    return same_class("LogisticRegression", X, y, class_cost(X, y, 10), {"C": 10}, peers)


def logistic_text_l1():
    X, y = text()
    cost, peers = class_cost(X, y, 10, l1=True), {"liblinear": LONG | {"solver": "liblinear"}}
    return same_class("LogisticRegression", X, y, cost, {"C": 10, "l1_ratio": 1}, peers, 1e-4)


def logistic_text_10_classes():
    X, y = text(10)
    peers = {"newton-cg": {"solver": "newton-cg"}}
    return same_class("LogisticRegression", X, y, class_cost(X, y, 10), {"C": 10}, peers)


def logistic_float32():
    X, y = gaussian(100_000, 200, 50)
    X, y = X.astype(np.float32), 1 * (y + np.random.default_rng(1).logistic(0, 3, len(y)) > 0)
    peers = {s: {"solver": s} for s in ("lbfgs", "newton-cholesky")}
    return same_class("LogisticRegression", X, y, class_cost(X, y, 1), {}, peers)


def svc_text():
    X, y = text()
    return same_class(
        "LinearSVC", X, y, class_cost(X, y, 1, 2), {}, {"": LONG | {"tol": 0.1}}, 1e-4
    )


def svc_hinge_wide():
    X, y = gaussian(1000, 5000, 50)
    X, y = X / 70, 1 * (y > 0)

    def rehline(tol):
        m = import_module("rehline").plqERM_Ridge({"name": "svm"}, C=1, tol=tol, max_iter=100_000)
        w = m.fit(np.c_[X, np.ones(len(y))], 2.0 * y - 1).coef_
        return Linear(w[:-1], w[-1])

    peers = {"": LONG | {"tol": 0.1}}
    return same_class(
        "LinearSVC",
        X,
        y,
        class_cost(X, y, 1, 1),
        {"loss": "hinge"},
        peers,
        1e-4,
        {"ReHLine": tunable(rehline, 2)},
    )


def ridge_text():
    X, y = text()
    peers = {s: {"solver": s, "tol": 1e-3} for s in ("sparse_cg", "lsqr")}
    return same_class("Ridge", X, 1.0 * y, net_cost(X, y, 0, 1 / len(y)), {}, peers)


def ridge_wide():
    X, y = gaussian(1000, 10_000)
    return same_class("Ridge", X, y, net_cost(X, y, 0, 0.1), {"alpha": 100}, {"": {}})


def ridge_cv():
    (X, y), alphas = ames(), np.geomspace(0.1, 1e4, 30)
    return Case(
        lambda: noted(estimators.RidgeCV(alphas).fit(X, y)).coef_,
        {"scikit-learn": lambda: linear_model.RidgeCV(alphas).fit(X, y).coef_},
    )


def lasso_cv_genes():
    X, y = nci60()
    grid, least = (
        abs(X.T @ y).max() / 64 * np.geomspace(1, 1e-3, 100),
        lambda m: m.mse_path_.mean(1).min(),
    )
    code = "min(cv.glmnet(X, y, lambda=s, foldid=1 + 0:63 %/% 13, standardize=FALSE)$cvm)"
    peers = {
        "scikit-learn": lambda: least(linear_model.LassoCV().fit(X, y)),
        "R cv.glmnet": in_r(code, "glmnet", X=X, y=y, s=grid),
    }
    return Case(lambda: least(noted(estimators.LassoCV().fit(X, y))), peers, None, 0.02)


def elastic_net_ames():
    return lasso(*ames(), 0.01, 0.5)


def elastic_net_wide():
    return lasso(*gaussian(1000, 10_000, 50), 0.02, 0.5)


def lasso_polynomial():
    X, y = datasets.load_diabetes(return_X_y=True, scaled=False)
    return lasso(
        scale(PolynomialFeatures(4, include_bias=False).fit_transform(X / X.max(0))), y, 0.001
    )


def nnls():
    X, y = gaussian(2000, 600, 300)

    def ours():
        return noted(
            estimators.LinearRegression(positive=True, fit_intercept=False).fit(X, y)
        ).coef_

    return Case(ours, {"scipy": lambda: optimize.nnls(X, y)[0]})


def pca_tall():
    return pca(gaussian(200_000, 100)[0].astype(np.float32), 10, ["auto"])


def pca_wide():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 100)) / np.arange(1, 101) @ rng.normal(size=(100, 10_000))
    return pca(X + 0.1 * rng.normal(size=X.shape), 10, ["auto", "arpack"])


def pca_text():
    return pca(text(10)[0], 20, ["arpack"])


def spectral_digits():
    return spectral(*datasets.load_digits(return_X_y=True))


def spectral_20k():
    return spectral(*datasets.make_blobs(20_000, 50, centers=10, cluster_std=8, random_state=0))


def glasso_genes():
    X = genes()[0][:, :300]
    S = X.T @ X / len(X)

    def cost(P):
        P = (P.reshape(S.shape) + P.reshape(S.shape).T) / 2
        return (S * P).sum() - np.linalg.slogdet(P)[1] + 0.3 * (abs(P).sum() - P.trace())

    peer = tunable(
        in_r("glasso(cor(X), .3, thr=tol, penalize.diagonal=FALSE)$wi", "glasso", X=X), 3
    )
    return Case(
        lambda: noted(estimators.GraphicalLasso(0.3).fit(X)).precision_,
        {"R glasso": peer},
        cost,
        1e-5,
    )


def glasso_cv():
    """Each at its own grid and folds; the held-out likelihood must be about as good."""
    X = genes()[0][np.random.default_rng(0).permutation(189), :60]
    X, S = X[:150], np.cov(X[150:].T)

    def cost(P):
        return (S * P).sum() - np.linalg.slogdet(P)[1] + len(S) * np.log(2 * np.pi)

    peers = {"scikit-learn": lambda: covariance.GraphicalLassoCV().fit(X).precision_}
    return Case(lambda: noted(fp.graphical_lasso(X, "cv")).precision, peers, cost, 0.05)


CASES = [
    logistic_digits,
    logistic_text,
    logistic_text_l1,
    logistic_text_10_classes,
    logistic_float32,
    svc_text,
    svc_hinge_wide,
    ridge_text,
    ridge_wide,
    ridge_cv,
    lasso_cv_genes,
    elastic_net_ames,
    elastic_net_wide,
    lasso_polynomial,
    nnls,
    pca_tall,
    pca_wide,
    pca_text,
    spectral_digits,
    spectral_20k,
    glasso_genes,
    glasso_cv,
]
