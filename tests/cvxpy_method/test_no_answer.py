"""Problems that are built to be infeasible or unbounded, and their neighbours that are not."""

import cvxpy as cp
import numpy as np
import pytest
from scipy import sparse

from fitproof.cvxpy import explain, translation
from fitproof.cvxpy.constraints import Reading

KINDS = ("linear", "quadratic", "whole", "cone", "ball", "fit")
SHAPES = ((12, 8, 1.0), (400, 20, 0.6), (20, 150, 0.2))


def dressed(kind, x, cost, rules):
    """The first three unknowns carry whatever is not linear."""
    if kind == "whole":
        rules = [*rules, x[:3] == cp.Variable(3, integer=True)]
    elif kind == "cone":
        rules = [*rules, cp.norm(x[:3] - 1) <= 5 + x[0] / 2]
    elif kind == "ball":
        rules = [*rules, cp.norm(x[:3]) <= 5]
    elif kind != "linear":
        cost += cp.sum_squares(x[:3] - (kind == "fit"))
    return cp.Problem(cp.Minimize(cost), rules)


def rows(rng, m, n, density):
    return sparse.random(m, n, density, random_state=rng, data_rvs=rng.standard_normal).toarray()


def with_room(kind, shape, room, seed=0):
    """The last row is minus a positive sum of the others, which all hold at a known point."""
    rng = np.random.default_rng(seed)
    A, weights, x = rows(rng, *shape), rng.random(shape[0]), cp.Variable(shape[1])
    b = A @ np.append(np.ones(3), rng.normal(size=shape[1] - 3))
    rules = [A @ x <= b, weights @ A @ x >= weights @ b - room]
    return dressed(kind, x, -(rng.random(shape[0]) @ A) @ x, rules)


def with_ray(kind, shape, seed=0):
    rng = np.random.default_rng(seed)
    A, x = rows(rng, *shape), cp.Variable(shape[1])
    ray = np.append(np.zeros(3), rng.normal(size=shape[1] - 3))
    A *= np.where(A @ ray > 0, -1, 1)[:, None]
    return dressed(kind, x, -ray @ x, [A @ x <= A[:, :3].sum(axis=1) + rng.random(shape[0])])


def solved(problem):
    problem.solve(method="fitproof")
    return problem.status, problem.value, problem.solver_stats.solver_name


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("kind", KINDS)
def test_a_verdict_needs_no_second_solver(kind, shape):
    assert solved(problem := with_room(kind, shape, -1)) == ("infeasible", np.inf, "fitproof")
    assert all(each.value is None for each in problem.variables())
    assert solved(with_ray(kind, shape)) == ("unbounded", -np.inf, "fitproof")


@pytest.mark.filterwarnings("ignore:Solution may be inaccurate")
@pytest.mark.parametrize("room", [0, 1e-6])
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("kind", KINDS)
def test_a_problem_with_hardly_any_room_is_not_refused(kind, shape, room):
    assert solved(with_room(kind, shape, room))[0].startswith("optimal")


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("kind", ["linear", "quadratic"])
def test_the_duals_add_the_constraints_up_to_a_contradiction(kind, shape):
    problem = with_room(kind, shape, -1)
    problem.solve(method="fitproof")
    (x,), totals = problem.variables(), []
    for x.value in np.random.default_rng(1).normal(size=(2, shape[1])):
        totals.append(sum(np.sum(c.dual_value * c.expr.value) for c in problem.constraints))
    assert all(np.all(each.dual_value >= 0) for each in problem.constraints)
    assert totals[0] == pytest.approx(totals[1], rel=1e-9)
    assert totals[0] > 0


x, W = cp.Variable(6, name="x"), cp.Variable((2, 3), name="W")
tall = np.random.default_rng(0).normal(size=(20, 7))


