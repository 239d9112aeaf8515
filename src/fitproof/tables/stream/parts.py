"""Cut a text or Parquet file into parts that can each be read alone."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fitproof.display.language import say
from fitproof.errors import InputError
from fitproof.files import reason
from fitproof.operators.chunked import CHUNK_ENTRIES
from fitproof.tables.columns.cells import clean
from fitproof.tables.columns.options import ReadOptions
from fitproof.tables.columns.table import Table
from fitproof.tables.read import labelled, sheets, unpacking
from fitproof.tables.read.decoding import as_utf8, encoding_notes, encoding_of
from fitproof.tables.read.delimited import parse_delimited
from fitproof.tables.read.files import PARQUET, as_stored, open_file, reading_parquet
from fitproof.tables.read.frames import from_arrow
from fitproof.tables.read.layout import TextLayout
from fitproof.tables.read.separators import rows_in
from fitproof.tables.read.written import Written, as_written, written_frame

# Large enough to hide a piece's fixed cost, and small enough for several to be in memory at once.
PIECE_BYTES = 1 << 23
# Enough to hold the rows that the layout is learnt from, even where they are wide.
_OPENING_BYTES = 1 << 20
# The rows that it takes to tell a header or a footer from the data beside it.
_FEWEST_ROWS = 5
_PACKING = 4  # About how many times smaller a table of numbers gets.


@dataclass(frozen=True, eq=False)
class TextPiece:
    """Whole lines of a file. `opening` is the file up to its header, and `lines` come between."""

    path: Path
    span: tuple[int, int]
    lines: int
    opening: TextLayout
    encoding: str
    words: tuple[str, ...]
    is_last: bool
    date_order: str | None

    @property
    def is_whole(self) -> bool:
        return self.is_last and not self.lines

    @property
    def names(self) -> list[str]:
        return [name for cell in self.opening.header if (name := clean(cell))]

    def layout(self) -> TextLayout:
        try:
            with self.path.open("rb") as file:
                file.seek(self.span[0])
                raw = file.read(self.span[1] - self.span[0])
        except OSError as error:
            raise InputError(
                say(
                    f"Cannot read {str(self.path)!r}: {reason(error)}.",
                    f"无法读取 {str(self.path)!r}：{reason(error)}。",
                )
            ) from None
        content = as_utf8(raw, repr(str(self.path)), self.encoding)[0]
        return self.opening.continued(
            content.rstrip(b"\r\n\x1a") if self.is_last else content,
            self.lines,
            self.is_last,
            self.words,
        )

    def _table(self, layout: TextLayout) -> Table:
        try:
            table = parse_delimited(layout)
        except InputError as error:
            raise InputError(
                say(f"In {self.path.name!r}: {error}", f"{self.path.name!r} 中：{error}")
            ) from None
        notes = (() if self.lines else encoding_notes(self.encoding)) + table.notes
        table = replace(table, notes=notes, date_order=self.date_order, encoding=self.encoding)
        return _piece_of(self.path, table)

    def tables(self) -> Iterator[Table]:
        yield self._table(self.layout())

    def as_written(self) -> Iterator[tuple[Table, Written]]:
        layout = self.layout()
        yield self._table(layout), as_written(layout)


@dataclass(frozen=True, eq=False)
class PackedFile:
    """A compressed file is one piece, as it can be read only from its start."""

    path: Path
    options: ReadOptions
    words: tuple[str, ...] = ()
    is_whole = True

    @property
    def names(self) -> list[str]:
        file = open_file(self.path, self.options)
        names = file.stored().frame.columns if file.layout is None else file.layout.header
        return [name for cell in names if (name := clean(cell))]

    def tables(self) -> Iterator[Table]:
        yield _piece_of(self.path, open_file(self.path, self.options).stored(self.words))

    def as_written(self) -> Iterator[tuple[Table, Written]]:
        file = open_file(self.path, self.options)
        yield _piece_of(self.path, file.stored(self.words)), file.written()


def _is_packed(path: Path, opening: bytes) -> bool:
    is_zip = opening.startswith(unpacking.ZIP)
    return unpacking.is_archive(path) if is_zip else unpacking.is_compressed(opening)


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
        with _opened(self.path) as file:
            names, start = list(self.names), self.first
            for batch in file.iter_batches(
                max(CHUNK_ENTRIES // len(names), 4096), [self.group], names, use_threads=False
            ):
                frame = from_arrow(
                    batch, use_threads=False, ignore_metadata=True, split_blocks=True
                )
                yield frame.set_axis(pd.RangeIndex(start, start + len(frame)))
                start += len(frame)

    def _table(self, frame: pd.DataFrame) -> Table:
        return _piece_of(self.path, as_stored(frame, self.options))

    def tables(self) -> Iterator[Table]:
        return map(self._table, self._frames())

    def as_written(self) -> Iterator[tuple[Table, Written]]:
        return ((self._table(frame), written_frame(frame)) for frame in self._frames())


def _parquet_columns(file: Any) -> tuple[str, ...]:
    """A named index comes first, as it does when the file is read whole."""
    index = (file.schema_arrow.pandas_metadata or {}).get("index_columns", [])
    names = (name for name in file.schema_arrow.names if not name.startswith("__index_level_"))
    return tuple(sorted(names, key=lambda name: name not in index))


def is_table_name(path: Path) -> bool:
    """Whether a folder's file is one of its tables, compressed or not."""
    name = path.name.lower()
    inner = Path(name).stem if name.endswith(unpacking.SUFFIXES) else name
    return inner.endswith((".csv", ".tsv", ".txt", ".parquet", ".pq"))


