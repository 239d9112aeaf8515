"""What makes paths and folds quick, against the optimality conditions and plain NumPy."""

from dataclasses import replace

import numpy as np
import pytest
from oracle import LOSSES, assert_close, assert_optimal, draw
from statsmodels.duration.hazard_regression import PHReg

import fitproof as fp
from fitproof.certificate.shrinking import by_shrinking, gaps_of
from fitproof.functions import smooth
from fitproof.functions.row_losses import LogLoss, NegativeBinomialLoss, PoissonLoss
from fitproof.kernels import compile
from fitproof.kernels.elementary import exponentiate
from fitproof.kernels.single import round_trip
from fitproof.operators import chosen_rows
from fitproof.operators.chosen_columns import ChosenColumns
from fitproof.operators.chosen_rows import ChosenRows
from fitproof.operators.dense import DenseMatrix
from fitproof.operators.design import Design
from fitproof.operators.hessian import Hessian
from fitproof.program.least_squares import LeastSquares
from fitproof.program.points import Points
from fitproof.program.separable import Separable
from fitproof.solvers.descent import continuation, coordinates
from fitproof.solvers.descent.stretch import Stretch
from fitproof.solvers.steps.column_quadratic import ColumnQuadratic

every_loss = pytest.mark.parametrize("kind", LOSSES)


def assert_path_is_optimal(case, count=40, span=1e-2, ridge=0.0):
    top = np.abs(case.X.T @ (case.row_weights * (case.y - case.y.mean()))).max()
    strengths = top * np.geomspace(1, span, count)
    path = fp.path(case.loss(), fp.L1() + ridge * fp.SquaredL2(), strengths, intercept=True)
    for k, strength in enumerate(strengths):
        assert_optimal(case.but(l1=strength, l2=ridge * strength), path[k])


@pytest.fixture
def in_stretches(monkeypatch):
    monkeypatch.setattr(continuation, "_MOST_ENTRIES", 0)


@pytest.fixture
def followed(monkeypatch):
    """How many strengths each call of the kernel has settled."""
    counts, follow = [], continuation.Continuation.follow

    def counted(*arguments):
        counts.append(len(found := follow(*arguments)))
        return found

    monkeypatch.setattr(continuation.Continuation, "follow", counted)
    monkeypatch.setattr(continuation, "_FEW_ENTRIES", 0)
    return counts


@pytest.mark.parametrize("ridge", [0.0, 0.3])
@pytest.mark.parametrize("shape", [(3000, 70), (60, 900)])
@every_loss
def test_strengths_that_are_solved_together_are_each_optimal(kind, shape, ridge, in_stretches):
    assert_path_is_optimal(draw(kind, *shape, extras=True), ridge=ridge)


@pytest.mark.parametrize("ridge", [0.0, 0.3])
@pytest.mark.parametrize("shape", [(700, 30), (60, 900)])
@pytest.mark.parametrize("kind", ["logistic", "poisson"])
def test_strengths_that_one_kernel_follows_are_each_optimal(kind, shape, ridge, followed):
    assert_path_is_optimal(draw(kind, *shape, extras=True), ridge=ridge)
    assert sum(followed) == 40


@pytest.mark.parametrize("kind", ["squared", "logistic", "poisson"])
def test_a_path_goes_on_when_it_outgrows_the_kernel(kind, followed, monkeypatch):
    monkeypatch.setattr(continuation, "_MOST_SLOTS", 21)
    assert_path_is_optimal(draw(kind, 120, 200, extras=True))
    assert 0 < sum(followed) < 40


@pytest.mark.parametrize("kind", ["logistic", "poisson"])
def test_a_path_of_leaps_is_optimal(kind):
    assert_path_is_optimal(draw(kind, 40, 90, extras=True), count=5, span=1e-4)


