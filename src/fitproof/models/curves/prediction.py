"""A fitted curve at new rows, with its bands."""

from typing import Any

import numpy as np
import pandas as pd

from fitproof.arrays import Floats, real_array
from fitproof.display.language import joined, say
from fitproof.errors import InputError
from fitproof.inference.covariance import Root
from fitproof.inference.wald import critical_value
from fitproof.models.curves.fitted import FittedCurve
from fitproof.models.regression.prediction.new_rows import NewRows, not_negative
from fitproof.models.regression.prediction.predict import check_interval, ends_of, weights_column
from fitproof.operators.dense import DenseMatrix
from fitproof.operators.design import Design
from fitproof.tables import read_table
from fitproof.tables.columns.kinds import Labels
from fitproof.tables.formula.measures import Measure
from fitproof.tables.formula.new_data import as_fitted
from fitproof.tables.formula.variables import Columns, complete_rows


def predict(fit: FittedCurve, new: Any, interval: str | None, level: float) -> Any:
    check_interval(interval)
    reach = critical_value(level, fit.df)
    if interval is not None and fit.band_root is None:
        raise InputError(
            say(
                "This fit has no standard errors, so it gives no intervals.",
                "该拟合没有标准误，无法给出区间。",
            )
        )
    weights = weights_column(fit.family, fit.prediction_state) if interval == "prediction" else None
    with np.errstate(all="ignore"):
        rows = _new_rows(
            fit, new, weights, needs_slopes=interval is not None or bool(fit.blind.size)
        )
        _require_determined(fit, rows)
        parts = {"fit": rows.eta}
        if interval is not None:
            forecast = rows.forecast(
                root=Root(np.ascontiguousarray(fit.band_root)),
                level=level,
                reach=reach,
                ancillary=np.empty(0),
                statistics=fit.statistics,
                state=fit.prediction_state,
            )
            parts["lower"], parts["upper"] = ends_of(fit.family, interval, forecast)
        if fit.is_multiplicative:
            parts = {name: np.exp(values) for name, values in parts.items()}
    frame = pd.DataFrame({name: rows.padded(values) for name, values in parts.items()}, rows.index)
    result = frame["fit"] if interval is None else frame
    result.attrs["incomplete"] = int(frame["fit"].isna().sum())
    return result


def _new_rows(fit: FittedCurve, new: Any, weights: str | None, needs_slopes: bool) -> NewRows:
    names = [*fit.curve.columns, *filter(None, [weights])]
    if (
        isinstance(new, list | tuple | range | np.ndarray | pd.Series | int | float)
        and len(names) == 1
    ):
        new = {
            names[0]: new
            if (np.ndim(new) == 1 and fit.measures.columns.get(names[0], Measure()).takes_dates)
            or isinstance(new, pd.Series)
            else np.atleast_1d(real_array(new, "new"))
        }
    table = read_table(new)
    table.require(names)
    measured = [name for name in names if not isinstance(table.kinds.get(name), Labels)]
    table = as_fitted(table, dict.fromkeys(measured, ()), fit.measures)
    columns = Columns(table, np.flatnonzero(complete_rows(table, names)))
    wanted = range(len(fit.names) * needs_slopes)
    curve = fit.curve.logged() if fit.is_multiplicative else fit.curve
    values, slopes = curve.on(columns).slopes(fit.parameters[None], wanted)
    design: Floats = np.ascontiguousarray(np.nan_to_num(slopes[0].T, posinf=0, neginf=0))
    count = len(columns.rows)
    found = np.ones(count) if weights is None else not_negative(columns, weights)
    return NewRows(
        columns,
        Design.of(DenseMatrix(design)),
        np.array(values[0]),
        found,
        np.zeros(count, np.intp),
    )


def _require_determined(fit: FittedCurve, rows: NewRows) -> None:
    """Columns that always moved together say nothing of a row in which they do not."""
    if fit.blind.size:
        # The blind directions are known to about six digits.
        slopes = rows.design.dense()
        is_open = np.abs(slopes @ fit.blind) > 1e-6 * np.abs(slopes) @ np.abs(fit.blind)
        if is_open.any():
            row = rows.columns.table.locate(rows.columns.rows[is_open.any(axis=1).argmax()])
            raise InputError(
                say(
                    f"The fitted data do not determine the curve in {row}: they could not tell "
                    f"{', '.join(fit.undetermined)} apart, and this row does.",
                    f"拟合数据无法确定曲线在{row}的值：那些数据区分不了 "
                    f"{joined(fit.undetermined)}，而这一行需要区分。",
                )
            )
