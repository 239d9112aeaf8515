"""The studentised range, for all the pairs among some means at once.

SciPy integrates it anew for each value, which takes half a minute for sixty means.
"""

from functools import lru_cache
from typing import Any

import numpy as np
from scipy import special

from fitproof.arrays import Floats

# Past this range of standard normal values, its chance is below the least float.
_WIDEST = 54.0
# Student's law is the normal one, to seven digits in its tails, from so many degrees of freedom.
_MOST_DF = 1e10


@lru_cache(maxsize=16)
def _log_tail(count: int) -> Any:
    """w ↦ log P(the range of `count` standard normal values > w)."""
    from scipy.interpolate import CubicSpline

    w = np.append(np.arange(0, 12, 0.02), np.arange(12, _WIDEST, 0.25))[:, None]
    top = w / 2 + np.linspace(-12, 9, 421)  # The greatest value, given that the range is so wide.
    below = special.log_ndtr(top)
    with np.errstate(divide="ignore"):
        within = (count - 1) * np.log1p(-np.exp(special.log_ndtr(top - w) - below))
        logs = -(top**2) / 2 + (count - 1) * below + np.log(-np.expm1(within))
    sums = special.logsumexp(logs, axis=1)
    return CubicSpline(w[:, 0], sums - sums[0])


def tukey_p(t: Floats, count: int, df: Floats) -> Floats:
    """P(the largest |t| among all the pairs of `count` means > |t|), with `df` for each."""
    if count < 3:
        return np.asarray(2 * special.stdtr(df, -np.abs(t)))
    q, nu = np.sqrt(2) * np.abs(t)[:, None], np.minimum(df, _MOST_DF)[:, None]
    steps = np.linspace(0, 1, 400)
    spread = (2 * nu) ** -0.5
    lowest, highest = -np.maximum(9 * spread, 36 / nu), 7 * spread

    def log_integral(peak: Floats, weight: Any) -> Floats:
        """Over the log of the estimated scale s, by the trapezium rule."""
        log_s = peak + lowest + (highest - lowest) * steps
        density = nu * (log_s - np.expm1(2 * log_s) / 2)
        return np.asarray(special.logsumexp(density + weight(np.exp(log_s)), axis=1))

    def log_tail(s: Floats) -> Floats:
        w = np.nan_to_num(q * s)
        return np.where(w < _WIDEST, _log_tail(count)(np.minimum(w, _WIDEST)), -np.inf)

    with np.errstate(all="ignore"):
        # A large statistic most likely comes from a small s.
        usual_range = -2 * special.ndtri(0.5 / count)
        peak = np.log(np.maximum(nu / (nu + q**2 / 2), np.minimum(1, (usual_range / q) ** 2))) / 2
        found = np.exp(log_integral(peak, log_tail) - log_integral(0 * nu, np.zeros_like))
    return np.where(np.isinf(t), 0.0, np.minimum(found, 1))


def tukey_reach(level: float, count: int, df: Floats) -> Floats:
    """How many standard errors the intervals of all the pairs reach, to hold together."""
    distinct, places = np.unique(df, return_inverse=True)
    # It lies between the reach of one pair and Bonferroni's.
    low, high = (
        -special.stdtrit(distinct, (1 - level) / (2 * pairs))
        for pairs in (1, max(count * (count - 1) / 2, 1))
    )
    for _ in range(36 * (count > 2)):
        middle = (low + high) / 2
        is_short = tukey_p(middle, count, distinct) > 1 - level
        low, high = np.where(is_short, middle, low), np.where(is_short, high, middle)
    return np.asarray(high[places])
