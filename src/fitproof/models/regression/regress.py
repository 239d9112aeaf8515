"""Fit a regression from a formula and a table."""

from dataclasses import replace
from typing import Any

from numpy.typing import ArrayLike

from fitproof.errors import InputError
from fitproof.models.regression.aliasing import Aliasing
from fitproof.models.regression.estimate import Estimate
from fitproof.models.regression.families import Family, as_family
from fitproof.models.regression.fit import Fit, Training
from fitproof.models.regression.penalised import Penalty, fit_penalised
from fitproof.models.regression.sample import Sample
from fitproof.tables import ModelData, Table, model_data, read_table


def regress(
    formula: str,
    data: Any,
    family: str | Family = "gaussian",
    weights: str | ArrayLike | None = None,
    *,
    penalty: str | None = None,
    alpha: float | str = "cv",
    l1_ratio: float = 0.5,
    cv: Any = 10,
    seed: int | None = 0,
    encoding: str | None = None,
    decimal: str | None = None,
) -> Fit:
    """Fit a regression, with its standard errors and a proof that the fit is the best.

    Rows that lack a used value are dropped and counted. Redundant columns are named and left out.

    Parameters
    ----------
    formula : str
        Such as ``"y ~ log(x) + group"``. A "." stands for every other column.
    data : DataFrame, dict or path
        A pandas or Polars frame, a dict of columns, or a CSV file.
    family : str or Family
        A name, or an object from `fitproof.families` where the family has options.
    weights : str or array_like, optional
        Precision weights for least squares, and otherwise how many times a row counts.
    penalty : {"ridge", "lasso", "elastic_net"}, optional
        Minimise mean loss + alpha·(ρ‖w‖₁ + ½(1 - ρ)‖w‖²) on standardised columns, with ρ = 0, 1 and
        `l1_ratio`. Coefficients come back in the data's own units.
    alpha : float, "cv" or "cv_1se"
        The penalty's weight; or the one of least held-out loss; or the largest within one standard
        error of that.
    cv : int, "time" or splitter
        A number of random folds, folds that train on earlier rows only, or scikit-learn's splitter.
    seed : int, optional
        Fixes the random folds.
    encoding, decimal : str, optional
        A file's encoding and decimal mark, where the file leaves them in doubt.

    Raises
    ------
    InputError
        For bad input. The message names the cause.
    UnboundedError
        Where no finite estimate exists, as when a predictor separates the classes.
    """
    family = as_family(family)
    if penalty is None and not (isinstance(alpha, str) and alpha == "cv"):
        raise InputError('alpha has no effect without a penalty. Add penalty="lasso", for one.')
    chosen = None if penalty is None else Penalty.of(penalty, alpha, l1_ratio)
    table = read_table(data, encoding=encoding, decimal=decimal)
    rows = model_data(formula, table, family.roles() | _given(weights=weights))
    family, sample = family.read(rows)
    if family.absorbs_intercept:
        sample = replace(sample, intercept=True)
    if not (sample.names or sample.intercept):
        raise InputError("The formula leaves neither a predictor nor an intercept to fit.")
    search, aliasing = None, Aliasing.none(len(sample.names))
    if chosen is None:
        aliasing = Aliasing.of(sample) if family.drops_redundant else aliasing
        _require_enough_rows(sample, aliasing)
        estimate = Estimate.of(family, sample.columns(aliasing.kept))
    else:
        estimate, chosen, search = fit_penalised(family, sample, chosen, cv, seed)
    return Fit.of(
        estimate,
        response=str(rows.response.name),
        columns=sample.names,
        aliasing=aliasing,
        encoder=rows.encoder,
        penalty=chosen,
        notes=_notes(table, rows),
        kept_training=Training(estimate, rows.response.index, search),
    )


def _given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def _require_enough_rows(sample: Sample, aliasing: Aliasing) -> None:
    """With too few rows, which columns count as redundant is an accident of their order."""
    if aliasing.columns and len(aliasing.kept) + sample.intercept >= sample.n:
        raise InputError(
            f"The model has {len(sample.names) + sample.intercept} coefficients but only "
            f"{sample.n} "
            'complete rows. Use fewer columns, or a penalty such as penalty="lasso".'
        )


def _notes(table: Table, rows: ModelData) -> tuple[str, ...]:
    weightless = len(table.frame) - rows.dropped - len(rows.rows)
    counts = {"for a missing value": rows.dropped, "for a weight of zero": weightless}
    left_out = [
        f"{n} {'row' if n == 1 else 'rows'} left out {why}." for why, n in counts.items() if n
    ]
    return (*table.notes, *left_out)
