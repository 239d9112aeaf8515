"""Nuclear, Rank and PositiveSemidefinite, against CVXPY and closed forms."""

import cvxpy as cp
import numpy as np
import pytest
from scipy import sparse

import fitproof as fp

rng = np.random.default_rng(0)
Y = rng.normal(size=(7, 2)) @ rng.normal(size=(2, 5)) + 0.3 * rng.normal(size=(7, 5))
KNOWN = rng.random(Y.shape) < 0.7
PICK = sparse.eye_array(Y.size, format="csr")[KNOWN.ravel()]
X, B = rng.normal(size=(30, 7)), rng.normal(size=(60, 35))
TARGETS, LABELS = X @ Y + rng.normal(size=(30, 5)), B @ Y.ravel() > 0
S = rng.normal(size=(6, 6))
S += S.T


def flat(W):
    return cp.vec(W, order="C")


def squares(r):
    return cp.sum_squares(r) / 2


NUCLEAR = {
    "denoise": (
        fp.SquaredError(None, Y) + fp.Nuclear(),
        [],
        lambda W: (squares(W - Y) + cp.normNuc(W), []),
    ),
    "robust": (
        0.4 * fp.AbsoluteError(None, Y) + fp.Nuclear(),
        [],
        lambda W: (0.4 * cp.sum(cp.abs(W - Y)) + cp.normNuc(W), []),
    ),
    "huber": (
        3 * fp.Huber(None, Y, 0.2) + fp.Nuclear(),
        [],
        lambda W: (1.5 * cp.sum(cp.huber(W - Y, 0.2)) + cp.normNuc(W), []),
    ),
    "noisy": (
        fp.SquaredError(None, Y, weights=1.0 * KNOWN) + 0.5 * fp.Nuclear(),
        [],
        lambda W: (squares(cp.multiply(KNOWN, W - Y)) + 0.5 * cp.normNuc(W), []),
    ),
    "exact": (
        fp.Nuclear(),
        [fp.Equal(PICK, Y[KNOWN])],
        lambda W: (cp.normNuc(W), [PICK @ flat(W) == Y[KNOWN]]),
    ),
    "tasks": (
        fp.SquaredError(X, TARGETS) + 9 * fp.Nuclear(),
        [],
        lambda W: (squares(X @ W - TARGETS) + 9 * cp.normNuc(W), []),
    ),
    "logistic": (
        fp.Logistic(B, LABELS) + 3 * fp.Nuclear(),
        [],
        lambda W: (
            cp.sum(cp.logistic(-cp.multiply(2 * LABELS - 1, B @ flat(W)))) + 3 * cp.normNuc(W),
            [],
        ),
    ),
    "sparse too": (
        fp.SquaredError(None, Y) + fp.Nuclear() + 0.3 * fp.L1(),
        [],
        lambda W: (squares(W - Y) + cp.normNuc(W) + 0.3 * cp.sum(cp.abs(W)), []),
    ),
    "bounded": (
        fp.SquaredError(None, Y) + fp.Nuclear(),
        [fp.NonNegative()],
        lambda W: (squares(W - Y) + cp.normNuc(W), [W >= 0]),
    ),
    "ball": (
        fp.SquaredError(X, TARGETS),
        [fp.Nuclear() <= 4],
        lambda W: (squares(X @ W - TARGETS), [cp.normNuc(W) <= 4]),
    ),
    "budget": (
        fp.Nuclear(),
        [fp.SquaredError(None, Y) <= 2],
        lambda W: (cp.normNuc(W), [squares(W - Y) <= 2]),
    ),
}
DIAGONAL = sparse.eye_array(36, format="csr")[::7]
SEMIDEFINITE = {
    "nearest": (fp.SquaredError(None, S), [], lambda W: (squares(W - S), [])),
    "correlation": (
        fp.SquaredError(None, S),
        [fp.Equal(DIAGONAL, 1)],
        lambda W: (squares(W - S), [cp.diag(W) == 1]),
    ),
    "cut": (fp.Linear(S), [fp.Equal(DIAGONAL, 1)], lambda W: (cp.trace(S @ W), [cp.diag(W) == 1])),
    "sparse": (
        fp.SquaredError(None, S) + 0.3 * fp.L1(),
        [],
        lambda W: (squares(W - S) + 0.3 * cp.sum(cp.abs(W)), []),
    ),
    "absolute": (fp.AbsoluteError(None, S), [], lambda W: (cp.sum(cp.abs(W - S)), [])),
    "low rank": (
        fp.SquaredError(None, S) + fp.Nuclear(),
        [],
        lambda W: (squares(W - S) + cp.trace(W), []),
    ),
}


