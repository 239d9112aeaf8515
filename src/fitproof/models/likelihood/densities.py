"""Log-densities that keep their digits where a sample's spread is tiny beside its mean, or far out.

There SciPy's subtract huge terms, or underflow. Each of these is the standard form, with loc = 0,
and need only be right where it is finite: SciPy's gives the ends of the support.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special

LOG_TAU = float(np.log(2 * np.pi))
_STIRLING = [-691 / 360360, 1 / 1188, -1 / 1680, 1 / 1260, -1 / 360, 1 / 12]


def polynomial(coefficients: list[float], x: Any) -> Any:
    """As `np.polyval`, which is slow on a single number."""
    total = 0.0
    for each in coefficients:
        total = total * x + each
    return total


def log_ratio(x: Any, y: Any) -> Any:
    """log(x/y), to full relative precision near 1."""
    excess = (x - y) / y
    if isinstance(excess, float):
        return np.log1p(excess) if excess > -0.5 else np.log(x / y)
    return np.where(excess > -0.5, np.log1p(excess), np.log(x / y))


def divergence(x: Any, y: Any) -> Any:
    """r - 1 - log(r) for r = x/y, likewise."""
    excess = np.asarray((x - y) / y)
    found, is_near = np.asarray(excess - np.log(x / y)), abs(excess) < 0.04
    excess = excess[is_near]
    v = excess / (2 + excess)
    square = v * v
    series = v * (excess - square * (2 / 3 + square * (2 / 5 + square * (2 / 7 + square * 2 / 9))))
    found[is_near] = series
    return found


def poisson_peak(k: Any) -> Any:
    """k·log(k) - k - log(k!)."""
    if isinstance(k, float) and 0 < k <= 15:
        return k * np.log(k) - k - special.gammaln(k + 1)
    large = -(LOG_TAU + np.log(k)) / 2 - polynomial(_STIRLING, 1 / (k * k)) / k
    if isinstance(k, float) and k > 15:
        return large
    return np.where(k > 15, large, special.xlogy(k, k) - k - special.gammaln(k + 1))


def _poisson(k: Any, mu: Any) -> Any:
    return np.where(k == 0, -mu, poisson_peak(k) - k * divergence(mu, k))


def _trials(wins: Any, losses: Any, p: Any) -> Any:
    """The binomial log-probability, for counts that need not be whole."""
    total = wins + losses
    return _poisson(wins, total * p) + _poisson(losses, total * (1 - p)) - poisson_peak(total)


def _gamma(x: Any, a: float, scale: float) -> Any:
    return np.log(a / x) + poisson_peak(a) - a * divergence(x, a * scale)


def _lognormal(x: Any, s: float, scale: float) -> Any:
    return -((log_ratio(x, scale) / s) ** 2 + LOG_TAU) / 2 - np.log(s * x)


def _weibull(x: Any, c: float, scale: float) -> Any:
    power = c * log_ratio(x, scale)
    return np.log(c / x) + power - np.exp(power)


def _inverse_gaussian(x: Any, mu: float, scale: float) -> Any:
    mean, ratio = mu * scale, scale / x
    return (np.log(ratio) - LOG_TAU - ratio * ((x - mean) / mean) ** 2) / 2 - np.log(x)


def _beta(x: Any, a: float, b: float, scale: float) -> Any:
    share = x / scale
    return np.log(a * b / (a + b) / (x * (1 - share))) + _trials(a, b, share)


def _student(x: Any, df: float, scale: float) -> Any:
    # log Γ(h + ½) - log Γ(h) - ½ log h, through the peaks so that it holds as df grows.
    half = df / 2
    constant = poisson_peak(half) - poisson_peak(half + 0.5) - 0.5
    constant += (half - 0.5) * np.log1p(1 / df) - LOG_TAU / 2 - np.log(scale)
    return constant - (half + 0.5) * np.log1p((x / scale) ** 2 / df)


def _extreme(x: Any, c: float, scale: float) -> Any:
    power = np.log1p(-c / scale * x) / c if abs(c) > 1e-200 else -x / scale
    return (1 - c) * power - np.exp(power) - np.log(scale)


STABLE_FORMS: dict[str, Callable[..., Any]] = {
    "beta": _beta,
    "binom": lambda k, n, p: _trials(k, n - k, p),
    "gamma": _gamma,
    "genextreme": _extreme,
    "hypsecant": lambda x, scale: np.log(2 / np.pi / scale) - np.logaddexp(x / scale, -x / scale),
    "invgauss": _inverse_gaussian,
    "laplace": lambda x, scale: -abs(x) / scale - np.log(2 * scale),
    "lognorm": _lognormal,
    "nbinom": lambda k, n, p: _trials(n, k, p) - np.log1p(k / n),
    "pareto": lambda x, b, scale: np.where(
        x >= scale, np.log(b / x) - b * log_ratio(x, scale), np.nan
    ),
    "poisson": _poisson,
    "t": _student,
    "weibull_min": _weibull,
}
