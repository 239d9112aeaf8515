"""Running means and variances of columns, which stand in for scaling the data."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
from scipy import sparse

from fitproof.arrays import LARGEST, SMALLEST, Floats
from fitproof.errors import InputError
from fitproof.operators.convert import as_matrix
from fitproof.solvers.stochastic.feeding import blocks_of, sparse_parts
from fitproof.threads import map_threads, split

# A part must repay the waking of a thread.
_PART_ENTRIES, _MOST_PARTS = 1 << 20, 8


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


def _in_parts(add: Callable[[slice], Floats], X: Any) -> Floats:
    """Add up parts of the rows on threads. The data alone set the parts, and so the rounding."""
    count = min(X.size // max(_PART_ENTRIES, 32 * X.shape[1]), _MOST_PARTS)
    return reduce(np.add, map_threads(add, split(X.shape[0], count)))


def _dense(X: Any, shares: Floats) -> tuple[Floats, Floats]:
    from fitproof.kernels.stochastic import dense_sums

    # From a row of its own, so that a constant column has no variance at all.
    origin = X[shares.argmax()].astype(np.float64)

    def add(part: slice) -> Floats:
        sums, own, weights = np.zeros((2, X.shape[1])), X[part], shares[part]
        for rows in blocks_of(own):
            dense_sums(np.ascontiguousarray(own[rows], np.float64), weights[rows], origin, *sums)
        return sums

    mean, square = _in_parts(add, X)
    return origin + mean, np.maximum(square - mean**2, 0)


def _sparse(X: Any, shares: Floats) -> tuple[Floats, Floats]:
    from fitproof.kernels.stochastic import sparse_sums

    values, columns, starts = sparse_parts(X)

    def add(part: slice) -> Floats:
        sums = np.zeros((X.shape[1], 2))
        sparse_sums(values, columns, starts[part.start :], shares[part], sums)
        return sums

    sums = _in_parts(add, X)
    mean, variance = sums[:, 0].copy(), sums[:, 1] - sums[:, 0] ** 2
    cancelled = np.flatnonzero(variance < 1e-6 * mean**2)
    if len(cancelled):
        mean[cancelled], variance[cancelled] = _dense(X[:, cancelled].toarray(), shares)
    return mean, variance
