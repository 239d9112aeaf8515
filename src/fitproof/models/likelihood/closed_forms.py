"""Estimates that are known to be the global maximum.

Each is a formula, the one root of a monotone equation, or the peak of a concave likelihood. It
takes a sample from which a held loc has been subtracted, and the held parameters. It gives None
where it does not apply. A scale of 0 or an infinite shape means that there is no maximum.
"""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from scipy import optimize, special
from scipy.linalg import lapack

from fitproof.arrays import Floats
from fitproof.models.likelihood.averages import Averages
from fitproof.models.likelihood.densities import log_ratio, polynomial
from fitproof.models.likelihood.information import KNOWN, mean_log
from fitproof.models.likelihood.sample import CountedSample

Held = Mapping[str, float]
Parameters = dict[str, Any] | None
_DIGAMMA = [1 / 132, -1 / 240, 1 / 252, -1 / 120, 1 / 12]
# Past this sum of its shapes, the beta's score is a difference of digammas with too few digits.
_LARGEST_SHAPES = 1e4
# Newton's method mostly needs five steps. Where it needs these, a search does better.
_MOST_STEPS = 30
# The square of a step, in standard errors of one observation, after which only rounding is left.
_SETTLED = 1e-15


def _normal(x: Averages, held: Held) -> Parameters:
    scale = np.sqrt(x.mean_square) if "loc" in held else x.deviation
    return {"loc": x.mean, "scale": scale}


def _laplace(x: Averages, held: Held) -> Parameters:
    loc = held.get("loc", x.median)
    return {"loc": loc, "scale": x.less(loc).mean_size}


def _exponential(x: Averages, held: Held) -> Parameters:
    loc = held.get("loc", x.least)
    return {"loc": loc, "scale": x.less(loc).mean} if x.least >= loc else None


def _uniform(x: Averages, held: Held) -> Parameters:
    loc = held.get("loc", x.least)
    scale = x.most - loc
    fits = x.least >= loc and held.get("scale", scale) >= scale
    return {"loc": loc, "scale": scale} if fits else None


def rounded_uniform(x: CountedSample) -> Floats:
    """loc and scale. Each end covers as much of its interval as its count earns, or all of it."""
    shares, inner = x.counts[[0, -1]] / x.n, np.ptp(x.values) - x.step
    # The width w solves w = inner + Σ min(step, share·w), and so is the least over the four cases.
    cases = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])
    widths = (inner + x.step * cases.sum(axis=1)) / (1 - (1 - cases) @ shares)
    width = widths[widths > 0].min(initial=np.inf)
    return np.array([x.values[0] + x.step / 2 - min(x.step, shares[0] * width), width])


def _whole_uniform(x: Averages, held: Held) -> Parameters:
    return {"low": x.least, "high": x.most + 1} if set(held) == {"loc"} else None


def _binomial(x: Averages, held: Held) -> Parameters:
    return {"p": x.mean / held["n"]} if x.most <= held.get("n", -1) != 0 else None


def _negative_binomial(x: Averages, held: Held) -> Parameters:
    if "n" in held:
        return {"p": held["n"] / (held["n"] + x.mean)}
    return {"n": np.inf, "p": 1.0} if "p" not in held and x.deviation**2 <= x.mean else None


def _lognormal(x: Averages) -> Parameters:
    typical, mean, variance = x.logs
    return {"s": np.sqrt(variance), "scale": typical * np.exp(mean)}


def _pareto(x: Averages) -> Parameters:
    return {"b": np.divide(1, mean_log(x, x.least)), "scale": x.least}


def _inverse_gaussian(x: Averages) -> Parameters:
    return {"mu": x.inverse_gap, "scale": np.divide(x.mean, x.inverse_gap)}


def _gamma(x: Averages) -> Parameters:
    """log(a) - ψ(a) falls, lies between 1/2a and 1/a, and must equal log(mean) - mean(log)."""

    if not (gap := x.log_gap) > 0:
        return {"a": np.inf, "scale": 0.0} if gap == 0 else None
    # Minka's start is within 1.5%, and in 1/a the function is nearly straight.
    a = (3 - gap + math.sqrt((gap - 3) ** 2 + 24 * gap)) / (12 * gap) if gap < 1e3 else 1 / gap
    for _ in range(_MOST_STEPS):
        if a > 20:
            value = 1 / (2 * a) + polynomial(_DIGAMMA, 1 / a / a) / a / a
            slope = 1 / 2 + 1 / (6 * a) - (1 / a) ** 3 / 30
        else:
            value, slope = math.log(a) - special.digamma(a), a * a * special.zeta(2, a) - a
        change = a * (gap - value) / slope
        a /= 1 + change
        if abs(change) < 1e-8:  # What is left is its square.
            break
    return {"a": a, "scale": x.mean / a}


