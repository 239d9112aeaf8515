"""Limited-memory BFGS directions, for real or complex unknowns."""

import math
from collections import deque
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fitproof.arrays import EPS

Vector = NDArray[Any]


def inner(one: Vector, other: Vector) -> float:
    """The inner product, with a complex number as a pair of real ones."""
    return float(np.vdot(one, other).real)


class _Secant(NamedTuple):
    """A step s and the change y that it made in the gradient, with s·y and y·y."""

    step: Vector
    change: Vector
    curvature: float
    square: float
    bends_up: bool

    @classmethod
    def of(cls, step: Vector, change: Vector) -> "_Secant":
        curvature, square = inner(step, change), inner(change, change)
        rounding = EPS * math.sqrt(inner(step, step)) * math.sqrt(square)
        return cls(step, change, curvature, square, curvature > rounding > 0)


class InverseHessian:
    """The estimate that BFGS updates make from the last `memory` steps.

    They start from a multiple of the identity, or of the map `first`.
    """

    def __init__(self, memory: int, first: Callable[[Vector], Vector] | None = None) -> None:
        self._first = first
        self._secants: deque[_Secant] = deque(maxlen=memory)

    def __len__(self) -> int:
        return len(self._secants)

    def update(self, step: Vector, change: Vector) -> bool:
        """Remember a step and the gradient's change, and say whether the objective bent upwards."""
        self._secants.append(secant := _Secant.of(step, change))
        return secant.bends_up

    def clear(self) -> None:
        self._secants.clear()

    def direction(
        self, gradient: Vector, free_part: Callable[[Vector], Vector] | None = None
    ) -> Vector | None:
        """-H⁻¹·gradient by the two-loop recursion, from the steps that bent upwards, if any did.

        `free_part` projects each remembered vector on the directions that are now free to move.
        """
        secants = list(self._secants)
        if free_part is not None:
            secants = [_Secant.of(free_part(s.step), free_part(s.change)) for s in secants]
        if not (secants := [secant for secant in secants if secant.bends_up]):
            return None
        way, shares = -gradient, []
        for step, change, curvature, _, _ in reversed(secants):
            shares.append(inner(step, way) / curvature)
            way -= shares[-1] * change
        last = secants[-1]
        if self._first is None:
            way *= last.curvature / last.square
        else:
            way = self._first(way) * (last.curvature / inner(last.change, self._first(last.change)))
        for step, change, curvature, _, _ in secants:
            way += (shares.pop() - inner(change, way) / curvature) * step
        return way
