"""The losses of a single row."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, log_expit, xlog1py, xlogy

from fitproof.arrays import EPS, SMALLEST, Floats
from fitproof.display.language import say
from fitproof.functions.links import LOGIT
from fitproof.functions.smooth import RowLoss
from fitproof.kernels import glm_rows


class HalfSquare(RowLoss):
    """½η². The target is folded into the offset, so η is the residual and keeps its digits."""

    is_self_concordant = is_polynomial = True
    compiled_link = glm_rows.IDENTITY

    def evaluate(self, eta: Floats, y: Floats) -> tuple[Floats, Floats]:
        return 0.5 * eta * eta, eta

    def curvature(self, eta: Floats, y: Floats) -> None:
        return None

    def fenchel_gap(self, eta: Floats, y: Floats, u: Floats) -> Floats:
        return 0.5 * (eta - u) ** 2


class LogLoss(RowLoss):
    """log(1 + exp(-y·η)), for y = ±1."""

    escape_meaning, is_self_concordant = (
        say("The classes are separated", "部分或全部观测的类别可完全分开"),
        True,
    )
    compiled_link = glm_rows.LOGIT

    def evaluate(self, eta: Floats, y: Floats) -> tuple[Floats, Floats]:
        margin = y * eta
        odds = np.exp(np.copysign(eta, -1.0))
        values = np.log1p(odds) - np.minimum(margin, 0)
        return values, np.maximum(odds, margin < 0) * y / (-1 - odds)

    def slope(self, eta: Floats, y: Floats) -> Floats:
        with np.errstate(over="ignore"):
            return np.asarray(y / (-1 - np.exp(y * eta)))

    def curvature(self, eta: Floats, y: Floats) -> Floats:
        return np.asarray(LOGIT.slope(eta))

    def steering(self, eta: Floats, y: Floats) -> tuple[Floats, Floats]:
        odds = np.exp(y * eta)
        slope = y / (-1.0 - odds)
        return slope, slope * slope * odds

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

    escape_meaning = say(
        "Some zero counts are separated from all the other counts", "部分零计数可与其余计数完全分开"
    )
    is_self_concordant = True
    compiled_link: int | None = glm_rows.LOG

    def evaluate(self, eta: Floats, y: Floats) -> tuple[Floats, Floats]:
        """With q = mean / y, the loss is y·(q - 1 - log q); for a count of zero, the mean."""
        is_zero = y == 0
        with np.errstate(all="ignore"):
            mean = np.exp(eta)
            ratio = mean / (y + is_zero)
            values = y * (ratio - 1 - np.log(ratio)) + mean * is_zero
            if not (np.isfinite(values.sum()) and ratio.min(initial=1) > SMALLEST):
                is_sound = np.isfinite(values) & (ratio > SMALLEST)
                values = np.where(is_sound, values, mean - y * (1 + eta - np.log(y + is_zero)))
        return values, mean - y

    def slope(self, eta: Floats, y: Floats) -> Floats:
        with np.errstate(over="ignore"):
            return np.asarray(np.exp(eta) - y)

    def curvature(self, eta: Floats, y: Floats) -> Floats:
        return np.exp(eta)

    def steering(self, eta: Floats, y: Floats) -> tuple[Floats, Floats]:
        return (mean := np.exp(eta)) - y, mean

    def fenchel_gap(self, eta: Floats, y: Floats, u: Floats) -> Floats:
        mean = y + u
        return self.evaluate(eta, mean)[0] if mean.min() >= 0 else np.full_like(u, np.inf)

    def least(self, y: Floats) -> Floats:
        return np.asarray(y - y * np.log(y + (y == 0)))

    def falls_towards(self, y: Floats) -> Floats:
        return np.where(y == 0, -1.0, 0.0)


class GammaLoss(RowLoss):
    """y·exp(-η) + η - log y - 1: Poisson's loss of a count of one, at log y - η."""

    is_self_concordant = True

    def evaluate(self, eta: Floats, y: Floats) -> tuple[Floats, Floats]:
        log_ratio = np.log(y) - eta
        with np.errstate(over="ignore"):
            excess = np.expm1(log_ratio)
        return excess - log_ratio, -excess

    def curvature(self, eta: Floats, y: Floats) -> Floats:
        return np.exp(np.log(y) - eta)

    def steering(self, eta: Floats, y: Floats) -> tuple[Floats, Floats]:
        return 1 - (ratio := y * np.exp(-eta)), ratio

    def fenchel_gap(self, eta: Floats, y: Floats, u: Floats) -> Floats:
        return PoissonLoss().fenchel_gap(np.log(y) - eta, np.ones(len(u)), -u)


