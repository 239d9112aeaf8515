"""Predictions for new rows."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from fitproof.arrays import Floats
from fitproof.errors import InputError
from fitproof.inference.wald import critical_value
from fitproof.models.regression import intervals
from fitproof.models.regression.families import Bayesian, Cox, Family, Gaussian
from fitproof.models.regression.families.classes import Classes
from fitproof.models.regression.families.robust import Robust
from fitproof.models.regression.new_rows import NewRows, outlook, read_rows
from fitproof.models.regression.outlook import Outlook
from fitproof.tables.table import shown

if TYPE_CHECKING:
    from fitproof.models.regression.fit import Fit

Rule = Callable[[Family, NewRows, intervals.Uncertainty], intervals.Ends]
_INTERVALS: dict[str, Rule] = {
    "confidence": intervals.for_mean,
    "prediction": intervals.for_observation,
}
_CELLS_AT_ONCE = 2**21


def predict(fit: "Fit", new: Any, interval: str | None, level: float) -> Any:
    """One row for each row of `new`. `attrs["incomplete"]` counts those that are NaN."""
    rule = interval_rule(interval)
    reach = critical_value(level, fit.df)
    known = None if interval is None else _uncertainty(fit, level, reach)
    rows = read_rows(
        fit, new, weights_column(fit.family, outlook(fit)) if interval == "prediction" else None
    )
    # Far from the data a mean may pass the largest float, and infinity is then the answer.
    with np.errstate(all="ignore"):
        parts = {"fit": _mean(fit, rows)}
        if rule is not None and known is not None:
            ends = _ends(fit, rows, rule, known)
            if fit.support is not None:
                ends[:, fit.support.hides(rows.design, isinstance(fit.family, Cox))] = np.nan
            parts["lower"], parts["upper"] = ends
    labelled = {name: _labelled(fit, rows, values) for name, values in parts.items()}
    result = labelled["fit"] if interval is None else pd.concat(labelled, axis=1)
    result.attrs["incomplete"] = rows.incomplete
    return result


def interval_rule(interval: str | None) -> Rule | None:
    if not (interval is None or (isinstance(interval, str) and interval in _INTERVALS)):
        raise InputError(f'interval must be "confidence" or "prediction", not {shown(interval)}.')
    return None if interval is None else _INTERVALS[interval]


def _mean(fit: "Fit", rows: NewRows) -> Floats:
    if isinstance(fit.family, Cox):
        return np.exp(rows.eta)
    return fit.family.mean(rows.eta, fit.parameters[len(fit.names) :])


def _uncertainty(fit: "Fit", level: float, reach: float) -> intervals.Uncertainty:
    if fit.root is None:
        cause = "A penalised fit" if fit.penalty is not None else f"This {fit.family.name} fit"
        raise InputError(f"{cause} has no standard errors, so it gives no intervals.")
    # A product's last bits depend on the layout, which saving does not keep.
    root, ancillary = np.ascontiguousarray(fit.root), fit.parameters[len(fit.names) :]
    return intervals.Uncertainty(
        root, ancillary, fit.statistics, outlook(fit), level, reach, fit.overdispersion
    )


def weights_column(family: Family, known: Outlook) -> str | None:
    """The column of precision weights, which say how far a new row may fall from its mean."""
    if not (known.weighted and isinstance(family, Gaussian | Bayesian | Robust)):
        return None
    if known.weights is None:
        raise InputError(
            "A weighted fit's prediction interval needs each new row's weight. Fit the model with "
            "weights= naming a column, and give the new rows that column too."
        )
    return known.weights


def _ends(fit: "Fit", rows: NewRows, rule: Rule, known: intervals.Uncertainty) -> Floats:
    classes = len(fit.family.levels) if isinstance(fit.family, Classes) else 1
    step = max(_CELLS_AT_ONCE // (classes * (classes + known.root.shape[1])), 1)
    parts = (rows.part(slice(at, at + step)) for at in range(0, max(len(rows.eta), 1), step))
    return np.concatenate([rule(fit.family, part, known) for part in parts], axis=1)


def _labelled(fit: "Fit", rows: NewRows, values: Floats) -> Any:
    if isinstance(fit.family, Classes):
        return pd.DataFrame(rows.padded(values), rows.index, list(fit.family.levels))
    return pd.Series(rows.padded(values), rows.index, name="fit")
