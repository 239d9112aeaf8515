"""Large files, folders of them and Dask frames, as chunks of a table."""

import io
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fitproof.display.language import Phrase, say
from fitproof.errors import InputError
from fitproof.operators.blocks import CHUNK_ENTRIES
from fitproof.operators.chunked import Chunked, is_dask, memory_for
from fitproof.tables import sheets
from fitproof.tables.cells import clean, is_gap, is_text
from fitproof.tables.delimited import Written, as_written, parse_delimited
from fitproof.tables.layout import Layout
from fitproof.tables.options import ReadOptions
from fitproof.tables.reading import PARQUET, STANDARD_INPUT, as_utf8, table_of, written_frame
from fitproof.tables.table import Table, listed

PIECE_BYTES = 1 << 23
LARGE_BYTES = 1 << 28
_MOST_NOTES, _SAMPLE_ROWS = 20, 100
_SUFFIXES = (".csv", ".tsv", ".txt", ".parquet", ".pq")


@dataclass(frozen=True, eq=False)
class TextPiece:
    """Whole lines of a file. `opening` is the file up to its header, and `lines` come between."""

    path: Path
    span: tuple[int, int]
    lines: int
    opening: Layout
    encoding: str
    words: tuple[str, ...]
    is_last: bool
    date_order: str | None

    @property
    def names(self) -> list[str]:
        return [name for cell in self.opening.sample[self.opening.top] if (name := clean(cell))]

    def layout(self) -> Layout:
        try:
            with self.path.open("rb") as file:
                file.seek(self.span[0])
                raw = file.read(self.span[1] - self.span[0])
        except OSError as error:
            raise InputError(f"Cannot read {str(self.path)!r}: {error.strerror}.") from None
        content = as_utf8(raw, repr(str(self.path)), self.encoding)[0]
        return self.opening.continued(
            content.rstrip(b"\r\n\x1a") if self.is_last else content,
            self.lines,
            self.is_last,
            self.words,
        )

    def _table(self, layout: Layout) -> Table:
        try:
            table = parse_delimited(layout)
        except InputError as error:
            raise InputError(f"In {self.path.name!r}: {error}") from None
        return _piece_of(self.path, replace(table, date_order=self.date_order))

    def tables(self) -> Iterator[Table]:
        yield self._table(self.layout())

    def as_written(self) -> Iterator[tuple[Table, Written]]:
        layout = self.layout()
        yield self._table(layout), as_written(layout)


def _piece_of(path: Path, table: Table) -> Table:
    return replace(table, source=path.name, path=path, is_piece=True)


