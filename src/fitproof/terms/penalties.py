"""Convex penalties on the coefficients. None touches the intercept."""

import copy
import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fitproof.arrays import Floats, Indices, non_negative, real_array, shared_index, vector
from fitproof.errors import InputError
from fitproof.functions.kinked import GroupNorm, Piecewise
from fitproof.functions.row_losses import HalfSquare
from fitproof.functions.smooth import RowSum
from fitproof.operators.convert import as_matrix
from fitproof.operators.design import Design
from fitproof.operators.image_gradient import Gradient
from fitproof.operators.matrix import Matrix
from fitproof.operators.sparse import Identity
from fitproof.operators.transforms import DifferenceMatrix, Transform, transform_matrix
from fitproof.program.program import Piece
from fitproof.program.separable import Separable
from fitproof.terms.group_labels import entries_of, group_codes, is_nested
from fitproof.terms.labelled import Given, by_columns
from fitproof.terms.term import Penalty, Shape, refuse_class


class Transformed(Penalty):
    """A penalty on `transform @ w`, or on w itself."""

    offset: Floats | None = None

    def __init__(self, *, transform: Any = None) -> None:
        self.transform: Any = None
        if transform is None:
            return
        refuse_class(transform, "transform")
        self._remember(transform=by_columns(transform))
        if not isinstance(transform, Transform):
            transform = as_matrix(transform, "transform")
        self.transform = transform
        if isinstance(transform, Matrix):
            self.shape = (transform.shape[1],)

    def _take_offset(self, offset: ArrayLike, transform: Any, **others: Given) -> None:
        self.offset = np.array(real_array(offset, f"{self!r}'s offset"), float)
        vector(self.offset.ravel(), f"{self!r}'s offset")
        if transform is None:
            self.shape = self.offset.shape or self.shape
        else:
            shared_index(offset=offset, transform=transform)
        axes = (0,) if transform is None else ()
        self._remember(offset=Given(offset, axes), transform=by_columns(transform), **others)

    def _piece(self, function: Any, matrix: Matrix, rows: Indices | None = None) -> Piece:
        """On these rows, or all."""
        offset, size = self.offset, matrix.shape[0]
        if offset is not None:
            unit = "coefficient" if self.transform is None else "transformed value"
            offset = np.full(size, offset) if offset.ndim == 0 else offset.ravel()
            offset = vector(offset, f"{self!r}'s offset", size, unit)
        if rows is not None:
            matrix, offset = matrix.rows(rows), None if offset is None else offset[rows]
        return Piece(function, Design.of(matrix), offset, is_distance=offset is not None)

    @property
    def is_plain(self) -> bool:
        """Whether it is on w itself."""
        return self.transform is None and self.offset is None

    @property
    def _argument(self) -> str:
        if isinstance(self.transform, Transform):
            moved = f"{self.transform!r}·w"
        else:
            moved = "w" if self.transform is None else "Tw"
        return moved + " + offset" * (self.offset is not None)


class Factored(Transformed):
    """A penalty that adds up over entries, with a factor for each."""

    def __init__(
        self,
        factors: ArrayLike | None = None,
        *,
        transform: Any = None,
        offset: ArrayLike | None = None,
    ) -> None:
        super().__init__(transform=transform)
        self.factors: Floats | None = None
        if factors is None and transform is None and offset is None:
            return
        if np.isscalar(factors):
            raise InputError(
                f"{self!r}'s factors are one for each column. For a weight, write {factors!r} * "
                f"{self!r}()."
            )
        name = f"{self!r}'s factors"
        self.factors = None if factors is None else non_negative(factors, name, unit="column")
        if self.factors is not None and transform is None:
            self.shape = self.factors.shape
        shared_index(factors=factors, transform=transform)
        axes = (0,) if transform is None else ()
        self._remember(factors=Given(factors, axes), transform=by_columns(transform))
        if offset is not None:
            self._take_offset(offset, transform, factors=Given(factors, axes))

    def _factors(self, size: int) -> Floats:
        if self.factors is None:
            return np.ones(size)
        unit = "column" if self.transform is None else "transformed value"
        return vector(self.factors, f"{self!r}'s factors", size, unit)


