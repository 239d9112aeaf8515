"""The weight of least estimated risk."""

from collections.abc import Callable
from functools import cache


def least_risk(
    risk: Callable[[float], float], start: float, stride: float, slack: float = 0.0
) -> tuple[float, float]:
    """The least risk, and its weight.

    Strides go each way from the start until the risk is `slack` above the best, or has levelled
    off. Two halvings of the stride then refine the best.
    """
    at = cache(lambda step: risk(start * stride**step))
    best = 0.0
    for direction in (1, -1):
        # Fifteen strides span three decades or more, so this is only a guard.
        for step in range(direction, 16 * direction, direction):
            if at(step) < at(best):
                best = step
            is_level = abs(at(step) - at(step - direction)) <= 1e-9 * abs(at(step))
            if is_level or not at(step) <= at(best) + slack:
                break
    for half in (0.5, 0.25):
        best = min((best, best - half, best + half), key=at)
    return at(best), start * stride**best
