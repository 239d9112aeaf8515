"""The general fallback, against CVXPY models written here."""

import warnings

import cvxpy as cp
import numpy as np
import pytest
from scipy import sparse

import fitproof as fp
from fitproof.solvers.splitting.blocks import block_of

N, P = 40, 8
GROUPS = np.array([0, 0, 0, 1, 1, 2, 2, 3])


def data(seed=0):
    random = np.random.default_rng(seed)
    X = random.standard_normal((N, P))
    return X, X @ random.standard_normal(P) / 3 + random.standard_normal(N)


def losses(X, y, eta):
    signs, counts, r = np.sign(y), np.round(np.abs(y)), eta - y
    return {
        "squared": (fp.SquaredError(X, y), cp.sum_squares(r) / 2),
        "absolute": (fp.AbsoluteError(X, y), cp.norm1(r)),
        "max": (10 * fp.MaxError(X, y), 10 * cp.norm_inf(r)),
        "huber": (fp.Huber(X, y, 0.5), cp.sum(cp.huber(r, 0.5)) / 2),
        "hinge": (fp.Hinge(X, signs), cp.sum(cp.pos(1 - cp.multiply(signs, eta)))),
        "logistic": (fp.Logistic(X, signs), cp.sum(cp.logistic(-cp.multiply(signs, eta)))),
        "poisson": (fp.Poisson(X, counts), cp.sum(cp.exp(eta)) - counts @ eta),
    }


def penalties(w):
    groups = sum(np.sqrt((k == GROUPS).sum()) * cp.norm(w[k == GROUPS]) for k in range(4))
    return {
        "l1": (fp.L1(), cp.norm1(w)),
        "group": (fp.GroupL2(GROUPS), groups),
        "tv": (fp.TV(), cp.tv(w)),
        "ridge": (fp.SquaredL2(), cp.sum_squares(w)),
    }


def constraints(w):
    A, b = np.arange(2 * P).reshape(2, P) % 3 - 0.5, np.array([0.01, -0.02])
    limits = {name: (ours <= 0.3, theirs <= 0.3) for name, (ours, theirs) in penalties(w).items()}
    return limits | {
        "equal": (fp.Equal(A, b), A @ w == b),
        "at_most": (fp.AtMost(A, b), A @ w <= b),
        "box": (fp.Box(-0.1, 0.1), cp.abs(w) <= 0.1),
    }


def agrees(solution, model):
    least = model.solve("CLARABEL")
    assert (solution.status, solution.solver) == ("optimal", "primal_dual")
    assert solution.objective == pytest.approx(least, rel=2e-6)
    assert solution.certificate.lower_bound <= least + 2e-6 * abs(least)


@pytest.mark.parametrize("spread", [0, 2])
@pytest.mark.parametrize(
    ("loss", "penalty", "constraint"),
    [
        ("squared", "tv", "group"),
        ("absolute", "group", "equal"),
        ("max", "ridge", "tv"),
        ("huber", "l1", "ridge"),
        ("hinge", "tv", "box"),
        ("logistic", "group", "at_most"),
        ("poisson", "tv", "l1"),
    ],
)
def test_combinations_agree_with_cvxpy(loss, penalty, constraint, spread):
    (X, y), scale = data(), np.logspace(-spread, spread, P)
    scaled, b = cp.Variable(P), cp.Variable()
    w = cp.multiply(scaled, 1 / scale)
    f, h = losses(X * scale, y, X @ scaled + b)[loss], penalties(w)[penalty]
    ours, theirs = constraints(w)[constraint]
    solution = fp.minimize(f[0] + 2 * h[0], [ours], True, solver="primal_dual")
    agrees(solution, cp.Problem(cp.Minimize(f[1] + 2 * h[1]), [theirs]))


@pytest.mark.parametrize("loss", ["squared", "absolute", "max", "logistic"])
def test_a_limit_on_a_loss_reports_its_multiplier(loss):
    (X, y), w = data(), cp.Variable(P)
    ours, theirs = losses(X, y, X @ w)[loss]
    least = cp.Problem(cp.Minimize(theirs)).solve("CLARABEL")
    w.value = np.zeros(P)
    limit = (least + theirs.value) / 2
    held = theirs <= limit
    solution = fp.minimize(fp.L1(), [ours <= limit], solver="primal_dual")
    agrees(solution, cp.Problem(cp.Minimize(cp.norm1(w)), [held]))
    assert solution.multipliers[0] == pytest.approx(held.dual_value, rel=1e-3)
    assert np.array_equal(solution.x == 0, np.abs(w.value) < 1e-6)


