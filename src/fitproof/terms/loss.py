"""What every loss shares: its data, row weights and offset."""

import copy
import math
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from fitproof.arrays import (
    LARGEST,
    SMALLEST,
    Floats,
    Indices,
    every,
    largest,
    non_negative,
    real_array,
    row_labels,
    shared_index,
    some,
    vector,
)
from fitproof.display.language import say
from fitproof.errors import InputError
from fitproof.functions.smooth import RowSum
from fitproof.operators.blocks import Block, dask_blocks
from fitproof.operators.chosen_rows import ChosenRows, is_large, uncopied
from fitproof.operators.chunked import Chunked, is_dask
from fitproof.operators.coded import CodedMatrix, Codes
from fitproof.operators.convert import TwoSided, as_matrix, column_names
from fitproof.operators.dense import DenseMatrix
from fitproof.operators.design import Design
from fitproof.operators.implicit import ImplicitMatrix
from fitproof.operators.matrix import Matrix
from fitproof.operators.memory import cannot_stream
from fitproof.operators.sparse import Identity, SparseMatrix
from fitproof.operators.triangular import DATA_ROUNDING
from fitproof.program.layout import Layout
from fitproof.program.point import SmoothLoss
from fitproof.program.program import Piece
from fitproof.terms.term import Shape, Term
from fitproof.threads import split

# So many parts would make up all the rows.
_SCORED_PARTS = 12


