"""All that least squares needs of any number of rows, in a triangle that adds up."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from fitproof.arrays import SMALLEST, Floats

# Cholesky's method on a block's scaled Gram matrix keeps twelve digits down to this.
_LEAST_PIVOT = 1e-4


@dataclass(frozen=True, eq=False)
class Triangle:
    """R with RᵀR = AᵀWA for A = [1, rows - shift]. Triangles that are added share their shift."""

    R: Floats
    shift: Floats

    @classmethod
    def of(cls, block: Floats, weights: Floats | None, shift: Floats) -> "Triangle":
        """From the Gram matrix about the block's own mean where that is safe, and else by QR."""
        count, size = len(block), len(shift) + 1
        if not count or (weights is not None and not weights.any()):
            return cls(np.zeros((size, size)), shift)
        shares = np.ones(count) if weights is None else weights
        # From a row of its own, so that a constant column comes out as exactly zero.
        A, first = (
            np.empty((count, size), order="F" if block.flags.fnc else "C"),
            block[shares.argmax()],
        )
        np.subtract(block, first, out=A[:, 1:])
        A[:, 0] = 1
        mean = shares @ A / shares.sum()
        mean[0] = 0
        A -= mean
        if weights is not None:
            A *= np.sqrt(weights)[:, None]
        R = square_factor(A)
        R[0, 1:] += R[0, 0] * ((first - shift) + mean[1:])
        return cls(R, shift)

    def __add__(self, other: "Triangle") -> "Triangle":
        return Triangle(_square(np.vstack([self.R, other.R])), self.shift)

    @property
    def weight(self) -> float:
        return float(self.R[0, 0] ** 2)

    @property
    def offsets(self) -> Floats:
        """The weighted means, less the shift."""
        return np.asarray(self.R[0, 1:] / (self.R[0, 0] or 1))

    @property
    def entries(self) -> int:
        return self.R.size

    @property
    def largest(self) -> float:
        return float(np.abs(self.R).max())

    def times(self, thetas: Floats) -> Floats:
        """For each θ over [1, the columns], a vector as long as the weighted predictions are."""
        return thetas @ self.R.T

    def with_target(self, theta: Floats) -> "Triangle":
        """With a last column of θ's predictions."""
        R = np.pad(np.column_stack([self.R, self.R @ theta]), ((0, 1), (0, 0)))
        return Triangle(R, np.append(self.shift, 0))

    def rows(self) -> tuple[Floats, Floats]:
        """Shifted rows and weights with the same triangle: the mean, plus and minus each spread."""
        count = max(len(self.shift), 1)
        spreads = self.R[-count:, 1:] * np.sqrt(count / (self.weight or 1))
        return self.offsets + np.vstack([spreads, -spreads]), np.full(
            2 * count, self.weight / (2 * count)
        )

    def columns(self, columns: list[int]) -> "Triangle":
        return Triangle(_square(self.R[:, [0, *(j + 1 for j in columns)]]), self.shift[columns])


def square_factor(A: Floats) -> Floats:
    """The square R with RᵀR = AᵀA."""
    gram = A.T @ A
    is_used = gram.diagonal() > SMALLEST**2
    if not np.isfinite(gram).all() or A[:, ~is_used].any():  # Squaring overflowed or underflowed.
        return _square(A)
    used = np.flatnonzero(is_used)
    if not len(used):
        return gram
    lengths = np.sqrt(gram.diagonal()[used])
    upper, failed = lapack.dpotrf(gram[np.ix_(used, used)] / lengths / lengths[:, None])
    if failed or not lapack.dtrcon(upper)[0] ** 2 > _LEAST_PIVOT / len(used):
        return _square(A)
    R = np.zeros_like(gram)
    R[np.ix_(used, used)] = upper * lengths
    return R


def _square(A: Floats) -> Floats:
    R = np.asarray(np.linalg.qr(A, mode="r"), np.float64)
    return np.pad(R, ((0, A.shape[1] - len(R)), (0, 0)))
