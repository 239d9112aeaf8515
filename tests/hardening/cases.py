"""Each model as a function from one matrix to an array, and how that scales with the matrix."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

import fitproof as fp


class Case(NamedTuple):
    """run(c·data) = c**power · run(data), to `tol` of its largest entry. Data are whole numbers."""

    run: Callable
    data: np.ndarray
    power: int
    tol: float = 1e-6


def status_of(result):
    return getattr(result, "solution", result).status


def proved(result):
    assert status_of(result) == "optimal"
    return result


def stationary(result):
    """Only for a model that is not convex, and so may have no bound."""
    assert status_of(result) in ("optimal", "local")
    return result


def curve(loss, data):
    table = {"x": data[:, 0], "y": data[:, 1]}
    return stationary(fp.fit_curve("y ~ a*exp(b*x) + c", table, loss=loss)).fitted


def distribution(name, data):
    check = proved if name in ("norm", "gamma") else stationary  # These two have formulas.
    fit = check(fp.maximum_likelihood(name, data[:, 0]))
    return np.array([fit.coef["scale"], fit.std_error["scale"]])


def regression(family, penalty, data):
    y = data[:, 0] if family != "multinomial" else np.arange(len(data)) % 3
    table = {"y": y, "a": data[:, 1], "b": data[:, 2], "g": np.arange(len(data)) % 4}
    options = {"penalty": penalty, "cv": 3} if penalty else {}
    return proved(fp.regress("y ~ a + b + C(g)", table, family, **options)).fitted


def components(data):
    return np.sqrt(proved(fp.pca(data, 2)).explained_variance)


def robust(data):
    return proved(fp.robust_pca(data, tol=1e-6)).low_rank


def completed(exact, data):
    return proved(fp.complete_matrix(data, exact=exact)).matrix


def with_gaps(exact, data):
    return completed(exact, np.where(np.arange(data.size).reshape(data.shape) % 7, data, np.nan))


def ratings(data):
    users, items = np.indices(data.shape).reshape(2, -1)
    return proved(fp.fit_ratings(users, items, data.reshape(-1))).predict(users, items)


def network(data):
    return np.linalg.inv(proved(fp.graphical_lasso(data)).precision)


def phase(method, data):
    magnitudes = np.abs(data.astype(float) @ np.arange(1, data.shape[1] + 1))
    check = proved if method == "lift" else stationary
    return np.abs(check(fp.retrieve_phase(data, magnitudes, method)).x)


def clusters(data):
    labels = np.asarray(proved(fp.spectral_clustering(data, 2)).labels)
    return labels == labels[0]


def nuclear(data):
    weight = float(data.max()) / 2
    return proved(fp.minimize(fp.SquaredError(None, data) + weight * fp.Nuclear())).x


def of_rank_one(data):
    return proved(fp.minimize(fp.SquaredError(None, data), [fp.Rank() <= 1])).x


def semidefinite(data):
    square = data[: data.shape[1], : len(data)]
    return proved(fp.minimize(fp.SquaredError(None, square), [fp.PositiveSemidefinite()])).x


def through_cvxpy(norm, data):
    import cvxpy as cp

    import fitproof.cvxpy

    w = cp.Variable(data.shape[1] - 1)
    problem = cp.Problem(cp.Minimize(cp.norm(data[:, 1:] @ w - data[:, 0], norm)), [w >= 0])
    problem.solve(method="fitproof")
    assert fitproof.cvxpy.explain(problem).startswith("Solved by fitproof")
    return problem.value


def _cases():
    rng, x = np.random.default_rng(0), np.arange(30)
    low_rank = np.round(30 * rng.normal(size=(30, 2)) @ rng.normal(size=(2, 5)))
    table = low_rank + rng.integers(-9, 10, low_rank.shape)
    decay = np.column_stack([x, np.round(100 * np.exp(-x / 8) + 10 + rng.normal(0, 2, 30))])
    sample = np.ceil(rng.gamma(4, 8, (40, 1)))
    blobs = np.round(rng.normal(0, 9, (40, 2))) + 80 * (np.arange(40) % 2)[:, None]
    sensor = np.round(rng.normal(0, 30, (30, 3)))
    for loss in ("squared", "absolute", "minimax", "huber"):
        yield f"curve {loss}", Case(partial(curve, loss), decay, 1, 1e-5)
    for name in ("norm", "gamma", "weibull_min", "logistic"):
        yield f"likelihood {name}", Case(partial(distribution, name), sample, 1, 1e-4)
    yield "group lasso", Case(partial(regression, "gaussian", "group_lasso"), table, 1, 1e-4)
    yield "huber", Case(partial(regression, "huber", None), table, 1)
    yield "multinomial", Case(partial(regression, "multinomial", None), table, 0)
    yield "pca", Case(components, table, 1)
    yield "robust pca", Case(robust, table, 1, 1e-3)
    yield "completion", Case(partial(with_gaps, False), table, 1, 1e-3)
    yield "exact completion", Case(partial(with_gaps, True), table, 1, 1e-2)
    yield "ratings", Case(ratings, table, 1, 1e-3)
    yield "network", Case(network, table, 2, 1e-3)
    for method in ("amplitude", "intensity", "lift"):
        yield f"phase {method}", Case(partial(phase, method), sensor, 0, 1e-4)
    yield "clusters", Case(clusters, blobs, 0)
    yield "nuclear", Case(nuclear, table, 1, 1e-4)
    yield "rank", Case(of_rank_one, table, 1)
    yield "semidefinite", Case(semidefinite, table, 1, 1e-4)
    for norm in (1, 2):
        yield f"cvxpy {norm}", Case(partial(through_cvxpy, norm), table, 1)


CASES = dict(_cases())


def answer(name, data=None):
    case = CASES[name]
    return np.asarray(case.run(case.data if data is None else data), float)


def assert_close(name, found, wanted):
    np.testing.assert_allclose(found, wanted, 0, CASES[name].tol * np.abs(wanted).max())
