"""Sums and products in double-double: a pair (high, low) holds about 32 digits."""

from typing import Any

import numpy as np

from fitproof.arrays import Floats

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
    """Add up the pairs along the first axis."""
    rest = low.sum(axis=0)
    while len(high) > 1:
        half = len(high) // 2
        total, error = two_sum(high[:half], high[half : 2 * half])
        rest = rest + error.sum(axis=0)
        high = np.concatenate([total, high[2 * half :]])
    return two_sum(high.sum(axis=0), rest)


def exact_product(matrix: Floats, matrix_low: Floats, high: Floats, low: Floats) -> Pair:
    """(high + low) @ (matrix + matrix_low)."""
    product, error = two_product(matrix, high[:, None])
    total, rest = exact_sum(product, error)
    return two_sum(total, rest + low @ matrix + high @ matrix_low)


def exact_affine(matrix: Floats, matrix_low: Floats, w: Floats, offset: Any) -> Pair:
    """(matrix + matrix_low) @ w + offset."""
    high, low = exact_product(matrix.T, matrix_low.T, w, np.zeros_like(w))
    high, error = two_sum(high, offset)
    return two_sum(high, low + error)
