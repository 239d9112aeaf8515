"""Follow a lasso's path from one strength to the next, on data that lie in a cache.

The coefficients that are active, or nearly pulled in, each have a *slot* in a quadratic model. A
round finds the gradient and moves to the model's minimum. The model's curvature is kept until its
extra rounds have cost as much as a new one, and Anderson's mixing makes up for its age.
"""

import math
from typing import Any

import numpy as np

from fitproof.arrays import EPS, Floats, Indices, Mask
from fitproof.kernels.compile import helper, kernel
from fitproof.kernels.glm_rows import IDENTITY, evaluate, extend_gram
from fitproof.kernels.gram_descent import is_interior, move
from fitproof.kernels.risk_sets import SETS
from fitproof.kernels.vectors import add_scaled, coordinate_minimum, dot

# A slope within this share of its weight earns a slot. Once the slopes in the slots are right to a
# third of that, no other will be pulled in, and the other columns need not be read.
_NEAR = 0.02
# A third of these must bring the slopes that near.
_ROUNDS = 42
# A round that leaves more of the error than this shows that the curvature is too far off.
_SLOW = 0.5
# Mixing may go so many steps further. Residuals that grow so many times have run off.
_LEAP, _RUN_OFF = 4.0, 10.0
# The last step is not checked before the certificate, so it must aim well inside the tolerance,
# from no more than so many times outside it.
_MARGIN, _UNCHECKED = 0.1, 20.0
# With more of the slots active, too few are left for those that come and go.
_CROWDED = 0.85
# About a fifth of a second of multiplications, after which the caller gets control back.
_BUDGET = 2e9

# A tally is the state that a call ended in, and then its counts.
TALLIES, STATE = 8, 0
COLD, WARM, OUTGROWN = range(3)
# The rows of `narrow`, which has a column for each slot. The first four are the model's penalty.
_X, _LENGTHS, _SLOPES, _ALLOWED, _STEP, _LAST_STEP, _LAST_X, _SCRATCH = range(4, 12)
_MEMORY, _REMEMBERED = _SCRATCH + 3, 8
ROWS = _MEMORY + 2 * _REMEMBERED


@helper
def _admit(
    slots: Indices, size: int, taken: Mask, gradient: Floats, l1: Floats, base: Floats, room: int
) -> tuple[int, float]:
    """Give slots to the coefficients whose slope is over some share of their weight.

    The share is the least that brings in no more than `room`. Gives the new size, and that share.
    """
    share, most = 1 - _NEAR, min(size + room, len(slots))
    while True:
        end = size
        for j in range(len(l1)):
            if abs(gradient[j]) <= share * l1[j] or taken[j] or end > most:
                continue
            if base[3, j] > 0 if gradient[j] < 0 else base[2, j] < 0:
                if end < most:
                    slots[end] = j
                end += 1
        if end <= most or share > 1e3:
            break
        share += max(_NEAR, (share - 1) / 2) / 2
    for at in range(size, min(end, most)):
        taken[slots[at]] = True
    return min(end, most), share


@helper
def _face(x: float, narrow: Floats, at: int) -> int:
    """Which smooth part of the penalty x is on, or zero for a kink."""
    l1 = narrow[0, at]
    return is_interior(x, l1, narrow[2, at], narrow[3, at]) * (1 + (x > 0 and l1 > 0))


@helper
def _mix(narrow: Floats, size: int, held: int) -> int:
    """Anderson's mixing, given how many steps are held. Gives how many then are.

    Their differences are kept orthonormal, so the shares are plain products.
    """
    step, x, mixed = narrow[_STEP, :size], narrow[_X, :size], narrow[_SCRATCH, :size]
    row = _MEMORY + 2 * max(held - 1, 0)
    turn, shift = narrow[row, :size], narrow[row + 1, :size]
    for at in range(size):
        turn[at], shift[at] = step[at] - narrow[_LAST_STEP, at], x[at] - narrow[_LAST_X, at]
        narrow[_LAST_STEP, at], narrow[_LAST_X, at], mixed[at] = step[at], x[at], x[at]
    if held == 0:
        return 1
    for older in range(_MEMORY, row, 2):
        share = dot(turn, narrow[older])
        add_scaled(turn, -share, narrow[older])
        add_scaled(shift, -share, narrow[older + 1])
    length = math.sqrt(dot(turn, turn))
    if not length > 0:
        return 1
    for at in range(size):
        turn[at], shift[at] = turn[at] / length, shift[at] / length
    for older in range(_MEMORY, row + 1, 2):
        add_scaled(mixed, -dot(step, narrow[older]), narrow[older + 1])
    leap = 0.0
    for at in range(size):
        leap += ((mixed[at] - x[at]) * narrow[_LENGTHS, at]) ** 2
        if _face(mixed[at], narrow, at) != _face(x[at], narrow, at):
            return 1
    if not leap <= _LEAP**2 * dot(step, step):  # The differences are dependent but for rounding.
        return 1
    for at in range(size):
        x[at] = mixed[at]
    return held % _REMEMBERED + 1


