"""Problems large enough to take the blocked, sampled, compiled and iterative routes."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from oracle import LOSSES, Case, assert_close, assert_optimal, draw
from scipy import sparse

import fitproof as fp
from fitproof.operators.curvature import Diagonal
from fitproof.operators.dense import DenseMatrix
from fitproof.operators.design import Design
from fitproof.program import restriction
from fitproof.program.separable import Separable
from fitproof.solvers.descent import continuation
from fitproof.solvers.steps import gram_quadratic


def with_peak_memory(work):
    tracemalloc.start()
    try:
        return work(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    "terms",
    [{"l1": 0.3}, {"l1": 0.2, "l2": 0.1}, {"l2": 0.5}, {"l2": 0.1, "lower": 0.0}],
    ids="+".join,
)
@pytest.mark.parametrize("kind", LOSSES)
def test_sparse_with_thousands_of_active_coefficients(kind, terms):
    case = draw(kind, 12_000, 6000, density=1.5e-3, extras=True, **terms)
    solution = case.solve()
    assert np.count_nonzero(solution.x) > 2000
    assert_optimal(case, solution)


@pytest.mark.parametrize("terms", [{}, {"lower": 0.0}], ids=["free", "non-negative"])
@pytest.mark.parametrize("kind", LOSSES)
def test_sparse_without_a_penalty_and_too_many_columns_to_factor(kind, terms):
    case = draw(kind, 16_000, 1600, density=4e-3, **terms)
    assert_optimal(case, case.solve())


def test_thousands_of_dummies_beside_an_intercept_give_the_group_means():
    rng, groups = np.random.default_rng(0), np.arange(10_000) % 2000
    y = rng.normal(size=10_000) + groups % 7
    X = sparse.csr_array((np.ones(10_000), (np.arange(10_000), groups)))
    solution = Case("squared", X, y).solve()
    assert solution.status == "optimal"
    assert_close(solution.x + solution.intercept, np.bincount(groups, y) / 5)


@pytest.mark.filterwarnings("ignore::fitproof.StoppedWarning")
@pytest.mark.parametrize("difference", [1e-5, 1e-9, 1e-12])
def test_the_bound_holds_for_near_twins_among_too_many_columns_to_factor(difference):
    case = draw("squared", 8000, 1600, density=4e-3)
    twin, apart = np.random.default_rng(1).normal(size=(2, 8000))
    other = twin + difference * apart
    plain = case.but(X=sparse.hstack([case.X, np.column_stack([twin, other - twin])]))
    close = case.but(X=sparse.hstack([case.X, np.column_stack([twin, other])]))
    assert close.solve().certificate.lower_bound <= plain.solve().objective * (1 + 1e-8)


@pytest.mark.parametrize(
    "terms", [{"l1": 5.0}, {"l2": 1.0}, {"l2": 1.0, "lower": 0.0}], ids="+".join
)
@pytest.mark.parametrize("kind", ["squared", "logistic"])
def test_sparse_data_is_never_made_dense(kind, terms):
    case = draw(kind, 20_000, 20_000, density=2e-4, **terms)
    case.solve()  # Loading the kernels takes memory of its own.
    solution, peak = with_peak_memory(case.solve)
    assert_optimal(case, solution)
    assert peak < 8 * 20_000**2 / 30


@pytest.mark.parametrize(
    "terms", [{}, {"l2": 50.0}, {"l1": 300.0}], ids=["plain", "ridge", "lasso"]
)
@pytest.mark.parametrize("kind", LOSSES)
def test_tall_dense_needs_less_than_a_copy_of_x(kind, terms):
    case = draw(kind, 70_000, 40, extras=True, **terms)
    case.solve()
    solution, peak = with_peak_memory(case.solve)
    assert_optimal(case, solution)
    assert peak < case.X.nbytes


@pytest.mark.parametrize("kind", ["squared", "logistic"])
def test_a_wide_path_near_saturation_holds_no_gram_matrix_of_all_columns(kind, monkeypatch):
    monkeypatch.setattr(restriction, "_ANY_SHARE", 0)
    monkeypatch.setattr(restriction, "_LARGEST_SHARE", 0.1)
    monkeypatch.setattr(continuation, "_MOST_ENTRIES", 0)
    case = draw(kind, 500, 2400, extras=True)
    strengths = np.geomspace(40, 0.4, 40)

    def solve():
        return fp.path(case.loss(), fp.L1(), strengths, intercept=case.intercept)

    solve()
    path, peak = with_peak_memory(solve)
    assert np.count_nonzero(path.x[-1]) > 240
    assert_optimal(replace(case, l1=strengths[-1]), path[-1])
    assert peak < 8 * 2400**2 / 2


@pytest.mark.parametrize("ridge", [0.0, 0.5])
@pytest.mark.parametrize("kind", ["squared", "logistic"])
def test_a_gram_matrix_that_shares_its_square_with_its_factor(kind, ridge, monkeypatch):
    monkeypatch.setattr(gram_quadratic, "_SHARED", 30)
    monkeypatch.setattr(gram_quadratic, "_LARGE", 30)
    monkeypatch.setattr(restriction, "_ANY_SHARE", 0)
    monkeypatch.setattr(continuation, "_MOST_ENTRIES", 0)
    case, strengths = draw(kind, 300, 280, extras=True), np.geomspace(30, 0.1, 25)
    case.X[:, -20:] = case.X[:, :20]
    penalty = fp.L1() + ridge * fp.SquaredL2()
    path = fp.path(case.loss(), penalty, strengths, intercept=case.intercept)
    assert path[-1].solver == "coordinate_descent"
    for k in (10, 24):
        one = replace(case, l1=strengths[k], l2=ridge * strengths[k])
        assert_optimal(one, path[k])
        assert_optimal(one, one.solve())


def test_a_model_between_two_takes_nothing_from_a_shared_factor(monkeypatch):
    monkeypatch.setattr(gram_quadratic, "_SHARED", 30)
    rng = np.random.default_rng(0)
    X, gradient, weights = rng.normal(size=(200, 90)), rng.normal(size=90), rng.random((2, 200))
    design, step = Design.of(DenseMatrix(X)), (np.zeros(90), gradient, Separable.none(90))
    near, far = (gram_quadratic.GramQuadratic(design, Diagonal(each)) for each in weights)
    near.minimize(*step, allowed := np.full(90, 1e-12))
    found = near.towards(far, 0.5).minimize(*step, allowed)
    assert_close(found, np.linalg.solve(X.T * weights.mean(axis=0) @ X, -gradient))


@pytest.mark.parametrize("flaw", ["rare column", "periodic labels", "separated sample", "outlier"])
def test_tall_logistic_whose_every_sixteenth_row_misleads(flaw):
    case = draw("logistic", 48_000, 20)
    if flaw == "rare column":
        case.X[:, 5] = np.arange(48_000) % 1600 == 3
    elif flaw == "periodic labels":
        case.y[::16] = 1
    elif flaw == "separated sample":
        case.y[::16] = case.X[::16, 0] > 0
    else:
        case.X[7, 0], case.y[7] = 1e5, 0
    assert_optimal(case, case.solve())


@pytest.fixture(scope="module")
def very_tall():
    return draw("logistic", 220_000, 40)


def test_logistic_too_large_for_the_cache(very_tall):
    assert_optimal(very_tall, very_tall.solve())


@pytest.mark.parametrize(
    "solve",
    [
        lambda X, y: fp.minimize(fp.SquaredError(X, y), intercept=True),
        lambda X, y: fp.minimize(fp.SquaredError(X, y) + fp.L1()),
        lambda X, y: fp.minimize(fp.SquaredError(X, y), fp.NonNegative(), solver="active_set"),
        lambda X, y: fp.minimize(fp.SquaredError(X, y), time_limit=0),
        lambda X, y: fp.minimize(fp.Logistic(X, y), intercept=True),
        lambda X, y: fp.minimize(fp.Poisson(X, y) + 1e9 * fp.L1()),
        lambda X, y: fp.path(fp.Logistic(X, y), fp.L1(), intercept=True),
        lambda X, y: fp.cross_validate(fp.SquaredError(X, y), fp.L1(), standardize=True),
        lambda X, y: fp.minimize(fp.SquaredError(X.T, X[0]) + fp.L1(), intercept=True),
        lambda X, y: fp.minimize(fp.SquaredError(X.T, X[0]) + fp.SquaredL2()),
    ],
    ids=[
        "ols",
        "lasso",
        "active",
        "hurried",
        "logistic",
        "empty",
        "path",
        "folds",
        "wide_lasso",
        "wide_ridge",
    ],
)
@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_a_bad_entry_of_a_large_array_is_found(very_tall, bad, solve):
    X = very_tall.X[:110_000].copy()
    X[70_001, 33] = bad
    with pytest.raises(fp.InputError, match=r"row (70001, column 33|33, column 70001)"):
        solve(X, very_tall.y[:110_000])


@pytest.mark.parametrize(
    ("shape", "density"), [((150, 4100), None), ((12_001, 53), None), ((3000, 2500), 0.08)]
)
@pytest.mark.parametrize("kind", LOSSES)
def test_large_paths_are_optimal_throughout(kind, shape, density):
    case = draw(kind, *shape, density=density, extras=True)
    top = np.abs(case.X.T @ (case.weights * (case.y - case.y.mean()))).max()
    strengths = top * np.geomspace(1, 0.08, 25)
    path = fp.path(case.loss(), fp.L1(), strengths, intercept=True)
    for k in range(0, 25, 3):
        assert_optimal(case.but(l1=strengths[k]), path[k])
