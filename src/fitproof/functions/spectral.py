"""Functions of a matrix's singular values or eigenvalues. z lists the matrix's rows."""

from dataclasses import dataclass, replace

import numpy as np

from fitproof.arrays import EPS, Floats, Mask, norm
from fitproof.functions.kinked import Kinked
from fitproof.functions.nonconvex import NonConvex

# A dual may miss its cone by this share, as an answer may miss a constraint. The gap is charged.
_EIGENVALUE_ROUNDING = 1e-9


def singular_values(matrix: Floats) -> Floats:
    """From the largest down. NaN if an entry is not finite."""
    if not np.isfinite(matrix).all():
        return np.full(min(matrix.shape), np.nan)
    return np.asarray(np.linalg.svd(matrix, compute_uv=False))


def symmetric(z: Floats, side: int) -> Floats:
    matrix = np.nan_to_num(z.reshape(side, side), posinf=0, neginf=0)
    return np.asarray((matrix + matrix.T) / 2)


@dataclass(frozen=True, eq=False)
class NuclearNorm(Kinked):
    """factor·Σ singular values. Its dual set is the ball of the largest singular value."""

    shape: tuple[int, int]
    factor: float = 1.0

    def value(self, z: Floats) -> float:
        return self.factor * float(singular_values(z.reshape(self.shape)).sum())

    def scaled(self, weight: float) -> "NuclearNorm":
        return replace(self, factor=weight * self.factor)

    def project_dual(self, u: Floats) -> Floats:
        if not np.isfinite(u).all():
            return u
        left, sizes, right = np.linalg.svd(u.reshape(self.shape), full_matrices=False)
        return np.ravel((left * np.minimum(sizes, self.factor)) @ right)

    def gauge(self, u: Floats) -> float:
        return float(singular_values(u.reshape(self.shape))[0]) / self.factor

    def largest_shrink(self, u: Floats) -> float:
        # The margin covers the rounding of a second look at the singular values.
        return 1 / max(1.0, self.gauge(u) * (1 + 1e-13))

    def room(self, u: Floats) -> Floats:
        return np.full(len(u), self.factor * max(1 - self.gauge(u), 0) / np.sqrt(len(u)))

    def steepness(self, size: int) -> Floats:
        return np.full(size, self.factor)

    def magnitudes(self, z: Floats) -> Floats:
        return np.full(len(z), norm(z))


@dataclass(frozen=True, eq=False)
class SemidefiniteCone(Kinked):
    """The constraint that a matrix is symmetric, with no negative eigenvalue.

    A dual is any matrix whose symmetric part has no positive eigenvalue. One below `floor` is too
    small to matter beside the objective.
    """

    side: int
    floor: float = 0.0

    @property
    def has_constraints(self) -> bool:
        return True

    def value(self, z: Floats) -> float:
        return 0.0

    def nearest(self, z: Floats) -> Floats:
        values, vectors = np.linalg.eigh(symmetric(z, self.side))
        root = vectors[:, values > 0] * np.sqrt(values[values > 0])
        return np.ravel(root @ root.T)

    def violation(self, z: Floats) -> Floats:
        """The distance from the cone belongs to no one entry, so it stands at the largest."""
        distance = np.abs(z - self.nearest(z)).max()
        return np.where(np.arange(len(z)) == np.abs(z).argmax(), distance, 0.0)

    def scaled(self, weight: float) -> "SemidefiniteCone":
        return self

    def project_dual(self, u: Floats) -> Floats:
        return u - self.nearest(u)

    def _excess(self, u: Floats) -> float:
        return float(np.linalg.eigvalsh(symmetric(u, self.side))[-1])

    def gauge(self, u: Floats) -> float:
        return 0.0 if self._excess(u) <= _EIGENVALUE_ROUNDING * norm(u) + self.floor else np.inf

    def largest_shrink(self, u: Floats) -> float:
        return 0.0 if self.gauge(u) else 1.0

    def fenchel_gap(self, z: Floats, u: Floats) -> float:
        charge = 2 * max(self._excess(u), 0) * abs(np.trace(z.reshape(self.side, self.side)))
        return float(charge - u @ z) if not self.gauge(u) else np.inf

    def room(self, u: Floats) -> Floats:
        return np.full(len(u), max(-self._excess(u), 0) / self.side)

    def steepness(self, size: int) -> Floats:
        return np.zeros(size)

    def signs(self, size: int) -> tuple[Mask, Mask]:
        return np.ones(size, bool), np.ones(size, bool)


@dataclass(frozen=True, eq=False)
class MatrixRank(NonConvex):
    """The number of singular values that are more than rounding."""

    shape: tuple[int, int]

    def value(self, z: Floats) -> float:
        sizes = singular_values(z.reshape(self.shape))
        # NumPy's rule for a rank, with room for the products that built the matrix.
        return float((sizes > 16 * max(self.shape) * EPS * sizes[0]).sum())
