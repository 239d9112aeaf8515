"""Bring wild entries nearer, so that they drown neither the objective nor the singular values.

Under a capped loss only the side of such an entry counts. So the optimum stays the same, as long as
the matrix keeps short of where the entry is put.
"""

import math

import numpy as np

from fitproof.arrays import Floats
from fitproof.program.entrywise import Entrywise

_WILD, _SAMPLED_ROWS = 100.0, 100


class Outliers:
    """`target` is the given one, with no entry past `limit`."""

    def __init__(self, target: Floats, limit: float) -> None:
        self._given, self._limit = target, limit
        self._places = np.flatnonzero(
            (target > limit) | (target < -limit) if limit < math.inf else ()
        )
        self.target = np.clip(target, -limit, limit) if len(self._places) else target

    @classmethod
    def of(cls, form: Entrywise, target: Floats) -> "Outliers":
        if math.isinf(form.cap):
            return cls(target, math.inf)
        sizes = np.abs(target[:: max(len(target) // _SAMPLED_ROWS, 1)])
        typical = float(np.median(sizes[sizes > 0])) if (sizes > 0).any() else math.inf
        return cls(target, _WILD * max(typical, form.cap * form.soft))

    def after(self, W: Floats) -> "Outliers":
        """The same; or with a wider limit, if W follows some of the entries that were moved."""
        followed = self._places[np.abs(W.flat[self._places]) > self._limit / 2]
        if not len(followed):
            return self
        return Outliers(self._given, _WILD * float(np.median(np.abs(self._given.flat[followed]))))
