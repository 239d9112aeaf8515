"""Running means and variances of columns, which stand in for scaling the data."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from fitproof.arrays import LARGEST, SMALLEST, Floats
from fitproof.errors import InputError
from fitproof.operators.convert import as_matrix
from fitproof.solvers.stochastic.feeding import blocks_of, sparse_parts


@dataclass(frozen=True, eq=False)
class RunningMoments:
    """The total weight of the rows so far, and each column's weighted mean and variance."""

    rows: int
    weight: float
    mean: Floats
    variance: Floats

    @classmethod
    def none(cls, size: int) -> "RunningMoments":
        return cls(0, 0.0, np.zeros(size), np.zeros(size))

    @classmethod
    def of(cls, X: Any, weights: Floats) -> "RunningMoments":
        """Of an array or a CSR matrix, which is refused here if it is not finite."""
        total = float(weights.sum())
        with np.errstate(all="ignore"):
            mean, variance = (_sparse if sparse.issparse(X) else _dense)(X, weights / (total or 1))
            if not (variance + mean**2 < LARGEST**2).all():
                as_matrix(X).require_finite()
                raise InputError("X is too large for double precision. Rescale it.")
        size = np.maximum(np.abs(mean), np.sqrt(variance))
        if ((size > 0) & (size < SMALLEST)).any():
            raise InputError(
                f"X has a column whose entries are all below {SMALLEST:g}. Rescale it."
            )
        return cls(X.shape[0], total, mean, variance)

    def __add__(self, other: "RunningMoments") -> "RunningMoments":
        weight = self.weight + other.weight
        share, move = other.weight / (weight or 1), other.mean - self.mean
        variance = (1 - share) * (self.variance + share * move**2) + share * other.variance
        return RunningMoments(self.rows + other.rows, weight, self.mean + share * move, variance)

    def centres(self, is_sparse: bool) -> Floats:
        """A sparse column is centred only if its mean dwarfs its spread. Then it has few zeros."""
        return np.where(self.mean**2 > 4 * self.variance, self.mean, 0) if is_sparse else self.mean


def _dense(X: Any, shares: Floats) -> tuple[Floats, Floats]:
    from fitproof.kernels.stochastic import dense_sums

    # From a row of its own, so that a constant column has no variance at all.
    origin, (mean, square) = X[shares.argmax()].astype(np.float64), np.zeros((2, X.shape[1]))
    for rows in blocks_of(X):
        dense_sums(np.ascontiguousarray(X[rows], np.float64), shares[rows], origin, mean, square)
    return origin + mean, np.maximum(square - mean**2, 0)


def _sparse(X: Any, shares: Floats) -> tuple[Floats, Floats]:
    from fitproof.kernels.stochastic import sparse_sums

    sums = np.zeros((X.shape[1], 2))
    sparse_sums(*sparse_parts(X), shares, sums)
    mean, variance = sums[:, 0].copy(), sums[:, 1] - sums[:, 0] ** 2
    cancelled = np.flatnonzero(variance < 1e-6 * mean**2)
    if len(cancelled):
        mean[cancelled], variance[cancelled] = _dense(X[:, cancelled].toarray(), shares)
    return mean, variance