def check(solution, W, model):
    objective, constraints = model(W)
    best = cp.Problem(cp.Minimize(objective), constraints).solve("CLARABEL")
    assert solution.status == "optimal"
    assert solution.objective == pytest.approx(best, rel=solution.certificate.tol + 1e-7)
    assert solution.certificate.lower_bound <= best + 1e-7 * abs(best)
    W.value = solution.x
    assert objective.value == pytest.approx(solution.objective, rel=1e-7)
    assert all(np.max(each.violation()) < 1e-7 for each in constraints)


@pytest.mark.parametrize("solver", [None, "clarabel", "primal_dual"])
@pytest.mark.parametrize("name", NUCLEAR)
def test_nuclear_norm(name, solver):
    objective, constraints, model = NUCLEAR[name]
    solution = fp.minimize(objective, constraints, shape=Y.shape, solver=solver)
    check(solution, cp.Variable(Y.shape), model)
    assert solution.certificate.tol in (1e-5, 1e-3)


@pytest.mark.parametrize("solver", [None, "primal_dual"])
@pytest.mark.parametrize("name", SEMIDEFINITE)
def test_semidefinite(name, solver):
    objective, constraints, model = SEMIDEFINITE[name]
    solution = fp.minimize(
        objective, [*constraints, fp.PositiveSemidefinite()], shape=S.shape, solver=solver
    )
    assert np.linalg.eigvalsh(solution.x)[0] > -1e-8
    W = cp.Variable(S.shape, symmetric=True)
    check(solution, W, lambda W: (model(W)[0], [*model(W)[1], W >> 0]))


@pytest.mark.parametrize("unit", [1e-9, 1, 1e9])
@pytest.mark.parametrize("solver", [None, "clarabel", "primal_dual"])
def test_the_nuclear_norm_shrinks_singular_values_and_leaves_an_exact_rank(solver, unit):
    left, sizes, right = np.linalg.svd(Y, full_matrices=False)
    solution = fp.minimize(
        fp.SquaredError(None, unit * Y) + 1.5 * unit * fp.Nuclear(), solver=solver, tol=1e-10
    )
    np.testing.assert_allclose(
        solution.x / unit, (left * np.maximum(sizes - 1.5, 0)) @ right, atol=1e-4
    )
    assert np.linalg.matrix_rank(solution.x, rtol=1e-12) == (sizes > 1.5).sum()


def test_a_perturbed_answer_is_not_certified():
    for objective, _, _ in (NUCLEAR["robust"], NUCLEAR["tasks"]):
        problem = fp.Problem(objective)
        x = problem.solve().x
        assert problem.certify(x, tol=1e-4).optimal
        assert not problem.certify(x + 0.05).optimal


def test_a_path_runs_from_zero_to_full_rank():
    for loss in (fp.SquaredError(None, Y), fp.SquaredError(X, TARGETS)):
        for penalty in (fp.Nuclear(), fp.Rank()):
            path = fp.path(loss, penalty)
            ranks = [np.linalg.matrix_rank(x, tol=1e-4) for x in path.x]
            assert (path.status, ranks[0], ranks) == ("optimal", 0, sorted(ranks))
            assert ranks[-1] > 2


def test_semidefinite_problems_with_no_answer():
    with pytest.raises(fp.InfeasibleError, match="PositiveSemidefinite"):
        fp.minimize(fp.SquaredError(None, S), [fp.PositiveSemidefinite(), fp.Equal(DIAGONAL, -1)])
    with pytest.raises(fp.UnboundedError):
        fp.minimize(fp.Linear(S), [fp.PositiveSemidefinite()])


