"""Regression for times that may be censored."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import digamma, gamma

from fitproof.arrays import Floats, Indices
from fitproof.display.language import say
from fitproof.errors import InputError
from fitproof.inference.covariance import Root, lengths
from fitproof.inference.delta import Ends
from fitproof.models.regression.families.family import Estimate, Family, Ratio, Statistics
from fitproof.models.regression.families.forecast import Forecast, PredictionState
from fitproof.models.regression.families.responses import refuse_rows
from fitproof.models.regression.families.sample import Sample, Size
from fitproof.solve.solution import Solution
from fitproof.tables import ModelData
from fitproof.tables.columns.table import listed, shown
from fitproof.terms import survival_losses
from fitproof.terms.loss import Loss

# Newton's method on one number needs a handful. What takes more is left to a solve, or its refusal.
_SHAPE_STEPS = 30


@dataclass(frozen=True)
class Survival(Family):
    """A family whose response is a time. Its `event` column says which times were seen to end."""

    residual_name = say("martingale residual", "鞅残差")

    event: str | None = None

    def roles(self) -> dict[str, str]:
        if self.event is None:
            raise InputError(
                f"The {self.name} family needs the column that is 1 for an event and 0 for a "
                f'censored time: {type(self).__name__}(event="status"), or --event.'
            )
        return {"event": self.event}

    def read(self, data: ModelData) -> tuple[Self, Sample]:
        event = data.extras["event"]
        if len(words := [cell for cell in event.unique().tolist() if isinstance(cell, str)]) > 1:
            column = f"data[{event.name!r}]"
            raise InputError(
                f"{shown(event.name)} must be 1 for an event and 0 for a censored time, but it "
                f"holds {listed(words)}. Say which is the event, as in {column} = {column} == "
                f"{shown(words[-1])}. For a file, data = read_table(path).frame."
            )
        refuse_rows(
            event, ~event.isin([0, 1]).to_numpy(), "1 for an event and 0 for a censored time"
        )
        sample = super().read(data)[1]
        refuse_rows(data.response, sample.y < 0, "a time, which is not negative")
        return self, replace(sample, event=event.to_numpy(float))

    def likelihood_ratio(self, estimate: Estimate, statistics: Statistics) -> float:
        return 2 * (estimate.log_likelihood - statistics["null_log_likelihood"])

    def describe_roles(self) -> list[str]:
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
    event : str
        The column that is 1 for an event and 0 for a censored time.
    """

    name = "weibull"
    title = say("Weibull regression", "Weibull 回归")
    ratio = Ratio("time_ratio", say("time ratio", "时间比 TR"))
    risk_sign = -1

    def read(self, data: ModelData) -> tuple[Self, Sample]:
        sample = super().read(data)[1]
        at_once = (sample.y == 0) & (self._events(sample) > 0)
        refuse_rows(data.response, at_once, "above zero for an event in a Weibull model")
        if not sample.y.any():
            raise InputError("There are no events: every time is censored at zero.")
        return self, sample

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
            raise InputError("the longest time is not positive")
        super().require_whole(state, parameters)

    def log_cumulative_hazard(
        self, state: PredictionState, ancillary: Floats, eta: Floats, strata: Indices, times: Floats
    ) -> Floats:
        return np.asarray((np.log(times) - eta[:, None]) / np.exp(ancillary[0]))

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
