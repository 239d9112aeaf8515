"""Least squares."""

import math
from dataclasses import dataclass

import numpy as np

from fitproof.arrays import Floats
from fitproof.display.language import say
from fitproof.functions.links import IDENTITY
from fitproof.functions.row_losses import HalfSquare
from fitproof.functions.smooth import RowLoss
from fitproof.inference.delta import Ends
from fitproof.models.regression.families.family import Estimate, Statistics
from fitproof.models.regression.families.forecast import Forecast
from fitproof.models.regression.families.glm import GLM, f_test
from fitproof.models.regression.families.sample import Sample
from fitproof.terms.loss import Loss
from fitproof.terms.losses import SquaredError


@dataclass(frozen=True)
class Gaussian(GLM):
    """Linear regression: y = Xβ + ε, with Var ε = σ²/weight. AIC and BIC count σ."""

    name = "gaussian"
    title = say("Linear regression", "线性回归")
    link_function, is_canonical = IDENTITY, True
    reference, has_dispersion, is_least_squares = "t", True, True

    @property
    def row_loss(self) -> RowLoss:
        """Of the residual, which keeps its digits."""
        return HalfSquare()

    def variance(self, mean: Floats) -> Floats:
        return np.ones(len(mean))

    def loss(self, sample: Sample) -> Loss:
        return SquaredError(sample.matrix, sample.y, weights=sample.weights, offset=sample.offset)

    def slopes_at(self, y: Floats, weights: Floats | None, eta: Floats) -> Floats:
        return super().slopes_at(y, weights, eta - y)

    def dispersion(self, estimate: Estimate) -> float:
        return 2 * estimate.loss_value / estimate.df_residual

    def null_loss(self, sample: Sample) -> float:
        return total_squares(sample) / 2

    def saturated(self, sample: Sample) -> float:
        return 0.0 if sample.weights is None else float(np.log(sample.weights).sum()) / 2

    def log_likelihood(self, estimate: Estimate) -> float:
        return normal_log_likelihood(
            2 * estimate.loss_value, estimate.size.rows, estimate.saturated
        )

    def statistics(self, estimate: Estimate) -> Statistics:
        rss, total, df = 2 * estimate.loss_value, 2 * estimate.null_loss(), estimate.df_residual
        found = {"r_squared": 1 - rss / total if total else math.nan}
        if df > 0 and not estimate.penalised:
            slopes = len(estimate.sample.names)
            found["adj_r_squared"] = 1 - (1 - found["r_squared"]) * (df + slopes) / df
            found["residual_sd"] = math.sqrt(rss / df)
            found |= f_test(estimate, total - rss) if total else {}
        return found | {"rss": rss, "deviance": rss, "null_deviance": total}

    def prediction_interval(self, rows: Forecast) -> Ends:
        return rows.with_normal_noise()


def normal_log_likelihood(rss: float, n: int, saturated: float) -> float:
    """At σ² = rss/n. An exact fit's has no bound."""
    return saturated - n * (math.log(2 * math.pi * rss / n) + 1) / 2 if rss else math.inf


def total_squares(sample: Sample) -> float:
    """Σ weight·(y - offset - mean)², about zero where there is no intercept."""
    rest = sample.y if sample.offset is None else sample.y - sample.offset
    if sample.intercept:
        rest = rest - rest[0]  # Exactly zero for a constant response.
        rest -= np.average(rest, weights=sample.weights)
    return float(rest @ (rest if sample.weights is None else rest * sample.weights))
