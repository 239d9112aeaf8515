"""The families' public terms against CVXPY and a partial likelihood written out in the tests."""

import cvxpy as cp
import numpy as np
import pytest
from family_oracle import derivative, efron, simulate
from numpy.testing import assert_allclose
from scipy import sparse

import fitproof as fp
from fitproof.certificate.shrinking import by_shrinking

RESIDUAL_LOSSES = {
    "huber": (lambda *data, **k: fp.Huber(*data, 0.8, **k), lambda r, w: w @ cp.huber(r, 0.8) / 2),
    "quantile": (
        lambda *data, **k: fp.Quantile(*data, 0.3, **k),
        lambda r, w: w @ cp.maximum(-0.3 * r, 0.7 * r),
    ),
    "absolute": (fp.AbsoluteError, lambda r, w: w @ cp.abs(r)),
    "max": (fp.MaxError, lambda r, w: cp.max(cp.multiply(w, cp.abs(r)))),
}


def arrays(name):
    """X, y, event, weights of which some are zero, and an offset."""
    data = simulate(name, 60)
    weights = data.w.where(data.index % 9 > 0, 0)
    return data[["a", "b", "g"]].to_numpy(), *np.array([data.y, data.event, weights, data.o])


def assert_solves(solution, objective):
    best = cp.Problem(cp.Minimize(objective)).solve(cp.CLARABEL)
    assert solution.status == "optimal"
    assert solution.objective == pytest.approx(best, rel=1e-6)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize("strength", [0, 1.5])
@pytest.mark.parametrize("name", RESIDUAL_LOSSES)
def test_residual_losses(name, strength, intercept, form):
    (term, written), (X, y, _, w, offset) = RESIDUAL_LOSSES[name], arrays("huber")
    loss = term(form(X), y, weights=w, offset=offset)
    solution = fp.minimize(loss + strength * fp.L1(), intercept=intercept)
    x, b = cp.Variable(3), cp.Variable()
    objective = written(X @ x + intercept * b + offset - y, w) + strength * cp.norm1(x)
    assert_solves(solution, objective)
    x.value, b.value = solution.x, solution.intercept
    assert objective.value == pytest.approx(solution.objective, rel=1e-10)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize("strength", [0, 4])
def test_multinomial(strength, intercept, form):
    X, y, _, w, _ = arrays("multinomial")
    loss = fp.Multinomial(form(X), np.array(["x", "y", "z"])[y.astype(int)], weights=w)
    solution = fp.minimize(loss + strength * fp.L1(), intercept=intercept)
    W, b = cp.Variable((3, 3)), cp.Variable((1, 3))
    eta = X @ W + intercept * np.ones((60, 1)) @ b
    own = cp.sum(cp.multiply(np.eye(3)[y.astype(int)], eta), axis=1)
    objective = w @ (cp.log_sum_exp(eta, axis=1) - own) + strength * cp.sum(cp.abs(W))
    assert_solves(solution, objective)
    W.value, b.value = solution.x, solution.intercept + np.zeros((1, 3))
    assert objective.value == pytest.approx(solution.objective, rel=1e-10)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("strength", [0, 12])
def test_cox(strength, form):
    X, y, event, w, offset = arrays("cox")
    time, strata, used = np.ceil(3 * y), np.arange(60) % 2, w > 0
    loss = fp.Cox(form(X), time, event, strata=strata, weights=w, offset=offset)
    solution = fp.minimize(loss + strength * fp.L1())

    def written(x):
        return efron(*(each[used] for each in (X @ x + offset, time, event, w, strata)))

    x, gradient = solution.x, derivative(written, solution.x)
    assert solution.status == "optimal"
    assert solution.objective == pytest.approx(written(x) + strength * np.abs(x).sum())
    assert_allclose(gradient[x != 0], -strength * np.sign(x[x != 0]), atol=1e-6)
    assert (np.abs(gradient[x == 0]) <= strength).all()
    worse = fp.Problem(loss + strength * fp.L1()).certify(x + 0.05)
    assert worse.gap > 1e-4
    assert worse.lower_bound <= solution.objective + 1e-9


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda X: fp.Cox(X, [1, 2, 3], [0, 1, 2]), "row 2"),
        (lambda X: fp.Cox(X, [1, 2, 3], [0, 0, 0]), "no events"),
        (lambda X: fp.Cox(X, [1, np.nan, 3], [1, 1, 0]), "time"),
        (lambda X: fp.Cox(X, [1, 2, 3], [1, 1, 0], strata=[1, 2]), "strata"),
        (lambda X: fp.Multinomial(X, [1, 1, 1]), "one class"),
        (lambda X: fp.Multinomial(X, [1, np.nan, 2]), "y"),
        (lambda X: fp.Huber(X, [1, 2, 3], 0), "delta"),
        (lambda X: fp.Quantile(X, [1, 2, 3], 90), "quantile"),
    ],
)
def test_bad_input_is_refused(make, message):
    with pytest.raises(fp.InputError, match=message):
        make(np.eye(3))


@pytest.mark.parametrize("reference", [False, True])
def test_a_multinomial_paths_quick_bounds_hold_for_intercepts_that_are_off(reference):
    X, y, _, w, _ = arrays("multinomial")
    loss = fp.Multinomial(X, y, weights=w, reference=reference)
    best = fp.minimize(loss + 2 * fp.L1(), intercept=True)
    form = fp.Problem(loss + 2 * fp.L1(), intercept=True).form
    theta, program = form.from_user(best.x, best.intercept, "x"), form.program
    moves = [[0, 0], [1e-4, 0], [-1e-3, 2e-3], [0, 1e-2]]
    points = [program.loss.at(theta + np.pad(move, (0, best.x.size))) for move in moves]
    bounds = by_shrinking(points, [program.penalty] * len(points), 0.5)
    assert bounds[0].gap < 1e-8
    for bound in bounds:
        assert form.user_objective(bound.lower) <= best.objective * (1 + 1e-14)


@pytest.mark.parametrize("reference", [False, True])
def test_a_multinomial_hessians_rows_and_many_slopes_at_once(reference):
    rng = np.random.default_rng(0)
    X, y, w = rng.normal(size=(40, 9)), np.arange(40) % 4, rng.uniform(1, 2, 40)
    term = fp.Multinomial(X, y, weights=w, reference=reference)
    loss = fp.Problem(term, intercept=True).form.loss
    thetas = rng.normal(size=(3, loss.size))
    assert np.allclose(loss.gradients_at(thetas), [loss.at(each).gradient for each in thetas])
    design, rows = loss.design.columns(rng.permutation(loss.size)[:14]), np.array([11, 0, 5, 6])
    curvature, Z = loss.function.curvature(loss.at(thetas[0]).eta), design.dense()
    assert np.allclose(curvature.gram_rows(design, rows), curvature.times(Z.T[rows]) @ Z)
