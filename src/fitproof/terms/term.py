"""Terms, their weighted sums, and constraints."""

import math
from abc import abstractmethod
from collections.abc import Callable
from numbers import Real
from typing import Any

import numpy as np

from fitproof.arrays import LARGEST, Floats, number, real_array
from fitproof.errors import InputError
from fitproof.lazy import Abstract
from fitproof.program.program import Piece
from fitproof.program.separable import Separable
from fitproof.terms.labelled import Labelled, Names

Shape = tuple[int, ...]

_SIGNS = (
    "A loss or a penalty is minimised, held below a limit, or subtracted from what is maximised. "
    "For Entropy it is the other way round."
)


class Objective:
    """A flat sum of `weight * term` and a constant, made with `+`, `-`, `*` and `/`."""

    # Makes a NumPy number on the left defer to __rmul__.
    __array_ufunc__ = None
    constant = 0.0

    def __init__(self, parts: "tuple[tuple[float, Term], ...]", constant: float = 0.0) -> None:
        self._parts, self.constant = parts, constant

    @property
    def parts(self) -> "tuple[tuple[float, Term], ...]":
        return self._parts

    def in_order(self, names: Names | None) -> "Objective":
        """The same sum, for coefficients with these names."""
        if names is None:
            return self
        return Objective(tuple((w, term.in_order(names)) for w, term in self.parts), self.constant)

    @property
    def is_convex_sum(self) -> bool:
        """Whether each term has a sign that it can be minimised with."""
        return all(term.takes_weight(weight) for weight, term in self.parts)

    def __add__(self, other: Any) -> "Objective":
        added = _as_sum(other, "What is added to a term")
        return Objective(self.parts + added.parts, self.constant + added.constant)

    __radd__ = __add__

    def __neg__(self) -> "Objective":
        return self * -1

    def __sub__(self, other: Any) -> "Objective":
        return self + -_as_sum(other, "What is taken from a term")

    def __rsub__(self, other: Any) -> "Objective":
        return (-self).__add__(other)

    def __mul__(self, factor: float) -> "Objective":
        if isinstance(factor, float | int) and 0 <= factor <= LARGEST:
            parts = tuple([(float(factor) * w, term) for w, term in self.parts])
            return Objective(parts, factor * self.constant)
        flips = isinstance(factor, Real) and factor < 0
        size = number(-factor if flips else factor, f"The weight of {self!r}")
        if size > LARGEST:
            raise InputError(f"The weight of {self!r} is {size:g}, past {LARGEST:g}. Rescale.")
        signed = ((w, *(term.negated() if flips else (1.0, term))) for w, term in self.parts)
        parts = tuple((sign * size * w, term) for w, sign, term in signed)
        return Objective(parts, float(factor) * self.constant)

    __rmul__ = __mul__

    def __truediv__(self, divisor: float) -> "Objective":
        return self * (1 / number(divisor, f"The divisor of {self!r}", positive=True))

    def __le__(self, limit: Any) -> "Limit":
        return Limit(self - limit, 0) if isinstance(limit, Objective) else Limit(self, limit)

    def __ge__(self, limit: Any) -> "Limit":
        if isinstance(limit, Objective):
            return limit <= self
        if not (opposite := -self).is_convex_sum:
            raise InputError(
                f"{self!r} >= {limit!r} is not convex. A term can be held only below a number."
            )
        return Limit(opposite, -_sides(self, limit))

    def __eq__(self, limit: Any) -> "Limit":  # type: ignore[override]
        if not isinstance(limit, Real | np.ndarray | list | tuple):
            return NotImplemented
        return Limit(self, limit, is_equality=True)

    __hash__ = object.__hash__

    def __repr__(self) -> str:
        return self._written("*", repr)

    def formula(self, intercept: bool) -> str:
        """The sum in mathematical notation."""
        return self._written("·", lambda term: term.formula(intercept))

    def _written(self, times: str, text: "Callable[[Term], str]") -> str:
        parts = [_weighted(weight, times, text(term)) for weight, term in self.parts]
        return " + ".join(parts + [f"{self.constant:g}"] * bool(self.constant))


