"""Several points of one loss, as the rows of arrays that share each product with the data."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from fitproof.arrays import Floats, read_only, sealed
from fitproof.program.point import Point, Prediction, SmoothLoss


class Predictions(NamedTuple):
    """A row of η for each point, with f(η) and f'(η)."""

    etas: Floats
    values: Floats
    slopes: Floats


class Points(Sequence[Point]):
    """As `Point`, and sealed as it is. One that is taken out keeps what is known of it."""

    __slots__ = ("_gradients", "_loss", "_predictions", "_thetas")

    def __init__(self, loss: SmoothLoss, thetas: Floats) -> None:
        self._loss, self._thetas = loss, sealed(thetas)
        self._predictions: Predictions | None = None
        self._gradients: Floats | None = None

    def _fill(self, etas: Floats) -> Predictions:
        """For `fitproof.program` alone, where the loss's operators give η by a faster way."""
        etas = np.ascontiguousarray(etas)
        found = (etas, *self._loss.function.evaluate_each(etas))
        self._predictions = Predictions(*map(read_only, found))
        return self._predictions

    @property
    def loss(self) -> SmoothLoss:
        return self._loss

    @property
    def thetas(self) -> Floats:
        return self._thetas

    @property
    def predictions(self) -> Predictions:
        return self._predictions or self._fill(self._loss.predictors(self._thetas))

    @property
    def gradients(self) -> Floats:
        if self._gradients is None:
            self._gradients = read_only(self._loss.design.adjoint(self.predictions.slopes))
        return self._gradients

    def __len__(self) -> int:
        return len(self._thetas)

    def __getitem__(self, k: Any) -> Any:
        point = self._loss.at(self._thetas[k])
        if self._predictions is None:
            return point
        # These are copies, so that a point that lives on does not keep the others in memory.
        eta, value, slope = (each[k] for each in self._predictions)
        gradient = None if self._gradients is None else self._gradients[k].copy()
        return point._fill(Prediction(sealed(eta), float(value), sealed(slope)), gradient)
