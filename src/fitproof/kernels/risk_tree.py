"""Running sums down a tree of risk sets. Each node follows its parent, and node 0 is empty."""

import math

from fitproof.arrays import Floats, Indices
from fitproof.kernels.compile import kernel

_VECTOR = "f8[::1], "


@kernel(f"void(i8[::1], {_VECTOR * 4})", exact=True)
def sum_down(parent: Indices, top: Floats, total: Floats, share: Floats, keep: Floats) -> None:
    """Add to each node's sum exp(top)·total those above it, whose part of the whole is `keep`."""
    for i in range(len(parent)):
        own, above, rise = total[i], total[parent[i]], top[i] - top[parent[i]]
        if rise > 0:
            above *= math.exp(-rise)
        elif rise < 0:
            own, top[i] = own * math.exp(rise), top[parent[i]]
        total[i] = own + above
        divisor = total[i] if total[i] != 0 else 1.0
        share[i], keep[i] = own / divisor, above / divisor


@kernel(f"void(i8[::1], {_VECTOR * 2}f8[:, ::1])", exact=True)
def average_down(parent: Indices, share: Floats, keep: Floats, means: Floats) -> None:
    """Replace each node's own mean by that from the root down to it."""
    for i in range(len(parent)):
        own, above = means[i], means[parent[i]]
        for j in range(len(own)):
            own[j] = share[i] * own[j] + keep[i] * above[j]


@kernel(f"void(i8[::1], {_VECTOR * 2})", exact=True)
def sum_up(parent: Indices, keep: Floats, flows: Floats) -> None:
    """Add to each node's value its children's, each times their `keep`."""
    for i in range(len(parent) - 1, 0, -1):
        flows[parent[i]] += keep[i] * flows[i]
