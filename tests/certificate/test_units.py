"""A verdict depends neither on the units of rows and unknowns, nor on what rounding hides."""

import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import Bounds, LinearConstraint, milp

import fitproof as fp


def planned(seed, is_mixed):
    """A program in small whole numbers: its cost, rows, their two ends, bounds and whole ones."""
    rng = np.random.default_rng(seed)
    n = int(rng.integers(2, 10))
    m, x = int(rng.integers(2, 2 * n)), rng.integers(0, 4, n) * (rng.random(n) < 0.7)
    A = 1.0 * rng.integers(-5, 6, (m, n)) * (rng.random((m, n)) < [0.3, 1][seed % 2])
    high = A @ x + rng.integers(-(seed % 3 == 0), 3, m)
    low = np.where(rng.random(m) < 0.2, high, -np.inf)
    is_whole = is_mixed & (rng.random(n) < 0.5)
    upper = np.where(is_mixed | (rng.random(n) < 0.5), 5, np.inf)
    return 1.0 * rng.integers(-4, 5, n), A, low, high, upper, is_whole


@pytest.mark.parametrize("is_mixed", [False, True])
@pytest.mark.parametrize(("base", "widest"), [(2.0, 20), (10.0, 6), (2.0, 30), (10.0, 14)])
@pytest.mark.parametrize("seed", range(30))
def test_units_change_no_verdict(seed, base, widest, is_mixed):
    c, A, low, high, upper, is_whole = planned(seed, is_mixed)
    rows, options = LinearConstraint(A, low, high), {"presolve": False, "mip_rel_gap": 0}
    known = milp(
        c, constraints=rows, integrality=is_whole, bounds=Bounds(0, upper), options=options
    )
    rng = np.random.default_rng(seed)
    R, S = (base ** rng.choice([-widest, -7, 0, widest], size) for size in A.shape)
    S[is_whole] = 1
    scaled = (sparse.csr_array if seed % 4 < 2 else np.array)(R[:, None] * A * S)
    held = [fp.Box(0, upper / S), fp.Between(scaled, low * R, high * R)]
    held += [fp.Integer(np.flatnonzero(is_whole))] * bool(is_whole.any())
    if known.status:
        with pytest.raises({2: fp.InfeasibleError, 3: fp.UnboundedError}[known.status]):
            fp.minimize(fp.Linear(c * S), held)
        return
    found = fp.minimize(fp.Linear(c * S), held)
    assert found.status == "optimal"
    assert found.objective == pytest.approx(known.fun, abs=1e-5)
    assert (A @ (found.x * S) <= high + 1e-7).all()


@pytest.mark.parametrize("seed", [6, 294, 400, 672, 1542, 1990])
def test_far_units_hide_no_conflict_and_no_ray(seed):
    c, A, low, high, upper, _ = planned(seed, False)
    known = milp(
        c, constraints=(A, low, high), bounds=(0, upper), options={"presolve": False}
    ).status
    rng = np.random.default_rng(seed + 10**6)
    R, S = (10.0 ** rng.choice([-14, -7, 0, 14], size) for size in A.shape)
    held = [fp.Box(0, upper / S), fp.Between(R[:, None] * A * S, low * R, high * R)]
    with pytest.raises({2: fp.InfeasibleError, 3: fp.UnboundedError}[known]) as refusal:
        fp.minimize(fp.Linear(c * S), held)
    assert "missed by" not in str(refusal.value)  # The amount would be in other units.


