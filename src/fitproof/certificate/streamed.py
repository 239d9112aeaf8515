"""Bound a logistic or Poisson fit from one pass's summaries.

Both losses have |f'''| ≤ f''. So while no prediction moves by more than 1, the loss stays above its
quadratic model with two thirds of the curvature. Let Δ be the most that the model itself, with the
penalties, can gain, and L the largest length of a row under the inverse Hessian. If 18·Δ·L² < 1,
the objective is higher all round that region's edge. Then an optimum exists, lies inside, and is at
most 1.5·Δ lower.
"""

import math

from fitproof.certificate.bound import Bound


def stays_inside(gain: float, leverage: float) -> bool:
    """Whether the optimum is proved to lie where the quadratic model holds."""
    return 18 * gain * leverage < 1


def bound_from_model(objective: float, gain: float, leverage: float, natural_size: float) -> Bound:
    """`gain` is Δ, from the engine's certificate for the model, and `leverage` is at least L²."""
    is_inside = stays_inside(gain, leverage)
    return Bound(
        objective, 1.5 * gain if is_inside else math.inf, is_inside, natural_size=natural_size
    )
