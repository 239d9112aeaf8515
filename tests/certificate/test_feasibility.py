"""What counts as meeting a constraint, and what as proof that none can be met."""

import gc
import itertools
import weakref
from fractions import Fraction

import numpy as np
import pytest
from scipy import sparse

import fitproof as fp

DUST = [0.1 + 0.2 - 0.3, 0.3 - 0.1 - 0.2, 1.1 + 2.2 - 3.3, 1 - 0.9 - 0.1]


def test_tiny_violations_do_not_add_up_to_a_proof():
    t = np.linspace(0, 1, 2002)
    y = 1 + 1e-3 * t * (1 - t)
    bends = sparse.diags([1.0, -2, 1], [0, 1, 2], shape=(2000, 2002))
    problem = fp.Problem(fp.SquaredError(None, y), [fp.AtMost(-bends, 0)])
    assert np.abs(bends @ y).max() < 1e-9  # So y is all but convex, row by row.
    assert not problem.certify(y).optimal


def test_what_a_violation_gains_counts_towards_the_gap():
    problem = fp.Problem(fp.Linear([1, -1]), [fp.Box(0, 1e6), fp.AtMost([-1, 1], -1e-3)])
    cheat = problem.certify([1e6, 1e6 - 1e-4])
    assert cheat.objective < cheat.lower_bound
    assert not cheat.optimal


@pytest.mark.parametrize("seed", range(20))
def test_zeros_and_ones_meet_large_whole_numbers_exactly(seed):
    rng = np.random.default_rng(seed)
    large = 10.0 ** rng.choice([6, 9, 12, 14])
    A = rng.integers(0, 3, (2, 9)) * large + rng.integers(0, 20, (2, 9))
    b, profit = A @ rng.integers(0, 2, 9) - rng.integers(0, 2, 2), rng.integers(1, 30, 9)
    points = np.array(list(itertools.product([0, 1], repeat=9)))
    over, first = points @ A.T - b, fp.Equal if seed % 2 else fp.AtMost
    meets = (over <= 0).all(axis=1) & ((over[:, 0] == 0) | (first is fp.AtMost))
    problem = fp.Problem(
        -fp.Linear(profit), [fp.Binary(), first(A[0], b[0]), fp.AtMost(A[1], b[1])]
    )
    if not meets.any():
        with pytest.raises(fp.InfeasibleError):
            problem.solve()
        return
    found = problem.solve()
    assert (found.objective, found.status) == (-(points @ profit)[meets].max(), "optimal")
    assert (A @ found.x <= b).all()


@pytest.mark.parametrize("objective", [-fp.Linear([5, 4, 1]), fp.SquaredError(None, [5, 4, 1])])
def test_a_limit_is_not_broken_by_one_or_by_a_cent(objective):
    for over in (1, 0.01):
        found = fp.minimize(objective, [fp.Binary(), fp.AtMost([1e9 + over, 1e9, 5e8], 2e9)])
        assert found.x.tolist() == [1, 0, 1]
    assert fp.minimize(objective, [fp.Binary(), fp.AtMost([0.1, 0.2, 1], 0.3)]).x.sum() == 2


@pytest.mark.parametrize("seed", range(40))
def test_rounding_dust_changes_no_answer(seed):
    rng = np.random.default_rng(seed)
    x = rng.integers(0, 2, 4) * (rng.random(4) < 0.5)
    A, E = (rng.integers(low, 3, (2, 4)) * (rng.random((2, 4)) < 0.5) for low in (-1, 0))
    exact = A, A @ x + rng.integers(0, 2, 2), E, E @ x
    dusty = [each + (each == 0) * rng.choice(DUST, each.shape) for each in exact]
    X, y, cost = rng.normal(size=(9, 4)), rng.normal(size=9), fp.Linear(rng.integers(-3, 4, 4))
    objective, bounds = [
        (cost, fp.Box(0, 5)),
        (cost, fp.Binary()),
        (fp.SquaredError(X, y), fp.NonNegative()),
        (fp.AbsoluteError(X, y), fp.Box(0, 5)),
    ][seed % 4]
    expected, found = (
        fp.minimize(objective, [bounds, fp.AtMost(*each[:2]), fp.Equal(*each[2:])])
        for each in (exact, dusty)
    )
    assert found.status == "optimal"
    assert found.objective == pytest.approx(expected.objective, abs=1e-8)


@pytest.mark.parametrize(
    ("constraints", "expected"),
    [
        ([fp.NonNegative(), fp.Equal([1, 1], DUST[1])], [0, 0]),
        ([fp.Box(0, 5), fp.AtMost([[1, 0], DUST[::2]], [2, DUST[1]])], [1, 2]),
        ([fp.Box(0, 5), fp.Equal([1, 1], DUST[1] / 7)], [0, 0]),
        ([fp.Box(lower=0.1 + 0.2), fp.Box(upper=0.3)], [0.3, 0.3]),
        ([fp.L1() <= 0.3 - 0.1 - 0.2], [0, 0]),
        ([fp.Binary(), fp.Box(0.1 + 0.2 - 0.3, [0, 1 - 1e-16])], [0, 1]),
    ],
)
def test_dust_is_no_reason_to_refuse(constraints, expected):
    found = fp.minimize(fp.SquaredError(None, [1, 2]), constraints)
    np.testing.assert_allclose(found.x, expected, atol=1e-9)