def size_of(path: Path) -> float | None:
    """None for a file that cannot be cut into pieces."""
    with path.open("rb") as file:
        opening = file.read(1 << 16)
    if opening.startswith(PARQUET):
        with _opened(path) as parquet:
            return float(8 * parquet.metadata.num_rows * parquet.metadata.num_columns)
    if _is_packed(path, opening):
        return _PACKING * path.stat().st_size
    is_text_by_line = b"\0" not in opening and (b"\n" in opening or b"\r" not in opening)
    is_other = opening.startswith(sheets.SIGNATURES) or labelled.format_of(opening)
    return path.stat().st_size if is_text_by_line and not is_other else None


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    from pyarrow.parquet import ParquetFile

    with (
        reading_parquet(repr(str(path))),
        ParquetFile(path, buffer_size=1 << 18, pre_buffer=False) as file,
    ):
        yield file


def parts_of(path: Path, options: ReadOptions) -> list[Any]:
    with path.open("rb") as file:
        opening = file.read(16)
    if _is_packed(path, opening):
        return [PackedFile(path, options)]
    if not opening.startswith(PARQUET):
        try:
            return _text_pieces(path, options)
        except InputError as error:
            raise InputError(
                say(f"In {path.name!r}: {error}", f"{path.name!r} 中：{error}")
            ) from None
    with _opened(path) as parquet:
        counts = [parquet.metadata.row_group(k).num_rows for k in range(parquet.num_row_groups)]
        names = _parquet_columns(parquet)
    firsts = np.cumsum([0, *counts]).tolist()
    return [RowGroup(path, k, firsts[k], options, names) for k, count in enumerate(counts) if count]


def _text_pieces(path: Path, options: ReadOptions) -> list[TextPiece]:
    """One quick read finds the cuts and their line numbers."""
    name, cells = repr(str(path)), options.range
    with path.open("rb") as file:
        above = max(options.lines_above, cells.top if cells else 0)
        start = b"".join(islice(file, above)) + file.read(_OPENING_BYTES) + file.readline()
        has_end = not file.read(1)
        if not start.strip():
            return []
        file.seek(0)
        encoding = options.encoding or encoding_of(file, name)
        text, encoding = as_utf8(start, name, encoding)
        opening = TextLayout.of(text, options, has_end=has_end)
        if not opening.sample:
            return []
        file.seek(0)
        cuts, lines, last = [0], [0], cells.bottom if cells else None
        while (last is None or lines[-1] < last) and (content := _whole_lines(file)):
            cuts.append(file.tell())
            count = content.count(b"\n")
            if last is not None and b'"' in content:  # A cell that spans lines counts as one.
                piece = io.BytesIO(as_utf8(content, name, encoding)[0])
                count = sum(1 for _ in rows_in(piece, opening.separator))
            lines.append(lines[-1] + count)
    # The header must lie in one piece with some rows under it, and the footer with some above.
    while len(cuts) > 2 and lines[1] < opening.top + _FEWEST_ROWS:
        del cuts[1], lines[1]
    is_short = last is not None or cuts[-1] - cuts[-2] < PIECE_BYTES // 4
    if len(cuts) > 2 and is_short:
        del cuts[-2], lines[-2]
    bare = replace(opening, content=b"", comments={})
    return [
        TextPiece(
            path,
            (cuts[k], cuts[k + 1]),
            lines[k],
            bare,
            encoding,
            (),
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
