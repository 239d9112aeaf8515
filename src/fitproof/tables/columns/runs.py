"""Runs of rows that add up to the row beside them, as a subtotal's parts do."""

import math

import numpy as np

from fitproof.arrays import Floats, some

FEWEST_PARTS = 4  # Among fewer, one row is too easily the sum of the others.
_MISS = 1e-3  # Parts and their total are rounded apart.


def run_that_adds_up(column: Floats, value: float) -> int:
    """How many of the first entries add up to the value, each under half of it; or zero."""
    if not math.isfinite(value):
        return 0
    half, reach, left, is_near = abs(value) / 2, 2 * _MISS * abs(value), value, False
    for x in column[:64].tolist():  # Beside an ordinary row, such a run soon ends.
        if abs(x) >= half:
            if not is_near:
                return 0
            break
        left -= x if x == x else 0.0
        is_near = is_near or -reach <= left <= reach
    for length in (64, len(column)):
        if some(is_large := np.abs(column[:length]) >= half):
            column = column[: is_large.argmax()]
            break
    if len(column) < FEWEST_PARTS:
        return 0
    misses = column.cumsum()
    misses = np.nancumsum(column) if np.isnan(misses[-1]) else misses
    misses -= value
    count = int(np.abs(misses, out=misses).argmin()) + 1
    return count if count >= FEWEST_PARTS and misses[count - 1] <= _MISS * abs(value) else 0


def parts_beside(column: Floats, row: int) -> int:
    """How many entries just above this row, or just below it, add up to it; or zero."""
    above, below, value = column[:row][::-1], column[row + 1 :], column.item(row)
    return max(run_that_adds_up(above, value), run_that_adds_up(below, value))
