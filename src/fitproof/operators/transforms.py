"""Linear maps under which a penalty acts."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
from scipy import sparse

from fitproof.errors import InputError
from fitproof.operators.convert import as_matrix
from fitproof.operators.matrix import Matrix
from fitproof.operators.sparse import Identity, SparseMatrix

Shape = tuple[int, ...]


class Transform(ABC):
    """A linear map that takes its size from the unknown's shape."""

    @abstractmethod
    def matrix(self, shape: Shape) -> Matrix:
        """The map on an unknown of this shape, flattened in C order."""


@dataclass(frozen=True)
class Difference(Transform):
    """Differences of neighbours, as `numpy.diff(w, order)`; for an image, down and then across.

    Under `L1`, order 1 gives a piecewise constant answer, and order 2 a piecewise linear trend.
    """

    order: int = 1

    def __post_init__(self) -> None:
        if not isinstance(self.order, Integral) or not 1 <= self.order <= 10:
            raise InputError(
                f"Difference's order must be a whole number from 1 to 10, not {self.order!r}."
            )

    def matrix(self, shape: Shape) -> Matrix:
        if max(shape[:2], default=0) <= self.order:
            raise InputError(
                f"{self!r} needs more than {self.order} coefficients, but the shape is {shape}."
            )
        return DifferenceMatrix(shape, self.order)


class DifferenceMatrix(SparseMatrix):
    """Differences along each of the first two axes of an array of shape `layout`."""

    def __init__(self, layout: Shape, order: int) -> None:
        self.layout, self.order = layout, order
        super().__init__(sparse.vstack([self._along(axis) for axis in range(min(2, len(layout)))]))

    def _along(self, axis: int) -> Any:
        steps = sparse.eye_array(self.layout[axis], format="csr")
        for _ in range(self.order):
            steps = steps[1:] - steps[:-1]
        before, after = (
            sparse.eye_array(int(np.prod(side)))
            for side in (self.layout[:axis], self.layout[axis + 1 :])
        )
        return sparse.kron(sparse.kron(before, steps, format="csr"), after, format="csr")


def transform_matrix(transform: Any, shape: Shape) -> Matrix:
    """The matrix for a penalty's `transform=`, checked against the unknown."""
    size = int(np.prod(shape))
    if transform is None:
        return Identity(size)
    matrix = (
        transform.matrix(shape)
        if isinstance(transform, Transform)
        else as_matrix(transform, "transform")
    )
    if matrix.shape[1] != size:
        raise InputError(
            f"transform has {matrix.shape[1]} columns, but there are {size} coefficients."
        )
    return matrix
