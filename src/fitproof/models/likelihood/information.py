"""The score and the information of one observation, on average, where a closed form has its peak.

For an exponential family the information observed there is the expected one. Each function takes
the sample less loc, and SciPy's other parameters.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from fitproof.arrays import Floats, norm
from fitproof.models.likelihood.densities import log_ratio
from fitproof.models.likelihood.newton import Peak
from fitproof.models.likelihood.sample import CountedSample
from fitproof.models.likelihood.surface import Chart

# The score by name, and the information in the same order.
Derivatives = tuple[dict[str, Any], ArrayLike]
# Nearer to singular than this, the information's inverse would keep under ten digits. Differences
# along the ridge then do better.
_LEAST_SIZE = 1e-5


def _normal(x: CountedSample, scale: float) -> Derivatives:
    z = x.values / scale
    score = {"loc": x.average(z) / scale, "scale": (x.average(z * z) - 1) / scale}
    return score, np.diag([1, 2]) / scale**2


def _exponential(x: CountedSample, scale: float) -> Derivatives:
    return {"scale": (x.average(abs(x.values)) / scale - 1) / scale}, [[scale**-2]]


def _rayleigh(x: CountedSample, scale: float) -> Derivatives:
    return {"scale": (x.average((x.values / scale) ** 2) - 2) / scale}, [[4 / scale**2]]


def _gamma(x: CountedSample, a: float, scale: float) -> Derivatives:
    z = x.values / scale
    score = {"a": x.average(np.log(z)) - special.digamma(a), "scale": (x.average(z) - a) / scale}
    return score, [[special.zeta(2, a), 1 / scale], [1 / scale, a / scale**2]]


def _lognormal(x: CountedSample, s: float, scale: float) -> Derivatives:
    z = log_ratio(x.values, scale) / s
    score = {"s": (x.average(z * z) - 1) / s, "scale": x.average(z) / (s * scale)}
    return score, np.diag([2, scale**-2]) / s**2


def _weibull(x: CountedSample, c: float, scale: float) -> Derivatives:
    logs = c * log_ratio(x.values, scale)
    powers = np.exp(logs)
    plain, once, twice = (x.average(powers * logs**k) for k in range(3))
    score = {"c": (1 + x.average(logs) - once) / c, "scale": (plain - 1) * c / scale}
    return score, [[(1 + twice) / c**2, -once / scale], [-once / scale, (c / scale) ** 2]]


def _inverse_gaussian(x: CountedSample, mu: float, scale: float) -> Derivatives:
    z = x.values / scale
    mean = x.average(z)
    score = {
        "mu": (mean / mu - 1) / mu**2,
        "scale": (1 + mean / mu**2 - x.average(1 / z)) / (2 * scale),
    }
    mixed = 1 / (mu**2 * scale)
    return score, [[mu**-3, mixed], [mixed, (0.5 + 1 / mu) / scale**2]]


def _pareto(x: CountedSample, b: float, scale: float) -> Derivatives:
    return {"b": 1 / b - x.average(log_ratio(x.values, scale))}, [[b**-2]]


def _binomial(x: CountedSample, p: float, n: float = 1) -> Derivatives:
    return {"p": (x.mean - n * p) / (p * (1 - p))}, [[n / (p * (1 - p))]]


_KNOWN: dict[str, Callable[..., Derivatives]] = {
    "bernoulli": _binomial,
    "binom": _binomial,
    "expon": _exponential,
    "gamma": _gamma,
    "geom": lambda x, p: ({"p": (1 / p - x.mean) / (1 - p)}, [[1 / (p * p * (1 - p))]]),
    "halfnorm": _normal,
    "invgauss": _inverse_gaussian,
    "laplace": _exponential,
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
    if not chart.free or (derivatives := _KNOWN.get(family.key or "")) is None:
        return None
    values = dict(zip(family.names, chart.origin, strict=True))
    score, information = derivatives(surface.sample.less(values.pop("loc")), **values)
    names = [family.names[j] for j in chart.free]
    places = [list(score).index(name) for name in names]
    block: Floats = surface.size * np.array(information, float)[np.ix_(places, places)]
    lengths = np.sqrt(block.diagonal())
    if not np.isfinite(block := block / lengths / lengths[:, None]).all():
        return None
    sizes, axes = np.linalg.eigh(block)
    root = axes / np.sqrt(sizes) @ axes.T / lengths[:, None]
    slope = surface.size * norm(np.array([score[name] for name in names]) @ root)
    if not (sizes[0] > _LEAST_SIZE and slope <= precision):
        return None
    return Peak(chart, root / chart.stretch[:, None], slope, chart.height)
