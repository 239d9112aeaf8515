"""Regression for counts."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import gammaln, xlogy

from fitproof.arrays import Floats
from fitproof.models.regression.estimate import Estimate
from fitproof.models.regression.families.family import Family, Statistics, refuse_rows
from fitproof.models.regression.sample import Sample
from fitproof.tables import ModelData
from fitproof.terms import losses
from fitproof.terms.loss import Loss


@dataclass(frozen=True)
class Poisson(Family):
    """Poisson regression: log E y = Xβ + log exposure.

    Parameters
    ----------
    exposure : str, optional
        The column of time or population at risk. Coefficients then describe rates.
    """

    name = "poisson"
    title = "Poisson regression"
    ratio_name = "rate_ratio"

    exposure: str | None = None

    def roles(self) -> dict[str, str]:
        return {} if self.exposure is None else {"exposure": self.exposure}

    def read(self, data: ModelData) -> tuple[Self, Sample]:
        sample = super().read(data)[1]
        refuse_rows(data.response, sample.y < 0, "a count, which is not negative")
        if self.exposure is None:
            return self, sample
        exposure = data.extras["exposure"]
        refuse_rows(exposure, exposure.to_numpy() <= 0, "above zero, as an exposure")
        offset = np.log(exposure.to_numpy(float))
        return self, replace(sample, offset=offset if data.offset is None else offset + data.offset)

    def loss(self, sample: Sample) -> Loss:
        return losses.Poisson(sample.X, sample.y, weights=sample.weights, offset=sample.offset)

    def mean(self, eta: Floats, ancillary: Floats) -> Floats:
        return np.exp(eta)

    def left_side(self, response: str) -> list[str]:
        rate = response if self.exposure is None else f"{response} / {self.exposure}"
        return [f"log E({rate})"]

    def log_likelihood(self, estimate: Estimate) -> float:
        y = estimate.sample.y
        return float(estimate.sample.w @ (xlogy(y, y) - y - gammaln(y + 1))) - estimate.loss_value

    def statistics(self, estimate: Estimate) -> Statistics:
        return estimate.deviances()
