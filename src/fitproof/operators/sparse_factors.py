"""Factor a sparse symmetric matrix, and tell beforehand how large the factors can get."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import cho_factor, cho_solve

from fitproof.arrays import Floats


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


def is_filled(M: Any) -> bool:
    """Whether the factor would fill in anyway, so that LAPACK is the faster."""
    return bool(M.nnz > 0.05 * M.shape[0] ** 2)


def definite_solver(M: Any) -> Callable[[Floats], Floats]:
    """Solves M x = b. Raises RuntimeError or LinAlgError if rounding leaves M indefinite."""
    if is_filled(M):
        factor = cho_factor(M.toarray(), overwrite_a=True, check_finite=False)
        return partial(cho_solve, factor, check_finite=False)
    return symmetric_lu(M).solve  # type: ignore[no-any-return]
