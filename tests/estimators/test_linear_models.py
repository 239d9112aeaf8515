"""The linear models against scikit-learn, CVXPY, statsmodels and the hard cases' exact answers."""

import tracemalloc

import cvxpy as cp
import mpmath
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from oracle import DATA, assert_close, hard_cases
from scipy import sparse
from sklearn import linear_model, svm
from sklearn.base import clone
from sklearn.model_selection import KFold
from threadpoolctl import threadpool_limits

import fitproof as fp
from fitproof import estimators as ours
from fitproof.kernels import compile

TIGHT = {"tol": 1e-13, "max_iter": 100_000}
FORMS = [np.asarray, sparse.csr_array]


def data(n=90, p=6, classes=0, seed=0):
    """X, y and weights. X holds float32 numbers exactly."""
    rng = np.random.default_rng(seed)
    X = (rng.normal(size=(n, p)) + 0.3).astype(np.float32).astype(float)
    y = X[:, :4] @ [1, 1, -0.5, 0.2] + rng.normal(size=n)
    if classes:
        y = np.array(list("abcd"))[np.argsort(np.argsort(y)) ** 2 * classes // n**2]
    return X, y, rng.uniform(0.3, 3, n)


def assert_agree(model, other, X, rtol=1e-7):
    assert_close(model.coef_, other.coef_, rtol)
    assert np.shape(model.intercept_) == np.shape(other.intercept_)
    assert_allclose(model.intercept_, other.intercept_, rtol, rtol)
    for method in ("decision_function", "predict_proba", "predict_log_proba"):
        assert hasattr(model, method) == hasattr(other, method)
        if hasattr(other, method):
            assert_close(getattr(model, method)(X), getattr(other, method)(X), 10 * rtol)
    if hasattr(other, "classes_"):
        assert_array_equal(model.predict(X), other.predict(X))
    else:
        assert_close(model.predict(X), other.predict(X), 10 * rtol)


@pytest.mark.parametrize("form", [*FORMS, np.float32])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize(
    ("name", "options", "tight"),
    [
        ("Ridge", {"alpha": 7}, {}),
        ("Lasso", {"alpha": 0.1}, TIGHT),
        ("Lasso", {"alpha": 0.1, "positive": True}, TIGHT),
        ("ElasticNet", {"alpha": 0.2, "l1_ratio": 0.3}, TIGHT),
        ("PoissonRegressor", {"alpha": 0.3}, {"solver": "newton-cholesky", "tol": 1e-12}),
        ("QuantileRegressor", {"alpha": 0.03, "quantile": 0.7}, {}),
    ],
)
def test_regressors(name, options, tight, intercept, form):
    X, y, weights = data()
    y, options = np.abs(y) if "Poisson" in name else y, options | {"fit_intercept": intercept}
    model = getattr(ours, name)(**options).fit(form(X), y, weights)
    other = getattr(linear_model, name)(**options, **tight).fit(X, y, weights)
    assert_agree(model, other, X)
    assert model.score(form(X), y, weights) == pytest.approx(other.score(X, y, weights))
    assert model.result_ is None


@pytest.mark.parametrize("targets", [1, 2])
@pytest.mark.parametrize("name", ["Ridge", "Lasso", "RidgeCV"])
def test_several_targets(name, targets):
    X, y, _ = data()
    Y = np.column_stack([y, y**2])[:, :targets]
    options = {"Ridge": {"alpha": np.array([1.0, 30])[:targets]}, "Lasso": {"alpha": 0.1} | TIGHT}
    model, other = (getattr(m, name)(**options.get(name, {})) for m in (ours, linear_model))
    assert_agree(model.fit(X, Y), other.fit(X, Y), X)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("LassoCV", {}),
        ("LassoCV", {"alphas": [0.01, 0.3, 0.1], "cv": 3, "fit_intercept": False}),
        ("LassoCV", {"alphas": 8, "positive": True, "eps": 0.01}),
        ("ElasticNetCV", {"alphas": 8, "l1_ratio": [0.2, 0.9]}),
        ("ElasticNetCV", {"alphas": [0.01, 0.1], "l1_ratio": [0.2, 0.9]}),
    ],
)
def test_cross_validated_lassos(name, options, form):
    if isinstance(options.get("alphas"), int):
        pytest.importorskip("sklearn", "1.7")  # Its own options were others before.
    X, y, weights = data()
    model = getattr(ours, name)(**options).fit(form(X), y, weights)
    other = getattr(linear_model, name)(**options, **TIGHT).fit(X, y, weights)
    for attribute in ("alphas_", "alpha_", "mse_path_"):
        assert_close(getattr(model, attribute), getattr(other, attribute))
    assert_agree(model, other, X)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("shape", [(90, 6), (20, 40)])
