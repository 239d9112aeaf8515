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
from fitproof.threads import checkpoint, map_threads, split

NAME = "dual_block_ascent"
# The gap goes with the square of the error, so each round gains about three digits of it.
_TIGHTENING = 30

# Operations between two looks at the clock and at Ctrl-C: about a second at worst.
_WORK_PER_CALL = 2e9
# Sweeps without a new least change, after which rounding is taken to be the cause.
_PATIENCE = 50
# Only ends an ascent that creeps for ever. The certificate then says how far it got.
_MOST_SWEEPS = 20_000


class Component:
    """Maximises log det W subject to |W - S| ≤ penalty, where S has a unit diagonal.

    W starts feasible and definite, and an exact update of a column keeps it so. That is why a
    singular S does no harm.
    """

    def __init__(self, S: Floats, penalty: Floats) -> None:
        self.S, self.penalty = S, penalty
        self.W = _start(S, penalty)
        self.coefficients, self.roots = np.zeros_like(S), np.ones(len(S))
        self.change, self.sweeps, self.is_stalled = math.inf, 0, False

    def refine(self, accuracy: float, deadline: float) -> None:
        """Sweep until no entry of W moves by more than `accuracy`, or progress or time ends."""
        least, waited = math.inf, 0
        while self.change > accuracy and not self.is_stalled and time.monotonic() < deadline:
            self._sweep(deadline)
            least, waited = (self.change, 0) if self.change < least else (least, waited + 1)
            self.is_stalled = waited >= _PATIENCE or self.sweeps >= _MOST_SWEEPS

    def precision(self) -> Floats:
        """Each column's regression gives a row. An edge needs the consent of both its ends."""
        B, diagonal = self.coefficients, self.roots**2
        i, j = np.nonzero(B != 0)
        here, there = B[i, j] * diagonal[i], B[j, i] * diagonal[j]
        P = np.diag(diagonal)
        P[i, j] = np.where(here * there > 0, -(here + there) / 2, 0.0)
        return P

    def _sweep(self, deadline: float) -> None:
        from fitproof.kernels.precision import update_columns

        p = len(self.S)
        state = self.S, self.penalty, self.W, self.coefficients, self.roots
        scratch = np.empty((p, p)), np.empty(p, np.intp), np.empty((4, p))
        accuracy, change = min(1e-4, 1e-3 * self.change), 0.0
        for part in split(p, math.ceil(p**4 / 20 / _WORK_PER_CALL)):
            checkpoint()
            if time.monotonic() >= deadline:
                return
            change = max(change, update_columns(*state, part.start, part.stop, accuracy, *scratch))
        self.change, self.sweeps = change, self.sweeps + 1


def _start(S: Floats, penalty: Floats) -> Floats:
    """DSD + I - D², with each variable's correlations shrunk as far as its penalties allow."""
    room = np.abs(S)
    with np.errstate(all="ignore"):
        np.divide(penalty, room, out=room)
    np.fill_diagonal(room, 1.0)
    kept = np.sqrt(1 - np.fmin.reduce(room, axis=1))
    W: Floats = np.outer(kept, kept, out=room)
    W *= S
    np.fill_diagonal(W, 1.0)
    return W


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
        map_threads(partial(Component.refine, accuracy=accuracy, deadline=deadline), blocks)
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


def _standardised(S: Floats, penalty: Floats, units: Floats) -> Component:
    correlation = S / units
    np.fill_diagonal(correlation, 1.0)
    # Two correlations never differ by more than 2, so the cap changes nothing but an overflow.
    with np.errstate(over="ignore"):
        weights = penalty / units
    return Component(correlation, np.minimum(weights, 4.0, out=weights))
