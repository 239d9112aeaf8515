"""Fit a regression from a formula and a table."""

from dataclasses import asdict, replace
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from fitproof.arrays import Indices
from fitproof.errors import InputError
from fitproof.models.regression.aliasing import Aliasing
from fitproof.models.regression.estimate import Estimate
from fitproof.models.regression.families import Family, as_family
from fitproof.models.regression.fit import Fit, Training
from fitproof.models.regression.outlook import outlook_of
from fitproof.models.regression.penalised import L1_RATIOS, Penalty, fit_penalised
from fitproof.models.regression.robust_errors import with_errors
from fitproof.models.regression.sample import Sample
from fitproof.models.regression.selection import select_terms
from fitproof.tables import ModelData, Table, model_data, read_table
from fitproof.tables.options import Missing, ReadOptions, marks_of
from fitproof.tables.pieces import pieces_of


def regress(
    formula: str,
    data: Any,
    family: str | Family = "gaussian",
    weights: str | ArrayLike | None = None,
    cov: str | None = None,
    select: Any = None,
    penalty: str | None = None,
    alpha: float | str = "cv",
    l1_ratio: float = 0.5,
    cv: Any = 10,
    *,
    cluster: str | ArrayLike | None = None,
    seed: int | None = 0,
    encoding: str | None = None,
    decimal: str | None = None,
    sheet: str | int | None = None,
    date_order: str | None = None,
    header: int | None = None,
    cells: str | None = None,
    missing: Missing = None,
    stream: bool | None = None,
) -> Fit:
    """Fit a regression, with its standard errors and a proof that the fit is the best.

    Rows that lack a used value are dropped and counted. Redundant columns are named and left out.

    Parameters
    ----------
    formula : str
        Such as ``"y ~ log(x) + group"``. A "." stands for every other column.
    data : DataFrame, dict, str or PathLike
        A pandas or Polars frame, a dict of columns, or a file that `read_table` reads.
    family : str or Family
        A name, or an object from `fitproof.families` where the family has options.
    weights : str or array_like, optional
        Precision weights for least squares, and otherwise how many times a row counts.
    cov : {None, "classical", "HC0", "HC1", "HC2", "HC3", "cluster"}
        The kind of standard errors. The HC kinds allow for unequal variance. By default they are
        classical, unless a Poisson fit's counts are overdispersed: then they allow for that.
    cluster : str or array_like, optional
        The groups within which errors may be correlated. It implies ``cov="cluster"``.
    select : {None, "forward", "backward", "both", "best"} or Stepwise
        Choose the terms, by AIC unless a `Stepwise` says otherwise.
    penalty : {None, "ridge", "lasso", "elastic_net", "group_lasso"}
        Minimise mean loss + alpha·(ρ‖w‖₁ + ½(1 - ρ)‖w‖²) on standardised columns, with ρ = 0, 1 and
        `l1_ratio`. The group lasso's penalty is alpha·Σ √size·‖w of a term‖, so that a factor stays
        or goes as a whole. Coefficients come back in the data's own units.
    alpha : float, "cv" or "cv_1se"
        The penalty's weight; or the one of least held-out loss; or the largest within one standard
        error of that.
    l1_ratio : float
        The lasso's share ρ of an elastic net.
    cv : int, "time" or splitter
        A number of random folds, folds that train on earlier rows only, or scikit-learn's splitter.
        A list of (train, test) pairs gives positions in `data`, incomplete rows included.
    seed : int, optional
        Fixes the random folds.
    encoding, decimal, sheet, date_order, header, cells, missing : optional
        As for `read_table`, where a file leaves them in doubt.
    stream : bool, optional
        Whether to read the data in pieces. By default: a Dask frame, a folder, or a file past 256
        MB.

    Raises
    ------
    InputError
        For bad input. The message names the cause.
    UnboundedError
        Where no finite estimate exists, as when a predictor separates the classes.
    """
    if not isinstance(formula, str):
        raise InputError('The formula comes first, and is text: regress("y ~ x", data).')
    family = as_family(family)
    if cluster is not None and cov in (None, "classical"):
        cov = "cluster"
    _check_covariance(family, cov, cluster is not None)
    if penalty is not None and (select is not None or cov not in (None, "classical")):
        raise InputError(
            "A penalty chooses its own columns and has no standard errors, so it takes neither "
            "select nor cov."
        )
    _refuse_idle_options(penalty, alpha, l1_ratio, cv)
    chosen = None if penalty is None else Penalty.of(penalty, alpha, l1_ratio)
    extras = _named_roles(family) | _given(weights=weights, cluster=cluster)
    reading = ReadOptions(encoding, decimal, sheet, date_order, marks_of(missing), header, cells)

    def in_memory() -> Fit:
        table = read_table(data, **asdict(reading))
        rows = model_data(formula, table, extras)
        with rows.attrition.named_first():
            return _fit_table(rows, table, family, extras, cov, select, chosen, cv, seed)

    if stream is False or (pieces := pieces_of(data, reading, bool(stream))) is None:
        return in_memory()
    from fitproof.models.streaming.regress import Request, regress_pieces

    request = Request(formula, family, extras, cov, select, chosen, cv, seed)
    return regress_pieces(request, pieces, bool(stream), in_memory)


