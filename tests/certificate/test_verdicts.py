"""Routing, refusals where no answer exists, and solves that stop short."""

import pickle

import numpy as np
import pandas as pd
import pytest
from oracle import LOSSES, Case, assert_optimal, assert_same, draw
from scipy import sparse
from scipy.optimize import linprog

import fitproof as fp


def listed(problem, *headings):
    """The solvers that `explain` gives under these headings."""
    lines = [line for line in str(problem.explain()).splitlines() if line.startswith(headings)]
    return [line.partition(":")[0].split()[-1] for line in lines]


@pytest.mark.parametrize(
    ("kind", "shape", "terms", "solver"),
    [
        ("squared", (80, 6), {}, "least_squares"),
        ("squared", (80, 6), {"l2": 1.0}, "least_squares"),
        ("squared", (20, 60), {"l2": 1.0}, "row_space"),
        ("logistic", (80, 6), {}, "newton"),
        ("poisson", (80, 6), {"l2": 1.0}, "newton"),
        ("squared", (8000, 6), {"l1": 1.0}, "gram_descent"),
        ("squared", (20, 60), {"l1": 1.0}, "coordinate_descent"),
        ("logistic", (80, 6), {"lower": 0.0}, "coordinate_descent"),
    ],
)
def test_routing(kind, shape, terms, solver):
    problem = draw(kind, *shape, **terms).problem()
    assert listed(problem, "solver") == [solver] == [problem.solve().solver]


def test_explain_states_the_problem_and_why_solvers_declined():
    objective = draw("squared").loss() + 0.5 * fp.L1()
    text = str(fp.Problem(objective, [fp.NonNegative()], intercept=True).explain())
    for part in ("(Xw + b - y)²", "0.5 · ‖w‖₁", "0 ≤ w", "80 × 6", "L1 penalty is not smooth"):
        assert part in text


@pytest.mark.parametrize(
    "terms",
    [{"l2": 2.0}, {"l1": 3.0}, {"l2": 1.0, "lower": 0.0}, {"l1": 2.0, "l2": 1.0, "upper": 0.2}],
    ids="+".join,
)
@pytest.mark.parametrize("shape", [(80, 6), (25, 70), (6000, 6)])
@pytest.mark.parametrize("kind", LOSSES)
def test_every_solver_gives_the_same_answer_or_declines(kind, shape, terms):
    case = draw(kind, *shape, extras=True, **terms)
    problem, default = case.problem(), case.solve()
    for name in listed(problem, "solver", "in reserve"):
        solution = case.solve(solver=name)
        assert solution.solver == name
        # The large fallback promises its coefficients only to the root of its gap.
        rtol = 1e-5 if name == "primal_dual" else 1e-7
        assert_optimal(case, solution, rtol)
        assert_same(solution, default, 10 * rtol)
    for name in listed(problem, "declined"):
        with pytest.raises(fp.InputError, match=f"{name}.*does not take"):
            case.solve(solver=name)


def separated(n=60):
    case = draw("logistic", n, 4)
    return case.but(y=1.0 * (case.X[:, 1] > 0.2))


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("unit", [1e-9, 1.0, 1e9])
def test_complete_separation_names_its_column(unit, form):
    case = separated(400)
    with pytest.raises(fp.UnboundedError, match="separat") as caught:
        case.but(X=form(case.X * [1, unit, 1, 1])).solve()
    assert set(caught.value.columns) - {"Intercept"} == {"column 1"}
    assert pickle.loads(pickle.dumps(caught.value)).columns == caught.value.columns


@pytest.mark.parametrize("kind", ["logistic", "poisson"])
@pytest.mark.parametrize("n", [60, 50_000])
@pytest.mark.parametrize("tol", [None, 1e-2])
def test_one_row_with_a_column_of_its_own_is_separation(kind, n, tol):
    case = draw(kind, n, 4)
    X = pd.DataFrame(case.X, columns=["a", "b", "c", "d"]).assign(rare=np.arange(n) == 7)
    case.y[7] = 0
    with pytest.raises(fp.UnboundedError, match="rare") as caught:
        case.but(X=X).solve(tol=tol)
    assert caught.value.columns == ("rare",)


def test_ties_on_the_boundary_are_separation():
    x = np.array([1, 2, 3, 3, 3, 4, 5.0])
    with pytest.raises(fp.UnboundedError):
        Case("logistic", 1e6 + x[:, None], [0, 0, 0, 1, 0, 1, 1]).solve()


@pytest.mark.parametrize("overlap", [1e-2, 1e-6, 1e-10, 1e-13])
def test_classes_that_barely_overlap_have_an_answer(overlap):
    x = np.append(np.linspace(-1, 1, 40), [overlap, -overlap])
    case = Case("logistic", x[:, None], np.append(x[:40] > 0, [0.0, 1.0]))
    assert_optimal(case, case.solve())


def test_one_faint_row_on_the_wrong_side_gives_an_answer():
    x = np.append(np.linspace(-1, 1, 40), 0.5)
    case = Case("logistic", x[:, None], np.append(x[:40] > 0, 0.0), np.append(np.ones(40), 1e-9))
    assert_optimal(case, case.solve())
    with pytest.raises(fp.UnboundedError):
        case.but(weights=np.append(np.ones(40), 0)).solve()


