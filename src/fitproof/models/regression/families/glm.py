"""Generalised linear models: a loss, a link, a variance, a dispersion and a reference law.

A subclass that gives these has all else: errors, tests, diagnostics, selection, penalties, tables
in pieces, prediction, saving and reports.
"""

import math
from abc import abstractmethod
from dataclasses import dataclass
from typing import Self

import numpy as np

from fitproof.arrays import Floats, Mask, some
from fitproof.display.language import joined, say
from fitproof.errors import InputError
from fitproof.functions.links import IDENTITY, LOG, Link
from fitproof.functions.smooth import RowLoss, RowSum
from fitproof.inference.covariance import Root
from fitproof.inference.wald import joint_p
from fitproof.models.regression.families.family import Estimate, Family, Statistics
from fitproof.models.regression.families.responses import refuse_rows
from fitproof.models.regression.families.sample import Sample
from fitproof.operators.hessian import Hessian
from fitproof.program.layout import Layout
from fitproof.solve.solution import Start
from fitproof.tables.columns.table import shown
from fitproof.tables.formula.design import ModelData
from fitproof.terms.loss import Loss
from fitproof.terms.losses import Deviance
from fitproof.threads import row_by_row


@dataclass(frozen=True)
class GLM(Family):
    """link(E y) = Xβ + offset, and Var y = dispersion·variance(E y)/weight.

    Errors come from the expected information. A dispersion is estimated by Pearson's χ².
    """

    has_hat_matrix = True

    @property
    @abstractmethod
    def link_function(self) -> Link: ...

    @property
    def is_canonical(self) -> bool:
        """Whether a row's curvature is dμ/dη, so that the observed information is the expected."""
        return False

    @property
    @abstractmethod
    def row_loss(self) -> RowLoss:
        """Half a row's deviance."""

    @abstractmethod
    def variance(self, mean: Floats) -> Floats: ...

    def outside(self, y: Floats) -> tuple[Mask, str]:
        """Which responses the family cannot have, and what they must be instead."""
        return np.zeros(len(y), bool), ""

    @property
    def is_one_solve(self) -> bool:
        return True

    @property
    def streams(self) -> bool:
        """The bound for a table in pieces needs |loss‴| ≤ loss″."""
        return self.is_one_solve and self.row_loss.is_self_concordant

    @property
    def maximises_likelihood(self) -> bool:
        return True

    @property
    def takes_random_effects(self) -> bool:
        return self.is_least_squares or (self.is_one_solve and not self.has_dispersion)

    def latent_variance(self, mean: float) -> float:
        """A row's own noise on the linear predictor's scale. For counts, a lognormal law's."""
        return math.log1p(1 / mean)

    @property
    def is_measured(self) -> bool:
        return self.link_function is IDENTITY

    @property
    def has_log_link(self) -> bool:
        return self.link_function is LOG

    @property
    def direction(self) -> int:
        return self.link_function.sign

    def read(self, data: ModelData) -> tuple[Self, Sample]:
        sample = super().read(data)[1]
        is_outside, wanted = self.outside(sample.y)
        if some(is_outside):
            refuse_rows(data.response, is_outside, wanted)
        return self, sample

    def loss(self, sample: Sample) -> Loss:
        return self._deviance(sample, self.row_loss)

    def _deviance(self, sample: Sample, row_loss: RowLoss) -> Loss:
        options = {"weights": sample.weights, "offset": sample.offset}
        return Deviance(sample.matrix, sample.y, row_loss, self.link_function, **options)

    def rough_predictors(self, sample: Sample) -> Floats:
        """Halfway from each response to their mean, which every link can take."""
        y, w = sample.y, sample.weights
        mean = np.add.reduce(y) / len(y) if w is None else w.dot(y) / np.add.reduce(w)
        return np.asarray(self.link_function.link((y + mean) / 2))

    def first_guess(self, sample: Sample, gram: Hessian) -> Start | None:
        """For a log link, least squares on the logs.

        Newton's method starts from a sample of the rows instead, unless that would miss a level.
        """
        if not (self.has_log_link and gram.split and sample.intercept and sample.y.any()):
            return None
        design, w = gram.design, sample.w
        base = np.ones(sample.n) if sample.offset is None else np.exp(sample.offset)
        total, rates = w @ sample.y, sample.y / base
        # A small count is drawn to the mean, by half a count where the mean is greater.
        pull = min(w.sum() / total / 2, 1) if self.models_counts else float(not rates.all())
        rates += total / (w @ base) * pull
        theta = gram.factor().solve(design.adjoint(w * np.log(rates)))
        eta = design.apply(theta)
        theta[0] += np.log(total / (w @ (base * np.exp(eta))))
        # Far outside the logs' own range, it is led by a few rows with wild predictors.
        is_sound = np.isfinite(theta).all() and np.ptp(eta) <= np.log(rates.max() / rates.min()) + 2
        return Start(*Layout.of(design).to_user(theta)) if is_sound else None

    def function(self, y: Floats, weights: Floats | None) -> RowSum:
        """The loss of any rows, as a function of their linear predictors."""
        return RowSum(self.row_loss, y, weights)

    def slopes_at(self, y: Floats, weights: Floats | None, eta: Floats) -> Floats:
        return self.function(y, weights).evaluate(eta)[1]

    def information(self, eta: Floats) -> Floats:
        """(dμ/dη)²/variance: the expected curvature of a row of weight one."""
        slope = np.asarray(self.link_function.slope(eta))
        if self.is_canonical:
            return slope
        variance = self.variance(self.link_function.mean(eta))
        share: Floats = np.divide(slope, variance, out=np.zeros(len(eta)), where=variance > 0)
        return np.asarray(slope * share)

    def null_loss_at(self, mean: float) -> float | None:
        """For each unit of weight, the loss about the mean response, where that alone gives it."""
        return None

    def null_loss(self, sample: Sample) -> float:
        if sample.offset is not None or not sample.intercept:
            return super().null_loss(sample)
        # Whatever the link, the level that fits best is the mean's.
        mean = float(np.average(sample.y, weights=sample.weights))
        if (each := self.null_loss_at(mean)) is not None:
            return each * float(sample.w.sum())
        level = np.full(sample.n, self.link_function.link(mean))
        return self.function(sample.y, sample.weights).evaluate(level)[0]

    def mean(self, eta: Floats, ancillary: Floats) -> Floats:
        return np.asarray(self.link_function.mean(eta))

    def mean_slopes(self, eta: Floats, ancillary: Floats, output: int) -> Floats:
        return np.pad(self.link_function.slope(eta)[:, None], ((0, 0), (0, len(ancillary))))

    def left_side(self, response: str) -> list[str]:
        link = self.link_function.name
        return [f"{link} E({response})" if link else response]

    def working_weights(self, estimate: Estimate) -> Floats:
        return estimate.sample.w * row_by_row(self.information, estimate.arguments)

    def working_root(self, estimate: Estimate) -> Root:
        is_own = self.is_canonical and (self.is_least_squares or estimate.penalised)
        return estimate.inverse_hessian_root() if is_own else estimate.inverse_gram_root()

    def bread(self, estimate: Estimate) -> Root:
        return estimate.working_root

    def dispersion(self, estimate: Estimate) -> float:
        if not self.has_dispersion:
            return 1.0
        return estimate.total(self._pearson) / (estimate.df_residual or math.nan)

    def _pearson(self, sample: Sample, mean: Floats) -> float:
        def squares(y: Floats, mean: Floats) -> Floats:
            # A mean may underflow, and its response is then zero.
            return np.asarray((y - mean) ** 2 / np.maximum(self.variance(mean), 1e-300))

        return float(sample.w @ row_by_row(squares, sample.y, mean))

    def null_prediction(self, sample: Sample) -> tuple[float, Floats]:
        mean = np.average(sample.y, weights=sample.weights)
        return float(self.link_function.link(mean)), np.asarray(mean)

    def own_losses(self, sample: Sample, eta: Floats) -> Statistics:
        if self.is_least_squares:
            return {}
        return {"mean_deviance": 2 * self.function(sample.y, sample.weights).evaluate(eta)[0]}

    def covariance(self, estimate: Estimate) -> Root:
        return estimate.working_root.scaled(math.sqrt(estimate.dispersion))

    def statistics(self, estimate: Estimate) -> Statistics:
        found = estimate.deviances()
        fall = found["null_deviance"] - found["deviance"]
        if math.isnan(fall):  # The model with no columns does not exist.
            del found["null_deviance"]
        if self.has_dispersion and not estimate.penalised and estimate.df_residual > 0:
            found["dispersion"] = estimate.dispersion
            found |= {} if math.isnan(fall) else f_test(estimate, fall)
        return found


def require_link(family: str, link: object, links: tuple[str, ...]) -> None:
    if not (isinstance(link, str) and link in links):
        known = joined(f'"{each}"' for each in links)
        raise InputError(
            say(
                f"The {family} family's link is one of {known}, not {shown(link)}.",
                f"{family} 模型的连接函数只能是 {known} 之一，不能是 {shown(link)}。",
            )
        )


def f_test(estimate: Estimate, fall: float) -> Statistics:
    """Of the model against that with no columns, given the fall in deviance."""
    if not (slopes := len(estimate.sample.names)):
        return {}
    statistic = fall / slopes / estimate.dispersion if estimate.dispersion else math.inf
    return {
        "f_statistic": statistic,
        "f_p_value": joint_p(statistic * slopes, slopes, estimate.df_residual),
    }
