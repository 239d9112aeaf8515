"""Regression for times that may be censored."""

import math
from dataclasses import dataclass, field, replace
from typing import ClassVar, Self

import numpy as np
from scipy.special import digamma, gamma

from fitproof.arrays import Floats, Indices
from fitproof.display.language import say
from fitproof.errors import InputError
from fitproof.inference.covariance import Root, lengths
from fitproof.inference.delta import Ends
from fitproof.inference.ranking import concordance
from fitproof.models.regression.families.family import Estimate, Family, Ratio, Statistics
from fitproof.models.regression.families.forecast import Forecast, PredictionState
from fitproof.models.regression.families.responses import refuse_rows
from fitproof.models.regression.families.sample import Sample, Size
from fitproof.models.survival.outcome import Outcome, event_sentence
from fitproof.solve.solution import Solution
from fitproof.tables import ModelData
from fitproof.terms import survival_losses
from fitproof.terms.loss import Loss

# Newton's method on one number needs a handful. What takes more is left to a solve, or its refusal.
_SHAPE_STEPS = 30


@dataclass(frozen=True)
class Survival(Family):
    """A family whose response is a time. Surv(), or an `event` column, says which were seen to end.

    Attributes
    ----------
    event_mark
        What Surv() took for an event, such as "status = 2".
    """

    residual_name = say("martingale residual", "鞅残差")
    formula_roles: ClassVar[tuple[str, ...]] = ("event",)

    event: str | None = None
    event_mark: str | None = field(default=None, kw_only=True)

    def roles(self) -> dict[str, str]:
        return {} if self.event is None else {"event": self.event}

    def read(self, data: ModelData) -> tuple[Self, Sample]:
        if "event" not in data.extras:
            name, other = self.name, f'{type(self).__name__}(event="status")'
            raise InputError(
                say(
                    f"The {name} family needs to know which times are events. Write the left side "
                    f"as Surv(time, status), or name a column of 1 and 0: {other}, or --event.",
                    f"{name} 模型需要知道哪些时间是事件。请将公式左边写成 Surv(time, status)，"
                    f"或指定取值为 1 和 0 的列：{other} 或 --event。",
                )
            )
        rows, mark = Outcome.of(data)
        sample = replace(
            Sample.of(data, rows.time), event=rows.event.astype(float), entry=rows.entry
        )
        return replace(self, event_mark=mark if self.event is None else None), sample

    def _require_event(self) -> None:
        if self.event is None and self.event_mark is None:
            raise InputError(say("the family does not name its event", "模型没有指明事件列"))

    def describe(self) -> list[str]:
        return [] if self.event_mark is None else [event_sentence(self.event_mark)]

    def likelihood_ratio(self, estimate: Estimate, statistics: Statistics) -> float:
        return 2 * (estimate.log_likelihood - statistics["null_log_likelihood"])

    def concordance(self, sample: Sample, eta: Floats) -> float:
        strata = np.zeros(sample.n, np.intp) if sample.strata is None else sample.strata
        seen = self._events(sample) > 0
        return concordance(
            self.risk_sign * eta, sample.y, seen, sample.w, strata, None, sample.entry
        )

    def describe_roles(self) -> list[str]:
        if self.event is None:
            return []
        event = f"{self.event} = 1"
        english = f"{event} marks an event, and 0 a censored time."
        return [say(english, f"{event} 表示事件发生，0 表示删失。")]

    def _events(self, sample: Sample) -> Floats:
        assert sample.event is not None
        return sample.event