@pytest.mark.parametrize("reference", [False, True])
def test_a_path_of_several_classes_balances_its_slopes(reference, followed):
    rng = np.random.default_rng(4)
    X, weights = rng.normal(size=(530, 12)) + 3, rng.exponential(size=530)
    y = (X[:, :4] + rng.gumbel(size=(530, 4))).argmax(axis=1)
    loss = fp.Multinomial(X, y, weights=weights, reference=reference)
    path = fp.path(loss, fp.L1(), np.geomspace(80, 1, 30), intercept=True)
    assert sum(followed) == 30
    for strength, w, b in zip(path.strengths, path.x, path.intercept, strict=True):
        odds = np.exp(np.column_stack([np.zeros((530, int(reference))), X @ w + b]))
        slopes = weights[:, None] * (odds / odds.sum(axis=1, keepdims=True) - np.eye(4)[y])
        pulls = -X.T @ slopes[:, int(reference) :] / strength
        assert np.abs(slopes.sum(axis=0)).max() < 1e-6
        assert np.abs(pulls).max() < 1 + 1e-6
        assert np.abs(pulls - np.sign(w))[w != 0].max(initial=0) < 1e-6


@pytest.mark.parametrize("is_followed", [True, False])
@pytest.mark.parametrize(("shape", "levels"), [((300, 12), 1), ((300, 12), 40), ((80, 200), 2)])
def test_a_cox_path_balances_statsmodels_slopes(shape, levels, is_followed, followed, monkeypatch):
    if not is_followed:
        monkeypatch.setattr(continuation, "_MOST_ENTRIES", 0)
    rng, n = np.random.default_rng(6), shape[0]
    X, strata, offset = rng.normal(size=shape) + 3, rng.integers(levels, size=n), rng.random(n)
    time, event = np.ceil(rng.exponential(20 * np.exp(X[:, 0] - X[:, 1]))), rng.random(n) < 0.7
    score = PHReg(time, X, event, strata=strata, offset=offset, ties="efron").score
    strengths = np.abs(score(np.zeros(shape[1]))).max() * np.geomspace(1, 0.1, 20)
    path = fp.path(fp.Cox(X, time, event, strata=strata, offset=offset), fp.L1(), strengths)
    assert sum(followed) == 20 * is_followed
    for strength, w in zip(path.strengths[::3], path.x[::3], strict=True):
        pulls = score(w) / strength
        assert np.abs(pulls).max() < 1 + 1e-6
        assert np.abs(pulls - np.sign(w))[w != 0].max(initial=0) < 1e-6


def test_the_kernel_exponentiates_as_numpy_does():
    x = np.r_[np.linspace(-690, 690, 301), np.random.default_rng(5).normal(size=100)]
    exponentiate(found := x.copy())
    np.testing.assert_allclose(found, np.exp(x), rtol=1e-15)


@pytest.mark.parametrize("outlier", [1.0, 349.0, -800.0, np.nan])
@pytest.mark.parametrize("loss", [LogLoss(), PoissonLoss(), NegativeBinomialLoss(2.0)], ids=type)
def test_the_points_of_a_path_have_the_losses_that_each_has_alone(loss, outlier, monkeypatch):
    monkeypatch.setattr(smooth, "has_compiler", lambda: True)
    rng = np.random.default_rng(5)
    y = rng.choice([-1.0, 1.0] if isinstance(loss, LogLoss) else [0, 0.5, 1, 7, 1e9], 203)
    # The last two fit so closely that a careless formula would lose their digits.
    close = 40 * y if isinstance(loss, LogLoss) else np.log(y + 1e-20) + 1e-4 * rng.normal(size=203)
    etas = np.array([rng.normal(size=203), 30 * rng.normal(size=203), close, close + 1e-3])
    etas[0, 0], function = outlier, smooth.RowSum(loss, y, weights := rng.exponential(size=203))
    with np.errstate(all="ignore"):
        values, slopes = function.evaluate_each(etas)
        totals, squares = function.bend_totals(etas)
        for k, eta in enumerate(etas):
            (value, slope), bends = function.evaluate(eta), loss.curvature(eta, y)
            known = value, weights @ bends, weights @ bends**2
            np.testing.assert_allclose((values[k], totals[k], squares[k]), known, rtol=1e-11)
            np.testing.assert_allclose(slopes[k], slope, rtol=1e-9)


