"""Whole numbers as rounded measurements, so that continuous laws compare with laws of counts."""

import math
from typing import Any

import numpy as np

from fitproof.arrays import Floats
from fitproof.models.likelihood.family import DistributionFamily
from fitproof.models.likelihood.sample import CountedSample

# A common step is believed once plain whole numbers would share it by a smaller chance than this.
_CHANCE = 1e-3
# An interval with less than this share of its tail would lose four digits in a subtraction.
_NARROW = 1e-4
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(3)


def step_of(sample: CountedSample) -> float:
    """What whole numbers were rounded to, such as 1, 5 or 100. It is 0 for any other sample."""
    # Past 2⁵², every float is a whole number.
    if len(sample.fractions) or np.abs(sample.values).max() >= 2**52:
        return 0.0
    step = int(np.gcd.reduce(np.diff(sample.values).astype(np.int64), initial=0)) or 1
    witnesses = sample.n - sample.counts.max()
    return float(step) if witnesses * math.log(step) > -math.log(_CHANCE) else 1.0


def log_chances(family: DistributionFamily, x: Floats, step: float, theta: Floats) -> Floats:
    """log(F(x + step/2) - F(x - step/2)), each from the nearer tail."""
    ends = np.stack([x - step / 2, x + step / 2])
    tails: Any = family.scipy.cdf(ends, *theta)
    if (is_upper := tails[0] > 0.5).any():
        tails[::-1, is_upper] = family.scipy.sf(ends[:, is_upper], *theta)
    chances = tails[1] - tails[0]
    logs: Floats = np.log(chances)
    # Far out a tail underflows, where the log-density does not.
    if (is_lost := (chances <= _NARROW * tails[1]) | (chances < 1e-290)).any():
        points = x[is_lost] + _NODES[:, None] * step / 2
        heights = family.log_density(points.ravel(), theta).reshape(points.shape)
        logs[is_lost] = np.logaddexp.reduce(heights + np.log(_WEIGHTS * step / 2)[:, None])
    return logs
