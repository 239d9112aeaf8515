"""The chance that a new row outlives each time."""

from typing import Any

import numpy as np
import pandas as pd

from fitproof.arrays import Floats
from fitproof.display.language import say
from fitproof.errors import InputError
from fitproof.models.regression.families.forecast import PredictionState
from fitproof.models.regression.fitted import FittedRegression
from fitproof.models.regression.prediction.new_rows import read_rows, state_of
from fitproof.models.regression.prediction.predict import forecast_of, require_errors
from fitproof.models.survival.bands import band, check_scale, checked_times

# 800 MB of chances, before the frame that holds them.
_MOST_VALUES = 10**8


def survival_curves(
    fit: FittedRegression, new: Any, times: Any, interval: str | None = None, level: float = 0.95
) -> pd.DataFrame:
    """P(T > t) = exp(-cumulative hazard): a row for each time, a column for each new row."""
    if not fit.family.risk_sign:
        raise InputError(
            say(
                f"Survival curves need a cox or weibull fit, not a {fit.family.name} one.",
                f"生存曲线需要 cox 或 weibull 拟合，而这是 {fit.family.name} 拟合。",
            )
        )
    if interval is not None:
        check_scale(interval, "interval", ("confidence",))
        require_errors(fit)
    state, ancillary = state_of(fit), fit.parameters[len(fit.names) :]
    times = _usual_times(state) if times is None else checked_times(times)
    rows = read_rows(fit, new, strata=True)
    if len(times) * len(rows.index) > _MOST_VALUES:
        raise InputError(
            say(
                f"{len(times):,} times for {len(rows.index):,} rows are more than "
                f"{_MOST_VALUES:,} values. Give fewer times or rows.",
                f"{len(times):,} 个时间点 × {len(rows.index):,} 行超过了 {_MOST_VALUES:,} "
                "个值的上限。请减少时间点或行数。",
            )
        )
    with np.errstate(all="ignore"):
        log_hazard = fit.family.log_cumulative_hazard(
            state, ancillary, rows.eta, rows.strata, times
        )
        hazard = np.exp(log_hazard)
        parts = {"fit": np.exp(-hazard)}
        if interval is not None:
            forecast = forecast_of(fit, rows, level)
            half = forecast.reach * fit.family.log_hazard_errors(forecast, rows.strata, times)
            if fit.support is not None:
                half[fit.support.hides(rows.design, rows.centre)] = np.nan
            scale = fit.family.band_scale if interval == "confidence" else interval
            parts["lower"], parts["upper"] = band(log_hazard, half, scale)
    index = pd.Index(times, name="time")
    frames = {k: pd.DataFrame(rows.padded(each).T, index, rows.index) for k, each in parts.items()}
    curves = frames["fit"] if interval is None else pd.concat(frames, axis=1)
    curves.attrs["incomplete"] = rows.incomplete
    return curves


def _usual_times(known: PredictionState) -> Floats:
    if known.baseline is not None:
        return np.unique(np.append(0.0, known.baseline.times))
    assert known.horizon is not None
    return np.linspace(0, known.horizon, 101)
