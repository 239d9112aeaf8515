"""Random models in random spellings agree with Clarabel; anything else is left to CVXPY."""

import cvxpy as cp
import numpy as np
import pytest
from scipy import sparse

import fitproof.cvxpy
from fitproof.cvxpy import explain, translation

N, P = 30, 8


def losses(eta, y, labels, counts, w):
    r, signs = eta - y, 2 * labels - 1
    margins = cp.multiply(signs, eta)
    return [
        cp.sum_squares(r),
        cp.norm(-r) ** 2 / 3,
        cp.sum(cp.square(y - eta)),
        cp.mean(r**2),
        w @ cp.square(r),
        cp.square(cp.norm2(r)),
        cp.quad_over_lin(r, 4),
        cp.norm(r, 2),
        cp.norm1(r),
        cp.sum(cp.abs(r)),
        cp.sum(cp.multiply(w, cp.abs(r))),
        cp.sum(cp.huber(r, 0.7)),
        9 * cp.norm_inf(r),
        cp.max(cp.abs(r)) * 9,
        cp.sum(cp.pos(1 - margins)),
        cp.sum(cp.maximum(0, 1 - margins)),
        cp.sum(cp.neg(margins - 2)),
        cp.sum_squares(cp.pos(1 - margins)),
        cp.sum(cp.logistic(-margins)),
        cp.sum(cp.logistic(eta) - cp.multiply(labels, eta)),
        cp.sum(cp.logistic(eta)) - labels @ eta,
        cp.sum(cp.exp(eta)) - counts @ eta,
        cp.sum(cp.maximum(0.3 * r, -0.7 * r)),
        cp.sum(cp.scalene(r, 0.2, 0.8)),
    ]


def penalties(x, rng):
    D, f = rng.normal(size=(3, P)), rng.uniform(0, 2, P)
    return [
        cp.norm1(x),
        cp.norm(x, 1),
        cp.sum(cp.abs(x)),
        f @ cp.abs(x),
        cp.norm1(cp.multiply(f, x)),
        cp.norm1(x[2:]),
        cp.sum_squares(x),
        cp.norm(x) ** 2,
        cp.quad_form(x, D.T @ D),
        cp.norm(x),
        cp.tv(x),
        cp.norm1(cp.diff(x)),
        cp.sum(cp.abs(x[:-1] - x[1:])),
        cp.norm1(cp.diff(x, 2)),
        cp.norm1(D @ x),
        cp.sum_squares(cp.cumsum(x)),
        cp.norm(x[:3]) + 2 * cp.norm(x[3:]),
        cp.norm(x[[5, 0]]) + cp.norm(x[1:3]),
        cp.norm_inf(x),
        cp.sum_squares(x - 1),
        cp.sum(cp.norm(cp.reshape(x, (2, 4), order="F"), 2, axis=0)),
        cp.mixed_norm(cp.reshape(x, (2, 4), order="C"), 2, 1),
        cp.sum(cp.hstack([cp.norm(x[:4]), cp.norm(x[4:])])),
    ]


def constraints(x, rng):
    A = rng.normal(size=(2, P))
    return [
        [x >= 0],
        [x <= 0.2, x >= -0.1],
        [-2 * x[:3] <= 0.1],
        [cp.abs(x) <= 0.2],
        [cp.norm_inf(x) <= 0.2],
        [cp.norm1(x) <= 0.5],
        [2 * cp.norm(x) <= 0.7],
        [cp.sum_squares(x) <= 0.1],
        [cp.sum(x) == 1],
        [A @ x == [0.1, 0]],
        [A @ x <= -0.1],
        [cp.diff(x) >= 0],
        [cp.norm(A @ x - 1) <= 0.5],
        [cp.tv(x) <= 0.3],
    ]


def cones(x, t):
    W = cp.reshape(x, (2, 4), order="F")
    return [
        cp.norm(X[:3] @ x - 1) <= X[3] @ x + t,
        cp.SOC(t + 1, x - 2),
        cp.SOC(t + np.arange(4), W - 2),
        cp.SOC(t + x[:2], W - 2, axis=1),
        cp.norm(W + 1, 2, axis=0) <= t,
        cp.norm1(x) + cp.norm(x) <= t + 1,
        cp.quad_form(x - 1, X.T @ X) <= t,
        cp.abs(x - 1) <= t,
        cp.norm_inf(x - 1) <= 2 * t,
    ]


