"""Problems stated in plain arrays, with answers that owe nothing to fitproof."""

import json
import warnings
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import mpmath
import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import expit, xlogy

import fitproof as fp

DATA = Path(__file__).parent / "data"
EXAMPLES = Path(__file__).parent.parent / "examples"
LOSSES = {"squared": fp.SquaredError, "logistic": fp.Logistic, "poisson": fp.Poisson}


@dataclass(frozen=True, eq=False)
class Case:
    """loss + Σ l1·|w| + Σ l2·w², on lower ≤ w ≤ upper."""

    kind: str
    X: Any
    y: Any
    weights: Any = None
    offset: Any = None
    l1: Any = 0.0
    l2: Any = 0.0
    lower: Any = -np.inf
    upper: Any = np.inf
    intercept: bool = True

    def but(self, **changes):
        return replace(self, **changes)

    def rows(self, rows):
        fields = {name: getattr(self, name) for name in ("X", "y", "weights", "offset")}
        return self.but(**{name: a[rows] for name, a in fields.items() if a is not None})

    def each(self, values):
        return np.broadcast_to(values, self.X.shape[1]).astype(float)

    @property
    def row_weights(self):
        return np.ones(len(self.y)) if self.weights is None else self.weights

    def loss(self):
        return LOSSES[self.kind](self.X, self.y, weights=self.weights, offset=self.offset)

    def problem(self):
        objective = self.loss()
        for term, factors in ((fp.L1, self.l1), (fp.SquaredL2, self.l2)):
            if np.any(factors):
                objective += term(factors) if np.ndim(factors) else factors * term()
        bounded = np.isfinite(self.lower).any() or np.isfinite(self.upper).any()
        return fp.Problem(
            objective, [fp.Box(self.lower, self.upper)] * int(bounded), self.intercept
        )

    def solve(self, **options):
        return self.problem().solve(**options)

    def eta(self, x, b):
        return self.X @ x + b + (0 if self.offset is None else self.offset)

    def mean(self, x, b):
        link = {"squared": np.asarray, "logistic": expit, "poisson": np.exp}[self.kind]
        return link(self.eta(x, b))

    def loss_value(self, x, b):
        eta, y = self.eta(x, b), self.y
        if self.kind == "squared":
            return self.row_weights @ (eta - y) ** 2 / 2
        if self.kind == "logistic":
            return self.row_weights @ np.logaddexp(0, (1 - 2 * y) * eta)
        return self.row_weights @ (np.exp(eta) - y * eta)

    @property
    def saturated(self):
        return self.row_weights @ (self.y - xlogy(self.y, self.y)) if self.kind == "poisson" else 0

    def value(self, x, b):
        return self.loss_value(x, b) + np.sum(self.l1 * np.abs(x) + self.l2 * x**2)

    def imbalance(self, x, b):
        """The worst breach of the optimality conditions, as a share of what a gradient can be."""
        residual = self.mean(x, b) - self.y
        slopes, weights = self.row_weights * residual, self.row_weights
        pull, l1 = -(self.X.T @ slopes) - 2 * self.l2 * x, self.each(self.l1)
        least = np.where(x <= self.lower, -np.inf, np.where(x > 0, l1, -l1))
        most = np.where(x >= self.upper, np.inf, np.where(x < 0, -l1, l1))
        squares = self.X.power(2) if sparse.issparse(self.X) else self.X**2
        lengths = np.sqrt(np.append(squares.T @ weights, weights.sum()))
        breach = np.append(pull - np.clip(pull, least, most), self.intercept * slopes.sum())
        return np.max(np.abs(breach[lengths > 0]) / lengths[lengths > 0]) / np.sqrt(
            slopes @ residual
        )

    def by_cvxpy(self):
        """The coefficients and intercept that Clarabel finds."""
        import cvxpy as cp

        w, b = cp.Variable(self.X.shape[1]), cp.Variable()
        eta, y = self.eta(w, b), self.y
        if self.kind == "squared":
            losses = cp.square(eta - y) / 2
        else:
            losses = (cp.logistic if self.kind == "logistic" else cp.exp)(eta) - cp.multiply(y, eta)
        total = self.row_weights @ losses
        total += self.each(self.l1) @ cp.abs(w) if np.any(self.l1) else 0
        total += self.each(self.l2) @ cp.square(w) if np.any(self.l2) else 0
        lower, upper = self.each(self.lower), self.each(self.upper)
        limits = [w[j] >= lower[j] for j in np.flatnonzero(np.isfinite(lower))]
        limits += [w[j] <= upper[j] for j in np.flatnonzero(np.isfinite(upper))]
        model = cp.Problem(cp.Minimize(total), limits + [b == 0] * (not self.intercept))
        with warnings.catch_warnings():  # It may fall a little short of so tight a tolerance.
            warnings.simplefilter("ignore", UserWarning)
            model.solve(cp.CLARABEL, tol_gap_abs=1e-12, tol_gap_rel=1e-12, tol_feas=1e-12)
        return np.clip(w.value, lower, upper), float(b.value) * self.intercept


