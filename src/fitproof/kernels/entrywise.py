"""All the entrywise work of one splitting step for robust PCA and completion, in one pass."""

import math
from typing import Any

import numpy as np

from fitproof.arrays import Floats
from fitproof.kernels.compile import helper, kernel, twin_of

# On so few entries NumPy adds a fifth to a step, and it takes thousands to repay loading Numba.
FEW_ENTRIES = 5000


@twin_of(lambda: lambda is_first, first, second: first if is_first else second)
def _either(is_first: Any, first: Any, second: Any) -> Any:
    return np.where(is_first, first, second)


@twin_of(lambda: lambda value, reach: min(max(value, -reach), reach))
def _within(value: Any, reach: float) -> Any:
    return np.minimum(np.maximum(value, -reach), reach)


@helper
def _entry(state: Any, low_rank: Any, target: Any, constants: Any) -> Any:
    """The next state, the dual, the loss and dual·target: of one entry, or of arrays."""
    before, inverse, relaxation, cap, gain, knee, slope, linear = constants
    is_known = target == target
    y = _either(is_known, target, low_rank)
    own, miss = before * (state - low_rank), low_rank - y
    u = _either(is_known, _within((miss - own * inverse) * gain, cap), 0.0)
    near = _within(miss, knee)
    loss = 0.5 * slope * near * near + linear * abs(miss - near)
    return low_rank + (own - relaxation * (u + own)) * inverse, u, loss, u * y


@helper
def _constants(settings: Floats) -> Any:
    before, step, cap, soft = settings[0], settings[1], settings[3], settings[4]
    knee, slope = (cap * soft, 1 / soft) if soft else (0.0, 0.0)
    linear = 0.0 if math.isinf(cap) else cap
    return before, 1 / step, settings[2], cap, step / (1 + step * soft), knee, slope, linear


@kernel("void(f8[::1], f8[::1], Array(f8, 1, 'C', readonly=True), f8[::1], f8[::1], f8[::1])")
def split_step(
    state: Floats, low_rank: Floats, target: Floats, dual: Floats, settings: Floats, sums: Floats
) -> None:
    """Write the loss's dual and the next state.

    `sums` gets the loss at `low_rank`, Σ dual·target and Σ dual².
    """
    constants = _constants(settings)
    loss = pull = squares = 0.0
    for j in range(len(state)):
        state[j], u, own_loss, own_pull = _entry(state[j], low_rank[j], target[j], constants)
        loss, pull, squares, dual[j] = loss + own_loss, pull + own_pull, squares + u * u, u
    sums[0], sums[1], sums[2] = loss, pull, squares


def split_few(
    state: Floats, low_rank: Floats, target: Floats, dual: Floats, settings: Floats, sums: Floats
) -> None:
    """As `split_step`, with nothing to compile."""
    state[:], dual[:], loss, pull = _entry(state, low_rank, target, _constants(settings))
    sums[:] = loss.sum(), pull.sum(), dual @ dual
