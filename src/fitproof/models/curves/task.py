"""What a curve fit minimises."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fitproof.arrays import EPS, Floats, Indices
from fitproof.lazy import lazy
from fitproof.models.curves.model import CurveOnRows
from fitproof.terms.loss import Loss
from fitproof.terms.losses import Huber, SquaredError
from fitproof.terms.piecewise_losses import AbsoluteError, MaxError
from fitproof.terms.term import Constraint, Objective, Penalty

LOSSES = ("squared", "absolute", "minimax", "huber")
# The engine's default, so that a curve is held to what a regression is.
TOL = 1e-8


@dataclass(frozen=True)
class Criterion:
    """One of LOSSES, as the engine's term of the same name defines it."""

    name: str
    delta: float = np.inf

    def value(self, residuals: Floats) -> Any:
        """Along the last axis. It is infinite where a residual is undefined."""
        size = np.abs(residuals)
        if self.name == "minimax":
            total = size.max(axis=-1)
        elif self.name == "absolute":
            total = size.sum(axis=-1)
        else:
            near = np.minimum(size, self.delta)
            total = (near * (size - near / 2)).sum(axis=-1)
        return np.where(np.isnan(total), np.inf, total)

    def reweighting(self, residuals: Floats) -> Floats | None:
        """Factors for the rows under which least squares lowers this loss too."""
        if self.name == "squared":
            return None
        size = np.abs(residuals)
        is_huber = self.name == "huber"
        knee = self.delta if is_huber else 1e-3 * np.median(size, axis=-1, keepdims=True)
        return np.asarray(np.nan_to_num(np.sqrt(knee / np.maximum(size, knee)), nan=1.0))

    def term(self, X: Floats, y: Floats) -> Loss:
        if self.name == "huber":
            return Huber(X, y, self.delta)
        kinds: dict[str, Any] = {"squared": SquaredError, "absolute": AbsoluteError}
        loss: Loss = kinds.get(self.name, MaxError)(X, y)
        return loss


@dataclass(frozen=True, eq=False)
class Task:
    """Minimise criterion(factors·(y - curve)) + penalty between bounds.

    Equal bounds fix a value.
    """

    model: CurveOnRows
    y: Floats
    factors: Floats
    criterion: Criterion
    lower: Floats
    upper: Floats
    penalty: Objective | None = None
    constraints: tuple[Constraint, ...] = ()

    @lazy
    def free(self) -> list[int]:
        return (self.lower < self.upper).nonzero()[0].tolist()

    @lazy
    def linear(self) -> list[int]:
        return self.model.linear(self.free)

    @lazy
    def curved(self) -> list[int]:
        return [j for j in self.free if j not in self.linear]

    @property
    def is_plain(self) -> bool:
        """Whether it is least squares and no more."""
        return self.criterion.name == "squared" and self.penalty is None and not self.constraints

    def rows(self, rows: Indices, stretch: Any = 1.0) -> "Task":
        """An expression also takes a matrix of `rows`: a sample of its own for each trial point."""
        factors = self.factors[rows] * stretch
        return replace(self, model=self.model.rows(rows), y=self.y[rows], factors=factors)

    def residuals(self, points: Floats) -> Floats:
        return self.factors * (self.y - self.model.values(points))

    def tangent(self, points: Floats, wanted: list[int]) -> tuple[Floats, Floats]:
        """The residuals, and the curve's slopes on their scale.

        An infinite slope counts as none.
        """
        values, slopes = self.model.slopes(points, wanted)
        slopes *= self.factors[..., None, :]
        slopes[~np.isfinite(slopes)] = 0
        return self.factors * (self.y - values), slopes

    def objective(self, points: Floats) -> Floats:
        total = np.asarray(self.criterion.value(self.residuals(points)))
        for weight, term in () if self.penalty is None else self.penalty.parts:
            assert isinstance(term, Penalty)
            piece = term.piece(points.shape[1:])
            total += [weight * piece.value_at(each) for each in points]
        return total

    def rounding(self, point: Floats) -> float:
        """How much of the loss may be due to rounding the response and the parameters."""
        residuals, slopes = self.tangent(point[None], self.free)
        blur = (
            2 * EPS * (np.abs(self.factors * self.y) + np.abs(point[self.free]) @ np.abs(slopes[0]))
        )
        size = np.abs(residuals[0])
        return float(self.criterion.value(size + blur) - self.criterion.value(size))
