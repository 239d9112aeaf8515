"""The cumulative hazard of a Cox fit's average row, and its error."""

from functools import partial

import numpy as np

from fitproof.arrays import Floats, Indices
from fitproof.display.language import say
from fitproof.errors import InputError
from fitproof.functions.risk_sets import PartialLikelihood, Risks
from fitproof.functions.tied_times import HALF_THE_DIGITS, SAME_STEP, snapped
from fitproof.models.regression.families.family import Estimate
from fitproof.models.regression.families.forecast import MOST_SAVED_MEANS, Baseline, StepErrors
from fitproof.operators.coded import require_room

# Columns are written out 128 MB at a time.
_CELLS_AT_ONCE = 1 << 24


def risks_at(estimate: Estimate) -> Risks:
    risks = estimate.form.loss.function.curvature(estimate.point.eta)
    assert isinstance(risks, Risks)
    return risks


def baseline_of(estimate: Estimate) -> Baseline:
    """Efron's estimate: each event adds its weight over its risk set's sum."""
    sample, risks = estimate.sample, risks_at(estimate)
    sets, shares = risks.sets, sample.w / sample.w.sum()
    strata = np.zeros(sample.n, np.intp) if sample.strata is None else sample.strata[sets.order]
    events, starts, rising = _steps(sets)
    logs = _log_parts(risks, events) + shares[sets.order] @ risks.eta
    steps, rows = np.logaddexp.reduceat(logs, starts)[rising], events[starts][rising]
    ends = np.empty(int(sets.first.sum()))
    ends[strata[sets.first]] = sets.time[sets.first]
    offset = 0.0 if sample.offset is None else float(shares @ sample.offset)
    errors = None if estimate.penalised else partial(_step_errors, estimate)
    centre = sample.matrix.adjoint(shares)
    return Baseline(centre, offset, strata[rows], sets.time[rows], steps, ends, errors)  # type: ignore[arg-type]


def _steps(sets: PartialLikelihood) -> tuple[Indices, Indices, Indices]:
    """The events' rows, where each time's start among them, and the order of rising time."""
    events = np.flatnonzero(sets.event)
    starts = np.flatnonzero(~sets.follows[events])
    if not sets.first[1:].any():
        return events, starts, np.arange(len(starts))[::-1]
    strata = np.flatnonzero(sets.first).searchsorted(events[starts], "right")
    return events, starts, len(starts) - 1 - np.argsort(strata[::-1], kind="stable")


def _log_parts(risks: Risks, events: Indices) -> Floats:
    return np.asarray(np.log(risks.sets.counts[events] / risks.total[events]) - risks.top[events])


def _step_errors(estimate: Estimate) -> StepErrors:
    risks, design = risks_at(estimate), estimate.form.loss.design
    (events, starts, rising), (n, p) = _steps(risks.sets), design.shape
    require_room(len(starts), p, say("The curves' bands", "生存曲线的置信带"))
    logs, sizes = _log_parts(risks, events), np.diff(np.append(starts, len(events)))
    parts = np.exp(logs - np.logaddexp.reduceat(logs, starts).repeat(sizes))
    shares, means = estimate.sample.w / estimate.sample.w.sum(), np.empty((len(starts), p))
    for at in np.array_split(np.arange(p), min(-(-n * p // _CELLS_AT_ONCE), p) or 1):
        X = design.columns(at).dense()
        of_events = risks.set_means(X - shares @ X)[events]
        means[:, at] = np.add.reduceat(of_events * parts[:, None], starts)[rising]
    variances = np.add.reduceat(parts**2 / risks.sets.counts[events], starts)
    return StepErrors(variances[rising], means)


def _taken(baseline: Baseline, stratum: int, steps: Floats) -> tuple[slice, Indices]:
    """A stratum's own steps, and how many of them each time has passed."""
    own = slice(*np.searchsorted(baseline.strata, [stratum, stratum + 1]))
    return own, np.searchsorted(baseline.times[own], steps, side="right")


def _log_totals(logs: Floats) -> Floats:
    return np.logaddexp.accumulate(np.append(-np.inf, logs))


def log_baseline(baseline: Baseline, strata: Indices, times: Floats) -> Floats:
    """Each row's stratum's log cumulative hazard; NaN past the end of that stratum's follow-up."""
    strata, positions = np.unique(strata, return_inverse=True)
    logs = np.empty((len(strata), len(times)))
    steps = snapped(times, baseline.times, SAME_STEP)
    latest = snapped(times, np.append(baseline.times, baseline.ends), HALF_THE_DIGITS)
    for curve, stratum in zip(logs, strata, strict=True):
        own, passed = _taken(baseline, stratum, steps)
        curve[:] = _log_totals(baseline.log_steps[own])[passed]
        curve[latest > baseline.ends[stratum]] = np.nan
    return logs[positions]


def log_hazard_errors(
    baseline: Baseline, root: Floats, moves: Floats, strata: Indices, times: Floats
) -> Floats:
    """The standard error of each row's log cumulative hazard at each time, by Tsiatis's formula.

    Its square is the steps' own variance over H², and that of β·(x - m), where m is the mean of the
    risk sets' means under the hazard so far. `moves` is x·root, for the centred rows x.
    """
    if (known := baseline.errors) is None:
        raise InputError(
            say(
                "This model's file lacks the errors of its baseline, so its curves have no bands. "
                "Fit it again and save it with bands=True (--save-bands). The file can then reveal "
                f"single rows, and holds up to {MOST_SAVED_MEANS:,} event times × coefficients.",
                "该模型文件中没有基线风险的误差，因此生存曲线没有置信带。请重新拟合，"
                "并在保存时指定 bands=True（--save-bands）。这样保存的文件可能泄露个体数据，"
                f"且事件时点数 × 系数个数不能超过 {MOST_SAVED_MEANS:,}。",
            )
        )
    variances, steps = np.empty((len(moves), len(times))), snapped(times, baseline.times, SAME_STEP)
    for stratum in np.unique(strata):
        (own, passed), rows = _taken(baseline, stratum, steps), strata == stratum
        logs = baseline.log_steps[own]
        totals = _log_totals(logs)
        noise = np.exp(_log_totals(2 * logs + np.log(known.variances[own])) - 2 * totals)[passed]
        means = _running_means(known.means[own], logs, totals[1:])[passed] @ root
        squares = np.square(moves[rows]).sum(axis=1)[:, None] + np.square(means).sum(axis=1)
        apart = np.maximum(squares - 2 * moves[rows] @ means.T, 0)
        variances[rows] = np.where(passed > 0, noise + apart, 0)
    return np.sqrt(variances)


def _running_means(values: Floats, logs: Floats, totals: Floats) -> Floats:
    """After a row of zeros, the mean of the rows so far under the weights exp(logs)."""
    from fitproof.kernels.risk_sets import deviations

    keep, share = (
        np.exp(np.append(-np.inf, totals[:-1]) - totals)[: len(logs)],
        np.exp(logs - totals),
    )
    apart, start = np.array(values, order="C"), np.zeros(values.shape[1])
    deviations(apart, share, keep, keep, start.copy())
    return np.vstack([start, values - apart])
