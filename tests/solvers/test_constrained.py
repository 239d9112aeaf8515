"""Constrained forms, multipliers, support vector machines, and problems with no answer."""

import re
from dataclasses import replace

import cvxpy as cp
import numpy as np
import pytest
from oracle import assert_close, draw
from scipy import sparse
from scipy.optimize import linprog
from sklearn.svm import SVC

import fitproof as fp
from fitproof.solvers.descent.weight_search import WeightSearch


@pytest.mark.parametrize("shape", [(80, 6), (30, 200)])
@pytest.mark.parametrize("kind", ["squared", "logistic"])
@pytest.mark.parametrize("penalty", [fp.L1(), fp.L2(), 3 * fp.SquaredL2()], ids=repr)
def test_a_ball_and_its_equivalent_weight_give_one_answer(kind, shape, penalty):
    loss = 2 * draw(kind, *shape).loss()
    inside = fp.minimize(loss, [penalty <= 0.4], intercept=True)
    assert (inside.status, inside.solver) == ("optimal", "weight_search")
    weighted = fp.minimize(loss + inside.penalty_weight * penalty, intercept=True)
    assert_close(inside.x, weighted.x, 1e-6)
    np.testing.assert_array_equal(inside.x == 0, weighted.x == 0)


@pytest.mark.parametrize("penalty", [fp.L1(), fp.L2(), 3 * fp.SquaredL2()], ids=repr)
def test_a_limit_on_the_residual_and_its_equivalent_weight_give_one_answer(penalty):
    case = draw("squared", 40, 120)
    found = fp.minimize(penalty, [case.loss() <= 5.0], intercept=True)
    assert (found.status, found.solver) == ("optimal", "weight_search")
    assert case.loss_value(found.x, found.intercept) == pytest.approx(5.0, rel=1e-9)
    weighted = fp.minimize(case.loss() + found.penalty_weight * penalty, intercept=True)
    assert_close(found.x, weighted.x, 1e-6)


def test_a_loose_limit_changes_nothing_and_costs_nothing():
    loss = draw("squared").loss()
    found = fp.minimize(loss, [fp.L1() <= 1e3], intercept=True)
    assert_close(found.x, fp.minimize(loss, intercept=True).x, 1e-10)
    assert found.multipliers == (0,)
    assert not fp.minimize(fp.L1(), [loss <= 1e6], intercept=True).x.any()


@pytest.mark.parametrize("scale", [1, 1e-9])
def test_basis_pursuit_recovers_a_sparse_signal_exactly(scale):
    rng, truth = np.random.default_rng(0), np.zeros(300)
    X, truth[::40] = rng.normal(size=(80, 300)), scale * rng.normal(size=8)
    for constraint in (fp.SquaredError(X, X @ truth) <= 0, fp.Equal(X, X @ truth)):
        found = fp.minimize(fp.L1(), [constraint])
        assert found.status == "optimal"
        np.testing.assert_allclose(found.x, truth, rtol=1e-11, atol=0)


def test_basis_pursuit_of_a_dense_signal_is_the_linear_program():
    case = draw("squared", 30, 90)
    expected = linprog(np.ones(180), A_eq=np.hstack([case.X, -case.X]), b_eq=case.y)
    found = fp.minimize(fp.L1(), [case.loss() <= 0])
    assert found.status == "optimal"
    assert_close(found.x, expected.x[:90] - expected.x[90:], 1e-8)


def test_multipliers_are_cvxpys_duals():
    rng = np.random.default_rng(1)
    B, gain, A = rng.normal(size=(12, 6)), 4 * rng.normal(size=6), rng.normal(size=(3, 6))
    w = cp.Variable(6)
    limits = [cp.sum(w) == 1, A @ w <= 0.1, 2 * cp.norm(w) <= 1.4, w >= 0]
    cp.Problem(cp.Minimize(3 * cp.sum_squares(B @ w) / 2 - gain @ w), limits).solve(cp.CLARABEL)
    constraints = [fp.Equal(np.ones(6), 1), fp.AtMost(A, 0.1), 2 * fp.L2() <= 1.4, fp.NonNegative()]
    found = fp.minimize(3 * fp.Quadratic(B.T @ B) - fp.Linear(gain), constraints)
    assert_close(found.x, w.value, 1e-4)
    for ours, theirs, sign in zip(found.multipliers, limits, (1, 1, 1, -1), strict=True):
        np.testing.assert_allclose(sign * np.ravel(ours), np.ravel(theirs.dual_value), atol=2e-3)


def test_a_linear_program_ends_on_its_vertex():
    A, b = [[1, 0], [0, 2], [3, 2]], [4, 12, 18]
    found = fp.minimize(-fp.Linear([3, 5]), [fp.AtMost(A, b), fp.NonNegative()])
    np.testing.assert_allclose(found.x, [2, 6], rtol=1e-14)
    np.testing.assert_allclose(found.multipliers[0], [0, 1.5, 1], atol=1e-8)


