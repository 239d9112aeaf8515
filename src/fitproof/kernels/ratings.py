"""One side of alternating least squares on sparse ratings."""

from typing import Any

from fitproof.arrays import Floats
from fitproof.kernels.compile import helper, kernel
from fitproof.kernels.vectors import add_scaled, dot

# The other side moves next, so an exact solve would be wasted.
_STEPS = 2
SCRATCH_ROWS = 5


@helper
def _conjugate_gradients(partners: Any, features: Floats, ridge: Floats, scratch: Floats) -> float:
    """Write a step to the scratch's last row, and give by how much it lowers the objective."""
    pull, diagonal, direction, bent, step = (
        scratch[0],
        scratch[1],
        scratch[2],
        scratch[3],
        scratch[4],
    )
    for k in range(len(step)):
        step[k] = direction[k] = 0.0
    fall, previous = 0.0, 1.0
    for _ in range(_STEPS):
        size = 0.0
        for k in range(len(step)):
            size += pull[k] * pull[k] / diagonal[k]
        for k in range(len(step)):
            direction[k] = pull[k] / diagonal[k] + size / previous * direction[k]
            bent[k] = ridge[k] * direction[k]
        for j in range(len(partners)):
            feature = features[partners[j]]
            add_scaled(bent, dot(feature, direction), feature)
        bend = dot(bent, direction)
        if not (bend > 0 and size > 0):
            break
        add_scaled(step, size / bend, direction)
        add_scaled(pull, -size / bend, bent)
        fall, previous = fall + 0.5 * size * size / bend, size
    return fall


@kernel("f8(i4[::1], i4[::1], f8[::1], f8[:, ::1], f8[::1], f8[::1], f8, f8[:, ::1], f8[:, ::1])")
def improve_rows(
    starts: Any,
    partners: Any,
    values: Floats,
    features: Floats,
    offsets: Floats,
    ridge: Floats,
    stride: float,
    rows: Floats,
    scratch: Floats,
) -> float:
    """Move each row x towards the least ½ Σ (value - offset - feature·x)² + ½ Σ ridge·x².

    The ratings are in CSR form. Any `stride` below 2 descends. Gives the fall at a stride of 1.
    """
    pull, diagonal, fall = scratch[0], scratch[1], 0.0
    for row in range(len(rows)):
        x, first, last = rows[row], starts[row], starts[row + 1]
        for k in range(len(x)):
            pull[k], diagonal[k] = -ridge[k] * x[k], ridge[k]
        for j in range(first, last):
            feature = features[partners[j]]
            residual = values[j] - offsets[partners[j]] - dot(feature, x)
            for k in range(len(x)):
                pull[k] += residual * feature[k]
                diagonal[k] += feature[k] * feature[k]
        fall += _conjugate_gradients(partners[first:last], features, ridge, scratch)
        # A row with one unknown, or with no ratings, is solved outright.
        add_scaled(x, stride if len(x) > 1 and last > first else 1.0, scratch[4])
    return fall
