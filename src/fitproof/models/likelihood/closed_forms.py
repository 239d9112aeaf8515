"""Estimates that are known to be the global maximum.

Each is a formula, or the one root of a monotone equation. It takes a sample from which a held loc
has been subtracted, and the held parameters. It gives None where it does not apply. A scale of 0 or
an infinite shape means that there is no maximum.
"""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from scipy import optimize, special

from fitproof.arrays import Floats
from fitproof.models.likelihood.densities import divergence, log_ratio
from fitproof.models.likelihood.sample import CountedSample

Held = Mapping[str, float]
Parameters = dict[str, Any] | None
_DIGAMMA = [1 / 132, -1 / 240, 1 / 252, -1 / 120, 1 / 12]


def _normal(x: CountedSample, held: Held) -> Parameters:
    scale = np.sqrt(x.average(x.values**2)) if "loc" in held else x.deviation
    return {"loc": x.mean, "scale": scale}


def _laplace(x: CountedSample, held: Held) -> Parameters:
    loc = held.get("loc", x.median)
    return {"loc": loc, "scale": x.average(abs(x.values - loc))}


def _exponential(x: CountedSample, held: Held) -> Parameters:
    loc = held.get("loc", x.values[0])
    return {"loc": loc, "scale": x.average(x.values - loc)} if x.values[0] >= loc else None


def _uniform(x: CountedSample, held: Held) -> Parameters:
    loc = held.get("loc", x.values[0])
    scale = x.values[-1] - loc
    fits = x.values[0] >= loc and held.get("scale", scale) >= scale
    return {"loc": loc, "scale": scale} if fits else None


def rounded_uniform(x: CountedSample) -> Floats:
    """loc and scale. Each end covers as much of its interval as its count earns, or all of it."""
    shares, inner = x.counts[[0, -1]] / x.n, np.ptp(x.values) - x.step
    # The width w solves w = inner + Σ min(step, share·w), and so is the least over the four cases.
    cases = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])
    widths = (inner + x.step * cases.sum(axis=1)) / (1 - (1 - cases) @ shares)
    width = widths[widths > 0].min(initial=np.inf)
    return np.array([x.values[0] + x.step / 2 - min(x.step, shares[0] * width), width])


def _whole_uniform(x: CountedSample, held: Held) -> Parameters:
    return {"low": x.values[0], "high": x.values[-1] + 1} if set(held) == {"loc"} else None


def _binomial(x: CountedSample, held: Held) -> Parameters:
    return {"p": x.mean / held["n"]} if x.values[-1] <= held.get("n", -1) != 0 else None


def _negative_binomial(x: CountedSample, held: Held) -> Parameters:
    if "n" in held:
        return {"p": held["n"] / (held["n"] + x.mean)}
    return {"n": np.inf, "p": 1.0} if "p" not in held and x.deviation**2 <= x.mean else None


def _lognormal(x: CountedSample) -> Parameters:
    logs = log_ratio(x.values, x.median)
    centre = x.average(logs)
    return {"s": np.sqrt(x.average((logs - centre) ** 2)), "scale": x.median * np.exp(centre)}


def _pareto(x: CountedSample) -> Parameters:
    return {"b": np.divide(1, x.average(log_ratio(x.values, x.values[0]))), "scale": x.values[0]}


def _inverse_gaussian(x: CountedSample) -> Parameters:
    mean = x.mean
    mu = x.average((x.values - mean) / x.values * ((x.values - mean) / mean))
    return {"mu": mu, "scale": np.divide(mean, mu)}


def _gamma(x: CountedSample) -> Parameters:
    """log(a) - ψ(a) falls, lies between 1/2a and 1/a, and must equal log(mean) - mean(log)."""

    def excess(a: float) -> Any:
        series = 1 / (2 * a) + np.polyval(_DIGAMMA, a**-2) / a**2
        return (series if a > 20 else np.log(a) - special.digamma(a)) / spread - 1

    spread = x.average(divergence(x.values, x.mean))
    a = _root(excess, 0.4 / spread, 1.1 / spread) if spread else np.inf
    return {"a": a, "scale": x.mean / a}


def _weibull(x: CountedSample) -> Parameters:
    """The mean of log(x) under the weights xᶜ rises with c, and must pass the plain one by 1/c."""

    def excess(c: float) -> float:
        powers = np.exp(c * logs)
        return c * (x.average(powers * logs) / x.average(powers) + depth) - 1

    logs = log_ratio(x.values, x.values[-1])
    if not (depth := -x.average(logs)):
        return {"c": np.inf}
    high = 2 / depth
    while excess(high) < 0:
        high *= 4
    c = _root(excess, 0.5 / depth, high)
    return {"c": c, "scale": x.values[-1] * np.exp(np.log(x.average(np.exp(c * logs))) / c)}


def _root(function: Callable[[float], float], low: float, high: float) -> float:
    return float(optimize.brentq(function, low, high, xtol=1e-16 * low, rtol=1e-15))


def _positive(
    solve: Callable[[CountedSample], Parameters],
) -> Callable[[CountedSample, Held], Parameters]:
    """For positive values, with loc and nothing else held."""
    return lambda x, held: solve(x) if set(held) == {"loc"} and x.values[0] > 0 else None


def _from(
    least: int, solve: Callable[[CountedSample, Held], Parameters]
) -> Callable[[CountedSample, Held], Parameters]:
    """For values that start at `least`, with loc held."""
    return lambda x, held: solve(x, held) if "loc" in held and x.values[0] >= least else None


CLOSED_FORMS: dict[str, Callable[[CountedSample, Held], Parameters]] = {
    "bernoulli": _from(0, lambda x, held: _binomial(x, {"n": 1})),
    "binom": _from(0, _binomial),
    "expon": _exponential,
    "gamma": _positive(_gamma),
    "geom": _from(1, lambda x, held: {"p": 1 / x.mean}),
    "halfnorm": _from(0, _normal),
    "invgauss": _positive(_inverse_gaussian),
    "laplace": _laplace,
    "lognorm": _positive(_lognormal),
    "nbinom": _from(0, _negative_binomial),
    "norm": _normal,
    "pareto": _positive(_pareto),
    "poisson": _from(0, lambda x, held: {"mu": x.mean}),
    "randint": _whole_uniform,
    "rayleigh": _positive(lambda x: {"scale": np.sqrt(x.average(x.values**2) / 2)}),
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
