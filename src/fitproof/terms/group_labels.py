"""Read the ways in which people name groups of columns."""

import math
from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any

import numpy as np

from fitproof.arrays import Indices, label_codes
from fitproof.errors import InputError
from fitproof.terms.term import Shape

_WAYS = "a label for each column, as in [0, 0, 1], or a list for each group, as in [[0, 1], [2]]"


def entries_of(groups: Any) -> list[Any]:
    """The labels or the lists, whichever `groups` holds."""
    if not _is_list(groups) or isinstance(groups, set | frozenset):
        raise InputError(f"groups must be {_WAYS}, not {groups!r}.")
    if hasattr(groups, "__array__"):
        return list(np.array(groups))
    return list(groups.values() if isinstance(groups, Mapping) else groups)


def is_nested(entries: list[Any]) -> bool:
    return any(map(_is_list, {type(each): each for each in entries}.values()))


def group_codes(groups: Any, shape: Shape, names: Sequence[str] | None = None) -> Indices:
    """The number of each coefficient's group, in an array of the unknown's shape.

    A table of that very shape holds labels. Any other nesting lists the columns of each group, and
    a column then takes all its coefficients with it.
    """
    entries, size = entries_of(groups), math.prod(shape)
    if not is_nested(entries):
        if isinstance(groups, Mapping) or _is_indexed_by(groups, names):
            return _from_lists(_gathered(groups), shape, names)
        if len(entries) != size:
            raise InputError(
                f"groups has {len(entries)} entries, but there are {size} columns. Give {_WAYS}."
            )
    elif isinstance(groups, Mapping) or _table_shape(entries) not in (shape, (*shape, 1)):
        return _from_lists(entries, shape, names)
    return label_codes(np.ravel(entries), "groups", size, "column").reshape(shape)


def _is_list(value: Any) -> bool:
    return np.iterable(value) and not isinstance(value, str | bytes)


def _table_shape(entries: list[Any]) -> Shape | None:
    try:
        return np.shape(entries)
    except ValueError:  # The lists differ in length.
        return None


def _is_indexed_by(groups: Any, names: Sequence[str] | None) -> bool:
    """Whether it is a Series of labels by the columns' names, which may be in another order."""
    return (
        names is not None and hasattr(groups, "keys") and not set(names).isdisjoint(groups.keys())
    )


def _gathered(labels: Any) -> list[list[Any]]:
    """From each column's label to each label's columns."""
    columns, given = zip(*labels.items(), strict=True) if len(labels) else ((), ())
    codes = label_codes(given, "groups", None, "column")
    return [[columns[j] for j in np.flatnonzero(codes == code)] for code in np.unique(codes)]


def _from_lists(lists: list[Any], shape: Shape, names: Sequence[str] | None) -> Indices:
    places = {} if names is None else {name: j for j, name in enumerate(names)}
    codes = np.full(shape[0], -1, np.intp)

    def called(j: int) -> str:
        return str(j) if names is None else repr(names[j])

    for code, members in enumerate(lists):
        for member in members if _is_list(members) else [members]:
            j = _position(member, shape[0], places)
            if codes[j] >= 0:
                raise InputError(
                    f"groups lists column {called(j)} twice. Groups cannot overlap: to share a "
                    "column, give X a copy of it for each group."
                )
            codes[j] = code
    if (codes < 0).any():
        raise InputError(
            f"groups leaves out column {called(int(np.argmin(codes)))}. Every column needs a "
            "group, if only one of its own."
        )
    codes = np.unique(codes, return_inverse=True)[1]  # An empty list is no group.
    return np.repeat(codes, int(np.prod(shape[1:]))).reshape(shape)


def _position(member: Any, count: int, places: dict[str, int]) -> int:
    if isinstance(member, str):
        if member in places:
            return places[member]
        advice = (
            "X has no such column"
            if places
            else "only GroupLasso on a data frame knows names. Give the columns' positions"
        )
        raise InputError(f"groups names the column {str(member)!r}, but {advice}.")
    if isinstance(member, bool) or not (isinstance(member, Integral) and 0 <= int(member) < count):
        raise InputError(f"groups lists {member}, but the columns are numbered 0 to {count - 1}.")
    return int(member)
