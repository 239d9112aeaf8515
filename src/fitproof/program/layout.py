"""How a solver's θ relates to the user's coefficients and intercepts."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from fitproof.arrays import LARGEST, Floats, vector
from fitproof.errors import InputError
from fitproof.operators.design import Design
from fitproof.operators.exact import two_product

# So few are multiplied sooner one by one than by NumPy's calls.
_FEW_TERMS = 12


@dataclass(frozen=True, eq=False)
class Layout:
    """θ is some free intercepts, then the coefficients w. The user's are θ[:k] + level - shift·w.

    Attributes
    ----------
    shift
        One row for each intercept: what centring took from the columns.
    start
        The intercepts to start from.
    level
        A part of the intercept that has been moved into the offset.
    is_vector
        Whether the user sees an array of intercepts, and not one number.
    """

    shift: Floats
    start: Floats
    level: float = 0.0
    is_vector: bool = False

    @classmethod
    def of(cls, design: Design, start: float = 0.0, level: float = 0.0) -> "Layout":
        """The layout of a design, with its one intercept or none."""
        count = int(design.intercept)
        return cls(design.shift[None][:count], np.array([start] * count), level)

    @property
    def count(self) -> int:
        return len(self.start)

    @property
    def size(self) -> int:
        return sum(self.shift.shape)

    def pad(self, values: Floats, filler: float) -> Floats:
        """Extend a value for each coefficient with one for each intercept."""
        return np.concatenate([np.full(self.count, filler), values])

    def origin(self) -> Floats:
        """No coefficients, and the intercepts that suit that."""
        return np.concatenate([self.start, np.zeros(self.shift.shape[1])])

    def to_user(self, theta: Floats, tail: Floats | None = None) -> tuple[Floats, Any]:
        """The coefficients and intercept for θ + tail, each rounded once."""
        k = self.count
        extra = np.zeros(k) if tail is None else tail[:k] - self.shift @ tail[k:]
        intercepts = [
            math.fsum([theta[i], self.level, extra[i], *_exact_terms(self.shift[i], -theta[k:])])
            for i in range(k)
        ]
        x = theta[k:] if tail is None else theta[k:] + tail[k:]
        return x, np.array(intercepts) if self.is_vector else sum(intercepts, 0.0)

    def from_user(self, x: Floats, intercept: Any) -> Floats:
        pairs = zip(broadcast_intercepts(intercept, self.count), self.shift, strict=True)
        first = [math.fsum([b, -self.level, *_exact_terms(shift, x)]) for b, shift in pairs]
        return np.concatenate([first, x])

    def changes_to_user(self, changes: Floats) -> Floats:
        """Changes in (intercepts, coefficients) for changes in θ, one a column."""
        k = self.count
        return np.concatenate([changes[:k] - self.shift @ changes[k:], changes[k:]])


def broadcast_intercepts(given: Any, count: int) -> Floats:
    if isinstance(given, float) and abs(given) <= LARGEST:
        return np.array([given] * count)
    intercepts = vector(np.ravel(given), "intercept")
    if len(intercepts) not in (1, count):
        raise InputError(f"intercept has {len(intercepts)} entries, but the problem has {count}.")
    return np.resize(intercepts, count)


def _exact_terms(a: Floats, b: Floats) -> list[float]:
    """Numbers whose exact sum is a·b."""
    used = ((a != 0) & (b != 0)).nonzero()[0]
    if len(used) <= _FEW_TERMS:
        pairs = zip(a[used].tolist(), b[used].tolist(), strict=True)
        return [float(part) for pair in pairs for part in two_product(*pair)]
    return list(np.concatenate(two_product(a[used], b[used])).tolist())
