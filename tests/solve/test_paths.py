"""Paths against single solves, and cross-validation against a plain loop."""

import numpy as np
import pytest
from oracle import LOSSES, assert_close, assert_optimal, assert_same, draw
from scipy import sparse
from sklearn.model_selection import KFold

import fitproof as fp

every_loss = pytest.mark.parametrize("kind", LOSSES)
STRENGTHS = np.array([30, 10, 3, 1, 0.1])


@pytest.mark.parametrize(("shape", "span"), [((80, 6), 1e-4), ((40, 200), 1e-2)])
@pytest.mark.parametrize("intercept", [False, True])
@every_loss
def test_the_default_grid_starts_where_the_first_coefficient_enters(kind, intercept, shape, span):
    case = draw(kind, *shape, extras=True, intercept=intercept)
    path = fp.path(case.loss(), fp.L1(), intercept=intercept)
    assert_close(path.strengths, path.strengths[0] * np.geomspace(1, span, 100))
    assert not path.x[0].any()
    assert case.but(l1=path.strengths[0] * 0.9999).solve().x.any()
    assert (path.gap <= 1e-8).all()
    for k, strength in enumerate(path.strengths):
        assert_optimal(case.but(l1=strength), path[k])


@every_loss
def test_the_default_grid_allows_for_free_columns_and_bounds(kind):
    case, factors = draw(kind, lower=0.0), np.array([0, 1, 2, 1, 1, 0.5])
    path = fp.path(case.loss(), fp.L1(factors), subject_to=[fp.NonNegative()], intercept=True)
    assert np.flatnonzero(path.x[0]).tolist() == [0]
    assert path.x[1, 1:].any()
    assert_optimal(case.but(l1=path.strengths[50] * factors), path[50])


@pytest.mark.parametrize("shape", [(80, 6), (30, 100)])
@every_loss
def test_the_default_ridge_grid_runs_from_nothing_to_nearly_everything(kind, shape):
    case = draw(kind, *shape)
    path = fp.path(case.loss(), fp.SquaredL2(), intercept=True)
    sizes = np.linalg.norm(path.x, axis=1)
    assert (np.diff(sizes) > 0).all()
    assert sizes[0] < 0.01 * sizes[-1]
    for k in (0, 50, 99):
        assert_optimal(case.but(l2=path.strengths[k]), path[k])


@pytest.mark.parametrize(("l1", "l2"), [(1, 0), (0, 1), (0.7, 0.3)])
@pytest.mark.parametrize("density", [None, 0.5])
@every_loss
def test_strengths_in_any_order_equal_single_solves(kind, density, l1, l2):
    case, strengths = draw(kind, 120, extras=True, density=density), [1, 1e6, 0, 5, 1, 0.01]
    path = fp.path(case.loss(), l1 * fp.L1() + l2 * fp.SquaredL2(), strengths, intercept=True)
    assert path.strengths.tolist() == strengths
    for k, strength in enumerate(strengths):
        assert_same(path[k], case.but(l1=l1 * strength, l2=l2 * strength).solve())


def test_a_penalty_beside_the_loss_stays_fixed():
    case = draw("logistic", l2=3.0)
    path = fp.path(case.loss() / 2 + 1.5 * fp.SquaredL2(), fp.L1(), [2, 1], intercept=True)
    assert_same(path[0], case.but(l1=4.0).solve())


def spread(case):
    X = case.X.toarray() if sparse.issparse(case.X) else case.X
    return np.sqrt(np.cov(X.T, aweights=case.weights, ddof=0).diagonal())


@every_loss
def test_standardising_ignores_units_and_constant_columns(kind):
    case, units = draw(kind, extras=True), np.array([1e-6, 1, 1e6, 3, 1, 1])
    other = case.but(X=np.column_stack([case.X * units + 5 * units, np.full(80, 0.1)]))
    path = fp.path(other.loss(), fp.L1() + fp.SquaredL2(), [4], intercept=True, standardize=True)
    expected = case.but(l1=4 * spread(case), l2=4 * spread(case) ** 2).solve()
    assert_close(path.x[0, :-1] * units, expected.x, 1e-6)
    assert path.x[0, -1] == 0


