"""The sizes that linear rows give to their unknowns, whatever the units of either."""

from typing import Any

import numpy as np
from scipy import sparse

from fitproof.arrays import Floats, Mask
from fitproof.operators.sparse import entries_of

# A large constant on a whole number, or a loose bound, says little of the amounts' sizes.
_HINT = 1e-3
# Among numbers that are all within this factor of one, every size is one.
_PLAIN = 64


def natural_sizes(
    A: Any, sides: list[Floats], bounds: list[Floats], is_whole: Mask | None = None
) -> Floats:
    """Those at which each row's terms and sides are most alike, by least squares on logarithms.

    They follow any change of units exactly, which balancing by the largest entries does not.
    """
    from scipy.sparse.linalg import cg

    (m, n), (rows, columns, values) = A.shape, entries_of(A)
    is_whole = np.zeros(n, bool) if is_whole is None else is_whole
    # Each fact ties a row's size to a column's. The last place stands for the number one.
    one, own = m + n, np.where(is_whole, m + n, m + np.arange(n))
    facts = [(rows, own[columns], values, np.where(is_whole[columns], _HINT, 1.0))]
    facts += [(np.arange(m), np.full(m, one), side, np.ones(m)) for side in sides]
    facts += [(own, np.full(n, one), end, _HINT * ~is_whole) for end in bounds]
    whole = [np.concatenate(each) for each in zip(*facts, strict=True)]
    larger, smaller, ratios, weights = (e[np.isfinite(whole[2]) & (whole[2] != 0)] for e in whole)
    logs = np.log2(np.abs(ratios))
    if is_whole.all() or np.abs(logs).max(initial=0) <= np.log2(_PLAIN):
        return np.ones(n)
    ties = sparse.csr_array((weights, (larger, smaller)), (one + 1, one + 1))
    ties, pulls = ties + ties.T, weights * logs
    degrees = ties.sum(axis=1)[:one] + _HINT**3
    pulls = np.bincount(larger, pulls, one + 1) - np.bincount(smaller, pulls, one + 1)
    system = sparse.diags_array(degrees) - ties[:one, :one]
    found = cg(system, pulls[:one], rtol=1e-7, maxiter=300, M=sparse.diags_array(1 / degrees))[0]
    return np.asarray(2.0 ** found[m:])
