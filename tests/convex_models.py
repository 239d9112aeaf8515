"""Every convex term written twice: in fitproof, and by its definition in CVXPY."""

import warnings
import zlib
from dataclasses import dataclass

import cvxpy as cp
import numpy as np

import fitproof as fp

ROWS, COLUMNS = 40, 8
GROUPS = np.array([0, 0, 0, 1, 1, 2, 2, 3])


def _margins(y, eta):
    return cp.multiply(y, eta)


def _partial_likelihood(y, eta):
    """The rows are in order of time, and those with y > 0 end in the event."""
    return sum(cp.log_sum_exp(eta[i:]) - eta[i] for i in np.flatnonzero(y > 0)[::2])


def _cox(X, y):
    return fp.Cox(X, np.arange(ROWS), np.isin(np.arange(ROWS), np.flatnonzero(y > 0)[::2]))


LOSSES = {
    "squared": (fp.SquaredError, lambda y, eta: cp.sum_squares(eta - y) / 2),
    "absolute": (fp.AbsoluteError, lambda y, eta: cp.norm1(eta - y)),
    "max": (lambda X, y: 10 * fp.MaxError(X, y), lambda y, eta: 10 * cp.norm_inf(eta - y)),
    "huber": (lambda X, y: fp.Huber(X, y, 0.5), lambda y, eta: cp.sum(cp.huber(eta - y, 0.5)) / 2),
    "quantile": (
        lambda X, y: fp.Quantile(X, y, 0.8),
        lambda y, eta: cp.sum(cp.maximum(0.8 * (y - eta), 0.2 * (eta - y))),
    ),
    "logistic": (fp.Logistic, lambda y, eta: cp.sum(cp.logistic(-_margins(y, eta)))),
    "hinge": (fp.Hinge, lambda y, eta: cp.sum(cp.pos(1 - _margins(y, eta)))),
    "squared_hinge": (fp.SquaredHinge, lambda y, eta: cp.sum_squares(cp.pos(1 - _margins(y, eta)))),
    "poisson": (fp.Poisson, lambda y, eta: cp.sum(cp.exp(eta)) - y @ eta),
    "cox": (_cox, _partial_likelihood),
}
PENALTIES = (
    "none", "l1", "l2", "squared_l2", "groups", "tv", "trend", "l2_transform", "smoothing", "fused",
    "linear", "quadratic",
)  # fmt: skip
LIMITS = ("l1", "l2", "squared_l2", "groups", "tv")
CONSTRAINTS = ("none", "non_negative", "box", "equal", "at_most", *LIMITS)


@dataclass
class Twins:
    problem: fp.Problem
    model: cp.Problem
    w: cp.Expression

    def optimum(self):
        with warnings.catch_warnings():  # It may fall a little short of so tight a tolerance.
            warnings.simplefilter("ignore", UserWarning)
            for tol in (1e-10, 1e-8, 1e-7):
                try:
                    return self.model.solve(
                        cp.CLARABEL, tol_gap_abs=tol, tol_gap_rel=tol, tol_feas=tol
                    )
                except cp.SolverError:
                    continue
        return self.model.solve(cp.SCS, eps=1e-9)


def twins(loss, penalty, constraint, intercept, decades=0):
    """Columns span 2·decades powers of ten. The constraint "loss" puts a limit on the loss."""
    rng = np.random.default_rng(zlib.crc32(f"{loss} {penalty} {constraint} {intercept}".encode()))
    plain, units = (
        rng.normal(size=(ROWS, COLUMNS)),
        rng.permutation(np.logspace(-decades, decades, COLUMNS)),
    )
    y = _response(loss, plain @ rng.normal(size=COLUMNS) / 4 + 0.3, rng)
    # CVXPY works on the plain columns, as it does not cope with the scaled ones.
    t, b = cp.Variable(COLUMNS), cp.Variable()
    w = cp.multiply(t, 1 / units)
    ours = LOSSES[loss][0](plain * units, y)
    theirs = LOSSES[loss][1](y, plain @ t + (b if intercept and loss != "cox" else 0))
    terms = _penalties(w, units, rng)
    if constraint == "loss":
        best, null = (fp.minimize(ours, box, intercept).objective for box in ([], [fp.Box(0, 0)]))
        limit = 0.7 * best + 0.3 * null
        problem = fp.Problem(terms[penalty][0], [ours <= limit], intercept)
        return Twins(problem, cp.Problem(cp.Minimize(terms[penalty][1]), [theirs <= limit]), w)
    A = rng.normal(size=(2, COLUMNS))
    sides = A @ (0.1 * rng.normal(size=COLUMNS) * np.minimum(1, 1 / units))
    constraints = {
        "none": ([], []),
        "non_negative": ([fp.NonNegative()], [t >= 0]),
        "box": ([fp.Box(-0.1, 0.2)], [t >= -0.1 * units, t <= 0.2 * units]),
        "equal": ([fp.Equal(A, sides)], [A @ w == sides]),
        "at_most": ([fp.AtMost(A, sides)], [A @ w <= sides]),
    } | {name: ([terms[name][0] <= 0.3], [terms[name][1] <= 0.3]) for name in LIMITS}
    problem = fp.Problem(ours + 2 * terms[penalty][0], constraints[constraint][0], intercept)
    objective = cp.Minimize(theirs + 2 * terms[penalty][1])
    return Twins(problem, cp.Problem(objective, constraints[constraint][1]), w)


def _response(loss, signal, rng):
    if loss == "poisson":
        return rng.poisson(np.exp(signal)).astype(float)
    noisy = signal + 2 * rng.normal(size=ROWS)
    return np.sign(noisy) if loss in ("logistic", "hinge", "squared_hinge") else noisy


def _penalties(w, units, rng):
    T, c = rng.normal(size=(5, COLUMNS)), 0.01 * rng.normal(size=COLUMNS) * units
    groups = sum(np.sqrt(np.sum(k == GROUPS)) * cp.norm(w[k == GROUPS]) for k in range(4))
    return {
        "none": (0 * fp.L1(), 0),
        "l1": (fp.L1(), cp.norm1(w)),
        "l2": (fp.L2(), cp.norm(w)),
        "squared_l2": (fp.SquaredL2(), cp.sum_squares(w)),
        "groups": (fp.GroupL2(GROUPS), groups),
        "tv": (fp.TV(), cp.norm1(cp.diff(w))),
        "trend": (fp.L1(transform=fp.Difference(2)), cp.norm1(cp.diff(w, 2))),
        "l2_transform": (fp.L2(transform=T), cp.norm(T @ w)),
        "smoothing": (fp.SquaredL2(transform=fp.Difference(1)), cp.sum_squares(cp.diff(w))),
        "fused": (fp.L1() + fp.TV(), cp.norm1(w) + cp.norm1(cp.diff(w))),
        "linear": (fp.Linear(c), c @ w),
        "quadratic": (fp.Quadratic(T.T @ T), cp.sum_squares(T @ w) / 2),
    }
