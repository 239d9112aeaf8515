"""Least squares on the magnitudes or on their squares, by L-BFGS."""

import math
from dataclasses import dataclass

import numpy as np

from fitproof.arrays import EPS, Floats, norm
from fitproof.models.phase.frame import Frame
from fitproof.models.phase.inputs import Numbers
from fitproof.solvers.steps.lbfgs import InverseHessian, inner
from fitproof.solvers.steps.line_search import backtrack

# Each remembered step holds two copies of the signal, and costs four passes over it.
_MEMORY = 8
# The frame's columns have unit length, so a step that fails when cut to 1e-9 is no way down.
_TRIES = 30
# The misfit that rounding in a fast transform can leave of an exact fit.
ROUNDING = 20 * EPS


@dataclass(frozen=True, eq=False)
class Guess:
    """`misfit` is the residuals' norm, as a share of the data's."""

    z: Numbers
    misfit: float
    gradient: Numbers

    @property
    def slope(self) -> float:
        return math.sqrt(inner(self.gradient, self.gradient))


class Misfit:
    """½‖abs(Qz)^power - magnitudes^power‖² / ‖magnitudes^power‖²."""

    def __init__(self, frame: Frame, magnitudes: Floats, power: int = 1) -> None:
        self.frame, self.power, self.target = frame, power, magnitudes**power
        self.size = norm(self.target) or 1.0

    def at(self, z: Numbers) -> Guess:
        y = self.frame.forward(z)
        modulus = np.abs(y)
        residual = (modulus**self.power - self.target) / self.size
        pull = 2 * residual if self.power == 2 else residual / np.maximum(modulus, 1e-150)
        return Guess(z, norm(residual), self.frame.adjoint(pull * y) / self.size)

    def descend(self, start: Numbers, tol: float, steps: int) -> Guess:
        """Go on until the slope is `tol` times the misfit, so that exact data is fitted exactly.

        SciPy's L-BFGS is real only, and stops once rounding hides the fall in the objective.
        """
        point = self.at(start)
        memory = InverseHessian(_MEMORY)
        for _ in range(steps):
            if point.slope <= tol * point.misfit + ROUNDING / 10 or point.misfit <= ROUNDING:
                break
            way = memory.direction(point.gradient)
            if (better := self._along(point, -point.gradient if way is None else way)) is None:
                break
            if not memory.update(better.z - point.z, better.gradient - point.gradient):
                memory.clear()
            point = better
        return point

    def _along(self, point: Guess, way: Numbers) -> Guess | None:
        found = backtrack(
            lambda length: self.at(point.z + (way if length == 1 else length * way)),
            lambda trial: trial.misfit**2,
            point.misfit**2,
            slope=inner(point.gradient, way),
            allowance=ROUNDING * point.misfit,
            tries=_TRIES,
        )
        return None if found is None else found.trial
