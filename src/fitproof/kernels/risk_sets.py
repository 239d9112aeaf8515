"""Running sums over the nested risk sets of survival data, with no overflow and no cancellation."""

import math

from fitproof.arrays import Floats, Mask
from fitproof.kernels.compile import kernel

_VECTOR = "f8[::1], "


@kernel(f"void({_VECTOR}b1[::1], {_VECTOR * 4})", exact=True)
def accumulate(
    logs: Floats, first: Mask, top: Floats, total: Floats, share: Floats, keep: Floats
) -> None:
    """Sum exp(logs) from each `first` row on, as exp(top)·total.

    `share` is each row's part of its running sum, and `keep` the part of the rows before it.
    """
    level = running = 0.0
    for i in range(len(logs)):
        if first[i]:
            level, running = logs[i], 0.0
        own = math.exp(-abs(logs[i] - level))
        if logs[i] > level:
            level, running, own = logs[i], running * own, 1.0
        top[i], total[i] = level, running + own
        share[i], keep[i] = own / total[i], running / total[i]
        running = total[i]


@kernel(f"void({_VECTOR * 3})", exact=True)
def sum_backwards(values: Floats, keep: Floats, out: Floats) -> None:
    """out[i] = values[i] + keep[i + 1]·out[i + 1]."""
    carried = 0.0
    for i in range(len(values) - 1, -1, -1):
        out[i] = values[i] + carried
        carried = keep[i] * out[i]


@kernel(f"void(f8[:, ::1], {_VECTOR * 4})", exact=True)
def deviations(rows: Floats, share: Floats, keep: Floats, scale: Floats, mean: Floats) -> None:
    """Replace each row by scale·(row - the running mean before it), and carry that mean on."""
    for i in range(len(rows)):
        row = rows[i]
        for j in range(len(mean)):
            row[j], mean[j] = scale[i] * (row[j] - mean[j]), keep[i] * mean[j] + share[i] * row[j]
