"""Fit a regression to a table in pieces, or say why it cannot be."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np

from fitproof.display.language import say
from fitproof.errors import InputError
from fitproof.inference.wald import joint_p
from fitproof.models.regression.aliasing import Aliasing
from fitproof.models.regression.families import Binomial, Family, Gaussian, Poisson
from fitproof.models.regression.families.gaussian import squares_statistics
from fitproof.models.regression.fit import Fit
from fitproof.models.regression.outlook import Outlook
from fitproof.models.regression.penalised import Penalty
from fitproof.models.regression.sample import Sample
from fitproof.models.streaming.design import (
    Design,
    Encoding,
    Totals,
    attrition_of,
    function_of,
    plan_of,
    totals_of,
)
from fitproof.models.streaming.errors import for_user, inverse_root, with_streamed_errors
from fitproof.models.streaming.estimation import Estimation, Found
from fitproof.models.streaming.fit import Stream, StreamedFit
from fitproof.models.streaming.null_model import null_loss
from fitproof.operators.blocks import MOST_COLUMNS
from fitproof.operators.chunked import cannot_stream, memory_for
from fitproof.solve.folds import random_source
from fitproof.solve.on_dask import watching
from fitproof.solve.progress import Progress
from fitproof.tables import Table
from fitproof.tables.design import left_out
from fitproof.tables.pieces import Pieces

# A fit in memory holds the table, its model matrix and a few working copies.
_COPIES = 4
_ADVICE = "Least squares, logistic and Poisson regression stream, with robust errors or a penalty."


@dataclass(frozen=True, eq=False)
class Request:
    formula: str
    family: Family
    extras: dict[str, Any]
    cov: str | None
    select: Any
    penalty: Penalty | None
    cv: Any
    seed: int | None

    def obstacle(self) -> str | None:
        if type(self.family) not in (Gaussian, Binomial, Poisson) or getattr(
            self.family, "firth", False
        ):
            return f"This {self.family.name} fit"
        if self.select is not None:
            return "The selection of terms"
        if not isinstance(self.cv, Integral):
            return "Cross-validation other than by a number of folds"
        arrays = [role for role, name in self.extras.items() if not isinstance(name, str)]
        return f"{arrays[0]}= as an array, and not a column's name," if arrays else None


def regress_pieces(
    request: Request, pieces: Pieces, must_stream: bool, in_memory: Callable[[], Fit]
) -> Fit:
    """`in_memory` is the same fit on the whole table, for what cannot stream but has room."""
    if (obstacle := request.obstacle()) is None:
        opening = pieces.opening()
        plan = plan_of(request.formula, opening, request.family, request.extras)
        obstacle = plan.obstacle()
    if obstacle is not None:
        if must_stream:
            raise InputError(f"{cannot_stream(obstacle, _COPIES * _size(pieces))}. {_ADVICE}")
        return _if_room(pieces, obstacle, in_memory)
    seed = int(random_source(request.seed).integers(2**32))
    whole = partial(_if_room, pieces, "Work on all the rows at once", in_memory)

    def fit(read: Pieces) -> Fit:
        attrition = attrition_of(plan, read)
        with attrition.named_first():
            design = Design.of(plan, opening, read, request.family, seed)
            found = _fit(request, design, seed, pieces.path, whole)
        return replace(found, notes=(*found.notes, *attrition.notes))

    with Progress("Fitting", 1, None) as bar:
        pieces.chunks.tally.watcher = watching(bar)
        try:
            return pieces.only(plan.columns, plan.labelled).work_on(fit)
        finally:
            pieces.chunks.tally.watcher = None


def _size(pieces: Pieces) -> float:
    """A Dask frame's is judged by its first parts."""
    if math.isnan(pieces.size):
        return float(max(len(pieces.chunks.parts) / 4, 1) * pieces.chunks.first(4).sum(_bytes))
    return pieces.size


def _bytes(table: Table) -> int:
    return 8 * table.frame.size


def _if_room(pieces: Pieces, what: str, in_memory: Callable[[], Fit]) -> Fit:
    memory_for(_COPIES * _size(pieces), what, _ADVICE)
    return in_memory()


