"""Choose how to factor a generalised lasso's Newton systems, before paying for it."""

from typing import Any

import numpy as np
from scipy import sparse

from fitproof.arrays import Floats
from fitproof.terms.program import Program

_LEAST_SPARSE, _MOST_DENSE = 200, 5000
_MOST_ENTRIES, _WIDEST_BAND = 50_000_000, 3000


def factor_form(program: Program) -> str:
    """One of "dense", "sparse" and "wide"; or "" if none is affordable."""
    X, transforms = program.loss.design.matrix, [piece.transform for piece in program.pieces]
    n, p = X.shape
    if p > _LEAST_SPARSE and all(T.is_sparse for T in transforms):
        rows = [T.compressed() for T in transforms]
        if X.is_sparse and _is_narrow([*rows, X.compressed()]):
            return "sparse"
        if 8 * n < p and n * p <= _MOST_ENTRIES and _is_narrow(rows):
            return "wide"
    return "dense" if p <= _MOST_DENSE else ""


def row_counts(matrix: Any) -> Floats:
    """The number of entries in each row of a sparse matrix."""
    return np.bincount(matrix.tocsc().indices, minlength=1).astype(float)


def _is_narrow(matrices: list[Any]) -> bool:
    """Whether some order gives their Gram matrix a narrow band, which bounds its factor."""
    from scipy.sparse.csgraph import reverse_cuthill_mckee

    p = matrices[0].shape[1]
    if sum((row_counts(each) ** 2).sum() for each in matrices) > min(_MOST_ENTRIES, p * p / 4):
        return False
    rows = abs(sparse.vstack(matrices))
    pattern = sparse.csr_array(rows.T @ rows)
    place = np.argsort(reverse_cuthill_mckee(pattern, symmetric_mode=True))
    first, second = pattern.nonzero()
    band = int(np.abs(place[first] - place[second]).max(initial=0))
    return band <= min(_WIDEST_BAND, p / 3) and band * p <= 6 * _MOST_ENTRIES
