"""Each family against a likelihood written out in the tests, statsmodels or a linear program."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from family_oracle import (
    FAMILIES,
    F,
    derivative,
    efron,
    hessian,
    negative_binomial,
    row_losses,
    simulate,
)
from numpy.testing import assert_allclose
from scipy import integrate, optimize, stats
from scipy.special import expit

import fitproof as fp

LIKELIHOODS = ["binomial", "multinomial", "ordinal", "poisson", "negative_binomial", "weibull"]
# Each formula's columns, with "1" for the intercept.
FORMULAS = {"y ~ a + b": "1ab", "y ~ a + b + offset(o)": "1ab", "y ~ 0 + a + b": "ab", "y ~ 1": "1"}


def design(data, columns):
    return data.assign(**{"1": 1.0})[list(columns)].to_numpy()


def errors(covariance):
    return np.sqrt(np.diag(covariance))


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize(
    ("name", "formula"),
    [(n, f) for n in LIKELIHOODS for f in FORMULAS if not (n == "multinomial" and "offset" in f)],
)
def test_likelihood_is_maximal_with_its_errors(name, formula, weights):
    data = simulate(name)
    fit = fp.regress(formula, data, FAMILIES[name], weights, "classical")
    X = design(data, FORMULAS[formula].lstrip("1" * (name == "ordinal")))
    offset, w = data.o.to_numpy() * ("offset" in formula), design(data, weights or "1")[:, 0]
    losses, at = row_losses(fit, data, X, offset), fit.parameters
    information = hessian(lambda b: w @ losses(b), at)
    scores = derivative(losses, at) * w[:, None]
    assert fit.solution.status == "optimal"
    assert_allclose(np.linalg.solve(information, scores.sum(axis=0)), 0, atol=1e-8)
    assert fit.log_likelihood == pytest.approx(-w @ losses(at), rel=1e-10)
    count = len(at) + (name == "negative_binomial")
    assert fit.aic == pytest.approx(2 * w @ losses(at) + 2 * count)
    if name == "negative_binomial":
        mean = np.exp(X @ at + offset)
        information = (X.T * w * mean / (1 + mean / fit.theta)) @ X
    inverse = np.linalg.inv(information)
    assert_allclose(fit.covariance, inverse, rtol=1e-6, atol=1e-9)
    robust = fp.regress(formula, data, FAMILIES[name], weights, cov="HC0")
    meat = (scores.T / w) @ scores  # A row of weight w is w rows, each with a part of its score.
    assert_allclose(robust.covariance, inverse @ meat @ inverse, rtol=1e-6, atol=1e-9)


@pytest.mark.parametrize("name", [*LIKELIHOODS, "firth", "quantile", "lad"])
def test_weights_are_repeated_rows(name):
    data = simulate(name)
    weighted = fp.regress("y ~ a + b", data, FAMILIES[name], "w")
    repeated = fp.regress("y ~ a + b", data.loc[data.index.repeat(data.w)], FAMILIES[name])
    assert_allclose(weighted.parameters, repeated.parameters, rtol=1e-7)
    if weighted.family.has_likelihood:
        assert_allclose(weighted.std_error, repeated.std_error, rtol=1e-7)
        assert weighted.log_likelihood == pytest.approx(repeated.log_likelihood)


@pytest.mark.parametrize("name", ["huber", "mm"])
def test_robust_weights_are_precisions(name):
    data = simulate(name)
    scaled = data.assign(one=1.0).mul(np.sqrt(data.w), axis=0)
    for cov in ("classical", "HC0"):
        weighted = fp.regress("y ~ a + b + offset(o)", data, name, "w", cov)
        plain = fp.regress("y ~ 0 + one + a + b + offset(o)", scaled, name, cov=cov)
        assert_allclose(weighted.table(), plain.table(), rtol=1e-6)


def test_exposure_agrees_with_statsmodels():
    data = simulate("negative_binomial").assign(years=lambda d: np.exp(d.o))
    X, options = design(data, "1ab"), {"exposure": data.years}
    fit = fp.regress("y ~ a + b", data, F.Poisson("years"))
    peer = sm.GLM(data.y, X, sm.families.Poisson(), **options).fit(tol=1e-13)
    assert_allclose(fit.coef, peer.params, rtol=1e-8)
    assert_allclose([fit.deviance, fit.null_deviance], [peer.deviance, peer.null_deviance])
    fit = fp.regress("y ~ a + b", data, F.NegativeBinomial("years"))
    peer = sm.NegativeBinomial(data.y, X, **options).fit(method="newton", disp=False)
    assert_allclose([*fit.coef, 1 / fit.theta], peer.params, rtol=1e-6)


@pytest.mark.parametrize("largest", [30, 1e9])
def test_theta_is_of_greatest_likelihood(largest):
    data = simulate("negative_binomial")
    data.loc[0, "y"] = largest
    fit = fp.regress("y ~ a + b", data, "negative_binomial", "w")
    y, w, eta = data.y.to_numpy(), data.w.to_numpy(), np.log(fit.fitted.to_numpy())

    def loss(theta):
        return w @ negative_binomial(y, eta, theta[0])

    at = np.array([fit.theta])
    bend = hessian(loss, at, 1e-4 * fit.theta)[0, 0]
    assert abs(derivative(loss, at)[0] / bend) < 1e-7 * fit.theta
    assert fit.theta_std_error == pytest.approx(bend**-0.5, rel=1e-4)


@pytest.mark.parametrize("formula", FORMULAS)
@pytest.mark.parametrize("separated", [False, True])
def test_firth_maximises_the_penalised_likelihood(formula, separated):
    data = simulate("firth", 40)
    data = data.assign(y=1.0 * (data.a > 0)) if separated else data
    fit = fp.regress(formula, data, F.Binomial(firth=True))
    X, offset = design(data, FORMULAS[formula]), data.o.to_numpy() * ("offset" in formula)

    def information(b):
        return (X.T / (2 + 2 * np.cosh(X @ b + offset))) @ X

    def loss(b):
        plain = row_losses(fit, data, X, offset)(b).sum()
        return plain - np.log(np.linalg.det(information(b))) / 2

    at = fit.parameters
    assert fit.solution.status == "local"
    assert_allclose(derivative(loss, at), 0, atol=1e-7)
    assert np.linalg.eigvalsh(hessian(loss, at)).min() > 0
    assert fit.penalized_log_likelihood == pytest.approx(-loss(at))
    assert_allclose(fit.std_error, errors(np.linalg.inv(information(at))), rtol=1e-8)


def test_firth_adds_a_half_to_each_cell_of_a_table():
    data = {"y": [0, 0, 1], "x": [0, 1, 1], "count": [9, 3, 5]}
    fit = fp.regress("y ~ x", data, F.Binomial(firth=True), "count")
    assert_allclose(expit(fit.coef.cumsum()), [0.5 / 10, 5.5 / 9], rtol=1e-9)


@pytest.mark.parametrize("strata", [None, "site"])
@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("tied", [False, True])
def test_cox_maximises_efrons_likelihood(strata, weights, tied):
    data = simulate("cox", 50).assign(site=lambda d: d.g % 3)
    data["y"] = np.ceil(2 * data.y) if tied else data.y
    family, formula = F.Cox("event", strata), "y ~ a + b + offset(o)"
    fit = fp.regress(formula, data, family, weights)
    X, (y, event, o, w, site) = (
        design(data, "ab"),
        design(data, ["y", "event", "o", weights or "1", strata or "1"]).T,
    )

    def loss(b, w=w):
        return efron(X @ b + o, y, event, w, site)

    at = fit.parameters
    inverse = np.linalg.inv(hessian(loss, at))
    assert_allclose(inverse @ derivative(loss, at), 0, atol=1e-9)
    assert_allclose(fit.covariance, inverse, rtol=1e-6)
    assert_allclose([fit.log_likelihood, fit.null_log_likelihood], [-loss(at), -loss(0 * at)])
    robust = fp.regress(formula, data, family, weights, cov="HC0")
    scores = efron_scores(X, X @ at + o, y, event, w, site)
    assert_allclose(robust.covariance, inverse @ (scores.T / w) @ scores @ inverse, rtol=1e-6)


def efron_scores(X, eta, time, event, w, strata):
    """Each of d tied events is a d-th of each step's death, and leaves the risk set by d-ths."""
    scores = np.zeros_like(X)
    for stratum, moment in set(zip(strata[event > 0], time[event > 0], strict=True)):
        alive = (strata == stratum) & (time >= moment)
        dead = alive & (time == moment) & (event > 0)
        for gone in np.arange(dead.sum()) / dead.sum():
            share = w * np.exp(eta) * (alive - gone * dead)
            share /= share.sum()
            scores += (w * dead / dead.sum() - w[dead].mean() * share)[:, None] * (X - share @ X)
    return scores


