"""The worked examples run from any folder, and their numbers agree with independent answers."""

import re
import runpy
from contextlib import chdir
from itertools import combinations
from pathlib import Path
from types import SimpleNamespace

import cvxpy as cp
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.optimize import brentq, curve_fit, linprog
from scipy.sparse.csgraph import connected_components
from sklearn.linear_model import ElasticNet, LogisticRegression, QuantileRegressor, Ridge
from sklearn.svm import SVC

ROOT = Path(__file__).parent.parent
approx = pytest.approx


@pytest.fixture
def example(request, tmp_path, capsys):
    """The variables and the printed text of the script that the test is named after."""
    name = request.node.name.removeprefix("test_")
    plt.switch_backend("agg")
    with chdir(tmp_path):
        variables = runpy.run_path(str(ROOT / "examples" / f"{name}.py"))
    plt.close("all")
    printed = capsys.readouterr().out
    assert printed
    assert [path.name for path in tmp_path.iterdir()] == [f"{name}.png"]
    return SimpleNamespace(**variables, printed=printed)


def ring(p):
    return {tuple(sorted((i, (i + 1) % p))) for i in range(p)}


def test_each_script_has_a_test_a_section_and_a_picture():
    scripts = {path.stem for path in (ROOT / "examples").glob("*.py")} - {"draw_all"}
    page = (ROOT / "docs" / "examples.md").read_text("utf-8")
    assert {f"test_{name}" for name in scripts} <= set(globals())
    assert set(re.findall(r"\(\.\./examples/(\w+)\.py\)", page)) == scripts
    assert set(re.findall(r"\(images/(\w+)\.png\)", page)) == scripts
    assert scripts <= {path.stem for path in (ROOT / "docs" / "images").glob("*.png")}


def test_curve(example):
    def logistic(day, a, b, c):
        return a / (1 + np.exp(-b * (day - c)))

    coef, covariance = curve_fit(logistic, example.day, example.height, [180, 0.1, 30])
    assert np.asarray(example.fit.coef) == approx(coef, rel=1e-5)
    assert np.asarray(example.fit.std_error) == approx(np.sqrt(np.diag(covariance)), rel=1e-3)


def test_groups(example):
    (low, high), (wrong_low, wrong_high) = (
        fit.conf_int().loc["programme"] for fit in (example.fit, example.alone)
    )
    assert low < 3 < high
    assert not wrong_low < 3 < wrong_high
    assert example.fit.variance_components["sd"].tolist() == approx([4, 6], rel=0.05)
    gain = example.curve["fit"] - 12 * (1 - np.exp(-example.grid.hours / 3))
    assert gain.std() < 0.4


def test_glucose(example):
    data = pd.read_csv(example.table)
    kept = ["triglyceride", "insulin", "hba1c"]
    assert list(example.chosen.selection.selected) == kept
    for fit, columns in (example.chosen, kept), (example.full, ["cholesterol", *kept]):
        peer = sm.OLS(data["glucose"], sm.add_constant(data[columns])).fit()
        assert np.asarray(fit.coef) == approx(peer.params.to_numpy())
        assert np.asarray(fit.p_value) == approx(peer.pvalues.to_numpy())


def test_polynomials(example):
    x, grid, table = example.x, example.grid, example.split.table()
    for degree, fit in example.fits.items():
        peer = np.polynomial.Polynomial.fit(x, example.data["y"], degree)
        assert np.asarray(fit.predict({"x": grid})) == approx(peer(grid), abs=1e-8)
        bias = np.polynomial.Polynomial.fit(x, example.truth, degree)(x) - example.truth
        assert table["bias_squared"][degree] == approx(np.mean(bias**2), abs=1e-3)
        assert table["variance"][degree] == approx(0.3**2 * (degree + 1) / 10, rel=0.1)
    assert table["total"].idxmin() == 3


def test_penalties(example):
    spread = example.X.std(axis=0)
    peers = {
        "ridge": Ridge(0.3 * len(example.y)),
        "lasso": ElasticNet(0.3, l1_ratio=1, tol=1e-12, max_iter=100_000),
        "elastic_net": ElasticNet(0.3, l1_ratio=0.5, tol=1e-12, max_iter=100_000),
    }
    for name, peer in peers.items():
        slopes = peer.fit(example.X / spread, example.y).coef_ / spread
        assert example.slopes[name].to_numpy() == approx(slopes, abs=1e-5)

    def ridge(weight):
        gram = example.A.T @ example.A
        return np.linalg.solve(gram + weight * np.eye(2), gram @ example.free)

    on_circle = ridge(brentq(lambda weight: np.linalg.norm(ridge(weight)) - 1, 0, 100))
    assert example.disc.x == approx(on_circle, abs=1e-6)
    assert example.diamond.x.tolist() == [approx(1), 0]


