"""Smooth, indefinite Quadratic and Orthonormal against closed forms and CVXPY."""

import cvxpy as cp
import numpy as np
import pytest
from scipy import linalg
from scipy.optimize import rosen, rosen_der

import fitproof as fp

ROSENBROCK = fp.Smooth(rosen, rosen_der)
SQUARE = fp.Smooth(lambda w: np.sum(w**2), lambda w: 2 * w)


def symmetric(p, seed=0):
    A = np.random.default_rng(seed).normal(size=(p, p))
    return A + A.T


@pytest.mark.parametrize(
    ("unit", "height", "level"), [(1, 1, 0), (1e-9, 1e-20, 0), (1e8, 1e9, 0), (1, 1, 1e6)]
)
def test_rosenbrock_in_any_units(unit, height, level):
    f = fp.Smooth(
        lambda w: height * rosen(w / unit) + level, lambda w: height * rosen_der(w / unit) / unit
    )
    for start in ([-1.2, 1.0], [0.0, 0.0]):
        found = fp.Problem(f).solve(start=unit * np.array(start))
        assert found.status == "local"
        assert found.x / unit == pytest.approx([1, 1], rel=1e-7)


def test_the_start_gives_the_shape_and_the_function_gets_copies():
    target, start = np.arange(6.0).reshape(2, 3), np.ones((2, 3))

    def gradient(W):
        W -= target
        return -2 * W

    found = fp.minimize(-fp.Smooth(lambda W: -np.sum((W - target) ** 2), gradient), start=start)
    assert found.x == pytest.approx(target, abs=1e-9)
    assert (start == 1).all()


@pytest.mark.parametrize("power", [2, 4])
def test_a_minimum_at_zero(power):
    f = fp.Smooth(lambda w: np.sum(w**power), lambda w: power * w ** (power - 1))
    found = fp.minimize(f, start=[1.0, -3.0])
    assert found.status == "local"
    assert found.x == pytest.approx([0, 0], abs=1e-6)


def test_a_function_with_a_domain():
    f = fp.Smooth(lambda w: np.sum(w - 1e-3 * np.log(w)), lambda w: 1 - 1e-3 / w)
    assert fp.minimize(f, start=[5.0, 0.1]).x == pytest.approx([1e-3, 1e-3])


@pytest.mark.parametrize(
    "case", ["l1", "box", "equal", "at_most", "ball", "own_limit", "tv", "groups", "squares"]
)
def test_a_convex_function_agrees_with_cvxpy(case):
    rng = np.random.default_rng(0)
    X, y, A, w = (
        rng.normal(size=(20, 5)),
        3 * rng.normal(size=20),
        rng.normal(size=(2, 5)),
        cp.Variable(5),
    )
    f = fp.Smooth(
        lambda w: np.logaddexp(0, X @ w - y).sum(), lambda w: X.T @ (1 / (1 + np.exp(y - X @ w)))
    )
    penalty, constraints, theirs, their_constraints = {
        "l1": (2 * fp.L1(), [], 2 * cp.norm1(w), []),
        "box": (fp.SquaredL2(), [fp.Box(-0.1, 0.2)], cp.sum_squares(w), [w >= -0.1, w <= 0.2]),
        "equal": (fp.L1(), [fp.Equal(A, [1, 2])], cp.norm1(w), [A @ w == [1, 2]]),
        "at_most": (0, [fp.AtMost(A, -1)], 0, [A @ w <= -1]),
        "ball": (0, [fp.L2() <= 0.2], 0, [cp.norm(w) <= 0.2]),
        "own_limit": (0, [SQUARE <= 0.04], 0, [cp.sum_squares(w) <= 0.04]),
        "tv": (fp.TV(), [], cp.tv(w), []),
        "groups": (
            2 * fp.GroupL2([0, 0, 1, 1, 1]),
            [],
            8**0.5 * cp.norm(w[:2]) + 12**0.5 * cp.norm(w[2:]),
            [],
        ),
        "squares": (0, [fp.SquaredL2() <= 0.04], 0, [cp.sum_squares(w) <= 0.04]),
    }[case]
    found = fp.minimize(f + penalty, constraints, start=np.ones(5))
    reference = cp.Problem(cp.Minimize(cp.sum(cp.logistic(X @ w - y)) + theirs), their_constraints)
    assert found.status == "local"
    assert found.objective == pytest.approx(reference.solve(), rel=1e-6)
    assert np.array_equal(found.x == 0, abs(w.value) < 1e-6)
    if case in ("equal", "at_most", "own_limit"):
        assert found.multipliers[0] == pytest.approx(
            their_constraints[0].dual_value, rel=1e-3, abs=1e-7
        )
    problem = fp.Problem(f + penalty, constraints)
    assert problem.certify(found.x).stationary
    assert not problem.certify(0.99 * found.x).stationary


