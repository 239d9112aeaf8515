"""Go back to a file's text for a column of numbers that turns out to name things.

As numbers, 01 is 1 and 3.10 is 3.1. To keep every cell's text in case would slow every reading.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from fitproof.lazy import lazy
from fitproof.tables.columns.cells import clean
from fitproof.tables.columns.labels import label_of
from fitproof.tables.columns.numerals import NUMBER
from fitproof.tables.columns.table import Table
from fitproof.tables.read.layout import TextLayout


@dataclass(frozen=True, eq=False)
class Retyper:
    """Gives a column's numbers as they were typed, by line; None if they lost nothing."""

    layout: TextLayout
    parse: Callable[[TextLayout], Table]
    _found: dict[str, pd.Series | None] = field(default_factory=dict)

    def __call__(self, name: str, are_whole: bool) -> pd.Series | None:
        if name not in self._found:
            self._found[name] = None if are_whole and not self._has_padding else self._read(name)
        return self._found[name]

    @lazy
    def _has_padding(self) -> bool:
        """Whether any cell is a whole number with a leading zero."""
        content, edges = b"\n%s\n" % self.layout.content, b'\n\r" ' + self.layout.separator.encode()
        # A look at the neighbours of each zero clears most files, and is quicker than a search.
        text = np.frombuffer(content, np.uint8)
        zeros = np.flatnonzero(text == ord("0"))
        leading = zeros[text[zeros + 1] - np.uint8(ord("0")) < 10]
        if not np.isin(text[leading - 1], list(edges)).any():
            return False
        edge = b"[%s]" % re.escape(edges)
        return re.search(rb"0(?<=%s0)\d+%s" % (edge, edge), content) is not None

    def _read(self, name: str) -> pd.Series | None:
        table = self.parse(replace(self.layout, words=(name,), path=None))
        if table.lines is None or name not in table.frame:
            return None
        codes, distinct = pd.factorize(table.frame[name])
        cells = [clean(cell).replace(self.layout.marks.likely, ".") for cell in distinct]
        numbers = [cell if NUMBER.fullmatch(cell) else None for cell in cells]
        if all(cell == label_of(float(cell)) for cell in filter(None, numbers)):
            return None
        return pd.Series([*numbers, None], dtype="category").take(codes).set_axis(table.lines)
