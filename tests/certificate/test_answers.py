"""Every combination of terms against CVXPY, and the laws that relate one answer to another."""

import numpy as np
import pytest
from oracle import LOSSES, assert_close, assert_optimal, assert_same, coefficients, draw
from scipy import sparse

import fitproof as fp

PENALTIES = {
    "none": {},
    "lasso": {"l1": 6.0},
    "ridge": {"l2": 4.0},
    "elastic net": {"l1": 4.0, "l2": 2.0},
    "factors": {"l1": np.array([0, 9, 2, 0, 20, 5.0]), "l2": np.array([0, 0, 3, 1, 0, 0.0])},
}
CONSTRAINTS = {
    "free": {},
    "non-negative": {"lower": 0.0},
    "box": {"lower": -0.25, "upper": 0.3},
    "mixed": {
        "lower": np.array([-np.inf, -0.1, 0.7, -np.inf, 0.2, -np.inf]),
        "upper": np.array([0.3, np.inf, 2.0, -0.5, 0.2, np.inf]),
    },
}
SOME_TERMS = {**PENALTIES, **{name: CONSTRAINTS[name] for name in ("non-negative", "mixed")}}

every_loss = pytest.mark.parametrize("kind", LOSSES)
some_terms = pytest.mark.parametrize("terms", SOME_TERMS.values(), ids=SOME_TERMS)


@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize("constraint", CONSTRAINTS)
@pytest.mark.parametrize("penalty", PENALTIES)
@every_loss
def test_matches_cvxpy(kind, penalty, constraint, intercept):
    terms = PENALTIES[penalty] | CONSTRAINTS[constraint]
    case = draw(kind, extras=True, intercept=intercept, **terms)
    solution, (x, b) = case.solve(), case.by_cvxpy()
    assert_optimal(case, solution)
    assert_close(coefficients(solution), np.append(b, x), 2e-5)
    assert solution.objective == pytest.approx(case.value(x, b), rel=1e-8)
    assert solution.certificate.lower_bound <= case.value(x, b) + 1e-11
    for corner in (0.0, case.lower, case.upper):
        np.testing.assert_array_equal(solution.x == corner, np.abs(x - corner) < 1e-6)


@pytest.mark.parametrize("seed", range(90))
def test_random_problems_meet_the_optimality_conditions(seed):
    rng = np.random.default_rng([1, seed])
    n, p = rng.choice([25, 60, 400]), rng.choice([1, 5, 30, 150])
    density = rng.choice([None, None, 0.3])
    case = draw(list(LOSSES)[seed % 3], n, p, seed, extras=seed % 2, density=density)
    units = 10 ** rng.uniform(-5, 5, p) if rng.random() < 0.5 else np.ones(p)
    case = case.but(
        X=case.X * units,
        l1=10 ** rng.uniform(-2, 1) * units * rng.uniform(0.5, 2, p),
        l2=rng.choice([0, 0, 0.3]) * units**2,
        lower=rng.choice([-np.inf, -0.2, 0], p) / units if seed % 5 < 2 else -np.inf,
        upper=rng.choice([np.inf, 0.3], p) / units if seed % 5 in (1, 2) else np.inf,
        intercept=rng.random() < 0.7,
    )
    assert_optimal(case, case.solve())


def test_the_identity_gives_soft_thresholding_in_the_shape_of_y():
    y = np.random.default_rng(0).normal(size=(4, 5))
    objective = fp.SquaredError(None, y) + 0.5 * fp.L1() + 1.5 * fp.SquaredL2()
    x = fp.minimize(objective).x
    assert_close(x, np.sign(y) * np.maximum(np.abs(y) - 0.5, 0) / 4, 1e-12)
    assert not np.signbit(x[x == 0]).any()


def test_weights_on_terms_are_taken_as_written():
    case = draw("logistic", l1=2.0, l2=0.5)
    objective = case.loss() / 4 + np.float64(0.25) * fp.L1() + (fp.L1() + fp.SquaredL2() / 2) * 0.25
    solution = fp.minimize(objective, intercept=True)
    assert_same(solution, case.solve())
    assert solution.objective == pytest.approx(case.value(solution.x, solution.intercept) / 4)


@every_loss
def test_a_sum_of_losses_is_the_loss_on_all_their_rows(kind):
    case = draw(kind, extras=True)
    first, second = case.rows(slice(30)), case.rows(slice(30, None))
    solution = fp.minimize(first.loss() + 3 * second.loss(), intercept=True)
    assert_optimal(case.but(weights=case.weights * np.repeat([1, 3], [30, 50])), solution)


def test_constraints_intersect():
    case = draw("squared", lower=0.0, upper=0.3)
    constraints = [fp.Box(-1, 0.3), fp.NonNegative(), fp.Box(upper=5)]
    assert_optimal(case, fp.minimize(case.loss(), constraints, intercept=True))


def test_labels_may_be_signs_or_truth_values():
    case = draw("logistic")
    for labels in (2 * case.y - 1, case.y > 0, case.y.astype(np.uint8)):
        assert_optimal(case, case.but(y=labels).solve())


