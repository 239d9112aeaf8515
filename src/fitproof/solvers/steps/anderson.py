"""Anderson's acceleration of a fixed-point iteration."""

import numpy as np
from scipy.linalg import lapack

from fitproof.arrays import Floats

# Successive steps are often parallel. This share of their squares is more than the rounding of
# their products, and so keeps the system definite.
_DAMPING = 1e-12


class Anderson:
    """Mixes the ends of the latest `memory` steps, in the shares in which those steps cancel.

    It may run after every sweep, so a call adds one row to its tables and copies no other.
    """

    def __init__(self, memory: int) -> None:
        self._room = max(memory - 1, 1)
        self._gram = np.empty((self._room, self._room))
        # The differences between successive steps, and between their ends.
        self._steps = self._targets = np.empty((0, 0))
        self._last: tuple[Floats, Floats] | None = None
        self._count = 0

    def forget(self) -> None:
        """Start afresh, because the map that is iterated has changed."""
        self._last, self._count = None, 0

    def mix(self, step: Floats, target: Floats) -> Floats:
        """A better point to try than `target`. An entry that no target has changed stays exact.

        `step` is the move that led to it, in whatever units and entries measure a move best.
        """
        last, self._last = self._last, (step, target)
        if last is None:
            return target
        if self._count == 0:
            self._steps = np.empty((self._room, len(step)))
            self._targets = np.empty((self._room, len(target)))
        row, used = self._count % self._room, min(self._count + 1, self._room)
        self._count += 1
        steps, gram = self._steps[:used], self._gram[:used, :used]
        np.subtract(step, last[0], out=steps[row])
        np.subtract(target, last[1], out=self._targets[row])
        gram[row] = gram[:, row] = steps @ steps[row]
        gram[row, row] *= 1 + _DAMPING
        shares, failed = lapack.dposv(gram, steps @ step)[1:]
        return target if failed else np.asarray(target - shares @ self._targets[:used])
