"""A table as read, and how messages point at its columns and rows."""

import difflib
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fitproof.errors import InputError
from fitproof.tables.columns.cells import Marks
from fitproof.tables.columns.codes import Coded
from fitproof.tables.columns.kinds import Kind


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

    frame: pd.DataFrame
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
    _taken: dict[str, pd.Series] | None = field(default=None, init=False, repr=False, compare=False)

    def pinned(self) -> "Table":
        """The same table, for a step in which nobody changes its frame. It keeps each `column`."""
        table = replace(self)
        object.__setattr__(table, "_taken", {})
        return table

    def column(self, name: str) -> pd.Series:
        """To take a short column from the frame costs more than most uses of it."""
        if self._taken is None:
            return self.frame[name]
        if name not in self._taken:
            self._taken[name] = self.frame[name]
        return self._taken[name]

    def column_at(self, place: int) -> pd.Series:
        headers = self.frame.columns
        is_kept = self._taken is not None and headers.is_unique
        return self.column(headers[place]) if is_kept else self.frame.iloc[:, place]

    def locate(self, position: int | np.intp) -> str:
        """Name the row at a position, for a message."""
        row = f"row {shown(self.frame.index[[int(position)]].tolist()[0])}"
        if self.is_piece:
            place = row if self.lines is None else f"line {self.lines[position]}"
            return f"{place} of {self.source!r}"
        return row if self.lines is None else f"{row} (line {self.lines[position]} of the file)"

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
        )

    def coded_now(self, name: str, column: pd.Series) -> Coded | None:
        """The codes of one of the frame's columns, if they are known and still hold."""
        coded = None if name in self.typed else self.coded.get(name)
        return coded if coded is not None and coded.describes(column) else None

    def __len__(self) -> int:
        return len(self.frame)

    def __bool__(self) -> bool:
        return True

    def require(self, names: Iterable[str]) -> None:
        """Raise InputError unless each name is the header of exactly one column."""
        counts = Counter(self.frame.columns.tolist())
        for name in names:
            if counts[name] > 1:
                raise InputError(f"{counts[name]} columns are named {shown(name)}. Rename them.")
            if counts[name] == 0:
                hint = _hint(name, list(counts)) + self._reading_hint(name)
                raise InputError(f"There is no column {shown(name)}. {hint}")

    def _reading_hint(self, name: str) -> str:
        """Letters may have been misread, or the wrong line taken for the header."""
        if self.encoding and not "".join([name, *self.frame.columns]).isascii():
            return (
                f" The file was read as {self.encoding}. If letters look wrong, name another "
                "encoding with encoding= (--encoding)."
            )
        if self.is_from_text and _hint(name, list(self.frame.columns)).startswith("The columns"):
            return " If the names stand in another line, give it with header= (--header)."
        return ""


def shown(value: object) -> str:
    """Quote a user's value for a message: short, and with control characters escaped."""
    text = repr(value.item() if isinstance(value, np.generic) else value)
    return text if len(text) <= 80 else text[:77] + "..."


def listed(values: Sequence[object], most: int = 10) -> str:
    """Quote the first few values, and count the rest."""
    rest = f" and {len(values) - most} more" if len(values) > most else ""
    return ", ".join(map(shown, values[:most])) + rest


def _hint(name: str, headers: list[str]) -> str:
    folded = {header.casefold(): header for header in headers}
    nearest = difflib.get_close_matches(name.casefold(), folded, n=1)
    nearest += [header for header in folded if name.casefold() in header]
    if len(headers) == 1 and " " in headers[0]:
        return (
            f"The only column is {listed(headers)}. In a file, part the columns by commas, "
            "semicolons or tabs, or put quotes around a header with spaces."
        )
    if not nearest:
        return f"The columns are {listed(headers)}."
    header = folded[nearest[0]]
    return f"Did you mean {shown(header)}?"
