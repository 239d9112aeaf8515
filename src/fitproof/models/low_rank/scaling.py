"""Columns' means and scales, which may be taken out before a matrix is completed."""

from dataclasses import dataclass

import numpy as np

from fitproof.arrays import Floats
from fitproof.display.language import say


@dataclass(frozen=True, eq=False)
class ColumnScaling:
    means: Floats | None = None
    scales: Floats | None = None

    @classmethod
    def choices(cls, values: Floats) -> list["ColumnScaling"]:
        """None; means; and with columns in unlike units, scales too. No column may be empty."""
        means = np.nanmean(values, axis=0)
        spreads = np.sqrt(np.nanmean(np.square(values - means), axis=0))
        varied = spreads[spreads > 1e-14 * np.abs(means)]
        # Scaling is worth a third search only once a column has about a tenth of another's weight.
        if not len(varied) or varied.max() < 3 * varied.min():
            return [cls(), cls(means)]
        return [cls(), cls(means), cls(means, np.maximum(spreads, varied.min()))]

    def removed(self, values: Floats) -> Floats:
        values = values if self.means is None else values - self.means
        return values if self.scales is None else values / self.scales

    def restored(self, values: Floats) -> Floats:
        values = values if self.scales is None else values * self.scales
        return values if self.means is None else values + self.means

    def describe(self) -> list[str]:
        if self.scales is not None:
            return [say("The columns were standardised first.", "各列已先作标准化。")]
        return (
            []
            if self.means is None
            else [say("The columns' means were taken out first.", "各列已先减去均值。")]
        )