@pytest.mark.parametrize(
    "options",
    [
        {"store_cv_results": True},
        {"store_cv_results": True, "fit_intercept": False, "alpha_per_target": True},
        {"store_cv_results": True, "scoring": "neg_mean_absolute_error"},
        {"scoring": "r2", "alpha_per_target": True},
    ],
    ids=str,
)
def test_cross_validated_ridge(options, shape, form):
    X, y, weights = data(*shape)
    Y, alphas = np.column_stack([y, np.sin(9 * y)]), [0.1, 3.0, 100.0]
    model = ours.RidgeCV(alphas, **options).fit(form(X), Y, weights)
    other = linear_model.RidgeCV(alphas, **options).fit(X, Y, weights)
    for attribute in ("alpha_", "best_score_", "cv_results_")[
        : 2 + ("store_cv_results" in options)
    ]:
        assert_close(getattr(model, attribute), getattr(other, attribute))
    assert_agree(model, other, X)


@pytest.mark.parametrize("intercept", [False, True])
def test_a_wide_ridge_leaves_rows_out_at_many_alphas(intercept):
    X, y, weights = data(14, 40)
    options = {"alphas": np.geomspace(0.1, 100, 20), "fit_intercept": intercept}
    model = ours.RidgeCV(**options, store_cv_results=True).fit(X, y, weights)
    other = linear_model.RidgeCV(**options, store_cv_results=True).fit(X, y, weights)
    assert_close(model.cv_results_, other.cv_results_)


@pytest.mark.parametrize(("n", "p", "units"), [(15, 5, [1e9, 1, 1e-2, 1, 1]), (8, 12, 1e6)])
def test_leaving_one_out_equals_refitting_in_extreme_units(n, p, units):
    X, y, _ = data(n, p)
    X = (X + 1e4) * units
    model = ours.RidgeCV([0.01], store_cv_results=True).fit(X, y)
    fits = [ours.Ridge(0.01).fit(np.delete(X, i, 0), np.delete(y, i)) for i in range(n)]
    errors = [(fit.predict(X)[i] - y[i]) ** 2 for i, fit in enumerate(fits)]
    assert_close(model.cv_results_[:, 0], errors)


@pytest.mark.filterwarnings("ignore::FutureWarning", "ignore:Inconsistent values")
@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(
    "options",
    [
        {"C": 0.3, "class_weight": "balanced"},
        {"class_weight": {"a": 3}, "fit_intercept": False},
        {"C": np.inf},
        {"l1_ratio": 1, "C": 0.2, "solver": "saga"},
        {"l1_ratio": 0.4, "C": 0.2, "solver": "saga"},
    ],
    ids=str,
)
def test_logistic_regression(options, classes):
    if "l1_ratio" in options or options.get("class_weight") == "balanced":
        pytest.importorskip("sklearn", "1.8")  # Its own options were others before.
    X, y, weights = data(classes=classes)
    other = linear_model.LogisticRegression(**{"solver": "newton-cg", "random_state": 0} | options)
    other.set_params(tol=1e-10, max_iter=10_000).fit(X, y, weights)
    for form in FORMS:
        assert_agree(ours.LogisticRegression(**options).fit(form(X), y, weights), other, X, 1e-6)


