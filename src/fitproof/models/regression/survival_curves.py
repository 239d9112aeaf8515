"""The chance that a new row outlives each time."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from fitproof.arrays import Floats, vector
from fitproof.errors import InputError
from fitproof.models.regression.families.survival import Survival
from fitproof.models.regression.new_rows import NewRows, outlook, read_rows
from fitproof.models.regression.outlook import Baseline, Outlook
from fitproof.terms.tied_times import HALF_THE_DIGITS, snapped

if TYPE_CHECKING:
    from fitproof.models.regression.fit import Fit

_MOST_VALUES = 10**8
# A time that is asked for is an event's time within this share. t - 1e-9 still means just before t.
_SAME_STEP = 1e-11


def survival_curves(fit: "Fit", new: Any, times: Any) -> pd.DataFrame:
    """P(T > t) = exp(-cumulative hazard): a row for each time, a column for each new row."""
    if not isinstance(fit.family, Survival):
        raise InputError(f"Survival curves need a cox or weibull fit, not a {fit.family.name} one.")
    baseline = outlook(fit).baseline
    times = _usual_times(outlook(fit)) if times is None else _checked(times)
    rows = read_rows(fit, new, strata=True)
    if len(times) * len(rows.index) > _MOST_VALUES:
        raise InputError(
            f"{len(times):,} times for {len(rows.index):,} rows are more than {_MOST_VALUES:,} "
            "values. Give fewer times or rows."
        )
    with np.errstate(all="ignore"):
        if baseline is None:
            log_hazard = (np.log(times) - rows.eta[:, None]) / np.exp(fit.parameters[-1])
        else:
            log_hazard = _log_baseline(baseline, rows, times) + rows.eta[:, None]
        chances = rows.padded(np.exp(-np.exp(log_hazard)))
    curves = pd.DataFrame(chances.T, pd.Index(times, name="time"), rows.index)
    curves.attrs["incomplete"] = rows.incomplete
    return curves


def _usual_times(known: Outlook) -> Floats:
    if known.baseline is not None:
        return np.unique(np.append(0.0, known.baseline.times))
    assert known.horizon is not None
    return np.linspace(0, known.horizon, 101)


def _checked(times: Any) -> Floats:
    values = vector([times] if np.isscalar(times) else times, "times")
    if (values < 0).any():
        raise InputError(f"times cannot be negative, but one is {values.min():g}.")
    return values


def _log_baseline(baseline: Baseline, rows: NewRows, times: Floats) -> Floats:
    """Each row's stratum's log cumulative hazard; NaN past the end of that stratum's follow-up."""
    strata, positions = np.unique(rows.strata, return_inverse=True)
    logs = np.empty((len(strata), len(times)))
    steps = snapped(times, baseline.times, _SAME_STEP)
    latest = snapped(times, np.append(baseline.times, baseline.ends), HALF_THE_DIGITS)
    for curve, stratum in zip(logs, strata, strict=True):
        own = slice(*np.searchsorted(baseline.strata, [stratum, stratum + 1]))
        totals = np.logaddexp.accumulate(np.append(-np.inf, baseline.log_steps[own]))
        curve[:] = totals[np.searchsorted(baseline.times[own], steps, side="right")]
        curve[latest > baseline.ends[stratum]] = np.nan
    return logs[positions]
