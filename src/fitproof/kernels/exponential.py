"""The exponential of a vector, in arithmetic that a compiler can vectorise."""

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


@exact_helper
def exponentiate(x: Floats) -> None:
    """In place, as 2ᵏ·exp(x - k·log 2). A call to the C library would not be vectorised."""
    for i in range(len(x)):
        held = min(max(x[i], -700.0), 700.0)
        rounded = held * (1 / math.log(2)) + _ROUNDER
        rest, total = held - (rounded - _ROUNDER) * _HEAD - (rounded - _ROUNDER) * _TAIL, 0.0
        for term in _TAYLOR:
            total = total * rest + term
        x[i] = total * np.int64(np.float64(rounded).view(np.int64) << 52).view(np.float64)
