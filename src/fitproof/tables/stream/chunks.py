"""Cut a table's chunks shorter, and put them or their results together."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import pandas as pd

from fitproof.display.language import say
from fitproof.operators.chunked import CHUNK_ENTRIES, Chunked
from fitproof.tables.columns.cells import is_text
from fitproof.tables.columns.labels import label_of
from fitproof.tables.columns.table import Table

# Every piece may add its own, and nobody reads more than a screen of them.
_MOST_NOTES = 20


def all_numbers(table: Table) -> set[str]:
    """The columns that are stored as numbers. It is quicker to ask than to fetch each."""
    return {str(name) for name, kind in table.frame.dtypes.items() if kind.kind in "biuf"}


def joined(frames: list[pd.DataFrame]) -> pd.DataFrame:
    """One under another. Categories keep their order, and numbers among text become text."""
    frames = [each for each in frames if len(each)] or frames[:1]
    frame = pd.concat(frames)
    for name in frame.columns[~frame.columns.duplicated(keep=False)]:
        columns = [each[name] for each in frames]
        if len({str(each.dtype) for each in columns}) > 1 and frame[name].dtype == object:
            has_text = any(is_text(each) and each.count() for each in columns)
            frame[name] = (
                frame[name].map(label_of, "ignore") if has_text else frame[name].infer_objects()
            )
        kinds = [each.dtype for each in columns if each.count()]
        if kinds and all(isinstance(kind, pd.CategoricalDtype) for kind in kinds):
            order = dict.fromkeys(c for kind in kinds for c in getattr(kind, "categories", ()))
            frame[name] = pd.Categorical(frame[name].astype(object), list(order))
    return frame


def some_notes(*notes: str) -> tuple[str, ...]:
    """Each once, and only so many, as every chunk may have its own."""
    distinct = tuple(dict.fromkeys(notes))
    if len(distinct) <= _MOST_NOTES:
        return distinct
    rest = say("Further notes on reading the table are left out.", "其余读取提示从略。")
    return (*distinct[:_MOST_NOTES], rest)


def slices(table: Table, width: int) -> Iterator[Table]:
    """Short enough for a model matrix of this width. Factors make it wider than the table."""
    step = max(2 * CHUNK_ENTRIES // max(width, 1), 2048)
    if len(table) <= step:
        yield table
        return
    for first in range(0, len(table), step):
        yield replace(table.rows(slice(first, first + step)), key=(*table.key, first))


def sliced(chunks: Chunked, width: int) -> Chunked:
    return replace(chunks, read=partial(_read_slices, chunks.read, width))


def _read_slices(read: Any, width: int, part: Any, place: int) -> Iterator[Table]:
    for table in read(part, place):
        yield from slices(table, width)


def by_row(chunks: Chunked, results_of: Callable[[Table], pd.DataFrame]) -> pd.DataFrame:
    """Gather results that are labelled by place in their chunk, under the whole table's labels."""
    frames, start = [], 0
    for count, is_piece, results in chunks.sum(partial(_labelled, results_of)):
        frames.append(results.set_axis(results.index + start) if is_piece else results)
        start += count
    whole: pd.DataFrame = pd.concat(frames)
    return whole


def _labelled(results_of: Callable[[Table], pd.DataFrame], table: Table) -> list[Any]:
    results = results_of(table)
    labels = results.index if table.is_piece else table.frame.index[results.index]
    return [(len(table), table.is_piece, results.set_axis(labels))]