@dataclass(frozen=True, eq=False)
class RowGroup:
    """One of a Parquet file's, which starts at the row `first`."""

    path: Path
    group: int
    first: int
    options: ReadOptions
    names: tuple[str, ...]
    words: tuple[str, ...] = ()

    def _frames(self) -> Iterator[pd.DataFrame]:
        from pyarrow import ArrowException
        from pyarrow.parquet import ParquetFile

        try:
            with ParquetFile(self.path, buffer_size=1 << 18, pre_buffer=False) as file:
                names, start = list(self.names), self.first
                for batch in file.iter_batches(
                    max(CHUNK_ENTRIES // len(names), 4096), [self.group], names, use_threads=False
                ):
                    frame = batch.to_pandas(
                        use_threads=False, ignore_metadata=True, split_blocks=True
                    )
                    yield frame.set_axis(pd.RangeIndex(start, start + len(frame)))
                    start += len(frame)
        except (ArrowException, OSError) as error:
            raise InputError(f"Cannot read {str(self.path)!r} as Parquet: {error}") from None

    def _table(self, frame: pd.DataFrame) -> Table:
        return _piece_of(self.path, table_of(frame, self.options, self.words))

    def tables(self) -> Iterator[Table]:
        return map(self._table, self._frames())

    def as_written(self) -> Iterator[tuple[Table, Written]]:
        return ((self._table(frame), written_frame(frame)) for frame in self._frames())


def _parquet_columns(file: Any) -> tuple[str, ...]:
    """A named index comes first, as it does when the file is read whole."""
    index = (file.schema_arrow.pandas_metadata or {}).get("index_columns", [])
    names = (name for name in file.schema_arrow.names if not name.startswith("__index_level_"))
    return tuple(sorted(names, key=lambda name: name not in index))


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

    def only(self, columns: Sequence[str], words: Sequence[str] = ()) -> Chunked:
        """Of which `words` are text. Parquet need not read the other columns."""
        parts = [
            replace(p, names=tuple(columns)) if isinstance(p, RowGroup) else p
            for p in self.chunks.parts
        ]
        chunks = replace(self.chunks, parts=parts, read=self._reader(words))
        return chunks.then(partial(without_marks, [n for n in columns if n not in words]))

    def opening(self) -> Table:
        """A few of the first rows."""
        for place in range(len(self.chunks.parts)):
            if found := self.chunks.opening(place).sum(_head):
                return found[0]  # type: ignore[no-any-return]
        raise InputError("The table has no rows.")

    def samples(self, names: Sequence[str]) -> dict[str, Table]:
        """For each column that has values, the first of them. They say what kind it is."""
        found: dict[str, Table] = {}
        for place in range(len(self.chunks.parts)):
            for chunks in (1, None):
                if not (unseen := [name for name in names if name not in found]):
                    return found
                part = self.only(unseen).opening(place, chunks)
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
        frame = joined([each.frame for each in tables])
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


def _holds_words(column: pd.Series) -> bool:
    return is_text(column) and not all(is_gap(str(cell)) for cell in column.dropna().unique())


def without_marks(names: Sequence[str], table: Table) -> Table:
    """A chunk in which a column of numbers is all NA cannot tell by itself that these are gaps."""
    table.require(names)
    texts = (name for name in names if is_text(table.frame[name]))
    blank = {name: np.nan for name in texts if not _holds_words(table.frame[name])}
    return replace(table, frame=table.frame.assign(**blank)) if blank else table


def _text_in_some(tables: list[Table]) -> list[str]:
    kinds = {(str(n), is_text(c)) for each in tables for n, c in each.frame.items() if c.count()}
    return [name for name, is_words in kinds if is_words and (name, False) in kinds]


def joined(frames: list[pd.DataFrame]) -> pd.DataFrame:
    """One under another. Categories keep their order, and numbers among text become text."""
    frames = [each for each in frames if len(each)] or frames[:1]
    frame = pd.concat(frames)
    for name in frame.columns[~frame.columns.duplicated(keep=False)]:
        columns = [each[name] for each in frames]
        if len({str(each.dtype) for each in columns}) > 1 and frame[name].dtype == object:
            has_text = any(is_text(each) and each.count() for each in columns)
            frame[name] = (
                frame[name].map(_as_word, "ignore") if has_text else frame[name].infer_objects()
            )
        kinds = [each.dtype for each in columns if each.count()]
        if kinds and all(isinstance(kind, pd.CategoricalDtype) for kind in kinds):
            order = dict.fromkeys(c for kind in kinds for c in getattr(kind, "categories", ()))
            frame[name] = pd.Categorical(frame[name].astype(object), list(order))
    return frame


def _as_word(cell: object) -> str:
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)


def some_notes(*notes: str) -> tuple[str, ...]:
    """Each once, and only so many, as every chunk may have its own."""
    distinct = tuple(dict.fromkeys(notes))
    if len(distinct) <= _MOST_NOTES:
        return distinct
    rest = say("Further notes on reading the table are left out.", "其余读取提示从略。")
    return (*distinct[:_MOST_NOTES], rest)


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
    size = _size(path)
    return size is not None and (even_if_small or size > LARGE_BYTES)