def draw(kind, n=80, p=6, seed=0, *, extras=False, density=None, **terms):
    """A random case with correlated columns; `extras` adds row weights and an offset."""
    rng = np.random.default_rng(seed)
    truth = np.zeros(p)
    truth[:4] = [0.8, -0.6, 0.4, -0.2][:p]
    if density is None:
        X = rng.normal(size=(n, p)) + 0.5 * rng.normal(size=(n, 1)) + rng.uniform(-0.5, 0.5, p)
    else:
        X = sparse.random_array((n, p), density=density, rng=rng, data_sampler=rng.standard_normal)
        X = X.tocsr()
    weights, offset = (rng.uniform(0.3, 3, n), rng.normal(0, 0.3, n)) if extras else (None, None)
    eta = X @ truth + 0.3 + (offset if extras else 0)
    if kind == "squared":
        y = eta + rng.normal(size=n)
    else:
        y = rng.random(n) < expit(eta) if kind == "logistic" else rng.poisson(np.exp(eta))
    return Case(kind, X, y.astype(float), weights, offset, **terms)


def exact_least_squares(X, y):
    """Least squares on the doubles as they stand, in 120 digits."""
    with mpmath.workdps(120):
        A, b = mpmath.matrix(X.tolist()), mpmath.matrix(y.tolist())
        return np.array([float(entry) for entry in mpmath.lu_solve(A.T * A, A.T * b)])


def coefficients(solution):
    return np.append(solution.intercept, solution.x)


def assert_close(found, expected, rtol=1e-7):
    """Equal to within a share of the largest entry."""
    expected = np.asarray(expected, float)
    assert np.shape(found) == expected.shape
    np.testing.assert_allclose(found, expected, rtol=0, atol=rtol * np.abs(expected).max())


def assert_same(first, second, rtol=1e-6):
    """Two solutions are optimal, with the same coefficients and the same zeros."""
    assert first.status == second.status == "optimal"
    assert_close(coefficients(first), coefficients(second), rtol)
    np.testing.assert_array_equal(first.x == 0, second.x == 0)


def assert_optimal(case, solution, rtol=1e-7):
    """The verdict is "optimal", and the optimality conditions bear it out."""
    x, b, certificate = solution.x, solution.intercept, solution.certificate
    assert solution.status == "optimal"
    assert ((case.lower <= x) & (x <= case.upper)).all()
    assert case.imbalance(x, b) <= rtol
    size = case.value(x, b) - case.saturated
    assert abs(solution.objective - case.value(x, b)) <= 1e-9 * size
    assert 0 <= solution.objective - certificate.lower_bound <= 1.01 * certificate.tol * size


def survey(family, n=150, seed=0):
    """A table whose y depends on two numbers and a factor, with weights w and exposures t."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "x": rng.normal(50, 10, n),
            "z": rng.lognormal(0, 0.5, n),
            "g": rng.choice(["a", "b", "c"], n),
            "w": rng.integers(1, 5, n).astype(float),
            "t": rng.uniform(0.5, 2, n),
        }
    )
    eta = 0.06 * (table.x - 50) - 0.4 * table.z + 0.7 * (table.g == "b") + np.log(table.t)
    if family == "gaussian":
        return table.assign(y=eta + rng.normal(size=n))
    y = rng.random(n) < expit(eta) if family == "binomial" else rng.poisson(np.exp(eta))
    return table.assign(y=y.astype(int))


def hard_cases():
    """Tables that mislead common tools, by name, with answers from exact arithmetic."""
    return json.loads((DATA / "hard" / "cases.json").read_text(encoding="utf-8"))
