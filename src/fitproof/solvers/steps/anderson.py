"""Anderson's acceleration of a fixed-point iteration."""

import numpy as np
from scipy.linalg import lapack

from fitproof.arrays import Floats
from fitproof.program.separable import Separable


class Anderson:
    """Mixes the latest targets so that their steps cancel, while the active set stays the same."""

    def __init__(self, penalty: Separable, lengths: Floats, memory: int = 6) -> None:
        self._penalty, self._lengths, self._memory = penalty, lengths, memory
        self._pattern = np.empty(0)
        self._targets: list[Floats] = []
        self._steps: list[Floats] = []

    def _pattern_of(self, theta: Floats) -> Floats:
        signs = np.where(self._penalty.l1 > 0, np.sign(theta), 1.0)
        return np.where(self._penalty.interior(theta), signs, 0.0)

    def mix(self, theta: Floats, target: Floats) -> Floats:
        """A better point to try than `target`, the step's end from θ."""
        pattern = self._pattern_of(target)
        if not np.array_equal(pattern, self._pattern):
            self._pattern, self._targets, self._steps = pattern, [], []
        self._targets = [*self._targets[1 - self._memory :], target]
        self._steps = [*self._steps[1 - self._memory :], (target - theta) * self._lengths]
        if len(self._steps) == 1:
            return target
        changes = np.array(self._steps[:-1]) - self._steps[-1]
        gram = changes @ changes.T
        gram.flat[:: len(gram) + 1] *= 1 + 1e-12
        shares, failed = lapack.dposv(gram, changes @ -self._steps[-1])[1:]
        if failed:
            return target
        mixed = target + (shares @ (np.array(self._targets[:-1]) - target)) * (pattern != 0)
        return mixed if np.array_equal(self._pattern_of(mixed), pattern) else target
