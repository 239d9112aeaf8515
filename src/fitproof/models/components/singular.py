"""Singular values that keep their digits when the columns' units are far apart."""

import numpy as np
from scipy import linalg

from fitproof.arrays import Floats

# The usual SVD errs by a share of the longest column, so it loses this factor on the shortest.
_EVEN = 1e3


def singular_pairs(root: Floats, rounding: float) -> tuple[Floats, Floats]:
    """The singular values that are not `rounding`, falling, and their right vectors as rows."""
    lengths = np.linalg.norm(root, axis=0)
    if lengths.max() > _EVEN * lengths[lengths > 0].min():
        return _jacobi(_trimmed(root, rounding * lengths))
    vectors, values, _ = linalg.svd(root.T, full_matrices=False, check_finite=False)
    is_real = values > rounding * values[0]
    return values[is_real], vectors.T[is_real]


def _trimmed(root: Floats, noise: Floats) -> Floats:
    """A root of full row rank, without the part of each column that is only its `noise`.

    What rounding leaves of a repeated large column could otherwise swamp a small column.
    """
    while True:
        R, order = linalg.qr(root, mode="r", pivoting=True, check_finite=False)
        tails = np.hypot.accumulate(np.abs(R[::-1]), axis=0)[::-1]
        is_noise = tails <= noise[order]
        R[is_noise] = 0
        is_used = R.any(axis=1)
        root = R[is_used][:, np.argsort(order)]
        false_pivots = np.flatnonzero(is_noise.diagonal() & is_used[: min(R.shape)])
        if not len(false_pivots):
            return np.asarray(root)


def _jacobi(root: Floats) -> tuple[Floats, Floats]:
    """Drmač and Veselić's method, with rows and columns pivoted and no small value dropped."""
    values, vectors, _, scaling, _, _ = linalg.lapack.dgejsv(
        root.T, joba=2, jobu=0, jobv=3, jobr=0, jobt=0, jobp=0
    )
    return values * (scaling[0] / scaling[1]), vectors.T
