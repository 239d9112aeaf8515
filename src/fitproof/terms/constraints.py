"""Constraints on the coefficients. None touches the intercept."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fitproof.arrays import Floats, real_array
from fitproof.errors import InputError
from fitproof.terms.separable import Separable


class Box:
    """The constraint lower ≤ w ≤ upper, which an answer meets exactly.

    Parameters
    ----------
    lower, upper : float or array_like, optional
        One bound for all coefficients, or one for each. None or infinity leaves that side open.
    """

    def __init__(self, lower: ArrayLike | None = None, upper: ArrayLike | None = None) -> None:
        self.lower = _bound(lower, "lower", -np.inf)
        self.upper = _bound(upper, "upper", np.inf)

    def separable(self, size: int) -> Separable:
        for bound in (self.lower, self.upper):
            if bound.ndim and bound.size != size:
                raise InputError(f"Box has {bound.size} bounds, but there are {size} columns.")
        lower, upper = np.full(size, self.lower.ravel()), np.full(size, self.upper.ravel())
        return replace(Separable.none(size), lower=lower, upper=upper)

    def formula(self) -> str:
        def side(bound: Floats, name: str, pattern: str) -> str:
            if np.isinf(bound).all():
                return ""
            return pattern.format(name if bound.ndim else f"{float(bound):g}")

        return side(self.lower, "lower", "{} ≤ ") + "w" + side(self.upper, "upper", " ≤ {}")

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.formula()})"


class NonNegative(Box):
    """The constraint w ≥ 0."""

    def __init__(self) -> None:
        super().__init__(lower=0)


def _bound(values: Any, side: str, open_end: float) -> Floats:
    bound = np.array(open_end if values is None else real_array(values, f"Box's {side}"), float)
    if np.isnan(bound).any() or (bound == -open_end).any():
        raise InputError(f"Box's {side} holds NaN or {-open_end}. Use {open_end} for no bound.")
    return bound
