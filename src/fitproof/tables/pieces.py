"""Large files, folders of them and Dask frames, as chunks of a table."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fitproof.display.language import Phrase, say
from fitproof.errors import InputError
from fitproof.operators.chunked import Chunked, is_dask, memory_for
from fitproof.tables.cells import is_text
from fitproof.tables.chunks import in_units, joined, some_notes, units_of, without_marks
from fitproof.tables.delimited import Written
from fitproof.tables.options import ReadOptions
from fitproof.tables.parts import RowGroup, parts_of, size_of
from fitproof.tables.reading import STANDARD_INPUT, table_of
from fitproof.tables.table import Table, listed

LARGE_BYTES = 1 << 28
_SAMPLE_ROWS = 100
_SUFFIXES = (".csv", ".tsv", ".txt", ".parquet", ".pq")


@dataclass(frozen=True)
class _Reader:
    """`words` are the columns that are text in the table, whatever they look like in one chunk."""

    options: ReadOptions
    is_folder: bool = False
    words: tuple[str, ...] = ()

    def __call__(self, part: Any, place: int) -> Iterator[Table]:
        if isinstance(part, pd.DataFrame):
            tables = [table_of(part, self.options, self.words)]
        else:
            tables = self.told(part).tables()
        for count, table in enumerate(tables):
            yield replace(self.noted(table), key=(place, count))

    def told(self, part: Any) -> Any:
        return replace(part, words=(*part.words, *self.words))

    def noted(self, table: Table) -> Table:
        """Among several files, a note's lines mean nothing without their file."""
        if not self.is_folder:
            return table
        phrases = (n if isinstance(n, Phrase) else Phrase(n, n) for n in table.notes)
        name = repr(table.source)
        notes = (say(f"{name}: {n.english}", f"{name}：{n.chinese}") for n in phrases)
        return replace(table, notes=tuple(notes))


@dataclass(frozen=True, eq=False)
class Pieces:
    """`size` is about the bytes that the whole table takes in memory, and `path` is its origin."""

    chunks: Chunked
    size: float
    path: Path | None = None

    def _reader(self, words: Sequence[str]) -> _Reader:
        assert isinstance(self.chunks.read, _Reader)
        return replace(self.chunks.read, words=tuple(words))

    def only(
        self, columns: Sequence[str], samples: Mapping[str, Table], words: Sequence[str] = ()
    ) -> Chunked:
        """In the units of their `samples`, with `words` as text. Parquet reads no other column."""
        parts = [
            replace(p, names=tuple(columns)) if isinstance(p, RowGroup) else p
            for p in self.chunks.parts
        ]
        chunks = replace(self.chunks, parts=parts, read=self._reader(words))
        numbers = [name for name in columns if name not in words]
        units = units_of((name, samples[name]) for name in numbers if name in samples)
        return chunks.then(partial(without_marks, numbers)).then(partial(in_units, units))

    def opening(self) -> Table:
        """A few of the first rows."""
        found: Table | None = self.chunks.earliest(_head)
        if found is None:
            raise InputError("The table has no rows.")
        return found

    def samples(self, names: Sequence[str]) -> dict[str, Table]:
        """For each column that has values, the first of them. They say what kind it is."""
        found: dict[str, Table] = {}
        for place in range(len(self.chunks.parts)):
            for chunks in (1, None):
                if not (unseen := [name for name in names if name not in found]):
                    return found
                part = self.only(unseen, {}).opening(place, chunks)
                found |= part.sum(partial(_Samples.of, unseen)) or {}
        return found

    def as_written(self, words: Sequence[str] = ()) -> Iterator[tuple[Table, Written]]:
        """Each chunk of the files in turn, with its cells as they were typed."""
        reader = self._reader(words)
        for part in self.chunks.parts:
            for table, written in reader.told(part).as_written():
                yield reader.noted(table), written

    def whole(self) -> Table:
        if not np.isnan(self.size):
            memory_for(3 * self.size, "This model", "Use fewer files.")
        tables: list[Table] = self.chunks.sum(_alone)
        if words := _text_in_some(tables):
            tables = replace(self.chunks, read=self._reader(words)).sum(_alone)
        units = units_of((str(name), each) for each in tables for name in each.frame.columns)
        frame = joined([in_units(units, each).frame for each in tables])
        frame = frame if self.path is None else frame.reset_index(drop=True)
        notes = some_notes(*(note for each in tables for note in each.notes))
        doubts = {name: cell for each in tables for name, cell in each.doubts.items()}
        source = "" if self.path is None else self.path.name
        found = Table(frame, notes, None, source, doubts, tables[0].date_order, path=self.path)
        # Whether NA is a word or a gap can be told only now.
        return (
            replace(found, frame=table_of(frame, self._reader(()).options).frame)
            if words
            else found
        )