@dataclass(frozen=True)
class Weibull(Survival):
    """Accelerated failure: log T = Xβ + scale·W, with W of the extreme-value law and shape 1/scale.

    Predictions are mean times. A penalty acts on β/scale, the log hazard ratios, which keeps it
    convex. A row that is censored at time zero adds nothing to the likelihood.

    Parameters
    ----------
    event : str, optional
        The column that is 1 for an event and 0 for a censored time, unless the formula has Surv().
    """

    name = "weibull"
    title = say("Weibull regression", "Weibull 回归")
    ratio = Ratio("time_ratio", say("time ratio", "时间比 TR"))
    risk_sign, band_scale = -1, "log-log"

    def read(self, data: ModelData) -> tuple[Self, Sample]:
        family, sample = super().read(data)
        at_once = (sample.y == 0) & (self._events(sample) > 0)
        refuse_rows(
            data.response,
            at_once,
            say(
                "above zero for an event in a Weibull model", "正数（Weibull 模型对事件时间的要求）"
            ),
        )
        if not sample.y.any():
            raise InputError(
                say(
                    "There are no events: every time is censored at zero.",
                    "没有任何事件：所有时间都在零点删失。",
                )
            )
        return family, sample

    def _log_times(self, sample: Sample) -> tuple[Floats, Floats | None]:
        """log T and the weights. A row censored at zero has neither, since S(0) = 1 for any fit."""
        if sample.y.all():
            return np.log(sample.y), sample.weights
        return np.log(np.where(sample.y > 0, sample.y, 1.0)), sample.w * (sample.y > 0)

    def _level(self, sample: Sample) -> float:
        """The part of log T that is moved into the intercept, so that the rest is centred."""
        logs, weights = self._log_times(sample)
        logs -= 0 if sample.offset is None else sample.offset
        return float(np.average(logs, weights=weights)) if sample.intercept else 0.0

    def loss(self, sample: Sample) -> Loss:
        (logs, weights), event = self._log_times(sample), self._events(sample)
        return survival_losses.Weibull(
            sample.matrix, logs - self._level(sample), event, weights=weights, offset=sample.offset
        )

    def size(self, sample: Sample) -> Size:
        followed = float(self.copies(sample) @ (sample.y > 0))
        return replace(super().size(sample), informative=followed)

    def parameters(self, sample: Sample, solution: Solution) -> Floats:
        shape, *intercept = solution.intercept
        coef = np.append(intercept, solution.x) / shape
        coef[: len(intercept)] += self._level(sample)
        return np.append(coef, -math.log(shape))

    def ancillary(self) -> tuple[str, ...]:
        return ("log(scale)",)

    def mean(self, eta: Floats, ancillary: Floats) -> Floats:
        return np.asarray(np.exp(eta) * gamma(1 + np.exp(ancillary[0])))

    def mean_slopes(self, eta: Floats, ancillary: Floats, output: int) -> Floats:
        scale = np.exp(ancillary[0])
        return np.outer(self.mean(eta, ancillary), [1, scale * digamma(1 + scale)])

    def left_side(self, response: str) -> list[str]:
        return [say(f"log({response}) - scale·W", f"log({response}) - 尺度·W")]

    def quantities(self, response: str) -> list[str]:
        return [say("the time to the event", "生存时间")]

    def _standardised(self, estimate: Estimate) -> Floats:
        """(log T - η)/scale, with a zero in place of the -∞ of a row that is censored at zero."""
        z = np.zeros(estimate.sample.n)
        z[estimate.sample.y > 0] = estimate.point.eta[:-1]
        return z

    def _cumulative_hazards(self, estimate: Estimate) -> Floats:
        return np.asarray(np.exp(self._standardised(estimate)) * (estimate.sample.y > 0))

    def residuals(self, estimate: Estimate) -> Floats:
        """Martingale residuals, since a censored time less its mean would say nothing."""
        return self._events(estimate.sample) - self._cumulative_hazards(estimate)

    def log_likelihood(self, estimate: Estimate) -> float:
        sample, z = estimate.sample, self._standardised(estimate)
        density = z - estimate.parameters[-1] - self._log_times(sample)[0]
        hazards = self._cumulative_hazards(estimate)
        return float(sample.w @ (self._events(sample) * density - hazards))

    def statistics(self, estimate: Estimate) -> Statistics:
        return {
            "n_events": round(float(self.copies(estimate.sample) @ self._events(estimate.sample))),
            "scale": math.exp(estimate.parameters[-1]),
            "null_log_likelihood": self._null_log_likelihood(estimate),
        }

    def _null_log_likelihood(self, estimate: Estimate) -> float:
        """The best intercept has a closed form, which leaves a concave function of the shape."""
        sample = estimate.sample
        if not sample.intercept:
            return self.fit(sample.columns([])).log_likelihood
        sample = sample if sample.y.all() else sample.rows(np.flatnonzero(sample.y))
        logs, events = np.log(sample.y), sample.w * self._events(sample)
        z = logs - (0.0 if sample.offset is None else sample.offset)
        z -= z.max()
        count, total = events.sum(), events @ z
        # Below this shape the slope is positive.
        shape = -count / (total or -1.0)
        for _ in range(_SHAPE_STEPS if total < 0 else 0):
            risks = sample.w * np.exp(shape * z)
            mean = risks @ z / risks.sum()
            slope = 1 / shape + total / count - mean
            step = slope / (shape**-2 + risks @ np.square(z - mean) / risks.sum())
            if abs(step) <= 1e-9 * shape:
                level = math.log(shape * count / risks.sum()) - 1
                return float(count * level + shape * total - events @ logs)
            shape = max(shape + step, shape / 2)
        return self.fit(sample.columns([])).log_likelihood

    def error_statistics(self, root: Floats) -> Statistics:
        return {"log_scale_std_error": float(lengths(root[-1]))}

    def bread(self, estimate: Estimate) -> Root:
        """From (shape, shape·β) to (β, log scale). The delta method is exact at the optimum."""
        (root, own, _), solution = estimate.inverse_hessian_root(), estimate.solution
        shape, scaled = solution.intercept[0], np.append(solution.intercept[1:], solution.x)
        shared = np.vstack([root[1:] - np.outer(scaled / shape, root[0]), -root[0]])
        return Root(shared, own and own.rows(np.roll(np.arange(own.size), -1))).scaled(1 / shape)

    def scores(self, estimate: Estimate, columns: Floats) -> Floats:
        sample, z = estimate.sample, self._standardised(estimate)
        surprise, shape = self.residuals(estimate), estimate.solution.intercept[0]
        of_coef = sample.times(columns[:-1]) * (shape * surprise)[:, None]
        of_scale = np.outer(surprise * z + self._events(sample), columns[-1])
        return np.asarray((of_coef + of_scale) * sample.w[:, None])

    def describe_roles(self) -> list[str]:
        own = say("W is a standard extreme-value error.", "W 为服从标准极值分布的误差项。")
        return [*super().describe_roles(), own]

    def prediction_state(self, estimate: Estimate) -> PredictionState:
        return PredictionState(horizon=float(estimate.sample.y.max()))

    def require_whole(self, state: PredictionState, parameters: int) -> None:
        if not 0 < (state.horizon or 0) < np.inf:
            raise InputError(say("the longest time is not positive", "最长时间不是正数"))
        super().require_whole(state, parameters)
        self._require_event()

    def log_cumulative_hazard(
        self, state: PredictionState, ancillary: Floats, eta: Floats, strata: Indices, times: Floats
    ) -> Floats:
        return np.asarray((np.log(times) - eta[:, None]) / np.exp(ancillary[0]))

    def log_hazard_errors(self, rows: Forecast, strata: Indices, times: Floats) -> Floats:
        """Of z = (log t - η)/scale, which moves by -dη/scale - z·d log(scale)."""
        z = self.log_cumulative_hazard(rows.state, rows.ancillary, rows.eta, strata, times)
        moves, (own,) = rows.moves() / np.exp(rows.ancillary[0]), rows.ancillary_moves()
        size = lengths(own[None])
        along = moves @ own / size
        beside = lengths(moves - np.outer(along / size, own))
        return np.where(times > 0, np.hypot(along[:, None] + z * size, beside[:, None]), 0)

    def mean_interval(self, rows: Forecast) -> Ends:
        """log mean = η + log Γ(1 + scale), in which the scale is estimated too."""
        scale = np.exp(rows.ancillary[0])
        moves = rows.moves() + scale * digamma(1 + scale) * rows.ancillary_moves()
        lower, upper = rows.around(rows.eta, moves)
        return self.mean(lower, rows.ancillary), self.mean(upper, rows.ancillary)

    def prediction_interval(self, rows: Forecast) -> Ends:
        """Each quantile of log T, moved away from the median by its own standard error."""
        scale, tail = np.exp(rows.ancillary[0]), (1 - rows.level) / 2
        low, median, high = scale * np.log(-np.log([1 - tail, 0.5, tail]))
        moves = rows.moves()
        lower, upper = (
            rows.beyond(end - median, moves + end * rows.ancillary_moves()) for end in (low, high)
        )
        return np.exp(rows.eta + median - lower), np.exp(rows.eta + median + upper)
