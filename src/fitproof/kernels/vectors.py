"""Loops that the kernels share. Each runs over a slice from zero, which lets it vectorise."""

from importlib import import_module
from operator import add
from typing import Any

import numpy as np

from fitproof.arrays import Floats
from fitproof.kernels.compile import exact_helper, helper, twin_of

# Sixteen sums at once keep a processor's adders busy. Shorter vectors take what is left.
_STAGES = (16, 4, 1)


@helper
def dot(a: Floats, b: Floats) -> float:
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@twin_of(lambda: import_module("fitproof.kernels.lanes").dot_in(_STAGES))
def ordered_dot(a: Floats, b: Floats) -> float:
    """As `dot`, for exact kernels: each lane of a vector has a sum, and halves are then added."""
    terms, total, start = (a * b[: len(a)]).tolist(), 0.0, 0
    for lanes in _STAGES:
        if start + lanes <= len(terms):
            sums = terms[start : start + lanes]
            while (start := start + lanes) + lanes <= len(terms):
                sums = list(map(add, sums, terms[start : start + lanes]))
            while half := len(sums) // 2:
                sums = list(map(add, sums[:half], sums[half:]))
            total += sums[0]
    return np.float64(total)


def _add_scaled(target: Floats, factor: float, values: Floats) -> None:
    for i in range(len(target)):
        target[i] += factor * values[i]


@twin_of(lambda: _add_scaled)
def add_scaled(target: Floats, factor: float, values: Floats) -> None:
    target += factor * values[: len(target)]


@twin_of(lambda: import_module("fitproof.kernels.prefetch").fetch)
def fetch(array: Any, index: int) -> None:
    """Start to bring an entry into the cache."""


@exact_helper
def coordinate_minimum(
    x: float, slope: float, bend: float, l1: float, l2: float, lower: float, upper: float
) -> float:
    """The z in [lower, upper] that minimises slope·(z - x) + ½bend·(z - x)² + l1·|z| + ½l2·z²."""
    pull, z = bend * x - slope, 0.0
    if bend + l2 > 0:
        if pull > l1:
            z = (pull - l1) / (bend + l2)
        elif pull < -l1:
            z = (pull + l1) / (bend + l2)
    return lower if z < lower else upper if z > upper else z


@exact_helper
def less(entry: float, shift: float) -> float:
    """Exact, so that the compiler cannot take the shift out of a sum."""
    return entry - shift