def _fit(
    request: Request, design: Design, seed: int, path: Path | None, in_memory: Callable[[], Fit]
) -> Fit:
    sample, family, penalty = design.sample, design.family, request.penalty
    if not 0 < len(sample.names) <= MOST_COLUMNS:
        return in_memory()
    folds = 1 if penalty is None or penalty.chosen_by == "given" else int(request.cv)
    if folds < 2 and penalty is not None and penalty.chosen_by != "given":
        raise InputError(f"cv must be at least 2 folds, not {folds}.")
    encoding = Encoding(design.plan, design.data.encoder, family)
    shift = np.append(sample.X[sample.n // 2], sample.y[sample.n // 2]) * sample.intercept
    totals: Totals = design.chunks.sum(partial(totals_of, encoding, shift, folds, seed))
    aliasing = Aliasing.none(len(sample.names)) if penalty else _aliasing(totals, design)
    if not aliasing.kept:
        return in_memory()
    estimation, search, start = Estimation(design, totals, aliasing.kept), None, None
    if penalty is not None and folds > 1:
        search, start = estimation.cross_validation(penalty, seed)
        penalty = replace(
            penalty, alpha=search.best if penalty.chosen_by == "cv" else search.one_se
        )
    found = estimation.fit(
        None if penalty is None else penalty.alpha * estimation.penalty_term(penalty), start
    )
    names = ("Intercept",) * sample.intercept + tuple(sample.names[j] for j in aliasing.kept)
    statistics = _statistics(estimation, found, len(names), penalty is not None)
    bread = (
        None
        if penalty
        else for_user(inverse_root(found, sample.intercept), estimation.shift, sample.intercept)
    )
    has_errors = bread is not None and (not family.uses_t or "residual_sd" in statistics)
    fit: Fit = StreamedFit(
        family=family,
        response=str(design.data.response.name),
        names=names,
        parameters=np.append(found.solution.intercept, found.solution.x)[
            int(not sample.intercept) :
        ],
        root=bread * statistics.get("residual_sd", 1.0)
        if bread is not None and has_errors
        else None,
        cov="classical",
        df=totals.rows - len(names) if family.uses_t else None,
        statistics=statistics,
        solution=found.solution,
        columns=sample.names,
        aliasing=aliasing,
        encoder=design.data.encoder,
        penalty=penalty,
        outlook=Outlook("weights" in request.extras, request.extras.get("weights")),
        notes=(*totals.notes, *left_out(totals.dropped, totals.weightless, design.data.dated)),
        stream=Stream(
            design.chunks,
            replace(encoding, kept=aliasing.kept),
            found.theta,
            estimation.shift,
            search,
            path,
            in_memory,
        ),
    )
    if bread is not None:
        fit = with_streamed_errors(fit, estimation, found, request.cov)
    passes = design.chunks.tally.passes
    note = say(
        f"The table was read in pieces, in {passes} pass{'es' * (passes > 1)}.",
        f"数据分块读取，共扫描 {passes} 遍。",
    )
    assert isinstance(fit, StreamedFit)
    return replace(fit, passes=passes, notes=(*fit.notes, note))


def _aliasing(totals: Totals, design: Design) -> Aliasing:
    """On rows in the data's own units, whose rounding decides what is redundant."""
    rows, weights = totals.triangle.rows()
    rows = rows + totals.triangle.shift
    sample = Sample(
        rows[:, :-1], design.sample.names, design.sample.intercept, rows[:, -1], weights
    )
    return Aliasing.of_formula(sample, design.data.encoder)


def _statistics(
    estimation: Estimation, found: Found, count: int, is_penalised: bool
) -> dict[str, float]:
    totals, family, slopes = estimation.totals, estimation.design.family, len(estimation.kept)
    n, df, deviance = totals.cases, totals.cases - count, 2 * found.loss
    result: dict[str, float] = {"n": totals.rows}
    if totals.counts_rows:
        result["weight_sum"] = float(n)
    if not is_penalised:
        result["df_residual"] = df
    if family.uses_t:
        spread = float(np.square(totals.triangle.R[int(estimation.intercept) :, -1]).sum())
        result |= squares_statistics(deviance, spread, 0 if is_penalised else df, slopes)
        likelihood = (
            totals.constant - n * (math.log(2 * math.pi * deviance / n) + 1) / 2
            if deviance
            else math.inf
        )
        count += 1
    else:
        null = 2 * null_loss(
            estimation.design.blocks([]),
            partial(function_of, family),
            totals.triangle,
            family,
            estimation.design.sample,
        )
        result |= {"deviance": deviance, "null_deviance": null}
        if not is_penalised:
            result |= {
                "lr_statistic": null - deviance,
                "lr_p_value": joint_p(null - deviance, slopes, None),
            }
        likelihood = totals.constant * isinstance(family, Poisson) - found.loss
    result["log_likelihood"] = likelihood
    criteria = {"aic": 2 * count - 2 * likelihood, "bic": math.log(n) * count - 2 * likelihood}
    return result if is_penalised else result | criteria
