"""Monotone, convex and concave fits."""

import cvxpy as cp
import numpy as np
import pytest
from scipy import optimize, sparse, special

import fitproof as fp
from fitproof.certificate.shaped import shaped_bound
from fitproof.program.point import Dual

SHAPES = [(1, 0), (-1, 0), (0, 1), (0, -1), (1, 1), (1, -1), (-1, 1), (-1, -1)]


def divided(x):
    """The matrices of the slopes, and of their changes."""
    n = len(x)
    steps = sparse.eye_array(n - 1, n, k=1) - sparse.eye_array(n - 1, n)
    slopes = (sparse.diags_array(1 / np.diff(x)) @ steps).tocsr()
    return slopes, slopes[1:] - slopes[:-1]


def held(matrices, signs):
    pairs = zip(matrices, signs, strict=True)
    return [(fp.AtLeast if sign > 0 else fp.AtMost)(A, 0) for A, sign in pairs if sign]


def proved(objective, constraints):
    solution = fp.minimize(objective, constraints)
    assert (solution.status, solution.solver) == ("optimal", "shape")
    return solution


@pytest.mark.parametrize("signs", SHAPES)
@pytest.mark.parametrize("seed", range(6))
def test_bounded_fits_agree_with_clarabel(signs, seed):
    rng = np.random.default_rng(seed)
    n = (3, 8, 60)[seed % 3]
    x, weights = np.cumsum(rng.uniform(0.2, 2, n)) / n, rng.uniform(0.2, 3, n)
    y = 4 * signs[1] * (x - 0.5) ** 2 + signs[0] * x + 0.2 * rng.normal(size=n)
    lower, upper = np.quantile(y, [0.3, 0.8]) if seed else (-1e3, 1e3)
    if seed > 3 and not signs[1]:
        middle = signs[0] * x
        lower, upper = middle - rng.choice([0, 0.1, 9], n), middle + rng.choice([0, 0.1, 9], n)
    matrices, v = divided(x), cp.Variable(n)
    rows = [sign * A @ v >= 0 for A, sign in zip(matrices, signs, strict=True) if sign]
    peer = cp.Problem(cp.Minimize(weights @ (v - y) ** 2 / 2), [*rows, v >= lower, v <= upper])
    peer.solve("CLARABEL", tol_gap_abs=1e-10, tol_gap_rel=1e-10)

    constraints = [*held(matrices, signs), fp.Box(lower, upper)]
    found = proved(fp.SquaredError(None, y, weights=weights), constraints)
    assert found.objective == pytest.approx(peer.value, rel=1e-7, abs=1e-9)
    np.testing.assert_allclose(found.x, v.value, atol=1e-4)
    *duals, on_bounds = found.multipliers
    used = [A for A, sign in zip(matrices, signs, strict=True) if sign]
    pull = sum(A.T @ u for A, u in zip(used, duals, strict=True)) + on_bounds
    np.testing.assert_allclose(pull, weights * (y - found.x), atol=1e-9)


def test_every_spelling_gives_the_answer_of_nnls():
    n, rng = 200, np.random.default_rng(0)
    t = np.arange(n)
    y = np.sqrt(t) + rng.normal(size=n)
    ramps = np.column_stack([np.ones(n), -np.ones(n), np.minimum(t[:, None], t[1:])])
    expected = ramps @ optimize.nnls(ramps, y)[0]
    slopes, bends = divided(1.0 * t)
    both = [fp.AtLeast(fp.Difference(1), 0), fp.AtMost(fp.Difference(2), 0)]
    stacked = sparse.vstack([-slopes, bends], format="csr")[rng.permutation(2 * n - 3)]
    for objective, constraints in [
        (fp.SquaredError(None, y), both),
        (3 * fp.SquaredError(None, y), [fp.AtMost(stacked, 0)]),
        (fp.SquaredError(None, y), [fp.AtLeast(-bends.toarray(), 0), fp.AtLeast(slopes[[-1]], 0)]),
        (fp.Quadratic(sparse.eye_array(n)) - fp.Linear(y), both),
        (fp.SquaredError(None, 3 * y) + fp.SquaredL2(), both),
        (fp.SquaredL2(offset=-y), both),
        (fp.SquaredError(sparse.vstack([sparse.eye_array(n)] * 2), np.append(y - t, y + t)), both),
    ]:
        np.testing.assert_allclose(proved(objective, constraints).x, expected, atol=1e-9)


N = 100_000
GRID, NOISE = np.linspace(0, 1, N), np.random.default_rng(0).normal(size=N)
HILL, CONCAVE = -((GRID - 0.6) ** 2), [fp.AtMost(fp.Difference(2), 0)]


