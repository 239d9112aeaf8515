"""The families' public terms against CVXPY and a partial likelihood written out in the tests."""

import cvxpy as cp
import numpy as np
import pytest
from family_oracle import derivative, efron, simulate
from numpy.testing import assert_allclose
from scipy import sparse

import fitproof as fp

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
