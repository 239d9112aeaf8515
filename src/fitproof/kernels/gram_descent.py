"""Minimise a quadratic plus a separable penalty, given the quadratic's matrix H.

Coordinate descent moves the coefficients that sit at zero or on a bound. The others, the *members*,
move together by exact Newton steps, through a Cholesky factor that is updated as they come and go.
"""

from fitproof.arrays import Floats, Indices, Mask
from fitproof.kernels import cholesky
from fitproof.kernels.compile import exact_helper, kernel
from fitproof.kernels.vectors import add_scaled, coordinate_minimum, ordered_dot

# About a tenth of a second of multiplications, after which the caller gets control back.
_BUDGET = 1e9

_VECTOR, _MATRIX = "f8[::1], ", "f8[:, ::1], "


@exact_helper
def is_interior(x: float, l1: float, lower: float, upper: float) -> bool:
    return lower < x < upper and (x != 0 or l1 == 0)


@exact_helper
def _penalty_slope(x: float, l1: float, l2: float) -> float:
    return l2 * x + (l1 if x > 0 else -l1)


@exact_helper
def _next_kink(x: float, step: float, l1: float, lower: float, upper: float) -> float:
    """Where x first meets zero or a bound, going the way of `step`."""
    if step > 0:
        return 0.0 if l1 > 0 and x < 0 < upper else upper
    return 0.0 if l1 > 0 and lower < 0 < x else lower


@exact_helper
def _whole(row: Floats, H: Floats, diagonal: Floats, j: int, spare: Floats) -> Floats:
    """Row j of H. Where the diagonal is held apart, it is gathered from below that."""
    if len(diagonal) == 0:
        return row
    for i in range(j):
        spare[i] = row[i]
    spare[j] = diagonal[j]
    for i in range(j + 1, len(spare)):
        spare[i] = H[i, j]
    return spare


@exact_helper
def _move_members(
    R: Floats,
    members: Indices,
    count: int,
    inside: Mask,
    x: Floats,
    penalty: Floats,
    z: Floats,
    step: Floats,
) -> int:
    """Follow Newton steps from z = -R⁻ᵀ·gradient, dropping each member that meets a kink."""
    while count > 0:
        cholesky.solve_backward(R, count, z, step)
        length, blocker, stop = 1.0, -1, 0.0
        for k in range(count):
            j = members[k]
            kink = _next_kink(x[j], step[k], penalty[0, j], penalty[2, j], penalty[3, j])
            if abs(kink - x[j]) < length * abs(step[k]):
                length, blocker, stop = (kink - x[j]) / step[k], k, kink
        for k in range(count):
            x[members[k]] += length * step[k]
            z[k] *= 1 - length
        if blocker < 0:
            break
        x[members[blocker]] = stop
        # Others may have met their kinks in the same step, or passed them by rounding.
        for k in range(count - 1, -1, -1):
            j = members[k]
            before = x[j] - length * step[k]
            kink = _next_kink(before, step[k], penalty[0, j], penalty[2, j], penalty[3, j])
            if k == blocker or (step[k] != 0 and (kink - x[j]) * step[k] <= 0):
                x[j], inside[j] = stop if k == blocker else kink, False
                cholesky.remove(R, members, count, k, z)
                count -= 1
    return count