@pytest.mark.parametrize("is_fit", [False, True])
@pytest.mark.parametrize("unit", [1e-14, 1e-17, np.pi * 1e-25])
@pytest.mark.parametrize(
    "held",
    [
        lambda unit: [fp.Box(0, 5), fp.Equal([0, 0], unit)],
        lambda unit: [fp.NonNegative(), fp.Equal([1, 1], -unit)],
        lambda unit: [fp.Box(0, 5), fp.AtLeast([unit, unit], 11 * unit)],
        lambda unit: [fp.NonNegative(), fp.AtLeast([[1, 1], [-1, -1]], [3 * unit, -2 * unit])],
        lambda unit: [fp.Box(lower=3 * unit), fp.Box(upper=2 * unit)],
    ],
)
def test_a_conflict_in_a_tiny_unit_is_no_dust(held, unit, is_fit):
    objective = fp.SquaredError(None, [unit, 2 * unit]) if is_fit else fp.Linear([1, 1])
    with pytest.raises(fp.InfeasibleError):
        fp.minimize(objective, held(unit))


@pytest.mark.parametrize("margin", [1e-14, 2.5e-17])
def test_a_round_number_is_no_dust_beside_ordinary_ones(margin):
    cost = fp.Linear([1, 1])
    found = fp.minimize(cost, [fp.Box(0, 5), fp.AtLeast([1, 2], margin)])
    assert found.status == "optimal"
    assert found.x / margin == pytest.approx([0, 0.5])
    assert fp.minimize(cost, [fp.Integer(), fp.Box([margin, DUST[0]], 5)]).x.tolist() == [1, 0]
    with pytest.raises(fp.InfeasibleError):
        fp.minimize(cost, [fp.L1() <= -margin])


def test_a_true_row_in_a_tiny_unit_is_kept():
    found = fp.minimize(
        fp.SquaredError(None, [5, 5]), [fp.AtMost([[1, 0], [0, 3e-19]], [2, 9e-19])]
    )
    np.testing.assert_allclose(found.x, [2, 3])


def test_a_small_miss_is_still_refused():
    with pytest.raises(fp.InfeasibleError):
        fp.minimize(fp.Linear([1, 1]), [fp.Box(0, 1e9), fp.Equal([1, 1], -1e-6)])


def test_a_binary_fit_takes_a_row_of_dust():
    rows = [[1, 1, 0], [0, 1, 1], [0.1 + 0.2 - 0.3, 0, 0]]
    assert fp.minimize(fp.MaxError(rows, [1, 1, 0]), [fp.Binary()]).objective < 1e-12


def test_a_stopped_solve_names_the_constraint_that_is_broken():
    with pytest.warns(fp.StoppedWarning, match=r"Equal\(A, b\) broken by 10\.8: the time limit"):
        fp.minimize(fp.SquaredL2(), [fp.Equal([1, 1], 10.8)], time_limit=0)
    loss, held = fp.SquaredError(None, [1, 2]), [fp.Equal([1, 1], 10.8)]
    with pytest.warns(fp.StoppedWarning, match=r"Equal\(A, b\) broken by 10\.8"):
        fp.path(loss, fp.L1(), [1, 2], subject_to=held, time_limit=0)


@pytest.mark.filterwarnings("ignore::fitproof.StoppedWarning")
@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(("loss", "power"), [(fp.SquaredError, 2), (fp.AbsoluteError, 1)])
def test_the_objective_and_gap_are_those_of_the_numbers_returned(loss, power, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(30, 3))
    y, weights = X.sum(axis=1) + rng.normal(size=30), 10 ** rng.uniform(-12, 12, 30)
    X[:, 0] += 1e9
    found = fp.minimize(loss(X, y, weights=weights), intercept=True)
    exact = np.vectorize(Fraction)
    misses = exact(X) @ exact(found.x) + Fraction(found.intercept) - exact(y)
    objective = float(exact(weights) @ np.abs(misses) ** power / power)
    assert found.objective == pytest.approx(objective, rel=1e-10)
    assert found.certificate.gap >= (objective - found.certificate.lower_bound) / objective - 1e-10


@pytest.mark.parametrize("near_zero", [np.cos(np.pi / 2), 1e-13, -1e-10])
def test_a_right_gradient_is_accepted_where_an_entry_is_near_zero(near_zero):
    circle = fp.Smooth(lambda w: (w[0] - 1) ** 2 + w[1] ** 2 - 2, lambda w: 2 * (w - [1, 0]))
    found = fp.minimize(fp.Linear([1, 1]), [circle <= 0], start=[near_zero, 1])
    np.testing.assert_allclose(found.x, [0, -1], atol=1e-6)
    bowl = fp.Smooth(lambda w: ((w - 1) ** 2).sum() - 2, lambda w: 2 * (w - 1))
    np.testing.assert_allclose(fp.minimize(bowl, start=[near_zero] * 2).x, [1, 1], atol=1e-6)
    with pytest.raises(fp.InputError, match="gradient does not match"):
        fp.minimize(fp.Smooth(bowl.value, lambda w: (w - 1) * [3, 2]), start=[near_zero, 3])


def test_a_solve_leaves_no_cycle_that_holds_the_data():
    X = np.random.default_rng(0).normal(size=(50, 4))
    alive = weakref.ref(X)
    gc.disable()
    try:
        fp.path(fp.SquaredError(X, X[:, 0] ** 3), fp.L1(), intercept=True)
        del X
        assert alive() is None
    finally:
        gc.enable()


def test_the_integer_solver_prints_nothing(capfd):
    rng = np.random.default_rng(1)
    for _ in range(10):
        X = rng.normal(size=(12, 10))
        fp.minimize(fp.AbsoluteError(X, rng.normal(size=12)), [fp.Binary()])
    assert capfd.readouterr() == ("", "")
