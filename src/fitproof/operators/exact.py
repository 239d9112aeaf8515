"""Sums and products in double-double: a pair (high, low) holds about 32 digits."""

import math
from typing import Any

import numpy as np

from fitproof.arrays import Floats, norm

Pair = tuple[Floats, Floats]

_SPLITTER = 2.0**27 + 1


def two_sum(a: Floats, b: Floats) -> Pair:
    """The rounded a + b, and its exact error (Knuth)."""
    total = a + b
    part = total - a
    return total, (a - (total - part)) + (b - part)


def _halves(a: Floats) -> Pair:
    scaled = _SPLITTER * a
    high = scaled - (scaled - a)
    return high, a - high


def two_product(a: Floats, b: Floats) -> Pair:
    """The rounded a · b, and its exact error (Dekker)."""
    product = a * b
    (a_high, a_low), (b_high, b_low) = _halves(a), _halves(b)
    error = ((a_high * b_high - product) + a_high * b_low + a_low * b_high) + a_low * b_low
    return product, error


def exact_sum(high: Floats, low: Floats) -> Pair:
    """Add up the pairs along the first axis.

    Rounded to the spacing of a number above their whole sum, entries add up exactly (Rump, Ogita
    and Oishi, 2008). Two such rounds leave a rest as small as the lows.
    """
    room = 2.0 ** (len(high).bit_length() + 1)
    above = np.ldexp(room, np.frexp(np.maximum.reduce(np.abs(high), initial=0))[1])
    totals = []
    for _ in range(2):
        coarse = high + above
        coarse -= above
        totals.append(np.add.reduce(coarse))
        high, above = high - coarse, above * (room * 2.0**-53)
    total, error = two_sum(*totals)
    high += low
    return two_sum(total, error + np.add.reduce(high))


def exact_product(
    matrix: Floats, matrix_low: Floats | None, high: Floats, low: Floats | None
) -> Pair:
    """(high + low) @ (matrix + matrix_low). None stands for zeros."""
    total, rest = exact_sum(*two_product(matrix, high[:, None]))
    if low is not None:
        rest += low @ matrix
    return two_sum(total, rest if matrix_low is None else rest + high @ matrix_low)


def exact_affine(matrix: Floats, matrix_low: Floats | None, w: Floats, offset: Any) -> Pair:
    """(matrix + matrix_low) @ w + offset."""
    high, low = exact_product(matrix.T, None if matrix_low is None else matrix_low.T, w, None)
    high, error = two_sum(high, offset)
    return two_sum(high, low + error)


def sliced_residuals(
    A: Floats, low: Floats | None, lengths: Floats, w: Floats, weights: Floats | None = None
) -> Pair:
    """r = w @ (A + low) and (A + low) @ (weights·r), to about 22 digits, given A's rows' lengths.

    The leading 26 bits of two vectors have an exact product, so BLAS does nearly all of the work
    (Ozaki, Ogita, Oishi and Rump, 2012).
    """
    units = np.ldexp(1.0, np.frexp(lengths)[1])
    coarse = _leading(A, units[:, None])
    rest = A - coarse
    if low is not None:
        rest += low
    leading = _leading(w, _power_above(np.abs(w).dot(units)) / units)
    r, error = two_sum(leading.dot(coarse), (w - leading).dot(coarse) + w.dot(rest))
    u = r
    if weights is not None:
        u, lost = two_product(r, weights)
        error = error * weights + lost
    leading = _leading(u, _power_above(norm(u)))
    return r, coarse.dot(leading) + (coarse.dot(u - leading + error) + rest.dot(u))


def _power_above(size: float) -> float:
    return math.ldexp(1.0, math.frexp(size)[1])


def _leading(values: Floats, unit: Any) -> Floats:
    """Rounded to a multiple of unit / 2²⁶. The unit is a power of two, and no value is above it."""
    above = 1.5 * 2.0**26 * unit
    rounded: Floats = values + above
    rounded -= above
    return rounded
