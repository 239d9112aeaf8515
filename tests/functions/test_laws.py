"""Laws of the operators, functions and bounds. No other engine test reaches inside the package."""

import numpy as np
import pytest
from oracle import LOSSES, assert_close, draw
from scipy import sparse
from scipy.special import xlogy

from fitproof.certificate.duality import bound_all
from fitproof.functions.row_losses import HalfSquare, LogLoss, PoissonLoss
from fitproof.operators.convert import as_matrix
from fitproof.operators.design import Design
from fitproof.program.separable import Separable
from fitproof.threads import own_threads


def unaligned(X):
    return np.frombuffer(b"\0" + X.tobytes(), offset=1).reshape(X.shape)


def with_repeated_entries(X):
    half = sparse.csc_array(X / 2)
    parts = np.repeat(half.data, 2), np.repeat(half.indices, 2), 2 * half.indptr
    return sparse.csc_array(parts, shape=X.shape)


def with_long_indices(X):
    matrix = sparse.csc_array(X)
    matrix.indices, matrix.indptr = matrix.indices.astype(np.int64), matrix.indptr.astype(np.int64)
    return matrix


FORMS = {
    "rows": np.ascontiguousarray,
    "columns": np.asfortranarray,
    "row slice": lambda X: np.repeat(X, 2, axis=0)[::2],
    "column slice": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "padded": lambda X: np.pad(X, ((0, 0), (1, 2)), constant_values=np.nan)[:, 1:-2],
    "rows reversed": lambda X: X[::-1].copy()[::-1],
    "columns reversed": lambda X: X[:, ::-1].copy()[:, ::-1],
    "repeated row": lambda X: np.broadcast_to(X[0], X.shape),
    "unaligned": unaligned,
    **{t: lambda X, t=t: X.astype(t) for t in ("f2", "f4", ">f8", "g", "i1", "u1", "i8", "?")},
    "csr": sparse.csr_array,
    "csc matrix": sparse.csc_matrix,
    "coo of int8": lambda X: sparse.coo_array(X.astype(np.int8)),
    "repeated entries": with_repeated_entries,
    "long indices": with_long_indices,
}


def whole_numbers(n, p, rng):
    """Entries that every dtype holds, and whose squares overflow the narrow ones."""
    X = rng.integers(0, 120, (n, p)) * (rng.random((n, p)) < 0.7)
    X[:, 0] = rng.integers(100, 120, n)
    return X.astype(float)


def check_products(X, intercept, rng, *, compiled=False, counts=(3,)):
    entries = np.array(X.toarray() if sparse.issparse(X) else X, float)
    design = Design.of(as_matrix(X), intercept)
    design.matrix.may_compile = compiled
    n, p = design.shape
    Z = np.column_stack([np.ones((n, int(intercept))), entries - design.shift])
    theta, u, weights = rng.normal(size=p), rng.normal(size=n), rng.uniform(0.1, 2, n)
    assert design.apply(theta) @ u == pytest.approx(theta @ design.adjoint(u), rel=1e-9)
    assert_close(design.apply(theta), Z @ theta, 1e-12)
    assert_close(design.squared_norms(weights), weights @ Z**2, 1e-12)
    for count in counts:
        U = rng.normal(size=(count, n))
        assert_close(design.adjoint(U), U @ Z, 1e-12)
        assert_close(design.apply(W := rng.normal(size=(count, p))), W @ Z.T, 1e-12)
    if p < 1000:
        A = np.column_stack([Z, u])
        assert_close(design.gram(weights, u), A.T * weights @ A, 1e-12)
        assert_close(design.gram(None), Z.T @ Z, 1e-12)
    chosen, rows = np.arange(0, p, 2), np.arange(1, n, 3)
    assert_close(design.columns(chosen).rows(rows).dense(), Z[rows][:, chosen], 1e-14)


