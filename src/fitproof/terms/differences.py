"""Call a user's function, and differentiate it where no gradient is given."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from fitproof.arrays import EPS, Floats, Mask, real_array, some
from fitproof.errors import InputError
from fitproof.terms.term import Shape

Function = Callable[[Floats], Any]

# The share of an entry's length at which a central difference's two errors are equal.
_STEP = EPS ** (1 / 3)
# A change below this share of the value is mostly rounding, so longer steps are tried.
_VISIBLE, _LONGER = 1e3 * EPS, (_STEP, 1e-4, 1e-2)
# A second difference above this share of the value asks whether a shorter step would change the
# slope by that share of it.
_BENT, _SKEWED = 1e-7, 1e-4
_BOTH = np.array([[1.0], [-1.0]])
_NUMBERS, _UNDEFINED = (float, np.float64), object()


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
        self._steps: Floats | float = np.inf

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
            with np.errstate(all="ignore"):
                found = (self._given(z), np.inf) if self.has_gradient else self._differences(z)
            self._jacobian, self._steps = (key, found[0]), found[1]
        return self._jacobian[1]

    def rounding(self, z: Floats, entry: int) -> Floats:
        """What the rounding of the values leaves in that entry's differences."""
        size = abs(self.values(z)[entry]) + np.abs(self.jacobian(z)[entry]) @ np.abs(z)
        return np.asarray(8 * EPS * size / self._steps + 0 * z)

    def _tried(self, function: Function, z: Floats) -> Any:
        """`_UNDEFINED` where a function that has worked before fails, as math.log does at 0."""
        try:
            return function(z.reshape(self.shape))
        except (ArithmeticError, ValueError) as error:
            if not self._count or not (isinstance(error, ArithmeticError) or _is_of_domain(error)):
                raise
            return _UNDEFINED

    def _called(self, points: Iterable[Floats]) -> Floats:
        """A row of values for each point. The function may change these."""
        # It may return the same array each time, so each is copied before the next call.
        calls = (self._tried(self._value, z) for z in points)
        given = [(v,) if type(v) in _NUMBERS else self._entries(v) for v in calls]
        sizes = {self._count or len(given[0]), *map(len, given)}
        if len(sizes) > 1 or 0 in sizes:
            counts = " and ".join(map(str, sorted(sizes)))
            raise InputError(
                f"Smooth's value must always return as many numbers, but gave {counts}."
            )
        self._count = sizes.pop()
        return np.array(given, float)

    def _entries(self, value: Any) -> Floats:
        if value is _UNDEFINED:
            return np.full(self._count, np.nan)
        if type(value) is list and all(type(each) in _NUMBERS for each in value):
            return np.array(value)
        return real_array(value, "What Smooth's value returns").flatten()

    def _given(self, z: Floats) -> Floats:
        assert self._gradient is not None
        count = self._count or len(self.values(z))
        if (given := self._tried(self._gradient, z.copy())) is _UNDEFINED:
            return np.full((count, len(z)), np.nan)
        found, rows = real_array(given, "What Smooth's gradient returns"), (count,) * (count > 1)
        shapes = (*rows, *z.reshape(self.shape).squeeze().shape), (*rows, *z.squeeze().shape)
        if found.squeeze().shape not in shapes:
            wanted = f"w's shape{' for each value' * len(rows)}, {(*rows, *self.shape)}"
            raise InputError(f"Smooth's gradient must return {wanted}, not {found.shape}.")
        return np.array(found, float).reshape(count, len(z))

    def _differences(self, z: Floats) -> tuple[Floats, Floats]:
        """The Jacobian, and each unknown's step: long enough to move the value, and no longer."""
        here, room = self.values(z), self.upper - self.lower
        # An entry on its way to zero keeps some of its first length, or else of a usual one.
        usual = min(max(np.abs(z).max(), self.extent.max()), 1.0) or 1.0
        lengths = np.maximum(np.abs(z), 0.1 * np.where(self.extent > 0, self.extent, usual))
        steps = np.minimum(_STEP * lengths, room / 4)
        slopes, bends = self._slopes(z, steps)
        size = np.abs(here) + np.abs(z) @ np.fmax(np.abs(slopes), 0)

        def take(better: Mask, trial: Floats, found: tuple[Floats, Floats]) -> None:
            steps[better], slopes[better], bends[better] = (
                trial[better],
                *(f[better] for f in found),
            )

        def longer(share: float) -> Floats:
            return np.asarray(np.minimum(share * np.maximum(np.abs(z), 1), room / 4))

        moves = np.abs(slopes) * steps[:, None] + bends
        # A function of only some unknowns is usual, and the longest step shows it at once.
        if some(is_idle := ~moves.any(axis=1)):
            trial = longer(_LONGER[-1])
            is_idle &= ~self._rises(z, _BOTH * (trial * is_idle)).any(axis=(0, 2))
            steps[is_idle] = trial[is_idle]
        for share in _LONGER:
            if not some(is_lost := (moves <= _VISIBLE * size).all(axis=1) & ~is_idle):
                break
            if some(is_lost := is_lost & ((trial := longer(share)) > steps)):
                found = self._slopes(z, trial * is_lost)
                take(is_lost & np.isfinite(found[0]).all(axis=1), trial, found)
                moves = np.abs(slopes) * steps[:, None] + bends
        # Far from zero, a share of an entry can be long beside the function's own scale.
        is_long = (bends > _BENT * size).any(axis=1) & (steps > _STEP)
        while some(is_long):
            found = self._slopes(z, steps / 10 * is_long)
            is_long &= (np.abs(found[0] - slopes) * steps[:, None] > _SKEWED * bends).any(axis=1)
            take(is_long, steps / 10, found)
            is_long &= steps > _STEP
        slopes[room == 0] = 0
        return slopes.T, np.where(steps > 0, steps, np.inf)

    def _slopes(self, z: Floats, steps: Floats) -> tuple[Floats, Floats]:
        """For each unknown, the slopes and the size of the second differences. NaN with no step.

        They are central, or to one side and as accurate beside a bound or where the function ends.
        """
        steps = (z + steps) - z
        up, down = self._rises(z, _BOTH * steps)
        slopes, bends = (up - down) / (2 * steps[:, None]), np.abs(up + down)
        if some(is_edge := ~np.isfinite(slopes).all(axis=1) & (steps > 0)):
            goes_up = np.asarray(np.isfinite(up).all(axis=1))
            near, steps = np.where(goes_up[:, None], up, down), np.where(goes_up, steps, -steps)
            far = self._rises(z, 2 * steps * is_edge)
            slopes[is_edge] = ((4 * near - far) / (2 * steps[:, None]))[is_edge]
            bends[is_edge] = np.abs(far - 2 * near)[is_edge]
        return slopes, bends

    def _rises(self, z: Floats, steps: Floats) -> Floats:
        """For one row of steps or several. NaN for one that is zero, or would leave the bounds."""
        here, ends = self.values(z), z + steps
        found = np.full((*steps.shape, len(here)), np.nan)
        is_taken = (self.lower <= ends) & (ends <= self.upper) & (steps != 0)

        def points() -> Iterator[Floats]:
            for entry, end in zip(is_taken.nonzero()[-1].tolist(), taken, strict=True):
                point = z.copy()
                point[entry] = end
                yield point

        if taken := ends[is_taken].tolist():
            found[is_taken] = self._called(points()) - here
        return found


def _is_of_domain(error: Exception) -> bool:
    """Whether it is the math module's, in the words of Python up to 3.13 or of later ones."""
    return str(error).startswith(("math domain error", "expected a "))
