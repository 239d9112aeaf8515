"""Every convex loss with every convex penalty and constraint, against CVXPY."""

from itertools import product

import numpy as np
import pytest
from convex_models import CONSTRAINTS, LOSSES, PENALTIES, twins

from fitproof.solve.dispatch import candidates


def assert_agrees(pair, solution):
    optimum = pair.optimum()
    size = max(abs(optimum), 1e-2)
    assert solution.status == "optimal"
    assert abs(solution.objective - optimum) <= 1e-6 * size
    # CVXPY's own answer is a little infeasible, so it can be a little below the optimum.
    assert solution.certificate.lower_bound <= optimum + 2e-7 * size
    assert solution.certificate.violation <= 1e-9


@pytest.mark.parametrize("constraint", CONSTRAINTS)
@pytest.mark.parametrize("penalty", PENALTIES)
@pytest.mark.parametrize("loss", LOSSES)
def test_a_combination_is_solved_and_certified(loss, penalty, constraint):
    # Any two of the three meet with and without an intercept, and on columns that span 10,000-fold.
    turn = list(LOSSES).index(loss) + PENALTIES.index(penalty) + CONSTRAINTS.index(constraint)
    pair = twins(loss, penalty, constraint, bool(turn % 2), decades=2 * (turn // 2 % 2))
    assert_agrees(pair, pair.problem.solve())


@pytest.mark.parametrize("penalty", ["l1", "l2", "squared_l2", "groups", "tv", "fused"])
@pytest.mark.parametrize("loss", LOSSES)
def test_the_least_penalty_within_a_limit_on_the_loss(loss, penalty):
    for intercept, decades in ((False, 0), (True, 1)):
        pair = twins(loss, penalty, "loss", intercept, decades)
        assert_agrees(pair, pair.problem.solve())


@pytest.mark.parametrize("loss", LOSSES)
def test_every_solver_that_takes_a_problem_gives_the_same_answer(loss):
    for penalty, constraint in product(
        ["squared_l2", "l1", "groups", "fused"], ["none", "box", "l1"]
    ):
        problem = twins(loss, penalty, constraint, intercept=True).problem
        expected = problem.solve()
        for solver in list(candidates(problem.form.program, None))[1:]:
            found = problem.solve(solver=solver.name)
            assert found.status == "optimal", (penalty, constraint, solver.name)
            assert found.objective == pytest.approx(expected.objective, rel=2e-8)
            if penalty == "squared_l2":  # Otherwise the answer need not be unique.
                np.testing.assert_allclose(found.x, expected.x, atol=1e-5)


@pytest.mark.parametrize("penalty", ["l1", "groups", "fused"])
@pytest.mark.parametrize("loss", ["squared", "logistic", "huber", "absolute"])
def test_the_general_solver_gives_exact_zeros(loss, penalty):
    pair = twins(loss, penalty, "l1", intercept=True)
    pair.optimum()
    zeros = np.abs(pair.w.value) < 1e-6
    assert zeros.any()
    np.testing.assert_array_equal(pair.problem.solve(solver="clarabel").x == 0, zeros)


@pytest.mark.parametrize("constraint", ["none", "equal", "at_most", "groups"])
@pytest.mark.parametrize("loss", ["squared", "absolute", "max", "logistic", "hinge"])
def test_garbage_duals_never_lift_the_bound_above_the_optimum(loss, constraint):
    from fitproof.certificate.judge import judge
    from fitproof.program.point import Dual

    pair, rng = twins(loss, "fused", constraint, intercept=True), np.random.default_rng(0)
    form, best = pair.problem.form, pair.problem.solve()
    answer, finite = form.from_user(best.x, best.intercept, "x"), 0
    for spread in np.geomspace(1e-9, 100, 12):
        point = form.loss.at(answer + spread * rng.normal(size=len(answer)))
        point.duals = [
            Dual(spread * rng.normal(size=piece.design.shape[0]), rng.exponential(10))
            for piece in form.program.pieces
        ]
        bound = judge([form.program], [point], 1e-8)[0]
        finite += np.isfinite(bound.excess)
        assert form.user_objective(bound.objective - bound.excess) <= best.objective * (1 + 1e-9)
    assert finite


@pytest.mark.parametrize("loss", LOSSES)
def test_a_perturbed_answer_is_not_certified(loss):
    problem = twins(loss, "groups", "equal", intercept=True).problem
    best = problem.solve()
    assert problem.certify(best.x, best.intercept).optimal
    assert not problem.certify(best.x * 1.001, best.intercept).optimal
