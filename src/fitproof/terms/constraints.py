"""Constraints on the coefficients. None touches the intercept."""

import math
from abc import abstractmethod
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from fitproof.arrays import Floats, Indices, real_array, row_labels, shared_index, vector
from fitproof.errors import InfeasibleError, InputError
from fitproof.functions.kinked import Piecewise
from fitproof.operators.convert import as_matrix
from fitproof.operators.design import Design
from fitproof.operators.matrix import Matrix
from fitproof.operators.stacked import Stacked
from fitproof.operators.transforms import Transform
from fitproof.program.dust import DUST
from fitproof.program.program import Piece
from fitproof.program.separable import Separable
from fitproof.terms.labelled import Given, Names, by_columns, own_labels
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
    is_row = (
        not isinstance(A, Matrix)
        and not hasattr(A, "matvec")
        and not sparse.issparse(A)
        and real_array(A, "A").ndim == 1
    )
    return as_matrix(np.atleast_2d(A) if is_row else A, "A")


class LinearConstraint(Constraint):
    """lower ≤ A w ≤ upper, row by row. A row with two different ends is in the piece twice.

    Attributes
    ----------
    row_names
        What messages call the rows: the labels of a frame or Series, or a file's names.
    """

    written: str
    row_names: Names | None = None

    def __init__(self, A: Any, **sides: ArrayLike) -> None:
        refuse_class(A, "A")
        shared_index(A=A, **sides)
        self.A = A if isinstance(A, Transform) else _rows(A)
        self._sides = {
            name: np.array(real_array(side, name), float) for name, side in sides.items()
        }
        if isinstance(self.A, Matrix):
            self.shape = (self.A.shape[1],)
            self.ends(self.A.shape[0])
            self._remember(A=by_columns(A), **{name: Given(b, ()) for name, b in sides.items()})
            labelled = [*sides.values(), *[A] * (np.ndim(A) == 2 if hasattr(A, "axes") else 0)]
            labels = (
                own_labels(row_labels(each)) for each in labelled if row_labels(each) is not None
            )
            self.row_names = next(filter(None, labels), None)

    @abstractmethod
    def ends(self, rows: int) -> tuple[Floats, Floats]:
        """The lower and the upper one for each row."""

    def _side(self, name: str, rows: int, open_end: float = np.nan) -> Floats:
        """An entry for each row. Only `open_end` may be infinite."""
        given = self._sides[name]
        side = np.full(rows, given) if given.ndim == 0 else given
        is_open = side == open_end
        return np.where(is_open.ravel(), open_end, vector(np.where(is_open, 0, side), name, rows))

    def matrix(self, shape: Shape) -> Matrix:
        matrix: Matrix = self.A.matrix(shape) if isinstance(self.A, Transform) else self.A
        if (columns := matrix.shape[1]) != math.prod(shape):
            raise InputError(
                f"{self!r}'s A has {columns} columns, but there are {np.prod(shape)} coefficients."
            )
        return matrix

    def sources(self, rows: int) -> Indices:
        """The row of A that each row of the piece comes from."""
        lower, upper = self.ends(rows)
        twice = np.flatnonzero(np.isfinite(lower) & np.isfinite(upper) & (lower < upper))
        return np.append(np.arange(rows), twice)

    def piece(self, shape: Shape) -> Piece:
        matrix = self.matrix(shape)
        rows = matrix.shape[0]
        (lower, upper), sources = self.ends(rows), self.sources(rows)
        for row in np.flatnonzero(lower > upper + DUST * np.abs(upper))[:1]:
            raise InfeasibleError(
                f"No point meets {self!r}: {self.name_of(row)} would be at least {lower[row]:g} "
                f"and at most {upper[row]:g}."
            )
        if len(twice := sources[rows:]):
            matrix = Stacked([Design.of(matrix), Design.of(matrix.rows(twice))])
            upper, lower = np.append(upper, np.full(len(twice), np.inf)), lower[sources]
            lower[twice] = -np.inf
        has_lower, has_upper = np.isfinite(lower), np.isfinite(upper)
        function = Piecewise(np.where(has_lower, -np.inf, 0), np.where(has_upper, np.inf, 0))
        sides = np.where(has_upper, upper, np.where(has_lower, lower, 0))
        return Piece(function, Design.of(matrix), -sides)

    def name_of(self, row: int) -> str:
        return f"row {row}" if self.row_names is None else self.row_names[row]

    def formula(self, intercept: bool) -> str:
        return self.written

    def __repr__(self) -> str:
        return f"{type(self).__name__}(A, {', '.join(self._sides)})"


class _OneSided(LinearConstraint):
    def __init__(self, A: Any, b: ArrayLike) -> None:
        super().__init__(A, b=b)


class Equal(_OneSided):
    """The constraint A w = b.

    Parameters
    ----------
    A : matrix, LinearOperator, transform or one row
        It acts on a matrix unknown's rows laid end to end.
    b : float or array_like
        The right side: one number for all of A's rows, or one for each.
    """

    written = "A w = b"

    def ends(self, rows: int) -> tuple[Floats, Floats]:
        return (b := self._side("b", rows)), b


class AtMost(_OneSided):
    """The constraint A w ≤ b.

    Parameters
    ----------
    A : matrix, LinearOperator, transform or one row
        It acts on a matrix unknown's rows laid end to end.
    b : float or array_like
        The right side: one number for all of A's rows, or one for each. Infinity is no limit.
    """

    written = "A w ≤ b"

    def ends(self, rows: int) -> tuple[Floats, Floats]:
        return np.full(rows, -np.inf), self._side("b", rows, np.inf)


class AtLeast(_OneSided):
    """The constraint A w ≥ b.

    Parameters
    ----------
    A, b
        As for `AtMost`. Minus infinity is no limit.
    """

    written = "A w ≥ b"

    def ends(self, rows: int) -> tuple[Floats, Floats]:
        return self._side("b", rows, -np.inf), np.full(rows, np.inf)


class Between(LinearConstraint):
    """The constraint lower ≤ A w ≤ upper.

    Parameters
    ----------
    A : matrix, LinearOperator, transform or one row
        As for `AtMost`.
    lower, upper : float or array_like
        One number for all of A's rows, or one for each. An infinite one is no limit.
    """

    written = "lower ≤ A w ≤ upper"

    def __init__(self, A: Any, lower: ArrayLike, upper: ArrayLike) -> None:
        super().__init__(A, lower=lower, upper=upper)

    def ends(self, rows: int) -> tuple[Floats, Floats]:
        return self._side("lower", rows, -np.inf), self._side("upper", rows, np.inf)
