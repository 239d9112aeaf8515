"""A table as read, and how messages point at its columns and rows."""

import difflib
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fitproof.arrays import Floats
from fitproof.display.language import say
from fitproof.errors import InputError
from fitproof.lazy import changed, deferred
from fitproof.tables.columns.cells import Marks
from fitproof.tables.columns.codes import Coded
from fitproof.tables.columns.kinds import Kind
from fitproof.tables.columns.quoting import listed, shown

__all__ = ["Table", "listed", "shown"]

# In rows, and in bytes.
_SHORT_COLUMN, _LONG_ROW = 2048, 512

# A longer column of whole numbers is converted anew each time, so that no copy of it lingers.
_MOST_KEPT = 1 << 21


def _is_plain(dtype: Any) -> bool:
    return isinstance(dtype, np.dtype) and dtype.kind in "iuf"


def _arrays_of(frame: pd.DataFrame) -> list[Any]:
    """Each column's own array. A Series takes twenty times as long, but is the public way."""
    if (arrays := getattr(type(frame), "_iter_column_arrays", None)) is not None:
        return list(arrays(frame))
    return [each.to_numpy() if _is_plain(each.dtype) else each.array for _, each in frame.items()]


class _Kept:
    """What a frame has given. To ask it for a short column costs more than most uses of that."""

    def __init__(self, headers: list[str], arrays: list[Any], index: pd.Index) -> None:
        self.headers, self.arrays, self.index = headers, arrays, index
        self.dtypes, self.length = [each.dtype for each in arrays], len(index)
        self.places = dict(zip(headers, range(len(headers)), strict=True))
        self.columns: dict[str, pd.Series] = {}
        self.numbers: dict[str, Floats | None] = {}
        self.are_finite: dict[int, bool] = {}

    @classmethod
    def of(cls, frame: pd.DataFrame) -> "_Kept":
        return cls(frame.columns.tolist(), _arrays_of(frame), frame.index)


