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
_FEW_TERMS = 32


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
        extra = [0.0] * k if tail is None else (tail[:k] - self.shift.dot(tail[k:])).tolist()
        terms = enumerate(_exact_terms(self.shift, -theta[k:]))
        intercepts = [math.fsum([theta[i], self.level, extra[i], *own]) for i, own in terms]
        x = theta[k:] if tail is None else theta[k:] + tail[k:]
        return x, self._shown(np.array(intercepts)) if self.is_vector else sum(intercepts, 0.0)

    def intercepts_of(self, thetas: Floats) -> Floats:
        """The intercepts that `to_user` gives, for each row of θ."""
        k, found = self.count, np.zeros((len(thetas), self.count))
        is_used = thetas[:, k:].any(axis=0)
        for i, shift in enumerate(self.shift):
            used = np.flatnonzero(is_used & (shift != 0))
            own = thetas[:, i : i + 1], np.full((len(thetas), 1), self.level)
            terms = np.concatenate([*own, *two_product(shift[used], -thetas[:, k + used])], axis=1)
            found[:, i] = [*map(math.fsum, terms.tolist())]
        return self._shown(found) if self.is_vector else found.sum(axis=1)

    def _shown(self, intercepts: Floats) -> Floats:
        """The user's intercepts from θ's, along the last axis."""
        return intercepts

    def from_user(self, x: Floats, intercept: Any) -> Floats:
        pairs = zip(
            broadcast_intercepts(intercept, self.count), _exact_terms(self.shift, x), strict=True
        )
        first = [math.fsum([b, -self.level, *terms]) for b, terms in pairs]
        return np.concatenate([first, x])

    def changes_to_user(self, changes: Floats) -> Floats:
        """Changes in (intercepts, coefficients) for changes in θ, one a column."""
        k = self.count
        return np.concatenate([changes[:k] - self.shift.dot(changes[k:]), changes[k:]])


def broadcast_intercepts(given: Any, count: int) -> Floats:
    if isinstance(given, float) and abs(given) <= LARGEST:
        return np.array([given] * count)
    intercepts = vector(np.ravel(given), "intercept")
    if len(intercepts) not in (1, count):
        raise InputError(f"intercept has {len(intercepts)} entries, but the problem has {count}.")
    return np.resize(intercepts, count)


def _exact_terms(A: Floats, b: Floats) -> list[list[float]]:
    """For each row of A, numbers whose exact sum is its product with b."""
    if A.size <= _FEW_TERMS:
        factors, terms = b.tolist(), list[list[Any]]()
        for row in A.tolist():
            terms.append([])
            for a, x in zip(row, factors, strict=True):
                terms[-1] += two_product(a, x) if a and x else ()
        return terms
    used = ((b != 0) & A.any(axis=0)).nonzero()[0]
    return list(np.concatenate(two_product(A.take(used, axis=1), b[used]), axis=1).tolist())