def test_the_best_matrix_of_a_rank_is_proved():
    sizes = np.linalg.svd(Y, compute_uv=False)
    limited = fp.minimize(fp.SquaredError(None, Y), [fp.Rank() <= 2])
    assert (limited.status, limited.objective) == (
        "optimal",
        pytest.approx(sizes[2:] @ sizes[2:] / 2),
    )
    priced = fp.minimize(fp.SquaredError(None, Y) + 0.3 * fp.Rank())
    assert priced.objective == pytest.approx(np.minimum(sizes**2 / 2, 0.3).sum())


def test_reduced_rank_regression_agrees_with_the_general_descent():
    exact = fp.minimize(fp.SquaredError(X, TARGETS) + 2 * fp.SquaredL2(), [fp.Rank() <= 2])
    spelt_out = fp.SquaredError(np.kron(X, np.eye(5)), TARGETS.ravel()) + 2 * fp.SquaredL2()
    descent = fp.minimize(spelt_out, [fp.Rank() <= 2], shape=Y.shape)
    assert (exact.status, descent.status) == ("optimal", "local")
    np.testing.assert_allclose(descent.x, exact.x, atol=1e-6)


def test_a_rank_limit_completes_a_planted_matrix_with_an_intercept():
    truth = rng.normal(size=(30, 2)) @ rng.normal(size=(2, 20))
    rows = sparse.eye_array(600, format="csr")[rng.random(600) < 0.5]
    found = fp.minimize(
        fp.SquaredError(rows, rows @ truth.ravel() + 5), [fp.Rank() <= 2], True, shape=(30, 20)
    )
    np.testing.assert_allclose(found.x, truth, atol=1e-6)
    assert found.intercept == pytest.approx(5)


def test_the_nearest_semidefinite_matrix_of_rank_one():
    values, vectors = np.linalg.eigh(S)
    found = fp.minimize(fp.SquaredError(None, S), [fp.Rank() <= 1, fp.PositiveSemidefinite()])
    np.testing.assert_allclose(
        found.x, values[-1] * np.outer(vectors[:, -1], vectors[:, -1]), atol=1e-8
    )


def test_a_point_that_is_not_stationary_under_a_rank_limit_says_so():
    problem = fp.Problem(fp.Logistic(B, LABELS) + fp.SquaredL2(), [fp.Rank() <= 1], shape=Y.shape)
    found = problem.solve()
    assert found.status == "local"
    assert problem.certify(1.1 * found.x).stationarity > 1e-4
    assert not problem.certify(Y).feasible


def test_rank_relaxes_to_the_nuclear_norm():
    loss = fp.SquaredError(None, Y)
    assert "‖W‖*" in fp.Problem(loss + fp.Rank()).relax().explain()
    with pytest.raises(fp.InputError, match="unbounded"):
        fp.Problem(loss, [fp.Rank() <= 1]).relax()
    bound = fp.Problem(loss, [fp.Rank() <= 1, fp.Nuclear() <= 50]).relax().solve()
    assert bound.objective <= fp.minimize(loss, [fp.Rank() <= 1]).objective


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: fp.minimize(fp.SquaredError(X, X[:, 0]) + fp.Nuclear()), "shape="),
        (lambda: fp.minimize(fp.SquaredError(None, Y), [fp.PositiveSemidefinite()]), "square"),
        (lambda: fp.minimize(fp.AbsoluteError(None, Y), [fp.Rank() <= 1]), "relax"),
    ],
)
def test_refusals(call, words):
    with pytest.raises(fp.InputError, match=words):
        call()


@pytest.mark.parametrize("solver", [None, "primal_dual"])
def test_zeros_stay_exact_beside_the_semidefinite_constraint(solver):
    objective = fp.SquaredError(None, S + 2 * np.eye(6)) + 1.2 * fp.L1()
    x = fp.minimize(objective, [fp.PositiveSemidefinite()], solver=solver).x
    assert 0 < np.count_nonzero(x) == (np.abs(x) > 1e-6).sum() < x.size


@pytest.mark.parametrize("loss", [fp.SquaredError, fp.AbsoluteError, fp.MaxError])
def test_a_limit_that_no_semidefinite_matrix_meets(loss):
    singular = np.cov(X[:4, :6].T)
    residual = loss(sparse.kron(singular, np.eye(6)), np.eye(6).ravel())
    with pytest.raises(fp.InfeasibleError, match="smallest bound"):
        fp.minimize(fp.L1(), [residual <= 0.1, fp.PositiveSemidefinite()], shape=(6, 6))
