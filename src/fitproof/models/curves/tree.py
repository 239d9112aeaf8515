"""An expression as a tree over its parameters, with exact derivatives.

Values have a row for each trial point and a column for each data row, or broadcast to that.
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fitproof.arrays import Floats
from fitproof.lazy import lazy

_LN2, _LN10 = np.log(2), np.log(10)
# For each operand: the derivative, from the result and the operands. Steps are left out.
DERIVATIVES: dict[np.ufunc, tuple[Callable[..., Any], ...]] = {
    np.add: (lambda f, u, v: 1.0, lambda f, u, v: 1.0),
    np.subtract: (lambda f, u, v: 1.0, lambda f, u, v: -1.0),
    np.multiply: (lambda f, u, v: v, lambda f, u, v: u),
    np.divide: (lambda f, u, v: 1 / v, lambda f, u, v: -f / v),
    np.float_power: (
        lambda f, u, v: v * np.float_power(u, v - 1),
        lambda f, u, v: f * np.log(u),
    ),
    np.mod: (lambda f, u, v: 1.0, lambda f, u, v: -np.floor(u / v)),
    np.minimum: (lambda f, u, v: 1.0 * (u <= v), lambda f, u, v: 1.0 * (u > v)),
    np.maximum: (lambda f, u, v: 1.0 * (u >= v), lambda f, u, v: 1.0 * (u < v)),
    np.positive: (lambda f, u: 1.0,),
    np.negative: (lambda f, u: -1.0,),
    np.abs: (lambda f, u: np.sign(u),),
    np.sqrt: (lambda f, u: 0.5 / f,),
    np.cbrt: (lambda f, u: 1 / (3 * f * f),),
    np.square: (lambda f, u: 2 * u,),
    np.exp: (lambda f, u: f,),
    np.exp2: (lambda f, u: f * _LN2,),
    np.expm1: (lambda f, u: np.exp(u),),
    np.log: (lambda f, u: 1 / u,),
    np.log2: (lambda f, u: 1 / (u * _LN2),),
    np.log10: (lambda f, u: 1 / (u * _LN10),),
    np.log1p: (lambda f, u: 1 / (1 + u),),
    np.sin: (lambda f, u: np.cos(u),),
    np.cos: (lambda f, u: -np.sin(u),),
    np.tan: (lambda f, u: 1 + f * f,),
    np.arcsin: (lambda f, u: 1 / np.sqrt(1 - u * u),),
    np.arccos: (lambda f, u: -1 / np.sqrt(1 - u * u),),
    np.arctan: (lambda f, u: 1 / (1 + u * u),),
    np.sinh: (lambda f, u: np.cosh(u),),
    np.cosh: (lambda f, u: np.sinh(u),),
    np.tanh: (lambda f, u: np.cosh(u) ** -2.0,),
    np.arcsinh: (lambda f, u: 1 / np.hypot(1, u),),
}
SUMS = (np.add, np.subtract, np.negative, np.positive)
_ROUGH = (np.mod, np.minimum, np.maximum, np.abs, np.sin, np.cos, np.tan)


@dataclass(frozen=True, eq=False)
class Node:
    """A function of its operands, a parameter by its `index`, or else `known` values.

    Before it has data, a tree holds the number of each `part` in place of its values.
    """

    function: np.ufunc | None = None
    operands: tuple["Node", ...] = ()
    index: int | None = None
    known: Any = None
    part: int | None = None

    @lazy
    def parameters(self) -> frozenset[int]:
        own = () if self.index is None else (self.index,)
        return frozenset(own).union(*(each.parameters for each in self.operands))

    @lazy
    def has_data(self) -> bool:
        return np.ndim(self.known) > 0 or any(each.has_data for each in self.operands)

    @property
    def is_smooth(self) -> bool:
        """Whether no parameter lies under a step, a kink or a wave."""
        is_rough = self.function not in DERIVATIVES or self.function in _ROUGH
        return not (self.operands and is_rough) and all(each.is_smooth for each in self.operands)

    def walk(self) -> Iterator["Node"]:
        """This node, and then all below it."""
        yield self
        for operand in self.operands:
            yield from operand.walk()

    def rows(self, rows: Any) -> "Node":
        if not self.has_data:
            return self
        if self.function is None:
            return Node(known=self.known[rows])
        return Node(self.function, tuple(each.rows(rows) for each in self.operands))

    def filled(self, parts: Sequence[Any]) -> "Node":
        if self.part is not None:
            return Node(known=parts[self.part])
        operands = tuple(each.filled(parts) for each in self.operands)
        return Node(self.function, operands, self.index, self.known)

    def evaluate(self, points: Floats) -> Any:
        if self.function is None:
            return self.known if self.index is None else points[:, self.index, None]
        values = [each.evaluate(points) for each in self.operands]
        return np.asarray(self.function(*values), np.float64)

    def settled(self) -> Any:
        """The value in the rows where it is the same for all parameters, and NaN in the others."""
        if self.function is None:
            return np.nan if self.index is not None else self.known
        values = [each.settled() for each in self.operands]
        first, last = values[0], values[-1]
        if self.function is np.multiply:
            return np.where((first == 0) | (last == 0), 0.0, first * last)
        if self.function in (np.divide, np.float_power):
            # 0^b is 0 wherever it is finite, but for the single point b = 0.
            return np.where((first == 0) & np.isnan(last), 0.0, self.function(first, last))
        return np.where(np.isnan(first) | np.isnan(last), np.nan, self.function(*values))

    def degree(self, chosen: Collection[int]) -> int:
        """0 if it is free of the chosen parameters, 1 if it is affine in them, and otherwise 2."""
        if self.parameters.isdisjoint(chosen) or self.index is not None:
            return int(self.index in chosen)
        degrees = [each.degree(chosen) for each in self.operands]
        if self.function in SUMS:
            return max(degrees)
        if self.function is np.multiply or (self.function is np.divide and not degrees[1]):
            return min(sum(degrees), 2)
        return 2
