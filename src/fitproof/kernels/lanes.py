"""The machine code of `vectors.ordered_dot`. Without fast-math, a compiler vectorises no sum."""

from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic


def _emit_sum(builder: Any, arrays: list[Any], start: Any, size: Any, lanes: int) -> Any:
    """The sum over as many whole vectors as follow `start`, and where they end."""
    vector, index = ir.VectorType(ir.DoubleType(), lanes), size.type
    end, sums = builder.and_(size, index(-lanes)), cgutils.alloca_once_value(builder, vector(None))
    with cgutils.for_range_slice(builder, start, end, index(lanes)) as (at, _):
        a, b = (
            builder.load(builder.bitcast(builder.gep(each, [at]), vector.as_pointer()), align=1)
            for each in arrays
        )
        builder.store(builder.fadd(builder.load(sums), builder.fmul(a, b)), sums)
    total = builder.load(sums)
    while lanes := lanes // 2:
        halves = (
            ir.VectorType(ir.IntType(32), lanes)(list(range(first, first + lanes)))
            for first in (0, lanes)
        )
        total = builder.fadd(*(builder.shuffle_vector(total, total, half) for half in halves))
    return builder.extract_element(total, index(0)), end


def dot_in(stages: tuple[int, ...]) -> Any:
    """The source of a dot product of contiguous doubles, in vectors of these lengths in turn."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pairs = zip(signature.args, arguments, strict=True)
        a, b = (context.make_array(kind)(context, builder, value) for kind, value in pairs)
        total, start = ir.DoubleType()(0.0), a.nitems.type(0)
        for lanes in stages:
            part, start = _emit_sum(builder, [a.data, b.data], start, a.nitems, lanes)
            total = builder.fadd(total, part)
        return total

    def signature(context: Any, a: Any, b: Any) -> Any:
        fits = all(each.dtype == types.float64 and each.layout == "C" for each in (a, b))
        return (types.float64(a, b), emit) if fits else None

    summed: Any = intrinsic(signature)
    return lambda a, b: summed(a, b)