@some_terms
@every_loss
def test_sparse_equals_dense(kind, terms):
    case = draw(kind, 150, density=0.4, extras=True, **terms)
    assert_same(case.solve(), case.but(X=case.X.toarray()).solve())


@pytest.mark.parametrize("dtype", [np.float32, np.int8, bool])
@pytest.mark.parametrize("shape", [(80, 6), (30, 200), (4000, 12)])
@every_loss
def test_layout_and_dtype_do_not_change_the_answer(kind, shape, dtype):
    case = draw(kind, *shape, l1=2.0)
    X = np.asfortranarray((3 * case.X).round().astype(dtype))
    assert_optimal(case.but(X=X.astype(float)), case.but(X=X).solve())


@some_terms
@every_loss
def test_integer_weights_equal_repeated_rows(kind, terms):
    case = draw(kind, extras=True, **terms).but(weights=None)
    counts = np.random.default_rng(1).integers(0, 4, 80)
    weighted = case.but(weights=counts).solve()
    repeated = case.rows(np.repeat(np.arange(80), counts)).solve()
    assert_same(weighted, repeated)
    assert weighted.objective == pytest.approx(repeated.objective, rel=1e-10)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@some_terms
@every_loss
def test_shifting_x_moves_only_the_intercept(kind, terms, form):
    case, shift = draw(kind, extras=True, **terms), np.array([1e9, -3e4, 0, 1, 1e6, -1e7])
    far = case.X + shift
    near, moved = case.but(X=far - shift).solve(), case.but(X=form(far)).solve()
    assert moved.status == "optimal"
    assert_close(moved.x, near.x, 1e-6)
    assert moved.intercept + shift @ moved.x == pytest.approx(near.intercept, abs=1e-5)


@pytest.mark.parametrize("scale", [1e-100, 1e-9, 1e12, 1e100])
@pytest.mark.parametrize("shape", [(80, 6), (7000, 6)])
@some_terms
def test_rescaling_y_rescales_the_answer(terms, shape, scale):
    case = draw("squared", *shape, **terms)
    scaled = {name: scale * getattr(case, name) for name in ("y", "l1", "lower", "upper")}
    solution = case.but(**scaled).solve()
    assert solution.status == "optimal"
    assert_close(coefficients(solution) / scale, coefficients(case.solve()))


@pytest.mark.parametrize("scale", [1e-12, 1e12])
@some_terms
@every_loss
def test_the_scale_of_the_weights_does_not_matter(kind, terms, scale):
    case = draw(kind, extras=True, **terms)
    scaled = {name: scale * getattr(case, name) for name in ("weights", "l1", "l2")}
    assert_same(case.but(**scaled).solve(), case.solve())


@pytest.mark.parametrize("scale", [1e-9, 1e9])
def test_rescaling_counts_moves_only_the_intercept(scale):
    case = draw("poisson", l1=5.0)
    plain, scaled = case.solve(), case.but(y=scale * case.y, l1=5 * scale).solve()
    assert_close(scaled.x, plain.x)
    assert scaled.intercept == pytest.approx(plain.intercept + np.log(scale), abs=1e-7)


@some_terms
@every_loss
def test_only_the_answer_is_certified(kind, terms):
    case = draw(kind, extras=True, **terms)
    problem, best = case.problem(), case.solve()
    assert problem.certify(best.x, best.intercept).optimal
    assert not problem.certify(best.x, best.intercept + 1e-3).optimal
    for step in np.array([1e-3, -1e-3, 1])[:, None] * np.random.default_rng(2).normal(size=6):
        x = np.clip(best.x + step, case.lower, case.upper)
        certificate = problem.certify(x, best.intercept)
        assert not certificate.optimal
        assert certificate.objective == pytest.approx(case.value(x, best.intercept), rel=1e-12)
        assert certificate.lower_bound == pytest.approx(best.objective, rel=1e-7)


def test_an_infeasible_point_is_not_certified_however_low_its_objective():
    case = draw("squared", intercept=False)
    x = case.solve().x
    certificate = case.but(lower=0.0).problem().certify(x)
    assert not certificate.optimal
    assert certificate.violation == -x.min()
    assert "not feasible" in str(certificate)


@pytest.mark.parametrize("size", [1e3, 1e10, 1e100])
@every_loss
def test_a_wild_point_gets_a_true_lower_bound(kind, size):
    case = draw(kind, l1=1.0)
    certificate = case.problem().certify(np.full(6, size), 0.0)
    assert not certificate.optimal
    assert certificate.lower_bound <= case.solve().objective


@pytest.mark.parametrize("size", [1e-3, 1e3])
@some_terms
@every_loss
def test_the_start_does_not_change_the_answer(kind, terms, size):
    case = draw(kind, **terms)
    best = case.solve()
    assert_same(case.solve(start=np.full(6, size)), best)
    assert_same(case.solve(start=best), best)