@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize("form", FORMS)
def test_products_match_the_entries(form, intercept):
    rng = np.random.default_rng(0)
    for shape in [(31, 7), (5, 40), (9, 1), (2, 2), (14_001, 19)]:
        check_products(FORMS[form](whole_numbers(*shape, rng)), intercept, rng)


@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize(
    "shape", [(600_011, 1), (90_001, 7), (26_111, 23), (25_013, 25), (811, 769), (13, 47_003)]
)
def test_compiled_products_on_awkward_sizes(shape, intercept):
    rng = np.random.default_rng(1)
    X = rng.normal(size=shape) + 3
    check_products(
        X, intercept, rng, compiled=True, counts=(1, 7, 9, 25)[: 2 if shape[1] < 9 else 4]
    )


@pytest.mark.parametrize(
    "form",
    [
        "rows",
        "columns",
        "f4",
        "row slice",
        "padded",
        "rows reversed",
        "repeated row",
        "unaligned",
        "long indices",
    ],
)
def test_compiled_products_on_awkward_layouts(form):
    rng = np.random.default_rng(2)
    X = FORMS[form](whole_numbers(17_011, 53, rng))
    check_products(X, False, rng, compiled=True, counts=(1, 8, 17))


@pytest.mark.parametrize("kind", ["f8", "f4"])
@pytest.mark.parametrize("shape", [(90_001, 7), (25_013, 26), (811, 769), (13, 47_003)])
def test_compiled_products_with_some_rows_of_a_frames_columns(shape, kind):
    rng = np.random.default_rng(1)
    X = np.full((shape[0] + 3, shape[1]), np.nan, kind, order="F")[1:-2]
    X[:] = rng.normal(size=shape) + 3
    check_products(X, True, rng, compiled=True, counts=(1, 3, 12))
    matrix, w = as_matrix(X).centred(None)[0], rng.normal(size=shape[1])
    matrix.may_compile, w[rng.random(shape[1]) < 0.5] = True, 0
    assert matrix.reads_in_place()
    assert_close(matrix.apply(w), matrix.dense() @ w, 1e-12)


def test_compiled_sparse_adjoint_with_empty_and_uneven_columns():
    rng = np.random.default_rng(3)
    X = rng.normal(size=(1201, 1301)) * (rng.random((1201, 1301)) < rng.random(1301))
    X[:, [0, 7, -1]] = 0
    check_products(sparse.csc_array(X), True, rng, compiled=True, counts=(1, 5, 8, 16, 19))


def row_loss(kind, rng):
    """A row loss, targets, points of its conjugate's domain, and that conjugate in closed form."""
    if kind == "squared":
        u = rng.normal(size=200)
        return HalfSquare(), np.zeros(200), u, u**2 / 2
    if kind == "logistic":
        y, share = rng.choice([-1.0, 1.0], 200), np.append(rng.random(198), [0, 1])
        return LogLoss(), y, -y * share, xlogy(share, share) + xlogy(1 - share, 1 - share)
    y, mean = rng.poisson(2, 200).astype(float), np.append(rng.exponential(3, 199), 0)
    return PoissonLoss(), y, mean - y, xlogy(mean, mean) - mean + y - xlogy(y, y)


@pytest.mark.parametrize("kind", LOSSES)
def test_fenchel_young_for_row_losses(kind):
    rng = np.random.default_rng(4)
    loss, y, u, conjugate = row_loss(kind, rng)
    eta = rng.normal(0, 3, 200)
    values, slopes = loss.evaluate(eta, y)
    gaps = loss.fenchel_gap(eta, y, u)
    assert (gaps >= 0).all()
    assert_close(gaps, values + conjugate - u * eta, 1e-13)
    assert np.abs(loss.fenchel_gap(eta, y, slopes)).max() < 1e-13


@pytest.mark.parametrize(
    ("loss", "y", "u"), [(LogLoss(), 1, 1e-9), (LogLoss(), -1, 1.001), (PoissonLoss(), 2, -2.001)]
)
def test_the_conjugate_is_infinite_off_its_domain(loss, y, u):
    assert loss.fenchel_gap(np.zeros(1), np.array([float(y)]), np.array([u])) == np.inf


