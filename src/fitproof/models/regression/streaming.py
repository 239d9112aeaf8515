"""Fit a regression to a table in pieces, or say why it cannot be."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral
from pathlib import Path
from typing import Any, cast

import numpy as np
import pandas as pd

from fitproof.arrays import Floats
from fitproof.display.document import Document
from fitproof.display.language import local, say, sentences
from fitproof.errors import InputError
from fitproof.lazy import lazy
from fitproof.models.regression.families.glm import GLM
from fitproof.models.regression.families.sample import Sample
from fitproof.models.regression.fit import Fit
from fitproof.models.regression.fitted import Training
from fitproof.models.regression.fitting.aliasing import Aliasing
from fitproof.models.regression.fitting.specification import Specification
from fitproof.models.regression.fitting.streamed.estimate import StreamedEstimate
from fitproof.models.regression.fitting.streamed.estimation import Estimation
from fitproof.models.regression.fitting.streamed.source import (
    Encoding,
    Source,
    Totals,
    attrition_of,
    plan_of,
    totals_of,
)
from fitproof.operators.blocks import MOST_COLUMNS, Block
from fitproof.operators.coded import CodedMatrix
from fitproof.operators.level_summaries import rows_of
from fitproof.operators.memory import cannot_stream, memory_for
from fitproof.operators.split import widest_of
from fitproof.program.expansion import predictions
from fitproof.solve.cross_validation import CrossValidation
from fitproof.solve.folds import random_source
from fitproof.solve.progress import Progress
from fitproof.solve.streamed import watching
from fitproof.tables import Table
from fitproof.tables.formula.response import CLUSTERS
from fitproof.tables.formula.rows import left_out
from fitproof.tables.stream.chunks import by_row
from fitproof.tables.stream.pieces import Pieces

# A fit in memory holds the table, its model matrix and a few working copies.
_COPIES = 4
_ADVICE = say(
    "Linear, logistic, Poisson, gamma and Tweedie fits stream, under their default links.",
    "线性、logistic、Poisson、gamma 和 Tweedie 回归在默认连接函数下支持分块处理。",
)


@dataclass(frozen=True, eq=False)
class Stream:
    """The way back to a fit's rows. `in_memory` refits, if there is room."""

    estimate: StreamedEstimate
    search: CrossValidation | None
    path: Path | None
    in_memory: Callable[[], Fit]


@dataclass(frozen=True, eq=False, repr=False)
class StreamedFit(Fit):
    """A regression that kept no rows.

    What it says of single rows costs a pass when it is asked for.

    Attributes
    ----------
    passes : int
        How many times the data were read.
    """

    stream: Stream | None = None
    passes: int = 0

    @lazy
    def training(self) -> Training:
        assert self.stream is not None
        return self.stream.in_memory().training

    @property
    def cross_validation(self) -> CrossValidation | None:
        return None if self.stream is None else self.stream.search

    @lazy
    def _rows(self) -> pd.DataFrame:
        assert self.stream is not None
        estimate, source = self.stream.estimate, self.stream.estimate.source
        memory_for(
            48 * self.statistics["n"],
            say("A result for every row", "逐行的结果"),
            say("Use fitproof predict.", "请用 fitproof predict。"),
        )
        each = partial(_by_row, source.encoding(estimate.kept), estimate.theta, estimate.shift)
        return by_row(source.chunks, each)

    @property
    def fitted(self) -> Any:
        return self._rows["fitted"].copy()

    @property
    def residuals(self) -> Any:
        return self._rows["residual"].copy()

    def document(self) -> Document:
        """As a loaded model's: without the parts that need the rows in memory."""
        fields = {name: getattr(self, name) for name in Fit.__dataclass_fields__}
        whole, path = Fit(**fields).document(), self.stream.path if self.stream else None
        return replace(whole, sections=[replace(each, source=path) for each in whole.sections])


def _by_row(encoding: Encoding, theta: Floats, shift: Floats, table: Table) -> pd.DataFrame:
    columns = encoding.plan.kept(table)[0]
    block = encoding.of(columns)
    fitted = encoding.family.mean(predictions(block, theta, shift)[1], np.empty(0))
    return pd.DataFrame({"fitted": fitted, "residual": block.y - fitted}, columns.rows)


