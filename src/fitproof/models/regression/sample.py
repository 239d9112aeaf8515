"""The numbers that a family is fitted on."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fitproof.arrays import Floats, Indices
from fitproof.lazy import lazy
from fitproof.operators.convert import as_matrix
from fitproof.operators.curvature import Diagonal
from fitproof.operators.design import Design
from fitproof.operators.hessian import Hessian
from fitproof.solve.solution import Solution


@dataclass(frozen=True, eq=False)
class Sample:
    """Complete rows of positive weight. X has no column for the intercept.

    Attributes
    ----------
    y
        The response, as the family codes it.
    event, strata
        For survival times: whether each ended in the event, and its stratum's number.
    """

    X: Any
    names: tuple[str, ...]
    intercept: bool
    y: Floats
    weights: Floats | None = None
    offset: Floats | None = None
    event: Floats | None = None
    strata: Indices | None = None

    @property
    def n(self) -> int:
        return len(self.y)

    @lazy
    def w(self) -> Floats:
        """The weights, as ones where there are none."""
        return np.ones(self.n) if self.weights is None else self.weights

    def design(self) -> Floats:
        """X, after a column of ones if there is an intercept."""
        return np.column_stack([np.ones((self.n, int(self.intercept))), self.X])

    def gram(self, weights: Floats | None) -> Hessian:
        """XᵀWX, on the centred design."""
        return Hessian(
            Design.of(as_matrix(self.X), self.intercept, self.weights), Diagonal(weights)
        )

    def predictor(self, solution: Solution) -> Floats:
        """Xw + intercept + offset, for a solution with one equation."""
        eta = self.X @ solution.x + solution.intercept
        return np.asarray(eta if self.offset is None else eta + self.offset)

    def columns(self, columns: Any) -> "Sample":
        columns = np.asarray(columns, np.intp)
        if np.array_equal(columns, np.arange(len(self.names))):
            return self
        return replace(self, X=self.X[:, columns], names=tuple(self.names[j] for j in columns))

    def rows(self, rows: Indices) -> "Sample":
        fields = ("X", "y", "weights", "offset", "event", "strata")
        present = (name for name in fields if getattr(self, name) is not None)
        return replace(self, **{name: getattr(self, name)[rows] for name in present})