def _fit_table(
    rows: ModelData,
    table: Table,
    family: Family,
    extras: dict[str, Any],
    cov: str | None,
    select: Any,
    chosen: Penalty | None,
    cv: Any,
    seed: int | None,
) -> Fit:
    weights, cluster = extras.get("weights"), extras.get("cluster")
    family, sample = family.read(rows)
    if family.absorbs_intercept:
        sample = replace(sample, intercept=True)
    if not (sample.names or sample.intercept):
        raise InputError("The formula leaves neither a predictor nor an intercept to fit.")
    encoder, selection = rows.encoder, None
    if select is not None:
        selection = select_terms(family, sample, rows.terms, select, cov == "classical")
        encoder = encoder.keep(selection.selected)
        sample = sample.columns(
            [j for term in rows.terms if term.name in selection.selected for j in term.columns]
        )
    search, aliasing = None, Aliasing.none(len(sample.names))
    if chosen is None:
        aliasing = Aliasing.of_formula(sample, encoder) if family.drops_redundant else aliasing
        if family.uses_t:
            _require_enough_rows(sample, aliasing)
        estimate = Estimate.of(family, sample.columns(aliasing.kept))
    else:
        estimate, chosen, search = fit_penalised(
            family,
            sample,
            rows.terms,
            chosen,
            folds_in_kept_rows(cv, rows.rows, len(table.frame)),
            seed,
        )
    clusters = None if cluster is None else pd.factorize(rows.extras["cluster"])[0]
    named = (each for each in (weights, cluster) if isinstance(each, str))
    variables = (*rows.encoder.variables, *family.roles().values(), *named)
    fit = Fit.of(
        estimate,
        response=str(rows.response.name),
        columns=sample.names,
        aliasing=aliasing,
        encoder=encoder,
        selection=selection,
        outlook=outlook_of(estimate, weights if isinstance(weights, str) else None),
        penalty=chosen,
        notes=rows.notes(table),
        kept_training=Training(
            estimate, rows.response.index, search, table, rows.rows, clusters, variables
        ),
    )
    return with_errors(fit, estimate, cov, clusters)


def _named_roles(family: Family) -> dict[str, str]:
    """A family's columns go by name, because new rows and saved models must find them again."""
    roles = family.roles()
    for role, name in roles.items():
        if not isinstance(name, str):
            raise InputError(
                f"{role} must be the name of one column, not a {type(name).__name__}. Put the "
                "values in a column of the data, and give its name."
            )
    return roles


def _check_covariance(family: Family, cov: str | None, has_clusters: bool) -> None:
    if cov is not None and cov not in family.covariances:
        kinds = ", ".join(family.covariances)
        raise InputError(f"cov={cov!r} is not one of the {family.name} family's kinds: {kinds}.")
    if has_clusters != (cov == "cluster"):
        raise InputError(
            'Clustered errors need cluster=, the column of groups, and no cov but "cluster".'
        )


def _refuse_idle_options(penalty: str | None, alpha: float | str, l1_ratio: float, cv: Any) -> None:
    if penalty != "elastic_net" and l1_ratio not in (0.5, L1_RATIOS.get(str(penalty), 0.5)):
        raise InputError('l1_ratio has an effect only with penalty="elastic_net".')
    if penalty is None and not (isinstance(alpha, str) and alpha == "cv"):
        raise InputError('alpha has no effect without a penalty. Add penalty="lasso", for one.')
    is_default_cv = isinstance(cv, Integral) and int(cv) == 10
    if (penalty is None or not isinstance(alpha, str)) and not is_default_cv:
        raise InputError('cv has an effect only with a penalty whose alpha is "cv" or "cv_1se".')


def folds_in_kept_rows(cv: Any, kept: Indices, total: int) -> Any:
    """Renumber folds that are fixed in advance, from the table's rows to those that were kept."""
    if hasattr(cv, "test_fold"):  # scikit-learn's PredefinedSplit
        cv = cv.split()
    if hasattr(cv, "split") or not np.iterable(cv):
        return cv
    places = np.full(total, -1)
    places[kept] = np.arange(len(kept))
    try:
        folds = [(places[train], places[test]) for train, test in cv]
    except (TypeError, ValueError, IndexError) as error:
        raise InputError(f"cv could not split the {total} rows: {error}") from None
    return [(train[train >= 0], test[test >= 0]) for train, test in folds]


def _given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def _require_enough_rows(sample: Sample, aliasing: Aliasing) -> None:
    """With too few rows, which columns count as redundant is an accident of their order."""
    if aliasing.columns and len(aliasing.kept) + sample.intercept >= sample.n:
        raise InputError(
            f"The model has {len(sample.names) + sample.intercept} coefficients but only "
            f'{sample.n} complete rows. Use fewer columns, or a penalty such as penalty="lasso".'
        )
