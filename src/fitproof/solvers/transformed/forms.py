"""Choose how to factor a generalised lasso's Newton systems, before paying for it."""

import numpy as np
from scipy import sparse

from fitproof.arrays import Floats
from fitproof.operators.matrix import Matrix
from fitproof.operators.sparse import Identity, SparseMatrix
from fitproof.program.program import Program
from fitproof.solvers.transformed.penalty import difference_order

_LEAST_SPARSE, _MOST_DENSE = 200, 5000
_MOST_ENTRIES, _WIDEST_BAND = 50_000_000, 3000


def factor_form(program: Program) -> str:
    """One of "dense", "sparse" and "wide"; or "" if none is affordable."""
    X, transforms = program.loss.design.matrix, [piece.transform for piece in program.pieces]
    n, p = X.shape
    if p > _LEAST_SPARSE and all(T.is_sparse for T in transforms):
        is_banded = all(map(difference_order, program.pieces))
        if X.is_sparse and ((is_banded and is_direct(X)) or _is_narrow([*transforms, X])):
            return "sparse"
        if 8 * n < p and n * p <= _MOST_ENTRIES and (is_banded or _is_narrow(transforms)):
            return "wide"
    return "dense" if p <= _MOST_DENSE else ""


def is_direct(X: Matrix) -> bool:
    """Whether each row of X holds at most one entry, so that the loss's Hessian is diagonal."""
    return isinstance(X, Identity) or (isinstance(X, SparseMatrix) and _row_counts(X).max() <= 1)


def _row_counts(matrix: Matrix) -> Floats:
    return np.bincount(matrix.compressed().tocsc().indices, minlength=1).astype(float)


def _is_narrow(matrices: list[Matrix]) -> bool:
    """Whether some order gives their Gram matrix a narrow band, which bounds its factor."""
    from scipy.sparse.csgraph import reverse_cuthill_mckee

    p = matrices[0].shape[1]
    if sum((_row_counts(each) ** 2).sum() for each in matrices) > min(_MOST_ENTRIES, p * p / 4):
        return False
    rows = abs(sparse.vstack([each.compressed() for each in matrices]))
    pattern = sparse.csr_array(rows.T @ rows)
    place = np.argsort(reverse_cuthill_mckee(pattern, symmetric_mode=True))
    first, second = pattern.nonzero()
    band = int(np.abs(place[first] - place[second]).max(initial=0))
    return band <= min(_WIDEST_BAND, p / 3) and band * p <= 6 * _MOST_ENTRIES