def test_beside_a_loss_with_an_intercept():
    rng = np.random.default_rng(1)
    loss = fp.SquaredError(rng.normal(size=(30, 3)) + 5, rng.normal(size=30))
    found = fp.minimize(2 * loss + 3 * SQUARE, intercept=True, start=np.ones(3))
    ridge = fp.minimize(2 * loss + 3 * fp.SquaredL2(), intercept=True)
    assert [*found.x, found.intercept] == pytest.approx([*ridge.x, ridge.intercept])


def test_the_nearest_point_outside_a_ball():
    for start in ([0.0, 0.0], [5.0, -1.0]):
        found = fp.minimize(fp.SquaredError(None, [0.3, 0.4]), [SQUARE >= 4], start=start)
        assert found.status == "local"
        assert found.x == pytest.approx([1.2, 1.6])


@pytest.mark.parametrize(
    ("f", "message"),
    [
        (fp.Smooth(rosen, lambda w: rosen_der(w) * [1, 1.01]), r"does not match.*w\[1\]"),
        (fp.Smooth(rosen, lambda w: -rosen_der(w)), "does not match"),
        (fp.Smooth(lambda w: 1.0, rosen_der), "does not match"),
        (fp.Smooth(rosen, lambda w: 1.0), "shape"),
        (fp.Smooth(lambda w: w, rosen_der), "one number"),
        (fp.Smooth(lambda w: None, rosen_der), "not finite"),
        (fp.Smooth(lambda w: np.log(w).sum(), lambda w: 1 / w), "not finite at the start"),
    ],
)
def test_a_wrong_function_is_refused(f, message):
    with pytest.raises(fp.InputError, match=message):
        fp.minimize(f, start=[-1.2, 1.0])


def test_smooth_needs_a_start():
    problem = fp.Problem(ROSENBROCK)
    assert "solver      quasi_newton" in problem.explain()
    with pytest.raises(fp.InputError, match="start="):
        problem.solve()
    with pytest.raises(fp.InputError, match="no convex stand-in"):
        problem.relax()


@pytest.mark.parametrize(
    ("objective", "constraints"),
    [
        (-SQUARE, []),
        (fp.Smooth(np.sum, np.ones_like), []),
        (fp.Smooth(lambda w: -np.log(w).sum(), lambda w: -1 / w), []),
        (fp.Quadratic(np.diag([1.0, -1.0])), []),
        (-fp.Quadratic(np.eye(2)), [fp.Equal([1, -1], 0)]),
    ],
)
def test_endless_descent_is_refused(objective, constraints):
    with pytest.raises(fp.UnboundedError, match=r"w\[1\]"):
        fp.minimize(objective, constraints, start=[1.0, 1.0])


def test_constraints_that_nothing_meets():
    with pytest.raises(fp.InfeasibleError, match="Equal"):
        fp.minimize(ROSENBROCK, [fp.Box(0, 1), fp.Equal([1, 1], 3)], start=[0.0, 0.0])
    with pytest.raises(fp.FitproofError, match="No point was found"):
        fp.minimize(ROSENBROCK, [SQUARE <= -1], start=[1.0, 2.0])


def test_a_peak_at_the_start_is_left():
    found = fp.minimize(-fp.Quadratic(np.eye(3)), [fp.Box(-1, 1)])
    assert (found.status, found.objective) == ("local", -1.5)


def test_subtracting_a_concave_quadratic_is_convex():
    found = fp.minimize(fp.Linear([1, 2]) - fp.Quadratic(-np.eye(2)))
    assert found.status == "optimal"
    assert found.x == pytest.approx([-1, -2])


@pytest.mark.parametrize("ball", [fp.L2() <= 1, SQUARE <= 1])
def test_an_indefinite_quadratic_in_a_ball(ball):
    Q = symmetric(5)
    found = fp.minimize(fp.Quadratic(Q), [ball], start=np.full(5, 0.1))
    assert found.status == "local"
    assert found.objective == pytest.approx(np.linalg.eigvalsh(Q)[0] / 2)


