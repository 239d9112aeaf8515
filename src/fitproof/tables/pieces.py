"""Large files, folders of them and Dask frames, as chunks of a table."""

import io
import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fitproof.errors import InputError
from fitproof.operators.blocks import CHUNK_ENTRIES
from fitproof.operators.chunked import Chunked, is_dask, memory_for
from fitproof.tables import sheets
from fitproof.tables.cells import is_text
from fitproof.tables.delimited import Written, as_written, parse_delimited
from fitproof.tables.layout import Layout
from fitproof.tables.options import ReadOptions
from fitproof.tables.reading import PARQUET, STANDARD_INPUT, as_utf8, table_of, written_frame
from fitproof.tables.table import Table, listed

PIECE_BYTES = 1 << 23
LARGE_BYTES = 1 << 28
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

    def layout(self) -> Layout:
        with self.path.open("rb") as file:
            file.seek(self.span[0])
            content = as_utf8(
                file.read(self.span[1] - self.span[0]), repr(str(self.path)), self.encoding
            )[0]
        return self.opening.continued(
            content.rstrip(b"\r\n\x1a") if self.is_last else content,
            self.lines,
            self.is_last,
            self.words,
        )

    def tables(self) -> Iterator[Table]:
        try:
            table = parse_delimited(self.layout())
        except InputError as error:
            raise InputError(f"In {self.path.name!r}: {error}") from None
        assert table.lines is not None
        frame = table.frame.set_axis(table.lines - self.opening.top - 2)
        yield replace(
            table, frame=frame, source=self.path.name, date_order=self.date_order, is_piece=True
        )

    def as_written(self) -> Iterator[tuple[Table, Written]]:
        yield next(self.tables()), as_written(self.layout())


@dataclass(frozen=True, eq=False)
class RowGroup:
    """One of a Parquet file's, which starts at the row `first`."""

    path: Path
    group: int
    first: int
    options: ReadOptions
    columns: tuple[str, ...] | None = None

    def _frames(self) -> Iterator[pd.DataFrame]:
        from pyarrow import ArrowException
        from pyarrow.parquet import ParquetFile

        try:
            with ParquetFile(self.path, buffer_size=1 << 18, pre_buffer=False) as file:
                names, start = list(self.columns or _parquet_columns(file)), self.first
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

    def tables(self) -> Iterator[Table]:
        for frame in self._frames():
            yield replace(table_of(frame, self.options), source=self.path.name, is_piece=True)

    def as_written(self) -> Iterator[tuple[Table, Written]]:
        for frame, table in zip(self._frames(), self.tables(), strict=True):
            yield table, written_frame(frame)


def _parquet_columns(file: Any) -> list[str]:
    return [name for name in file.schema_arrow.names if not name.startswith("__index_level_")]


def _read(part: Any, place: int) -> Iterator[Table]:
    tables = [table_of(part, ReadOptions())] if isinstance(part, pd.DataFrame) else part.tables()
    for count, table in enumerate(tables):
        yield replace(table, key=(place, count))


@dataclass(frozen=True, eq=False)
class Pieces:
    """`size` is about the bytes that the whole table takes in memory."""

    chunks: Chunked
    size: float

    def only(self, columns: list[str]) -> Chunked:
        """Parquet need not read the other columns."""
        parts = [
            replace(p, columns=tuple(columns)) if isinstance(p, RowGroup) else p
            for p in self.chunks.parts
        ]
        return replace(self.chunks, parts=parts)

    def whole(self) -> Table:
        if not np.isnan(self.size):
            memory_for(3 * self.size, "This model", "Use fewer files.")
        tables: list[Table] = self.chunks.sum(_alone)
        frame = pd.concat([each.frame for each in tables], ignore_index=bool(tables[0].source))
        notes = tuple(dict.fromkeys(note for each in tables for note in each.notes))
        doubts = {name: cell for each in tables for name, cell in each.doubts.items()}
        return replace(
            tables[0], frame=frame, notes=notes, lines=None, doubts=doubts, is_piece=False
        )


def _alone(table: Table) -> list[Table]:
    return [table]


def pieces_of(data: object, options: ReadOptions, even_if_small: bool = False) -> Pieces | None:
    """None for what is better read whole: a small file, a workbook, a pipe or a frame in memory."""
    if is_dask(data) and hasattr(data, "columns"):
        frame: Any = data
        return Pieces(Chunked(frame.to_delayed(), _read), np.nan)
    if not isinstance(data, str | os.PathLike) or str(data) == STANDARD_INPUT:
        return None
    path = Path(os.path.expanduser(data))
    try:
        files = _files_in(path) if path.is_dir() else [path] * path.is_file()
        sizes = [_size(each) for each in files]
        if not path.is_dir() and (
            not files or sizes[0] is None or not (even_if_small or sizes[0] > LARGE_BYTES)
        ):
            return None
        if None in sizes or options.sheet is not None:
            raise InputError(
                "A folder is read in pieces, so its files must be Parquet, or text that is not "
                "UTF-16."
            )
        parts = [part for each in files for part in _parts(each.resolve(), options)]
    except OSError as error:
        raise InputError(f"Cannot read {str(path)!r}: {error.strerror or error}.") from None
    if not parts:
        raise InputError(f"{str(path)!r} holds no rows of data.")
    return Pieces(Chunked(parts, _read), sum(filter(None, sizes)))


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
            return _text_pieces(path, options)
    with _opened(path) as parquet:
        counts = [parquet.metadata.row_group(k).num_rows for k in range(parquet.num_row_groups)]
    firsts = np.cumsum([0, *counts]).tolist()
    return [RowGroup(path, k, firsts[k], options) for k, count in enumerate(counts) if count]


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
    words = tuple(str(name) for name, column in frame.items() if is_text(column) and column.count())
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