@pytest.mark.parametrize(
    ("objective", "held", "status", "words"),
    [
        (cp.sum_squares(x), [x >= 1, cp.sum(x) <= 0], "infeasible", "These conflict"),
        (cp.sum(x), [cp.norm(x - 1) <= 1, cp.norm(x + 1) <= 1], "infeasible", "smallest bound"),
        (cp.sum(x), [cp.norm(x) <= 1, x >= 1], "infeasible", "smallest bound"),
        (cp.sum(x), [cp.norm1(x) <= 1, cp.sum(x) == 2], "infeasible", "smallest bound"),
        (-cp.sum(cp.entr(x)), [cp.sum(x) == 1, np.arange(6) @ x == 9], "infeasible", "conflict"),
        (cp.norm1(x), [tall[:, :6] @ x == tall[:, 6]], "infeasible", "These conflict"),
        (x[0], [x[1] + x[2] <= 0, x[1] + x[2] >= 1], "infeasible", "These conflict"),
        (cp.sum(x), [x <= 1], "unbounded", "rises for ever"),
        (cp.norm1(x) + 2 * x[0], [x[1] + x[2] == 3], "unbounded", "along x[0]"),
        (cp.norm1(x) + cp.sum(cp.abs(W)) + 2 * W[0, 1], [], "unbounded", "along W[0, 1]"),
    ],
)
def test_the_cause_is_told_when_it_is_asked_for(objective, held, status, words):
    problem = cp.Problem(cp.Maximize(-objective), held)
    assert solved(problem) == (status, np.inf if status == "unbounded" else -np.inf, "fitproof")
    assert words in explain(problem)


def test_a_ray_counts_only_if_some_whole_point_is_feasible():
    whole = cp.Variable(2, integer=True)
    box = [whole >= 0, whole <= 9]
    assert solved(cp.Problem(cp.Minimize(x[0]), [*box, 2 * cp.sum(whole) == 7]))[0] == "infeasible"
    assert solved(cp.Problem(cp.Minimize(x[0]), [*box, 2 * cp.sum(whole) == 8]))[0] == "unbounded"


def test_an_answer_far_out_is_no_ray_and_no_conflict():
    y = cp.Variable(2, nonneg=True)
    far = cp.Problem(cp.Minimize(y[0]), [1e-10 * y[0] - y[1] >= 1])
    assert far.solve(method="fitproof") == pytest.approx(1e10)
    far = cp.Problem(cp.Maximize(y[0]), [1e-10 * y[0] + y[1] <= 1])
    assert far.solve(method="fitproof") == pytest.approx(1e10)


@pytest.mark.parametrize("wrong", [cp.sum(x) <= -1, cp.sum(x) >= -1])
def test_a_misreading_gives_no_verdict(monkeypatch, wrong):
    problem = cp.Problem(cp.Maximize(cp.sum(x)), [cp.sum(x) <= 1, x >= 0])
    read, first = translation.read, problem.constraints[0]
    monkeypatch.setattr(
        translation,
        "read",
        lambda c, joins: Reading(c, read(wrong, joins).rows) if c is first else read(c, joins),
    )
    assert problem.solve(method="fitproof") == pytest.approx(1)


@pytest.mark.parametrize("spare", [0, 30])
def test_a_conflict_is_named_by_the_users_own_list(spare):
    V = cp.Variable((2, 3))
    caps = np.array([[9, 9, 1], [9, 9, 9]])
    held = [V >= 0, *(cp.sum(V) <= 99 + k for k in range(spare)), V + V[::-1] <= caps]
    problem = cp.Problem(cp.Minimize(cp.sum(V)), [*held, cp.sum(V[:, 2]) == 2])
    assert solved(problem)[0] == "infeasible"
    named = explain(problem).split("These conflict: ")[1]
    assert f"constraints[{spare + 1}][0, 2]" in named
    assert f"constraints[{spare + 2}]" in named
    assert named.count("constraints") == 2


def test_a_conflict_through_running_totals_names_no_constraint_that_was_not_written():
    x = cp.Variable(40, integer=True)
    problem = cp.Problem(cp.Minimize(cp.sum(x)), [x >= 1, cp.cumsum(x) <= 39])
    assert solved(problem)[0] == "infeasible"
    assert "cumsum" in explain(problem)
    assert "constraints[2]" not in explain(problem)