@pytest.mark.parametrize(
    "terms",
    [
        {"l2": 1e-8},
        {"l1": 1e-6},
        {"upper": 5.0, "lower": -5.0},
        {"upper": np.array([np.inf, 5, np.inf, np.inf])},
        {"l1": np.array([0, 1, 0, 0.0])},
    ],
    ids=["ridge", "lasso", "box", "one bound", "one factor"],
)
def test_a_term_that_blocks_the_way_out_gives_an_answer(terms):
    case = separated().but(**terms)
    assert_optimal(case, case.solve(), 1e-6)


@pytest.mark.parametrize(
    "terms", [{"lower": 0.0}, {"l1": np.array([1, 0, 1, 1.0])}, {"l2": np.array([1, 0, 1, 1.0])}]
)
def test_a_term_that_leaves_the_way_open_does_not(terms):
    with pytest.raises(fp.UnboundedError, match="column 1"):
        separated().but(**terms).solve()


def test_a_path_down_to_no_penalty_meets_the_separation():
    with pytest.raises(fp.UnboundedError):
        fp.path(separated().loss(), fp.L1(), [1, 0.1, 0], intercept=True)


def test_nothing_is_certified_under_separation():
    with pytest.raises(fp.UnboundedError):
        separated().problem().certify([0, 1e4, 0, 0], -2e3)


@pytest.mark.parametrize(("shape", "density"), [((20, 50), None), ((500, 2000), 0.01)])
def test_more_columns_than_rows_separate_any_classes(shape, density):
    with pytest.raises(fp.UnboundedError):
        draw("logistic", *shape, density=density).solve()


def test_counts_that_are_all_zero():
    case = draw("poisson").but(y=np.zeros(80), l1=1.0)
    with pytest.raises(fp.UnboundedError, match="intercept"):
        case.solve()
    assert_optimal(case.but(intercept=False), case.but(intercept=False).solve())


def can_fall_for_ever(case):
    """By one linear program on all the rows."""
    Z = np.column_stack([np.ones(len(case.y)), case.X])
    sides = 2 * case.y - 1 if case.kind == "logistic" else -1.0 * (case.y == 0)
    A, level = Z * sides[:, None], Z[sides == 0]
    bounds = [(-1, 1)] + [(-1 if lower < 0 else 0, 1) for lower in case.each(case.lower)]
    found = linprog(-A.sum(axis=0), -A, np.zeros(len(A)), level, np.zeros(len(level)), bounds)
    return found.fun < -1e-6


@pytest.mark.parametrize("lower", [-np.inf, 0.0])
@pytest.mark.parametrize("kind", ["logistic", "poisson"])
def test_small_tables_are_refused_exactly_when_a_linear_program_says_so(kind, lower):
    rng, verdicts = np.random.default_rng(0), []
    for _ in range(60):
        y = np.append([0.0, 1.0], rng.random(8) < 0.3)
        case = Case(kind, rng.integers(0, 3, (10, 3)).astype(float), y, lower=lower)
        verdicts.append(can_fall_for_ever(case))
        if verdicts[-1]:
            with pytest.raises(fp.UnboundedError):
                case.solve()
        else:
            assert_optimal(case, case.solve())
    assert 0 < sum(verdicts) < 60


def test_bounds_that_clash_are_infeasible():
    with pytest.raises(fp.InfeasibleError, match="column 2"):
        fp.minimize(draw("squared", p=3).loss(), [fp.NonNegative(), fp.Box(upper=[1, 1, -1])])


@pytest.mark.parametrize(
    "terms", [{}, {"l1": 2.0}, {"lower": 0.1}], ids=["plain", "lasso", "bound"]
)
@pytest.mark.parametrize("kind", LOSSES)
def test_no_time_gives_a_feasible_point_with_a_true_bound(kind, terms):
    case = draw(kind, **terms)
    with pytest.warns(fp.StoppedWarning, match="time limit") as caught:
        solution = case.solve(time_limit=0)
    assert caught[0].filename.endswith("oracle.py")
    assert solution.status == "stopped"
    assert (solution.x >= case.lower).all()
    assert solution.objective == pytest.approx(case.value(solution.x, solution.intercept))
    assert solution.certificate.lower_bound <= case.solve().objective < solution.objective
    assert_optimal(case, case.solve(start=solution, time_limit=600))


@pytest.mark.parametrize("run", [fp.path, fp.cross_validate])
def test_no_time_stops_a_path(run):
    with pytest.warns(fp.StoppedWarning, match="time limit"):
        result = run(draw("logistic").loss(), fp.L1(), [2.0, 1.0], time_limit=0)
    assert getattr(result, "path", result).status == "stopped"


def test_a_tolerance_below_rounding_stops_with_the_best_point():
    case = draw("logistic", l1=2.0)
    with pytest.warns(fp.StoppedWarning, match="rounding"):
        solution = case.solve(tol=1e-30)
    assert solution.status == "stopped"
    assert case.imbalance(solution.x, solution.intercept) < 1e-10


@pytest.mark.parametrize("tol", [1e-2, 1e-12])
@pytest.mark.parametrize("kind", LOSSES)
def test_the_tolerance_asked_for_is_met_and_shown(kind, tol):
    case = draw(kind, 40, 100, l1=1.0)
    solution = case.solve(tol=tol)
    assert solution.certificate.gap <= solution.certificate.tol == tol
    assert solution.objective - case.solve().objective <= tol * (
        solution.objective - case.saturated
    )