@pytest.mark.parametrize(
    ("spelling", "meaning"),
    [
        ({"penalty": None}, {"C": np.inf}),
        ({"alpha": 0}, {"C": np.inf}),
        ({"alpha": 4}, {"C": 0.25}),
        ({"penalty": "l1", "C": 0.2}, {"l1_ratio": 1, "C": 0.2}),
    ],
    ids=str,
)
def test_each_spelling_of_a_logistic_penalty(spelling, meaning):
    X, y, _ = data(classes=2)
    one, other = (ours.LogisticRegression(**each).fit(X, y) for each in (spelling, meaning))
    assert_agree(one, other, X, 1e-8)
    with pytest.raises(fp.InputError, match="not both"):
        ours.LogisticRegression(alpha=2, C=2).fit(X, y)


def test_the_poisson_elastic_net_meets_its_optimality_conditions():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 6))
    y = rng.poisson(np.exp(X[:, 0] / 2))
    model = ours.PoissonRegressor(alpha=0.2, l1_ratio=0.75).fit(X, y)
    w, pull = model.coef_, X.T @ (y - model.predict(X)) / len(y)
    assert 0 < np.count_nonzero(w) < 6
    assert np.abs(pull - 0.05 * w - 0.15 * np.sign(w))[w != 0].max() < 1e-6
    assert np.abs(pull[w == 0]).max() <= 0.15


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(
    "options", [{}, {"penalty": "l1"}, {"loss": "hinge"}, {"class_weight": {"a": 3}}], ids=str
)
def test_the_svm_is_liblinears_without_an_intercept(options, classes):
    X, y, weights = data(classes=classes)
    options = options | {"C": 0.2, "fit_intercept": False}
    other = svm.LinearSVC(**options, tol=1e-9, max_iter=100_000, random_state=0).fit(X, y, weights)
    model = ours.LinearSVC(**options).fit(X, y, weights)
    assert_close(model.coef_, other.coef_, 1e-6)
    assert_array_equal(model.predict(X), other.predict(X))


def by_cvxpy(X, objective):
    w, b = cp.Variable(X.shape[1]), cp.Variable()
    problem = cp.Problem(cp.Minimize(objective(w, X @ w + b)))
    problem.solve("CLARABEL", tol_gap_abs=1e-10, tol_gap_rel=1e-10, tol_feas=1e-10)
    return problem.value, np.r_[b.value, w.value]


def assert_solves(model, X, objective):
    value, coefficients = by_cvxpy(X, objective)
    assert model.solution_.objective == pytest.approx(value, rel=1e-8)
    assert_close(np.r_[model.intercept_, model.coef_.ravel()], coefficients, 1e-5)


@pytest.mark.parametrize("penalty", ["l1", "l2"])
@pytest.mark.parametrize(("loss", "power"), [("hinge", 1), ("squared_hinge", 2)])
def test_the_svms_intercept_is_free(loss, power, penalty):
    X, y, weights = data(classes=2)
    signs = np.where(y == "b", 1, -1)

    def objective(w, eta):
        size = cp.norm1(w) if penalty == "l1" else cp.sum_squares(w) / 2
        return 0.5 * weights @ cp.pos(1 - cp.multiply(signs, eta)) ** power + size

    assert_solves(ours.LinearSVC(penalty, loss, C=0.5).fit(X, y, weights), X, objective)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("ratio", [0, 0.3])
@pytest.mark.parametrize(
    ("model", "structure"),
    [
        (
            ours.GroupLasso(0.2, groups=list("aabbbb")),
            lambda w: 2**0.5 * cp.norm(w[:2]) + 2 * cp.norm(w[2:]),
        ),
        (ours.FusedLasso(0.2), cp.tv),
    ],
)
def test_structured_lassos(model, structure, ratio, form):
    X, y, weights = data()

    def objective(w, eta):
        penalty = ratio * cp.norm1(w) + (1 - ratio) * structure(w)
        return weights @ (eta - y) ** 2 / (2 * weights.sum()) + 0.2 * penalty

    assert_solves(clone(model).set_params(l1_ratio=ratio).fit(form(X), y, weights), X, objective)


