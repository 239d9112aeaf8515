"""The rows to predict, as a fit sees them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from fitproof.arrays import Floats, Indices
from fitproof.display.language import say
from fitproof.errors import InputError
from fitproof.models.regression.families.forecast import Forecast, PredictionState
from fitproof.models.regression.families.sample import linear_predictor
from fitproof.models.regression.fitted import FittedRegression
from fitproof.models.regression.prediction.new_groups import (
    NewGroups,
    columns_needed,
    columns_read,
    read_groups,
)
from fitproof.operators.coded import CodedMatrix
from fitproof.operators.dense import DenseMatrix
from fitproof.operators.design import Design
from fitproof.operators.matrix import Matrix
from fitproof.tables.columns.options import ReadOptions
from fitproof.tables.columns.table import shown
from fitproof.tables.formula.variables import Columns
from fitproof.tables.reading import pinned_table


@dataclass(frozen=True, eq=False)
class NewRows:
    """The complete rows of a table.

    Attributes
    ----------
    design
        The columns that the coefficients multiply, with any intercept's.
    centre
        What is still to be taken from each row of it.
    eta
        The linear predictor, with the offset and the exposure.
    weights, strata
        Ones and zeros, unless they were asked for.
    """

    columns: Columns
    design: Design
    eta: Floats
    weights: Floats
    strata: Indices
    centre: Floats | None = None
    groups: NewGroups | None = None

    @property
    def index(self) -> pd.Index:
        """The labels of all of the table's rows."""
        return self.columns.table.frame.index

    def padded(self, values: Floats) -> Floats:
        """The values of the complete rows, with NaN for each of the others."""
        result = np.full((len(self.index), *values.shape[1:]), np.nan)
        result[self.columns.rows] = values
        return result

    def forecast(self, **known: Any) -> Forecast:
        """With the rest of a forecast's fields."""
        return Forecast(
            eta=self.eta, design=self.design, centre=self.centre, weights=self.weights, **known
        )

    @property
    def incomplete(self) -> int:
        return len(self.index) - len(self.columns.rows)


def state_of(fit: FittedRegression) -> PredictionState:
    if fit.encoder is None or fit.prediction_state is None:
        raise InputError(
            say(
                "This fit has no formula. Use its estimator's predict.",
                "该拟合没有公式。请使用其估计器的 predict。",
            )
        )
    return fit.prediction_state


def read_rows(
    fit: FittedRegression, new: Any, weights: str | None = None, strata: bool = False
) -> NewRows:
    """Encode a table, with its column of weights and its strata where they are needed."""
    family, baseline = fit.family, state_of(fit).baseline
    assert fit.encoder is not None
    exposure = family.roles().get("exposure")
    levels: dict[str, list[str]] = {}
    grouping = fit.encoder.groupings.get("strata") if strata else None
    if strata and family.strata_names and not grouping:
        levels[family.roles()["strata"]] = list(family.strata_names)
    numeric: dict[str, list[str]] = {name: [] for name in (exposure, weights) if name is not None}
    further = [*numeric, *levels, *(grouping.variables if grouping else ())]
    used = [*fit.encoder.variables, *further]
    groups = fit.groups
    table = pinned_table(
        new, ReadOptions(), lambda t: used + (columns_read(groups, t) if groups else [])
    )
    table = fit.encoder.read(table, numeric | levels, ["strata"] * bool(grouping))
    if groups is not None:
        table, further = read_groups(groups, table, set(used)), further + columns_needed(groups)
    X, offset, complete = fit.encoder.encode_read(table, further)
    columns = Columns(table, np.flatnonzero(complete))
    if fit.aliasing.columns:
        if not (groups and groups.absorbed):  # Those relations hold only within the levels.
            fit.aliasing.require_same(X, fit.columns, table.frame.index[columns.rows])
        X = X.columns(np.array(fit.aliasing.kept, np.intp))
    count, centre = len(columns.rows), None
    offset = np.zeros(count) if offset is None else offset
    own = None if groups is None else NewGroups(groups, columns)
    offset = offset if own is None else offset + own.offset
    with np.errstate(divide="ignore", over="ignore", invalid="ignore"):
        if exposure is not None:
            offset = np.log(not_negative(columns, exposure)) + offset
        if baseline is not None:
            X, centre = _centred(X, baseline.centre)
            offset = offset - baseline.offset - centre @ fit.parameters
        intercept = fit.encoder.intercept and not family.absorbs_intercept
        eta = linear_predictor(X, fit.parameters[: len(fit.names)], intercept, offset)
    codes = [columns.positions(name, known) for name, known in levels.items()]
    codes += [grouping.positions(columns, list(family.strata_names))] if grouping else []
    return NewRows(
        columns,
        design=Design(X, intercept, np.zeros(X.shape[1])),
        centre=centre,
        groups=own,
        eta=eta,
        weights=np.ones(count) if weights is None else not_negative(columns, weights),
        strata=codes[0] if codes else np.zeros(count, np.intp),
    )


def _centred(X: Matrix, centre: Floats) -> tuple[Matrix, Floats]:
    """Numbers less their centre, which keeps their digits; and the centre that codes still lack."""
    if not isinstance(X, CodedMatrix):
        return DenseMatrix(X.dense() - centre), np.zeros(len(centre))
    left = centre.copy()
    left[X.places] = 0
    return X.with_numbers(X.numbers.dense() - centre[X.places]), left


def not_negative(columns: Columns, name: str) -> Floats:
    values = columns.numbers(name)
    columns.refuse(
        say(f"Column {shown(name)}", f"列 {shown(name)}"),
        values,
        values < 0,
        say(", but it cannot be negative.", "，但它不能为负。"),
    )
    return values
