"""What a Cox model's risk sets give beside its coefficients: a baseline, and drift over time."""

import copy

import numpy as np

from fitproof.arrays import Floats, Indices, Mask
from fitproof.functions.risk_sets import Risks
from fitproof.functions.tied_times import HALF_THE_DIGITS, snapped
from fitproof.models.regression.families.forecast import Baseline
from fitproof.models.regression.families.sample import Sample

# A time that is asked for is an event's time within this share. t - 1e-9 still means just before t.
_SAME_STEP = 1e-11


def baseline_of(sample: Sample, risks: Risks) -> Baseline:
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


def log_baseline(baseline: Baseline, strata: Indices, times: Floats) -> Floats:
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


def drift_of(risks: Risks, X: Floats) -> tuple[Floats, Floats]:
    """The score of θ and its information, with β's part taken out. β's information must be I."""
    sets = risks.sets
    g = _share_failed(sets.time, sets.event)
    g /= g[sets.event].max() or 1.0
    once, twice = _counted(risks, g), _counted(risks, g * g)
    cross, own = (half.T @ half for half in (once.half(X), twice.half(X)))
    plain = sets.unsorted(sets.observed - risks.expected) @ X
    score = sets.unsorted(sets.observed * g - once.expected) @ X
    return score - cross @ plain, own - cross @ cross


def _counted(risks: Risks, factors: Floats) -> Risks:
    """The same risk sets, with each event counted `factors` times."""
    counted = copy.copy(risks)
    counted.hazard = risks.sum_backwards(risks.sets.counts * factors)
    counted.expected = risks.shared_out(risks.share * counted.hazard)
    return counted


def _share_failed(time: Floats, event: Mask) -> Floats:
    _, moment, leaving = np.unique(time, return_inverse=True, return_counts=True)
    at_risk = np.cumsum(leaving[::-1])[::-1]
    surviving = np.cumprod(1 - np.bincount(moment, event) / at_risk)
    return np.asarray(1 - np.append(1.0, surviving)[moment])
