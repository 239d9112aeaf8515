"""Logistic regression."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from scipy.special import expit

from fitproof.arrays import Floats
from fitproof.errors import InputError
from fitproof.models.regression.estimate import Estimate
from fitproof.models.regression.families.family import (
    Family,
    Statistics,
    codes_of,
    levels_of,
    sample_of,
)
from fitproof.models.regression.sample import Sample
from fitproof.tables import ModelData
from fitproof.tables.table import listed, shown
from fitproof.terms.loss import Loss
from fitproof.terms.losses import Logistic


@dataclass(frozen=True)
class Binomial(Family):
    """Logistic regression: logit P(success) = Xβ. A weight counts its row that many times.

    The response is 0/1, ±1, truth values, or two words, of which the later is the success.
    """

    name = "binomial"
    title = "Logistic regression"
    ratio_name = "odds_ratio"

    levels: tuple[str, ...] = field(default=(), kw_only=True)

    def read(self, data: ModelData) -> tuple[Self, Sample]:
        response = data.response
        levels, name = tuple(levels_of(response)), shown(response.name)
        if len(levels) == 1:
            raise InputError(f"The response {name} has one class only: {listed(levels)}.")
        if len(levels) > 2:
            raise InputError(
                f"A binomial response has two classes, but {name} has {len(levels)}: "
                f"{listed(levels, 5)}. "
                'For more classes use family="multinomial". For shares or counts of successes, '
                "give one "
                "row for each outcome, with its count as the weight."
            )
        if response.dtype.kind == "f" and levels not in (("0", "1"), ("-1", "1")):
            raise InputError(
                f"The response {name} holds {levels[0]} and {levels[1]}, not 0 and 1. To take "
                f"{levels[1]} as the success, write it inside C( ) in the formula."
            )
        return replace(self, levels=levels), sample_of(data, codes_of(response, levels))

    def loss(self, sample: Sample) -> Loss:
        return Logistic(sample.X, sample.y, weights=sample.weights, offset=sample.offset)

    def mean(self, eta: Floats, ancillary: Floats) -> Floats:
        return np.asarray(expit(eta))

    def left_side(self, response: str) -> list[str]:
        return [f"logit P({response} = {self.levels[1]})"]

    def describe(self) -> list[str]:
        return [f"Success is {shown(self.levels[1])}, against {shown(self.levels[0])}."]

    def log_likelihood(self, estimate: Estimate) -> float:
        return -estimate.loss_value

    def statistics(self, estimate: Estimate) -> Statistics:
        return estimate.deviances()
