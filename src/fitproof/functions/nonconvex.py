"""Functions that are not convex."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np

from fitproof.arrays import Floats, Mask
from fitproof.lazy import Abstract


class NonConvex(Abstract):
    """A function that no convex solver takes."""

    # Whether it is never below zero.
    is_bounded = True

    @abstractmethod
    def value(self, z: Floats) -> float:
        """f(z)."""


class Count(NonConvex):
    """The number of entries that are not zero."""

    def value(self, z: Floats) -> float:
        return float(np.count_nonzero(z))


class Curved(NonConvex):
    """A differentiable function that may bend either way."""

    is_bounded = False

    @abstractmethod
    def gradient(self, z: Floats) -> Floats:
        """f'(z)."""

    def gradient_rounding(self, z: Floats) -> Floats:
        """How far off each entry may be, where the gradient comes from differences."""
        return np.zeros(len(z))


@dataclass(frozen=True, eq=False)
class Indefinite(Curved):
    """½ tr(WᵀQW) for a symmetric Q, where z lists W's rows."""

    Q: Any

    def value(self, z: Floats) -> float:
        return float(z @ self.gradient(z)) / 2

    def gradient(self, z: Floats) -> Floats:
        return np.ravel(self.Q @ z.reshape(self.Q.shape[0], -1))


class Region(NonConvex):
    """The constraint that z lies in a set."""

    def value(self, z: Floats) -> float:
        return 0.0

    @abstractmethod
    def distance(self, z: Floats) -> float:
        """How far z is outside, as a share of the set's size."""


@dataclass(frozen=True, eq=False)
class Whole(Region):
    """The entries of this mask are whole numbers."""

    which: Mask

    def distance(self, z: Floats) -> float:
        return float(np.abs(z - np.round(z))[self.which].max(initial=0))


class ZeroOrOne(Whole):
    """Every entry is exactly 0 or 1."""

    def distance(self, z: Floats) -> float:
        return float(np.minimum(np.abs(z), np.abs(z - 1)).max())


@dataclass(frozen=True, eq=False)
class Stiefel(Region):
    """WᵀW = I, where z lists the rows of a W with this many columns."""

    columns: int

    def matrix(self, z: Floats) -> Floats:
        return z.reshape(-1, self.columns)

    def distance(self, z: Floats) -> float:
        W = self.matrix(z)
        return float(np.abs(W.T @ W - np.eye(self.columns)).max())

    def nearest(self, z: Floats) -> Floats:
        """The polar factor."""
        left, _, right = np.linalg.svd(self.matrix(z), full_matrices=False)
        return np.ravel(left @ right)

    def tangent(self, z: Floats, v: Floats) -> Floats:
        """The part of v that runs along the set at z."""
        W, V = self.matrix(z), self.matrix(v)
        return np.ravel(V - W @ (W.T @ V + V.T @ W) / 2)
