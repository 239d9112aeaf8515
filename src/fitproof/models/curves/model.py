"""A curve on given rows, as the search sees it. Trial points are the rows of an array."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fitproof.arrays import EPS, Floats, Indices, Mask
from fitproof.lazy import lazy
from fitproof.models.curves.draws import Draft, draw_points, summands
from fitproof.models.curves.form import Form
from fitproof.models.curves.tree import Node


class CurveOnRows(ABC):
    """
    Attributes
    ----------
    precision
        Columns of the Jacobian that agree to this share count as the same.
    effort
        The share of the usual number of trial points that a search may spend.
    keeps_near_start
        Whether a search is ruled out. A user's code may be slow, or hang, far from their start.
    """

    precision: float
    effort: float
    keeps_near_start: bool = False

    @abstractmethod
    def slopes(self, points: Floats, wanted: Sequence[int]) -> tuple[Floats, Floats]:
        """The values (point, row) and the derivatives (point, wanted parameter, row)."""

    @abstractmethod
    def rows(self, rows: Indices) -> "CurveOnRows": ...

    @abstractmethod
    def linear(self, free: Sequence[int]) -> list[int]:
        """As many of the free parameters as can be found in which the curve is jointly affine."""

    @abstractmethod
    def draw(self, draft: Draft) -> Floats:
        """Fill in the draft's points, at the data's own scales."""

    def blur(self, points: Floats) -> Any:
        """What rounding may do to the values where the curve's terms cancel, if that is known."""
        return 0.0

    def inert(self) -> Mask:
        """The rows that no parameters can affect, as far as the curve's form shows."""
        return np.zeros(1, bool)

    def groups(self) -> list[frozenset[int]]:
        """Sets of parameters that belong together, such as the place and the width of a peak."""
        return []

    def values(self, points: Floats) -> Floats:
        return self.slopes(points, ())[0]


@dataclass(frozen=True, eq=False)
class Expression(CurveOnRows):
    """A form, with the values of its `parts` in `count` rows."""

    form: Form
    parts: tuple[Floats, ...]
    count: int

    precision = 1e-13
    effort = 1.0

    @lazy
    def tree(self) -> Node:
        return self.form.tree.filled(self.parts)

    def slopes(self, points: Floats, wanted: Sequence[int]) -> tuple[Floats, Floats]:
        with np.errstate(all="ignore"):
            value, *found = self.form.tape(wanted)([*points.T[:, :, None], *self.parts])
        slopes = np.empty((len(points), len(wanted), self.count))
        for place, slope in enumerate(found):
            slopes[:, place] = slope
        shape = len(points), self.count
        is_own = self.form.tree.operands and value.shape == shape
        return value if is_own else np.broadcast_to(value, shape), slopes

    def rows(self, rows: Indices) -> "Expression":
        parts = tuple(part[rows] if part.ndim else part for part in self.parts)
        return Expression(self.form, parts, np.shape(rows)[-1])

    def linear(self, free: Sequence[int]) -> list[int]:
        return self.form.linear(free)

    def draw(self, draft: Draft) -> Floats:
        return draw_points(self.tree, draft)

    def blur(self, points: Floats) -> Any:
        return EPS * sum(np.abs(term.evaluate(points)) for _, term in summands(self.tree))

    def inert(self) -> Mask:
        return np.broadcast_to(np.isfinite(self.tree.settled()), self.count)

    def groups(self) -> list[frozenset[int]]:
        return self.form.groups