def test_the_general_regressor_minimises_what_is_written():
    X, y, weights = data()
    model = ours.Regressor("huber", fp.L1() + 2 * fp.TV(), alpha=3, loss_params={"delta": 0.5})
    assert_solves(
        model.fit(X, y, weights),
        X,
        lambda w, eta: weights @ cp.huber(eta - y, 0.5) / 2 + 3 * cp.norm1(w) + 6 * cp.tv(w),
    )
    bounded = ours.Regressor(subject_to=[fp.NonNegative()]).fit(X, y)
    assert_agree(bounded, linear_model.LinearRegression(positive=True).fit(X, y), X)


def test_the_general_regressor_takes_counts_and_survival_times():
    X, y, _ = data()
    counts = ours.Regressor(fp.Poisson).fit(X, np.abs(y))
    other = sm.GLM(np.abs(y), sm.add_constant(X), sm.families.Poisson()).fit(tol=1e-12)
    assert_close(counts.predict(X), other.fittedvalues)
    Y = np.column_stack([np.exp(y), np.arange(len(y)) % 4 > 0])
    model, other = ours.Regressor("cox").fit(X, Y), sm.PHReg(Y[:, 0], X, Y[:, 1]).fit()
    assert_close(model.coef_, other.params, 1e-6)
    assert model.score(X, Y) == pytest.approx(other.llf / len(y))


@pytest.mark.parametrize(
    ("loss", "classes", "C"),
    [("logistic", 2, 0.5), (fp.Multinomial, 3, 0.5), ("multinomial", 2, 1)],
)
def test_the_general_classifier(loss, classes, C):
    X, y, weights = data(classes=classes)
    other = linear_model.LogisticRegression(C=C, solver="newton-cg", tol=1e-10).fit(X, y, weights)
    assert_agree(ours.Classifier(loss).fit(X, y, weights), other, X, 1e-6)


@pytest.mark.parametrize("model", [ours.LogisticRegression(), ours.Classifier()], ids=str)
def test_a_class_without_weight_is_never_predicted(model):
    X, y, _ = data(classes=4)
    chances = clone(model).fit(X, y, y != "b").predict_proba(X)
    without = clone(model).fit(X[y != "b"], y[y != "b"]).predict_proba(X)
    assert_close(chances, np.insert(without, 1, 0, axis=1))


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    ("model", "classes", "kind"),
    [
        (ours.Ridge(0), 0, sm.OLS),
        (ours.Lasso(0), 0, sm.OLS),
        (ours.PoissonRegressor(alpha=0), 0, sm.Poisson),
        (ours.LogisticRegression(None), 2, sm.Logit),
        (ours.LogisticRegression(C=np.inf), 3, sm.MNLogit),
    ],
)
def test_unpenalised_models_carry_their_inference(model, classes, kind, form):
    X, y, _ = data(classes=classes)
    y = np.unique(y, return_inverse=True)[1] if classes else np.abs(y).round()
    result, other = clone(model).fit(form(X), y).result_, kind(y, sm.add_constant(X)).fit()
    assert_allclose(result.std_error, other.bse.T.ravel(), rtol=1e-6)
    assert result.log_likelihood == pytest.approx(other.llf)
    assert "optimal" in str(result)


def test_a_quantile_regression_carries_the_inference_of_regress():
    X, y, _ = data()
    table = pd.DataFrame(X, columns=list("abcdef"))
    result = ours.QuantileRegressor(alpha=0, quantile=0.3).fit(table, y).result_
    other = fp.regress("y ~ .", table.assign(y=y), family=fp.families.Quantile(0.3))
    pd.testing.assert_series_equal(result.std_error, other.std_error)
    assert result.pseudo_r_squared == pytest.approx(other.pseudo_r_squared)


def test_separation_is_refused_by_the_columns_name():
    table = pd.DataFrame(data()[0], columns=["dose", *"bcdef"])
    with pytest.raises(fp.UnboundedError, match="dose"):
        ours.LogisticRegression(penalty=None).fit(table, table.dose > 0)


def test_an_overruled_parameter_is_pointed_out():
    with pytest.warns(UserWarning, match="overrules l1_ratio"):
        ours.LogisticRegression("l2", l1_ratio=0.5).fit(*data(classes=2))


