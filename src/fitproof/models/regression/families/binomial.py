"""Regression for the chance of a success, from single trials or from groups of them."""

import math
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from fitproof.arrays import EPS, Floats, Indices, Mask, some
from fitproof.display.language import say
from fitproof.errors import InputError
from fitproof.functions.links import CLOGLOG, LOGIT, PROBIT, Link
from fitproof.functions.row_losses import LogLoss
from fitproof.functions.share_losses import CloglogLoss, LogitLoss, ProbitLoss, ShareLoss
from fitproof.functions.smooth import RowSum
from fitproof.inference.dispersion import Counts
from fitproof.inference.ranking import area_under_curve
from fitproof.lazy import changed
from fitproof.models.regression.families.family import Estimate, Ratio, Remedies, Statistics
from fitproof.models.regression.families.fixed_point import (
    as_local,
    fixed_point,
    predictor_rounding,
)
from fitproof.models.regression.families.forecast import PredictionState
from fitproof.models.regression.families.glm import GLM, require_link
from fitproof.models.regression.families.responses import codes_of, levels_of
from fitproof.models.regression.families.sample import Sample
from fitproof.models.regression.families.trials import (
    outcomes_of,
    outside_shares,
    read_groups,
    saturated_groups,
)
from fitproof.tables import ModelData
from fitproof.tables.columns.table import listed, shown
from fitproof.terms.loss import Loss
from fitproof.terms.losses import Logistic
from fitproof.terms.term import Objective

ODDS_RATIO = Ratio("odds_ratio", say("odds ratio", "优势比 OR"))
# Each link's function, loss, title, and what exp(coefficient) is.
_LINKS: dict[str, tuple[Link, type[ShareLoss], str, Ratio | None]] = {
    "logit": (LOGIT, LogitLoss, say("Logistic regression", "Logistic 回归"), ODDS_RATIO),
    "probit": (PROBIT, ProbitLoss, say("Probit regression", "Probit 回归"), None),
    "cloglog": (
        CLOGLOG,
        CloglogLoss,
        say("Complementary log-log regression", "互补双对数回归"),
        Ratio("hazard_ratio", say("hazard ratio", "风险比 HR")),
    ),
}


