"""Linear maps under which a penalty acts."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
from scipy import sparse

from fitproof.arrays import Floats
from fitproof.errors import InputError
from fitproof.lazy import lazy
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

    Parameters
    ----------
    order : int
        How many times the differences are taken.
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
        size = int(np.prod(layout))
        self.shape = (sum(size // side * max(side - order, 0) for side in layout[:2]), size)

    @lazy
    def csc(self) -> Any:
        along = [self._along(axis) for axis in range(min(2, len(self.layout)))]
        return sparse.csc_array(sparse.vstack(along))

    @property
    def stored(self) -> int:
        return self.shape[0] * (self.order + 1)

    @property
    def _is_vector(self) -> bool:
        return len(self.layout) == 1

    # Differences taken one order at a time are nearly exact on a smooth vector. A sum with binomial
    # weights is not.
    def apply(self, w: Floats) -> Floats:
        return np.diff(w, self.order) if self._is_vector else super().apply(w)

    def adjoint(self, u: Floats) -> Floats:
        if not self._is_vector:
            return super().adjoint(u)
        ends = np.zeros((*u.shape[:-1], self.order))
        return np.diff(np.concatenate([ends, -u if self.order % 2 else u, ends], -1), self.order)

    @property
    def _binomials(self) -> Floats:
        return np.array([math.comb(self.order, k) for k in range(self.order + 1)], float)

    def absolute_apply(self, w: Floats) -> Floats:
        if not (self._is_vector and self.shape[0]):
            return super().absolute_apply(w)
        return np.convolve(w, self._binomials, "valid")

    def squared_norms(self, weights: Floats | None) -> Floats:
        if not (self._is_vector and self.shape[0]):
            return super().squared_norms(weights)
        return np.convolve(
            np.ones(self.shape[0]) if weights is None else weights, self._binomials**2
        )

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