class Term(Labelled, Objective, Abstract):
    """One loss, penalty or cost: a sum with a single part.

    Attributes
    ----------
    shape
        The shape of the unknown, where this term fixes it.
    may_be_vector
        Whether it can stand for several constraints at once.
    """

    shape: Shape | None = None
    takes_negative_weight = may_be_vector = False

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

    def takes_weight(self, weight: float) -> bool:
        """Whether weight·term can be minimised."""
        return weight >= 0 or self.takes_negative_weight

    def negated(self) -> "tuple[float, Term]":
        """A sign and a term whose product is minus this one."""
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

    @property
    def terms(self) -> list[Term]:
        """Those that it holds to a limit."""
        return []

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
    """The constraint `Σ weight * term <= limit`, or `== limit`. A constant joins the limit."""

    def __init__(self, objective: Objective, limit: Any, is_equality: bool = False) -> None:
        parts = tuple(part for part in objective.parts if part[0])
        if not parts:
            raise InputError(f"A limit applies to a term with a weight, not to {objective!r}.")
        self.objective, self.is_equality = Objective(parts), is_equality
        self.limit = _sides(self.objective, limit) - objective.constant
        if not (is_equality or self.objective.is_convex_sum):
            raise InputError(f"{self!r} is not convex. {_SIGNS}")
        if is_equality and not np.isfinite(self.limit).all():
            raise InputError(f"{self!r} needs a finite number.")
        self.shape = next(filter(None, (term.shape for term in self.terms)), None)

    @property
    def terms(self) -> list[Term]:
        return [term for _, term in self.objective.parts]

    @property
    def sole(self) -> tuple[float, Term] | None:
        """The weight and the term, if there is only one and it is held below the limit."""
        parts = self.objective.parts
        return parts[0] if len(parts) == 1 and not self.is_equality else None

    def in_order(self, names: Names | None) -> "Limit":
        if names is None:
            return self
        return Limit(self.objective.in_order(names), self.limit, self.is_equality)

    def formula(self, intercept: bool) -> str:
        return f"{self.objective.formula(intercept)} {'≤='[self.is_equality]} {self._side()}"

    def _side(self, sign: int = 1) -> str:
        return "b" if np.ndim(self.limit) else f"{sign * self.limit + 0.0:g}"

    @property
    def is_floor(self) -> bool:
        """Whether it reads best with its signs changed, as ``Linear(c) >= 1`` was written."""
        return not self.is_equality and all(weight < 0 for weight, _ in self.objective.parts)

    def __repr__(self) -> str:
        if self.is_floor:
            return f"{-self.objective!r} >= {self._side(-1)}"
        return f"{self.objective!r} {'==' if self.is_equality else '<='} {self._side()}"


def _sides(objective: Objective, limit: Any) -> Any:
    """A number; or several, for a term that may be a vector."""
    limit = limit.item() if isinstance(limit, np.ndarray) and limit.ndim == 0 else limit
    if isinstance(limit, Real) and not math.isnan(limit):
        return float(limit)
    may_be_vector = len(objective.parts) == 1 and objective.parts[0][1].may_be_vector
    if may_be_vector and np.ndim(limit) and not np.isnan(real_array(limit, "A limit")).any():
        return np.array(limit, float).ravel()
    raise InputError(f"{objective!r} can be held only below a number, not {limit!r}.")


def _as_sum(value: Any, name: str) -> Objective:
    if not isinstance(value, Real) or isinstance(value, bool):
        return as_objective(value, name)
    if not abs(constant := float(value)) <= LARGEST:
        raise InputError(f"{name} must be a finite number, not {value!r}.")
    return Objective((), constant)


def require_convex_sum(objective: Objective) -> None:
    """Refuse to minimise a term with the wrong sign."""
    for weight, term in objective.parts:
        if not term.takes_weight(weight):
            raise InputError(
                f"The weight of {term!r} has the wrong sign, so there may be no best answer. "
                + _SIGNS
            )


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
    return text if weight == 1 else f"-{text}" if weight == -1 else f"{weight:g} {times} {text}"
