"""Losses, bounds and penalties on a curve, against a fine search over its one curved parameter."""

import cvxpy as cp
import numpy as np
import pytest
from scipy.optimize import minimize_scalar

import fitproof as fp

rng = np.random.default_rng(1)
x = np.linspace(0, 3, 30)
y = 2 * np.exp(-1.5 * x) + 0.3 + rng.normal(0, 0.05, 30)
y[[4, 17]] += [1.0, -0.8]
DATA, DECAY = {"x": x, "y": y}, "y ~ a*exp(-b*x) + c"
LOSSES = {
    "squared": lambda r: cp.sum_squares(r) / 2,
    "absolute": cp.norm1,
    "minimax": cp.norm_inf,
    "huber": lambda r: cp.sum(cp.huber(r, 0.1)) / 2,
}


def oracle(loss, penalty=lambda theta: 0, constraints=lambda theta: [], ends=(0.01, 6)):
    theta, column, b = cp.Variable(3), cp.Parameter(30), cp.Parameter()
    objective = LOSSES[loss](y - theta[0] * column - theta[2]) + penalty(theta)
    problem = cp.Problem(cp.Minimize(objective), [theta[1] == b, *constraints(theta)])

    def least(value):
        b.value, column.value = value, np.exp(-value * x)
        return problem.solve(solver="CLARABEL")

    grid = np.linspace(*ends, 25)
    k = int(np.argmin([least(each) for each in grid]))
    near = grid[max(k - 1, 0)], grid[min(k + 1, 24)]
    return min(least(grid[k]), minimize_scalar(least, bounds=near, options={"xatol": 1e-9}).fun)


def fit(loss, **options):
    return fp.fit_curve(DECAY, DATA, loss=loss, delta=0.1 if loss == "huber" else None, **options)


@pytest.mark.parametrize("loss", LOSSES)
def test_each_loss(loss):
    found = fit(loss).solution
    assert (found.status, found.objective) == ("local", pytest.approx(oracle(loss), rel=1e-6))


@pytest.mark.parametrize("loss", LOSSES)
def test_bounds_hold_exactly_and_have_no_errors(loss):
    found = fit(loss, bounds={"c": (0.6, None), "b": (0.5, 1.2)})
    best = oracle(loss, constraints=lambda theta: [theta[2] >= 0.6], ends=(0.5, 1.2))
    assert found.solution.objective == pytest.approx(best, rel=1e-6)
    assert found.coef["c"] >= 0.6
    assert found.coef["b"] <= 1.2
    assert found.at_bound
    assert found.std_error[list(found.at_bound)].isna().all()


def test_a_fixed_parameter_is_the_number_written_in():
    found, written = fit("squared", fixed={"c": 0.25}), fp.fit_curve("y ~ a*exp(-b*x) + 0.25", DATA)
    np.testing.assert_allclose(found.table().loc[["a", "b"]], written.table(), rtol=1e-7)
    assert (found.coef["c"], found.fixed) == (0.25, ("c",))


PENALTIES = {
    "l1": (0.8 * fp.L1(), lambda t: 0.8 * cp.norm1(t)),
    "ridge": (0.2 * fp.SquaredL2(), lambda t: 0.2 * cp.sum_squares(t)),
    "norm": (0.5 * fp.L2(), lambda t: 0.5 * cp.norm2(t)),
    "fused": (0.4 * fp.L1(transform=fp.Difference(1)), lambda t: 0.4 * cp.norm1(cp.diff(t))),
}


@pytest.mark.parametrize("loss", ["squared", "absolute"])
@pytest.mark.parametrize("name", PENALTIES)
def test_penalties(name, loss):
    found = fit(loss, penalty=PENALTIES[name][0])
    assert found.solution.objective == pytest.approx(oracle(loss, PENALTIES[name][1]), rel=1e-6)
    assert found.std_error.isna().all()


def test_l0_drops_a_term_that_does_not_pay():
    found = fp.fit_curve("y ~ a*exp(-b*x) + c + d*x + f*sin(x)", DATA, penalty=0.1 * fp.L0())
    assert np.count_nonzero(found.coef) == 3
    assert found.solution.objective == pytest.approx(found.rss / 2 + 0.3)
    assert found.solution.objective <= oracle("squared") + 0.3 + 1e-7


def test_l0_of_a_transform_ties_parameters():
    found = fit("squared", penalty=0.3 * fp.L0(transform=[[1, -1, 0]]))
    tied = oracle("squared", constraints=lambda theta: [theta[0] == theta[1]])
    assert tied < oracle("squared") + 0.3
    assert found.solution.objective == pytest.approx(tied, rel=1e-6)
    assert found.coef["a"] == pytest.approx(found.coef["b"], rel=1e-12)


def test_a_penalised_polynomial_is_proved():
    found = fp.fit_curve("polynomial", DATA, degree=5, penalty=0.5 * fp.L1([0, 1, 1, 1, 1, 1]))
    w = cp.Variable(6)
    objective = cp.sum_squares(y - np.vander(x, 6, True) @ w) / 2 + 0.5 * cp.norm1(w[1:])
    assert found.solution.status == "optimal"
    assert found.solution.objective == pytest.approx(
        cp.Problem(cp.Minimize(objective)).solve("CLARABEL")
    )


def test_hubers_threshold_comes_from_its_own_residuals():
    found = fp.fit_curve(DECAY, DATA, loss="huber")
    assert found.delta == pytest.approx(1.345 * found.residuals.abs().median() / 0.6745, rel=1e-6)


@pytest.mark.parametrize("loss", ["absolute", "huber"])
def test_a_robust_peak_ignores_a_spike_that_least_squares_chases(loss):
    u = np.linspace(0, 10, 80)
    v = np.exp(-((u - 3) ** 2) / 2) + np.random.default_rng(0).normal(0, 0.02, 80)
    v[65] += 8
    assert fp.fit_curve("gaussian", {"x": u, "y": v}).coef["b"] > 7
    assert fp.fit_curve("gaussian", {"x": u, "y": v}, loss=loss).coef["b"] == pytest.approx(
        3, abs=0.05
    )
