"""Large files, folders of them and Dask frames, as chunks of a table."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import groupby
from operator import add
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from fitproof.display.language import Phrase, say
from fitproof.errors import InputError
from fitproof.files import reason
from fitproof.lazy import lazy
from fitproof.operators.chunked import Chunked, is_dask
from fitproof.operators.memory import memory_for
from fitproof.tables.columns import totals
from fitproof.tables.columns.cells import is_text
from fitproof.tables.columns.kinds import Kind, Labels
from fitproof.tables.columns.labels import label_of
from fitproof.tables.columns.ledger import Ledger
from fitproof.tables.columns.notes import ColumnNote, about
from fitproof.tables.columns.options import LARGE_BYTES, ReadOptions
from fitproof.tables.columns.table import Table, listed
from fitproof.tables.columns.tidying import holds_text, loses_nothing, tidied
from fitproof.tables.read.files import STANDARD_INPUT, as_stored
from fitproof.tables.read.frames import to_pandas
from fitproof.tables.read.written import Written
from fitproof.tables.stream.census import Census, Unsettled, has_lost_form, placed
from fitproof.tables.stream.chunks import joined, some_notes
from fitproof.tables.stream.parts import RowGroup, is_table_name, parts_of, size_of

# Of a column that is not text, a few values show the type.
_SAMPLE_ROWS = 100

Found = TypeVar("Found")


@dataclass(frozen=True, eq=False)
class _Reader:
    """From a part to its chunks.

    Attributes
    ----------
    needed, labelled
        The columns to read, and those of them that serve as labels. With none, each chunk is read
        by itself alone.
    words
        The columns that are text in the table, whatever they look like in one chunk.
    kinds, summaries
        What a census has found: each column's kind, and by file the lines of its totals.
    is_raw
        Whether the cells are to stay as they are stored.
    """

    options: ReadOptions
    is_folder: bool = False
    needed: tuple[str, ...] = ()
    labelled: tuple[str, ...] = ()
    words: tuple[str, ...] = ()
    kinds: Mapping[str, Kind] | None = None
    summaries: Mapping[Path | None, Sequence[int]] | None = None
    is_raw: bool = False

    def __call__(self, part: Any, place: int) -> Iterator[Table]:
        if isinstance(part, pd.DataFrame):
            tables = [as_stored(to_pandas(part), self.options)]
        else:
            tables = replace(part, words=self.words).tables()
        for count, table in enumerate(tables):
            yield replace(self.read(table, getattr(part, "is_whole", False)), key=(place, count))

    def read(self, stored: Table, is_whole_file: bool) -> Table:
        stored, table = self._without_totals(stored, is_whole_file)
        stored = self._with_words(stored)
        if self.is_raw:
            return stored
        if table is None or self.kinds or self.words:
            table = tidied(stored, self.kinds or {}, self.needed or None)
        if self.needed:
            table.require(self.needed)
            if self.summaries is None and not is_whole_file:
                self._ask_about_totals(table)
            if self.kinds is None and (
                not all(loses_nothing(table.kinds[n]) for n in self.needed if n in table.kinds)
                or any(has_lost_form(table, name) for name in self.labelled)
            ):
                raise Unsettled("The columns' kinds are not settled.", False)
        return self.noted(table)

    def _without_totals(self, stored: Table, is_whole_file: bool) -> tuple[Table, Table | None]:
        """The rows as stored; and tidied too, where the search for totals has done that."""
        if stored.lines is None:
            return stored, None
        if is_whole_file:
            rows, table = totals.summary_rows(stored)
            return totals.without_rows(stored, rows), None if len(rows) else table
        known = np.isin(stored.lines, (self.summaries or {}).get(stored.path, ()))
        rows = np.union1d(totals.labelled_among_numbers(stored), np.flatnonzero(known))
        return totals.without_rows(stored, rows), None

    def _with_words(self, table: Table) -> Table:
        """A frame's column may be numbers in one chunk, and text in the next."""
        stored = (name for name in self.words if name in table.frame)
        texts = {
            name: table.frame[name].astype(object).map(label_of, "ignore").astype(object)
            for name in stored
            if not holds_text(table.frame[name])
        }
        return replace(table, frame=table.frame.assign(**texts)) if texts else table

    def _ask_about_totals(self, table: Table) -> None:
        if totals.may_hold_totals(table, self.needed if table.lines is None else None, True):
            raise Unsettled("Some rows may be totals.", True)

    def noted(self, table: Table) -> Table:
        """Among several files, a note's lines mean nothing without their file."""
        if not self.is_folder:
            return table
        phrases = (n if isinstance(n, Phrase) else Phrase(n, n) for n in table.notes)
        name = repr(table.source)
        notes = (say(f"{name}: {n.english}", f"{name}：{n.chinese}") for n in phrases)
        pairs = zip(table.notes, notes, strict=True)
        kept = (
            about(old.column, new, old.lists_gaps) if isinstance(old, ColumnNote) else new
            for old, new in pairs
        )
        return replace(table, notes=tuple(kept))