class Loss(Term):
    """A loss on the predictions X w + intercept + offset.

    Attributes
    ----------
    shape : tuple of int
        The shape of the unknown.
    names : tuple of str or None
        The columns' names, for messages. A data frame supplies them.
    entries : pandas Index or None
        With no X, the labels of y, which are the coefficients' too.
    """

    shape: tuple[int, ...]
    matrix: Matrix
    # Whether thresholds or a baseline are there whether or not an intercept is asked for.
    has_own_intercepts = False
    # The chunks of a Dask array that each pass reads again. The loss's own rows are then only a
    # few.
    blocks: Chunked | None = None
    is_summary = False
    entries: Any = None

    def __init__(
        self,
        X: Any,
        y: ArrayLike,
        *,
        weights: ArrayLike | None = None,
        offset: ArrayLike | None = None,
    ) -> None:
        shared_index(X=X, y=y, weights=weights, offset=offset)
        names = column_names(X)
        if is_dask(X):
            X, y, weights, offset = self._from_dask(dask_blocks(X, y, weights, offset), X)
        if X is None:
            self.shape, self.entries = real_array(y, "y").shape, row_labels(y)
            if 0 in self.shape:
                raise InputError(f"y is empty: its shape is {self.shape}.")
            y, weights, offset = (_flat(values, self.shape) for values in (y, weights, offset))
            self.matrix = Identity(np.size(y))
        else:
            self.matrix = as_matrix(X)
            self.shape, image = _shapes(X, self.matrix, y)
            y, weights, offset = (_flat(values, image) for values in (y, weights, offset))
        n = self.matrix.shape[0]
        self.names = names
        self.weights = None if weights is None else _weights(weights, n)
        self.offset = None if offset is None else vector(offset, "offset", n)
        self.y = self._target(y)

    def _from_dask(self, blocks: Chunked, X: Any) -> tuple[Any, Any, Any, Any]:
        """Rows to stand in for a Dask array's."""
        size = 8.0 * math.prod(X.shape if hasattr(X, "chunks") else (len(X), len(X.columns)))
        raise InputError(
            f"{cannot_stream(repr(self), size)} Call X.compute() first. SquaredError, Logistic "
            "and Poisson take Dask arrays."
        )

    @staticmethod
    def function_of(block: Block) -> RowSum:
        """For a loss with `blocks`: one block's part of it."""
        raise NotImplementedError

    def _target(self, y: ArrayLike) -> Floats:
        """Check y, and put it in the form that the loss works with."""
        return vector(y, "y", self.matrix.shape[0])

    @property
    def strata(self) -> Floats | None:
        """The classes that each fold of cross-validation should share evenly."""
        return None

    @property
    def total_weight(self) -> float:
        return float(len(self.y) if self.weights is None else self.weights.sum())

    def name_of(self, coefficient: int) -> str:
        return f"column {coefficient}" if self.names is None else self.names[coefficient]

    def weight_of(self, rows: Indices) -> float:
        return float(len(rows) if self.weights is None else self.weights[rows].sum())

    def spread(self) -> Floats:
        """Each column's standard deviation, with divisor n; zero where rounding explains it."""
        design = Design.of(self.matrix, True, self.weights)
        weights = np.ones(len(self.y)) if self.weights is None else self.weights
        squares = design.squared_norms(self.weights)[1:] / weights.sum()
        means = design.adjoint(weights)[1:] / weights.sum()
        variances = squares - means**2
        noise = DATA_ROUNDING * (squares + DATA_ROUNDING * design.shift**2)
        return np.sqrt(np.where(variances > noise, variances, 0))

    def scored_parts(self, test: Indices) -> list[Indices]:
        """Held-out rows in parts whose losses add up, each small enough to copy."""
        if not (isinstance(self.matrix, DenseMatrix | ChosenRows) and is_large(self.matrix)):
            return [test]
        test = test if self.weights is None else test[self.weights[test] > 0]
        return [test[at] for at in split(len(test), -(-_SCORED_PARTS * len(test) // len(self.y)))]

    def scorer(
        self, train: Indices, test: Indices, intercept: bool
    ) -> Callable[[Floats, Floats], Floats]:
        """The loss on held-out rows, from the saturated model, for answers that come one a row."""
        bound, layout = self.rows(test).bind(intercept, shared=True)

        def score(x: Floats, intercepts: Floats) -> Floats:
            thetas = np.hstack([intercepts - layout.level + x @ layout.shift.T, x])
            if isinstance(bound, Piece):
                return np.array([bound.value_at(theta) for theta in thetas])
            return bound.function.evaluate_each(bound.predictors(thetas))[0]

        return score

    def rows(self, rows: Indices) -> Self:
        """The same loss on these rows."""
        if self.is_summary:
            raise InputError(
                "A Dask array's rows cannot be held out here. Use regress on a Dask frame."
            )
        part = copy.copy(self)
        part.matrix, part.y = self.matrix.rows(rows), self.y[rows]
        part.weights = None if self.weights is None else self.weights[rows]
        part.offset = None if self.offset is None else self.offset[rows]
        return part

    def training_rows(self, rows: Indices) -> Self:
        """As `rows`. Large dense data are read where they lie, and not copied."""
        source = copy.copy(self)
        source.matrix = uncopied(self.matrix)
        return source.rows(rows)

    def in_place(self, always: bool = False) -> Self:
        """The same loss, which will not copy large dense data to drop the rows with no weight."""
        is_needed = always or (self.weights is not None and not every(self.weights > 0))
        if is_needed and uncopied(self.matrix) is not self.matrix:
            return self.training_rows(np.arange(len(self.y)))
        return self

    def bind(self, intercept: bool, shared: bool = False) -> tuple[SmoothLoss | Piece, Layout]:
        """The loss in normal form. Rows of weight zero take no part in it.

        Losses that are `shared` have one θ between them, so none may centre its own data.
        """
        if self.blocks is not None:
            raise InputError(
                f"{self!r} on a Dask array works with minimize alone, as the only loss."
            )
        counted = self
        if self.weights is not None and not every(self.weights > 0):
            self.matrix.require_finite()
            counted = self.rows(np.flatnonzero(self.weights))
        intercept = intercept or self.has_own_intercepts
        if not shared:
            return counted._bind(Design.of(counted.matrix, intercept, counted.weights))
        bound, layout = counted._bind(
            Design(counted.matrix, intercept, np.zeros(self.matrix.shape[1]))
        )
        if layout.level and bound.offset is not None:
            np.subtract(bound.offset, layout.level, out=bound.offset)
        return bound, replace(layout, level=0.0, start=layout.start + layout.level)

    @abstractmethod
    def _bind(self, design: Design) -> tuple[SmoothLoss | Piece, Layout]: ...

    def _mean(self, values: Any) -> float:
        if self.weights is None:
            return float(np.add.reduce(values)) / len(values)
        return float(self.weights.dot(values) / np.add.reduce(self.weights))

    def _sum(self) -> str:
        return "Σ" if self.weights is None else "Σ weight·"

    def _prediction(self, intercept: bool) -> str:
        return "Xw" + " + b" * intercept + " + offset" * (self.offset is not None)


def with_leading_columns(lead: Any, matrix: Matrix) -> Design:
    """The design [lead, -X], with rows of zeros under X where `lead` is the taller."""
    extra = (lead.shape[0] - matrix.shape[0], matrix.shape[1])
    matrix.require_finite()
    if isinstance(matrix, CodedMatrix):
        count, numbers = lead.shape[1], with_leading_columns(lead, matrix.numbers).matrix
        assert isinstance(numbers, DenseMatrix)
        factors = [
            Codes(
                np.pad(each.codes, (0, extra[0])),
                np.where(each.places < 0, -1, each.places + count),
                np.pad(each.scaled(np.full(len(each.codes), -1.0)), (0, extra[0])),  # type: ignore[arg-type]
                each.name,
            )
            for each in matrix.factors
        ]
        places = np.append(np.arange(count), matrix.places + count)
        return Design.of(CodedMatrix(numbers, places, factors, count + extra[1]))
    if matrix.is_sparse:
        below = sparse.vstack([-matrix.compressed(), sparse.csr_array(extra)])
        return Design.of(SparseMatrix(sparse.hstack([sparse.csr_array(lead), below])))
    joined = np.zeros((lead.shape[0], lead.shape[1] + extra[1]), order="F")
    joined[:, : lead.shape[1]] = lead.toarray() if sparse.issparse(lead) else lead
    joined[: matrix.shape[0], lead.shape[1] :] -= matrix.dense()
    return Design.of(DenseMatrix(joined))


def _shapes(X: Any, matrix: Matrix, y: Any) -> tuple[Shape, Shape | None]:
    """The unknown's shape, and the image's that y may have. A square operator keeps that shape."""
    n, p = matrix.shape
    if isinstance(X, TwoSided):
        given = real_array(y, "y").shape
        if given not in (X.gives, (n,), (n, 1)):
            raise InputError(f"y has shape {given}, but {X!r} gives {X.gives}.")
        return X.takes, X.gives
    if isinstance(matrix, ImplicitMatrix):
        given = real_array(y, "y").shape
        if np.prod(given) == n and given not in ((), (n,), (n, 1)):
            return given if n == p else (p,), given
    return (p,), None


def _flat(values: Any, shape: Shape | None) -> Any:
    is_image = shape is not None and values is not None and np.shape(values) == shape
    return np.ravel(values) if is_image else values


def _weights(values: ArrayLike, n: int) -> Floats:
    weights = non_negative(values, "weights", n)
    if not some(weights):
        raise InputError(
            say("The weights are all zero, so no row counts.", "权重全为零，没有任何一行起作用。")
        )
    if not SMALLEST**0.5 <= largest(weights) <= LARGEST**0.5:
        raise InputError(
            say(
                f"The largest weight is {weights.max():g}. Rescale the weights towards 1.",
                f"最大的权重为 {weights.max():g}。请把权重缩放到 1 附近。",
            )
        )
    return weights
