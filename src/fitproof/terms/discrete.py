"""Terms that count, or that choose: L0, Integer and Binary."""

import math
import reprlib
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from fitproof.arrays import Floats, Mask
from fitproof.errors import InputError
from fitproof.functions.nonconvex import Count, Whole, ZeroOrOne
from fitproof.operators.design import Design
from fitproof.operators.sparse import Identity
from fitproof.operators.transforms import transform_matrix
from fitproof.program.dust import LARGEST_SIZE, are_dust
from fitproof.program.nonconvex import NonConvexPiece
from fitproof.program.program import Piece
from fitproof.program.separable import Separable
from fitproof.terms.constraints import Box
from fitproof.terms.labelled import Given
from fitproof.terms.penalties import L1, Transformed
from fitproof.terms.term import Constraint, Shape, Term


class L0(Transformed):
    """The number of coefficients that are not zero, as a penalty or as ``L0() <= k``.

    Parameters
    ----------
    transform : matrix, LinearOperator, Difference, Wavelet or Kronecker, optional
        Count the entries of `transform @ w`. With ``Difference(1)`` these are w's jumps.
    """

    def piece(self, shape: Shape) -> Piece:
        return NonConvexPiece(Count(), Design.of(transform_matrix(self.transform, shape)))

    def relaxed(self) -> Term:
        return L1(transform=self.transform)

    def relaxed_within(self, largest: Floats) -> Term:
        """Σ |z| / (the largest that |z| can be), which is never above the count."""
        most = transform_matrix(self.transform, largest.shape).absolute_apply(largest.ravel())
        factors = np.divide(1, most, out=np.zeros_like(most), where=most > 0)
        return L1(factors, transform=self.transform)

    def formula(self, intercept: bool) -> str:
        return f"‖{self._argument}‖₀"


class Integer(Constraint):
    """The constraint that coefficients are exactly whole numbers.

    Parameters
    ----------
    which : array_like, optional
        Their positions, counted from 0 along the flattened w, or a mask of True and False with an
        entry for each coefficient. By default, all.
    """

    ends, _set = (-np.inf, np.inf), "ℤ"

    def __init__(self, which: Any = None) -> None:
        is_listed = isinstance(which, Iterable) and not hasattr(which, "shape")
        self.which = None if which is None else np.array(list(which) if is_listed else which)
        if self.which is None:
            return
        if self.which.dtype.kind == "b":
            self.shape = self.which.shape or None
            self._remember(which=Given(which))
        elif self.which.size and (self.which.dtype.kind not in "iu" or self.which.ndim > 1):
            raise InputError(
                f"{type(self).__name__} takes positions such as [0, 2], or a mask of True and "
                f"False, not {reprlib.repr(which)}."
            )

    def mask(self, shape: Shape) -> Mask:
        size, which, name = math.prod(shape), self.which, type(self).__name__
        if which is None:
            return np.ones(size, bool)
        if which.dtype.kind == "b":
            if which.size != size:
                raise InputError(f"{name}'s mask has {which.size} entries for {size} unknowns.")
            return which.ravel()
        places, mask = which.ravel().astype(np.intp), np.zeros(size, bool)
        for place in places[(places < -size) | (places >= size)][:1]:
            raise InputError(f"{name} has position {place}, but they run from 0 to {size - 1}.")
        mask[places] = True
        if mask.sum() < len(places):  # As scipy's integrality=[1, 0, 1] would.
            raise InputError(f"{name} has a position twice. For a mask, write True and False.")
        return mask

    def piece(self, shape: Shape) -> Piece:
        mask = self.mask(shape)
        kind = ZeroOrOne if mask.all() and self.ends == (0, 1) else Whole
        return NonConvexPiece(kind(mask), Design.of(Identity(len(mask))))

    def drawn_in(self, bounds: Separable, shape: Shape) -> Separable:
        """With its unknowns' bounds drawn in to whole numbers. Any intercepts come first."""
        lower, upper, mask = bounds.lower.copy(), bounds.upper.copy(), self.mask(shape)
        at = np.flatnonzero(mask) + len(lower) - len(mask)
        lower[at] = np.maximum(_whole_above(lower[at]), self.ends[0])
        upper[at] = np.minimum(-_whole_above(-upper[at]), self.ends[1])
        return replace(bounds, lower=lower, upper=upper)

    def relaxed_for(self, shape: Shape) -> Box:
        """The bounds that are left without the whole numbers."""
        if self.which is None:
            return Box(*self.ends)
        mask = self.mask(shape).reshape(shape)
        return Box(np.where(mask, self.ends[0], -np.inf), np.where(mask, self.ends[1], np.inf))

    def formula(self, intercept: bool) -> str:
        return f"{'w' if self.which is None else 'some of w'} ∈ {self._set}"

    def __repr__(self) -> str:
        return f"{type(self).__name__}({'' if self.which is None else 'which'})"


class Binary(Integer):
    """The constraint that coefficients are exactly 0 or 1.

    Parameters
    ----------
    which : array_like, optional
        As for `Integer`.
    """

    ends, _set = (0, 1), "{0, 1}"


def _whole_above(ends: Floats) -> Floats:
    """Rounded up, unless only dust lies above a whole number."""
    over = np.modf(ends)[0] % 1
    return np.asarray(
        np.ceil(ends) - ((over > 0) & are_dust(over, np.clip(np.abs(ends), 1, LARGEST_SIZE)))
    )
