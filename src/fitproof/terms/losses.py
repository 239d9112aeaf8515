"""The smooth losses that add up over rows."""

import copy
import math
from abc import abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from fitproof.arrays import (
    SMALLEST,
    Floats,
    Indices,
    every,
    non_negative,
    number,
    real_array,
    shared_index,
    some,
    vector,
)
from fitproof.display.language import say
from fitproof.errors import InputError
from fitproof.functions.links import LOG, Link
from fitproof.functions.row_losses import CappedSquare, LogLoss, PoissonLoss
from fitproof.functions.share_losses import ShareLoss
from fitproof.functions.smooth import RowLoss, RowSum
from fitproof.operators.blocks import Block, first_block
from fitproof.operators.chunked import Chunked, is_dask
from fitproof.operators.condensed import condensed
from fitproof.operators.convert import as_matrix
from fitproof.operators.design import Design
from fitproof.operators.replicated import Replicated
from fitproof.program.layout import Layout
from fitproof.program.least_squares import LeastSquares
from fitproof.program.point import SmoothLoss
from fitproof.terms.loss import Loss


class Residual(Loss):
    """A loss on the differences between the predictions and y."""

    def _target(self, y: ArrayLike) -> Floats:
        target = super()._target(y)
        if not some(np.abs(target) >= SMALLEST) and some(target):
            raise InputError(
                say(
                    f"y's entries are all below {SMALLEST:g}. Rescale it.",
                    f"y 的元素全都小于 {SMALLEST:g}。请调整量纲。",
                )
            )
        return target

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


class Resistant(Residual):
    """A loss on residuals that grows only linearly, so that a far row's distance is a constant."""

    def scorer(
        self, train: Indices, test: Indices, intercept: bool
    ) -> Callable[[Floats, Floats], Floats]:
        # One fill value such as 1e30 would round away every difference between the answers.
        tamed, middle = copy.copy(self), np.median(self.y)
        apart = np.abs(self.y - middle)
        # A million typical distances is past any fit, and leaves ten digits for the differences.
        reach = 1e6 * np.median(apart[apart > 0]) if apart.any() else 0.0
        tamed.y = np.clip(self.y, middle - reach, middle + reach)
        return super(Resistant, tamed).scorer(train, test, intercept)


class SquaredError(Residual):
    """Least squares: ½ Σ weight·(Xw + offset - y)².

    Parameters
    ----------
    X : array_like, sparse matrix or None
        The n × p data, of any layout and real dtype. None is the identity: w then has y's shape.
    y : array_like
        The n targets; or an n × k matrix, for an unknown of shape p × k.
    weights : array_like, optional
        A weight for each row, not negative. A weight of 2 counts its row twice.
    offset : array_like, optional
        A known part of each prediction.
    """

    def __init__(
        self,
        X: Any,
        y: ArrayLike,
        *,
        weights: ArrayLike | None = None,
        offset: ArrayLike | None = None,
    ) -> None:
        table = np.empty(0) if is_dask(X) else real_array(y, "y")
        rows = getattr(X, "shape", (len(X) if isinstance(X, list) else -1,))[:1]
        self._has_many_targets = table.ndim == 2 and table.shape[1] > 1 and rows == (len(table),)
        if not self._has_many_targets:
            super().__init__(X, y, weights=weights, offset=offset)
            return
        shared_index(X=X, y=y, weights=weights, offset=offset)
        data, count = as_matrix(X), table.shape[1]
        source, target = np.divmod(np.arange(data.shape[1] * count), count)
        super().__init__(
            Replicated(Design.of(data), count, target, source),
            table.ravel("F"),
            weights=None
            if weights is None
            else np.tile(vector(weights, "weights", len(table)), count),
            offset=None if offset is None else real_array(offset, "offset").ravel("F"),
        )
        self.shape = (data.shape[1], count)

    def training_rows(self, rows: Indices) -> Self:
        """A factor of many levels leaves about one row a level."""
        part = super().training_rows(rows)
        rest = part.y if part.offset is None else part.y - part.offset
        if (few := condensed(part.matrix, rest, part.weights)) is not None:
            (part.matrix, part.y, part.weights), part.offset = few, None
        return part

    def _from_dask(self, blocks: Chunked, X: Any) -> tuple[Any, Any, Any, Any]:
        """One pass gives a few rows with exactly the same sum of squares."""
        triangle = blocks.sum(partial(Block.triangle, shift=first_block(blocks).middle()))
        rows, weights = triangle.rows()
        rows, self.is_summary = rows + triangle.shift, True
        return rows[:, :-1], rows[:, -1], weights, None

    def _bind(self, design: Design) -> tuple[SmoothLoss, Layout]:
        if self._has_many_targets and design.intercept:
            raise InputError(
                "With several columns in y, give X a column of ones in place of intercept=True."
            )
        offset, layout = self._residual_form(design)
        return LeastSquares.of(design, offset, self.weights), layout

    def formula(self, intercept: bool) -> str:
        return f"½ {self._sum()}({self._prediction(intercept)} - y)²"