@dataclass(frozen=True)
class InverseGammaLoss(RowLoss):
    """y·η - log(y·η) - 1, whose mean is 1/η.

    Below the `floor` it goes on as its parabola there, so that every start and every held-out row
    has a finite loss. That is below the true loss, so an optimum above the floor is the true one.
    """

    unit: float = 1.0
    floor: float = 0.0

    def evaluate(self, eta: Floats, y: Floats) -> tuple[Floats, Floats]:
        held = np.maximum(eta, self.floor)
        ratio, short = y * held, (held - eta) / held
        values = ratio - 1 - np.log(ratio) + short * (1 - ratio + short / 2)
        return values, y - (1 + short) / held

    def curvature(self, eta: Floats, y: Floats) -> Floats:
        return 1 / np.square(np.maximum(eta, self.floor))


@dataclass(frozen=True)
class TweedieLoss(RowLoss):
    """exp(a·η)/a + y·exp(-b·η)/b, with a = 2 - power and b = power - 1."""

    power: float

    escape_meaning = say(
        "Some zeros are separated from all the other amounts", "部分零值可与其余数值完全分开"
    )
    is_self_concordant = True

    def _parts(self, eta: Floats, y: Floats) -> tuple[Floats, Floats]:
        with np.errstate(over="ignore"):
            # A zero times an overflow would be NaN.
            falling = y * np.exp(np.minimum((1 - self.power) * eta, 700))
            return np.exp((2 - self.power) * eta), falling

    def evaluate(self, eta: Floats, y: Floats) -> tuple[Floats, Floats]:
        """With r = η - log y, the loss is yᵃ·(expm1(a·r)/a + expm1(-b·r)/b)."""
        a, b, is_zero = 2 - self.power, self.power - 1, y == 0
        log_y = np.where(is_zero, eta, np.log(y + is_zero))  # A zero's loss is then exp(a·η)/a.
        with np.errstate(over="ignore"):
            size, ratio = np.exp(a * log_y), eta - log_y
            up, down = np.expm1(a * ratio) + is_zero, np.expm1(-b * ratio)
            return size * (up / a + down / b), size * (up - down)

    def slope(self, eta: Floats, y: Floats) -> Floats:
        return np.asarray(np.subtract(*self._parts(eta, y)))

    def curvature(self, eta: Floats, y: Floats) -> Floats:
        return self.steering(eta, y)[1]

    def steering(self, eta: Floats, y: Floats) -> tuple[Floats, Floats]:
        rising, falling = self._parts(eta, y)
        return rising - falling, (2 - self.power) * rising + (self.power - 1) * falling

    def falls_towards(self, y: Floats) -> Floats:
        return np.where(y == 0, -1.0, 0.0)


@dataclass(frozen=True)
class NegativeBinomialLoss(PoissonLoss):
    """(y + θ)·log(θ + exp η) - y·η: two Poisson losses, which share the total y + θ."""

    theta: float

    compiled_link = None

    def _divergence(self, eta: Floats, y: Floats, rest: Floats) -> Floats:
        log_odds, log_total = eta - math.log(self.theta), np.log(y + rest)
        first = super().evaluate(log_total + log_expit(log_odds), y)[0]
        return first + super().evaluate(log_total + log_expit(-log_odds), rest)[0]

    def evaluate(self, eta: Floats, y: Floats) -> tuple[Floats, Floats]:
        return self._divergence(eta, y, np.full_like(y, self.theta)), self.slope(eta, y)

    def slope(self, eta: Floats, y: Floats) -> Floats:
        log_odds = eta - math.log(self.theta)
        return np.asarray(self.theta * expit(log_odds) - y * expit(-log_odds))

    def curvature(self, eta: Floats, y: Floats) -> Floats:
        return (y + self.theta) * LogLoss().curvature(eta - math.log(self.theta), y)

    steering = RowLoss.steering

    def fenchel_gap(self, eta: Floats, y: Floats, u: Floats) -> Floats:
        if (y + u).min() < 0 or u.max() > self.theta:
            return np.full_like(u, np.inf)
        return self._divergence(eta, y + u, self.theta - u)

    def least(self, y: Floats) -> Floats:
        return np.zeros_like(y)


