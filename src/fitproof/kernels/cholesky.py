"""Updates to an upper Cholesky factor R, which holds its `count` columns in a larger buffer.

Nothing below the diagonal is read or written.
"""

import math

from fitproof.arrays import Floats, Indices
from fitproof.kernels.compile import exact_helper
from fitproof.kernels.vectors import add_scaled, ordered_dot

# A dependent column gets this pivot. The next step then follows the null direction to a bound.
_LEAST_PIVOT = 1e-13


@exact_helper
def solve_forward(R: Floats, count: int, z: Floats) -> None:
    """Overwrite z with R⁻ᵀz."""
    for i in range(count):
        z[i] /= R[i, i]
        add_scaled(z[i + 1 : count], -z[i], R[i, i + 1 : count])


@exact_helper
def solve_backward(R: Floats, count: int, z: Floats, out: Floats) -> None:
    """Write R⁻¹z to out."""
    for i in range(count - 1, -1, -1):
        out[i] = (z[i] - ordered_dot(R[i, i + 1 : count], out[i + 1 : count])) / R[i, i]


@exact_helper
def append(R: Floats, count: int, column: Floats, diagonal: float) -> bool:
    """Border RᵀR with a column, which is overwritten. Gives whether it is independent."""
    solve_forward(R, count, column)
    for i in range(count):
        R[i, count] = column[i]
    pivot = diagonal - ordered_dot(column[:count], column[:count])
    R[count, count] = math.sqrt(max(pivot, _LEAST_PIVOT * diagonal))
    return pivot > 10 * _LEAST_PIVOT * diagonal


@exact_helper
def _rotate(upper: Floats, lower: Floats, cosine: float, sine: float) -> None:
    for i in range(len(upper)):
        a, b = upper[i], lower[i]
        upper[i], lower[i] = cosine * a + sine * b, cosine * b - sine * a


@exact_helper
def _shift_left(row: Floats) -> None:
    for i in range(len(row) - 1):
        row[i] = row[i + 1]


@exact_helper
def remove(R: Floats, members: Indices, count: int, position: int, z: Floats) -> None:
    """Take a column out of RᵀR, and keep z = R⁻ᵀr true for the entries of r that remain."""
    last = count - 1
    for i in range(position + 1):
        _shift_left(R[i, position:count])
    for i in range(position, last):
        members[i] = members[i + 1]
        below = R[i + 1, i + 1]
        _shift_left(R[i + 1, i + 1 : count])
        length = math.sqrt(R[i, i] * R[i, i] + below * below)
        cosine, sine = R[i, i] / length, below / length
        R[i, i] = cosine * R[i, i] + sine * below
        _rotate(R[i, i + 1 : last], R[i + 1, i + 1 : last], cosine, sine)
        z[i], z[i + 1] = cosine * z[i] + sine * z[i + 1], cosine * z[i + 1] - sine * z[i]
