"""Runs of rows that add up to the row beside them, as a subtotal's parts do."""

import math
from collections.abc import Iterable

import numpy as np

from fitproof.arrays import Floats, some

FEWEST_PARTS = 4  # Among fewer, one row is too easily the sum of the others.
MISS = 1e-3  # Parts and their total are rounded apart.


def run_that_adds_up(column: Floats, value: float) -> int:
    """How many of the first entries add up to the value, each under half of it; or zero."""
    if not math.isfinite(value):
        return 0
    half, reach, left, is_near = abs(value) / 2, 2 * MISS * abs(value), value, False
    for x in column[:64].tolist():  # Beside an ordinary row, such a run soon ends.
        if abs(x) >= half:
            if not is_near:
                return 0
            break
        left -= x if x == x else 0.0
        is_near = is_near or -reach <= left <= reach
    if not is_near and len(column) <= 64:
        return 0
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
    return count if count >= FEWEST_PARTS and misses[count - 1] <= MISS * abs(value) else 0


def may_add_up(values: Floats, huge: Iterable[int], share: float) -> bool:
    """Whether some row that stands out is, in any column, near a sum of other rows.

    The first, the last and each column's largest are held against all those above, below or both,
    to within this share; and against half of both, as subtotals count each row again. The first,
    the last and the `huge` are held against each run too.
    """
    filled = np.where(np.isfinite(values), values, 0)
    sums = np.concatenate([np.zeros((1, filled.shape[1])), filled.cumsum(axis=0)])
    rows = np.array([0, len(filled) - 1, *np.abs(filled).argmax(axis=0).tolist()])
    own = filled[rows]
    others = sums[-1] - own
    wholes = np.array([sums[rows], sums[-1] - sums[rows + 1], others, others / 2])
    reach = np.maximum(share * np.abs(own), 0.51)  # A total may be rounded.
    if some((np.abs(wholes - own) <= reach) & (wholes * own != 0)):
        return True
    for row in {0, len(filled) - 1, *huge}:
        above, below = sums[row] - sums[:row], sums[row + 2 :] - sums[row + 1]
        runs = np.concatenate([above[: 1 - FEWEST_PARTS], below[FEWEST_PARTS - 1 :]])
        if some(np.abs(runs - filled[row]) < MISS * np.abs(filled[row])):
            return True
    return False


def parts_beside(column: Floats, row: int) -> int:
    """How many entries just above this row, or just below it, add up to it; or zero."""
    above, below, value = column[:row][::-1], column[row + 1 :], column.item(row)
    return max(run_that_adds_up(above, value), run_that_adds_up(below, value))
