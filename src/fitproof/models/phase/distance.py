"""Signals compared and presented without their global phase."""

from typing import Any

import numpy as np

from fitproof.display.language import say
from fitproof.errors import InputError
from fitproof.models.phase.inputs import Numbers, numbers


def phase_distance(x: Any, reference: Any, *, relative: bool = True) -> float:
    """The distance between two signals, up to a global phase.

    It is the least ‖c·x - reference‖ / ‖reference‖ over all c with abs(c) = 1. Between real
    signals, the best c is 1 or -1.

    Parameters
    ----------
    x, reference : array_like
        Real or complex, and of one shape.
    relative : bool
        Whether to divide by ‖reference‖.

    Returns
    -------
    float
    """
    x, reference = numbers(x, "x"), numbers(reference, "reference")
    if x.shape != reference.shape:
        raise InputError(
            say(
                f"x has shape {x.shape}, but reference has shape {reference.shape}.",
                f"x 的形状为 {x.shape}，而 reference 的形状为 {reference.shape}。",
            )
        )
    unit = max(np.abs(each).max(initial=0.0) for each in (x, reference))
    if unit == 0:
        return 0.0
    x, reference = x / unit, reference / unit
    # Expanding the square would lose every distance below 1e-8.
    distance = np.linalg.norm(x * np.exp(1j * np.angle(np.vdot(x, reference))) - reference)
    if not relative:
        return float(distance * unit)
    size = np.linalg.norm(reference)
    return float(distance / size) if size else np.inf


def upright(x: Numbers) -> Numbers:
    """Turned to be as nearly real as it can be, with a sum that is not negative."""
    if np.iscomplexobj(x) and x.any():
        x = x * np.exp(-0.5j * np.angle(np.sum((x / np.abs(x).max()) ** 2)))
    return -x if x.real.sum() < 0 else x