def curved(kind, seed, widest):
    """`planned` with a cone or a loss, in units up to 10^±widest; and those of its unknowns."""
    c, A, low, high, upper, _ = planned(seed, False)
    rng = np.random.default_rng(seed)
    X, y, d = rng.normal(size=(12, len(c))), rng.normal(size=12), rng.normal(size=len(c))
    R, S, (K,) = (10.0 ** (widest * rng.choice([-1, 0, 1], size)) for size in (*A.shape, 1))
    cost, length = fp.Linear(c * S), fp.L2(transform=K * X * S, offset=K * y)
    square = fp.Quadratic(K * (X * S).T @ (X * S))
    objective, *more = {
        "norm": [cost + length / K],
        "ball": [cost, length <= 20 * K],
        "cone": [cost, length <= fp.Linear(K * d * S) + 20 * K],
        "ellipsoid": [cost, square <= 200 * K],
        "paraboloid": [cost, square + fp.Linear(K * d * S) <= 200 * K],
        "squares": [fp.SquaredError(X * S, y), length <= 20 * K],
        "logistic": [fp.Logistic(X * S, y > 0) + fp.L1(S)],
    }[kind]
    held = [fp.Box(0, upper / S), fp.Between(R[:, None] * A * S, low * R, high * R), *more]
    return fp.Problem(objective, held, intercept=kind in ("squares", "logistic")), S


@pytest.mark.parametrize(
    "kind", ["norm", "ball", "cone", "ellipsoid", "paraboloid", "squares", "logistic"]
)
@pytest.mark.parametrize("widest", [8, 14])
@pytest.mark.parametrize("seed", range(8))
def test_units_change_no_verdict_beside_cones_and_losses(seed, widest, kind):
    problem, S = curved(kind, seed, widest)
    try:
        plain = curved(kind, seed, 0)[0].solve()
    except fp.InfeasibleError:
        with pytest.raises(fp.InfeasibleError):
            problem.solve()
        return
    found = problem.solve()
    assert found.status == plain.status == "optimal"
    assert found.objective == pytest.approx(plain.objective, rel=1e-7, abs=1e-9)
    if problem.intercept:  # The answer is then the only one.
        assert found.x * S == pytest.approx(plain.x, abs=1e-5)
        assert found.intercept == pytest.approx(plain.intercept, abs=1e-5)


@pytest.mark.parametrize("seed", range(8))
def test_far_columns_excuse_no_largest_error(seed):
    rng = np.random.default_rng(seed)
    X, y, S = rng.normal(size=(25, 5)), rng.normal(size=25), 10.0 ** rng.choice([-14, 0, 14], 5)
    rows = np.c_[np.r_[X, -X], -np.ones(50)]
    known = milp([0, 0, 0, 0, 0, 1], constraints=(rows, -np.inf, np.r_[y, -y]))
    found = fp.minimize(fp.MaxError(X * S, y), fp.NonNegative())
    assert found.status == "optimal"
    assert found.objective == pytest.approx(known.fun, rel=1e-7)


def test_a_limit_in_far_units_has_its_price_and_its_nearest_bound():
    S = np.array([1e12, 1e-11])
    length, rows = fp.L2(transform=np.diag(S)), fp.AtLeast(S * [3, 4], 10)
    found = fp.maximize(fp.Linear(S * [3, 4]), [rows, length <= 10])
    assert found.x * S == pytest.approx([6, 8])
    assert found.multipliers[1] == pytest.approx(5)
    with pytest.raises(fp.InfeasibleError, match=r"would work is 2\.0000002"):
        fp.maximize(fp.Linear(S * [3, 4]), [rows, length <= 1])


@pytest.mark.filterwarnings("ignore::fitproof.StoppedWarning")
def test_a_huge_cost_beside_a_cone_is_solved_or_stopped():
    cone = fp.L2() <= fp.Linear([0, 0.5, 0, 0]) + 1
    found = fp.minimize(
        fp.Linear([1e12, -1, 1, 2]), [fp.Box(0, 5), fp.AtLeast([1, 0, 0, 0], 0.5), cone]
    )
    assert found.status == "stopped" or found.x[1] == pytest.approx((1 + 13**0.5) / 3)


