"""Small quantile fits by simplex pivots, against HiGHS on the linear program."""

import numpy as np
import pytest
from scipy.optimize import linprog

import fitproof as fp


def _case(kind):
    rng, weights = np.random.default_rng(3), np.ones(120)
    X = rng.integers(2, size=(120, 6)) * 1.0 if kind == "ties" else rng.normal(size=(120, 6))
    y = X @ np.arange(6) + rng.standard_t(2, 120)
    if kind == "ties":
        y = np.round(y)
    elif kind == "resampled":
        X, y = X[rows := rng.integers(120, size=120)], y[rows]
    elif kind == "mostly exact":
        y = np.where(rng.random(120) < 0.8, X.sum(axis=1), y)
    elif kind == "weights":
        weights = np.exp(2 * rng.normal(size=120))
    elif kind == "units":
        X = X * 10.0 ** np.arange(-3, 3) + 50
    return X, y, weights


def _least(X, y, weights, q):
    """By duality, the most of y·u over Zᵀu = 0 and (q - 1)·weight ≤ u ≤ q·weight."""
    Z = np.column_stack([np.ones(len(y)), (X - X.mean(axis=0)) / (X.std(axis=0))])
    bounds = np.column_stack([(q - 1) * weights, q * weights])
    return -linprog(-y, A_eq=Z.T, b_eq=np.zeros(Z.shape[1]), bounds=bounds).fun


@pytest.mark.parametrize("solver", ["pivoting", "interior_point"])
@pytest.mark.parametrize("q", [0.5, 0.1])
@pytest.mark.parametrize("kind", ["plain", "ties", "resampled", "mostly exact", "weights", "units"])
def test_it_ends_on_the_best_vertex(kind, q, solver):
    X, y, weights = _case(kind)
    found = fp.minimize(fp.Quantile(X, y, q, weights=weights), intercept=True, solver=solver)
    assert found.status == "optimal"
    assert found.objective == pytest.approx(_least(X, y, weights, q), rel=1e-9)
    assert np.count_nonzero(np.abs(X @ found.x + found.intercept - y) < 1e-8) >= 7


def test_dependent_columns_are_handed_on():
    X, y, weights = _case("plain")
    assert fp.minimize(fp.AbsoluteError(X, y), intercept=True).solver == "pivoting"
    found = fp.minimize(fp.AbsoluteError(np.column_stack([X, X[:, 0]]), y), intercept=True)
    assert (found.solver, found.status) == ("interior_point", "optimal")
    assert found.objective == pytest.approx(2 * _least(X, y, weights, 0.5), rel=1e-9)


@pytest.mark.parametrize("strength", [0.5, 8.0])
@pytest.mark.parametrize("kind", ["plain", "ties", "resampled", "weights", "units"])
def test_an_l1_penalty_is_one_more_row_for_each_coefficient(kind, strength):
    X, y, weights = _case(kind)
    loss = fp.Quantile(X, y, 0.3, weights=weights)
    found = fp.minimize(loss + strength * fp.L1(), intercept=True)
    centred, bounds = (X - X.mean(axis=0)).T, np.outer(weights, [-0.7, 0.3])
    limits = np.vstack([centred, -centred]), np.full(12, strength)
    dual = linprog(-y, *limits, np.ones((1, len(y))), [0], bounds)
    assert (found.solver, found.status) == ("pivoting", "optimal")
    assert found.objective == pytest.approx(-dual.fun, rel=1e-9)
    assert not found.x[np.abs(centred @ dual.x) < 0.999 * strength].any()
