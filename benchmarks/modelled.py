"""Models written in CVXPY. Each side builds the model anew and solves it, by one method or other.

A model is a function of the module `cvxpy` and a generator, and returns its objective and its
constraints. The generator starts from the same seed each time.
"""

import time
from functools import partial
from importlib import import_module

import numpy as np
from scipy import sparse

from benchmarks.case import SPELL, Case, Timed


def production(cp, rng, m, n, short=False):
    A, x = rng.random((m, n)), cp.Variable(n, nonneg=True)
    profit, stock = cp.Parameter(n, value=rng.random(n)), 1 + rng.random(m)
    return cp.Maximize(profit @ x), [A @ x <= stock, *[cp.sum(x) >= 10 * n] * short]


def transport(cp, rng, m, n, room=1.2):
    sent, demand = cp.Variable((m, n), nonneg=True), 1 + rng.random(n)
    rules = [cp.sum(sent, axis=0) == demand, cp.sum(sent, axis=1) <= room * demand.sum() / m]
    return cp.Minimize(cp.sum(cp.multiply(rng.random((m, n)), sent))), rules


def tall(cp, rng, m, n, each):
    A = sparse.random(m, n, each / n, "csr", random_state=rng, data_rvs=rng.standard_normal)
    x = cp.Variable(n)
    return cp.Minimize(rng.normal(size=n) @ x), [A @ x <= 1 + rng.random(m), cp.abs(x) <= 10]


def stock(cp, rng, n):
    made, held, demand = cp.Variable(n), cp.Variable(n + 1), 5 + 5 * rng.random(n)
    rules = [held[t + 1] == held[t] + made[t] - demand[t] for t in range(n)]
    rules += [held[0] == 0, held >= 0, made >= 0, made <= 11]
    return cp.Minimize((1 + rng.random(n)) @ made + 0.1 * cp.sum(held)), rules


def runaway(cp, rng, m, n):
    x = cp.Variable(n, nonneg=True)
    return cp.Maximize(cp.sum(x)), [(rng.normal(size=(m, n)) - 0.5) @ x <= 1]


def portfolio(cp, rng, n, form="variance", least=None):
    F, mean, w = rng.normal(size=(n + 5, n)) / n**0.5, rng.random(n), cp.Variable(n)
    rules = [cp.sum(w) == 1, w >= 0] + ([] if least is None else [mean @ w >= least])
    if form == "variance":
        return cp.Minimize(cp.quad_form(w, cp.psd_wrap(F.T @ F)) - 0.1 * mean @ w), rules
    if form == "limit":
        return cp.Maximize(mean @ w), [*rules, cp.norm(F @ w) <= 1.5 / n**0.5]
    return cp.Maximize(mean @ w - 2 * cp.norm(F @ w)), rules


def factors(cp, rng, n, k):
    w, f = cp.Variable(n), cp.Variable(k)
    risk = cp.sum_squares(f) + cp.sum_squares(cp.multiply(0.1 + rng.random(n), w))
    rules = [f == rng.normal(size=(k, n)) @ w, cp.sum(w) == 1, w >= 0]
    return cp.Maximize(rng.random(n) @ w - 5 * risk), rules


