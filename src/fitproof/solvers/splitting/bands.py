"""Primal-dual steps on ½ Σ stiffness·x² - image·x + weight·TV(x), in bands of rows on threads."""

import math
from collections.abc import Iterator
from itertools import islice, pairwise

import numpy as np

from fitproof.arrays import Floats
from fitproof.program.program import Program
from fitproof.program.variation import Variation
from fitproof.threads import map_threads, own_threads, split, sum_threads

# A step carries news one row, so bands that overlap by this many rows take as many steps alone.
STEPS_PER_ROUND = 12
# The share of the loss's strong convexity that the steps count on.
_CONVEXITY = 0.4

Steps = Iterator[tuple[float, float, float]]


def schedule(tau: float, convexity: float = _CONVEXITY) -> Steps:
    """The dual step, primal step and momentum. The two steps multiply to 1 / ‖D‖²."""
    while True:
        momentum = 1 / math.sqrt(1 + 2 * convexity * tau)
        yield 1 / (8 * tau), tau, momentum
        tau *= momentum


def not_in_bands(program: Program) -> str | None:
    """Why the steps cannot take a program's penalties and bounds."""
    h = program.penalty
    if Variation.of(program) is None:
        return "it is for one total-variation penalty on an image"
    if h.has_l1 or h.has_l2:
        return "it handles no other penalty"
    is_even = (h.lower == h.lower[0]).all() and (h.upper == h.upper[0]).all()
    return None if is_even else "the bounds differ between pixels"


class Bands:
    """The image cut into overlapping bands of rows, one for each thread.

    Images come and go flat, in the order of the coefficients. The stiffness is 1 unless given.
    """

    def __init__(
        self,
        variation: Variation,
        bounds: tuple[float, float] = (-math.inf, math.inf),
        stiffness: Floats | None = None,
    ) -> None:
        self._terms, self._shape = (variation.weight, variation.isotropic, *bounds), variation.shape
        height, self._width, channels = variation.shape
        with own_threads() as count:
            owned = split(height, min(count, height // (8 * STEPS_PER_ROUND)))
        # One row more than the steps spoil, for the gap to read.
        self._edge = edge = STEPS_PER_ROUND + 1
        self._rows = [slice(max(at.start - edge, 0), min(at.stop + edge, height)) for at in owned]
        self._own = [
            slice(min(at.start, edge), min(at.start, edge) + at.stop - at.start) for at in owned
        ]
        shapes = [(at.stop - at.start, channels, self._width) for at in self._rows]
        self._states = [np.zeros((4, *shape)) for shape in shapes]
        self._images = [np.empty(shape) for shape in shapes]
        self._stiffness = [np.empty((0, 0, 0))] * len(shapes)
        if stiffness is not None:
            self._stiffness = [band.copy() for band in self._cut(stiffness)]

    def _cut(self, flat: Floats) -> list[Floats]:
        whole = flat.reshape(self._shape).transpose(0, 2, 1)
        return [whole[rows] for rows in self._rows]

    def aim(self, image: Floats, start: Floats) -> None:
        """Set a new image and a start. The duals stay."""
        for k, (target, x) in enumerate(zip(self._cut(image), self._cut(start), strict=True)):
            self._images[k][:], self._states[k][:2] = target, x

    def take_duals(self, other: "Bands") -> None:
        for own, state in zip(self._states, other._states, strict=True):
            own[2:] = state[2:]

    def advance(self, steps: Steps, rounds: int = 1) -> None:
        from fitproof.kernels import denoise

        def of_band(k: int) -> None:
            state, image, stiffness = self._states[k], self._images[k], self._stiffness[k]
            denoise.advance(state, image, stiffness, table, *self._terms, np.empty(self._width))

        edge = self._edge
        for _ in range(rounds):
            table = np.array(list(islice(steps, STEPS_PER_ROUND)))
            map_threads(of_band, range(len(self._states)))
            for upper, lower in pairwise(self._states):
                upper[:, -edge:] = lower[:, edge : 2 * edge]
                lower[:, :edge] = upper[:, -2 * edge : -edge]

    def measure(self) -> Floats:
        """The objective ½‖x - image‖² + weight·TV(x) and its duality gap, at a stiffness of 1."""
        from fitproof.kernels import denoise

        def of_band(k: int) -> Floats:
            band = self._states[k], self._images[k], self._own[k].start, self._own[k].stop
            return np.array(denoise.measure(*band, *self._terms, np.empty(self._width)))

        return np.asarray(sum_threads(of_band, range(len(self._states))))

    def pixels(self) -> Floats:
        return self._gather(slice(0, 1)).ravel()

    def duals(self) -> Floats:
        """In the order of the penalty's rows."""
        duals, is_isotropic = self._gather(slice(2, 4)), self._terms[1]
        return duals.ravel() if is_isotropic else np.append(duals[0, :-1], duals[1, :, :-1])

    def _gather(self, fields: slice) -> Floats:
        """These fields of the state, each as (height, width, channels)."""
        parts = [state[fields, own] for state, own in zip(self._states, self._own, strict=True)]
        return np.concatenate(parts, axis=1).transpose(0, 1, 3, 2)
