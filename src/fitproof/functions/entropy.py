"""Minus the entropy: convex, and infinitely steep at zero."""

import numpy as np
from scipy.special import kl_div, xlogy

from fitproof.arrays import SMALLEST, Floats


class NegativeEntropy:
    """Σ z·log z, for z ≥ 0."""

    is_bounded = False

    def value(self, z: Floats) -> float:
        return float(xlogy(z, z).sum())

    def gradient(self, z: Floats) -> Floats:
        return np.asarray(np.log(np.maximum(z, SMALLEST)) + 1)

    def with_slope(self, u: Floats) -> Floats:
        """Where the slope is u."""
        with np.errstate(over="ignore"):
            return np.asarray(np.exp(u - 1))

    def gaps(self, z: Floats, u: Floats, lower: Floats, upper: Floats) -> Floats:
        """How far z·log z - u·z is above its least value between these bounds, for each entry."""
        free = self.with_slope(u)
        best = np.clip(free, lower, upper)
        # The divergence from `best`, and what a bound holds against. Neither cancels.
        held = np.where(best == free, 0, self.gradient(best) - u) * (z - best)
        return np.asarray(kl_div(z, np.maximum(best, SMALLEST * (z > 0))) + held)
