"""Loops that the kernels share. Each runs over a slice from zero, which lets it vectorise."""

from fitproof.arrays import Floats
from fitproof.kernels.compile import helper


@helper
def dot(a: Floats, b: Floats) -> float:
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@helper
def add_scaled(target: Floats, factor: float, values: Floats) -> None:
    for i in range(len(target)):
        target[i] += factor * values[i]


@helper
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