@pytest.mark.parametrize(
    ("y", "expected"),
    [
        (HILL, HILL),
        (np.full(N, 0.3), 0.3),
        (-HILL, np.polyval(np.polyfit(GRID, -HILL, 1), GRID)),
    ],
)
def test_long_fits_with_known_answers(y, expected):
    np.testing.assert_allclose(proved(fp.SquaredError(None, y), CONCAVE).x, expected, atol=1e-13)


@pytest.mark.parametrize("is_even", [True, False])
def test_a_long_noisy_fit_meets_the_conditions_and_ignores_a_level(is_even):
    x = GRID if is_even else np.sort(np.random.default_rng(1).random(N))
    constraints = CONCAVE if is_even else [fp.AtMost(divided(x)[1], 0)]
    y = (1e9 + np.sin(5 * x) + 0.1 * NOISE) - 1e9
    fit, far = (proved(fp.SquaredError(None, y + level), constraints).x for level in (0, 1e9))
    np.testing.assert_allclose(far - 1e9, fit, atol=1e-6)
    # The residuals are orthogonal to lines and to the fit, and no concave ramp would gain.
    np.testing.assert_allclose((y - fit) @ np.column_stack([x**0, x, fit]), 0, atol=1e-8)
    assert max((y - fit) @ np.minimum(x, knot) for knot in x[::500]) < 1e-8


def test_a_long_answer_can_be_certified():
    problem = fp.Problem(fp.SquaredError(None, GRID + NOISE), [fp.AtLeast(fp.Difference(1), 0)])
    assert problem.certify(optimize.isotonic_regression(GRID + NOISE).x).optimal
    assert not problem.certify(GRID).optimal


def test_a_wild_value_leaves_the_rest_of_a_monotone_fit_exact():
    y = GRID[::100] + 0.1 * NOISE[::100]
    found = proved(fp.SquaredError(None, np.append(y, 1e13)), [fp.AtLeast(fp.Difference(1), 0)])
    np.testing.assert_allclose(found.x[:-1], optimize.isotonic_regression(y).x, atol=1e-12)


def test_the_bound_holds_for_wrong_points_and_duals():
    y = HILL[::100] + 0.1 * NOISE[::100]
    problem = fp.Problem(fp.SquaredError(None, y), CONCAVE)
    best, program = problem.solve(), problem.form.program
    u = best.multipliers[0]
    for theta in (best.x + 1e-3, 0.99 * best.x, HILL[::100]):
        for dual in (u, 0 * u, -u, u + 1):
            point = program.loss.at(theta)
            point.duals = [Dual(dual)]
            bound = shaped_bound(program, point, 1e-8)
            assert bound.lower <= best.objective * (1 + 1e-12)
            assert bound.gap > 1e-8


def test_other_programs_on_differences_go_to_other_solvers():
    y = np.array([3.0, 1, 2, 0, 5, 4])
    slopes = divided(np.arange(6.0))[0]
    for constraints, expected in [
        ([fp.AtLeast(slopes[:4], 0)], [1.5, 1.5, 1.5, 1.5, 5, 4]),
        ([fp.AtLeast(slopes, 2)], np.arange(6) * 2 - 2.5),
        (
            [fp.AtLeast(fp.Difference(2), 0), fp.Box([0, 0, 9, 0, 0, 0])],
            9 + (np.arange(6) - 2) * -12 / 19,
        ),
    ]:
        found = fp.minimize(fp.SquaredError(None, y), constraints)
        assert found.solver != "shape"
        np.testing.assert_allclose(found.x, expected, atol=1e-6)


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("most", [np.inf, 1.0])
@pytest.mark.parametrize(("loss", "link"), [(fp.Logistic, special.logit), (fp.Poisson, np.log)])
def test_a_monotone_likelihood_pools_as_least_squares_does(loss, link, most, sign):
    rng = np.random.default_rng(0)
    y = 1.0 * (rng.random(20_000) < np.linspace(0.05, 0.95, 20_000))
    y[[0, -1]] = 1, 0
    y, weights = y[::sign], rng.uniform(0.5, 2, len(y))
    rules = [*held([fp.Difference(1)], [sign]), fp.Box(-most, most)]
    means = optimize.isotonic_regression(y, weights=weights, increasing=sign > 0).x
    found = fp.minimize(loss(None, y, weights=weights), rules)
    assert (found.status, found.solver) == ("optimal", "shape")
    assert found.x == pytest.approx(np.clip(link(means), -most, most), abs=1e-9)


def test_a_monotone_logistic_fit_names_the_ends_that_run_off():
    with pytest.raises(fp.UnboundedError, match=r"column 0, column 1(,| and) column 6"):
        fp.minimize(fp.Logistic(None, [0, 0, 1, 0, 1, 0, 1]), fp.AtLeast(fp.Difference(1), 0))
