"""Whole numbers for some of the unknowns, against enumeration."""

import itertools

import numpy as np
import pandas as pd
import pytest
from scipy import optimize

import fitproof as fp

GRID = [np.array(each, float) for each in itertools.product(range(-2, 3), repeat=3)]


@pytest.mark.parametrize("unit", [1.0, 1e-7, 1e7])
@pytest.mark.parametrize("seed", range(3))
def test_a_mixed_linear_program_has_the_best_of_all_its_faces(seed, unit):
    random = np.random.default_rng(seed)
    A, b, c = random.normal(size=(5, 5)), 1 + random.random(5), random.normal(size=5)
    faces = ((z, optimize.linprog(c[3:], A[:, 3:], b - A[:, :3] @ z, bounds=(-2, 2))) for z in GRID)
    best = min(c[:3] @ z + face.fun for z, face in faces if face.success)
    units = np.r_[1, 1, 1, unit, unit]
    rules = [fp.AtMost(A / units, b), fp.Box(-2 * units, 2 * units), fp.Integer([0, 1, 2])]
    found = fp.minimize(fp.Linear(c / units), rules)
    assert found.status == "optimal"
    assert found.objective == pytest.approx(best, rel=1e-9)
    assert (found.x[:3] % 1 == 0).all()
    assert (A / units @ found.x <= b + 1e-14).all()


@pytest.mark.parametrize("loss", [fp.SquaredError, fp.AbsoluteError])
@pytest.mark.parametrize("seed", range(3))
def test_a_fit_in_whole_numbers_is_the_best_on_the_grid(seed, loss):
    random = np.random.default_rng(seed)
    X = random.normal(size=(9, 3)) + random.normal(size=(9, 1))
    y = X @ [1.4, -0.5, 0.6] + 3 + random.normal(size=9) / 3
    misses = y - np.array(GRID) @ X.T
    squares = ((misses - misses.mean(1, keepdims=True)) ** 2).sum(1) / 2
    sums = np.abs(misses - np.median(misses, 1, keepdims=True)).sum(1)
    found = fp.minimize(loss(X, y), [fp.Integer(), fp.Box(-2.5, 2.5)], intercept=True)
    assert found.status == "optimal"
    assert found.objective == pytest.approx((squares if loss is fp.SquaredError else sums).min())


@pytest.mark.parametrize("large", [1e3, 1e7, 1e10])
def test_nothing_leaks_through_a_large_constant(large):
    """Two plants, each of which must be opened to make anything."""
    rules = [
        fp.AtLeast([0, 0, 1, 1], 0.5),
        fp.AtMost([[-large, 0, 1, 0], [0, -large, 0, 1]], 0),
        fp.NonNegative(),
        fp.Binary([True, True, False, False]),
    ]
    found = fp.minimize(fp.Linear([10, 7, 1, 2]), rules)
    assert (found.status, found.x.tolist()) == ("optimal", [0, 1, 0, 0.5])
    assert not fp.Problem(fp.Linear([10, 7, 1, 2]), rules).certify([0, 1, 1e-6, 0.5]).feasible


@pytest.mark.parametrize("dear", [1e9, 1e13])
def test_one_dear_cost_does_not_hide_the_others(dear):
    rules = [fp.Integer(), fp.AtLeast([2, 5, 1], 101), fp.Box(0, 1000)]
    found = fp.minimize(fp.Linear([3, 7, dear]), rules)
    assert (found.status, found.x.tolist()) == ("optimal", [3, 19, 0])


@pytest.mark.parametrize(("large", "room"), [(1e9, 0.01), (1e8, 0.001)])
def test_a_large_constant_does_not_hide_small_amounts(large, room):
    rows = [[1, 1, 0, 0], [1, 0, -large, 0], [0, 1, 0, -large]]
    rules = [fp.AtMost(rows, [room, 0, 0]), fp.NonNegative(), fp.Binary([2, 3])]
    found = fp.maximize(fp.Linear([1000, 1100, -0.5, -0.5]), rules)
    assert (found.status, found.x.tolist()) == ("optimal", [0, room, 0, 1])


def test_an_odd_difference_of_even_numbers_is_refused_without_bounds():
    with pytest.raises(fp.InfeasibleError):
        fp.minimize(fp.Linear([1, 1]), [fp.Integer(), fp.Equal([2, -2], 1)])


def test_large_whole_numbers_meet_their_row_exactly():
    sizes = [10**9 + 7, 10**9 + 9]
    rules = [fp.AtMost(sizes, 3 * 10**9 + 24), fp.NonNegative(), fp.Integer()]
    found = fp.maximize(fp.Linear([1, 1.001]), rules)
    assert (found.status, found.x.tolist()) == ("optimal", [2, 1])


