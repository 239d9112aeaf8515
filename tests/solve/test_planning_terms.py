"""Maxima, constants, ranges of rows, offsets, entropy and sums under a limit."""

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.special import softmax

import fitproof as fp

RANDOM = np.random.default_rng(0)
X, Y, C = RANDOM.normal(size=(20, 5)), RANDOM.normal(size=20), RANDOM.normal(size=5)
A, V, ONES = RANDOM.normal(size=(3, 5)), RANDOM.random(5), np.ones(5)
Q, LABELS = X.T @ X / 20, np.sign(Y)
w = cp.Variable(5)
SQUARES = fp.SquaredError(X, Y), cp.sum_squares(X @ w - Y) / 2
SIMPLEX = [fp.Equal(ONES, 1), fp.NonNegative()], [cp.sum(w) == 1, w >= 0]
RISK, ENTROPY = cp.quad_form(w, Q) / 2, cp.sum(cp.entr(w))
MODELS = {
    "constant": (2 * (SQUARES[0] + 5) - 1, [], 2 * (SQUARES[1] + 5) - 1, []),
    "at least": (SQUARES[0], [fp.AtLeast(A, [1, -np.inf, 0])], SQUARES[1], [A[::2] @ w >= [1, 0]]),
    "between": (
        fp.Linear(C),
        [fp.Between(A, [-1, 0.5, -np.inf], [2, 0.5, 1]), fp.Box(-3, 3)],
        C @ w,
        [A @ w <= [2, 0.5, 1], A[:2] @ w >= [-1, 0.5], cp.abs(w) <= 3],
    ),
    "between steps": (
        SQUARES[0],
        [fp.Between(fp.Difference(1), 0.01, 0.05)],
        SQUARES[1],
        [cp.diff(w) >= 0.01, cp.diff(w) <= 0.05],
    ),
    "L1 offset": (SQUARES[0] + 3 * fp.L1(offset=-V), [], SQUARES[1] + 3 * cp.norm1(w - V), []),
    "L2 offset": (
        SQUARES[0] + fp.L2(transform=A, offset=V[:3]),
        [],
        SQUARES[1] + cp.norm2(A @ w + V[:3]),
        [],
    ),
    "ridge offset": (
        SQUARES[0] + fp.SquaredL2([0, 1, 2, 3, 4], offset=2),
        [],
        SQUARES[1] + np.arange(5) @ cp.square(w + 2),
        [],
    ),
    "steps offset": (
        fp.SquaredError(None, C) + fp.L1(transform=fp.Difference(1), offset=1),
        [],
        cp.sum_squares(w - C) / 2 + cp.norm1(cp.diff(w) + 1),
        [],
    ),
    "ball offset": (SQUARES[0], [fp.L2(offset=-V) <= 0.3], SQUARES[1], [cp.norm2(w - V) <= 0.3]),
    "diamond offset": (SQUARES[0], [fp.L1(offset=-V) <= 1], SQUARES[1], [cp.norm1(w - V) <= 1]),
    "turnover": (
        fp.Quadratic(Q) - fp.Linear(C) + 0.3 * fp.L1(offset=-V),
        SIMPLEX[0],
        RISK - C @ w + 0.3 * cp.norm1(w - V),
        SIMPLEX[1],
    ),
    "elastic ball": (
        SQUARES[0],
        [fp.L1() + 2 * fp.SquaredL2() + 1 <= 1.2],
        SQUARES[1],
        [cp.norm1(w) + 2 * cp.sum_squares(w) <= 0.2],
    ),
    "cone": (
        fp.Linear(ONES),
        [fp.L2(transform=A, offset=1) + fp.L1() <= fp.Linear(V / 2) + 3],
        cp.sum(w),
        [cp.norm2(A @ w + 1) + cp.norm1(w) <= V / 2 @ w + 3],
    ),
    "quadratic below a negative limit": (
        fp.Linear(ONES),
        [fp.Quadratic(Q) - fp.Linear(C) <= -0.1],
        cp.sum(w),
        [RISK - C @ w <= -0.1],
    ),
    "slack sum": (SQUARES[0], [fp.L1() + fp.L2() <= 100], SQUARES[1], []),
    "losses in a sum": (
        fp.Linear(C),
        [fp.Logistic(X, LABELS) + 0.1 * fp.Huber(X, Y, 1.0) <= 16],
        C @ w,
        [
            cp.sum(cp.logistic(-cp.multiply(LABELS, X @ w))) + 0.05 * cp.sum(cp.huber(X @ w - Y))
            <= 16
        ],
    ),
    "linear sum": (
        SQUARES[0],
        [fp.Linear(C) + 2 * fp.Linear(V) == 1, fp.Linear(ONES) - fp.Linear(V) >= 0.2],
        SQUARES[1],
        [(C + 2 * V) @ w == 1, (1 - V) @ w >= 0.2],
    ),
    "entropy alone": (-fp.Entropy(), [], -ENTROPY, []),
    "entropy capped": (
        fp.Linear(C) - 0.1 * fp.Entropy(),
        [fp.Equal(ONES, 1), fp.Box(0.01, 0.4), fp.AtMost(A, 0.2)],
        C @ w - 0.1 * ENTROPY,
        [cp.sum(w) == 1, w >= 0.01, w <= 0.4, A @ w <= 0.2],
    ),
    "entropy and a loss": (
        SQUARES[0] + fp.L1() - 2 * fp.Entropy(),
        [],
        SQUARES[1] + cp.sum(w) - 2 * ENTROPY,
        [],
    ),
    "entropy with forced zeros": (
        -fp.Entropy(),
        [fp.Equal([ONES, [1, 1, 0, 0, 0]], [3, 0])],
        -ENTROPY,
        [cp.sum(w) == 3, w[:2] == 0],
    ),
    "least entropy allowed": (
        fp.Linear(C),
        [*SIMPLEX[0], fp.Entropy() >= 1.2],
        C @ w,
        [*SIMPLEX[1], ENTROPY >= 1.2],
    ),
}


