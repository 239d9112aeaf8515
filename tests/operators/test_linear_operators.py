"""An operator gives the answer of its matrix, and is never made dense."""

import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import nnls
from scipy.sparse.linalg import aslinearoperator

import fitproof as fp
from fitproof.operators.implicit import ImplicitMatrix

P = 400
BLUR = sparse.diags_array([0.2, 0.6, 0.2], offsets=[-1, 0, 1], shape=(P, P))
X = sparse.vstack([BLUR, BLUR.tocsr()[::4] @ BLUR]).toarray()
Y = X @ np.maximum(np.sin(np.arange(P) / 9), 0) + np.random.default_rng(0).normal(0, 0.1, len(X))


@pytest.fixture(autouse=True)
def never_dense(monkeypatch):
    def refuse(*_):
        raise AssertionError("The operator was made dense.")

    monkeypatch.setattr(ImplicitMatrix, "compressed", refuse)


def solved(penalty, constraints=(), matrix=X):
    loss = fp.SquaredError(aslinearoperator(sparse.csr_array(matrix)), Y)
    solution = fp.minimize(loss + penalty, constraints)
    assert solution.status == "optimal"
    return solution.x


@pytest.mark.parametrize("weight", [0.0, 0.1])
@pytest.mark.parametrize("order", [0, 1])
def test_quadratic_problems_solve_their_normal_equations(order, weight):
    D = np.diff(np.eye(P), order, axis=0)
    x = solved(weight * fp.SquaredL2(transform=fp.Difference(1) if order else None))
    assert x == pytest.approx(np.linalg.solve(X.T @ X + 2 * weight * D.T @ D, X.T @ Y), abs=1e-6)


def test_non_negative_least_squares():
    x, expected = solved(0 * fp.L1(), [fp.NonNegative()]), nnls(X, Y)[0]
    assert x == pytest.approx(expected, abs=1e-6)
    assert np.array_equal(x == 0, expected == 0)


@pytest.mark.parametrize("spread", [0, 3])
def test_the_lasso_meets_its_conditions(spread):
    scale = np.logspace(-spread, spread, P)
    x = solved(0.05 * fp.L1(scale), matrix=X * scale) * scale
    pull = X.T @ (Y - X @ x)
    assert pull[x != 0] == pytest.approx(0.05 * np.sign(x[x != 0]), abs=1e-7)
    assert np.abs(pull[x == 0]).max() <= 0.05


def test_estimated_lengths_are_near_and_vanish_only_for_a_blank_column():
    scale = np.append(np.logspace(-6, 6, P - 1), 0)
    matrix = ImplicitMatrix.of(aslinearoperator(X * scale), "X")
    estimated, true = matrix.squared_norms(None), ((X * scale) ** 2).sum(axis=0)
    assert estimated[-1] == 0
    assert np.abs(np.log10(estimated[:-1] / true[:-1])).max() < 1


def test_a_row_is_never_given_more_reach_than_it_has():
    signed, w = X * np.cos(np.arange(P)), np.linspace(0, 1, P)
    reach = ImplicitMatrix.of(aslinearoperator(signed), "X").absolute_apply(w)
    assert (reach <= np.abs(signed) @ w + 1e-15).all()


def test_a_sparse_system_too_ill_conditioned_for_plain_iteration():
    steps = sparse.diags_array([1.0, -1.0], offsets=[0, -1], shape=(3001, 3000))
    y = np.random.default_rng(0).standard_normal(3001)
    solution = fp.minimize(fp.SquaredError(steps, y))
    assert solution.status == "optimal"
    assert solution.x == pytest.approx(np.cumsum(y - y.mean())[:-1], abs=1e-6)