@pytest.mark.parametrize("ridge", [0.0, 0.5])
def test_one_tall_lasso_is_solved_and_proved_with_no_factor_of_all_columns(ridge, monkeypatch):
    case = draw("squared", 3000, 70, extras=True).but(l1=200.0, l2=200 * ridge)
    monkeypatch.delattr(LeastSquares, "_root")
    terms = case.loss() + 200 * (fp.L1() + ridge * fp.SquaredL2())
    assert_optimal(case, fp.minimize(terms, intercept=True))


def test_a_tall_lasso_on_one_column_is_a_soft_threshold(monkeypatch):
    monkeypatch.setattr(compile._usage, "seconds", np.inf)
    x, y = np.random.default_rng(2).normal(size=(2, 40_000)) + 1
    found = fp.minimize(fp.SquaredError(x[:, None], y) + 900 * fp.L1())
    assert_close(found.x, [(x @ y - 900) / (x @ x)], 1e-12)


@pytest.mark.parametrize("noise", [0, 1e-7])
@pytest.mark.parametrize("ridge", [0.0, 0.5])
def test_tall_dependent_columns_on_a_path_and_alone(ridge, noise):
    case, rng = draw("squared", 2000, 20), np.random.default_rng(1)
    dummies = np.eye(6)[rng.integers(6, size=2000)]
    twin = case.X[:, :2].sum(axis=1) + noise * rng.normal(size=2000)
    case = replace(case, X=np.column_stack([case.X, dummies, twin]), y=case.y + dummies[:, 0])
    assert_path_is_optimal(case, 15, 1e-3, ridge)
    alone = case.but(l1=5.0, l2=ridge)
    assert_optimal(alone, alone.solve())


@pytest.mark.parametrize("ridge", [0.0, 0.5])
def test_a_bound_by_the_moments_of_dependent_columns_is_never_above_the_optimum(ridge):
    case, rng = draw("squared", 2000, 20, extras=True, l1=4.0, l2=ridge), np.random.default_rng(1)
    case = replace(case, X=np.column_stack([case.X, np.eye(6)[rng.integers(6, size=2000)]]))
    form, least, best = case.problem().form, case.value(*case.by_cvxpy()), case.solve()
    theta, sizes = form.from_user(best.x, best.intercept, "x"), np.geomspace(1e-12, 1e-3, 8)
    points = Points(form.loss, theta + sizes[:, None] * rng.normal(size=(8, 27)) * (theta != 0))
    gaps = gaps_of(points, Separable.together([form.penalty] * 8))
    assert form.loss.summary is None
    assert_close(gaps.objectives, [form.program.objective(point) for point in points])
    lowers = np.array([form.user_objective(gaps.bound(k).lower) for k in range(8)])
    assert (lowers <= least + 1e-11 * abs(least)).all()
    assert lowers[0] == pytest.approx(least, rel=1e-8)


@pytest.mark.parametrize("shape", [(60, 8), (3000, 20), (30, 70)])
@every_loss
def test_a_ridge_path_that_is_solved_together_equals_single_solves(kind, shape):
    case = draw(kind, *shape, extras=True)
    path = fp.path(case.loss(), fp.SquaredL2(), intercept=True)
    assert path.status == "optimal"
    for k in (0, 50, 99):
        alone = fp.minimize(case.loss() + path.strengths[k] * fp.SquaredL2(), intercept=True)
        error = np.abs(path.x[k] - alone.x).max() / np.abs(alone.x).max()
        assert error < (1e-11 if kind == "squared" else 1e-7)


