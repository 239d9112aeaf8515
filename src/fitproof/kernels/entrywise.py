"""All the entrywise work of one splitting step for robust PCA and completion, in one pass."""

import math

from fitproof.arrays import Floats
from fitproof.kernels.compile import kernel


@kernel("void(f8[::1], f8[::1], Array(f8, 1, 'C', readonly=True), f8[::1], f8[::1], f8[::1])")
def split_step(
    state: Floats, low_rank: Floats, target: Floats, dual: Floats, settings: Floats, sums: Floats
) -> None:
    """Write the loss's dual and the next state.

    `sums` gets the loss at `low_rank`, Σ dual·target and Σ dual².
    """
    before, step, relaxation, cap, soft = (
        settings[0],
        settings[1],
        settings[2],
        settings[3],
        settings[4],
    )
    gain, inverse, knee = step / (1 + step * soft), 1 / step, cap * soft if soft else 0.0
    slope = 1 / soft if soft else 0.0
    linear = 0.0 if math.isinf(cap) else cap
    loss = pull = squares = 0.0
    for j in range(len(state)):
        is_known = target[j] == target[j]
        y = target[j] if is_known else low_rank[j]
        own = before * (state[j] - low_rank[j])
        u = min(max((low_rank[j] - y - own * inverse) * gain, -cap), cap) if is_known else 0.0
        size = abs(low_rank[j] - y)
        near = min(size, knee)
        loss += 0.5 * slope * near * near + linear * (size - near)
        pull += u * y
        squares += u * u
        dual[j] = u
        state[j] = low_rank[j] + (own - relaxation * (u + own)) * inverse
    sums[0], sums[1], sums[2] = loss, pull, squares
