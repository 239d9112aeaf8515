"""Ascent on the graphical lasso's dual, for one connected group of variables."""

import math
import time

import numpy as np

from fitproof.arrays import Floats
from fitproof.threads import checkpoint, split

_WORK_PER_CALL = 2e9
_PATIENCE = 50
_MOST_SWEEPS = 20_000


class Block:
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
