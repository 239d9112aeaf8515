"""Terms that count, or that choose: L0 and Binary."""

import math
from dataclasses import replace

import numpy as np

from fitproof.arrays import Floats
from fitproof.functions.nonconvex import Count, ZeroOrOne
from fitproof.operators.design import Design
from fitproof.operators.sparse import Identity
from fitproof.operators.transforms import transform_matrix
from fitproof.program.dust import DUST
from fitproof.program.nonconvex import NonConvexPiece
from fitproof.program.program import Piece
from fitproof.program.separable import Separable
from fitproof.terms.constraints import Box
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


class Binary(Constraint):
    """The constraint that every coefficient is exactly 0 or 1."""

    def piece(self, shape: Shape) -> Piece:
        return NonConvexPiece(ZeroOrOne(), Design.of(Identity(math.prod(shape))))

    def relaxed(self) -> Box:
        return Box(0, 1)

    def formula(self, intercept: bool) -> str:
        return "w ∈ {0, 1}"

    def __repr__(self) -> str:
        return "Binary()"


def binary_bounds(penalty: Separable, skip: int) -> Separable:
    """With the bounds after the first `skip` drawn in to 0 or 1."""
    lower, upper = penalty.lower.copy(), penalty.upper.copy()
    lower[skip:] = np.maximum(np.ceil(lower[skip:] - DUST), 0)
    upper[skip:] = np.minimum(np.floor(upper[skip:] + DUST), 1)
    return replace(penalty, lower=lower, upper=upper)
