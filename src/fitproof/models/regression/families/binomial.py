"""Logistic regression."""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Self

import numpy as np
from scipy.special import expit

from fitproof.arrays import Floats, norm
from fitproof.display.language import say
from fitproof.errors import InputError
from fitproof.models.regression.estimate import Estimate
from fitproof.models.regression.families.family import (
    Family,
    Solve,
    Statistics,
    codes_of,
    levels_of,
    sample_of,
)
from fitproof.models.regression.sample import Sample
from fitproof.models.regression.settle import as_local, predictor_rounding, settle
from fitproof.solve.solution import Solution
from fitproof.tables import ModelData
from fitproof.tables.table import listed, shown
from fitproof.terms.loss import Loss
from fitproof.terms.losses import Logistic


@dataclass(frozen=True)
class Binomial(Family):
    """Logistic regression: logit P(success) = Xβ. A weight counts its row that many times.

    The response is 0/1, ±1, truth values, or two words, of which the later is the success.

    Parameters
    ----------
    firth : bool
        Add ½·log det(information) to the log-likelihood. That removes most of the bias of a small
        sample, and gives finite estimates under separation. Errors are Wald's.
    """

    name = "binomial"
    title = say("Logistic regression", "Logistic 回归")
    ratio_name = "odds_ratio"

    firth: bool = False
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
                "give one row for each outcome, with its count as the weight."
            )
        if response.dtype.kind == "f" and levels not in (("0", "1"), ("-1", "1")):
            raise InputError(
                f"The response {name} holds {levels[0]} and {levels[1]}, not 0 and 1. To take "
                f"{levels[1]} as the success, write it inside C( ) in the formula."
            )
        return replace(self, levels=levels), sample_of(data, codes_of(response, levels))

    def loss(self, sample: Sample) -> Loss:
        return Logistic(sample.X, sample.y, weights=sample.weights, offset=sample.offset)

    @property
    def takes_penalty(self) -> bool:  # type: ignore[override]
        return not self.firth

    @property
    def covariances(self) -> tuple[str, ...]:  # type: ignore[override]
        # Under separation the rows' scores vanish, and a sandwich would claim near certainty.
        return ("classical",) if self.firth else Family.covariances

    def fit(self, sample: Sample, solve: Solve) -> tuple[Self, Solution]:
        if not self.firth:
            return super().fit(sample, solve)
        # Firth's fit is the plain one after adding h/2 of a success and of a failure to each row.
        both = replace(
            sample.rows(np.tile(np.arange(sample.n), 2)), y=np.repeat([0.0, 1.0], sample.n)
        )
        seen = np.concatenate([1 - sample.y, sample.y]) * both.w

        def update(log_leverage: Floats) -> tuple[Floats, Solution]:
            added = np.tile(np.exp(log_leverage), 2) / 2
            solution = solve(self.loss(replace(both, weights=seen + added)))
            leverage = Estimate.at(self, sample, solution).leverage
            return np.log(np.maximum(leverage, 1e-8 / sample.n)), solution

        width = len(sample.names) + sample.intercept
        first = np.full(sample.n, np.log(max(width, 1) / sample.n))
        solution = settle(update, first, partial(predictor_rounding, sample))[1]
        estimate = Estimate.at(self, sample, solution)
        slopes = estimate.point.prediction.slope - estimate.leverage * (0.5 - estimate.fitted)
        stationarity = norm(slopes @ (sample.design() @ estimate.bread))
        blur = predictor_rounding(sample, solution) * float(np.sqrt(sample.w.sum()))
        objective = -self._penalised_log_likelihood(estimate)
        return self, as_local(solution, objective, stationarity, blur)

    def _penalised_log_likelihood(self, estimate: Estimate) -> float:
        return estimate.log_likelihood - float(np.log(np.abs(estimate.bread.diagonal())).sum())

    def mean(self, eta: Floats, ancillary: Floats) -> Floats:
        return np.asarray(expit(eta))

    def left_side(self, response: str) -> list[str]:
        return [f"logit P({response} = {self.levels[1]})"]

    def quantities(self, response: str) -> list[str]:
        outcome = f"{response} = {self.levels[1]}"
        return [say(f"the odds of {outcome}", f"“{outcome}”的优势")]

    def describe(self) -> list[str]:
        success = say(
            f"Success is {shown(self.levels[1])}, against {shown(self.levels[0])}.",
            f"以“{self.levels[1]}”为阳性结局，“{self.levels[0]}”为参照。",
        )
        firth = say("The likelihood carries Firth's penalty.", "采用 Firth 惩罚似然估计。")
        return [success] * (self.levels != ("0", "1")) + [firth] * self.firth

    def log_likelihood(self, estimate: Estimate) -> float:
        return -estimate.loss_value

    def statistics(self, estimate: Estimate) -> Statistics:
        if not self.firth:
            return estimate.deviances()
        penalised = self._penalised_log_likelihood(estimate)
        return estimate.deviances() | {"penalized_log_likelihood": penalised}
