"""Cox's proportional hazards, with the scores and the drift that its risk sets give."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from fitproof.arrays import Floats, Indices, Mask
from fitproof.display.language import local, say
from fitproof.display.phrases import spaced
from fitproof.errors import InputError
from fitproof.functions.moments import Moments
from fitproof.functions.risk_sets import Risks
from fitproof.functions.tied_times import with_ties_restored
from fitproof.inference.covariance import Root
from fitproof.inference.ranking import concordance
from fitproof.models.regression.families.baseline import (
    baseline_of,
    log_baseline,
    log_hazard_errors,
    risks_at,
)
from fitproof.models.regression.families.family import Estimate, Ratio, Statistics
from fitproof.models.regression.families.forecast import Forecast, PredictionState
from fitproof.models.regression.families.responses import codes_of, levels_of
from fitproof.models.regression.families.sample import MOST_COUPLED, Sample, Size, require_square
from fitproof.models.regression.families.survival import Survival
from fitproof.models.survival.outcome import entry_sentence, period_words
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

# Each error beside too many levels takes conjugate gradients, of some dozens of passes as a rule.
_MOST_BESIDE, _MOST_STEPS = 200, 200
_INSTEAD = say("make it the strata", "把它作为分层变量")


@dataclass(frozen=True)
class Cox(Survival):
    """Proportional hazards: hazard(t) = baseline(t)·exp(Xβ), with Efron's rule for ties.

    Times that differ only by rounding, as differences of dates do, are tied. The formula may say
    all of this: ``Surv(time, status) ~ x + strata(g)``, or ``Surv(start, stop, event) ~ x`` for
    rows that are at risk only after `start`.

    Parameters
    ----------
    event : str, optional
        The column that is 1 for an event and 0 for a censored time, unless the formula has Surv().
    strata : str, optional
        A column whose every level has a baseline of its own, unless the formula has strata().
    """

    name = "cox"
    title = say("Cox regression", "Cox 回归")
    ratio = Ratio("hazard_ratio", say("hazard ratio", "风险比 HR"))
    absorbs_intercept, risk_sign = True, 1
    formula_roles = ("event", "entry", "strata")

    strata: str | None = None
    strata_levels: tuple[str, ...] = field(default=(), kw_only=True)
    # The names of what a formula gave as strata(), and as the start and stop of Surv().
    strata_by: str | None = field(default=None, kw_only=True)
    spell: tuple[str, ...] = field(default=(), kw_only=True)

    def roles(self) -> dict[str, str]:
        return super().roles() | ({} if self.strata is None else {"strata": self.strata})

    def read(self, data: ModelData) -> tuple[Self, Sample]:
        family, sample = super().read(data)
        if not sample.names:
            raise InputError(
                say(
                    "A Cox model needs at least one predictor. For the curves alone, use "
                    "kaplan_meier, or fitproof survival.",
                    "Cox 模型至少需要一个自变量。若只需生存曲线，请用 kaplan_meier 或 "
                    "fitproof survival。",
                )
            )
        if sample.entry is None:
            sample, spell = replace(sample, y=with_ties_restored(sample.y)), []
        else:
            spell = [str(data.extras["entry"].name), data.response_name]
        family = replace(family, spell=tuple(spell), strata_levels=(), strata_by=None)
        if (groups := data.extras.get("strata")) is None:
            return family, sample
        levels, by = tuple(levels_of(groups)), None if self.strata else str(groups.name)
        strata = codes_of(groups, levels).astype(np.intp)
        return replace(family, strata_levels=levels, strata_by=by), replace(sample, strata=strata)

    def loss(self, sample: Sample) -> Loss:
        by_row = {name: getattr(sample, name) for name in ("strata", "entry", "weights", "offset")}
        return survival_losses.Cox(sample.matrix, sample.y, self._events(sample), **by_row)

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
                say(
                    f"The data barely determine some of this Cox model's {size:,} coefficients. "
                    f"Merge some levels of its widest factor, or {_INSTEAD}.",
                    f"该 Cox 模型的 {size:,} 个系数中，有些几乎无法由数据确定。"
                    f"请合并水平最多的因子的部分水平，或{local(_INSTEAD)}。",
                )
            )
        own = np.full(size, np.nan)
        own[others] = 0
        return Root(columns @ factor.inverse_root(), LevelRoots.diagonal(own))

    def parameters(self, sample: Sample, solution: Solution) -> Floats:
        return solution.x

    def mean(self, eta: Floats, ancillary: Floats) -> Floats:
        return np.exp(eta)

    def mean_slopes(self, eta: Floats, ancillary: Floats, output: int) -> Floats:
        return np.exp(eta)[:, None]

    def predicted(self, response: str) -> str:
        return say("the relative hazard", "相对风险")

    def fitted(self, estimate: Estimate) -> Floats:
        """Each row's hazard against the average row's."""
        return np.exp(estimate.eta - np.average(estimate.eta, weights=estimate.sample.weights))

    def modelled(self, response: str) -> str:
        return period_words(self.spell[0], response) if self.spell else response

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

    def describe(self) -> list[str]:
        found = [*super().describe(), *([entry_sentence(*self.spell)] if self.spell else [])]
        if (strata := self.strata or self.strata_by) is None:
            return found
        english = f"Each level of {strata} has a baseline of its own."
        return [*found, say(english, spaced("按", strata, "分层，各层有各自的基线风险。"))]

    def _instead(self) -> str:
        return say(
            "A Cox model predicts hazard ratios. For the times, use its survival curves",
            "Cox 模型预测的是风险比。要了解生存时间，请使用生存曲线",
        )

    def statistics(self, estimate: Estimate) -> Statistics:
        # The null model has nothing to fit, so the risk sets that are already sorted serve it.
        sample = estimate.sample
        null_eta = np.zeros(sample.n) if sample.offset is None else sample.offset
        sets = risks_at(estimate).sets
        gain = sets.evaluate(null_eta)[0] - estimate.loss_value
        seen = self._events(sample) > 0
        strata = np.zeros(sample.n, np.intp) if sample.strata is None else sample.strata
        rows = sample.y, seen, sample.w, strata, sets.order, sample.entry
        return {
            "n_events": round(float(self.copies(sample) @ self._events(sample))),
            "null_log_likelihood": estimate.log_likelihood - gain,
            "concordance": concordance(estimate.eta, *rows),
        }

    def residuals(self, estimate: Estimate) -> Floats:
        """Martingale residuals: the events seen less those expected."""
        return -estimate.point.prediction.slope / estimate.sample.w

    def scores(self, estimate: Estimate, columns: Floats) -> Floats:
        risks, X = risks_at(estimate), estimate.form.loss.design.apply(columns.T).T
        sets, means = risks.sets, risks.set_means(X)
        pulls = [risks.pulled(sets.counts * m) for m in means.T]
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
        return _drift_of(risks_at(estimate), design, root, estimate.sample.entry)

    def prediction_state(self, estimate: Estimate) -> PredictionState:
        return PredictionState(baseline=baseline_of(estimate))

    def require_whole(self, state: PredictionState, parameters: int) -> None:
        if (baseline := state.baseline) is None:
            raise InputError(
                say(
                    "a baseline belongs to a Cox model, and this one has none",
                    "Cox 模型缺少基线风险",
                )
            )
        if not (
            baseline.centre.shape == (parameters,)
            and baseline.strata.shape == baseline.times.shape == baseline.log_steps.shape
            and baseline.ends.shape == (len(self.strata_levels) or 1,)
        ):
            raise InputError(say("the baseline does not fit the model", "基线风险与模型不符"))
        if (errors := baseline.errors) is not None and not (
            errors.means.shape == (*errors.variances.shape, parameters)
            and errors.variances.shape == baseline.times.shape
            and (errors.variances > 0).all()
        ):
            raise InputError(
                say("the errors of the baseline do not fit its steps", "基线风险的误差与其阶梯不符")
            )
        self._require_event()

    def log_cumulative_hazard(
        self, state: PredictionState, ancillary: Floats, eta: Floats, strata: Indices, times: Floats
    ) -> Floats:
        assert state.baseline is not None
        return log_baseline(state.baseline, strata, times) + eta[:, None]

    def log_hazard_errors(self, rows: Forecast, strata: Indices, times: Floats) -> Floats:
        assert rows.state.baseline is not None
        return log_hazard_errors(rows.state.baseline, rows.root.folded, rows.moves(), strata, times)


def _beside_too_many_levels(sample: Sample) -> Indices | None:
    """The few other columns, where a factor takes the model past what can be factored."""
    if len(sample.names) <= MOST_COUPLED:
        return None
    split = Split.of(Design.of(sample.matrix))
    return split.others if split is not None and len(split.others) <= _MOST_BESIDE else None


def _drift_of(
    risks: Risks, design: Design, root: Floats, entry: Floats | None
) -> tuple[Floats, Floats]:
    """The score of θ and its information along β's whitening `root`, with β's part taken out."""
    sets = risks.sets
    g = _share_failed(sets.time, sets.event, None if entry is None else entry[sets.order])
    g /= g[sets.event].max() or 1.0
    once, twice = risks.counted(g), risks.counted(g * g)
    cross, own = (root.T @ each.gram(design) @ root for each in (once, twice))
    plain = design.adjoint(sets.unsorted(sets.observed - risks.expected)) @ root
    score = design.adjoint(sets.unsorted(sets.observed * g - once.expected)) @ root
    return score - cross @ plain, own - cross @ cross


def _share_failed(time: Floats, event: Mask, entry: Floats | None) -> Floats:
    """For each event. The other rows' values count for nothing."""
    moments = Moments.of(time, entry, None, event)
    surviving = np.cumprod(1 - moments.at_end(event) / moments.at_risk())
    return np.asarray(1 - np.append([1.0, 1.0], surviving)[moments.leave])
