"""The specialists for L1 under a transform, against CVXPY and closed forms."""

import warnings

import cvxpy as cp
import numpy as np
import pytest
import pywt
from oracle import LOSSES, assert_close
from scipy import fft, sparse
from scipy.ndimage import gaussian_filter
from scipy.sparse.linalg import LinearOperator

import fitproof as fp
from fitproof.operators.kronecker import Kronecker
from fitproof.operators.wavelet import Wavelet


def differences(size, order=1):
    return np.diff(np.eye(size), order, axis=0)


def grid_edges(side):
    steps, same = differences(side), sparse.eye_array(side)
    return sparse.vstack([sparse.kron(steps, same), sparse.kron(same, steps)]).tocsr()


def sample(rng, kind, p, rows=None):
    """X, or None where no rows are asked for, and a response to a signal with a few levels."""
    X = rows and rng.normal(size=(rows, p)) / np.sqrt(p) + rng.uniform(0, 0.1, p)
    signal = rng.normal(size=4)[np.sort(rng.integers(4, size=p))]
    eta = signal if X is None else X @ signal
    noisy = eta + rng.normal(size=len(eta))
    return X, {
        "squared": noisy,
        "logistic": noisy > eta.mean(),
        "poisson": rng.poisson(np.exp(eta / 2)),
    }[kind]


def by_cvxpy(kind, X, y, T, factors, weights=1.0, l1=0.0, l2=0.0, box=None, intercept=False):
    w, b, y = cp.Variable(T.shape[1]), cp.Variable(), y.astype(float)
    eta = (w if X is None else X @ w) + b
    if kind == "squared":
        losses = cp.square(eta - y) / 2
    else:
        losses = (cp.logistic if kind == "logistic" else cp.exp)(eta) - cp.multiply(y, eta)
    total = cp.sum(cp.multiply(weights, losses)) + cp.norm1(cp.multiply(factors, T @ w))
    total += cp.norm1(cp.multiply(l1, w)) + l2 * cp.sum_squares(w)
    limits = ([w >= box[0], w <= box[1]] if box else []) + [b == 0] * (not intercept)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        return cp.Problem(cp.Minimize(total), limits).solve(
            cp.CLARABEL, tol_gap_rel=1e-9, tol_gap_abs=1e-9, max_step_fraction=0.9
        )


def check(solver, seed, kind, transform, T, rows=None, plain=False):
    """Draw weights, factors and further terms at random, and compare with CVXPY."""
    rng, p = np.random.default_rng(seed), T.shape[1]
    X, y = sample(rng, kind, p, rows)
    factors = rng.uniform(0.2, 2, T.shape[0]) * 10 ** rng.uniform(-1, 0.5)
    weights = rng.uniform(0.2, 3, len(y))
    if kind == "squared" and seed % 2:
        factors[rng.integers(len(factors))] = weights[rng.integers(len(y))] = 0
    l1 = rng.uniform(0, 0.5, p) * (not plain and rng.random() < 0.5)
    l2 = 0.1 * (rng.random() < 0.3)
    lower = rng.uniform(-1, 0.2, p) if rng.random() < 0.5 else np.zeros(p)
    box = (lower, lower + 1) if not plain and rng.random() < 0.5 else None
    intercept = bool(rows and rng.random() < 0.5)
    objective = LOSSES[kind](X, y, weights=weights) + fp.L1(factors, transform=transform)
    objective += fp.L1(l1) + l2 * fp.SquaredL2()
    found = fp.minimize(objective, box and fp.Box(*box), intercept, solver=solver)
    best = by_cvxpy(kind, X, y, T, factors, weights, l1, l2, box, intercept)
    assert found.status == "optimal"
    assert found.objective == pytest.approx(best, rel=1e-7, abs=1e-7)
    return found


def assert_exact_zeros(values):
    assert not ((values != 0) & (np.abs(values) < 1e-9)).any()


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("rows", [None, 15, 60])
@pytest.mark.parametrize("kind", LOSSES)
def test_fused_lasso_agrees_with_cvxpy_and_fuses_exactly(kind, rows, seed):
    x = check("fused", seed, kind, fp.Difference(1), differences(30), rows).x
    assert_exact_zeros(np.append(x, np.diff(x)))


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("order", [2, 3, 4])
@pytest.mark.parametrize("kind", LOSSES)
def test_trend_filter_agrees_with_cvxpy(kind, order, seed):
    assert_exact_zeros(
        check("trend_filter", seed, kind, fp.Difference(order), differences(60, order)).x
    )


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("side", "rows"), [(5, None), (5, 40), (15, None), (15, 20)])
@pytest.mark.parametrize("kind", ["squared", "poisson"])
def test_graph_lasso_agrees_with_cvxpy_and_fuses_exactly(kind, side, rows, seed):
    T = grid_edges(side)
    x = check("generalised_lasso", seed, kind, T, T, rows).x
    assert_exact_zeros(np.append(x, T @ x))


@pytest.mark.parametrize("seed", range(4))
def test_a_dense_transform_agrees_with_cvxpy(seed):
    T = np.random.default_rng(seed).normal(size=(10 + 10 * seed, 20)) / 10
    check("generalised_lasso", seed, "squared", T, T, 40)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("rows", [None, 20, 60])
@pytest.mark.parametrize("kind", LOSSES)
def test_an_orthonormal_transform_agrees_with_cvxpy(kind, rows, seed):
    T = fft.dct(np.eye(32), norm="ortho", axis=0)
    check("orthonormal_basis", seed, kind, T, T, rows, plain=True)


