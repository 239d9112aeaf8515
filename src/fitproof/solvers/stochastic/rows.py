"""The one form of every loss that the stochastic kernel takes."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fitproof.arrays import Floats

LOGISTIC = -1.0


@dataclass(frozen=True, eq=False)
class RowLosses:
    """Σ weight·f(z) for z = x·w + b + offset, where f'(z) = clip(soft(z, dead) / width, low, high).

    A width of zero gives a kink. With the width LOGISTIC, f' is a sigmoid from low to high.

    Attributes
    ----------
    table
        The columns offset, low, high and weight.
    cap
        The size of the steepest slope for a loss of residuals; zero for a classifier's.
    """

    table: Floats
    width: float
    dead: float
    cap: float

    @classmethod
    def of(
        cls, offset: Any, low: Any, high: Any, weights: Any, width: float, dead: float = 0.0
    ) -> "RowLosses":
        table = np.stack(np.broadcast_arrays(offset, low, high, weights), axis=1, dtype=np.float64)
        is_one_sided = np.all((np.asarray(low) == 0) | (np.asarray(high) == 0))
        return cls(table, width, dead, 0.0 if is_one_sided else float(np.mean(high - low)) / 2)

    @classmethod
    def one_sided(
        cls, offset: Any, signs: Floats, steepest: float, weights: Any, width: float
    ) -> "RowLosses":
        """A loss that falls as sign·z grows."""
        # To pick whole rows takes a third of the time of filling their columns.
        kinds = np.array([[0.0, 0.0, steepest, 0.0], [0.0, -steepest, 0.0, 0.0]])
        table = kinds.take(signs > 0, axis=0)
        table[:, 0], table[:, 3] = offset, weights
        return cls(table, width, 0.0, 0.0)

    def mean(self, predictions: Floats) -> float:
        offset, low, high, weights = self.table.T
        z = predictions + offset
        if self.width == LOGISTIC:
            return float(weights @ np.logaddexp(0, (low + high) * z)) / len(z)
        z -= np.clip(z, -self.dead, self.dead)
        slopes = np.clip(z / self.width, low, high) if self.width else np.where(z > 0, high, low)
        return float(weights @ (slopes * (z - self.width * slopes / 2))) / len(z)