@dataclass(frozen=True)
class Table:
    """A user's data, ready for a formula.

    Attributes
    ----------
    frame : DataFrame
        The data, under text headers.
    notes : tuple of str
        Plain sentences on the rows skipped and the cells read as missing.
    lines : ndarray or None
        For a file, the line on which each row stands, counted from 1.
    source, path
        A file's name as it was given, and its real path.
    kinds : dict
        By column that came as text, what it holds.
    typed : dict of Series
        The cells as they came, for the columns that were converted or respelt.
    coded : dict
        For columns of clean labels, the codes that were found as they were read.
    stored : Table or None
        The table as it came, where only the text that one model uses has been read.
    retyper : callable or None
        For a file's text: gives the cells as they came for a column that was parsed as numbers.
    labels : dict
        By header, the caller's own label, where that is not text.
    marks : Marks
        The decimal mark, and the user's marks for a missing value.
    is_from_text : bool
        Whether the cells come from text files or sheets, where nothing has a type of its own.
    encoding : str or None
        That of a text file.
    codes : dict
        By column whose labels stand for 0 and 1 in a file of Stata or SPSS, each label's code.
    date_order : str or None
        The order of day, month and year that the user named.
    is_piece, key
        Whether it is one chunk of a file, and what tells it from the other chunks.
    """

    frame: pd.DataFrame = deferred()
    notes: tuple[str, ...] = ()
    lines: NDArray[np.intp] | None = None
    source: str = ""
    kinds: Mapping[str, Kind] = field(default_factory=dict)
    date_order: str | None = None
    is_piece: bool = False
    key: tuple[int, ...] = ()
    path: Path | None = None
    typed: Mapping[str, pd.Series] = field(default_factory=dict)
    labels: Mapping[str, Hashable] = field(default_factory=dict)
    marks: Marks = field(default_factory=Marks)
    is_from_text: bool = False
    encoding: str | None = None
    codes: Mapping[str, Mapping[str, float]] = field(default_factory=dict)
    retyper: Callable[[str, bool], pd.Series | None] | None = field(default=None, repr=False)
    coded: Mapping[str, Coded] = field(default_factory=dict, repr=False, compare=False)
    stored: "Table | None" = field(default=None, repr=False, compare=False)
    _kept: "_Kept | None" = field(default=None, init=False, repr=False, compare=False)

    @classmethod
    def of_numbers(cls, columns: dict[str, NDArray[Any]]) -> "Table":
        """Pinned, from arrays of its own. A frame costs more than a small fit, so it waits."""
        arrays = list(columns.values())
        index = pd.RangeIndex.from_range(range(len(arrays[0])))
        kept = _Kept(list(columns), arrays, index)
        return changed(_BLANK, frame=partial(pd.DataFrame, columns), _kept=kept)

    @property
    def is_pinned(self) -> bool:
        return self._kept is not None

    def pinned(self) -> "Table":
        """The same table, for work in which nobody changes its frame, so that it is asked once."""
        return self if self._kept is not None else changed(self, _kept=_Kept.of(self.frame))

    def read_as(self, frame: pd.DataFrame, **changes: Any) -> "Table":
        """With this frame and these fields. It stays pinned if the frame is the same."""
        kept = self._kept if frame is self.frame else None
        return changed(self, frame=frame, _kept=kept, **changes)

    @property
    def headers(self) -> list[str]:
        return self.frame.columns.tolist() if self._kept is None else self._kept.headers

    @property
    def dtypes(self) -> list[Any]:
        return self.frame.dtypes.tolist() if self._kept is None else self._kept.dtypes

    @property
    def index(self) -> pd.Index:
        return self.frame.index if self._kept is None else self._kept.index

    def column(self, name: str) -> pd.Series:
        if (kept := self._kept) is None:
            return self.frame[name]
        if name not in kept.columns:
            kept.columns[name] = self.frame[name]
        return kept.columns[name]

    def column_at(self, place: int) -> pd.Series:
        kept = self._kept
        if kept is None or len(kept.places) < len(kept.headers):
            return self.frame.iloc[:, place]
        return self.column(kept.headers[place])

    def array_at(self, place: int) -> Any:
        """A column's cells, as an array of NumPy's or of pandas's."""
        return self.column_at(place).array if self._kept is None else self._kept.arrays[place]

    def plain_kind(self, name: str) -> str | None:
        """NumPy's letter for a column of its own numbers; None for any other."""
        kept = self._kept
        dtype = self.frame[name].dtype if kept is None else kept.dtypes[kept.places[name]]
        return str(dtype.kind) if _is_plain(dtype) else None

    def plain_numbers(self, name: str) -> Floats | None:
        """A column of NumPy's numbers as floats, which may be a view. None for any other."""
        if (kept := self._kept) is None:
            column = self.frame[name]
            return np.asarray(column.values, np.float64) if _is_plain(column.dtype) else None
        if name not in kept.numbers:
            array = kept.arrays[kept.places[name]]
            if len(array) > _MOST_KEPT and _is_plain(array.dtype):
                return np.asarray(array, np.float64)
            kept.numbers[name] = np.asarray(array, np.float64) if _is_plain(array.dtype) else None
        return kept.numbers[name]

    def is_surely_finite(self, name: str) -> bool:
        """Of a long column in an array that lies row by row: whether that whole array is finite.

        One read of it takes as long as those of a few columns.
        """
        if (kept := self._kept) is None or kept.length <= _SHORT_COLUMN:
            return False
        if (column := self.plain_numbers(name)) is None or not 8 < column.strides[0] <= _LONG_ROW:
            return False
        whole = column.base
        if not (isinstance(whole, np.ndarray) and whole.dtype == np.float64 and whole.flags.forc):
            return False
        if whole.nbytes > 2 * kept.length * column.strides[0]:
            return False
        if id(whole) not in kept.are_finite:
            with np.errstate(all="ignore"):
                kept.are_finite[id(whole)] = bool(np.isfinite(np.einsum("i->", whole.ravel("K"))))
        return kept.are_finite[id(whole)]

    def locate(self, position: int | np.intp) -> str:
        """Name the row at a position, for a message."""
        label = shown(self.frame.index[[int(position)]].tolist()[0])
        line = None if self.lines is None else self.lines[position]
        row = say(f"row {label}", f"标签为 {label} 的行")
        if self.is_piece:
            place = row if line is None else say(f"line {line}", f"第 {line} 行")
            return say(f"{place} of {self.source!r}", f"文件 {self.source!r} 中{place}")
        return row if line is None else say(f"{row} (line {line} of the file)", f"文件第 {line} 行")

    def rows(self, rows: slice | NDArray[np.intp]) -> "Table":
        """Some of the rows, with each column still of the kind that it has in all."""
        frame = self.frame.iloc[rows]
        return replace(
            self,
            frame=frame,
            retyper=self.retyper if len(frame) else None,  # It holds the file's whole text.
            lines=None if self.lines is None else self.lines[rows],
            typed={name: column.iloc[rows] for name, column in self.typed.items()},
            coded={},
            stored=self.stored and self.stored.rows(rows),
        )

    def coded_now(self, name: str) -> Coded | None:
        """The codes of one of the frame's columns, if they are known and still hold."""
        if name in self.typed or (coded := self.coded.get(name)) is None:
            return None
        cells = self._kept.arrays[self._kept.places[name]] if self._kept else self.frame[name].array
        return coded if coded.describes(cells) else None

    def __len__(self) -> int:
        return len(self.frame.index) if self._kept is None else self._kept.length

    def __bool__(self) -> bool:
        return True

    def require(self, names: Iterable[str]) -> None:
        """Raise InputError unless each name is the header of exactly one column."""
        if (kept := self._kept) is not None and len(kept.places) == len(kept.headers):
            names = [name for name in names if name not in kept.places]
            if not names:
                return
        counts = Counter(self.headers)
        for name in names:
            if counts[name] > 1:
                raise InputError(
                    say(
                        f"{counts[name]} columns are named {shown(name)}. Rename them.",
                        f"有 {counts[name]} 列都叫 {shown(name)}。请重命名。",
                    )
                )
            if counts[name] == 0:
                hint = _hint(name, list(counts)) + self._reading_hint(name)
                raise InputError(
                    say(
                        f"There is no column {shown(name)}. {hint}", f"没有列 {shown(name)}。{hint}"
                    )
                )

    def _reading_hint(self, name: str) -> str:
        """Letters may have been misread, or the wrong line taken for the header."""
        if self.encoding and not "".join([name, *self.frame.columns]).isascii():
            return say(
                f" The file was read as {self.encoding}. If letters look wrong, name another "
                "encoding with encoding= (--encoding).",
                f"文件是按 {self.encoding} 编码读取的。若出现乱码，请用 "
                "encoding=（--encoding）另行指定。",
            )
        if self.is_from_text and _hint(name, list(self.frame.columns)).startswith(
            say("The columns", "现有的列")
        ):
            return say(
                " If the names stand in another line, give it with header= (--header).",
                "若列名在其他行，请用 header=（--header）指定。",
            )
        return ""


_BLANK = Table(pd.DataFrame())


def _hint(name: str, headers: list[str]) -> str:
    folded = {header.casefold(): header for header in headers}
    nearest = difflib.get_close_matches(name.casefold(), folded, n=1)
    nearest += [header for header in folded if name.casefold() in header]
    if len(headers) == 1 and " " in headers[0]:
        return say(
            f"The only column is {listed(headers)}. In a file, part the columns by commas, "
            "semicolons or tabs, or put quotes around a header with spaces.",
            f"只有一列：{listed(headers)}。文件中的各列请用逗号、分号或制表符分隔，"
            "含空格的表头请加引号。",
        )
    if not nearest:
        return say(f"The columns are {listed(headers)}.", f"现有的列为 {listed(headers)}。")
    header = folded[nearest[0]]
    return say(f"Did you mean {shown(header)}?", f"是否想写 {shown(header)}？")