@pytest.mark.parametrize("formula", FORMULAS)
def test_huber_agrees_with_statsmodels(formula):
    data = simulate("huber")
    fit, X = fp.regress(formula, data, "huber"), design(data, FORMULAS[formula])
    offset = data.o.to_numpy() * ("offset" in formula)
    peer = sm.RLM(data.y - offset, X).fit(conv="coefs", tol=1e-13, maxiter=500)
    # statsmodels divides by the exact normal quartile, and by n in Huber's correction.
    assert_allclose([*fit.coef, fit.scale], [*peer.params, peer.scale], rtol=1e-4)
    assert_allclose(fit.std_error, peer.bse, rtol=1e-3)
    losses = row_losses(fit, data, X, offset)
    scores = derivative(losses, fit.parameters)
    inverse = np.linalg.inv(hessian(lambda b: losses(b).sum(), fit.parameters))
    assert_allclose(scores.sum(axis=0), 0, atol=1e-8)
    robust = fp.regress(formula, data, "huber", cov="HC0")
    assert_allclose(robust.covariance, inverse @ scores.T @ scores @ inverse, rtol=1e-6)


def bisquare(z, c):
    return np.where(np.abs(z.real) < c, 1 - (1 - (z / c) ** 2) ** 3, 1)


def test_mm_withstands_bad_leverage_points():
    data = simulate("mm")
    data.loc[:39, ["a", "y"]] += [10, -30]
    fit, X, y = fp.regress("y ~ a + b", data, "mm"), design(data, "1ab"), data.y.to_numpy()
    clean = np.linalg.lstsq(X[40:], y[40:])[0]

    def scale(b):
        return optimize.brentq(
            lambda s: bisquare((y - X @ b) / s, 1.54764).sum() - (len(y) - 3) / 2, 1e-3, 1e3
        )

    def losses(b):
        return bisquare((y - X @ b) / fit.scale, 4.685061)

    least = optimize.minimize(scale, clean, method="Nelder-Mead", tol=1e-9)
    assert fit.scale == pytest.approx(least.fun, rel=1e-8)
    assert_allclose(fit.coef, clean, atol=0.1)
    scores = derivative(losses, fit.parameters)
    inverse = np.linalg.inv(hessian(lambda b: losses(b).sum(), fit.parameters))
    assert_allclose(scores.sum(axis=0), 0, atol=1e-8)
    robust = fp.regress("y ~ a + b", data, "mm", cov="HC0")
    assert_allclose(robust.covariance, inverse @ scores.T @ scores @ inverse, rtol=1e-6)
    assert_allclose(fit.std_error, robust.std_error, rtol=0.05)