def test_noise_and_loss(example):
    x, errors = example.X[:, 0], example.errors
    assert errors.idxmin(axis=1).to_dict() == {
        "Gaussian": "least squares",
        "Laplace": "LAD",
        "uniform": "minimax",
    }
    line, one = np.c_[x, np.ones_like(x)], np.ones((len(x), 1))
    sides = np.block([[line, -one], [-line, -one]])
    peers = {
        ("Gaussian", "least squares"): lambda e: np.polyfit(x, e, 1)[0],
        ("Laplace", "LAD"): lambda e: (
            -linprog(-e, A_eq=line.T, b_eq=[0, 0], bounds=(-1, 1)).eqlin.marginals[0]
        ),
        ("uniform", "minimax"): lambda e: linprog(
            [0, 0, 1], sides, np.r_[e, -e], bounds=(None, None)
        ).x[0],
    }
    for (noise, loss), slope in peers.items():
        expected = np.sqrt(np.mean([slope(trial) ** 2 for trial in example.noises[noise]]))
        # LAD's optimum can be a short segment, of which two solvers take different ends.
        assert errors.loc[noise, loss] == approx(expected, rel=0.02 if loss == "LAD" else 1e-6)


def test_solvers(example):
    peer = LogisticRegression(C=1, solver="newton-cholesky", tol=1e-12).fit(example.X, example.y)
    margins = np.where(example.y, 1, -1) * peer.decision_function(example.X)
    least = np.logaddexp(0, -margins).sum() + 0.5 * (peer.coef_**2).sum()
    for name, solution in example.solutions.items():
        assert solution.status == "optimal"
        assert solution.objective == approx(least, rel=1e-4 if name == "sgd" else 1e-8)
    steps = {name: len(solution.history) for name, solution in example.solutions.items()}
    assert steps["default"] < steps["lbfgs"] < steps["gradient_descent"] / 5
    assert steps["sgd"] > steps["lbfgs"]  # Each pass over the rows is an iteration.


def test_margins(example):
    for machine, cost in (example.hard, 1e6), (example.soft, 0.1):
        peer = SVC(kernel="linear", C=cost, tol=1e-9).fit(example.X, example.y)
        assert machine.x == approx(peer.coef_[0], rel=1e-4)
        assert machine.margin == approx(1 / np.linalg.norm(peer.coef_), rel=1e-4)
        assert set(machine.support_vectors) == set(peer.support_)
    assert "overlap" in example.refusal


