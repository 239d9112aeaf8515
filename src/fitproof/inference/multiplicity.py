"""P-values that bound the chance of any false finding among many."""

import math

import numpy as np

from fitproof.arrays import Floats

# The least share of the splits that must agree on a finding. The usual 0.05 trusts the few splits
# in which a term stands in for a correlated one that was screened out.
_LEAST_SHARE = 0.25


def holm(p_values: Floats) -> Floats:
    """The running maximum of (m - i + 1)·p₍ᵢ₎, over the m tests that are not NaN."""
    count = int(np.count_nonzero(~np.isnan(p_values)))
    order, found = np.argsort(p_values)[:count], np.full(len(p_values), np.nan)
    found[order] = np.minimum(np.maximum.accumulate(p_values[order] * np.arange(count, 0, -1)), 1)
    return found


def over_splits(p_values: Floats) -> Floats:
    """One p-value from a row of them for each split of the same data.

    It is (1 - log γ₀) times the least of quantile(γ)/γ, for γ from γ₀ = 0.25 to 1.
    """
    shares = np.arange(1, len(p_values) + 1) / len(p_values)
    ratios = (np.sort(p_values, axis=0) / shares[:, None])[shares >= _LEAST_SHARE]
    return np.asarray(np.minimum((1 - math.log(_LEAST_SHARE)) * ratios.min(axis=0), 1))
