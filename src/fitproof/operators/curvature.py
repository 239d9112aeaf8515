"""The second derivative of a loss with respect to its predictions."""

from abc import abstractmethod
from dataclasses import dataclass

import numpy as np

from fitproof.arrays import Floats, Indices
from fitproof.lazy import Abstract
from fitproof.operators.dense import DenseMatrix
from fitproof.operators.design import Design
from fitproof.operators.structured import gram_by_products
from fitproof.operators.triangular import tall_qr


class Curvature(Abstract):
    """A positive semidefinite n × n matrix D."""

    @abstractmethod
    def times(self, v: Floats) -> Floats:
        """D v, for one vector or one vector a row."""

    @abstractmethod
    def gram(self, design: Design) -> Floats:
        """ZᵀDZ."""

    def gram_rows(self, design: Design, rows: Indices) -> Floats | None:
        """A few rows of ZᵀDZ; None where they would cost about as much as all of it."""
        if design.matrix.is_sparse:
            return None
        return design.adjoint(self.times(design.columns(rows).dense().T))

    @abstractmethod
    def diagonal(self, n: int) -> Floats:
        """D's diagonal, or numbers of its size."""

    def as_diagonal(self) -> "Diagonal | None":
        return None

    def as_rows(self, design: Design) -> tuple[Design, Floats | None] | None:
        """Weighted rows with the Gram matrix ZᵀDZ, if they keep the factors as codes."""
        diagonal = self.as_diagonal()
        return None if diagonal is None else (design, diagonal.weights)

    def lengths(self, design: Design, gram: Floats) -> Floats:
        """The length under D of each column as the user gave it, which sets its rounding."""
        squares = gram.diagonal()
        return design.uncentred(np.sqrt(squares), squares[0] if design.intercept else 0.0)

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

    def as_diagonal(self) -> "Diagonal":
        return self

    def root(self, design: Design) -> Floats:
        return tall_qr(design, self.weights)


class Coupled(Curvature):
    """D = LᵀL, for a function whose predictions interact."""

    @property
    @abstractmethod
    def origin(self) -> Floats:
        """The predictions at which it was taken."""

    @abstractmethod
    def half(self, columns: Floats) -> Floats:
        """L times a matrix."""

    def gram(self, design: Design) -> Floats:
        return gram_by_products(design, self.times)

    def root(self, design: Design) -> Floats:
        return tall_qr(Design.of(DenseMatrix(self.half(design.dense()))), None)

    def lengths(self, design: Design, gram: Floats) -> Floats:
        # L takes differences, so a column's rounding can be far above what is left of it.
        weights = self.diagonal(design.shape[0])
        return design.uncentred(np.sqrt(design.squared_norms(weights)), weights.sum())
