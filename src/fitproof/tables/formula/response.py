"""The columns beside the design: the response, and those with a role such as weights."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from fitproof.display.language import say
from fitproof.errors import InputError
from fitproof.tables.columns.cells import is_text
from fitproof.tables.columns.kinds import EXACT_INTEGERS, Labels
from fitproof.tables.columns.table import Table, listed, shown
from fitproof.tables.formula.bases import BASES
from fitproof.tables.formula.factors import CATEGORICAL, Factor
from fitproof.tables.formula.signatures import LISTERS
from fitproof.tables.formula.variables import Columns
from fitproof.tables.reading import read_table

# The roles of each kind of cluster, where they cross.
CLUSTERS = ("cluster", "second cluster", "third cluster")


def response_of(
    factor: Factor, columns: Columns, has_classes: bool
) -> tuple[Any, NDArray[np.float64] | None]:
    """The response as a Series, which may be deferred, and its values if they are numbers."""
    if factor.wrapper in ("offset", *BASES):
        raise InputError(
            say(
                f"{shown(factor.name)} cannot be the response.",
                f"{shown(factor.name)} 不能作为因变量。",
            )
        )
    if factor.gives_own_labels(columns):
        codes = factor.learn_levels(columns)
        is_ordered = "levels" in factor.options[1] or bool(factor.calls(*LISTERS))
        is_ordered &= not factor.options[0]  # A reference level is moved out of its place.
        labels = pd.Categorical.from_codes(codes, pd.Index(factor.levels), is_ordered)
        return pd.Series(labels, columns.index, name=factor.name), None
    if name := factor.column:
        as_labels = factor.wrapper in CATEGORICAL or (has_classes and columns.holds_codes(name))
        if not as_labels and columns.table.plain_kind(name) is not None:
            y = columns.numbers(name).copy()
            return partial(labelled, columns, y, factor.name), y
        response = _undecoded(columns, name, as_labels)
    elif (y := factor.numbers(columns).copy()).dtype == np.float64 and not factor.wrapper:
        return partial(labelled, columns, y, factor.name), y
    else:
        response = labelled(columns, y, factor.name)
    kind = columns.table.kinds.get(factor.column or "")
    if isinstance(kind, Labels) and len(kind.counts) == 1 and kind.missing:
        raise InputError(
            say(
                f"The response {shown(factor.name)} has one class only, "
                f"{listed(list(kind.counts))}, since {listed(sorted(kind.missing))} is read as "
                "missing. If that is a class too, give it another name.",
                f"因变量 {shown(factor.name)} 只有一个类别 {listed(list(kind.counts))}，因为 "
                f"{listed(sorted(kind.missing))} 被当作了缺失值。若它也是一个类别，请给它改名。",
            )
        )
    if factor.wrapper in CATEGORICAL:
        response = response.astype("category")
    response = response if response.name == factor.name else response.rename(factor.name)
    return response, response.to_numpy() if response.dtype == np.float64 else None


def source_of(role: str, given: str | ArrayLike, table: Table) -> tuple[Table, str]:
    """The table and column that hold an extra. An array becomes a table of its own."""
    if isinstance(given, str):
        table.require([given])
        return table, given
    index = table.frame.index
    if np.asarray(given, dtype=object if isinstance(given, list) else None).shape != index.shape:
        raise InputError(
            say(
                f"{role} must be a column's name, or {len(index)} values, one a row.",
                f"{role} 必须是列名，或每行一个、共 {len(index)} 个值。",
            )
        )
    own = read_table({role: given})
    frame = own.frame
    if hasattr(given, "loc") and not frame.index.equals(index) and set(frame.index) & set(index):
        raise InputError(
            say(
                f"{role} has the table's row labels in another order. Reindex it, or pass an "
                "array.",
                f"{role} 的行标签与表格的顺序不同。请重建索引，或传入数组。",
            )
        )
    typed = {name: cells.set_axis(index) for name, cells in own.typed.items()}
    return replace(own, frame=frame.set_axis(index), lines=table.lines, typed=typed), role


def role_values(role: str, factor: Factor, columns: Columns) -> pd.Series:
    if factor.column and role not in ("failures", "entry"):
        return extra_values(role, columns, factor.column)
    return labelled(columns, factor.numbers(columns).copy(), factor.name)


def extra_values(role: str, columns: Columns, name: str) -> pd.Series:
    if role in ("weights", "exposure"):
        return _numeric(columns, name)
    if role == "event" and name in columns.table.codes:
        return (
            _undecoded(columns, name, as_labels=False).map(columns.table.codes[name]).astype(float)
        )
    if role in ("strata", *CLUSTERS) and columns.table.stored and name in columns.table.coded:
        codes, levels = columns.levels(name)
        labels = pd.Categorical.from_codes(codes, pd.Index(levels))
        return pd.Series(labels, columns.index, name=name)
    return _undecoded(columns, name, as_labels=role in ("strata", *CLUSTERS))


def _undecoded(columns: Columns, name: str, as_labels: bool) -> pd.Series:
    """A column as float64 if it is numeric, and otherwise as truth values, text or categories."""
    if not as_labels and columns.table.plain_kind(name) is not None:
        return _numeric(columns, name)
    column = columns.labels(name) if as_labels else columns.series(name)
    if isinstance(column.dtype, pd.CategoricalDtype):
        return column.cat.remove_unused_categories()
    if column.dtype.kind == "b":
        return column.astype(bool)
    if is_text(column):
        return column.copy() if as_labels or columns.holds_levels(name) else _numeric(columns, name)
    if not as_labels:
        return _numeric(columns, name)
    if column.dtype.kind in "iuf" and column.abs().max() < EXACT_INTEGERS:
        return column.astype(np.float64)
    codes, labels = columns.levels(name)
    return pd.Series(np.array(labels, dtype=object)[codes], index=column.index, name=name)


def _numeric(columns: Columns, name: str) -> pd.Series:
    return labelled(columns, columns.numbers(name).copy(), name)


def labelled(columns: Columns, values: NDArray[Any], name: str) -> pd.Series:
    return pd.Series(values, columns.index, name=name, copy=False)
