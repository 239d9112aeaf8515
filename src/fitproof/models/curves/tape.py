"""An expression and its derivatives as a flat list of NumPy calls.

On a short column, walking the tree costs five times the arithmetic. So it is walked once, on
symbols that note what is done to them.
"""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from fitproof.models.curves.tree import DERIVATIVES, Node

# On single numbers, Python's signs are ten times as quick as NumPy's functions.
_SIGNS: dict[Any, Callable[..., Any]] = {
    np.add: operator.add,
    np.subtract: operator.sub,
    np.multiply: operator.mul,
    np.divide: operator.truediv,
    np.negative: operator.neg,
}
Step = tuple[Callable[..., Any], int, int | None, int]


@dataclass(frozen=True, eq=False)
class Tape:
    """Each step is a function, the slots of its one or two operands, and that of its result."""

    steps: tuple[Step, ...]
    slots: list[Any]
    outputs: list[int]

    @classmethod
    def of(
        cls, tree: Node, count: int, inputs: int, wanted: Sequence[int], is_careful: bool
    ) -> "Tape":
        """The `inputs` are the `count` parameters, and then the tree's parts.

        Unless it `is_careful`, a slope is NaN where a term has died out.
        """
        notes = _Notes(inputs, count, wanted, _chain if is_careful else np.multiply)
        value, slopes = notes.visit(tree)
        outputs = [notes.slot(each) for each in (value, *(slopes.get(j, 0.0) for j in wanted))]
        return cls(*_packed(notes.steps, notes.slots, outputs))

    def __call__(self, inputs: list[Any]) -> list[Any]:
        """The value, and the slope by each wanted parameter. Each broadcasts to its full shape."""
        slots = self.slots.copy()
        slots[: len(inputs)] = inputs
        for function, one, other, place in self.steps:
            slots[place] = (
                function(slots[one]) if other is None else function(slots[one], slots[other])
            )
        return [slots[place] for place in self.outputs]


def _chain(outer: Any, inner: Any) -> Any:
    """0·∞ arises where a term has died out, as 0^b or 1/(1 + exp(800)) has. Its slope is 0."""
    product = outer * inner
    is_lost = np.isnan(product)
    return np.where(is_lost, 0.0, product) if np.count_nonzero(is_lost) else product


def _packed(
    steps: list[Step], slots: list[Any], outputs: list[int]
) -> tuple[tuple[Step, ...], list[Any], list[int]]:
    """A result takes the slot of one that is no longer needed, whose memory is then free."""
    last = {slot: time for time, step in enumerate(steps) for slot in step[1:3]}
    last |= dict.fromkeys(outputs, len(steps))
    moved: dict[Any, int] = {}
    packed, spare = [], []
    for time, (function, one, other, place) in enumerate(steps):
        spare += [moved[slot] for slot in {one, other} if slot in moved and last[slot] == time]
        moved[place] = spare.pop() if spare else place
        packed.append((function, moved.get(one, one), moved.get(other, other), moved[place]))
    return tuple(packed), slots, [moved.get(slot, slot) for slot in outputs]


class _Symbol(NDArrayOperatorsMixin):
    def __init__(self, notes: "_Notes", slot: int) -> None:
        self.notes, self.slot = notes, slot

    def __array_ufunc__(self, function: np.ufunc, _: str, *operands: Any) -> Any:
        return self.notes.applied(function, *operands)


class _Notes:
    def __init__(self, inputs: int, count: int, wanted: Sequence[int], chain: Any) -> None:
        self.slots: list[Any] = [None] * inputs
        self.steps: list[Step] = []
        self.count, self.wanted, self.chain = count, wanted, chain

    def slot(self, value: Any) -> int:
        if isinstance(value, _Symbol):
            return value.slot
        self.slots.append(np.float64(value))
        return len(self.slots) - 1

    def applied(self, function: Any, *operands: Any) -> _Symbol:
        one, other, *_ = *map(self.slot, operands), None
        self.steps.append((_SIGNS.get(function, function), one, other, len(self.slots)))
        self.slots.append(None)
        return _Symbol(self, len(self.slots) - 1)

    def visit(self, node: Node) -> tuple[Any, dict[int, Any]]:
        """The value, and its derivative by each wanted parameter that it depends on."""
        if node.index is not None:
            return _Symbol(self, node.index), {node.index: 1.0} if node.index in self.wanted else {}
        if node.function is None:
            return node.known if node.part is None else _Symbol(self, self.count + node.part), {}
        function, operands = node.function, node.operands
        if function is np.float_power and operands[1].known == 2:
            function, operands = np.square, operands[:1]
        values, inner = zip(*map(self.visit, operands), strict=True)
        value = self.applied(function, *values)
        if function not in DERIVATIVES:  # A step, whose value may be a truth value.
            return 1.0 * value, {}
        slopes: dict[int, Any] = {}
        for rule, below in zip(DERIVATIVES[function], inner, strict=True):
            outer = rule(value, *values) if below else 0.0
            for index, slope in below.items():
                part = self._product(outer, slope)
                slopes[index] = part + slopes[index] if index in slopes else part
        return value, slopes

    def _product(self, outer: Any, inner: Any) -> Any:
        # A constant other than zero cannot make 0·∞.
        for one, other in ((outer, inner), (inner, outer)):
            if not isinstance(one, _Symbol) and one:
                return other if one == 1 else one * other
        return self.applied(self.chain, outer, inner)
