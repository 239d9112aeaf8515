"""Turn a Python function into an expression, by calling it on symbols.

An expression has exact derivatives and natural starting values, and can be saved.
"""

import math
from collections.abc import Callable, Sequence
from numbers import Real
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from fitproof.tables.formula.expressions import FUNCTIONS

# The limit of a written curve. A loop in the function could otherwise double the text each turn.
_LONGEST = 5000
# How tightly a name and a leading minus bind, on the scale below.
_ATOM, _SIGNED = 9, 4
# Each sign, with how tightly it binds.
_SIGNS = {
    np.less: ("<", 1),
    np.less_equal: ("<=", 1),
    np.greater: (">", 1),
    np.greater_equal: (">=", 1),
    np.add: (" + ", 2),
    np.subtract: (" - ", 2),
    np.multiply: ("*", 3),
    np.divide: ("/", 3),
    np.power: ("^", 5),
    np.float_power: ("^", 5),
}
_NAMES = {function: name for name, function in reversed(FUNCTIONS.items())}


class _Symbol(NDArrayOperatorsMixin):
    def __init__(self, text: str, binding: int = _ATOM) -> None:
        if len(text) > _LONGEST:
            raise TypeError("The expression is too long.")
        self.text, self.binding = text, binding

    def __array_ufunc__(self, function: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        target = options.pop("out", (None,))[0]
        if method != "__call__" or options:
            return NotImplemented
        result = _applied(function, [_symbol(each) for each in inputs])
        if target is None:
            return result
        target.text, target.binding = result.text, result.binding
        return target

    def __array__(self, *_: Any, **__: Any) -> Any:
        raise TypeError("A symbol has no values.")

    def __bool__(self) -> bool:
        raise TypeError("A symbol has no truth value.")

    def inside(self, binding: int) -> str:
        return self.text if self.binding >= binding else f"({self.text})"


def _applied(function: np.ufunc, operands: list[_Symbol]) -> _Symbol:
    if function is np.negative:
        return _Symbol(f"-{operands[0].inside(_SIGNED + 1)}", _SIGNED)
    if function not in _SIGNS:
        return _Symbol(f"{_NAMES[function]}({', '.join(each.text for each in operands)})")
    (sign, binding), (left, right) = _SIGNS[function], operands
    chains = binding in (2, 3)
    return _Symbol(
        f"{left.inside(binding + (not chains))}{sign}{right.inside(binding + 1)}", binding
    )


def _symbol(value: Any) -> _Symbol:
    if isinstance(value, _Symbol):
        return value
    if not (isinstance(value, Real) and math.isfinite(value)):
        raise TypeError("Only numbers can be written out.")
    text = repr(float(value)).removesuffix(".0")
    return _Symbol(text, _SIGNED if text.startswith("-") else _ATOM)


def traced(call: Callable[[Sequence[Any]], Any], spellings: Sequence[str]) -> str | None:
    """What a function of these names computes; None if it does more than arithmetic on them."""
    try:
        result = call([_Symbol(each) for each in spellings])
    except Exception:  # Whatever it is, the function is then called on numbers, and may fail there.
        return None
    return result.text if isinstance(result, _Symbol) else None
