"""Terms, and their weighted sums."""

from abc import ABC, abstractmethod
from typing import Any

from fitproof.arrays import number
from fitproof.errors import InputError


class Objective:
    """A flat sum of `weight * term`, made with `+`, `*` and `/`."""

    # Makes a NumPy number on the left defer to __rmul__.
    __array_ufunc__ = None

    def __init__(self, parts: "tuple[tuple[float, Term], ...]") -> None:
        self._parts = parts

    @property
    def parts(self) -> "tuple[tuple[float, Term], ...]":
        return self._parts

    def __add__(self, other: Any) -> "Objective":
        if isinstance(other, int) and other == 0:  # Where sum() starts.
            return self
        return Objective(self.parts + as_objective(other, "What is added to a term").parts)

    __radd__ = __add__

    def __mul__(self, factor: float) -> "Objective":
        factor = number(factor, f"The weight of {self!r}")
        return Objective(tuple((factor * weight, term) for weight, term in self.parts))

    __rmul__ = __mul__

    def __truediv__(self, divisor: float) -> "Objective":
        return self * (1 / number(divisor, f"The divisor of {self!r}", positive=True))

    def __repr__(self) -> str:
        return " + ".join(_weighted(weight, "*", repr(term)) for weight, term in self.parts)

    def formula(self, intercept: bool) -> str:
        """The sum in mathematical notation."""
        parts = [_weighted(weight, "·", term.formula(intercept)) for weight, term in self.parts]
        return " + ".join(parts)


class Term(Objective, ABC):
    """One loss or penalty: a sum with a single part."""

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


def as_objective(value: Any, name: str) -> Objective:
    if isinstance(value, Objective):
        return value
    if isinstance(value, type) and issubclass(value, Term):
        raise InputError(f"{name} is the class {value.__name__}. Call it: {value.__name__}(...).")
    raise InputError(
        f"{name} must be a loss or a penalty, such as SquaredError(X, y) + 0.5 * L1(), "
        f"not {type(value).__name__}. Constraints go in subject_to=[...]."
    )


def _weighted(weight: float, times: str, text: str) -> str:
    return text if weight == 1 else f"{weight:g} {times} {text}"