def random_problem(seed):
    rng = np.random.default_rng(seed)

    def one_of(items):
        return items[rng.integers(len(items))]

    X, x, b = rng.normal(size=(N, P)), cp.Variable(P), cp.Variable()
    eta = one_of([X @ x, x @ X.T, sparse.csr_array(X) @ x, X[:, :3] @ x[:3] + X[:, 3:] @ x[3:]])
    eta = one_of([eta, eta + b, b + eta, eta - b, eta + 2 * b])
    data = (
        X[:, 0] + rng.normal(size=N),
        1.0 * (rng.random(N) < 0.5),
        rng.poisson(2, N),
        rng.uniform(0.5, 2, N),
    )
    weight = cp.Parameter(nonneg=True, value=rng.uniform(0.3, 2))
    terms = [one_of(losses(eta, *data)), 0.1 * cp.sum_squares(x), one_of([0, 3.5])]
    terms += [one_of([weight, 0.8]) * one_of(penalties(x, rng)) for _ in range(rng.integers(3))]
    total = sum(terms[k] for k in rng.permutation(len(terms))) * rng.uniform(0.2, 5)
    objective = one_of([cp.Minimize(total), cp.Maximize(-total)])
    return cp.Problem(objective, one_of([[], one_of(constraints(x, rng))]))


def agree(problem, duals=True):
    value = problem.solve(method="fitproof")
    assert problem.solver_stats.solver_name == "fitproof", explain(problem)
    assert (problem.status, problem.value) == ("optimal", value)
    ours = (
        [each.value for each in problem.variables()],
        [each.dual_value for each in problem.constraints],
    )
    tight = dict.fromkeys(("tol_gap_abs", "tol_gap_rel", "tol_feas"), 1e-10)
    assert value == pytest.approx(problem.solve("CLARABEL", **tight), rel=1e-6)
    for found, variable in zip(ours[0], problem.variables(), strict=True):
        assert np.shape(found) == variable.shape
        if variable.size > 1:
            np.testing.assert_allclose(found, variable.value, atol=3e-3)
    for found, constraint in zip(ours[1] * duals, problem.constraints, strict=False):
        assert np.shape(found) == constraint.shape
        np.testing.assert_allclose(found, constraint.dual_value, rtol=3e-3, atol=3e-3)


@pytest.mark.filterwarnings("ignore:Solution may be inaccurate")
@pytest.mark.parametrize("seed", range(250))
def test_random_models_agree_with_clarabel(seed):
    problem = random_problem(seed)
    if cp.__version__.startswith("1.6.") and not problem.is_dcp():
        pytest.skip("CVXPY 1.6 takes some singular semidefinite matrices for indefinite.")
    # Where a kink meets a constraint, several duals are right.
    is_smooth = not any(
        name in str(problem.objective) for name in ("norm1", "abs", "max", "min", "inf", "Pnorm")
    )
    agree(problem, is_smooth)


rng = np.random.default_rng(0)
X, y, Y = rng.normal(size=(N, P)), rng.normal(size=N), rng.normal(size=(5, 4))


@pytest.mark.parametrize("case", range(len(constraints(cp.Variable(P), rng))))
@pytest.mark.parametrize("sense", [cp.Minimize, lambda total: cp.Maximize(-total)])
def test_duals_match(case, sense):
    x, b = cp.Variable(P), cp.Variable()
    agree(
        cp.Problem(
            sense(cp.sum_squares(X @ (x - 1) + b - y)),
            constraints(x, np.random.default_rng(1))[case],
        )
    )


@pytest.mark.filterwarnings("ignore:Solution may be inaccurate")
@pytest.mark.parametrize("case", range(9))
def test_cones_and_their_duals_match(case):
    x, t = cp.Variable(P), cp.Variable()
    held = cones(x, t)[case]
    problem = cp.Problem(cp.Minimize(cp.sum_squares(X @ x - y) + 9 * t + t**2), [held])
    problem.solve(method="fitproof")
    ours = [each.value for each in held.dual_variables]
    agree(problem, duals=False)
    for found, expected in zip(ours, held.dual_variables, strict=True):
        assert np.squeeze(found).shape == np.squeeze(expected.value).shape
        np.testing.assert_allclose(found, expected.value, rtol=3e-3, atol=3e-3)


