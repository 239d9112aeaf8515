"""The best piecewise constant fit to a signal, by dynamic programming."""

import math
from collections.abc import Callable

import numpy as np

from fitproof.arrays import Floats, Indices

# What is kept for each candidate, a last segment that may yet prove best: its layer and first
# index; the weight and mean of its values; the whole cost; and the levels at which it can win.
_LAYER, _FIRST, _WEIGHT, _MEAN, _COST, _LOW, _HIGH = range(7)


def best_segments(
    y: Floats, weights: Floats, price: float, most: int | None, is_late: Callable[[], bool]
) -> tuple[Indices, float]:
    """Where segments start for the least ½ Σ weight·(y - level)² + price·jumps, and that value.

    With a limit, layer j holds the fits of j jumps. Without, one layer holds them all. If time runs
    out, the last segment takes the rest, and the value is -inf.
    """
    if most is None and price == 0:
        return np.flatnonzero(np.diff(y, prepend=np.nan) != 0), 0.0
    layers = np.arange(1 if most is None else most + 1)
    fresh = np.zeros((7, len(layers)))
    fresh[_LAYER], fresh[_LOW], fresh[_HIGH] = layers, -np.inf, np.inf
    alive, firsts = fresh[:, :1].copy(), []
    for t, (value, weight) in enumerate(zip(y.tolist(), weights.tolist(), strict=True)):
        layer, first, total, mean, cost, low, high = alive
        miss = value - mean
        total += weight
        mean += miss * (weight / total)
        cost += weight / 2 * miss * (value - mean)
        at, least = layer.astype(np.intp), np.full(len(layers), np.inf)
        np.minimum.at(least, at, cost)
        wins = cost == least[at]
        firsts.append(np.zeros(len(layers), np.int32))
        firsts[-1][at[wins]] = first[wins]
        if t % 256 == 255 and is_late():
            break
        fresh[_FIRST] = t + 1
        fresh[_COST] = price + (least if most is None else np.append(np.inf, least[:-1]))
        # A segment that starts here beats an older one at every level beyond this radius.
        radius = np.sqrt(2 * (fresh[_COST][at] - cost) / total)
        np.maximum(low, mean - radius, out=low)
        np.minimum(high, mean + radius, out=high)
        alive = np.concatenate([alive[:, low < high], fresh[:, fresh[_COST] < np.inf]], axis=1)
    starts, jumps = [len(firsts)], int(np.argmin(least))
    while starts[-1]:
        starts.append(int(firsts[starts[-1] - 1][jumps]))
        jumps = max(jumps - 1, 0)
    return np.array(starts[:0:-1]), float(least.min()) if len(firsts) == len(y) else -math.inf
