"""Fit a regression from a formula and a table."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from numpy.typing import ArrayLike

from fitproof.display.language import say
from fitproof.errors import InputError
from fitproof.lazy import changed
from fitproof.models.regression.families import Family
from fitproof.models.regression.fit import Fit
from fitproof.models.regression.fitted import Training
from fitproof.models.regression.fitting.penalised import folds_in_kept_rows
from fitproof.models.regression.fitting.specification import Specification
from fitproof.models.regression.refitting.recipe import Recipe
from fitproof.models.regression.streaming import regress_pieces
from fitproof.tables import ModelData, Table, model_data
from fitproof.tables.columns.options import Missing, ReadOptions, marks_of
from fitproof.tables.formula.design import columns_used
from fitproof.tables.formula.roles import refuse_roles
from fitproof.tables.reading import pinned_table
from fitproof.tables.stream.pieces import pieces_of
from fitproof.threads import own_threads


def regress(
    formula: str,
    data: Any,
    family: str | Family | None = None,
    weights: str | ArrayLike | None = None,
    cov: str | None = None,
    select: Any = None,
    penalty: str | None = None,
    alpha: float | str = "cv",
    l1_ratio: float = 0.5,
    cv: Any = 10,
    *,
    cluster: str | Sequence[str] | ArrayLike | None = None,
    lags: int | None = None,
    subset: str | None = None,
    reml: bool = True,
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
        Such as ``"y ~ log(x) + group"``. A "." stands for every other column. Absorbed effects
        follow a bar, as in ``"y ~ x | firm + year"``. ``(1 + x | g)`` is a random term, and
        ``s(x)`` a smooth.
    data : DataFrame, dict, str or PathLike
        A pandas or Polars frame, a dict of columns, or a file that `read_table` reads.
    family : str or Family, optional
        A name, or an object from `fitproof.families` where the family has options. By default
        "gaussian"; or "cox" for a formula that starts with Surv(), and "binomial" for cbind().
    weights : str or array_like, optional
        Precisions where the family estimates a scale, and otherwise how many times a row counts.
    cov : {None, "classical", "robust", "HC0", "HC1", "HC2", "HC3", "HAC", "cluster"}
        The kind of standard errors. The HC kinds allow for unequal variance. By default they are
        classical, unless Poisson or binomial counts are overdispersed: then they allow for that.
        "robust" is HC3, or HC1 in a family without leverages. "HAC" is Newey and West's, for rows
        in order of time.
    cluster : str, list of str or array_like, optional
        The groups within which errors may be correlated. It implies ``cov="cluster"``. Two
        or three columns, such as ``["firm", "year"]``, are kinds of groups that cross.
    lags : int, optional
        How many rows apart HAC errors allow for correlation. By default ⌊4·(n/100)^(2/9)⌋.
    subset : str, optional
        A condition that chooses the rows to fit, such as ``"age >= 18 & sex == 'f'"``.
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
    reml : bool
        Whether a Gaussian fit's random effects and smooths get their variances by the restricted
        likelihood, or else by the whole one.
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
    asked = Specification.of(
        formula,
        family,
        weights=weights,
        cluster=cluster,
        cov=cov,
        select=select,
        penalty=penalty,
        alpha=alpha,
        l1_ratio=l1_ratio,
        cv=cv,
        seed=seed,
        subset=subset,
        lags=lags,
        reml=reml,
    )
    reading = ReadOptions(encoding, decimal, sheet, date_order, marks_of(missing), header, cells)
    in_memory = partial(_read_and_fit, asked, data, reading)
    if stream is False or (pieces := pieces_of(data, reading, bool(stream))) is None:
        return in_memory()
    return regress_pieces(asked, pieces, bool(stream), in_memory)


def _read_and_fit(asked: Specification, data: Any, reading: ReadOptions) -> Fit:
    formula, extras, subset = asked.formula, asked.extras, asked.subset
    table = pinned_table(data, reading, partial(columns_used, formula, extras, subset))
    rows = model_data(formula, table, extras, asked.family.is_classifier, subset, True)
    with (
        own_threads(asked.is_tiny_on(rows.matrix) and not rows.is_grouped),
        rows.attrition.named_first(),
    ):
        return _fit_table(asked, table, rows)


def _fit_table(asked: Specification, table: Table, rows: ModelData) -> Fit:
    """Code the response, choose the terms or the penalty, and estimate. `Fit.of` adds errors."""
    refuse_roles(rows.roles, asked.family.formula_roles, asked.family.name)
    if rows.is_grouped:
        from fitproof.models.regression.grouped import fit_grouped

        return fit_grouped(asked, table, rows)
    family, sample = asked.family.read(rows)
    if family.absorbs_intercept:
        sample = replace(sample, intercept=True)
    if asked.lags is not None:
        sample = replace(sample, lags=int(asked.lags))
    if not (sample.names or sample.intercept):
        raise InputError(
            say(
                "The formula leaves neither a predictor nor an intercept to fit.",
                "公式中既没有自变量也没有截距，无可拟合。",
            )
        )
    cv = asked.cv if asked.penalty is None else folds_in_kept_rows(asked.cv, rows.rows, len(table))
    recipe = Recipe(changed(asked, cv=cv), family, sample, rows.encoder)
    selection = recipe.select()
    encoder, sample = recipe.narrowed(selection)
    estimate, aliasing, penalty, search = recipe.estimate(encoder, sample)
    named = [each for each in asked.extras.values() if isinstance(each, str)]
    variables = (*rows.variables, *named)
    return Fit.of(
        estimate,
        rows.response_name,
        sample.names,
        aliasing,
        encoder,
        asked,
        selection=selection,
        penalty=penalty,
        notes=rows.notes(table),
        kept_training=Training(estimate, table, rows.rows, search, variables, recipe),
    )