def test_entropies_match():
    p, q, prior = cp.Variable(5), cp.Variable(3), np.linspace(0.1, 0.3, 5)
    held = [cp.sum(p) == 1, np.arange(5) @ p >= 2.8]
    agree(cp.Problem(cp.Maximize(cp.sum(cp.entr(p))), held))
    agree(cp.Problem(cp.Maximize(cp.sum(cp.entr(p)) + cp.sum(cp.entr(q)) - q[0]), held))
    agree(cp.Problem(cp.Minimize(cp.sum(cp.rel_entr(p, prior))), held))
    agree(cp.Problem(cp.Minimize(2 * cp.sum(cp.kl_div(p, prior))), held))
    agree(cp.Problem(cp.Maximize(cp.sum(cp.entr(p)) / 50 - prior @ p), [*held, p <= 0.35]))
    agree(cp.Problem(cp.Minimize(prior @ p), [cp.sum(p) == 1, cp.sum(cp.entr(p)) >= 1]))


def test_whole_numbers_are_exact_and_agree_with_highs():
    is_open, vans = cp.Variable(4, boolean=True), cp.Variable((4, 5), integer=True)
    sent, costs = cp.Variable((4, 5), nonneg=True), np.abs(Y.T)
    problem = cp.Problem(
        cp.Minimize(3 * cp.sum(is_open) + cp.sum(vans) + cp.sum(cp.multiply(costs, sent))),
        [cp.sum(sent, axis=0) == 3.3, sent <= 2 * vans, cp.sum(sent, axis=1) <= 7 * is_open],
    )
    value = problem.solve(method="fitproof", tol=1e-8)
    assert (problem.solver_stats.solver_name, problem.status) == ("fitproof", "optimal")
    assert set(is_open.value) == {0, 1}
    assert (vans.value == np.round(vans.value)).all()
    assert value == pytest.approx(problem.solve("SCIPY", scipy_options={"mip_rel_gap": 0}))


