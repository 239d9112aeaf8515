"""32 bytes of numbers as one value, for loops that are too short for a compiler's own vectors.

A compiler's loop checks for overlap, takes four vectors at a time and finishes one by one, which
suits only long rows. Each function here follows the precision of the contiguous row that it gets.
"""

import operator
import sys
from typing import Any

from llvmlite import ir
from numba.core import types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

_INT, _LONG = ir.IntType(32), ir.IntType(64)


class _Register(types.Type):
    def __init__(self, entry: Any) -> None:
        self.entry, self.lanes = entry, 256 // entry.bitwidth
        super().__init__(f"register of {entry}")


@register_model(_Register)  # type: ignore[untyped-decorator]
def _model(manager: Any, kind: _Register) -> Any:
    entry = manager.lookup(kind.entry).get_value_type()
    return models.PrimitiveModel(manager, kind, ir.VectorType(entry, kind.lanes))


def _define(operation: Any, instruction: str) -> None:
    def emit(context: Any, builder: Any, signature: Any, pair: Any) -> Any:
        return getattr(builder, instruction)(*pair, flags=["contract"])

    type_callable(operation)(
        lambda context: lambda a, b: a if isinstance(a, _Register) and a == b else None
    )
    lower_builtin(operation, _Register, _Register)(emit)


for _name in "add", "sub", "mul", "truediv":
    _define(getattr(operator, _name), "f" + _name[-3:])


def _shuffled(builder: Any, vector: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.VectorType(_INT, len(order))(order))


def _place(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    row = context.make_array(signature.args[0])(context, builder, arguments[0])
    kind = context.get_value_type(_Register(signature.args[0].dtype))
    return builder.bitcast(builder.gep(row.data, [arguments[1]]), kind.as_pointer())


def _lanes(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return _LONG(_Register(signature.args[0].dtype).lanes)


def _load(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return builder.load(_place(context, builder, signature, arguments), align=1)


def _store(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
    builder.store(arguments[2], _place(context, builder, signature, arguments), align=1)


def _entries(context: Any, builder: Any, signature: Any, arguments: Any) -> list[Any]:
    """The addresses of row[places[k]] and the next, with two 32-bit places to a read."""
    row, places = (
        context.make_array(signature.args[at])(context, builder, arguments[at]).data
        for at in (0, 1)
    )
    pairs, found = builder.bitcast(builder.gep(places, [arguments[2]]), _LONG.as_pointer()), []
    for pair in range(_Register(signature.args[0].dtype).lanes // 2):
        both = builder.load(builder.gep(pairs, [_LONG(pair)]), align=4)
        halves = [builder.and_(both, _LONG(2**32 - 1)), builder.lshr(both, _LONG(32))]
        found += halves if sys.byteorder == "little" else halves[::-1]
    return [builder.gep(row, [place]) for place in found]


def _gather(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    value = context.get_value_type(signature.return_type)(None)
    for lane, entry in enumerate(_entries(context, builder, signature, arguments)):
        value = builder.insert_element(value, builder.load(entry), _INT(lane))
    return value


def _scatter(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
    for lane, entry in enumerate(_entries(context, builder, signature, arguments)):
        builder.store(builder.extract_element(arguments[3], _INT(lane)), entry)


def _spread(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    kind = context.get_value_type(signature.return_type)
    first = builder.insert_element(kind(None), arguments[1], _INT(0))
    return _shuffled(builder, first, [0] * kind.count)


def _total(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    (sums,) = arguments
    while half := sums.type.count // 2:
        halves = (_shuffled(builder, sums, list(range(at, at + half))) for at in (0, half))
        sums = builder.fadd(*halves)
    return builder.extract_element(sums, _INT(0))


lanes: Any = intrinsic(lambda context, row: (types.int64(row), _lanes))
"""lanes(row) is how many of its entries fill a register."""

load: Any = intrinsic(lambda context, row, k: (_Register(row.dtype)(row, types.int64), _load))
"""load(row, k) is the register that starts at row[k]."""

store: Any = intrinsic(
    lambda context, row, k, value: (types.void(row, types.int64, _Register(row.dtype)), _store)
)
"""store(row, k, value) writes a register from row[k] on."""

gather: Any = intrinsic(
    lambda context, row, places, k: (_Register(row.dtype)(row, places, types.int64), _gather)
)
"""gather(row, places, k) is the register of row[places[k]], row[places[k + 1]] and so on."""

scatter: Any = intrinsic(
    lambda context, row, places, k, value: (
        types.void(row, places, types.int64, _Register(row.dtype)),
        _scatter,
    )
)
"""scatter(row, places, k, value) writes a register to where `gather` reads."""

spread: Any = intrinsic(lambda context, row, value: (_Register(row.dtype)(row, row.dtype), _spread))
"""spread(row, value) has the value in every lane."""

total: Any = intrinsic(lambda context, value: (value.entry(value), _total))
"""total(value) is the sum of its lanes."""
