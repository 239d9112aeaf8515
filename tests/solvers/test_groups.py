"""The group lasso and the sparse-group lasso, against CVXPY and the optimality conditions."""

import cvxpy as cp
import numpy as np
import pytest
from oracle import assert_close, draw

import fitproof as fp
from fitproof.certificate.judge import judge
from fitproof.certificate.shrinking import by_shrinking
from fitproof.program.grouped import Grouped
from fitproof.solvers.descent.groups.lengths import Lengths
from fitproof.solvers.descent.groups.narrow import NarrowPath


def labels(p, seed=0):
    """Groups of uneven size whose columns are scattered."""
    return np.unique(np.random.default_rng(seed).integers(0, p // 4, p), return_inverse=True)[1]


def stated(case, groups, weight):
    objective = case.problem().objective + weight * fp.GroupL2(groups)
    return fp.Problem(objective, intercept=case.intercept)


def by_cvxpy(case, groups, weight):
    w, b = cp.Variable(len(groups)), cp.Variable()
    eta, y = case.eta(w, b * case.intercept), case.y
    link = {"logistic": cp.logistic, "poisson": cp.exp}.get(case.kind)
    losses = link(eta) - cp.multiply(y, eta) if link else cp.square(eta - y) / 2
    members = [np.flatnonzero(groups == g) for g in np.unique(groups)]
    total = case.row_weights @ losses + weight * sum(len(m) ** 0.5 * cp.norm(w[m]) for m in members)
    total += case.each(case.l1) @ cp.abs(w) + case.each(case.l2) @ cp.square(w)
    return cp.Problem(cp.Minimize(total)).solve(cp.CLARABEL)


def breach(case, groups, weight, x, b, scale=1.0):
    """The worst breach of the optimality conditions, as a share of the group's weight."""
    slopes = case.row_weights * (case.mean(x, b) - case.y)
    pull, l1 = (-(case.X.T @ slopes) - 2 * case.l2 * x) / scale, case.each(case.l1) / scale
    left = pull - np.where(x == 0, np.clip(pull, -l1, l1), l1 * np.sign(x))
    errors = [case.intercept * abs(slopes.sum()) / np.abs(slopes).sum()]
    for g in np.unique(groups):
        z, v = (scale * x)[groups == g], left[groups == g] / weight / np.sum(groups == g) ** 0.5
        norm = np.linalg.norm
        errors.append(norm(v - z / norm(z)) if z.any() else norm(v) - 1)
    return max(errors)


@pytest.mark.parametrize("kind", ["squared", "logistic", "poisson"])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize(
    "terms", [{}, {"l1": 2.0}, {"l2": 1.0}, {"l1": np.arange(20) % 3, "l2": np.arange(20) % 2}]
)
def test_agrees_with_cvxpy(kind, intercept, terms):
    case, groups = draw(kind, 80, 20, extras=True, intercept=intercept, **terms), labels(20)
    problem, best = stated(case, groups, 6.0), by_cvxpy(case, groups, 6.0)
    solution = problem.solve()
    assert (solution.status, solution.solver) == ("optimal", "block_descent")
    assert solution.objective == pytest.approx(best, rel=1e-6)
    assert breach(case, groups, 6.0, solution.x, solution.intercept) < 1e-6

    form, rng = problem.form, np.random.default_rng(1)
    theta = form.from_user(solution.x, solution.intercept, "x")
    for size in (1e-3, 0.03, 1):
        point = form.loss.at(theta + size * rng.normal(size=len(theta)) * (theta != 0))
        (bound,) = judge([form.program], [point], 1e-8)
        assert bound.gap > 1e-8
        assert form.user_objective(bound.objective - bound.excess) <= solution.objective


@pytest.mark.parametrize("kind", ["squared", "logistic"])
@pytest.mark.parametrize(
    ("n", "p", "density", "l1"),
    [(151, 1500, None, 0), (150, 1500, None, 1), (400, 2000, 0.03, 0), (3000, 40, None, 0)],
)
def test_paths_meet_the_optimality_conditions(kind, n, p, density, l1):
    case, groups = draw(kind, n, p, extras=True, density=density), labels(p)
    strengths = np.geomspace(60, 2, 12) / (8 if density else 1)
    path = fp.path(case.loss(), fp.GroupL2(groups) + l1 * fp.L1(), strengths, intercept=True)
    assert path.status == "optimal"
    assert set(path.solvers) == {"block_descent"}
    for weight, x, b in zip(strengths, path.x, path.intercept, strict=True):
        assert breach(case.but(l1=l1 * weight), groups, weight, x, b) < 1e-6


@pytest.mark.parametrize("l1", [0, 0.5])
def test_standardised_grid_starts_where_the_first_group_enters(l1):
    case, groups = draw("logistic", 100, 24), labels(24)
    case = case.but(X=case.X * np.geomspace(1e-6, 1e6, 24))
    penalty = fp.GroupL2(groups) + l1 * fp.L1()
    path = fp.path(case.loss(), penalty, intercept=True, standardize=True)
    assert path.status == "optimal"
    assert not path.x[0].any()
    assert path.x[1].any()
    weight, spread = path.strengths[30], case.X.std(axis=0)
    case = case.but(l1=l1 * weight * spread)
    assert breach(case, groups, weight, path.x[30], path.intercept[30], spread) < 1e-6


@pytest.mark.parametrize(("n", "p"), [(50, 8), (60, 700)])
def test_plain_norm_is_a_ridge_of_the_matching_weight(n, p):
    case = draw("squared", n, p)
    solution = fp.minimize(case.loss() + 5 * fp.L2())
    ridge = 5 / np.linalg.norm(solution.x)
    assert (solution.status, solution.solver) == ("optimal", "block_descent")
    expected = np.linalg.solve(case.X.T @ case.X + ridge * np.eye(p), case.X.T @ case.y)
    assert_close(solution.x, expected, 1e-6)


@pytest.mark.parametrize(("n", "p"), [(60, 16), (100, 900)])
def test_units_and_idle_columns_do_not_matter(n, p):
    case, groups = draw("squared", n, p), labels(p)
    case.X[:, 5], case.X[:, 6] = 3.0, case.X[:, 0]
    usual = stated(case, groups, 3.0).solve()
    faint = case.but(y=1e-9 * case.y, weights=np.full(n, 1e-12))
    scaled = stated(faint, groups, 3e-21).solve()
    assert usual.solver == scaled.solver == "block_descent"
    assert scaled.x[5] == 0
    assert_close(scaled.x * 1e9, usual.x, 1e-5)


@pytest.mark.parametrize("kind", ["cox", "multinomial", "huber", "squared_hinge"])
def test_other_losses_agree_with_the_general_solver(kind):
    case, groups = draw("squared", 90, 12), labels(12)
    X, y = case.X, case.y
    classes = np.digitize(y, [-0.5, 1])
    loss = {
        "cox": fp.Cox(X, np.exp(-y), np.arange(90) % 4 > 0),
        "multinomial": fp.Multinomial(X, classes),
        "huber": fp.Huber(X, y, 0.1),
        "squared_hinge": fp.SquaredHinge(X, y > 0),
    }[kind]
    groups = np.repeat(groups[:, None], 3, axis=1) if kind == "multinomial" else groups
    problem = fp.Problem(loss + 0.7 * fp.GroupL2(groups), intercept=kind != "cox")
    solution = problem.solve()
    assert (solution.status, solution.solver) == ("optimal", "block_descent")
    assert solution.objective == pytest.approx(problem.solve(solver="clarabel").objective, rel=1e-7)


@pytest.mark.parametrize(
    ("intercept", "is_weighted", "fails"),
    [(True, True, False), (False, False, False), (True, False, True)],
)
def test_a_wide_path_is_solved_in_its_lengths(intercept, is_weighted, fails, monkeypatch):
    rng, sizes = np.random.default_rng(0), np.tile([25, 1, 40, 14], 15)
    groups = rng.permutation(np.repeat(np.arange(60), sizes))
    X = rng.normal(size=(90, len(groups))) * rng.uniform(0.5, 2, len(groups)) + 2 * intercept
    y, w = 1e30 * (X[:, 0] + rng.normal(size=90)), rng.uniform(0.2, 2, 90) ** is_weighted
    calls, solve = [], (lambda *_: None) if fails else Lengths.solve
    monkeypatch.setattr(Lengths, "solve", lambda *given: calls.append(0) or solve(*given))
    strengths = 1e30 * np.geomspace(20, 3, 30)
    loss = fp.SquaredError(X, y, weights=w)
    path = fp.path(loss, fp.GroupL2(groups), strengths, intercept=intercept)
    assert path.status == "optimal"
    assert calls
    for strength, x, level in zip(strengths, path.x, path.intercept, strict=True):
        pull = X.T @ (w * (y - X @ x - level)) / strength
        for own in (groups == g for g in range(60)):
            length, unit = np.linalg.norm(x[own]), pull[own] / own.sum() ** 0.5
            assert np.linalg.norm(unit) <= 1 + 1e-7
            assert not length or np.linalg.norm(unit - x[own] / length) <= 1e-7


def test_a_norms_quick_bounds_hold_away_from_the_optimum():
    rng, groups = np.random.default_rng(1), labels(24)
    X, y = rng.normal(size=(30, 24)) + 0.3, rng.normal(size=30)
    objective = fp.SquaredError(X, y) + 2 * fp.GroupL2(groups) + 0.5 * fp.L1()
    problem = fp.Problem(objective, intercept=True)
    best, form = problem.solve(), problem.form
    theta = form.from_user(best.x, best.intercept, "x")
    points = [form.loss.at(theta + size * rng.normal(size=25)) for size in (0, 1e-6, 1e-4, 1e-2)]
    bounds = by_shrinking(points, [Grouped.of(form.program)] * 4, 0.5)
    assert bounds[0].gap < 1e-8
    assert all(form.user_objective(each.lower) <= best.objective for each in bounds)


@pytest.mark.parametrize("kind", ["squared", "logistic", "poisson"])
@pytest.mark.parametrize(("n", "intercept"), [(60, True), (60, False), (2500, True)])
def test_a_narrow_path_is_solved_side_by_side(kind, n, intercept, monkeypatch):
    case, groups = draw(kind, n, 16, extras=True, intercept=intercept), labels(16)
    case.X[:, 3], counts, follow = case.X[:, 2], [], NarrowPath.follow

    def counted(*arguments):
        counts.append(len(found := follow(*arguments)))
        return found

    monkeypatch.setattr(NarrowPath, "follow", counted)
    path = fp.path(case.loss(), fp.GroupL2(groups), intercept=intercept)
    assert sum(counts) >= 95
    assert path.status == "optimal"
    for weight, x, b in zip(path.strengths, path.x, path.intercept, strict=True):
        assert breach(case, groups, weight, x, b) < 1e-7
    assert path.certificates[50].lower_bound <= path.objective[50]
    assert path.objective[50] == pytest.approx(by_cvxpy(case, groups, path.strengths[50]), rel=1e-6)
