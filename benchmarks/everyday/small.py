"""Small calls, as bootstraps, grid searches and loops over groups make by the thousand."""

import numpy as np
import statsmodels.formula.api as smf
from scipy import optimize
from sklearn import datasets, linear_model, model_selection
from sklearn.preprocessing import scale

import fitproof as fp
from benchmarks.case import Case, noted, tunable
from benchmarks.everyday.data import diamonds, gaussian, table
from benchmarks.everyday.estimators import class_cost, same_class
from benchmarks.everyday.frames import in_statsmodels, predictor, r_coefficient, slope
from benchmarks.foreign import in_r
from fitproof import estimators


def tiny_regress_32():
    d, f = table("datasets", "mtcars"), "mpg ~ wt + hp + qsec"
    peers = {"statsmodels": in_statsmodels(lambda: smf.ols(f, d).fit(), "wt")}
    return slope(f, d, "wt", {"R lm": r_coefficient(f"lm({f}, d)", "wt", d=d)} | peers)


def tiny_regress_1000():
    d, f = diamonds().sample(1000, random_state=0), "price ~ carat + depth + cut + color"
    peers = {"statsmodels": in_statsmodels(lambda: smf.ols(f, d).fit(), "carat")}
    return slope(f, d, "carat", {"R lm": r_coefficient(f"lm({f}, d)", "carat", d=d)} | peers)


def tiny_minimize_lasso():
    X, y = gaussian(100, 20, 5)

    def ours():
        return noted(fp.minimize(fp.SquaredError(X, y) + 10 * fp.L1(), intercept=True)).x

    return Case(
        ours,
        {"scikit-learn": tunable(lambda tol: linear_model.Lasso(0.1, tol=tol).fit(X, y).coef_, 4)},
        None,
        1e-4,
    )


def tiny_logistic():
    X, y = datasets.load_breast_cancer(return_X_y=True)
    X, peers = scale(X), {s: {"solver": s} for s in ("newton-cholesky", "lbfgs")}
    return same_class("LogisticRegression", X, y, class_cost(X, y, 1), {}, peers)


def tiny_predict_row():
    X, y = gaussian(200, 20)

    ours = predictor(lambda: estimators.Ridge().fit(X, y), X[:1])
    return Case(ours, {"scikit-learn": predictor(lambda: linear_model.Ridge().fit(X, y), X[:1])})


def tiny_grid_search():
    X, y = datasets.load_diabetes(return_X_y=True)
    grid = {"alpha": np.geomspace(1e-3, 1, 10), "l1_ratio": [0.5, 1]}

    def search(model):
        return model_selection.GridSearchCV(model, grid).fit(X, y).best_score_

    peer = tunable(lambda tol: search(linear_model.ElasticNet(tol=tol)), 4)
    return Case(lambda: search(estimators.ElasticNet()), {"scikit-learn": peer}, None, 1e-4)


def tiny_bootstrap():
    d, f = table("MASS", "birthwt"), "low ~ age + lwt + smoke + ptl"
    rows = np.random.default_rng(0).integers(len(d), size=(200, len(d)))
    code = f"apply(rows + 1, 1, function(i) coef(glm({f}, binomial, d[i, ]))[['lwt']])"

    def ours():
        return [noted(fp.regress(f, d.iloc[i], "binomial")).coef["lwt"] for i in rows]

    def peer():
        return [smf.logit(f, d.iloc[i]).fit(disp=0).params["lwt"] for i in rows]

    return Case(ours, {"R glm": in_r(code, d=d, rows=rows), "statsmodels": peer}, None, 1e-4)


def tiny_curve_start():
    start = {"a": 4, "b": 0.5, "c": 1}
    x, shape = np.linspace(0, 10, 50), lambda x, a, b, c: a * np.exp(-b * x) + c
    y = shape(x, 5, 0.6, 1) + np.random.default_rng(0).normal(0, 0.1, 50)

    def ours():
        return noted(fp.fit_curve("y ~ a*exp(-b*x) + c", {"x": x, "y": y}, start)).coef

    return Case(
        ours, {"SciPy": lambda: optimize.curve_fit(shape, x, y, [4, 0.5, 1])[0]}, None, 1e-4
    )


def tiny_curve_no_start():
    """Without a start, a user of SciPy would search globally within generous bounds."""
    x = np.linspace(0, 10, 50)
    y = 5 * np.exp(-0.6 * x) + 1 + np.random.default_rng(0).normal(0, 0.1, 50)

    def rss(v):
        return ((v[0] * np.exp(-v[1] * x) + v[2] - y) ** 2).sum()

    def peer():
        return optimize.differential_evolution(rss, [(-50, 50), (-2, 20), (-50, 50)], seed=0).x

    return Case(
        lambda: noted(fp.fit_curve("y ~ a*exp(-b*x) + c", {"x": x, "y": y})).coef.to_numpy(),
        {"SciPy": peer},
        rss,
        1e-4,
    )


CASES = [
    tiny_regress_32,
    tiny_regress_1000,
    tiny_minimize_lasso,
    tiny_logistic,
    tiny_predict_row,
    tiny_grid_search,
    tiny_bootstrap,
    tiny_curve_start,
    tiny_curve_no_start,
]
