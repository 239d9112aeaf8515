"""Least squares where it is hard: ill conditioned, redundant, exact or wide."""

import numpy as np
import pytest
from oracle import (
    Case,
    assert_close,
    assert_optimal,
    coefficients,
    draw,
    exact_least_squares,
)
from scipy import sparse


def ill_conditioned(name, rng):
    if name == "polynomial":
        return np.vander(rng.uniform(3, 9, 60), 11, increasing=True)[:, 1:]
    if name == "years":
        return np.vander(np.arange(1990.0, 2030), 5, increasing=True)[:, 1:]
    if name == "units":
        return rng.normal(size=(50, 5)) * [1e-30, 1e-9, 1, 1e9, 1e30]
    if name == "timestamps":
        return np.column_stack([1.7e15 + rng.uniform(0, 1e6, 50), rng.normal(size=50)])
    twin = rng.normal(size=(50, 1))
    return twin + rng.normal(size=(50, 3)) * [0, 1e-6, 1e-11]


@pytest.mark.parametrize("copies", [1, 400])
@pytest.mark.parametrize("name", ["polynomial", "years", "units", "timestamps", "twins"])
def test_ill_conditioned_columns_match_exact_arithmetic(name, copies):
    rng = np.random.default_rng(0)
    X = ill_conditioned(name, rng)
    y = (X - X.mean(axis=0)) @ (1 / X.std(axis=0)) + 0.1 * rng.normal(size=len(X))
    solution = Case("squared", np.tile(X, (copies, 1)), np.tile(y, copies)).solve()
    assert solution.status == "optimal"
    exact = exact_least_squares(np.column_stack([np.ones(len(X)), X]), y)
    np.testing.assert_allclose(coefficients(solution), exact, rtol=1e-8)


def test_weights_of_very_different_sizes_match_exact_arithmetic():
    case = draw("squared", 40, 5, intercept=False)
    roots = np.where(np.arange(40) < 2, 2.0**25, 1.0)
    exact = exact_least_squares(case.X * roots[:, None], case.y * roots)
    np.testing.assert_allclose(case.but(weights=roots**2).solve().x, exact, rtol=1e-8)


@pytest.mark.parametrize("terms", [{"lower": 0.0}, {"lower": -1e3, "upper": 1e3}, {"l1": 1e-14}])
def test_idle_terms_cost_no_digits_on_ill_conditioned_columns(terms):
    rng = np.random.default_rng(1)
    X = np.vander(rng.uniform(1, 2, 60), 7, increasing=True)
    y = X @ np.arange(1.0, 8) + 1e-8 * rng.normal(size=60)
    solution = Case("squared", X, y, intercept=False, **terms).solve()
    exact = exact_least_squares(X, y)
    assert solution.status == "optimal"
    assert_close(solution.x, exact, 1e-4 if "l1" in terms else 1e-7)


@pytest.mark.parametrize("terms", [{}, {"lower": 0.0}], ids=["free", "non-negative"])
@pytest.mark.parametrize("n", [6, 50, 20_000])
def test_an_exact_fit_is_optimal(n, terms):
    X, truth = np.random.default_rng(2).normal(size=(n, 5)), np.array([1.0, 2, 0, 4, 0.5])
    solution = Case("squared", X, X @ truth + 7, **terms).solve()
    assert solution.status == "optimal"
    assert_close(coefficients(solution), [7, *truth], 1e-11)


@pytest.mark.parametrize("terms", [{}, {"l1": 1.0}, {"l2": 1.0}, {"lower": 0.0}])
@pytest.mark.parametrize("level", [0.0, 0.1])
def test_a_constant_response_gives_the_intercept_alone(level, terms):
    solution = draw("squared", **terms).but(y=np.full(80, level)).solve()
    assert (solution.status, solution.intercept) == ("optimal", level)
    assert not solution.x.any()


def least_norm(case):
    means = np.average(np.column_stack([case.X, case.y]), axis=0, weights=case.weights)
    means, roots = means * case.intercept, np.sqrt(case.row_weights)
    X, y = (case.X - means[:-1]) * roots[:, None], (case.y - means[-1]) * roots
    x = np.linalg.pinv(X, rtol=1e-11) @ y
    return np.append(means[-1] - means[:-1] @ x, x)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize("shape", [(80, 6), (9000, 6), (20, 20), (20, 21), (20, 90), (15, 4000)])
def test_of_equally_good_answers_the_shortest_is_given(shape, intercept, form):
    case = draw("squared", *shape, extras=True, intercept=intercept).but(offset=None)
    case.X[:, 3], case.X[:, 4], case.X[:, 5] = case.X[:, 0] - 2 * case.X[:, 1], 0.0, 0.1
    case.X[1] = case.X[0]
    solution = case.but(X=form(case.X)).solve()
    assert solution.status == "optimal"
    assert_close(coefficients(solution), least_norm(case))


@pytest.mark.parametrize("seed", range(8))
def test_very_wide_rows_that_disagree_are_proved_by_the_direct_solver(seed):
    rng = np.random.default_rng(seed)
    X, y = rng.normal(size=(12, 4000)), 5 * rng.normal(size=12)
    X[1] = X[0]
    case = Case("squared", X, y)
    solution = case.solve()
    assert (solution.status, solution.solver) == ("optimal", "row_space")
    assert_close(coefficients(solution), least_norm(case))


@pytest.mark.parametrize("strength", [1e-9, 1.0, 1e9])
@pytest.mark.parametrize("p", [90, 4000])
def test_wide_ridge_matches_its_closed_form(p, strength):
    case = draw("squared", 25, p, l2=strength)
    X, y = case.X - case.X.mean(axis=0), case.y - case.y.mean()
    U, s, Vt = np.linalg.svd(X, full_matrices=False)
    solution = case.solve()
    assert solution.status == "optimal"
    assert_close(solution.x, (y @ U * s / (s**2 + 2 * strength))[:-1] @ Vt[:-1])


@pytest.mark.parametrize("kind", ["squared", "logistic", "poisson"])
@pytest.mark.parametrize("p", [90, 4000])
def test_wide_ridge_with_free_columns(p, kind):
    factors = np.append([0, 0], np.random.default_rng(3).uniform(0.5, 5, p - 2))
    case = draw(kind, 50, p, extras=True, l2=factors)
    assert_optimal(case, case.solve())


def test_one_row_and_no_columns():
    assert_close(Case("squared", [[3.0, 4.0]], [25.0], intercept=False).solve().x, [3, 4], 1e-14)
    assert Case("squared", np.empty((3, 0)), [1, 2, 6]).solve().intercept == pytest.approx(3)


@pytest.mark.parametrize("seed", range(6))
def test_a_small_fit_is_right_to_its_last_digit(seed):
    rng = np.random.default_rng(seed)
    n, units = rng.integers(20, 400), 10.0 ** rng.integers(-6, 7, 4)
    X = (rng.normal(size=(n, 4)) + rng.uniform(-3, 300, 4)) * units
    y = X @ (rng.uniform(1, 2, 4) / units) + 40 + rng.normal(size=n)
    exact = exact_least_squares(np.column_stack([np.ones(n), X]), y)
    np.testing.assert_allclose(coefficients(Case("squared", X, y).solve()), exact, rtol=5e-16)
