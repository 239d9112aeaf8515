"""Newton's method on sparse, wide and many-class problems, and the products beneath it."""

import numpy as np
import pytest
from scipy import sparse
from scipy.special import expit, softmax

import fitproof as fp
from fitproof.operators.sparse import SparseMatrix
from fitproof.operators.structured import gram_by_products
from fitproof.solve import driver
from fitproof.solvers.smooth.class_blocks import ClassBlocks


def words(rng, n, p, each):
    """Counts by rows, with repeated and unsorted entries."""
    chance = 1 / (np.arange(p) + 3.0)
    columns = rng.choice(p, n * each, p=chance / chance.sum())
    return sparse.csr_array((rng.random(n * each), columns, np.arange(n + 1) * each), (n, p))


@pytest.mark.parametrize("form", ["repeated", "unsorted", "csr", "csc"])
def test_a_large_sparse_matrix_is_the_same_however_it_is_held(form):
    rng = np.random.default_rng(0)
    X = words(rng, 6000, 3000, 140)
    if form != "repeated":
        X = X.tocsc()
        X.sum_duplicates()
        X = X if form == "csc" else X.tocsr()
    if form == "unsorted":
        X = X[:, ::-1]
    before, matrix, summed = X.copy(), SparseMatrix(X), X.tocoo(copy=True).tocsc()
    w, u = rng.normal(size=(2, 3000)), rng.random((2, 6000))
    for some in (0, slice(None)):
        assert np.allclose(matrix.apply(w[some]), w[some] @ summed.T)
        assert np.allclose(matrix.adjoint(u[some]), u[some] @ summed)
    assert np.allclose(matrix.squared_norms(u[0]), u[0] @ summed.power(2))
    full = np.diff(summed.indptr) > 0.9 * 6000
    assert full.any()
    assert np.array_equal(matrix.centred(None)[1] != 0, full)
    assert np.array_equal(X.indices, before.indices)
    assert np.array_equal(X.data, before.data)


@pytest.mark.parametrize("reference", [False, True])
@pytest.mark.parametrize(("n", "classes", "is_sparse"), [(50, 4, False), (30_000, 3, True)])
def test_the_multinomial_hessian_agrees_with_its_products(n, classes, is_sparse, reference):
    rng = np.random.default_rng(1)
    X = words(rng, n, 30, 2) if is_sparse else rng.normal(3, 1, (n, 6))
    term = fp.Multinomial(X, np.arange(n) % classes, weights=rng.random(n), reference=reference)
    loss = fp.Problem(term, intercept=True).form.loss
    point = loss.at(rng.normal(size=loss.size))
    for columns in (None, rng.permutation(loss.size)[:5]):
        hessian = loss.hessian(point, columns)
        expected = gram_by_products(hessian.design, hessian.curvature.times)
        assert np.allclose(hessian.gram, expected, rtol=1e-10, atol=1e-11)


@pytest.mark.parametrize("ridge", [1e-3, 1.0, 1e6])
def test_truncated_steps_keep_a_wide_ridge_s_coefficients(ridge):
    rng = np.random.default_rng(2)
    X, y = words(rng, 200, 2000, 20), rng.normal(50, 1, 200)
    solution = fp.minimize(fp.SquaredError(X, y) + ridge / 2 * fp.SquaredL2(), intercept=True)
    centred = X.toarray() - X.toarray().mean(axis=0)
    exact = centred.T @ np.linalg.solve(centred @ centred.T + ridge * np.eye(200), y - y.mean())
    assert solution.status == "optimal"
    assert np.linalg.norm(solution.x - exact) <= 1e-7 * np.linalg.norm(exact)


def test_many_classes_under_a_ridge_are_stationary():
    rng = np.random.default_rng(3)
    X, y = rng.normal(1, 1, (400, 40)), np.arange(400) % 8
    solution = fp.minimize(fp.Multinomial(X, y) + 0.5 * fp.SquaredL2(), intercept=True)
    slopes = softmax(X @ solution.x + solution.intercept, axis=1) - np.eye(8)[y]
    assert solution.status == "optimal"
    assert np.abs(X.T @ slopes + solution.x).max() < 1e-6
    assert np.abs(slopes.sum(axis=0)).max() < 1e-6


def test_short_steps_start_no_search_for_separation(monkeypatch):
    rng = np.random.default_rng(4)
    X, searches = rng.normal(size=(200, 2)), []
    monkeypatch.setattr(driver, "_SUSPICIOUS_STEPS", 4)
    monkeypatch.setattr(driver, "refuse_if_separated", lambda *given: searches.append(given))
    assert fp.minimize(fp.Logistic(X, rng.random(200) < 0.5)).status == "optimal"
    assert not searches
    with pytest.warns(fp.StoppedWarning):  # The search that would refuse it is only counted.
        fp.minimize(fp.Logistic(X, X[:, 0] > 0))
    assert searches


@pytest.mark.parametrize("reference", [False, True])
@pytest.mark.parametrize("intercept", [False, True])
def test_class_blocks_are_definite_and_even_out_correlated_columns(reference, intercept):
    rng = np.random.default_rng(5)
    X = rng.normal(size=(300, 8)) @ np.triu(np.ones((8, 8))) * np.geomspace(1, 100, 8)
    term = fp.Multinomial(X, np.arange(300) % 4, weights=rng.random(300), reference=reference)
    program = fp.Problem(term + fp.SquaredL2(), intercept=intercept).form.program
    loss, ridge = program.loss, program.penalty.l2
    hessian = loss.hessian(loss.at(rng.normal(0, 1e-3, loss.size)))
    blocks = ClassBlocks.of(hessian, ridge)
    inverse = np.array([blocks.solve(each) for each in np.eye(loss.size)])
    assert np.allclose(inverse, inverse.T)
    assert np.allclose(blocks.diagonal, hessian.gram.diagonal())
    values = np.linalg.eigvals(inverse @ (hessian.gram + np.diag(ridge))).real
    assert 0.3 < values.min() < values.max() < 3


@pytest.mark.parametrize(("n", "p"), [(1500, 120), (40_000, 90)])
def test_quasi_newton_steps_lead_to_the_same_answer_in_single_precision(n, p):
    rng = np.random.default_rng(6)
    X = rng.normal(1, 1, (n, p)).astype(np.float32)
    y = X[:, :10].sum(axis=1) + rng.logistic(size=n) > 10
    solution = fp.minimize(fp.Logistic(X, y), intercept=True)
    slopes = expit(X @ solution.x + solution.intercept) - y
    assert solution.status == "optimal"
    assert np.abs(slopes @ X).max() < 1e-8 * n


def test_a_sparse_lasso_that_grows_roughly_ends_exactly():
    rng = np.random.default_rng(7)
    X = words(rng, 3000, 3000, 70)
    y = X @ rng.normal(size=3000) + rng.logistic(size=3000) > 0
    solution = fp.minimize(fp.Logistic(X, y) + 2 * fp.L1(), intercept=True)
    slopes, w = (expit(X @ solution.x + solution.intercept) - y) @ X, solution.x
    assert solution.status == "optimal"
    assert np.count_nonzero(w) > 100
    assert np.abs(slopes + 2 * np.sign(w))[w != 0].max() < 1e-7
    assert np.abs(slopes).max() < 2 + 1e-7
