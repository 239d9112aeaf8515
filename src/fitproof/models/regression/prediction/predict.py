"""Predictions for new rows."""

from typing import Any

import numpy as np
import pandas as pd

from fitproof.arrays import Floats
from fitproof.display.language import say
from fitproof.errors import InputError
from fitproof.inference.wald import critical_value
from fitproof.models.regression.families import Family
from fitproof.models.regression.families.forecast import Forecast, PredictionState
from fitproof.models.regression.fitted import FittedRegression
from fitproof.models.regression.prediction.new_groups import new_group_notes
from fitproof.models.regression.prediction.new_rows import NewRows, read_rows, state_of
from fitproof.models.results.cells import flattened
from fitproof.tables.columns.table import shown

# Intervals are worked out in blocks of 16 MB.
_CELLS_AT_ONCE = 2**21


def predict(fit: FittedRegression, new: Any, interval: str | None, level: float) -> Any:
    """One row for each row of `new`. `attrs["incomplete"]` counts those that are NaN."""
    check_interval(interval)
    critical_value(level, fit.df)  # Refuses a level that is no probability.
    if interval is not None:
        require_errors(fit)
    family, state, ancillary = fit.family, state_of(fit), fit.parameters[len(fit.names) :]
    rows = read_rows(fit, new, weights_column(family, state) if interval == "prediction" else None)
    # Far from the data a mean may pass the largest float, and infinity is then the answer.
    with np.errstate(all="ignore"):
        parts = {"fit": family.mean(rows.eta, ancillary)}
        if interval is not None:
            ends = ends_of(
                family, interval, forecast_of(fit, rows, level, interval == "prediction")
            )
            if fit.support is not None:
                ends[:, fit.support.hides(rows.design, rows.centre)] = np.nan
            parts["lower"], parts["upper"] = ends
    labelled = {name: _labelled(fit, rows, values) for name, values in parts.items()}
    result = labelled["fit"] if interval is None else pd.concat(labelled, axis=1)
    result.attrs["incomplete"] = rows.incomplete
    if rows.groups is not None:
        result.attrs["new_groups"] = count = int(rows.groups.is_new.sum())
        result.attrs["notes"] = new_group_notes(rows.groups.groups, count)
    return result


def require_errors(fit: FittedRegression) -> None:
    if fit.root is None:
        cause = (
            say("A penalised fit", "带惩罚的拟合")
            if fit.penalty is not None
            else say(f"This {fit.family.name} fit", f"该 {fit.family.name} 拟合")
        )
        raise InputError(
            say(
                f"{cause} has no standard errors, so it gives no intervals.",
                f"{cause}没有标准误，无法给出区间。",
            )
        )
    if fit.groups is not None and fit.groups.absorbed:
        raise InputError(
            say(
                "Absorbed effects have no errors, so this fit gives no intervals. For those, write "
                "the factors among the terms, as C(g).",
                "所吸收的固定效应没有标准误，因此无法给出区间。如需区间，请把这些因子写成普通的项 "
                "C(g)。",
            )
        )
    if len(fit.weakly_instrumented):
        raise InputError(
            say(
                "The instruments are weak, so this fit's predictions have no valid intervals.",
                "工具变量较弱，该拟合的预测值没有有效的区间。",
            )
        )
    if fit.untested_levels.any():
        raise InputError(
            say(
                "This fit has too many levels for each to have an error, so it gives no intervals.",
                "该拟合的水平太多，无法逐一给出标准误，因此没有区间。",
            )
        )


def forecast_of(
    fit: FittedRegression, rows: NewRows, level: float, is_new: bool = False
) -> Forecast:
    """`is_new` asks for a new observation, whose group may be new too."""
    df, groups = fit.df, rows.groups
    if groups is not None and groups.groups.wobbles is not None:
        df = float(groups.groups.df_along(fit.covariance_root.shared).min())
    return rows.forecast(
        beside=groups.moves(is_new) if groups and groups.groups.random else None,
        root=fit.covariance_root,
        level=level,
        reach=critical_value(level, df),
        ancillary=fit.parameters[len(fit.names) :],
        statistics=fit.statistics,
        state=state_of(fit),
        overdispersion=fit.overdispersion,
    )


def with_classes(family: Family, found: Any, has_interval: bool = False) -> pd.DataFrame:
    """What `predict` gives, under headers of one line, and then the likeliest `class`."""
    if not family.is_classifier:
        raise InputError(
            say(
                f"A {family.name} fit has no classes to predict.",
                f"{family.name} 模型不是分类模型，无法预测类别。",
            )
        )
    frame = flattened(found, has_interval)
    chances = frame.iloc[:, : len(family.outputs) or 1].to_numpy()
    codes = family.likeliest(chances if family.outputs else chances[:, 0])
    codes[np.isnan(chances[:, 0])] = -1
    frame["class"] = pd.Categorical.from_codes(codes, pd.Index(family.classes))
    return frame


def check_interval(interval: str | None) -> None:
    is_known = isinstance(interval, str) and interval in ("confidence", "prediction")
    if not (interval is None or is_known):
        raise InputError(
            say(
                f'interval must be "confidence" or "prediction", not {shown(interval)}.',
                f'interval 必须是 "confidence" 或 "prediction"，不能是 {shown(interval)}。',
            )
        )


def ends_of(family: Family, interval: str, rows: Forecast) -> Floats:
    """The lower ends, and then the upper."""
    rule = family.mean_interval if interval == "confidence" else family.prediction_interval
    classes = len(family.outputs) or 1
    step = max(_CELLS_AT_ONCE // (classes * (classes + rows.root.shared.shape[1])), 1)
    starts = range(0, max(len(rows.eta), 1), step)
    return np.concatenate([rule(rows.part(slice(at, at + step))) for at in starts], axis=1)


def weights_column(family: Family, known: PredictionState) -> str | None:
    """The column of precision weights, which say how far a new row may fall from its mean."""
    if not (known.weighted and family.has_dispersion):
        return None
    if known.weights is None:
        raise InputError(
            say(
                "A weighted fit's prediction interval needs each new row's weight. Fit the model "
                "with weights= naming a column, and give the new rows that column too.",
                "加权拟合的预测区间需要每个新行的权重。请在拟合时用 weights= 指定权重列，"
                "并在新数据中也提供该列。",
            )
        )
    return known.weights


def _labelled(fit: FittedRegression, rows: NewRows, values: Floats) -> Any:
    if fit.family.outputs:
        return pd.DataFrame(rows.padded(values), rows.index, list(fit.family.outputs))
    return pd.Series(rows.padded(values), rows.index, name="fit")
