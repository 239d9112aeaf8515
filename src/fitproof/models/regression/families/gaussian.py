"""Least squares."""

import math
from dataclasses import dataclass

import numpy as np

from fitproof.arrays import Floats
from fitproof.display.language import say
from fitproof.inference.wald import joint_p
from fitproof.models.regression.estimate import Estimate
from fitproof.models.regression.families.family import Family, Statistics
from fitproof.models.regression.sample import Sample
from fitproof.terms.loss import Loss
from fitproof.terms.losses import SquaredError


@dataclass(frozen=True)
class Gaussian(Family):
    """Linear regression: y = Xβ + ε, with Var ε = σ²/weight. AIC and BIC count σ."""

    name = "gaussian"
    title = say("Linear regression", "线性回归")
    uses_t = True

    def loss(self, sample: Sample) -> Loss:
        return SquaredError(sample.X, sample.y, weights=sample.weights, offset=sample.offset)

    def log_likelihood(self, estimate: Estimate) -> float:
        sample, rss = estimate.sample, 2 * estimate.loss_value
        spread = 0.0 if sample.weights is None else float(np.log(sample.weights).sum())
        fit = sample.n * (math.log(2 * math.pi * rss / sample.n) + 1) if rss else -math.inf
        return (spread - fit) / 2

    def parameter_count(self, estimate: Estimate) -> int:
        return len(estimate.parameters) + 1

    def statistics(self, estimate: Estimate) -> Statistics:
        df = 0 if estimate.penalised else estimate.df_residual
        sample = estimate.sample
        return squares_statistics(
            2 * estimate.loss_value, total_squares(sample), df, len(sample.names)
        )

    def covariance_root(self, estimate: Estimate) -> Floats:
        return estimate.bread * math.sqrt(2 * estimate.loss_value / estimate.df_residual)


def squares_statistics(rss: float, total: float, df: float, slopes: int) -> Statistics:
    """With no degrees of freedom, only those that need none."""
    found = {"r_squared": 1 - rss / total if total else math.nan}
    if df > 0:
        found["adj_r_squared"] = 1 - (1 - found["r_squared"]) * (df + slopes) / df
        found["residual_sd"] = math.sqrt(rss / df)
        if slopes and total:
            found["f_statistic"] = (total - rss) / slopes / (rss / df) if rss else math.inf
            found["f_p_value"] = joint_p(found["f_statistic"] * slopes, slopes, df)
    return found | {"rss": rss, "deviance": rss, "null_deviance": total}


def total_squares(sample: Sample) -> float:
    """Σ weight·(y - offset - mean)², about zero where there is no intercept."""
    rest = sample.y if sample.offset is None else sample.y - sample.offset
    if sample.intercept:
        rest = rest - rest[0]  # Exactly zero for a constant response.
        rest -= np.average(rest, weights=sample.weights)
    return float(rest @ (rest if sample.weights is None else rest * sample.weights))
