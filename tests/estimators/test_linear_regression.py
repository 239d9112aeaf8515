"""LinearRegression against scikit-learn's class."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from oracle import DATA, assert_close, draw, hard_cases
from scipy import sparse
from sklearn import linear_model

import fitproof as fp
from fitproof.estimators import LinearRegression


@pytest.mark.parametrize("targets", [None, 1, 3])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
@pytest.mark.parametrize("options", [{}, {"fit_intercept": False}, {"positive": True}], ids=str)
def test_matches_scikit_learn(options, form, targets):
    case = draw("squared", extras=True)
    y = case.y if targets is None else case.y[:, None] ** np.arange(1, targets + 1)
    ours = LinearRegression(**options).fit(form(case.X), y, case.weights)
    theirs = linear_model.LinearRegression(**options).fit(case.X, y, case.weights)
    assert_close(ours.coef_, theirs.coef_, 1e-8)
    assert_close(ours.intercept_, theirs.intercept_, 1e-8)
    assert_close(ours.predict(form(case.X)), theirs.predict(case.X), 1e-8)


@pytest.mark.parametrize("shape", [(80, 6), (20, 20), (20, 50)])
def test_redundant_columns_share_their_effect_as_in_scikit_learn(shape):
    case = draw("squared", *shape)
    case.X[:, 3] = case.X[:, 0]
    theirs = linear_model.LinearRegression().fit(case.X, case.y)
    assert_close(LinearRegression().fit(case.X, case.y).coef_, theirs.coef_)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
def test_the_result_carries_the_inference(form):
    case = draw("squared", extras=True)
    case.weights[:5] = 0
    X = np.column_stack([case.X, case.X[:, 0] - case.X[:, 1]])
    result = LinearRegression().fit(form(X), case.y, case.weights).result_
    other = sm.WLS(case.y[5:], sm.add_constant(case.X[5:]), case.weights[5:]).fit()
    assert result.aliased == ("x6",)
    assert_allclose(result.std_error, other.bse)
    assert result.r_squared == pytest.approx(other.rsquared)
    assert "Verdict: optimal" in str(result)


def test_dollars_beside_a_rate():
    table = pd.read_csv(DATA / "hard" / "dollars-beside-a-rate.csv")
    model = LinearRegression().fit(table[["revenue", "rate"]], table.y)
    expected = hard_cases()["dollars-beside-a-rate"]["expect"]
    assert_allclose([model.intercept_, *model.coef_], expected["coef"], rtol=expected["rtol"])
    assert list(model.result_.coef.index) == ["Intercept", "revenue", "rate"]


def test_a_pickled_model_holds_no_training_rows():
    case = draw("squared", 5000, 4)
    saved = pickle.dumps(LinearRegression().fit(case.X, case.y))
    assert len(saved) < case.y.nbytes
    assert_allclose(
        pickle.loads(saved).score(case.X, case.y), pickle.loads(saved).result_.r_squared
    )


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"X": [[1.0], [np.nan], [3.0]]}, "NaN"),
        ({"y": [1.0, np.inf, 2.0]}, "infinity"),
        ({"y": [1.0, 2.0]}, "inconsistent|rows"),
        ({"sample_weight": [1, -1, 1]}, "negative"),
    ],
)
def test_bad_input_is_refused_by_name(changes, message):
    with pytest.raises(fp.InputError, match=message):
        LinearRegression().fit(**{"X": [[1.0], [2.0], [4.0]], "y": [1, 2, 3]} | changes)


@pytest.mark.parametrize("repeated", [0, 1])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("shape", [(80, 6), (20, 20), (20, 50)])
def test_rank_and_singular_values(shape, intercept, repeated):
    case = draw("squared", *shape, extras=True)
    case.X[:, 3] = case.X[:, 0] + case.X[:, 1]
    case.X[1] = case.X[repeated]
    ours, theirs = (
        kind(fit_intercept=intercept).fit(case.X, case.y, case.weights)
        for kind in (LinearRegression, linear_model.LinearRegression)
    )
    assert ours.rank_ == theirs.rank_
    assert_close(ours.singular_, theirs.singular_, 1e-10)
    assert not hasattr(ours.set_params(positive=True).fit(case.X, case.y), "rank_")