def test_whole_numbers_are_searched_to_cvxpys_gap_unless_tol_insists():
    rng = np.random.default_rng(3)
    taken, sizes = cp.Variable(12, boolean=True), rng.integers(10_000, 20_000, 12)
    problem = cp.Problem(cp.Maximize(sizes @ taken), [sizes @ taken <= sizes.sum() // 2])
    sums = (np.arange(2**12)[:, None] >> np.arange(12) & 1) @ sizes
    best = sums[sums <= sizes.sum() // 2].max()
    for asked, tol in [(None, 1e-4), (1e-2, 1e-2), (1e-8, 1e-8)]:
        value = problem.solve(method="fitproof", tol=asked)
        proof = problem.solver_stats.extra_stats["solution"].certificate
        assert (problem.status, proof.tol) == ("optimal", tol)
        assert (best - value) / value <= proof.gap + 1e-15 <= tol


def test_constraints_written_in_a_loop_keep_their_own_duals():
    x = cp.Variable(P)
    held = [X[k] @ x <= -0.3 for k in range(2)] + [X[4:6] @ x == 1, cp.norm(x) <= 9, x[0] == 0.5]
    agree(cp.Problem(cp.Minimize(cp.sum_squares(x - 1)), [*held, cp.abs(X[6:8] @ x) <= 0.1]))


@pytest.mark.parametrize("size", [3, 50])
def test_a_norm_beside_a_cost_is_exact_to_rounding(size):
    """The best w on the ball ‖w - 1‖ ≤ t, at a price of t², is 1 - c/2."""
    w, t, c = cp.Variable(size), cp.Variable(), np.linspace(-1, 2, size)
    problem = cp.Problem(cp.Minimize(c @ w + t**2), [cp.norm(w - 1) <= t])
    problem.solve(method="fitproof")
    np.testing.assert_allclose(w.value, 1 - c / 2, rtol=0, atol=1e-13)
    assert problem.constraints[0].dual_value == pytest.approx(np.linalg.norm(c), rel=1e-13)


@pytest.mark.filterwarnings("ignore:Solution may be inaccurate")
def test_a_portfolio_that_pays_for_its_deviation_is_proved():
    rng = np.random.default_rng(0)
    F, mean, w = rng.normal(size=(55, 50)) / 50**0.5, rng.random(50), cp.Variable(50)
    agree(cp.Problem(cp.Maximize(mean @ w - 2 * cp.norm(F @ w)), [cp.sum(w) == 1, w >= 0]))


def test_whole_numbers_beside_squares_need_no_other_solver():
    whole, target = cp.Variable(3, integer=True), np.array([0.4, -2.7, 5.1])
    problem = cp.Problem(cp.Minimize(cp.sum_squares(whole - target)), [cp.sum(whole) == 3])
    assert problem.solve(method="fitproof") == pytest.approx(0.46)
    assert whole.value.tolist() == [1, -3, 5]


def test_a_concave_fit_reaches_its_specialist():
    v = cp.Variable(N)
    problem = cp.Problem(cp.Minimize(cp.sum_squares(v - y)), [cp.diff(v, 2) <= 0])
    agree(problem)
    assert "with shape" in explain(problem)


def test_matrices_and_declared_bounds():
    W, S, u, v = (
        cp.Variable((5, 4)),
        cp.Variable((4, 4), PSD=True),
        cp.Variable(P, nonneg=True),
        cp.Variable(P, bounds=[-0.1, 0.1]),
    )
    known = rng.random(Y.shape) < 0.7
    for objective, held in [
        (cp.sum_squares(W - Y) + 2 * cp.normNuc(W), []),
        (cp.norm(X[:, :5] @ W - X[:, 4:], "fro") ** 2 + 5 * cp.norm(W, "nuc"), []),
        (cp.normNuc(W), [W[known] == Y[known]]),
        (cp.sum_squares(W @ Y.T - np.eye(5)) + cp.sum(cp.abs(W.T)), [W[0] >= 0.1]),
        (cp.sum_squares(W - Y) + cp.tv(W), []),
        (cp.sum_squares(S - Y[:4]), [cp.trace(S) == 1]),
        (cp.sum_squares(X @ u - y) + cp.sum_squares(X @ v + X @ u - 1), []),
    ]:
        agree(cp.Problem(cp.Minimize(objective), held))


def test_parameters_are_read_at_each_solve_and_zeros_are_exact():
    x, b, weight = cp.Variable(P), cp.Variable(), cp.Parameter(nonneg=True)
    problem = cp.Problem(cp.Minimize(cp.sum_squares(X @ x + b - y) + weight * cp.norm1(x)))
    counts = []
    for weight.value in (0.0, 8.0, 1e3):
        problem.solve(method="fitproof")
        counts.append(np.count_nonzero(x.value))
    assert P == counts[0] > counts[1] > counts[2] == 0
    assert b.value == pytest.approx(y.mean())
    assert "+ b" in explain(problem)


def test_only_what_holds_a_parameter_changes_between_solves():
    x, start, price = cp.Variable(P), cp.Parameter(), cp.Parameter(P)
    twice, held = cp.sum(cp.logistic(X @ x)) - (y > 0) @ (X @ x), cp.abs(cp.diff(x)) <= 0.1
    cost = cp.sum_squares(x) + twice + twice + price @ x
    problem = cp.Problem(cp.Minimize(cost), [held, x[0] == start, held])
    for start.value, price.value in [(0.0, X[0]), (1.0, X[0]), (1.0, X[1])]:
        agree(problem, duals=False)


@pytest.mark.parametrize("noise", [0, 1])
def test_one_norm_of_many_rows_gives_least_squares(noise):
    rng = np.random.default_rng(5)
    A, x, b = rng.normal(size=(300, 4)), cp.Variable(4), cp.Variable()
    target = A @ [1, 2, 3, 4] + 5 + noise * rng.normal(size=300)
    cp.Problem(cp.Minimize(3 * cp.norm(A @ x + b - target))).solve(method="fitproof")
    expected = np.linalg.lstsq(np.column_stack([A, np.ones(300)]), target)[0]
    np.testing.assert_allclose([*x.value, b.value], expected, rtol=1e-9)


@pytest.mark.parametrize(
    ("penalty", "solver"),
    [
        (cp.norm1, "_descent"),
        (lambda x: cp.norm1(x) + cp.tv(x), "fused"),
        (lambda x: cp.norm(x[4:]) + cp.norm(x[:4]), "block_descent"),
    ],
)
def test_the_usual_models_reach_their_specialists(penalty, solver):
    x = cp.Variable(P)
    problem = cp.Problem(cp.Minimize(cp.sum_squares(y - X @ x) + penalty(x)))
    assert solver in explain(problem)
    problem.solve(method="fitproof")
    assert problem.solver_stats.extra_stats["solution"].solver.endswith(solver)


x, wide, square = cp.Variable(P), cp.Variable(600), cp.Variable((8, 8))
floor = cp.Parameter(value=1.0)


@pytest.mark.parametrize(
    ("objective", "held", "words"),
    [
        (cp.norm(X @ x - y, 3), [], "not one of fitproof's terms"),
        (cp.sum_squares(X @ x - y) - cp.sum(cp.log(x)), [], "log"),
        (-cp.sum(cp.entr(x[:3])) + cp.sum_squares(x), [], "all the variables"),
        (cp.sum(wide), [cp.norm(wide[1:] - 1) <= wide[0] / 99], "quicker on a general cone"),
        (cp.sum(wide), [wide >= 0, *(wide[k] >= 1 for k in range(101))], "separate constraints"),
        (cp.sum(x), [cp.norm1(x - k / 99) <= 5 for k in range(21)], "so many cones"),
        (cp.sum(x), [x[k % P] >= floor for k in range(13)], "parameters among"),
        (cp.sum(x) + 9 * x[0], [cp.SOC(x[0], x[1:])], "tip of a cone"),
        (cp.sum_squares(x), [x >= 1, x <= 0], "No point meets"),
    ],
)
def test_anything_else_goes_to_cvxpy_and_says_why(objective, held, words, capsys):
    problem = cp.Problem(cp.Minimize(objective), held)
    value, status = problem.solve(method="fitproof"), problem.status
    assert words in explain(problem)
    assert problem.solver_stats.solver_name != "fitproof"
    assert (value, status) == (pytest.approx(problem.solve(warm_start=False)), problem.status)


def test_cvxpys_own_errors_come_through():
    with pytest.raises(cp.error.DCPError):
        cp.Problem(cp.Maximize(cp.norm1(x))).solve(method="fitproof")
    with pytest.raises(cp.error.ParameterError):
        cp.Problem(cp.Minimize(cp.norm1(x - cp.Parameter(P)))).solve(method="fitproof")


def test_a_misreading_cannot_pass(monkeypatch):
    problem = cp.Problem(cp.Minimize(cp.sum_squares(X @ x - y) + cp.norm1(x)), [x >= -0.05])
    expected, parts_of, read = problem.solve(), translation.parts_of, translation.read
    for name, wrong in [
        ("parts_of", lambda expression, weights: parts_of(expression, 2 * weights)),
        ("read", lambda _, joins: read(x >= -1, joins)),
        ("read", lambda c, joins: fitproof.cvxpy.constraints.Reading(c, read(x >= 0.1, True).rows)),
    ]:
        problem = cp.Problem(problem.objective, problem.constraints)
        with monkeypatch.context() as patch:
            patch.setattr(translation, name, wrong)
            assert problem.solve(method="fitproof") == pytest.approx(expected, rel=1e-4)
        assert "did not confirm" in explain(problem)


def test_entries_outside_a_mask_are_left_out():
    W, mask = cp.Variable(Y.shape), 1.0 * (np.arange(20).reshape(Y.shape) % 9 > 0)
    misses = cp.multiply(mask, W - Y)
    for objective, held in [(0, [misses == 0]), (cp.sum_squares(misses), [])]:
        problem = cp.Problem(cp.Minimize(cp.normNuc(W) + objective), held)
        assert "declined    singular_values" not in explain(problem)
        agree(problem)


@pytest.mark.parametrize(
    ("objective", "held", "options", "least"),
    [
        (cp.normNuc(square), [square[0] == X[0]], {}, np.linalg.norm(X[0])),
        (cp.sum_squares(x), [x[k % P] >= floor for k in range(13)], {}, P),
        (cp.sum(x), [x[k % P] >= floor for k in range(13)], {"tol": 1e-8}, P),
    ],
)
def test_what_cvxpy_would_solve_to_fewer_digits_stays(objective, held, options, least):
    problem = cp.Problem(cp.Minimize(objective), held)
    assert problem.solve(method="fitproof", **options) == pytest.approx(least, rel=1e-7)
    assert problem.solver_stats.solver_name == "fitproof"


def test_a_maximum_is_explained_as_one():
    problem = cp.Problem(cp.Maximize(X[0] @ x - 2 * cp.sum_squares(x)), [cp.sum(x) == 1])
    assert explain(problem).startswith("maximise    c·w - 2")
    problem.solve(method="fitproof")
    assert "as: maximise c·w - 2" in explain(problem)


def test_a_sum_held_at_zero_is_confirmed():
    agree(cp.Problem(cp.Minimize(cp.sum_squares(X @ x - y)), [cp.sum(x) == 0, X[:2] @ x == 0]))


def test_a_convex_surface_with_many_right_slopes_is_proved():
    f, slopes, at = cp.Variable(N), cp.Variable((N, 2)), X[:, :2]
    held = [f >= f[k] + (at - at[k]) @ slopes[k] for k in range(N)]
    problem = cp.Problem(cp.Minimize(cp.sum_squares(f - (at**2).sum(axis=1) - y)), held)
    value = problem.solve(method="fitproof")
    assert "with quadratic_fit" in explain(problem)
    assert value == pytest.approx(problem.solve("CLARABEL"), rel=1e-6)


@pytest.mark.parametrize("apart", [1e-3, 1e-7])
def test_columns_too_alike_for_a_gram_matrix_still_give_the_best_fit(apart):
    """The constraints leave the second coefficient alone, and only it tells the columns apart."""
    A, w = np.column_stack([X[:, 0], X[:, 0] + apart * X[:, 1], X[:, 2]]), cp.Variable(3)
    problem = cp.Problem(cp.Minimize(cp.sum_squares(A @ w - y)), [w[0] + w[1] + w[2] == 1])
    B = np.column_stack([X[:, 1], X[:, 2] - X[:, 0]])
    least = np.linalg.lstsq(B, y - X[:, 0])[1][0]
    assert problem.solve(method="fitproof") == pytest.approx(least, rel=1e-7)


@pytest.mark.parametrize("axis", [0, 1])
def test_running_totals_beside_whole_numbers(axis):
    made, runs = cp.Variable((4, 5), nonneg=True), cp.Variable((4, 5), boolean=True)
    stock = cp.cumsum(made - np.abs(Y.T), axis=axis)
    cost = 2 * cp.sum(runs) + cp.sum(stock) + cp.sum(cp.pos(runs[1:] - runs[:-1]))
    problem = cp.Problem(cp.Minimize(cost), [stock >= 0, made <= 9 * runs])
    value = problem.solve(method="fitproof", tol=1e-8)
    assert problem.solver_stats.solver_name == "fitproof"
    assert value == pytest.approx(problem.solve("SCIPY", scipy_options={"mip_rel_gap": 0}))


def test_the_terms_of_a_loop_are_joined_and_follow_their_parameters():
    x, u, first = cp.Variable((2, 7)), cp.Variable(6), cp.Parameter(2)
    weight, Q = cp.Parameter(nonneg=True), np.array([[2, 0.5], [0.5, 1]])
    steps = [x[:, t + 1] == Q @ x[:, t] / 2 + np.array([0, 1]) * u[t] for t in range(6)]
    costs = [cp.quad_form(x[:, t] - 1, Q) + t * cp.square(u[t]) + u[t] / 9 for t in range(6)]
    charges = sum(weight * cp.abs(u[t]) for t in range(6))
    problem = cp.Problem(cp.Minimize(sum(costs) + charges), [*steps, x[:, 0] == first])
    for weight.value, first.value in [(0.1, [1, -2]), (0.1, [3, 0]), (2.0, [3, 0])]:
        agree(problem)
