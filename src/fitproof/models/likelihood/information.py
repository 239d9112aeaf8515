"""The score and the information of one observation, on average, where a closed form has its peak.

The information is the observed one, which for an exponential family is the expected one. Each
function takes the sample less loc, and SciPy's other parameters.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from fitproof.arrays import Floats
from fitproof.models.likelihood.averages import Averages
from fitproof.models.likelihood.densities import LOG_TAU, log_ratio, poisson_peak
from fitproof.models.likelihood.newton import Peak
from fitproof.models.likelihood.surface import Chart

# The score by name, and the information in the same order.
Derivatives = tuple[dict[str, Any], ArrayLike]
# Nearer to singular than this, the information's inverse would keep under ten digits. Differences
# along the ridge then do better.
_LEAST_SIZE = 1e-5


def _normal(x: Averages, scale: float) -> Derivatives:
    score = {"loc": x.mean / scale**2, "scale": (x.mean_square / scale**2 - 1) / scale}
    return score, [[scale**-2, 0], [0, 2 * scale**-2]]


def _exponential(x: Averages, scale: float) -> Derivatives:
    return {"scale": (x.mean_size / scale - 1) / scale}, [[scale**-2]]


def _rayleigh(x: Averages, scale: float) -> Derivatives:
    return {"scale": (x.mean_square / scale**2 - 2) / scale}, [[4 / scale**2]]


def _gamma(x: Averages, a: float, scale: float) -> Derivatives:
    z = x.mean / scale
    score = {"a": np.log(z) - x.log_gap - special.digamma(a), "scale": (z - a) / scale}
    return score, [[special.zeta(2, a), 1 / scale], [1 / scale, a / scale**2]]


def mean_log(x: Averages, scale: float) -> Any:
    """The mean of log(x/scale)."""
    typical, mean = x.log_centre
    return mean - log_ratio(scale, typical)


def _lognormal(x: Averages, s: float, scale: float) -> Derivatives:
    squares = x.logs.variance + (off := mean_log(x, scale)) ** 2
    score = {"s": (squares / s**2 - 1) / s, "scale": off / (s**2 * scale)}
    return score, [[2 / s**2, 0], [0, (s * scale) ** -2]]


def _weibull(x: Averages, c: float, scale: float) -> Derivatives:
    logs = c * log_ratio(x.values, scale)
    powers = np.exp(logs)
    plain, once, twice = (x.average(powers * logs**k) for k in range(3))
    score = {"c": (1 + x.average(logs) - once) / c, "scale": (plain - 1) * c / scale}
    return score, [[(1 + twice) / c**2, -once / scale], [-once / scale, (c / scale) ** 2]]


def _inverse_gaussian(x: Averages, mu: float, scale: float) -> Derivatives:
    mean = x.mean / scale
    score = {
        "mu": (mean / mu - 1) / mu**2,
        "scale": (1 + mean / mu**2 - (1 + x.inverse_gap) / mean) / (2 * scale),
    }
    mixed = 1 / (mu**2 * scale)
    return score, [[mu**-3, mixed], [mixed, (0.5 + 1 / mu) / scale**2]]


def _pareto(x: Averages, b: float, scale: float) -> Derivatives:
    return {"b": 1 / b - mean_log(x, scale)}, [[b**-2]]


def _binomial(x: Averages, p: float, n: float = 1) -> Derivatives:
    return {"p": (x.mean - n * p) / (p * (1 - p))}, [[n / (p * (1 - p))]]


def _beta(x: Averages, a: float, b: float, scale: float = 1) -> Derivatives:
    shapes = [a, b, a + b]
    means, (own, other, both) = special.digamma(shapes), special.zeta(2, shapes)
    score = dict(zip("ab", x.log_shares - means[:2] + means[2], strict=True))
    return score, [[own - both, -both], [-both, other - both]]


def _shifted(
    standard: Callable[[Floats], tuple[Floats, Floats]], x: Averages, scale: float
) -> Derivatives:
    """From the first two derivatives of -log f, in the standard form's own variable z."""

    def terms(values: Floats) -> tuple[Floats, ...]:
        pull, bend = standard(z := values / scale)
        return pull, z * pull, bend, (turned := z * bend), z * turned

    first, second, bend, once, twice = x.means(terms)
    information = np.array([[bend, first + once], [first + once, 2 * second - 1 + twice]])
    return {"loc": first / scale, "scale": (second - 1) / scale}, information / scale**2


