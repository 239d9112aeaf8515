"""The simplex method for Σ max(low·z, high·z), where one step may pass many rows' kinks."""

import math

import numpy as np

from fitproof.arrays import Floats, Indices
from fitproof.kernels.compile import exact_helper, kernel, twin_of
from fitproof.kernels.vectors import add_scaled, ordered_dot

# A row that moves by this share of all rows' movement moves only by rounding.
_STILL = 1e-11
# A dual may be outside its range by this share of that range.
SLACK = 1e-10


def _crossed(
    z: Floats, move: Floats, side: Floats, reach: float, still: float, out: Indices
) -> int:
    count = 0
    for i in range(len(z)):
        out[count] = i  # A branch would be guessed wrong half of the time.
        count += (side[i] * move[i] < -still) & (side[i] * (z[i] + reach * move[i]) <= 0)
    out[count] = 0
    return count


@twin_of(lambda: _crossed)
def crossed(z: Floats, move: Floats, side: Floats, reach: float, still: float, out: Indices) -> int:
    """List the rows that a step of length `reach` takes to their other side, and count them."""
    rows = np.flatnonzero((side * move < -still) & (side * (z + reach * move) <= 0))
    out[: len(rows)], out[len(rows)] = rows, 0
    return len(rows)


@exact_helper
def _passed(rows: Indices, times: Floats, rises: Floats, count: int, fall: float) -> int:
    """Put first the rows whose kinks leave the slope falling, and then the one that ends the fall.

    This is a weighted median by partitions. Gives the place of that row.
    """
    first, last = 0, count - 1
    while first < last:
        middle, i, j = times[rows[(first + last) // 2]], first - 1, last + 1
        while True:
            i, j = i + 1, j - 1
            while times[rows[i]] < middle:
                i += 1
            while times[rows[j]] > middle:
                j -= 1
            if i >= j:
                break
            rows[i], rows[j] = rows[j], rows[i]
        rise = 0.0
        for k in range(first, j + 1):
            rise += rises[rows[k]]
        if rise >= fall:
            last = j
        else:
            first, fall = j + 1, fall - rise
    return first


@kernel(f"b1({'f8[:, ::1], ' * 3}{'f8[::1], ' * 5}i8[::1], i8[::1], {'f8[:, ::1], ' * 2}i8)", True)
def pivot(
    columns: Floats,
    gram: Floats,
    edges: Floats,
    z: Floats,
    low: Floats,
    high: Floats,
    side: Floats,
    slope: Floats,
    basis: Indices,
    rows: Indices,
    long: Floats,
    short: Floats,
    most: int,
) -> bool:
    """Follow the steepest edges to the optimum. False if rounding, or `most` steps, come first.

    `basis` gets the rows at their kinks, and starts as -1, for a coefficient that is merely held.
    edges[k] moves the k-th of them alone, by one, and starts as the identity. `side` has the other
    rows' signs, and `slope` the gradient that they give. The rest is room.
    """
    move, times, rises = long[0], long[1], long[2]
    squares, entering, bent = short[0], short[1], short[2]
    size, pace = len(basis), 0.0
    for k in range(size):
        squares[k] = gram[k, k]
    for _ in range(most):
        best, steepest, fall, sign = -1, -1.0, 0.0, 0.0
        for k in range(size):
            dual, row = -ordered_dot(slope, edges[k]), basis[k]
            least, greatest = (low[row], high[row]) if row >= 0 else (0.0, 0.0)
            beyond = max(dual - greatest, least - dual)
            is_open = row < 0 or beyond > SLACK * (greatest - least)
            if is_open and beyond * beyond > steepest * squares[k]:
                best, steepest, fall = k, beyond * beyond / squares[k], beyond
                sign = 1.0 if dual > greatest else -1.0
        if best < 0:
            return True
        edge, leaving = edges[best], basis[best]
        move[:] = 0.0
        for j in range(size):
            add_scaled(move, sign * edge[j], columns[j])
            bent[j] = ordered_dot(gram[j], edge)
        square = ordered_dot(bent, edge)
        if not 0 < square < math.inf:
            return False
        # Few kinks are passed as a rule, so only those within a guess of the step are ranked.
        unit = max(fall, SLACK * (high[0] - low[0])) / square
        reach, rise, count = 2 * pace * unit if pace else 1e300, -1.0, 0
        while rise < fall or not count:
            if reach > 1e300:
                return False
            count, rise = crossed(z, move, side, reach, _STILL * math.sqrt(square), rows), 0.0
            for i in rows[:count]:
                times[i], rises[i] = -z[i] / move[i], abs(move[i]) * (high[i] - low[i])
                rise += rises[i]
            reach = 8 * reach + 1e-300
        count = _passed(rows, times, rises, count, fall)
        row, length = rows[count], max(times[rows[count]], 0.0)
        if fall > 1e3 * SLACK * (high[0] - low[0]):
            pace = max(length / unit, pace / 4)
        add_scaled(z, length, move)
        for i in rows[:count]:
            add_scaled(slope, side[i] * (low[i] - high[i]), columns[:, i])
            side[i] = -side[i]
        if leaving >= 0:
            add_scaled(slope, high[leaving] if sign > 0 else low[leaving], columns[:, leaving])
            side[leaving] = sign
        for j in range(size):
            entering[j] = columns[j, row]
        add_scaled(slope, -high[row] if side[row] > 0 else -low[row], entering)
        basis[best], side[row], z[row], along = row, 0.0, 0.0, sign * move[row]
        for k in range(size):
            if k != best:
                share = ordered_dot(entering, edges[k]) / along
                added = share * (share * square - 2 * ordered_dot(bent, edges[k]))
                squares[k] = max(squares[k] + added, 1e-12 * squares[k])
                add_scaled(edges[k], -share, edge)
        for j in range(size):
            edge[j] /= along
        squares[best] = square / (along * along)
    return False
