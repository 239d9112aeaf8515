"""Problems as a modeller would type them, against answers found another way."""

import cvxpy as cp
import numpy as np
import pytest
from scipy.optimize import isotonic_regression, linprog

import fitproof as fp


def optimum(objective, constraints=()):
    return cp.Problem(cp.Minimize(objective), list(constraints)).solve("CLARABEL")


def assert_proved(solution, expected):
    assert solution.status == "optimal"
    assert solution.objective == pytest.approx(expected, rel=1e-6)
    assert solution.certificate.lower_bound <= expected * (1 + 1e-6)


@pytest.mark.parametrize("weight", [1.0, 1e-12])
def test_squared_hinge_with_groups_of_one_class(weight):
    group = np.arange(40) % 4
    labels = np.where(group < 2, group, np.arange(40) < 12)
    loss = fp.SquaredHinge(np.eye(4)[group], labels, weights=np.full(40, weight))
    solution = fp.minimize(loss, [fp.Equal([1, 2, 3, 4], 1)], intercept=True)
    # A pure group costs nothing. One of 3 against 7 costs 4·3·7/10.
    assert_proved(solution, weight * 2 * 8.4)


@pytest.mark.parametrize("seed", range(6))
def test_separation_by_a_trend_that_the_penalty_leaves_free(seed):
    X = np.random.default_rng(seed).normal(size=(20, 50))
    t = np.linspace(-1, 1, 50)
    objective = fp.Logistic(X, X @ (t**3 - t) > 0) + fp.L1(transform=fp.Difference(4))
    with pytest.raises(fp.UnboundedError, match="separated"):
        fp.minimize(objective, intercept=True)


def test_the_interior_point_method_proves_a_path_from_its_own_vertices():
    rng = np.random.default_rng(1)
    X = rng.normal(size=(60, 8))
    y = 2 * X[:, 0] + rng.normal(size=60)
    strengths, trend = np.geomspace(1.2, 0.3, 12), fp.L1(transform=fp.Difference(2))
    path = fp.path(fp.MaxError(X, y), trend, strengths, intercept=True, solver="interior_point")
    w, b = cp.Variable(8), cp.Variable()
    for k, strength in enumerate(strengths):
        expected = optimum(cp.norm_inf(X @ w + b - y) + strength * cp.norm1(cp.diff(w, 2)))
        assert_proved(path[k], expected)


def test_a_difference_in_a_constraint_gives_isotonic_regression():
    y = np.random.default_rng(0).normal(size=80) - np.linspace(0, 3, 80)
    solution = fp.minimize(fp.SquaredError(None, y), [fp.AtMost(fp.Difference(1), 0)])
    assert solution.x == pytest.approx(isotonic_regression(y, increasing=False).x)
    assert solution.multipliers[0] == pytest.approx(np.cumsum(solution.x - y)[:-1], abs=1e-6)


def test_a_difference_held_at_zero_gives_a_line():
    y, t = np.random.default_rng(0).normal(size=30), np.arange(30)
    solution = fp.minimize(fp.SquaredError(None, y), [fp.Equal(fp.Difference(2), 0)])
    assert solution.x == pytest.approx(np.polyval(np.polyfit(t, y, 1), t))
    with pytest.raises(fp.InputError, match="28"):
        fp.minimize(fp.SquaredError(None, y), [fp.Equal(fp.Difference(2), np.zeros(30))])


def test_only_a_smooth_term_can_be_held_equal_to_a_number():
    assert fp.minimize(fp.SquaredL2(), [fp.Linear([1, 1]) == 1]).x == pytest.approx([0.5, 0.5])
    with pytest.raises(fp.InputError, match="L1 has none"):
        fp.minimize(fp.Linear([1, 1]), [fp.L1() == 1])
    with pytest.raises(fp.InputError, match=r"Equal\(A, b\)"):
        fp.minimize(fp.SquaredL2(), [fp.Linear([1, 1]) == fp.Linear([1, 0])])


@pytest.mark.parametrize("seed", [194, 207, 253, 259])
def test_fused_squared_hinge_on_columns_of_very_different_sizes(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(100, 10)) * (rng.random((100, 10)) < 0.2)
    signs = np.sign(X @ rng.normal(size=10) + 0.05 * rng.normal(size=100))
    scale = 10 ** rng.uniform(-4, 4, 10)
    objective = fp.SquaredHinge(X * scale, signs) + 0.01 * fp.TV()
    v, b = cp.Variable(10), cp.Variable()
    loss = cp.sum_squares(cp.pos(1 - cp.multiply(signs, X @ v + b)))
    expected = optimum(loss + 0.01 * cp.tv(cp.multiply(v, 1 / scale)))
    assert_proved(fp.minimize(objective, intercept=True, solver="fused"), expected)