class RowLikelihood(Loss):
    """A smooth loss on each row's prediction itself."""

    @abstractmethod
    def function(self) -> RowSum: ...

    @abstractmethod
    def level(self) -> float:
        """About the best intercept where there are no columns."""

    def _bind(self, design: Design) -> tuple[SmoothLoss, Layout]:
        return SmoothLoss(self.function(), design, self.offset), Layout.of(design, self.level())


class Classifier(Loss):
    """A loss on two classes, whose y is each label's sign."""

    def _target(self, y: ArrayLike) -> Floats:
        labels = super()._target(y)
        success = labels == 1
        if not every(known := labels == success) and some(failure := labels == -1):
            known = success | failure
        if not every(known):
            row = int(np.argmin(known))
            raise InputError(
                f"y must hold the labels 0 and 1, or -1 and 1, but row {row} holds {labels[row]:g}."
            )
        counted = success if self.weights is None else success[self.weights > 0]
        if not 0 < np.count_nonzero(counted) < len(counted):
            raise InputError(
                say(
                    "y holds one class only. A classifier needs rows of both classes.",
                    "y 只有一个类别。分类需要两个类别的数据。",
                )
            )
        return np.copysign(1.0, labels - 0.5)

    @property
    def strata(self) -> Floats:
        return self.y


class Logistic(Classifier, RowLikelihood):
    """Logistic regression: Σ weight·log(1 + exp(-s·(Xw + offset))), with s the label's sign.

    Parameters
    ----------
    X, weights, offset
        As for `SquaredError`.
    y : array_like
        Labels 0 and 1, -1 and 1, or booleans. Both classes must occur.
    """

    def _from_dask(self, blocks: Chunked, X: Any) -> tuple[Any, Any, Any, Any]:
        self.blocks, self.is_summary = blocks, True
        return first_block(blocks).matrix.dense()[[0, 0]], [0, 1], None, None

    @staticmethod
    def function_of(block: Block) -> RowSum:
        if not (known := (np.abs(block.y) == 1) | (block.y == 0)).all():
            raise InputError(
                f"y must hold the labels 0 and 1, or -1 and 1, but it holds {block.y[~known][0]:g}."
            )
        return RowSum(LogLoss(), np.where(block.y == 1, 1.0, -1.0), block.weights)

    def function(self) -> RowSum:
        return RowSum(LogLoss(), self.y, self.weights)

    def level(self) -> float:
        total = np.count_nonzero if self.weights is None else self.weights.dot
        successes, failures = total(self.y > 0), total(self.y < 0)
        start = math.log(successes / failures) if successes and failures else 0.0
        return start if self.offset is None else start - self._mean(self.offset)

    def formula(self, intercept: bool) -> str:
        return f"{self._sum()} log(1 + exp(-s·({self._prediction(intercept)})))"