class _Samples(dict[str, Table]):
    @classmethod
    def of(cls, names: list[str], table: Table) -> "_Samples":
        """Text is kept whole, as the cell that keeps it from being numbers may stand anywhere."""
        table.require(names)
        found = cls()
        for name in names:
            column = table.frame[name]
            rows = np.flatnonzero(column.notna())[: None if is_text(column) else _SAMPLE_ROWS]
            if len(rows):
                lines = None if table.lines is None else table.lines[rows]
                found[name] = replace(table, frame=column.iloc[rows].to_frame(), lines=lines)
        return found

    def __add__(self, later: "_Samples") -> "_Samples":
        return _Samples(later | self)


def _alone(table: Table) -> list[Table]:
    return [table]


def _head(table: Table) -> list[Table]:
    lines = None if table.lines is None else table.lines[:5000]
    return [replace(table, frame=table.frame.iloc[:5000].copy(), lines=lines)] * bool(len(table))


def _text_in_some(tables: list[Table]) -> list[str]:
    kinds = {(str(n), is_text(c)) for each in tables for n, c in each.frame.items() if c.count()}
    return [name for name, is_words in kinds if is_words and (name, False) in kinds]


def pieces_of(data: object, options: ReadOptions, even_if_small: bool = False) -> Pieces | None:
    """None for what is better read whole: a small file, a workbook, a pipe or a frame in memory."""
    if isinstance(data, Pieces):
        return data
    if is_dask(data) and hasattr(data, "columns"):
        frame: Any = data
        return Pieces(Chunked(frame.to_delayed(), _Reader(options)), np.nan)
    if isinstance(data, str | os.PathLike) and str(data) != STANDARD_INPUT:
        path = Path(os.path.expanduser(data))
        try:
            if path.is_dir() or _is_to_be_cut(path, even_if_small):
                return _of_files(path, options)
        except OSError as error:
            raise InputError(f"Cannot read {str(path)!r}: {error.strerror or error}.") from None
    if even_if_small:
        raise InputError(
            "Only a Dask frame, a folder, Parquet, or text that is not UTF-16 can stream."
        )
    return None


def _is_to_be_cut(path: Path, even_if_small: bool) -> bool:
    if not os.path.isfile(path):  # A pipe must not be tasted.
        if even_if_small:
            path.stat()
        return False
    size = size_of(path)
    return size is not None and (even_if_small or size > LARGE_BYTES)


def _of_files(path: Path, options: ReadOptions) -> Pieces:
    files = _files_in(path) if path.is_dir() else [path]
    sizes = [size_of(each) for each in files]
    if options.sheet is not None:
        raise InputError(f"{str(path)!r} is not a workbook, so it has no sheets.")
    if None in sizes:
        raise InputError(
            f"{files[sizes.index(None)].name!r} cannot be read in pieces. A folder's files must be "
            "Parquet, or text that is not UTF-16."
        )
    by_file = [parts for each in files if (parts := parts_of(each.absolute(), options))]
    if not by_file:
        raise InputError(f"{str(path)!r} holds no rows of data.")
    first = by_file[0][0]
    for other, *_ in by_file:
        if apart := sorted(set(first.names) ^ set(other.names)):
            raise InputError(
                f"A folder's files must have the same columns, but only one of {first.path.name!r} "
                f"and {other.path.name!r} has {listed(apart)}."
            )
    chunks = Chunked([p for parts in by_file for p in parts], _Reader(options, len(by_file) > 1))
    return Pieces(chunks, sum(filter(None, sizes)), path.resolve())


def _files_in(folder: Path) -> list[Path]:
    """Names that begin with . or _ are other programs' records."""
    found = sorted(
        each
        for each in folder.rglob("*")
        if each.is_file() and not any(part[0] in "._" for part in each.relative_to(folder).parts)
    )
    if others := [
        each.name for each in found if each.suffix.lower() in (".xlsx", ".xls", ".ods", ".gz")
    ]:
        raise InputError(
            f"{str(folder)!r} holds {listed(others)}, but only text and Parquet files can be read "
            "from a folder."
        )
    return [each for each in found if each.suffix.lower() in _SUFFIXES]