@helper
def _weigh(narrow: Floats, size: int, H: Floats, norm: float, aims: Any) -> tuple[float, float]:
    """Set the imbalance that each slot may keep.

    Gives the largest imbalance as a multiple of that, and as a share of the slot's own weight.
    """
    (tol, of_weight, of_free, _), error, roughness = aims, 0.0, 0.0
    for at in range(size):
        x, l1, l2, scale = narrow[_X, at], narrow[0, at], narrow[1, at], narrow[_LENGTHS, at] * norm
        wish = min(of_weight * l1, scale) if l1 > 0 else of_free * scale
        allowed = max(tol * wish, 4 * EPS * scale) + 1e-300
        slope, lower, upper = narrow[_SLOPES, at], narrow[2, at], narrow[3, at]
        best = coordinate_minimum(x, slope, H[at, at], l1, l2, lower, upper)
        imbalance = abs(best - x) * (H[at, at] + l2)
        error, roughness = max(error, imbalance / allowed), max(roughness, imbalance / wish)
        narrow[_ALLOWED, at] = _MARGIN * allowed
    return error, roughness


_V, _M, _T, _I = "f8[::1]", "f8[:, ::1]", "f8[:, :, ::1]", "i8[::1]"


@kernel(
    f"i8(Tuple((i8, {_T}, {_I}, {_I}, {_T}, {_T}, {_M}, {SETS})), {f'{_M}, ' * 4}UniTuple(f8, 4),"
    f" {_V}, Tuple(({_M}, {_M}, {_I}, b1[::1], {_I}, {_M})), {_I}, b1[::1], {_M}, {_T}, {_T}, {_T})"
)
def follow(
    data: Any, base: Floats, direction: Floats, steps: Floats, thetas: Floats, aims: Any,
    tally: Floats, model: Any, everything: Indices, taken: Mask, wide: Floats, means: Floats,
    frozen: Floats, scratch: Floats,
) -> int:  # fmt: skip
    """Fill the rows of `thetas` after the first two, and give how many have settled.

    The penalty's l1, l2, lower and upper are the rows of base + strength·direction. `steps` has the
    strengths, and the multiple of the last step that each is expected to take. `aims` are the
    tolerance; the imbalance allowed, as shares of an L1 weight and of a free coefficient's scale;
    and the share of its square below which a pivot is delicate. The first row of `wide` holds the
    columns' lengths. All else is room to work in, which a WARM call finds as the last one left it.
    """
    H, R, members, inside, slots, narrow = model
    lengths, l1, gradient, before = wide[0], wide[1], wide[2], wide[3]
    is_quadratic, n, work = data[0] == IDENTITY, data[6].size, 0.0
    size, count, fresh_size, age = int(tally[1]), int(tally[2]), int(tally[3]), int(tally[4])
    spent, norm, is_worn, is_cold = tally[5], tally[6], tally[7] > 0, tally[STATE] != WARM
    if is_cold:
        norm = evaluate(data, thetas[1], everything, everything, means, gradient, scratch)
    zero: Any = np.int64(0)  # For a literal, Numba would compile each helper twice.
    worst = _RUN_OFF * norm
    for k in range(steps.shape[1]):
        if work > _BUDGET:
            return k
        strength, ratio, tally[STATE] = steps[0, k], steps[1, k] * (not is_cold), COLD
        theta, last, older = thetas[k + 2], thetas[k + 1], thetas[k]
        for j in range(len(theta)):
            theta[j], l1[j] = last[j], base[0, j] + strength * direction[0, j]
            trend = ratio * (gradient[j] - before[j]) if ratio else 0.0
            gradient[j], before[j] = gradient[j] + trend, gradient[j]
        is_screened, is_done, error, held, rounds = False, False, math.inf, zero, 0
        # The first round has only a forecast of the gradient.
        while not is_done:
            # After a forecast the slopes are too rough to rule a column out, so few are read.
            is_rough = rounds == 1 and not is_quadratic and 2 * size < len(theta)
            is_open = not (is_screened or is_rough)
            if rounds:
                wanted = everything if is_open else slots[:size]
                norm = evaluate(data, theta, slots[:size], wanted, means, gradient, scratch)
                work += n * (count + len(wanted)) + size * size
            if (
                rounds == _ROUNDS // (3 - 2 * is_screened)
                or work > 5 * _BUDGET
                or not norm <= worst
            ):
                return k
            known, share, is_fresh = size, 0.0, is_cold or (is_worn and rounds > 0)
            if is_fresh:
                size = known = count = age = held = zero
                for j in range(len(theta)):
                    taken[j] = theta[j] != 0 or (l1[j] == 0 and base[2, j] < base[3, j])
                    if taken[j] and size < len(slots):
                        slots[size] = j
                    size += taken[j]
                if len(slots) < len(theta) and size > _CROWDED * len(slots):
                    tally[STATE] = OUTGROWN
                    return k
                for i in range(means.size):
                    frozen.flat[i] = means.flat[i]
            if is_fresh or is_open:
                size, share = _admit(slots, size, taken, gradient, l1, base, 32 + size)
                extend_gram(data, frozen, slots[:size], known, H, scratch)
                work += n * (size * size - known * known) / 3
            if is_fresh:
                fresh_size, spent = size, n * size * size / 3 + size**3 / 3
                is_worn = is_cold = False
            for at in range(known, size):
                j, inside[at] = slots[at], False
                for row in range(len(narrow)):
                    narrow[row, at] = base[row, j] if row < _X else 0.0
                narrow[1, at] += strength * direction[1, j]
                narrow[_LENGTHS, at] = lengths[j]

            x, slopes, step = narrow[_X, :size], narrow[_SLOPES, :size], narrow[_STEP, :size]
            for at in range(size):
                j = slots[at]
                x[at], narrow[0, at] = theta[j], l1[j]
                step[at] = 0.0 if rounds else ratio * (last[j] - older[j])
                # The factor keeps the ridge that it was made with. The rest counts as loss.
                more = base[1, j] + strength * direction[1, j] - narrow[1, at]
                slopes[at] = gradient[j] + more * (x[at] + step[at])
            last_error, (error, roughness) = error, _weigh(narrow, size, H, norm, aims)
            for at in range(0 if rounds else size):
                slopes[at] -= dot(step, H[at])
            # Enough to factor, and no more: a model that is far off is not worth its minimum.
            budget = (size - count + 30.0) * (size * size + 1e4)
            allowed, spare = narrow[_ALLOWED], narrow[_SCRATCH:]
            count = move(
                H, x[:0], R, members, count, inside, x, slopes, narrow, allowed, spare, budget
            )

            stride = whole = 0.0
            for at in range(size):
                j = slots[at]
                step[at] = (x[at] - theta[j]) * lengths[j]
                stride, whole = stride + step[at] ** 2, whole + (x[at] * lengths[j]) ** 2
                held *= rounds > 1 and _face(x[at], narrow, at) == _face(theta[j], narrow, at)
            held = _mix(narrow, size, held)
            for at in range(size):
                theta[slots[at]] = x[at]
            if not whole < math.inf:
                return k
            if rounds:
                is_balanced = error <= 1
                for at in range(count):
                    if R[at, at] ** 2 < aims[3] * H[members[at], members[at]]:
                        error = max(error, math.sqrt(stride / (whole + 1e-300)) / (aims[0] / 10))
                        break
                is_screened = is_screened or (is_open and share < 1 and roughness < _NEAR / 3)
                rate = error / last_error if rounds > 1 else 1.0
                is_slow = rate > _SLOW and rounds > 2
                is_done = error <= 1 or (error * rate <= _MARGIN and error < _UNCHECKED)
                is_done = is_screened and (is_done or (is_slow and is_balanced))
                is_worn = is_slow and not is_done and (held > 2 or rounds % 4 == 0)
                is_worn = is_worn or (size == len(slots) and share > 1)
                is_worn = is_worn and not (is_quadratic and age == 0 and share < 1)
            rounds += 1
        for at in range(size):  # One that is on the point of entering may be left with dust.
            j, pull = slots[at], abs(theta[slots[at]]) * (H[at, at] + narrow[1, at])
            if l1[j] > 0 and pull < narrow[_ALLOWED, at] / _MARGIN:
                theta[j] = min(max(0.0, base[2, j]), base[3, j])
        # The cost of a strength is least if the model goes once that starts to rise on average.
        cost = rounds * (n * (count + size) + 3.0 * size * size)
        spent, age = spent + cost, age + 1
        is_worn = (age > 1 and cost * age > spent) or size > 2 * fresh_size + 32
        tally[STATE], tally[1], tally[2], tally[3] = WARM, size, count, fresh_size
        tally[4], tally[5], tally[6], tally[7] = age, spent, norm, is_worn
    return len(thetas) - 2
