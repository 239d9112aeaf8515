"""The negative binomial likelihood as a function of θ, at given means."""

import math
from typing import Any

import numpy as np
from scipy.special import betaln, digamma, gammaln, zeta

from fitproof.arrays import Floats

# θ is sought from the first, up to the second times the largest mean. Beyond, it is infinite.
_LEAST, _MOST = 1e-10, 1e7
# Halving that range's logarithm so often leaves only rounding.
_STEPS = 60
# From here on, the series of ψ and ψ' are right to rounding.
_LARGE = 60


class ThetaLikelihood:
    """Counts repeat, so the gamma functions are taken once for each distinct one."""

    def __init__(self, y: Floats, w: Floats) -> None:
        self._y, self._w = y, w
        distinct, codes = np.unique(y, return_inverse=True)
        self._distinct, self._totals = np.append(0.0, distinct), np.bincount(codes, w)

    def at(self, eta: Floats, theta: float) -> float:
        y, counts, mean = self._y, self._distinct[1:], np.exp(eta)
        if math.isinf(theta):
            return float(self._w @ (y * eta - mean) - self._totals @ gammaln(counts + 1))
        ways = -betaln(counts + 1, theta) - np.log(counts + theta)
        chances = -y * np.logaddexp(0, math.log(theta) - eta) - theta * np.log1p(mean / theta)
        return float(self._totals @ ways + self._w @ chances)

    def slopes(self, mean: Floats, theta: float) -> tuple[float, float]:
        """The first two derivatives by θ, in forms that keep their digits as θ grows."""
        y, total = self._y, mean + theta
        ratio = (y - mean) / total
        logs = np.log1p(ratio)
        if len(far := np.flatnonzero(ratio < -0.99)):  # It has lost the digits that a log needs.
            logs[far] = np.log((y[far] + theta) / total[far])
        first, second = (
            self._totals @ (each[1:] - each[0]) for each in _digamma_excess(self._distinct + theta)
        )
        return first + self._w @ (logs - ratio), second + self._w @ (ratio * ratio / (y + theta))

    def peak(self, mean: Floats, start: float, accuracy: float = 1e-7) -> float:
        """The θ of greatest likelihood, by Newton's method on its log, kept within a bracket.

        The last step is within `accuracy`, so the error is about its square.
        """
        low, high = math.log(_LEAST), math.log(_MOST * max(mean.max(), 1.0))
        at, is_bracketed = min(max(math.log(start), low), high), False
        for _ in range(_STEPS):
            theta = math.exp(at)
            slope, bend = self.slopes(mean, theta)
            if at == high and slope >= 0:
                return math.inf
            low, high = (at, high) if slope > 0 else (low, at)
            is_bracketed |= not slope > 0
            step = -slope / (slope + theta * bend) if slope + theta * bend < 0 else math.nan
            if abs(step) <= accuracy:
                return math.exp(at + step)
            # Far from the peak the steps stay near one, so halving the bracket is quicker.
            if abs(step) < 0.7 and low < at + step < high:
                at += step
            else:
                at = (low + high) / 2 if is_bracketed else high
        return math.exp(at)


def _digamma_excess(x: Floats) -> tuple[Any, Any]:
    """ψ(x) - log x and its derivative, by their series where the differences would cancel."""
    square = 1 / np.square(x)
    first = -0.5 / x - square * (1 / 12 - square * (1 / 120 - square / 252))
    second = square * (0.5 + (1 / 6 - square * (1 / 30 - square / 42)) / x)
    near = x[is_near := x <= _LARGE]
    first[is_near], second[is_near] = digamma(near) - np.log(near), zeta(2, near) - 1 / near
    return first, second