@pytest.mark.parametrize("seed", range(6))
def test_linear_program_with_equalities_on_columns_of_very_different_sizes(seed):
    rng = np.random.default_rng(seed)
    X, scale = rng.normal(size=(40, 8)), 10 ** rng.permutation(np.linspace(-3, 3, 8))
    y, cost, A = rng.normal(size=40), 0.1 * rng.normal(size=8), rng.normal(size=(2, 8))
    target = A @ (0.1 * np.minimum(1, 1 / scale))
    objective = fp.Quantile(X * scale, y, 0.8) + fp.Linear(cost * scale)
    solution = fp.minimize(objective, [fp.Equal(A, target)], intercept=True, solver="clarabel")
    v, b = cp.Variable(8), cp.Variable()
    r = X @ v + b - y
    loss = cp.sum(cp.maximum(-0.8 * r, 0.2 * r))
    assert_proved(solution, optimum(loss + cost @ v, [A / scale @ v == target]))


def test_constraints_that_leave_no_room_inside_do_not_excuse_a_gap():
    A = [[0, 2, 0], [-1, 0, 0], [0, -2, 2], [0, 1, 0], [0, 0, -2]]  # So w1 = w2 = 0, and w0 ≥ 0.
    limits = [fp.AtMost(A, [0, 0, 0, 1, 0]), fp.Box([-np.inf, 0, 0], [9, np.inf, np.inf])]
    solution = fp.minimize(fp.Linear([1, 0, -1]), limits)
    assert solution.status == "optimal"
    assert solution.x == pytest.approx([0, 0, 0], abs=1e-12)


def test_linear_program_that_only_the_origin_meets():
    A = [[0, 0, 0], [1, 0, 2], [4, 0, 2], [-2, 0, 0]]
    limits = [fp.AtMost(A, [0, 0, 2, 0]), fp.Box([0, 0, -np.inf], [np.inf, np.inf, 9])]
    solution = fp.minimize(fp.Linear([-1, -2, 0]), [*limits, fp.Equal([[0, -3, 0], [1, 0, -1]], 0)])
    assert solution.status == "optimal"
    assert not solution.x.any()


def test_endless_duals_do_not_prove_the_origin_optimal():
    A = [
        [1, 1, 0, 2],
        [-1, 2, 0, -1],
        [0, -1, -1, 0],
        [0, -1, -1, 0],
        [1, -5, 0, 0],
        [-1, 0, 0, 1],
        [0, -2, -1, 0],
    ]
    b, cost, lower = [0, 1, 1, 2, 2, 0, 0], [-1, -2, 2, 1], [0, 0, 0, -np.inf]
    assert optimum(cost @ (w := cp.Variable(4)), [np.array(A) @ w <= b, w[:3] >= 0]) == -np.inf
    with pytest.raises(fp.UnboundedError):
        fp.minimize(fp.Linear(cost), [fp.AtMost(A, b), fp.Box(lower)])


def test_an_endless_linear_program_is_refused_though_its_columns_combine():
    rng = np.random.default_rng(364)

    def entries(*shape):
        return np.round(2 * rng.normal(size=shape)) * (rng.random(shape) < 0.6)

    n = rng.choice([3, 8, 30])
    unused, rows = rng.integers(0, n // 2 + 2), rng.integers(1, 2 * n)
    _, A, cost, inside = entries(unused, n), entries(rows, n), entries(n), abs(entries(n))
    b = A @ inside + abs(entries(rows)) * rng.integers(2) - (rng.random() < 0.15)
    units = 10 ** (rng.uniform(-3, 3, n) * rng.integers(2))
    lower = np.where(rng.random(n) < 0.8, 0, -np.inf)
    upper = np.where(rng.random(n) < rng.random(), 9, np.inf)
    assert linprog(cost, A, b, bounds=np.column_stack([lower, upper])).status == 3  # Unbounded.
    constraints = [fp.AtMost(A * units, b), fp.Box(lower / units, upper / units)]
    with pytest.raises(fp.UnboundedError):
        fp.minimize(fp.Linear(cost * units), constraints)
