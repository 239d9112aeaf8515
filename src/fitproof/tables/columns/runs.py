"""Runs of rows that add up to the row beside them, as a subtotal's parts do."""

import math

import numpy as np

from fitproof.arrays import Floats, some

FEWEST_PARTS = 4  # Among fewer, one row is too easily the sum of the others.


def run_that_adds_up(column: Floats, value: float) -> int:
    """How many of the first entries add up to the value, each under half of it; or zero."""
    half, reach = abs(value) / 2, 0.0
    for x in column[:64].tolist():  # Beside an ordinary row, such a run soon ends.
        if abs(x) >= half:
            if reach < 0.99 * abs(value):
                return 0
            break
        reach += abs(x)
    for length in (64, len(column)):
        if some(is_large := np.abs(column[:length]) >= half):
            column = column[: is_large.argmax()]
            break
    if len(column) < FEWEST_PARTS or not math.isfinite(value):
        return 0
    misses = column.cumsum()
    misses = np.nancumsum(column) if np.isnan(misses[-1]) else misses
    misses -= value
    count = int(np.abs(misses, out=misses).argmin()) + 1
    return count if count >= FEWEST_PARTS and misses[count - 1] <= 1e-3 * abs(value) else 0


def parts_beside(column: Floats, row: int) -> int:
    """How many entries just above this row, or just below it, add up to it; or zero."""
    sides = column[:row][::-1], column[row + 1 :]
    return max(run_that_adds_up(side, column.item(row)) for side in sides)