def test_a_sparse_quadratic_states_a_hanging_chain():
    n = 4000
    Q = sparse.diags_array([-1.0, 2, -1], offsets=[-1, 0, 1], shape=(n, n))
    found, at = fp.minimize(fp.Quadratic(Q) + fp.Linear(np.full(n, 1e-3))), np.arange(1, n + 1)
    assert found.status == "optimal"
    assert_close(found.x, -1e-3 * at * (n + 1 - at) / 2, 1e-7)


def _two_classes(n, p, gap, seed=0):
    rng = np.random.default_rng(seed)
    y = np.sign(rng.normal(size=n))
    return rng.normal(size=(n, p)) + gap * y[:, None] / np.sqrt(p) + 30, y


@pytest.mark.parametrize(
    ("shape", "solver"), [((150, 4), "interior_point"), ((60, 400), "dual_descent")]
)
@pytest.mark.parametrize("hard", [False, True])
def test_support_vector_machines_match_libsvm(shape, solver, hard):
    X, y = _two_classes(*shape, gap=4 if hard else 1)
    if hard:
        found = fp.minimize(0.5 * fp.SquaredL2(), [fp.Hinge(X, y) <= 0], intercept=True)
    else:
        found = fp.minimize(0.05 * fp.Hinge(X, y) + 0.5 * fp.SquaredL2(), intercept=True)
    expected = SVC(kernel="linear", C=1e6 if hard else 0.05, tol=1e-10).fit(X - 30, y)
    assert (found.status, found.solver) == ("optimal", solver)
    assert_close(found.x, expected.coef_[0], 1e-5)
    assert set(found.support_vectors) == set(expected.support_)
    assert found.margin == pytest.approx(1 / np.linalg.norm(expected.coef_), rel=1e-5)


def test_a_sparse_machine_matches_the_dense_one():
    case = draw("logistic", 300, 500, density=0.02)
    sparse_fit, dense_fit = (
        fp.minimize(fp.Hinge(X, case.y) + 0.5 * fp.SquaredL2(), intercept=True, solver=solver)
        for X, solver in ((case.X, "dual_descent"), (case.X.toarray(), "interior_point"))
    )
    assert sparse_fit.status == "optimal"
    assert_close(sparse_fit.x, dense_fit.x, 1e-7)


def _check_loss_program(X, y, low, high, l1=0.0):
    """The least Σ max(low·r, high·r) + l1·‖w‖₁, from the dual linear program."""
    below, ones = np.vstack([X.T, -X.T]), np.ones((1, len(y)))
    ends = np.column_stack(np.broadcast_arrays(low, high, y)[:2])
    return -linprog(y, below, np.full(len(below), l1), ones, [0], ends).fun


@pytest.mark.parametrize("quantile", [0.5, 0.05])
def test_a_tall_quantile_fit_is_exact(quantile):
    case = draw("squared", 12000, 3)
    X = np.column_stack([case.X, np.arange(12000) < 3])  # A level too rare for any sample.
    y = case.y + 50 * X[:, -1]
    found = fp.minimize(fp.Quantile(X, y, quantile), intercept=True)
    assert found.status == "optimal"
    assert found.objective == pytest.approx(
        _check_loss_program(X, y, -quantile, 1 - quantile), rel=1e-9
    )
    assert np.sum(np.abs(X @ found.x + found.intercept - y) < 1e-12) == 5


def test_a_wide_lad_lasso_and_l1_machine_are_exact():
    case = draw("squared", 50, 600)
    found = fp.minimize(fp.AbsoluteError(case.X, case.y) + 8 * fp.L1(), intercept=True)
    assert found.objective == pytest.approx(_check_loss_program(case.X, case.y, -1, 1, 8), rel=1e-9)
    s = np.sign(case.y)
    machine = fp.minimize(fp.Hinge(case.X, s) + 5 * fp.L1(), intercept=True)
    expected = _check_loss_program(case.X, s, np.minimum(-s, 0), np.maximum(-s, 0), 5)
    assert machine.objective == pytest.approx(expected, rel=1e-9)
    assert 0 < np.count_nonzero(machine.x) < 50


def test_a_tall_minimax_fit_levels_its_worst_rows():
    case = draw("squared", 20000, 5)
    found = fp.minimize(fp.MaxError(case.X, case.y), intercept=True)
    errors = np.abs(case.X @ found.x + found.intercept - case.y)
    assert found.status == "optimal"
    assert np.sum(errors > found.objective * (1 - 1e-12)) == 7


@pytest.mark.parametrize("n", [60, 9000])
def test_how_wild_an_outlier_is_does_not_move_a_median_fit(n):
    case = draw("squared", n, 3)
    mild, wild = (
        fp.minimize(fp.AbsoluteError(case.X, np.append(size, case.y[1:])), intercept=True)
        for size in (1e3, 1e30)
    )
    assert_close(wild.x, mild.x, 1e-12)


@pytest.mark.parametrize("loss", [fp.AbsoluteError, fp.MaxError, fp.Quantile])
def test_a_constant_response_is_fitted_exactly(loss):
    found = fp.minimize(loss(draw("squared").X, np.full(80, 0.3)), intercept=True)
    assert (found.status, found.intercept, found.objective) == ("optimal", 0.3, 0)