@dataclass(frozen=True, eq=False)
class Pieces:
    """`size` is about the bytes that the whole table takes in memory, and `path` is its origin."""

    chunks: Chunked
    size: float
    path: Path | None = None

    @property
    def _reader(self) -> _Reader:
        assert isinstance(self.chunks.read, _Reader)
        return self.chunks.read

    def _with(self, **changes: Any) -> "Pieces":
        return replace(self, chunks=replace(self.chunks, read=replace(self._reader, **changes)))

    def only(self, columns: Sequence[str], labelled: Sequence[str] = ()) -> "Pieces":
        """Read just these columns, each as the whole table has it. Parquet reads no other.

        The result is for `work_on`. The `labelled` columns tell rows apart, as clusters do.
        """
        parts = [
            replace(p, names=tuple(columns)) if isinstance(p, RowGroup) else p
            for p in self.chunks.parts
        ]
        narrow = replace(self, chunks=replace(self.chunks, parts=parts))
        return narrow._with(needed=tuple(columns), labelled=tuple(labelled))

    def work_on(self, work: Callable[["Pieces"], Found]) -> Found:
        """Do the work, and begin it again after a census if a chunk calls for one."""
        pieces = self
        while True:
            try:
                return work(pieces)
            except Unsettled as doubt:
                pieces = pieces._with_totals() if doubt.is_about_totals else pieces._with_kinds()

    def _with_totals(self) -> "Pieces":
        """A text file's summaries are skipped, and a frame's refused, as they are in memory."""
        alone = self._with(needed=(), kinds=None, summaries={})
        ledgers = alone.chunks.sum(_ledgers)
        lines = {}
        for (path, is_text_file), ledger in ledgers.items():
            if is_text_file:
                lines[path] = [each.key for each in ledger.summaries()]
            else:
                totals.refuse_any(ledger)
        # A total's cells have no say in a column's kind.
        return self._with(summaries=lines, **({"kinds": None} if any(lines.values()) else {}))

    def _with_kinds(self) -> "Pieces":
        reader = self._reader
        raw, in_full = self._with(is_raw=True), set(reader.labelled)
        like = raw.opening()
        while True:
            census = raw.chunks.sum(partial(Census.of, reader.needed, in_full))
            texts = {name: tally for name, tally in census.items() if tally.has_text}
            kinds = {name: tally.kind(name, like) for name, tally in texts.items()}
            # As numbers, a code such as 01 has lost its form.
            words = [n for n, k in kinds.items() if isinstance(k, Labels) or n in reader.labelled]
            again = {n for n in words if texts[n].is_partial and texts[n].has_numbers}
            is_settled = again <= in_full.intersection(raw._reader.words)
            raw, in_full = raw._with(words=tuple(words)), in_full | again
            if is_settled:
                break
        measured = {name: kind for name, kind in kinds.items() if name not in reader.labelled}
        return self._with(kinds=kinds | placed(measured, raw.chunks.sum), words=tuple(words))

    def opening(self) -> Table:
        """A few of the first rows."""
        return self._opening

    @lazy
    def _opening(self) -> Table:
        found: Table | None = self.chunks.earliest(_head)
        if found is None:
            raise InputError(say("The table has no rows.", "表格中没有数据行。"))
        return found

    def samples(self, names: Sequence[str]) -> dict[str, Table]:
        """For each column that has values, the first of them. They say what kind it is."""
        found: dict[str, Table] = {}
        for place in range(len(self.chunks.parts)):
            for chunks in (1, None):
                if not (unseen := [name for name in names if name not in found]):
                    return found
                found |= self.chunks.opening(place, chunks).sum(partial(_Samples.of, unseen)) or {}
        return found

    def as_written(
        self, columns: Sequence[str], labelled: Sequence[str] = ()
    ) -> Iterator[tuple[Table, Written]]:
        """Each chunk of the files in turn, with its cells as they were typed.

        What has been written cannot be taken back, so a census comes first or not at all. The
        `labelled` columns are matched as typed, and need none.
        """
        measured, opening = [name for name in columns if name not in labelled], self.opening()
        opening.require(columns)
        reader = self._reader
        if any(
            name in opening.kinds and not loses_nothing(opening.kinds[name]) for name in measured
        ):
            reader = self._with(needed=tuple(measured))._with_kinds()._reader
        reader = replace(reader, needed=(), words=(*reader.words, *labelled))
        for part in self.chunks.parts:
            for table, written in replace(part, words=reader.words).as_written():
                yield reader.read(table, getattr(part, "is_whole", False)), written

    def whole(self) -> Table:
        """The table as one file would give it. Each file has its own totals."""
        if not np.isnan(self.size):
            memory_for(
                3 * self.size,
                say("This model", "该模型"),
                say("Use fewer files.", "请减少文件数量。"),
            )
        raw = self._with(is_raw=True)
        tables: list[Table] = raw.chunks.sum(_alone)
        if words := _text_in_some(tables) + _padded_in_some(tables):
            tables = raw._with(words=tuple(words)).chunks.sum(_alone)
        files = [_one_file(list(own)) for _, own in groupby(tables, lambda each: each.path)]
        frame = joined([each.frame for each in files])
        notes = some_notes(*(note for each in files for note in self._reader.noted(each).notes))
        if self.path is None:
            return tidied(replace(files[0], frame=frame, notes=notes, is_piece=False, key=()))
        found = replace(files[0], frame=frame.reset_index(drop=True), notes=notes, lines=None)
        table = tidied(
            replace(found, source=self.path.name, path=self.path, is_piece=False, key=())
        )
        kinds = placed(table.kinds, lambda find: reduce(add, map(find, files)))
        return replace(table, kinds={**table.kinds, **kinds})


