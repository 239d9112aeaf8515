"""Penalties on the coefficients. None touches the intercept."""

from abc import abstractmethod
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from fitproof.arrays import Floats, non_negative, vector
from fitproof.terms.separable import Separable
from fitproof.terms.term import Term


class SeparablePenalty(Term):
    """A penalty that adds up over the coefficients, with a factor for each."""

    def __init__(self, factors: ArrayLike | None = None) -> None:
        name = f"{self!r}'s factors"
        self.factors = None if factors is None else non_negative(factors, name, unit="column")

    def _factors(self, size: int) -> Floats:
        if self.factors is None:
            return np.ones(size)
        return vector(self.factors, f"{self!r}'s factors", size, unit="column")

    @abstractmethod
    def separable(self, size: int) -> Separable:
        """The penalty on `size` coefficients."""


class L1(SeparablePenalty):
    """The lasso penalty Σ factor·|w|, which sets coefficients exactly to zero.

    Parameters
    ----------
    factors : array_like, optional
        One for each coefficient; ones by default. A factor of 0 leaves its coefficient free.
    """

    def separable(self, size: int) -> Separable:
        return replace(Separable.none(size), l1=self._factors(size))

    def formula(self, intercept: bool) -> str:
        return "‖w‖₁" if self.factors is None else "Σ factor·|w|"


class SquaredL2(SeparablePenalty):
    """The ridge penalty ‖w‖², or Σ factor·w². It has no ½.

    Parameters
    ----------
    factors : array_like, optional
        One for each coefficient; ones by default. A factor of 0 leaves its coefficient free.
    """

    def separable(self, size: int) -> Separable:
        return replace(Separable.none(size), l2=2 * self._factors(size))

    def formula(self, intercept: bool) -> str:
        return "‖w‖²" if self.factors is None else "Σ factor·w²"