def test_an_infeasible_bound_names_the_smallest_that_works():
    case = draw("squared")
    with pytest.raises(fp.InfeasibleError, match="SquaredError <= 1") as refusal:
        fp.minimize(fp.L1(), [case.loss() <= 1], intercept=True)
    smallest = float(re.findall(r"would work is (\S+)\.", str(refusal.value))[0])
    assert smallest == pytest.approx(case.solve().objective, rel=1e-6)
    assert fp.minimize(fp.L1(), [case.loss() <= smallest], intercept=True).certificate.feasible


X, Y = _two_classes(60, 3, gap=0.5)
INFEASIBLE = {
    "overlap": ([fp.Hinge(X, Y) <= 0], "Hinge <= 0.*classes overlap"),
    "exact fit": ([fp.SquaredError(X, Y) <= 0], "SquaredError <= 0.*smallest bound"),
    "logistic": ([fp.Logistic(X, Y) <= 1], "Logistic <= 1.*smallest bound"),
    "sum": ([fp.Equal(np.ones(3), -1), fp.NonNegative()], "Equal.*NonNegative"),
    "two rows": ([fp.AtMost([[1, 1, 0], [-1, -1, 0]], [0, -1e-9])], "AtMost"),
    "ball": ([fp.Equal(np.ones(3), 3), fp.L2() <= 1], r"L2 <= 1 together with Equal.* 1\.732"),
    "negative": ([fp.Box(np.zeros(3)), fp.L1() <= -1], "L1 <= -1"),
    "linear": ([fp.Linear(np.ones(3)) >= 4, fp.Box(0, 1)], "Linear.*Box"),
}


@pytest.mark.parametrize("name", INFEASIBLE)
def test_infeasible_problems_name_their_terms(name):
    constraints, words = INFEASIBLE[name]
    with pytest.raises(fp.InfeasibleError, match=words):
        fp.minimize(fp.SquaredL2(), constraints)


UNBOUNDED = {
    "alone": (fp.Linear([1, 0, 0]), []),
    "open side": (-fp.Linear([1, 1, 0]), [fp.NonNegative(), fp.AtMost([1, -1, 0], 1)]),
    "weak norm": (fp.Linear([1, 1, 1]) + 1.7 * fp.L2(), []),
    "weak lasso": (fp.Linear([1, 0, 0]) + 0.9 * fp.L1(), []),
    "flat quadratic": (fp.Linear([1, 0, 1]) + fp.Quadratic(np.diag([1, 1, 0])), []),
    "weak loss": (fp.Linear([1e5, 0, 0]) + fp.Logistic(X, Y), []),
}


@pytest.mark.parametrize("name", UNBOUNDED)
def test_unbounded_problems_name_their_terms(name):
    with pytest.raises(fp.UnboundedError, match="Linear falls for ever"):
        fp.minimize(*UNBOUNDED[name])


@pytest.mark.filterwarnings("ignore::fitproof.StoppedWarning")
@pytest.mark.parametrize("row", [[1, -1], [2, 4, -1, 3]])
@pytest.mark.parametrize("bits", [24, 26, 28, 32])
def test_the_far_tip_of_a_thin_wedge_is_found_or_not_claimed(bits, row):
    A = np.outer([1.0, -1.0], row)
    A[1, 0] += 2.0**-bits  # The rows add up to w[0] ≤ 2 ** (bits + 1).
    found = fp.maximize(fp.Linear(np.eye(len(row))[0]), fp.AtMost(A, [1, 1]))
    is_right = found.objective == pytest.approx(2 ** (bits + 1), rel=1e-7)
    assert is_right or (found.status == "stopped" and bits > 24)


def test_a_norm_that_is_strong_enough_bounds_a_linear_cost():
    found = fp.minimize(fp.Linear([1, 1, 1]) + 1.8 * fp.L2())
    assert (found.status, found.objective) == ("optimal", 0)


def test_separation_along_a_direction_that_the_penalty_leaves_free():
    data = np.random.default_rng(0).normal(size=(40, 4))
    with pytest.raises(fp.UnboundedError, match="separat"):
        fp.minimize(fp.Logistic(data, data.sum(axis=1) > 0) + fp.TV())


def test_a_search_recovers_where_its_last_columns_were_too_few(monkeypatch):
    rng = np.random.default_rng(2)
    X, y = rng.normal(size=(60, 900)), rng.normal(size=60)
    weighted = fp.minimize(fp.SquaredError(X, y) + 4 * fp.L1())
    limit, solve = np.sum((X @ weighted.x - y) ** 2) / 2, WeightSearch._solve

    def with_few(self, program, point, is_rough=False):
        unseen = is_rough & (np.arange(900) % 3 == 0)
        return solve(self, replace(program, penalty=program.penalty.held(unseen)), point, is_rough)

    for _ in range(2):
        found = fp.minimize(fp.L1(), [fp.SquaredError(X, y) <= limit])
        assert (found.status, found.solver) == ("optimal", "weight_search")
        assert_close(found.x, weighted.x)
        monkeypatch.setattr(WeightSearch, "_solve", with_few)