@exact_helper
def move(
    H: Floats,
    diagonal: Floats,
    R: Floats,
    members: Indices,
    count: int,
    inside: Mask,
    x: Floats,
    gradient: Floats,
    penalty: Floats,
    allowed: Floats,
    scratch: Floats,
    budget: float,
) -> int:
    """Move x, with its gradient, until no imbalance is above `allowed` or the budget is spent.

    RᵀR is H + diag(l2) on `members[:count]`, and those that `inside` does not mark leave. The rows
    of `penalty` are l1, l2, lower and upper. Gives the new count.

    H and R may be one array, with H below the diagonal. Only then is H's `diagonal` not empty.
    """
    size, work, first = len(x), 0.0, True
    l1, l2, lower, upper = penalty[0], penalty[1], penalty[2], penalty[3]
    z, step, change = scratch[0], scratch[1, :size], scratch[2, :size]
    for k in range(count - 1, -1, -1):
        j = members[k]
        if not (inside[j] and is_interior(x[j], l1[j], lower[j], upper[j])):
            cholesky.remove(R, members, count, k, z)
            inside[j] = False
            count -= 1
    while work < budget:
        moved = first
        for j in range(size):
            if inside[j] or work >= budget:
                continue
            own = diagonal[j] if len(diagonal) else H[j, j]
            bend = own + l2[j]
            best = coordinate_minimum(x[j], gradient[j], own, l1[j], l2[j], lower[j], upper[j])
            # The members step first: most of the pull on the others goes with them.
            pulled = not first and abs(best - x[j]) * bend > allowed[j]
            if pulled or bend <= 0:
                add_scaled(gradient, best - x[j], _whole(H[j, :size], H, diagonal, j, step))
                x[j], moved = best, moved or pulled
            if (first or pulled) and bend > 0 and is_interior(x[j], l1[j], lower[j], upper[j]):
                row = _whole(H[j, :size], H, diagonal, j, step)
                for k in range(count):
                    z[k] = row[members[k]]
                independent = cholesky.append(R, count, z, bend)
                work += count * count
                if independent or pulled:
                    members[count], inside[j] = j, True
                    count += 1
                if pulled and not independent:  # Its null direction must be followed at once.
                    break
        if not moved:
            break
        for k in range(count):
            j = members[k]
            z[k] = -gradient[j] - _penalty_slope(x[j], l1[j], l2[j])
        for j in range(size):
            change[j] = x[j]
        cholesky.solve_forward(R, count, z)
        count = _move_members(R, members, count, inside, x, penalty, z, step)
        for j in range(size):
            change[j] = x[j] - change[j]
        for j in range(size):
            if inside[j]:
                gradient[j] = -_penalty_slope(x[j], l1[j], l2[j])
            else:
                gradient[j] += ordered_dot(change, _whole(H[j, :size], H, diagonal, j, step))
        work, first = work + size * size + 1e4, False
    return count


@kernel(
    f"i8({_MATRIX}{_VECTOR}{_MATRIX}i8[::1], i8, b1[::1], {_VECTOR * 2}{_MATRIX}{_VECTOR}"
    f"{_MATRIX})",
    exact=True,
)
def descend(
    H: Floats, diagonal: Floats, R: Floats, members: Indices, count: int, inside: Mask, x: Floats,
    gradient: Floats, penalty: Floats, allowed: Floats, scratch: Floats,
) -> int:  # fmt: skip
    """`move`, for callers that are not kernels."""
    return move(
        H, diagonal, R, members, count, inside, x, gradient, penalty, allowed, scratch, _BUDGET
    )


@kernel(f"i8({_MATRIX}i8[::1], {_VECTOR * 2}{_MATRIX[:-2]})", exact=True)
def sweep(H: Floats, order: Indices, x: Floats, gradient: Floats, penalty: Floats) -> int:
    """Minimise over each coefficient in turn, with no factor. Gives how many met or left a kink."""
    changes = 0
    for j in order:
        l1, l2, lower, upper = penalty[0, j], penalty[1, j], penalty[2, j], penalty[3, j]
        best = coordinate_minimum(x[j], gradient[j], H[j, j], l1, l2, lower, upper)
        if best != x[j]:
            changes += is_interior(best, l1, lower, upper) != is_interior(x[j], l1, lower, upper)
            add_scaled(gradient, best - x[j], H[j, : len(x)])
            x[j] = best
    return changes


@kernel(f"void({_MATRIX}i8[::1], i8[::1], {_MATRIX})", exact=True)
def gather(H: Floats, members: Indices, places: Indices, R: Floats) -> None:
    """Write the members' block above R's diagonal, from below H's. Others have the place -1."""
    for a in range(len(members)):
        row = H[members[a]]
        for i in range(members[a]):
            b = places[i]
            if b >= 0:
                R[min(a, b), max(a, b)] = row[i]
