"""Likely frequencies of a signal, from its periodogram. The times need not be evenly spaced."""

import numpy as np

from fitproof.arrays import Floats

_PADDING, _BINS_A_CYCLE, _MOST_BINS = 8, 8, 2**20


def draw_frequencies(times: Floats, signal: Floats, count: int, rng: np.random.Generator) -> Floats:
    """Radians a unit of time: mostly at the peaks, and none that the spacing cannot resolve."""
    distinct = np.unique(times)
    if len(distinct) < 2 or not np.isfinite(span := distinct[-1] - distinct[0]):
        return np.ones(count)
    most = min(span / (2 * np.quantile(np.diff(distinct), 0.2)), 4 * len(distinct))
    bins = min(1 << int(_BINS_A_CYCLE * most).bit_length(), _MOST_BINS)
    share = (times - distinct[0]) / span
    level = signal / (np.abs(signal).max() or 1)
    level = level - np.polyval(np.polyfit(share, level, 1), share)
    binned = np.bincount(np.rint(share * bins).astype(np.intp), level)
    power = np.abs(np.fft.rfft(binned, _PADDING * bins)[1 : int(_PADDING * most) + 1]) ** 2
    pull = (power / (power.max() or 1)) ** 2 + 1e-300
    peaks = (1 + rng.choice(len(pull), count, p=pull / pull.sum())) / _PADDING
    anywhere = np.exp(rng.uniform(np.log(0.05), np.log(most), count))
    return np.asarray(2 * np.pi * np.where(rng.random(count) < 0.7, peaks, anywhere) / span)
