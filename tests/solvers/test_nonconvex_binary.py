"""Binary against brute force."""

from itertools import product

import cvxpy as cp
import numpy as np
import pytest

import fitproof as fp

POINTS = np.array(list(product([0.0, 1.0], repeat=9)))


def check(solution, values, allowed=slice(None)):
    least = values[allowed].min()
    assert (solution.status, solution.solver) == ("optimal", "milp")
    assert set(solution.x) <= {0, 1}
    assert solution.objective == pytest.approx(least, rel=1e-9, abs=0)
    assert solution.certificate.lower_bound <= least + 1e-9 * abs(least)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("unit", [1.0, 1e-12, 1e12])
def test_knapsack(seed, unit):
    worth, sizes = np.random.default_rng(seed).uniform(1, 2, (2, 9)) * unit
    found = fp.minimize(-fp.Linear(worth), [fp.Binary(), fp.AtMost(sizes, 6 * unit)])
    check(found, -POINTS @ worth, POINTS @ sizes <= 6 * unit)


def test_what_is_over_by_a_hair_is_not_taken():
    sizes = np.array([5e7 + 1, 5e7, 5e7 + 2])
    found = fp.minimize(-fp.Linear([3, 1, 2]), [fp.Binary(), fp.AtMost(sizes, 1e8)])
    assert list(found.x) == [1, 0, 0]


def test_one_huge_cost_does_not_hide_the_others():
    costs = np.append(1e13, np.random.default_rng(0).uniform(1, 2, 8))
    found = fp.minimize(fp.Linear(costs), [fp.Binary(), fp.Equal(np.ones(9), 3)])
    check(found, POINTS @ costs, POINTS.sum(axis=1) == 3)


@pytest.mark.parametrize("unit", [1.0, 1e-9])
def test_piecewise_linear_losses(unit):
    rng = np.random.default_rng(1)
    X, y = unit * rng.normal(size=(12, 9)), unit * (rng.normal(size=12) + 3)
    residuals, count = POINTS @ X.T - y, POINTS.sum(axis=1)
    about_median = abs(residuals - np.median(residuals, axis=1)[:, None]).sum(axis=1)
    found = fp.minimize(fp.AbsoluteError(X, y) + 0.1 * unit * fp.L1(), [fp.Binary()], True)
    check(found, about_median + 0.1 * unit * count)
    largest = abs(residuals).max(axis=1)
    check(fp.minimize(fp.MaxError(X, y), [fp.Binary(), fp.L0() <= 3]), largest, count <= 3)
    limit = np.quantile(largest, 0.1)
    found = fp.minimize(-fp.Linear(np.ones(9)), [fp.Binary(), fp.MaxError(X, y) <= limit])
    check(found, -count, largest <= limit)


@pytest.mark.parametrize("seed", range(3))
def test_least_squares_lies_between_its_bound_and_its_neighbours(seed):
    rng = np.random.default_rng(seed)
    X, y = rng.normal(size=(15, 9)), 2 * rng.normal(size=15)
    problem = fp.Problem(fp.SquaredError(X, y), [fp.Binary(), fp.Equal(np.ones(9), 4)], True)
    found, w, b = problem.solve(), cp.Variable(9), cp.Variable()
    relaxed = cp.Problem(
        cp.Minimize(cp.sum_squares(X @ w + b - y) / 2), [w >= 0, w <= 1, sum(w) == 4]
    )
    assert found.status == "local"
    assert found.certificate.lower_bound == pytest.approx(relaxed.solve(), rel=1e-6)
    assert problem.relax().solve().objective == pytest.approx(relaxed.value, rel=1e-6)
    values = 15 * (POINTS @ X.T - y).var(axis=1) / 2
    near = (POINTS.sum(axis=1) == 4) & (abs(POINTS - found.x).sum(axis=1) <= 2)
    assert found.objective == pytest.approx(values[near].min())
    assert problem.certify(found.x, found.intercept).stationary
    assert not problem.certify(np.full(9, 4 / 9), 0.0).feasible


def test_an_indefinite_quadratic_has_a_true_bound():
    Q = np.random.default_rng(0).normal(size=(9, 9))
    found, values = fp.minimize(fp.Quadratic(Q), [fp.Binary()]), ((POINTS @ Q) * POINTS).sum(1) / 2
    assert -np.inf < found.certificate.lower_bound <= values.min()
    assert found.objective == pytest.approx(values.min())


@pytest.mark.parametrize("objective", [fp.Linear(np.ones(3)), fp.SquaredError(None, np.ones(3))])
@pytest.mark.parametrize(
    "constraint", [fp.Equal([2, 2, 2], 3), fp.Equal([1, 1, 1], 5), fp.Box(0.2, 0.8)]
)
def test_infeasible_problems_name_their_terms(objective, constraint):
    with pytest.raises(fp.InfeasibleError, match=f"Binary.*{type(constraint).__name__}"):
        fp.minimize(objective, [fp.Binary(), constraint])


def test_a_needle_of_an_equality_is_met():
    sizes = np.random.default_rng(0).integers(1000, 9999, 14)
    found = fp.minimize(
        fp.SquaredError(None, np.ones(14)), [fp.Binary(), fp.Equal(sizes, sizes[::2].sum())]
    )
    assert found.x @ sizes == sizes[::2].sum()


def test_no_point_is_returned_when_none_is_found():
    ball = fp.SquaredError(None, np.full(4, 0.5)) <= 0.1
    with pytest.raises(fp.InfeasibleError, match="No point meets Binary"):
        fp.minimize(fp.Linear(np.ones(4)), [fp.Binary(), ball])
    unknown = fp.Smooth(lambda w: (w - 0.5) @ (w - 0.5)) <= 0.1
    with pytest.raises(fp.FitproofError, match="No point was found"):
        fp.minimize(fp.Linear(np.ones(4)), [fp.Binary(), unknown], start=np.zeros(4))
