"""After each update, online least squares is the batch fit."""

import numpy as np
import pytest
import statsmodels.api as sm
from models.online.objectives import sample
from scipy import sparse

import fitproof as fp
from fitproof.estimators import OnlineLinearRegression


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_each_update_gives_the_shortest_best_fit(intercept, form):
    X, y = sample("huber", 60)
    X = np.column_stack([X, X[:, 0] - X[:, 1], np.full(60, 0.3), np.arange(60) > 50])
    weights, model = (1 + np.arange(60)) % 4, OnlineLinearRegression(fit_intercept=intercept)
    for rows in np.split(np.arange(60), [1, 2, 3, 4, 5, 8, 9, 30, 51]):
        model.partial_fit(form(X[rows]), y[rows], weights[rows])
        seen, w = np.column_stack([X, y])[: rows[-1] + 1], weights[: rows[-1] + 1]
        means = np.average(seen, axis=0, weights=w) * intercept
        A = (seen - means) * np.sqrt(w)[:, None]
        coef, _, rank, _ = np.linalg.lstsq(A[:, :-1], A[:, -1], rcond=1e-10)
        np.testing.assert_allclose(model.coef_, coef, atol=1e-9)
        assert model.intercept_ == pytest.approx(means[-1] - means[:-1] @ coef, abs=1e-9)
        assert model.rank_ == rank


@pytest.mark.parametrize("intercept", [True, False])
def test_the_table_is_statsmodels_without_the_redundant_column(intercept):
    X, y = sample("huber", 90)
    weights, model = 0.5 + np.arange(90) % 3, OnlineLinearRegression(fit_intercept=intercept)
    for rows in np.array_split(np.arange(90), 7):
        model.partial_fit(np.column_stack([X, 3 * X[:, 1]])[rows], y[rows], weights[rows])
    known = sm.WLS(y, sm.add_constant(X) if intercept else X, weights).fit()
    expected = np.column_stack(
        [known.params, known.bse, known.tvalues, known.pvalues, known.conf_int()]
    )
    np.testing.assert_allclose(model.table().iloc[:-1], expected, rtol=1e-9)
    np.testing.assert_allclose(model.std_error_, [*known.bse[intercept:], np.nan], rtol=1e-9)
    assert (model.sigma_**2, model.df_resid_) == pytest.approx((known.scale, known.df_resid))


def test_huge_offsets_and_units_cost_no_digits():
    X, y = (np.round(64 * each) for each in sample("huber"))
    units, model = 2.0 ** np.array([-200, 200, 0, 30, -30, 0]), OnlineLinearRegression()
    for rows in np.array_split(np.arange(len(y)), 57):
        model.partial_fit((X[rows] + 1e13) * units, y[rows] + 1e13)
    known = sm.OLS(y, sm.add_constant(X)).fit()
    np.testing.assert_allclose(model.coef_ * units, known.params[1:], rtol=1e-10)
    np.testing.assert_allclose(model.std_error_ * units, known.bse[1:], rtol=1e-10)


def test_rounding_in_many_updates_is_not_taken_for_a_direction():
    X, y = sample("huber", 1000, 3)
    X, model = np.column_stack([X, X @ [0.1, 0.7, -0.3]]), OnlineLinearRegression()
    for row in range(len(y)):
        model.partial_fit(X[[row]], y[[row]])
    assert model.rank_ == 3


def test_bad_batches_are_refused_and_change_nothing():
    X, y = sample("huber")
    model = OnlineLinearRegression().fit(X, y)
    for bad in ((X * np.nan, y), (1e200 * X, y), (X, y, -np.ones(len(y)))):
        with pytest.raises(fp.InputError):
            model.partial_fit(*bad)
    assert model.n_samples_seen_ == len(y)
    with pytest.raises(fp.InputError, match="up to 3000"):
        OnlineLinearRegression().fit(np.ones((2, 3001)), [1, 2])
