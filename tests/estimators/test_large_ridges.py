"""Ridges on data that are large both ways: their digits, their scorers and their memory."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special
from sklearn import linear_model
from sklearn.metrics import make_scorer
from sklearn.model_selection import KFold

import fitproof as fp
from fitproof import estimators
from fitproof.estimators import leave_one_out
from fitproof.kernels import compile
from fitproof.operators import chosen_rows, tridiagonal
from fitproof.operators.packed import Packed
from fitproof.solvers.smooth import large_ridge


def data(n, p, decay=0):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, p)) + 0.3
    if decay:
        X = X * np.arange(1.0, p + 1) ** -decay @ rng.normal(size=(p, p))
    return X, X[:, :10].sum(axis=1) + rng.normal(size=n), rng.uniform(0.5, 2, n)


def by_qr(X, y, weights, alpha, intercept=True):
    """The intercept and the coefficients, from a QR of the rows above those of the ridge."""
    centre, roots = intercept * weights / weights.sum(), np.sqrt(weights)[:, None]
    rows = roots * np.column_stack([X - centre @ X, y - centre @ y])
    R = np.linalg.qr(np.vstack([rows, np.sqrt(alpha) * np.eye(X.shape[1], X.shape[1] + 1)]), "r")
    x = np.linalg.solve(R[:-1, :-1], R[:-1, -1])
    return centre @ (y - X @ x), x


def left_out(X, y, weights, alpha, row, intercept=True):
    level, x = by_qr(X, y, weights * (np.arange(len(y)) != row), alpha, intercept)
    return weights[row] * (y[row] - level - X[row] @ x) ** 2


@pytest.fixture
def no_squares(monkeypatch):
    """Take data of any size for large, and forbid the methods that hold whole squares."""
    monkeypatch.setattr(chosen_rows, "_COPIED_ENTRIES", 0)
    for name in ("ByAxes", "_by_basis"):
        monkeypatch.setattr(leave_one_out, name, None)
    monkeypatch.setattr(large_ridge, "RowSpace", None)


@pytest.mark.parametrize("size", [2, 64, 65, 131])
@pytest.mark.parametrize("small", [0, 800])
def test_a_packed_triangle_solves_shifted_systems(size, small, monkeypatch):
    monkeypatch.setattr(tridiagonal, "_SMALL", small)
    rng = np.random.default_rng(0)
    B, V = rng.normal(size=(size + 5, size)), rng.normal(size=(3, size))
    B[:, 0] = 0  # Its row needs no reflection.
    expected = [np.linalg.solve(B.T @ B + alpha * np.eye(size), V.T).T for alpha in (1, 3, 4)]
    G, R = Packed(size), Packed(size)
    G.add(B, B)
    assert_allclose(tridiagonal.Tridiagonal(G).solve(V, np.array([1, 3, 4])), expected, atol=1e-12)
    R.shift(1.0)
    R.absorb(B)
    assert_allclose(R.solve(V), expected[0], atol=1e-12)
    R.absorb_shift(2.0)
    assert_allclose(R.solve(V), expected[1], atol=1e-12)
    R.unfactor()
    R.shift(1.0)
    assert R.factor()
    assert_allclose(R.solve(V), expected[2], atol=1e-12)


@pytest.mark.parametrize("unit", [0, 1e5])
def test_leaving_one_out_keeps_its_digits_where_the_fit_dwarfs_the_residuals(unit):
    X, _, weights = data(200, 8)
    X += 1e5 - unit
    X[:, 0] *= unit or 1
    y = X.sum(axis=1) + np.sin(np.arange(200))
    model = estimators.RidgeCV([0.1, 100], fit_intercept=False, store_cv_results=True)
    found = model.fit(X, y, weights).cv_results_[:20]
    expected = [[left_out(X, y, weights, a, row, False) for a in (0.1, 100)] for row in range(20)]
    assert_allclose(np.sqrt(found), np.sqrt(expected), atol=1e-8)


@pytest.mark.usefixtures("no_squares")
@pytest.mark.parametrize("shape", [(510, 510), (570, 510)])
def test_ill_conditioned_data_leave_one_out_in_half_a_square(shape):
    X, y, weights = data(*shape, decay=2)
    weights[5], alphas = 0, np.array([1e-3, 1e-6, 1e-5, *np.geomspace(1, 1e4, 5)])
    model = estimators.RidgeCV(alphas, store_cv_results=True).fit(X, y, weights)
    expected = [left_out(X, y, weights, alpha, 7) for alpha in alphas[:4]]
    assert_allclose(model.cv_results_[7, :4], expected, rtol=1e-8)
    assert not model.cv_results_[5].any()
    assert_allclose(model.coef_, by_qr(X, y, weights, model.alpha_)[1], atol=1e-10)


@pytest.mark.usefixtures("no_squares")
@pytest.mark.parametrize(
    ("shape", "unit", "intercept"),
    [((600, 510), 1, False), ((600, 510), 1e8, True), ((510, 600), 1e3, True)],
)
def test_a_path_of_ridges_is_corrected_to_ten_digits(shape, unit, intercept):
    X, y, weights = data(*shape)
    X[:, 0] *= unit
    loss, strengths = fp.SquaredError(X, y, weights=weights), np.array([0.01, 1, 100])
    path = fp.path(loss, fp.SquaredL2(), strengths, intercept=intercept)
    assert (path.status, set(path.solvers)) == ("optimal", {"large_ridge"})
    for k, strength in enumerate(strengths):
        level, x = by_qr(X, y, weights, 2 * strength, intercept)
        assert_allclose(path.x[k], x, atol=1e-10)
        assert_allclose(X @ path.x[k] + path.intercept[k], X @ x + level, atol=1e-9)


def test_a_ridge_that_a_gram_matrix_cannot_show_goes_to_singular_vectors():
    X, y, _ = data(510, 600)
    X, ones = X + 1e6, np.ones(len(y))
    found = fp.minimize(fp.SquaredError(X, y) + 0.005 * fp.SquaredL2(), solver="large_ridge")
    assert_allclose(found.x, by_qr(X, y, ones, 0.01, False)[1], atol=1e-7)


@pytest.mark.usefixtures("no_squares")
@pytest.mark.parametrize("shape", [(600, 510), (510, 600)])
def test_a_standardised_logistic_ridge_has_no_slope_left(shape):
    X, y, weights = data(*shape, decay=0.7)
    X *= np.geomspace(0.1, 10, shape[1])
    y, strengths = 1.0 * (y > np.median(y)), np.array([10, 1, 0.1])
    loss = fp.Logistic(X, y, weights=weights)
    path = fp.path(loss, fp.SquaredL2(), strengths, intercept=True, standardize=True)
    assert (path.status, set(path.solvers)) == ("optimal", {"large_ridge"})
    spread = np.sqrt(np.cov(X.T, aweights=weights, ddof=0).diagonal())
    slopes = weights * (special.expit(path.x @ X.T + path.intercept[:, None]) - y)
    pulls = -2 * strengths[:, None] * spread * path.x
    assert_allclose(slopes @ X / spread, pulls, atol=1e-7 * np.abs(pulls).max())
    assert_allclose(slopes.sum(axis=1), 0, atol=1e-7)


def test_sliding_windows_are_read_as_their_copy_is():
    series = np.random.default_rng(0).normal(size=1200)
    X, y = np.lib.stride_tricks.sliding_window_view(series[:-1], 700), series[700:]
    model = estimators.RidgeCV([1.0], store_cv_results=True).fit(X, y)
    assert model.cv_results_[3, 0] == pytest.approx(left_out(X, y, np.ones(500), 1.0, 3), rel=1e-8)


def worst(y, predicted):
    return np.abs(y - predicted).max()


@pytest.mark.parametrize("targets", [1, 2])
@pytest.mark.parametrize(
    "scoring",
    [
        "neg_mean_absolute_error",
        make_scorer(worst, greater_is_better=False),
        lambda model, X, y: model.score(X, y) - np.abs(model.coef_).sum() / model.alpha,
    ],
    ids=["name", "metric", "callable"],
)
def test_a_scorer_sees_each_folds_ridge(scoring, targets):
    X, y, _ = data(60, 8)
    y = y if targets == 1 else np.column_stack([y, np.sin(y)])
    options = {"alphas": [30.0, 0.1, 3.0], "cv": 3, "scoring": scoring}
    model, other = (each.RidgeCV(**options).fit(X, y) for each in (estimators, linear_model))
    assert (model.alpha_, model.best_score_) == pytest.approx((other.alpha_, other.best_score_))


def test_a_scorer_gets_the_weights_if_it_takes_them():
    X, y, w = data(60, 8)
    misses = []
    for train, test in KFold(3).split(X):
        level, x = by_qr(X[train], y[train], w[train], 1.0)
        misses.append((np.abs(y[test] - level - X[test] @ x), w[test]))
    model = estimators.RidgeCV([1.0], cv=3, scoring="neg_mean_absolute_error").fit(X, y, w)
    assert -model.best_score_ == pytest.approx(np.mean([e @ v / v.sum() for e, v in misses]))
    with pytest.warns(UserWarning, match="takes no sample_weight"):
        model.set_params(scoring=make_scorer(worst)).fit(X, y, w)
    assert model.best_score_ == pytest.approx(np.mean([e.max() for e, _ in misses]))


FOLD = [(np.arange(1200), np.arange(1200, 1500))]


@pytest.mark.parametrize(
    "tune",
    [
        lambda X, y: estimators.RidgeCV([1e-4, *np.geomspace(1, 1e3, 9)]).fit(X, y),
        lambda X, y: estimators.RidgeCV(cv=FOLD, scoring="neg_mean_squared_error").fit(X, y),
        lambda X, y: fp.cross_validate(fp.Logistic(X, y > 3), fp.SquaredL2(), [9, 1], cv=FOLD),
    ],
    ids=["one out", "folds", "logistic"],
)
def test_square_data_are_tuned_in_less_than_a_copy(tune, monkeypatch):
    # The first fit compiles, so that the compiler's memory is never counted.
    monkeypatch.setattr(compile._usage, "seconds", np.inf)
    X, y, _ = data(1500, 1500)
    tune(X, y)
    tracemalloc.start()
    try:
        tune(X, y)
        assert tracemalloc.get_traced_memory()[1] < X.nbytes
    finally:
        tracemalloc.stop()