def _obstacle(asked: Specification) -> str | None:
    if not asked.family.streams:
        name, law = asked.family.name, asked.family.law
        own = say(f" ({law})", f"（{local(law)}）") * bool(law)
        return say(f"This {name} fit{own}", f"该 {name} 拟合{own}")
    if asked.select is not None:
        return say("The selection of terms", "变量选择")
    if asked.cov == "HAC" or CLUSTERS[1] in asked.extras:
        return 'cov="HAC"' if asked.cov == "HAC" else "cluster=[...]"
    if not isinstance(asked.cv, Integral):
        return say("Cross-validation other than by a number of folds", "不按折数指定的交叉验证")
    arrays = [role for role, name in asked.extras.items() if not isinstance(name, str)]
    return (
        say(
            f"{arrays[0]}= as an array, and not a column's name,",
            f"以数组而非列名给出的 {arrays[0]}=",
        )
        if arrays
        else None
    )


def regress_pieces(
    asked: Specification, pieces: Pieces, must_stream: bool, in_memory: Callable[[], Fit]
) -> Fit:
    """`in_memory` is the same fit on the whole table, for what cannot stream but has room."""
    if (obstacle := _obstacle(asked)) is None:
        opening, family = pieces.opening(), cast(GLM, asked.family)
        plan = plan_of(asked.formula, opening, family, asked.extras, asked.subset)
        obstacle = plan.obstacle()
    if obstacle is not None:
        if must_stream:
            raise InputError(sentences(cannot_stream(obstacle, _COPIES * _size(pieces)), _ADVICE))
        return _if_room(pieces, obstacle, in_memory)
    seed = int(random_source(asked.seed).integers(2**32))
    whole = partial(
        _if_room, pieces, say("Work on all the rows at once", "需要同时用到所有行的计算"), in_memory
    )

    def fit(read: Pieces) -> Fit:
        attrition = attrition_of(plan, read)
        with attrition.named_first():
            source = Source.of(plan, opening, read, family, seed)
            found = _fit(asked, source, seed, pieces.path, whole)
        return replace(found, notes=(*found.notes, *attrition.notes))

    with Progress("Fitting", 1, None) as bar:
        pieces.chunks.tally.watcher = watching(bar)
        try:
            return pieces.only(plan.columns, plan.labelled).work_on(fit)
        finally:
            pieces.chunks.tally.watcher = None


def _square_width(sample: Sample) -> int:
    """The columns beside the widest factor's, of which a summary holds the square."""
    if not isinstance(matrix := sample.matrix, CodedMatrix):
        return matrix.shape[1]
    return matrix.shape[1] - sum(int((each.places >= 0).sum()) for each in widest_of(matrix))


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
    asked: Specification, source: Source, seed: int, path: Path | None, in_memory: Callable[[], Fit]
) -> Fit:
    sample, penalty, encoder = source.sample, asked.penalty, source.data.encoder
    if not sample.names or _square_width(sample) > MOST_COLUMNS:
        return in_memory()
    is_tuned = penalty is not None and penalty.is_tuned
    folds = int(asked.cv) if is_tuned else 1
    if is_tuned and folds < 2:
        raise InputError(
            say(f"cv must be at least 2 folds, not {folds}.", f"cv 至少为 2 折，不能是 {folds}。")
        )
    X = sample.matrix if isinstance(sample.matrix, CodedMatrix) else sample.X
    shift = Block(X, sample.y).middle() * sample.intercept
    totals: Totals = source.chunks.sum(partial(totals_of, source.encoding(), shift, folds, seed))
    aliasing = Aliasing.none(len(sample.names)) if penalty else _aliasing(totals, source)
    if not aliasing.kept:
        return in_memory()
    estimation, search, start = Estimation(source, totals, aliasing.kept), None, None
    if penalty is not None and is_tuned:
        search, start = estimation.cross_validation(penalty, seed)
        penalty = penalty.tuned_by(search)
    term = None if penalty is None else penalty.alpha * estimation.penalty_term(penalty)
    estimate, response = estimation.fit(term, start), source.data.response_name
    stream = Stream(estimate, search, path, in_memory)
    fit = StreamedFit.of(
        estimate, response, sample.names, aliasing, encoder, asked, penalty=penalty, stream=stream
    )
    passes = source.chunks.tally.passes
    note = say(
        f"The table was read in pieces, in {passes} pass{'es' * (passes > 1)}.",
        f"数据分块读取，共扫描 {passes} 遍。",
    )
    lost = left_out(totals.dropped, totals.weightless, source.data.dated)
    if totals.excluded and source.plan.subset:
        lost.insert(0, source.plan.subset.note(totals.excluded))
    return replace(fit, passes=passes, notes=(*totals.notes, *lost, note))


def _aliasing(totals: Totals, source: Source) -> Aliasing:
    """On rows in the data's own units, whose rounding decides what is redundant."""
    (X, y, weights), like = rows_of(totals.triangle, is_shifted=False), source.sample
    sample = Sample(X, like.names, like.intercept, y, weights)
    return Aliasing.of(sample, encoder=source.data.encoder)