def _logistic(z: Floats) -> tuple[Floats, Floats]:
    return (pull := np.tanh(z / 2)), (1 - pull * pull) / 2


def _gumbel(z: Floats) -> tuple[Floats, Floats]:
    return 1 - (bend := np.exp(-z)), bend


def _gamma_height(x: Averages, a: float, scale: float) -> Any:
    return np.log(a / x.mean) + poisson_peak(a) + (1 - a) * x.log_gap


def _log_mean(x: Averages) -> Any:
    return np.log(x.log_centre[0]) + x.log_centre[1]


# The mean log-density at a closed form's own estimate, which then needs no further pass.
HEIGHTS: dict[str, Callable[..., Any]] = {
    "beta": lambda x, a, b, scale: np.dot([a - 1, b - 1], x.log_shares) - special.betaln(a, b),
    "expon": lambda x, scale: -x.mean / scale - np.log(scale),
    "gamma": _gamma_height,
    "laplace": lambda x, scale: -x.mean_size / scale - np.log(2 * scale),
    "lognorm": lambda x, s, scale: -(1 + LOG_TAU) / 2 - np.log(s) - _log_mean(x),
    "norm": lambda x, scale: -(x.mean_square / scale**2 + LOG_TAU) / 2 - np.log(scale),
    "pareto": lambda x, b, scale: np.log(b) - 1 - _log_mean(x),
    "rayleigh": lambda x, scale: _log_mean(x) - 1 - 2 * np.log(scale),
    "invgauss": lambda x, mu, scale: (np.log(scale) - LOG_TAU - 1 - 3 * _log_mean(x)) / 2,
    "uniform": lambda x, scale: -np.log(scale),
}
KNOWN: dict[str, Callable[..., Derivatives]] = {
    "bernoulli": _binomial,
    "beta": _beta,
    "binom": _binomial,
    "expon": _exponential,
    "gamma": _gamma,
    "geom": lambda x, p: ({"p": (1 / p - x.mean) / (1 - p)}, [[1 / (p * p * (1 - p))]]),
    "gumbel_r": partial(_shifted, _gumbel),
    "halfnorm": _normal,
    "invgauss": _inverse_gaussian,
    "laplace": _exponential,
    "logistic": partial(_shifted, _logistic),
    "lognorm": _lognormal,
    "norm": _normal,
    "pareto": _pareto,
    "poisson": lambda x, mu: ({"mu": x.mean / mu - 1}, [[1 / mu]]),
    "rayleigh": _rayleigh,
    "weibull_min": _weibull,
}


def known_peak(chart: Chart, precision: float) -> Peak | None:
    """The peak at the chart's origin, if formulas put it there to `precision` standard errors."""
    surface, family = chart.surface, chart.surface.family
    if not chart.free or family.key not in KNOWN:
        return None
    values = dict(zip(family.names, chart.origin, strict=True))
    sample, free = surface.sample.less(values.pop("loc")), [family.names[j] for j in chart.free]
    if (found := known_root(family.key, sample, values, free)) is None:
        return None
    root, slope = found[0] / np.sqrt(surface.size), found[1] * np.sqrt(surface.size)
    if not slope <= precision:
        return None
    return Peak(chart, root / chart.stretch[:, None], slope, chart.height)


def known_root(
    name: str, x: Averages, values: dict[str, Any], free: list[str]
) -> tuple[Floats, float] | None:
    """For one observation: B with BBᵀ the inverse information, and the Newton step's length."""
    if not free:
        return np.empty((0, 0)), 0.0
    score, information = KNOWN[name](x, **values)
    # No closed form has over two parameters, so this is a correlation matrix's root, written out.
    block: Any = information
    i, j = (list(score).index(each) for each in (free[0], free[-1]))
    if not (0 < block[i][i] < math.inf and 0 < block[j][j] < math.inf):
        return None
    a, b = 1 / math.sqrt(block[i][i]), 1 / math.sqrt(block[j][j])
    if i == j:
        return np.array([[a]]), abs(float(score[free[0]]) * a)
    if not abs(tie := float(block[i][j]) * a * b) < 1 - _LEAST_SIZE:
        return None
    along, across = 0.5 / math.sqrt(1 + tie), 0.5 / math.sqrt(1 - tie)
    own, shared = along + across, along - across
    first, second = (float(score[each]) for each in free)
    step = first * a * own + second * b * shared, first * a * shared + second * b * own
    return np.array([[a * own, a * shared], [b * shared, b * own]]), math.hypot(*step)
