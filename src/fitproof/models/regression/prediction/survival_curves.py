"""The chance that a new row outlives each time."""

from typing import Any

import numpy as np
import pandas as pd

from fitproof.arrays import Floats, vector
from fitproof.errors import InputError
from fitproof.models.regression.families.forecast import PredictionState
from fitproof.models.regression.fitted import FittedRegression
from fitproof.models.regression.prediction.new_rows import read_rows, state_of

# 800 MB of chances, before the frame that holds them.
_MOST_VALUES = 10**8


def survival_curves(fit: FittedRegression, new: Any, times: Any) -> pd.DataFrame:
    """P(T > t) = exp(-cumulative hazard): a row for each time, a column for each new row."""
    if not fit.family.risk_sign:
        raise InputError(f"Survival curves need a cox or weibull fit, not a {fit.family.name} one.")
    state, ancillary = state_of(fit), fit.parameters[len(fit.names) :]
    times = _usual_times(state) if times is None else _checked(times)
    rows = read_rows(fit, new, strata=True)
    if len(times) * len(rows.index) > _MOST_VALUES:
        raise InputError(
            f"{len(times):,} times for {len(rows.index):,} rows are more than {_MOST_VALUES:,} "
            "values. Give fewer times or rows."
        )
    with np.errstate(all="ignore"):
        log_hazard = fit.family.log_cumulative_hazard(
            state, ancillary, rows.eta, rows.strata, times
        )
        chances = rows.padded(np.exp(-np.exp(log_hazard)))
    curves = pd.DataFrame(chances.T, pd.Index(times, name="time"), rows.index)
    curves.attrs["incomplete"] = rows.incomplete
    return curves


def _usual_times(known: PredictionState) -> Floats:
    if known.baseline is not None:
        return np.unique(np.append(0.0, known.baseline.times))
    assert known.horizon is not None
    return np.linspace(0, known.horizon, 101)


def _checked(times: Any) -> Floats:
    values = vector([times] if np.isscalar(times) else times, "times")
    if (values < 0).any():
        raise InputError(f"times cannot be negative, but one is {values.min():g}.")
    return values
