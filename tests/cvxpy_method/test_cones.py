"""Many second-order cones are one constraint, whichever way they are written."""

import cvxpy as cp
import numpy as np
import pytest

from fitproof.cvxpy import explain


def robust(rng):
    x = cp.Variable(6)
    rows = (rng.normal(size=(3, 4, 6)) for _ in range(30))
    held = [3 * cp.norm(P @ x + q[:, 0] / 9) + a[0] @ x <= 6 for P, q, a in rows]
    return cp.Minimize(rng.normal(size=6) @ x), held


def fit(rng):
    x, X = cp.Variable(5), rng.normal(size=(20, 5))
    held = [cp.SOC(cp.Constant(1.5), x - rng.normal(size=5) / 3) for _ in range(6)]
    return cp.Minimize(cp.sum_squares(X @ (x - 3))), [*held, x[0] <= 0.2]


def classifier(rng):
    x, X = cp.Variable(5), rng.normal(size=(20, 5))
    held = [cp.norm(x - rng.normal(size=5) / 9) <= 0.5 for _ in range(3)]
    return cp.Minimize(cp.sum(cp.logistic(X @ x + X[:, 0]))), held


def chain(rng, span=40):
    joints = cp.Variable((101, 2))
    links = cp.norm(joints[1:] - joints[:-1], 2, axis=1) <= 0.5 + rng.random(100) / 9
    return cp.Minimize(cp.sum(joints[:, 1])), [
        links,
        joints[0] == 0,
        joints[-1] == np.array([span, 1]),
    ]


def columns(rng):
    W = cp.Variable((3, 25))
    worth = cp.sum(cp.multiply(rng.normal(size=(3, 25)), W))
    return cp.Maximize(worth), [cp.SOC(1 + rng.random(25), W), cp.sum(W, axis=1) == 0]


@pytest.mark.parametrize("model", [robust, fit, classifier, chain, columns])
def test_answers_and_duals_match(model):
    ours, theirs = (cp.Problem(*model(np.random.default_rng(1))) for _ in range(2))
    assert ours.solve(method="fitproof") == pytest.approx(theirs.solve("CLARABEL"), rel=1e-7)
    assert ours.solver_stats.solver_name == "fitproof"
    for found, expected in zip(ours.constraints, theirs.constraints, strict=True):
        for one, other in zip(found.dual_variables, expected.dual_variables, strict=True):
            np.testing.assert_allclose(np.ravel(one.value), np.ravel(other.value), 1e-2, 1e-3)


@pytest.mark.parametrize("count", [5, 63, 120])
def test_cones_at_their_tips_are_exact(count):
    Y = np.random.default_rng(count).normal(size=(count, 3))
    Y[0] = 1.001, 0, 0  # All but at its tip.
    W, sizes = cp.Variable(Y.shape), cp.Variable(count)
    cost = cp.sum_squares(W - Y) / 2 + cp.sum(sizes)
    cp.Problem(cp.Minimize(cost), [cp.norm(W, 2, axis=1) <= sizes]).solve(method="fitproof")
    shrunk = Y * np.maximum(1 - 1 / np.linalg.norm(Y, axis=1, keepdims=True), 0)
    np.testing.assert_allclose(W.value, shrunk, atol=1e-11)


def test_a_chain_that_is_too_short_is_infeasible():
    problem = cp.Problem(*chain(np.random.default_rng(0), span=70))
    problem.solve(method="fitproof")
    assert (problem.status, problem.solver_stats.solver_name) == ("infeasible", "fitproof")
    assert "No point meets 100 second-order cones" in explain(problem)


def test_a_cone_follows_its_parameter():
    x, radius = cp.Variable(2), cp.Parameter(nonneg=True)
    held = [cp.norm(x - np.array([1, 0])) <= radius, cp.norm(x + np.array([1, 0])) <= radius]
    problem = cp.Problem(cp.Maximize(x[1]), held)
    for radius.value in (2.0, 3.0):
        assert problem.solve(method="fitproof") == pytest.approx(
            (radius.value**2 - 1) ** 0.5, 1e-12
        )
