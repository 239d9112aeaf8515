"""Ridge problems that are solved in the dual: by sweeps of sparse rows, or a rough Gram matrix."""

import numpy as np
import pytest
from oracle import assert_close
from scipy import sparse, special

import fitproof as fp
from fitproof.operators.sparse import SparseMatrix
from fitproof.solvers.descent import dual
from fitproof.solvers.smooth import newton, row_space


@pytest.fixture(scope="module")
def text():
    rng, (n, p, words) = np.random.default_rng(0), (2500, 6000, 64)
    columns = (p * rng.random(n * words) ** 3).astype(int)
    X = sparse.csr_array(
        (rng.random(n * words) / 5, (np.arange(n * words) // words, columns)), (n, p)
    )
    return X, X @ rng.normal(size=p), rng.uniform(0.5, 2, n), rng.uniform(0.5, 2, p)


def _assert_stationary(X, slopes, pull, intercept=True):
    assert np.linalg.norm(X.T @ slopes + pull) <= 3e-6 * np.linalg.norm(pull)
    assert not intercept or np.abs(slopes.sum(axis=0)).max() <= 3e-6 * np.linalg.norm(slopes)


def _forbid(monkeypatch, owner, name):
    monkeypatch.setattr(owner, name, lambda *_: pytest.fail(f"It fell back on {name}."))


@pytest.mark.parametrize("kind", ["squares", "logistic", "hinge", "poisson"])
def test_sweeps_reach_a_stationary_point(text, kind, monkeypatch):
    _forbid(monkeypatch, newton, "truncated_steps")
    X, signal, weights, factors = text
    sign, counts = np.sign(signal), np.floor(np.exp(signal))
    loss, y, slope = {
        "squares": (fp.SquaredError, signal + 9, lambda eta: eta - signal - 9),
        "logistic": (fp.Logistic, sign > 0, lambda eta: special.expit(eta) - (sign > 0)),
        "hinge": (fp.SquaredHinge, sign, lambda eta: -2 * sign * np.maximum(1 - sign * eta, 0)),
        "poisson": (fp.Poisson, counts, lambda eta: np.exp(eta) - counts),
    }[kind]
    found = fp.minimize(loss(X, y, weights=weights) + fp.SquaredL2(factors), intercept=True)
    assert found.status == "optimal"
    _assert_stationary(X, weights * slope(X @ found.x + found.intercept), 2 * factors * found.x)


def test_sweeps_read_rows_of_every_length(monkeypatch):
    _forbid(monkeypatch, newton, "truncated_steps")
    rng = np.random.default_rng(2)
    kept = rng.random((700, 2000)).argsort(axis=1) < (np.arange(700) % 35)[:, None]
    X, y = kept * rng.normal(size=kept.shape), rng.normal(size=700)
    found = fp.minimize(fp.SquaredError(sparse.csr_array(X), y) + 5 * fp.SquaredL2())
    exact = X.T @ np.linalg.solve(X @ X.T + 10 * np.eye(700), y)
    assert np.linalg.norm(found.x - exact) <= 1e-7 * np.linalg.norm(exact)


@pytest.mark.parametrize("form", ["csr", "csc"])
def test_compiled_products_of_sparse_data_are_scipys(form):
    rng = np.random.default_rng(3)
    chances = np.outer(rng.random(2500) ** 4, rng.random(3000) ** 4) * 2.5
    X = sparse.csr_array((rng.random(chances.shape) < chances) * rng.normal(size=3000))
    matrix, u, w = SparseMatrix(X.asformat(form)), rng.normal(size=2500), rng.normal(size=3000)
    matrix.may_compile = True
    assert X.nnz > 600_000
    assert matrix.apply(w) == pytest.approx(X @ w, abs=1e-12)
    assert matrix.adjoint(u) == pytest.approx(u @ X, abs=1e-12)


@pytest.mark.parametrize("ridge", [1.0, 1e-4])
@pytest.mark.parametrize("shape", [(1500, 700), (600, 900)])
def test_a_sparse_ridge_that_could_be_factored_is_iterated(text, shape, ridge):
    X, y = text[0][: shape[0], : shape[1]], text[1][: shape[0]]
    found = fp.minimize(fp.SquaredError(X, y) + ridge / 2 * fp.SquaredL2(), intercept=True)
    Z = X.toarray() - X.mean(axis=0)
    exact = np.linalg.solve(Z.T @ Z + ridge * np.eye(shape[1]), Z.T @ y)
    assert (found.status, found.solver) == ("optimal", "newton")
    assert np.linalg.norm(found.x - exact) <= 2e-7 * np.linalg.norm(exact)


@pytest.mark.parametrize(("reference", "intercept"), [(False, True), (True, True), (False, False)])
def test_sweeps_of_several_classes_reach_a_stationary_point(
    text, reference, intercept, monkeypatch
):
    _forbid(monkeypatch, newton, "truncated_steps")
    X, signal, weights, _ = text
    y = np.searchsorted([-1, -0.5, 0, 0.3, 1.5], signal)
    loss = fp.Multinomial(X.tocsc(), y, weights=weights, reference=reference)
    found = fp.minimize(loss + 0.1 * fp.SquaredL2(), intercept=intercept)
    eta = np.pad(X @ found.x + found.intercept, ((0, 0), (int(reference), 0)))
    slopes = weights[:, None] * (special.softmax(eta, axis=1) - np.eye(6)[y])
    assert found.status == "optimal"
    _assert_stationary(X, slopes[:, int(reference) :], 0.2 * found.x, intercept)


def test_newton_takes_over_where_sweeps_crawl(text):
    X, y = text[0][:, :400] * 1e3, np.random.default_rng(1).random(2500) < 0.4
    X = sparse.vstack([X, X, X], format="csr")
    y = np.tile(y, 3)
    found = fp.minimize(fp.Logistic(X, y) + fp.SquaredL2(), intercept=True)
    assert found.status == "optimal"
    slopes = special.expit(X @ found.x + found.intercept) - y
    assert (np.abs(X.T @ slopes + 2 * found.x) <= 1e-8 * (X.T @ np.abs(slopes))).all()


@pytest.mark.parametrize("is_sparse", [True, False])
def test_a_hinge_is_proved_without_a_gram_matrix_for_each_round(text, is_sparse, monkeypatch):
    _forbid(monkeypatch, dual, "_minimize")
    X, y = text[0], np.sign(text[1])
    X, y = (X, y) if is_sparse else (X[:250, :2000].toarray(), y[:250])
    found = fp.minimize(fp.Hinge(X, y) + 0.5 * fp.SquaredL2(), intercept=True)
    assert (found.status, found.solver) == ("optimal", "dual_descent")


@pytest.mark.parametrize(("decay", "unit"), [(0, 1.0), (0, 1e30), (3, 1.0)])
def test_a_wide_ridge_keeps_its_digits_past_single_precision(decay, unit, monkeypatch):
    rng = np.random.default_rng(0)
    X = unit * (5 + rng.normal(size=(200, 2600))) * np.arange(1.0, 2601) ** -decay
    y, weights, ridge = rng.normal(size=200), rng.uniform(0.5, 2, 200), 1e-6 * unit**2
    if not decay:
        _forbid(monkeypatch, row_space.RowSpace, "_reduce")
    loss = fp.SquaredError(X, y, weights=weights)
    found = fp.minimize(loss + ridge / 2 * fp.SquaredL2(), intercept=True)
    root, centre = np.sqrt(weights), weights / weights.sum()
    U, s, Vt = np.linalg.svd(root[:, None] * (X - centre @ X), full_matrices=False)
    expected = (s / (s**2 + ridge) * (root * (y - centre @ y) @ U))[:-1] @ Vt[:-1]
    assert found.status == "optimal"
    assert np.linalg.norm(found.x - expected) <= 1e-9 * np.linalg.norm(expected)


@pytest.mark.parametrize("loss", [fp.Hinge, fp.AbsoluteError])
def test_empty_rows_without_an_intercept_need_no_other_solver(loss):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 2000)) * (rng.random((400, 2000)) < 0.01)
    y = np.sign(rng.normal(size=400))
    X[:10] = 0
    whole, rest = (
        fp.minimize(loss(sparse.csr_array(X[k:]), y[k:]) + fp.SquaredL2(), solver="dual_descent")
        for k in (0, 10)
    )
    assert whole.status == "optimal"
    assert whole.objective == pytest.approx(rest.objective + 10)


@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize("reference", [False, True])
@pytest.mark.parametrize("repeats", [0, 5])
def test_several_classes_share_one_span_of_wide_rows(repeats, reference, intercept):
    rng = np.random.default_rng(8)
    X, weights = rng.normal(size=(40, 900)) + 2, rng.exponential(size=40)
    X[:repeats], y, ridge = X[-1] + 1e-5 * X[:repeats], np.arange(40) % 4, rng.uniform(1, 9, 900)
    loss = fp.Multinomial(X, y, weights=weights, reference=reference)
    found = fp.minimize(loss + fp.SquaredL2(ridge.repeat(4 - reference)), intercept=intercept)
    assert (found.status, found.solver) == ("optimal", "row_space")
    odds = np.exp(np.column_stack([np.zeros((40, int(reference))), X @ found.x + found.intercept]))
    slopes = weights[:, None] * (odds / odds.sum(axis=1, keepdims=True) - np.eye(4)[y])
    assert_close(-X.T @ slopes[:, int(reference) :] / ridge[:, None] / 2, found.x, 1e-5)
    assert not intercept or np.abs(slopes.sum(axis=0)).max() < 1e-7
