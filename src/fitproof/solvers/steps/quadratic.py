"""The quadratic model that proximal Newton minimises, held as a Gram matrix or as columns."""

from abc import ABC, abstractmethod

import numpy as np

from fitproof.arrays import Floats, Indices
from fitproof.operators.curvature import Curvature
from fitproof.operators.design import Design
from fitproof.program.separable import Separable


class Quadratic(ABC):
    """m(x) = gradient·(x - θ) + ½ (x - θ)ᵀZᵀDZ(x - θ), on a working set of columns Z."""

    def __init__(self, design: Design, curvature: Curvature) -> None:
        self.design, self.curvature = design, curvature

    @property
    @abstractmethod
    def refresh_cost(self) -> float:
        """What a model with new curvature costs, in passes over the working set."""

    @property
    def is_delicate(self) -> bool:
        """Whether a small imbalance can hide a large error in the coefficients."""
        return False

    @abstractmethod
    def change_columns(self, design: Design, slots: Indices) -> "Quadratic":
        """The model after new columns have been put in these slots."""

    @abstractmethod
    def minimize(
        self, theta: Floats, gradient: Floats, penalty: Separable, allowed: Floats
    ) -> Floats:
        """Lower m + penalty from θ, until no imbalance is above `allowed` or some time is spent."""


def stacked(penalty: Separable) -> Floats:
    """A penalty as the kernels take it."""
    return np.array([penalty.l1, penalty.l2, penalty.lower, penalty.upper])
