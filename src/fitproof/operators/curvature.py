"""The second derivative of a loss with respect to its predictions."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

from fitproof.arrays import Floats
from fitproof.operators.design import Design


class Curvature(ABC):
    """A positive semidefinite n × n matrix D."""

    @abstractmethod
    def times(self, v: Floats) -> Floats:
        """D v, for one vector or one vector a row."""

    @abstractmethod
    def gram(self, design: Design) -> Floats:
        """ZᵀDZ."""

    @abstractmethod
    def trace(self, n: int) -> float:
        """The sum of the diagonal, or a number of its size."""


@dataclass(frozen=True, eq=False)
class Diagonal(Curvature):
    """D = diag(weights), for a sum over rows. None stands for ones."""

    weights: Floats | None

    def times(self, v: Floats) -> Floats:
        return v if self.weights is None else v * self.weights

    def gram(self, design: Design) -> Floats:
        return design.gram(self.weights)

    def trace(self, n: int) -> float:
        return float(n if self.weights is None else self.weights.sum())
