"""Coordinate descent on ½ Σ weight·(Z·change)² + gradient·change, straight from Z's columns."""

from typing import Any

from fitproof.arrays import EPS, Floats
from fitproof.kernels.compile import helper, kernel
from fitproof.kernels.vectors import coordinate_minimum, dot

_VECTOR = "f8[::1], "
# A direction that bends by less than this share of its diagonal is flat but for rounding.
_FLAT = EPS**1.5


@helper
def _column_dot(values: Floats, rows: Any, vector: Floats) -> float:
    if len(rows) == 0:
        return dot(values, vector)
    total = 0.0
    for k in range(len(values)):
        total += values[k] * vector[rows[k]]
    return total


@helper
def _column_add(values: Floats, rows: Any, factor: float, weights: Floats, vector: Floats) -> None:
    if len(rows) == 0:
        for i in range(len(values)):
            vector[i] += factor * weights[i] * values[i]
    else:
        for k in range(len(values)):
            vector[rows[k]] += factor * weights[rows[k]] * values[k]


@kernel(f"f8({_VECTOR}u4[::1], i8[::1], {_VECTOR * 5}f8[:, ::1], {_VECTOR * 2}i8)")
def sweep(
    values: Floats,
    rows: Any,
    starts: Any,
    weights: Floats,
    sums: Floats,
    bends: Floats,
    x: Floats,
    gradient: Floats,
    penalty: Floats,
    allowed: Floats,
    response: Floats,
    sweeps: int,
) -> float:
    """Run up to `sweeps` passes over the columns, and give the intercept's change.

    Columns are centred implicitly: the intercept follows each move, so `bends` are the centred
    columns' curvatures. `sums` holds each column's weighted sum, then the sum of the weights; with
    no intercept it is zeros and a one. `response` starts at zero and holds weight·(X·change). With
    no `rows`, the columns are dense.
    """
    intercept = 0.0
    for _ in range(sweeps):
        settled = True
        for j in range(len(x)):
            column, at = values[starts[j] : starts[j + 1]], rows[starts[j] : starts[j + 1]]
            slope = gradient[j] + _column_dot(column, at, response) + intercept * sums[j]
            l1, l2 = penalty[0, j], penalty[1, j]
            best = coordinate_minimum(x[j], slope, bends[j], l1, l2, penalty[2, j], penalty[3, j])
            change = best - x[j]
            unbalanced = abs(change) * (bends[j] + l2) > allowed[j]
            if change != 0 and (unbalanced or x[j] != 0):
                _column_add(column, at, change, weights, response)
                intercept -= change * sums[j] / sums[len(x)]
                x[j], settled = best, settled and not unbalanced
        if settled:
            break
    return intercept


@kernel(f"void({_VECTOR}u4[::1], i8[::1], {_VECTOR * 3}i8[::1], f8[:, ::1], {_VECTOR}i8)")
def conjugate(
    values: Floats,
    rows: Any,
    starts: Any,
    weights: Floats,
    sums: Floats,
    bends: Floats,
    active: Any,
    table: Floats,
    response: Floats,
    steps: int,
) -> None:
    """Conjugate gradients for a Newton step on the `active` sparse columns, centred as in `sweep`.

    The rows of `table` are the ridge, the imbalance allowed and minus the slope; and then zeros,
    for the step and for two rows of room.
    """
    ridge, allowed, residual = table[0], table[1], table[2]
    step, direction, image, last = table[3], table[4], table[5], 1.0
    for _ in range(steps):
        length, is_open = 0.0, False
        for k, j in enumerate(active):
            image[k] = residual[k] / (bends[j] + ridge[k]) if bends[j] + ridge[k] > 0 else 0.0
            length, is_open = (
                length + residual[k] * image[k],
                is_open | (abs(residual[k]) > allowed[k]),
            )
        if not is_open:
            return
        mean = bend = square = 0.0
        for i in range(len(response)):
            response[i] = 0
        for k, j in enumerate(active):
            direction[k] = move = image[k] + length / last * direction[k]
            column, at = values[starts[j] : starts[j + 1]], rows[starts[j] : starts[j + 1]]
            for entry in range(len(at)):
                response[at[entry]] += move * column[entry]
            mean, square = mean + move * sums[j], square + move * move * bends[j]
        for i in range(len(response)):
            response[i] = weights[i] * (response[i] - mean / sums[len(bends)])
        for k, j in enumerate(active):
            column, at = values[starts[j] : starts[j + 1]], rows[starts[j] : starts[j + 1]]
            image[k] = _column_dot(column, at, response) + ridge[k] * direction[k]
            bend += direction[k] * image[k]
        if not bend > _FLAT * square:
            return
        for k in range(len(step)):
            step[k] += length / bend * direction[k]
            residual[k] -= length / bend * image[k]
        last = length


@kernel(f"void({_VECTOR}u4[::1], i8[::1], {_VECTOR * 2}f8[::1])")
def measure(
    values: Floats, rows: Any, starts: Any, weights: Floats, sums: Floats, squares: Floats
) -> None:
    """Each column's weighted sum, and that of its squares."""
    for j in range(len(squares)):
        column, at = values[starts[j] : starts[j + 1]], rows[starts[j] : starts[j + 1]]
        total = square = 0.0
        for k in range(len(column)):
            weighted = column[k] * (weights[at[k]] if len(at) else weights[k])
            total, square = total + weighted, square + weighted * column[k]
        sums[j], squares[j] = total, square
