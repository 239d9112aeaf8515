"""Least squares on the magnitudes or on their squares, by L-BFGS."""

import math
from collections import deque
from dataclasses import dataclass
from typing import Any

import numpy as np

from fitproof.arrays import EPS, Floats, norm
from fitproof.models.phase.frame import Frame
from fitproof.models.phase.inputs import Numbers

_MEMORY = 8
_HALVINGS = 30
ROUNDING = 20 * EPS


@dataclass(frozen=True, eq=False)
class Point:
    """`misfit` is the residuals' norm, as a share of the data's."""

    z: Numbers
    misfit: float
    gradient: Numbers

    @property
    def slope(self) -> float:
        return math.sqrt(_inner(self.gradient, self.gradient))


class Misfit:
    """½‖abs(Qz)^power - magnitudes^power‖² / ‖magnitudes^power‖²."""

    def __init__(self, frame: Frame, magnitudes: Floats, power: int = 1) -> None:
        self.frame, self.power, self.target = frame, power, magnitudes**power
        self.size = norm(self.target) or 1.0

    def at(self, z: Numbers) -> Point:
        y = self.frame.forward(z)
        modulus = np.abs(y)
        residual = (modulus**self.power - self.target) / self.size
        pull = 2 * residual if self.power == 2 else residual / np.maximum(modulus, 1e-150)
        return Point(z, norm(residual), self.frame.adjoint(pull * y) / self.size)

    def descend(self, start: Numbers, tol: float, steps: int) -> Point:
        """Go on until the slope is `tol` times the misfit, so that exact data is fitted exactly.

        SciPy's L-BFGS is real only, and stops once rounding hides the fall in the objective.
        """
        point = self.at(start)
        pairs: deque[tuple[Numbers, Numbers, float]] = deque(maxlen=_MEMORY)
        for _ in range(steps):
            if point.slope <= tol * point.misfit + ROUNDING / 10 or point.misfit <= ROUNDING:
                break
            if (better := self._along(point, _direction(point.gradient, pairs))) is None:
                break
            step, change = better.z - point.z, better.gradient - point.gradient
            if (curvature := _inner(step, change)) > 0:
                pairs.append((step, change, curvature))
            else:
                pairs.clear()
            point = better
        return point

    def _along(self, point: Point, direction: Numbers) -> Point | None:
        for _ in range(_HALVINGS):
            trial = self.at(point.z + direction)
            wanted = 1e-4 * _inner(point.gradient, direction) + ROUNDING * point.misfit
            if trial.misfit**2 - point.misfit**2 <= wanted:
                return trial
            direction = direction / 2
        return None


def _direction(gradient: Numbers, pairs: deque[tuple[Numbers, Numbers, float]]) -> Any:
    direction, shares = -gradient, []
    for step, change, curvature in reversed(pairs):
        shares.append(_inner(step, direction) / curvature)
        direction -= shares[-1] * change
    if pairs:
        _, change, curvature = pairs[-1]
        direction *= curvature / _inner(change, change)
    for step, change, curvature in pairs:
        direction += (shares.pop() - _inner(change, direction) / curvature) * step
    return direction


def _inner(one: Numbers, other: Numbers) -> float:
    return float(np.vdot(one, other).real)
