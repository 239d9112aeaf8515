"""The dual's step in the splitting. The best one varies a hundredfold between problems."""

import math

import numpy as np

from fitproof.arrays import Floats

_LARGEST_CHANGE = 3.0
# With an absolute loss, steps are best when the dual's residual is about this many gaps.
_RESIDUAL_IN_GAPS = 8.0
# That rule can run away, so it holds only at first, and while the sides move roughly alike.
_BOLD_STEPS, _LEAST_EVENNESS = 100, 0.1


class Pacing:
    """The step starts short, which keeps the rank low, grows to `cruise`, and then adapts."""

    def __init__(self, step: float, cruise: float, is_absolute: bool) -> None:
        self.step, self._cruise, self._is_absolute = step, cruise, is_absolute
        self._count, self._ratios = 0, list[float]()
        self._anchor: tuple[Floats, Floats] | None = None

    def update(self, W: Floats, U: Floats, gap: float, residual: float) -> None:
        """Note a step: some rows of both sides, its gap, and its dual's relative residual."""
        self._count += 1
        if self._anchor is None and self.step < self._cruise:
            self.step = min(_LARGEST_CHANGE * self.step, self._cruise)
            return
        self._ratios.append(math.log(max(_RESIDUAL_IN_GAPS * gap, 1e-300) / max(residual, 1e-300)))
        if self._anchor is not None:
            if len(self._ratios) < 2 - self._is_absolute + self._count // 8:
                return
            wanted = self._for_even_moves(W - self._anchor[0], U - self._anchor[1])
            if self._is_absolute and self._count < _BOLD_STEPS and wanted > _LEAST_EVENNESS:
                wanted = self._for_absolute()
            self.step *= float(np.clip(math.sqrt(wanted), 1 / _LARGEST_CHANGE, _LARGEST_CHANGE))
        self._anchor, self._ratios = (W.copy(), U.copy()), []

    def _for_absolute(self) -> float:
        """Its dual wanders where many entries fit exactly, so distances moved would mislead."""
        mean = float(np.mean(self._ratios))
        return math.exp(np.clip(mean, -1.4, 1.4)) if abs(mean) > 1 else 1.0

    def _for_even_moves(self, primal: Floats, dual: Floats) -> float:
        moved, pulled = float(np.linalg.norm(primal)), float(np.linalg.norm(dual))
        return pulled / moved / self.step if moved else math.inf if pulled else 1.0
