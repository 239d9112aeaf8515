"""Pair pandas objects that have an entry for each coefficient by their labels."""

from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple, Self

from fitproof.arrays import row_labels
from fitproof.errors import InputError

Names = tuple[str, ...]
# Enough labels to show the pattern, in a message of one line.
_MOST_SHOWN = 5


class Given(NamedTuple):
    """An argument, and those of its axes that run over the coefficients."""

    values: Any
    axes: tuple[int, ...] = (0,)

    def labels(self) -> list[Names | None]:
        """Those of each such axis. One axis of a square matrix may label both."""
        if row_labels(self.values) is None:
            return []
        found = [own_labels(self.values.axes[axis]) for axis in self.axes]
        known = next(filter(None, found), None)
        return [each or known for each in found]

    def in_order(self, names: Names, subject: str) -> Any:
        values = self.values
        for axis, labels in zip(self.axes, self.labels(), strict=False):
            if labels and labels != names and (order := _order(labels, names, subject)):
                values = values.take(order, axis=axis)
        return values


class Labelled:
    """A term or a constraint whose arguments may be labelled by coefficient."""

    _given: Mapping[str, Given] = MappingProxyType({})

    def _remember(self, **arguments: Given) -> None:
        """Keep all of the constructor's arguments, if any is labelled, to call it again."""
        if any(any(each.labels()) for each in arguments.values()):
            self._given = {
                name: Given(values if row_labels(values) is None else values.copy(), axes)
                for name, (values, axes) in arguments.items()
            }

    @property
    def labellings(self) -> list[Names]:
        return [labels for each in self._given.values() for labels in each.labels() if labels]

    def in_order(self, names: Names | None) -> Self:
        """The same term, for coefficients with these names."""
        if names is None or all(labels == names for labels in self.labellings):
            return self
        given = self._given.items()
        return self._rebuilt(
            **{key: each.in_order(names, f"{type(self).__name__}'s {key}") for key, each in given}
        )

    def _rebuilt(self, **arguments: Any) -> Self:
        return type(self)(**arguments)


def by_columns(matrix: Any) -> Given:
    """A matrix that acts on the coefficients, or one row of it."""
    return Given(matrix, (getattr(matrix, "ndim", 1) - 1,))


def own_labels(index: Any) -> Names | None:
    """As text, like a frame's headers. pandas' default labels are only positions."""
    is_default = (getattr(index, "start", None), getattr(index, "step", None)) == (0, 1)
    return None if is_default else tuple(map(str, index))


def are_positions(labels: Sequence[str]) -> bool:
    return all(label == str(k) for k, label in enumerate(labels))


def _order(labels: Names, names: Names, subject: str) -> list[int] | None:
    places, known = {label: k for k, label in enumerate(labels)}, set(names)
    if len(places) == len(labels) == len(names) and places.keys() == known:
        return [places[name] for name in names]
    if are_positions(labels) or (are_positions(names) and not any(map(str.isdecimal, labels))):
        return None
    faults = [
        f"{verb} {', '.join(map(repr, odd[:_MOST_SHOWN]))}"
        for verb, odd in (
            ("lacks", [name for name in names if name not in places]),
            ("has no use for", [label for label in labels if label not in known]),
        )
        if odd
    ]
    raise InputError(
        f"The labels of {subject} are not the coefficients': it "
        f"{' and '.join(faults) or 'cannot be matched where a label repeats'}. Give each "
        "coefficient one entry under its name, or pass an array to pair them by position."
    )
