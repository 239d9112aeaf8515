"""The binomial losses of a share y of successes, from 0 to 1, whose chance is F(η).

Each is y·log(y/F) + (1 - y)·log((1 - y)/(1 - F)). It is convex, since F and 1 - F are log-concave.
"""

import math
from abc import abstractmethod
from dataclasses import dataclass

import numpy as np
from scipy.special import erfcx

from fitproof.arrays import EPS, Floats
from fitproof.functions.links import LOGIT
from fitproof.functions.row_losses import LogLoss
from fitproof.functions.smooth import RowLoss

# exp overflows a little past this.
_FARTHEST = 700.0
Pair = tuple[Floats, Floats]


def _apart(log_chance: Floats, share: Floats) -> Floats:
    """share·log(share/chance) - share + chance, which is never negative."""
    is_zero = share == 0
    log_ratio = log_chance - np.log(share + is_zero)
    excess = np.expm1(log_ratio)
    return np.asarray(share * (excess - log_ratio) + is_zero * (excess + 1))


@dataclass(frozen=True)
class ShareLoss(RowLoss):
    """`is_binary` promises that each y is 0 or 1, which spares some logarithms."""

    is_binary: bool = False

    escape_meaning = LogLoss.escape_meaning

    def _divergence(self, logs: Pair, y: Floats) -> Floats:
        """From the logs of the two chances. Nothing cancels where a share is fitted exactly."""
        if self.is_binary:
            return np.asarray((y - 1) * logs[1] - y * logs[0])
        return _apart(logs[0], y) + _apart(logs[1], 1 - y)

    @abstractmethod
    def information(self, eta: Floats) -> Floats:
        """F′²/(F·(1 - F)), with its digits in both tails."""

    def falls_towards(self, y: Floats) -> Floats:
        return np.asarray(1.0 * (y == 1) - (y == 0))


class LogitLoss(ShareLoss):
    """F(η) = 1/(1 + exp(-η))."""

    is_self_concordant = True

    def evaluate(self, eta: Floats, y: Floats) -> Pair:
        share, chance, beyond = self._less_likely(eta, y)
        miss = share - chance
        # A share of zero cancels its logarithm, which must stay finite.
        own = np.log1p(np.maximum(miss / chance, EPS - 1)) + beyond
        other = np.log1p(np.maximum(miss / (chance - 1), EPS - 1))
        return share * own + (1 - share) * other, miss * np.copysign(1.0, eta)

    def slope(self, eta: Floats, y: Floats) -> Floats:
        share, chance, _ = self._less_likely(eta, y)
        return np.asarray((share - chance) * np.copysign(1.0, eta))

    def _less_likely(self, eta: Floats, y: Floats) -> tuple[Floats, Floats, Floats]:
        """That outcome's share and chance, which keeps its digits; and any log odds beyond it."""
        held = np.minimum(size := np.abs(eta), _FARTHEST)
        return np.abs(~np.signbit(eta) - y), 1 / (1 + np.exp(held)), size - held

    def curvature(self, eta: Floats, y: Floats) -> Floats:
        return self.information(eta)

    def steering(self, eta: Floats, y: Floats) -> Pair:
        chance = 1 / (1 + (odds := np.exp(-eta)))
        return chance - y, chance * chance * odds

    def information(self, eta: Floats) -> Floats:
        return np.asarray(LOGIT.slope(eta))

    def fenchel_gap(self, eta: Floats, y: Floats, u: Floats) -> Floats:
        if not 0 <= (share := y + u).min() <= share.max() <= 1:
            return np.full_like(u, np.inf)
        return LogitLoss().evaluate(eta, share)[0]


class ProbitLoss(ShareLoss):
    """F is the normal law's. By symmetry all is worked out at |η|, for the likelier outcome."""

    def _pulls(self, size: Floats) -> tuple[Floats, Floats, Floats]:
        """The density over the greater chance, and over the lesser; and that lesser chance."""
        far = math.sqrt(2 / math.pi) / erfcx(size * math.sqrt(0.5))
        density = np.exp(-0.5 * size * size) * (1 / math.sqrt(2 * math.pi))
        tail = density / far
        return density / (1 - tail), far, tail

    def evaluate(self, eta: Floats, y: Floats) -> Pair:
        size, likelier = np.abs(eta), np.abs(np.signbit(eta) - y)
        near, far, tail = self._pulls(size)
        logs = np.log1p(-tail), -0.5 * size * size - np.log(far * math.sqrt(2 * math.pi))
        slopes = ((1 - likelier) * far - likelier * near) * np.copysign(1.0, eta)
        return self._divergence(logs, likelier), slopes

    def steering(self, eta: Floats, y: Floats) -> Pair:
        if self.is_binary:
            pull, bends = self._of_success((sign := 2 * y - 1) * eta)
            return -sign * pull, bends
        (up, first), (down, second) = self._of_success(eta), self._of_success(-eta)
        return (1 - y) * down - y * up, y * first + (1 - y) * second

    def _of_success(self, eta: Floats) -> Pair:
        """The size of the slope of -log F, and its curvature."""
        pull = math.sqrt(2 / math.pi) / erfcx(eta * -math.sqrt(0.5))
        # Far below zero the sum cancels, but there the curvature only rises from 2/π to 1.
        return pull, np.minimum(np.maximum(pull * (pull + eta), (eta < 0) * (2 / math.pi)), 1)

    def curvature(self, eta: Floats, y: Floats) -> Floats:
        return self.steering(eta, y)[1]

    def pace(self, eta: Floats) -> Floats:
        return np.abs(eta) + 2

    def information(self, eta: Floats) -> Floats:
        near, far, _ = self._pulls(np.abs(eta))
        return near * far


class CloglogLoss(ShareLoss):
    """F(η) = 1 - exp(-exp η): the chance of an event under the hazard exp η."""

    def _pulls(self, eta: Floats) -> tuple[Floats, Floats, Floats]:
        """The density over the chance of success, and over that of failure; and the odds."""
        hazard = np.exp(np.minimum(eta, _FARTHEST))
        held = np.minimum(np.maximum(hazard, math.exp(-_FARTHEST)), _FARTHEST)
        return held / (odds := np.expm1(held)) * (hazard <= held), hazard, odds

    def evaluate(self, eta: Floats, y: Floats) -> Pair:
        pull, hazard, odds = self._pulls(eta)
        logs = np.log(odds / (1 + odds)) + np.minimum(eta + _FARTHEST, 0), -hazard
        return self._divergence(logs, y), (1 - y) * hazard - y * pull

    def curvature(self, eta: Floats, y: Floats) -> Floats:
        return self.steering(eta, y)[1]

    def steering(self, eta: Floats, y: Floats) -> Pair:
        pull, hazard, _ = self._pulls(eta)
        down, up = (1 - y) * hazard, y * pull
        # For a small hazard the sum cancels, and nears half the hazard from above.
        return down - up, down + up * np.maximum(pull + hazard - 1, hazard / 2)

    def pace(self, eta: Floats) -> Floats:
        return np.asarray(2 + 2 * np.exp(np.minimum(eta, _FARTHEST)))

    def information(self, eta: Floats) -> Floats:
        pull, hazard, _ = self._pulls(eta)
        return pull * hazard