@every_loss
def test_a_bound_by_shrinking_is_never_above_the_optimum(kind):
    case, rng = draw(kind, 200, 30, extras=True, l1=4.0, l2=0.5), np.random.default_rng(2)
    form, least = case.problem().form, case.value(*case.by_cvxpy())
    best = case.solve()
    theta = form.from_user(best.x, best.intercept, "x")
    sizes = np.geomspace(1e-9, 1e-3, 8)
    points = [form.loss.at(theta + size * rng.normal(size=31) * (theta != 0)) for size in sizes]
    bounds = by_shrinking(points, [form.penalty] * len(points), tol=1e6)
    lowers = np.array([form.user_objective(bound.lower) for bound in bounds])
    assert (lowers <= least + 1e-11 * abs(least)).all()
    assert lowers[0] == pytest.approx(least, rel=1e-7)


@pytest.mark.parametrize("columns", [None, [5, 0, 2, 6, 3]])
@pytest.mark.parametrize("intercept", [False, True])
def test_chosen_rows_and_columns_have_the_products_of_a_copy(intercept, columns):
    rng = np.random.default_rng(3)
    X, rows = rng.normal(size=(900, 7)) + 5, np.flatnonzero(rng.random(900) < 0.8)
    X[np.setdiff1d(np.arange(900), rows)[0]] = 1e30  # A held-out row must leave no trace.
    matrix = ChosenRows(DenseMatrix(X), rows)
    if columns:
        matrix, X = ChosenColumns(matrix, np.array(columns)), X[:, columns]
    design = Design.of(matrix, intercept)
    Z = np.column_stack([np.ones((len(rows), int(intercept))), X[rows] - design.shift])
    thetas, u = rng.normal(size=(3, Z.shape[1])), rng.normal(size=len(rows))
    assert_close(design.apply(thetas), thetas @ Z.T, 1e-13)
    assert_close(design.adjoint(u), u @ Z, 1e-13)
    assert_close(design.squared_norms(u * u), (u * u) @ Z**2, 1e-13)
    A = np.column_stack([Z, u])
    assert_close(design.gram(u * u, u), A.T * (u * u) @ A, 1e-13)
    assert_close(design.columns(np.array([0, 3])).rows(slice(5, 20)).dense(), Z[5:20, [0, 3]])


@pytest.mark.parametrize("count", [1, 12, 20, 30, 50])
@pytest.mark.parametrize("rows", [3, 64, 141])
def test_products_in_single_precision_match_numpy(rows, count):
    rng = np.random.default_rng(4)
    A, v = rng.normal(size=(rows, 48)).astype(np.float32), rng.normal(size=(count, 48))
    factors, offsets = rng.normal(size=(2, count, rows))
    z, back = round_trip(A, v, factors, offsets)
    assert_close(z, v @ A.T, 1e-5)
    assert_close(back, (factors * (v @ A.T) + offsets) @ A, 1e-5)


@every_loss
def test_folds_that_are_not_copied_give_the_same_errors(kind, monkeypatch):
    loss = draw(kind, 400, 12, extras=True).loss()
    options = {"strengths": [30, 10, 3, 1], "cv": 4, "intercept": True, "standardize": True}
    copied = fp.cross_validate(loss, fp.L1(), **options)
    monkeypatch.setattr(chosen_rows, "_COPIED_ENTRIES", 0)
    assert_close(fp.cross_validate(loss, fp.L1(), **options).error, copied.error)


@pytest.mark.parametrize(
    ("ridge", "unit", "twins"), [(0, 1, 0), (0.2, 1, 0), (0, 1e25, 0), (0, 1, 9)]
)
@pytest.mark.parametrize("kind", ["logistic", "poisson"])
def test_stretches_that_share_one_factor_are_each_optimal(kind, ridge, unit, twins, monkeypatch):
    monkeypatch.setattr(coordinates, "_MANY_ACTIVE", 10)
    monkeypatch.setattr(continuation, "_MOST_ENTRIES", 0)
    case, settled, solve = draw(kind, 400, 120, extras=True), [], Stretch.solve_condensed
    monkeypatch.setattr(
        Stretch, "solve_condensed", lambda s, t: solve(s, t) or settled.append(s.settled)
    )
    X = np.column_stack([case.X, case.X[:, :twins] + case.X[:, 1 : twins + 1] / 2]) * unit
    assert_path_is_optimal(replace(case, X=X), 60, 5e-3, ridge)
    assert sum(settled) > 10


