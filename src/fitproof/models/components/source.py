"""The numbers of a large table or a Dask array, a chunk at a time."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from fitproof.arrays import Floats
from fitproof.display.language import say
from fitproof.errors import InputError
from fitproof.operators.blocks import MOST_COLUMNS, Block, dask_blocks
from fitproof.operators.chunked import Chunked, is_dask
from fitproof.operators.memory import cannot_stream, memory_for
from fitproof.tables.columns.notes import bearing_on
from fitproof.tables.columns.options import ReadOptions
from fitproof.tables.columns.table import Table
from fitproof.tables.formula.variables import Columns
from fitproof.tables.numeric import apart_from, chosen, counts_rows, numbers_in
from fitproof.tables.stream.pieces import Pieces, pieces_of

Answer = TypeVar("Answer")


@dataclass(frozen=True, eq=False)
class Chunk:
    """The complete rows, their `places` among all `count` of them, and the reader's notes."""

    values: Floats
    places: Any
    count: int
    key: tuple[int, ...]
    notes: tuple[str, ...] = ()

    @classmethod
    def of(cls, names: Sequence[str], data: Table | Block) -> "Chunk":
        if isinstance(data, Block):
            return cls(data.matrix.dense(), np.arange(len(data)), len(data), data.key)
        values = numbers_in(data, names, "F")
        places = np.flatnonzero(~np.isnan(values.sum(axis=1)))
        values = values if len(places) == len(values) else values[places]
        return cls(values, places, len(data), data.key, bearing_on(names, data.notes))


@dataclass(frozen=True, eq=False)
class NumberChunks:
    """`chunks` are tables, or else an array's blocks."""

    chunks: Chunked
    names: tuple[str, ...]
    is_table: bool
    notes: tuple[str, ...] = ()
    path: Path | None = None
    pieces: Pieces | None = None
    labels: tuple[Any, ...] = ()

    def work_on(self, work: Callable[["NumberChunks"], Answer]) -> Answer:
        """Do the work, and begin it again if a table's chunk turns out to need a census."""
        if self.pieces is None:
            return work(self)
        return self.pieces.work_on(lambda read: work(replace(self, chunks=read.chunks)))

    @property
    def numbers(self) -> Chunked:
        return self.chunks.then(partial(Chunk.of, self.names))


def source_of(data: Any, columns: Sequence[str] | None, must_stream: bool) -> NumberChunks | None:
    """None for data that is better held whole."""
    if is_dask(data) and not hasattr(data, "columns"):
        return _of_array(data, columns, must_stream)
    if (pieces := pieces_of(data, ReadOptions(), must_stream)) is None:
        return None
    opening = pieces.opening()
    headers = list(opening.frame.columns) if columns is None else chosen(columns)
    opening.require(headers)
    samples = pieces.samples(headers)
    names, notes = _usable(pieces, opening, samples) if columns is None else (headers, [])
    if _is_too_wide(len(names), pieces.size, must_stream):
        return None
    needed = pieces.only(names)
    own = {str(label): label for label in getattr(data, "columns", ())} if is_dask(data) else {}
    labels = tuple(own.get(name, name) for name in names)
    return NumberChunks(
        needed.chunks, tuple(names), True, tuple(notes), pieces.path, needed, labels
    )


def _of_array(data: Any, columns: Sequence[str] | None, must_stream: bool) -> NumberChunks | None:
    if columns is not None:
        raise InputError(
            say(
                "columns= names a table's columns, but data is an array.",
                "columns= 用于指定表格的列，但 data 是数组。",
            )
        )
    if data.ndim != 2 or 0 in data.shape:
        raise InputError(
            say(
                f"data must have rows and columns, but its shape is {data.shape}.",
                f"data 必须有行和列，但其形状为 {data.shape}。",
            )
        )
    if _is_too_wide(data.shape[1], 8 * data.size, must_stream):
        return None
    names = tuple(f"x{j}" for j in range(data.shape[1]))
    return NumberChunks(dask_blocks(data, data[:, 0], None, None), names, False)


def _is_too_wide(width: int, size: float, must_stream: bool) -> bool:
    what = say(
        f"PCA of more than {MOST_COLUMNS:,} columns", f"超过 {MOST_COLUMNS:,} 列的主成分分析"
    )
    if width > MOST_COLUMNS:
        if must_stream:
            raise InputError(cannot_stream(what, 3 * size))
        memory_for(3 * size, what, say("Choose fewer with columns=.", "请用 columns= 少选几列。"))
    return width > MOST_COLUMNS


def _usable(
    pieces: Pieces, opening: Table, samples: dict[str, Table]
) -> tuple[list[str], list[str]]:
    headers = list(opening.frame.columns)
    words = [n for n, t in samples.items() if Columns(t, np.arange(len(t))).holds_labels(n)]
    is_one_text = opening.lines is not None and pieces.path is not None and pieces.path.is_file()
    is_serial = is_one_text and counts_rows(opening.frame.iloc[:, 0]) and _counts_on(pieces)
    return apart_from(
        headers,
        [name for name in headers if name not in samples],
        [name for name in headers if name in words],
        headers[:is_serial],
    )


def _counts_on(pieces: Pieces) -> bool:
    """Whether the first column numbers the rows to the very end. It takes a pass."""
    runs = pieces.chunks.sum(_run)
    return None not in runs and all(one[1] + 1 == after[0] for one, after in pairwise(runs))


def _run(table: Table) -> list[tuple[float, float] | None]:
    column = table.frame.iloc[:, 0].to_numpy()
    if not len(column):
        return []
    is_run = column.dtype.kind in "iuf" and (np.diff(column) == 1).all()
    return [(column[0], column[-1]) if is_run else None]
