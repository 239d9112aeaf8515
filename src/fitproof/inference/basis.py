"""An orthonormal basis of a design's columns, without writing out a factor of many levels."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fitproof.arrays import Floats, norm


@dataclass(frozen=True, eq=False)
class Basis:
    """Orthonormal columns, side by side in `parts`. A part is dense, or a sparse matrix."""

    parts: tuple[Any, ...]

    @property
    def width(self) -> int:
        return sum(part.shape[1] for part in self.parts)

    def leverage(self) -> Floats:
        """The squared length of each row."""
        return np.asarray(sum((part * part).sum(axis=1) for part in self.parts))

    def project(self, values: Floats) -> Floats:
        """Of a vector, or of each column of a matrix."""
        return np.asarray(sum(part @ (part.T @ values) for part in self.parts))

    def with_constant(self) -> "Basis":
        n = self.parts[0].shape[0]
        rest = np.full(n, n**-0.5)
        for _ in range(2):
            rest -= self.project(rest)
        # The columns may hold a constant between them, and then only rounding is left of it.
        return self if norm(rest) <= 1e-10 else Basis((*self.parts, rest[:, None] / norm(rest)))