def test_forecast(example):
    for name, price in example.prices.items():
        X, y = np.c_[np.ones(600), price[2:-1], price[1:-2], price[:-3]], price[3:]
        fits = {day: np.linalg.lstsq(X[:day], y[:day])[0] for day in range(300, 600, 50)}
        misses = np.array([X[day] @ fits[day // 50 * 50] - y[day] for day in range(300, 600)])
        assert example.errors[name]["lags"] == approx(np.sqrt(np.mean(misses**2)))
        assert example.errors[name]["no change"] == approx(np.sqrt(np.mean(np.diff(y)[299:] ** 2)))
    winners = {name: errors.idxmin() for name, errors in example.errors.items()}
    assert winners == {"Random walk": "no change", "Momentum": "lags"}


def test_satellite(example):
    radius = np.cbrt(9.8e-3 * 6400**2 * 86400**2 / (4 * np.pi**2))
    assert example.height == approx(radius - 6400, rel=1e-7)
    assert example.covered(1) == approx(example.share, rel=1e-7)
    # Three caps less three lenses, whose area is by spherical trigonometry. No point is in all
    # three.
    cos, apart = 6400 / radius, 2 * np.pi / 3
    corner = np.arccos((np.cos(apart) - cos**2) / (1 - cos**2))
    centre = np.arccos(np.tan(apart / 2) * cos / np.sqrt(1 - cos**2))
    lens = 2 * (np.pi - corner - 2 * centre * cos)
    assert example.covered(3) == approx(3 * (1 - cos) / 2 - 3 * lens / (4 * np.pi), rel=1e-7)
    for figure in "35,940 km", "42.44%", "2.185e+08 km²", "98.09%":
        assert figure in example.printed


def test_chain(example):
    # The horizontal tension is the same in every link, so their slopes rise in equal steps.
    def links(rise):
        return example.link * np.exp(1j * np.arctan(rise * (np.arange(20) - 9.5)))

    joints = np.r_[0, links(brentq(lambda rise: links(rise).real.sum() - 2, 0, 10)).cumsum()] - 1
    assert example.chain.status == "optimal"
    assert example.x + 1j * example.y == approx(joints, abs=1e-4)
    assert example.y.min() == approx(example.catenary.min(), rel=2e-3)


def test_pricing(example):
    (a, b), _ = curve_fit(
        lambda p, a, b: a * np.exp(-b * p), example.price, example.sold, [2000, 0.1]
    )
    assert example.best.x[0] == approx(6 + 1 / b, rel=1e-5)
    assert example.best.objective == approx(a / b * np.exp(-6 * b - 1), rel=1e-5)


def test_production(example):
    uses = [[5, 20, 25, 15], [3, 4, 5, 2], [1, 2, 4, 1], [-1, 2, 0, 0]]
    bounds = [(0, None), (0, None), (0, 12), (0, None)]
    for stock, profit in zip(example.stocks, example.profits, strict=True):
        peer = linprog([-45, -80, -110, -40], uses, [stock, 240, 120, 0], bounds=bounds)
        assert profit == approx(-peer.fun)
    holds = example.stocks[np.isclose(example.profits, example.promised)]
    assert [holds.min(), holds.max()] == approx(example.timber[["rhs_from", "rhs_to"]].tolist())
    assert example.printed in (ROOT / "docs" / "planning.md").read_text("utf-8")


def test_depots(example):
    def cost(chosen):
        count, shops = len(chosen), example.SHOPS
        sent, received = np.kron(np.eye(count), np.ones(shops)), np.tile(np.eye(shops), count)
        limits = [example.CAPACITY] * count
        peer = linprog(example.distance[chosen].ravel(), sent, limits, received, example.demand)
        return example.rent[chosen].sum() + peer.fun if peer.success else np.inf

    choices = [list(each) for count in range(1, 8) for each in combinations(range(7), count)]
    chosen = min(choices, key=cost)
    assert example.best.status == "optimal"
    assert np.flatnonzero(example.chosen).tolist() == chosen
    assert example.best.objective == approx(cost(chosen))


def test_portfolio(example):
    w, target = cp.Variable(4, nonneg=True), cp.Parameter()
    peer = cp.Problem(
        cp.Minimize(cp.quad_form(w, example.covariance)),
        [cp.sum(w) == 1, example.gain @ w >= target],
    )
    for target.value, found in [
        (0.07, example.chosen),
        *zip(example.targets, example.frontier, strict=True),
    ]:
        assert found.objective == approx(peer.solve("OSQP", eps_abs=1e-10, eps_rel=1e-10), rel=1e-6)
        assert found.x == approx(w.value, abs=1e-5)


def test_tour(example):
    # Held and Karp: the shortest way from city 0 through a set of cities, for each last city.
    distance = np.linalg.norm(example.places[:, None] - example.places, axis=2)
    others = tuple(range(1, 12))
    way = {((last,), last): distance[0, last] for last in others}
    for size in range(2, 12):
        for cities in combinations(others, size):
            for last in cities:
                rest = tuple(city for city in cities if city != last)
                way[cities, last] = min(way[rest, city] + distance[city, last] for city in rest)
    assert example.tour.objective == approx(
        min(way[others, last] + distance[last, 0] for last in others)
    )

    used = np.zeros((12, 12))
    used[*example.roads.T] = example.tour.x
    assert connected_components(used, directed=False)[0] == 1
    limits = [len(group) - 1 for group in example.groups]
    bound = linprog(example.lengths, example.inside, limits, example.meets, [2] * 12, (0, 1)).fun
    assert example.relaxed.objective == approx(bound)
    assert bound < example.tour.objective - 1


def test_control(example):
    # With u constant in each of n steps, the optimum is 6 - 12t at their middles, over 1 - 1/n².
    middles, shortfall = (np.arange(50) + 0.5) / 50, 1 - 1 / 50**2
    assert example.free.objective == approx(12 / shortfall)
    assert example.force @ example.free.x == approx((6 - 12 * middles) / shortfall, abs=1e-5)
    # Under a limit U, the force is linear within s of half time, where U·(1/4 - s²/3) = 1.
    s = np.sqrt(3 * (1 / 4 - 1 / 4.5))
    assert example.limited.objective == approx(4.5**2 * (1 - 4 * s / 3), rel=1e-3)
    assert abs(example.force @ example.limited.x).max() == approx(4.5)


def test_forms(example):
    peer = QuantileRegressor(alpha=0, fit_intercept=False).fit(example.X, example.y)
    assert [answer.x.size for answer in example.answers.values()] == [2, 32, 62, 32]
    for answer in example.answers.values():
        assert answer.status == "optimal"
        assert answer.x[:2] == approx(peer.coef_)
        assert answer.objective == approx(abs(peer.predict(example.X) - example.y).sum())


def test_outer_products(example):
    left, sizes, right = np.linalg.svd(example.image)
    for rank, found in example.best.items():
        terms = [sizes[k] * np.outer(left[:, k], right[k]) for k in range(rank)]
        assert found.x == approx(sum(terms), abs=1e-9)
        assert example.errors[rank] == approx(np.linalg.norm(sizes[rank:]) / np.linalg.norm(sizes))


def test_deblur(example):
    # The blur is symmetric, so its eigenvectors separate the ridge problem.
    values, basis = np.linalg.eigh(example.blur)
    gains = np.outer(values, values)
    turned = basis.T @ example.blurred @ basis * gains / (gains**2 + 2 * example.RIDGE)
    assert example.ridge.x == approx(basis @ turned @ basis.T, abs=1e-3)
    assert example.edges.status == "optimal"
    assert example.errors["Total variation"] < 0.15 < example.errors["Ridge"] < 0.3
    assert example.errors["Blurred"] > 0.5


def test_background(example):
    assert example.parts.rank == 1
    assert abs(example.background - example.scene).max() < 1e-4
    assert np.array_equal(example.moving, example.ball)


def test_music(example):
    unknown = ~example.is_known
    floor = np.sqrt(np.mean((np.clip(example.liking, 1, 5) - example.stars)[unknown] ** 2))
    assert floor < example.errors["factors"] < 0.7 * example.errors["biases alone"]
    # Biases alone are a ridge regression on a dummy for each listener and each song.
    dummies = np.c_[np.repeat(np.eye(200), 80, axis=0), np.tile(np.eye(80), (200, 1))]
    peer = Ridge(3).fit(dummies[~unknown.ravel()], example.stars[~unknown])
    misses = peer.predict(dummies[unknown.ravel()]) - example.stars[unknown]
    assert example.errors["biases alone"] == approx(np.sqrt(np.mean(misses**2)), rel=0.01)
    assert (
        example.fit.recommend(0, 1).index[0].startswith(example.GENRES[example.taste[0].argmax()])
    )


def test_gaussian_network(example):
    assert set(map(tuple, np.argwhere(np.triu(example.fit.precision, 1)))) == ring(10)
    assert example.fit.edges["partial_correlation"].to_numpy() == approx(0.45, abs=0.06)
    assert (example.parameters, example.unrestricted) == (20, 55)


def test_binary_network(example):
    assert set(map(tuple, example.edges)) == ring(10) | {(0, 5)}
    assert (example.parameters, example.unrestricted) == (21, 1023)
    w, b, sample = cp.Variable(9), cp.Variable(), example.sample
    loss = cp.sum(cp.logistic(-cp.multiply(sample[:, 0], sample[:, 1:] @ w + b)))
    cp.Problem(cp.Minimize(loss + example.strength * cp.norm1(w))).solve("CLARABEL")
    assert example.found[0, 1:] == approx(w.value / 2, abs=1e-4)


def test_phases(example):
    ring, letter, likeness = example.ring, example.letter, example.likeness
    assert abs(np.fft.fft2(example.ring_phases)) == approx(abs(np.fft.fft2(letter)), abs=1e-8)
    assert likeness(example.ring_phases, ring) > likeness(example.ring_phases, letter) + 0.15
    assert likeness(example.letter_phases, letter) > likeness(example.letter_phases, ring) + 0.15
    assert example.result.recovered
    assert example.result.x == approx(letter, abs=1e-8)


def test_spirals(example):
    assert example.found.clusters == 3
    assert len(set(zip(example.arm, example.found.labels, strict=True))) == 3
    assert example.agreement["k-means"] < 0.1
