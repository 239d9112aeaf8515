"""Speed up the steps of a model whose curvature is not quite the loss's."""

import numpy as np

from fitproof.arrays import Floats, are_equal
from fitproof.program.separable import Separable
from fitproof.solvers.steps.anderson import Anderson

# An old model errs in few directions, and a step from longer ago says little about the next.
_MEMORY = 6


class Mixer:
    """Anderson's mixing of an old model's steps, while the signs and kinks stay the same."""

    def __init__(self, penalty: Separable, lengths: Floats) -> None:
        self._penalty, self._lengths, self._anderson = penalty, lengths, Anderson(_MEMORY)
        self._pattern: Floats | None = None

    def _pattern_of(self, theta: Floats) -> Floats:
        if not self._penalty.has_bounds:
            return np.sign(theta * self._penalty.l1)
        signs = np.where(self._penalty.l1 > 0, np.sign(theta), 1.0)
        return np.where(self._penalty.interior(theta), signs, 0.0)

    def mix(self, theta: Floats, target: Floats, is_fresh: bool) -> Floats:
        if is_fresh:  # Newton's own step needs no help, and those before it were another model's.
            self._pattern = None
            return target
        pattern = self._pattern_of(target)
        if self._pattern is None or not are_equal(pattern, self._pattern):
            self._pattern = pattern
            self._anderson.forget()
        mixed = self._anderson.mix((target - theta) * self._lengths, target)
        return mixed if mixed is target or are_equal(self._pattern_of(mixed), pattern) else target