@pytest.mark.parametrize("name", MODELS)
def test_the_least_value_is_cvxpys(name):
    objective, rules, theirs, their_rules = MODELS[name]
    best = cp.Problem(cp.Minimize(theirs), their_rules).solve("CLARABEL")
    found = (problem := fp.Problem(objective, rules, shape=(5,))).solve()
    assert found.status == "optimal"
    assert found.objective == pytest.approx(best, rel=1e-6, abs=1e-7)
    assert_allclose(found.x, w.value, atol=1e-3)
    assert found.certificate.lower_bound <= best + 1e-7 * (1 + abs(best))
    assert problem.certify(found.x).optimal
    assert not problem.certify(found.x + 0.01 * V).optimal


def test_a_maximum_has_its_bound_above_and_its_shadow_prices():
    rules = [fp.AtMost([[1, 0], [0, 2], [3, 2]], [4, 12, 18]), fp.NonNegative()]
    problem = fp.Problem(fp.Linear([3, 5]) + 4, rules, maximize=True)
    found = problem.solve()
    assert (found.status, found.objective, found.x.tolist()) == ("optimal", 40, [2, 6])
    assert 40 <= found.certificate.upper_bound == found.certificate.bound < 40 + 1e-9
    assert_allclose(found.multipliers[0], [0, 1.5, 1])
    assert found.history.objective.iloc[-1] == 40
    assert "upper bound" in str(found)
    assert problem.explain().startswith("maximise")
    poor = problem.certify([1, 1])
    assert (poor.objective, poor.optimal) == (12, False)
    assert poor.upper_bound == pytest.approx(40)


def test_penalties_are_subtracted_from_what_is_maximised():
    found = fp.maximize(7 + fp.Linear([3.0, 0.5]) - fp.L1() - fp.Quadratic(np.eye(2)))
    assert found.x.tolist() == [pytest.approx(2), 0]
    assert found.objective == pytest.approx(9)


@pytest.mark.parametrize(
    "solve",
    [
        lambda: fp.maximize(SQUARES[0]),
        lambda: fp.minimize(SQUARES[0] - fp.L1()),
        lambda: fp.minimize(fp.Entropy(), SIMPLEX[0]),
        lambda: fp.path(SQUARES[0], -fp.L1()),
        lambda: fp.Entropy() <= 1,
        lambda: fp.L1() - fp.L2() <= 1,
    ],
)
def test_a_term_with_the_wrong_sign_is_refused(solve):
    with pytest.raises(fp.InputError, match="subtracted from what is maximised"):
        solve()


