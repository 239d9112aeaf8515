"""L0 against brute force."""

from itertools import combinations, pairwise

import numpy as np
import pytest
from scipy import linalg, optimize, sparse

import fitproof as fp


def data(seed, n=40, p=7, shared=1.0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p)) + shared * rng.normal(size=(n, 1))
    return X, X[:, :3] @ [1.0, -1.0, 0.5] + rng.normal(size=n) + 2


def subsets(p, most=None):
    return [
        list(s) for k in range(1 + (p if most is None else most)) for s in combinations(range(p), k)
    ]


def squares(X, y):
    return np.sum((y - X @ np.linalg.lstsq(X, y)[0]) ** 2) / 2


def with_ones(X):
    return np.column_stack([np.ones(len(X)), X])


def check(solution, least):
    assert solution.status == "optimal"
    assert solution.objective == pytest.approx(least, rel=1e-7, abs=0)
    assert solution.certificate.lower_bound <= least + 1e-9 * abs(least)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("unit", [1.0, 1e-9])
def test_best_subset_as_a_penalty_and_as_a_limit(seed, unit):
    X, y = data(seed)
    X, y = X * 10.0 ** np.arange(-3, 4), unit * y
    fits = [(len(s), squares(with_ones(X[:, s]), y)) for s in subsets(7)]
    price, loss = 0.7 * unit**2, fp.SquaredError(X, y)
    check(fp.minimize(loss + price * fp.L0(), intercept=True), min(v + price * k for k, v in fits))
    for most in (0, 2, 4, 9):
        found = fp.minimize(loss, [fp.L0() <= most], intercept=True)
        check(found, min(v for k, v in fits if k <= most))
        assert np.count_nonzero(found.x) <= most


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
def test_weights_a_ridge_and_a_weighted_loss(layout):
    X, y = data(5)
    weights = np.random.default_rng(0).uniform(size=40)
    A = np.vstack([np.sqrt(3 * weights)[:, None] * X, 2 * np.eye(7)])
    b = np.append(np.sqrt(3 * weights) * y, np.zeros(7))
    objective = (
        3 * fp.SquaredError(layout(X), y, weights=weights) + 2 * fp.SquaredL2() + 4 * fp.L0()
    )
    check(fp.minimize(objective), min(squares(A[:, s], b) + 4 * len(s) for s in subsets(7)))


@pytest.mark.parametrize(("lower", "upper"), [(0, np.inf), (-0.4, 0.6)])
def test_bounds(lower, upper):
    X, y = data(1)
    least = min(
        optimize.lsq_linear(X[:, s], y, (lower, upper), "bvls").cost for s in subsets(7, 3)[1:]
    )
    check(fp.minimize(fp.SquaredError(X, y), [fp.L0() <= 3, fp.Box(lower, upper)]), least)


def test_logistic():
    X, y = data(2, n=80, p=5)
    signs = np.sign(y - 2)

    def fit(Z):
        return optimize.minimize(lambda w: np.logaddexp(0, -signs * (Z @ w)).sum(), 0 * Z[0]).fun

    least = min(fit(with_ones(X[:, s])) + 1.5 * len(s) for s in subsets(5))
    check(fp.minimize(fp.Logistic(X, signs) + 1.5 * fp.L0(), intercept=True), least)


def test_a_column_that_separates_is_named():
    X, _ = data(0)
    with pytest.raises(fp.UnboundedError, match="column 4"):
        fp.minimize(fp.Logistic(X, X[:, 4] > 0), [fp.L0() <= 1], intercept=True)


def test_a_portfolio_of_few_assets():
    X, _ = data(3, p=6)
    Q = X.T @ X
    least = min(0.5 / np.linalg.inv(Q[np.ix_(s, s)]).sum() for s in subsets(6, 3)[1:])
    check(fp.minimize(fp.Quadratic(Q), [fp.Equal(np.ones(6), 1), fp.L0() <= 3]), least)


def test_too_few_coefficients_for_the_constraints():
    loss = fp.SquaredError(*data(0, p=4))
    for constraint in (fp.Box(1, 2), fp.Equal(np.eye(4)[:3], 1)):
        with pytest.raises(fp.InfeasibleError, match="L0 <= 2"):
            fp.minimize(loss, [constraint, fp.L0() <= 2])
    with pytest.raises(fp.InfeasibleError):
        fp.minimize(loss, [fp.L0() <= -1])


def test_thirty_columns_of_noise_are_proved():
    rng = np.random.default_rng(0)
    loss = fp.SquaredError(data(0, 100, 30)[0], rng.normal(size=100))
    assert fp.minimize(loss, [fp.L0() <= 12]).status == "optimal"


def test_on_many_columns_no_swap_gains():
    X, y = data(0, n=50, p=90, shared=2)
    found = fp.minimize(fp.SquaredError(X, y), [fp.L0() <= 4], intercept=True)
    assert found.status == "local"
    assert found.certificate.lower_bound == -np.inf
    used = np.flatnonzero(found.x)
    swaps = [[*np.delete(used, i), j] for i in range(4) for j in range(90)]
    assert min(squares(with_ones(X[:, s]), y) for s in swaps) == pytest.approx(found.objective)


def under_transform(X, y, T):
    """The count and the least loss for each set of rows of T held at zero."""
    for held in subsets(len(T)):
        basis = linalg.null_space(T[held]) if held else np.eye(T.shape[1])
        yield len(T) - len(held), squares(X @ basis, y)


