"""The second derivative of a loss with respect to its predictions."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from fitproof.arrays import Floats
from fitproof.operators.design import Design
from fitproof.operators.triangular import tall_qr


class Curvature(ABC):
    """A positive semidefinite n × n matrix D."""

    @abstractmethod
    def times(self, v: Floats) -> Floats:
        """D v, for one vector or one vector a row."""

    @abstractmethod
    def gram(self, design: Design) -> Floats:
        """ZᵀDZ."""

    @abstractmethod
    def diagonal(self, n: int) -> Floats:
        """D's diagonal, or numbers of its size."""

    @abstractmethod
    def root(self, design: Design) -> Floats:
        """A matrix B with BᵀB = ZᵀDZ, made without squaring the condition number."""


@dataclass(frozen=True, eq=False)
class Diagonal(Curvature):
    """D = diag(weights), for a sum over rows. None stands for ones."""

    weights: Floats | None

    def times(self, v: Floats) -> Floats:
        return v if self.weights is None else v * self.weights

    def gram(self, design: Design) -> Floats:
        return design.gram(self.weights)

    def diagonal(self, n: int) -> Floats:
        return np.ones(n) if self.weights is None else self.weights

    def root(self, design: Design) -> Floats:
        return tall_qr(design, self.weights)
