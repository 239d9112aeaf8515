"""What a fit keeps of its data in order to predict."""

import math
from dataclasses import dataclass

import numpy as np

from fitproof.arrays import Floats, Indices
from fitproof.models.regression.estimate import Estimate
from fitproof.models.regression.families import Cox, Weibull
from fitproof.models.regression.families.robust import Robust

_MOST_QUANTILES = 200


@dataclass(frozen=True, eq=False)
class Baseline:
    """The average row of a Cox fit, and the steps of its cumulative hazard.

    Attributes
    ----------
    centre, offset
        The weighted means of the columns and of the offset.
    strata, times, log_steps
        One entry for each time at which a stratum had events, by stratum and rising time.
    ends
        The last time that was observed in each stratum.
    """

    centre: Floats
    offset: float
    strata: Indices
    times: Floats
    log_steps: Floats
    ends: Floats


@dataclass(frozen=True, eq=False)
class ErrorSizes:
    """For a robust fit: a new error of weight 1 is within sizes[i] with the chance levels[i]."""

    levels: Floats
    sizes: Floats


@dataclass(frozen=True, eq=False)
class Outlook:
    """What prediction needs beyond the coefficients.

    Attributes
    ----------
    weighted, weights
        Whether the rows had weights, and their column if they came from one.
    horizon
        For a Weibull fit, the longest time that was observed.
    """

    weighted: bool = False
    weights: str | None = None
    baseline: Baseline | None = None
    error_sizes: ErrorSizes | None = None
    horizon: float | None = None


def outlook_of(estimate: Estimate, weights: str | None) -> Outlook:
    family, sample = estimate.family, estimate.sample
    is_robust = isinstance(family, Robust) and not estimate.penalised and estimate.df_residual > 0
    return Outlook(
        weighted=sample.weights is not None,
        weights=weights,
        baseline=_baseline(family, estimate) if isinstance(family, Cox) else None,
        error_sizes=_error_sizes(estimate) if is_robust else None,
        horizon=float(sample.y.max()) if isinstance(family, Weibull) else None,
    )


def _baseline(family: Cox, estimate: Estimate) -> Baseline:
    """Efron's estimate: each event adds its weight over its risk set's sum."""
    sample, risks = estimate.sample, family.risks(estimate)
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
    return Baseline(shares @ sample.X, offset, strata[rows], sets.time[rows], steps, ends)


def _error_sizes(estimate: Estimate) -> ErrorSizes:
    """A new error is within the k-th smallest of n others with the chance k/(n + 1)."""
    sample = estimate.sample
    sizes = np.sort(np.abs(sample.y - estimate.eta) * np.sqrt(sample.w))
    from_top = np.rint(np.geomspace(1, sample.n, _MOST_QUANTILES)).astype(np.intp)
    ranks = np.unique(sample.n + 1 - from_top)
    # Residuals are smaller than errors, because the fit has moved towards them.
    widening = math.sqrt(sample.n / estimate.df_residual)
    return ErrorSizes(ranks / (sample.n + 1), sizes[ranks - 1] * widening)
