"""What every loss shares: its data, row weights and offset."""

import copy
from abc import abstractmethod
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from fitproof.arrays import LARGEST, SMALLEST, Floats, Indices, non_negative, real_array, vector
from fitproof.errors import InputError
from fitproof.operators.convert import as_matrix, column_names, identity
from fitproof.operators.design import Design
from fitproof.operators.triangular import DATA_ROUNDING
from fitproof.terms.layout import Layout
from fitproof.terms.smooth import SmoothLoss
from fitproof.terms.term import Term


class Loss(Term):
    """A loss on the predictions X w + intercept + offset.

    Attributes
    ----------
    shape : tuple of int
        The shape of the unknown.
    names : tuple of str or None
        The columns' names, for messages. A data frame supplies them.
    """

    is_rowwise = True

    def __init__(
        self,
        X: Any,
        y: ArrayLike,
        *,
        weights: ArrayLike | None = None,
        offset: ArrayLike | None = None,
    ) -> None:
        if X is None:
            self.shape: tuple[int, ...] = real_array(y, "y").shape
            y, weights, offset = (_flat(values, self.shape) for values in (y, weights, offset))
            self.matrix = identity(np.size(y))
        else:
            self.matrix = as_matrix(X)
            self.shape = (self.matrix.shape[1],)
        n = self.matrix.shape[0]
        self.names = column_names(X)
        self.weights = None if weights is None else _weights(weights, n)
        self.offset = None if offset is None else vector(offset, "offset", n)
        self.y = self._target(y)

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
        squares = design.squared_norms(self.weights)[1:] / self.total_weight
        means = design.adjoint(weights)[1:] / self.total_weight
        variances = squares - means**2
        noise = DATA_ROUNDING * (squares + DATA_ROUNDING * design.shift**2)
        return np.sqrt(np.where(variances > noise, variances, 0))

    def scorer(self, train: Indices, test: Indices) -> Callable[[Floats, Any], float]:
        """The loss on held-out rows, from the saturated model, as a function of an answer."""
        loss, layout = self.rows(test).bind(intercept=True)
        return lambda x, intercept: loss.at(layout.from_user(x.ravel(), intercept)).value

    def rows(self, rows: Indices) -> Self:
        """The same loss on these rows."""
        part = copy.copy(self)
        part.matrix, part.y = self.matrix.rows(rows), self.y[rows]
        part.weights = None if self.weights is None else self.weights[rows]
        part.offset = None if self.offset is None else self.offset[rows]
        return part

    def bind(self, intercept: bool) -> tuple[SmoothLoss, Layout]:
        """The loss in normal form. Rows of weight zero take no part in it."""
        counted = self
        if self.weights is not None and not self.weights.all():
            self.matrix.require_finite()
            counted = self.rows(np.flatnonzero(self.weights))
        return counted._bind(Design.of(counted.matrix, intercept, counted.weights))

    @abstractmethod
    def _bind(self, design: Design) -> tuple[SmoothLoss, Layout]: ...

    def _residual_form(self, design: Design) -> tuple[Floats, Layout]:
        """The offset that makes η the residual, and the layout that goes with it.

        A value of y from near its middle goes into the intercept: where y is far from zero,
        subtracting that is exact.
        """
        level, known = 0.0, self.y if self.offset is None else self.y - self.offset
        if design.intercept:
            sample = np.sort(known[:: max(1, len(known) // 64)])
            level = float(sample[len(sample) // 2])
        return level - known, Layout.of(design, level=level)

    def _mean(self, values: Any) -> float:
        return float(
            values.mean() if self.weights is None else np.average(values, None, self.weights)
        )

    def _sum(self) -> str:
        return "Σ" if self.weights is None else "Σ weight·"

    def _prediction(self, intercept: bool) -> str:
        return "Xw" + " + b" * intercept + " + offset" * (self.offset is not None)


def _flat(values: Any, shape: tuple[int, ...]) -> Any:
    return np.ravel(values) if values is not None and np.shape(values) == shape else values


def _weights(values: ArrayLike, n: int) -> Floats:
    weights = non_negative(values, "weights", n)
    if not weights.any():
        raise InputError("The weights are all zero, so no row counts.")
    if not SMALLEST**0.5 <= weights.max() <= LARGEST**0.5:
        raise InputError(f"The largest weight is {weights.max():g}. Rescale the weights towards 1.")
    return weights
