"""Call a user's function, and differentiate it where no gradient is given."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from fitproof.arrays import EPS, Floats, real_array
from fitproof.errors import InputError
from fitproof.terms.term import Shape
from fitproof.threads import in_cache

Function = Callable[[Floats], Any]

# The share of an entry's length at which a central difference's two errors are equal.
_STEP = EPS ** (1 / 3)
_NUMBERS, _RETURNED = (float, np.float64), "What Smooth's value returns"


class Evaluations:
    """A function of the flattened coefficients, whose value is a vector.

    The last values and derivatives are kept, since each entry of the vector asks for them.

    Attributes
    ----------
    lower, upper
        The bounds, outside which differences do not call the function.
    extent
        The size of each coefficient at the start.
    """

    def __init__(self, value: Function, gradient: Function | None, shape: Shape) -> None:
        self._value, self._gradient, self.shape = value, gradient, shape
        size = int(np.prod(shape))
        self.lower, self.upper = np.full(size, -np.inf), np.full(size, np.inf)
        self.extent, self._count = np.zeros(size), 0
        self._values: tuple[bytes, Floats] = b"", np.zeros(0)
        self._jacobian: tuple[bytes, Floats] = b"", np.zeros(0)

    @property
    def has_gradient(self) -> bool:
        return self._gradient is not None

    def values(self, z: Floats) -> Floats:
        if (key := z.tobytes()) != self._values[0]:
            self._values = key, self._called([z.copy()])[0]
        return self._values[1]

    def jacobian(self, z: Floats) -> Floats:
        """A row for each entry of the value."""
        if (key := z.tobytes()) != self._jacobian[0]:
            self._jacobian = key, self._given(z) if self.has_gradient else self._differences(z)
        return self._jacobian[1]

    def rounding(self, z: Floats, entry: int) -> Floats:
        """What the rounding of the values leaves in that entry's differences."""
        if self.has_gradient:
            return np.zeros(len(z))
        size = abs(self.values(z)[entry]) + np.abs(self.jacobian(z)[entry]) @ np.abs(z)
        return np.asarray(8 * EPS * size / self._steps(z))

    def _called(self, points: Sequence[Floats]) -> Floats:
        """A row of values for each point. The function may change these."""
        calls = (self._value(z.reshape(self.shape)) for z in points)
        # It may return the same array each time, so each is copied before the next call.
        given = [(v,) if type(v) in _NUMBERS else real_array(v, _RETURNED).flatten() for v in calls]
        sizes = {self._count or len(given[0]), *map(len, given)}
        if len(sizes) > 1 or 0 in sizes:
            counts = " and ".join(map(str, sorted(sizes)))
            raise InputError(
                f"Smooth's value must always return as many numbers, but gave {counts}."
            )
        self._count = sizes.pop()
        return np.array(given, float)

    def _given(self, z: Floats) -> Floats:
        assert self._gradient is not None
        w, count = z.reshape(self.shape), self._count or len(self.values(z))
        found = real_array(self._gradient(w.copy()), "What Smooth's gradient returns")
        rows = (count,) * (count > 1)
        shapes = (*rows, *w.squeeze().shape), (*rows, *z.squeeze().shape)
        if found.squeeze().shape not in shapes:
            wanted = f"w's shape{' for each value' * len(rows)}, {(*rows, *self.shape)}"
            raise InputError(f"Smooth's gradient must return {wanted}, not {found.shape}.")
        return np.array(found, float).reshape(count, len(z))

    def _steps(self, z: Floats) -> Floats:
        """An entry on its way to zero keeps some of its first length, or else of a usual one."""
        usual = min(max(np.abs(z).max(), self.extent.max()), 1.0) or 1.0
        lengths = np.maximum(np.abs(z), 0.1 * np.where(self.extent > 0, self.extent, usual))
        room = self.upper - self.lower
        return np.asarray(np.minimum(_STEP * lengths, np.where(room > 0, room / 4, np.inf)))

    def _differences(self, z: Floats) -> Floats:
        """Central, or to one side and as accurate beside a bound or where the function ends."""
        here, steps = self.values(z), (z + self._steps(z)) - z

        def rises(steps: Floats) -> Floats:
            """NaN for a step of zero, and for one that would leave the bounds."""
            ends, found = z + steps, np.full((len(z), len(here)), np.nan)
            taken = np.flatnonzero((self.lower <= ends) & (ends <= self.upper) & (steps != 0))
            for part in (taken[at] for at in in_cache(len(taken), len(z)) if len(taken)):
                points = np.repeat(z[None], len(part), axis=0)
                points[np.arange(len(part)), part] = ends[part]
                found[part] = self._called(list(points)) - here
            return found

        with np.errstate(all="ignore"):
            up, down = rises(steps), rises(-steps)
            slopes = (up - down) / (2 * steps[:, None])
            if (is_lost := ~np.isfinite(slopes).all(axis=1)).any():
                goes_up = np.asarray(np.isfinite(up).all(axis=1))
                near, steps = np.where(goes_up[:, None], up, down), np.where(goes_up, steps, -steps)
                one_sided = (4 * near - rises(2 * steps * is_lost)) / (2 * steps[:, None])
                slopes[is_lost] = one_sided[is_lost]
                slopes[self.lower == self.upper] = 0
        return np.asarray(slopes.T)