@pytest.mark.parametrize("shape", [(8,), (8, 3), (8, 8)])
@pytest.mark.parametrize("sign", [1, -1])
def test_eigenvectors(shape, sign):
    Q, k = 1e-9 * symmetric(8) @ symmetric(8), (*shape, 1)[1]
    problem = fp.Problem(sign * fp.Quadratic(Q), [fp.Orthonormal()], shape=shape)
    found, (values, vectors) = problem.solve(), np.linalg.eigh(sign * Q)
    W = found.x.reshape(8, k)
    assert found.status == "optimal"
    assert found.objective == pytest.approx(values[:k].sum() / 2, rel=1e-9, abs=0)
    assert pytest.approx(vectors[:, :k] @ vectors[:, :k].T, abs=1e-9) == W @ W.T
    other = problem.certify(vectors[:, -k:].reshape(shape))
    assert other.stationary
    assert other.optimal == (k == 8)
    assert not problem.certify(2 * found.x).feasible


def test_the_nearest_orthonormal_matrix():
    Y = np.random.default_rng(0).normal(size=(6, 3))
    for objective in (fp.SquaredError(None, Y), -fp.Linear(Y)):
        found = fp.minimize(objective, [fp.Orthonormal()])
        assert found.status == "optimal"
        assert found.x == pytest.approx(linalg.polar(Y)[0])


def test_procrustes():
    X, Y = np.random.default_rng(0).normal(size=(2, 20, 4))
    found = fp.minimize(fp.SquaredError(X, Y), [fp.Orthonormal()])
    assert found.status == "optimal"
    assert found.x == pytest.approx(linalg.orthogonal_procrustes(X, Y)[0])


def test_least_squares_on_the_sphere():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(10, 2)), rng.normal(size=10)
    angles = np.linspace(0, 2 * np.pi, 100_000)
    least = (((X @ [np.cos(angles), np.sin(angles)]).T - y) ** 2).sum(axis=1).min() / 2
    found = fp.minimize(fp.SquaredError(X, y), [fp.Orthonormal()])
    assert found.status == "optimal"
    assert found.certificate.lower_bound <= least == pytest.approx(found.objective)


def test_a_users_function_on_orthonormal_matrices():
    Q, ranks = symmetric(7), np.array([3.0, 2, 1])
    f = fp.Smooth(lambda W: np.sum(W * (Q @ W) * ranks), lambda W: 2 * Q @ W * ranks)
    found = fp.minimize(f, [fp.Orthonormal()], start=np.eye(7, 3))
    assert found.status == "local"
    assert abs(found.x) == pytest.approx(abs(np.linalg.eigh(Q)[1][:, :3]), abs=1e-7)


def test_what_orthonormal_cannot_go_with():
    with pytest.raises(fp.InputError, match="no more columns than rows"):
        fp.minimize(fp.Linear(np.ones((2, 3))), [fp.Orthonormal()])
    with pytest.raises(fp.InputError, match="bounds beside Orthonormal"):
        fp.minimize(fp.Linear(np.ones(3)), [fp.Orthonormal(), fp.NonNegative()])


def test_unknowns_of_very_different_sizes():
    units = np.array([1e-6, 1e6])
    f = fp.Smooth(lambda w: rosen(w / units), lambda w: rosen_der(w / units) / units)
    assert fp.minimize(f, start=[-1.2, 1] * units).x / units == pytest.approx([1, 1])


def test_the_greatest_entropy_with_a_given_mean():
    f = fp.Smooth(lambda w: w @ np.log(w), lambda w: np.log(w) + 1)
    moments = fp.Equal([np.ones(6), np.arange(6)], [1, 4])
    found = fp.minimize(f, [fp.NonNegative(), moments], start=np.full(6, 1 / 6))
    assert np.diff(np.log(found.x), 2) == pytest.approx(np.zeros(4), abs=1e-7)


def test_two_limits_make_an_equality():
    found = fp.minimize(fp.Linear([3, 4]), [fp.SquaredL2() <= 1, SQUARE >= 1], start=[1.0, 0.0])
    assert found.x == pytest.approx([-0.6, -0.8])


def test_a_gradient_that_is_right_only_at_the_start():
    with pytest.raises(fp.InputError, match="near the start"):
        fp.minimize(fp.Smooth(lambda w: w @ w, lambda w: w), start=[0.0, 0.0])
