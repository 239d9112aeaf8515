"""One huge value must not decide whether the ordinary rows are fitted right."""

import zlib

import numpy as np
import pytest
from scipy import optimize

import fitproof as fp

ROWS, COLUMNS = 41, 6
GROUPS = [0, 0, 1, 1, 2, 2]
LIMITS = np.random.default_rng(0).normal(size=(2, COLUMNS))
TERMS = {
    "none": (0 * fp.L1(), []),
    "l1": (2 * fp.L1(), []),
    "ridge": (fp.SquaredL2(), []),
    "l2": (2 * fp.L2(), []),
    "groups": (2 * fp.GroupL2(GROUPS), []),
    "tv": (2 * fp.TV(), []),
    "linear": (fp.SquaredL2() + fp.Linear(np.ones(COLUMNS)), []),
    "non_negative": (0 * fp.L1(), [fp.NonNegative()]),
    "equal": (0 * fp.L1(), [fp.Equal(LIMITS, [1, 2])]),
    "at_most": (fp.SquaredL2(), [fp.AtMost(LIMITS, [-3, -2])]),
    "ball": (0 * fp.L1(), [fp.L1() <= 2]),
    "count": (0 * fp.L1(), [fp.L0() <= 1]),
    "binary": (0 * fp.L1(), [fp.Binary()]),
}
RESISTANT = {
    "absolute": fp.AbsoluteError,
    "quantile": lambda X, y, **options: fp.Quantile(X, y, 0.7, **options),
    "huber": fp.Huber,
}
ON_TARGETS = {"squared": fp.SquaredError, "poisson": fp.Poisson, **RESISTANT}
ON_LABELS = {"logistic": fp.Logistic, "hinge": fp.Hinge, "squared_hinge": fp.SquaredHinge}


def data(*names):
    rng = np.random.default_rng(zlib.crc32(" ".join(names).encode()))
    X = rng.normal(size=(ROWS, COLUMNS))
    return X, X @ [2, -1, 0, 0, 1, 0.5] + 2 * rng.normal(size=ROWS), rng


def changed(values, where, value):
    values = values.copy()
    values[where] = value
    return values


def assert_same(found, expected, where=slice(None), atol=2e-6):
    assert found.status == expected.status != "stopped"
    np.testing.assert_allclose(found.x[where], expected.x[where], atol=atol)


@pytest.mark.parametrize("terms", TERMS)
@pytest.mark.parametrize("loss", [*ON_TARGETS, *ON_LABELS])
def test_a_row_that_no_coefficient_affects_changes_nothing(loss, terms):
    X, y, rng = data(loss, terms)
    (penalty, constraints), huge = TERMS[terms], 10 ** rng.uniform(8, 37)
    y = rng.poisson(np.exp(y / 4)) if loss == "poisson" else y > 0 if loss in ON_LABELS else y
    kind, taller = (ON_TARGETS | ON_LABELS)[loss], np.vstack([X, np.zeros(COLUMNS)])
    if loss in ON_LABELS:
        added = kind(taller, np.append(y, True), weights=np.append(np.ones(ROWS), huge))
    else:
        added = kind(taller, np.append(y, huge))
    expected = fp.minimize(kind(X, y) + penalty, constraints)
    assert_same(fp.minimize(added + penalty, constraints), expected)


@pytest.mark.parametrize("terms", ["none", "l1", "ridge", "non_negative", "ball"])
def test_such_a_row_changes_no_multinomial_fit(terms):
    X, y, _ = data("multinomial", terms)
    (penalty, constraints), labels = TERMS[terms], np.digitize(y, [-1, 1])
    weights, taller = np.append(np.ones(ROWS), 1e30), np.vstack([X, np.zeros(COLUMNS)])
    added = fp.Multinomial(taller, np.append(labels, 0), weights=weights, reference=True)
    expected = fp.minimize(fp.Multinomial(X, labels, reference=True) + penalty, constraints)
    assert_same(fp.minimize(added + penalty, constraints), expected)


@pytest.mark.parametrize("terms", TERMS)
@pytest.mark.parametrize("loss", RESISTANT)
def test_a_more_extreme_outlier_leaves_a_robust_answer_as_it_was(loss, terms):
    X, y, rng = data(loss, terms)
    (penalty, constraints), row, side = TERMS[terms], rng.integers(ROWS), rng.choice([-1, 1])
    intercept = bool(rng.integers(2))

    def fit(value):
        spoilt = RESISTANT[loss](X, changed(y, row, side * value))
        return fp.minimize(spoilt + penalty, constraints, intercept)

    expected, huge = fit(60), 10 ** rng.uniform(4, 37)
    found = fit(huge)
    assert_same(found, expected)
    assert found.intercept == pytest.approx(expected.intercept, abs=2e-6)
    slope = {"absolute": 1, "huber": 1, "quantile": 0.7 if side > 0 else 0.3}[loss]
    assert found.objective == pytest.approx(expected.objective + slope * (huge - 60), rel=1e-9)


def test_a_path_and_its_cross_validation_ignore_how_far_an_outlier_is():
    X, y, _ = data("path")
    near, far = (
        fp.cross_validate(fp.Huber(X, changed(y, 3, value)), fp.L1(), [9, 3, 1], intercept=True)
        for value in (60, 1e37)
    )
    np.testing.assert_allclose(far.path.x, near.path.x, atol=1e-7)
    assert far.best == near.best
    assert far.path.status == "optimal"


