"""The options that say how a table is to be read."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter, Token

from fitproof.cli.options import items
from fitproof.display.language import say
from fitproof.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

    from fitproof.tables import Table
    from fitproof.tables.columns.options import ReadOptions
    from fitproof.tables.read.files import File
    from fitproof.tables.stream.pieces import Pieces

# Enough for a worker that is starting, and short enough that a wrong address soon shows.
_PATIENCE_SECONDS = 10


def _line(_: object, tokens: Sequence[Token]) -> int:
    text = tokens[0].value
    if text.lower() in ("false", "no", "none"):
        return False
    if not (text.isdecimal() and len(text) < 12 and int(text)):
        raise InputError(
            say(
                f"--header takes a line's number, from 1, or false, not {text!r}.",
                f"--header 应为行号（从 1 起）或 false，不能是 {text!r}。",
            )
        )
    return int(text)


def _marks(_: object, tokens: Sequence[Token]) -> tuple[str, ...]:
    return tuple(mark for token in tokens for mark in items(token.value))


@Parameter(name="*", group="Reading the file")
@dataclass(frozen=True)
class Reading:
    """
    Parameters
    ----------
    encoding
        The file's encoding, if it is not UTF-8, UTF-16, GB18030 or Windows-1252.
    decimal
        The decimal mark, where numbers such as 1,234 leave it in doubt.
    sheet
        A workbook's sheet, by name or by its place from 1; or a file in a zip archive.
    date_order
        dmy, mdy or ymd, where dates such as 01/02/2024 leave it in doubt.
    header
        The line that names the columns, from 1. With false there is none: they are x1, x2, ...
    cells
        The table's range, such as B3:F40. Ends may be open, as in B3:F.
    missing
        Further marks for a missing value, with commas between, such as -999,n.d.
    """

    encoding: str | None = None
    decimal: str | None = None
    sheet: str | None = None
    date_order: str | None = None
    header: Annotated[int | None, Parameter(converter=_line)] = None
    cells: str | None = None
    missing: Annotated[
        tuple[str, ...],
        Parameter(converter=_marks, allow_leading_hyphen=True, negative=(), show_default=False),
    ] = ()

    def options(self) -> "ReadOptions":
        from fitproof.tables.columns.options import ReadOptions

        return ReadOptions(**asdict(self))

    def open(self, file: Path) -> "File":
        from fitproof.tables.read.files import open_file

        return open_file(file, self.options())

    def read(self, file: Path) -> "Table":
        from fitproof.tables import read_table

        return read_table(file, **asdict(self))

    def pieces(self, file: Path, stream: bool | None) -> "Pieces | None":
        """None if the file is to be read whole."""
        from fitproof.tables.stream.pieces import pieces_of

        return None if stream is False else pieces_of(file, self.options(), bool(stream))

    def write_beside(self, file: Path, results: "pd.DataFrame", output: Path) -> None:
        """Write the file's table as it was typed, with results under its rows' labels."""
        from fitproof.tables.read.files import lines_of
        from fitproof.tables.write.results import write_results

        opened = self.open(file)
        write_results(
            output, results.set_axis(lines_of(opened.table())[results.index]), opened.written()
        )


@Parameter(name="*", group="Large data")
@dataclass(frozen=True)
class Streaming:
    """
    Parameters
    ----------
    stream
        Whether to read the data in pieces. By default: a folder, or a file past 256 MB.
    scheduler
        Work on the Dask cluster at this address, such as tcp://127.0.0.1:8786. Its workers must
        see the data under the same path.
    """

    stream: bool | None = None
    scheduler: str | None = None

    @property
    def choice(self) -> bool | None:
        if self.scheduler is not None and self.stream is False:
            raise InputError(
                say(
                    "A cluster reads in pieces. Give --scheduler or --no-stream, not both.",
                    "集群总是分块读取，--scheduler 与 --no-stream 不能同时使用。",
                )
            )
        return self.scheduler is not None or self.stream

    @contextmanager
    def connected(self) -> Iterator[None]:
        if not self.choice or self.scheduler is None:
            yield
            return
        with _client(self.scheduler) as client:
            try:
                client.wait_for_workers(1, timeout=_PATIENCE_SECONDS)
            except TimeoutError:
                raise InputError(
                    say(
                        f"The scheduler at {self.scheduler!r} has no workers. Start one with "
                        "`dask worker`.",
                        f"位于 {self.scheduler!r} 的调度器没有工作进程。请用 `dask worker` "
                        "启动一个。",
                    )
                ) from None
            yield


def _client(address: str) -> Any:
    try:
        distributed = import_module("distributed")
    except ImportError:
        raise InputError(
            say(
                '--scheduler needs Dask: pip install "fitproof[dask]".',
                '--scheduler 需要 Dask：pip install "fitproof[dask]"。',
            )
        ) from None
    if not re.fullmatch(r"(\w+://)?[^\s/]+:\d{1,5}", address):
        raise InputError(
            say(
                f"--scheduler takes an address such as 127.0.0.1:8786, not {address!r}.",
                f"--scheduler 应为地址，如 127.0.0.1:8786，不能是 {address!r}。",
            )
        )
    try:
        return distributed.Client(address, timeout=_PATIENCE_SECONDS)
    except (OSError, ValueError, RuntimeError) as error:
        raise InputError(
            say(
                f"No Dask scheduler answers at {address!r}: {error}.",
                f"{address!r} 上的 Dask 调度器没有响应（{error}）。",
            )
        ) from None


def check_streamed_output(output: Path | None) -> None:
    if output is not None and output.suffix.lower() == ".xlsx":
        raise InputError(
            say(
                "Data that is read in pieces cannot be written as .xlsx. Write it as .csv, or for "
                "one file give --no-stream.",
                "分块读取的数据不能写成 .xlsx。请写成 .csv；若只有一个文件，也可加 --no-stream。",
            )
        )


AS_SAVED, BY_SIZE = Reading(), Streaming()
