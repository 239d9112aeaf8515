"""Call a user's function, and differentiate it where no gradient is given."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fitproof.arrays import EPS, Floats, real_array
from fitproof.errors import InputError
from fitproof.terms.term import Shape

Function = Callable[[Floats], Any]

# The share of an entry's length at which a central difference's two errors are equal.
_STEP = EPS ** (1 / 3)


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
            self._values = key, self._called(z)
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

    def _called(self, z: Floats) -> Floats:
        given = self._value(z.reshape(self.shape).copy())
        found = np.array(real_array(given, "What Smooth's value returns"), float).ravel()
        self._count = self._count or len(found)
        if not 0 < len(found) == self._count:
            raise InputError(
                f"Smooth's value must always return as many numbers, but gave {len(found)}"
                + f" after {self._count}" * bool(self._count)
                + "."
            )
        return found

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
        here, moved = self.values(z), z.copy()
        jacobian = np.zeros((len(z), len(here)))

        def rise(j: int, step: float) -> Floats:
            if not self.lower[j] <= (at := z[j] + step) <= self.upper[j]:
                return here + np.nan
            moved[j] = at
            change, moved[j] = self._called(moved) - here, z[j]
            return change

        with np.errstate(all="ignore"):
            for j, step in enumerate(((z + self._steps(z)) - z).tolist()):
                if self.lower[j] == self.upper[j]:
                    continue
                up, down = rise(j, step), rise(j, -step)
                jacobian[j] = (up - down) / (2 * step)
                if not np.isfinite(jacobian[j]).all():
                    near, step = (up, step) if np.isfinite(up).all() else (down, -step)
                    jacobian[j] = (4 * near - rise(j, 2 * step)) / (2 * step)
        return jacobian.T
