"""The graphical lasso, split into the groups of variables that its answer connects."""

import math
import time
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from fitproof.arrays import EPS, Floats, Mask
from fitproof.solvers.precision.block import Block
from fitproof.threads import map_threads

NAME = "dual_block_ascent"
_TIGHTENING = 30


def candidates(
    S: Floats, penalty: Floats, tol: float, deadline: float
) -> Iterator[tuple[Floats, Floats]]:
    """Ever better pairs of a precision matrix and a dual point, until no better can be had."""
    # A precision's diagonal is positive, so a penalty there only adds to the variances.
    scale = np.sqrt(S.diagonal() + penalty.diagonal())
    units = np.outer(scale, scale)
    groups = _connected(np.abs(S) > penalty)
    blocks = [_standardised(S[at], penalty[at], units[at]) for at in groups]
    # The gap is of second order in the error. Going well past it settles which entries are zero.
    accuracy = 0.03 * math.sqrt(min(tol, 1.0))
    while accuracy > EPS:
        map_threads(partial(Block.refine, accuracy=accuracy, deadline=deadline), blocks)
        P, W = np.eye(len(S)), np.eye(len(S))
        for at, block in zip(groups, blocks, strict=True):
            P[at], W[at] = block.precision(), block.W
        P /= units
        W *= units
        yield P, W
        if time.monotonic() >= deadline or all(block.is_stalled for block in blocks):
            return
        accuracy /= _TIGHTENING


def _connected(is_linked: Mask) -> list[Any]:
    """Index each group's square. No edge joins groups whose covariances are within the penalty."""
    count, labels = connected_components(csr_array(is_linked), directed=False)
    if count == 1 < len(labels):
        return [np.s_[:, :]]
    groups = (labels == label for label in np.flatnonzero(np.bincount(labels) > 1))
    return [np.ix_(group, group) for group in groups]


def _standardised(S: Floats, penalty: Floats, units: Floats) -> Block:
    correlation = S / units
    np.fill_diagonal(correlation, 1.0)
    # Two correlations never differ by more than 2, so the cap changes nothing but an overflow.
    with np.errstate(over="ignore"):
        weights = penalty / units
    return Block(correlation, np.minimum(weights, 4.0, out=weights))
