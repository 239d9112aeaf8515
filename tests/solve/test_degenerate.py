"""Columns that are constant, repeated or dominated by one entry."""

import numpy as np
import pytest
from oracle import LOSSES, assert_close, assert_optimal, draw
from scipy import sparse

every_loss = pytest.mark.parametrize("kind", LOSSES)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(
    "terms", [{"lower": 0.0}, {"upper": 0.0}, {"l1": np.array([0, 1, 0, 1, 1, 1.0])}], ids="+".join
)
@pytest.mark.parametrize("n", [80, 6000])
@every_loss
def test_a_free_constant_column_leaves_its_work_to_the_intercept(kind, n, terms, form):
    case = draw(kind, n, extras=True, **terms)
    case.X[:, 2] = 0.1
    solution = case.but(X=form(case.X)).solve()
    assert abs(solution.x[2]) < 1e3
    assert_optimal(case, solution)


@pytest.mark.parametrize("terms", [{"l1": 1e-3}, {"l1": 3.0}, {"lower": 0.0}], ids=str)
@pytest.mark.parametrize("n", [80, 6000])
@every_loss
def test_repeated_and_empty_columns_change_no_prediction(kind, n, terms):
    case = draw(kind, n, **terms)
    wider = case.but(X=np.column_stack([case.X, case.X[:, :3], np.zeros(n)]))
    plain, solution = case.solve(), wider.solve()
    assert_optimal(wider, solution)
    assert_close(wider.eta(solution.x, solution.intercept), case.eta(plain.x, plain.intercept))
    assert solution.x[-1] == 0


@pytest.mark.parametrize("entry", [-1e4, -1e10, -1e13])
@pytest.mark.parametrize("kind", ["logistic", "poisson"])
def test_one_huge_entry_is_not_separation(kind, entry):
    # That row is fitted perfectly, so the answer is the one without it.
    case = draw(kind, 100, 2)
    case.X[0, 0], case.y[0] = entry, 0
    solution = case.solve()
    assert solution.status == "optimal"
    assert_close(solution.x, case.rows(slice(1, None)).solve().x, 1e-4)


@pytest.mark.parametrize("seed", range(3))
@every_loss
def test_a_wide_lasso_on_heavy_tailed_columns(kind, seed):
    case = draw(kind, 30, 60, seed, l1=0.5)
    case = case.but(X=case.X * np.random.default_rng(seed).lognormal(0, 3, case.X.shape))
    assert_optimal(case, case.solve())