def test_a_quantile_among_the_huge_values_follows_them():
    y = np.append(np.arange(17.0), [1e12, 2e12, 3e12, 4e12])
    found = fp.minimize(fp.Quantile(np.ones((21, 1)), y, 0.9))
    assert found.status == "optimal"
    assert found.x[0] == pytest.approx(2e12)


def test_one_huge_value_is_explained_and_another_is_not():
    X, y, _ = data("dummy")
    X = np.column_stack([X, np.arange(ROWS) == 7])
    expected, found = (fp.minimize(fp.Huber(X, changed(y, [7, 9], value))) for value in (60, 1e13))
    assert_same(found, expected, slice(COLUMNS))
    assert found.x[-1] == pytest.approx(1e13)


@pytest.mark.parametrize("huge", [1e6, 1e9, 1e13])
def test_an_isotonic_fit_is_right_beside_two_huge_values(huge):
    y = np.r_[np.linspace(0, 5, 100) + np.random.default_rng(0).normal(size=100), 3 * huge, huge]
    found = fp.minimize(fp.SquaredError(None, -y), [fp.AtMost(fp.Difference(1), 0)])
    assert found.status == "optimal"
    np.testing.assert_allclose(-found.x, optimize.isotonic_regression(y).x, rtol=1e-9, atol=1e-7)


@pytest.mark.parametrize(
    ("penalty", "constraints"),
    [
        (3 * fp.TV(), []),
        (3 * fp.L1(transform=fp.Difference(2)), []),
        (3 * fp.SquaredL2(transform=fp.Difference(1)), [fp.Box(0, 4)]),
        (3 * fp.L0(transform=fp.Difference(1)), []),
    ],
)
def test_a_spike_does_not_spoil_the_rest_of_a_signal(penalty, constraints):
    y = np.linspace(0, 5, 100) + np.random.default_rng(0).normal(size=100)
    expected, found = (
        fp.minimize(fp.SquaredError(None, changed(y, 50, value)) + penalty, constraints)
        for value in (300, 1e12)
    )
    assert_same(found, expected, np.arange(100) != 50)


def test_a_hot_pixel_does_not_spoil_an_image():
    rng = np.random.default_rng(0)
    image = np.kron(rng.random((3, 3)), np.ones((6, 6))) + 0.1 * rng.normal(size=(18, 18))
    expected, found = (
        fp.minimize(fp.SquaredError(None, changed(image, (4, 4), value)) + 0.1 * fp.TV(), tol=tol)
        for value, tol in ((30, 1e-8), (1e9, None))
    )
    assert_same(found, expected, changed(image, (4, 4), np.nan) == image, atol=0.01)


def test_rows_that_cancel_each_other_leave_the_best_subset():
    X, y, _ = data("twins")
    expected, found = (
        fp.minimize(fp.SquaredError(X[[*range(ROWS), 0, 0]], np.r_[y, v, -v]), [fp.L0() <= 2])
        for v in (0, 1e12)
    )
    assert_same(found, expected)


@pytest.mark.parametrize("huge", [1e9, 1e13])
def test_a_huge_cost_that_must_be_paid_leaves_the_rest_of_a_plan(huge):
    rng = np.random.default_rng(0)
    A, profit = rng.random((6, 10)), rng.random(10)
    constraints = [fp.Box([0] * 10 + [1]), fp.AtMost(np.pad(A, ((0, 0), (0, 1))), 1)]
    found = fp.minimize(fp.Linear(np.append(-profit, huge)), constraints)
    assert found.status == "optimal"
    np.testing.assert_allclose(found.x[:10], optimize.linprog(-profit, A, np.ones(6)).x, atol=1e-8)


def test_one_priceless_item_leaves_the_rest_of_a_knapsack():
    found = fp.minimize(-fp.Linear([6, 5, 4, 1e11]), [fp.Binary(), fp.AtMost([4, 3, 2, 1], 6)])
    assert (found.x.tolist(), found.status) == ([0, 1, 1, 1], "optimal")


@pytest.mark.parametrize("loss", [fp.AbsoluteError, fp.Huber])
def test_a_poor_answer_beside_a_huge_value_is_not_certified(loss):
    X, y, _ = data("certify")
    problem = fp.Problem(loss(X, changed(y, 3, 1e20)) + fp.GroupL2(GROUPS))
    best = problem.solve()
    assert problem.certify(best.x).optimal
    assert not problem.certify(np.zeros(COLUMNS)).optimal
    assert not problem.certify(1.01 * best.x).optimal


@pytest.mark.parametrize("huge", [99999999, 1e37])
def test_robust_pca_does_not_mind_how_large_an_error_is(huge):
    rng = np.random.default_rng(0)
    Y = rng.normal(size=(40, 2)) @ rng.normal(size=(2, 12))
    near, far = (fp.robust_pca(changed(Y, (3, 4), value)) for value in (50, huge))
    stated = fp.minimize(
        fp.Nuclear() + far.weight * fp.AbsoluteError(None, changed(Y, (3, 4), huge))
    )
    assert_same(far.solution, near.solution, atol=0.02)
    assert_same(stated, near.solution, atol=0.02)