def test_groups_and_bounds_are_exact():
    y = np.array([3.0, 4.0, 0.0, 0.1, -0.2, 9.0, 0.0, 0.5])
    objective = fp.SquaredError(None, y) + fp.GroupL2(GROUPS)
    x = fp.minimize(objective, [fp.Box(-5, 5)], solver="primal_dual").x
    assert x[:3] == pytest.approx(y[:3] * (1 - np.sqrt(3) / 5), abs=1e-7)
    assert (x[3], x[4], x[5], x[7]) == (0, 0, 5, 0)


@pytest.mark.parametrize("kind", ["cox", "multinomial"])
def test_coupled_losses_agree_with_coordinate_descent(kind):
    X, y = data()
    cox = fp.Cox(X, np.exp(-y), np.arange(N) % 4 > 0)
    objective = (cox if kind == "cox" else fp.Multinomial(X, np.digitize(y, [-1, 0.5]))) + fp.L1()
    ours, other = fp.minimize(objective, solver="primal_dual"), fp.minimize(objective)
    assert ours.status == "optimal"
    assert other.solver != ours.solver
    assert ours.x == pytest.approx(other.x, abs=1e-6)


@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_rescaling_the_response_rescales_the_answer(unit):
    X, y = data()
    plain, scaled = (
        fp.minimize(fp.AbsoluteError(X, s * y) + fp.TV(), [fp.L2() <= s / 2], solver="primal_dual")
        for s in (1.0, unit)
    )
    assert scaled.status == "optimal"
    assert scaled.x / unit == pytest.approx(plain.x, abs=1e-6)


def test_too_many_columns_to_factor():
    random = np.random.default_rng(0)
    X = sparse.random_array((3000, 1600), density=0.003, rng=random, format="csr")
    y, w = X @ np.repeat([0.0, 2.0], 800) + random.standard_normal(3000), cp.Variable(1600)
    objective = fp.SquaredError(X, y) + 0.2 * fp.TV()
    solution = fp.minimize(objective, [fp.L2() <= 40], solver="primal_dual")
    model = cp.Minimize(cp.sum_squares(X @ w - y) / 2 + 0.2 * cp.tv(w))
    agrees(solution, cp.Problem(model, [cp.norm(w) <= 40]))


def test_it_ends_by_itself_where_there_is_no_answer():
    X, y = data()
    with pytest.raises(fp.InfeasibleError):
        fp.minimize(fp.L1(), [fp.SquaredError(X, y) <= 1e-3], solver="primal_dual")
    with pytest.raises(fp.UnboundedError):
        fp.minimize(fp.Linear(np.ones(P)) + fp.TV(), solver="primal_dual")


def test_a_tolerance_past_rounding_ends_with_a_true_bound():
    (X, y), w = data(), cp.Variable(P)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", fp.StoppedWarning)
        solution = fp.minimize(fp.AbsoluteError(X, y) + fp.L2(), solver="primal_dual", tol=1e-30)
    least = cp.Problem(cp.Minimize(cp.norm1(X @ w - y) + cp.norm(w))).solve("CLARABEL")
    assert solution.certificate.lower_bound == pytest.approx(least, rel=1e-7)


@pytest.mark.parametrize("is_limit", [False, True])
@pytest.mark.parametrize("name", ["absolute", "max", "huber", "group"])
def test_a_bend_is_the_derivative_of_its_slope(name, is_limit):
    (X, y), w, random = data(), cp.Variable(P), np.random.default_rng(1)
    term = (losses(X, y, X @ w) | penalties(w))[name][0]
    squared = fp.SquaredError(X, y)
    problem = fp.Problem(squared, [term <= 1]) if is_limit else fp.Problem(squared + 0.5 * term)
    block = block_of(problem.form.program.pieces[0], np.zeros(P))
    z, move = 2 * random.standard_normal((2, len(block.u)))
    change = (block.slope(z + 1e-6 * move) - block.slope(z - 1e-6 * move)) / 2e-6
    assert block.bend(z).times(move) == pytest.approx(change, abs=1e-6)