def _weibull(x: Averages) -> Parameters:
    """The mean of log(x) under the weights xᶜ rises with c, and must pass the plain one by 1/c."""

    def excess(c: float) -> float:
        powers = np.exp(c * logs)
        return c * (x.average(powers * logs) / x.average(powers) + depth) - 1

    logs = log_ratio(x.values, x.most)
    if not (depth := -x.average(logs)):
        return {"c": np.inf}
    high = 2 / depth
    while excess(high) < 0:
        high *= 4
    c = _root(excess, 0.5 / depth, high)
    return {"c": c, "scale": x.most * np.exp(np.log(x.average(np.exp(c * logs))) / c)}


def _beta(x: Averages, held: Held) -> Parameters:
    if held != {"loc": 0, "scale": 1} or not 0 < x.least < x.most < 1:
        return None
    size = np.divide(x.mean * (1 - x.mean), x.deviation**2) - 1
    start = {"a": x.mean * size, "b": (1 - x.mean) * size}
    return _newton("beta", x, start) if size < _LARGEST_SHAPES else None


def _by_moments(name: str, mean: float, deviation: float) -> Callable[[Averages, Held], Parameters]:
    """For a log-concave law with no shape, whose standard form has these moments."""

    def solve(x: Averages, held: Held) -> Parameters:
        scale = x.deviation / deviation
        return None if held else _newton(name, x, {"loc": x.mean - mean * scale, "scale": scale})

    return solve


def _newton(name: str, x: Averages, start: dict[str, Any]) -> Parameters:
    """Where the score vanishes, for a likelihood that has only one such point."""
    theta = np.array(list(start.values()))
    is_positive = np.array([key != "loc" for key in start])
    for _ in range(_MOST_STEPS):
        if not (np.isfinite(theta).all() and theta[is_positive].min() > 0):
            break
        values = dict(zip(start, theta, strict=True))
        score, information = KNOWN[name](x.less(values.pop("loc", 0)), **values)
        _, step, failed = lapack.dposv(information, slopes := list(score.values()))
        if failed:
            break
        # No step takes away more than half of a parameter that must stay positive.
        theta = theta + step / max(1, -2 * (step / theta)[is_positive].min())
        if step @ slopes < _SETTLED:
            return dict(zip(start, theta, strict=True))
    return None


def _root(function: Callable[[float], float], low: float, high: float) -> float:
    return float(optimize.brentq(function, low, high, xtol=1e-16 * low, rtol=1e-15))


def _positive(
    solve: Callable[[Averages], Parameters],
) -> Callable[[Averages, Held], Parameters]:
    """For positive values, with loc and nothing else held."""
    return lambda x, held: solve(x) if set(held) == {"loc"} and x.least > 0 else None


def _from(
    least: int, solve: Callable[[Averages, Held], Parameters]
) -> Callable[[Averages, Held], Parameters]:
    """For values that start at `least`, with loc held."""
    return lambda x, held: solve(x, held) if "loc" in held and x.least >= least else None


CLOSED_FORMS: dict[str, Callable[[Averages, Held], Parameters]] = {
    "bernoulli": _from(0, lambda x, held: _binomial(x, {"n": 1})),
    "beta": _beta,
    "binom": _from(0, _binomial),
    "expon": _exponential,
    "gamma": _positive(_gamma),
    "geom": _from(1, lambda x, held: {"p": 1 / x.mean}),
    "gumbel_r": _by_moments("gumbel_r", np.euler_gamma, np.pi / np.sqrt(6)),
    "halfnorm": _from(0, _normal),
    "invgauss": _positive(_inverse_gaussian),
    "laplace": _laplace,
    "logistic": _by_moments("logistic", 0, np.pi / np.sqrt(3)),
    "lognorm": _positive(_lognormal),
    "nbinom": _from(0, _negative_binomial),
    "norm": _normal,
    "pareto": _positive(_pareto),
    "poisson": _from(0, lambda x, held: {"mu": x.mean}),
    "randint": _whole_uniform,
    "rayleigh": _positive(lambda x: {"scale": np.sqrt(x.mean_square / 2)}),
    "uniform": _uniform,
    "weibull_min": _positive(_weibull),
}
# The estimates among these at which the likelihood is not smooth.
IRREGULAR = {
    "expon": {"loc": "edge"},
    "laplace": {"loc": "kink"},
    "pareto": {"scale": "edge"},
    "randint": {"low": "edge", "high": "edge"},
    "uniform": {"loc": "edge", "scale": "edge"},
}