@pytest.mark.parametrize(
    ("transform", "solver"),
    [
        (fp.Difference(1), "fused"),
        (fp.Difference(3), "trend_filter"),
        (Wavelet("db2"), "orthonormal_basis"),
        (grid_edges(16), "generalised_lasso"),
    ],
)
@pytest.mark.parametrize(("unit", "weight"), [(1e-9, 1e-12), (1e9, 1.0)])
def test_routing_and_that_units_do_not_matter(transform, solver, unit, weight):
    rng = np.random.default_rng(0)
    y, weights = sample(rng, "squared", 256)[1], rng.uniform(1, 2, 256)
    plain, scaled = (
        fp.minimize(
            fp.SquaredError(None, u * y, weights=w * weights) + u * w * fp.L1(transform=transform)
        )
        for u, w in ((1.0, 1.0), (unit, weight))
    )
    assert (scaled.solver, scaled.status) == (solver, "optimal")
    assert_close(scaled.x, unit * plain.x, 1e-9)


@pytest.mark.parametrize("order", [1, 2, 3, 4])
def test_a_huge_weight_leaves_the_least_squares_polynomial(order):
    t = np.linspace(-1, 1, 3000)
    y = np.sin(3 * t) + np.random.default_rng(0).normal(size=len(t)) + 5
    found = fp.minimize(fp.SquaredError(None, y) + 1e13 * fp.L1(transform=fp.Difference(order)))
    assert found.status == "optimal"
    assert_close(found.x, np.polyval(np.polyfit(t, y, order - 1), t), 1e-10)


def test_a_long_trend_has_exactly_straight_stretches_and_meets_its_conditions():
    t, weight = np.linspace(0, 1, 20_000), 3e3
    y = np.abs(t - 0.3) + 0.2 * np.random.default_rng(1).normal(size=len(t))
    x = fp.minimize(fp.SquaredError(None, y) + weight * fp.L1(transform=fp.Difference(2))).x
    bends, u = np.diff(x, 2), np.cumsum(np.cumsum(y - x)) / weight
    knots = np.flatnonzero(bends)
    assert 0 < len(knots) < 30
    assert np.abs(u).max() <= 1 + 1e-6
    assert_close(u[knots], np.sign(bends[knots]), 1e-6)


def test_total_variation_fills_gaps_in_tied_counts():
    rng = np.random.default_rng(0)
    y = rng.poisson(np.exp(np.repeat(rng.normal(size=20), 200)))
    seen = rng.random(len(y)) > 0.3
    found = fp.minimize(fp.SquaredError(None, y, weights=seen) + 10 * fp.TV(), solver="fused")
    assert found.status == "optimal"
    assert_close(found.x[seen], fp.minimize(fp.SquaredError(None, y[seen]) + 10 * fp.TV()).x, 1e-10)


def test_a_fused_path_matches_single_solves():
    X, y = sample(np.random.default_rng(0), "squared", 40, 60)
    loss, strengths = fp.SquaredError(X, y), [3.0, 1.0, 0.1]
    path = fp.path(loss, fp.TV(), strengths, intercept=True)
    for x, strength in zip(path.x, strengths, strict=True):
        assert_close(x, fp.minimize(loss + strength * fp.TV(), intercept=True).x)


def test_wavelet_denoising_is_soft_thresholding_of_the_details():
    y, wavelet = np.random.default_rng(0).normal(size=1024).cumsum(), Wavelet("db4")
    coarse, *details = pywt.wavedec(y, "db4", "periodization")
    shrunk = [pywt.threshold(each, 0.8) for each in details]
    penalty = fp.L1(wavelet.details(y.shape), transform=wavelet)
    found = fp.minimize(fp.SquaredError(None, y) + 0.8 * penalty)
    assert found.status == "optimal"
    assert_close(found.x, pywt.waverec([coarse, *shrunk], "db4", "periodization"), 1e-12)


def test_deblurring_through_an_operator_meets_its_conditions():
    shape, rng = (36, 30), np.random.default_rng(0)

    def blur(v):
        return gaussian_filter(v.reshape(shape), 1.0, mode="wrap").ravel()

    y = blur(np.kron(rng.normal(size=(6, 5)), np.ones((6, 6)))) + 0.05 * rng.normal(size=1080)
    loss = fp.SquaredError(LinearOperator((1080, 1080), blur, blur, dtype=float), y.reshape(shape))
    found = fp.minimize(loss + 0.05 * fp.L1(transform=Wavelet("haar")), tol=1e-8)
    assert (found.status, found.solver, found.x.shape) == ("optimal", "orthonormal_basis", shape)
    T, x = Wavelet("haar").matrix(shape), found.x.ravel()
    assert_close(T.apply(x), pywt.threshold(T.apply(x - blur(blur(x) - y)), 0.05), 1e-8)


@pytest.mark.parametrize("side", [4, 40])
def test_kronecker_as_x_has_the_two_sided_closed_form(side):
    rng = np.random.default_rng(0)
    A, B = rng.normal(size=(2 * side, side)), rng.normal(size=(3 * side, side + 1))
    Y = rng.normal(size=(2 * side, 3 * side))
    found = fp.minimize(
        fp.SquaredError(Kronecker(A, B), Y, weights=np.full(Y.shape, 2.0)), tol=1e-12
    )
    assert_close(found.x, np.linalg.pinv(A) @ Y @ np.linalg.pinv(B).T, 1e-5)
    with pytest.raises(fp.InputError, match="y has shape"):
        fp.SquaredError(Kronecker(A, B), Y.T)


def test_total_variation_of_a_single_coefficient_is_no_penalty():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(2, 20))
    solution = fp.minimize(fp.SquaredError(x[:, None], y) + fp.TV(), intercept=True)
    assert_close(np.append(solution.x, solution.intercept), np.polyfit(x, y, 1))
