"""Logistic regression."""

import math
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from fitproof.arrays import Floats
from fitproof.display.language import say
from fitproof.errors import InputError
from fitproof.functions.links import LOGIT
from fitproof.functions.row_losses import LogLoss
from fitproof.functions.smooth import RowLoss, RowSum
from fitproof.inference.ranking import area_under_curve
from fitproof.lazy import changed
from fitproof.models.regression.families.family import Estimate, Ratio, Statistics
from fitproof.models.regression.families.fixed_point import (
    as_local,
    fixed_point,
    predictor_rounding,
)
from fitproof.models.regression.families.forecast import PredictionState
from fitproof.models.regression.families.glm import GLM
from fitproof.models.regression.families.responses import codes_of, levels_of
from fitproof.models.regression.families.sample import Sample
from fitproof.tables import ModelData
from fitproof.tables.columns.table import listed, shown
from fitproof.terms.loss import Loss
from fitproof.terms.losses import Logistic
from fitproof.terms.term import Objective

ODDS_RATIO = Ratio("odds_ratio", say("odds ratio", "优势比 OR"))


@dataclass(frozen=True)
class Binomial(GLM):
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
    link_function, is_canonical = LOGIT, True
    ratio, is_classifier = ODDS_RATIO, True

    firth: bool = False
    levels: tuple[str, ...] = field(default=(), kw_only=True)

    def read(self, data: ModelData) -> tuple[Self, Sample]:
        y = data.y  # Zeros and ones are their own codes.
        if y is not None and 0 < np.count_nonzero(y) == np.count_nonzero(y == 1) < len(y):
            return changed(self, levels=("0", "1")), Sample.of(data, y)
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
        return replace(self, levels=levels), Sample.of(data, codes_of(response, levels))

    def loss(self, sample: Sample) -> Loss:
        return Logistic(sample.matrix, sample.y, weights=sample.weights, offset=sample.offset)

    @property
    def row_loss(self) -> RowLoss:
        return LogLoss()

    def function(self, y: Floats, weights: Floats | None) -> RowSum:
        return super().function(2 * y - 1, weights)

    def variance(self, mean: Floats) -> Floats:
        return mean * (1 - mean)

    def null_loss_at(self, mean: float) -> float:
        return -mean * math.log(mean) - (1 - mean) * math.log1p(-mean)

    @property
    def classes(self) -> tuple[str, ...]:
        return self.levels

    @property
    def maximises_likelihood(self) -> bool:
        return not self.firth

    @property
    def takes_penalty(self) -> bool:
        return not self.firth

    @property
    def streams(self) -> bool:
        return not self.firth

    @property
    def covariances(self) -> tuple[str, ...]:
        # Under separation the rows' scores vanish, and a sandwich would claim near certainty.
        return ("classical",) if self.firth else super().covariances

    def require_whole(self, state: PredictionState, parameters: int) -> None:
        if len(self.levels) != 2:
            raise InputError("the response has the wrong levels")
        super().require_whole(state, parameters)

    def _fit(self, sample: Sample, penalty: Objective | None) -> Estimate:
        if not self.firth:
            return self.solve(sample, penalty)
        # Firth's fit is the plain one after adding h/2 of a success and of a failure to each row.
        both = replace(
            sample.rows(np.tile(np.arange(sample.n), 2)), y=np.repeat([0.0, 1.0], sample.n)
        )
        seen = np.concatenate([1 - sample.y, sample.y]) * both.w

        def update(log_leverage: Floats, last: Estimate | None) -> tuple[Floats, Estimate]:
            added = np.tile(np.exp(log_leverage), 2) / 2
            solution = self.solve(replace(both, weights=seen + added), start=last).solution
            estimate = self.at(sample, solution)
            return np.log(np.maximum(estimate.leverage(), 1e-8 / sample.n)), estimate

        width = len(sample.names) + sample.intercept
        first = np.full(sample.n, np.log(max(width, 1) / sample.n))
        estimate = fixed_point(update, first, predictor_rounding)[1]
        slopes = self.slopes(estimate) - estimate.leverage() * (0.5 - estimate.fitted)
        blur = predictor_rounding(estimate) * math.sqrt(estimate.size.weight)
        objective = -self._penalised_log_likelihood(estimate)
        pull = estimate.working_root.length_of(sample.plain_design.adjoint(slopes))
        return as_local(estimate, objective, pull, blur)

    def _penalised_log_likelihood(self, estimate: Estimate) -> float:
        return estimate.log_likelihood - estimate.bread.log_volume()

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

    def statistics(self, estimate: Estimate) -> Statistics:
        found, sample = estimate.deviances(), estimate.sample
        if self.firth:
            found["penalized_log_likelihood"] = self._penalised_log_likelihood(estimate)
        if estimate.in_memory:  # Ranks do not add up over pieces.
            # Log odds keep apart the rows whose chances all round to one.
            found["auc"] = area_under_curve(estimate.eta, sample.y == 1, sample.w)
        return found