@dataclass(frozen=True)
class CappedSquare(RowLoss):
    """½η² while the slope η is within [least, most], and straight beyond: y holds both, as columns.

    With ±delta this is Huber's loss, and with one end at zero half a squared hinge.
    """

    unit: float = 1.0

    is_polynomial = True

    def evaluate(self, eta: Floats, y: Floats) -> tuple[Floats, Floats]:
        slopes = np.minimum(np.maximum(eta, y[:, 0]), y[:, 1])
        return slopes * (eta - slopes / 2), slopes

    def curvature(self, eta: Floats, y: Floats) -> Floats:
        # A trace of curvature on the straight parts keeps a Newton step defined.
        slopes = self.evaluate(eta, y)[1]
        return np.where(slopes == eta, 1.0, 1e-10 * slopes / np.where(eta == 0, 1, eta))

    def dual_limits(self, y: Floats) -> tuple[Floats, Floats]:
        return y[:, 0], y[:, 1]

    def fenchel_gap(self, eta: Floats, y: Floats, u: Floats) -> Floats:
        slopes, inside = self.evaluate(eta, y)[1], np.minimum(np.maximum(u, y[:, 0]), y[:, 1])
        gaps = (slopes - inside) * (eta - (slopes + inside) / 2)
        return np.where(np.abs(inside - u) <= 4 * EPS * np.abs(u), gaps, np.inf)


@dataclass(frozen=True)
class WithBarriers(RowLoss):
    """Another loss, except on rows whose y is NaN. These keep η above zero.

    A barrier is -log(1 - exp(-η)), or -log η if it is not `bounded`.
    """

    rest: RowLoss
    bounded: bool
    escape_meaning: str = ""

    @property
    def is_bounded(self) -> bool:
        return self.bounded

    def _barrier(self, eta: Floats) -> tuple[Floats, Floats, Floats]:
        """Its value, and the size of its slope and curvature."""
        pull = 1 / (np.expm1(eta) if self.bounded else eta)
        value = np.log1p(pull) if self.bounded else np.log(pull)
        return np.where(eta > 0, value, np.inf), pull, pull * (pull + self.bounded)

    def evaluate(self, eta: Floats, y: Floats) -> tuple[Floats, Floats]:
        at = np.isnan(y)
        values, slopes = self.rest.evaluate(eta, np.where(at, 1, y))
        values[..., at], pull, _ = self._barrier(eta[..., at])
        slopes[..., at] = -pull
        return values, slopes

    def curvature(self, eta: Floats, y: Floats) -> Floats:
        at = np.isnan(y)
        bends = np.asarray(self.rest.curvature(np.where(at, 0, eta), y))
        bends[at] = self._barrier(eta[at])[2]
        return bends

    def fenchel_gap(self, eta: Floats, y: Floats, u: Floats) -> Floats:
        at = np.isnan(y)
        gaps, pull = np.empty_like(u), -u[at]
        gaps[~at] = self.rest.fenchel_gap(eta[~at], y[~at], u[~at])
        conjugate = (
            xlogy(pull, pull) - xlog1py(1 + pull, pull) if self.bounded else -1 - np.log(pull)
        )
        gaps[at] = np.where(
            pull >= 0, self._barrier(eta[at])[0] + conjugate + pull * eta[at], np.inf
        )
        return gaps

    def falls_towards(self, y: Floats) -> Floats:
        return np.where(np.isnan(y), 1.0, self.rest.falls_towards(y))
