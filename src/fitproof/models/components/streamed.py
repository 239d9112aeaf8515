"""PCA in two passes: one for the triangle of the rows, and one to check the answer against them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from fitproof.arrays import SMALLEST, Floats
from fitproof.display.document import Paragraph, Section
from fitproof.display.language import say
from fitproof.models.components.centred import Centred, too_small
from fitproof.models.components.decomposition import ColumnMoments, Decomposition, Wanted, from_root
from fitproof.models.components.residual import certify_products, products_of, solution_with
from fitproof.models.components.result import PrincipalComponents
from fitproof.models.components.rows import LabelledRows
from fitproof.models.components.source import Chunk, NumberChunks
from fitproof.operators.blocks import Block
from fitproof.operators.chunked import CHUNK_ENTRIES
from fitproof.operators.dense import DenseMatrix
from fitproof.operators.memory import memory_for
from fitproof.operators.summaries import Triangle
from fitproof.solve.progress import Progress
from fitproof.solve.streamed import watching
from fitproof.tables.columns.table import Table
from fitproof.tables.numeric import no_complete_row, rows_lost
from fitproof.tables.stream.chunks import by_row, some_notes

# Enough to show the cloud's shape, and little to carry from chunk to chunk.
_PLOTTED_ROWS = 2000


@dataclass(frozen=True, eq=False, repr=False)
class StreamedComponents(PrincipalComponents):
    """Components that kept only a sample of their rows, for the biplot. Scores take a pass.

    Attributes
    ----------
    passes : int
        How many times the data were read.
    """

    source: NumberChunks
    passes: int

    @cached_property
    def scores(self) -> Any:
        """Each row's place along the components. They are computed on first use."""
        scores = self._gathered(len(self.labels))
        return scores.set_axis(self.labels, axis=1) if self.source.is_table else scores

    def leading_scores(self, count: int) -> Floats:
        return np.asarray(self._gathered(count))

    def plotted_scores(self) -> Floats:
        return self._project(self.rows, 2)

    @property
    def _columns(self) -> pd.Index:
        return pd.Index(list(self.source.labels or self.source.names))

    def _gathered(self, count: int) -> Any:
        advice = say(
            "`fitproof pca --output` writes them in pieces.",
            "`fitproof pca --output` 可以分块写出得分。",
        )
        memory_for(16 * self.n * count, say("The table of all scores", "完整的得分表"), advice)
        work = partial(scores_of, self.decomposition, self.source.names, count=count)
        if self.source.is_table:
            return by_row(self.source.chunks, work)
        return np.vstack(self.source.chunks.then(work).sum(_listed))

    def _data(self) -> list[Section]:
        width, drawn = len(self.rows.names), len(self.rows.values)
        words = say(
            f"The analysis uses {self.n:,} rows and {width:,} columns. A biplot shows {drawn:,} "
            "of the rows, drawn at random.",
            f"分析使用 {self.n:,} 行、{width:,} 列；双标图显示其中随机抽取的 {drawn:,} 行。",
        )
        return [Section(say("Data", "数据"), [Paragraph(words)], self.source.path)]


def _listed(scores: pd.DataFrame) -> list[Floats]:
    return [scores.to_numpy()]


def scores_of(
    found: Decomposition, names: Sequence[str], data: Table | Block, count: int | None = None
) -> pd.DataFrame:
    """A chunk's scores, labelled by their rows' places in it."""
    chunk, moments = Chunk.of(names, data), found.moments
    centred = (chunk.values - moments.shift - moments.remainder) / moments.scale
    return pd.DataFrame(centred @ found.axes[:count].T, chunk.places)


@dataclass(frozen=True, eq=False)
class _Totals:
    """`sample` is the rows of least `luck`, a random number that each row draws."""

    triangle: Triangle
    rows: int
    lost: int
    notes: tuple[str, ...]
    sample: Floats
    luck: Floats

    @classmethod
    def of(cls, shift: Floats, chunk: Chunk) -> "_Totals":
        values, rows = chunk.values, len(chunk.values)
        drawn = _luckiest(values, np.random.default_rng([0, *chunk.key]).random(rows))
        return cls(Triangle.of(values, None, shift), rows, chunk.count - rows, chunk.notes, *drawn)

    def __add__(self, other: "_Totals") -> "_Totals":
        return _Totals(
            self.triangle + other.triangle,
            self.rows + other.rows,
            self.lost + other.lost,
            some_notes(*self.notes, *other.notes),
            *_luckiest(np.vstack([self.sample, other.sample]), np.append(self.luck, other.luck)),
        )


def _luckiest(values: Floats, luck: Floats) -> tuple[Floats, Floats]:
    most = min(_PLOTTED_ROWS, CHUNK_ENTRIES // values.shape[1])
    kept = np.argpartition(luck, most)[:most] if len(luck) > most else np.arange(len(luck))
    return values[kept], luck[kept]


def streamed_pca(source: NumberChunks, components: object, scale: bool) -> StreamedComponents:
    numbers, names = source.numbers, source.names
    with Progress("Fitting", 1, None) as bar:
        numbers.tally.watcher = watching(bar)
        totals: _Totals = numbers.sum(partial(_Totals.of, _shift(source)))
        wanted = Wanted.of(components, (totals.rows, len(names)))
        moments, root = _moments(totals, names, scale), totals.triangle.R[1:, 1:]
        found = from_root(moments, root / moments.scale, wanted)
        products = numbers.sum(partial(_products, found)) / (totals.rows - 1)
        numbers.tally.watcher = None
    passes = numbers.tally.passes
    notes = (
        *totals.notes,
        *source.notes,
        *[rows_lost(totals.lost)] * bool(totals.lost),
        say(
            f"The data was read in pieces, in {passes} passes.",
            f"数据分块读取，共扫描 {passes} 遍。",
        ),
    )
    index = pd.RangeIndex(len(totals.sample)) if source.is_table else None
    solution = solution_with(certify_products(products, found), found)
    rows = LabelledRows(totals.sample, names, index, notes)
    return StreamedComponents(found, scale, solution, rows, 0, source, passes)


def _shift(source: NumberChunks) -> Floats:
    """A middle value of each column in the first rows, so that a constant one becomes zero."""
    found: Floats | None = source.numbers.earliest(_middle)
    if found is None:
        raise no_complete_row(source.names)
    return found


def _middle(chunk: Chunk) -> list[Floats]:
    rows = chunk.values[:255]
    return [np.sort(rows, axis=0)[len(rows) // 2].copy()] if len(rows) else []


def _moments(totals: _Totals, names: tuple[str, ...], scale: bool) -> ColumnMoments:
    triangle = totals.triangle
    variances = np.square(triangle.R[1:, 1:]).sum(axis=0) / (totals.rows - 1)
    for j in np.flatnonzero((variances < SMALLEST**2) & triangle.R[1:, 1:].any(axis=0))[:1]:
        raise too_small(names[j])
    return ColumnMoments.of(totals.rows, triangle.shift, triangle.offsets, variances, scale)


def _products(found: Decomposition, chunk: Chunk) -> Floats | None:
    if not len(chunk.values):
        return None
    rows = Centred(DenseMatrix(chunk.values - found.moments.shift), found.moments)
    return products_of(rows, found.axes)
