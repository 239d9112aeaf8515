"""What the text in a cell means: a number, a truth value, a gap or a word."""

import re
import unicodedata

import numpy as np
import pandas as pd

from fitproof.tables.table import listed, shown

NUMBER = re.compile(r"[-+]?((\d+(\.\d*)?|\.\d+)(e[-+]?\d+)?|inf(inity)?)", re.IGNORECASE)
WHOLE = re.compile(r"[-+]?\d+")
TRUTH = {"true": True, "false": False}
_GAP = re.compile(
    r"[-‐–—―−－./?*…]*|#?n[./]?a\.?|<na>|nan|null|none|missing|\\n|缺失|未测", re.IGNORECASE
)
_SPELLINGS = {
    ".": str.maketrans("−－．", "--."),
    ",": str.maketrans("−－,.", "--.,"),
}


def clean(cell: object) -> str:
    """A cell's text without the differences that no reader can see: padding, kinds of space."""
    return unicodedata.normalize("NFC", " ".join(str(cell).split()))


def is_gap(cell: str) -> bool:
    """Whether a cell is one of the usual marks for a missing number."""
    return _GAP.fullmatch(cell) is not None


def to_number(cell: str, decimal: str = ".") -> float:
    """The correctly rounded value of a cell, or NaN if it is not a number."""
    cell = cell.translate(_SPELLINGS[decimal])
    return float(cell) if NUMBER.fullmatch(cell) else np.nan


def is_text(column: pd.Series) -> bool:
    """Whether a column is stored as strings or as Python objects."""
    return pd.api.types.is_string_dtype(column.dtype)


def tidy(column: pd.Series, decimal: str = ".", keep_codes: bool = False) -> tuple[pd.Series, str]:
    """Turn a column of text into numbers or truth values if every cell allows it.

    Otherwise it stays text, stripped of padding and with blank cells missing. With `keep_codes`,
    so does a column of strings such as "01". Also returns a note, which may be empty.
    """
    codes, values = pd.factorize(column)
    cells = [clean(value) for value in values.tolist()]
    words = [cell for cell in cells if not is_gap(cell)] if _may_be_values(cells, decimal) else []
    are_codes = keep_codes and all(WHOLE.fullmatch(cell) for cell in cells if cell)

    def spread(distinct: list[object], dtype: str) -> pd.Series:
        by_code: pd.Series = pd.Series([*distinct, None], name=column.name, dtype=dtype)
        return by_code.take(codes).set_axis(column.index)

    if words and all(word.lower() in TRUTH for word in words):
        result = spread([TRUTH.get(cell.lower()) for cell in cells], "boolean")
    elif words and not are_codes and not any(np.isnan(to_number(w, decimal)) for w in words):
        result = spread([to_number(cell, decimal) for cell in cells], "float64")
    else:
        note = f"In column {shown(column.name)}, 'NA' is read as a word, not as a missing value."
        return spread([cell or None for cell in cells], "object"), note if "NA" in cells else ""
    marks = sorted({cell for cell in cells if cell and is_gap(cell)})
    note = f"In column {shown(column.name)}, read as missing: {listed(marks)}."
    return result, note if marks else ""


def _may_be_values(cells: list[str], decimal: str) -> bool:
    """Judge by the first cell, to spare a column of names the work on every other."""
    first = next((cell for cell in cells if not is_gap(cell)), "")
    return first.lower() in TRUTH or not np.isnan(to_number(first, decimal))
