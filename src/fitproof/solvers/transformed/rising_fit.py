"""Least squares for a sequence that never falls, by pooling neighbours that are out of order."""

from typing import Any

import numpy as np

from fitproof.arrays import Floats, Mask


def rising_fit(y: Floats, weights: Floats, lower: Floats, upper: Floats) -> tuple[Floats, Floats]:
    """The fit, and the multiplier of each step."""
    from scipy.optimize import isotonic_regression  # Slow to load.

    theta = np.clip(isotonic_regression(y, weights=weights).x, lower[0], upper[-1])
    if ((theta < lower) | (theta > upper)).any():
        theta = _pooled_within(y, weights, lower, upper)
    return theta, _multipliers(theta, y, weights, theta == lower, theta == upper)


def _pooled_within(y: Floats, weights: Floats, lower: Floats, upper: Floats) -> Floats:
    """A pool's level is its mean, within the bounds of all its points."""
    pools: list[tuple[float, int, float, float, float, float]] = []
    for mean, weight, low, high in np.column_stack([y, weights, lower, upper]).tolist():
        count = 1
        while pools and pools[-1][0] > min(max(mean, low), high):
            _, more, other, its_weight, its_low, its_high = pools.pop()
            count, weight = count + more, weight + its_weight
            mean += (other - mean) * (its_weight / weight)
            low, high = max(low, its_low), min(high, its_high)
        pools.append((min(max(mean, low), high), count, mean, weight, low, high))
    return np.repeat([pool[0] for pool in pools], [pool[1] for pool in pools])


def _multipliers(theta: Floats, y: Floats, weights: Floats, is_low: Mask, is_high: Mask) -> Floats:
    """The weighted residuals added up along each level run.

    The first point on a lower bound and the last on an upper one take up what is left of them.
    """
    places, starts = np.arange(len(theta)), np.flatnonzero(np.diff(theta, prepend=-np.inf))
    lengths = np.diff(starts, append=len(theta))
    last = np.repeat(starts + lengths - 1, lengths)

    def over_runs(kind: np.ufunc, values: Any) -> Any:
        return np.repeat(kind.reduceat(values, starts), lengths)

    low = over_runs(np.minimum, np.where(is_low, places, last))
    high = over_runs(np.maximum, np.where(is_high, places, -1))
    high = np.where(high < 0, last, high)
    # Off the bounds a run's pulls cancel, but for the rounding of its level, which all rows share.
    is_free = ~over_runs(np.logical_or, is_low | is_high)
    pulls = weights * (y - theta)
    pulls -= is_free * weights * (over_runs(np.add, pulls) / over_runs(np.add, weights))
    sums = np.cumsum(pulls)
    sums -= np.repeat((sums - pulls)[starts], lengths)
    taken = np.select(
        [places >= np.maximum(low, high), places >= low, places >= high],
        [sums[last], np.minimum(over_runs(np.minimum, sums), 0), np.maximum(sums[last], 0)],
    )
    return np.asarray(np.maximum(sums - taken, 0)[:-1])
