"""Restarts, and the evidence that they give about the best fit."""

import math
from functools import cached_property
from typing import Any

import numpy as np

from fitproof.arrays import Floats, norm
from fitproof.models.phase.descent import Guess, Misfit
from fitproof.models.phase.distance import phase_distance
from fitproof.models.phase.frame import Frame
from fitproof.models.phase.inputs import Numbers
from fitproof.models.phase.starts import reflected, spectral_start, widened

# Single precision leaves about this much of a misfit.
EXACT = 1e-6
# With more magnitudes than this each start is costly, so fewer are made and fewer must agree.
_LARGE = 20_000
# How far the reflections go, tried in turn: bolder ones leave more traps, and settle more slowly.
_DARING = 0.9, 0.97, 0.8, 0.99
# Enough to rank the starts and to see which agree.
_TOL, _STEPS = 1e-4, 500
# Each further start after an exact fit costs a descent, and is one more chance to meet a twin.
_MOST_CONFIRMATIONS = 8
# With fewer magnitudes to spare than the first, at least the second number of starts is made.
_FEW_SPARE, _THOROUGH = 40, 16


class Restarts:
    """Fits of the amplitudes from many starts, the best first."""

    def __init__(self, frame: Frame, magnitudes: Floats, row_sizes: Floats, seed: int) -> None:
        self.frame, self.sizes = frame, frame.weights * row_sizes
        self.unit = norm(frame.weights * magnitudes) or 1.0
        self.magnitudes = frame.weights * magnitudes / self.unit
        self.spare = max(len(magnitudes) - frame.sensor.unknowns, 1)
        self.is_large = len(magnitudes) > _LARGE
        # A stream of its own cannot repeat a signal or a mask that was drawn with the same seed.
        self.random = np.random.default_rng(seed).spawn(2)[1]
        self.points: list[Guess] = []

    def run(self, restarts: int | None, has_twins: bool) -> None:
        if not self.magnitudes.any():
            self.add(0 * self._guess())
            return
        if restarts is None:
            restarts = 8 if self.is_large else 40
        since_exact = 0
        for attempt in range(restarts + 1):
            self.add(self._start(self.magnitudes, attempt))
            since_exact += self.is_exact
            # An exact fit is sought again, in case another signal fits exactly too.
            if since_exact > (0 if has_twins else _MOST_CONFIRMATIONS):
                break
            # With few magnitudes to spare, noise can favour a wrong signal: look for its rivals.
            is_thorough = self.is_exact or self.spare >= _FEW_SPARE or attempt >= _THOROUGH
            if is_thorough and self.is_confirmed and self.is_striking:
                break

    def add(self, start: Numbers) -> None:
        self.points.append(Misfit(self.frame, self.magnitudes).descend(start, _TOL, _STEPS))
        self.points.sort(key=lambda point: point.misfit)

    def is_spoilt(self, x: Numbers) -> bool:
        """Whether x fits far worse than the best point does."""
        point = Misfit(self.frame, self.magnitudes).at(self.frame.coordinates(x) / self.unit)
        return point.misfit > 10 * self.points[0].misfit

    @property
    def x(self) -> Any:
        return self.unit * self.frame.signal(self.points[0].z)

    @property
    def is_exact(self) -> bool:
        """Whether small rows are fitted as well as large ones."""
        residual = np.abs(self.frame.forward(self.points[0].z)) - self.magnitudes
        return (
            self.frame.sensor.misfit(residual / self.sizes, self.magnitudes / self.sizes) <= EXACT
        )

    @property
    def unexplained(self) -> float:
        """The best fit's relative residual, which a few huge magnitudes cannot make small."""
        residual = np.abs(self.frame.forward(self.points[0].z)) - self.magnitudes
        return self.frame.sensor.misfit(residual, self.magnitudes)

    @property
    def agreeing(self) -> int:
        """The starts that ended at the best signal, as nearly as its misfit can tell."""
        return sum(self._distance(point) <= self._blur for point in self.points)

    @property
    def is_confirmed(self) -> bool:
        return self.agreeing >= (2 if self.is_large else 3)

    @property
    def has_rival(self) -> bool:
        """Whether a quite different signal fits about as well: at least e⁻⁴ times as likely."""
        level = max(self.points[0].misfit * math.exp(4 / self.spare), EXACT)
        far = min(3 * self._blur, 0.7)
        return any(p.misfit <= level and self._distance(p) > far for p in self.points)

    @property
    def is_striking(self) -> bool:
        """Whether the fit is closer than magnitudes with no signal behind them would allow."""
        if self.is_exact:
            return True
        # The logarithm of the two misfits' ratio varies by about 1/√spare.
        return self.points[0].misfit < 0.9 * math.exp(-3 / math.sqrt(self.spare)) * self.chance

    @cached_property
    def chance(self) -> float:
        """The misfit that is reached on the same magnitudes in a shuffled order."""
        misfits = []
        for _ in range(1 if self.is_large else 3):
            shuffled = self.sizes * self.random.permutation(self.magnitudes / self.sizes)
            shuffled /= norm(shuffled)
            point = Misfit(self.frame, shuffled).descend(self._start(shuffled, 1), 1e-2, _STEPS)
            misfits.append(point.misfit)
        return min(misfits)

    @property
    def _blur(self) -> float:
        """About twice the error that noise of the misfit's size would put in the signal."""
        spread = 2 * math.sqrt(self.frame.sensor.unknowns / self.spare)
        return min(max(spread * self.points[0].misfit, 100 * EXACT), 0.35)

    def _distance(self, point: Guess) -> float:
        return phase_distance(point.z, self.points[0].z)

    def _guess(self) -> Any:
        z = self.frame.sensor.random_signal(self.random)
        return z / np.linalg.norm(z)

    def _start(self, magnitudes: Floats, attempt: int) -> Any:
        if attempt == 0:
            return spectral_start(self.frame, magnitudes, self._guess())
        steps = min(60 * attempt, 1000)
        if self.frame.is_orthonormal:
            daring = _DARING[(attempt - 1) % len(_DARING)]
            return reflected(self.frame, magnitudes, self._guess(), steps, daring)
        return widened(self.frame, magnitudes, [self._guess(), self._guess()], min(steps, 200))
