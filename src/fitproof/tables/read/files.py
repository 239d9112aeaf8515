"""Open one file, of whatever format."""

import io
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fitproof.display.language import say
from fitproof.errors import InputError
from fitproof.files import reason
from fitproof.operators.memory import memory_for
from fitproof.tables.columns.cells import Marks
from fitproof.tables.columns.options import LONG_BYTES, ReadOptions
from fitproof.tables.columns.table import Table, shown
from fitproof.tables.columns.tidying import tidied
from fitproof.tables.columns.totals import tidied_without_totals
from fitproof.tables.read import labelled, sheets
from fitproof.tables.read.decoding import UTF8, as_utf8, encoding_notes
from fitproof.tables.read.delimited import parse_delimited
from fitproof.tables.read.frames import from_arrow, to_pandas
from fitproof.tables.read.layout import TextLayout
from fitproof.tables.read.unpacking import unpacked
from fitproof.tables.read.written import Written, as_written, written_frame

STANDARD_INPUT = "-"


PARQUET = b"PAR1\x15"


_THOSE_THAT_STREAM = say(
    "regress, pca and predict read a large file in pieces.",
    "regress、pca 和 predict 可以分块读取大文件。",
)


def as_stored(frame: pd.DataFrame, options: ReadOptions) -> Table:
    """A frame under text headers, with its cells not yet read."""
    options.refuse_layout(say("columns that come with their names", "自带列名的数据"))
    headers = frame.columns.tolist()
    labels = {str(header): header for header in headers if not isinstance(header, str)}
    frame, own = frame.copy(deep=False), frame.columns
    if not (set(map(type, headers)) == {str} and type(own) is pd.Index and own.name is None):
        frame.columns = pd.Index([str(header) for header in headers])
    marks = Marks(options.decimal, None, options.missing)
    return Table(frame, date_order=options.date_order, labels=labels, marks=marks)


@dataclass(frozen=True, eq=False)
class File:
    """A file that has been opened: as text with a `layout`, or as a `frame`."""

    name: str
    options: ReadOptions
    path: Path | None = None
    layout: TextLayout | None = None
    frame: pd.DataFrame | None = None
    notes: tuple[str, ...] = ()
    encoding: str | None = None
    codes: Mapping[str, Mapping[str, float]] = field(default_factory=dict)

    def stored(self, words: Sequence[str] = ()) -> Table:
        """The rows with their cells not yet read. A text file's `words` are not even parsed."""
        if self.layout is None:
            assert self.frame is not None
            found = as_stored(self.frame, self.options)
        else:
            found = parse_delimited(replace(self.layout, words=tuple(words)))
        return replace(
            found,
            notes=self.notes + found.notes,
            source=self.name,
            path=self.path,
            encoding=self.encoding,
            codes=self.codes,
            date_order=self.options.date_order,
        )

    def table(self) -> Table:
        stored = self.stored()
        return tidied(stored) if self.layout is None else tidied_without_totals(stored)

    def written(self) -> Written:
        """Every row with its cells as typed, for writing them out again unchanged."""
        if self.layout is not None:
            return replace(as_written(self.layout), date_order=self.options.date_order)
        assert self.frame is not None
        return replace(written_frame(self.frame), date_order=self.options.date_order)


def lines_of(table: Table) -> Any:
    """For each row of a file's table, its key among the rows as written."""
    return np.arange(len(table.frame)) if table.lines is None else table.lines


def content_of(path: Path, advice: str) -> tuple[bytes, str]:
    """A file's bytes, and its name for messages. The `advice` is for one that is too large."""
    is_piped = str(path) == STANDARD_INPUT
    name = say("standard input", "标准输入") if is_piped else repr(str(path))
    try:
        if not is_piped:
            memory_for(3 * path.expanduser().stat().st_size, say("This model", "该模型"), advice)
        return _piped(sys.stdin) if is_piped else path.expanduser().read_bytes(), name
    except InputError:
        raise
    except (OSError, ValueError, RuntimeError) as error:
        raise InputError(
            say(f"Cannot read {name}: {reason(error)}.", f"无法读取 {name}：{reason(error)}。")
        ) from None


def open_file(path: Path, options: ReadOptions) -> File:
    """Its first bytes say what kind it is, whatever its name."""
    is_piped, (given, name) = str(path) == STANDARD_INPUT, content_of(path, _THOSE_THAT_STREAM)
    content, sheet = unpacked(given, name, options.sheet)
    options = replace(options, sheet=sheet)
    file = File("", options) if is_piped else File(path.name, options, path.expanduser().resolve())
    if content.startswith(sheets.SIGNATURES):
        text, notes = sheets.sheet_as_text(content, name, options)
        return replace(file, layout=TextLayout.of(text, options, is_sheet=True), notes=tuple(notes))
    if options.sheet is not None:
        raise InputError(
            say(
                f"{name} is not a workbook, so it has no sheet {shown(options.sheet)}.",
                f"{name} 不是工作簿，没有工作表 {shown(options.sheet)}。",
            )
        )
    if content.startswith(PARQUET):
        return replace(file, frame=_parquet(content, name))
    if labelled.format_of(content):
        read = labelled.read_labelled(content, name, options.encoding, options.missing)
        return replace(file, frame=read[0], notes=tuple(read[1]), codes=read[2])
    text, encoding = as_utf8(content, name, options.encoding)
    is_long_utf8 = len(text) > LONG_BYTES and encoding == UTF8 and content is given
    on_disk = file.path if is_long_utf8 and not is_piped and path.is_file() else None
    layout = TextLayout.of(text, options, path=on_disk)
    return replace(file, layout=layout, notes=encoding_notes(encoding), encoding=encoding)


@lru_cache(maxsize=1)
def _piped(stream: Any) -> bytes:
    """A pipe can be read only once."""
    if stream is None or stream.isatty():
        raise OSError(say("nothing is piped in", "管道中没有输入"))
    content: bytes = stream.buffer.read()
    return content


@contextmanager
def reading_parquet(name: str) -> Iterator[None]:
    """Refuse a damaged file. Its pandas metadata can raise errors of nearly any kind."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:
        raise InputError(
            say(
                f"Cannot read {name} as Parquet: {error}",
                f"无法按 Parquet 格式读取 {name}（{error}）。",
            )
        ) from None


def _parquet(content: bytes, name: str) -> pd.DataFrame:
    from pyarrow.parquet import ParquetFile

    with reading_parquet(name):
        file = ParquetFile(io.BytesIO(content))
        shape = file.metadata
        memory_for(
            24 * shape.num_rows * shape.num_columns, say("This model", "该模型"), _THOSE_THAT_STREAM
        )
        frame = to_pandas(from_arrow(file.read()))
    named = [level for level in frame.index.names if level is not None and level not in frame]
    return (frame.reset_index(named) if named else frame).reset_index(drop=True)