def control(cp, rng, n, steps):
    A, B = np.eye(n) + 0.05 * rng.normal(size=(n, n)), rng.normal(size=(n, n // 2))
    x, u = cp.Variable((n, steps + 1)), cp.Variable((n // 2, steps))
    rules = [x[:, 1:] == A @ x[:, :-1] + B @ u, x[:, 0] == rng.normal(size=n), cp.abs(u) <= 0.2]
    return cp.Minimize(cp.sum_squares(x) + cp.sum_squares(u)), rules


def held_fit(cp, rng, m, n):
    x, A, b = cp.Variable(n), rng.normal(size=(m, n)), rng.normal(size=m)
    rules = [rng.normal(size=(n // 2, n)) @ x <= 0.1, cp.sum(x) == 1]
    return cp.Minimize(cp.sum_squares(A @ x - b)), rules


def robust(cp, rng, n, cones):
    x = cp.Variable(n)
    rules = [
        cp.norm(rng.normal(size=(n, n)) @ x + rng.normal(size=n) / n) <= rng.random(n) @ x / 2 + 2
        for _ in range(cones)
    ]
    return cp.Minimize(rng.normal(size=n) @ x), rules


def enclosing(cp, rng, m):
    centre, radius = cp.Variable(2), cp.Variable()
    return cp.Minimize(radius), [cp.norm(centre - at) <= radius for at in rng.normal(size=(m, 2))]


def entropy(cp, rng, m, n, capped=False):
    p, A, inside = cp.Variable(n), rng.normal(size=(m, n)), rng.dirichlet(np.ones(n))
    rows = A @ p <= A @ inside if capped else A @ p == A @ inside
    return cp.Maximize(cp.sum(cp.entr(p))), [cp.sum(p) == 1, rows]


def knapsack(cp, rng, m, n):
    x, sizes = cp.Variable(n, boolean=True), rng.integers(1, 100, (m, n))
    worth = sizes.mean(axis=0) + 20 * rng.random(n)
    return cp.Maximize(worth @ x), [sizes @ x <= sizes.sum(axis=1) // 3]


def depots(cp, rng, m, n):
    is_open, sent = cp.Variable(m, boolean=True), cp.Variable((m, n), nonneg=True)
    cost = (5 + 5 * rng.random(m)) @ is_open + cp.sum(cp.multiply(5 * rng.random((m, n)), sent))
    return cp.Minimize(cost), [cp.sum(sent, axis=0) == 1, cp.sum(sent, axis=1) <= n / 2 * is_open]


MODELS = {
    "lp_tiny": partial(production, m=3, n=4),
    "lp_dense": partial(production, m=100, n=200),
    "lp_transport": partial(transport, m=40, n=60),
    "lp_tall": partial(tall, m=3000, n=100, each=4),
    "lp_tall_wider": partial(tall, m=2000, n=400, each=3),
    "lp_tall_fuller": partial(tall, m=2000, n=100, each=10),
    "lp_loop": partial(stock, n=24),
    "infeasible_tiny": partial(production, m=3, n=4, short=True),
    "infeasible_dense": partial(production, m=100, n=200, short=True),
    "infeasible_transport": partial(transport, m=40, n=60, room=0.9),
    "infeasible_qp": partial(portfolio, n=50, least=2),
    "infeasible_cone": partial(portfolio, n=20, form="limit", least=2),
    "unbounded": partial(runaway, m=30, n=50),
    "qp_tiny": partial(portfolio, n=5),
    "qp_portfolio": partial(portfolio, n=300, least=0.7),
    "qp_factors": partial(factors, n=1000, k=20),
    "qp_control": partial(control, n=8, steps=50),
    "qp_fit_tiny": partial(held_fit, m=20, n=6),
    "qp_fit": partial(held_fit, m=300, n=100),
    "cone_tiny": partial(robust, n=4, cones=3),
    "cone_robust": partial(robust, n=40, cones=10),
    "cone_circle": partial(enclosing, m=12),
    "cone_limit_tiny": partial(portfolio, n=6, form="limit"),
    "cone_limit": partial(portfolio, n=150, form="limit"),
    "cone_cost": partial(portfolio, n=50, form="cost"),
    "entropy_tiny": partial(entropy, m=1, n=6),
    "entropy": partial(entropy, m=20, n=300),
    "entropy_capped": partial(entropy, m=30, n=100, capped=True),
    "milp_tiny": partial(knapsack, m=1, n=8),
    "milp_knapsack": partial(knapsack, m=2, n=40),
    "milp_depots": partial(depots, m=12, n=40),
}


def solved(model, **options):
    """The mean time of a model's first solve, and its value with the sign of a minimum."""
    cp, spent, count = import_module("cvxpy"), 0.0, 0
    import_module("fitproof.cvxpy")
    while spent < SPELL:
        problem = cp.Problem(*model(cp, np.random.default_rng(0)))
        began = time.perf_counter()
        value = problem.solve(**options)
        spent, count = spent + time.perf_counter() - began, count + 1
    value *= -1 if isinstance(problem.objective, cp.Maximize) else 1
    return Timed(spent / count, np.clip(value, -1e30, 1e30))


def _case(model):
    peers = {"CVXPY's own": partial(solved, model)}
    # CVXPY's own solvers stop at about this.
    return Case(partial(solved, model, method="fitproof"), peers, float, 1e-4, target=1 / 1.5)


CASES = {f"cvxpy_{name}": partial(_case, model) for name, model in MODELS.items()}
