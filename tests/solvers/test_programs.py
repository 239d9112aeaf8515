"""Linear and quadratic programs, against constructed optima and SciPy."""

import itertools
import threading
import time

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, sparse

import fitproof as fp
from fitproof.certificate.offered import offered_bound
from fitproof.program.point import Dual


def planted(seed, kind, spread=0.0, m=40, n=70):
    """A degenerate program with redundant rows, built round a point that meets its conditions."""
    random = np.random.default_rng(seed)
    A = sparse.random(m, n, 0.1, rng=random, data_rvs=lambda k: random.normal(size=k)).tolil()
    A[0] = A[1] + A[2]
    x = random.random(n) * (random.random(n) < 0.5)
    binds, is_equal = random.random(m) < 0.6, np.arange(m) < 8
    y = np.where(
        is_equal, random.normal(size=m), random.random(m) * binds * (random.random(m) < 0.7)
    )
    reduced = random.random(n) * (x == 0) * (random.random(n) < 0.7)
    B = sparse.random(n // 3, n, 0.05, rng=random).toarray() * (kind != "linear")
    Q = B.T @ B + np.eye(n) * (kind == "dense")
    c, b = reduced - A.T @ y - Q @ x, A @ x + random.random(m) * ~(binds | is_equal)
    rows, units = 10 ** random.uniform(-spread, spread, m), 10 ** random.uniform(-spread, spread, n)
    A = sparse.csr_array(A.multiply(np.outer(rows, units)))
    objective, scaled = fp.Linear(c * units), Q * np.outer(units, units)
    if kind != "linear":
        objective += fp.Quadratic(scaled if kind == "dense" else sparse.csc_array(scaled))
    rules = [fp.Between(A, np.where(is_equal, b * rows, -np.inf), b * rows), fp.NonNegative()]
    return fp.Problem(objective, rules), c @ x + x @ Q @ x / 2


@pytest.mark.parametrize("spread", [0, 3])
@pytest.mark.parametrize("kind", ["linear", "sparse", "dense"])
@pytest.mark.parametrize("seed", range(5))
def test_a_planted_optimum_is_found_and_proved(seed, kind, spread):
    problem, best = planted(seed, kind, spread)
    found = problem.solve()
    assert (found.status, found.solver) == ("optimal", "highs" if kind == "linear" else "quadratic")
    assert found.objective == pytest.approx(best, rel=1e-8)
    assert found.certificate.lower_bound <= best + 1e-11 * abs(best)


def test_clarabel_takes_what_is_too_long_to_leave_uninterrupted(monkeypatch):
    monkeypatch.setattr("fitproof.solvers.programs.solvers.is_brief", lambda form: False)
    problem, best = planted(0, "sparse")
    assert problem.solve().objective == pytest.approx(best, rel=1e-9)


@pytest.mark.parametrize("observations", [200, 20])
def test_a_portfolio_has_exact_zeros_and_meets_the_optimality_conditions(observations):
    returns = np.random.default_rng(0).normal(0.05, 1, (observations, 60))
    Q, gains = np.cov(returns.T), returns.mean(0)
    rules = [fp.Equal(np.ones(60), 1), fp.Box(0, 0.1)]
    found = fp.maximize(fp.Linear(gains) - fp.Quadratic(Q), rules)
    pull, x = gains - Q @ found.x - found.multipliers[0], found.x
    assert found.status == "optimal"
    assert (x == 0).sum() > 20
    assert (x == 0.1).any()
    assert_allclose(pull[(x > 0) & (x < 0.1)], 0, atol=1e-13)
    assert (pull[x == 0] < 0).all()
    assert (pull[x == 0.1] > 0).all()
    assert_allclose(found.multipliers[1], pull, atol=1e-13)


def test_a_factor_models_full_rows_give_the_dense_portfolio():
    random, n = np.random.default_rng(0), 600
    F, own, gains = (
        random.normal(size=(3, n)),
        random.uniform(0.1, 1, n),
        random.normal(size=n) / 300,
    )
    dense = fp.maximize(
        fp.Linear(gains) - fp.Quadratic(F.T @ F + np.diag(own)),
        [fp.Equal(np.ones(n), 1), fp.L1() <= 1.5],
    )
    rows = sparse.csr_array(np.block([[F, -np.eye(3)], [np.ones(n), np.zeros(3)]]))
    lifted = fp.maximize(
        fp.Linear(np.pad(gains, (0, 3))) - fp.Quadratic(sparse.diags_array(np.r_[own, 1, 1, 1])),
        [fp.Equal(rows, [0, 0, 0, 1]), fp.L1(np.pad(np.ones(n), (0, 3))) <= 1.5],
    )
    assert (dense.status, lifted.status, lifted.solver) == ("optimal", "optimal", "quadratic")
    assert_allclose(lifted.x[:n], dense.x, atol=1e-12)


def test_a_large_singular_sparse_square_is_convex():
    n = 6000
    B = sparse.diags_array([1.0, -2, 1], offsets=[0, 1, 2], shape=(n - 2, n)).tocsr()[::3]
    found = fp.minimize(fp.Quadratic(B.T @ B) + fp.Linear(np.ones(n)), [fp.Box(1, 2)])
    assert found.status == "optimal"
    assert (found.x == 1).all()
    with pytest.raises(fp.UnboundedError):
        fp.minimize(fp.Quadratic(B[:150, :450].T @ B[:150, :450]) + fp.Linear(np.ones(450)))


@pytest.mark.parametrize("duals", [[0, 0], [0.999, 1], [1, 1.001], [1e17, 1]])
def test_wrong_duals_prove_nothing(duals):
    """The optimum is at (1, 1), with duals of one. The first row holds twice."""
    rules = [fp.Equal([[1, 0], [1, 0]], 1), fp.AtMost([[0, 1]], 1)]
    program = fp.Problem(-fp.Linear([1, 1]), rules).form.program

    def bound(x, first, second):
        point = program.loss.at(np.array(x))
        pair = np.array([first, -first * (first > 2)], float)
        point.duals = [Dual(np.ones(1) * -1), Dual(pair), Dual(np.array([second], float))]
        return offered_bound(program, point, 1e-8)

    assert bound([1.0, 1.0], 1, 1).gap < 1e-14
    assert bound([1.0, 0.999], 1, 1).gap > 1e-4
    assert (wrong := bound([1.0, 1.0], *duals)) is None or wrong.gap > 1e-4


@pytest.mark.parametrize("seed", range(4))
def test_the_rows_that_are_named_conflict_and_none_can_be_spared(seed):
    random = np.random.default_rng(seed)
    A = sparse.random(60, 25, 0.12, rng=random, data_rvs=lambda k: random.normal(size=k)).toarray()
    A, b = A[A.any(axis=1)], random.normal(size=A.any(axis=1).sum())
    names = [f"r{k}" for k in range(len(b))]
    with pytest.raises(fp.InfeasibleError, match="These conflict: r") as refusal:
        fp.minimize(fp.Linear(np.ones(25)), [fp.AtMost(A, pd.Series(b, names))])

    def can_hold(rows):
        return optimize.linprog(np.zeros(25), A[rows], b[rows], bounds=(None, None)).status == 0

    rows = [names.index(name) for name in refusal.value.rows]
    assert not can_hold(rows)
    assert all(can_hold(list(rest)) for rest in itertools.combinations(rows, len(rows) - 1))


def test_a_conflict_tells_like_constraints_apart_and_names_the_bounds():
    rules = [fp.AtLeast([[1, 0, 0], [1, 1, 0]], [0, 5]), fp.AtLeast([[-1, 0, 0]], -1), fp.Box(0, 3)]
    with pytest.raises(fp.InfeasibleError) as refusal:
        fp.Problem(fp.Linear([1, 1, 1]), rules, names=["oak", "elm", "ash"]).solve()
    assert refusal.value.rows == ("row 1 of subject_to[0]", "row 0 of subject_to[1]")
    assert str(refusal.value).endswith("with the bounds of elm.")


def test_the_unknowns_that_run_away_are_named():
    gains = pd.Series([1.0, 1.0, 1.0], ["oak", "elm", "ash"])
    rules = [fp.AtMost([[1, -1, 0], [0, 0, 1]], 1), fp.NonNegative()]
    with pytest.raises(fp.UnboundedError, match="no maximum") as refusal:
        fp.maximize(fp.Linear(gains), rules)
    assert refusal.value.columns == ("oak", "elm")


def test_many_full_rows_stay_with_the_interior_point_method():
    A = np.random.default_rng(0).normal(size=(1000, 10))
    problem = fp.Problem(fp.Linear(np.ones(10)), [fp.AtMost(A, 1)])
    ours, named = problem.solve(), problem.solve(solver="highs")
    assert (ours.solver, named.solver) == ("interior_point", "highs")
    assert ours.objective == pytest.approx(named.objective, rel=1e-9)


@pytest.mark.parametrize("seed", range(40))
def test_a_conflict_is_named_whatever_the_units(seed):
    """The last row is minus a sum of the first three, and asks for more than they leave."""
    rng = np.random.default_rng(seed)
    A, weights = rng.normal(size=(12, 8)) * (rng.random((12, 8)) < 0.6), rng.random(3) + 0.1
    b = A @ rng.random(8) + rng.random(12)
    A, b = np.vstack([A, -weights @ A[:3]]), np.append(b, -weights @ b[:3] - 0.01)
    rows, columns = 10 ** rng.uniform(-6, 6, 13), 10 ** rng.uniform(-6, 6, 8)
    rules = [fp.AtMost(A * np.outer(rows, columns), b * rows), fp.NonNegative()]
    with pytest.raises(fp.InfeasibleError, match=r"These conflict: .*row 12"):
        fp.minimize(fp.Linear(rng.normal(size=8) * columns), rules[: 1 + seed % 2])


def test_a_time_limit_does_not_wait_for_the_cone_solvers_factor(monkeypatch):
    import clarabel

    limits, is_released, has_ended = [], threading.Event(), threading.Event()

    def endless_factor(*arguments):
        limits.append(arguments[-1].time_limit)
        is_released.wait(60)
        has_ended.set()
        raise RuntimeError

    def monotonic():
        """A clock that stands still until the factor has begun."""
        return 1e3 * len(limits)

    rng = np.random.default_rng(0)
    loss = fp.AbsoluteError(rng.normal(size=(300, 10)), rng.normal(size=300))
    monkeypatch.setattr(clarabel, "DefaultSolver", endless_factor)
    monkeypatch.setattr(time, "monotonic", monotonic)
    try:
        with pytest.warns(fp.StoppedWarning, match="time limit"):
            fp.minimize(loss + fp.GroupL2(np.arange(10) // 5), solver="clarabel", time_limit=0.5)
        assert (limits, has_ended.is_set()) == ([0.5], False)
    finally:
        is_released.set()


@pytest.mark.parametrize("room", [0.0, 1.0])
def test_a_projection_on_many_tangled_rows_meets_its_conditions(room):
    rng = np.random.default_rng(0)
    A = sparse.random(500, 500, 0.012, rng=rng, data_rvs=lambda k: rng.normal(size=k))
    x, binds = rng.normal(size=500), rng.random(500) < 0.3
    cost = -x - A.T @ (binds * rng.random(500))
    rows = fp.AtMost(A, A @ x + ~binds * (0.01 + room * rng.random(500)))
    assert_allclose(fp.minimize(0.5 * fp.SquaredL2() + fp.Linear(cost), rows).x, x, atol=1e-10)
