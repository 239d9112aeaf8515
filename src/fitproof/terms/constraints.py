"""Constraints on the coefficients. None touches the intercept."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from fitproof.arrays import Floats, real_array, shared_index, vector
from fitproof.errors import InputError
from fitproof.functions.kinked import Piecewise
from fitproof.operators.convert import as_matrix
from fitproof.operators.design import Design
from fitproof.operators.matrix import Matrix
from fitproof.operators.transforms import Transform
from fitproof.program.dust import without_dusty_entries
from fitproof.program.program import Piece
from fitproof.program.separable import Separable
from fitproof.terms.labelled import Given, by_columns
from fitproof.terms.term import Constraint, Shape, refuse_class


class Box(Constraint):
    """The constraint lower ≤ w ≤ upper, which an answer meets exactly.

    Parameters
    ----------
    lower, upper : float or array_like, optional
        One bound for all coefficients, or one for each. None or infinity leaves that side open.
    """

    def __init__(self, lower: ArrayLike | None = None, upper: ArrayLike | None = None) -> None:
        self.lower = _bound(lower, "lower", -np.inf)
        self.upper = _bound(upper, "upper", np.inf)
        self.shape = self.lower.shape or self.upper.shape or None
        self._remember(lower=Given(lower), upper=Given(upper))

    def separable(self, shape: Shape) -> Separable:
        size = math.prod(shape)
        for bound in (self.lower, self.upper):
            if bound.ndim and bound.size != size:
                raise InputError(f"Box has {bound.size} bounds, but there are {size} columns.")
        lower, upper = np.full(size, self.lower.ravel()), np.full(size, self.upper.ravel())
        return replace(Separable.none(size), lower=lower, upper=upper)

    def formula(self, intercept: bool) -> str:
        def side(bound: Floats, name: str, pattern: str) -> str:
            if np.isinf(bound).all():
                return ""
            return pattern.format(name if bound.ndim else f"{float(bound):g}")

        return side(self.lower, "lower", "{} ≤ ") + "w" + side(self.upper, "upper", " ≤ {}")

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.formula(False)})"


class NonNegative(Box):
    """The constraint w ≥ 0."""

    def __init__(self) -> None:
        super().__init__(lower=0)


def _bound(values: Any, side: str, open_end: float) -> Floats:
    bound = np.array(open_end if values is None else real_array(values, f"Box's {side}"), float)
    if np.isnan(bound).any() or (bound == -open_end).any():
        raise InputError(f"Box's {side} holds NaN or {-open_end}. Use {open_end} for no bound.")
    return bound


def _rows(A: Any) -> Matrix:
    is_row = not hasattr(A, "matvec") and not sparse.issparse(A) and real_array(A, "A").ndim == 1
    return without_dusty_entries(as_matrix(np.atleast_2d(A) if is_row else A, "A"))


class LinearConstraint(Constraint):
    """A w against b, row by row."""

    relation: str
    lowest_multiplier: float

    def __init__(self, A: Any, b: ArrayLike) -> None:
        refuse_class(A, "A")
        shared_index(A=A, b=b)
        self.A = A if isinstance(A, Transform) else _rows(A)
        self.b = real_array(b, "b")
        if isinstance(self.A, Matrix):
            self.b, self.shape = self._right_side(self.A.shape[0]), (self.A.shape[1],)
            self._remember(A=by_columns(A), b=Given(b, ()))

    def _right_side(self, rows: int) -> Floats:
        return vector(np.full(rows, self.b) if self.b.ndim == 0 else self.b, "b", rows)

    def piece(self, shape: Shape) -> Piece:
        matrix = self.A.matrix(shape) if isinstance(self.A, Transform) else self.A
        rows, columns = matrix.shape
        if columns != np.prod(shape):
            raise InputError(
                f"{self!r}'s A has {columns} columns, but there are {np.prod(shape)} coefficients."
            )
        function = Piecewise(np.full(rows, self.lowest_multiplier), np.full(rows, np.inf))
        return Piece(function, Design.of(matrix), -self._right_side(rows))

    def formula(self, intercept: bool) -> str:
        return f"A w {self.relation} b"

    def __repr__(self) -> str:
        return f"{type(self).__name__}(A, b)"


class Equal(LinearConstraint):
    """The constraint A w = b.

    Parameters
    ----------
    A : matrix, LinearOperator, transform or one row
        It acts on a matrix unknown's rows laid end to end.
    b : float or array_like
        The right side: one number for all of A's rows, or one for each.
    """

    relation, lowest_multiplier = "=", -np.inf


class AtMost(LinearConstraint):
    """The constraint A w ≤ b.

    Parameters
    ----------
    A : matrix, LinearOperator, transform or one row
        It acts on a matrix unknown's rows laid end to end.
    b : float or array_like
        The right side: one number for all of A's rows, or one for each.
    """

    relation, lowest_multiplier = "≤", 0.0