def by_plain_loop(case, folds, standardize=False):
    """The mean held-out loss at each of STRENGTHS, and its standard error."""
    means, sizes = [], []
    for train, test in folds:
        fitted, held = case.rows(train), case.rows(test)
        unit = fitted.row_weights.sum() / case.row_weights.sum()
        unit *= spread(fitted) if standardize else 1
        answers = [fitted.but(l1=strength * unit).solve() for strength in STRENGTHS]
        losses = np.array([held.loss_value(each.x, each.intercept) for each in answers])
        sizes.append(held.row_weights.sum())
        means.append((losses - held.saturated) / sizes[-1])
    error = np.average(means, axis=0, weights=sizes)
    variance = np.average((means - error) ** 2, axis=0, weights=sizes)
    return error, np.sqrt(variance / (len(folds) - 1))


def cross_validate(case, **options):
    return fp.cross_validate(case.loss(), fp.L1(), STRENGTHS, intercept=case.intercept, **options)


@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize(
    "options", [{}, {"extras": True}, {"density": 0.5}, {"intercept": False}], ids="+".join
)
@every_loss
def test_cross_validation_matches_a_plain_loop(kind, options, standardize):
    case, splitter = draw(kind, 103, **options), KFold(4, shuffle=True, random_state=0)
    result = cross_validate(case, cv=splitter, standardize=standardize)
    error, std_error = by_plain_loop(case, list(splitter.split(case.y)), standardize)
    assert_close(result.error, error, 1e-6)
    assert_close(result.std_error, std_error, 1e-5)
    best = error.argmin()
    assert result.best == STRENGTHS[best]
    assert result.one_se == STRENGTHS[error <= error[best] + std_error[best]].max()
    whole = case.but(l1=result.best * (spread(case) if standardize else 1))
    assert_optimal(whole, result.solution)


def test_folds_that_run_side_by_side_match_a_plain_loop():
    case = draw("logistic", 9000, 30)
    folds = list(KFold(3).split(case.y))
    assert_close(cross_validate(case, cv=folds).error, by_plain_loop(case, folds)[0])


def test_time_folds_train_on_earlier_rows_only():
    case = draw("squared", 100)
    folds = [(np.arange(first), np.arange(first, first + 5)) for first in range(50, 100, 5)]
    assert_close(cross_validate(case, cv="time").error, by_plain_loop(case, folds)[0])


def test_more_folds_than_rows_leave_one_out():
    case = draw("squared", 12, 3)
    folds = list(KFold(12).split(case.y))
    assert_close(cross_validate(case, cv=50).error, by_plain_loop(case, folds)[0])


def test_the_seed_fixes_the_folds():
    case = draw("squared")
    first, again, other = (cross_validate(case, cv=4, seed=seed).error for seed in (1, 1, 2))
    np.testing.assert_array_equal(first, again)
    assert (first != other).all()
    np.testing.assert_array_equal(cross_validate(case).error, cross_validate(case).error)


@pytest.mark.parametrize("seed", range(3))
def test_folds_share_the_classes_evenly(seed):
    # With no coefficients, folds that have the same share of each class have the same error.
    loss = draw("logistic", 100).but(y=np.arange(100) < 10).loss()
    result = fp.cross_validate(loss, fp.L1(), [1e6], cv=5, seed=seed, intercept=True)
    assert result.error[0] == pytest.approx(-0.1 * np.log(0.1) - 0.9 * np.log(0.9))
    assert result.std_error[0] < 1e-12


def test_rows_of_no_weight_take_no_part_in_the_folds():
    case = draw("poisson", extras=True)
    case.weights[::3] = 0
    assert_close(cross_validate(case).error, cross_validate(case.rows(case.weights > 0)).error)


def test_constraints_hold_inside_the_folds():
    case, folds = draw("squared", lower=0.0), list(KFold(3).split(range(80)))
    result = cross_validate(case, cv=folds, subject_to=[fp.NonNegative()])
    assert_close(result.error, by_plain_loop(case, folds)[0])


def test_a_fold_that_lacks_a_class_is_named():
    case = draw("logistic").but(y=np.arange(80) == 3)
    with pytest.raises(fp.InputError, match=r"Fold \d+"):
        cross_validate(case)