@pytest.mark.parametrize("rule", [fp.AtLeast, lambda A, b: fp.Between(A, b, np.add(b, 0.1))])
def test_a_rows_multiplier_is_the_gain_from_raising_its_ends(rule):
    def best(b):
        return fp.minimize(SQUARES[0], [rule(A, b)])

    b = np.array([1.0, -1.0, 0.5])
    gains = [(best(b - h).objective - best(b + h).objective) / 2e-4 for h in 1e-4 * np.eye(3)]
    assert_allclose(best(b).multipliers[0], gains, atol=1e-4)


def test_a_sums_multiplier_is_its_weight_as_a_penalty():
    size = fp.L1() + 2 * fp.SquaredL2()
    held = fp.minimize(SQUARES[0], [size <= 0.2])
    free = fp.minimize(SQUARES[0] + held.multipliers[0] * size)
    assert_allclose(held.x, free.x, atol=1e-6)
    assert ((held.x == 0) == (free.x == 0)).all()
    assert not held.x.all()


def test_an_impossible_sum_says_what_would_do():
    with pytest.raises(fp.InfeasibleError, match=r"smallest bound that would work is 2\.0000"):
        fp.minimize(fp.Linear([1.0]), [fp.L1(offset=1) + fp.L2(offset=-1) <= 1])


def test_a_sum_that_leaves_a_ray_open_is_unbounded():
    with pytest.raises(fp.UnboundedError, match="rises for ever"):
        fp.maximize(fp.Linear([1.0, 0]), [fp.L2() - fp.Linear([2.0, 0]) <= 1])


@pytest.mark.parametrize("heat", [1.0, 0.01])
def test_entropy_gives_the_softmax(heat):
    found = fp.maximize(fp.Linear(C) + heat * fp.Entropy(), [fp.Equal(ONES, 1)])
    assert found.status == "optimal"
    assert_allclose(found.x, softmax(C / heat), atol=1e-9)


def test_entropy_with_given_margins_gives_their_product():
    rows, columns = RANDOM.dirichlet(np.ones(12)), RANDOM.dirichlet(np.ones(9))
    sums = sparse.vstack(
        [sparse.kron(sparse.eye(12), np.ones(9)), sparse.kron(np.ones(12), sparse.eye(9))]
    )
    found = fp.maximize(fp.Entropy(), [fp.Equal(sums, 500 * np.r_[rows, columns])])
    assert found.status == "optimal"
    assert_allclose(found.x, 500 * np.outer(rows, columns).ravel(), rtol=1e-7)


def test_entropy_needs_a_point_that_is_not_negative():
    with pytest.raises(fp.InfeasibleError):
        fp.maximize(fp.Entropy(), [fp.Equal([[1, 1], [1, -1]], [1, 2])])


def test_a_labelled_offset_is_paired_by_name():
    cost = fp.Linear(pd.Series([0.0, 0.0], ["a", "b"]))
    found = fp.minimize(cost + fp.SquaredL2(offset=pd.Series([-2.0, -1.0], ["b", "a"])))
    assert_allclose(found.x, [1, 2])


def test_a_path_refuses_what_it_cannot_scale_or_grade():
    with pytest.raises(fp.InputError, match="offset of L1"):
        fp.path(SQUARES[0], fp.L1(offset=1), [1], standardize=True)
    with pytest.raises(fp.InputError, match="give the strengths"):
        fp.path(SQUARES[0] - fp.Entropy(), fp.L1())
    assert fp.path(SQUARES[0] - fp.Entropy(), fp.L1(), [2, 1]).gap.max() <= 1e-8


def test_ends_that_cross_name_their_row():
    with pytest.raises(fp.InfeasibleError, match="row 1 would be at least 3 and at most 2"):
        fp.minimize(fp.Linear(C), [fp.Between(A, [0, 3, 0], 2)])


def test_any_object_with_both_products_is_an_operator():
    class Doubling:
        shape = (3, 3)
        matvec = rmatvec = staticmethod(lambda v: 2 * v)

    assert_allclose(fp.minimize(fp.SquaredError(Doubling(), [2.0, 4, 6])).x, [1, 2, 3])
    del Doubling.rmatvec
    with pytest.raises(fp.InputError, match="needs an rmatvec"):
        fp.SquaredError(Doubling(), [2.0, 4, 6])


def test_a_floor_is_refused_as_it_was_written():
    with pytest.raises(fp.InfeasibleError, match=r"Linear >= 7 .* largest bound .* is 2\.9999997"):
        fp.minimize(fp.Linear([1, 1]), [fp.Box(0, 1), fp.Linear([1, 2]) >= 7])
