"""A preconditioner for several classes: the inverse of each class's own block of the Hessian."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from fitproof.arrays import Floats, Indices, Mask
from fitproof.functions.softmax import Chances
from fitproof.operators.dense import repays_compiling
from fitproof.operators.hessian import Hessian
from fitproof.operators.replicated import Replicated

# The blocks take at most 128 MB. Wider ones, or ones with few rows, cost more than they save.
_MOST_ENTRIES, _WIDEST = 1 << 24, 1000
# They cost about a product with the Hessian for this many columns of the data.
_COLUMNS_A_PRODUCT = 6
# This share of the diagonal keeps the block of dependent columns definite.
_DAMPING = 1e-10


@dataclass(frozen=True, eq=False)
class ClassBlocks:
    """Works on a table with a row for each class, and a column for each of the data's.

    The loss ignores a change that all classes share, so that part meets only the ridge. In an
    `anchored` column the first class has no coefficient, and the others are measured from it.
    """

    inverses: Floats
    places: Indices
    anchored: Mask
    softness: Floats
    diagonal: Floats

    @classmethod
    def of(cls, hessian: Hessian, ridge: Floats) -> "ClassBlocks | None":
        matrix, chances = hessian.design.matrix, hessian.curvature
        if not (isinstance(matrix, Replicated) and isinstance(chances, Chances)):
            return None
        base, classes = matrix.base, len(chances.p)
        n, width = base.shape
        if (
            base.matrix.is_sparse
            or width > min(n // 2, _WIDEST)
            or classes * width**2 > _MOST_ENTRIES
        ):
            return None
        places = (matrix.copy + chances.function.skipped) * width + matrix.source
        table = np.full((classes, width), np.nan)
        table.flat[places] = ridge
        if np.isnan(table[1:]).any():
            return None
        base.matrix.may_compile |= repays_compiling(base.matrix, classes)
        shared, inverses = table[1:].mean(axis=0), np.empty((classes, width, width))
        bends = chances.p * (1 - chances.p) * chances.function.row_weights
        diagonals = np.empty((classes, width))
        # At the start all rows have the same chances, and one Gram matrix serves every class.
        first = base.gram(bends[0]) if (chances.p == chances.p[:, :1]).all() else None
        for k in range(classes):
            block = base.gram(bends[k]) if first is None else bends[k, 0] / bends[0, 0] * first
            diagonals[k] = block.diagonal()
            np.fill_diagonal(block, (1 + _DAMPING) * diagonals[k] + shared)
            root, failed = lapack.dpotrf(block.T, overwrite_a=True)
            if failed or not np.isfinite(root.trace()):
                return None
            root = lapack.dtrtri(root, overwrite_c=True)[0]
            inverses[k] = root @ root.T
        softness = np.divide(1, shared, out=np.zeros(width), where=shared > 0)
        return cls(inverses, places, np.isnan(table[0]), softness, diagonals.take(places))

    @property
    def cost(self) -> int:
        """In products with the Hessian."""
        return len(self.softness) // _COLUMNS_A_PRODUCT

    def solve(self, slopes: Floats) -> Floats:
        table = np.zeros(self.inverses.shape[:2])
        table.put(self.places, slopes)
        table[0] -= self.anchored * table.sum(axis=0)
        mean = table.sum(axis=0) / len(table)
        steps = (self.inverses @ (table - mean)[:, :, None])[:, :, 0]
        steps -= np.where(
            self.anchored, steps[0], steps.sum(axis=0) / len(table) - mean * self.softness
        )
        return np.asarray(steps.take(self.places))
