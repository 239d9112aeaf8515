"""Users' and items' ids, which may be any labels."""

from typing import Any

import numpy as np
import pandas as pd

from fitproof.display.language import say
from fitproof.errors import InputError
from fitproof.models.ratings.problem import Codes
from fitproof.tables.columns.cells import clean
from fitproof.tables.columns.kinds import EXACT_INTEGERS
from fitproof.tables.columns.labels import other_spellings
from fitproof.tables.read.frames import to_pandas


def as_column(values: Any, name: str) -> pd.Series:
    """A flat sequence, by position, with every entry as it was given."""
    if isinstance(values, list | tuple | range):
        return pd.Series(values, dtype=object)
    if hasattr(values, "null_count") and hasattr(values, "to_frame"):
        values = to_pandas(values.to_frame()).iloc[:, 0]  # Polars would round ids beside a null.
    if np.ma.isMaskedArray(values):
        values = np.where(np.ma.getmaskarray(values), None, values.data)  # type: ignore[call-overload]
    array: Any = values.array if isinstance(values, pd.Series | pd.Index) else np.asarray(values)
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim != 1:
        raise InputError(
            say(
                f"{name} must be a flat sequence, or with data= the name of a column.",
                f"{name} 必须是一维序列；指定 data= 时则为列名。",
            )
        )
    return pd.Series(array.astype(np.float64) if array.dtype == np.float16 else array, copy=False)


def encoded(ids: pd.Series, name: str) -> tuple[Codes, pd.Index]:
    """Each id's position among the distinct ones, or -1 where it is missing; and those ids."""
    try:
        codes, labels = pd.factorize(ids)
    except TypeError as error:
        raise InputError(
            say(
                f"{name} must hold labels, such as numbers or text: {error}.",
                f"{name} 必须是数值或文本之类的标签（{error}）。",
            )
        ) from None
    labels = pd.Index(np.asarray(labels), tupleize_cols=False).infer_objects()
    if labels.dtype.kind == "f" and (np.abs(labels) >= EXACT_INTEGERS).any():
        raise InputError(
            say(
                f"{name} holds floats too large to tell ids apart. Store them as text.",
                f"{name} 中的浮点数太大，无法区分各个编号。请存为文本。",
            )
        )
    if labels.dtype.kind == "f" and (labels % 1 == 0).all():
        labels = labels.astype(np.int64)  # A gap turns a column of whole numbers into floats.
    try:
        order = labels.argsort()
    except TypeError:
        order = labels.map(repr).argsort()
    # Sorted labels make the fit independent of the order of the rows.
    return np.append(np.argsort(order), -1).astype(np.int32)[codes], labels[order]


def positions(ids: pd.Series, known: pd.Index, name: str) -> Codes:
    """Where each id stands among the known ones, or -1. "7" finds 7, but neither finds "007"."""
    codes, labels = encoded(ids, name)
    found = known.get_indexer(labels)
    if (found < 0).any() and not known.dtype.kind == labels.dtype.kind == "i":
        by_text = {str(label): place for place, label in enumerate(known)}
        texts = [
            text if (text := str(each)) in by_text else clean(each) for each in labels[found < 0]
        ]
        by_text = other_spellings(texts, by_text) | by_text
        found[found < 0] = [by_text.get(text, -1) for text in texts]
    return np.append(found, -1)[codes]
