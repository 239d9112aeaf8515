"""Accelerated primal-dual steps for ½‖x - image‖² + weight·TV(x), fused into one pass.

Images are laid out as (height, channels, width), so that every loop runs along a row. `state`
holds four of them: x, its extrapolation, and the duals of the differences down and across.
"""

import math

from fitproof.arrays import Floats
from fitproof.kernels.compile import helper, kernel


@helper
def _ascend(dual: Floats, ahead: Floats, here: Floats, sigma: float, squares: Floats) -> None:
    for j in range(len(ahead)):
        moved = dual[j] + sigma * (ahead[j] - here[j])
        dual[j] = moved
        squares[j] += moved * moved


@helper
def _grey_row(
    down: Floats, across: Floats, here: Floats, below: Floats, sigma: float, weight: float
) -> None:
    """The commonest case of `_dual_row`, in one loop for five."""
    right, last = here[1:], len(here) - 1
    for j in range(len(right)):
        a, b = down[j] + sigma * (below[j] - here[j]), across[j] + sigma * (right[j] - here[j])
        scale = weight / max(math.sqrt(a * a + b * b), weight)
        down[j], across[j] = a * scale, b * scale
    down[last] = min(max(down[last] + sigma * (below[last] - here[last]), -weight), weight)


@helper
def _dual_row(
    state: Floats, i: int, sigma: float, weight: float, isotropic: bool, scale: Floats
) -> None:
    height, channels, width = state.shape[1:]
    below = state[1, min(i + 1, height - 1)]
    if isotropic and channels == 1:
        _grey_row(state[2, i, 0], state[3, i, 0], state[1, i, 0], below[0], sigma, weight)
        return
    for j in range(width):
        scale[j] = 0.0
    for c in range(channels):
        here = state[1, i, c]
        _ascend(state[2, i, c], below[c], here, sigma, scale)
        _ascend(state[3, i, c], here[1:], here, sigma, scale)
    if isotropic:
        for j in range(width):
            scale[j] = weight / max(math.sqrt(scale[j]), weight)
    for c in range(channels):
        for axis in range(2, 4):
            dual = state[axis, i, c]
            if isotropic:
                for j in range(width):
                    dual[j] *= scale[j]
            else:
                for j in range(width):
                    dual[j] = min(max(dual[j], -weight), weight)


@helper
def _divergence(state: Floats, i: int, c: int, target: Floats, out: Floats) -> None:
    """target - Dᵀ(duals) on one row: the x that the duals ask for."""
    down, across = state[2, i, c], state[3, i, c]
    above, has_above = state[2, max(i - 1, 0), c], 1.0 if i else 0.0
    out[0] = target[0] + down[0] - has_above * above[0] + across[0]
    rest, target, down, above, right = out[1:], target[1:], down[1:], above[1:], across[1:]
    for j in range(len(rest)):
        rest[j] = target[j] + down[j] - has_above * above[j] + right[j] - across[j]


@kernel("void(f8[:, :, :, ::1], f8[:, :, ::1], f8[:, :, ::1], f8[:, ::1], f8, b1, f8, f8, f8[::1])")
def advance(
    state: Floats,
    image: Floats,
    stiffness: Floats,
    steps: Floats,
    weight: float,
    isotropic: bool,
    lower: float,
    upper: float,
    scratch: Floats,
) -> None:
    """Take a step for each row (dual step, primal step, momentum) of `steps`.

    Each step follows one row behind the one before, so the image passes through the cache once.
    Unless `stiffness` is empty, the loss is ½ Σ stiffness·x² - image·x.
    """
    height, channels, width = image.shape
    for front in range(height + len(steps) - 1):
        for k in range(max(0, front - height + 1), min(front + 1, len(steps))):
            i, share, momentum = front - k, steps[k, 1] / (1 + steps[k, 1]), steps[k, 2]
            _dual_row(state, i, steps[k, 0], weight, isotropic, scratch)
            for c in range(channels):
                _divergence(state, i, c, image[i, c], scratch)
                x, ahead = state[0, i, c], state[1, i, c]
                if len(stiffness):
                    tau, own = steps[k, 1], stiffness[i, c]
                    for j in range(width):
                        scratch[j] = (x[j] + tau * scratch[j]) / (1 + tau * own[j])
                    share = 1.0
                for j in range(width):
                    moved = min(max(x[j] + share * (scratch[j] - x[j]), lower), upper)
                    ahead[j] = moved + momentum * (moved - x[j])
                    x[j] = moved


@helper
def _pair(dual: Floats, ahead: Floats, here: Floats, isotropic: bool, sizes: Floats) -> float:
    total = 0.0
    for j in range(len(ahead)):
        change = ahead[j] - here[j]
        sizes[j] += change * change if isotropic else abs(change)
        total += dual[j] * change
    return total


@kernel("UniTuple(f8, 2)(f8[:, :, :, ::1], f8[:, :, ::1], i8, i8, f8, b1, f8, f8, f8[::1])")
def measure(
    state: Floats,
    image: Floats,
    first: int,
    last: int,
    weight: float,
    isotropic: bool,
    lower: float,
    upper: float,
    scratch: Floats,
) -> tuple[float, float]:
    """The shares of rows `first` up to `last` in the objective and in the duality gap."""
    height, channels, width = image.shape
    misfit, variation, gap = 0.0, 0.0, 0.0
    for i in range(first, last):
        for c in range(channels):
            x, target = state[0, i, c], image[i, c]
            _divergence(state, i, c, target, scratch)
            for j in range(width):
                best = min(max(scratch[j], lower), upper)
                misfit += 0.5 * (x[j] - target[j]) ** 2
                gap += (x[j] - best) * (0.5 * (x[j] + best) - scratch[j])
        for j in range(width):
            scratch[j] = 0.0
        for c in range(channels):
            x = state[0, i, c]
            gap -= _pair(state[2, i, c], state[0, min(i + 1, height - 1), c], x, isotropic, scratch)
            gap -= _pair(state[3, i, c], x[1:], x, isotropic, scratch)
        for j in range(width):
            variation += math.sqrt(scratch[j]) if isotropic else scratch[j]
    return misfit + weight * variation, gap + weight * variation