class L1(Factored):
    """The lasso penalty Σ factor·|w|, which sets coefficients exactly to zero.

    Parameters
    ----------
    factors : array_like, optional
        One for each coefficient; ones by default. A factor of 0 leaves its coefficient free.
    transform : matrix, LinearOperator, Difference, Wavelet or Kronecker, optional
        Penalise `transform @ w` in place of w.
    offset : float or array_like, optional
        Penalise `transform @ w + offset`. So ``offset=-v`` measures the distance from v.
    """

    def separable(self, shape: Shape) -> Separable | None:
        size = math.prod(shape)
        return None if not self.is_plain else Separable.none(size).weighted(l1=self._factors(size))

    def piece(self, shape: Shape) -> Piece:
        matrix = transform_matrix(self.transform, shape)
        factors = self._factors(matrix.shape[0])
        return self._piece(Piecewise(-factors, factors), matrix)

    def formula(self, intercept: bool) -> str:
        return f"‖{self._argument}‖₁" if self.factors is None else f"Σ factor·|{self._argument}|"


class SquaredL2(Factored):
    """The ridge penalty ‖w‖², or Σ factor·w². It has no ½.

    Parameters
    ----------
    factors, transform, offset : optional
        As for `L1`.
    """

    def separable(self, shape: Shape) -> Separable | None:
        size = math.prod(shape)
        return (
            None if not self.is_plain else Separable.none(size).weighted(l2=2 * self._factors(size))
        )

    def piece(self, shape: Shape) -> Piece:
        matrix = transform_matrix(self.transform, shape)
        factors = self._factors(matrix.shape[0])
        rows, factors = None if factors.all() else np.flatnonzero(factors), factors[factors > 0]
        return self._piece(RowSum(HalfSquare(), 0 * factors, 2 * factors), matrix, rows)

    def formula(self, intercept: bool) -> str:
        return f"‖{self._argument}‖²" if self.factors is None else f"Σ factor·({self._argument})²"


class L2(Transformed):
    """The Euclidean norm ‖w‖, not squared.

    Parameters
    ----------
    transform, offset : optional
        As for `L1`.
    """

    def __init__(self, *, transform: Any = None, offset: ArrayLike | None = None) -> None:
        super().__init__(transform=transform)
        if offset is not None:
            self._take_offset(offset, transform)

    def piece(self, shape: Shape) -> Piece:
        matrix = transform_matrix(self.transform, shape)
        return self._piece(GroupNorm(np.zeros(matrix.shape[0], np.intp), np.ones(1)), matrix)

    def formula(self, intercept: bool) -> str:
        return f"‖{self._argument}‖"


class GroupL2(Penalty):
    """The group lasso Σ √size·‖w of the group‖, which sets whole groups exactly to zero.

    Parameters
    ----------
    groups : array_like, or list of lists
        A label for each coefficient, as in ``[0, 0, 1]``; or the positions of each group's columns,
        as in ``[[0, 1], [2]]``, with every column in exactly one group. For a matrix of unknowns,
        a table of its shape holds labels, and a list takes in all of its columns' coefficients.
    """

    def __init__(self, groups: Any) -> None:
        entries = entries_of(groups)
        # What a nested list means depends on the unknown's shape, so it cannot fix that shape.
        if is_nested(entries):
            self.groups = copy.deepcopy(groups if hasattr(groups, "keys") else entries)
        else:
            self.shape = (len(entries),)
            self.groups = group_codes(groups, self.shape)
            self._remember(groups=Given(groups))

    def piece(self, shape: Shape) -> Piece:
        codes = group_codes(self.groups, shape).ravel()
        return Piece(GroupNorm(codes, np.sqrt(np.bincount(codes))), Design.of(Identity(len(codes))))

    def formula(self, intercept: bool) -> str:
        return "Σ √size·‖w_group‖"


class TV(Penalty):
    """Total variation: Σ |diff(w)| for a vector, and Σ √(down² + across²) for an image.

    Differences are forward, and zero at the last row and column. An image's channels, on its last
    axis, share one square root.
    """

    def piece(self, shape: Shape) -> Piece:
        if len(shape) == 1:
            ones = np.ones(max(shape[0] - 1, 0))
            return Piece(Piecewise(-ones, ones), Design.of(DifferenceMatrix(shape, 1)))
        if len(shape) not in (2, 3):
            raise InputError(f"TV takes a vector or an image, not an array of shape {shape}.")
        gradient = Gradient(shape)
        return Piece(
            GroupNorm(gradient.pixels(), np.ones(shape[0] * shape[1])), Design.of(gradient)
        )

    def formula(self, intercept: bool) -> str:
        return "TV(w)"
