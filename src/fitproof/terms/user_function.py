"""A user's own differentiable function, and the check of its gradient."""

import math
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from fitproof.arrays import EPS, Floats
from fitproof.errors import InputError
from fitproof.functions.nonconvex import Curved
from fitproof.operators.design import Design
from fitproof.operators.sparse import Identity
from fitproof.program.nonconvex import NonConvexPiece
from fitproof.program.program import Piece
from fitproof.program.separable import Separable
from fitproof.terms.differences import Evaluations, Function
from fitproof.terms.term import Penalty, Shape, Term

# Up to this many entries of a gradient are checked one by one; more, along random directions.
_ENTRIES_CHECKED = 40
# Almost any one direction shows a wrong entry. The others are for an entry that is small in it.
_DIRECTIONS_CHECKED = 5
# The check's steps span ten decades, so from this share of a length they still reach its own.
_SHORT = 1e-4


class Smooth(Penalty):
    """A differentiable function of your own, convex or not. Solving needs `start`.

    It may be subtracted, and held above, below or equal to a number. As a constraint it may give a
    vector, each entry of which is held to the number, or to its own.

    Parameters
    ----------
    value : callable
        Takes a copy of w, in the shape of `start`, and gives a number: NaN or infinity where the
        function is not defined.
    gradient : callable, optional
        Takes the same, and gives an array of that shape, or one for each entry of a vector. It is
        checked against differences of `value`, at the start and at the answer. Without it, central
        differences stand in, at two calls of `value` for each coefficient.
    """

    takes_negative_weight = may_be_vector = True

    def __init__(self, value: Function, gradient: Function | None = None) -> None:
        for name, given in (
            ("value", value),
            ("gradient", value if gradient is None else gradient),
        ):
            if not callable(given):
                raise InputError(f"Smooth's {name} must be a function of w, not {given!r}.")
        self.value, self.gradient, self._sign = value, gradient, 1.0

    def negated(self) -> tuple[float, Term]:
        opposite = Smooth(self.value, self.gradient)
        opposite._sign = -self._sign
        return 1.0, opposite

    def relaxed(self) -> Term:
        raise InputError("Smooth has no convex stand-in. Solve the problem as it is.")

    def piece(self, shape: Shape) -> Piece:
        function = UserFunction(Evaluations(self.value, self.gradient, shape), self._sign)
        return NonConvexPiece(function, Design.of(Identity(math.prod(shape))))

    def formula(self, intercept: bool) -> str:
        return "-" * (self._sign < 0) + "f(w)"

    def __repr__(self) -> str:
        return "-" * (self._sign < 0) + "Smooth"


@dataclass(frozen=True, eq=False)
class UserFunction(Curved):
    """sign·(a user's function) on the flattened coefficients; or one `entry` of it, if a vector."""

    source: Evaluations
    sign: float
    entry: int | None = None

    def value(self, z: Floats) -> float:
        values = self.source.values(z)
        if self.entry is None and len(values) != 1:
            raise InputError(
                f"Smooth's value must return one number, not {len(values)}. Only as a constraint "
                "by itself may it give a vector."
            )
        return self.sign * values.item(self.entry or 0)

    def gradient(self, z: Floats) -> Floats:
        return np.asarray(self.sign * self.source.jacobian(z)[self.entry or 0])

    def gradient_rounding(self, z: Floats) -> Floats:
        return self.source.rounding(z, self.entry or 0)

    def check(self, z: Floats, bounds: Separable, where: str) -> None:
        """Raise InputError unless the gradient at z agrees with differences of the value."""
        largest = max(float(np.abs(z).max()), 1.0)
        # An entry near zero may be the dust of an ordinary one, too short a step to see a change.
        lengths = np.where(np.abs(z) < _SHORT * largest, largest, np.abs(z))
        by_entry = len(z) <= _ENTRIES_CHECKED
        random = np.random.default_rng(0).standard_normal
        ways = np.eye(len(z)) if by_entry else random((_DIRECTIONS_CHECKED, len(z)))
        for j, way in enumerate(ways):
            if (slopes := self._disagreement(z, way * lengths, bounds)) is None:
                continue
            claimed, measured = self.sign * np.array(slopes) / (lengths[j] if by_entry else 1)
            entry = ", ".join(map(str, np.unravel_index(j, self.source.shape)))
            raise InputError(
                f"Smooth's gradient does not match its value at {where}: "
                f"{f'for w[{entry}]' if by_entry else 'along one direction'} it gives "
                f"{claimed:.6g}, but differences of the value give {measured:.6g}. Correct it."
            )

    def _disagreement(self, z: Floats, way: Floats, bounds: Separable) -> Floats | None:
        """The slope claimed and the slope measured, if differences settle on another one."""
        found = []
        for step in 10.0 ** -np.arange(3, 14):
            ends = bounds.project(z - step * way), bounds.project(z + step * way)
            span = (ends[1] - ends[0]) / (2 * step)
            values = np.array([self.value(end) for end in ends])
            slopes = np.array([self.gradient(end) @ span for end in ends])
            claimed, measured = slopes.mean(), (values[1] - values[0]) / (2 * step)
            # Differences reach five digits at some step, and a slip in a formula shows in the
            # first.
            if abs(claimed - measured) <= 1e-5 * abs(measured):
                return None
            # The value may have been rounded to single precision, or be a difference itself.
            unit = 1e-7 if (values == values.astype(np.float32)).all() else 100 * EPS
            doubt = np.ptp(slopes) + unit * np.abs(values).max() / step
            if math.isfinite(claimed + measured + doubt) and values[0] != values[1]:
                found.append((claimed, measured, doubt))
            elif not found and values[0] == values[1] and abs(claimed) > 1e3 * doubt:
                found += [(claimed, measured, doubt)] * 2
        settled = [(abs(a[1] - b[1]) + a[2] + b[2], *b[:2]) for a, b in pairwise(found)]
        doubt, claimed, measured = min(settled, default=(math.inf, 0.0, 0.0))
        # To refuse a right gradient is worse than to miss a slight error, hence the margins.
        return np.array([claimed, measured]) if abs(claimed - measured) > 10 * doubt else None