def test_log_loss_keeps_its_digits_in_the_tails():
    values, slopes = LogLoss().evaluate(np.array([-800.0, 50.0]), np.ones(2))
    np.testing.assert_allclose(values, [800, np.exp(-50)], rtol=1e-14)
    np.testing.assert_allclose(slopes, [-1, -np.exp(-50)], rtol=1e-14)


def test_fenchel_young_for_penalties():
    rng, size = np.random.default_rng(5), 400
    l1, l2 = rng.choice([0.0, 0.7], size), rng.choice([0.0, 1.3], size)
    lower, upper = rng.choice([-np.inf, -1, 0, 0.5], size), rng.choice([0.5, 2, np.inf], size)
    penalty = Separable(l1, l2, lower, upper)
    theta = penalty.project(rng.normal(size=size) * (rng.random(size) < 0.7))
    v = np.clip(rng.normal(size=size), *penalty.dual_limits())

    def h(t):
        return l1 * np.abs(t) + l2 * t**2 / 2

    grid = np.clip(np.linspace(-5, 5, 10_001)[:, None], lower, upper)
    conjugate = (grid * v - h(grid)).max(axis=0)
    assert_close(penalty.fenchel_gap(theta, v), h(theta) + conjugate - theta * v, 1e-6)
    assert np.abs(penalty.fenchel_gap(theta, penalty.nearest_slope(theta, v))).max() < 1e-14


@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize("kind", LOSSES)
def test_gradient_and_curvature_match_differences(kind, intercept):
    case = draw(kind, extras=True)
    loss, layout = case.loss().bind(intercept)
    point = loss.at(np.random.default_rng(6).normal(0, 0.3, loss.size))
    expected = case.loss_value(*layout.to_user(point.theta)) - case.saturated
    assert point.value == pytest.approx(expected, rel=1e-12)
    pairs = [(loss.at(point.theta + h), loss.at(point.theta - h)) for h in 1e-5 * np.eye(loss.size)]
    assert_close(point.gradient, [(a.value - b.value) / 2e-5 for a, b in pairs])
    assert_close(loss.hessian(point).gram, [(a.gradient - b.gradient) / 2e-5 for a, b in pairs])


@pytest.mark.parametrize(
    "terms",
    [
        {},
        {"l1": 4.0},
        {"l2": 2.0, "intercept": False},
        {"l1": np.array([0, 3, 0, 3, 9, 9.0]), "l2": np.array([0, 0, 1, 1, 0, 0.0])},
        {"lower": 0.0},
        {"upper": 0.1, "l1": np.array([0, 0, 3, 3, 0, 9.0])},
        {"lower": -0.3, "upper": 0.3, "intercept": False},
    ],
    ids=lambda terms: "+".join(terms) or "plain",
)
@pytest.mark.parametrize("redundant", [False, True])
@pytest.mark.parametrize("kind", LOSSES)
def test_no_point_gives_a_lower_bound_above_the_optimum(kind, redundant, terms):
    case, rng = draw(kind, extras=True, **terms), np.random.default_rng(7)
    if redundant:
        case.X[:, 4] = case.X[:, 0] - case.X[:, 1]
    x, b = case.by_cvxpy()
    optimum, form = case.value(x, b) - case.saturated, case.problem().form
    best, lower_bounds = form.from_user(x, b, "x"), []
    for noise in np.repeat([1e-7, 1e-3, 0.1, 1, 30], 4):
        theta = best + noise * rng.normal(size=len(best))
        theta[rng.random(len(best)) < min(noise, 0.3)] = 0
        with own_threads():
            point = form.loss.at(form.penalty.project(theta))
            (bound,) = bound_all([point], [form.penalty], 1e-14)
        if np.isfinite(bound.objective):
            lower_bounds.append(bound.objective - bound.excess)
    assert 0.999 * optimum <= max(lower_bounds) <= optimum * (1 + 1e-11)
