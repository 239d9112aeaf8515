"""Exponentials and logarithms, in arithmetic that a compiler can vectorise.

Without AVX-512, NumPy calls the C library for each entry, which takes two or three times as long.
"""

import math

import numpy as np

from fitproof.arrays import Floats
from fitproof.kernels.compile import exact_helper

# Adding this leaves a whole number in the last bits, with the bias of a double's exponent.
_ROUNDER = 1.5 * 2.0**52 + 1023
# log 2, as a head whose multiples are exact, and the rest.
_HEAD = float(np.float32(math.log(2)))
_TAIL = -1.904654299957768e-09
_TAYLOR = tuple(1 / math.factorial(k) for k in range(12, -1, -1))
_ODD = tuple(2 / k for k in range(21, 1, -2))
_ROOT_HALF = int(np.float64(math.sqrt(0.5)).view(np.int64))


@exact_helper
def exponentiate(x: Floats) -> None:
    """In place, as 2ᵏ·exp(x - k·log 2)."""
    for i in range(len(x)):
        held = min(max(x[i], -700.0), 700.0)
        rounded = held * (1 / math.log(2)) + _ROUNDER
        rest, total = held - (rounded - _ROUNDER) * _HEAD - (rounded - _ROUNDER) * _TAIL, 0.0
        for term in _TAYLOR:
            total = total * rest + term
        x[i] = total * np.int64(np.float64(rounded).view(np.int64) << 52).view(np.float64)


@exact_helper
def log(x: float) -> float:
    """As k·log 2 + 2·atanh((m - 1)/(m + 1)), for a normal x = 2ᵏ·m with m near one."""
    bits = np.float64(x).view(np.int64)
    k = (bits - _ROOT_HALF) >> 52
    excess = np.int64(bits - (k << 52)).view(np.float64) - 1
    s, total, whole = excess / (2 + excess), 0.0, np.float64(np.int32(k))
    for term in _ODD:
        total = (total + term) * (s * s)
    return float(whole * _HEAD + (excess - (s * (excess - total) - whole * _TAIL)))


@exact_helper
def log1p(x: float) -> float:
    rounded = 1 + x
    return log(rounded) + (x - (rounded - 1)) / rounded
