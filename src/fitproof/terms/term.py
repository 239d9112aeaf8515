"""Terms, their weighted sums, and constraints."""

import math
from abc import abstractmethod
from numbers import Real
from typing import Any

import numpy as np

from fitproof.arrays import LARGEST, Floats, number
from fitproof.errors import InputError
from fitproof.lazy import Abstract
from fitproof.program.program import Piece
from fitproof.program.separable import Separable
from fitproof.terms.labelled import Labelled, Names

Shape = tuple[int, ...]


class Objective:
    """A flat sum of `weight * term`, made with `+`, `-`, `*` and `/`."""

    # Makes a NumPy number on the left defer to __rmul__.
    __array_ufunc__ = None

    def __init__(self, parts: "tuple[tuple[float, Term], ...]") -> None:
        self._parts = parts

    @property
    def parts(self) -> "tuple[tuple[float, Term], ...]":
        return self._parts

    def in_order(self, names: Names | None) -> "Objective":
        """The same sum, for coefficients with these names."""
        if names is None:
            return self
        return Objective(tuple((weight, term.in_order(names)) for weight, term in self.parts))

    def __add__(self, other: Any) -> "Objective":
        if isinstance(other, int) and other == 0:  # Where sum() starts.
            return self
        return Objective(self.parts + as_objective(other, "What is added to a term").parts)

    __radd__ = __add__

    def __neg__(self) -> "Objective":
        return self * -1

    def __sub__(self, other: Any) -> "Objective":
        return self + -as_objective(other, "What is taken from a term")

    def __mul__(self, factor: float) -> "Objective":
        if isinstance(factor, float | int) and 0 <= factor <= LARGEST:
            return Objective(tuple([(float(factor) * w, term) for w, term in self.parts]))
        may_flip = all(term.takes_negative_weight for _, term in self.parts)
        flips = may_flip and isinstance(factor, Real) and factor < 0
        size = number(-factor if flips else factor, f"The weight of {self!r}")
        if size > LARGEST:
            raise InputError(f"The weight of {self!r} is {size:g}, past {LARGEST:g}. Rescale.")
        signed = ((w, *(term.negated() if flips else (1.0, term))) for w, term in self.parts)
        return Objective(tuple((sign * size * w, term) for w, sign, term in signed))

    __rmul__ = __mul__

    def __truediv__(self, divisor: float) -> "Objective":
        return self * (1 / number(divisor, f"The divisor of {self!r}", positive=True))

    def __le__(self, limit: float) -> "Limit":
        return Limit(self, limit)

    def __ge__(self, limit: float) -> "Limit":
        if not all(term.takes_negative_weight for _, term in self.parts):
            raise InputError(
                f"{self!r} >= {limit!r} is not convex. A term can be held only below a number."
            )
        return Limit(-self, -limit)

    def __repr__(self) -> str:
        return " + ".join(_weighted(weight, "*", repr(term)) for weight, term in self.parts)

    def formula(self, intercept: bool) -> str:
        """The sum in mathematical notation."""
        parts = [_weighted(weight, "·", term.formula(intercept)) for weight, term in self.parts]
        return " + ".join(parts)


class Term(Labelled, Objective, Abstract):
    """One loss, penalty or cost: a sum with a single part.

    Attributes
    ----------
    shape
        The shape of the unknown, where this term fixes it.
    """

    shape: Shape | None = None
    takes_negative_weight = False

    def __init__(self) -> None:
        pass

    @property
    def parts(self) -> "tuple[tuple[float, Term], ...]":
        return ((1.0, self),)

    def __repr__(self) -> str:
        return type(self).__name__

    @abstractmethod
    def formula(self, intercept: bool) -> str:
        """The term in mathematical notation."""

    def negated(self) -> "tuple[float, Term]":
        """A sign and a term whose product is minus this one, if it takes a negative weight."""
        return -1.0, self

    def relaxed(self) -> "Term":
        """The convex term that stands in for this one."""
        return self

    def relaxed_within(self, largest: Floats) -> Objective:
        """A convex term that is nowhere above this one while |w| is within `largest`."""
        return self


class Penalty(Term):
    """A term on the coefficients alone."""

    @abstractmethod
    def piece(self, shape: Shape) -> Piece:
        """The term as f(Aw + offset), on the flattened coefficients."""

    def separable(self, shape: Shape) -> Separable | None:
        """The term in the form that the fastest solvers take, if it has that form."""
        return None


class Constraint(Labelled, Abstract):
    """A condition on the answer."""

    shape: Shape | None = None

    @abstractmethod
    def formula(self, intercept: bool) -> str:
        """The condition in mathematical notation."""

    def relaxed(self) -> "Constraint":
        """The convex constraint that stands in for this one."""
        return self

    def __bool__(self) -> bool:
        raise InputError(
            f"{self!r} is a constraint, not a truth value. Write each side of a range apart."
        )


class Limit(Constraint):
    """The constraint `weight * term <= limit`."""

    def __init__(self, objective: Objective, limit: Any) -> None:
        limit = limit.item() if isinstance(limit, np.ndarray) and limit.ndim == 0 else limit
        if not isinstance(limit, Real) or math.isnan(limit):
            raise InputError(f"{objective!r} can be held only below a number, not {limit!r}.")
        if len(objective.parts) != 1 or objective.parts[0][0] == 0:
            raise InputError(f"A limit applies to one term with a weight, not to {objective!r}.")
        self.objective, self.limit = objective, float(limit)
        self.weight, self.term = objective.parts[0]
        self.shape = self.term.shape

    def in_order(self, names: Names | None) -> "Limit":
        return self if names is None else Limit(self.objective.in_order(names), self.limit)

    def formula(self, intercept: bool) -> str:
        return f"{self.objective.formula(intercept)} ≤ {self.limit:g}"

    def __repr__(self) -> str:
        return f"{self.objective!r} <= {self.limit:g}"


def as_objective(value: Any, name: str) -> Objective:
    if isinstance(value, Objective):
        return value
    refuse_class(value, name)
    raise InputError(
        f"{name} must be a loss or a penalty, such as SquaredError(X, y) + 0.5 * L1(), "
        f"not {type(value).__name__}. Constraints go in subject_to=[...]."
    )


def refuse_class(value: Any, name: str) -> None:
    if isinstance(value, type):
        raise InputError(f"{name} is the class {value.__name__}. Call it: {value.__name__}(...).")


def _weighted(weight: float, times: str, text: str) -> str:
    return text if weight == 1 else f"{weight:g} {times} {text}"
