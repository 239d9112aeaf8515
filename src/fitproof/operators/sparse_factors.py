"""Factor a sparse symmetric matrix, and tell beforehand how large the factors can get."""

from typing import Any

import numpy as np
from scipy import sparse


def bandwidth(M: Any) -> int:
    """The band's half-width in a good order. A factor in that order stays within it."""
    from scipy.sparse.csgraph import reverse_cuthill_mckee

    place, (rows, columns) = np.argsort(reverse_cuthill_mckee(M, symmetric_mode=True)), M.nonzero()
    return int(np.abs(place[rows] - place[columns]).max(initial=0))


def symmetric_lu(M: Any) -> Any:
    """SuperLU with its pivots on the diagonal, as SciPy has no sparse Cholesky.

    Raises RuntimeError at a pivot of zero.
    """
    from scipy.sparse.linalg import splu

    options = {"SymmetricMode": True}
    return splu(sparse.csc_array(M), "MMD_AT_PLUS_A", diag_pivot_thresh=0.0, options=options)