def test_a_path_that_is_out_of_time_factors_nothing_for_its_true_bounds(monkeypatch):
    loss, penalty = draw("logistic", 200, 40).loss(), fp.GroupL2(np.arange(40) // 4) + fp.L1()
    solved = fp.path(loss, penalty, [4, 2, 1, 0.5], intercept=True)
    monkeypatch.delattr(Hessian, "factor")
    with pytest.warns(fp.StoppedWarning, match="time limit"):
        late = fp.path(loss, penalty, solved.strengths, intercept=True, time_limit=0)
    assert set(late.statuses) == {"stopped"}
    assert all(c.lower_bound <= v for c, v in zip(late.certificates, solved.objective, strict=True))


@pytest.mark.parametrize("terms", [{}, {"intercept": False}, {"lower": -0.01, "upper": 0.02}])
@every_loss
def test_an_elastic_net_with_more_active_columns_than_rows(kind, terms, monkeypatch):
    monkeypatch.delattr(ColumnQuadratic, "minimize")
    ridge = 20 * np.random.default_rng(6).uniform(1, 2, 900)
    case = draw(kind, 40, 900, extras=True, l1=0.02, l2=ridge, **terms)
    found = case.solve()
    assert np.count_nonzero(found.x) > 520
    assert_optimal(case, found)


@pytest.mark.parametrize("terms", [{}, {"intercept": False, "l2": 0.01}, {"lower": 0.0}])
@every_loss
def test_a_sparse_lasso_that_takes_conjugate_steps(kind, terms, monkeypatch):
    monkeypatch.setattr(coordinates.Coefficients, "model_type", lambda _: ColumnQuadratic)
    case = draw(kind, 300, 400, extras=True, density=0.05, l1=0.3, **terms)
    found = case.solve()
    assert found.solver == "coordinate_descent"
    assert_optimal(case, found)


def test_conjugate_steps_that_crawl_give_way_to_exact_solves(monkeypatch):
    turns, turns_exact = [], coordinates.Coefficients.turns_exact
    monkeypatch.setattr(coordinates, "_GRAM_ALWAYS", 10)
    monkeypatch.setattr(
        coordinates.Coefficients,
        "turns_exact",
        lambda *arguments: turns.append(turns_exact(*arguments)) or turns[-1],
    )
    case = draw("squared", 150, 600, density=0.05, l1=1e-3)
    assert_optimal(case, case.solve())
    assert any(turns)


@pytest.mark.parametrize("kind", ["squared", "logistic"])
def test_paths_with_no_room_to_spare_give_the_same_errors(kind, monkeypatch):
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(700, 600)), 1.0 * (np.arange(700) % 9 > 0)
    y = X[:, :60].sum(axis=1) + rng.normal(size=700)
    loss = LOSSES[kind](X, y if kind == "squared" else y > 0, weights=weights)
    options = {"strengths": np.geomspace(20, 0.5, 30), "cv": 2, "intercept": True}
    roomy = fp.cross_validate(loss, fp.L1(), **options)
    monkeypatch.setattr(chosen_rows, "_COPIED_ENTRIES", 0)
    monkeypatch.setattr(chosen_rows, "_FEW", 0)
    tight = fp.cross_validate(loss, fp.L1(), **options)
    assert tight.path.status == "optimal"
    np.testing.assert_allclose(tight.error, roomy.error, rtol=1e-6)
    np.testing.assert_allclose(tight.path.x, roomy.path.x, atol=1e-6)