def _of_files(path: Path, options: ReadOptions) -> Pieces:
    files = _files_in(path) if path.is_dir() else [path]
    sizes = [_size(each) for each in files]
    if options.sheet is not None:
        raise InputError(f"{str(path)!r} is not a workbook, so it has no sheets.")
    if None in sizes:
        raise InputError(
            f"{files[sizes.index(None)].name!r} cannot be read in pieces. A folder's files must be "
            "Parquet, or text that is not UTF-16."
        )
    by_file = [parts for each in files if (parts := _parts(each.absolute(), options))]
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


def _size(path: Path) -> float | None:
    """None for a file that cannot be cut into pieces."""
    with path.open("rb") as file:
        opening = file.read(1 << 16)
    if opening.startswith(PARQUET):
        with _opened(path) as parquet:
            return float(8 * parquet.metadata.num_rows * parquet.metadata.num_columns)
    is_text_by_line = b"\0" not in opening and (b"\n" in opening or b"\r" not in opening)
    return (
        path.stat().st_size
        if is_text_by_line and not opening.startswith((*sheets.SIGNATURES, b"\x1f\x8b"))
        else None
    )


def _opened(path: Path) -> Any:
    from pyarrow import ArrowException
    from pyarrow.parquet import ParquetFile

    try:
        return ParquetFile(path)
    except ArrowException as error:
        raise InputError(f"Cannot read {str(path)!r} as Parquet: {error}") from None


def _parts(path: Path, options: ReadOptions) -> list[Any]:
    with path.open("rb") as file:
        if file.read(len(PARQUET)) != PARQUET:
            try:
                return _text_pieces(path, options)
            except InputError as error:
                raise InputError(f"In {path.name!r}: {error}") from None
    with _opened(path) as parquet:
        counts = [parquet.metadata.row_group(k).num_rows for k in range(parquet.num_row_groups)]
        names = _parquet_columns(parquet)
    firsts = np.cumsum([0, *counts]).tolist()
    return [RowGroup(path, k, firsts[k], options, names) for k, count in enumerate(counts) if count]


def _text_pieces(path: Path, options: ReadOptions) -> list[TextPiece]:
    """One quick read finds the cuts, their line numbers, and some text to tell the encoding by."""
    cuts, lines, sample = [0], [0], b""
    with path.open("rb") as file:
        while content := _whole_lines(file):
            sample = (
                content if not sample or (sample.isascii() and not content.isascii()) else sample
            )
            cuts.append(file.tell())
            lines.append(lines[-1] + content.count(b"\n"))
        file.seek(0)
        start = (
            file.read(min(cuts[1], 1 << 20)) + file.readline() * (cuts[1] > 1 << 20)
            if sample
            else b""
        )
    if not sample.strip():
        return []
    encoding = as_utf8(sample, repr(str(path)), options.encoding)[1]
    opening = Layout.of(as_utf8(start, repr(str(path)), encoding)[0], options.decimal)
    if len(opening.sample) <= opening.top + 1:
        return []
    frame = parse_delimited(replace(opening, has_end=False)).frame
    words = tuple(str(name) for name, column in frame.items() if _holds_words(column))
    # The footer must lie in one piece with some rows above it.
    if len(cuts) > 2 and cuts[-1] - cuts[-2] < PIECE_BYTES // 4:
        del cuts[-2], lines[-2]
    bare = replace(opening, content=b"", sample=opening.sample[: opening.top + 2])
    return [
        TextPiece(
            path,
            (cuts[k], cuts[k + 1]),
            lines[k],
            bare,
            encoding,
            words,
            k == len(cuts) - 2,
            options.date_order,
        )
        for k in range(len(cuts) - 1)
    ]


def _whole_lines(file: io.BufferedReader) -> bytes:
    """The next piece. It does not end inside a quoted cell, unless the quote is never closed."""
    content, further = file.read(PIECE_BYTES) + file.readline(), list[bytes]()
    is_open = content.count(b'"') % 2
    while is_open and len(further) < 1000 and (line := file.readline()):
        further.append(line)
        is_open ^= line.count(b'"') % 2
    return content + b"".join(further)