@pytest.mark.parametrize("kind", ["first", "second", "redundant"])
def test_transforms(kind):
    X, y = data(4, p=6)
    first = np.diff(np.eye(6), axis=0)
    transform, T = {
        "first": (fp.Difference(1), first),
        "second": (fp.Difference(2), np.diff(first, axis=0)),
        "redundant": [np.vstack([first, first[:3].sum(axis=0), np.eye(6)[5]])] * 2,
    }[kind]
    fits, count = list(under_transform(X, y, T)), fp.L0(transform=transform)
    check(fp.minimize(fp.SquaredError(X, y) + 3 * count), min(v + 3 * k for k, v in fits))
    check(fp.minimize(fp.SquaredError(X, y), [count <= 2]), min(v for k, v in fits if k <= 2))


@pytest.mark.parametrize("seed", range(6))
def test_jumps(seed):
    rng = np.random.default_rng(seed)
    y, weights = rng.normal(size=9).round(seed), rng.integers(1, 4, size=9)

    def cost(cuts):
        parts = [slice(*ends) for ends in pairwise([0, *(c + 1 for c in cuts), 9])]
        return sum(weights[s] @ (y[s] - np.average(y[s], None, weights[s])) ** 2 for s in parts) / 2

    loss, jumps = fp.SquaredError(None, y, weights=weights), fp.L0(transform=fp.Difference(1))
    found = fp.minimize(loss + 0.4 * jumps)
    check(found, min(cost(s) + 0.4 * len(s) for s in subsets(8)))
    assert found.solver == "segmentation"
    for most in range(4):
        check(fp.minimize(loss, [jumps <= most]), min(map(cost, subsets(8, most))))


def test_a_long_signal_far_from_zero():
    y = 1e6 + np.repeat([0.0, 3, -1], 1500) + 0.2 * np.random.default_rng(0).normal(size=4500)
    found = fp.minimize(fp.SquaredError(None, y) + fp.L0(transform=fp.Difference(1)))
    assert found.status == "optimal"
    assert list(np.flatnonzero(np.diff(found.x))) == [1499, 2999]


def test_hard_thresholds():
    y = np.random.default_rng(0).normal(size=64)
    loss, T = fp.SquaredError(None, y), linalg.hadamard(64) / 8
    assert np.array_equal(fp.minimize(loss + 0.5 * fp.L0()).x, y * (abs(y) > 1))
    found = fp.minimize(loss, [fp.L0(transform=T) <= 5])
    check(found, np.sort((T @ y) ** 2)[:-5].sum() / 2)


def test_a_path_agrees_with_single_solves():
    X, y = data(0)
    found = fp.path(fp.SquaredError(X, y), fp.L0(), intercept=True, standardize=True)
    assert found.status == "optimal"
    assert not found.x[0].any()
    fits = [(len(s), squares(with_ones(X[:, s]), y)) for s in subsets(7)]
    assert found.objective == pytest.approx(
        [min(v + s * k for k, v in fits) for s in found.strengths]
    )
    wide = fp.path(fp.SquaredError(*data(0, p=80)), fp.L0(), [30.0, 3.0])
    assert wide.status == wide[1].status == "local"


def test_certify_measures_anyones_subset():
    X, y = data(0)
    problem = fp.Problem(fp.SquaredError(X, y), [fp.L0() <= 2])
    best, other = problem.solve(), np.zeros(7)
    other[5:] = np.linalg.lstsq(X[:, 5:], y)[0]
    assert problem.certify(best.x).optimal
    found = problem.certify(other)
    assert found.stationary
    assert not found.optimal
    assert found.lower_bound == pytest.approx(best.objective)
    assert not problem.certify(1.1 * best.x).stationary
    assert not problem.certify(np.ones(7)).feasible


def test_a_search_cut_short_is_stopped():
    with pytest.warns(fp.StoppedWarning, match="time limit"):
        found = fp.minimize(fp.SquaredError(*data(0)) + fp.L0(), time_limit=0)
    assert found.status == "stopped"


def test_relax():
    loss = fp.SquaredError(*data(0))
    relaxed = fp.Problem(loss + 2 * fp.L0()).relax().solve()
    assert relaxed.x == pytest.approx(fp.minimize(loss + 2 * fp.L1()).x)
    with pytest.raises(fp.InputError, match="unbounded"):
        fp.Problem(loss, [fp.L0() <= 2]).relax()
    bounded = fp.Problem(loss, [fp.L0() <= 2, fp.Box(-0.5, 0.25)])
    assert abs(bounded.relax().solve().x).sum() == pytest.approx(1)
    assert bounded.relax().solve().objective <= bounded.solve().objective


def test_convex_solvers_decline():
    problem = fp.Problem(fp.SquaredError(*data(0)) + fp.L0())
    assert "solver      subset_search" in problem.explain()
    with pytest.raises(fp.InputError, match="L0 is not convex"):
        problem.solve(solver="clarabel")


def test_branching_finds_what_no_swap_reaches():
    beaten = 0
    for seed in range(25):
        rng = np.random.default_rng(seed)
        X, y = rng.normal(size=(12, 10)) @ rng.normal(size=(10, 10)), rng.normal(size=12)
        fits, loss = [(len(s), squares(X[:, s], y)) for s in subsets(10)], fp.SquaredError(X, y)
        check(fp.minimize(loss + 0.2 * fp.L0()), min(v + 0.2 * k for k, v in fits))
        found = fp.minimize(loss, [fp.L0() <= 4])
        check(found, min(v for k, v in fits if k <= 4))
        # Columns of zeros put the problem past the size at which branching is tried.
        padded = fp.SquaredError(np.hstack([X, np.zeros((12, 60))]), y)
        beaten += fp.minimize(padded, [fp.L0() <= 4]).objective > 1.001 * found.objective
    assert beaten