def quantile_program(X, y, w, q):
    n, p = X.shape
    cost, rows = np.r_[np.zeros(p), q * w, (1 - q) * w], np.hstack([X, np.eye(n), -np.eye(n)])
    found = optimize.linprog(
        cost, A_eq=rows, b_eq=y, bounds=[(None, None)] * p + [(0, None)] * 2 * n
    )
    return found.x[:p], found.fun


@pytest.mark.parametrize("formula", FORMULAS)
def test_kinked_families_solve_their_linear_programs(formula):
    data = simulate("lad", 61).assign(w=lambda d: d.w + d.o / 2)
    X, w = design(data, FORMULAS[formula]), data.w.to_numpy()
    y = (data.y - data.o * ("offset" in formula)).to_numpy()
    for family, q, factor in [(F.Quantile(0.2), 0.2, 1), ("lad", 0.5, 2)]:
        fit, (coef, objective) = (
            fp.regress(formula, data, family, "w"),
            quantile_program(X, y, w, q),
        )
        assert_allclose([*fit.coef, fit.objective], [*coef, factor * objective], rtol=1e-9)
    rows = np.column_stack([np.vstack([X, -X]) * np.r_[w, w][:, None], -np.ones(122)])
    found = optimize.linprog(
        np.eye(X.shape[1] + 1)[-1], rows, np.r_[w * y, -w * y], bounds=(None, None)
    )
    fit = fp.regress(formula, data, "minimax", "w")
    assert_allclose([*fit.coef, fit.max_error], found.x, rtol=1e-9)


