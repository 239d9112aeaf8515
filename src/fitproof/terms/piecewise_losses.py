"""Losses with kinks."""

from abc import abstractmethod
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fitproof.arrays import Floats
from fitproof.display.language import say
from fitproof.errors import InputError
from fitproof.functions.kinked import Kinked, MaxAbs, Piecewise
from fitproof.functions.row_losses import CappedSquare
from fitproof.functions.smooth import RowSum
from fitproof.operators.design import Design
from fitproof.program.layout import Layout
from fitproof.program.point import SmoothLoss
from fitproof.program.program import Piece
from fitproof.terms.losses import Classifier, Residual, Resistant


class Polyhedral(Residual):
    """A piecewise linear loss on the residuals."""

    @abstractmethod
    def _function(self, weights: Floats) -> Kinked: ...

    def _bind(self, design: Design) -> tuple[Piece, Layout]:
        offset, layout = self._residual_form(design)
        weights = np.ones(len(offset)) if self.weights is None else self.weights
        return Piece(self._function(weights), design, offset), layout


class AbsoluteError(Resistant, Polyhedral):
    """Least absolute deviations: Σ weight·|Xw + offset - y|.

    Parameters
    ----------
    X, y, weights, offset
        As for `SquaredError`.
    """

    def _function(self, weights: Floats) -> Kinked:
        return Piecewise(-weights, weights)

    def formula(self, intercept: bool) -> str:
        return f"{self._sum()}|{self._prediction(intercept)} - y|"


class Quantile(AbsoluteError):
    """The check loss Σ weight·max(-q·r, (1 - q)·r), with r = Xw + offset - y.

    Parameters
    ----------
    X, y, weights, offset
        As for `SquaredError`.
    quantile : float
        q, between 0 and 1: the share of the rows that end below the fit.
    """

    def __init__(
        self,
        X: Any,
        y: ArrayLike,
        quantile: float = 0.5,
        *,
        weights: ArrayLike | None = None,
        offset: ArrayLike | None = None,
    ) -> None:
        super().__init__(X, y, weights=weights, offset=offset)
        self.quantile = checked_quantile(quantile)

    def _function(self, weights: Floats) -> Kinked:
        return Piecewise(-self.quantile * weights, (1 - self.quantile) * weights)

    def formula(self, intercept: bool) -> str:
        return f"{self._sum()} check({self._prediction(intercept)} - y; q = {self.quantile:g})"


class MaxError(Polyhedral):
    """The minimax loss: the largest weight·|Xw + offset - y|.

    Parameters
    ----------
    X, y, weights, offset
        As for `SquaredError`.
    """

    def weight_of(self, rows: Any) -> float:
        # A maximum does not grow with the rows.
        return 1.0 if self.weights is None else float(self.weights[rows].max())

    def _function(self, weights: Floats) -> Kinked:
        return MaxAbs(weights)

    def formula(self, intercept: bool) -> str:
        return f"max {'weight·' * (self.weights is not None)}|{self._prediction(intercept)} - y|"


class Hinge(Classifier):
    """The support vector machine's loss, Σ weight·max(0, 1 - s·(Xw + offset)).

    ``Hinge(X, y) <= 0`` is the hard margin.

    Parameters
    ----------
    X, y, weights, offset
        As for `Logistic`.
    """

    def _bind(self, design: Design) -> tuple[Piece | SmoothLoss, Layout]:
        pull = -self.y * (1.0 if self.weights is None else self.weights)
        function = Piecewise(np.minimum(pull, 0), np.maximum(pull, 0))
        return Piece(function, design, self._shortfall()), Layout.of(design)

    def _shortfall(self) -> Floats:
        """The offset that puts each row's kink at zero."""
        return -self.y if self.offset is None else self.offset - self.y

    def formula(self, intercept: bool) -> str:
        return f"{self._sum()} max(0, 1 - s·({self._prediction(intercept)}))"


class SquaredHinge(Hinge):
    """Σ weight·max(0, 1 - s·(Xw + offset))², with no ½.

    Parameters
    ----------
    X, y, weights, offset
        As for `Logistic`.
    """

    def _bind(self, design: Design) -> tuple[SmoothLoss, Layout]:
        limits = np.take([[0, np.inf], [-np.inf, 0]], self.y > 0, axis=0)
        weights = 2 * (np.ones(len(self.y)) if self.weights is None else self.weights)
        function = RowSum(CappedSquare(), limits, weights)
        return SmoothLoss(function, design, self._shortfall()), Layout.of(design)

    def formula(self, intercept: bool) -> str:
        return super().formula(intercept) + "²"


def checked_quantile(quantile: Any) -> float:
    if not (isinstance(quantile, Real) and 0 < float(quantile) < 1):
        raise InputError(
            say(
                f"quantile must be between 0 and 1, such as 0.9, not {quantile!r}.",
                f"quantile 必须在 0 到 1 之间（如 0.9），不能是 {quantile!r}。",
            )
        )
    return float(quantile)