def test_a_loose_tol_changes_nothing_and_a_tight_one_counts():
    X, y, _ = data()
    loose = ours.Lasso(0.01, tol=1, max_iter=1, selection="random").fit(X, y)
    assert_array_equal(loose.coef_, ours.Lasso(0.01).fit(X, y).coef_)
    assert ours.Lasso(0.01, tol=0).fit(X, y).solution_.certificate.gap <= 1e-10


def test_one_column_has_nothing_to_fuse():
    X, y, _ = data()
    assert_agree(ours.FusedLasso().fit(X[:, :1], y), ours.Ridge(0).fit(X[:, :1], y), X[:, :1])


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("name", [k for k, v in hard_cases().items() if v["task"] == "estimator"])
def test_hard_cases(name, form):
    call, expect = (hard_cases()[name][part] for part in ("call", "expect"))
    table = pd.read_csv(DATA / "hard" / f"{name}.csv", float_precision="round_trip")
    y, X = table.pop(call["target"]), table.to_numpy(call.get("dtype", float))
    model = getattr(ours, call["class"])(**call["params"]).fit(form(X), y)
    found = np.r_[model.intercept_, model.coef_.ravel()]
    floor = expect["rtol"] * np.abs(found).max() * (call["class"] == "Lasso")
    assert_allclose(found, expect["coef"], expect["rtol"], floor)
    if "objective" in expect:
        assert model.solution_.objective == pytest.approx(expect["objective"], expect["rtol"])


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_leave_one_out_beside_a_repeated_row_in_huge_units(form):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(12, 30)) * 1e7, rng.normal(size=12)
    X[1] = X[0]
    with mpmath.workdps(60):
        A = mpmath.matrix(X.tolist())
        inverse = (A * A.T + mpmath.eye(12)) ** -1
        parts = inverse * mpmath.matrix(y.tolist())
        exact = float(sum((parts[i] / inverse[i, i]) ** 2 for i in range(12)) / 12)
    found = ours.RidgeCV(alphas=[1.0], fit_intercept=False).fit(form(X), y)
    assert -found.best_score_ == pytest.approx(exact, rel=1e-12)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_leaving_one_out_of_dummies_beside_a_huge_column(form):
    rng = np.random.default_rng(0)
    X = 1.0 * (rng.random((20, 600)) < 0.03)
    X[:, 0], y = 1e8 * rng.random(20), X[:, :60].sum(axis=1)
    with mpmath.workdps(60):
        A = mpmath.matrix(X.tolist())
        inverse = (A * A.T + mpmath.eye(20)) ** -1
        parts = inverse * mpmath.matrix(y.tolist())
        exact = [float(parts[i] / inverse[i, i]) ** 2 for i in range(20)]
    found = ours.RidgeCV([1.0], fit_intercept=False, store_cv_results=True).fit(form(X), y)
    assert_allclose(found.cv_results_[:, 0], exact, rtol=1e-6)


@pytest.mark.parametrize(("intercept", "unit"), [(True, 1), (False, 1), (True, 900)])
@pytest.mark.parametrize("shape", [(620, 510), (510, 620)])
@pytest.mark.parametrize("count", [5, 40])
@threadpool_limits.wrap(limits=1)
def test_leaving_one_out_of_large_square_data_matches_refits(count, shape, intercept, unit):
    rng = np.random.default_rng(0)
    X, Y = rng.normal(size=shape) + 0.3, rng.normal(size=(shape[0], 2))
    weights, alphas = rng.uniform(0.5, 2, len(X)), np.geomspace(5, 500, count)
    X[:, 0] *= unit
    model = ours.RidgeCV(alphas, fit_intercept=intercept, store_cv_results=True).fit(X, Y, weights)
    for row, k in [(0, 0), (len(X) - 1, 4)]:
        kept = np.arange(len(X)) != row
        refit = linear_model.Ridge(alphas[k], fit_intercept=intercept)
        errors = refit.fit(X[kept], Y[kept], weights[kept]).predict(X[[row]])[0] - Y[row]
        assert_allclose(model.cv_results_[row, :, k], weights[row] * errors**2, rtol=1e-7)
    assert -model.best_score_ == pytest.approx(model.cv_results_.mean(axis=(0, 1)).min())
    whole = linear_model.Ridge(model.alpha_, fit_intercept=intercept).fit(X, Y, weights)
    assert_allclose(model.coef_, whole.coef_, atol=1e-9)
    assert_allclose(model.intercept_, whole.intercept_, atol=1e-9)