def _one_file(pieces: list[Table]) -> Table:
    first, frame = pieces[0], joined([each.frame for each in pieces])
    notes = tuple(note for each in pieces for note in each.notes)
    if first.lines is None:
        return replace(first, frame=frame, notes=notes)
    lines = np.concatenate([each.lines for each in pieces if each.lines is not None])
    whole = replace(first, frame=frame.reset_index(drop=True), notes=notes, lines=lines)
    return totals.without_rows(whole, totals.summary_rows(whole)[0]) if len(pieces) > 1 else whole


class _Ledgers(dict[tuple[Path | None, bool], Ledger]):
    def __add__(self, later: "_Ledgers") -> "_Ledgers":
        return _Ledgers(self | {k: self[k] + own if k in self else own for k, own in later.items()})


def _ledgers(table: Table) -> _Ledgers:
    """Each text file has its own. The files of a Parquet folder are one frame."""
    key = (None, False) if table.lines is None else (table.path, True)
    return _Ledgers({key: Ledger.of(table)} if len(table) else {})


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
                typed = {name: table.typed[name]} if name in table.typed else {}
                found[name] = replace(table, frame=column.to_frame(), typed=typed).rows(rows)
        return found

    def __add__(self, later: "_Samples") -> "_Samples":
        return _Samples(later | self)


def _alone(table: Table) -> list[Table]:
    return [table]


def _head(table: Table) -> list[Table]:
    return [table.rows(np.arange(min(len(table), 5000)))] * bool(len(table))


def _padded_in_some(tables: list[Table]) -> list[str]:
    """Once pieces are joined, there is no going back to their text for a code such as 01."""
    whole = (
        (each, str(name))
        for each in tables
        for name, column in each.frame.items()
        if each.frame.columns.is_unique and column.dtype.kind in "if" and not (column % 1).any()
    )
    return list(dict.fromkeys(name for each, name in whole if has_lost_form(each, name)))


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
            raise InputError(
                say(
                    f"Cannot read {str(path)!r}: {reason(error)}.",
                    f"无法读取 {str(path)!r}：{reason(error)}。",
                )
            ) from None
    if even_if_small:
        raise InputError(
            say(
                "Only a Dask frame, a folder, Parquet, or text that is not UTF-16 can stream.",
                "只有 Dask 数据框、文件夹、Parquet 文件或非 UTF-16 的文本才能分块读取。",
            )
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
        raise InputError(
            say(
                f"{str(path)!r} is not a workbook, so it has no sheets.",
                f"{str(path)!r} 不是工作簿，没有工作表。",
            )
        )
    if None in sizes:
        raise InputError(
            say(
                f"{files[sizes.index(None)].name!r} cannot be read in pieces. A folder's files "
                "must be Parquet, or text that is not UTF-16.",
                f"{files[sizes.index(None)].name!r} 不能分块读取。文件夹中的文件必须是 Parquet "
                "或非 UTF-16 的文本。",
            )
        )
    by_file = [parts for each in files if (parts := parts_of(each.absolute(), options))]
    if not by_file:
        raise InputError(
            say(f"{str(path)!r} holds no rows of data.", f"{str(path)!r} 中没有数据行。")
        )
    first = by_file[0][0]
    for other, *_ in by_file:
        if apart := sorted(set(first.names) ^ set(other.names)):
            raise InputError(
                say(
                    "A folder's files must have the same columns, but only one of "
                    f"{first.path.name!r} and {other.path.name!r} has {listed(apart)}.",
                    f"文件夹中各文件的列必须相同，但 {first.path.name!r} 与 {other.path.name!r} "
                    f"中只有一个含 {listed(apart)}。",
                )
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
    if others := [each.name for each in found if each.suffix.lower() in (".xlsx", ".xls", ".ods")]:
        raise InputError(
            say(
                f"{str(folder)!r} holds {listed(others)}, but only text and Parquet files can be "
                "read from a folder.",
                f"{str(folder)!r} 中含有 {listed(others)}，但从文件夹中只能读取文本和 Parquet "
                "文件。",
            )
        )
    return [each for each in found if is_table_name(each)]