@pytest.mark.parametrize("kind", ["nid", "ker"])
def test_quantile_errors_are_a_sandwich_around_the_density(kind):
    data, q = simulate("quantile", 151), 0.7
    X, y, z = design(data, "1ab"), data.y.to_numpy(), stats.norm.ppf(q)
    h = (1.5 * stats.norm.ppf(0.975) ** 2 * stats.norm.pdf(z) ** 2 / (2 * z * z + 1) / 151) ** (
        1 / 3
    )
    low, middle, high = (X @ quantile_program(X, y, np.ones(151), q + d)[0] for d in (-h, 0, h))
    spread = min(np.std(y - middle, ddof=1), stats.iqr(y - middle) / 1.34)
    width = spread * np.ptp(stats.norm.ppf([q - h, q + h]))
    density = 2 * h / (high - low) if kind == "nid" else stats.norm.pdf(y, middle, width)
    inverse = np.linalg.inv((X.T * density.clip(0)) @ X)
    fit = fp.regress("y ~ a + b", data, F.Quantile(q, kind))
    assert_allclose(fit.covariance, q * (1 - q) * inverse @ X.T @ X @ inverse, rtol=1e-7)
    sums = pd.DataFrame(X * (q - (y - middle < -1e-9))[:, None]).groupby(data.g).sum().to_numpy()
    fit = fp.regress("y ~ a + b", data, F.Quantile(q, kind), cluster="g")
    assert_allclose(
        fit.covariance, 12 / 11 * 150 / 148 * inverse @ sums.T @ sums @ inverse, rtol=1e-7
    )


@pytest.mark.parametrize("formula", FORMULAS)
def test_bayesian_posterior_has_its_closed_form(formula):
    data = simulate("bayesian", 25)
    X, w, y = design(data, FORMULAS[formula]), data.w, data.y - data.o * ("offset" in formula)
    fit = fp.regress(formula, data, F.Bayesian(3.0, 2.0, 1.5), "w")
    prior = 3 * np.diag(np.average((X - np.average(X, 0, w)) ** 2, 0, w))
    inverse = np.linalg.inv((X.T * w.to_numpy()) @ X + prior)
    mean = inverse @ X.T @ (w * y)
    df = 25 + 4 - ("1" in FORMULAS[formula])
    variance = (w @ (y - X @ mean) ** 2 + mean @ prior @ mean + 3) / df
    interval = stats.t.interval(0.95, df, mean, errors(variance * inverse))
    assert_allclose(fit.conf_int().T, interval, rtol=1e-8)


def test_an_unknown_precision_is_integrated_out():
    data = simulate("bayesian", 25)
    X, y = design(data, "ab"), data.y - 1
    Z = X / X.std(axis=0)

    def moments(spread):
        """The joint density of y and the prior's spread, times 1, β and β's second moment."""
        shape = 1.5 / 2 * (np.eye(25) + Z @ Z.T * spread**2)
        density = stats.multivariate_t.pdf(y, np.zeros(25), shape, df=4) * 1e18
        inverse = np.linalg.inv(Z.T @ Z + np.eye(2) / spread**2)
        mean = inverse @ Z.T @ y
        second = (y @ (y - Z @ mean) + 3) / 29 * inverse + np.outer(mean, mean)
        return density * stats.halfcauchy.pdf(spread) * np.r_[1, mean, second.ravel()]

    fit = fp.regress("y ~ 0 + a + b", data.assign(y=y), F.Bayesian(None, 2.0, 1.5))
    sums = integrate.quad_vec(moments, 0, 1e3, epsrel=1e-8, points=[0.1, 1, 10])[0]
    mean, second, sd = sums[1:3] / sums[0], sums[3:].reshape(2, 2) / sums[0], X.std(axis=0)
    assert_allclose(fit.coef, mean / sd, rtol=1e-6)
    assert_allclose(fit.covariance, (second - np.outer(mean, mean)) / np.outer(sd, sd), rtol=1e-5)
    assert fit.log_evidence == pytest.approx(np.log(sums[0] / 1e18))


@pytest.mark.parametrize("name", FAMILIES)
def test_a_family_says_what_its_link_is(name):
    fit = fp.regress("y ~ a + b", simulate(name), FAMILIES[name])
    family, eta = fit.family, np.array([0.5, 2.0])
    if family.outputs:
        assert (family.is_measured, family.has_log_link) == (False, False)
        return
    mean = family.mean(eta, fit.parameters[len(fit.names) :])
    assert family.is_measured == np.allclose(mean, eta)
    assert family.has_log_link == (np.allclose(mean, np.exp(eta)) and not family.risk_sign)
    assert family.predicts_mean == (name not in ("quantile", "lad", "minimax"))
