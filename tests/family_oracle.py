"""Data for each regression family, and its likelihood written out apart from the product's.

Every loss here accepts complex parameters, so a complex step gives its exact derivatives.
"""

import numpy as np
import pandas as pd
from scipy.special import expit, loggamma, ndtr

import fitproof as fp

F = fp.families
FAMILIES = {
    "gaussian": F.Gaussian(),
    "binomial": F.Binomial(),
    "firth": F.Binomial(firth=True),
    "probit": F.Binomial(link="probit"),
    "cloglog": F.Binomial(link="cloglog"),
    "quasi_binomial": F.QuasiBinomial(),
    "multinomial": F.Multinomial(),
    "ordinal": F.Ordinal(),
    "poisson": F.Poisson(),
    "negative_binomial": F.NegativeBinomial(),
    "quasi_poisson": F.QuasiPoisson(),
    "gamma": F.Gamma(),
    "inverse_gamma": F.Gamma(link="inverse"),
    "tweedie": F.Tweedie(1.4),
    "cox": F.Cox("event"),
    "weibull": F.Weibull("event"),
    "huber": F.Huber(),
    "mm": F.MM(),
    "quantile": F.Quantile(0.7),
    "lad": F.LAD(),
    "minimax": F.Minimax(),
    "bayesian": F.Bayesian(),
}
SLOPES = np.array([0.6, -0.4])


def simulate(name, n=120, seed=0):
    """Rows whose slopes on a and b are SLOPES, with a spare weight w, offset o and group g."""
    random = np.random.default_rng(seed)
    X = random.normal(size=(n, 2))
    eta, event = X @ SLOPES, np.ones(n)
    if name in ("binomial", "firth"):
        y = eta + random.logistic(size=n) > 0
    elif name == "probit":
        y = eta + random.normal(size=n) > 0
    elif name == "cloglog":
        y = eta + random.gumbel(size=n) > 0
    elif name == "quasi_binomial":
        y = random.beta(4 * expit(eta), 4 * expit(-eta))
    elif name == "quasi_poisson":
        y = random.poisson(random.gamma(np.exp(1 + eta) / 2, 2))
    elif name == "inverse_gamma":
        y = random.gamma(20, 0.05, n) / (4 + eta)
    elif name == "tweedie":
        events = random.poisson(np.exp(0.6 * eta) / 0.6)
        y = random.gamma(1.5 * events, 0.4 * np.exp(0.4 * eta))
    elif name == "multinomial":
        y = np.argmax(np.outer(eta, [0, 1, -1]) + random.gumbel(size=(n, 3)), axis=1)
    elif name == "ordinal":
        y = np.digitize(eta + random.logistic(size=n), [-1, 0, 1.2])
    elif name == "poisson":
        y = random.poisson(np.exp(1 + eta))
    elif name == "negative_binomial":
        y = random.poisson(np.exp(1 + eta) * random.gamma(2, 0.5, n))
    elif name == "gamma":
        y = np.exp(1 + eta) * random.gamma(2, 0.5, n)
    elif name in ("cox", "weibull"):
        time = np.exp(-eta if name == "cox" else eta) * random.exponential(size=n) ** (
            1 if name == "cox" else 0.7
        )
        end = random.exponential(3, n)
        y, event = np.minimum(time, end), time <= end
    else:
        y = 1 + eta + random.standard_t(30 if name in ("gaussian", "bayesian") else 4, n)
    spare = {"w": random.integers(1, 4, n), "o": random.normal(0, 0.3, n), "g": np.arange(n) % 12}
    return pd.DataFrame({"y": y, "a": X[:, 0], "b": X[:, 1], "event": event} | spare).astype(float)


def row_losses(fit, data, X, offset=0.0):
    """Each row's loss as a function of the fit's parameters, at its own scale or theta."""
    y, name, p = data.y.to_numpy(), fit.family.name, X.shape[1]
    rows, codes = np.arange(len(y)), y.astype(int)

    def losses(parameters):
        eta, rest = X @ parameters[:p] + offset, parameters[p:]
        if name == "gaussian":
            return (y - eta) ** 2 / 2
        if (link := getattr(fit.family, "link", "")) in ("probit", "cloglog"):
            chance = ndtr(eta) if link == "probit" else 1 - np.exp(-np.exp(eta))
            return -y * np.log(chance) - (1 - y) * np.log(1 - chance)
        if name in ("binomial", "quasi_binomial"):
            return np.log(1 + np.exp(eta)) - y * eta
        if name == "gamma":
            return y * eta - np.log(eta) if link == "inverse" else y * np.exp(-eta) + eta
        if name == "tweedie":
            return np.exp(0.6 * eta) / 0.6 + y * np.exp(-0.4 * eta) / 0.4
        if name in ("poisson", "quasi_poisson"):
            return np.exp(eta) - y * eta + loggamma(y + 1)
        if name == "negative_binomial":
            return negative_binomial(y, eta, fit.theta)
        if name == "multinomial":
            odds = np.exp(np.column_stack([0 * y, X @ parameters.reshape(-1, p).T]))
            return -np.log(odds[rows, codes] / odds.sum(axis=1))
        if name == "ordinal":
            below = np.column_stack([0 * y, 1 / (1 + np.exp(eta[:, None] - rest)), 0 * y + 1])
            return -np.log(below[rows, codes + 1] - below[rows, codes])
        if name == "weibull":
            z = (np.log(y) - eta) / np.exp(rest[0])
            return np.exp(z) - data.event.to_numpy() * (z - rest[0] - np.log(y))
        assert name == "huber"
        r, k = y - eta, 1.345 * fit.scale
        return np.where(np.abs(r.real) <= k, r * r / 2, k * (np.sign(r.real) * r - k / 2))

    return losses


def negative_binomial(y, eta, theta):
    ways = loggamma(y + theta) - loggamma(theta) - loggamma(y + 1)
    return (y + theta) * np.log(theta + np.exp(eta)) - ways - y * eta - theta * np.log(theta)


def efron(eta, time, event, weights=None, strata=None):
    """Cox's negative partial log-likelihood, one event time after another."""
    w = np.ones(len(time)) if weights is None else weights
    strata = np.zeros(len(time)) if strata is None else strata
    risk, total = w * np.exp(eta), 0.0
    for stratum, moment in set(zip(strata[event > 0], time[event > 0], strict=True)):
        alive = (strata == stratum) & (time >= moment)
        dead = alive & (time == moment) & (event > 0)
        left = risk[alive].sum() - np.arange(dead.sum()) / dead.sum() * risk[dead].sum()
        total = total + w[dead].mean() * np.log(left).sum() - w[dead] @ eta[dead]
    return total


def derivative(function, at):
    """The gradient, or for a function of rows one gradient a row."""
    return np.transpose([function(at + 1e-30j * step).imag / 1e-30 for step in np.eye(len(at))])


def hessian(function, at, h=1e-6):
    steps = h * np.eye(len(at))
    return np.array(
        [(derivative(function, at + s) - derivative(function, at - s)) / (2 * h) for s in steps]
    )