@pytest.mark.parametrize(
    ("shape", "count"),
    [
        ((200_000, 20), 60),
        ((2400, 1600), 3),
        ((1600, 2400), 3),
        ((2600, 1500), 40),
        ((100, 40_000), 3),
    ],
)
def test_leaving_one_out_needs_less_than_a_copy_of_x(shape, count, monkeypatch):
    # The first fit compiles, so that the compiler's memory is never counted.
    monkeypatch.setattr(compile._usage, "seconds", np.inf)
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=shape), rng.normal(size=shape[0])
    X[:, 0] *= 1e4 if (shape, count) == ((2400, 1600), 3) else 1
    model = ours.RidgeCV(np.geomspace(10, 1e4, count)).fit(X, y)
    # The manual's promise is for 30 MB or more, on two threads: each thread holds a block.
    with threadpool_limits(2):
        assert peak_memory(model, X, y) < X.nbytes


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("shape", [(90, 6), (30, 50)])
def test_a_ridge_over_folds_has_the_best_weighted_r_squared(shape, form):
    X, y, w = data(*shape)
    Y, alphas = np.column_stack([y, np.sin(9 * y)]), [0.1, 3.0, 100.0]

    def score(alpha, fit, test):
        found = linear_model.Ridge(alpha).fit(X[fit], Y[fit], w[fit])
        return found.score(X[test], Y[test], w[test])

    scores = [np.mean([score(alpha, *each) for each in KFold(3).split(X)]) for alpha in alphas]
    model = ours.RidgeCV(alphas, cv=3).fit(form(X), Y, w)
    assert (model.alpha_, model.best_score_) == (
        alphas[np.argmax(scores)],
        pytest.approx(max(scores)),
    )
    assert_agree(model, linear_model.Ridge(model.alpha_).fit(X, Y, w), X)


@pytest.mark.parametrize("shape", [(20_000, 200), (300, 14_000)])
def test_a_ridge_is_tuned_over_folds_in_less_than_a_copy_of_x(shape):
    rng = np.random.default_rng(0)
    X = rng.normal(size=shape)
    y, alphas = X[:, :100].sum(axis=1) + rng.normal(size=len(X)), [10.0, 1e3, 1e5]
    model, other = (each.RidgeCV(alphas, cv=3).fit(X, y) for each in (ours, linear_model))
    assert (model.alpha_, model.best_score_) == pytest.approx((other.alpha_, other.best_score_))
    assert peak_memory(model, X, y) < X.nbytes


def test_a_lasso_with_most_columns_active_is_tuned_in_less_than_a_copy_of_x():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1800, 1800))
    y, rows = X[:, :180] @ rng.normal(size=180) + rng.normal(size=1800), np.arange(1800)
    model = ours.LassoCV(alphas=40, cv=[(rows[:1440], rows[1440:])]).fit(X, y)
    assert peak_memory(model, X, y) < X.nbytes
    last = ours.Lasso(model.alphas_[-1]).fit(X[:1440], y[:1440])
    assert np.count_nonzero(last.coef_) > 1100
    errors = last.predict(X[1440:]) - y[1440:]
    assert model.mse_path_[-1] == pytest.approx(np.mean(errors**2), rel=1e-6)


@pytest.mark.parametrize(("shape", "ratio"), [((200, 20_000), 1.0), ((600, 6500), 0.5)])
def test_wide_data_are_tuned_in_less_than_a_copy_of_x(shape, ratio):
    rng = np.random.default_rng(0)
    X, rows = rng.normal(size=shape), np.arange(shape[0])
    y, folds = X[:, :600].sum(axis=1), [(rows[rows % 3 > 0], rows[::3])]
    model = ours.ElasticNetCV(alphas=30, l1_ratio=ratio, cv=folds).fit(X, y)
    assert peak_memory(model, X, y) < X.nbytes


def peak_memory(model, X, y):
    tracemalloc.start()
    try:
        model.fit(X, y)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
