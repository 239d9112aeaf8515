"""The singular values of weighted, centred data, from a factor that holds none of its rows."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from fitproof.arrays import EPS, Floats, norm
from fitproof.lazy import lazy
from fitproof.operators.design import Design
from fitproof.operators.triangular import CholeskyFactor, safe_cholesky


def centred_root(triangle: CholeskyFactor, intercept: bool) -> Floats:
    """R with RᵀR = XᵀWX, for X less its means if there is an intercept. Its rows are the rank."""
    root = np.zeros((len(triangle.kept), triangle.size))
    root[:, triangle.kept] = triangle.R
    root[:, triangle.redundant] = triangle.R @ triangle.combinations
    return root[int(intercept) :, int(intercept) :]


@dataclass(frozen=True, eq=False)
class SingularValues:
    """`root` has the data's singular values, of which there are `count` with the zeros."""

    root: Floats
    count: int
    known_rank: int | None = None

    @classmethod
    def of_tall(cls, triangle: CholeskyFactor, intercept: bool, count: int) -> "SingularValues":
        root = centred_root(triangle, intercept)
        return cls(root, count, len(root))

    @classmethod
    def of_wide(cls, design: Design, weights: Floats | None, count: int) -> "SingularValues":
        rows = design.matrix.dense()
        roots = np.ones(len(rows)) if weights is None else np.sqrt(weights)
        level = design.intercept * roots / norm(roots)  # The direction that centring removes.
        rows = rows if weights is None else rows * roots[:, None]
        # The rows' Gram matrix costs a fraction of a QR, and serves where it loses no digits.
        safe = safe_cholesky(rows @ rows.T, np.zeros(len(rows)))
        root = np.asarray(np.linalg.qr(rows.T, "r")) if safe is None else safe.R
        rank = None if safe is None else len(rows) - design.intercept
        return cls(root - np.outer(root @ level, level), count, rank)

    @lazy
    def values(self) -> Floats:
        found = linalg.svdvals(self.root)
        return np.pad(found, (0, self.count - len(found)))

    @property
    def rank(self) -> int:
        if self.known_rank is not None:
            return self.known_rank
        return int((self.values > self.values[0] * EPS * max(self.count, 32)).sum())
