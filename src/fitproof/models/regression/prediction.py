"""Predictions for new rows."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from fitproof.errors import InputError
from fitproof.models.regression.estimate import Estimate, linear_predictor
from fitproof.tables import read_table

if TYPE_CHECKING:
    from fitproof.models.regression.fit import Fit


@dataclass(frozen=True)
class Outlook:
    """What prediction needs beyond the coefficients. Plain data, so that it can be saved."""

    weights: str | None


def outlook_of(estimate: Estimate, weights: str | None) -> Outlook:
    return Outlook(weights)


def predict(fit: "Fit", new: Any, interval: str | None, level: float) -> Any:
    if fit.encoder is None:
        raise InputError("This fit has no formula. Use its estimator's predict.")
    table = read_table(new)
    X, offset, complete = fit.encoder.encode(table)
    index = table.frame.index
    fit.aliasing.require_same(X, fit.columns, index.tolist())
    X, coef = X[:, fit.aliasing.kept], fit.parameters[: len(fit.names)]
    eta = linear_predictor(X, coef, fit.encoder.intercept, offset)
    eta[~complete] = np.nan
    return pd.Series(fit.family.mean(eta, fit.parameters[len(coef) :]), index, name="fit")