@dataclass(frozen=True)
class Binomial(GLM):
    """Binomial regression: link(P(success)) = Xβ. A weight counts its row that many times.

    The response is 0/1, ±1, truth values, or two words, of which the later is the success. Groups
    of trials are ``cbind(successes, failures)``, or a share with the trials as its weights.

    Parameters
    ----------
    firth : bool
        Add ½·log det(information) to the log-likelihood. That removes most of the bias of a small
        sample, and gives finite estimates under separation. Errors are Wald's. For the logit link.
    link : {"logit", "probit", "cloglog"}
        log(P/(1 - P)), the normal quantile of P, or log(-log(1 - P)).
    """

    name = "binomial"
    is_classifier, formula_roles = True, ("failures",)
    remedies = Remedies(
        overdispersion=say('family="quasi_binomial"', '拟二项回归（family="quasi_binomial"）')
    )

    firth: bool = False
    link: str = "logit"
    levels: tuple[str, ...] = field(default=(), kw_only=True)
    is_grouped: bool = field(default=False, kw_only=True)

    def __post_init__(self) -> None:
        if isinstance(self.firth, str):
            written = f"{type(self).__name__}(link={shown(self.firth)})"
            raise InputError(
                say(f"Name the link: {written}.", f"连接函数须写明参数名：{written}。")
            )
        require_link(self.name, self.link, tuple(_LINKS))
        if self.firth and (self.link != "logit" or self.has_dispersion):
            raise InputError(
                say(
                    "Firth's penalty is for the binomial family with the logit link.",
                    "Firth 惩罚只适用于 logit 连接的 binomial 模型。",
                )
            )

    @property
    def link_function(self) -> Link:
        return _LINKS[self.link][0]

    @property
    def title(self) -> str:
        return _LINKS[self.link][2]

    @property
    def ratio(self) -> Ratio | None:
        return _LINKS[self.link][3]

    @property
    def is_canonical(self) -> bool:
        return self.link == "logit"

    @property
    def models_counts(self) -> bool:
        return self.is_grouped

    @property
    def may_be_overdispersed(self) -> bool:
        return self.is_grouped and not (self.has_dispersion or self.firth)

    def read(self, data: ModelData) -> tuple[Self, Sample]:
        y = data.y  # Zeros and ones are their own codes.
        if "failures" in data.extras or (y is not None and some((y > 0) & (y < 1))):
            grouped = changed(self, levels=("failure", "success"), is_grouped=True)
            return grouped, read_groups(data, self.has_dispersion)
        if y is not None and 0 < np.count_nonzero(y) == np.count_nonzero(y == 1) < len(y):
            return changed(self, levels=("0", "1"), is_grouped=False), Sample.of(data, y)
        response = data.response
        levels, name = tuple(levels_of(response)), shown(response.name)
        if len(levels) == 1:
            raise InputError(
                say(
                    f"The response {name} has one class only: {listed(levels)}.",
                    f"因变量 {name} 只有一个类别：{listed(levels)}。",
                )
            )
        if len(levels) > 2:
            raise InputError(
                say(
                    f"A binomial response has two classes, but {name} has {len(levels)}: "
                    f'{listed(levels, 5)}. For more classes use family="multinomial". For counts '
                    "of successes, write cbind(successes, failures) as the response.",
                    f"binomial 的因变量应有两个类别，但 {name} 有 {len(levels)} 个："
                    f'{listed(levels, 5)}。多分类请用 family="multinomial"；若是成功次数，'
                    "请把因变量写成 cbind(成功数, 失败数)。",
                )
            )
        if response.dtype.kind == "f" and levels not in (("0", "1"), ("-1", "1")):
            raise InputError(
                say(
                    f"The response {name} holds {levels[0]} and {levels[1]}, not 0 and 1. To take "
                    f"{levels[1]} as the success, write it inside C( ) in the formula.",
                    f"因变量 {name} 的取值是 {levels[0]} 和 {levels[1]}，而不是 0 和 1。若要把 "
                    f"{levels[1]} 当作成功，请在公式中把因变量写在 C( ) 里。",
                )
            )
        single = replace(self, levels=levels, is_grouped=False)
        return single, Sample.of(data, codes_of(response, levels))

    def outside(self, y: Floats) -> tuple[Mask, str]:
        return outside_shares(y)

    def counts_rows(self, y: Floats, weights: Floats | None) -> bool:
        """A group is one case, whatever its trials."""
        return not self.is_grouped and super().counts_rows(y, weights)

    def outcomes(self, sample: Sample) -> tuple[Indices | slice, Floats, Floats | None]:
        return outcomes_of(sample) if self.is_grouped else super().outcomes(sample)

    @property
    def _is_logistic(self) -> bool:
        """Whether the loss is the engine's own on two classes, which has the quickest solvers."""
        return self.link == "logit" and not self.is_grouped

    def loss(self, sample: Sample) -> Loss:
        if not self._is_logistic:
            return super().loss(sample)
        return Logistic(sample.matrix, sample.y, weights=sample.weights, offset=sample.offset)

    @property
    def row_loss(self) -> ShareLoss:
        return _LINKS[self.link][1](not self.is_grouped)

    def function(self, y: Floats, weights: Floats | None) -> RowSum:
        if not self._is_logistic:
            return super().function(y, weights)
        return RowSum(LogLoss(), 2 * y - 1, weights)

    def rough_predictors(self, sample: Sample) -> Floats:
        """A group gains half a success and half a failure."""
        if not self.is_grouped:
            return super().rough_predictors(sample)
        trials = np.minimum(sample.w, 1 / math.sqrt(EPS))  # More would round the half away.
        return np.asarray(self.link_function.link((trials * sample.y + 0.5) / (trials + 1)))

    def variance(self, mean: Floats) -> Floats:
        return mean * np.maximum(1 - mean, EPS / 2)  # A chance may round to one.

    def latent_variance(self, mean: float) -> float:
        return {"logit": math.pi**2 / 3, "probit": 1.0, "cloglog": math.pi**2 / 6}[self.link]

    def information(self, eta: Floats) -> Floats:
        return self.row_loss.information(eta)

    def counts(self, y: Floats, eta: Floats, exposure: Floats) -> Counts:
        return Counts.binomial(y, self.link_function.mean(eta), exposure)

    def null_loss_at(self, mean: float) -> float | None:
        if self.is_grouped:
            return None
        return -mean * math.log(mean) - (1 - mean) * math.log1p(-mean)

    def saturated(self, sample: Sample) -> float:
        return saturated_groups(sample) if self.is_grouped else 0.0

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
    def is_one_solve(self) -> bool:
        return not self.firth

    @property
    def covariances(self) -> tuple[str, ...]:
        # Under separation the rows' scores vanish, and a sandwich would claim near certainty.
        return ("classical",) if self.firth else super().covariances

    def require_whole(self, state: PredictionState, parameters: int) -> None:
        if len(self.levels) != 2:
            raise InputError(say("the response has the wrong levels", "因变量的水平有误"))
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

    def _outcome(self, response: str) -> str:
        return response if self.is_grouped else f"{response} = {self.levels[1]}"

    def left_side(self, response: str) -> list[str]:
        return [f"{self.link} P({self._outcome(response)})"]

    def predicted(self, response: str) -> str:
        return f"P({self._outcome(response)})"

    def quantities(self, response: str) -> list[str]:
        outcome = self._outcome(response)
        words = {
            "logit": say(f"the odds of {outcome}", f"“{outcome}”的优势"),
            "probit": say(f"the probit of the chance of {outcome}", f"“{outcome}”概率的 probit 值"),
            "cloglog": say(f"the hazard of {outcome}", f"“{outcome}”的风险"),
        }
        return [words[self.link]]

    def _instead(self) -> str:
        if not self.is_grouped:
            return super()._instead()
        return say(
            'A new share depends on its number of trials. For its mean, use interval="confidence"',
            '新观测的比例取决于其试验次数。若要概率的区间，请用 interval="confidence"',
        )

    def describe(self) -> list[str]:
        success = say(
            f"Success is {shown(self.levels[1])}, against {shown(self.levels[0])}.",
            f"以“{self.levels[1]}”为阳性结局，“{self.levels[0]}”为参照。",
        )
        if self.is_grouped:
            success = say(
                "Each row's response is a share of successes, and so is its fitted value.",
                "各观测的因变量及其拟合值均为阳性结局所占的比例。",
            )
        firth = say("The likelihood carries Firth's penalty.", "采用 Firth 惩罚似然估计。")
        return [success] * (self.levels != ("0", "1")) + [firth] * self.firth

    def statistics(self, estimate: Estimate) -> Statistics:
        found = super().statistics(estimate)
        if self.is_grouped and not self.has_dispersion:
            is_repeated = estimate.sample.repeats is not None
            found["n_trials"] = estimate.sample.w.sum() if is_repeated else estimate.size.weight
        if self.firth:
            found["penalized_log_likelihood"] = self._penalised_log_likelihood(estimate)
        has_trials = not self.is_grouped or estimate.sample.weights is not None
        if estimate.in_memory and has_trials:  # Ranks do not add up over pieces.
            # Log odds keep apart the rows whose chances all round to one.
            rows, y, weights = self.outcomes(estimate.sample)
            weights = estimate.sample.w if weights is None else weights
            found["auc"] = area_under_curve(estimate.eta[rows], y == 1, weights)
        return found