def test_prices_starts_and_given_answers_are_in_the_users_units():
    R, S = np.array([1e12, 1e-11]), np.array([1e-13, 1e10])
    rows = fp.AtMost(R[:, None] * [[6, 4], [1, 2]] * S, R * [24, 6])
    problem = fp.Problem(fp.Linear(S * [5, 4]), [rows, fp.NonNegative()], maximize=True)
    found = problem.solve(start=1 / S)
    assert found.x * S == pytest.approx([3, 1.5])
    assert found.multipliers[0] * R == pytest.approx([0.75, 0.5])
    assert problem.certify(found.x).optimal
    assert not problem.certify([2, 2.1] / S).feasible


@pytest.mark.parametrize("powers", [[0] * 7, [21, 1, 24, 10, 15, -6, 22]])
def test_a_singular_square_stops_no_ray_by_its_rounding(powers):
    Q = np.array(
        [
            [1, 0, 2, 1, -2, -1, -2],
            [0, 5, 4, 1, 4, -1, -4],
            [2, 4, 9, 1, 1, -1, -6],
            [1, 1, 1, 3, -3, -3, -4],
            [-2, 4, 1, -3, 9, 3, 2],
            [-1, -1, -1, -3, 3, 3, 4],
            [-2, -4, -6, -4, 2, 4, 8],
        ]
    )
    S, upper = 2.0 ** np.array(powers), np.array([5, 5, np.inf, np.inf, 5, np.inf, 5])
    cost = fp.Linear(-S * [3, 1, 4, 2, 1, 3, 2]) + fp.Quadratic(S[:, None] * Q * S)
    rows = fp.AtMost(S * [[0, 0, 5, 0, 0, 0, 0], [3, 5, 0, 0, 0, 0, 0]], [1, 5])
    with pytest.raises(fp.UnboundedError, match=r"w\[3\], w\[5\]"):
        fp.minimize(cost, [fp.Box(0, upper / S), rows])


def test_a_small_power_of_two_beside_a_huge_one_is_no_dust():
    rows = fp.AtMost([[2.0**-33, 0], [2.0**7, -(2.0**40)]], [2.0**-13, 0])
    assert fp.maximize(fp.Linear([1, 0]), rows).x[0] == 2.0**20


def test_a_huge_unknown_excuses_no_row_of_a_tiny_one():
    rows = fp.AtMost([[1e-10, 0], [0, 1e10], [0, -1e10]], [1, 1, -2])
    with pytest.raises(fp.InfeasibleError):
        fp.maximize(fp.Linear([1e-10, 0]), rows)


def wedge(power, side):
    """With side 1 the first unknown is at most 2^(power + 1), and with -1 at most minus that."""
    A = np.array([[3.0, -2, 5], [-3, 2, -5]])
    A[1, 0] += 2.0**-power
    return fp.Problem(fp.Linear([1, 0, 0]), fp.AtMost(A, [side, side]), maximize=True)


@pytest.mark.parametrize("side", [1, -1])
def test_a_thin_wedge_is_solved_or_left_undecided(side):
    assert wedge(20, side).solve().objective == pytest.approx(side * 2.0**21, rel=1e-8)
    for power in (30, 40, 44):
        with pytest.warns(fp.StoppedWarning, match="rounding cannot decide"):
            assert wedge(power, side).solve().status == "stopped"


@pytest.mark.parametrize(("side", "error"), [(1, fp.UnboundedError), (-1, fp.InfeasibleError)])
def test_a_refusal_says_if_it_rests_on_the_last_digit(side, error):
    with pytest.raises(error, match="Rounding cannot decide"):
        wedge(51, side).solve()
    with pytest.raises(error) as exact:
        wedge(np.inf, side).solve()
    assert "Rounding" not in str(exact.value)


def test_a_ray_keeps_an_entry_that_is_small_only_in_its_rows_unit():
    rows = [fp.AtMost([0, 0, 5e2, 4e9], 0), fp.Equal([-3e-2, -10, 5e-8, -0.2], -2e-5)]
    bounds = fp.Box([-np.inf, 0, -np.inf, 0], [5e-3, 5e-6, 5e3, 5e-4])
    with pytest.raises(fp.UnboundedError):
        fp.minimize(fp.Linear([0, -4e6, 2e-3, -2e4]), [bounds, *rows])
