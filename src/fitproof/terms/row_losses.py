"""The losses of a single row."""

import numpy as np
from scipy.special import xlog1py, xlogy

from fitproof.arrays import Floats
from fitproof.terms.functions import RowLoss


class HalfSquare(RowLoss):
    """½η². The target is folded into the offset, so η is the residual and keeps its digits."""

    def evaluate(self, eta: Floats, y: Floats) -> tuple[Floats, Floats]:
        return 0.5 * eta * eta, eta

    def curvature(self, eta: Floats, y: Floats) -> None:
        return None

    def fenchel_gap(self, eta: Floats, y: Floats, u: Floats) -> Floats:
        return 0.5 * (eta - u) ** 2


class LogLoss(RowLoss):
    """log(1 + exp(-y·η)), for y = ±1."""

    escape_meaning = "The classes are separated"

    def evaluate(self, eta: Floats, y: Floats) -> tuple[Floats, Floats]:
        margin = y * eta
        odds = np.exp(-np.abs(margin))
        values = np.log1p(odds) - np.minimum(margin, 0)
        return values, np.maximum(odds, margin < 0) * y / (-1 - odds)

    def curvature(self, eta: Floats, y: Floats) -> Floats:
        odds = np.exp(-np.abs(eta))
        return np.asarray(odds / (1 + odds) ** 2)

    def fenchel_gap(self, eta: Floats, y: Floats, u: Floats) -> Floats:
        # The Kullback-Leibler divergence between two chances of the wrong label.
        wrong, margin = -y * u, y * eta
        if not 0 <= wrong.min() <= wrong.max() <= 1:
            return np.full_like(u, np.inf)
        entropy = xlogy(wrong, wrong) + xlog1py(1 - wrong, -wrong)
        return np.asarray(
            entropy + np.log1p(np.exp(-np.abs(margin))) + (wrong - (margin < 0)) * margin
        )

    def falls_towards(self, y: Floats) -> Floats:
        return y


class PoissonLoss(RowLoss):
    """exp(η) - y·η."""

    escape_meaning = "Some zero counts are separated from all the other counts"

    def evaluate(self, eta: Floats, y: Floats) -> tuple[Floats, Floats]:
        positive = y > 0
        log_ratio = eta - np.log(np.where(positive, y, 1.0))
        with np.errstate(over="ignore", invalid="ignore"):
            mean, growth = np.exp(eta), np.expm1(log_ratio)
            near = positive & (log_ratio < 1)
            values = np.where(near, y * (growth - log_ratio), mean - y * (1 + log_ratio))
        return values, mean - y

    def curvature(self, eta: Floats, y: Floats) -> Floats:
        return np.exp(eta)

    def fenchel_gap(self, eta: Floats, y: Floats, u: Floats) -> Floats:
        mean = y + u
        return self.evaluate(eta, mean)[0] if mean.min() >= 0 else np.full_like(u, np.inf)

    def least(self, y: Floats) -> Floats:
        return np.asarray(y - xlogy(y, y))

    def falls_towards(self, y: Floats) -> Floats:
        return np.where(y == 0, -1.0, 0.0)
