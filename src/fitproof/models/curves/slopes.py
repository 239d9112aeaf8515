"""An expression's residuals and slopes at one point, in as few calls as can be."""

import math
from typing import NamedTuple

import numpy as np

from fitproof.arrays import Floats, every
from fitproof.models.curves.model import Expression
from fitproof.models.curves.task import Task

_NO_BOUNDS = -math.inf, math.inf


class Place(NamedTuple):
    """`rows` are the slopes and then the residuals; `gram` holds their products."""

    point: Floats
    rows: Floats
    gram: Floats
    rss: float


class Slopes:
    """`size` is the sum of the weighted responses' squares."""

    def __init__(self, task: Task) -> None:
        assert isinstance(task.model, Expression)
        self.task, self.form, self.parts = task, task.model.form, task.model.parts
        self._factors = None if every(task.factors == 1) else task.factors
        weighted = task.y if self._factors is None else task.factors * task.y
        self.size = float(weighted.dot(weighted))
        ends = enumerate(zip(task.lower.tolist(), task.upper.tolist(), strict=True))
        self._bounds = [(j, a, b) for j, (a, b) in ends if a < b and (a, b) != _NO_BOUNDS]
        self._tape = self.form.tape(task.free, is_careful=False)

    def first(self, point: Floats) -> Place:
        """A slope that is lost at the start, as that of 0^b is, will be so at every step."""
        place = self.measured(point)
        if math.isnan(sum(place.gram[-1].tolist())):
            self._tape = self.form.tape(self.task.free)
            return self.measured(point)
        return place

    def at(self, point: Floats, step: Floats) -> Place | None:
        """After a step of the free parameters. None on a bound, or past one."""
        point = point + self.whole(step)
        if self._bounds and not all(low < point[j] < high for j, low, high in self._bounds):
            return None
        return self.measured(point)

    def whole(self, steps: Floats) -> Floats:
        """With a zero for each fixed parameter."""
        if len(self.task.free) == self.form.count:
            return steps
        found = np.zeros((*steps.shape[:-1], self.form.count))
        found[..., self.task.free] = steps
        return found

    def values(self, point: Floats) -> Floats:
        values: Floats = self.form.tape(())([*point.flat, *self.parts])[0]
        return values

    def residuals(self, point: Floats) -> Floats:
        residuals = self.task.y - self.values(point)
        return residuals if self._factors is None else residuals * self._factors

    def measured(self, point: Floats) -> Place:
        value, *slopes = self._tape([*point.flat, *self.parts])
        rows = np.empty((len(slopes) + 1, len(self.task.y)))
        for j, slope in enumerate(slopes):
            rows[j] = slope
        np.subtract(self.task.y, value, rows[-1])
        if self._factors is not None:
            rows *= self._factors
        gram = rows.dot(rows.T)
        return Place(point, rows, gram, gram.item(-1))