class Poisson(RowLikelihood):
    """Poisson regression: Σ weight·(exp(η) - y·η), with η = Xw + offset.

    Parameters
    ----------
    X, weights, offset
        As for `SquaredError`. For rates, the offset is the logarithm of the exposure.
    y : array_like
        Counts, or any numbers that are not negative.
    """

    def _target(self, y: ArrayLike) -> Floats:
        return non_negative(y, "y", self.matrix.shape[0])

    def _from_dask(self, blocks: Chunked, X: Any) -> tuple[Any, Any, Any, Any]:
        self.blocks, self.is_summary = blocks, True
        return first_block(blocks).matrix.dense()[:1], [1], None, None

    @staticmethod
    def function_of(block: Block) -> RowSum:
        if (block.y < 0).any():
            raise InputError(f"y must not be negative, but it holds {block.y.min():g}.")
        return RowSum(PoissonLoss(), block.y, block.weights)

    def function(self) -> RowSum:
        return RowSum(PoissonLoss(), self.y, self.weights)

    def level(self) -> float:
        return _log_rate(self, self._mean(self.y))

    def formula(self, intercept: bool) -> str:
        eta = self._prediction(intercept)
        return f"{self._sum()}(exp({eta}) - y·({eta}))"


class Deviance(RowLikelihood):
    """Half the deviance of a generalised linear model, given its loss on a row and its link."""

    def __init__(
        self,
        X: Any,
        y: ArrayLike,
        row_loss: RowLoss,
        link: Link,
        *,
        weights: ArrayLike | None,
        offset: ArrayLike | None,
    ) -> None:
        super().__init__(X, y, weights=weights, offset=offset)
        self.row_loss, self.link = row_loss, link

    @property
    def strata(self) -> Floats | None:
        return self.y if isinstance(self.row_loss, ShareLoss) and self.row_loss.is_binary else None

    def function(self) -> RowSum:
        return RowSum(self.row_loss, self.y, self.weights)

    def level(self) -> float:
        mean, offset = self._mean(self.y), self.offset
        if self.link is LOG:
            start = _log_rate(self, mean)
        else:
            with np.errstate(divide="ignore"):
                start = float(self.link.link(mean)) - (0 if offset is None else self._mean(offset))
        return start if math.isfinite(start) else 0.0

    def formula(self, intercept: bool) -> str:
        return f"½ deviance({self.link.name} E y = {self._prediction(intercept)})"


def _log_rate(loss: Loss, mean: float) -> float:
    """The intercept that gives this mean under a log link."""
    if (offset := loss.offset) is None:
        return math.log(mean or 1.0)
    return float(math.log((mean or 1.0) / loss._mean(np.exp(offset - offset.max()))) - offset.max())


class Huber(Resistant):
    """Huber's loss: Σ weight·(½r² if |r| ≤ delta, else delta·(|r| - ½delta)), r = Xw + offset - y.

    Parameters
    ----------
    X, y, weights, offset
        As for `SquaredError`.
    delta : float or array_like
        Where the loss turns from a square to a line, in y's units: one for all rows or one for
        each.
    """

    def __init__(
        self,
        X: Any,
        y: ArrayLike,
        delta: ArrayLike = 1.0,
        *,
        weights: ArrayLike | None = None,
        offset: ArrayLike | None = None,
    ) -> None:
        super().__init__(X, y, weights=weights, offset=offset)
        if np.ndim(delta) == 0:
            delta = np.full(len(self.y), number(delta, "delta", positive=True))
        shared_index(X=X, y=y, weights=weights, offset=offset, delta=delta)
        self.delta = non_negative(delta, "delta", len(self.y))

    def rows(self, rows: Indices) -> Self:
        part = super().rows(rows)
        part.delta = self.delta[rows]
        return part

    def _bind(self, design: Design) -> tuple[SmoothLoss, Layout]:
        offset, layout = self._residual_form(design)
        loss = CappedSquare(min(float(self.delta.max()), float(np.abs(offset).mean())) or 1.0)
        function = RowSum(loss, np.column_stack([-self.delta, self.delta]), self.weights)
        return SmoothLoss(function, design, offset), layout

    def formula(self, intercept: bool) -> str:
        return f"{self._sum()} huber({self._prediction(intercept)} - y)"
