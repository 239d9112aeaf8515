"""Coordinate descent on ½ Σ weight·(Z·change)² + gradient·change, straight from Z's columns."""

from typing import Any

from fitproof.arrays import Floats
from fitproof.kernels.compile import helper, kernel
from fitproof.kernels.vectors import coordinate_minimum, dot

_VECTOR = "f8[::1], "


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
