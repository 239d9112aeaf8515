"""Cells made safe for delimited text: none splits its row, and none runs as a formula."""

from collections.abc import Callable

import numpy as np
import pyarrow.compute as pc

from fitproof.tables.columns.cells import is_gap
from fitproof.tables.columns.numerals import NUMBER
from fitproof.tables.columns.texts import Texts, texts

_FORMULA_MARKS = tuple("=+-@＝＋－＠")
_MAY_OPEN_FORMULA = np.isin(np.arange(256), list(b" =+-@"))
_NEGATIVE = r"^-[0-9]+([.,][0-9]+)?([eE][-+]?[0-9]+)?$"


def as_text(cell: str) -> str:
    """An apostrophe keeps a spreadsheet from running a cell as a formula."""
    start = cell.lstrip()
    if not start.startswith(_FORMULA_MARKS) or is_gap(start):
        return cell
    is_number = NUMBER.fullmatch(start.rstrip().removesuffix("%").replace(",", "."))
    return cell if is_number else f"'{cell}"


def escaped(cell: str, separator: str, show: Callable[[str], str]) -> str:
    cell = as_text(show(cell))
    if separator in cell or '"' in cell or "\n" in cell or "\r" in cell:
        return '"' + cell.replace('"', '""') + '"'
    return cell


def all_escaped(column: Texts, separator: str, show: Callable[[str], str]) -> Texts:
    """As `escaped` for each cell. `show` must leave printable ASCII as it is."""
    is_suspect = _suspects(column, separator)
    if not is_suspect.any():
        return column
    coded = column.filter(is_suspect).dictionary_encode()
    distinct = texts([escaped(cell, separator, show) for cell in coded.dictionary.to_pylist()])
    return pc.replace_with_mask(column, is_suspect, distinct.take(coded.indices))


def _suspects(column: Texts, separator: str) -> np.ndarray:
    """The cells that escaping may change, going by their bytes."""
    _, offsets, data = column.buffers()
    edges = np.frombuffer(offsets, np.int64, len(column) + 1, 8 * column.offset)
    if edges[0] == edges[-1]:
        return np.zeros(len(column), bool)
    text, edges = np.frombuffer(data, np.uint8)[edges[0] : edges[-1]], edges - edges[0]
    found = _MAY_OPEN_FORMULA.take(text.take(edges[:-1], mode="clip")) & (edges[:-1] < edges[1:])
    if found.any():
        is_number = pc.match_substring_regex(column.filter(found), _NEGATIVE).fill_null(True)
        found[np.flatnonzero(found)] = ~np.asarray(is_number)
    is_odd = (text < ord(" ")) | (text > ord("~")) | (text == ord('"')) | (text == ord(separator))
    if is_odd.any():
        found |= np.diff(np.concatenate([[0], is_odd.cumsum()])[edges]) > 0
    return np.asarray(found & np.asarray(column.is_valid()) if column.null_count else found)
