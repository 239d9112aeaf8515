"""Cox's proportional hazards, with the baseline and the drift that its risk sets give."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from fitproof.arrays import Floats, Indices, Mask
from fitproof.display.language import say
from fitproof.display.phrases import spaced
from fitproof.errors import InputError
from fitproof.functions.risk_sets import Risks
from fitproof.functions.tied_times import HALF_THE_DIGITS, snapped, with_ties_restored
from fitproof.inference.covariance import Root
from fitproof.inference.ranking import concordance
from fitproof.models.regression.families.family import Estimate, Ratio, Statistics
from fitproof.models.regression.families.forecast import Baseline, PredictionState
from fitproof.models.regression.families.responses import codes_of, levels_of
from fitproof.models.regression.families.sample import MOST_COUPLED, Sample, Size, require_square
from fitproof.models.regression.families.survival import Survival
from fitproof.operators.dense import DenseMatrix
from fitproof.operators.design import Design
from fitproof.operators.levels import LevelRoots
from fitproof.operators.split import Split
from fitproof.operators.triangular import safe_cholesky
from fitproof.solve.solution import Solution
from fitproof.tables import ModelData
from fitproof.terms import survival_losses
from fitproof.terms.loss import Loss
from fitproof.terms.term import Objective

# A time that is asked for is an event's time within this share. t - 1e-9 still means just before t.
_SAME_STEP = 1e-11
# Each error beside too many levels takes conjugate gradients, of some dozens of passes as a rule.
_MOST_BESIDE, _MOST_STEPS = 200, 200
_INSTEAD = "make it the strata"


@dataclass(frozen=True)
class Cox(Survival):
    """Proportional hazards: hazard(t) = baseline(t)·exp(Xβ), with Efron's rule for ties.

    Times that differ only by rounding, as differences of dates do, are tied.

    Parameters
    ----------
    event : str
        The column that is 1 for an event and 0 for a censored time.
    strata : str, optional
        A column whose every level has a baseline of its own.
    """

    name = "cox"
    title = say("Cox regression", "Cox 回归")
    ratio = Ratio("hazard_ratio", say("hazard ratio", "风险比 HR"))
    absorbs_intercept, risk_sign = True, 1

    strata: str | None = None
    strata_levels: tuple[str, ...] = field(default=(), kw_only=True)

    def roles(self) -> dict[str, str]:
        return super().roles() | ({} if self.strata is None else {"strata": self.strata})

    def read(self, data: ModelData) -> tuple[Self, Sample]:
        sample = super().read(data)[1]
        if not sample.names:
            raise InputError("A Cox model needs at least one predictor.")
        sample = replace(sample, y=with_ties_restored(sample.y))
        if self.strata is None:
            return self, sample
        levels = tuple(levels_of(data.extras["strata"]))
        strata = codes_of(data.extras["strata"], levels).astype(np.intp)
        return replace(self, strata_levels=levels), replace(sample, strata=strata)

    def loss(self, sample: Sample) -> Loss:
        event, weights, offset = self._events(sample), sample.weights, sample.offset
        return survival_losses.Cox(
            sample.matrix, sample.y, event, strata=sample.strata, weights=weights, offset=offset
        )

    def _fit(self, sample: Sample, penalty: Objective | None) -> Estimate:
        if penalty is None and _beside_too_many_levels(sample) is None:
            require_square(len(sample.names), self.name, _INSTEAD)
        return self.solve(sample, penalty)

    def bread(self, estimate: Estimate) -> Root:
        """Every pair of levels is coupled, so past the limit only the others get errors."""
        if (others := _beside_too_many_levels(estimate.sample)) is None:
            return super().bread(estimate)
        hessian, size = estimate.form.loss.hessian(estimate.point), len(estimate.parameters)
        # A random right side has no solution unless the data determine every level.
        sides = np.zeros((len(others) + 1, size))
        sides[np.arange(len(others)), others] = 1
        sides[-1] = np.random.default_rng(0).normal(size=size) * np.sqrt(hessian.diagonal)
        found = [hessian.iterate(side, np.zeros(size), None, _MOST_STEPS) for side in sides]
        columns = np.array([each.direction for each in found])[:-1].T
        factor = safe_cholesky(columns[others], np.zeros(len(others)))
        if factor is None or not all(each.solved for each in found):
            raise InputError(
                f"The data barely determine some of this Cox model's {size:,} coefficients. Merge "
                f"some levels of its widest factor, or {_INSTEAD}."
            )
        own = np.full(size, np.nan)
        own[others] = 0
        return Root(columns @ factor.inverse_root(), LevelRoots.diagonal(own))

    def parameters(self, sample: Sample, solution: Solution) -> Floats:
        return solution.x

    def mean(self, eta: Floats, ancillary: Floats) -> Floats:
        return np.exp(eta)

    def fitted(self, estimate: Estimate) -> Floats:
        """Each row's hazard against the average row's."""
        return np.exp(estimate.eta - np.average(estimate.eta, weights=estimate.sample.weights))

    def left_side(self, response: str) -> list[str]:
        return [say("log(hazard / baseline)", "log(风险 / 基线风险)")]

    def quantities(self, response: str) -> list[str]:
        return [say("the hazard of the event", "事件发生的风险")]

    def log_likelihood(self, estimate: Estimate) -> float:
        return -estimate.loss_value - estimate.form.loss.function.constant

    def size(self, sample: Sample) -> Size:
        events = float(self.copies(sample) @ self._events(sample))
        return replace(super().size(sample), informative=events)

    @property
    def strata_names(self) -> tuple[str, ...]:
        return self.strata_levels

    def describe_roles(self) -> list[str]:
        if (strata := self.strata) is None:
            return super().describe_roles()
        english = f"Each level of {strata} has a baseline of its own."
        return [
            *super().describe_roles(),
            say(english, spaced("按", strata, "分层，各层有各自的基线风险。")),
        ]

    def _instead(self) -> str:
        return "A Cox model predicts hazard ratios. For the times, use its survival curves"

    def statistics(self, estimate: Estimate) -> Statistics:
        # The null model has nothing to fit, so the risk sets that are already sorted serve it.
        sample = estimate.sample
        null_eta = np.zeros(sample.n) if sample.offset is None else sample.offset
        sets = self.risks(estimate).sets
        gain = sets.evaluate(null_eta)[0] - estimate.loss_value
        seen = self._events(sample) > 0
        strata = np.zeros(sample.n, np.intp) if sample.strata is None else sample.strata
        return {
            "n_events": round(float(self.copies(sample) @ self._events(sample))),
            "null_log_likelihood": estimate.log_likelihood - gain,
            "concordance": concordance(estimate.eta, sample.y, seen, sample.w, strata, sets.order),
        }

    def residuals(self, estimate: Estimate) -> Floats:
        """Martingale residuals: the events seen less those expected."""
        return -estimate.point.prediction.slope / estimate.sample.w

    def risks(self, estimate: Estimate) -> Risks:
        """The risk sets at the estimate."""
        risks = estimate.form.loss.function.curvature(estimate.point.eta)
        assert isinstance(risks, Risks)
        return risks

    def scores(self, estimate: Estimate, columns: Floats) -> Floats:
        risks, X = self.risks(estimate), estimate.form.loss.design.apply(columns.T).T
        sets, means = risks.sets, risks.means(risks.pooled(X)[0])
        pulls = [
            risks.shared_out(risks.share * risks.sum_backwards(sets.counts * m)) for m in means.T
        ]
        means[sets.tied] = sets.over_ties(means[sets.tied]) / sets.tie_size[:, None]
        slopes = (risks.expected - sets.observed)[:, None] * X[sets.order]
        return sets.unsorted(slopes + sets.observed[:, None] * means - np.transpose(pulls))

    def drift(self, estimate: Estimate) -> tuple[Floats, Floats] | None:
        """Grambsch and Therneau's, of θ in β(t) = β + θ·g(t), in the bread's coordinates.

        g is one less the Kaplan-Meier curve of all rows, just before t.
        """
        if estimate.bread.own is not None:
            return None
        design, root = estimate.form.loss.design, estimate.bread.shared
        if not design.matrix.is_sparse:  # Whitened first, close columns keep their digits.
            design, root = Design.of(DenseMatrix(design.apply(root.T).T)), np.eye(len(root))
        return _drift_of(self.risks(estimate), design, root)

    def prediction_state(self, estimate: Estimate) -> PredictionState:
        return PredictionState(baseline=_baseline_of(estimate.sample, self.risks(estimate)))

    def require_whole(self, state: PredictionState, parameters: int) -> None:
        if (baseline := state.baseline) is None:
            raise InputError("a baseline belongs to a Cox model, and this one has none")
        if not (
            baseline.centre.shape == (parameters,)
            and baseline.strata.shape == baseline.times.shape == baseline.log_steps.shape
            and baseline.ends.shape == (len(self.strata_levels) or 1,)
        ):
            raise InputError("the baseline does not fit the model")

    def log_cumulative_hazard(
        self, state: PredictionState, ancillary: Floats, eta: Floats, strata: Indices, times: Floats
    ) -> Floats:
        assert state.baseline is not None
        return _log_baseline(state.baseline, strata, times) + eta[:, None]


def _beside_too_many_levels(sample: Sample) -> Indices | None:
    """The few other columns, where a factor takes the model past what can be factored."""
    if len(sample.names) <= MOST_COUPLED:
        return None
    split = Split.of(Design.of(sample.matrix))
    return split.others if split is not None and len(split.others) <= _MOST_BESIDE else None


def _baseline_of(sample: Sample, risks: Risks) -> Baseline:
    """Efron's estimate: each event adds its weight over its risk set's sum."""
    sets, shares = risks.sets, sample.w / sample.w.sum()
    strata = np.zeros(sample.n, np.intp) if sample.strata is None else sample.strata[sets.order]
    events = np.flatnonzero(sets.event)
    logs = np.log(sets.counts[events] / risks.total[events]) - risks.top[events]
    logs += shares[sets.order] @ risks.eta
    distinct = np.flatnonzero(~sets.follows[events])
    steps, rows = np.logaddexp.reduceat(logs, distinct), events[distinct]
    rising = np.argsort(strata[rows][::-1], kind="stable")
    steps, rows = steps[::-1][rising], rows[::-1][rising]
    ends = np.empty(int(sets.first.sum()))
    ends[strata[sets.first]] = sets.time[sets.first]
    offset = 0.0 if sample.offset is None else float(shares @ sample.offset)
    return Baseline(
        sample.matrix.adjoint(shares), offset, strata[rows], sets.time[rows], steps, ends
    )


def _log_baseline(baseline: Baseline, strata: Indices, times: Floats) -> Floats:
    """Each row's stratum's log cumulative hazard; NaN past the end of that stratum's follow-up."""
    strata, positions = np.unique(strata, return_inverse=True)
    logs = np.empty((len(strata), len(times)))
    steps = snapped(times, baseline.times, _SAME_STEP)
    latest = snapped(times, np.append(baseline.times, baseline.ends), HALF_THE_DIGITS)
    for curve, stratum in zip(logs, strata, strict=True):
        own = slice(*np.searchsorted(baseline.strata, [stratum, stratum + 1]))
        totals = np.logaddexp.accumulate(np.append(-np.inf, baseline.log_steps[own]))
        curve[:] = totals[np.searchsorted(baseline.times[own], steps, side="right")]
        curve[latest > baseline.ends[stratum]] = np.nan
    return logs[positions]


def _drift_of(risks: Risks, design: Design, root: Floats) -> tuple[Floats, Floats]:
    """The score of θ and its information along β's whitening `root`, with β's part taken out."""
    sets = risks.sets
    g = _share_failed(sets.time, sets.event)
    g /= g[sets.event].max() or 1.0
    once, twice = risks.counted(g), risks.counted(g * g)
    cross, own = (root.T @ each.gram(design) @ root for each in (once, twice))
    plain = design.adjoint(sets.unsorted(sets.observed - risks.expected)) @ root
    score = design.adjoint(sets.unsorted(sets.observed * g - once.expected)) @ root
    return score - cross @ plain, own - cross @ cross


def _share_failed(time: Floats, event: Mask) -> Floats:
    _, moment, leaving = np.unique(time, return_inverse=True, return_counts=True)
    at_risk = np.cumsum(leaving[::-1])[::-1]
    surviving = np.cumprod(1 - np.bincount(moment, event) / at_risk)
    return np.asarray(1 - np.append(1.0, surviving)[moment])
