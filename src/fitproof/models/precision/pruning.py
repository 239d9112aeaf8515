"""Drop the edges that the lasso took in only to make up for its shrinkage of the others.

Under strong correlations no alpha gives the true edges alone: false ones enter first.
"""

import math

import numpy as np

from fitproof.arrays import Floats, Mask
from fitproof.models.precision.sample import correlation_of

# A regression says little once its columns use up half of the rows.
_ROWS_PER_NEIGHBOUR = 2
# A variable with less than this share of its variance left is explained, but for rounding.
_EXPLAINED = 1e-10


def edge_price(n: int, p: int, gamma: float) -> float:
    """What EBIC charges for one edge."""
    return math.log(n) + 4 * gamma * math.log(p)


def needed_edges(S: Floats, P: Floats, n: int, gamma: float) -> Mask:
    """P's diagonal, and the edges that are worth their price to at least one of their ends."""
    R, price = correlation_of(S), edge_price(n, len(S), gamma)
    kept = P != 0
    np.fill_diagonal(kept, False)
    for i, row in enumerate(kept):
        members = np.r_[i, np.flatnonzero(row)]
        row[members[1:]] = _stepwise(R[np.ix_(members, members)], price / n, n)
    return np.asarray(kept | kept.T | np.eye(len(S), dtype=bool))


def _stepwise(swept: Floats, price: float, n: int) -> Mask:
    """The others that the first variable needs: a low log(variance left) + price·count.

    Goodnight's sweep takes a variable in or out. Where the regression cannot judge, all stay.
    """
    is_in = np.zeros(len(swept) - 1, dtype=bool)
    while len(is_in):
        if swept[0, 0] < _EXPLAINED or _ROWS_PER_NEIGHBOUR * is_in.sum() > n:
            return np.ones_like(is_in)
        pivots = swept.diagonal()[1:]
        pivots = np.where(is_in | (pivots > _EXPLAINED), pivots, np.inf)
        left = 1 - swept[0, 1:] ** 2 / pivots / swept[0, 0]
        changes = np.log(np.maximum(left, _EXPLAINED)) + np.where(is_in, -price, price)
        if changes.min() > -_EXPLAINED:
            break
        j = int(changes.argmin())
        column, pivot = swept[j + 1].copy(), pivots[j]
        swept -= np.outer(column, column / pivot)
        swept[j + 1] = swept[:, j + 1] = column / abs(pivot)
        swept[j + 1, j + 1] = -1 / pivot
        is_in[j] = not is_in[j]
    return is_in
