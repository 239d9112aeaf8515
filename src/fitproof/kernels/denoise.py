"""Accelerated primal-dual steps for ½‖x - image‖² + weight·TV(x), fused into one pass.

Images are laid out as (height, channels, width), so that every loop runs along a row. `state`
holds four of them: x, its extrapolation, and the duals of the differences down and across.
"""

import math
from typing import Any

import numpy as np

from fitproof.arrays import Floats
from fitproof.kernels.compile import exact_helper, helper, kernel


@exact_helper
def _ascend(dual: Floats, ahead: Floats, here: Floats, sigma: float, squares: Floats) -> None:
    for j in range(len(ahead)):
        moved = dual[j] + sigma * (ahead[j] - here[j])
        dual[j] = moved
        squares[j] += moved * moved


@exact_helper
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


@exact_helper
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


@exact_helper
def _divergence(state: Floats, i: int, c: int, target: Floats, out: Floats) -> None:
    """target - Dᵀ(duals) on one row: the x that the duals ask for."""
    down, across = state[2, i, c], state[3, i, c]
    above, has_above = state[2, max(i - 1, 0), c], 1.0 if i else 0.0
    out[0] = target[0] + down[0] - has_above * above[0] + across[0]
    rest, target, down, above, right = out[1:], target[1:], down[1:], above[1:], across[1:]
    for j in range(len(rest)):
        rest[j] = target[j] + down[j] - has_above * above[j] + right[j] - across[j]


def _slopes(x: Floats) -> Floats:
    """The differences down and across, with zeros at the far edges."""
    down, across = both = np.empty((2, *x.shape))
    np.subtract(x[1:], x[:-1], down[:-1])
    np.subtract(x.ravel()[1:], x.ravel()[:-1], across.ravel()[:-1])  # One long loop.
    down[-1] = across[..., -1] = 0
    return both


def _asked(state: Floats, image: Floats) -> Floats:
    """`_divergence` for all rows."""
    down, across = state[2:]
    out: Floats = image + down
    out[1:] -= down[:-1]
    out += across
    out.ravel()[1:] -= across.ravel()[:-1]  # The last of each row is zero.
    return out


def _advance_whole(
    state: Floats, image: Floats, stiffness: Floats, steps: Floats, *rest: Any
) -> None:
    """`advance`, one step on the whole image at a time."""
    (x, ahead, down, _), (weight, isotropic, lower, upper, _), duals = state, rest, state[2:]
    for sigma, tau, momentum in steps.tolist():
        room = _slopes(ahead)
        duals += np.multiply(room, sigma, room)
        if isotropic:
            scale, *others = (each[:, c] for c in range(x.shape[1]) for each in room)
            np.square(duals, room)
            for squares in others:
                scale += squares
            edge = np.clip(down[..., -1], -weight, weight)
            np.maximum(np.sqrt(scale, scale), weight, out=scale)
            duals *= np.divide(weight, scale, scale)[:, None]
            if x.shape[1] == 1:
                down[..., -1] = edge
        else:
            np.clip(duals, -weight, weight, out=duals)
        moved, share = _asked(state, image), tau / (1 + tau)
        if len(stiffness):
            moved, share = (x + tau * moved) / (1 + tau * stiffness), 1.0
        moved = x + (moved - x) * share
        if math.isfinite(lower) or math.isfinite(upper):
            np.clip(moved, lower, upper, out=moved)
        np.multiply(np.subtract(moved, x, ahead), momentum, ahead)
        ahead += moved
        x[:] = moved


@kernel(
    "void(f8[:, :, :, ::1], f8[:, :, ::1], f8[:, :, ::1], f8[:, ::1], f8, b1, f8, f8, f8[::1])",
    exact=True,
    in_numpy=_advance_whole,
)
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


def _measure_whole(state: Floats, image: Floats, first: int, last: int, *rest: Any) -> Any:
    """`measure` but for rounding, which it may have since it only says when to stop."""
    (weight, isotropic, lower, upper, _), rows = rest, slice(first, last)
    x, asked, slopes = state[0, rows], _asked(state, image)[rows], _slopes(state[0])[:, rows]
    sizes = np.sqrt(np.square(slopes).sum(axis=(0, 2))) if isotropic else np.abs(slopes)
    best, penalty = np.clip(asked, lower, upper), weight * sizes.sum()
    gap = np.vdot(x - best, 0.5 * (x + best) - asked) - np.vdot(state[2:, rows], slopes)
    return 0.5 * np.square(x - image[rows]).sum() + penalty, gap + penalty


@kernel(
    "UniTuple(f8, 2)(f8[:, :, :, ::1], f8[:, :, ::1], i8, i8, f8, b1, f8, f8, f8[::1])",
    in_numpy=_measure_whole,
)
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
