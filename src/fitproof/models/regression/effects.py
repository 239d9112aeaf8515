"""Coefficients as a table, as ratios, and in standard deviations."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from fitproof.arrays import Floats, Indices
from fitproof.display.language import local, say
from fitproof.errors import InputError

if TYPE_CHECKING:
    from fitproof.models.regression.fit import Fit

OPTIMISTIC = say("p is optimistic after selection", "经变量筛选，P 值偏小")


def slope_places(fit: "Fit") -> Indices:
    """Where each kept column's coefficient is among the parameters: a row for each equation."""
    equations = len(fit.family.left_side(fit.response))
    places = np.arange(len(fit.names)).reshape(equations, -1)
    return places[:, places.shape[1] - len(fit.aliasing.kept) :]


def with_ratios(fit: "Fit", table: pd.DataFrame, level: float) -> pd.DataFrame:
    parts: list[Any] = [table]
    if (name := fit.family.ratio_name) is not None:
        ends = {"lower": f"{name}_lower", "upper": f"{name}_upper"}
        parts.append(ratios(fit, level).rename(columns=ends))
    found = pd.DataFrame(pd.concat(parts, axis=1))
    return found if fit.selection is None else found.assign(note=local(OPTIMISTIC))


def ratios(fit: "Fit", level: float) -> pd.DataFrame:
    """An intercept is a baseline and not a ratio, so it is left out."""
    if fit.family.ratio_name is None:
        raise InputError(
            f"The coefficients of a {fit.family.name} fit are differences, not logs of ratios. "
            "Use table() or conf_int()."
        )
    logs = pd.concat([fit.coef.rename(fit.family.ratio_name), fit.conf_int(level)], axis=1)
    with np.errstate(over="ignore"):
        return pd.DataFrame(np.exp(logs.iloc[slope_places(fit).ravel()]))


def standardized(fit: "Fit") -> pd.Series:
    sample, places = fit.training.estimate.sample, slope_places(fit)
    copies = fit.family.copies(sample)
    scale = np.array([_deviation(column, sample.w, copies) for column in sample.X.T])
    if fit.family.ratio_name is None:
        scale /= _deviation(sample.y, sample.w, copies) or np.nan
    return fit.coef.iloc[places.ravel()].mul(np.tile(scale, len(places))).rename("standardized")


def _deviation(values: Floats, weights: Floats, copies: Floats) -> float:
    """The weighted standard deviation, whose divisor is n - 1 for n cases of equal weight."""
    shares, moved = weights / weights.sum(), values - values[0]
    squares = shares @ (moved - shares @ moved) ** 2
    return float(np.sqrt(squares / (1 - shares @ (shares / copies))))
