"""A curve on given rows, as the search sees it. Trial points are the rows of an array."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fitproof.arrays import EPS, Floats, Indices, Mask
from fitproof.models.curves.draws import Draft, draw_points, summands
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

    def smooth_along(self, curved: Sequence[int]) -> Floats | None:
        """A column of the curve, if these parameters are known to lie in one smooth term."""
        return None

    def values(self, points: Floats) -> Floats:
        return self.slopes(points, ())[0]


@dataclass(frozen=True, eq=False)
class Expression(CurveOnRows):
    tree: Node
    count: int

    precision = 1e-13
    effort = 1.0

    def slopes(self, points: Floats, wanted: Sequence[int]) -> tuple[Floats, Floats]:
        with np.errstate(all="ignore"):
            value, found = self.tree.evaluate(points, wanted)
        slopes = np.empty((len(points), len(wanted), self.count))
        for place, index in enumerate(wanted):
            slopes[:, place] = found.get(index, 0.0)
        shape = len(points), self.count
        is_own = self.tree.operands and value.shape == shape
        return value if is_own else np.broadcast_to(value, shape), slopes

    def rows(self, rows: Indices) -> "Expression":
        return Expression(self.tree.rows(rows), np.shape(rows)[-1])

    def linear(self, free: Sequence[int]) -> list[int]:
        choices: list[list[int]] = [[], []]
        for chosen, order in zip(choices, (free, free[::-1]), strict=True):
            for index in order:
                if self.tree.degree({*chosen, index}) == 1:
                    chosen.append(index)
        return sorted(choices[len(choices[1]) > len(choices[0])])

    def draw(self, draft: Draft) -> Floats:
        return draw_points(self.tree, draft)

    def blur(self, points: Floats) -> Any:
        return EPS * sum(np.abs(term.evaluate(points)[0]) for _, term in summands(self.tree))

    def inert(self) -> Mask:
        return np.broadcast_to(np.isfinite(self.tree.settled()), self.count)

    def groups(self) -> list[frozenset[int]]:
        return [term.parameters for _, term in summands(self.tree)]

    def smooth_along(self, curved: Sequence[int]) -> Floats | None:
        terms = sum(not group.isdisjoint(curved) for group in self.groups())
        columns = (node.known for node in self.tree.walk() if np.ndim(node.known))
        return next(columns, None) if terms == 1 and self.tree.is_smooth else None