def test_a_search_that_is_cut_short_has_a_true_bound():
    random = np.random.default_rng(0)
    A = random.integers(0, 100, (6, 50))
    planned = random.integers(0, 2, 50)
    # A market split: the misses could all be zero, but no search finds that soon.
    rules = [fp.Equal(np.c_[A, np.eye(6), -np.eye(6)], A @ planned), fp.NonNegative()]
    with pytest.warns(fp.StoppedWarning):
        found = fp.minimize(
            fp.Linear(np.r_[np.zeros(50), np.ones(12)]) + 1,
            [*rules, fp.Binary(range(50))],
            time_limit=1,
        )
    assert found.status == "stopped"
    assert found.certificate.feasible
    assert 1 - 1e-6 <= found.certificate.lower_bound <= 1 + 1e-9 < found.objective


@pytest.mark.parametrize("cost", [fp.Linear([1, 1]), fp.SquaredL2()])
def test_no_whole_numbers_may_fit_where_fractions_do(cost):
    with pytest.raises(fp.InfeasibleError, match="Integer"):
        fp.minimize(cost, [fp.Equal([2, 4], 3), fp.Box(-3, 3), fp.Integer()])


def test_the_relaxations_refusals_have_their_names():
    with pytest.raises(fp.InfeasibleError, match="These conflict: row 0 of AtMost"):
        fp.minimize(
            fp.Linear([1, 1]), [fp.AtMost([1, 1], 1), fp.AtLeast([1, 1], 2), fp.Integer([0])]
        )
    with pytest.raises(fp.UnboundedError, match=r"w\[1\]"):
        fp.maximize(fp.Linear([1, 1]), [fp.AtMost([1, 0], 1), fp.NonNegative(), fp.Integer()])


def test_a_ray_with_no_whole_point_is_infeasible():
    with pytest.raises(fp.InfeasibleError):
        fp.maximize(fp.Linear([0, 1]), [fp.Equal([2, 0], 1), fp.Integer([0])])


def test_relaxing_keeps_a_binarys_bounds_alone():
    rules = [fp.AtMost([2, 1], 1.5), fp.NonNegative(), fp.Binary([0])]
    problem = fp.Problem(fp.Linear([3, 1]), rules, maximize=True)
    assert (problem.solve().objective, problem.relax().solve().objective) == (1.5, 2.25)


def test_a_labelled_mask_is_paired_by_name():
    cost, whole = pd.Series([1.0, 1.0], ["a", "b"]), pd.Series([True, False], ["b", "a"])
    assert fp.minimize(fp.Linear(cost), [fp.Box(0.5), fp.Integer(whole)]).x.tolist() == [0.5, 1]


@pytest.mark.parametrize(
    ("which", "message"),
    [([1, 0, 1], "twice"), ([3], "from 0 to 2"), ([0.5], "positions"), ([True], "1 entries")],
)
def test_a_doubtful_choice_of_unknowns_is_refused(which, message):
    with pytest.raises(fp.InputError, match=message):
        fp.minimize(fp.Linear([1, 1, 1]), [fp.Box(0, 1), fp.Integer(which)])


def test_a_limit_on_binaries_is_exact_beside_an_intercept():
    rules = [fp.Binary(), fp.L1([1e12, 1]) <= 1e12]
    problem = fp.Problem(fp.AbsoluteError([[1, 0], [0, 1], [0, 0]], [1, 1, 0]), rules, True)
    assert problem.certify([1, 0], 0.0).feasible
    assert not problem.certify([1, 1], 0.0).feasible


def test_an_assignment_is_proved_by_its_relaxation():
    costs = np.random.default_rng(0).integers(1, 99, (7, 7))
    sums = np.vstack([np.kron(np.eye(7), np.ones(7)), np.kron(np.ones(7), np.eye(7))])
    for whole in ([fp.Binary()], [fp.Integer(), fp.NonNegative()]):
        found = fp.minimize(fp.Linear(costs.ravel()), [fp.Equal(sums, 1), *whole])
        assert found.objective == costs[optimize.linear_sum_assignment(costs)].sum()
        assert (found.status, found.certificate.kind) == ("optimal", "duality_gap")


def test_whole_numbers_beside_a_function_of_ones_own_are_refused_by_name():
    with pytest.raises(fp.InputError, match="whole numbers beside Smooth"):
        fp.minimize(fp.Smooth(lambda w: w @ w), fp.Integer([0]), start=[1, 1])


@pytest.mark.parametrize("objective", [fp.Linear([0, 0, 0]), fp.SquaredL2()])
def test_free_whole_numbers_are_refused_where_no_multiple_fits(objective):
    with pytest.raises(fp.InfeasibleError):
        fp.minimize(objective, [fp.Equal([6, 9, 0], 20), fp.Integer([0, 1])])
    for row, side in ([6, 9, 0], 21), ([6, 9, 3], 20), ([6, 0.5, 0], 20):
        found = fp.minimize(objective, [fp.Equal(row, side), fp.Integer([0, 1])])
        assert found.x @ row == pytest.approx(side)
