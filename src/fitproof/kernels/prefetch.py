"""A hint to the processor. It needs Numba to be written, so it is imported only to compile."""

from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic


@intrinsic  # type: ignore[untyped-decorator]
def fetch_entry(_: Any, array: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, __: Any, arguments: Any) -> None:
        data = context.make_array(array)(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [address.type, *[cgutils.int32_t] * 3])
        prefetch = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(prefetch, [address, *map(cgutils.int32_t, (0, 3, 1))])

    return types.void(array, types.intp), generate


def fetch(array: Any, index: int) -> None:
    fetch_entry(array, index)
